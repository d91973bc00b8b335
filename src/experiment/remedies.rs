//! Which one change would win back the most?

use indexmap::IndexMap;
use serde::Serialize;

use super::Interval;
use super::ideas::{Idea, Ideas};
use super::lab::{self, Lab};
use super::sample::{Outcome, Sample};
use crate::error::Result;
use crate::measure::{State, Summary, ratio};
use crate::scenario::Scenario;

const MOST_TRIED: usize = 12;
/// Gains in goodput rank in whole steps of this, so that a trifle does not outrank a halved wait.
const STEP: f64 = 0.005;
/// A change of goodput that prints as 0.00 points neither helps nor harms, even where it is exact.
const UNSEEN: f64 = 0.00005;

#[derive(Serialize)]
pub(crate) struct Remedies {
    pub seeds: Vec<u64>,
    /// As things are.
    pub goodput: f64,
    pub wait: f64,
    /// The best first.
    pub remedies: Vec<Remedy>,
    /// The causes that nothing was tried against, with what they cost in GPU-hours.
    pub untried: IndexMap<String, f64>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Remedy {
    pub change: String,
    pub cause: String,
    pub arguments: Vec<String>,
    /// What it won: useful work, as a share of the GPUs that were installed before; and seconds of the mean wait.
    pub goodput: Interval,
    pub wait: Interval,
    /// The same, of the largest jobs.
    pub largest_wait: Option<Interval>,
    /// How many more jobs it rejects.
    pub rejected: f64,
    /// Whether it wins in any of the three, and rejects no more; and whether it loses in any, or rejects more.
    pub helps: bool,
    pub harms: bool,
}

/// The costliest first. A full cluster has no idle GPUs to blame, so a reason also counts by the GPU time that waited.
fn losses(summary: &Summary) -> IndexMap<String, f64> {
    let (mut losses, mut waits) = (IndexMap::<String, f64>::new(), IndexMap::<_, f64>::new());
    for (path, hours) in summary.metrics() {
        let cause = path.strip_prefix("gpu_hours.").and_then(|entry| Some(entry.split_once('.')?.1));
        cause
            .filter(|&cause| cause != "no_demand")
            .into_iter()
            .for_each(|cause| *losses.entry(cause.to_owned()).or_default() += hours);
    }
    summary
        .recurring
        .iter()
        .filter(|it| it.state == State::Constrained)
        .for_each(|it| *waits.entry(&it.cause).or_default() += it.gpu_hours);
    losses.iter_mut().for_each(|(cause, hours)| *hours = hours.max(waits.get(cause).copied().unwrap_or(0.0)));
    losses.sorted_by(|_, a, _, b| b.total_cmp(a)).filter(|(_, hours)| *hours > 0.0).collect()
}

pub(crate) fn remedies(lab: &Lab, scenario: &Scenario, seeds: u64) -> Result<Remedies> {
    let (seeds, run) = (lab::seeds(scenario, seeds)?, lab.simulation(scenario)?.record()?);
    let (mut untried, ideas) = (losses(&run.summary), Ideas { document: &scenario.document()?, run: &run });
    // Each cause gets its first idea before any gets its second.
    let all = untried.keys().flat_map(|cause| {
        ideas.against(cause).into_iter().enumerate().map(|(turn, idea)| (turn, cause.clone(), idea))
    });
    let (mut all, mut chosen) = (Vec::from_iter(all), IndexMap::new());
    all.sort_by_key(|idea| idea.0);
    all.into_iter().for_each(|(_, cause, idea)| _ = chosen.entry(idea.arguments()).or_insert((cause, idea)));
    chosen.truncate(MOST_TRIED);
    untried
        .retain(|cause, _| ideas.against(cause).iter().all(|idea| !chosen.contains_key(&idea.arguments())));
    let (warmup, largest) = (
        run.setup.scope.warmup.seconds(),
        run.summary.wait.by_size.keys().last().map(|size| format!("wait.by_size.{size}.mean")),
    );
    drop(run);

    let eased = chosen.values().map(|(_, idea)| idea.apply(scenario));
    let scenarios: Vec<_> = [Ok(scenario.clone())].into_iter().chain(eased).collect::<Result<_>>()?;
    let mut samples = lab.samples(&scenarios, &seeds)?.into_iter();
    let before = samples.next().expect("the scenario itself comes first")?;
    let (mut remedies, mut warnings) = (Vec::new(), Vec::from_iter(before.warnings()));
    for ((arguments, (cause, Idea { change, .. })), after) in chosen.into_iter().zip(samples) {
        let Ok(after) =
            after.map_err(|error| warnings.push(format!("could not {change}: {}", error.unplaced())))
        else {
            continue;
        };
        let is_random = before.varies() || after.varies();
        let less = |path| before.less(&after, path, is_random);
        let Some((goodput, wait)) = goodput_won(&before, &after, warmup).zip(less("wait.mean")) else {
            continue;
        };
        let largest_wait = largest.as_deref().and_then(less);
        let rejected = less("jobs.rejected").map_or(0.0, |fewer| 0.0 - fewer.mean);
        let gains = || [(goodput, UNSEEN), (wait, 0.0)].into_iter().chain(largest_wait.map(|won| (won, 0.0)));
        let helps = rejected <= 0.0 && gains().any(|(won, unseen)| won.low.unwrap_or(won.mean) > unseen);
        let harms = rejected > 0.0 || gains().any(|(won, unseen)| won.high.unwrap_or(won.mean) < -unseen);
        remedies.push(Remedy {
            change,
            cause,
            arguments,
            goodput,
            wait,
            largest_wait,
            rejected,
            helps,
            harms,
        });
    }
    let standing = |remedy: &Remedy| (remedy.rejected <= 0.0, (remedy.goodput.mean / STEP) as i64);
    remedies.sort_by(|a, b| {
        standing(b)
            .cmp(&standing(a))
            .then(b.wait.mean.total_cmp(&a.wait.mean))
            .then(b.goodput.mean.total_cmp(&a.goodput.mean))
    });
    let [goodput, wait] = ["goodput", "wait.mean"].map(|path| before.mean(path).unwrap_or(0.0));
    Ok(Remedies { seeds, goodput, wait, remedies, untried, warnings })
}

/// More nodes lower the share that does useful work, and yet may raise the work. So both count over the old size.
fn goodput_won(before: &Sample, after: &Sample, warmup: f64) -> Option<Interval> {
    let rate = |outcome: &Outcome, entry: &str| {
        ratio(outcome.metrics[entry], (outcome.metrics["end"] - warmup).max(0.0))
    };
    let won = before.0.iter().zip(&after.0).map(|(before, after)| {
        ratio(
            rate(after, "gpu_hours.productive") - rate(before, "gpu_hours.productive"),
            rate(before, "gpu_hours.installed"),
        )
    });
    Interval::of(&Vec::from_iter(won), before.varies() || after.varies())
}

impl Idea {
    fn arguments(&self) -> Vec<String> {
        let policy = self.policy.iter().flat_map(|name| ["--policy".to_owned(), name.clone()]);
        policy
            .chain(
                self.settings.iter().flat_map(|(key, value)| ["--set".to_owned(), format!("{key}={value}")]),
            )
            .collect()
    }

    fn apply(&self, scenario: &Scenario) -> Result<Scenario> {
        let scenario = self.policy.iter().fold(scenario.clone(), |scenario, name| scenario.policy(name));
        self.settings.iter().try_fold(scenario, |scenario, (key, value)| scenario.set(key, value))
    }
}
