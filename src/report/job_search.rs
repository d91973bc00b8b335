//! A line about each job, for the search of a report and that of `serve`: how long the job waited, and why.

use std::cmp::Reverse;

use itertools::Itertools;

use super::phrases::{amount, reason_label};
use crate::base::units::Time;
use crate::base::wording::{counted, printable};
use crate::fit::Reason;
use crate::study::Recording;
use crate::workload::JobId;

pub(super) const COLUMNS: [&str; 7] =
    ["Job", "Tenant", "GPUs", "Arrived", "Waited", "Why it waited", "Outcome"];
pub(super) const ALIGNMENT: &str = "<<>>><<";

/// The `most` jobs that were longest in the queue, of those that `is_wanted`, the longest first. Rejected jobs follow those
/// that waited. Also returns how many jobs there were to choose from.
pub(super) fn longest_in_queue(
    recording: &Recording,
    most: usize,
    is_wanted: impl Fn(JobId) -> bool,
) -> (Vec<JobId>, usize) {
    let jobs = recording.setup.workload.arrivals().filter(|&(id, _)| is_wanted(id));
    let mut ranked = Vec::from_iter(jobs.map(|(id, _)| {
        let time = recording.job(id).time_in_queue();
        (Reverse(time.unwrap_or(Time::ZERO)), time.is_some(), id)
    }));
    let all = ranked.len();
    if all > most {
        ranked.select_nth_unstable(most);
        ranked.truncate(most);
    }
    ranked.sort_unstable();
    (ranked.into_iter().map(|(.., id)| id).collect(), all)
}

/// The cells of a job under `COLUMNS`. They have no control characters.
pub(super) fn cells(recording: &Recording, id: JobId) -> [String; COLUMNS.len()] {
    let job = recording.job(id);
    let times = job.times();
    let reasons = Reason::ALL.into_iter().zip(job.waits()).filter(|&(_, wait)| wait > Time::ZERO);
    let reasons = reasons.sorted_by_key(|&(_, wait)| Reverse(wait));
    let mut outcome =
        if job.is_killed() { "killed".to_owned() } else { job.status().name().replace('_', " ") };
    if let (evictions @ 1.., Some(in_queue)) = (job.evictions(), job.time_in_queue()) {
        outcome += &format!(", after {} and {in_queue} in the queue in all", counted(evictions, "eviction"));
    }
    [
        printable(job.id()),
        printable(job.tenant().unwrap_or_default()),
        amount(job.gpus()),
        recording.setup.start_date.moment(times.submit),
        times.wait.map(|wait| wait.to_string()).unwrap_or_default(),
        reasons.map(|(reason, wait)| format!("{} ({wait})", reason_label(reason))).join("; "),
        outcome,
    ]
}
