//! How Kueue's topology-aware scheduling (TAS) spreads pods down a tree of domains.

use crate::cluster::{Level, NodeId};

/// Kueue's algorithms for spreading pods over sibling domains.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Algorithm {
    /// Takes the tightest domain that holds the rest. While none does, takes all of the largest.
    BestFit,
    /// Takes domains from the smallest up.
    LeastFreeCapacity,
}

/// A domain or a node in Kueue's topology tree, with what it can take.
pub(crate) struct TasDomain {
    /// `None` for a domain.
    pub node: Option<NodeId>,
    /// `None` for a node.
    pub level: Option<Level>,
    /// Counted in slices at the slice level and above, and in pods below it.
    pub capacity: u32,
    pub pods: u32,
    pub rank: usize,
    pub children: Vec<TasDomain>,
}

/// The key by which domains are compared. The least is the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tightness {
    pub capacity: u32,
    pub pods: u32,
    pub rank: usize,
}

/// How a job is cut into slices. A job without segments has slices of one pod on a node.
#[derive(Clone, Copy)]
pub(crate) struct Slicing {
    pub pods: u32,
    /// The level of which one domain must hold each slice. `None` is the node.
    pub level: Option<Level>,
}

impl Slicing {
    pub const NONE: Self = Self { pods: 1, level: None };
}

impl TasDomain {
    /// A node that has room for so many pods.
    pub fn leaf(node: NodeId, pods: u32, rank: usize, slicing: Slicing) -> Self {
        let capacity = if slicing.level.is_none() { pods / slicing.pods } else { pods };
        Self { node: Some(node), level: None, capacity, pods, rank, children: Vec::new() }
    }

    pub fn above(children: Vec<Self>, level: Level, rank: usize, slicing: Slicing) -> Self {
        let pods = children.iter().map(|child| child.pods).fold(0, u32::saturating_add);
        let capacity = if Some(level) == slicing.level {
            pods / slicing.pods
        } else {
            children.iter().map(|child| child.capacity).fold(0, u32::saturating_add)
        };
        Self { node: None, level: Some(level), capacity, pods, rank, children }
    }

    pub fn tightness(&self) -> Tightness {
        Tightness { capacity: self.capacity, pods: self.pods, rank: self.rank }
    }
}

/// The tightest domain that holds `wanted` alone, or else all of them.
pub(crate) fn tightest_or_all(mut domains: Vec<TasDomain>, wanted: u32) -> Vec<TasDomain> {
    let sufficient = (0..domains.len()).filter(|&index| domains[index].capacity >= wanted);
    match sufficient.min_by_key(|&index| domains[index].tightness()) {
        Some(index) => vec![domains.swap_remove(index)],
        None => domains,
    }
}

/// Assigns slices from the top down, and returns each node once for each of its pods. Down to the slice level, the
/// children of all chosen domains are pooled and the whole request is spread over them afresh. Below that level, each
/// domain spreads its own pods.
pub(crate) fn descend(
    mut domains: Vec<&TasDomain>,
    slices: u32,
    slicing: Slicing,
    algorithm: Algorithm,
) -> Vec<NodeId> {
    loop {
        let assigned = fill(domains, slices, algorithm);
        if assigned.first().is_none_or(|(domain, _)| domain.level <= slicing.level) {
            return assigned
                .into_iter()
                .flat_map(|(domain, slices)| spread_pods(domain, slices * slicing.pods))
                .collect();
        }
        domains = assigned.iter().flat_map(|(domain, _)| &domain.children).collect();
    }
}

/// Assigns pods to the nodes below one domain. Kueue ranks domains by the slices that they hold, and then by the fewest
/// pods. Below the slice level none holds a slice, so the smallest goes first whatever the algorithm.
fn spread_pods(domain: &TasDomain, pods: u32) -> Vec<NodeId> {
    match domain.node {
        Some(node) => vec![node; pods as usize],
        None => fill(domain.children.iter().collect(), pods, Algorithm::LeastFreeCapacity)
            .into_iter()
            .flat_map(|(child, pods)| spread_pods(child, pods))
            .collect(),
    }
}

/// Spreads `rest` slices or pods over sibling domains, and returns each domain that gets any with its count.
fn fill(mut domains: Vec<&TasDomain>, mut rest: u32, algorithm: Algorithm) -> Vec<(&TasDomain, u32)> {
    domains.retain(|domain| domain.capacity > 0);
    domains.sort_by_key(|domain| {
        (
            if algorithm == Algorithm::BestFit { u32::MAX - domain.capacity } else { domain.capacity },
            domain.pods,
            domain.rank,
        )
    });
    let mut assigned = Vec::new();
    for index in 0..domains.len() {
        let sufficient = domains[index..]
            .iter()
            .take_while(|domain| algorithm == Algorithm::BestFit && domain.capacity >= rest);
        let domain = *sufficient.min_by_key(|domain| domain.tightness()).unwrap_or(&domains[index]);
        assigned.push((domain, domain.capacity.min(rest)));
        rest -= domain.capacity.min(rest);
        if rest == 0 {
            break;
        }
    }
    assigned
}
