//! Judges a changed scenario beside the unchanged one: by the goal, and by the scenario's `[checks]`.

use crate::base::error::{Error, Result};
use crate::base::wording::quoted;
use crate::measure::{Checks, Metric, Sense};
use crate::study::Interval;
use crate::study::check::decision::{Change, Pairs};
use crate::study::check::guards::Guards;
use crate::study::interval::Spread;
use crate::study::sample::Sample;

/// The metric that the remedies are to improve.
pub(super) struct Goal {
    pub path: String,
    metric: Metric,
}

impl Goal {
    pub fn new(path: &str) -> Result<Self> {
        let metric = Metric::at(path).map_err(|error| error.at("--goal"))?;
        if metric.sense == Sense::Neither {
            return Err(Error::new(format!("neither more nor less of {} is better", quoted(path)))
                .help("name a metric such as queue_time.mean, wait.by_size.64.p95 or work")
                .at("--goal"));
        }
        Ok(Self { path: path.to_owned(), metric })
    }

    /// By how much each run after a change is better than its pair.
    fn gains(&self, before: &Sample, after: &Sample) -> Vec<f64> {
        after
            .differences(before, &self.path)
            .into_iter()
            .map(|rise| 0.0 - self.metric.worsening(rise))
            .collect()
    }

    pub fn gain(&self, before: &Sample, after: &Sample) -> Option<Interval> {
        Interval::from_values(&self.gains(before, after), before.variation.or(after.variation))
    }

    /// A gain must be more than this to be worth a change: a hundredth of a figure that could fall to 0, such as a wait,
    /// and a thousandth of one that can rise only a little, such as the work.
    pub fn least_gain(&self, before: &Sample) -> f64 {
        before.mean(&self.path).unwrap_or(0.0) * if self.metric.sense == Sense::Lower { 0.01 } else { 0.001 }
    }

    /// Whether the gain is worth a change, and more than chance gives with the probability `risk`.
    pub fn is_won(&self, before: &Sample, after: &Sample, risk: f64) -> bool {
        Spread::of(&self.gains(before, after))
            .is_some_and(|gains| gains.mean > gains.margin(risk).max(self.least_gain(before)))
    }
}

/// The conditions of `[checks]` that a change breaks. One that failed already is broken only if it fails by more.
pub(super) fn broken_conditions(checks: &Checks, before: &Sample, after: &Sample) -> Vec<String> {
    let results = checks.requirements.iter().map(|it| [before, after].map(|sample| sample.evaluate(it)));
    let broken = results.filter(|[old, new]| {
        let distance = |value: Option<f64>| value.map_or(f64::INFINITY, |value| (value - new.bound).abs());
        !new.met && (old.met || distance(new.value) > distance(old.value))
    });
    broken.map(|[_, new]| new.check).collect()
}

/// Judges each guard that `check` would apply to a change, and says whether it is one of the defaults.
pub(super) fn guarded(checks: &Checks, before: &Sample, after: &Sample) -> Vec<(Change, bool)> {
    let Guards { all, unwatched, .. } = Guards::new(checks, before, after, 0.0);
    let pairs = Pairs { before, after, guards: all.len() };
    all.iter().chain(&unwatched).map(|guard| (pairs.judge(guard), guard.is_default)).collect()
}
