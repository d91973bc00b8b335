//! Partitions: sets of nodes that may overlap, each with a queue of its own.

use std::sync::Arc;

use itertools::Itertools;
use smallvec::{SmallVec, smallvec};

use super::domains::TableDomains;
use super::node_set::NodeSet;
use super::nodes::Nodes;
use crate::base::error::{Error, Result};
use crate::base::index::index_type;
use crate::base::limits;
use crate::base::wording::{quoted, suggestion};

index_type! {
    /// A declared partition, or `NONE`.
    pub(crate) struct PartitionId;
}

impl PartitionId {
    /// The partition of the jobs that name none. It has every node.
    pub const NONE: Self = Self::new(0);
}

/// The names and nodes of all partitions, indexed by `PartitionId`.
pub(crate) struct Partitions {
    names: Vec<String>,
    nodes: Vec<Arc<NodeSet>>,
    /// A square matrix, row by row: whether two partitions have a node in common.
    overlaps: Vec<bool>,
    overlapping: Vec<Vec<PartitionId>>,
}

impl Partitions {
    pub(super) fn new(tables: &[TableDomains], nodes: &Nodes) -> Result<Self> {
        let declared = || tables.iter().flat_map(|table| &table.domains);
        limits::PARTITIONS.check(declared().count() as u64).map_err(|error| error.under(&["partition"]))?;
        let names =
            std::iter::once(String::new()).chain(declared().map(|domain| domain.name.clone())).collect();
        let sets = declared().map(|domain| domain.nodes.iter().copied().collect());
        let nodes: Vec<NodeSet> = std::iter::once(nodes.all().collect()).chain(sets).collect();
        let overlaps = Vec::from_iter(nodes.iter().flat_map(|a| nodes.iter().map(|b| a.meets(b))));
        let overlapping = overlaps.chunks(nodes.len()).enumerate().map(|(own, row)| {
            (0..row.len()).filter(|&other| other == own || row[other]).map(PartitionId::new).collect()
        });
        let overlapping = overlapping.collect();
        Ok(Self { names, nodes: nodes.into_iter().map(Arc::new).collect(), overlaps, overlapping })
    }

    /// The number of partitions, including `PartitionId::NONE`.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Looks up the partition that a job asks for.
    pub fn named(&self, name: Option<&str>) -> Result<PartitionId> {
        let Some(name) = name else { return Ok(PartitionId::NONE) };
        self.names.iter().position(|known| known == name).map(PartitionId::new).ok_or_else(|| {
            let help = match self.names[1..].iter().map(String::as_str).collect::<Vec<_>>() {
                known if known.is_empty() => {
                    format!("declare it, as in [partition.{name}] with nodes = \"gb[1-18]\"")
                }
                known => suggestion(name, "partitions", &known),
            };
            Error::new(format!("no partition is called {}", quoted(name))).help(help)
        })
    }

    /// Looks up the partitions that a job asks for, with commas between them. There is at least one.
    pub fn listed(&self, names: Option<&str>) -> Result<SmallVec<[PartitionId; 2]>> {
        let Some(names) = names else { return Ok(smallvec![PartitionId::NONE]) };
        names.split(',').map(str::trim).unique().map(|name| self.named(Some(name))).collect()
    }

    /// The nodes that are in any of these partitions.
    pub fn nodes_of_any(&self, partitions: &[PartitionId]) -> Arc<NodeSet> {
        if let [only] = partitions {
            return self.nodes(*only).clone();
        }
        let sets = partitions.iter().map(|&partition| self.nodes(partition));
        Arc::new(NodeSet::from_words(
            sets.flat_map(|set| set.words().map(|word| (word, set.word(word)))).collect(),
        ))
    }

    pub fn name(&self, partition: PartitionId) -> &str {
        &self.names[partition.index()]
    }

    pub fn nodes(&self, partition: PartitionId) -> &Arc<NodeSet> {
        &self.nodes[partition.index()]
    }

    /// A partition and all that have a node in common with it, in order.
    pub fn overlapping(&self, partition: PartitionId) -> &[PartitionId] {
        &self.overlapping[partition.index()]
    }

    /// Whether two partitions have a node in common.
    pub fn overlap(&self, a: PartitionId, b: PartitionId) -> bool {
        self.overlaps[a.index() * self.len() + b.index()]
    }
}
