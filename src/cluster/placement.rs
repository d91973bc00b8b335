//! Which GPUs a job has. Nodes are stored as masks over *words* of 64 consecutive nodes.

use smallvec::SmallVec;

use super::node_set::{NodeId, NodeSet, nodes_in};
use crate::base::units::Gpus;

/// A piece of a placement: `gpus` GPUs on each node of `mask`, within one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub word: u32,
    pub gpus: u32,
    pub mask: u64,
}

impl Part {
    pub fn nodes(self) -> impl Iterator<Item = NodeId> {
        nodes_in(self.word as usize, self.mask)
    }
}

/// The nodes of one job, and how many GPUs it takes on each.
///
/// A policy gets one from [`Room::fill`](crate::Room::fill), or collects its own from pairs of a node and a number
/// of GPUs. A share of a GPU counts as 1 there.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub(crate) parts: SmallVec<[Part; 3]>,
    pub(crate) gpu: GpuChoice,
}

/// Which GPU of its node a job that asks for a share of a GPU goes to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum GpuChoice {
    /// The fullest GPU that still holds the share.
    #[default]
    Fullest,
    /// A wholly free GPU.
    Unused,
    /// The `SharedGpu` with this id.
    Open(u64),
}

/// A GPU on which at least one job has a share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SharedGpu {
    /// The id is unique over a whole run, and greater for a GPU whose sharing began later.
    pub(crate) id: u64,
    pub(crate) used: Gpus,
    /// A bit for each MIG memory slot that is in use.
    pub(crate) slots: u8,
}

impl SharedGpu {
    /// The share of the GPU that is free.
    pub fn free(&self) -> f64 {
        (Gpus::ONE - self.used).number()
    }
}

impl Placement {
    /// Puts a share of a GPU on this GPU of a node, or with `None` on a wholly free one. Any other placement of a
    /// share takes the fullest GPU that holds it.
    pub fn on_gpu(node: NodeId, gpu: Option<SharedGpu>) -> Self {
        Self {
            gpu: gpu.map_or(GpuChoice::Unused, |gpu| GpuChoice::Open(gpu.id)),
            ..Self::from_iter([(node, 1)])
        }
    }

    /// Each node with its number of GPUs, in no set order.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, u32)> {
        self.parts.iter().flat_map(|part| part.nodes().map(|node| (node, part.gpus)))
    }

    /// The GPUs on all nodes together.
    pub(crate) fn gpus(&self) -> u32 {
        self.parts
            .iter()
            .fold(0, |sum, part| sum.saturating_add(part.gpus.saturating_mul(part.mask.count_ones())))
    }

    /// Whether the placement uses any of these nodes.
    pub(crate) fn meets(&self, nodes: &NodeSet) -> bool {
        self.parts.iter().any(|part| part.mask & nodes.word(part.word as usize) != 0)
    }

    pub(crate) fn node_set(&self) -> NodeSet {
        NodeSet::from_words(self.parts.iter().map(|part| (part.word as usize, part.mask)).collect())
    }

    /// Adds `gpus` GPUs on each node of a mask.
    pub(crate) fn add(&mut self, word: usize, mask: u64, gpus: u32) {
        self.parts.push(Part { word: word as u32, gpus, mask });
    }

    /// Sorts and merges the parts, so that equal placements have equal parts. Returns false if a node appears twice.
    pub(crate) fn normalise(&mut self) -> bool {
        if self.parts.len() < 2 {
            return true;
        }
        self.parts.sort_unstable_by_key(|part| (part.word, part.gpus));
        let is_distinct = self.parts.chunk_by(|a, b| a.word == b.word).all(|parts| {
            parts
                .iter()
                .try_fold(0, |seen, part| (seen & part.mask == 0).then_some(seen | part.mask))
                .is_some()
        });
        self.parts.dedup_by(|later, kept| {
            let is_alike = (later.word, later.gpus) == (kept.word, kept.gpus);
            kept.mask |= if is_alike { later.mask } else { 0 };
            is_alike
        });
        is_distinct
    }
}

impl FromIterator<(NodeId, u32)> for Placement {
    fn from_iter<I: IntoIterator<Item = (NodeId, u32)>>(nodes: I) -> Self {
        let mut placement = Self::default();
        for (node, gpus) in nodes {
            placement.add(node.word(), node.bit(), gpus);
        }
        placement
    }
}

impl From<&[Part]> for Placement {
    fn from(parts: &[Part]) -> Self {
        Self { parts: parts.into(), ..Self::default() }
    }
}
