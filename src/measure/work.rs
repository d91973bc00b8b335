//! The summary's `work`: the GPU-hours of the jobs' own durations that were done and kept, however long that took.

use std::ops::Add;

use rustc_hash::FxHashMap;

use crate::model::Model;
use crate::state::RunningJob;
use crate::workload::JobId;

/// How many milliseconds of its duration a job has done.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    pub all: f64,
    /// The part of `all` that was done inside the measurement window.
    pub measured: f64,
}

impl Add for Progress {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { all: self.all + other.all, measured: self.measured + other.measured }
    }
}

/// How many milliseconds of its duration a job does per millisecond while it is neither slowed nor paused.
#[inline]
pub(super) fn rate(model: &Model, running: &RunningJob) -> f64 {
    model.normal_speed(model.workload.job(running.job), &running.allocation.placement).factor
}

/// Sums the work that jobs have kept.
#[derive(Clone, Default)]
pub(super) struct Work {
    /// What each job that has not ended has kept so far.
    kept: FxHashMap<JobId, Progress>,
    /// The work of completed jobs, in `Gpus::parts` times milliseconds. An integer sum does not depend on the order
    /// of the jobs.
    total: u128,
}

impl Work {
    /// Adds progress that is safe, of a job that has not completed.
    pub fn keep(&mut self, job: JobId, progress: Progress) {
        let kept = self.kept.entry(job).or_default();
        *kept = *kept + progress;
    }

    /// Counts a job that has done all its work. Ends are rounded up to a millisecond, so the job counts with its
    /// duration and not with the sum of its progress. The same jobs then give the same work at any speed.
    #[inline]
    pub fn complete(&mut self, model: &Model, job: JobId, last: Progress) {
        let earlier = if self.kept.is_empty() { None } else { self.kept.remove(&job) };
        let Progress { all, measured } = last + earlier.unwrap_or_default();
        let duration = model.workload.job(job).duration.millis() as f64;
        self.add(model, job, if measured == all { duration } else { duration * measured / all });
    }

    /// Adds what the jobs that did not complete had kept, and returns the total.
    pub fn finish(mut self, model: &Model) -> u128 {
        for (job, kept) in std::mem::take(&mut self.kept) {
            self.add(model, job, kept.measured);
        }
        self.total
    }

    #[inline]
    fn add(&mut self, model: &Model, job: JobId, millis: f64) {
        let gpus = model.workload.gpus(model.workload.job(job));
        self.total += u128::from(gpus.parts()) * u128::from((millis + 0.5) as u64);
    }
}
