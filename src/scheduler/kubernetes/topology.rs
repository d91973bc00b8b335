//! Kueue's topology-aware scheduling over the levels of one flavor's Topology. There a domain is a path of names from the
//! top, so the levels need not nest in the network.

use crate::cluster::{Cluster, Flavor, Level, NamedLevel, NodeId, Placement};
use crate::fit::{Room, TopologyRequest};
use crate::placement::tas::{Algorithm, Slicing, TasDomain, Tightness, descend, tightest_or_all};

pub(super) struct FlavorTopology {
    /// The widest first, without the node.
    levels: Vec<NamedLevel>,
    /// Indexed by node: its place when the paths are compared as strings. Ties go by this order.
    ranks: Vec<u32>,
    /// A row for each rank: the node's domain in each level.
    paths: Vec<Option<usize>>,
}

impl FlavorTopology {
    pub fn new(flavor: &Flavor, cluster: &Cluster) -> Self {
        let levels =
            Vec::from_iter(flavor.levels.iter().flatten().copied().filter(|&it| it != NamedLevel::Node));
        let mut nodes = Vec::from_iter(flavor.nodes.iter());
        nodes.sort_by_cached_key(|&node| {
            let domains =
                levels.iter().map(|&level| cluster.levels.domain_name(level, node, &cluster.topology));
            Vec::from_iter(domains.chain([cluster.nodes.name(node)]))
        });
        let mut ranks = vec![0; cluster.nodes.len()];
        (0..).zip(&nodes).for_each(|(rank, node)| ranks[node.index()] = rank);
        let paths = nodes
            .iter()
            .flat_map(|&node| levels.iter().map(move |&level| cluster.domain_of(level, node)))
            .collect();
        Self { levels, ranks, paths }
    }

    /// The height of a level in the tree, where `None` is the node. The outer `None` means that the Topology lacks it.
    fn height(&self, level: NamedLevel) -> Option<Option<Level>> {
        match level {
            NamedLevel::Node => Some(None),
            _ => self.levels.iter().rev().position(|&it| it == level).map(|height| Some(Level::new(height))),
        }
    }

    /// Joins nodes, which are in order of rank and have the same path above `depth`, under one domain.
    fn join(&self, nodes: &[(u32, NodeId, u32)], depth: usize, slicing: Slicing) -> TasDomain {
        let domain = |rank: u32| self.paths[rank as usize * self.levels.len() + depth];
        let children = if depth == self.levels.len() {
            leaves(nodes, slicing)
        } else {
            nodes
                .chunk_by(|a, b| domain(a.0) == domain(b.0))
                .map(|part| self.join(part, depth + 1, slicing))
                .collect()
        };
        let rank = nodes.first().map_or(0, |&(rank, ..)| rank as usize);
        TasDomain::above(children, Level::new(self.levels.len() - depth), rank, slicing)
    }

    /// Places a job in a room of the flavor's nodes. Of several rooms, the one with the least key is the best.
    pub fn place(
        &self,
        room: &Room<'_>,
        request: TopologyRequest,
    ) -> Option<((Option<Level>, Tightness), Placement)> {
        let slicing = match request.slice {
            Some((pods, level)) => Slicing { pods, level: self.height(level)? },
            None => Slicing::NONE,
        };
        let slices = room.pods() * request.tasks_per_pod / slicing.pods;
        let mut nodes =
            Vec::from_iter(room.nodes().map(|node| (self.ranks[node.index()], node, room.tasks_on(node))));
        nodes.sort_unstable();
        let (key, mut chosen) = match request.preferred.or(request.required) {
            Some(level) => {
                let (root, top) = (self.join(&nodes, 0, slicing), Some(Level::new(self.levels.len())));
                let highest = request.required.map_or(Some(top), |level| self.height(level))?;
                let lowest = self.height(level)?.max(slicing.level).min(highest);
                let heights =
                    std::iter::once(None).chain((0..=self.levels.len()).map(|it| Some(Level::new(it))));
                let start = heights
                    .filter(|it| (lowest..=highest).contains(it))
                    .find_map(|it| tightest(&root, it, slices))?;
                ((start.level, start.tightness()), descend(vec![start], slices, slicing, Algorithm::BestFit))
            }
            None => {
                let domains = if request.slice.is_some() {
                    self.join(&nodes, 0, slicing).children
                } else {
                    leaves(&nodes, slicing)
                };
                let start = tightest_or_all(domains, slices);
                let key = (Some(Level::new(start.len())), start.first()?.tightness());
                (key, descend(start.iter().collect(), slices, slicing, Algorithm::LeastFreeCapacity))
            }
        };
        chosen.sort_unstable();
        Some((key, room.place_on(chosen.into_iter().step_by(request.tasks_per_pod as usize))))
    }
}

/// `nodes` has each node's rank, the node, and how many pods it has room for.
fn leaves(nodes: &[(u32, NodeId, u32)], slicing: Slicing) -> Vec<TasDomain> {
    nodes.iter().map(|&(rank, node, pods)| TasDomain::leaf(node, pods, rank as usize, slicing)).collect()
}

/// The tightest domain of a height, at or below `domain`, that holds all the slices.
fn tightest(domain: &TasDomain, height: Option<Level>, slices: u32) -> Option<&TasDomain> {
    if domain.level == height {
        return (domain.capacity >= slices).then_some(domain);
    }
    domain.children.iter().filter_map(|child| tightest(child, height, slices)).min_by_key(|it| it.tightness())
}
