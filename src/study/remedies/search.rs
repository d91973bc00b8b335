//! Searches a site's settings on the first part of its history, so that the rest is left to confirm what was found.

use itertools::Itertools;

use super::candidate::RemedyCandidate;
use super::trial::{Goal, broken_conditions, guarded};
use crate::base::error::Result;
use crate::base::units::Time;
use crate::measure::Checks;
use crate::scenario::Scenario;
use crate::study::batch::BatchRunner;
use crate::study::sample::Sample;
use crate::study::{Recording, Subject, replicates};

/// A trace with fewer measured jobs than this is not split.
const FEWEST_JOBS: usize = 100;
/// So many candidates of each list go on from the first round: the best of those that cost nobody much, and the best of
/// all.
const SHORTLIST: usize = 4;
/// At most so many candidates are joined into one.
const MOST_JOINED: usize = 3;
/// Changes are only recommended together if they gain this many times as much as any part of them.
const WORTH_JOINING: f64 = 1.1;
/// So many of each list come out of the search.
const FINALISTS: [usize; 2] = [3, 2];

/// The data that the search may see, and those that it may not.
#[derive(Clone, Copy)]
pub(super) enum Split {
    /// The jobs of the trace that arrive from this time on are held out.
    At(Time),
    /// The jobs are generated, so other seeds have other jobs.
    BySeed,
    /// There are too few jobs to hold any out.
    None,
}

impl Split {
    /// Splits a trace so that each part has about half of the waiting, and at least a third of the jobs.
    pub fn of(run: &Recording) -> Result<Self> {
        let setup = &run.setup;
        if setup.traced == 0 {
            return Ok(if setup.scenario.document()?.generate.is_empty() {
                Self::None
            } else {
                Self::BySeed
            });
        }
        let jobs =
            Vec::from_iter(setup.workload.arrivals().filter(|(_, job)| job.submit >= setup.scope.warmup));
        let sums = Vec::from_iter(jobs.iter().scan(0.0, |sum, &(id, _)| {
            *sum += run.job(id).queue_time().unwrap_or(0.0);
            Some(*sum)
        }));
        if jobs.len() < FEWEST_JOBS {
            return Ok(Self::None);
        }
        let half = sums.partition_point(|&sum| sum < sums[sums.len() - 1] / 2.0);
        let at = jobs[half.clamp(jobs.len() / 3, 2 * jobs.len() / 3)].1.submit;
        Ok(if at > jobs[0].1.submit { Self::At(at) } else { Self::None })
    }

    /// A resampled trace would have the same jobs in both parts.
    fn part(self, scenario: &Scenario, key: &str) -> Subject {
        let Self::At(time) = self else { return scenario.clone().into() };
        let mut merged = scenario.merged();
        merged.replace(&["workload", "resample"], None);
        merged.replace(&[key], Some(time.exact().into()));
        scenario.with_keys(merged).into()
    }

    pub fn held_out(self, scenario: &Scenario) -> Subject {
        self.part(scenario, "warmup")
    }
}

/// A candidate, with the wait reason that it is aimed at and the scenario that it makes.
#[derive(Clone)]
pub(super) struct Entrant {
    pub cause: &'static str,
    pub candidate: RemedyCandidate,
    pub scenario: Scenario,
}

struct Scored {
    entrant: Entrant,
    gain: f64,
    /// Whether every guard and condition is kept in the mean.
    is_safe: bool,
    /// Whether the gain is worth a change. One that is not may yet add to others, as when one limit hides the next.
    is_worthwhile: bool,
}

pub(super) struct Search<'a> {
    pub batch: &'a BatchRunner,
    pub scenario: &'a Scenario,
    pub checks: &'a Checks,
    pub goal: &'a Goal,
    pub split: Split,
    pub first_seed: u64,
    /// How many replicates the scenario is worth.
    pub replicates: usize,
}

/// The best `counts[0]` that are safe, and the best `counts[1]` of all, of which no two in a list set the same keys.
fn best(scored: &[Scored], counts: [usize; 2]) -> [Vec<&Entrant>; 2] {
    [(counts[0], true), (counts[1], false)].map(|(count, must_be_safe)| {
        let entrants = scored.iter().filter(|it| it.is_safe || !must_be_safe).map(|it| &it.entrant);
        entrants
            .unique_by(|it| Vec::from_iter(it.candidate.settings.iter().map(|it| it.key.clone())))
            .take(count)
            .collect()
    })
}

fn distinct<'a>(entrants: impl IntoIterator<Item = &'a Entrant>) -> Vec<Entrant> {
    entrants.into_iter().unique_by(|it| it.candidate.arguments()).cloned().collect()
}

impl Search<'_> {
    /// Tries each entrant on a few runs, and then the best of them and their combinations on more. Returns the finalists,
    /// and how many changes were tried.
    pub fn run(&self, entrants: Vec<Entrant>) -> Result<(Vec<Entrant>, usize)> {
        let mut tried = entrants.len();
        let screened = self.round(entrants, (self.replicates / 8).max(2))?;
        let lists = best(&screened, [SHORTLIST; 2]);
        let joined = distinct(&lists.iter().flat_map(|list| self.combinations(list)).collect_vec());
        tried += joined.len();
        let mut scored =
            self.round(distinct(lists.into_iter().flatten().chain(&joined)), (self.replicates / 2).max(4))?;
        let is_padded = |whole: &Scored| {
            let is_as_good =
                |part: &Scored| WORTH_JOINING * part.gain > whole.gain && part.is_safe >= whole.is_safe;
            scored
                .iter()
                .any(|part| is_as_good(part) && whole.entrant.candidate.extends(&part.entrant.candidate))
        };
        let mut padded = Vec::from_iter(scored.iter().map(is_padded)).into_iter();
        scored.retain(|it| padded.next() == Some(false) && it.is_worthwhile);
        Ok((distinct(best(&scored, FINALISTS).into_iter().flatten()), tried))
    }

    /// Returns those that gain anything, the best first. One that is not valid for this site is no remedy.
    fn round(&self, entrants: Vec<Entrant>, runs: usize) -> Result<Vec<Scored>> {
        let scenarios = [self.scenario].into_iter().chain(entrants.iter().map(|it| &it.scenario));
        let subjects = Vec::from_iter(scenarios.map(|scenario| self.split.part(scenario, "until")));
        let all = replicates::run(self.batch, &Vec::from_iter(&subjects), self.first_seed, 0..runs);
        let mut samples = all.into_iter().map(|runs| runs.map(|runs| Sample::new(runs, None)));
        let before = samples.next().expect("the scenario itself comes first")?;
        let scored = entrants.into_iter().zip(samples).filter_map(|(entrant, after)| {
            let after = after.ok()?;
            let gain = self.goal.gain(&before, &after)?.mean;
            let is_safe = broken_conditions(self.checks, &before, &after).is_empty()
                && guarded(self.checks, &before, &after)
                    .iter()
                    .all(|(change, _)| change.met && !change.undecided);
            (gain > 0.0).then_some(Scored {
                entrant,
                gain,
                is_safe,
                is_worthwhile: gain > self.goal.least_gain(&before),
            })
        });
        Ok(scored.sorted_by(|a, b| b.gain.total_cmp(&a.gain)).collect())
    }

    /// Joins the first of a list with the next that it does not overlap, and that with the next again.
    fn combinations(&self, list: &[&Entrant]) -> Vec<Entrant> {
        let Some((&first, rest)) = list.split_first() else { return Vec::new() };
        let mut all = vec![first.clone()];
        for next in rest {
            let last = &all[all.len() - 1];
            if all.len() < MOST_JOINED
                && !last.candidate.overlaps(&next.candidate)
                && !next.candidate.needs_import()
            {
                let change = format!("{}, and {}", last.candidate.change, next.candidate.change);
                let settings = [&last.candidate, &next.candidate].map(|it| it.settings.clone()).concat();
                let Ok(scenario) = next.candidate.apply(&last.scenario) else { continue };
                all.push(Entrant {
                    cause: first.cause,
                    candidate: RemedyCandidate::new(change, settings),
                    scenario,
                });
            }
        }
        all.split_off(1)
    }
}
