//! What a trace knew of its jobs at one moment. Every moment in a log is given as how long *before* that one it was.

use std::sync::Arc;

use crate::base::units::Time;
use crate::base::warning::Warning;
use crate::scenario::{JobKeys, Request, Terms};

#[derive(Default)]
pub(crate) struct Log {
    pub jobs: Vec<LoggedJob>,
    /// Whether the trace has dates. Without them its jobs lie in the distant past, at unknown times of day.
    pub is_dated: bool,
    pub warnings: Vec<Warning>,
}

#[derive(Clone)]
pub(crate) struct LoggedJob {
    pub id: String,
    /// The keys that the job was submitted with. Equal jobs share them.
    pub keys: Arc<JobKeys>,
    pub submitted: Time,
    /// `None` if the job was not yet eligible.
    pub eligible: Option<Time>,
    /// When the job was last requeued, if it has not started since.
    pub requeued: Option<Time>,
    /// The value of sbatch's `--begin`.
    pub begin: Option<Box<str>>,
    /// When the runs before the last one started.
    pub earlier_starts: Box<[Time]>,
    /// The job's last run. `None` if the job waited, or had been cancelled while it did.
    pub run: Option<LoggedRun>,
}

#[derive(Clone, Copy)]
pub(crate) struct LoggedRun {
    pub started: Time,
    /// How long the job had run.
    pub length: Time,
    pub end: RunEnd,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RunEnd {
    /// The job has ended of its own accord, at its time limit, or at its user's wish.
    Finished,
    /// The job was preempted or lost a node, so it would have run for longer.
    Interrupted,
    StillRunning,
}

impl LoggedJob {
    /// Whether the job will not run again.
    pub fn is_over(&self) -> bool {
        self.run.map_or(self.keys.terms.cancel_after.is_some(), |run| run.end != RunEnd::StillRunning)
    }

    /// The last moment that the log gives for the job.
    pub fn last_seen(&self) -> Time {
        self.run.map_or(self.submitted, |run| run.started.saturating_sub(run.length))
    }
}

/// Returns a job's keys without those that say what became of it.
pub(crate) fn as_submitted(keys: JobKeys) -> JobKeys {
    let JobKeys { time_limit, tenant, priority, terms, request, .. } = keys;
    let terms = Terms {
        fixed_priority: None,
        age: None,
        begin_after: None,
        cancel_after: None,
        recorded_reason: None,
        admitted_in: None,
        bound_on: None,
        ..terms
    };
    let request = Request { running_on: None, ..request };
    JobKeys { time_limit, tenant, priority, terms, request, ..JobKeys::default() }
}

/// Returns the 7 of `7_3`, a task of an array.
pub(crate) fn array_name(id: &str) -> Option<&str> {
    let (name, task) = id.rsplit_once('_')?;
    task.starts_with(|first: char| first.is_ascii_digit() || first == '[').then_some(name)
}
