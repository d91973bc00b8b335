//! Jobs that change their size while they run.

use super::Jobs;
use crate::cluster::Allocation;
use crate::fit::Addition;
use crate::placement::EventKind;
use crate::sim::events::{Observer, SimEvent, Withdrawal};
use crate::sim::listeners::Listeners;
use crate::state::{ResizeRequest, RunningId, RunningJob};
use crate::workload::JobId;

impl Jobs {
    /// Queues a running job for its `grow_by` more GPUs, unless the scheduler has resized it already.
    pub(super) fn request_growth(&mut self, id: RunningId, listeners: &mut Listeners<'_, impl Observer>) {
        let (model, running) = (listeners.model, self.state.running_job(id));
        if model.other_size(running.job, &running.allocation.placement).is_some() {
            return;
        }
        self.state.restart_fallback_timer(id, listeners.now);
        let &RunningJob { job, ref allocation, .. } = self.state.running_job(id);
        let whole = self.state.whole_job_relaxations(job);
        let relaxations =
            model.needs.resize_relaxations(&model.cluster, whole, &allocation.placement, Addition::Growth);
        self.state.resize_requests.insert(job, ResizeRequest { base: id, relaxations });
        let slot = self.enqueue(job, listeners);
        listeners.notify_observer(SimEvent::GrowthRequested { job, id, slot });
    }

    /// Takes a running job out of the queue, if it waits to grow.
    pub fn withdraw_growth_request(&mut self, job: JobId, listeners: &mut Listeners<'_, impl Observer>) {
        if self.state.resize_requests.remove(&job).is_some() {
            self.withdraw(job, Withdrawal::Unwanted, listeners);
        }
    }

    /// Adds the GPUs that a job has left the queue with.
    pub(super) fn grow(
        &mut self,
        id: RunningId,
        more: &Allocation,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        let running = self.state.running_job(id);
        let (job, allocation) = (running.job, running.allocation.joined(more));
        self.state.resize_requests.remove(&job);
        self.resize(id, allocation, listeners);
    }

    /// Replaces a running job's allocation. The job goes on from where it is, at the speed of its new size.
    pub fn resize(
        &mut self,
        id: RunningId,
        allocation: Allocation,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        let running = self.state.running_job(id);
        listeners.notify_policy(EventKind::Stopped, running.job, Some(running));
        self.contract_usage.note_allocation::<false>(&self.state, running);
        listeners.notify_released(&self.state, id, running);

        self.state.note_resize(id, allocation.charge, listeners.now);
        let before = &self.state.resize(id, allocation);
        let (running, occupancy, physics) =
            (self.state.running_job(id), self.state.occupancy(), &self.physics);
        listeners.notify_allocated(&self.state, id);
        self.contract_usage.note_allocation::<true>(&self.state, running);
        listeners.notify_observer(SimEvent::Resized { id, running, before, occupancy, physics });
        listeners.notify_policy(EventKind::Started, running.job, Some(running));
        self.physics.resize(
            id.index(),
            &running.allocation,
            listeners
                .model
                .normal_speed(listeners.model.workload.job(running.job), &running.allocation.placement),
        );
        self.slow_gpus.note_allocation(id, &self.state, &mut self.physics);
        self.plan_saves(id, listeners.now);
    }
}
