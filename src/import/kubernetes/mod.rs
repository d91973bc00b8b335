//! Reads the objects of Kubernetes, Kueue, Volcano and KAI, from the output of `kubectl get` or from manifests.
//!
//! `Objects` collects them, with a `Record` for each Pod, Job and Workload. `selection` and `join` make one `Submission`
//! of each real job. The nodes, levels and queues are added to the cluster and to its `Facts`, by which `translate`
//! then turns each submission into job keys, for `present` or for `trace`.

mod changes;
mod devices;
mod division;
mod early_ends;
mod endings;
mod facts;
mod gaps;
mod gpus;
mod hypernodes;
mod join;
mod kube_scheduler;
mod kueue;
mod kueue_configuration;
mod labels;
mod levels;
mod manifest;
mod node_keys;
mod nodes;
mod object;
mod objects;
mod owners;
mod past;
mod patch;
mod pod_groups;
mod present;
mod quotas;
mod records;
mod requests;
mod resources;
mod scenario_facts;
mod selection;
mod selectors;
mod submission;
mod template;
mod tenants;
mod trace;
mod translate;
mod units;
mod unsimulated;

use std::mem::take;

pub(super) use changes::{judge_change, judge_presence};
use facts::Facts;
use itertools::Itertools;
use jiff::Timestamp;
pub(crate) use manifest::{Manifest, manifest};
use nodes::Nodes;
pub(super) use objects::Objects;
use past::Services;
pub(super) use patch::KubernetesEdit;
use records::Kind;
use requests::Defaults;
pub(super) use selection::Period;
use selection::{Selection, has_gpus};
use submission::Submission;
use translate::Translator;

use super::cluster::ImportedCluster;
use super::snapshot::SkippedJobs;
use crate::base::error::{Error, Result};
use crate::base::warning::WarningCode;

/// Imports the objects. Without a `period` the jobs decide it. `taken` is when the files were saved, if that is known.
pub(super) fn import(
    objects: Objects,
    period: Option<Period>,
    taken: Option<Timestamp>,
    cluster: &mut ImportedCluster,
) -> Result<()> {
    cluster.warnings.extend(objects.warnings());
    if objects.is_empty() {
        return Ok(());
    }
    let (catalog, mut records) = (objects.catalog, objects.records.into_vec());
    if !catalog.has("Node") && cluster.nodes.is_empty() {
        return Err(Error::new("these Kubernetes objects include no nodes")
            .help("add the output of `kubectl get nodes -o json`"));
    }
    let is_resubmitted = cluster.is_resubmitted();
    let mut facts = Facts { defaults: Defaults::new(&catalog)?, is_resubmitted, ..Facts::default() };
    let is_history_demanded = period == Some(Period::Past);
    let period = period.unwrap_or_else(|| selection::period(&records, &facts.defaults));
    let is_history = period == Period::Past;
    let taken = cluster.date.or(taken).and_then(|taken| taken.as_second().try_into().ok());
    let (is_forecast, has_records) = (cluster.log.is_some(), !records.is_empty());
    if let Some(taken) = taken.filter(|_| is_forecast) {
        cluster.warnings.extend(past::rewind(&mut records, taken));
    }
    let (now, services) = (selection::latest_date(&records).max(taken), Services::new(&records));
    let mut finished = Vec::new();
    if is_forecast {
        finished = past::finished(&records, &catalog, &facts.defaults, &services)?;
        records.retain(|record| !record.job.is_finished());
    }
    let bound =
        records.iter().filter(|record| record.kind == Kind::Pod && record.job.hosts().next().is_some());
    let with_pods = bound
        .filter(|pod| has_gpus(&pod.job, &facts.defaults))
        .map(|pod| pod.job.namespace.clone())
        .collect();

    let mut nodes = Nodes::read(&catalog, is_history, cluster)?;
    let (mut skipped, mut skipped_objects) = (SkippedJobs::default(), SkippedJobs::default());
    let selection = Selection {
        period,
        defaults: &facts.defaults,
        nodes: &mut nodes,
        skipped: &mut skipped,
        skipped_objects: &mut skipped_objects,
    };
    let mut jobs = selection.jobs(records, &pod_groups::read(&catalog)?)?;
    // The labels and levels that finished jobs asked for are kept too, since such jobs will arrive again.
    let present_count = jobs.len();
    jobs.extend(finished);
    fit_nodes_to_jobs(&mut nodes, &jobs, &mut facts);

    cluster.is_of_kubernetes = true;
    cluster.set_scheduler("kind", "kubernetes", "Kueue admits, and kube-scheduler binds");
    let topologies = levels::add(&catalog, &jobs, &mut facts, cluster)?;
    if catalog.has("ClusterQueue") {
        kueue_configuration::add(&catalog, &mut facts, cluster)?;
    }
    let gates = kueue::add(&catalog, &topologies, &jobs, is_history, &mut facts, cluster)?;
    kube_scheduler::add(&catalog, &mut facts, cluster)?;
    tenants::add(&catalog, nodes.gpu_count(), &mut facts, cluster)?;
    gaps::name_all(&catalog, &jobs, &nodes, &facts, &mut cluster.not_simulated);

    let mut translator = Translator::new(&facts, take(&mut cluster.not_simulated));
    if let Some(now) = now.filter(|_| is_forecast) {
        cluster.log = Some(past::log(&jobs.split_off(present_count), now, &mut translator)?);
        cluster.date = Timestamp::from_second(now.into()).ok();
        cluster.warnings.extend(taken.is_none().then(|| {
            let message = "the files are taken to have been saved at the latest date in their objects; --taken gives another";
            WarningCode::AssumedValue.with(message)
        }));
    }
    if is_history {
        cluster.history = trace::write(jobs, now, &gates, &mut translator, &mut skipped, cluster)?;
    } else if has_records || !jobs.is_empty() {
        let context = present::Context { now, services: &services, with_pods };
        present::add(jobs, &context, &gates, &mut translator, &mut skipped, cluster)?;
    }
    if is_history_demanded && cluster.history.is_none() {
        return Err(Error::new("these files have no history").help(
            "add Workloads, Jobs or Pods with their status, as from `kubectl get workloads -A -o json`",
        ));
    }
    skipped_objects.warn("object", cluster);
    skipped.warn("job", cluster);
    cluster.not_simulated = translator.omissions;
    translator.selected.extend(facts.flavors.values().flat_map(|flavor| flavor.labels.keys().cloned()));
    nodes.add(&translator.selected, cluster)
}

/// Settles what depends on the jobs about the nodes' GPUs and taints, and adds the nodes to `facts`.
fn fit_nodes_to_jobs(nodes: &mut Nodes, jobs: &[Submission], facts: &mut Facts) {
    let templates = || jobs.iter().flat_map(|job| job.pods.iter().map(move |pods| (job, &pods.template)));
    if templates().any(|(_, template)| template.resources.is_kai_fraction) {
        nodes.make_gpus_divisible();
    }
    // A template gets its tolerations of GPU taints only as its pods are made.
    let pods = templates().filter(|(_, template)| !template.rules.is_template);
    let pods = pods.unique_by(|(job, template)| (&job.namespace, &template.resources, &template.rules));
    let with_gpus =
        pods.filter(|(job, template)| facts.defaults.request(&template.resources, &job.namespace).has_gpus());
    let tolerations = Vec::from_iter(with_gpus.map(|(_, template)| &template.rules.tolerations[..]));
    facts.gpu_taints = nodes.replace_gpu_taints(&tolerations);
    nodes.label_offers();
    nodes.add_facts(facts);
}
