//! Gives the jobs that train a language model their durations, GPU models and segments, and lists what those rest on.

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::plausibility::used_profiles;
use crate::base::error::{Error, Result};
use crate::base::wording::{listed, quoted};
use crate::cluster::{Cluster, GpuModel};
use crate::fit::{Compiler, training};
use crate::scenario::Document;
use crate::workload::Workload;

/// Completes every job's request. To be called once all amendments have been applied, since one may set a profile.
pub(super) fn complete(
    document: &Document,
    workload: &mut Workload,
    compiler: &mut Compiler<'_>,
) -> Result<()> {
    let has_training = compiler.cluster.profiles.all().iter().any(|profile| profile.training.is_some());
    if !has_training && workload.requests.base_requests().all(|request| request.length.is_none()) {
        return Ok(());
    }
    let mut completed = FxHashMap::default();
    for index in 0..workload.jobs.len() {
        let job = workload.jobs[index];
        let (request, duration) = match completed.get(&job.request) {
            Some(&known) => known,
            None => {
                let new = training::complete(compiler, &workload.requests.whole(job.request))
                    .map_err(|error| blame(error, workload.id(&job), document))?;
                *completed.entry(job.request).or_insert((workload.requests.id(new.request), new.duration))
            }
        };
        let job = &mut workload.jobs[index];
        job.request = request;
        if let Some(duration) = duration {
            job.set_duration(duration, document.workload.estimate.map(|factor| factor.0))?;
        }
    }
    Ok(())
}

/// Points an error at the table that a job comes from, or else names the job.
fn blame(error: Error, id: &str, document: &Document) -> Error {
    match id.rsplit_once('-') {
        _ if document.jobs.contains_key(id) => error.under(&["jobs", id]),
        Some((name, _)) if document.generate.contains_key(name) => error.under(&["generate", name]),
        _ => error.at(format!("the job {}", quoted(id))),
    }
}

/// Says that step times are modelled, and with which defaults.
pub(super) fn assumptions(cluster: &Cluster, workload: &Workload) -> IndexSet<String> {
    let mut assumed = IndexSet::new();
    for (profile, requests) in used_profiles(cluster, workload) {
        let Some(training) = &profile.training else { continue };
        let models = || cluster.nodes.gpu_models.iter();
        let pairs = requests.iter().flat_map(|request| models().map(move |model| (request, model)));
        let pairs = pairs.filter(|(request, model)| cluster.nodes.is_accepted(model, request));
        for (request, model) in pairs.unique_by(|(request, model)| (request.gpus().floor(), &model.name)) {
            let Some(run) = training.on(&model.sheet, request.gpus().number()) else { continue };
            let (name, gpu, defaults) = (&profile.name, &model.name, run.defaults());
            let defaults =
                if defaults.is_empty() { String::new() } else { format!(", with {}", listed(defaults)) };
            if model.sheet.link_spans_nodes() && has_wide_domains(cluster, model) {
                assumed.insert(format!(
                    "wherever a job on {gpu} is placed, its groups stay in NVLink domains, since the lowest level of the network is no such domain"
                ));
            }
            if training.mfu.is_some() {
                assumed.insert(format!("profiles.{name} has its mfu on {gpu}{defaults}"));
                continue;
            }
            let doubt = if run.is_fitted() { "" } else { " (no run of this kind has checked the constants)" };
            assumed.insert(format!(
                "the step time of profiles.{name} follows from the data sheet of {gpu}{defaults}{doubt}"
            ));
        }
    }
    assumed
}

/// Whether a node with this GPU model lies in a lowest domain that is larger than its NVLink can join.
fn has_wide_domains(cluster: &Cluster, model: &GpuModel) -> bool {
    let (nodes, topology) = (&cluster.nodes, &cluster.topology);
    let has_model = |node| {
        nodes.groups[topology.group(node)].gpu_model.is_some_and(|it| nodes.gpu_models[it].name == model.name)
    };
    nodes
        .all()
        .any(|node| has_model(node) && topology.domain(topology.home(node)).gpus > model.sheet.link_domain)
}
