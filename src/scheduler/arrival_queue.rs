//! The waiting jobs in order of arrival, with their reasons, for schedulers that keep no order of their own.

use std::collections::BTreeSet;

use super::fit_cache::FitCache;
use super::wait_groups::{WaitGroups, Waiter};
use super::{ClusterView, SchedulerEvent, WaitReasons};
use crate::base::units::Time;
use crate::state::QueueSlot;
use crate::workload::JobId;

#[derive(Clone, Default)]
pub(super) struct ArrivalQueue {
    waiting: BTreeSet<(JobId, QueueSlot)>,
    groups: WaitGroups,
    pub fits: FitCache,
    /// The jobs that have joined the queue, or changed, since reasons were last given.
    changed: Vec<JobId>,
    /// When a reservation next begins or ends.
    next_boundary: Time,
}

impl ArrivalQueue {
    pub fn on_event(&mut self, event: SchedulerEvent<'_>, cluster: ClusterView<'_>) {
        match event {
            SchedulerEvent::TimePassed { relaxed } => self.changed.extend(relaxed),
            SchedulerEvent::Queued(job) => {
                self.waiting.extend(cluster.state.waiting.slot(job).map(|slot| (job, slot)));
                self.changed.push(job);
            }
            SchedulerEvent::Withdrawn(job) => self.remove(job, cluster),
            SchedulerEvent::RequestChanged(job) => self.changed.push(job),
            SchedulerEvent::ClusterChanged { .. } => self.next_boundary = Time::ZERO,
            _ => {}
        }
    }

    /// No event tells of a start, so the scheduler calls this as it decides on one.
    pub fn remove(&mut self, job: JobId, cluster: ClusterView<'_>) {
        if let Some(slot) = cluster.state.waiting.slot(job) {
            self.waiting.remove(&(job, slot));
            self.groups.leave(slot);
        }
    }

    /// `limit_of` names the limit that holds a job, if one does.
    pub fn explain(
        &mut self,
        reasons: &mut WaitReasons<'_>,
        limit_of: impl Fn(JobId) -> Option<&'static str>,
    ) {
        let cluster @ ClusterView { state, now } = reasons.cluster;
        if self.next_boundary <= now {
            self.next_boundary = state.reservations.next_boundary(now).unwrap_or(Time::NEVER);
            self.groups.forget_restrictions();
        }
        for job in self.changed.drain(..) {
            let Some(slot) = state.waiting.slot(job) else { continue };
            let waiter = Waiter { job, need: state.need_of(job, now), limit: limit_of(job), condition: 0 };
            self.groups.enter(slot, waiter, cluster, reasons.table);
        }
        self.groups.explain(self.waiting.iter().copied(), &(), &mut self.fits, cluster, reasons.table);
    }

    /// Each job with whether it fitted when reasons were last given.
    #[cfg(feature = "python")]
    pub fn jobs(&self) -> impl Iterator<Item = (JobId, bool)> {
        self.waiting.iter().map(|&(job, slot)| (job, self.groups.reason(slot) == crate::fit::Reason::Queue))
    }
}
