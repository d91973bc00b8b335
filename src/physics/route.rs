//! What a job's traffic asks of the network, given where it runs.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::cluster::{Cluster, DomainId, Facility, Placement, add_up_by_domain};
use crate::profile::Profile;
use crate::scenario::Pattern;

/// A bandwidth that is below the rate that a job wants.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Narrows {
    /// In bytes a second, as the bits of a float.
    rate: u64,
    pub place: Facility,
}

#[derive(Default)]
pub(crate) struct Route {
    /// Each limited uplink that it loads, with the load as a multiple of its rate.
    pub uplinks: SmallVec<[(DomainId, f64); 4]>,
    pub(super) network: Option<Narrows>,
    pub(super) group: Option<Narrows>,
}

impl Narrows {
    pub fn rate(self) -> f64 {
        f64::from_bits(self.rate)
    }
}

impl Route {
    /// `derates` has what is left of some domains' bandwidth.
    pub fn new(
        cluster: &Cluster,
        profile: &Profile,
        placement: &Placement,
        derates: &FxHashMap<DomainId, f64>,
    ) -> Self {
        let (topology, mut route) = (&cluster.topology, Self::default());
        let pieces = placement.parts.iter().flat_map(|part| topology.split(part.word as usize, part.mask));
        let mut counts: SmallVec<[_; 8]> = pieces.map(|(home, piece)| (home, piece.count_ones())).collect();
        let nodes: u32 = counts.iter().map(|count| count.1).sum();
        let mut is_sought =
            [profile.network.share > 0.0, profile.group.share > 0.0 && profile.group_nodes > 1]
                .map(|talks| talks && nodes > 1);
        for links in &cluster.fabric.levels {
            add_up_by_domain(&mut counts);
            let is_declared = |domain| !topology.domain(domain).is_filler;
            let narrows = |wanted: f64| {
                let derated = counts.iter().filter_map(|&(domain, _)| Some((*derates.get(&domain)?, domain)));
                let (left, place) = derated
                    .min_by(|a, b| a.0.total_cmp(&b.0))
                    .map_or((1.0, Facility::Level(topology.domain(counts[0].0).level)), |(left, domain)| {
                        (left, Facility::Network(domain))
                    });
                (links.bandwidth * left < wanted)
                    .then(|| Narrows { rate: (links.bandwidth * left).to_bits(), place })
            };
            if counts.iter().all(|count| is_declared(count.0)) {
                if is_sought[0] && counts.len() == 1 {
                    (route.network, is_sought[0]) = (narrows(profile.network.rate), false);
                }
                // Only the last group, which may be smaller, can take what a domain has left over.
                if is_sought[1]
                    && counts.iter().filter(|count| count.1 % profile.group_nodes > 0).count() <= 1
                {
                    (route.group, is_sought[1]) = (narrows(profile.group.rate), false);
                }
            }
            if is_sought[0] && links.uplink.is_finite() {
                let crossing =
                    counts.iter().filter(|&&(domain, inside)| inside < nodes && is_declared(domain));
                route.uplinks.extend(crossing.map(|&(domain, inside)| match profile.pattern {
                    Pattern::Ring => (domain, 1.0),
                    Pattern::AllToAll => {
                        (domain, f64::from(inside) * f64::from(nodes - inside) / f64::from(nodes - 1))
                    }
                }));
            }
            counts.iter_mut().for_each(|count| count.0 = topology.domain(count.0).parent);
        }
        route
    }
}

/// The stores that a job reads from, each with its number of nodes. A node takes the first that it reaches.
pub(crate) fn readers(
    cluster: &Cluster,
    holders: impl Iterator<Item = usize>,
    placement: &Placement,
) -> SmallVec<[(usize, u32); 2]> {
    let mut readers: SmallVec<[_; 2]> = holders.map(|store| (store, 0)).collect();
    for part in &placement.parts {
        let mut left = part.mask;
        for (store, nodes) in &mut readers {
            let reach = cluster.fabric.stores[*store].nodes.word(part.word as usize);
            *nodes += (left & reach).count_ones();
            left &= !reach;
        }
    }
    readers.retain(|reader| reader.1 > 0);
    readers
}
