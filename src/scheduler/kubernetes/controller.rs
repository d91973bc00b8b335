//! A workload's life: from its arrival to Kueue, to kube-scheduler, to its nodes, and back or out.

use std::collections::VecDeque;
use std::sync::Arc;

use smallvec::SmallVec;

use super::binder::{Binder, Binding};
use super::classes::{Demand, FlavorChoice};
use super::kueue::{Admitted, Kueue};
use super::placer::{Assignments, Placer};
use super::queue::WorkloadId;
use super::reasons::Reasons;
use super::workloads::{Stage, Workloads};
use crate::base::error::Result;
use crate::base::units::Time;
use crate::cluster::Placement;
use crate::model::Model;
use crate::rules::kubernetes::KubernetesConfig;
use crate::scenario::StopPolicy;
use crate::scheduler::tally::Tally;
use crate::scheduler::{Assignment, ClusterView, Cycle};
use crate::workload::JobId;

/// A decision that has been made, and not yet handed to the engine.
#[derive(Clone)]
pub(super) enum Order {
    Start(Box<Assignment>),
    Hold(JobId, Placement),
    Preempt(JobId),
    Cancel(JobId),
    Reject(JobId),
}

#[derive(Clone)]
pub(super) struct Controller {
    pub workloads: Workloads,
    pub kueue: Kueue,
    pub binder: Binder,
    pub placer: Placer,
    pub reasons: Reasons,
    pub orders: VecDeque<Order>,
    /// The workloads that have lost their quota because their pods found no nodes in time.
    pub timed_out: Tally,
    /// The workloads that no quota of their queue could ever admit.
    pub inadmissible: Tally,
}

impl Controller {
    pub fn new(model: &Model, config: Arc<KubernetesConfig>) -> Self {
        Self {
            kueue: Kueue::new(&config.kueue),
            workloads: Workloads::new(config),
            binder: Binder::new(model.cluster.nodes.len()),
            placer: Placer::new(&model.cluster, model.rules.seed),
            reasons: Reasons::default(),
            orders: VecDeque::new(),
            timed_out: Tally::default(),
            inadmissible: Tally::default(),
        }
    }

    fn note_change(&mut self, id: WorkloadId) {
        self.reasons.changed.extend(self.workloads[id].members.iter().map(|member| member.job));
    }

    /// Takes in the jobs of a new workload. One that runs or is admitted at time 0 has its quota already.
    pub fn submit(&mut self, jobs: &[JobId], cluster: ClusterView<'_>) {
        let (id, model) = (self.workloads.add(jobs, cluster), &*cluster.state.model);
        let has_begun = |&job: &JobId| {
            let terms = model.workload.terms(model.workload.job(job));
            cluster.state.is_at_work(job) || terms.admitted_in.is_some() || terms.bound_on.is_some()
        };
        match self.workloads.class(id).queue {
            None => self.bind(id, None, cluster),
            Some(queue) if cluster.now == Time::ZERO && jobs.iter().any(has_begun) => {
                let pod_sets = jobs.iter().zip(&self.workloads.class(id).pod_sets);
                let flavors =
                    Vec::from_iter(pod_sets.map(|(&job, it)| initial_flavors(job, it.demands(), cluster)));
                self.kueue.grant(id, flavors, cluster.now, &mut self.workloads);
                self.bind(id, self.workloads.config.kueue.pods_ready.as_ref().map(|it| it.timeout), cluster);
                if self.workloads.rules(queue).stop_policy == StopPolicy::HoldAndDrain {
                    self.kueue.evicted.push(id);
                }
            }
            Some(_) => {
                if !self.workloads.class(id).could_be_admitted {
                    self.inadmissible.add(model, jobs[0]);
                }
                self.kueue.enqueue(id, &mut self.workloads);
            }
        }
        self.note_change(id);
    }

    /// Hands a workload to kube-scheduler, if any of its jobs waits.
    fn bind(&mut self, id: WorkloadId, timeout: Option<Time>, cluster: ClusterView<'_>) {
        if self.workloads[id].members.iter().any(|member| cluster.state.waiting.slot(member.job).is_some()) {
            self.binder.enqueue(id, None, &mut self.workloads, cluster);
            self.workloads.set_deadline(id, timeout.map(|timeout| cluster.now + timeout));
        }
    }

    /// Brings a workload in line with what has become of its jobs.
    pub fn reconcile(&mut self, id: WorkloadId, cluster: ClusterView<'_>) {
        let state = cluster.state;
        let members = &self.workloads[id].members;
        let has_ended = |job| state.running_id(job).is_none() && state.waiting.slot(job).is_none();
        let has_lost_pods =
            members.iter().any(|it| it.is_running && !state.is_at_work(it.job) && !has_ended(it.job));
        if has_lost_pods && self.stop_jobs(id, cluster, false) {
            // The others are evicted first, and that brings the workload back here.
            return;
        }
        let (was_pending, place) =
            (self.workloads[id].stage == Stage::Pending, self.binder.dequeue(id, &mut self.workloads));
        if was_pending {
            self.kueue.dequeue(id, &mut self.workloads);
        }
        let has_shrunk = self.workloads[id].members.iter().any(|member| has_ended(member.job));
        let admission = if has_shrunk { self.kueue.release(id, &mut self.workloads) } else { None };
        if !self.workloads.retain(id, has_ended, cluster) {
            return;
        }
        if let Some(admission) = admission {
            self.kueue.charge(id, admission.since, &mut self.workloads);
        }
        self.note_change(id);
        let workload = &mut self.workloads[id];
        workload.members.iter_mut().for_each(|member| member.is_running = state.is_at_work(member.job));
        let is_waiting = workload.members.iter().any(|member| state.waiting.slot(member.job).is_some());
        if was_pending {
            self.kueue.enqueue(id, &mut self.workloads);
        } else if place.is_some() && is_waiting {
            self.binder.enqueue(id, place, &mut self.workloads, cluster);
        } else if workload.stage != Stage::BackingOff {
            let pods_ready = self
                .workloads
                .config
                .kueue
                .pods_ready
                .as_ref()
                .filter(|_| self.workloads[id].admission.is_some());
            let timeout = pods_ready.and_then(|it| it.recovery_timeout);
            self.workloads.set_deadline(id, None);
            self.bind(id, timeout, cluster);
        }
    }

    /// Orders the eviction of a workload's jobs that are at work, and if `frees_held` of those that only hold nodes.
    /// Returns whether there were any.
    fn stop_jobs(
        &mut self,
        id: WorkloadId,
        ClusterView { state, .. }: ClusterView<'_>,
        frees_held: bool,
    ) -> bool {
        let jobs = self.workloads[id].members.iter().map(|member| member.job);
        let before = self.orders.len();
        self.orders.extend(
            jobs.filter(|&job| state.is_at_work(job) || (frees_held && state.running_id(job).is_some()))
                .map(Order::Preempt),
        );
        self.orders.len() > before
    }

    /// Takes a workload's quota and its nodes, and leaves it in no queue.
    fn evict(&mut self, id: WorkloadId, cluster: ClusterView<'_>) {
        self.stop_jobs(id, cluster, true);
        self.binder.dequeue(id, &mut self.workloads);
        self.kueue.release(id, &mut self.workloads);
        self.workloads.set_deadline(id, None);
        for member in &mut self.workloads[id].members {
            member.is_running = false;
            member.flavors.clear();
        }
        self.note_change(id);
    }

    /// Sends the workloads that Kueue has preempted back to their queues. Returns whether there were any.
    pub fn requeue_evicted(&mut self, cluster: ClusterView<'_>) -> bool {
        let evicted = std::mem::take(&mut self.kueue.evicted);
        for &id in &evicted {
            if self.workloads[id].admission.is_some() {
                self.evict(id, cluster);
                self.kueue.enqueue(id, &mut self.workloads);
            }
        }
        !evicted.is_empty()
    }

    /// Follows up one deadline of `waitForPodsReady` that has come. Returns whether there was one.
    pub fn meet_deadline(&mut self, cluster: ClusterView<'_>) -> bool {
        let Some((_, id)) = self.workloads.next_deadline().filter(|&(time, _)| time <= cluster.now) else {
            return false;
        };
        let config = self.workloads.config.clone();
        let Some(rules) = &config.kueue.pods_ready else { return false };
        if self.workloads[id].stage == Stage::BackingOff {
            self.workloads.set_deadline(id, None);
            self.kueue.enqueue(id, &mut self.workloads);
            self.note_change(id);
            return true;
        }
        self.evict(id, cluster);
        let workload = &mut self.workloads[id];
        let requeues = workload.requeues;
        (workload.stage, workload.requeues) = (Stage::BackingOff, requeues + 1);
        if requeues == 0 {
            self.timed_out.add(&cluster.state.model, workload.members[0].job);
        }
        if requeues >= rules.most_requeues {
            self.orders.extend(workload.members.iter().map(|member| Order::Cancel(member.job)));
            return true;
        }
        if rules.requeues_at_the_back {
            self.workloads[id].ticket =
                self.workloads.ticket(id, self.workloads.class(id).priority, cluster.now);
        }
        self.workloads.set_deadline(id, Some(cluster.now + rules.backoff(requeues)));
        true
    }

    fn start(&mut self, id: WorkloadId, assignments: Assignments) {
        self.binder.dequeue(id, &mut self.workloads);
        self.workloads.set_deadline(id, None);
        self.workloads[id].members.iter_mut().for_each(|member| member.is_running = true);
        self.orders.extend(assignments.into_iter().map(|assignment| Order::Start(Box::new(assignment))));
    }

    /// Lets kube-scheduler try one workload. Returns whether any was left to try.
    pub fn bind_next(&mut self, cycle: &mut Cycle<'_>) -> Result<bool> {
        let Some((id, binding)) = self.binder.try_next(&self.workloads, &mut self.placer, cycle)? else {
            return Ok(false);
        };
        match binding {
            Binding::Start(assignments) => self.start(id, assignments),
            Binding::Hold(job, placement) => self.orders.push_back(Order::Hold(job, placement)),
            Binding::Preempt(victims) => self.orders.extend(victims.into_iter().map(Order::Preempt)),
            Binding::Unplaceable => {
                self.evict(id, cycle.cluster());
                self.kueue.enqueue(id, &mut self.workloads);
            }
            Binding::SetAside => {}
        }
        Ok(true)
    }

    /// Begins a round of Kueue's, unless `blockAdmission` forbids. Returns whether one was due.
    pub fn begin_round(&mut self, cycle: &mut Cycle<'_>) -> bool {
        let blocks = self.workloads.config.kueue.blocks_admission();
        !(blocks && self.binder.admitted > 0) && self.kueue.begin_round(&mut self.workloads, cycle)
    }

    pub fn continue_round(&mut self, cycle: &mut Cycle<'_>) -> Result<()> {
        match self.kueue.continue_round(&mut self.workloads, &mut self.placer, cycle)? {
            Some(Admitted { workload, assignments: Some(assignments) }) => self.start(workload, assignments),
            Some(Admitted { workload, assignments: None }) => {
                self.bind(
                    workload,
                    self.workloads.config.kueue.pods_ready.as_ref().map(|it| it.timeout),
                    cycle.cluster(),
                );
                self.note_change(workload);
            }
            None => {}
        }
        Ok(())
    }
}

/// The flavors of a job that has quota at time 0: those of `admitted_in`, or else the first that have its nodes.
fn initial_flavors(
    job: JobId,
    demands: &[Demand],
    ClusterView { state, .. }: ClusterView<'_>,
) -> FlavorChoice {
    let (cluster, workload) = (&state.model.cluster, &state.model.workload);
    let terms = workload.terms(workload.job(job));
    let named = cluster.flavors.listed(terms.admitted_in.as_deref()).unwrap_or_default();
    let nodes: SmallVec<[_; 4]> = match state.running_id(job) {
        Some(id) => state.running_job(id).allocation.placement.nodes().map(|(node, _)| node).collect(),
        None => cluster.nodes.listed(terms.bound_on.as_deref().unwrap_or("")).collect(),
    };
    let best = demands.iter().filter_map(|demand| {
        demand.options.iter().min_by_key(|it| {
            let is_elsewhere = !nodes.iter().all(|&node| cluster.flavors[it.flavor].nodes.contains(node));
            (!named.contains(&it.flavor), is_elsewhere, !it.is_eligible)
        })
    });
    best.map(|option| option.flavor).collect()
}
