//! `Facts`: what must be known of a cluster to turn a submission into job keys. An import has it from Kubernetes'
//! objects, and a manifest from a scenario.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use indexmap::IndexMap;

use super::requests::Defaults;
use super::resources::Amounts;
use super::selectors::{HOSTNAME_LABEL, Labels, NodeAffinity, Taint, Toleration};
use super::units::Offer;

/// A node has a label with this prefix in place of each taint that is left out because all pods with GPUs tolerate it.
pub(super) const TAINT_PREFIX: &str = "taint/";
/// Kubernetes has these PriorityClasses without any object.
const SYSTEM_CLASSES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];
/// The level of a scenario that stands for the hostname.
pub(super) const NODE_LEVEL: &str = "node";

#[derive(Clone, Default)]
pub(super) struct NodeFacts {
    pub labels: Rc<Labels>,
    pub taints: Vec<Taint>,
    pub offer: Offer,
}

#[derive(Clone)]
pub(super) struct LevelFacts {
    pub name: String,
    pub cuts_across: bool,
}

#[derive(Clone, Default)]
pub(super) struct FlavorFacts {
    pub labels: Labels,
    pub tolerations: Vec<Toleration>,
    /// The names of the levels of its Topology, if it has one.
    pub levels: Option<Vec<String>>,
}

#[derive(Default)]
pub(super) struct QueueFacts {
    pub flavors: Vec<String>,
    /// The resources that the queue has quotas of, by their names in the scenario.
    pub resources: BTreeSet<String>,
}

/// One of the rules by which Kueue charges a resource to others.
pub(super) struct Transformation {
    pub input: String,
    pub multiply_by: Option<String>,
    pub outputs: Amounts,
    pub replaces_input: bool,
}

/// How Kueue turns what a pod asks for into what it is charged.
#[derive(Default)]
pub(super) struct Charging {
    pub excluded_prefixes: Vec<String>,
    pub transformations: Vec<Transformation>,
    /// The name that quotas have for the devices of each class, by the resource name that those have here.
    pub device_names: BTreeMap<String, String>,
    /// Whether a job may ask for a resource that its queue does not cover.
    pub ignores_undeclared: bool,
}

impl Charging {
    /// Whether a request for a resource is charged to no quota of that name.
    pub fn ignores(&self, resource: &str) -> bool {
        self.excluded_prefixes.iter().any(|prefix| resource.starts_with(prefix))
            || self.transformations.iter().any(|rule| rule.replaces_input && rule.input == resource)
    }

    pub fn charge(&self, request: &Amounts) -> Amounts {
        let mut charge = Amounts::default();
        for (resource, amount) in request.iter() {
            if !self.ignores(resource) {
                charge.add(self.device_names.get(resource).map_or(resource, String::as_str), amount);
            }
            for rule in self.transformations.iter().filter(|rule| rule.input == resource) {
                let factor =
                    rule.multiply_by.as_ref().filter(|name| request.has(name)).map(|name| request.get(name));
                charge.add_times(&rule.outputs, amount * factor.unwrap_or(1.0));
            }
        }
        charge
    }
}

#[derive(Clone, Copy)]
pub(super) struct PriorityClass {
    pub value: i32,
    pub never_preempts: bool,
}

#[derive(Default)]
pub(super) struct Facts {
    /// Whether jobs get their ClusterQueues and priorities from today's objects, and not from their own records.
    pub is_resubmitted: bool,
    pub nodes: IndexMap<String, NodeFacts>,
    /// The labels that the scenario's node groups lack: for each key, the names of the nodes that have each value.
    pub nodes_by_label: BTreeMap<String, BTreeMap<String, Vec<String>>>,
    /// Every taint of a node or a flavor that the scenario has.
    pub taints: Vec<Taint>,
    /// The taints that have become labels under `TAINT_PREFIX`.
    pub gpu_taints: Vec<Taint>,
    /// The levels that stand for each label. Two Topologies may make different levels of one.
    pub levels: BTreeMap<String, Vec<LevelFacts>>,
    /// Kueue may have added these labels to the selector of a pod that it placed.
    pub placement_labels: BTreeSet<String>,
    pub flavors: IndexMap<String, FlavorFacts>,
    pub queues: IndexMap<String, QueueFacts>,
    /// The ClusterQueue of each `namespace/name`.
    pub local_queues: BTreeMap<String, String>,
    /// The tenant of each Queue of Volcano or KAI.
    pub other_queues: BTreeMap<String, String>,
    pub charging: Charging,
    pub workload_priorities: BTreeMap<String, i32>,
    pub priority_classes: BTreeMap<String, PriorityClass>,
    pub default_priority_class: Option<String>,
    /// The affinity that each profile of kube-scheduler adds to its pods.
    pub profiles: BTreeMap<String, NodeAffinity>,
    pub defaults: Defaults,
}

impl Facts {
    pub fn priority_class(&self, name: &str) -> Option<PriorityClass> {
        let system = || SYSTEM_CLASSES.into_iter().find(|(own, _)| *own == name);
        let system = || system().map(|(_, value)| PriorityClass { value, never_preempts: false });
        self.priority_classes.get(name).copied().or_else(system)
    }

    /// Returns the flavors of a ClusterQueue. Any other name has none.
    pub fn flavors_of(&self, queue: Option<&str>) -> impl Iterator<Item = &FlavorFacts> + Clone {
        let names =
            queue.and_then(|queue| self.queues.get(queue)).into_iter().flat_map(|queue| &queue.flavors);
        names.filter_map(|name| self.flavors.get(name))
    }

    /// Returns the name of the node that has this name, or else this hostname.
    pub fn node_name<'a>(&'a self, host: &'a str) -> &'a str {
        let by_hostname = || self.nodes_by_label.get(HOSTNAME_LABEL)?.get(host)?.first();
        if self.nodes.contains_key(host) { host } else { by_hostname().map_or(host, String::as_str) }
    }
}

impl FlavorFacts {
    pub fn selects(&self, node: &NodeFacts) -> bool {
        self.labels.iter().all(|(key, value)| node.labels.get(key) == Some(value))
    }

    /// Whether the flavor has a node: by its labels, and by tolerating only some values of one of the node's taints.
    pub fn has(&self, node: &NodeFacts) -> bool {
        let is_refused = |taint: &Taint| {
            self.tolerations.iter().any(|it| it.requirement.key == taint.key)
                && !taint.is_tolerated(&self.tolerations)
        };
        self.selects(node) && !node.taints.iter().any(|taint| taint.is_binding() && is_refused(taint))
    }
}
