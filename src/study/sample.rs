//! The results of one scenario on several seeds, and statistics over them. A metric is named by its *path* in the
//! summary, such as `wait.p95`.

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::interval::{Interval, Variation};
use crate::base::error::Result;
use crate::base::warning::{self, Warning, WarningCode};
use crate::base::wording::counted;
use crate::fit::Reason;
use crate::measure::{Metrics, Requirement, Summary, is_of_finished_jobs};
use crate::study::Simulation;

/// What a study keeps of one run. Sweep journals and baselines store it, so its fields are part of their formats.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Outcome {
    pub digest: String,
    pub metrics: Metrics,
    #[serde(flatten, with = "warning::as_lists")]
    pub warnings: Vec<Warning>,
}

/// The outcomes of one scenario on several seeds.
pub(super) struct Sample {
    /// In the order of the seeds.
    pub outcomes: Vec<Outcome>,
    pub variation: Variation,
}

/// The result of one condition of `[checks] require`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CheckResult {
    /// The condition as it was written, such as `wait.p95 <= 2h`.
    pub check: String,
    /// The path of the metric that the condition bounds.
    pub metric: String,
    /// Whether the mean meets the condition, or for one of `require_every_seed`, whether each seed does.
    pub met: bool,
    /// The metric's mean over the seeds that have it.
    pub value: Option<f64>,
    /// How many seeds would fail the condition, if each were judged alone.
    pub failing_seeds: usize,
    #[serde(skip)]
    pub(crate) bound: f64,
}

impl Outcome {
    pub fn simulate(simulation: &Simulation) -> Result<Self> {
        simulation.run().map(|summary| Self::from(&summary))
    }
}

impl From<&Summary> for Outcome {
    fn from(summary: &Summary) -> Self {
        Self {
            digest: summary.digest.clone(),
            metrics: summary.metrics(),
            warnings: summary.warnings.clone(),
        }
    }
}

impl Sample {
    /// `blocks` is how many whole blocks of a trace the seeds drew from, if it was resampled.
    pub fn new(outcomes: Vec<Outcome>, blocks: Option<u64>) -> Self {
        let varies = outcomes
            .iter()
            .any(|it| (&it.digest, &it.metrics) != (&outcomes[0].digest, &outcomes[0].metrics));
        let variation = match blocks {
            _ if !varies => Variation::None,
            Some(blocks) => Variation::Resampled { blocks },
            None => Variation::Independent,
        };
        Self { outcomes, variation }
    }

    /// Whether the seeds made any difference.
    pub fn varies(&self) -> bool {
        !matches!(self.variation, Variation::None)
    }

    /// The paths of the metrics that any seed has.
    pub fn paths(&self) -> IndexSet<&str> {
        self.outcomes.iter().flat_map(|outcome| outcome.metrics.keys().map(String::as_str)).collect()
    }

    fn values(&self, path: &str) -> impl Iterator<Item = Option<f64>> {
        // A summary leaves this count out where it is 0.
        let missing = (path == "jobs.cancelled").then_some(0.0);
        self.outcomes.iter().map(move |outcome| outcome.metrics.get(path).copied().or(missing))
    }

    pub fn mean(&self, path: &str) -> Option<f64> {
        Interval::from_values(&Vec::from_iter(self.values(path).flatten()), Variation::None)
            .map(|interval| interval.mean)
    }

    pub fn interval(&self, path: &str) -> Option<Interval> {
        Interval::from_values(&Vec::from_iter(self.values(path).flatten()), self.variation)
    }

    /// The differences from another sample, paired by seed, for the seeds on which both have the metric.
    pub fn differences(&self, other: &Self, path: &str) -> Vec<f64> {
        self.values(path).zip(other.values(path)).filter_map(|(own, other)| Some(own? - other?)).collect()
    }

    /// The mean of the `differences`.
    pub fn minus(&self, other: &Self, path: &str) -> Option<Interval> {
        Interval::from_values(&self.differences(other, path), self.variation.or(other.variation))
    }

    pub fn evaluate(&self, requirement: &Requirement) -> CheckResult {
        let value = self.mean(&requirement.path);
        let is_met = |value: Option<f64>| value.is_some_and(|value| requirement.is_met_by(value));
        CheckResult {
            check: requirement.text.clone()
                + if requirement.is_of_every_seed { " on every seed" } else { "" },
            metric: requirement.path.clone(),
            met: if requirement.is_of_every_seed {
                self.values(&requirement.path).all(is_met)
            } else {
                is_met(value)
            },
            value,
            bound: requirement.bound,
            failing_seeds: self
                .values(&requirement.path)
                .flatten()
                .filter(|&value| !requirement.is_met_by(value))
                .count(),
        }
    }

    /// The reason that jobs waited for longest, if any job waited.
    pub fn main_reason(&self) -> Option<Reason> {
        let waits = Reason::ALL
            .into_iter()
            .filter_map(|it| Some((self.mean(&format!("wait.by_reason.{}", it.name()))?, it)));
        waits
            .filter(|&(wait, _)| wait > 0.0)
            .max_by(|(a, _), (b, _)| a.total_cmp(b))
            .map(|(_, reason)| reason)
    }

    /// Warns of survivorship bias: a requirement covers only finished jobs, and some jobs did not finish.
    pub fn survivorship_warning(&self, requirements: &[Requirement]) -> Option<Warning> {
        let path = requirements.iter().map(|it| &it.path).find(|path| is_of_finished_jobs(path))?;
        let left = self.mean("jobs.unfinished")? + self.mean("jobs.never_started")?;
        (left > 0.0).then(|| {
            WarningCode::Approximate.with(format!(
                "{path} leaves out the {} that had not finished when the run ended",
                counted(left.ceil() as u64, "job")
            ))
        })
    }

    /// The warnings of all seeds. Where warnings differ only in their numbers, the first stands for all, with a
    /// note that its numbers are from one seed.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let mut kinds = IndexMap::<_, Vec<_>>::new();
        for warning in self.outcomes.iter().flat_map(|outcome| &outcome.warnings) {
            let words = warning.split(' ').filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
            kinds
                .entry((warning.code, Vec::from_iter(words.map(|word| word.trim_end_matches('s')))))
                .or_default()
                .push(warning);
        }
        kinds.into_values().map(|all| {
            match (all[0], all.len().min(self.outcomes.len()), self.outcomes.len()) {
                (first, count, seeds @ 2..) if all.iter().any(|other| *other != first) => {
                    first.code.with(format!("{first} (on one seed; {count} of {seeds} have such a warning)"))
                }
                (first, count, seeds) if count < seeds => {
                    first.code.with(format!("{first} (on {count} of {seeds} seeds)"))
                }
                (first, ..) => first.clone(),
            }
        })
    }
}
