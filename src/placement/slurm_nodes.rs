//! Finds and counts the nodes that a job could use, as all of Slurm's placements do.

use std::cmp::Reverse;
use std::ops::Range;

use itertools::Itertools;
use serde::Deserialize;

use crate::{DomainId, Error, Hardware, Need, NodeId, Offer, Placement, Room};

/// An option that holds for all partitions, for none, or for those that it lists.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "true, false or a list of partitions")]
pub(super) enum PartitionChoice {
    All(bool),
    Only(Vec<String>),
}

impl Default for PartitionChoice {
    fn default() -> Self {
        Self::All(false)
    }
}

impl PartitionChoice {
    /// Fails if the option of this name lists a partition that the cluster lacks.
    pub fn check(&self, option: &str, hardware: Hardware<'_>) -> Result<(), Error> {
        let Self::Only(names) = self else { return Ok(()) };
        match names.iter().find(|name| hardware.partitions().all(|known| known != *name)) {
            Some(name) => {
                Err(Error::new(format!("{option} lists the partition {name:?}, which is not declared")))
            }
            None => Ok(()),
        }
    }

    /// A job that lists several partitions goes by its first.
    pub fn includes(&self, need: &Need) -> bool {
        match self {
            Self::All(all) => *all,
            Self::Only(names) => {
                need.partition_names().next().is_some_and(|first| names.iter().any(|name| name == first))
            }
        }
    }
}

/// The *eligible* nodes of a room, in file order: those with room for the job's share of one node. `None` if the job's
/// tasks may share nodes.
pub(super) fn eligible(offer: &Offer<'_>, room: &Room<'_>) -> Option<Vec<NodeId>> {
    (offer.need().nodes() >= room.pods()).then(|| room.nodes_for_largest_pods())
}

/// The eligible nodes up to each weight that leaves enough of them, the lowest weight first. Slurm takes a heavier node
/// only if the job cannot do without it.
pub(super) fn eligible_by_weight(offer: &Offer<'_>, room: &Room<'_>) -> Vec<(u64, Vec<NodeId>)> {
    let (hardware, nodes) = (offer.hardware(), eligible(offer, room).unwrap_or_default());
    let weights = nodes.iter().map(|&node| hardware.weight(node));
    if let Ok(weight) = weights.clone().all_equal_value() {
        return Vec::from_iter((nodes.len() >= room.pods() as usize).then_some((weight, nodes)));
    }
    let weights = weights.dedup().sorted().dedup();
    let up_to =
        |most| (most, Vec::from_iter(nodes.iter().copied().filter(|&node| hardware.weight(node) <= most)));
    weights.map(up_to).filter(|(_, nodes)| nodes.len() >= room.pods() as usize).collect()
}

/// Slurm's `LLN`: of the lowest weight, the nodes with the most free CPUs. Free GPUs stand in where CPUs have no limit.
pub(super) fn least_loaded(offer: &Offer<'_>, room: &Room<'_>) -> Placement {
    room.fill_by_key(|node| {
        let free = Some(offer.free_cpus(node))
            .filter(|cpus| cpus.is_finite())
            .unwrap_or(offer.free_gpus(node).into());
        (offer.hardware().weight(node), Reverse(free as u64))
    })
}

/// A room's eligible nodes that have not been taken yet, counted by domain.
pub(super) struct EligibleNodes<'a> {
    pub room: Room<'a>,
    /// Sorted by leaf, then by weight, and then in file order.
    nodes: Vec<NodeId>,
    pub leaves: Vec<Leaf>,
    /// How many nodes are left, indexed by domain.
    pub counts: Vec<u32>,
}

/// A domain of the lowest level that had eligible nodes.
pub(super) struct Leaf {
    pub domain: DomainId,
    /// The leaf's part of `EligibleNodes::nodes` that has not been taken.
    pub left: Range<usize>,
}

impl<'a> EligibleNodes<'a> {
    pub fn new(hardware: Hardware<'_>, room: Room<'a>, mut nodes: Vec<NodeId>) -> Self {
        let lowest = hardware.levels().next().unwrap_or(hardware.top());
        let key = |&node| (hardware.domain_of(node, lowest), hardware.weight(node), node);
        let mut keys = Vec::from_iter(nodes.iter().map(key));
        if !keys.is_sorted() {
            keys.sort_unstable();
            nodes = keys.iter().map(|&(.., node)| node).collect();
        }
        let mut leaves = Vec::new();
        let mut counts = vec![0; hardware.all_domains().len()];
        let mut start = 0;
        for members in keys.chunk_by(|(a, ..), (b, ..)| a == b) {
            let (domain, ..) = members[0];
            for ancestor in upwards(hardware, domain) {
                counts[ancestor.index()] += members.len() as u32;
            }
            leaves.push(Leaf { domain, left: start..start + members.len() });
            start += members.len();
        }
        Self { room, nodes, leaves, counts }
    }

    /// Takes up to `most` nodes from the leaf with this index.
    pub fn take(&mut self, hardware: Hardware<'_>, leaf: usize, most: u32) -> &[NodeId] {
        let Leaf { domain, left } = &mut self.leaves[leaf];
        let taken = &self.nodes[left.start..][..left.len().min(most as usize)];
        left.start += taken.len();
        for ancestor in upwards(hardware, *domain) {
            self.counts[ancestor.index()] -= taken.len() as u32;
        }
        taken
    }
}

/// A domain and its ancestors, the cluster included.
pub(super) fn upwards(hardware: Hardware<'_>, domain: DomainId) -> impl Iterator<Item = DomainId> {
    std::iter::successors(Some(domain), move |&domain| {
        (hardware.level(domain) < hardware.top()).then(|| hardware.parent(domain))
    })
}
