//! Ranks changes to a scenario by how much lost GPU time or waiting each would win back.
//!
//! `causes` proposes one change against each cause of loss. Under a real scheduler, `slurm` and `kubernetes` propose
//! values for its own settings, `search` picks among those, and `scrutiny` confirms them.

mod candidate;
mod causes;
mod kubernetes;
mod remedy;
mod scrutiny;
mod search;
mod slurm;
mod trial;

pub(crate) use candidate::Adjustment;
use candidate::{RemedyCandidate, is_of_a_site};
use causes::RemedyCandidates;
use indexmap::IndexMap;
use itertools::{Itertools, izip};
pub(crate) use remedy::Remedy;
use search::{Entrant, Search, Split};
use serde::Serialize;
use trial::Goal;

use super::batch::{self, BatchRunner};
use super::{Recording, replicates};
use crate::base::error::{Error, Result};
use crate::base::warning::{self, Warning, WarningCode};
use crate::base::wording::quoted;
use crate::measure::{Checks, State, Summary};
use crate::scenario::Scenario;

const DEFAULT_GOAL: &str = "queue_time.mean";
/// The wait reasons that a scheduler's settings can ease.
const SCHEDULED: [&str; 6] = ["busy", "config", "policy", "queue", "quota", "topology"];
const MOST_TRIED: usize = 12;

pub(crate) struct RemediesRequest<'a> {
    pub scenario: &'a Scenario,
    pub seeds: u64,
    /// The metric to rank by. Under a real scheduler there is a default, and else the ranks go by work and waiting.
    pub goal: Option<&'a str>,
    /// Words some adjustments for an operator, if they are all of an operator's settings.
    pub advise: &'a dyn Fn(&[Adjustment]) -> Result<Option<Advice>>,
}

/// A change in an operator's terms.
#[derive(Default)]
pub(crate) struct Advice {
    /// What to apply to the real cluster: a diff, lines for `sacctmgr`, or pieces of YAML.
    pub paste: String,
    /// A diff of all the site's files that have the settings, if those are at hand.
    pub patch: Option<String>,
    /// What an import of the patched files gives.
    pub scenario: Option<Scenario>,
    pub warning: Option<Warning>,
}

/// The result of `rackwise remedies`.
#[derive(Serialize)]
pub(crate) struct Remedies {
    pub seeds: Vec<u64>,
    /// The goodput of the unchanged scenario. `wait` and `queue_time` are its means, in seconds.
    pub goodput: f64,
    pub wait: f64,
    pub queue_time: f64,
    /// The metric that the remedies are ranked by, and its mean in the unchanged scenario.
    pub goal: Option<String>,
    pub value: Option<f64>,
    /// How many changes of a real scheduler's settings the search tried. `None` under any other scheduler.
    pub searched: Option<usize>,
    /// The jobs that arrive from this second on were kept from the search.
    pub held_out_from: Option<f64>,
    /// The goal's mean on those jobs, in the unchanged scenario.
    pub held_out_value: Option<f64>,
    /// The changes that were tried in full, the best first.
    pub remedies: Vec<Remedy>,
    /// The causes that nothing was tried against, with what they cost in GPU-hours.
    pub untried: IndexMap<String, f64>,
    #[serde(flatten, with = "warning::as_lists")]
    pub warnings: Vec<Warning>,
}

/// The GPU-hours lost to each cause, the costliest first. A full cluster has no idle GPUs to blame, so a wait
/// reason also counts by the GPU time that waited.
fn losses(summary: &Summary) -> IndexMap<String, f64> {
    let (mut losses, mut waits) = (IndexMap::<String, f64>::new(), IndexMap::<_, f64>::new());
    for (path, hours) in summary.metrics() {
        let cause = path.strip_prefix("gpu_hours.").and_then(|entry| Some(entry.split_once('.')?.1));
        if let Some(cause) = cause
            && cause != "no_demand"
        {
            *losses.entry(cause.to_owned()).or_default() += hours;
        }
    }
    for recurrence in summary.recurring.iter().filter(|it| it.state == State::Constrained) {
        *waits.entry(&recurrence.cause).or_default() += recurrence.gpu_hours;
    }
    for (cause, hours) in &mut losses {
        *hours = hours.max(waits.get(cause).copied().unwrap_or(0.0));
    }
    losses.sorted_by(|_, a, _, b| b.total_cmp(a)).filter(|(_, hours)| *hours > 0.0).collect()
}

pub(crate) fn remedies(batch: &BatchRunner, request: &RemediesRequest<'_>) -> Result<Remedies> {
    let RemediesRequest { scenario, advise, .. } = *request;
    let (seeds, checks) = (batch::seeds(scenario, request.seeds)?, Checks::from_scenario(scenario)?);
    let mut goal = request.goal.map(Goal::new).transpose()?;
    let run = batch.simulation(scenario)?.record()?;
    if is_of_a_site(&run) && goal.is_none() {
        goal = Some(Goal::new(DEFAULT_GOAL)?);
    }
    if let Some(Goal { path, .. }) =
        goal.as_ref().filter(|goal| !run.summary.metrics().contains_key(&goal.path))
    {
        return Err(Error::new(format!("this scenario has no figure {}", quoted(path))).at("--goal"));
    }
    let mut untried = losses(&run.summary);
    let against_causes = RemedyCandidates { document: &scenario.document()?, run: &run };
    let chosen = choose(&against_causes, untried.keys());
    untried.retain(|cause, _| {
        against_causes.against(cause).iter().all(|it| !chosen.contains_key(&it.arguments()))
    });
    let mut candidates = Vec::from_iter(chosen.into_values());

    let (mut search, mut searched, mut warnings) = (None, None, Vec::new());
    if let Some(goal) = goal.as_ref().filter(|_| is_of_a_site(&run)) {
        let (split, replicates) =
            (Split::of(&run)?, replicates::affordable([&run; 2]).max(replicates::FEWEST));
        let search = search.insert(Search {
            batch,
            scenario,
            checks: &checks,
            goal,
            split,
            first_seed: seeds[0],
            replicates,
        });
        let entrants = entrants(request, &run)?;
        // A site's settings bear on all reasons for waiting, and not only on those that they are aimed at.
        untried.retain(|cause, _| entrants.is_empty() || !SCHEDULED.contains(&&**cause));
        let (finalists, tried) = search.run(entrants)?;
        searched = Some(tried);
        candidates.splice(0..0, finalists.into_iter().map(|it| (it.cause.to_owned(), it.candidate)));
        warnings.extend(matches!(split, Split::None).then(|| {
            WarningCode::Inconclusive
                .with("there are too few jobs to keep some from the search, so no remedy is confirmed")
        }));
    }

    let (mut advices, mut scenarios) = (Vec::new(), vec![scenario.clone()]);
    for (_, candidate) in &candidates {
        let mut advice = if search.is_some() { advise(&candidate.settings)? } else { None };
        scenarios.push(
            advice
                .as_mut()
                .and_then(|it| it.scenario.take())
                .map_or_else(|| candidate.apply(scenario), Ok)?,
        );
        advices.push(advice);
    }
    let mut samples = batch.samples(&scenarios, &seeds)?.into_iter();
    let before = samples.next().expect("the scenario itself comes first")?;
    warnings.extend(before.warnings());
    let largest = run.summary.wait.by_size.keys().last().copied();
    let (mut remedies, mut changed) = (Vec::new(), Vec::new());
    for ((cause, candidate), advice, scenario, after) in
        izip!(candidates, advices, scenarios.drain(1..), samples)
    {
        let Ok(after) = after.map_err(|error| {
            warnings.push(WarningCode::FailedRuns.with(format!(
                "could not {}: {}",
                candidate.change,
                error.one_line()
            )))
        }) else {
            continue;
        };
        let Some(mut remedy) = Remedy::measure(candidate, cause, &before, &after, largest) else { continue };
        if let Some(goal) = &goal {
            remedy.judge(goal, &checks, &before, &after);
        }
        if let Some(Advice { paste, patch, warning, .. }) = advice {
            (remedy.paste, remedy.patch) = (Some(paste), patch);
            warnings.extend(warning.filter(|warning| !warnings.contains(warning)));
        }
        remedies.push(remedy);
        changed.push(scenario);
    }
    let held_out_value = match search.as_ref().filter(|_| !remedies.is_empty()) {
        Some(search) => scrutiny::scrutinise(search, &run, &changed, &mut remedies)?,
        None => None,
    };
    remedies.sort_by(|a, b| if goal.is_some() { b.rank_by_goal(a) } else { b.rank_by_work(a) });
    let [goodput, wait, queue_time] =
        ["goodput", "wait.mean", "queue_time.mean"].map(|path| before.mean(path).unwrap_or(0.0));
    Ok(Remedies {
        value: goal.as_ref().and_then(|goal| before.mean(&goal.path)),
        held_out_from: search
            .and_then(|search| if let Split::At(time) = search.split { Some(time.seconds()) } else { None }),
        goal: goal.map(|goal| goal.path),
        seeds,
        goodput,
        wait,
        queue_time,
        searched,
        held_out_value,
        remedies,
        untried,
        warnings,
    })
}

/// The changes of a real scheduler's settings to search among.
fn entrants(request: &RemediesRequest<'_>, run: &Recording) -> Result<Vec<Entrant>> {
    let keys = request.scenario.merged();
    let all = slurm::candidates(&keys, run).into_iter().chain(kubernetes::candidates(&keys, run));
    let entrants = all.unique_by(|(_, candidate)| candidate.arguments()).map(|(cause, candidate)| {
        let scenario = match candidate.needs_import() {
            true => (request.advise)(&candidate.settings)?.and_then(|advice| advice.scenario),
            false => Some(candidate.apply(request.scenario)?),
        };
        Ok(scenario.map(|scenario| Entrant { cause, candidate, scenario }))
    });
    entrants.flatten_ok().collect()
}

/// Chooses the candidates to try, each with its cause, keyed by its command-line arguments. Each cause gets its first
/// candidate before any gets its second.
fn choose<'a>(
    candidates: &RemedyCandidates<'_>,
    causes: impl Iterator<Item = &'a String>,
) -> IndexMap<Vec<String>, (String, RemedyCandidate)> {
    let mut all = Vec::new();
    for cause in causes {
        all.extend(
            candidates
                .against(cause)
                .into_iter()
                .enumerate()
                .map(|(turn, candidate)| (turn, cause, candidate)),
        );
    }
    all.sort_by_key(|&(turn, ..)| turn);
    let mut chosen = IndexMap::new();
    for (_, cause, candidate) in all {
        chosen.entry(candidate.arguments()).or_insert((cause.clone(), candidate));
    }
    chosen.truncate(MOST_TRIED);
    chosen
}
