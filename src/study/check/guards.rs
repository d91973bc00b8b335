//! A *guard* holds one metric to its value before a change. This file says which metrics are guarded, and how closely.

use crate::base::warning::{Warning, WarningCode};
use crate::base::wildcard;
use crate::base::wording::listed;
use crate::measure::{Checks, Metric, Sense, Status, Tolerance};
use crate::study::sample::Sample;

/// A change that is too small to matter, even where it is a large share of a small figure.
#[derive(Clone, Copy)]
enum Floor {
    None,
    /// A share of the mean completion time, and at most so many seconds.
    Time {
        share: f64,
        most: f64,
    },
    /// One in a thousand of the jobs.
    Jobs,
}

const OVERALL: Floor = Floor::Time { share: 0.01, most: 60.0 };
const OF_GROUP: Floor = Floor::Time { share: 0.05, most: 300.0 };

/// The default guards: a pattern for the metrics, and by what share each may get worse.
const DEFAULTS: [(&str, f64, Floor); 16] = [
    ("work", 0.01, Floor::None),
    ("wait.mean", 0.05, OVERALL),
    ("wait.p95", 0.05, OF_GROUP),
    ("queue_time.mean", 0.05, OVERALL),
    ("queue_time.p95", 0.05, OF_GROUP),
    ("evictions", 0.05, Floor::Jobs),
    ("jobs.cancelled", 0.05, Floor::Jobs),
    ("jobs.never_started", 0.05, Floor::Jobs),
    ("completion.mean", 0.05, Floor::None),
    ("completion.by_tenant.*.mean", 0.25, Floor::None),
    ("queue_time.by_tenant.*.mean", 0.25, OF_GROUP),
    ("queue_time.by_size.*.mean", 0.25, OF_GROUP),
    ("queue_time.by_partition.*.mean", 0.25, OF_GROUP),
    ("queue_time.by_qos.*.mean", 0.25, OF_GROUP),
    ("services.*.attainment", 0.01, Floor::None),
    ("contracts.*.attainment", 0.01, Floor::None),
];
/// These metrics may not rise unless a tolerance or a condition names them, since rejecting or killing jobs
/// improves the figures of the rest.
const ALWAYS: [&str; 2] = ["jobs.rejected", "jobs.killed"];

#[derive(Clone)]
pub(in crate::study) struct Guard {
    pub metric: String,
    tolerance: Tolerance,
    /// The metric may always get worse by this much, in its own unit.
    floor: f64,
    /// Whether the guard is one of `DEFAULTS`.
    pub is_default: bool,
}

impl Guard {
    fn new(metric: &str, tolerance: Tolerance) -> Self {
        Self { metric: metric.to_owned(), tolerance, floor: 0.0, is_default: false }
    }

    pub fn allowance(&self, before: f64) -> f64 {
        self.tolerance.allowance(before).max(self.floor)
    }
}

/// The guards of one comparison.
pub(in crate::study) struct Guards {
    pub all: Vec<Guard>,
    /// The default guards that the scenario's own tolerances have switched off.
    pub unwatched: Vec<Guard>,
    /// The ways in which jobs may stop running, since a tolerance or a condition allows some.
    pub excused: Vec<Status>,
    pub warnings: Vec<Warning>,
}

impl Guards {
    /// `warmup` is the scenario's, in seconds.
    pub fn new(checks: &Checks, before: &Sample, after: &Sample, warmup: f64) -> Self {
        // The first release had neither `work` nor the other metrics that came with it.
        let is_of_first_release = before.mean("work").is_none();
        // A tenant, size or partition may have no jobs after a change. Those that no longer run are counted elsewhere.
        let mut paths = before.paths();
        paths.retain(|path| !path.contains(".by_") || after.mean(path).is_some());
        paths.extend((!is_of_first_release).then_some("jobs.cancelled"));
        let paths = Vec::from_iter(paths);

        let (mut all, mut warnings) = (Vec::<Guard>::new(), Vec::new());
        let (mut too_new, mut unmatched) = (Vec::new(), Vec::new());
        let mut tolerances = Vec::from_iter(&checks.tolerances);
        // Of the tolerances that name a metric, the one with no wildcard holds, or else the longest.
        tolerances
            .sort_by_key(|(pattern, _)| pattern.contains('*').then_some(std::cmp::Reverse(pattern.len())));
        for (pattern, tolerance) in tolerances {
            let named = named_by(pattern, *tolerance, &paths);
            if named.is_empty() {
                unmatched.push(pattern);
            } else if is_of_first_release && before.mean(named[0]).is_none() && after.mean(named[0]).is_some()
            {
                too_new.push(pattern);
            } else {
                add_new(&mut all, named.into_iter().map(|path| Guard::new(path, *tolerance)));
            }
        }
        warnings.extend((!too_new.is_empty()).then(|| {
            WarningCode::OtherVersion.with(format!(
                "the baseline is too old to have {}; save a new one to hold that to its tolerance",
                listed(too_new)
            ))
        }));
        warnings.extend((!unmatched.is_empty()).then(|| {
            WarningCode::NoEffect.with(format!("no figure matches the tolerance for {}", listed(unmatched)))
        }));

        let is_named = |path: &str| {
            checks.requirements.iter().any(|it| it.path == path) || all.iter().any(|it| it.metric == path)
        };
        let is_allowed = |path: &str| {
            checks.requirements.iter().any(|it| it.path == path && it.bound > 0.0)
                || all.iter().any(|it| {
                    it.metric == path && before.mean(path).is_some_and(|count| it.allowance(count) > 0.0)
                })
        };
        let fates = [("jobs.rejected", Status::Rejected), ("jobs.never_started", Status::NeverStarted)];
        let excused =
            Vec::from_iter(fates.into_iter().filter(|(path, _)| is_allowed(path)).map(|(_, status)| status));
        let always = Vec::from_iter(ALWAYS.into_iter().filter(|path| !is_named(path)));
        let mut defaults = default_guards(before, &paths);
        if is_of_first_release && is_goodput_as_in_first_release(after, warmup) {
            defaults.insert(0, Guard { is_default: true, ..Guard::new("goodput", Tolerance::Share(0.01)) });
        }
        if checks.keeps_defaults || all.is_empty() {
            add_new(&mut all, defaults.drain(..));
        }
        defaults.retain(|default| all.iter().all(|own| own.metric != default.metric));
        all.extend(always.into_iter().map(|path| Guard::new(path, Tolerance::Share(0.0))));
        Self { all, unwatched: defaults, excused, warnings }
    }
}

/// Adds each guard whose metric has none yet.
fn add_new(guards: &mut Vec<Guard>, more: impl Iterator<Item = Guard>) {
    let guarded = std::collections::BTreeSet::from_iter(guards.iter().map(|guard| guard.metric.clone()));
    guards.extend(more.filter(|guard| !guarded.contains(&guard.metric)));
}

/// The metrics that a tolerance is for. A wildcard stands only for those that can get worse, in the tolerance's unit.
fn named_by<'a>(pattern: &'a str, tolerance: Tolerance, paths: &[&'a str]) -> Vec<&'a str> {
    if !pattern.contains('*') {
        return vec![pattern];
    }
    let suits = |metric: Metric| {
        metric.sense != Sense::Neither
            && !matches!(tolerance, Tolerance::Amount(_, unit) if unit != metric.unit)
    };
    let is_named = |path: &&str| wildcard::matches(pattern, path) && Metric::at(path).is_ok_and(suits);
    paths.iter().copied().filter(is_named).collect()
}

fn default_guards(before: &Sample, paths: &[&str]) -> Vec<Guard> {
    let mean = |path| before.mean(path).unwrap_or(0.0);
    let guards = DEFAULTS.into_iter().flat_map(|(pattern, share, floor)| {
        let floor = match floor {
            Floor::None => 0.0,
            Floor::Time { share, most } => most.min(share * mean("completion.mean")),
            Floor::Jobs => mean("jobs.submitted") / 1000.0,
        };
        let named = paths.iter().filter(move |path| wildcard::matches(pattern, path));
        named.map(move |path| Guard { floor, is_default: true, ..Guard::new(path, Tolerance::Share(share)) })
    });
    guards.collect()
}

/// Whether goodput can be compared with a baseline from the first release. That release also measured the time
/// after a trace's last arrival, and counted the work of failed and killed jobs as useful.
fn is_goodput_as_in_first_release(now: &Sample, warmup: f64) -> bool {
    let is_zero = |entry| now.mean(&format!("gpu_hours.overhead.{entry}")) == Some(0.0);
    now.mean("measured.start") == Some(warmup)
        && now.mean("measured.end") == now.mean("end")
        && ["killed", "failed", "node_fail", "out_of_memory"].into_iter().all(is_zero)
}
