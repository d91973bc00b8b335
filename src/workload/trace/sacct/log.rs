//! Makes a log from the entries of `sacct` output that was read up to some moment.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::eligibility::conditions;
use super::entries::{Deferrals, Entries, Entry};
use super::histories::{Histories, Role};
use super::timing::{NEVER_STARTED, Progress, STEP, TOO_LATE};
use crate::base::limits;
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::counted;
use crate::scenario::{JobKeys, Terms};
use crate::workload::log::{LoggedJob, LoggedRun, RunEnd};
use crate::workload::trace::Trace;

/// Warns of the rows that could not be read, and of what was assumed about others. Lines are not named, since rows
/// that are too late would shift them.
pub(super) fn warnings(trace: &Trace) -> Vec<Warning> {
    let unread =
        trace.skipped.counts().filter(|(reason, _)| ![TOO_LATE, NEVER_STARTED, STEP].contains(reason));
    let unread = unread.map(|(reason, count)| {
        WarningCode::SkippedInput.with(format!("the history has {} {reason}", counted(count, "row")))
    });
    let remarks = trace.remarks.counts().map(|(remark, count)| {
        WarningCode::AssumedValue.with(format!("in {} of the history, {remark}", counted(count, "row")))
    });
    unread.chain(remarks).collect()
}

/// `now` is the moment of the file up to which it was read.
pub(super) fn jobs(mut entries: Entries, now: Time, trace: &mut Trace) -> Vec<LoggedJob> {
    let histories = Histories::new(&mut entries, trace);
    let deferrals = FxHashMap::from_iter(entries.deferrals.iter().map(|(index, of_job)| (*index, of_job)));
    let (mut shared, ago) = (FxHashMap::default(), |moment| now.saturating_sub(moment));
    let jobs = histories.jobs().map(|index| {
        let (first, last) = (&entries.list[index], &entries.list[histories.last_run(index)]);
        let (id, deferrals) = (entries.ids.get(index), deferrals.get(&index).copied());
        let mut terms = deferrals.map(|deferrals| deferred_terms(id, deferrals)).unwrap_or_default();
        if last.progress == Progress::CancelledWhileWaiting {
            terms.cancel_after = Some(last.times.end.saturating_sub(last.times.submit));
        }
        let likeness = (last.request, last.tenant, first.terms, last.time_limit, terms.clone());
        let keys = shared.entry(likeness).or_insert_with(|| {
            Arc::new(JobKeys {
                time_limit: last.time_limit,
                tenant: Some(trace.workload.tenant(last.tenant).into()),
                terms: Terms { recorded_reason: None, ..entries.terms[first.terms as usize].with(&terms) },
                request: trace.workload.requests.whole(last.request),
                ..JobKeys::default()
            })
        });
        // What follows a resize never queued.
        let has_queued = histories.roles[index] != Role::AfterResize;
        let is_requeued = last.progress == Progress::Waiting && !histories.later_runs(index).is_empty();
        let later = histories.later_runs(index);
        let earlier = [index].into_iter().chain(later.iter().copied()).take(later.len());
        LoggedJob {
            id: id.to_owned(),
            keys: keys.clone(),
            submitted: ago(first.times.submit),
            eligible: (has_queued && first.times.eligible <= now).then(|| ago(first.times.eligible)),
            requeued: is_requeued.then(|| ago(last.times.submit)),
            begin: deferrals.and_then(|deferrals| deferrals.begin.clone()),
            earlier_starts: earlier.map(|run| ago(entries.list[run].times.start)).collect(),
            run: run(last, now, entries.latest),
        }
    });
    jobs.collect()
}

fn deferred_terms(id: &str, deferrals: &Deferrals) -> Terms {
    let conditions = deferrals.dependency.as_deref().and_then(|text| conditions(text, id));
    Terms {
        depends_on: conditions
            .map(|all| all.iter().map(|(kind, other)| format!("{kind}:{other}")).join(",").into()),
        array_limit: deferrals.array_limit.map(|limit| limit.min(limits::NODES.most as u32)),
        ..Terms::default()
    }
}

/// A run without an end or an elapsed time is known to have lasted until `latest`.
fn run(entry: &Entry, now: Time, latest: Time) -> Option<LoggedRun> {
    let end = match entry.progress {
        Progress::Waiting | Progress::CancelledWhileWaiting => return None,
        Progress::Running => RunEnd::StillRunning,
        Progress::Ended if entry.is_interrupted => RunEnd::Interrupted,
        Progress::Ended => RunEnd::Finished,
    };
    let (times, started) = (entry.times, now.saturating_sub(entry.times.start));
    let length =
        if times.elapsed == Time::NEVER { latest.saturating_sub(times.start) } else { times.elapsed };
    Some(LoggedRun { started, length: length.min(started), end })
}
