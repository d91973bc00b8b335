//! A request, compiled for one cluster.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smallvec::SmallVec;

use super::node_layout::NodeLayout;
use crate::base::error::Error;
use crate::base::units::Gpus;
use crate::cluster::{
    Cluster, Extent, FlavorId, Host, Level, NamedLevel, NodeId, NodeSet, PartitionId, Placement, Topology,
};

/// What a job asks of the cluster: all that decides where it fits. It is cheap to clone, and jobs that ask for the
/// same have equal needs.
#[derive(Clone)]
pub struct Need {
    pub(super) shape: Arc<Shape>,
    /// The CPUs and memory of the whole job.
    pub(super) host: Host,
}

/// A request without its CPUs and memory, which vary far more from job to job than the rest does.
#[derive(Clone)]
pub(super) struct Shape {
    /// Tells the shape from the others of a run.
    pub serial: usize,
    /// The GPUs that were asked for.
    pub gpus: Gpus,
    /// The least and the most GPUs that the job can count as. The two differ for part of a GPU, if nodes share their
    /// GPUs in different ways.
    pub least_charge: Gpus,
    pub most_charge: Gpus,
    /// How many wholly free GPUs the job is sure to need.
    pub whole_gpus: u32,
    /// How many wholly free nodes the job is sure to need.
    pub whole_nodes: u32,
    /// The highest load of the job's profile, or 0 if the cluster has no power or cooling domain.
    pub load: f64,
    /// See `Need::nodes`.
    pub nodes: u32,
    pub is_single_node: bool,
    /// The request's `gpu` key, as written.
    pub gpu_models: Option<Arc<str>>,
    /// The request's `partition` key, as written.
    pub partition_names: Option<Arc<str>>,
    /// The job takes nodes of any one of these. There is at least one.
    pub partitions: SmallVec<[PartitionId; 2]>,
    pub partition_nodes: Arc<NodeSet>,
    /// The nodes of the right partition, GPU model, labels and place.
    pub matching: Arc<NodeSet>,
    /// The part of `matching` in each of the request's flavors.
    pub by_flavor: Arc<[(FlavorId, NodeSet)]>,
    pub topology_request: TopologyRequest,
    /// The stores that hold the job's dataset.
    pub dataset_stores: Vec<usize>,
    /// The ways to split the job into pods. A single-node job has one layout, over all sites and GPU models.
    pub layouts: Vec<NodeLayout>,
    /// A single-node job's layout split by site and GPU model, as policies see it. Empty if `layouts` is split already.
    pub layouts_by_pool: Vec<NodeLayout>,
    /// The job's shape with all its tasks on one node, if the job prefers that.
    pub on_one_node: Option<Arc<Shape>>,
    pub within: Option<Level>,
    /// Whether `within` names the node, which is not a `Level`.
    pub is_within_node: bool,
    pub prefer: Option<Level>,
    /// Whether the job shares its nodes, or its domains of some level, with no other job.
    pub exclusive: Option<Extent>,
    /// The nodes that are already exclusive to the job, if this is the shape of a resize request.
    pub own_exclusive_nodes: Option<NodeSet>,
    /// How the request's keys contradict each other. Such a shape has no layouts.
    pub contradiction: Option<Error>,
}

/// The levels that a request names, as Kueue's topology-aware scheduling takes them.
#[derive(Clone, Copy)]
pub(crate) struct TopologyRequest {
    pub required: Option<NamedLevel>,
    pub preferred: Option<NamedLevel>,
    /// The size of a segment, and its level.
    pub slice: Option<(u32, NamedLevel)>,
    /// How many tasks make one pod of a layout. It is above 1 for tasks that must share a node.
    pub tasks_per_pod: u32,
}

/// Constraints that a policy adds to a request. A job keeps any of its own that are tighter.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Tightening {
    pub(super) within: Option<Level>,
    pub(super) span: Option<(Level, u32)>,
    pub(super) segment_within: Option<Level>,
}

impl Tightening {
    /// Requires all the job's nodes to lie in one domain of this level.
    pub fn within(self, level: Level) -> Self {
        Self { within: Some(level), ..self }
    }

    /// Requires each of the job's segments, if it has any, to lie in one domain of this level.
    pub fn segment_within(self, level: Level) -> Self {
        Self { segment_within: Some(level), ..self }
    }

    /// Lets the job touch at most `most` domains of this level. A job has only one span, so this has no effect if the
    /// job's own span is of another level, or if its segments are wider than this level.
    pub fn span(self, level: Level, most: u32) -> Self {
        Self { span: Some((level, most.max(1))), ..self }
    }
}

impl Need {
    /// GPUs in total. A number below 1 is part of one GPU.
    pub fn gpus(&self) -> f64 {
        self.shape.gpus.number()
    }

    /// CPUs in total; 0 if no node limits them.
    pub fn cpus(&self) -> f64 {
        self.host.cpu_count()
    }

    /// Bytes of memory in total; 0 if no node limits it.
    pub fn memory(&self) -> f64 {
        self.host.bytes()
    }

    /// How many nodes the job takes; for tasks, how few they could fill. Where that depends on the kind of node, this
    /// is the greatest such number.
    pub fn nodes(&self) -> u32 {
        self.shape.nodes
    }

    /// The request's `gpu` key, as written.
    pub fn models(&self) -> Option<&str> {
        self.shape.gpu_models.as_deref()
    }

    /// The partitions that the request names, in its own order.
    pub fn partition_names(&self) -> impl Iterator<Item = &str> {
        self.shape.partition_names.iter().flat_map(|names| names.split(',')).map(str::trim)
    }

    /// Whether a node has the job's partition, GPU model, labels and place, and reaches the job's dataset.
    pub fn matches(&self, node: NodeId) -> bool {
        self.shape.matching.contains(node)
    }

    /// The level of which one domain must hold the whole job.
    pub fn within(&self) -> Option<Level> {
        self.shape.within
    }

    /// The level of which one domain should hold the whole job, if possible.
    pub fn prefer(&self) -> Option<Level> {
        self.shape.prefer
    }

    /// How many nodes or tasks make a segment, and the level of which one domain must hold each segment.
    pub fn segment(&self) -> Option<(u32, Level)> {
        self.shape.layouts.first()?.segment.map(|segment| (segment.pods, segment.level))
    }

    /// Whether all of a placement's nodes match the need.
    pub(crate) fn matches_all(&self, placement: &Placement) -> bool {
        placement.nodes().all(|(node, _)| self.matches(node))
    }

    /// Whether a placement keeps to the need's `within`.
    pub(crate) fn is_kept_within(&self, placement: &Placement, topology: &Topology) -> bool {
        let homes = placement.parts.iter().flat_map(|part| topology.split(part.word as usize, part.mask));
        let mut domains = homes.filter_map(|(home, _)| Some(topology.ancestor(home, self.shape.within?)));
        let is_inside = domains.next().is_none_or(|first| domains.all(|other| other == first));
        let is_split = self.shape.is_within_node && placement.nodes().nth(1).is_some();
        is_inside && !is_split
    }

    /// The need without its CPUs and memory, if it has any.
    pub(crate) fn of_gpus_alone(&self) -> Option<Self> {
        (self.host != Host::default()).then(|| Self { shape: self.shape.clone(), host: Host::default() })
    }

    /// The need with all its tasks on one node, if it prefers that.
    pub(crate) fn on_one_node(&self) -> Option<Self> {
        self.shape.on_one_node.clone().map(|shape| Self { shape, host: self.host })
    }

    /// The fewest GPUs that the job can count as.
    pub(crate) fn least(&self) -> Gpus {
        self.shape.least_charge
    }

    /// The most GPUs that the job can count as, which a quota must have room for.
    pub(crate) fn most(&self) -> Gpus {
        self.shape.most_charge
    }

    /// A number that needs have in common if they differ only in CPUs and memory.
    pub(crate) fn shape_number(&self) -> usize {
        self.shape.serial
    }

    /// How many nodes match the need.
    pub(crate) fn choices(&self) -> usize {
        self.shape.matching.len()
    }

    /// The stores that hold the job's dataset.
    pub(crate) fn dataset_stores(&self) -> &[usize] {
        &self.shape.dataset_stores
    }

    /// The job's highest load, as a share of the range from idle to TDP.
    pub(crate) fn load(&self) -> f64 {
        self.shape.load
    }

    /// How many wholly free GPUs the job is sure to need.
    pub(crate) fn whole(&self) -> u32 {
        self.shape.whole_gpus
    }

    /// Whether the job asks for part of one GPU.
    pub(crate) fn is_share(&self) -> bool {
        self.shape.layouts.first().is_some_and(|layout| layout.gpu_shares.is_some())
    }

    /// The job's first partition, in whose queue it waits.
    pub(crate) fn partition(&self) -> PartitionId {
        self.shape.partitions[0]
    }

    pub(crate) fn partitions(&self) -> &[PartitionId] {
        &self.shape.partitions
    }

    pub(crate) fn partition_nodes(&self) -> &NodeSet {
        &self.shape.partition_nodes
    }

    /// The nodes of the job's partitions that have its GPU model, labels and place.
    pub(crate) fn matching_nodes(&self) -> &NodeSet {
        &self.shape.matching
    }

    /// The request's flavors, each with the nodes that match the request in it.
    pub(crate) fn by_flavor(&self) -> &[(FlavorId, NodeSet)] {
        &self.shape.by_flavor
    }

    pub(crate) fn topology_request(&self) -> TopologyRequest {
        self.shape.topology_request
    }

    /// How many pods the job has: its tasks, or else its nodes.
    pub(crate) fn pods(&self) -> u32 {
        let pods = self.shape.layouts.iter().map(NodeLayout::pods).min().unwrap_or(0);
        pods * self.shape.topology_request.tasks_per_pod
    }

    /// Whether the job's pods are all alike, and each may go to any matching node that has room for it.
    pub(crate) fn has_independent_pods(&self) -> bool {
        let is_plain = |it: &NodeLayout| it.segment.is_none() && it.span.is_none() && it.small.count == 0;
        self.shape.layouts.iter().all(is_plain)
            && (self.shape.is_single_node
                || (self.shape.topology_request.required.is_none() && self.exclusive().is_none()))
    }

    /// Whether the job takes one node, and asks nothing of the nodes around it.
    pub(crate) fn is_one_pod(&self) -> bool {
        self.shape.is_single_node && self.exclusive().is_none()
    }

    /// Whether the job could hold nodes for some of its pods, and wait for the others.
    pub(crate) fn can_be_half_started(&self) -> bool {
        !self.shape.is_single_node && self.has_independent_pods()
    }

    /// The GPUs, and the CPUs and memory, that the job takes on each node if it is spread evenly over `nodes()`.
    pub(crate) fn share_of_a_node(&self) -> (Gpus, Host) {
        let nodes = self.nodes().max(1);
        let gpus = if self.is_share() { self.least() } else { Gpus::whole(self.whole().div_ceil(nodes)) };
        (gpus, self.host.split(nodes))
    }

    /// Whether any `nodes()` matching nodes that have room for `share_of_a_node` will do for the job.
    pub(crate) fn takes_any_nodes(&self) -> bool {
        let is_plain = |layout: &NodeLayout| {
            layout.segment.is_none()
                && layout.span.is_none()
                && layout.pool.len() == self.shape.matching.len()
        };
        self.confinement().is_none() && matches!(&self.shape.layouts[..], [layout] if is_plain(layout))
    }

    pub(crate) fn exclusive(&self) -> Option<Extent> {
        self.shape.exclusive
    }

    /// An identity that needs have in common if they match the same nodes. `None` if the need matches every node.
    pub(crate) fn pool(&self, cluster: &Cluster) -> Option<*const NodeSet> {
        (self.shape.matching.len() < cluster.nodes.len()).then_some(Arc::as_ptr(&self.shape.matching))
    }

    /// The level whose domains have to be searched one by one: `within`, unless the job has a single node, which always
    /// lies inside its domain.
    pub(crate) fn confinement(&self) -> Option<Level> {
        if self.shape.is_single_node { None } else { self.shape.within }
    }

    /// Whether the job could take CPUs or memory on a node, and none of that node's GPUs.
    pub(crate) fn may_take_no_gpu(&self) -> bool {
        self.shape.layouts.iter().any(|layout| layout.smallest_pods().gpus == 0)
    }

    /// The CPUs and memory that the job's nodes are sure to have between them, whichever nodes it gets. `None` unless
    /// the job takes only whole nodes.
    pub(super) fn guaranteed_host(&self, cluster: &Cluster) -> Option<Host> {
        let mut guaranteed = Host { cpus: Host::UNLIMITED, memory: Host::UNLIMITED };
        for layout in &self.shape.layouts {
            let nodes = layout.whole_nodes();
            if nodes != layout.pods() {
                return None;
            }
            let groups = cluster.nodes.groups.iter().filter(|group| {
                group.gpus == layout.large.gpus
                    && group.nodes.clone().any(|node| layout.large.nodes.contains(NodeId::new(node)))
            });
            for Host { cpus, memory } in groups.map(|group| group.host) {
                guaranteed.cpus = guaranteed.cpus.min(cpus.saturating_mul(nodes.into()));
                guaranteed.memory = guaranteed.memory.min(memory.saturating_mul(nodes.into()));
            }
        }
        Some(guaranteed)
    }

    /// Whether the job asks, on any node that it could get, for no greater part of the CPUs and memory than of the GPUs.
    pub(super) fn is_within_its_part(&self, cluster: &Cluster) -> bool {
        self.shape.layouts.iter().all(|layout| {
            let (pod, pods) = (self.host.split(layout.pods()), layout.smallest_pods());
            let pod_gpus = if layout.gpu_shares.is_some() { 0 } else { pods.gpus };
            cluster.nodes.groups.iter().all(|group| {
                let is_within = |wanted: u64, has: u64| {
                    has == Host::UNLIMITED
                        || u128::from(wanted) * u128::from(group.gpus)
                            <= u128::from(has) * u128::from(pod_gpus)
                };
                (is_within(pod.cpus, group.host.cpus) && is_within(pod.memory, group.host.memory))
                    || !group.nodes.clone().any(|node| pods.nodes.contains(NodeId::new(node)))
            })
        })
    }

    /// Whether any free GPUs will do for the job, so that counting them is enough.
    pub(crate) fn takes_any_gpus(&self) -> bool {
        let is_unconstrained = |layout: &NodeLayout| {
            let has_no_shape =
                layout.gpu_shares.is_none() && layout.segment.is_none() && layout.span.is_none();
            has_no_shape
                && layout.large.gpus == 1
                && layout.large.covers_cluster
                && (layout.stacks_pods || layout.large.takes_whole_node || layout.pods() == 1)
        };
        self.host == Host::default()
            && self.confinement().is_none()
            && self.exclusive().is_none()
            && matches!(&self.shape.layouts[..], [layout] if is_unconstrained(layout))
    }
}

impl PartialEq for Need {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shape, &other.shape) && self.host == other.host
    }
}

impl Eq for Need {}

/// The hash uses no address, so a table of needs is laid out alike in every run.
impl Hash for Need {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.shape.serial, self.host).hash(state);
    }
}
