//! The scheduler behind `rackwise.gym`, which starts a job only when it is told to.

use super::arrival_queue::ArrivalQueue;
use super::{ClusterView, Cycle, Decision, Scheduler, SchedulerEvent, WaitReasons};
use crate::base::error::Result;
use crate::workload::JobId;

#[derive(Default)]
pub(crate) struct Agent {
    queue: ArrivalQueue,
    /// The next cycle starts the first of these that the placement policy takes, and no other job.
    pub chosen: Vec<JobId>,
}

impl Agent {
    /// The waiting jobs in order of arrival, each with whether it fits.
    pub fn waiting(&self) -> impl Iterator<Item = (JobId, bool)> {
        self.queue.jobs()
    }
}

impl Scheduler for Agent {
    fn decide(&mut self, cycle: &mut Cycle<'_>) -> Result<Decision> {
        for job in self.chosen.drain(..) {
            if let Some(assignment) = cycle.propose(job)? {
                self.queue.remove(job, cycle.cluster());
                return Ok(Decision::Start { assignment, preempt: Vec::new() });
            }
        }
        Ok(Decision::Done)
    }

    fn on_event(&mut self, event: SchedulerEvent<'_>, cluster: ClusterView<'_>) {
        self.queue.on_event(event, cluster);
    }

    fn explain_waits(&mut self, reasons: &mut WaitReasons<'_>) {
        self.queue.explain(reasons, |_| None);
    }
}
