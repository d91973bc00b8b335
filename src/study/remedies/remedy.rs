//! One remedy, and the figures by which it is ranked.

use std::cmp::{Ordering, Reverse};

use serde::Serialize;

use super::candidate::RemedyCandidate;
use super::trial::{self, Goal};
use crate::measure::{Checks, ratio};
use crate::study::Interval;
use crate::study::check::decision::Change;
use crate::study::sample::{Outcome, Sample};

/// Gains in work are ranked in whole steps of this share, so that a tiny gain does not outrank a halved wait.
const WORK_STEP: f64 = 0.005;
/// A change of work that prints as 0.00 points neither helps nor harms, even where it is exact.
const NEGLIGIBLE_WORK: f64 = 0.00005;

/// One change, and what it won. A positive figure is an improvement.
#[derive(Serialize)]
pub(crate) struct Remedy {
    /// The change in words.
    pub change: String,
    /// The cause of loss that the change is aimed at.
    pub cause: String,
    /// The command-line arguments that make the change, if any do.
    pub arguments: Vec<String>,
    /// The gain in work, as a share of the GPU time that was installed before the change.
    pub work: Interval,
    /// The gain in productive time, as a share of the same GPU time.
    pub goodput: Interval,
    /// The fall in the mean time in the queue, in seconds. `wait` is the fall in the mean wait.
    pub queue_time: Interval,
    pub wait: Interval,
    /// The fall in the mean time in the queue for the largest jobs. `largest_wait` is the fall in their mean wait.
    pub largest_queue_time: Option<Interval>,
    pub largest_wait: Option<Interval>,
    /// How many more jobs are rejected with the change.
    pub rejected: f64,
    /// Whether the change improves the work or either time in the queue, and rejects no more jobs. With a goal, whether
    /// it improves that.
    pub helps: bool,
    /// Whether the change worsens the work or either time in the queue, or rejects more jobs. Under a real scheduler,
    /// whether it would fail `check`.
    pub harms: bool,
    /// The goal's mean with the change, and by how much that is better.
    pub value: Option<f64>,
    pub gain: Option<Interval>,
    /// The gain on data that the search did not see, and whether that is more than chance.
    pub held_out_gain: Option<Interval>,
    pub confirmed: Option<bool>,
    /// What the change breaks of the scenario's `[checks]`.
    pub breaks: Vec<String>,
    /// The guarded metrics that get worse.
    pub losers: Vec<Change>,
    /// As in `Advice`.
    pub paste: Option<String>,
    pub patch: Option<String>,
}

impl Remedy {
    /// Compares the samples from before and after a change. `largest` is the size of the largest jobs.
    pub(super) fn measure(
        candidate: RemedyCandidate,
        cause: String,
        before: &Sample,
        after: &Sample,
        largest: Option<u64>,
    ) -> Option<Self> {
        let reduction = |path: &str| before.minus(after, path);
        let of_largest = |time| reduction(&format!("{time}.by_size.{}.mean", largest?));
        let [work, goodput] = ["work", "gpu_hours.productive"].map(|path| rate_won(before, after, path));
        let (Some(work), Some(goodput), Some(queue_time), Some(wait)) =
            (work, goodput, reduction("queue_time.mean"), reduction("wait.mean"))
        else {
            return None;
        };
        let (largest_queue_time, largest_wait) = (of_largest("queue_time"), of_largest("wait"));
        let rejected = reduction("jobs.rejected").map_or(0.0, |fewer| 0.0 - fewer.mean);
        let gains = || {
            [(work, NEGLIGIBLE_WORK), (queue_time, 0.0)]
                .into_iter()
                .chain(largest_queue_time.map(|won| (won, 0.0)))
        };
        let helps =
            rejected <= 0.0 && gains().any(|(won, negligible)| won.low.unwrap_or(won.mean) > negligible);
        let harms =
            rejected > 0.0 || gains().any(|(won, negligible)| won.high.unwrap_or(won.mean) < -negligible);
        Some(Self {
            arguments: if candidate.needs_import() { Vec::new() } else { candidate.arguments() },
            change: candidate.change,
            cause,
            work,
            goodput,
            queue_time,
            wait,
            largest_queue_time,
            largest_wait,
            rejected,
            helps,
            harms,
            value: None,
            gain: None,
            held_out_gain: None,
            confirmed: None,
            breaks: Vec::new(),
            losers: Vec::new(),
            paste: None,
            patch: None,
        })
    }

    pub(super) fn judge(&mut self, goal: &Goal, checks: &Checks, before: &Sample, after: &Sample) {
        (self.value, self.gain) = (after.mean(&goal.path), goal.gain(before, after));
        self.helps =
            self.rejected <= 0.0 && self.gain.is_some_and(|gain| gain.low.unwrap_or(gain.mean) > 0.0);
        self.breaks = trial::broken_conditions(checks, before, after);
    }

    /// The better remedy is the greater.
    pub(super) fn rank_by_goal(&self, other: &Self) -> Ordering {
        let failed_guards = |it: &Self| it.losers.iter().filter(|loser| !loser.met).count();
        let class = |it: &Self| {
            (it.helps && it.breaks.is_empty(), it.helps, it.helps && !it.harms, Reverse(failed_guards(it)))
        };
        let gain = |it: &Self| it.gain.map_or(f64::NEG_INFINITY, |gain| gain.mean);
        class(self).cmp(&class(other)).then(gain(self).total_cmp(&gain(other)))
    }

    pub(super) fn rank_by_work(&self, other: &Self) -> Ordering {
        let class = |it: &Self| (it.rejected <= 0.0, (it.work.mean / WORK_STEP) as i64);
        (class(self).cmp(&class(other)))
            .then(self.queue_time.mean.total_cmp(&other.queue_time.mean))
            .then(self.work.mean.total_cmp(&other.work.mean))
    }
}

/// By how much a figure in GPU-hours has risen for each hour that was measured. More nodes lower the share that does
/// useful work, and yet may raise the work, so both runs count over the old size.
fn rate_won(before: &Sample, after: &Sample, path: &str) -> Option<Interval> {
    let rate = |Outcome { metrics, .. }: &Outcome, path: &str| {
        ratio(metrics[path], metrics["measured.end"] - metrics["measured.start"])
    };
    let won = before.outcomes.iter().zip(&after.outcomes).map(|(before, after)| {
        ratio(rate(after, path) - rate(before, path), rate(before, "gpu_hours.installed"))
    });
    Interval::from_values(&Vec::from_iter(won), before.variation.or(after.variation))
}
