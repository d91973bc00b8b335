//! Settles how the jobs of a history ended that never finished: those that were deactivated, and those that were
//! deleted between two snapshots.

use rustc_hash::FxHashSet;

use super::owners;
use super::records::{Kind, Record};
use super::submission::{INACTIVE, Stage, Submission, UnixTime};

/// Ends a Workload at its last eviction, if it has been deactivated or deleted since. Its run is as long as all the
/// time that it used.
pub(super) fn end_at_eviction(job: &mut Submission) {
    let is_over = job.stage == Stage::Held(INACTIVE) || (job.missed.is_some() && job.started.is_none());
    let Some(evictions) = job.evictions.as_mut().filter(|_| is_over) else { return };
    let Some(end) = evictions.evicted else { return };
    // Kueue forgets the time used once that has reached the limit.
    let used = job.time_limit.filter(|_| evictions.is_out_of_time).unwrap_or(evictions.seconds_used);
    job.started = job.started.or(Some(end.saturating_sub(used)).max(job.created).filter(|_| used > 0));
    job.stage = Stage::Finished(if evictions.is_out_of_time { "timeout" } else { "cancelled" });
    (job.ended, job.missed) = (Some(end), None);
    evictions.runs.clear();
    if evictions.is_first {
        job.evictions = None;
    }
}

/// Lets the objects that outlasted a deleted one speak for their job. A deleted object is known only as it was last seen.
pub(super) fn prefer_survivors(records: &mut Vec<Record>) {
    if records.iter().all(|record| record.job.missed.is_none()) {
        return;
    }
    let mut outdated = FxHashSet::default();
    for (position, parents) in owners::find(records).into_iter().enumerate() {
        let own = &records[position].job;
        if own.missed.is_none() {
            let end = own.ended.filter(|_| own.is_finished()).unwrap_or(UnixTime::MAX);
            outdated.extend(parents.workload.filter(|&workload| {
                records[workload].job.missed.is_some() && records[workload].job.ended < Some(end)
            }));
            continue;
        }
        let job =
            parents.job.map(|job| &records[job].job).filter(|job| job.is_finished() && job.missed.is_none());
        if records[position].kind == Kind::Pod && own.hosts().next().is_none() {
            // The pod may have been bound after it was last seen.
            if parents.workload.is_some() || job.is_some_and(|job| job.stage == Stage::Finished("completed"))
            {
                outdated.insert(position);
            }
        } else if let Some(job) = job.filter(|job| (own.ended..=own.missed).contains(&job.ended)) {
            // A Job that fails deletes its running pods.
            let (stage, ended) = (job.stage, job.ended);
            let pod = &mut records[position].job;
            (pod.stage, pod.ended, pod.missed) = (stage, ended, None);
        }
    }
    let mut positions = 0..;
    records.retain(|_| positions.next().is_some_and(|position| !outdated.contains(&position)));
}
