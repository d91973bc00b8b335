//! The results of one scenario on several seeds, and statistics over them. A metric is named by its *path* in the
//! summary, such as `wait.p95`.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::interval::{Interval, Variation};
use crate::base::error::Result;
use crate::base::warning::{self, Warning, WarningCode};
use crate::base::wording::counted;
use crate::fit::Reason;
use crate::measure::{Metrics, PeriodFigures, Requirement, Summary, is_of_finished_jobs};
use crate::study::Simulation;

/// What a study keeps of one run. Sweep journals and baselines store it, so its fields are part of their formats.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Outcome {
    pub digest: String,
    pub metrics: Metrics,
    #[serde(flatten, with = "warning::as_lists")]
    pub warnings: Vec<Warning>,
    #[serde(skip)]
    pub periods: Arc<[PeriodFigures]>,
}

/// The outcomes of one scenario on several seeds.
#[derive(Debug)]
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
    /// The metric's mean over the seeds that have it. With `[checks] every`, it is that of `period`.
    pub value: Option<f64>,
    /// With `[checks] every`, the start in seconds of the first period that fails, or else of the one that comes nearest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period: Option<f64>,
    /// `period` as people read it.
    #[serde(skip)]
    pub(crate) period_label: Option<String>,
    /// How many seeds would fail the condition, if each were judged alone.
    pub failing_seeds: usize,
    #[serde(skip)]
    pub(crate) bound: f64,
}

impl Outcome {
    pub fn simulate(simulation: &Simulation) -> Result<Self> {
        simulation.run().map(|summary| Self::from(&summary))
    }

    /// The run's figures that a requirement is about: one for each period that has it, or else the whole run's.
    fn figures(&self, requirement: &Requirement) -> Vec<f64> {
        let path = &requirement.path;
        match requirement.is_of_each_period && !self.periods.is_empty() {
            true => self.periods.iter().filter_map(|period| period.metrics.get(path).copied()).collect(),
            false => self.metric(path).into_iter().collect(),
        }
    }

    fn metric(&self, path: &str) -> Option<f64> {
        // A summary leaves this count out where it is 0.
        self.metrics.get(path).copied().or((path == "jobs.cancelled").then_some(0.0))
    }

    fn fails(&self, requirement: &Requirement) -> bool {
        self.figures(requirement).into_iter().any(|value| !requirement.is_met_by(value))
    }
}

impl From<&Summary> for Outcome {
    fn from(summary: &Summary) -> Self {
        Self {
            digest: summary.digest.clone(),
            metrics: summary.metrics(),
            warnings: summary.warnings.clone(),
            periods: summary.periods[..].into(),
        }
    }
}

/// Holds one run to some conditions.
pub(crate) fn check_run(summary: &Summary, requirements: &[Requirement]) -> Vec<CheckResult> {
    let sample = Sample::new(vec![Outcome::from(summary)], None);
    requirements.iter().map(|requirement| sample.evaluate(requirement)).collect()
}

/// One period, on each seed that has it.
pub(super) struct PeriodSample<'a>(pub Vec<&'a PeriodFigures>);

impl PeriodSample<'_> {
    pub fn mean_of(&self, figure: impl Fn(&PeriodFigures) -> Option<f64>) -> Option<f64> {
        mean(self.0.iter().map(|period| figure(period)))
    }

    pub fn mean(&self, path: &str) -> Option<f64> {
        self.mean_of(|period| period.metrics.get(path).copied())
    }

    /// Whether the period misses a requirement. A period that lacks the figure, as one with no job of some tenant
    /// does, misses nothing.
    pub fn fails(&self, requirement: &Requirement) -> bool {
        let fails = |value: Option<f64>| value.is_some_and(|value| !requirement.is_met_by(value));
        match requirement.is_of_every_seed {
            true => self.0.iter().any(|period| fails(period.metrics.get(&requirement.path).copied())),
            false => fails(self.mean(&requirement.path)),
        }
    }
}

fn mean(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    Interval::from_values(&Vec::from_iter(values.flatten()), Variation::None).map(|interval| interval.mean)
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
        self.outcomes.iter().map(move |outcome| outcome.metric(path))
    }

    pub fn mean(&self, path: &str) -> Option<f64> {
        mean(self.values(path))
    }

    /// The periods, in order of time.
    pub fn periods(&self) -> Vec<PeriodSample<'_>> {
        let mut by_index = BTreeMap::<_, Vec<_>>::new();
        for period in self.outcomes.iter().flat_map(|outcome| &*outcome.periods) {
            by_index.entry(period.index).or_default().push(period);
        }
        by_index.into_values().map(PeriodSample).collect()
    }

    /// The share of the seeds on which no requirement fails.
    pub fn odds(&self, requirements: &[Requirement]) -> f64 {
        let holds = |outcome: &&Outcome| !requirements.iter().any(|requirement| outcome.fails(requirement));
        self.outcomes.iter().filter(holds).count() as f64 / self.outcomes.len() as f64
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
        self.minus_other_metric(path, other, path)
    }

    /// Like `minus`, where the other sample has the figure under another path.
    pub fn minus_other_metric(&self, path: &str, other: &Self, other_path: &str) -> Option<Interval> {
        let differences =
            self.values(path).zip(other.values(other_path)).filter_map(|(own, other)| Some(own? - other?));
        Interval::from_values(&Vec::from_iter(differences), self.variation.or(other.variation))
    }

    pub fn evaluate(&self, requirement: &Requirement) -> CheckResult {
        let path = &requirement.path;
        let is_met = |value: Option<f64>| value.is_some_and(|value| requirement.is_met_by(value));
        let mut periods = if requirement.is_of_each_period { self.periods() } else { Vec::new() };
        periods.retain(|period| period.mean(path).is_some());
        let margin =
            |period: &PeriodSample<'_>| period.mean(path).map_or(0.0, |it| (it - requirement.bound).abs());
        let failing = periods.iter().find(|period| period.fails(requirement));
        let period = failing.or_else(|| periods.iter().min_by(|a, b| margin(a).total_cmp(&margin(b))));
        CheckResult {
            check: requirement.text.clone()
                + if requirement.is_of_every_seed { " on every seed" } else { "" },
            metric: path.clone(),
            met: match (period, requirement.is_of_every_seed) {
                (Some(_), _) => failing.is_none(),
                (None, true) => self.values(path).all(is_met),
                (None, false) => is_met(self.mean(path)),
            },
            value: period.map_or_else(|| self.mean(path), |period| period.mean(path)),
            period: period.map(|period| period.0[0].start),
            period_label: period.map(|period| period.0[0].label.clone()),
            bound: requirement.bound,
            failing_seeds: self.outcomes.iter().filter(|outcome| outcome.fails(requirement)).count(),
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

    /// The domain that throttled GPUs for longest, with the mean seconds, if any did.
    pub fn longest_throttling(&self) -> Option<(String, f64)> {
        let domains = self.paths().into_iter().filter_map(|path| {
            Some((path.strip_prefix("domains.")?.strip_suffix(".throttled")?.to_owned(), self.mean(path)?))
        });
        domains.filter(|&(_, seconds)| seconds > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The runs' own warnings, and those about what meeting the requirements may hide.
    pub fn warnings_about(&self, requirements: &[Requirement]) -> Vec<Warning> {
        let periods = self.periods();
        let hidden = requirements.iter().filter(|it| !it.is_of_each_period && it.is_of_a_level()).find_map(|it| {
            let period = periods.iter().find(|period| period.fails(it)).filter(|_| self.evaluate(it).met)?;
            Some(WarningCode::Approximate.with(format!(
                "{} holds over the whole run, but not in the period from {}; set checks.every = \"1mo\" to hold each month to it",
                it.text, period.0[0].label
            )))
        });
        hidden.into_iter().chain(self.survivorship_warning(requirements)).chain(self.warnings()).collect()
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
                    first.code.with(format!(
                        "{first} ({count} of {seeds} seeds give such a warning; these are the figures of one)"
                    ))
                }
                (first, count, seeds) if count < seeds => {
                    first.code.with(format!("{first} (on {count} of {seeds} seeds)"))
                }
                (first, ..) => first.clone(),
            }
        })
    }
}
