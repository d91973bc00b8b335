//! Tells a regression from chaos, by a paired test of each guard over the runs before and after a change.

use serde::Serialize;

use super::guards::Guard;
use crate::measure::Metric;
use crate::study::Interval;
use crate::study::interval::Spread;
use crate::study::replicates::FEWEST;
use crate::study::sample::Sample;

/// The probability that any guard fails on a change that only reshuffles the jobs. Each guard gets an equal part.
const FALSE_ALARM: f64 = 0.01;
/// The probability that a guard is given up too soon, while more runs would have failed it.
const EARLY_PASS: f64 = 0.01;

/// How one metric differs from the baseline, and whether that is within its tolerance.
#[derive(Serialize)]
pub(crate) struct Change {
    pub metric: String,
    pub met: bool,
    /// Whether the mean is beyond the tolerance, and the runs differ so much that this may be chance.
    pub undecided: bool,
    pub baseline: Option<f64>,
    pub value: Option<f64>,
    pub difference: Option<Interval>,
    /// How much worse the metric may get, in its own unit.
    pub allowed: Option<f64>,
    /// The changed settings that a failure is put down to.
    pub causes: Vec<String>,
}

impl Change {
    /// Whether a check that has failed should name the metric. The test of each guard is strict, since there are many,
    /// and it stops at the first sure failure. So the 95% interval is enough here.
    pub fn shows_harm(&self) -> bool {
        let has_moved = |it: Interval| it.low.zip(it.high).is_some_and(|(low, high)| low > 0.0 || high < 0.0);
        !self.met || (self.undecided && self.difference.is_some_and(has_moved))
    }
}

/// Paired runs from before and after a change.
pub(in crate::study) struct Pairs<'a> {
    pub before: &'a Sample,
    pub after: &'a Sample,
    /// How many guards are tested on the runs.
    pub guards: usize,
}

/// What the runs say of one guard, in the metric's unit.
struct Evidence {
    /// By how much the metric is worse in the mean.
    worsening: f64,
    allowed: f64,
    spread: Spread,
    /// The worsening that chance alone could give.
    chance: f64,
}

impl Pairs<'_> {
    fn evidence(&self, guard: &Guard) -> Option<Evidence> {
        let spread = Spread::of(&self.after.differences(self.before, &guard.metric))?;
        Some(Evidence {
            worsening: Metric::at(&guard.metric).ok()?.worsening(spread.mean),
            // A worsening within rounding error of the allowance is within it.
            allowed: guard.allowance(self.before.mean(&guard.metric)?) * (1.0 + 1e-12),
            chance: spread.margin(FALSE_ALARM / self.guards.max(1) as f64),
            spread,
        })
    }

    /// A guard fails if its mean is beyond the tolerance, and worse by more than chance explains. With too few runs
    /// to know what chance explains, the mean alone decides: a test would then let anything pass.
    pub fn judge(&self, guard: &Guard) -> Change {
        let (metric, evidence) = (guard.metric.clone(), self.evidence(guard));
        let undecided =
            evidence.as_ref().is_some_and(|it| it.worsening > it.allowed && it.worsening <= it.chance);
        let is_tested = self.after.outcomes.len().min(self.before.outcomes.len()) >= FEWEST;
        let baseline = self.before.mean(&metric);
        Change {
            met: evidence.is_some_and(|it| it.worsening <= it.allowed) || (undecided && is_tested),
            undecided,
            baseline,
            value: self.after.mean(&metric),
            difference: self.after.minus(self.before, &metric),
            allowed: baseline.map(|baseline| guard.allowance(baseline)),
            causes: Vec::new(),
            metric,
        }
    }

    /// Whether the verdict is known: some guard is beyond its tolerance for sure, or none is likely to fail even after
    /// `most` runs.
    pub fn are_enough(&self, guards: &[Guard], most: usize) -> bool {
        let all = Vec::from_iter(guards.iter().filter_map(|guard| self.evidence(guard)));
        let will_pass = |it: &Evidence| {
            let final_chance = it.chance * (it.spread.count / most as f64).sqrt();
            it.worsening + it.spread.margin(EARLY_PASS) <= it.allowed.max(final_chance)
        };
        all.iter().any(|it| it.worsening - it.chance > it.allowed) || all.iter().all(will_pass)
    }
}
