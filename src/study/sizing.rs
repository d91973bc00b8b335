//! Makes up a cluster of a suitable size for a trace that comes without a scenario.

use std::path::Path;

use indexmap::IndexMap;

use super::arrivals::end_of_lead_in;
use crate::base::error::Result;
use crate::base::limits;
use crate::base::units::{Gpus, Time};
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, listed};
use crate::scenario::{Count, Document, NodeTable, Scenario, SharingMode, Text, recorded_runs};
use crate::workload::trace::Trace;
use crate::workload::{Job, Workload};

/// The name of the node group that is made up.
const GROUP: &str = "n";
/// The utilization to size for: busy enough for jobs to wait, and not so busy that the queue grows without end.
const TARGET_LOAD: f64 = 0.75;

/// Fills in what overrides have left open of the one node group, and says what was made up. Jobs that ask for other
/// models get further groups, unless an override has chosen the model.
pub(super) fn add_nodes(document: &mut Document, trace: &Trace) -> Option<Warning> {
    if document.nodes.keys().any(|name| name != GROUP) {
        return None;
    }
    let (workload, group) = (&trace.workload, document.nodes.entry(GROUP.to_owned()).or_default());
    let mut jobs_by_gpu_model =
        jobs_by_gpu_model(workload, group.gpu.as_ref().map(|model| model.0.clone())).into_iter();
    let (model, jobs) = jobs_by_gpu_model.next()?;
    group.gpu = Some(Text(model));
    if workload.requests.base_requests().any(|request| request.gpus().is_share()) {
        let is_mig = workload.requests.base_requests().any(|request| request.mig.is_some());
        group.sharing.get_or_insert(if is_mig { SharingMode::Mig } else { SharingMode::Fraction });
    }
    let widest = workload
        .requests
        .base_requests()
        .filter_map(|request| {
            request.nodes.map(|nodes| request.gpus().ceil().div_ceil(nodes)).or(request.gpus_per_task)
        })
        .max();
    let usual = if trace.processors.is_some() {
        1
    } else {
        u64::from(widest.unwrap_or(0)).clamp(8, limits::GPUS_PER_NODE.most)
    };
    let Count(size) = *group.gpus.get_or_insert(Count(usual));
    let (count, basis) = match trace.processors.filter(|&processors| processors > 0) {
        Some(processors) => (processors.div_ceil(size.max(1)), "the size that the trace states"),
        None if workload.has_recorded_waits() => (
            nodes_for(workload, &jobs, size.max(1)),
            "the least that holds what the trace had running at once",
        ),
        None => {
            (nodes_for(workload, &jobs, size.max(1)), "a guess from the trace's load and its largest job")
        }
    };
    let NodeTable { sharing, replicas, .. } = *group;
    let mut groups_described = Vec::new();
    if group.count.is_none() && group.names.is_none() {
        let Count(count) = *group.count.insert(Count(count.min(limits::NODES.most)));
        groups_described.push(format!("{} of {}", counted(count, "node"), counted(size, "GPU")));
    }
    for (number, (model, jobs)) in (2..).zip(jobs_by_gpu_model) {
        let count = nodes_for(workload, &jobs, size.max(1));
        groups_described.push(format!("{} for the jobs that ask for {model}", counted(count, "more node")));
        let (count, gpu, gpus) = (Some(Count(count)), Some(Text(model)), Some(Count(size)));
        document.nodes.insert(
            format!("model{number}-"),
            NodeTable { count, gpu, gpus, sharing, replicas, ..NodeTable::default() },
        );
    }
    let change = format!("change it with --set nodes.{GROUP}.count=N, or write a scenario");
    (!groups_described.is_empty()).then(|| {
        WarningCode::AssumedValue
            .with(format!("with no scenario, the cluster is {}, {basis}; {change}", listed(groups_described)))
    })
}

/// Returns a scenario that has a trace and the nodes that `add_nodes` makes up for it, written out.
pub(crate) fn scenario_around(trace: &Path) -> Result<(Scenario, Vec<Warning>)> {
    let mut scenario =
        Scenario::from_toml("")?.set_text("the trace", &["workload", "trace"], &trace.to_string_lossy());
    let mut document = scenario.document()?;
    let trace = Trace::read(trace, &document.workload)?;
    let warning = add_nodes(&mut document, &trace);
    for (name, group) in &document.nodes {
        let sharing =
            group.sharing.map(|mode| if matches!(mode, SharingMode::Mig) { "mig" } else { "fraction" });
        let numbers = [("count", group.count), ("gpus", group.gpus)]
            .map(|(key, it)| Some((key, (it?.0 as i64).into())));
        let texts = [("gpu", group.gpu.as_ref().map(|model| model.0.as_str())), ("sharing", sharing)];
        for (key, value) in
            numbers.into_iter().chain(texts.map(|(key, it)| Some((key, it?.into())))).flatten()
        {
            scenario = scenario.set_value("the trace".to_owned(), &["nodes", name, key], value);
        }
    }
    Ok((scenario.with_keys(scenario.merged()), warning.into_iter().collect()))
}

/// Groups the jobs by the first GPU model that each accepts. Jobs that name none go to the first group. If an
/// override has `chosen` a GPU model, all jobs go to that one.
fn jobs_by_gpu_model(workload: &Workload, chosen: Option<String>) -> IndexMap<String, Vec<&Job>> {
    let is_chosen = chosen.is_some();
    let named = || workload.requests.base_requests().find_map(|request| request.gpu_models()?.next());
    let mut jobs_by_gpu_model =
        IndexMap::from([(chosen.unwrap_or_else(|| named().unwrap_or("H100").to_owned()), Vec::new())]);
    for job in &workload.jobs {
        let models = match workload.base_request(job).gpu_models() {
            Some(models) if !is_chosen => Vec::from_iter(models),
            _ => Vec::new(),
        };
        let accepts =
            |model: &&String| models.is_empty() || models.iter().any(|own| own.eq_ignore_ascii_case(model));
        match jobs_by_gpu_model.keys().position(|model| accepts(&model)) {
            Some(index) => jobs_by_gpu_model[index].push(job),
            None => {
                jobs_by_gpu_model.insert(models[0].to_owned(), vec![job]);
            }
        }
    }
    jobs_by_gpu_model
}

/// How many nodes of `size` GPUs the jobs need, which is at least enough for the largest job.
fn nodes_for(workload: &Workload, jobs: &[&Job], size: u64) -> u64 {
    let nodes = jobs.iter().map(|job| {
        let request = workload.base_request(job);
        u64::from(request.gpus().ceil()).div_ceil(size).max(request.nodes.unwrap_or(1).into())
    });
    let gpus = if workload.has_recorded_waits() {
        recorded_peak(workload, jobs)
    } else {
        gpus_for_load(workload, jobs)
    };
    nodes.max().unwrap_or(1).max((gpus / size as f64).ceil() as u64)
}

/// The most GPUs that were in use at once on the real cluster.
fn recorded_peak(workload: &Workload, jobs: &[&Job]) -> f64 {
    let changes = jobs
        .iter()
        .filter(|job| job.duration > Time::ZERO && !workload.was_cancelled_waiting(job))
        .flat_map(|job| {
            // A recorded wait counts from eligibility, and recorded runs from the submit.
            let last_run =
                workload.recorded_runs(job).and_then(|runs| Some(recorded_runs(runs).ok()?.last()?.start));
            let (start, gpus) = (
                job.submit + last_run.or(workload.recorded_wait(job)).unwrap_or_default(),
                workload.gpus(job).parts() as i64,
            );
            [(start, gpus), (start + job.duration, -gpus)]
        });
    let mut changes = Vec::from_iter(changes);
    changes.sort_unstable();
    let in_use = changes.iter().scan(0_i128, |sum, &(_, change)| {
        *sum += i128::from(change);
        Some(*sum)
    });
    in_use.max().unwrap_or(0) as f64 / Gpus::ONE.parts() as f64
}

/// How many GPUs the jobs would keep at the target load. A sparse lead-in of the trace is left out.
fn gpus_for_load(workload: &Workload, jobs: &[&Job]) -> f64 {
    let mut jobs = jobs.to_vec();
    jobs.sort_by_key(|job| job.submit);
    let from = end_of_lead_in(workload, &jobs).or(jobs.first().map(|job| job.submit)).unwrap_or_default();
    let jobs = || jobs.iter().filter(|job| job.submit >= from);
    let span = jobs().map(|job| job.duration.max(job.submit - from)).max().unwrap_or_default();
    let work: f64 = jobs().map(|job| workload.gpus(job).number() * job.duration.millis() as f64).sum();
    work / span.millis().max(1) as f64 / TARGET_LOAD
}
