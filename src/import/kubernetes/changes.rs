//! Lists the fields of Kubernetes' objects as written settings, and judges a change of one.
//!
//! A field is named by its path, in which an item of a list goes by its name, as in
//! `spec.resourceGroups.flavors[h100].resources[nvidia.com/gpu].nominalQuota`.

use itertools::Itertools;
use serde_json::Value;

use super::object::Object;
use super::resources::is_gpu;
use super::unsimulated::{effect, is_off, known_fields};
use crate::import::documents::{entries, items, name, text};
use crate::import::names::is_listed;
use crate::import::written::{Judgement, Owner, WrittenSettings};

/// Objects of these kinds change no schedule. They are not listed, so no secret of theirs can reach a report.
const UNLISTED_KINDS: &str = "Service* Secret Endpoint* Event Role* ClusterRole* ReplicaSet StatefulSet CronJob Ingress \
    NetworkPolicy CustomResourceDefinition APIService Lease DaemonSet ResourceClaim PodGroup Workload";
const SIMULATED_KINDS: &str = "Node Namespace PriorityClass WorkloadPriorityClass KubeSchedulerConfiguration Configuration \
    Cohort Topology ResourceFlavor ClusterQueue LocalQueue Queue HyperNode ResourceSlice";
/// What these kinds say reaches a job only as it is submitted.
const SUBMISSION_KINDS: &str = "LocalQueue Namespace PriorityClass WorkloadPriorityClass";
/// An import may pass over these fields, and yet a change of one can alter who starts when.
const UNSIMULATED_FIELDS: [(&str, &str); 5] = [
    ("ClusterQueue", "admissionScope"),
    ("LocalQueue", "fairSharing"),
    ("Configuration", "admissionFairSharing integrations manage* multiKueue"),
    ("KubeSchedulerConfiguration", "podInitialBackoffSeconds podMaxBackoffSeconds"),
    ("Queue", "dequeueStrategy guarantee preemptMinRuntime priority reclaim*"),
];
const HARMLESS_FIELDS: &str = "apiVersion description displayName webhook leaderElection metrics* health* pprofBindAddress controller \
    tls internalCertManagement clientConnection objectRetentionPolicies visibilityServer enable*Profiling podCIDR* \
    providerID parallelism namespace";
/// A node has this setting for a GPU resource of which not all is allocatable.
const WITHHELD: &str = "GPUs not allocatable";

/// Lists an object's fields, or else those of the `embedded` configurations, if it is a ConfigMap that has some.
pub(super) fn list(object: &Object, embedded: &[Object], written: &mut WrittenSettings) {
    let path = &object.path;
    for object in if embedded.is_empty() { std::slice::from_ref(object) } else { embedded } {
        let fields = match &*object.kind {
            kind if is_listed(UNLISTED_KINDS, kind) => continue,
            "Deployment" => {
                let containers = items(&object.spec()["template"]["spec"]["containers"]);
                let mut images = containers.filter_map(|container| text(&container["image"]));
                let Some(image) = images.find(|image| image.contains("/kueue:")) else { continue };
                vec![("image".to_owned(), image)]
            }
            "ConfigMap" => {
                let hash = xxhash_rust::xxh3::xxh3_64(object.value["data"].to_string().as_bytes());
                vec![("data".to_owned(), format!("hash {hash:016x}"))]
            }
            _ => fields(object),
        };
        let name = match name(&object.metadata()["namespace"]) {
            _ if object.kind.ends_with("Configuration") => String::new(),
            Some(namespace) => format!("{namespace}/{}", object.name),
            None => object.name.clone(),
        };
        let pairs = fields.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        written.add(Owner::of_kubernetes(&object.kind, &name), pairs, path);
    }
}

fn fields(object: &Object) -> Vec<(String, String)> {
    let mut fields = Vec::new();
    for (key, value) in entries(&object.value).filter(|(key, _)| !is_listed("kind metadata status", key)) {
        flatten(key.to_owned(), value, &mut fields);
    }
    flatten("metadata.labels".to_owned(), &object.metadata()["labels"], &mut fields);
    if object.kind == "Node" {
        let (allocatable, capacity) = (&object.status()["allocatable"], &object.status()["capacity"]);
        flatten("status.allocatable".to_owned(), allocatable, &mut fields);
        let withheld =
            entries(capacity).filter(|(name, all)| is_gpu(name) && text(&allocatable[name]) != text(all));
        fields.extend(withheld.map(|(name, _)| (WITHHELD.to_owned(), name.to_owned())));
    }
    fields
}

fn flatten(path: String, value: &Value, fields: &mut Vec<(String, String)>) {
    let item_name = |item: &Value| name(&item["name"]).or(name(&item["schedulerName"]));
    match value {
        Value::Null => {}
        // An empty selector selects everything, which a missing one does not.
        Value::Object(map) if map.is_empty() && is_listed("spec.namespaceSelector fairSharing", &path) => {
            fields.push((path, "{}".to_owned()))
        }
        Value::Object(map) => {
            map.iter().for_each(|(key, inner)| flatten(format!("{path}.{key}"), inner, fields))
        }
        Value::Array(groups) if path.ends_with("resourceGroups") => {
            let flavors =
                groups.iter().map(|group| items(&group["flavors"]).filter_map(item_name).join(", "));
            fields.push((format!("{path}.flavors"), flavors.sorted().join("; ")));
            for flavor in groups.iter().flat_map(|group| items(&group["flavors"])) {
                let path = format!("{path}.flavors[{}].resources", item_name(flavor).unwrap_or_default());
                flatten(path, &flavor["resources"], fields);
            }
        }
        Value::Array(list) if list.iter().all(|item| item_name(item).is_some()) => {
            for item in list {
                let path = format!("{path}[{}]", item_name(item).unwrap_or_default());
                let own =
                    Vec::from_iter(entries(item).filter(|(key, _)| !is_listed("name schedulerName", key)));
                fields.extend(own.is_empty().then(|| (path.clone(), "listed".to_owned())));
                own.into_iter().for_each(|(key, inner)| flatten(format!("{path}.{key}"), inner, fields));
            }
        }
        _ if is_off(value) && !path.contains("featureGates") && !path.contains("abels") => {}
        _ => fields.push((path, text(value).unwrap_or_else(|| value.to_string()))),
    }
}

const NOT_IN_TRACE: &str =
    "The trace does not say which jobs this concerns. Give the history as Workloads, Jobs or Pods.";

/// Judges an object that is new or gone. `has_objects` says whether the history is of Kubernetes' objects.
pub(in crate::import) fn judge_presence(owner: &Owner, is_new: bool, has_objects: bool) -> Judgement {
    match &*owner.kind {
        kind if is_listed(SUBMISSION_KINDS, kind) && !is_new && !has_objects => {
            Judgement::not_simulated(NOT_IN_TRACE)
        }
        kind if is_listed(SIMULATED_KINDS, kind) => Judgement::simulated(&[]),
        // These do nothing until a ClusterQueue or a pod names them.
        "AdmissionCheck" | "ProvisioningRequestConfig" | "RuntimeClass" | "ResourceClaimTemplate"
            if is_new =>
        {
            Judgement::harmless()
        }
        kind => unknown_kind(kind),
    }
}

fn unknown_kind(kind: &str) -> Judgement {
    Judgement::not_simulated(match kind {
        "ResourceQuota" | "PodDisruptionBudget" => effect(kind),
        "Deployment" => "Another version of Kueue may decide otherwise.",
        _ => "What objects of this kind do is not simulated, so the schedule may change either way.",
    })
}

/// Judges a change of one field. With `is_resolved`, the jobs that it concerns are known.
pub(in crate::import) fn judge_change(owner: &Owner, path: &str, is_resolved: bool) -> Judgement {
    let kind = owner.kind.as_str();
    let names = Vec::from_iter(path.trim_start_matches("spec.").split(['.', '[']));
    let (field, last) = (names[0], names[names.len() - 1]);
    let is_unknown =
        |place: &str, field: &str| known_fields(place).is_some_and(|known| !is_listed(known, field));
    let is_unsimulated =
        UNSIMULATED_FIELDS.iter().any(|&(own, fields)| own == kind && is_listed(fields, field));
    let is_of_submission = is_listed(SUBMISSION_KINDS, kind) || field == "namespaceSelector";
    match () {
        () if is_listed(HARMLESS_FIELDS, field)
            || (field == "metadata" && !is_listed("Node Namespace", kind)) =>
        {
            Judgement::harmless()
        }
        () if !is_listed(SIMULATED_KINDS, kind) => unknown_kind(kind),
        () if path == WITHHELD => {
            Judgement::not_simulated("A history runs on all the GPUs of a node's capacity.")
        }
        () if is_of_submission && !is_resolved => Judgement::not_simulated(NOT_IN_TRACE),
        () if is_listed("metadata status", field) => Judgement::simulated(&[]),
        () if is_unsimulated => Judgement::not_simulated(
            "What this field does is not simulated, so the schedule may change either way.",
        ),
        () if is_unknown(kind, field) => Judgement::not_simulated(effect(&format!("{kind}.{field}"))),
        () if names.get(1).is_some_and(|inner| is_unknown(&format!("{kind}.{field}"), inner)) => {
            Judgement::not_simulated(effect(path))
        }
        () => Judgement::simulated(&scenario_key(owner, field, last)),
    }
}

/// The key of a scenario that holds a field, which is given by the first and the last name of its path.
fn scenario_key<'a>(owner: &'a Owner, first: &'a str, last: &'a str) -> Vec<&'a str> {
    let key = match (first, last) {
        ("resourceGroups", _) => "quotas",
        ("cohort", _) => "cohortName",
        ("parent", _) => "parentName",
        (_, "policy") => "borrowWithinCohort",
        _ => last,
    };
    match &*owner.kind {
        "ClusterQueue" if first != "namespaceSelector" => vec!["kueue", "queues", &owner.name, key],
        "Cohort" => vec!["kueue", "cohorts", &owner.name, key],
        "ResourceFlavor" => vec!["kueue", "flavors", &owner.name],
        "Configuration" if is_listed("fairSharing waitForPodsReady", first) => vec!["kueue", first],
        "KubeSchedulerConfiguration" => vec!["kube_scheduler", "profiles"],
        _ => Vec::new(),
    }
}
