//! A cluster for a trace that comes without a scenario.

use crate::limits;
use crate::scenario::{Count, Document, SharingMode, Text};
use crate::wording::counted;
use crate::workload::trace::Trace;

const GROUP: &str = "n";
/// Busy enough for jobs to wait, and not so busy that the queue grows without end.
const LOAD: f64 = 0.75;

/// Fills in what overrides have left open of the one node group, and says what was made up.
pub(super) fn add_nodes(document: &mut Document, trace: &Trace) -> Option<String> {
    if document.nodes.keys().any(|name| name != GROUP) {
        return None;
    }
    let group = document.nodes.entry(GROUP.to_owned()).or_default();
    let named_model = trace.requests().find_map(|(request, _)| request.models()?.next());
    group.gpu.get_or_insert_with(|| Text(named_model.unwrap_or("H100").to_owned()));
    if trace.requests().any(|(request, _)| request.gpus().is_share()) {
        let is_mig = trace.requests().any(|(request, _)| request.mig.is_some());
        group.sharing.get_or_insert(if is_mig { SharingMode::Mig } else { SharingMode::Fraction });
    }
    let Count(size) = *group.gpus.get_or_insert(Count(if trace.processors.is_some() { 1 } else { 8 }));
    if group.count.is_some() || group.names.is_some() {
        return None;
    }
    let (count, basis) = match trace.processors.filter(|&processors| processors > 0) {
        Some(processors) => (processors.div_ceil(size.max(1)), "the size that the trace states"),
        None => (nodes_for(trace, size.max(1)), "a guess from the trace's load and its largest job"),
    };
    let count = count.min(limits::NODES.most);
    group.count = Some(Count(count));
    Some(format!(
        "with no scenario, the cluster is {} of {}, {basis}; change it with --set nodes.{GROUP}.count=N, or write a scenario",
        counted(count, "node"),
        counted(size, "GPU")
    ))
}

fn nodes_for(trace: &Trace, size: u64) -> u64 {
    let workload = &trace.workload;
    let nodes = trace.requests().map(|(request, _)| {
        u64::from(request.gpus().ceil()).div_ceil(size).max(request.nodes.unwrap_or(1).into())
    });
    let submits = || workload.jobs.iter().map(|job| job.submit.millis());
    let arrivals = submits().max().unwrap_or(0) - submits().min().unwrap_or(0);
    let longest = workload.jobs.iter().map(|job| job.duration.millis()).max().unwrap_or(0);
    let work: f64 =
        workload.jobs.iter().map(|job| workload.gpus(job).number() * job.duration.millis() as f64).sum();
    let by_load = work / arrivals.max(longest).max(1) as f64 / LOAD / size as f64;
    nodes.max().unwrap_or(1).max(by_load.ceil() as u64)
}
