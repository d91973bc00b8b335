//! Compares variants of a scenario on the same seeds, and judges whether each difference is more than chance.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;

use super::batch::{self, BatchRunner};
use super::deal::{Deal, Side, deals};
use super::sample::{CheckResult, Sample};
use super::{Interval, Setup, Simulation, Verdict};
use crate::base::error::Result;
use crate::base::warning::{self, Warning, WarningCode};
use crate::base::wording::{listed, quoted};
use crate::measure::{Metric, Requirement, Sense, judged_by};
use crate::scenario::{Scenario, SchedulerKind};

const UNLIKE_TOTALS: &str = "totals such as work cover the time in which a trace's jobs arrive, which differs between the variants, \
    so they get no verdict; set until to count the same time in each";

/// The result of a comparison, as `rackwise compare --json` prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The seeds that every variant was run on.
    pub seeds: Vec<u64>,
    /// The variants in the order given. Each is compared with the first.
    pub variants: Vec<Variant>,
    /// Why the result may mislead.
    #[serde(flatten, with = "warning::as_lists")]
    pub warnings: Vec<Warning>,
    /// Indexed by variant.
    #[serde(skip)]
    samples: Arc<[Sample]>,
}

/// The results of one variant, over all seeds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Variant {
    /// The name that the variant was given.
    pub name: String,
    /// The mean of each metric, by its path in the summary, such as `wait.p95`.
    pub metrics: IndexMap<String, Interval>,
    /// Each metric of this variant minus that of the first variant, seed by seed. The first variant has `None`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differences: Option<IndexMap<String, Difference>>,
    /// The contracts that this variant has and the first lacks, each with whether it can be kept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deals: Vec<Deal>,
    /// The digest of each run, in the order of the seeds. Equal digests mean that every job was treated alike.
    pub digests: Vec<String>,
    #[serde(skip)]
    pub(crate) has_research_scheduler: bool,
}

/// How far one metric of a variant lies from that of the first variant.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The mean difference, with its confidence interval.
    #[serde(flatten)]
    pub interval: Interval,
    /// Whether the variant is better. `None` if neither direction counts as better.
    pub verdict: Option<Verdict>,
}

impl Variant {
    /// The difference from the first variant in the metric with this path.
    pub fn difference(&self, path: &str) -> Option<&Difference> {
        self.differences.as_ref()?.get(path)
    }
}

/// Compares named scenarios with the first, whose seeds they all take. There must be at least one.
pub(crate) fn compare(
    batch: &BatchRunner,
    variants: Vec<(String, Scenario)>,
    seeds: u64,
) -> Result<Comparison> {
    compare_with(batch, variants, seeds, |_, simulation| simulation)
}

/// Like `compare`, but passes each simulation through `customize`, along with the index of its variant.
pub(super) fn compare_with(
    batch: &BatchRunner,
    variants: Vec<(String, Scenario)>,
    seeds: u64,
    customize: impl Fn(usize, Simulation) -> Simulation + Sync,
) -> Result<Comparison> {
    let (names, scenarios): (Vec<_>, Vec<_>) = variants.into_iter().unzip();
    let scenarios = Vec::from_iter(scenarios.iter().map(|scenario| scenario.measured_like(&scenarios[0])));
    let seeds = batch::seeds(&scenarios[0], seeds)?;
    // A mistake in the last variant should not wait for the runs of all the others.
    let mut entrants = Vec::new();
    for (index, (name, scenario)) in names.iter().zip(&scenarios).enumerate() {
        let simulation = customize(index, batch.simulation(scenario)?);
        simulation.check_policy()?;
        entrants.push(Entrant::new(name, &simulation.setup, index == 0));
    }
    let samples = batch.samples_with(&scenarios, &seeds, customize)?.into_iter().zip(&names);
    let samples = samples.map(|(sample, name)| sample.map_err(|error| error.during(name)));
    Ok(Comparison::new(&entrants, samples.collect::<Result<_>>()?, seeds))
}

/// What a comparison needs of a variant beside its runs.
pub(super) struct Entrant {
    name: String,
    kind: SchedulerKind,
    /// Only a deal needs its setup, and the first variant's.
    setup: Option<Arc<Setup>>,
}

impl Entrant {
    pub fn new(name: &str, setup: &Arc<Setup>, is_first: bool) -> Self {
        let is_needed = is_first || !setup.rules.contracts.all.is_empty();
        Self { name: name.to_owned(), kind: setup.config.kind, setup: is_needed.then(|| setup.clone()) }
    }
}

impl Comparison {
    /// `samples` has the runs of each entrant on the `seeds`.
    pub(super) fn new(entrants: &[Entrant], samples: Vec<Sample>, seeds: Vec<u64>) -> Self {
        let first = &samples[0];
        let variants = samples.iter().enumerate().map(|(index, sample)| {
            let paths = || sample.paths().into_iter();
            let difference = |path: &str| {
                let verdict = verdict(sample, first, path, Interval::verdict);
                Some((path.to_owned(), Difference { interval: sample.minus(first, path)?, verdict }))
            };
            let side = |index: usize| {
                Some(Side { setup: entrants[index].setup.as_deref()?, sample: &samples[index] })
            };
            Variant {
                deals: side(0)
                    .zip(side(index))
                    .map(|(without, with)| deals(without, with))
                    .unwrap_or_default(),
                name: entrants[index].name.clone(),
                metrics: paths().filter_map(|path| Some((path.to_owned(), sample.interval(path)?))).collect(),
                differences: (index > 0).then(|| paths().filter_map(difference).collect()),
                has_research_scheduler: entrants[index].kind.is_research(),
                digests: sample.outcomes.iter().map(|outcome| outcome.digest.clone()).collect(),
            }
        });
        let names = Vec::from_iter(entrants.iter().map(|entrant| entrant.name.clone()));
        Self {
            variants: variants.collect(),
            warnings: warnings(&names, &samples),
            seeds,
            samples: samples.into(),
        }
    }

    /// Whether one variant is better than another in some of the metrics, and worse in none. A difference that has no
    /// interval counts by its sign.
    pub(crate) fn beats(&self, variant: usize, other: usize, paths: &[&str]) -> bool {
        let judge = |it: Interval, sense| {
            Interval { low: it.low.or(Some(it.mean)), high: it.high.or(Some(it.mean)), ..it }.verdict(sense)
        };
        let verdicts = paths
            .iter()
            .filter_map(|path| verdict(&self.samples[variant], &self.samples[other], path, judge));
        let verdicts = Vec::from_iter(verdicts);
        verdicts.contains(&Verdict::Better) && !verdicts.contains(&Verdict::Worse)
    }

    /// Whether the variants' totals, such as their work, cover the same time.
    pub(crate) fn has_like_totals(&self) -> bool {
        self.samples.iter().all(|sample| !cover_other_times(sample, &self.samples[0]))
    }

    /// Holds the runs of one variant to some conditions.
    pub(crate) fn checks(&self, variant: usize, requirements: &[Requirement]) -> Vec<CheckResult> {
        requirements.iter().map(|requirement| self.samples[variant].evaluate(requirement)).collect()
    }
}

/// Judges a sample against another in one metric. Some metrics get a verdict only where the one that they depend on agrees.
fn verdict(
    sample: &Sample,
    other: &Sample,
    path: &str,
    judge: fn(Interval, Sense) -> Option<Verdict>,
) -> Option<Verdict> {
    let own = |path: &str| {
        let is_total = ["work", "energy_kwh", "cost.total"].contains(&path) || path.starts_with("gpu_hours.");
        (!is_total || !cover_other_times(sample, other)).then_some(())?;
        judge(sample.minus(other, path)?, Metric::at(path).ok()?.sense)
    };
    match (own(path), judged_by(path)) {
        (verdict @ Some(Verdict::Better | Verdict::Worse), Some(other)) if own(other) != verdict => None,
        (verdict, _) => verdict,
    }
}

/// Whether the totals of two samples are of unlike parts of their runs, as when one's trace arrives faster.
fn cover_other_times(one: &Sample, other: &Sample) -> bool {
    let span = |it: &Sample| Some(it.mean("measured.end")? - it.mean("measured.start")?);
    let is_cut = |it: &Sample| it.mean("measured.end") < it.mean("end");
    let differ =
        span(one).zip(span(other)).is_some_and(|(one, other)| (one - other).abs() > 0.01 * one.max(other));
    differ && (is_cut(one) || is_cut(other))
}

fn warnings(names: &[String], samples: &[Sample]) -> Vec<Warning> {
    let mut owners = IndexMap::<_, Vec<_>>::new();
    for (index, (name, sample)) in names.iter().zip(samples).enumerate() {
        // A variant of the first is meant to depart from the history that both replay.
        let departs =
            index > 0 && sample.mean("replay.recorded.mean") == samples[0].mean("replay.recorded.mean");
        for Warning { code, message } in
            sample.warnings().filter(|it| !departs || it.code != WarningCode::PoorReplay)
        {
            owners.entry((code, message)).or_default().push(quoted(name));
        }
    }
    let of_runs = owners.into_iter().map(|((code, message), owners)| match owners.len() == names.len() {
        true => code.with(message),
        false => code.with(format!("under {}, {message}", listed(owners))),
    });
    let differs = |path| samples.iter().any(|sample| sample.mean(path) != samples[0].mean(path));
    let finished = Vec::from_iter(samples.iter().filter_map(|sample| sample.mean("jobs.finished")));
    let cure = "to vary a trace, set workload.resample to a time that it spans many times, such as 1d";
    let own = [
        match samples.iter().filter(|sample| sample.varies()).count() {
            _ if samples[0].outcomes.len() == 1 => Some(WarningCode::Inconclusive.with("one seed gives no interval, and so no verdict; raise --seeds")),
            0 => Some(WarningCode::Inconclusive.with(format!("the seeds changed nothing, so the differences hold for these very jobs, and have no interval; {cure}"))),
            count => (count < samples.len()).then(|| WarningCode::Inconclusive.with(format!("the seeds change only some of the variants, so the intervals say nothing of other jobs; {cure}"))),
        },
        finished.iter().any(|count| (count - finished[0]).abs() > 0.01 * finished[0]).then(|| WarningCode::Approximate.with("the variants finish different numbers of jobs, so their completion times and slowdowns are not of the same jobs")),
        samples.iter().any(|sample| cover_other_times(sample, &samples[0])).then(|| WarningCode::Approximate.with(UNLIKE_TOTALS)),
        differs("jobs.rejected").then(|| WarningCode::Approximate.with("the variants reject different numbers of jobs, and a rejected job has no wait, so their waits are not of the same jobs")),
    ];
    own.into_iter().flatten().chain(of_runs).collect()
}
