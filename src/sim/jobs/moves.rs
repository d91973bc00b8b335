//! Moves. In a *planned* one, a job saves a checkpoint while its destination is held, and then starts again there. A
//! scheduler may also move a job at once, at a cost that it states.

use super::Jobs;
use crate::base::units::Time;
use crate::cluster::{Allocation, NodeSet};
use crate::scheduler::SchedulerEvent;
use crate::sim::events::{HoldPurpose, MoveCause, Observer, Origin, SimEvent, Stop};
use crate::sim::listeners::Listeners;
use crate::state::{RunningId, RunningJob};
use crate::workload::TenantId;

#[derive(Clone, Copy)]
pub(super) struct Move {
    source: RunningId,
    destination: RunningId,
    cause: MoveCause,
    /// The source's expected end, which holds again if the move is called off.
    expected_end: Time,
}

impl Jobs {
    /// How long a job would take to save for a move, or `None` if it cannot move now.
    pub fn save_time_for_move(&self, id: RunningId, now: Time) -> Option<Time> {
        if self.is_moving(id) { None } else { self.state.save_time_for_move(&self.physics, id, now) }
    }

    /// The job must be able to move. The caller has to announce the change to the scheduler.
    pub fn begin_move(
        &mut self,
        source: RunningId,
        allocation: Allocation,
        cause: MoveCause,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        let (&RunningJob { job, expected_end, .. }, now) = (self.state.running_job(source), listeners.now);
        let saved_at = now + self.physics.checkpoint_duration(source.index()).unwrap_or_default();
        self.physics.checkpoint_now(source.index(), now);
        listeners.notify_observer(SimEvent::Held {
            job,
            purpose: HoldPurpose::Move(cause),
            allocation: &allocation,
            begins: true,
        });
        let destination = self.state.start(RunningJob {
            job,
            // The job counts only once against its quota.
            tenant: TenantId::NONE,
            allocation,
            start: now,
            expected_end: saved_at + listeners.model.workload.job(job).time_limit(),
            is_held: true,
        });
        self.state.expect_end(source, saved_at);
        self.moves.push(Move { source, destination, cause, expected_end });
    }

    pub fn is_moving(&self, id: RunningId) -> bool {
        self.moves.iter().any(|planned| planned.source == id)
    }

    pub fn is_any_moving_for(&self, cause: MoveCause) -> bool {
        self.moves.iter().any(|planned| planned.cause == cause)
    }

    /// Restarts a job at its destination, now that it has saved.
    pub(super) fn complete_move(&mut self, source: RunningId, listeners: &mut Listeners<'_, impl Observer>) {
        let Some(&Move { destination, cause, .. }) =
            self.moves.iter().find(|planned| planned.source == source)
        else {
            return;
        };
        let allocation = self.state.running_job(destination).allocation.clone();
        self.keep_saved_work(source, listeners.now);
        let job = self.stop(source, Stop::Moved, listeners).job;
        self.start(job, allocation, Origin::Move(cause), listeners);
    }

    /// Stops a job with all its work, and starts it again with this allocation after a pause of `cost`.
    pub fn reallocate(
        &mut self,
        id: RunningId,
        allocation: Allocation,
        cost: Time,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        let has_advanced = self.keep_all_work(id, cost, listeners.now);
        listeners.notify_observer(SimEvent::Suspending { id, job: self.state.running_job(id).job });
        let job = self.stop(id, Stop::Moved, listeners).job;
        self.note_interruption(has_advanced, listeners.now);
        self.start(job, allocation, Origin::Move(MoveCause::Scheduler), listeners);
    }

    /// Calls off every move whose destination has one of these nodes.
    pub fn call_off_moves_to(&mut self, nodes: &NodeSet, listeners: &mut Listeners<'_, impl Observer>) {
        while let Some(affected) = self
            .moves
            .iter()
            .find(|planned| self.state.running_job(planned.destination).allocation.placement.meets(nodes))
        {
            self.call_off_move(affected.source, listeners);
        }
    }

    /// Frees the destination of a job, if it has one.
    pub(super) fn call_off_move(&mut self, source: RunningId, listeners: &mut Listeners<'_, impl Observer>) {
        let Some(index) = self.moves.iter().position(|planned| planned.source == source) else { return };
        let Move { destination, expected_end, cause, .. } = self.moves.remove(index);
        let RunningJob { job, ref allocation, .. } = self.state.end(destination);
        self.state.expect_end(source, expected_end);
        listeners.notify_observer(SimEvent::Held {
            job,
            purpose: HoldPurpose::Move(cause),
            allocation,
            begins: false,
        });
        listeners.notify_scheduler(&self.state, SchedulerEvent::ForecastChanged);
    }
}
