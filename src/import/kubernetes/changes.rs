//! Lists the fields of Kubernetes' objects as written settings, and judges a change of one.
//!
//! A field is named by its path, in which an item of a list goes by its name, as in
//! `spec.resourceGroups.flavors[h100].resources[nvidia.com/gpu].nominalQuota`.

use itertools::Itertools;
use jiff::SignedDuration;
use serde_json::Value;

use super::object::Object;
use super::resources::{is_gpu, quantity};
use super::unsimulated::{effect, is_off, known_fields};
use crate::import::documents::{entries, items, name, text};
use crate::import::names::is_listed;
use crate::import::written::{Judgement, Owner, WrittenSettings};

/// Objects of these kinds change no schedule. They are not listed, so no secret of theirs can reach a report.
const UNLISTED_KINDS: &str = "Service* Secret Endpoint* Event Role* ClusterRole* ReplicaSet StatefulSet CronJob Ingress \
    NetworkPolicy CustomResourceDefinition APIService Lease DaemonSet ResourceClaim PodGroup Workload";
const SIMULATED_KINDS: &str = "Node Namespace PriorityClass WorkloadPriorityClass KubeSchedulerConfiguration Configuration \
    Cohort Topology ResourceFlavor ClusterQueue LocalQueue Queue HyperNode ResourceSlice";
/// These kinds are not simulated, and hold no secrets.
const PLAIN_KINDS: &str = "LimitRange PodDisruptionBudget ResourceQuota RuntimeClass";
/// What these kinds say reaches a job only as it is submitted.
const SUBMISSION_KINDS: &str = "LocalQueue Namespace PriorityClass WorkloadPriorityClass";
/// An import may pass over these fields, and yet a change of one can alter who starts when.
const UNSIMULATED_FIELDS: [(&str, &str); 4] = [
    ("ClusterQueue", "admissionScope"),
    ("LocalQueue", "fairSharing"),
    ("Configuration", "admissionFairSharing featureGates integrations manage* multiKueue resources"),
    ("Queue", "dequeueStrategy guarantee preemptMinRuntime priority reclaim*"),
];
const HARMLESS_FIELDS: &str = "apiVersion description displayName webhook leaderElection metrics* health* pprofBindAddress controller \
    tls internalCertManagement clientConnection objectRetentionPolicies visibilityServer enable*Profiling podCIDR* \
    providerID parallelism namespace";
/// The arguments of these plugins are simulated, or named by an import where they are not.
const SIMULATED_ARGUMENTS: &str =
    "NodeResourcesFit NodeResourcesBalancedAllocation NodeAffinity DefaultPreemption";
/// Pods are taken to get ready within this time, which was Kueue's first default for `waitForPodsReady`.
const USUAL_START: SignedDuration = SignedDuration::from_mins(5);
/// A client that sets no rate is taken to have had kube-scheduler's default.
const DEFAULT_QPS: f64 = 50.0;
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
                let is_kueue =
                    |it: &&Value| text(&it["image"]).is_some_and(|image| image.contains("/kueue:"));
                let Some(kueue) = containers.into_iter().find(is_kueue) else { continue };
                let mut fields = Vec::from_iter(
                    (object.spec()["replicas"] == 0).then(|| ("replicas".to_owned(), "0".to_owned())),
                );
                flatten("image".to_owned(), &kueue["image"], &mut fields);
                let gates = items(&kueue["args"])
                    .filter_map(text)
                    .filter_map(|it| Some(it.split_once("feature-gates")?.1.to_owned()));
                fields.extend(gates.map(|gates| ("feature-gates".to_owned(), gates)));
                fields
            }
            "ConfigMap" => vec![("data".to_owned(), hashed(&object.value["data"].to_string()))],
            // Nothing is known of what such an object may hold, so its values stay out of reports.
            kind if !is_listed(SIMULATED_KINDS, kind) && !is_listed(PLAIN_KINDS, kind) => {
                let fields = fields(object)
                    .into_iter()
                    .filter(|(path, _)| !path.starts_with("metadata") && path != "apiVersion");
                vec![("content".to_owned(), hashed(&format!("{:?}", fields.sorted().collect_vec())))]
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

fn hashed(text: &str) -> String {
    format!("hash {:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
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
            let all = groups
                .iter()
                .flat_map(|group| items(&group["flavors"]))
                .flat_map(|flavor| items(&flavor["resources"]));
            fields.push((
                format!("{path}.coveredResources"),
                all.filter_map(item_name).sorted().dedup().join(","),
            ));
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
        "Deployment" => {
            "Kueue may decide otherwise in another version or with other gates, and with no replica not at all."
        }
        _ => "What objects of this kind do is not simulated, so the schedule may change either way.",
    })
}

/// Says what a change takes away that a run would not miss. Each value is empty if the field is not set.
fn unseen_loss(
    kind: &str,
    path: &str,
    [before, after]: [&str; 2],
    head: &WrittenSettings,
) -> Option<&'static str> {
    let number =
        |text: &str, default: f64| if text.is_empty() { Some(default) } else { quantity(&text.into()).ok() };
    let has_fallen = |default: f64| number(after, default) < number(before, default);
    let is_counted =
        |name: &str| is_gpu(name) || is_listed("cpu memory ephemeral-storage hugepages* attachable*", name);
    let plugin = path.split_once("pluginConfig[").and_then(|(_, rest)| rest.split(']').next());
    let is_lost = match (kind, path) {
        ("Node", _) => {
            path.strip_prefix("status.allocatable.").is_some_and(|name| !is_counted(name) && has_fallen(0.0))
        }
        ("ClusterQueue", "spec.resourceGroups.coveredResources") => before
            .split(',')
            .any(|name| !name.is_empty() && !is_gpu(name) && !after.split(',').any(|kept| kept == name)),
        ("ClusterQueue", _) if path.starts_with("spec.namespaceSelector.") && !after.is_empty() => {
            let is_by_name = format!("{path} {after}").contains("kubernetes.io/metadata.name");
            let is_unknown = !is_by_name && head.of_kind("Namespace").next().is_none();
            return is_unknown.then_some("No file gives the labels of namespaces. Add the Namespaces.");
        }
        ("Configuration", "waitForPodsReady.timeout" | "waitForPodsReady.recoveryTimeout") => {
            let is_short = after.parse::<SignedDuration>().is_ok_and(|timeout| timeout < USUAL_START);
            return is_short.then_some(
                "Pods are ready at once here. Real ones may take longer than this, and be evicted.",
            );
        }
        (_, "clientConnection.qps" | "clientConnection.burst") => {
            !after.is_empty() && has_fallen(DEFAULT_QPS)
        }
        ("KubeSchedulerConfiguration", "podInitialBackoffSeconds") => {
            number(after, 1.0) > number(before, 1.0)
        }
        ("KubeSchedulerConfiguration", "podMaxBackoffSeconds") => number(after, 10.0) > number(before, 10.0),
        ("KubeSchedulerConfiguration", _) => plugin.is_some_and(|name| !is_listed(SIMULATED_ARGUMENTS, name)),
        _ => false,
    };
    is_lost.then_some("The runs do not heed this, so jobs may really wait longer, or never run.")
}

/// Judges a change of one field. With `is_resolved`, the jobs that it concerns are known.
pub(in crate::import) fn judge_change(
    owner: &Owner,
    path: &str,
    values: [Option<&str>; 2],
    head: &WrittenSettings,
    is_resolved: bool,
) -> Judgement {
    if let Some(effect) = unseen_loss(&owner.kind, path, values.map(Option::unwrap_or_default), head) {
        return Judgement::not_simulated(effect);
    }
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
