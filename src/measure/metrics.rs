//! A *metric* is a number in a summary, named by its dotted path, such as `wait.p95`. This file lists the metrics,
//! with the unit of each and whether more is better.

use indexmap::IndexMap;
use serde_json::Value;

use super::Summary;
use crate::base::error::{Error, Result};
use crate::base::units::{Power, Time};
use crate::base::wildcard;
use crate::base::wording::{nearest, quoted};
use crate::fit::Reason;

/// The value of each metric by its path, in the summary's order. A figure that is null is left out.
pub(crate) type Metrics = IndexMap<String, f64>;

/// The unit in which a metric is parsed and shown.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    Seconds,
    Watts,
    Share,
    Money,
    Plain,
}

/// Which direction of change is an improvement.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sense {
    Lower,
    Higher,
    Neither,
}

/// How to read and judge one number of a summary.
#[derive(Clone, Copy)]
pub(crate) struct Metric {
    pub unit: Unit,
    pub sense: Sense,
}

/// The fields of `Figures`.
const STATISTICS: &str = "mean p50 p95 p99 max";
/// Stands for each wait reason.
const REASONS: &str = "REASON";
/// Stands for any last segment.
const ANY: &str = "*";

/// Each entry is a prefix of paths, the last segments that may follow it, and their unit and sense. A `*` stands for
/// any name.
const FAMILIES: &[(&str, &str, Unit, Sense)] = {
    use Sense::*;
    use Unit::*;
    &[
        ("", "end makespan", Seconds, Lower),
        ("measured.", "start end", Seconds, Neither),
        ("", "work", Plain, Higher),
        ("", "evictions", Plain, Lower),
        ("jobs.", "submitted failed", Plain, Neither),
        ("jobs.", "finished", Plain, Higher),
        ("jobs.", "killed rejected unfinished never_started cancelled", Plain, Lower),
        ("wait.", STATISTICS, Seconds, Lower),
        ("wait.by_reason.", REASONS, Seconds, Lower),
        ("wait.by_limit.", ANY, Seconds, Lower),
        ("wait.by_tenant.*.", STATISTICS, Seconds, Lower),
        ("wait.by_size.*.", STATISTICS, Seconds, Lower),
        ("queue_time.", STATISTICS, Seconds, Lower),
        ("queue_time.by_tenant.*.", STATISTICS, Seconds, Lower),
        ("queue_time.by_size.*.", STATISTICS, Seconds, Lower),
        ("queue_time.by_partition.*.", STATISTICS, Seconds, Lower),
        ("queue_time.by_qos.*.", STATISTICS, Seconds, Lower),
        ("completion.", STATISTICS, Seconds, Lower),
        ("completion.by_tenant.*.", STATISTICS, Seconds, Lower),
        ("completion.by_size.*.", STATISTICS, Seconds, Lower),
        ("slowdown.", STATISTICS, Plain, Lower),
        ("finish_time_fairness.", STATISTICS, Plain, Lower),
        ("", "uptime utilization goodput", Share, Higher),
        ("gpu_hours.", "installed application", Plain, Neither),
        ("gpu_hours.", "productive", Plain, Higher),
        ("gpu_hours.slowed.", "power cooling network storage sharing slow_gpu", Plain, Lower),
        ("gpu_hours.overhead.", "checkpoint restart spare half_started lost killed", Plain, Lower),
        ("gpu_hours.overhead.", "failed node_fail out_of_memory", Plain, Neither),
        ("of_productive.", "timed_out cancelled", Plain, Neither),
        ("gpu_hours.down.", "failure maintenance unqualified", Plain, Lower),
        ("gpu_hours.idle.", "no_demand", Plain, Neither),
        ("gpu_hours.idle.", REASONS, Plain, Lower),
        ("shapes.*.", "fragmentation", Share, Lower),
        ("shapes.*.", "placeable", Share, Higher),
        ("states.", "usable", Share, Higher),
        ("states.", "degraded constrained unavailable", Share, Lower),
        ("", "energy_kwh", Plain, Lower),
        ("", "peak_power", Watts, Lower),
        ("domains.*.", "energy_kwh peak_temperature", Plain, Lower),
        ("domains.*.", "peak_power", Watts, Lower),
        ("domains.*.", "throttled", Seconds, Lower),
        ("failover.", "worst mean", Share, Higher),
        ("failover.", "at", Seconds, Neither),
        ("training.", "mfu ettr", Share, Higher),
        ("training.", "tokens", Plain, Higher),
        ("training.", "jobs", Plain, Neither),
        ("training.by_job.*.", "mfu ettr", Share, Higher),
        ("training.by_job.*.", "steps tokens", Plain, Higher),
        ("training.by_job.*.", "step_time", Seconds, Lower),
        ("services.*.", "attainment usable", Share, Higher),
        ("services.*.", "degraded constrained unavailable", Share, Lower),
        ("services.*.", "peak_replicas peak_gpus requests", Plain, Neither),
        ("services.*.", "unanswered kwh_per_million_tokens", Plain, Lower),
        ("services.*.", STATISTICS, Seconds, Lower),
        ("services.*.", "tokens_per_second input_tokens_per_second", Plain, Higher),
        ("services.*.", "cost_per_million_tokens", Money, Lower),
        ("services.*.", "measured ttft_error tpot_error latency_error request_error", Plain, Neither),
        ("services.*.", "peak_latency", Seconds, Lower),
        ("contracts.*.", "attainment resilience", Share, Higher),
        (
            "contracts.*.",
            "requests kept substituted started_on_time promised beyond_run gpu_hours",
            Plain,
            Neither,
        ),
        ("contracts.*.", "delivered", Plain, Higher),
        (
            "contracts.*.",
            "missed_periods network storage sharing slow_gpu failure preemption rejected",
            Plain,
            Lower,
        ),
        ("contracts.*.", REASONS, Plain, Lower),
        ("contracts.*.", "bill", Money, Neither),
        ("contracts.*.", "credit", Money, Lower),
        ("tiers.*.", "jobs gpu_hours", Plain, Neither),
        ("tiers.*.", STATISTICS, Seconds, Lower),
        ("cost.", "total tco per_work per_productive_gpu_hour", Money, Lower),
        ("cost.", "depreciation running energy rent credits", Money, Lower),
        ("", "runs_out", Seconds, Higher),
        ("replay.", "error jobs", Plain, Neither),
        ("replay.", "rejected never_eligible", Plain, Lower),
        ("replay.recorded.", STATISTICS, Seconds, Neither),
        ("replay.simulated.", STATISTICS, Seconds, Lower),
        ("replay.by_size.*.", "error jobs", Plain, Neither),
        ("replay.by_size.*.", STATISTICS, Seconds, Neither),
        ("replay.by_partition.*.", "error jobs", Plain, Neither),
        ("replay.by_partition.*.", STATISTICS, Seconds, Neither),
        ("replay.by_qos.*.", "error jobs", Plain, Neither),
        ("replay.by_qos.*.", STATISTICS, Seconds, Neither),
        ("replay.by_reason.*.", "error jobs", Plain, Neither),
        ("replay.by_reason.*.", STATISTICS, Seconds, Neither),
    ]
};

/// Expands the last segments of an entry in `FAMILIES`.
fn leaves(text: &'static str) -> impl Iterator<Item = &'static str> {
    let reasons: &[Reason] = if text == REASONS { &Reason::ALL } else { &[] };
    text.split(' ').filter(|&leaf| leaf != REASONS).chain(reasons.iter().map(|reason| reason.name()))
}

impl Metric {
    /// Looks up the metric at a path. Fails if no summary could have the path.
    pub fn at(path: &str) -> Result<Self> {
        let (stem, leaf) = path.split_at(path.rfind('.').map_or(0, |dot| dot + 1));
        let is_of = |family: &str| {
            family
                .strip_suffix("*.")
                .map_or(family == stem, |before| stem.len() > before.len() && stem.starts_with(before))
        };
        if let Some(&(.., unit, sense)) = FAMILIES.iter().find(|&&(family, ends, ..)| {
            is_of(family) && leaves(ends).any(|known| known == leaf || known == ANY)
        }) {
            return Ok(Self { unit, sense });
        }
        let known = FAMILIES.iter().flat_map(|&(family, ends, ..)| {
            leaves(ends).map(move |leaf| format!("{}{leaf}", if is_of(family) { stem } else { family }))
        });
        let known: Vec<_> = known.collect();
        let likely = nearest(path, known.iter().map(String::as_str)).or_else(|| {
            known.iter().map(String::as_str).find(|known| known.starts_with(&format!("{path}.")))
        });
        let help = likely.map_or(
            "write its path in the output of `rackwise run --json`, as in wait.p95".to_owned(),
            |likely| format!("did you mean {}?", quoted(likely)),
        );
        Err(Error::new(format!("the summary has no number called {}", quoted(path))).help(help))
    }

    /// Like `at`, for a pattern with wildcards. Returns each metric that it could stand for.
    pub fn matching(pattern: &str) -> Result<Vec<Self>> {
        let found = FAMILIES.iter().filter(|&&(family, ends, ..)| {
            leaves(ends).any(|leaf| wildcard::matches(pattern, &format!("{family}{leaf}")))
        });
        let found = Vec::from_iter(found.map(|&(.., unit, sense)| Self { unit, sense }));
        match pattern.strip_suffix('*') {
            _ if !found.is_empty() => Ok(found),
            // The pattern may name one tenant, say, with all its figures.
            Some(stem) => Self::at(&format!("{stem}mean")).or_else(|_| Self::at(pattern)).map(|it| vec![it]),
            None => Self::at(pattern).map(|metric| vec![metric]),
        }
    }

    /// By how much a rise of the metric makes it worse. Where neither direction is better, any change does.
    pub fn worsening(self, rise: f64) -> f64 {
        match self.sense {
            Sense::Lower => rise,
            Sense::Higher => -rise,
            Sense::Neither => rise.abs(),
        }
    }

    /// Parses a value of this metric as a user writes it, such as `2h` or `70%`.
    pub fn parse(self, text: &str) -> Result<f64> {
        match (self.unit, text.strip_suffix('%')) {
            (Unit::Seconds, _) => text.parse().map(Time::seconds),
            (Unit::Watts, _) => text.parse().map(|Power(watts)| watts),
            (Unit::Share, percent) => {
                // Moving the point in the text keeps 70.7% equal to 0.707.
                let share = crate::base::units::parse_number(
                    &percent.map_or(text.to_owned(), |percent| format!("{}e-2", percent.trim())),
                )?;
                let fault = || {
                    Error::new(format!("{} is not a share", quoted(text)))
                        .help("write it from 0 to 1, or as in 70%")
                };
                Some(share).filter(|&share| share <= 1.0).ok_or_else(fault)
            }
            (Unit::Plain | Unit::Money, _) => match text.strip_prefix('-') {
                Some(text) => crate::base::units::parse_number(text).map(|number| -number),
                None => crate::base::units::parse_number(text),
            },
        }
    }
}

/// The metric that must also change for a change at `path` to count as better or worse. GPUs that do the same work
/// sooner are idle for longer, which is no loss, so figures of GPU time are not judged alone.
pub(crate) fn judged_by(path: &str) -> Option<&'static str> {
    match path {
        "goodput" | "utilization" | "gpu_hours.productive" => Some("work"),
        "cost.per_productive_gpu_hour" => Some("cost.per_work"),
        _ => path.starts_with("gpu_hours.idle.").then_some("queue_time.mean"),
    }
}

/// Whether each period of `[checks] every` has a figure of its own for a metric.
pub(super) fn is_of_each_period(path: &str) -> bool {
    let (first, last) = (path.split('.').next().unwrap_or(path), path.rsplit('.').next().unwrap_or(path));
    match first {
        "wait" => !path.starts_with("wait.by_reason.") && !path.starts_with("wait.by_limit."),
        "services" | "contracts" => matches!(last, "attainment" | "requests"),
        "domains" => matches!(last, "energy_kwh" | "throttled"),
        "failover" => last == "worst",
        "jobs" | "evictions" | "queue_time" | "completion" | "slowdown" | "work" | "gpu_hours" => true,
        "finish_time_fairness" => true,
        "uptime" | "utilization" | "goodput" | "energy_kwh" | "peak_power" | "cost" => true,
        _ => false,
    }
}

/// Whether a metric describes only the jobs that finished.
pub(crate) fn is_of_finished_jobs(path: &str) -> bool {
    ["completion.", "slowdown.", "finish_time_fairness."].iter().any(|family| path.starts_with(family))
}

impl Summary {
    /// Flattens the summary into its metrics, leaving out those that had nothing to measure.
    pub(crate) fn metrics(&self) -> Metrics {
        let mut metrics = numbers_in(&serde_json::json!(self));
        // With no finished job, completion and slowdown are 0, which would pass for excellent.
        let is_meaningless = |path: &str| self.jobs.finished == 0 && is_of_finished_jobs(path);
        metrics.retain(|path, _| path != "format" && path != "seed" && !is_meaningless(path));
        // With no request, attainment is 0, which would pass for a disaster.
        let services = self.services.iter().filter(|it| it.requests == 0.0).map(|it| ("services", &it.name));
        let contracts =
            self.contracts.iter().filter(|it| it.all.requests == 0).map(|it| ("contracts", &it.name));
        for (table, name) in services.chain(contracts) {
            metrics.shift_remove(&format!("{table}.{name}.attainment"));
        }
        metrics
    }
}

/// Every number in a JSON object, by its path. Lists are passed over.
pub(super) fn numbers_in(value: &Value) -> Metrics {
    let mut metrics = Metrics::new();
    collect_numbers(value, &mut String::new(), &mut metrics);
    metrics
}

/// Adds every number in `value` to `metrics`, under `path`.
fn collect_numbers(value: &Value, path: &mut String, metrics: &mut Metrics) {
    metrics.extend(value.as_f64().map(|number| (path.clone(), number)));
    for (key, value) in value.as_object().into_iter().flatten() {
        let length = path.len();
        path.extend([if length > 0 { "." } else { "" }, key]);
        collect_numbers(value, path, metrics);
        path.truncate(length);
    }
}
