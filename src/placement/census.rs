//! What both of Slurm's topology plugins count.

use crate::{DomainId, Hardware, NodeId, Offer, Room};

/// The *eligible* nodes of a room: those with room for the job's share of one node.
pub(super) struct Census<'a> {
    pub room: Room<'a>,
    /// The domains of the lowest level that have any, each with those that are left, in node order.
    pub leaves: Vec<(DomainId, Vec<NodeId>)>,
    /// By domain.
    pub counts: Vec<u32>,
}

impl<'a> Census<'a> {
    /// `None` if the job is not simply so many nodes, or cannot have that many.
    ///
    /// Slurm ranks a node with more free GPUs first, so a job on one node sees only the emptiest.
    pub fn new(offer: &Offer<'a>, room: Room<'a>) -> Option<Self> {
        let hardware = offer.hardware();
        let mut nodes: Vec<_> = room.nodes().filter(|&node| room.pods_on(node) > 0).collect();
        if room.pods() == 1 && offer.need().gpus() > 0.0 {
            let most = nodes.iter().map(|&node| offer.free_gpus(node)).max()?;
            nodes.retain(|&node| offer.free_gpus(node) == most);
        }
        if offer.need().nodes() < room.pods() || nodes.len() < room.pods() as usize {
            return None;
        }
        let leaf = |node| hardware.domain_of(node, hardware.levels().next().unwrap_or(hardware.top()));
        nodes.sort_by_key(|&node| leaf(node));
        let leaves = nodes
            .chunk_by(|&a, &b| leaf(a) == leaf(b))
            .map(|nodes| (leaf(nodes[0]), nodes.to_vec()))
            .collect();
        let mut census = Self { room, leaves, counts: vec![0; hardware.all_domains().len()] };
        for (leaf, nodes) in &census.leaves {
            upwards(hardware, *leaf).for_each(|domain| census.counts[domain.index()] += nodes.len() as u32);
        }
        Some(census)
    }

    /// Takes up to so many nodes from one of `leaves`.
    pub fn take(&mut self, hardware: Hardware<'_>, leaf: usize, most: u32) -> Vec<NodeId> {
        let (domain, nodes) = &mut self.leaves[leaf];
        let taken: Vec<_> = nodes.drain(..nodes.len().min(most as usize)).collect();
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
