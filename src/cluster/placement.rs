//! Which GPUs a job has.

use smallvec::SmallVec;

use super::node_set::{NodeId, NodeSet, nodes_in};
use super::shares::SharedGpu;

/// The same number of GPUs on each of some nodes of one word.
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

/// Which GPU of its node a share goes to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum GpuChoice {
    #[default]
    Fullest,
    Unused,
    Open(u64),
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

    pub(crate) fn meets(&self, nodes: &NodeSet) -> bool {
        self.parts.iter().any(|part| part.mask & nodes.word(part.word as usize) != 0)
    }

    pub(crate) fn node_set(&self) -> NodeSet {
        let mut nodes: Vec<_> = self.nodes().map(|(node, _)| node).collect();
        nodes.sort_unstable();
        nodes.into_iter().collect()
    }

    pub(crate) fn add(&mut self, word: usize, mask: u64, gpus: u32) {
        self.parts.push(Part { word: word as u32, gpus, mask });
    }

    /// Brings equal placements to equal parts, however they were put together. Returns false if a node appears twice.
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
