//! What the baselines share: rounds, and turning a choice of jobs into decisions.

use std::collections::VecDeque;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::choice::choose;
use super::claim::{Claim, at_work, suspendable};
use crate::base::error::Error;
use crate::scheduler::{Allotment, ClusterView, Cycle, Decision, Scheduler};
use crate::workload::JobId;

/// A job that asks to grow as soon as it starts brings on another cycle in the same instant, in which the choice may turn
/// back. So only this many cycles of one instant may take GPUs from jobs.
const MOST_UPHEAVALS: u32 = 8;

/// The part of a preemptive scheduler that says which jobs should run.
pub(super) trait Baseline: Clone + Send + Sync + 'static {
    const IS_ORACLE: bool;
    /// Whether its choice can change while no job waits.
    const REBALANCES: bool = false;

    /// Ranks the jobs that run and wait, the best first. `jobs` are in order of arrival. A job may come once for each GPU
    /// model, and then gets the first that has room.
    fn rank(&mut self, cycle: &Cycle<'_>, jobs: Vec<JobId>) -> Result<Vec<Claim>, Error>;
}

#[derive(Clone, Copy)]
enum Step {
    Suspend(JobId),
    Resize(Claim),
    Start(Claim),
}

#[derive(Clone)]
pub(super) struct Preemptive<B> {
    baseline: B,
    cost: Duration,
    /// Decisions are made only at multiples of this. With `None`, they are made whenever anything happens.
    round: Option<Duration>,
    /// The round that has been asked for. `scheduler.interval` may put it off.
    next_round: Option<Duration>,
    /// When GPUs were last taken from jobs, and in how many cycles then.
    upheavals: (Duration, u32),
    /// What is left to do in this cycle.
    steps: VecDeque<Step>,
}

impl<B: Baseline> Preemptive<B> {
    pub fn boxed(baseline: B, cost: Duration, round: Option<Duration>) -> Box<dyn Scheduler> {
        Box::new(Self {
            baseline,
            cost,
            round,
            next_round: None,
            upheavals: (Duration::ZERO, 0),
            steps: VecDeque::new(),
        })
    }

    /// Frees GPUs first, and then gives them out in order of rank.
    fn plan(&mut self, cycle: &mut Cycle<'_>) -> Result<(), Error> {
        let (running, waiting) = (suspendable(cycle.cluster()), cycle.cluster().waiting());
        let (replicas, mut jobs): (Vec<_>, Vec<_>) =
            waiting.iter().map(|job| job.id()).partition(|&job| cycle.cluster().job(job).is_replica());
        jobs.extend(&running);
        jobs.sort();
        jobs.dedup();
        let claims = replicas.into_iter().map(Claim::of).chain(self.baseline.rank(cycle, jobs)?);
        let chosen = choose(cycle, &running, &Vec::from_iter(claims))?;

        let (cluster, mut staying) = (cycle.cluster(), FxHashSet::default());
        let (mut shrinking, mut gaining) = (Vec::new(), Vec::new());
        for claim in chosen {
            let Some(held) = at_work(cluster, claim.job).filter(|&held| claim.is_on_model(cluster, held))
            else {
                gaining.push(Step::Start(claim));
                continue;
            };
            staying.insert(claim.job);
            match claim.gpus.map(f64::from) {
                Some(gpus) if gpus < held.gpus() => shrinking.push(Step::Resize(claim)),
                Some(gpus) if gpus > held.gpus() => gaining.push(Step::Resize(claim)),
                _ if held.job().is_waiting() => gaining.push(Step::Start(claim)),
                _ => {}
            }
        }
        let leaving = running.into_iter().filter(|job| !staying.contains(job)).map(Step::Suspend);
        self.steps = leaving.chain(shrinking).collect();
        if !self.steps.is_empty() {
            let before = if self.upheavals.0 == cluster.now() { self.upheavals.1 } else { 0 };
            self.upheavals = (cluster.now(), before + 1);
            if before >= MOST_UPHEAVALS {
                self.steps.clear();
                gaining
                    .retain(|step| matches!(step, Step::Start(claim) if cluster.job(claim.job).is_waiting()));
            }
        }
        self.steps.extend(gaining);
        Ok(())
    }

    /// The decision for a step, or `None` if its job finds no place.
    fn carry_out(&self, step: Step, cycle: &mut Cycle<'_>) -> Result<Option<Decision>, Error> {
        let claim = match step {
            Step::Suspend(job) => return Ok(Some(Decision::Suspend { job, cost: self.cost })),
            Step::Resize(claim) | Step::Start(claim) => claim,
        };
        let (job, view) = (claim.job, cycle.cluster().job(claim.job));
        let start = |assignment| Decision::Start { assignment, preempt: vec![] };
        if matches!(step, Step::Start(_)) && view.allocation().is_some() {
            // The job waits to grow, or for spares.
            return Ok(cycle.propose(job)?.map(start));
        }
        let model = claim.model_name(cycle.cluster());
        let held = view.allocation().map_or(0, |held| held.gpus() as u32);
        // The nodes may have no place for a size, though there are GPUs enough. Then smaller ones are tried.
        let least = view.sizes().map_or(0, |sizes| *sizes.start());
        let smaller = |&gpus: &Option<u32>| {
            let gpus = gpus.filter(|&gpus| gpus > least)?;
            Some(Some((gpus.next_power_of_two() / 2).max(least)))
                .filter(|&next| gpus < held || next > Some(held))
        };
        for gpus in std::iter::successors(Some(claim.gpus), smaller) {
            let Some(assignment) = cycle.propose_with(job, Allotment { gpus, model: model.as_deref() })?
            else {
                continue;
            };
            return Ok(Some(match step {
                Step::Resize(_) => {
                    Decision::Reallocate { job, to: assignment.placement().clone(), cost: self.cost }
                }
                _ => start(assignment),
            }));
        }
        Ok(None)
    }

    /// Asks for the next round, if there could be anything to decide in it.
    fn end_cycle(&mut self, cluster: ClusterView<'_>) -> Decision {
        let is_wanted = cluster.has_waiting() || (B::REBALANCES && !suspendable(cluster).is_empty());
        let round = self.round.filter(|_| is_wanted).map(|round| round.as_millis() as u64);
        self.next_round =
            round.map(|round| Duration::from_millis((cluster.now().as_millis() as u64 / round + 1) * round));
        self.next_round.map_or(Decision::Done, Decision::DoneUntil)
    }
}

impl<B: Baseline> Scheduler for Preemptive<B> {
    fn decide(&mut self, cycle: &mut Cycle<'_>) -> Result<Decision, Error> {
        let now = cycle.cluster().now();
        let is_round = self.round.is_none_or(|round| now.as_millis().is_multiple_of(round.as_millis()))
            || self.next_round.is_some_and(|next| now >= next);
        if cycle.is_first_decision() && is_round && (B::REBALANCES || cycle.cluster().has_waiting()) {
            self.plan(cycle)?;
        }
        while let Some(step) = self.steps.pop_front() {
            if let Some(decision) = self.carry_out(step, cycle)? {
                return Ok(decision);
            }
        }
        Ok(self.end_cycle(cycle.cluster()))
    }

    fn is_oracle(&self) -> bool {
        B::IS_ORACLE
    }

    fn fork(&self) -> Option<Box<dyn Scheduler>> {
        Some(Box::new(self.clone()))
    }
}
