//! Themis's finish-time fairness (Mahajan et al., NSDI'20), as the paper on Gavel states it: the shares of time that make
//! the worst fairness as good as it can be. A job of one size has nothing to bid with, so there is no auction.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::claim::{Claim, capacity};
use super::preemptive::Baseline;
use super::rotation::Rotation;
use crate::base::error::Error;
use crate::scheduler::Cycle;
use crate::workload::JobId;

/// The search for the fairness goes from 2 to the minus this, to 2 to the this.
const EXPONENT: f64 = 20.0;
const BISECTIONS: usize = 30;

#[derive(Clone)]
pub(super) struct Themis {
    rotation: Rotation,
    /// Each job's work as of the last round, and how long that would have taken on an equal share of the cluster.
    isolated: FxHashMap<JobId, (f64, f64)>,
}

/// A job's times, in seconds on its fastest GPU model.
struct JobTimes {
    job: JobId,
    gpus: f64,
    elapsed: f64,
    work_left: f64,
    /// Its completion time on an equal share of the cluster that it had to itself.
    alone: f64,
}

impl JobTimes {
    /// The share of time with which the job's completion time would be `fairness` times that alone.
    fn share(&self, fairness: f64) -> f64 {
        let time_left = fairness * self.alone - self.elapsed;
        if time_left > self.work_left { self.work_left / time_left } else { 1.0 }
    }
}

impl Themis {
    pub fn new(round: Duration) -> Self {
        Self { rotation: Rotation::new(round), isolated: FxHashMap::default() }
    }
}

impl Baseline for Themis {
    const IS_ORACLE: bool = true;
    const REBALANCES: bool = true;

    fn rank(&mut self, cycle: &Cycle<'_>, jobs: Vec<JobId>) -> Result<Vec<Claim>, Error> {
        let (cluster, earlier) = (cycle.cluster(), std::mem::take(&mut self.isolated));
        let (all, count) = (capacity(cluster, None), jobs.len() as f64);
        let times = Vec::from_iter(jobs.into_iter().map(|job| {
            let speed = cluster.job(job).best_speed();
            let (gpus, work_done) = (cluster.job(job).gpus(), cycle.progress(job).work_done / speed);
            let (stretch, (work_before, time_before)) =
                ((gpus * count / all.max(1.0)).max(1.0), earlier.get(&job).copied().unwrap_or_default());
            let (time, work_left) = (
                time_before + (work_done - work_before).max(0.0) * stretch,
                cycle.work_left(job).unwrap_or_default() / speed,
            );
            self.isolated.insert(job, (work_done, time));
            let elapsed = (cluster.now() - cluster.job(job).submit()).as_secs_f64();
            JobTimes { job, gpus, elapsed, work_left, alone: time + work_left * stretch }
        }));
        let (mut too_low, mut enough) = (-EXPONENT, EXPONENT);
        for _ in 0..BISECTIONS {
            let middle = f64::midpoint(too_low, enough);
            let fairness = libm::exp2(middle);
            let wanted: f64 = times.iter().map(|it| it.gpus * it.share(fairness)).sum();
            *if wanted <= all { &mut enough } else { &mut too_low } = middle;
        }
        let fairness = libm::exp2(enough);
        Ok(self.rotation.rank(cluster, times.iter().map(|it| (Claim::of(it.job), it.share(fairness)))))
    }
}
