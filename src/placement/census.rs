//! What both of Slurm's topology plugins count.

use std::ops::Range;

use crate::{DomainId, Hardware, NodeId, Offer, Peers, Room};

/// The *eligible* nodes of a room: those with room for the job's share of one node.
///
/// Slurm ranks a node with more free GPUs first, so a job on one node sees only the emptiest. `None` if the job is not
/// simply so many nodes, or cannot have that many.
pub(super) fn eligible(offer: &Offer<'_>, room: &Room<'_>) -> Option<Vec<NodeId>> {
    let mut sets = room.peers();
    sets.retain(|peers| room.pods_on(peers.first()) > 0);
    if room.pods() == 1 && offer.need().gpus() > 0.0 {
        let most = sets.iter().map(|peers| offer.free_gpus(peers.first())).max()?;
        sets.retain(|peers| offer.free_gpus(peers.first()) == most);
    }
    let mut nodes = Vec::with_capacity(sets.iter().map(Peers::count).sum::<u32>() as usize);
    sets.iter().flat_map(Peers::nodes).for_each(|node| nodes.push(node));
    (offer.need().nodes() >= room.pods() && nodes.len() >= room.pods() as usize).then_some(nodes)
}

/// Where a room's eligible nodes are.
pub(super) struct Census<'a> {
    pub room: Room<'a>,
    /// By leaf, and then in file order.
    nodes: Vec<NodeId>,
    /// The domains of the lowest level that have any, each with the part of `nodes` that is left of it.
    pub leaves: Vec<(DomainId, Range<usize>)>,
    /// By domain.
    pub counts: Vec<u32>,
}

impl<'a> Census<'a> {
    pub fn new(hardware: Hardware<'_>, room: Room<'a>, mut nodes: Vec<NodeId>) -> Self {
        let lowest = hardware.levels().next().unwrap_or(hardware.top());
        let leaf = |node| hardware.domain_of(node, lowest);
        nodes.sort_by_key(|&node| (leaf(node), node));
        let (mut leaves, mut counts, mut end) = (Vec::new(), vec![0; hardware.all_domains().len()], 0);
        for own in nodes.chunk_by(|&a, &b| leaf(a) == leaf(b)) {
            upwards(hardware, leaf(own[0])).for_each(|domain| counts[domain.index()] += own.len() as u32);
            leaves.push((leaf(own[0]), end..end + own.len()));
            end += own.len();
        }
        Self { room, nodes, leaves, counts }
    }

    /// Takes up to so many nodes from one of `leaves`.
    pub fn take(&mut self, hardware: Hardware<'_>, leaf: usize, most: u32) -> &[NodeId] {
        let (domain, left) = &mut self.leaves[leaf];
        let taken = &self.nodes[left.start..][..left.len().min(most as usize)];
        left.start += taken.len();
        upwards(hardware, *domain).for_each(|domain| self.counts[domain.index()] -= taken.len() as u32);
        taken
    }
}

/// A domain and its ancestors, the cluster included.
pub(super) fn upwards(hardware: Hardware<'_>, domain: DomainId) -> impl Iterator<Item = DomainId> {
    std::iter::successors(Some(domain), move |&domain| {
        (hardware.level(domain) < hardware.top()).then(|| hardware.parent(domain))
    })
}
