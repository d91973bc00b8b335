//! A *replicate* is a run with a seed of its own, whose trace is jittered by that seed. Two scenarios get the same
//! replicates, so their differences show what a change does, apart from the chaos of any one schedule.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::batch::BatchRunner;
use super::sample::Outcome;
use super::{Recording, Simulation};
use crate::base::error::Result;
use crate::scenario::{MergedScenario, Scenario, SchedulerKind};

/// Fewer replicates than this say too little of their own spread for a test.
pub(super) const FEWEST: usize = 8;
const MOST: usize = 64;
/// The replicates of a comparison may have about this much `effort` in all, within the bounds above.
const BUDGET: f64 = 3e6;
/// Waiting makes a job at most this many times as costly to simulate.
const MOST_EFFORT: f64 = 30.0;

/// Estimates how long a run took, in jobs that start at once. A clock would make results depend on the machine. Slurm
/// looks at each waiting job in every pass, so under it waiting costs most.
fn effort(run: &Recording) -> f64 {
    let doubling_wait = if run.setup.config.kind == SchedulerKind::Slurm { 300.0 } else { 1500.0 };
    run.setup.workload.jobs.len() as f64
        * (1.0 + run.summary.queue_time.all.mean / doubling_wait).min(MOST_EFFORT)
}

/// How many replicates of each side the budget allows, by one run of each. That may be fewer than a test needs.
pub(super) fn affordable(runs: [&Recording; 2]) -> usize {
    ((BUDGET / (effort(runs[0]) + effort(runs[1]))) as usize).min(MOST)
}

/// A scenario that a study runs.
#[derive(Clone)]
pub(crate) struct Subject {
    pub scenario: Scenario,
    /// Why the cluster turns a job of the trace away as it is submitted, by the job's id. A scenario has no key for
    /// this, since it takes a job's account, QOS and queue to exist.
    pub refusals: BTreeMap<String, Arc<str>>,
}

impl From<Scenario> for Subject {
    fn from(scenario: Scenario) -> Self {
        Self { scenario, refusals: BTreeMap::new() }
    }
}

impl Subject {
    pub(super) fn simulation(&self, batch: &BatchRunner, seed: u64) -> Result<Simulation> {
        Ok(batch.simulation(&self.scenario.seeded(seed))?.with_workload(|workload| {
            if !self.refusals.is_empty() {
                let refused = workload.jobs.iter().filter_map(|job| {
                    Some((job.position, self.refusals.get(workload.id_and_copy(job).0)?.clone()))
                });
                workload.refusals = refused.collect();
            }
        }))
    }

    pub(super) fn record(&self, batch: &BatchRunner, seed: u64) -> Result<Recording> {
        self.simulation(batch, seed)?.record()
    }

    /// A copy that has some keys as `other` has them.
    pub(super) fn with_keys_of<'a>(
        &self,
        other: &MergedScenario,
        keys: impl IntoIterator<Item = &'a Vec<String>>,
    ) -> Self {
        let mut merged = self.scenario.merged();
        for key in keys {
            merged.replace(key, other.get(key).cloned());
        }
        Self { scenario: self.scenario.with_keys(merged), refusals: self.refusals.clone() }
    }

    /// Whether the replicates could differ from each other.
    pub(super) fn varies(&self, batch: &BatchRunner) -> Result<bool> {
        let simulation = batch.simulation(&self.scenario)?;
        Ok(jittered_jobs(&simulation) > 0 || simulation.is_seeded()?)
    }

    fn replicate(&self, batch: &BatchRunner, seed: u64) -> Result<Outcome> {
        let simulation = self.simulation(batch, seed)?;
        let count = jittered_jobs(&simulation);
        let outcome = Outcome::simulate(&simulation.with_workload(|workload| workload.jitter(count, seed)))?;
        Ok(Outcome { metrics: outcome.metrics, ..Outcome::default() })
    }
}

/// A history that is played as it was recorded has no chaos to average out.
fn jittered_jobs(simulation: &Simulation) -> usize {
    if simulation.setup.config.kind == SchedulerKind::Recorded { 0 } else { simulation.setup.traced }
}

/// Runs the replicates with these numbers of each subject, and keeps their metrics. Replicate 0 has `first_seed`.
pub(super) fn run(
    batch: &BatchRunner,
    subjects: &[&Subject],
    first_seed: u64,
    numbers: Range<usize>,
) -> Vec<Result<Vec<Outcome>>> {
    let outcomes = batch.run_rows(subjects.len(), numbers.len(), |subject, offset| {
        let seed = first_seed.wrapping_add((numbers.start + offset) as u64);
        subjects[subject].replicate(batch, seed).map_err(|error| error.during(&format!("seed {seed}")))
    });
    outcomes.into_iter().map(Result::from_iter).collect()
}
