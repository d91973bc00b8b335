//! Reads Kubernetes' nodes, and adds them to the cluster once it is known what their pods hold and select.

use std::collections::BTreeSet;
use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::devices::{self, DraGpus};
use super::facts::{Facts, NodeFacts, TAINT_PREFIX};
use super::gpus::{Evidence, Gpus, rounded_up};
use super::labels;
use super::object::Object;
use super::objects::Catalog;
use super::resources::{self, Amounts, GPU_PARTS, NVIDIA_GPU, is_gpu};
use super::selectors::{HOSTNAME_LABEL, Labels, Taint, Toleration};
use super::units::{OFFER_PREFIX, Offer, Unit};
use super::unsimulated::{note, note_fields};
use crate::base::error::Result;
use crate::base::hostlist;
use crate::base::slurm::Gres;
use crate::base::warning::WarningCode;
use crate::cluster::check_name;
use crate::import::cluster::{self, ImportedCluster, Sharing, State};
use crate::import::documents::{is_true, items};

/// Kubernetes taints a node for its state with keys that begin so.
const STATE_PREFIX: &str = "node.kubernetes.io/";
pub(super) const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
/// A node that is out of service in the scenario needs none of these taints.
const OUT_OF_SERVICE: [&str; 3] =
    [UNSCHEDULABLE, "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
/// The taint that a node gets while each of these conditions is true.
const CONDITIONS: [(&str, &str); 4] = [
    ("MemoryPressure", "node.kubernetes.io/memory-pressure"),
    ("DiskPressure", "node.kubernetes.io/disk-pressure"),
    ("PIDPressure", "node.kubernetes.io/pid-pressure"),
    ("NetworkUnavailable", "node.kubernetes.io/network-unavailable"),
];

struct Node {
    labels: Labels,
    taints: Vec<Taint>,
    gpus: Gpus,
    allocatable: Amounts,
    /// What the pods that are always there hold.
    reserved: Amounts,
    state: State,
}

/// The nodes, in the order of their names.
pub(super) struct Nodes(IndexMap<String, Node>);

impl Node {
    /// For a history, a node is read as it is when nothing is wrong with it.
    fn read(object: &Object, dra: &DraGpus, is_history: bool, cluster: &mut ImportedCluster) -> Result<Self> {
        check_name(&object.name)?;
        let (status, labels) = (object.status(), Labels::from_iter(object.labels()));
        let listed =
            if status["allocatable"].is_object() { &status["allocatable"] } else { &status["capacity"] };
        let allocatable = Amounts::parse(listed)?;
        let mut capacity = Amounts::parse(&status["capacity"])?;
        capacity.raise_to(&allocatable);
        let hami = devices::hami_gpus(object)?;
        let count = |amounts, counts_failed: bool| {
            let hami = Vec::from_iter(hami.iter().filter(|gpu| gpu.is_healthy || counts_failed));
            Evidence { labels: &labels, amounts, hami: &hami, dra }.gpus()
        };
        let mut gpus = count(&capacity, true);
        let is_all_failed = !hami.is_empty() && hami.iter().all(|gpu| !gpu.is_healthy);
        let working =
            if is_all_failed { 0 } else { working_gpus(&gpus, count(&allocatable, false), &allocatable) };
        let is_resubmitted = cluster.is_resubmitted();
        let mut warn = |code, reason| cluster.warn_about_node(code, reason, &object.name);
        if !listed.is_object() && gpus.count == 0 {
            warn(WarningCode::SuspiciousInput, "with no status, so nothing is known of their GPUs");
        }
        if working < gpus.count && is_history {
            warn(WarningCode::SkippedInput, "with failed GPUs today, which is not applied to the history");
        } else if working < gpus.count {
            warn(
                WarningCode::SuspiciousInput,
                "with fewer allocatable GPUs than their capacity; only those are counted",
            );
            gpus.count = working;
        } else if gpus.labelled.is_some_and(|real| real != gpus.count) {
            let reason =
                "whose label nvidia.com/gpu.count differs from the GPUs that they offer; those are counted";
            warn(WarningCode::SuspiciousInput, reason);
        }
        let is_unknown_gpu = |name: &str| name.contains("gpu") && !is_gpu(name) && !GPU_PARTS.contains(&name);
        if gpus.count == 0 && allocatable.iter().any(|(name, _)| is_unknown_gpu(name)) {
            warn(WarningCode::SkippedInput, "with a GPU resource of an unknown name, which is not counted");
        }
        let (mut state, mut taints) = state_and_taints(object)?;
        if is_history {
            let had_faults = taints.extract_if(.., |taint| taint.key.starts_with(STATE_PREFIX)).count() > 0;
            if (had_faults || state > State::Up) && !is_resubmitted {
                let reason =
                    "cordoned, not ready or under pressure today, which is not applied to the history";
                warn(WarningCode::SkippedInput, reason);
            }
            state = State::Up;
        } else if state > State::Up {
            warn(
                WarningCode::SuspiciousInput,
                "cordoned or not ready, and so out of service in the scenario",
            );
        }
        let omissions = &mut cluster.not_simulated;
        note_fields(omissions, "Node", object.spec(), &object.name);
        let features = [
            ("MIG layout", gpus.has_mig),
            ("Device taints", dra.is_tainted),
            ("Autoscaler", gpus.count > 0 && labels.contains_key("karpenter.sh/nodepool")),
        ];
        for (name, _) in features.into_iter().filter(|(_, is_used)| *is_used) {
            note(omissions, name, &object.name);
        }
        Ok(Self { labels, taints, gpus, allocatable, reserved: Amounts::default(), state })
    }

    /// Stands for a node that a file other than Kubernetes' has declared.
    fn declared(node: &cluster::Node) -> Self {
        let offer = Offer::from_iter((node.gpu_count() > 0).then(|| (NVIDIA_GPU.to_owned(), Unit::Whole)));
        let model = node.gpus.as_ref().and_then(|gpus| gpus.types.first().cloned());
        Self {
            labels: node.labels.clone(),
            taints: Vec::new(),
            gpus: Gpus { count: node.gpu_count(), model, offer, sharing: node.sharing, ..Gpus::default() },
            allocatable: Amounts::default(),
            reserved: Amounts::default(),
            state: node.state.unwrap_or(State::Up),
        }
    }

    fn to_imported(&self, labels: Labels) -> Result<cluster::Node> {
        let mut gpus = Gres::default();
        gpus.add(self.gpus.model.as_deref(), self.gpus.count)?;
        // A node that had nothing left would have no limit.
        let left = |resource: &str, least: f64| {
            let all = self.allocatable.get(resource);
            (all - self.reserved.get(resource)).max(all.min(least))
        };
        Ok(cluster::Node {
            gpus: Some(gpus),
            cpus: resources::cpus(left("cpu", 0.001)),
            memory: resources::bytes(left("memory", 1.0)),
            labels,
            taints: self.taints.iter().map(Taint::to_string).collect(),
            sharing: self.gpus.sharing.filter(|_| self.gpus.count > 0),
            state: Some(self.state),
            ..cluster::Node::default()
        })
    }
}

/// Returns how many of a node's GPUs work. Its time slices are counted by the unit that its capacity gives them, since
/// fewer of them may no longer imply it.
fn working_gpus(all: &Gpus, allocatable_gpus: Gpus, allocatable: &Amounts) -> u64 {
    if !matches!(all.sharing, Some(Sharing::TimeSlice(_))) {
        return allocatable_gpus.count;
    }
    let gpus = allocatable.gpus().map(|(name, amount)| amount * all.offer.get(name).map_or(1.0, Unit::gpus));
    rounded_up(gpus.sum())
}

/// Returns a node's state, and its taints with those that Kubernetes is about to add for its conditions.
fn state_and_taints(node: &Object) -> Result<(State, Vec<Taint>)> {
    let status = |kind: &str| {
        items(&node.status()["conditions"])
            .find(|condition| condition["type"] == kind)
            .map(|it| is_true(&it["status"]))
    };
    let mut taints = Taint::parse_all(&node.spec()["taints"])?;
    let pressures = CONDITIONS.into_iter().filter(|(kind, _)| status(kind) == Some(true));
    taints.extend(pressures.map(|(_, key)| Taint::no_schedule(key, "")));
    let state = match status("Ready") {
        Some(false) => State::Down,
        _ if is_true(&node.spec()["unschedulable"]) => State::Drained,
        _ => State::Up,
    };
    taints.retain(|taint| state == State::Up || !OUT_OF_SERVICE.contains(&taint.key.as_str()));
    Ok((state, taints.into_iter().sorted().dedup().collect()))
}

impl Nodes {
    pub fn read(catalog: &Catalog, is_history: bool, cluster: &mut ImportedCluster) -> Result<Self> {
        let (dra, none) = (devices::dra_gpus(catalog)?, DraGpus::default());
        let mut nodes =
            IndexMap::from_iter(cluster.nodes.iter().map(|(name, it)| (name.clone(), Node::declared(it))));
        for object in catalog.with_kind("Node") {
            let node = Node::read(object, dra.get(&object.name).unwrap_or(&none), is_history, cluster);
            nodes.insert(object.name.clone(), node.map_err(|error| object.locate(error))?);
        }
        for name in dra.keys().filter(|name| !nodes.contains_key(*name)).sorted() {
            cluster.warn_about_node(
                WarningCode::SkippedInput,
                "in ResourceSlices that no file declares",
                name,
            );
        }
        nodes.sort_by_cached_key(|name, _| hostlist::natural_key(name));
        Ok(Self(nodes))
    }

    /// Takes what a pod that is always there holds off its node.
    pub fn reserve(&mut self, node: &str, amounts: &Amounts) {
        if let Some(node) = self.0.get_mut(node) {
            node.reserved.add_times(amounts, 1.0);
        }
    }

    /// Whether a node is known, and has no GPUs.
    pub fn lacks_gpus(&self, node: &str) -> bool {
        self.0.get(node).is_some_and(|node| node.gpus.offer.is_empty())
    }

    pub fn gpu_count(&self) -> u64 {
        self.0.values().map(|node| node.gpus.count).fold(0, u64::saturating_add)
    }

    pub fn has_cordoned_gpus(&self) -> bool {
        self.0.values().any(|node| node.state == State::Drained && node.gpus.count > 0)
    }

    pub fn make_gpus_divisible(&mut self) {
        for node in self.0.values_mut() {
            node.gpus.make_divisible();
        }
    }

    /// Turns into a label each taint that is named after a GPU resource, and that every pod with GPUs tolerates. Such a
    /// taint is only there to keep other pods off, and would refuse a plain request for GPUs. Returns those taints.
    pub fn replace_gpu_taints(&mut self, tolerations: &[&[Toleration]]) -> Vec<Taint> {
        let named =
            self.0.values().flat_map(|node| &node.taints).filter(|it| it.is_binding() && is_gpu(&it.key));
        let named = named.sorted().dedup().cloned();
        let replaced =
            Vec::from_iter(named.filter(|taint| tolerations.iter().all(|own| taint.is_tolerated(own))));
        for node in self.0.values_mut() {
            for taint in node.taints.extract_if(.., |taint| replaced.contains(taint)) {
                node.labels.insert(format!("{TAINT_PREFIX}{}", taint.key), taint.value);
            }
        }
        replaced
    }

    /// Labels the nodes with the GPU resources that they offer, unless those are all plain.
    pub fn label_offers(&mut self) {
        let is_plain = |(resource, unit): (&String, &Unit)| resource == NVIDIA_GPU && *unit == Unit::Whole;
        if !self.0.values().all(|node| node.gpus.offer.iter().all(is_plain)) {
            for node in self.0.values_mut() {
                let labels = node
                    .gpus
                    .offer
                    .iter()
                    .map(|(name, unit)| (format!("{OFFER_PREFIX}{name}"), unit.to_string()));
                node.labels.extend(labels);
            }
        }
    }

    pub fn add_facts(&self, facts: &mut Facts) {
        let hostnames = facts.nodes_by_label.entry(HOSTNAME_LABEL.to_owned()).or_default();
        for (name, node) in &self.0 {
            hostnames
                .entry(node.labels.get(HOSTNAME_LABEL).unwrap_or(name).clone())
                .or_default()
                .push(name.clone());
            let (labels, offer) = (Rc::new(node.labels.clone()), node.gpus.offer.clone());
            let node = NodeFacts { labels, taints: node.taints.clone(), offer };
            facts.nodes.insert(name.clone(), node);
        }
        facts.taints.extend(self.0.values().flat_map(|node| &node.taints).sorted().dedup().cloned());
    }

    /// Gives each node the GPUs that its running jobs hold. When a GPU fails, Kubernetes takes it out of the node's
    /// allocatable count and leaves the pods where they are.
    fn keep_running_jobs(&mut self, cluster: &mut ImportedCluster) {
        let mut held = IndexMap::<_, f64>::new();
        for job in cluster.jobs.iter().flatten() {
            let pods = job
                .keys
                .get("gpus_per_task")
                .and_then(toml::Value::as_integer)
                .map(|size| job.gpus / size as f64);
            let pods =
                pods.or(job.keys.get("nodes").and_then(toml::Value::as_integer).map(|nodes| nodes as f64));
            for host in &job.hosts {
                *held.entry(host.clone()).or_default() += job.gpus / pods.unwrap_or(1.0);
            }
        }
        for (name, held) in held {
            let held = (held - 1e-6).ceil() as u64;
            if let Some(node) = self.0.get_mut(&name).filter(|node| node.gpus.count < held) {
                (node.gpus.count, node.state) = (held, node.state.max(State::Drained));
                let reason = "whose pods hold more GPUs than are allocatable, as after a GPU has failed; each has the \
                    GPUs that are in use, and is cordoned";
                cluster.warn_about_node(WarningCode::SuspiciousInput, reason, &name);
            }
        }
    }

    /// Names the nodes on which running shares may lie on other GPUs than they really do.
    fn name_repacked_shares(&self, cluster: &mut ImportedCluster) {
        let shares = cluster
            .jobs
            .iter()
            .flatten()
            .filter(|job| job.gpus.fract() > 0.0 && !job.keys.contains_key("mig"));
        for host in shares.flat_map(|job| &job.hosts).duplicates() {
            if self.0.get(host).is_some_and(|node| node.gpus.count > 1) {
                note(&mut cluster.not_simulated, "GPUs of running shares", host);
            }
        }
    }

    /// Adds the nodes, with the labels that are `selected` and those others that are worth keeping.
    pub fn add(mut self, selected: &BTreeSet<String>, cluster: &mut ImportedCluster) -> Result<()> {
        self.keep_running_jobs(cluster);
        self.name_repacked_shares(cluster);
        let kinds =
            self.0.values().map(|node| (&node.labels, (&node.gpus.model, node.gpus.count, &node.taints)));
        let level_labels = BTreeSet::from_iter(cluster.levels.iter().filter_map(|level| level.label.clone()));
        let kept = labels::to_keep(kinds, selected, &level_labels);
        for (name, node) in &self.0 {
            if let Some((model, memory)) = node.gpus.model.clone().zip(node.gpus.memory) {
                // The profiles of MIG are named after the memory, so its figure wins.
                if node.gpus.sharing == Some(Sharing::Mig) || !cluster.gpu_memory.contains_key(&model) {
                    cluster.gpu_memory.insert(model, memory);
                }
            }
            let labels = node.labels.iter().filter(|(key, _)| kept.contains(key.as_str()));
            let added = node.to_imported(labels.map(|(key, value)| (key.clone(), value.clone())).collect());
            added
                .and_then(|node| cluster.add_node(name, node))
                .map_err(|error| error.at(format!("Node {name}")))?;
        }
        Ok(())
    }
}
