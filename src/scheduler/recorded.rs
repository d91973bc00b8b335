//! The scheduler `recorded`, which decides nothing: it starts each job when and where the real cluster did.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::arrival_queue::ArrivalQueue;
use super::tally::Tally;
use super::{Assignment, ClusterView, Cycle, Decision, Scheduler, SchedulerEvent, WaitReasons};
use crate::base::error::Result;
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::cluster::{NodeId, NodeSet};
use crate::fit::Stages;
use crate::model::Model;
use crate::scenario::{limit_named, recorded_runs};
use crate::workload::JobId;

/// Records are rounded to seconds, so two jobs may seem to overlap. A job waits this long for its own nodes before it
/// takes others, and is not counted as late within it.
const PATIENCE: Time = Time::from_millis(5000);

/// One time that a job is to run.
#[derive(Clone)]
struct Run {
    start: Time,
    /// When the job is to be requeued.
    end: Option<Time>,
    /// A node that had several pods may be listed once for each.
    nodes: Option<Vec<NodeId>>,
}

#[derive(Clone, Default)]
pub(crate) struct Recorded {
    /// The runs that each job which waits or runs has yet to begin, the next one last.
    runs: FxHashMap<JobId, Vec<Run>>,
    /// The waiting jobs, by when they are to start.
    starts: BTreeSet<(Time, JobId)>,
    waiting: ArrivalQueue,
    /// The running jobs that are to be requeued, and when.
    evictions: BTreeSet<(Time, JobId)>,
    /// The last job that this cycle has tried.
    last_tried: Option<(Time, JobId)>,
    /// The last start that is on record. Jobs without a record wait until then.
    end_of_records: Time,
    late: Tally,
    moved: Tally,
    cut_short: Tally,
    unrecorded: Tally,
}

/// A job's runs, the first one last, or `None` if it has no record. Its `recorded_wait` counts from `eligible`.
fn runs_of(model: &Model, id: JobId, eligible: Time) -> Option<Vec<Run>> {
    let job = model.workload.job(id);
    let Some(text) = model.workload.recorded_runs(job) else {
        return Some(vec![Run {
            start: eligible + model.workload.recorded_wait(job)?,
            end: None,
            nodes: None,
        }]);
    };
    let nodes_of = |hosts: &str| model.cluster.nodes.listed(hosts).collect();
    let runs = recorded_runs(text).ok()?.into_iter().rev().map(|run| Run {
        start: job.submit + run.start,
        end: run.end.map(|end| job.submit + end),
        nodes: Some(run.hosts).filter(|hosts| !hosts.is_empty()).map(nodes_of),
    });
    Some(runs.collect())
}

impl Recorded {
    pub fn new(model: &Model) -> Self {
        let starts = model
            .workload
            .arrivals()
            .filter_map(|(_, job)| Some(job.submit + model.workload.recorded_wait(job)?));
        Self { end_of_records: starts.max().unwrap_or_default(), ..Self::default() }
    }

    fn next_start(&self, job: JobId) -> Time {
        self.runs.get(&job).and_then(|runs| runs.last()).map_or(Time::ZERO, |run| run.start)
    }

    /// A job that is evicted more often than it really was starts again as soon as it can.
    fn queue(&mut self, ClusterView { state, now }: ClusterView<'_>, id: JobId) {
        let (model, job) = (&*state.model, state.model.workload.job(id));
        let runs = self.runs.entry(id).or_insert_with(|| {
            let start = match model.workload.terms(job).cancel_after {
                _ if model.workload.is_replica(id)
                    || model.workload.base_request(job).running_on.is_some() =>
                {
                    return Vec::new();
                }
                Some(_) => Time::NEVER,
                None => self.end_of_records.max(now),
            };
            runs_of(model, id, now).unwrap_or_else(|| {
                if start != Time::NEVER {
                    self.unrecorded.add(model, id);
                }
                vec![Run { start, end: None, nodes: None }]
            })
        });
        self.starts.insert((runs.last().map_or(Time::ZERO, |run| run.start), id));
        self.evictions.retain(|&(_, other)| other != id);
    }

    fn forget_start(&mut self, job: JobId) {
        self.starts.remove(&(self.next_start(job), job));
    }

    /// A place on the job's recorded nodes, or else on any once it has waited long enough for those.
    fn place(&mut self, cycle: &mut Cycle<'_>, job: JobId) -> Result<Option<Assignment>> {
        let need = cycle.state.need_of(job, cycle.now);
        if !self.waiting.fits.has_room(&cycle.state, need) {
            return Ok(None);
        }
        let Some(Run { start, nodes: Some(nodes), .. }) = self.runs[&job].last() else {
            return cycle.propose(job);
        };
        if let Some(gpus) = cycle.model.workload.base_request(cycle.model.workload.job(job)).gpus_per_task {
            let pods_by_node = nodes.iter().sorted().dedup_with_count();
            if let Ok(assignment) =
                cycle.assign(job, pods_by_node.map(|(pods, &node)| (node, pods as u32 * gpus)).collect())
            {
                return Ok(Some(assignment));
            }
        }
        let matching = cycle.model.needs[need].matching_nodes();
        let mut restrictions =
            cycle.cluster().restrictions(job, &cycle.model.needs[need]).unwrap_or_default();
        restrictions.keep_to(&NodeSet::from_unordered(nodes.iter().copied()), matching);
        let candidate = cycle.candidate(job, need, Some(&restrictions));
        if cycle.cluster().refusal(job).is_none() && cycle.fit(&candidate).passes(Stages::ALL) {
            return cycle.ask_policy(&candidate);
        }
        let elsewhere = if *start + PATIENCE <= cycle.now { cycle.propose(job)? } else { None };
        if elsewhere.is_some() {
            self.moved.add(cycle.model, job);
        }
        Ok(elsewhere)
    }

    fn start(&mut self, cycle: &Cycle<'_>, job: JobId) {
        self.forget_start(job);
        self.waiting.remove(job, cycle.cluster());
        let Some(run) = self.runs.get_mut(&job).and_then(Vec::pop) else { return };
        let record = cycle.model.workload.job(job);
        if cycle.now > run.start + PATIENCE
            && (run.nodes.is_some() || cycle.model.workload.recorded_wait(record).is_some())
        {
            self.late.add(cycle.model, job);
        }
        if let Some(end) = run.end {
            self.evictions.insert((end.max(cycle.now + Time::MILLISECOND), job));
        }
    }
}

impl Scheduler for Recorded {
    fn decide(&mut self, cycle: &mut Cycle<'_>) -> Result<Decision> {
        let now = cycle.now;
        if cycle.is_first_decision() {
            self.last_tried = None;
        }
        while let Some(&(_, job)) = self.evictions.first().filter(|&&(time, _)| time <= now) {
            self.evictions.pop_first();
            if cycle.state.running_id(job).is_some() {
                return Ok(Decision::Preempt(job));
            }
            self.cut_short.add(cycle.model, job);
        }
        let behind = |last: Option<_>| {
            (last.map_or(std::ops::Bound::Unbounded, std::ops::Bound::Excluded), std::ops::Bound::Unbounded)
        };
        while let Some(&(time, job)) =
            self.starts.range(behind(self.last_tried)).next().filter(|&&(time, _)| time <= now)
        {
            self.last_tried = Some((time, job));
            if let Some(assignment) = self.place(cycle, job)? {
                self.start(cycle, job);
                return Ok(Decision::Start { assignment, preempt: Vec::new() });
            }
        }
        let first_from =
            |time: Time| self.starts.range((time, JobId::new(0))..).next().map(|&(time, _)| time);
        let later = now + Time::MILLISECOND;
        let end_of_patience = first_from(later.saturating_sub(PATIENCE))
            .filter(|&start| start <= now)
            .map(|start| start + PATIENCE);
        let times = [first_from(later), end_of_patience, self.evictions.first().map(|&(time, _)| time)];
        let next = times.into_iter().flatten().filter(|&time| time != Time::NEVER).min();
        Ok(next.map_or(Decision::Done, |time| Decision::DoneUntil(time.into())))
    }

    fn on_event(&mut self, event: SchedulerEvent<'_>, cluster: ClusterView<'_>) {
        self.waiting.on_event(event, cluster);
        match event {
            SchedulerEvent::Queued(job) => self.queue(cluster, job),
            SchedulerEvent::Withdrawn(job) => self.forget_start(job),
            _ => {}
        }
    }

    /// A job that Slurm's `Reason` puts down to a limit waits for that limit throughout.
    fn explain_waits(&mut self, reasons: &mut WaitReasons<'_>) {
        let workload = &reasons.cluster.state.model.workload;
        self.waiting.explain(reasons, |job| {
            workload.terms(workload.job(job)).recorded_reason.as_deref().and_then(limit_named)
        });
    }

    fn warnings(&self) -> Vec<Warning> {
        let warnings = [
            (&self.late, "had no room at the recorded start, and started later"),
            (&self.moved, "had no room on the recorded nodes, and ran on others"),
            (
                &self.cut_short,
                "ended before the recorded requeue, as the last run on record was the shorter one",
            ),
            (&self.unrecorded, "had no recorded start, and waited until the last one that is on record"),
        ];
        warnings
            .into_iter()
            .filter_map(|(tally, what)| tally.warning(WarningCode::Approximate, what))
            .collect()
    }

    fn fork(&self) -> Option<Box<dyn Scheduler>> {
        Some(Box::new(self.clone()))
    }
}
