//! `kueue`: Kueue's topology-aware scheduling (TAS). `within` is Kueue's required level, `prefer` is its preferred
//! level, and a segment is a slice. As in Kueue, the node is the lowest level of the topology.

use std::cmp::Reverse;

use super::pack::Pack;
use super::tas::{Algorithm, Slicing, TasDomain, Tightness, descend, tightest_or_all};
use crate::{DomainId, Hardware, NodeId, Offer, Peers, Placement, Policy, PolicyContext, Room};

#[derive(Clone)]
pub(super) struct Kueue {
    /// Each node's rank when the paths of names from the top are compared as strings. Kueue breaks ties in this order.
    node_ranks: Vec<usize>,
    /// Each domain's rank in the same order.
    domain_ranks: Vec<usize>,
}

impl Kueue {
    pub fn new(context: &PolicyContext<'_>) -> Self {
        let hardware = context.hardware();
        let mut kueue = Self {
            node_ranks: vec![0; hardware.nodes().len()],
            domain_ranks: vec![0; hardware.all_domains().len()],
        };
        let mut pending: Vec<_> = hardware.domains(hardware.top()).collect();
        let mut rank = 0;
        while let Some(domain) = pending.pop() {
            kueue.domain_ranks[domain.index()] = rank;
            let mut children = hardware.children(domain).to_vec();
            children.sort_by_key(|&child| Reverse(hardware.domain_name(child)));
            let mut nodes: Vec<_> =
                if children.is_empty() { hardware.members(domain).collect() } else { Vec::new() };
            nodes.sort_by_key(|&node| hardware.name(node));
            for node in nodes {
                kueue.node_ranks[node.index()] = rank;
                rank += 1;
            }
            pending.extend(children);
        }
        kueue
    }

    fn leaf(&self, node: NodeId, pods: u32) -> TasDomain {
        TasDomain::leaf(node, pods, self.node_ranks[node.index()], Slicing::NONE)
    }

    /// The tightness of a room's domain. The tree below it is built only if the job has slices.
    fn tightness(
        &self,
        hardware: Hardware<'_>,
        room: &Room<'_>,
        sets: &[Peers],
        slicing: Slicing,
    ) -> Tightness {
        if slicing.level.is_some() {
            return self.build_tree(hardware, room, room.domain(), slicing).tightness();
        }
        let pods = sets.iter().map(|peers| peers.count().saturating_mul(room.pods_on(peers.first())));
        let pods = pods.fold(0, u32::saturating_add);
        Tightness { capacity: pods, pods, rank: self.domain_ranks[room.domain().index()] }
    }

    /// The tightest node that holds the whole job, or else all the room's nodes.
    fn nodes_for(&self, room: &Room<'_>, sets: &[Peers]) -> Vec<TasDomain> {
        let sets = sets.iter().map(|peers| (room.pods_on(peers.first()), peers));
        let Some(least) = sets.clone().map(|(pods, _)| pods).filter(|&pods| pods >= room.pods()).min() else {
            return sets
                .flat_map(|(pods, peers)| peers.nodes().map(move |node| self.leaf(node, pods)))
                .collect();
        };
        let tightest = sets.filter(|&(pods, _)| pods == least).flat_map(|(_, peers)| peers.nodes());
        Vec::from_iter(
            tightest.min_by_key(|node| self.node_ranks[node.index()]).map(|node| self.leaf(node, least)),
        )
    }

    /// Builds the tree below a domain, leaving out the branches that can take no pod.
    fn build_tree(
        &self,
        hardware: Hardware<'_>,
        room: &Room<'_>,
        domain: DomainId,
        slicing: Slicing,
    ) -> TasDomain {
        let mut children: Vec<_> = match hardware.children(domain) {
            [] => room.nodes_in(domain).map(|node| self.leaf(node, room.pods_on(node))).collect(),
            children => {
                children.iter().map(|&child| self.build_tree(hardware, room, child, slicing)).collect()
            }
        };
        children.retain(|child| child.pods > 0);
        TasDomain::above(children, hardware.level(domain), self.domain_ranks[domain.index()], slicing)
    }
}

impl Policy for Kueue {
    /// A job that Kueue's rule cannot place validly is left to `pack`.
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement> {
        let (need, hardware) = (offer.need(), offer.hardware());
        let level = offer.level();
        let slicing = match need.segment() {
            Some((pods, slice_level)) if slice_level <= level => Slicing { pods, level: Some(slice_level) },
            _ => Slicing::NONE,
        };
        let rooms = offer.merged_rooms(level).map(|room| {
            let sets = room.peers();
            (self.tightness(hardware, &room, &sets, slicing), room, sets)
        });
        let sufficient =
            rooms.filter(|(tightness, room, _)| tightness.capacity >= room.pods() / slicing.pods);
        let placement = sufficient.min_by_key(|&(tightness, ..)| tightness).map(|(_, room, sets)| {
            let slices = room.pods() / slicing.pods;
            let build_tree = || self.build_tree(hardware, &room, room.domain(), slicing);
            let (start, algorithm) = match (need.within().or(need.prefer()), slicing.level) {
                (Some(_), _) => (vec![build_tree()], Algorithm::BestFit),
                (None, Some(_)) => {
                    (tightest_or_all(build_tree().children, slices), Algorithm::LeastFreeCapacity)
                }
                (None, None) => (self.nodes_for(&room, &sets), Algorithm::LeastFreeCapacity),
            };
            room.place_on(descend(start.iter().collect(), slices, slicing, algorithm))
        });
        placement.filter(|placement| offer.accepts(placement)).or_else(|| Pack.place(offer))
    }

    fn treats_equals_alike(&self) -> bool {
        true
    }

    fn fork(&self) -> Option<Box<dyn Policy>> {
        Some(Box::new(self.clone()))
    }
}
