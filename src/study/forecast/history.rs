//! All jobs that are known of a site, past and present, and the stretch of time for which none is missing.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::site::PresentJob;
use crate::base::units::Time;
use crate::scenario::JobKeys;
use crate::workload::log::{Log, LoggedJob, LoggedRun, RunEnd, as_submitted};

/// A log that ends less than this before the snapshot reaches up to it.
const MOST_GAP: Time = Time::HOUR;
/// Older jobs say little about today's users.
const MOST_SPAN: Time = Time::from_millis(56 * Time::DAY.millis());

pub(super) struct History {
    /// The present jobs come first, in their order. One whose submit is not known was `submitted` at `Time::NEVER`.
    pub jobs: Vec<LoggedJob>,
    /// `None` if no job has finished.
    pub window: Option<Window>,
    pub is_dated: bool,
}

/// A stretch of the past, with both ends counted back from the snapshot.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub oldest: Time,
    pub newest: Time,
}

impl Window {
    /// A log lacks the jobs that ended before it begins: `sacct -S` leaves them out, and Kubernetes deletes them. So
    /// of the jobs that started before the first end, it has only the long ones.
    fn of_log(log: &[LoggedJob]) -> Option<Self> {
        let finished = log.iter().filter(|job| job.run.is_some_and(|run| run.end == RunEnd::Finished));
        let first_end = finished.clone().map(LoggedJob::last_seen).max()?;
        let has_later = finished.clone().filter_map(|job| job.run).any(|run| run.started <= first_end);
        let oldest = if has_later { first_end } else { finished.map(|job| job.submitted).max()? };
        let newest = log.iter().map(LoggedJob::last_seen).min()?;
        let newest = if newest < MOST_GAP { Time::ZERO } else { newest };
        Some(Self { oldest: oldest.clamp(newest, newest + MOST_SPAN), newest })
    }

    pub fn span(self) -> Time {
        self.oldest - self.newest
    }

    pub fn contains(self, moment: Time) -> bool {
        (self.newest..=self.oldest).contains(&moment)
    }
}

impl History {
    /// A job that is both in the log and in the queue counts once, as the queue has it.
    pub fn new(present: &[PresentJob], Log { jobs: mut past, is_dated, .. }: Log) -> Self {
        let window = Window::of_log(&past);
        let submits = FxHashMap::from_iter(present.iter().map(|job| (&*job.id, job.past.submitted)));
        past.retain(|job| match submits.get(&*job.id) {
            Some(&submitted) => job.is_over() && submitted != Some(job.submitted),
            None => job.is_over() || job.run.is_some(),
        });
        past.sort_by(|a, b| (b.submitted, a.id.len(), &a.id).cmp(&(a.submitted, b.id.len(), &b.id)));
        Self { jobs: present.iter().map(logged).chain(past).collect(), window, is_dated }
    }

    /// Returns a job's run, if it is a fair sample of run times.
    pub fn observed_run(&self, job: &LoggedJob) -> Option<LoggedRun> {
        job.run.filter(|run| self.window.is_some_and(|window| window.contains(run.started)))
    }

    /// Counts the observed runs that have finished, and those that have not.
    pub fn count_runs(&self) -> (usize, usize) {
        let runs = self.jobs.iter().filter_map(|job| self.observed_run(job));
        let counts = runs.counts_by(|run| run.end == RunEnd::Finished);
        [true, false].map(|is_finished| counts.get(&is_finished).copied().unwrap_or(0)).into()
    }
}

/// A service is neither a sample of run times nor an arrival, so it gets no times.
fn logged(job: &PresentJob) -> LoggedJob {
    let (past, is_batch) = (&job.past, !job.past.is_service);
    let run = past.elapsed.filter(|_| is_batch);
    let submitted = past.submitted.filter(|_| is_batch);
    LoggedJob {
        id: job.id.clone(),
        keys: Arc::new(as_submitted(JobKeys { time_limit: past.time_limit, ..job.keys.clone() })),
        submitted: submitted.unwrap_or(Time::NEVER),
        eligible: past.eligible.or(submitted.filter(|_| job.keys.terms.begin_after.is_none())),
        requeued: None,
        begin: None,
        earlier_starts: Box::default(),
        run: run.map(|length| LoggedRun { started: length, length, end: RunEnd::StillRunning }),
    }
}

/// Whether two neighbours are parts of one job, and so run equally long: the PodSets of a workload, or the components of
/// a heterogeneous job such as `11+0` and `11+1`.
pub(super) fn are_parts_of_one(one: &LoggedJob, other: &LoggedJob) -> bool {
    fn whole(job: &LoggedJob) -> Option<&str> {
        job.keys.terms.part_of.as_deref().or_else(|| Some(job.id.split_once('+')?.0))
    }
    whole(one).is_some() && whole(one) == whole(other)
}
