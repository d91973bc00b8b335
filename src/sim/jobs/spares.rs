//! Waiting jobs that hold some of their nodes, and queue only for the rest: an evicted job for spares in place of the
//! nodes that it has lost, and a half-started job for the nodes of its other pods.

use super::Jobs;
use crate::base::units::Time;
use crate::cluster::{Allocation, NodeId, NodeSet, Placement};
use crate::fit::{Addition, Fit};
use crate::model::Model;
use crate::rules::Place;
use crate::scheduler::SchedulerEvent;
use crate::sim::events::{Eviction, HoldPurpose, Observer, Origin, SimEvent};
use crate::sim::listeners::Listeners;
use crate::state::{QueueSlot, ResizeRequest, RunningId, RunningJob};
use crate::workload::JobId;

#[derive(Clone, Copy)]
struct JobSize {
    gpus: u32,
    nodes: u32,
}

/// What a job that holds some nodes is waiting to become.
#[derive(Clone, Copy)]
pub(super) struct Hold {
    full_size: JobSize,
    purpose: HoldPurpose,
}

impl JobSize {
    fn new(allocation: &Allocation) -> Self {
        Self { gpus: allocation.charge.floor(), nodes: allocation.placement.nodes().count() as u32 }
    }
}

impl Jobs {
    /// Lets go of all that is held idle on some nodes: for moves, and by jobs that wait for spares.
    pub fn release_held(&mut self, nodes: &NodeSet, listeners: &mut Listeners<'_, impl Observer>) {
        self.call_off_moves_to(nodes, listeners);
        for job in self.awaiting_spares(|survivors| survivors.meets(nodes)) {
            self.shrink_survivors(job, Some(nodes), listeners);
        }
    }

    /// Evicts and requeues jobs that have lost `nodes`. One that waits for spares keeps its other nodes.
    pub fn evict_for_outage(
        &mut self,
        ids: Vec<RunningId>,
        nodes: &NodeSet,
        cause: Eviction,
        place: Place,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        let model = listeners.model;
        for id in ids {
            let evicted = self.evict(id, listeners);
            if model.cluster.profiles[model.profile(model.workload.job(evicted.job))].waits_for_spares {
                self.keep_survivors(&evicted, nodes, listeners);
            }
            self.requeue(evicted.job, cause, Some(place), listeners);
        }
    }

    /// Lets a job that has just been evicted from the `lost` nodes hold its others. A job that was evicted as it started
    /// holds nothing.
    pub fn keep_survivors(
        &mut self,
        evicted: &RunningJob,
        lost: &NodeSet,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        let hold = Hold { full_size: JobSize::new(&evicted.allocation), purpose: HoldPurpose::Spares };
        if evicted.start < listeners.now
            && self.hold_survivors(evicted.job, &evicted.allocation, hold, lost, listeners)
        {
            self.holds.insert(evicted.job, hold);
        }
    }

    /// Adds the nodes of some more pods to those that a waiting job holds, which leaves `pods_left` without a node.
    pub fn hold_pods(
        &mut self,
        job: JobId,
        pods: Allocation,
        pods_left: u32,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        let workload = &listeners.model.workload;
        let (allocation, hold) = match self.release_survivors(job, listeners) {
            Some(held) => (held.allocation.joined(&pods), self.holds[&job]),
            None => (
                pods,
                Hold {
                    full_size: JobSize { gpus: workload.gpus(workload.job(job)).floor(), nodes: 0 },
                    purpose: HoldPurpose::HalfStarted,
                },
            ),
        };
        let nodes = JobSize::new(&allocation).nodes + pods_left;
        let hold = Hold { full_size: JobSize { nodes, ..hold.full_size }, ..hold };
        if self.hold_survivors(job, &allocation, hold, &NodeSet::default(), listeners) {
            self.holds.insert(job, hold);
        }
        listeners.notify_scheduler(&self.state, SchedulerEvent::ForecastChanged);
        listeners.notify_scheduler(&self.state, SchedulerEvent::RequestChanged(job));
    }

    /// Returns whether the job holds anything. It does not if even the empty cluster could not make it whole.
    fn hold_survivors(
        &mut self,
        job: JobId,
        before: &Allocation,
        Hold { full_size, purpose }: Hold,
        lost: &NodeSet,
        listeners: &mut Listeners<'_, impl Observer>,
    ) -> bool {
        let model = listeners.model;
        let allocation = before.without(&unusable_nodes(model, job, before, lost));
        let left = JobSize::new(&allocation);
        if left.nodes == 0 {
            return false;
        }
        let missing =
            Addition::Replacement { gpus: full_size.gpus - left.gpus, nodes: full_size.nodes - left.nodes };
        let whole = self.state.whole_job_relaxations(job);
        let relaxations =
            model.needs.resize_relaxations(&model.cluster, whole, &allocation.placement, missing);
        if !relaxations
            .last()
            .is_some_and(|&(_, loosest)| Fit::new(&model.empty, &model.needs[loosest]).has_room())
        {
            return false;
        }
        listeners.notify_observer(SimEvent::Held { job, allocation: &allocation, purpose, begins: true });
        let base = self.state.start(RunningJob {
            job,
            tenant: model.workload.job(job).tenant,
            allocation,
            start: listeners.now,
            // Nobody knows how long the wait for spares will be.
            expected_end: Time::LIMIT,
            is_held: true,
        });
        self.state.resize_requests.insert(job, ResizeRequest { base, relaxations });
        self.state.make_preemptible(base);
        self.contract_usage.note_allocation::<true>(&self.state, self.state.running_job(base));
        listeners.notify_allocated(&self.state, base);
        true
    }

    /// Frees all that a job holds while it waits for spares, and returns that. The job stays in the queue.
    pub(super) fn release_survivors(
        &mut self,
        job: JobId,
        listeners: &mut Listeners<'_, impl Observer>,
    ) -> Option<RunningJob> {
        let base = self.state.resize_requests.remove(&job)?.base;
        let held = self.state.end(base);
        self.contract_usage.note_allocation::<false>(&self.state, &held);
        listeners.notify_released(&self.state, base, &held);
        listeners.notify_observer(SimEvent::Held {
            job,
            allocation: &held.allocation,
            purpose: self.holds[&job].purpose,
            begins: false,
        });
        Some(held)
    }

    /// Starts a job on its surviving nodes and the spares that it has left the queue with.
    #[cold]
    pub(super) fn restart_with_spares(
        &mut self,
        job: JobId,
        slot: QueueSlot,
        spares: &Allocation,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        let Some(held) = self.release_survivors(job, listeners) else { return };
        self.holds.remove(&job);
        // Such a job may start in spite of backfill reservations.
        listeners.notify_scheduler(&self.state, SchedulerEvent::ForecastChanged);
        self.start(job, held.allocation.joined(spares), Origin::Queue(slot), listeners);
    }

    /// Takes the `lost` nodes, or with `None` all nodes, from a job that waits for spares. It then waits for more.
    pub fn shrink_survivors(
        &mut self,
        job: JobId,
        lost: Option<&NodeSet>,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        let Some(held) = self.release_survivors(job, listeners) else { return };
        if let Some(lost) = lost {
            self.hold_survivors(job, &held.allocation, self.holds[&job], lost, listeners);
        }
        listeners.notify_scheduler(&self.state, SchedulerEvent::ForecastChanged);
        listeners.notify_scheduler(&self.state, SchedulerEvent::RequestChanged(job));
    }

    /// Comes before a scheduling cycle. No job may keep a node that it could not start on now: one that is reserved or
    /// draining, or that has lost its store.
    #[cold]
    pub fn vacate_restricted_survivors(&mut self, listeners: &mut Listeners<'_, impl Observer>) {
        if !self.state.has_restrictions() {
            return;
        }
        let model = listeners.model;
        for id in self.awaiting_spares(|_| true) {
            let (job, held) =
                (model.workload.job(id), self.state.running_job(self.state.resize_requests[&id].base));
            let need = &model.needs[model.needs.on_arrival(job)];
            let Some(restrictions) = self.state.restrictions(
                need,
                self.state.model.reservation_holder(job),
                listeners.now,
                job.time_limit(),
            ) else {
                continue;
            };
            let parts = held.allocation.placement.parts.iter();
            let barred = parts.map(|part| {
                (part.word as usize, part.mask & restrictions.barred(part.word as usize, part.gpus))
            });
            let barred = NodeSet::from_words(barred.collect());
            if barred.len() > 0 {
                self.shrink_survivors(id, Some(&barred), listeners);
            }
        }
    }

    /// The jobs that wait for spares, and whose surviving nodes pass a test.
    pub fn awaiting_spares(&self, is_wanted: impl Fn(&Placement) -> bool) -> Vec<JobId> {
        let bases = self.state.resize_requests.values().map(|request| self.state.running_job(request.base));
        bases
            .filter(|base| base.is_held && is_wanted(&base.allocation.placement))
            .map(|base| base.job)
            .collect()
    }
}

/// A job's lost nodes, and those that they leave without a whole segment.
fn unusable_nodes(model: &Model, job: JobId, allocation: &Allocation, lost: &NodeSet) -> NodeSet {
    let (topology, job) = (&model.cluster.topology, model.workload.job(job));
    let (mut left, unusable): (Vec<_>, Vec<_>) =
        allocation.placement.nodes().partition(|&(node, _)| !lost.contains(node));
    let mut unusable = Placement::from_iter(unusable);
    if let Some((segment, level)) = model.needs[model.needs.on_arrival(job)].segment() {
        let domain = |node| topology.ancestor(topology.home(node), level);
        // A segment is counted in tasks, or in nodes if the job has no tasks.
        let units = |nodes: &[(NodeId, u32)]| -> u32 {
            nodes.iter().map(|&(_, gpus)| gpus.checked_div(allocation.task).unwrap_or(1)).sum()
        };
        left.sort_by_key(|&(node, _)| (domain(node), node));
        for mut nodes in left.chunk_by(|&(a, _), &(b, _)| domain(a) == domain(b)) {
            while let [rest @ .., (node, gpus)] = nodes
                && !units(nodes).is_multiple_of(segment)
            {
                unusable.add(node.word(), node.bit(), *gpus);
                nodes = rest;
            }
        }
    }
    unusable.node_set()
}
