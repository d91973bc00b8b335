//! Drops those wishes of logged jobs that the scenario's cluster cannot meet.
//!
//! A job in `sacct` output may name features, nodes, partitions and segments of the real cluster. The log must still run
//! on a cluster that is made up or has been changed.

use itertools::Itertools;

use super::Trace;
use super::tally::Tally;
use crate::base::warning::WarningCode;
use crate::base::wording::counted;
use crate::scenario::{Request, TraceFormat};
use crate::workload::requests::Requests;

/// Takes from each request the keys with which it could never run, and warns of them. `can_run` says whether a request
/// fits the empty cluster.
pub(crate) fn drop_unmet(trace: &mut Trace, mut can_run: impl FnMut(&Request) -> bool) {
    if trace.format != TraceFormat::Sacct || !trace.workload.requests.base_requests().any(has_wishes) {
        return;
    }
    let (mut requests, mut first_lines) = (Requests::default(), Vec::new());
    let mut changes = Vec::new();
    for (request, line) in trace.requests() {
        let (kept, remarks) = match has_wishes(&request) && !can_run(&request) {
            true => without_unmet(request, &mut can_run),
            false => (request, Vec::new()),
        };
        changes.push((requests.id(kept), remarks, line));
        first_lines.resize(requests.len(), line);
    }
    let mut tally = Tally::default();
    for job in &mut trace.workload.jobs {
        let (request, remarks, line) = &changes[job.request.index()];
        job.request = *request;
        for remark in remarks {
            tally.add(remark, *line);
        }
    }
    trace.workload.requests = requests;
    trace.first_lines = first_lines;
    trace.warnings.extend(tally.entries().map(|(remark, count, place)| {
        WarningCode::AssumedValue
            .with(format!("for {} of the trace ({place}), {remark}", counted(count, "job")))
    }));
}

fn has_wishes(request: &Request) -> bool {
    request.needs.is_some()
        || request.on.is_some()
        || request.segment.is_some()
        || request.partition.as_ref().is_some_and(|names| names.contains(','))
}

/// Starts from the request without its wishes, and puts back each one with which it can still run.
pub(crate) fn without_unmet(
    request: Request,
    can_run: &mut impl FnMut(&Request) -> bool,
) -> (Request, Vec<&'static str>) {
    let mut kept = Request { needs: None, on: None, segment: None, ..request.clone() };
    let mut remarks = Vec::new();
    if let Some(names) = request.partition.as_deref().filter(|names| names.contains(','))
        && !can_run(&kept)
    {
        let usable = names
            .split(',')
            .filter(|&name| can_run(&Request { partition: Some(name.into()), ..kept.clone() }))
            .join(",");
        if !usable.is_empty() {
            kept.partition = Some(usable.into());
            remarks.push("--partition lists some that the scenario lacks, which are left out");
        }
    }
    let none = Request::default;
    let wishes = [
        (
            Request { needs: request.needs, ..none() },
            "too few nodes have the labels that Constraints names, so it is not applied",
        ),
        (
            Request { on: request.on, ..none() },
            "the scenario's nodes cannot meet --nodelist, so it is not applied",
        ),
        (
            Request { segment: request.segment, ..none() },
            "the scenario's network cannot meet --segment, so it is not applied",
        ),
    ];
    for (wish, remark) in wishes.into_iter().filter(|(wish, _)| has_wishes(wish)) {
        match kept.with(&wish) {
            tighter if can_run(&tighter) => kept = tighter,
            _ => remarks.push(remark),
        }
    }
    (kept, remarks)
}
