//! Reads a trace as it stood at some moment. Later submits, starts and ends leave no mark on the result, not even in
//! its warnings.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::{Trace, choose_format, date, named_zone, sacct};
use crate::base::error::Result;
use crate::base::input::Input;
use crate::base::units::Time;
use crate::scenario::{JobKeys, TraceFormat, WorkloadTable};
use crate::workload::Workload;
use crate::workload::log::{Log, LoggedJob, LoggedRun, RunEnd, as_submitted};

pub(crate) fn read_log(path: &Path, settings: &WorkloadTable, now: Timestamp) -> Result<Log> {
    let (input, now) = (Input::open(path)?, date::since_earliest(now.as_duration()));
    if choose_format(&input, path, settings)? != TraceFormat::Sacct {
        let Trace { workload, warnings, .. } = Trace::from_input(input, path, settings)?;
        return Ok(Log { jobs: cut(&workload, now), is_dated: workload.origin.is_some(), warnings });
    }
    date::with_day_or_month_first(input, path, named_zone(settings)?, |input, timestamps| {
        sacct::read_log(input, settings, timestamps, now, &mut Trace::new(path))
            .map_err(|error| error.at(path.display().to_string()))
    })
}

/// Takes the jobs of a whole trace back to `now`, which counts as the time of a `Date` does. A job without a recorded
/// wait started as it was submitted.
fn cut(workload: &Workload, now: Time) -> Vec<LoggedJob> {
    let origin = workload.origin.map_or(Time::ZERO, |date| date.time);
    let mut shared = FxHashMap::default();
    let submitted_by_now = workload.jobs.iter().filter(|job| origin + job.submit <= now);
    let jobs = submitted_by_now.map(|job| {
        let (submitted, wait) =
            (now - (origin + job.submit), workload.recorded_wait(job).unwrap_or_default());
        let is_cancelled = workload.was_cancelled_waiting(job);
        let cancel_after = Some(job.duration).filter(|&delay| is_cancelled && delay <= submitted);
        let time_limit = job.has_stated_limit().then(|| job.time_limit());
        let likeness =
            (job.request, job.tenant, workload.terms_index(job), job.priority, time_limit, cancel_after);
        let keys = shared.entry(likeness).or_insert_with(|| {
            let mut keys = as_submitted(JobKeys {
                time_limit,
                tenant: Some(workload.tenant(job.tenant).into()),
                priority: Some(job.priority),
                terms: workload.terms(job).clone(),
                request: workload.requests.whole(job.request),
                ..JobKeys::default()
            });
            keys.terms.cancel_after = cancel_after;
            Arc::new(keys)
        });
        let run = (!is_cancelled && wait <= submitted).then(|| {
            let started = submitted - wait;
            let end = if job.duration <= started { RunEnd::Finished } else { RunEnd::StillRunning };
            LoggedRun { started, length: job.duration.min(started), end }
        });
        LoggedJob {
            id: workload.id(job).to_owned(),
            keys: keys.clone(),
            submitted,
            eligible: Some(submitted),
            requeued: None,
            begin: None,
            earlier_starts: Box::default(),
            run,
        }
    });
    jobs.collect()
}
