//! Tiresias (Gu et al., NSDI'19), in its form for unknown durations: least attained service, in two queues.

use super::claim::{Claim, by_key};
use super::preemptive::Baseline;
use crate::base::error::Error;
use crate::scheduler::Cycle;
use crate::workload::JobId;

#[derive(Clone)]
pub(super) struct Tiresias {
    /// A job that has had more GPU-seconds than this is in the second queue, for good.
    pub threshold: f64,
}

impl Baseline for Tiresias {
    const IS_ORACLE: bool = false;

    /// Each queue is in order of arrival.
    fn rank(&mut self, cycle: &Cycle<'_>, jobs: Vec<JobId>) -> Result<Vec<Claim>, Error> {
        Ok(by_key(jobs, |job| ((cycle.progress(job).attained > self.threshold).into(), 0.0)))
    }
}
