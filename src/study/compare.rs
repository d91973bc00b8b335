//! Compares variants of a scenario on the same seeds, and judges whether each difference is more than chance.

use indexmap::IndexMap;
use serde::Serialize;

use super::batch::{self, BatchRunner};
use super::deal::{Deal, Side, deals};
use super::sample::Sample;
use super::{Interval, Simulation, Verdict};
use crate::base::error::Result;
use crate::base::warning::{self, Warning, WarningCode};
use crate::base::wording::{listed, quoted};
use crate::measure::{Metric, judged_by};
use crate::scenario::Scenario;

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
    let (mut setups, mut kinds) = (Vec::new(), Vec::new());
    for (index, scenario) in scenarios.iter().enumerate() {
        let simulation = customize(index, batch.simulation(scenario)?);
        simulation.check_policy()?;
        kinds.push(simulation.setup.config.kind);
        // Only a deal needs its setup, and the first variant's.
        let has_contracts = !simulation.setup.rules.contracts.all.is_empty();
        setups.push((index == 0 || has_contracts).then_some(simulation.setup));
    }
    let samples = batch.samples_with(&scenarios, &seeds, customize)?.into_iter().zip(&names);
    let samples: Vec<_> =
        samples.map(|(sample, name)| sample.map_err(|error| error.during(name))).collect::<Result<_>>()?;
    let first = &samples[0];
    let variants = samples.iter().enumerate().map(|(index, sample)| {
        let paths = || sample.paths().into_iter();
        let own_verdict = |path: &str| sample.minus(first, path)?.verdict(Metric::at(path).ok()?.sense);
        let difference = |path: &str| {
            let verdict = match (own_verdict(path), judged_by(path)) {
                (verdict @ Some(Verdict::Better | Verdict::Worse), Some(other))
                    if own_verdict(other) != verdict =>
                {
                    None
                }
                (verdict, _) => verdict,
            };
            Some((path.to_owned(), Difference { interval: sample.minus(first, path)?, verdict }))
        };
        let side = |index: usize| Some(Side { setup: setups[index].as_deref()?, sample: &samples[index] });
        Variant {
            deals: side(0).zip(side(index)).map(|(without, with)| deals(without, with)).unwrap_or_default(),
            name: names[index].clone(),
            metrics: paths().filter_map(|path| Some((path.to_owned(), sample.interval(path)?))).collect(),
            differences: (index > 0).then(|| paths().filter_map(difference).collect()),
            has_research_scheduler: kinds[index].is_research(),
            digests: sample.outcomes.iter().map(|outcome| outcome.digest.clone()).collect(),
        }
    });
    Ok(Comparison { variants: variants.collect(), warnings: warnings(&names, &samples), seeds })
}

fn warnings(names: &[String], samples: &[Sample]) -> Vec<Warning> {
    let mut owners = IndexMap::<_, Vec<_>>::new();
    for (name, sample) in names.iter().zip(samples) {
        for Warning { code, message } in sample.warnings() {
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
        differs("jobs.rejected").then(|| WarningCode::Approximate.with("the variants reject different numbers of jobs, and a rejected job has no wait, so their waits are not of the same jobs")),
    ];
    own.into_iter().flatten().chain(of_runs).collect()
}
