//! Notices a run whose jobs are evicted for ever, or never placed, and which would therefore go on in vain.

use rustc_hash::FxHashMap;

use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::state::ClusterState;
use crate::workload::JobId;

/// This many evictions with no progress, and ten more for each job that is left, are taken to mean for ever.
const MOST_EVICTIONS: usize = 10_000;
/// So are this many evictions of each job, if no attempt came `NEAR` to its end or its next checkpoint. Where failures are
/// random, the longest of 100 attempts lasts about five times the mean, so fewer than one in e²⁰ would succeed.
const MOST_HOPELESS_ATTEMPTS: u32 = 100;
const NEAR: f64 = 0.25;
/// A policy that has declined this many offers over this time, and taken none, is taken to decline always.
const MOST_DECLINES: u64 = 10_000;
const LONGEST_DECLINING: Time = Time::from_millis(24 * 3_600_000);

/// One run of a job that was cut short.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    pub job: JobId,
    /// The part of the way to its end, its time limit or its next checkpoint that the job came, at most.
    pub closeness: f64,
}

#[derive(Clone, Default)]
pub(super) struct LivelockDetector {
    /// The evictions since `last_progress`.
    evictions: usize,
    /// How many of those each job has had, and how many jobs have had `MOST_HOPELESS_ATTEMPTS`.
    attempts: FxHashMap<JobId, u32>,
    hopeless_jobs: usize,
    has_any_come_near: bool,
    /// When a job last ended or saved a checkpoint.
    last_progress: Time,
    pub is_livelocked: bool,
}

impl LivelockDetector {
    #[inline]
    pub fn note_progress(&mut self, now: Time) {
        if self.evictions > 0 {
            *self = Self { is_livelocked: self.is_livelocked, ..Self::default() };
        }
        self.last_progress = now;
    }

    /// `attempt` is `None` where the scheduler has suspended or moved the job. `last_deadline` is the latest time at
    /// which a job is to be cancelled.
    pub fn note_eviction(
        &mut self,
        state: &ClusterState,
        attempt: Option<Attempt>,
        jobs_left: usize,
        last_deadline: Time,
        now: Time,
    ) {
        self.evictions += 1;
        match attempt.filter(|attempt| attempt.closeness < NEAR) {
            Some(Attempt { job, .. }) => {
                let attempts = self.attempts.entry(job).or_default();
                *attempts += 1;
                self.hopeless_jobs += usize::from(*attempts == MOST_HOPELESS_ATTEMPTS);
            }
            None => self.has_any_come_near = true,
        }
        // An event or a reservation may yet end, a job be cancelled, or its request be relaxed.
        if self.hopeless_jobs >= jobs_left
            && !self.has_any_come_near
            && !state.model.needs.can_change
            && now > state.model.rules.horizon(self.last_progress.max(last_deadline))
        {
            self.is_livelocked = true;
        } else if self.evictions > MOST_EVICTIONS + 10 * jobs_left {
            // A job that has been left alone all this time may yet finish.
            self.is_livelocked = state.allocations().all(|(_, running)| running.start > self.last_progress);
            self.note_progress(now);
        }
    }
}

/// Counts the offers that the placement policy declines before any job has run.
#[derive(Clone, Default)]
pub(super) struct Declines {
    count: u64,
    first: Option<Time>,
    has_any_job_run: bool,
}

impl Declines {
    /// For a fork, which does not know whether jobs ran before it.
    pub fn ignored() -> Self {
        Self { has_any_job_run: true, ..Self::default() }
    }

    /// To be called after each instant, with the number of jobs that stand declined.
    #[inline]
    pub fn note(&mut self, state: &ClusterState, declined: usize, now: Time) -> Result<()> {
        self.has_any_job_run = self.has_any_job_run || state.running_jobs().next().is_some();
        if self.has_any_job_run || declined == 0 {
            return Ok(());
        }
        self.count += declined as u64;
        let span = now - *self.first.get_or_insert(now);
        if self.count < MOST_DECLINES || span < LONGEST_DECLINING {
            return Ok(());
        }
        Err(Error::new(format!(
            "the placement policy has declined every offer for {span}, and placed no job"
        ))
        .help(
            "a policy declines by answering with no placement, as a Python method does if it lacks a return",
        ))
    }
}
