//! Decides which requests a contract covers.

use crate::scheduler::{Floor, RunId};
use crate::units::Gpus;
use crate::workload::JobId;

/// By contract: what its tenant's jobs and replicas hold, and what its covered requests wait for.
#[derive(Clone)]
pub(super) struct Claims(pub Vec<Gpus>);

impl Claims {
    /// Returns whether a job that has just arrived is covered. It then counts until it ends.
    #[inline]
    pub fn cover(&mut self, floor: &mut Floor<'_>, id: JobId) -> bool {
        let (workload, contracts) = (&floor.scene.workload, &floor.scene.rules.contracts);
        let job = workload.job(id);
        let Some(index) = contracts.of(job.tenant).filter(|_| workload.service_of(job).is_none()) else {
            return false;
        };
        let with = self.0[index] + workload.gpus(job);
        with <= contracts.all[index].up_to && {
            self.0[index] = with;
            floor.covered.insert(id, job.submit).is_none()
        }
    }

    #[inline]
    pub fn release(&mut self, floor: &mut Floor<'_>, id: JobId) {
        let workload = &floor.scene.workload;
        if !self.0.is_empty() && floor.covered.remove(&id).is_some() {
            let job = workload.job(id);
            floor
                .scene
                .rules
                .contracts
                .of(job.tenant)
                .into_iter()
                .for_each(|index| self.0[index] -= workload.gpus(job));
        }
    }

    #[inline]
    pub fn note_run(&mut self, floor: &Floor<'_>, id: RunId, begins: bool) {
        if !self.0.is_empty() {
            self.count(floor, id, begins);
        }
    }

    fn count(&mut self, floor: &Floor<'_>, id: RunId, begins: bool) {
        let (run, workload) = (floor.run(id), &floor.scene.workload);
        if let Some(index) = floor.scene.rules.contracts.of(run.tenant) {
            let counted = if floor.covered.contains_key(&run.job) {
                workload.gpus(workload.job(run.job))
            } else {
                Gpus::ZERO
            };
            let more = run.allocation.charge.saturating_sub(counted);
            self.0[index] = if begins { self.0[index] + more } else { self.0[index] - more };
        }
    }
}
