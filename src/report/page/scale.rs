//! Chooses the unit of a chart's axis, and the title of a metric's chart.

use crate::measure::Unit;
use crate::report::metrics::unit;
use crate::report::phrases::size_range;

/// The unit in which an axis shows its values.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    /// What a value is divided by: the size of the unit in seconds, watts or another base unit.
    pub size: f64,
    pub unit: &'static str,
}

impl Scale {
    pub const PERCENT: Self = Self { size: 0.01, unit: "%" };

    /// Returns a scale that shows values as they are.
    pub fn plain(unit: &'static str) -> Self {
        Self { size: 1.0, unit }
    }

    /// Chooses the largest of the `units`, which are in ascending order, that fits three times into `most`.
    fn among(units: &[(f64, &'static str)], most: f64) -> Self {
        let &(size, unit) = units.iter().rfind(|(size, _)| most >= 3.0 * size).unwrap_or(&units[0]);
        Self { size, unit }
    }

    pub fn for_time(most: f64) -> Self {
        Self::among(&[(1.0, "seconds"), (60.0, "minutes"), (3600.0, "hours"), (86_400.0, "days")], most)
    }

    pub fn for_power(most: f64) -> Self {
        Self::among(&[(1.0, "W"), (1e3, "kW"), (1e6, "MW")], most)
    }

    /// Chooses a scale that suits all the given values of the metric at `path`.
    pub fn for_metric(path: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let most = values.into_iter().map(f64::abs).fold(0.0, f64::max);
        let words = [
            ("gpu_hours", "GPU-hours"),
            ("energy_kwh", "kWh"),
            ("peak_temperature", "°C"),
            ("slowdown.", "times the run time"),
            ("peak_replicas", "replicas"),
            ("missed_periods", "periods"),
            ("services.", "requests"),
            ("contracts.", "requests"),
            ("error", "times the recorded wait"),
        ];
        match unit(path) {
            Unit::Seconds => Self::for_time(most),
            Unit::Watts => Self::for_power(most),
            Unit::Share => Self::PERCENT,
            Unit::Money => Self::plain("units of the price"),
            Unit::Plain if path == "work" => Self::plain("GPU-hours"),
            Unit::Plain if path == "evictions" => Self::plain("evictions"),
            Unit::Plain => Self::plain(
                words.iter().find(|(part, _)| path.contains(part)).map_or("jobs", |&(_, unit)| unit),
            ),
        }
    }

    /// Chooses a scale for differences in a metric. Differences of shares are in percentage points.
    pub fn for_difference(path: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let scale = Self::for_metric(path, values);
        if unit(path) == Unit::Share { Self { unit: "percentage points", ..scale } } else { scale }
    }
}

/// Names a common metric in plain words. Any other metric keeps its path as its title.
pub(super) fn metric_title(path: &str) -> String {
    for (stem, words) in [("wait.by_size.", "Mean wait"), ("queue_time.by_size.", "Mean time in the queue")] {
        match path.strip_prefix(stem).and_then(|rest| rest.strip_suffix(".mean")?.parse().ok()) {
            Some(1) => return format!("{words} of jobs with 1 GPU"),
            Some(size) => return format!("{words} of jobs with {} GPUs", size_range(size)),
            None => {}
        }
    }
    let named = [
        ("wait.by_tenant.", ".mean", "Mean wait of"),
        ("services.", ".attainment", "Attainment of"),
        ("contracts.", ".attainment", "Attainment of"),
        ("contracts.", ".credit", "Credit under"),
    ];
    let mut named = named
        .iter()
        .filter_map(|(before, after, words)| Some((words, path.strip_prefix(before)?.strip_suffix(after)?)));
    if let Some((words, name)) = named.next() {
        return format!("{words} {name}");
    }
    match path {
        "work" => "Work done and kept, in GPU-hours",
        "goodput" => "Goodput",
        "utilization" => "Utilization",
        "wait.mean" => "Mean wait",
        "wait.p95" => "95th percentile of the wait",
        "queue_time.mean" => "Mean time in the queue",
        "queue_time.p95" => "95th percentile of the time in the queue",
        "evictions" => "Evictions",
        "completion.mean" => "Mean time from submit to end",
        "completion.p95" => "95th percentile of the time from submit to end",
        "makespan" => "Makespan",
        "finish_time_fairness.max" => "Worst finish-time fairness",
        "slowdown.mean" => "Mean slowdown",
        "jobs.rejected" => "Rejected jobs",
        "jobs.never_started" => "Jobs that never started",
        "states.degraded" => "GPU time asked for that was degraded",
        "states.unavailable" => "GPU time asked for that was unavailable",
        "cost.total" => "Cost of the nodes",
        "cost.per_work" => "Cost of a GPU-hour of work",
        "cost.per_productive_gpu_hour" => "Cost of a productive GPU-hour",
        "failover.worst" => "Worst failover capacity",
        _ => path,
    }
    .to_owned()
}
