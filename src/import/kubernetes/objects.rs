//! Collects the objects of all files. They refer to each other, so none is imported until all have been read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value;

use super::changes;
use super::object::Object;
use super::records::Records;
use crate::base::error::{Error, Result};
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, listed};
use crate::import::documents::{self, entries, inherit_kind, items, name, text};
use crate::import::kind::Part;
use crate::import::names::{is_listed, short_hostlist};
use crate::import::text_file::{TextFile, clean_text};
use crate::import::written::WrittenSettings;

/// Objects of these kinds are kept whole. Pods, Jobs and Kueue's Workloads may be millions, and become `Records`.
const KEPT_KINDS: &str = "Node Namespace PriorityClass RuntimeClass LimitRange ResourceQuota PodDisruptionBudget \
    ResourceSlice ResourceClaim ResourceClaimTemplate DeviceClass KubeSchedulerConfiguration Workload PodGroup \
    Configuration Cohort Topology ResourceFlavor ClusterQueue LocalQueue WorkloadPriorityClass Queue HyperNode \
    NodePool ClusterAutoscaler DeviceTaintRule";
/// Objects of these kinds change no schedule, or only through objects that are read.
const HARMLESS_KINDS: &str = "Service* Secret Endpoint* Event Role* ClusterRole* DaemonSet ReplicaSet StatefulSet \
    CronJob Ingress NetworkPolicy CustomResourceDefinition AdmissionCheck ProvisioningRequestConfig MultiKueue* \
    MutatingWebhookConfiguration ValidatingWebhookConfiguration APIService Lease";

/// What identifies an object in a cluster, beside its kind.
#[derive(PartialEq, Eq, Hash)]
struct ObjectKey {
    group: String,
    namespace: String,
    name: String,
}

#[derive(Default)]
pub(super) struct Catalog {
    by_kind: BTreeMap<String, IndexMap<ObjectKey, Object>>,
    /// The minor version of Kueue, such as 19, if its ConfigMap or its Deployment gives one.
    pub kueue_version: Option<u32>,
    /// Whether the status of the cluster autoscaler is among the ConfigMaps.
    pub has_autoscaler: bool,
    /// The lists that a snapshot could not read, or of which a file has only one page.
    pub incomplete: BTreeSet<String>,
}

impl Catalog {
    pub fn with_kind<'a>(&'a self, kind: &str) -> impl Iterator<Item = &'a Object> + Clone + use<'a> {
        self.by_kind.get(kind).into_iter().flat_map(IndexMap::values)
    }

    pub fn has(&self, kind: &str) -> bool {
        self.by_kind.contains_key(kind)
    }
}

#[derive(Default)]
pub(in crate::import) struct Objects {
    pub(super) catalog: Catalog,
    pub(super) records: Records,
    /// What is read of the file at hand.
    pub(in crate::import) part: Part,
    /// The objects with these names were replaced by a later one with the same key.
    duplicates: Vec<String>,
    unread_kinds: BTreeSet<String>,
}

/// Returns the 19 of a version or an image that ends in `v0.19.2`.
fn minor_version(text: &str) -> Option<u32> {
    text.rsplit(':').next()?.trim_start_matches('v').strip_prefix("0.")?.split('.').next()?.parse().ok()
}

/// Calls `add` for each object of a document, which may have lists of any depth.
pub(super) fn for_each_object(
    document: Value,
    path: &Path,
    mut add: impl FnMut(Object) -> Result<()>,
) -> Result<()> {
    let mut to_visit = vec![document];
    while let Some(mut value) = to_visit.pop() {
        let list = if value.is_array() { Some(&mut value) } else { value.get_mut("items") };
        match (list.map(Value::take), text(&value["kind"])) {
            (Some(Value::Array(items)), _) => to_visit.extend(items.into_iter().rev().map(|mut item| {
                inherit_kind(&mut item, &value);
                item
            })),
            (_, Some(kind)) if kind.ends_with("List") => {}
            (_, Some(kind)) => add(Object::new(kind, value, path)?)?,
            _ if value.is_null() => {}
            _ if ["nodes", "jobs", "sinfo"].iter().any(|key| items(&value[key]).next().is_some()) => {
                return Err(
                    Error::new("Slurm's JSON is not read").help("save it again without --json or --yaml")
                );
            }
            _ => {
                return Err(Error::new(
                    "this holds something that is no Kubernetes object and no Slurm topology",
                )
                .help("each object needs its kind"));
            }
        }
    }
    Ok(())
}

fn is_job(object: &Object) -> bool {
    match (object.kind.as_str(), object.group()) {
        ("Pod", _) | ("Job", "batch" | "") | ("Workload", "kueue.x-k8s.io") => true,
        ("Workload", "") => object.spec()["podSets"].is_array(),
        _ => false,
    }
}

/// Returns the configurations of Kueue and kube-scheduler that lie in a ConfigMap. Other objects have none.
fn embedded_configurations(map: &Object) -> Result<Vec<Object>> {
    let mut found = Vec::new();
    for (key, data) in entries(&map.value["data"]).filter_map(|(key, data)| Some((key, data.as_str()?))) {
        let groups = ["config.kueue.x-k8s.io/", "kubescheduler.config.k8s.io/"];
        if map.kind != "ConfigMap" || !groups.iter().any(|group| data.contains(group)) {
            continue;
        }
        let path = format!("{}, ConfigMap {}, {key}", map.path.display(), map.name);
        let file = TextFile { path: path.into(), text: clean_text(data.as_bytes()) };
        for document in documents::read(&file)? {
            for_each_object(document, &file.path, |object| {
                found.extend(object.kind.ends_with("Configuration").then_some(object));
                Ok(())
            })?;
        }
    }
    Ok(found)
}

impl Objects {
    /// Collects the objects of one document.
    pub fn add(
        &mut self,
        document: Value,
        path: &Path,
        mut written: Option<&mut WrittenSettings>,
    ) -> Result<()> {
        let metadata = &document["metadata"];
        // A missing configuration is named where it matters.
        let unread = items(&metadata["unread"]).filter_map(text).filter(|name| !name.contains(' '));
        self.catalog.incomplete.extend(unread);
        self.catalog.incomplete.extend(name(&metadata["continue"]).and(text(&document["kind"])));
        for_each_object(document, path, |object| {
            let is_wanted = self.part != if is_job(&object) { Part::Settings } else { Part::Jobs };
            match written.as_deref_mut() {
                Some(written) if is_job(&object) => _ = written.job_files.insert(path.to_owned()),
                Some(written) if is_wanted => {
                    changes::list(&object, &embedded_configurations(&object)?, written);
                }
                _ => {}
            }
            if is_wanted { self.add_object(object) } else { Ok(()) }
        })
    }

    pub(super) fn add_object(&mut self, mut object: Object) -> Result<()> {
        match (object.kind.as_str(), object.group()) {
            _ if is_job(&object) => self.add_record(&object),
            ("ConfigMap", _) => self.add_config_map(&object),
            ("Deployment", _) => {
                let images =
                    items(&object.spec()["template"]["spec"]["containers"]).map(|it| it["image"].as_str());
                let version =
                    images.flatten().filter(|image| image.contains("/kueue:")).find_map(minor_version);
                self.catalog.kueue_version = version.or(self.catalog.kueue_version);
                Ok(())
            }
            ("Configuration", group) if !["config.kueue.x-k8s.io", ""].contains(&group) => {
                self.unread_kinds.insert(format!("Configuration of {group}"));
                Ok(())
            }
            (kind, _) if is_listed(KEPT_KINDS, kind) => {
                if kind == "Configuration" {
                    self.read_version(&object);
                }
                // These are most of an object's bytes.
                for (part, key) in [("metadata", "managedFields"), ("status", "images")] {
                    object.value.get_mut(part).and_then(|part| part.get_mut(key)).map(Value::take);
                }
                self.keep(object);
                Ok(())
            }
            (kind, _) => {
                if !is_listed(HARMLESS_KINDS, kind) {
                    self.unread_kinds.insert(kind.to_owned());
                }
                Ok(())
            }
        }
    }

    fn add_record(&mut self, object: &Object) -> Result<()> {
        let is_duplicate = self.records.add(object).map_err(|error| object.locate(error))?;
        self.duplicates.extend(is_duplicate.then(|| object.name.clone()));
        Ok(())
    }

    fn keep(&mut self, object: Object) {
        let (uid, group) = (text(&object.metadata()["uid"]), object.group().to_owned());
        let of_kind = self.catalog.by_kind.entry(object.kind.clone()).or_default();
        // A cluster may run several schedulers, whose configurations have no names.
        let name = match object.kind.as_str() {
            "KubeSchedulerConfiguration" => of_kind.len().to_string(),
            _ => object.name.clone(),
        };
        if let Some(old) = of_kind.insert(ObjectKey { group, namespace: object.namespace(), name }, object)
            && (uid.is_none() || uid != text(&old.metadata()["uid"]))
        {
            self.duplicates.push(if old.name.is_empty() { old.kind } else { old.name });
        }
    }

    /// Reads Kueue's version from the label of its ConfigMap, which a snapshot moves to the Configuration.
    fn read_version(&mut self, object: &Object) {
        let version = object.metadata()["labels"]["app.kubernetes.io/version"].as_str();
        self.catalog.kueue_version = self.catalog.kueue_version.or(version.and_then(minor_version));
    }

    /// Reads the configuration of Kueue or kube-scheduler out of a ConfigMap.
    fn add_config_map(&mut self, map: &Object) -> Result<()> {
        self.catalog.has_autoscaler |= map.name == "cluster-autoscaler-status";
        for object in embedded_configurations(map)? {
            if object.group() == "config.kueue.x-k8s.io" {
                self.read_version(map);
            }
            self.add_object(object)?;
        }
        Ok(())
    }

    pub fn has_jobs(&self) -> bool {
        !self.records.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.catalog.by_kind.is_empty() && !self.has_jobs()
    }

    /// Warns of the objects that were listed twice, or not read.
    pub(super) fn warnings(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        if !self.duplicates.is_empty() {
            warnings.push(WarningCode::SuspiciousInput.with(format!(
                "{} ({}) listed twice; the later is taken",
                counted(self.duplicates.len(), "object"),
                short_hostlist(&self.duplicates)
            )));
        }
        if !self.unread_kinds.is_empty() {
            warnings.push(WarningCode::SkippedInput.with(format!(
                "objects of these kinds are not read: {}; a job counts only through its Workload, its Job of \
                 batch/v1 or its pods",
                listed(&self.unread_kinds)
            )));
        }
        warnings
    }
}
