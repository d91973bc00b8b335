//! The scheduler `kubernetes`: Kueue admits workloads, and kube-scheduler binds their pods. docs/kubernetes.md describes
//! the rules.
//!
//! Both act within a second or so of any change, so a cycle plays them until neither has anything left to do.

mod arrivals;
mod binder;
mod classes;
mod classic_preemption;
mod controller;
mod entries;
mod fair_preemption;
mod invariants;
mod kueue;
mod nomination;
mod placer;
mod pod_preemption;
mod preview;
mod queue;
mod quotas;
mod reasons;
mod restarts;
mod scoring;
mod topology;
mod trial;
mod workloads;

use std::collections::VecDeque;
use std::sync::Arc;

use arrivals::Arrivals;
use controller::{Controller, Order};
pub(crate) use preview::{Allowance, Preview};
pub(crate) use restarts::{OtherFlavors, Restarts};

use super::{ClusterView, Cycle, Decision, JobAllocation, Scheduler, SchedulerEvent, WaitReasons};
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::model::Model;
use crate::rules::kubernetes::KubernetesConfig;
use crate::workload::JobId;

/// Each waiting job takes a few steps in a cycle. So many more without a decision can only be an endless loop.
const MOST_STEPS: usize = 1_000_000;

#[derive(Clone)]
pub(crate) struct Kubernetes {
    controller: Controller,
    arrivals: Arrivals,
    /// The jobs of known workloads to which something has happened.
    touched: VecDeque<JobId>,
    /// The job that the engine is starting, or giving nodes to hold. What it releases on the way is not freed.
    in_hand: Option<JobId>,
    /// When a reservation next begins or ends.
    next_boundary: Time,
    /// Whether a job may come to fit with nothing but time: a policy may decline it, or a cooling loop be too warm.
    retries_always: bool,
}

impl Kubernetes {
    pub fn new(model: &Model, config: Arc<KubernetesConfig>) -> Self {
        Self {
            controller: Controller::new(model, config),
            arrivals: Arrivals::new(model),
            touched: VecDeque::new(),
            in_hand: None,
            next_boundary: Time::ZERO,
            retries_always: model.has_admission_limits,
        }
    }

    /// Does the most urgent thing that is left to do, and returns whether there was any. Ends come before arrivals, and
    /// the victims of Kueue take a moment to go.
    fn step(&mut self, cycle: &mut Cycle<'_>) -> Result<bool> {
        let controller = &mut self.controller;
        if controller.kueue.is_in_round() {
            return controller.continue_round(cycle).map(|()| true);
        }
        if let Some(job) = self.touched.pop_front() {
            if let Some(id) = controller.workloads.of_job(job) {
                controller.reconcile(id, cycle.cluster());
            }
            return Ok(true);
        }
        Ok(self.arrivals.hold_next(controller, cycle)
            || controller.bind_next(cycle)?
            || controller.meet_deadline(cycle.cluster())
            || controller.begin_round(cycle)
            || controller.kueue.retry_freed()
            || controller.requeue_evicted(cycle.cluster())
            || self.arrivals.submit(controller, cycle.cluster()))
    }

    /// The next order that still makes sense.
    fn next_decision(&mut self, ClusterView { state, .. }: ClusterView<'_>) -> Option<Decision> {
        self.in_hand = None;
        loop {
            let (leaving, decision) = match self.controller.orders.pop_front()? {
                Order::Start(assignment) => {
                    self.in_hand = Some(assignment.job);
                    (Some(assignment.job), Decision::Start { assignment: *assignment, preempt: Vec::new() })
                }
                Order::Hold(job, on) => {
                    self.in_hand = Some(job);
                    (None, Decision::Hold { job, on })
                }
                Order::Preempt(job) if state.running_id(job).is_none() => continue,
                Order::Preempt(job) => (None, Decision::Preempt(job)),
                // A service's replica is never given up.
                Order::Cancel(job) | Order::Reject(job) if state.model.workload.is_replica(job) => continue,
                Order::Cancel(job) => (None, Decision::Cancel(job)),
                Order::Reject(job) => (None, Decision::Reject(job)),
            };
            if let Some(slot) = leaving.and_then(|job| state.waiting.slot(job)) {
                self.controller.reasons.leave(slot);
            }
            return Some(decision);
        }
    }

    fn touch(&mut self, job: JobId) {
        match self.controller.workloads.of_job(job) {
            Some(_) => self.touched.push_back(job),
            None => self.arrivals.new.push(job),
        }
    }

    fn retry_all(&mut self) {
        self.controller.binder.retry(None);
        self.controller.kueue.note_freed_nodes();
    }

    fn follow_cluster_change(&mut self, ClusterView { state, now }: ClusterView<'_>) {
        self.next_boundary = state.reservations.next_boundary(now).unwrap_or(Time::NEVER);
        self.controller.reasons.groups.forget_restrictions();
        self.retry_all();
    }

    fn note_allocation<const TAKE: bool>(&mut self, held: JobAllocation<'_>) {
        let (Controller { workloads, binder, placer, kueue, .. }, job) =
            (&mut self.controller, held.running.job);
        let workload = &held.cluster.state.model.workload;
        binder.occupants.note::<TAKE>(held, workloads.config.pod_priority(workload.job(job), workload));
        placer.scorer.note::<TAKE>(&held.running.allocation);
        if !TAKE && self.in_hand != Some(job) {
            binder.retry(Some(held));
            kueue.note_freed_nodes();
            self.touch(job);
        }
    }

    /// What would become of one more workload, which consists of these waiting jobs; and the quota that is left
    /// for copies of the job `copied`.
    pub fn preview(
        &self,
        jobs: &[JobId],
        copied: JobId,
        cycle: &mut Cycle<'_>,
    ) -> Result<(Preview, Option<Vec<Allowance>>)> {
        let mut controller = self.controller.clone();
        let id = controller.workloads.add(jobs, cycle.cluster());
        let allowances = preview::allowances(&controller, copied, cycle.model);
        Ok((preview::preview(controller, id, cycle)?, allowances))
    }

    /// The quota that is left for copies of a waiting job in each of its flavors, or `None` if no quota limits them.
    pub fn allowances(&self, job: JobId, model: &Model) -> Option<Vec<Allowance>> {
        preview::allowances(&self.controller, job, model)
    }

    /// What a failover test needs to know of the workloads that run.
    pub fn restarts(&self) -> Restarts<'_> {
        Restarts::new(&self.controller)
    }
}

impl Scheduler for Kubernetes {
    fn decide(&mut self, cycle: &mut Cycle<'_>) -> Result<Decision> {
        self.retries_always |= !cycle.policy.defers_to_scheduler();
        for _ in 0..MOST_STEPS + 1000 * cycle.state.waiting.len() {
            if let Some(decision) = self.next_decision(cycle.cluster()) {
                return Ok(decision);
            }
            if !self.step(cycle)? {
                self.controller.binder.end_cycle();
                if cfg!(debug_assertions) {
                    invariants::check(&self.controller, cycle);
                }
                let next = self.controller.workloads.next_deadline();
                return Ok(next.map_or(Decision::Done, |(time, _)| Decision::DoneUntil(time.into())));
            }
        }
        Err(Error::new(format!("the scheduler kubernetes came to no decision at {}", cycle.now))
            .help("this is a fault in rackwise; please report it with the scenario"))
    }

    fn on_event(&mut self, event: SchedulerEvent<'_>, cluster: ClusterView<'_>) {
        match event {
            SchedulerEvent::TimePassed { relaxed } => {
                self.controller.kueue.pass_time();
                relaxed.iter().for_each(|&job| self.touch(job));
                if self.next_boundary <= cluster.now {
                    self.follow_cluster_change(cluster);
                } else if self.retries_always {
                    self.retry_all();
                }
            }
            SchedulerEvent::Queued(job) | SchedulerEvent::RequestChanged(job) => self.touch(job),
            SchedulerEvent::Withdrawn(job) => {
                if let Some(slot) = cluster.state.waiting.slot(job) {
                    self.controller.reasons.leave(slot);
                }
                self.touch(job);
            }
            SchedulerEvent::Allocated(held) => {
                self.note_allocation::<true>(held);
                // A start can let admission pass another job, as when it draws less than its reservation protected.
                if cluster.state.model.has_admission_limits {
                    self.retry_all();
                }
            }
            SchedulerEvent::Released(held) => self.note_allocation::<false>(held),
            SchedulerEvent::ClusterChanged { .. } => self.follow_cluster_change(cluster),
            // A move that is called off frees its destination, and says no more than this.
            SchedulerEvent::ForecastChanged if self.in_hand.is_none() => self.retry_all(),
            SchedulerEvent::ForecastChanged | SchedulerEvent::WorkloadChanged => {}
        }
    }

    fn explain_waits(&mut self, reasons: &mut WaitReasons<'_>) {
        let Controller { workloads, kueue, placer, reasons: own, .. } = &mut self.controller;
        own.explain(workloads, kueue, &mut placer.fits, reasons);
    }

    fn warnings(&self) -> Vec<Warning> {
        let Controller { kueue, timed_out, .. } = &self.controller;
        let warnings = [
            (
                &self.controller.inadmissible,
                WarningCode::NeverFits,
                "can never be admitted, as the queue has no flavor that suits with enough quota",
            ),
            (
                &self.arrivals.rejected,
                WarningCode::RejectedJobs,
                "rejected along with another job of the same part_of",
            ),
            (
                &self.arrivals.unbound,
                WarningCode::RunningJobsChanged,
                "could not hold the nodes of bound_on, and began with none",
            ),
            (
                timed_out,
                WarningCode::Approximate,
                "had quota and no nodes until waitForPodsReady timed out, and went back to the queue",
            ),
            (
                &kueue.looping,
                WarningCode::Approximate,
                "preempted jobs that Kueue then admitted again ahead; real Kueue can repeat that without end, and so lose more work than here",
            ),
        ];
        warnings.into_iter().filter_map(|(tally, code, what)| tally.warning(code, what)).collect()
    }

    fn fork(&self) -> Option<Box<dyn Scheduler>> {
        Some(Box::new(self.clone()))
    }
}
