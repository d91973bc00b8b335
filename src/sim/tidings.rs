//! What the policy is told.

use super::World;
use crate::placement::{Event, EventKind, Policy};
use crate::scheduler::Run;
use crate::units::Time;
use crate::workload::JobId;

impl World<'_> {
    #[inline(always)]
    pub(super) fn tell(&self, policy: &mut dyn Policy, kind: EventKind, job: JobId, run: Option<&Run>) {
        self.tell_of(self.now, policy, kind, job, run);
    }

    #[inline(always)]
    fn tell_of(&self, now: Time, policy: &mut dyn Policy, kind: EventKind, job: JobId, run: Option<&Run>) {
        let (cluster, workload, needs) = (&self.scene.cluster, &self.scene.workload, &self.scene.needs);
        let (need, placement) =
            (&needs[needs.of(workload.job(job))], run.map(|run| &run.allocation.placement));
        policy.observe(&Event { kind, cluster, workload, now, job, need, placement });
    }

    /// Tells a fresh policy of the jobs that run and wait, before it takes over a copy of the world.
    pub fn brief(&self, policy: &mut dyn Policy) {
        let running = self.floor.running_jobs().map(|(_, run)| (run.job, Some(run)));
        let mut jobs: Vec<_> = running
            .chain(
                self.scheduler
                    .waiting()
                    .filter(|job| !self.floor.supplements.contains_key(job) || self.floor.is_replacing(*job))
                    .map(|job| (job, None)),
            )
            .collect();
        jobs.sort_by_key(|job| job.0);
        for (job, run) in jobs {
            self.tell(policy, EventKind::Arrived, job, None);
            run.into_iter()
                .for_each(|run| self.tell_of(run.start, policy, EventKind::Started, job, Some(run)));
        }
    }
}
