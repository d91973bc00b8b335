//! Reads the manifest of one job as job keys, against the cluster of a scenario.

use std::path::Path;
use std::rc::Rc;

use itertools::Itertools;
use serde_json::Value;

use super::facts::Facts;
use super::join::of_one_job;
use super::object::Object;
use super::objects::{Objects, for_each_object};
use super::pod_groups::{self, PodGroups};
use super::records::{Records, count, parallelism};
use super::requests::Defaults;
use super::scenario_facts;
use super::selectors::HOSTNAME_LABEL;
use super::submission::{Pods, Queueing, Stage, Submission};
use super::translate::Translator;
use super::units::OFFER_PREFIX;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{listed, quoted, suggestion};
use crate::import::documents::{self, entries, items, name};
use crate::import::not_simulated::NotSimulated;
use crate::import::text_file::TextFile;
use crate::scenario::Document;

const KINDS: &str =
    "a Job, a Pod, a Workload, a JobSet, a job of Kubeflow such as a PyTorchJob, or a Job of Volcano";

/// What a manifest asks for.
pub(crate) struct Manifest {
    /// Each job's id, with its keys and their values, without `submit` and `duration`. Several are parts of one job.
    pub jobs: Vec<(String, Vec<(String, String)>)>,
    pub warnings: Vec<Warning>,
}

/// Returns the map of replica types of a job of Kubeflow, such as `pytorchReplicaSpecs`.
fn replica_specs(object: &Object) -> Option<&Value> {
    entries(object.spec()).find(|(key, _)| key.ends_with("ReplicaSpecs")).map(|(_, specs)| specs)
}

fn is_job(object: &Object) -> bool {
    let is_workload = object.kind == "Workload" && object.spec()["podSets"].is_array();
    is_workload || ["Job", "Pod", "JobSet"].contains(&object.kind.as_str()) || replica_specs(object).is_some()
}

/// Reads the one job of a file. Other objects there, such as its ResourceClaimTemplate or its PodGroup, are heeded.
pub(crate) fn manifest(path: &Path, document: &Document) -> Result<Manifest> {
    let file = TextFile::open(path)?;
    let (mut jobs, mut others, mut other_kinds) = (Vec::new(), Objects::default(), Vec::new());
    for value in documents::read(&file)? {
        let sorted = for_each_object(value, path, |object| {
            if is_job(&object) {
                jobs.push(object);
                return Ok(());
            }
            other_kinds.push(object.kind.clone());
            others.add_object(object)
        });
        sorted.map_err(|error| file.locate(error))?;
    }
    let [object] = &jobs[..] else {
        let message = match (jobs.len(), other_kinds.is_empty()) {
            (0, true) => "this file has no object".to_owned(),
            (0, false) => {
                format!("a manifest of the kind {} cannot be read", listed(other_kinds.iter().unique()))
            }
            (count, _) => format!("this file has {count} jobs"),
        };
        return Err(file.locate(Error::new(message).help(format!("give one job, as {KINDS}"))));
    };
    let (defaults, groups) = (Defaults::new(&others.catalog)?, pod_groups::read(&others.catalog)?);
    let mut job = submission(object, &groups).map_err(|error| object.locate(error))?;
    let requests = job.pods.iter().map(|pods| defaults.request(&pods.template.resources, &job.namespace));
    let resources =
        requests.flat_map(|request| Vec::from_iter(request.amounts.gpus().map(|it| it.0.to_owned())));
    let levels = Vec::from_iter(job.pods.iter().flat_map(|pods| pods.template.rules.topology.labels()));
    let facts = scenario_facts::read(document, &Vec::from_iter(resources), &levels)?;
    let facts = Facts { defaults, ..facts };
    check_claims(&job, &facts.defaults)
        .and_then(|()| resolve_names(&mut job, &facts))
        .and_then(|()| translate(&job, &facts))
        .map_err(|error| object.locate(error))
}

/// Reads an object as a job that has just been submitted, whatever its status says.
fn submission(object: &Object, groups: &PodGroups) -> Result<Submission> {
    let mut object = Object::new(object.kind.clone(), object.value.clone(), &object.path)?;
    object.value["status"] = Value::Null;
    let (spec, mut records) = (object.spec(), Records::default());
    let mut job = records.submission(&object)?;
    if let Some(specs) = replica_specs(&object) {
        for (set, replicas) in entries(specs) {
            let count = count(replicas, "replicas")?.unwrap_or(1);
            job.pods.push(records.pods(&set.to_lowercase(), &replicas["template"], count)?);
        }
    } else if object.kind == "JobSet" {
        for replicated in items(&spec["replicatedJobs"]) {
            job.pods.push(replicated_job(replicated, &mut records)?);
        }
    } else if spec["tasks"].is_array() {
        add_volcano_tasks(spec, &mut job, &mut records)?;
    } else if object.kind == "Pod" {
        job.pods.push(records.pods("", &object.value, 1)?);
    } else {
        job = records.record(&object)?.job;
    }
    job.is_gang |= job.pods.iter().any(|pods| pods.template.rules.names_pod_group);
    if let Ok(group) = groups.values().exactly_one() {
        job.is_gang = group.min_count > 1;
        group.apply(&mut job);
    }
    let has_containers = |pods: &Pods| pods.count > 0 && !pods.template.resources.containers.is_empty();
    if job.pods.iter().any(has_containers) {
        Ok(job)
    } else {
        Err(Error::new("this job has no pods with containers"))
    }
}

/// Reads all the Jobs of one `replicatedJobs` entry of a JobSet, which are one PodSet.
fn replicated_job(replicated: &Value, records: &mut Records) -> Result<Pods> {
    let spec = &replicated["template"]["spec"];
    let (each, replicas) = (parallelism(spec)?, count(replicated, "replicas")?.unwrap_or(1));
    limits::PODS.check(u64::from(each) * u64::from(replicas))?;
    let pods =
        records.pods(&name(&replicated["name"]).unwrap_or_default(), &spec["template"], each * replicas)?;
    Ok(of_one_job(pods, None, Some(each)))
}

fn add_volcano_tasks(spec: &Value, job: &mut Submission, records: &mut Records) -> Result<()> {
    let topology = pod_groups::topology(spec);
    for task in items(&spec["tasks"]) {
        let count = count(task, "replicas")?.unwrap_or(1);
        let mut pods = records.pods(&name(&task["name"]).unwrap_or_default(), &task["template"], count)?;
        let rules = Rc::make_mut(&mut pods.template.rules);
        rules.scheduler = Some(name(&spec["schedulerName"]).unwrap_or("volcano".to_owned()));
        rules.priority_class = name(&spec["priorityClassName"]).or(rules.priority_class.take());
        if topology.has_level() {
            rules.topology = topology.clone();
        }
        job.pods.push(pods);
    }
    job.queueing = Rc::new(Queueing { other_queue: name(&spec["queue"]), ..Queueing::clone(&job.queueing) });
    job.is_gang = true;
    if count(spec, "minAvailable")?.is_some_and(|least| u64::from(least) < job.pod_count()) {
        job.omissions.push("Elastic jobs".to_owned());
    }
    Ok(())
}

fn unknown<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a String>, table: &str) -> Error {
    let known = Vec::from_iter(known.map(String::as_str));
    let help = match known.is_empty() {
        true => format!("import the cluster again with its {kind} objects, or add it under {table}"),
        false => suggestion(name, "known ones", &known),
    };
    Error::new(format!("the scenario has no {kind} {}", quoted(name))).help(help)
}

/// An import leaves out each LocalQueue that admits nothing, so the scenario cannot tell why one is missing.
fn unknown_local_queue(id: &str, job: &Submission, facts: &Facts) -> Error {
    let namespace = format!("{}/", job.namespace);
    let beside = Vec::from_iter(facts.local_queues.keys().filter(|known| known.starts_with(&namespace)));
    Error::new(format!("the scenario has no LocalQueue {} that admits jobs", quoted(id))).help(format!(
        "it is misspelt, is stopped, has a ClusterQueue that does not select its namespace, or was in no imported \
         file; the import's comments at the top of the scenario name those left out, and under [kueue.localQueues] \
         its namespace has {}",
        listed(beside)
    ))
}

/// Fails if a pod names a claim that the file lacks, since its GPUs would count as none.
fn check_claims(job: &Submission, defaults: &Defaults) -> Result<()> {
    let mut claims = job.pods.iter().flat_map(|pods| &pods.template.resources.claims);
    let Some(claim) = claims.find(|claim| defaults.claimed(claim, &job.namespace).is_none()) else {
        return Ok(());
    };
    let kind = if claim.template.is_some() { "ResourceClaimTemplate" } else { "ResourceClaim" };
    let id =
        format!("{}/{}", job.namespace, claim.template.as_deref().or(claim.name.as_deref()).unwrap_or(""));
    Err(Error::new(format!("this file has no {kind} {}, so the job's devices are not known", quoted(&id)))
        .help("add it to the file, since a scenario has no claims"))
}

/// Gives the job its LocalQueue, and fails if the scenario lacks anything else that the job names.
fn resolve_names(job: &mut Submission, facts: &Facts) -> Result<()> {
    let mut queueing = Queueing { cluster_queue: None, ..Queueing::clone(&job.queueing) };
    // Kueue gives a job that names no queue to its namespace's LocalQueue called default.
    let has_default = facts.local_queues.contains_key(&format!("{}/default", job.namespace));
    queueing.local_queue = queueing.local_queue.or_else(|| has_default.then(|| "default".to_owned()));
    if let Some(id) = queueing.local_queue.as_ref().map(|name| format!("{}/{name}", job.namespace))
        && !facts.local_queues.contains_key(&id)
    {
        return Err(unknown_local_queue(&id, job, facts));
    }
    if let Some(class) = queueing.priority_class.as_ref().filter(|_| job.priority.is_none())
        && !facts.workload_priorities.contains_key(class)
    {
        return Err(unknown(
            "WorkloadPriorityClass",
            class,
            facts.workload_priorities.keys(),
            "[kueue.priorityClasses]",
        ));
    }
    for rules in job.pods.iter().map(|pods| &pods.template.rules) {
        if let Some(class) = rules.priority_class.as_ref().filter(|_| rules.priority.is_none())
            && facts.priority_class(class).is_none()
        {
            return Err(unknown(
                "PriorityClass",
                class,
                facts.priority_classes.keys(),
                "[kube_scheduler.priorityClasses]",
            ));
        }
        if let Some(label) =
            rules.topology.labels().find(|it| *it != HOSTNAME_LABEL && !facts.levels.contains_key(*it))
        {
            let known = listed(facts.levels.keys().map(String::as_str).chain([HOSTNAME_LABEL]));
            return Err(Error::new(format!(
                "no level of the scenario stands for the label {}",
                quoted(label)
            ))
            .help(format!("give a [network] table this label; the levels have {known}")));
        }
    }
    job.stage = if queueing.is_kueue() { Stage::Queued } else { Stage::Admitted };
    job.queueing = Rc::new(queueing);
    Ok(())
}

fn translate(job: &Submission, facts: &Facts) -> Result<Manifest> {
    let mut translator = Translator::new(facts, NotSimulated::default());
    let (id, parts) = (format!("{}/{}", job.namespace, job.name), translator.parts(job)?);
    let part_of = (parts.len() > 1).then(|| ("part_of", id.clone()));
    let jobs = parts.into_iter().map(|part| {
        let keys = part.keys.into_iter().chain(part_of.clone()).map(|(key, value)| (key.to_owned(), value));
        (format!("{id}{}", part.suffix), keys.collect())
    });
    let mut warnings = translator.omissions.warnings();
    for key in translator
        .selected
        .iter()
        .filter(|key| !facts.nodes.values().any(|node| node.labels.contains_key(*key)))
    {
        warnings.push(WarningCode::SuspiciousInput.with(match key.strip_prefix(OFFER_PREFIX) {
            Some(resource) => format!("the manifest asks for {resource}, which no node of the scenario offers; if real nodes do, \
                 give each node an {OFFER_PREFIX} label for each of its GPU resources"),
            None => format!(
                "the manifest selects the label {key}, which no node of the scenario has; an import leaves out some \
                 labels that nothing selected, so if real nodes have it, add it under [nodes]"
            ),
        }));
    }
    Ok(Manifest { jobs: jobs.collect(), warnings })
}

#[cfg(test)]
mod tests;
