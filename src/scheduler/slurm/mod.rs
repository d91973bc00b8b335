//! The scheduler `slurm`, which decides as slurmctld does. docs/slurm.md describes its rules.
//!
//! Slurm goes through its queue in *passes*, at times that `timers` sets. A pass of the main loop starts jobs in order
//! until one has no room. A pass of backfill plans a start for each job, and starts those that delay no plan.

mod amounts;
mod attempt;
mod backfill;
mod controller;
mod fair_share;
mod forecast;
mod limit_rules;
mod limits;
mod main_loop;
mod node_space;
mod planner;
mod preemption;
mod priority;
mod queue;
mod running;
mod standing;
mod submission;
#[cfg(test)]
mod tests;
mod timers;

use std::sync::Arc;

use backfill::BackfillPass;
pub(crate) use controller::REQUEUE_DELAY;
use controller::{Controller, Order};
use itertools::Itertools;
use main_loop::MainPass;
pub(crate) use priority::initial_priorities;
use timers::{Loop, Timers};

use super::wait_groups::Waiter;
use super::{ClusterView, Cycle, Decision, Scheduler, SchedulerEvent, WaitReasons};
use crate::base::error::Result;
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, grouped, listed};
use crate::model::Model;
use crate::rules::slurm::SlurmConfig;
use crate::workload::JobId;

#[derive(Clone)]
pub(crate) struct Slurm {
    controller: Controller,
    timers: Timers,
    /// The pass that is under way, between two decisions of a cycle.
    pass: Option<Pass>,
    /// The jobs that have given up their GPUs at this moment. One that then joins the queue has been evicted.
    just_released: Vec<JobId>,
    /// When a job last joined the queue, or gave up its GPUs.
    last_event: Option<Time>,
    /// When a reservation next begins or ends.
    next_boundary: Time,
}

#[derive(Clone)]
enum Pass {
    Main(MainPass),
    Backfill(Box<BackfillPass>),
}

impl Slurm {
    pub fn new(model: &Model, config: Arc<SlurmConfig>) -> Self {
        Self {
            timers: Timers::new(&config, model.rules.seed),
            controller: Controller::new(model, config),
            pass: None,
            just_released: Vec::new(),
            last_event: None,
            next_boundary: Time::ZERO,
        }
    }

    fn pass_time(&mut self, cluster: ClusterView<'_>, relaxed: &[JobId]) {
        let ClusterView { state, now } = cluster;
        self.just_released.clear();
        self.controller.completing.clear();
        self.timers.advance(now, self.controller.queue.is_empty());
        if let Some(time) = self.timers.take_recalculation(now) {
            self.controller.recalculate(cluster, time);
            if !self.controller.queue.is_empty() {
                self.timers.note_change(now);
            }
        }
        if self.next_boundary <= now {
            self.follow_cluster_change(cluster);
        }
        for &job in relaxed.iter().filter(|&&job| state.waiting.slot(job).is_some()) {
            self.controller.change_request(cluster, job);
            self.timers.note_change(now);
        }
    }

    fn follow_cluster_change(&mut self, ClusterView { state, now }: ClusterView<'_>) {
        self.next_boundary = state.reservations.next_boundary(now).unwrap_or(Time::NEVER);
        self.controller.reasons.forget_restrictions();
        self.timers.note_change(now);
    }

    fn queue(&mut self, cluster: ClusterView<'_>, job: JobId) {
        let ClusterView { state, now } = cluster;
        let is_evicted = self.just_released.contains(&job) && !state.resize_requests.contains_key(&job);
        let begin = self.controller.submit(cluster, job, is_evicted);
        if is_evicted {
            self.timers.expect_change(begin);
        } else if state.model.workload.job(job).submit == now {
            self.timers.react(now);
        } else {
            self.timers.note_change(now);
        }
        self.last_event = Some(now);
    }

    fn begin_pass(&mut self, cycle: &Cycle<'_>) -> Option<Pass> {
        let due = self.timers.take_due_loop(cycle.now)?;
        // This pass sees neither the jobs that have only just come nor the nodes that have only just been freed.
        if self.last_event == Some(cycle.now) {
            self.timers.react(cycle.now);
        }
        self.controller.queue.settle(&self.controller.config);
        Some(match due {
            Loop::Main { is_full } => Pass::Main(MainPass::new(&self.controller, is_full)),
            Loop::Backfill => Pass::Backfill(Box::new(BackfillPass::new(cycle))),
        })
    }

    fn end_cycle(&self, now: Time) -> Decision {
        let controller = &self.controller;
        let mut next = controller.preemptions.next_deadline();
        if !controller.queue.is_empty() {
            next = next.min(self.timers.next_time(controller.could_change_with_time()));
        }
        if next == Time::NEVER {
            Decision::Done
        } else {
            Decision::DoneUntil(next.max(now + Time::MILLISECOND).into())
        }
    }
}

impl Scheduler for Slurm {
    fn decide(&mut self, cycle: &mut Cycle<'_>) -> Result<Decision> {
        loop {
            let controller = &mut self.controller;
            if let Some((job, mode)) = controller.preemptions.take_due(cycle.cluster()) {
                controller.orders.push_back(Order::Evict(job, mode));
            }
            if let Some(decision) = controller.next_decision(cycle.cluster()) {
                return Ok(decision);
            }
            let goes_on = match &mut self.pass {
                Some(Pass::Main(pass)) => pass.advance(controller, cycle)?,
                Some(Pass::Backfill(pass)) => pass.advance(controller, cycle)?,
                None => false,
            };
            if !goes_on {
                self.pass = self.begin_pass(cycle);
                if self.pass.is_none() {
                    return Ok(self.end_cycle(cycle.now));
                }
            }
        }
    }

    fn on_event(&mut self, event: SchedulerEvent<'_>, cluster: ClusterView<'_>) {
        let now = cluster.now;
        match event {
            SchedulerEvent::TimePassed { relaxed } => return self.pass_time(cluster, relaxed),
            SchedulerEvent::Queued(job) => return self.queue(cluster, job),
            SchedulerEvent::Withdrawn(job) => drop(self.controller.dequeue(cluster, job)),
            SchedulerEvent::RequestChanged(job) => self.controller.change_request(cluster, job),
            SchedulerEvent::Allocated(held) => {
                self.controller.charge(held);
                let Controller { config, running, .. } = &self.controller;
                let exempt = preemption::exempt_time(config, running.load(held.id).standing);
                if exempt > Time::ZERO && held.running.start + exempt > now {
                    self.timers.expect_change(held.running.start + exempt);
                }
            }
            SchedulerEvent::Released(held) => {
                self.controller.discharge(held);
                self.just_released.push(held.running.job);
                // slurmctld itself ends a job that is past its limit, and so knows of that at once.
                let is_timed_out = held.running.expected_end <= now;
                self.timers.note_end(now, is_timed_out);
                if !is_timed_out {
                    self.controller.completing.push(held.running.allocation.clone());
                    self.last_event = Some(now);
                }
            }
            SchedulerEvent::ClusterChanged { .. } => {
                self.follow_cluster_change(cluster);
                self.timers.react(now);
            }
            SchedulerEvent::ForecastChanged | SchedulerEvent::WorkloadChanged => {}
        }
        self.timers.note_change(now);
    }

    fn explain_waits(&mut self, reasons: &mut WaitReasons<'_>) {
        let Controller { reasons: groups, queue, fits, .. } = &mut self.controller;
        while let Some(slot) = queue.changed.pop() {
            if let Some(job) = queue.get(slot) {
                groups.enter(
                    slot,
                    Waiter { job: job.job, need: job.need, limit: job.limit(), condition: 0 },
                    reasons.cluster,
                    reasons.table,
                );
            }
        }
        groups.has_heads &= !std::mem::take(&mut queue.is_reordered);
        let tickets = queue.open_first();
        groups.explain(
            tickets.map(|ticket| (ticket.job, ticket.slot)),
            &(),
            fits,
            reasons.cluster,
            reasons.table,
        );
    }

    fn warnings(&self) -> Vec<Warning> {
        let describe = |reasons: Vec<&'static str>| {
            let counts = reasons.iter().sorted().dedup_with_count();
            let causes =
                listed(counts.map(|(count, reason)| format!("{} for {reason}", grouped(count as u64))));
            (!reasons.is_empty()).then(|| (counted(reasons.len(), "job"), causes))
        };
        let rejected = describe(self.controller.rejections.clone()).map(|(jobs, causes)| {
            WarningCode::RejectedJobs.with(format!("Slurm's limits reject {jobs}: {causes}"))
        });
        let held = describe(self.controller.queue.lasting_holds().collect()).map(|(jobs, causes)| {
            WarningCode::NeverFits.with(format!("Slurm's limits hold {jobs} for ever: {causes}"))
        });
        rejected.into_iter().chain(held).collect()
    }

    fn fork(&self) -> Option<Box<dyn Scheduler>> {
        Some(Box::new(self.clone()))
    }
}
