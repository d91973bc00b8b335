//! Finds the pods that ended well before their job. They become parts of it with their own durations.

use itertools::Itertools;

use super::submission::{End, Pods, Submission, UnixTime};

const OMISSION: &str = "Pods that end early";

/// Whether `end` is so far before `later` that it matters to a job of this duration: by over a minute and over 2%.
pub(super) fn is_well_before(end: UnixTime, later: UnixTime, duration: u32) -> bool {
    later.saturating_sub(end) > (duration / 50).max(60)
}

/// Parts can share a domain, but they can neither make up a slice nor keep off each other's nodes.
fn can_be_split(pods: &Pods) -> bool {
    let rules = &pods.template.rules;
    !rules.one_per_node && rules.topology.slices.iter().all(|slices| slices.size == Some(1))
}

/// Gives pods that ended close together the end of the last of them. The last of all end with the job, which ran from
/// `start` to `end`. Names the early ends that cannot be kept as not simulated.
pub(super) fn settle(job: &mut Submission, start: UnixTime, end: UnixTime) {
    let own_end = |pods: &Pods| if let End::At(own) = pods.end { own.clamp(start, end) } else { end };
    let mut latest = Vec::from_iter(job.pods.iter().map(own_end).sorted_unstable().rev());
    latest.dedup_by(|own, later| !is_well_before(*own, *later, end - start));
    let mut is_omitted = false;
    for pods in &mut job.pods {
        let group = latest.partition_point(|&later| later >= own_end(pods)) - 1;
        is_omitted |= pods.end == End::Unknown || (group > 0 && !can_be_split(pods));
        pods.end = if group > 0 && can_be_split(pods) { End::At(latest[group]) } else { End::WithJob };
    }
    job.omissions.extend(is_omitted.then(|| OMISSION.to_owned()));
}
