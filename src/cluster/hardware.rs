//! The cluster as a placement policy sees it: all that stays the same throughout a run.

use super::{Cluster, DomainId, Host, Level, NodeId, PartitionId, nodes_in};

/// The nodes, and the tree of network domains over them.
///
/// Every node has a domain at every level. Where a level leaves nodes out, they share a domain without a name, in
/// which no job's `within` is met. The top level has one domain, the whole cluster.
#[derive(Clone, Copy)]
pub struct Hardware<'a>(pub(crate) &'a Cluster);

impl<'a> Hardware<'a> {
    /// All nodes, in file order. Their indices count from 0.
    pub fn nodes(self) -> impl ExactSizeIterator<Item = NodeId> + use<> {
        (0..self.0.nodes.len()).map(NodeId::new)
    }

    /// A node's name in the scenario.
    pub fn name(self, node: NodeId) -> &'a str {
        self.0.nodes.name(node)
    }

    /// The index of a node's `[nodes]` table. The nodes of one table have equal hardware and labels.
    pub fn group(self, node: NodeId) -> usize {
        self.0.topology.group(node)
    }

    /// The names of the GPU models that nodes have.
    pub fn models(self) -> impl ExactSizeIterator<Item = &'a str> + use<'a> {
        self.0.nodes.gpu_models.iter().map(|model| model.name.as_str())
    }

    /// The name of a node's GPU model, if it has one.
    pub fn model(self, node: NodeId) -> Option<&'a str> {
        self.0.nodes.groups[self.group(node)].gpu_model.map(|index| &*self.0.nodes.gpu_models[index].name)
    }

    /// Whether a node's GPU model goes by this name, as a job's `gpu` would give it.
    pub fn has_model(self, node: NodeId, name: &str) -> bool {
        let nodes = &self.0.nodes;
        nodes.groups[self.group(node)]
            .gpu_model
            .is_some_and(|index| nodes.is_called(&nodes.gpu_models[index], name))
    }

    /// All of a node's GPUs.
    pub fn gpus(self, node: NodeId) -> u32 {
        self.0.topology.gpus(node)
    }

    /// All of a node's CPUs; infinite if it has no limit.
    pub fn cpus(self, node: NodeId) -> f64 {
        self.host(node).cpu_count()
    }

    /// All of a node's memory in bytes; infinite if it has no limit.
    pub fn memory(self, node: NodeId) -> f64 {
        self.host(node).bytes()
    }

    /// A node's `weight`. Slurm takes the nodes of lowest weight first.
    pub fn weight(self, node: NodeId) -> u64 {
        self.0.nodes.groups[self.group(node)].weight
    }

    /// The names of the declared partitions.
    pub fn partitions(self) -> impl Iterator<Item = &'a str> + use<'a> {
        (1..self.0.partitions.len()).map(|index| self.0.partitions.name(PartitionId::new(index)))
    }

    /// The declared levels from the lowest up, without the top.
    pub fn levels(self) -> impl DoubleEndedIterator<Item = Level> + ExactSizeIterator + use<> {
        (0..self.top().index()).map(Level::new)
    }

    /// The level of the whole cluster.
    pub fn top(self) -> Level {
        self.0.topology.top()
    }

    /// The domains of all levels. Their indices count from 0, which is the whole cluster.
    pub fn all_domains(self) -> impl ExactSizeIterator<Item = DomainId> + use<> {
        (0..self.0.topology.domains().len()).map(DomainId::new)
    }

    /// The domains of a level, in file order.
    pub fn domains(self, level: Level) -> impl Iterator<Item = DomainId> + use<> {
        self.0.topology.domains_of(level)
    }

    /// A domain's name in the scenario, if it has one.
    pub fn domain_name(self, domain: DomainId) -> Option<&'a str> {
        self.0.topology.domain(domain).name.as_deref()
    }

    /// A domain's level.
    pub fn level(self, domain: DomainId) -> Level {
        self.0.topology.domain(domain).level
    }

    /// The enclosing domain of the next level up. The whole cluster is its own parent.
    pub fn parent(self, domain: DomainId) -> DomainId {
        self.0.topology.domain(domain).parent
    }

    /// The domains of the next level down, in file order. The lowest level has none.
    pub fn children(self, domain: DomainId) -> &'a [DomainId] {
        &self.0.topology.domain(domain).children
    }

    /// The domains of `level` that lie in `domain`, or `domain` itself if it is not above `level`.
    pub fn descendants(self, domain: DomainId, level: Level) -> Vec<DomainId> {
        self.0.topology.descendants(domain, level)
    }

    /// A domain's nodes, in file order.
    pub fn members(self, domain: DomainId) -> impl Iterator<Item = NodeId> + use<'a> {
        self.0.topology.domain(domain).words.iter().flat_map(|&(word, mask)| nodes_in(word, mask))
    }

    /// The domain of a level that a node is in.
    pub fn domain_of(self, node: NodeId, level: Level) -> DomainId {
        self.0.topology.ancestor(self.0.topology.home(node), level)
    }

    fn host(self, node: NodeId) -> Host {
        self.0.nodes.groups[self.group(node)].host
    }
}
