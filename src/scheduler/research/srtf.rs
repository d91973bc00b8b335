//! Shortest remaining time first.

use super::claim::{Claim, at_work, by_key};
use super::preemptive::Baseline;
use crate::base::error::Error;
use crate::scheduler::Cycle;
use crate::workload::JobId;

#[derive(Clone)]
pub(super) struct Srtf;

impl Baseline for Srtf {
    const IS_ORACLE: bool = true;

    /// A job's rank does not depend on where it runs, or two jobs could take turns for ever. On a tie the running job stays, which saves a preemption.
    fn rank(&mut self, cycle: &Cycle<'_>, jobs: Vec<JobId>) -> Result<Vec<Claim>, Error> {
        Ok(by_key(jobs, |job| {
            let time = cycle.work_left(job).unwrap_or_default() / cycle.cluster().job(job).best_speed();
            let remaining = time + cycle.progress(job).restart_left;
            (remaining, at_work(cycle.cluster(), job).is_none().into())
        }))
    }
}
