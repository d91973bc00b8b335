//! Chooses the metrics that `compare` and `sweep` show, and formats values and differences in each metric's unit.
//!
//! A metric is named by its *path* in the JSON summary, such as `wait.mean`.

use super::phrases::{amount, duration, money, percent, size_range};
use crate::base::units::Power;
use crate::base::wording::counted;
use crate::measure::{Metric, Unit};
use crate::study::{CheckResult, Interval};

/// Metrics that are 0 in a healthy run, and are shown only if they are not.
const SHOWN_IF_POSITIVE: [&str; 6] = [
    "evictions",
    "jobs.rejected",
    "jobs.killed",
    "jobs.never_started",
    "states.degraded",
    "states.unavailable",
];

/// Returns the metrics that are always shown. Queue times join them if jobs are evicted, because the wait for
/// the first start is then not all of the waiting.
pub(super) fn headlines(has_evictions: bool) -> impl Iterator<Item = &'static str> + Clone {
    let queue_times = if has_evictions { &["queue_time.mean", "queue_time.p95"][..] } else { &[] };
    ["work", "goodput", "wait.mean", "wait.p95"]
        .into_iter()
        .chain(queue_times.iter().copied())
        .chain(["completion.mean", "slowdown.mean"])
}

/// Whether a metric is worth showing beside the headlines, given that some run has this value.
pub(super) fn is_notable(path: &str, value: f64) -> bool {
    let is_service_level = path.starts_with("services.") || path.starts_with("contracts.");
    ["failover.worst", "cost.total", "cost.per_work"].contains(&path)
        || (is_service_level && path.ends_with(".attainment"))
        || (value > 0.0
            && (SHOWN_IF_POSITIVE.contains(&path) || (is_service_level && path.ends_with(".credit"))))
}

pub(super) fn unit(path: &str) -> Unit {
    if is_replay_error(path) {
        Unit::Share
    } else {
        Metric::at(path).map_or(Unit::Plain, |metric| metric.unit)
    }
}

/// A replay's error reads as a percentage, but can lie below 0 and above 1.
fn is_replay_error(path: &str) -> bool {
    path.starts_with("replay.") && path.ends_with(".error")
}

/// A metric in a reader's words.
pub(super) struct MetricLabel<'a> {
    /// Whose figure it is, as in `tenant` or `all jobs`.
    pub group: String,
    /// The name of a tenant, a partition or a QOS, which is a user's text.
    pub name: Option<&'a str>,
    /// What is measured, if there are words for it.
    pub figure: Option<&'static str>,
}

impl<'a> MetricLabel<'a> {
    pub fn of(path: &'a str) -> Self {
        let (first, last) = (path.split('.').next().unwrap_or(path), path.rsplit('.').next().unwrap_or(path));
        let member = |table: &str| path.split_once(table)?.1.strip_suffix(last)?.strip_suffix('.');
        let (group, name) = match [".by_tenant.", ".by_partition.", ".by_qos.", ".by_size."].map(member) {
            [name @ Some(_), ..] => ("tenant".to_owned(), name),
            [_, name @ Some(_), ..] => ("partition".to_owned(), name),
            [.., name @ Some(_), _] => ("QOS".to_owned(), name),
            [.., Some("0")] => ("jobs without GPUs".to_owned(), None),
            [.., Some("1")] => ("jobs of 1 GPU".to_owned(), None),
            [.., Some(size)] => (format!("jobs of {} GPUs", size_range(size.parse().unwrap_or(0))), None),
            _ => ("all jobs".to_owned(), None),
        };
        let figure = match (first, last) {
            ("queue_time", "mean") => Some("mean time in the queue"),
            ("queue_time", "p95") => Some("p95 of the time in the queue"),
            ("wait", "mean") => Some("mean wait"),
            ("wait", "p95") => Some("p95 of the wait"),
            ("completion", "mean") => Some("mean completion time"),
            ("work", _) => Some("work in GPU-hours"),
            ("evictions", _) => Some("number of evictions"),
            ("jobs", "rejected") => Some("number rejected"),
            ("jobs", "killed") => Some("number killed"),
            ("jobs", "cancelled") => Some("number cancelled"),
            ("jobs", "never_started") => Some("number never started"),
            _ => None,
        };
        Self { group, name, figure }
    }

    /// Names a metric within a sentence, as in `the mean wait of tenant lab`.
    pub fn phrase(path: &str) -> String {
        match MetricLabel::of(path) {
            MetricLabel { figure: None, .. } => path.to_owned(),
            MetricLabel { figure: Some(figure), .. } if !path.contains(".by_") => format!("the {figure}"),
            MetricLabel { group, name, figure: Some(figure) } => {
                format!("the {figure} of {group}{}", name.map(|name| format!(" {name}")).unwrap_or_default())
            }
        }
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
        ("wait.by_tenant.", ".p95", "95th percentile of the wait of"),
        ("services.", ".attainment", "SLO attainment of"),
        ("contracts.", ".attainment", "SLA attainment of"),
        ("contracts.", ".missed_periods", "Missed periods of"),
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
        "jobs.killed" => "Jobs killed at their time limit",
        "wait.p50" => "Median wait",
        "wait.p99" => "99th percentile of the wait",
        "wait.max" => "Longest wait",
        "uptime" => "Uptime",
        "energy_kwh" => "Energy, in kWh",
        "peak_power" => "Peak power",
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

/// Like `metric_title`, within a sentence.
pub(super) fn metric_words(path: &str) -> String {
    let title = if path == "work" { "work done".to_owned() } else { metric_title(path) };
    match title.as_bytes() {
        [first @ b'A'..=b'Z', b'a'..=b'z' | b' ', ..] => {
            format!("{}{}", first.to_ascii_lowercase() as char, &title[1..])
        }
        _ => title,
    }
}

/// Cuts the interval of a metric's mean to the values that the metric can have: none below 0, and no share above 1.
pub(super) fn bounded(path: &str, interval @ Interval { mean, low, high, .. }: Interval) -> Interval {
    if is_replay_error(path) {
        return interval;
    }
    let least = if mean >= 0.0 { 0.0 } else { f64::NEG_INFINITY };
    let most = if mean <= 1.0 && unit(path) == Unit::Share { 1.0 } else { f64::INFINITY };
    let [low, high] = [low, high].map(|end| end.map(|end| end.clamp(least, most)));
    Interval { low, high, ..interval }
}

/// Formats a metric's mean with its interval, as in `2m ± 30s`, or as in `2m (0s to 5m)` where `bounded` cuts that.
pub(super) fn mean_text(path: &str, interval: Interval) -> String {
    let (mean, cut) = (value_text(path, interval.mean), bounded(path, interval));
    match cut.low.zip(cut.high).filter(|_| (cut.low, cut.high) != (interval.low, interval.high)) {
        Some((low, high)) => format!("{mean} ({} to {})", value_text(path, low), value_text(path, high)),
        None => mean + &margin_text(path, interval),
    }
}

/// Formats a value of a metric, with its unit.
pub(super) fn value_text(path: &str, value: f64) -> String {
    let size = match (unit(path), value.abs()) {
        (Unit::Seconds, size) => duration(size).to_string(),
        (Unit::Watts, size) => Power(size).to_string(),
        (Unit::Share, size) => percent(size),
        (Unit::Money, size) => money(size),
        (Unit::Plain, size) => amount(match size {
            100.0.. => size.round(),
            10.0.. => (size * 10.0).round() / 10.0,
            _ => size,
        }),
    };
    if value < 0.0 { format!("-{size}") } else { size }
}

/// Formats the size of a difference. A difference of shares is in percentage points, for the caller to label.
fn difference_number(path: &str, size: f64) -> String {
    if unit(path) == Unit::Share { format!("{:.2}", size * 100.0) } else { value_text(path, size) }
}

/// Formats the size of a difference, with its unit.
pub(super) fn difference_text(path: &str, size: f64) -> String {
    difference_number(path, size) + if unit(path) == Unit::Share { " pt" } else { "" }
}

/// Formats the half-width of an interval, as in ` ± 30s`. The result is empty if there is no interval.
pub(super) fn margin_text(path: &str, Interval { mean, high, .. }: Interval) -> String {
    high.filter(|&high| high > mean)
        .map(|high| format!(" ± {}", difference_number(path, high - mean)))
        .unwrap_or_default()
}

/// Formats a difference with its sign and its interval, as in `+2m ± 30s`.
pub(super) fn change_text(path: &str, interval @ Interval { mean, .. }: Interval) -> String {
    let (margin, points) = (margin_text(path, interval), if unit(path) == Unit::Share { " pt" } else { "" });
    match margin.is_empty() && mean == 0.0 {
        true => "0".to_owned(),
        false => format!(
            "{}{}{margin}{points}",
            if mean < 0.0 { '-' } else { '+' },
            difference_number(path, mean.abs())
        ),
    }
}

/// Says what value a check found, and on how many of the `seeds` the check fails if only on some.
pub(super) fn check_result_text(
    CheckResult { metric, value, failing_seeds, period_label, .. }: &CheckResult,
    seeds: usize,
) -> String {
    let period =
        period_label.as_ref().map(|start| format!(" in the period from {start}")).unwrap_or_default();
    match (value, failing_seeds) {
        (None, _) if metric.ends_with(".peak_latency") => {
            "it dropped requests or ended overloaded, or there is no such service".to_owned()
        }
        (None, _) => "the run has no such figure".to_owned(),
        (&Some(value), &count) if count == 0 || count == seeds => {
            format!("it is {}{period}", value_text(metric, value))
        }
        (&Some(value), count) => {
            format!(
                "it is {}{period}, and fails on {count} of {}",
                value_text(metric, value),
                counted(seeds, "seed")
            )
        }
    }
}
