//! Every level that a job can name: the node, the nested levels of the network, and the levels that cut across those.

use super::domains::TableDomains;
use super::levels::domain_of_each_node;
use super::node_set::{NodeId, NodeSet};
use super::nodes::Nodes;
use super::topology::{Level, Topology};

/// What `within`, `prefer` and Kueue's topologies refer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum NamedLevel {
    Node,
    Nested(Level),
    /// A level with `nested = false`, by its place among those.
    Crossing(usize),
}

/// A level that is no part of the tree of domains.
struct CrossingLevel {
    table: TableDomains,
    /// Indexed by node.
    domain_of: Vec<Option<u32>>,
}

/// The names of all levels, and the domains of those that are not nested.
pub(crate) struct NamedLevels {
    /// The lowest first.
    pub nested: Vec<String>,
    crossing: Vec<CrossingLevel>,
}

impl NamedLevels {
    pub(super) fn new(nested: Vec<TableDomains>, crossing: Vec<TableDomains>, nodes: &Nodes) -> Self {
        let index = |table| CrossingLevel { domain_of: domain_of_each_node(&table, nodes), table };
        Self {
            nested: nested.into_iter().map(|table| table.name).collect(),
            crossing: crossing.into_iter().map(index).collect(),
        }
    }

    pub fn find(&self, name: &str) -> Option<NamedLevel> {
        let nested = self.nested.iter().position(|level| level == name).map(Level::new);
        let crossing = || self.crossing.iter().position(|level| level.table.name == name);
        let node = (name == "node").then_some(NamedLevel::Node);
        nested.map(NamedLevel::Nested).or_else(|| crossing().map(NamedLevel::Crossing)).or(node)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        let declared = self.nested.iter().chain(self.crossing.iter().map(|level| &level.table.name));
        std::iter::once("node").chain(declared.map(String::as_str))
    }

    /// A number that the nodes of one domain have in common, or `None` if the level leaves the node out.
    pub fn domain_of(&self, level: NamedLevel, node: NodeId, topology: &Topology) -> Option<usize> {
        match level {
            NamedLevel::Node => Some(node.index()),
            NamedLevel::Nested(level) => {
                let domain = topology.ancestor(topology.home(node), level);
                (!topology.domain(domain).is_filler).then_some(domain.index())
            }
            NamedLevel::Crossing(level) => self.crossing[level].domain_of[node.index()].map(|it| it as usize),
        }
    }

    /// The name of a node's domain. It is empty for the level of the node itself, and if the level leaves the node out.
    pub fn domain_name<'a>(&'a self, level: NamedLevel, node: NodeId, topology: &'a Topology) -> &'a str {
        match (level, self.domain_of(level, node, topology)) {
            (NamedLevel::Nested(_), Some(domain)) => topology.domains()[domain].name.as_deref().unwrap_or(""),
            (NamedLevel::Crossing(level), Some(domain)) => &self.crossing[level].table.domains[domain].name,
            _ => "",
        }
    }

    /// Sorts some nodes into the domains of a level, in file order. Nodes that the level leaves out are dropped.
    pub fn split(&self, level: NamedLevel, nodes: &NodeSet, topology: &Topology) -> Vec<NodeSet> {
        let mut domains = std::collections::BTreeMap::<_, NodeSet>::new();
        for node in nodes.iter() {
            if let Some(domain) = self.domain_of(level, node, topology) {
                domains.entry(domain).or_default().push(node);
            }
        }
        domains.into_values().collect()
    }
}
