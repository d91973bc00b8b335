//! kube-scheduler: takes workloads by their pods' priority and age, and binds their pods to nodes.

use smallvec::SmallVec;

use super::placer::{Applicants, Assignments, Placer};
use super::pod_preemption::Occupants;
use super::queue::{Queue, Ticket, WorkloadId};
use super::trial::applicants;
use super::workloads::{BindingKey, Stage, Workloads};
use crate::base::error::Result;
use crate::cluster::{NodeId, Placement};
use crate::scheduler::{ClusterView, Cycle, JobAllocation};
use crate::state::Version;
use crate::workload::JobId;

/// What has come of an attempt to bind a workload.
pub(super) enum Binding {
    Start(Assignments),
    /// Some of one job's pods have nodes.
    Hold(JobId, Placement),
    /// Once these jobs have gone, the workload is tried again before any other.
    Preempt(Vec<JobId>),
    /// The nodes are Kueue's to choose, and it has found none.
    Unplaceable,
    SetAside,
}

#[derive(Clone)]
pub(super) struct Binder {
    pub occupants: Occupants,
    /// How many workloads wait for nodes with Kueue's quota in hand.
    pub admitted: usize,
    queue: Queue<BindingKey>,
    /// The workload for which pods have just been preempted.
    nominee: Option<WorkloadId>,
    /// The last job whose pods were given nodes, and the state before. The engine may have refused to hold them.
    last_hold: Option<(JobId, Version)>,
    /// The nodes on which something has been freed since the last cycle. `None` stands for all.
    freed: Option<Vec<NodeId>>,
}

/// The jobs of a workload that wait, in the flavors that they have.
pub(super) fn waiting_jobs<'a>(
    workloads: &'a Workloads,
    id: WorkloadId,
    cluster: ClusterView<'_>,
) -> Applicants<'a> {
    let mut jobs = applicants(workloads, id, workloads[id].members.iter().map(|member| &member.flavors));
    jobs.retain(|it| cluster.state.waiting.slot(it.job).is_some());
    jobs
}

impl Binder {
    pub fn new(nodes: usize) -> Self {
        Self {
            occupants: Occupants::new(nodes),
            admitted: 0,
            queue: Queue::default(),
            nominee: None,
            last_hold: None,
            freed: None,
        }
    }

    /// Puts a workload in the place that it had, or else behind all others of its priority.
    pub fn enqueue(
        &mut self,
        id: WorkloadId,
        place: Option<Ticket>,
        workloads: &mut Workloads,
        ClusterView { state, now }: ClusterView<'_>,
    ) {
        let ticket = place.unwrap_or_else(|| workloads.ticket(id, workloads.class(id).pod_priority, now));
        let members = workloads[id]
            .members
            .iter()
            .map(|it| (state.waiting.slot(it.job).map(|_| state.need_of(it.job, now)), it.flavors.clone()));
        let key = BindingKey { class: workloads[id].class, members: SmallVec::from_iter(members) };
        self.queue.push(key.clone(), ticket);
        self.admitted += usize::from(workloads.class(id).queue.is_some());
        workloads[id].stage = Stage::Binding(key, ticket);
    }

    /// Returns the place that the workload had, if it was in the queue.
    pub fn dequeue(&mut self, id: WorkloadId, workloads: &mut Workloads) -> Option<Ticket> {
        let Stage::Binding(ref key, ticket) = workloads[id].stage else { return None };
        self.queue.remove(key, ticket);
        self.admitted -= usize::from(workloads.class(id).queue.is_some());
        workloads[id].stage = Stage::Settled;
        Some(ticket)
    }

    /// Takes up all workloads again, since a job has given up its nodes or, with `None`, anything may have changed.
    pub fn retry(&mut self, released: Option<JobAllocation<'_>>) {
        self.queue.retry();
        match (released, &mut self.freed) {
            (Some(held), Some(freed))
                if !held.cluster.state.occupancy().has_exclusive()
                    && !held.cluster.state.model.rules.tenants.has_quotas =>
            {
                freed.extend(held.placement().nodes().map(|(node, _)| node))
            }
            _ => self.freed = None,
        }
    }

    pub fn end_cycle(&mut self) {
        self.freed.get_or_insert_default().clear();
    }

    /// Tries the next workload, if any is left to try.
    pub fn try_next(
        &mut self,
        workloads: &Workloads,
        placer: &mut Placer,
        cycle: &mut Cycle<'_>,
    ) -> Result<Option<(WorkloadId, Binding)>> {
        let nominee = self.nominee.take().filter(|&id| matches!(workloads[id].stage, Stage::Binding(..)));
        let Some(id) = nominee.or_else(|| Some(self.queue.head()?.workload)) else { return Ok(None) };
        let Stage::Binding(ref key, ticket) = workloads[id].stage else {
            unreachable!("the queue has only workloads to bind")
        };
        let (jobs, class) = (waiting_jobs(workloads, id, cycle.cluster()), workloads.class(id));
        if jobs.iter().all(|it| placer.fits.has_room(&cycle.state, it.need(cycle)))
            && let Some(assignments) = placer.place_all(cycle, &jobs)?
        {
            return Ok(Some((id, Binding::Start(assignments))));
        }
        if jobs.iter().any(|it| it.has_topology(&cycle.model.cluster)) {
            return Ok(Some((id, Binding::Unplaceable)));
        }
        let goes_pod_by_pod =
            |job| !class.is_gang && cycle.policy.defers_to_scheduler() && cycle.state.can_hold_pods(job);
        let is_within_quota = jobs.iter().all(|it| it.is_within_quota(cycle));
        for applicant in jobs.iter().filter(|it| is_within_quota && goes_pod_by_pod(it.job)) {
            let attempt = Some((applicant.job, cycle.state.version()));
            if self.last_hold != attempt
                && let Some(placement) = placer.place_some(cycle, applicant)
            {
                self.last_hold = attempt;
                return Ok(Some((id, Binding::Hold(applicant.job, placement))));
            }
        }
        if class.preempts_pods
            && is_within_quota
            && nominee.is_none()
            && self.occupants.has_any_below(class.pod_priority)
        {
            let victims = match &jobs[..] {
                [only]
                    if goes_pod_by_pod(only.job)
                        || (cycle.model.needs[only.need(cycle)].is_one_pod()
                            && !cycle.model.has_admission_limits) =>
                {
                    let nodes = self
                        .nodes_to_search(key, cycle.model.needs[only.need(cycle)].matching_nodes().iter());
                    self.occupants.victims_for_pod(
                        cycle,
                        only,
                        class.pod_priority,
                        &nodes,
                        &mut placer.scorer,
                    )
                }
                _ => self.occupants.victims_for_gang(cycle, &jobs, class.pod_priority),
            };
            if !victims.is_empty() {
                self.nominee = Some(id);
                return Ok(Some((id, Binding::Preempt(victims))));
            }
        }
        // Which nodes are reserved or draining for a job depends on its time limit, which its class does not tell.
        self.queue.set_aside(key, cycle.state.has_restrictions().then_some(ticket));
        Ok(Some((id, Binding::SetAside)))
    }

    /// Where preemption has been of no help, it can become so only on a node on which something is freed.
    fn nodes_to_search(&self, key: &BindingKey, all: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
        let Some(mut freed) = self.freed.clone().filter(|_| self.queue.has_failed(key)) else {
            return all.collect();
        };
        freed.sort_unstable();
        freed.dedup();
        freed
    }
}
