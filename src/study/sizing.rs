//! A cluster for a trace that comes without a scenario.

use indexmap::IndexMap;

use crate::limits;
use crate::scenario::{Count, Document, NodeTable, SharingMode, Text};
use crate::wording::{counted, listed};
use crate::workload::trace::Trace;
use crate::workload::{Job, Workload};

const GROUP: &str = "n";
/// Busy enough for jobs to wait, and not so busy that the queue grows without end.
const LOAD: f64 = 0.75;

/// Fills in what overrides have left open of the one node group, and says what was made up. Jobs that ask for other
/// models get further groups, unless an override has chosen the model.
pub(super) fn add_nodes(document: &mut Document, trace: &Trace) -> Option<String> {
    if document.nodes.keys().any(|name| name != GROUP) {
        return None;
    }
    let (workload, group) = (&trace.workload, document.nodes.entry(GROUP.to_owned()).or_default());
    let mut by_model = by_model(workload, group.gpu.as_ref().map(|model| model.0.clone())).into_iter();
    let (model, jobs) = by_model.next()?;
    group.gpu = Some(Text(model));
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
        None => {
            (nodes_for(workload, &jobs, size.max(1)), "a guess from the trace's load and its largest job")
        }
    };
    group.count = Some(Count(count.min(limits::NODES.most)));
    let (sharing, replicas, mut told) = (group.sharing, group.replicas, Vec::new());
    for (number, (model, jobs)) in (2..).zip(by_model) {
        let count = nodes_for(workload, &jobs, size.max(1));
        told.push(format!("{} with {model}", counted(count, "node")));
        let (count, gpu, gpus) = (Some(Count(count)), Some(Text(model)), Some(Count(size)));
        document.nodes.insert(
            format!("model{number}-"),
            NodeTable { count, gpu, gpus, sharing, replicas, ..NodeTable::default() },
        );
    }
    Some(format!(
        "with no scenario, the cluster is {} of {}{}, {basis}; change it with --set nodes.{GROUP}.count=N, or write a scenario",
        counted(count.min(limits::NODES.most), "node"),
        counted(size, "GPU"),
        if told.is_empty() { String::new() } else { format!(", and for other models {}", listed(told)) }
    ))
}

/// Each job under the first model that it accepts. The first model of all also has those that name none.
fn by_model(workload: &Workload, chosen: Option<String>) -> IndexMap<String, Vec<&Job>> {
    let is_chosen = chosen.is_some();
    let named = || workload.requests().find_map(|request| request.models()?.next());
    let mut by_model =
        IndexMap::from([(chosen.unwrap_or_else(|| named().unwrap_or("H100").to_owned()), Vec::new())]);
    for job in &workload.jobs {
        let models = Vec::from_iter(
            workload.request(job.request).models().filter(|_| !is_chosen).into_iter().flatten(),
        );
        let accepts =
            |model: &&String| models.is_empty() || models.iter().any(|own| own.eq_ignore_ascii_case(model));
        match by_model.keys().position(|model| accepts(&model)) {
            Some(index) => by_model[index].push(job),
            None => drop(by_model.insert(models[0].to_owned(), vec![job])),
        }
    }
    by_model
}

fn nodes_for(workload: &Workload, jobs: &[&Job], size: u64) -> u64 {
    let nodes = jobs.iter().map(|job| {
        let request = workload.request(job.request);
        u64::from(request.gpus().ceil()).div_ceil(size).max(request.nodes.unwrap_or(1).into())
    });
    let submits = || jobs.iter().map(|job| job.submit.millis());
    let arrivals = submits().max().unwrap_or(0) - submits().min().unwrap_or(0);
    let longest = jobs.iter().map(|job| job.duration.millis()).max().unwrap_or(0);
    let work: f64 = jobs.iter().map(|job| workload.gpus(job).number() * job.duration.millis() as f64).sum();
    let by_load = work / arrivals.max(longest).max(1) as f64 / LOAD / size as f64;
    nodes.max().unwrap_or(1).max(by_load.ceil() as u64)
}
