//! Divides the cluster's nodes into *lanes*, which are the rows of the map of the cluster.
//!
//! Sets of nodes are bit masks here. A *word* is a group of up to 64 nodes that one mask covers.

use itertools::Itertools;

use crate::cluster::{Cluster, Level, NodeId, Part, nodes_in};

/// The most lanes that a map has.
const MAX_LANES: usize = 360;

/// The lanes of a cluster. `names`, `places` and `gpus` are indexed by lane.
pub(crate) struct Lanes {
    /// What the lanes are made of: the name of a level such as `rack`, or `node`.
    pub kind: String,
    pub names: Vec<String>,
    /// Each lane as the target of an event. That is empty for nodes that are in no domain of the level.
    pub places: Vec<String>,
    /// The number of GPUs in each lane.
    pub gpus: Vec<f64>,
    /// Indexed by node.
    by_node: Vec<NodeLane>,
}

/// The lane that a node lies in.
#[derive(Clone, Copy)]
struct NodeLane {
    /// The lane's index, or `NO_LANE`.
    lane: u32,
    /// The mask of the nodes in the same word that share the lane.
    siblings: u64,
}

const NO_LANE: u32 = u32::MAX;
const OTHER_NODES: &str = "(other nodes)";

/// A domain or a single node, which is never split between lanes.
struct NodeGroup<'a> {
    name: &'a str,
    nodes: Vec<NodeId>,
}

impl Lanes {
    /// Makes a lane of each domain of the lowest level that has several domains, but at most `MAX_LANES`.
    /// If no level suits, neighbouring domains or nodes share a lane.
    pub fn new(cluster: &Cluster) -> Self {
        let topology = &cluster.topology;
        let levels = cluster.level_names().enumerate().map(|(index, name)| (Level::new(index), name));
        let levels = Vec::from_iter(levels.filter(|&(level, _)| topology.domains_of(level).count() > 1));
        let fitting = levels.iter().find(|&&(level, _)| topology.domains_of(level).count() <= MAX_LANES);
        // A few wide lanes would show less than many that each hold some narrow ones.
        let level = fitting
            .filter(|&&(level, _)| topology.domains_of(level).count() > MAX_LANES / 10)
            .or(levels.first());
        let mut groups = node_groups(cluster, level.map(|&(level, _)| level));
        groups.retain(|group| group.nodes.iter().any(|&node| topology.gpus(node) > 0));
        let kind = level.map_or("node", |&(_, name)| name).to_owned();
        let mut lanes = Self {
            kind,
            names: Vec::new(),
            places: Vec::new(),
            gpus: Vec::new(),
            by_node: vec![NodeLane { lane: NO_LANE, siblings: 0 }; cluster.nodes.len()],
        };
        for (lane, groups) in (0..).zip(groups.chunks(groups.len().div_ceil(MAX_LANES).max(1))) {
            let mut members = Vec::from_iter(groups.iter().flat_map(|group| group.nodes.iter().copied()));
            members.sort_unstable();
            for in_word in members.chunk_by(|a, b| a.word() == b.word()) {
                let siblings = in_word.iter().fold(0, |mask, node| mask | node.bit());
                for node in in_word {
                    lanes.by_node[node.index()] = NodeLane { lane, siblings };
                }
            }
            lanes.gpus.push(members.iter().map(|&node| f64::from(topology.gpus(node))).sum());
            let named = groups.iter().filter(|group| group.name != OTHER_NODES);
            let table_kind = if level.is_some() { "network" } else { "node" };
            lanes.places.push(named.map(|group| cluster.unambiguous(table_kind, group.name)).join(","));
            lanes.names.push(match groups {
                [first, .., last] => format!("{} to {}", first.name, last.name),
                _ => groups[0].name.to_owned(),
            });
        }
        lanes
    }

    /// Returns a node's lane. A node has none if neither it nor its domain has any GPUs.
    pub fn lane_of(&self, node: NodeId) -> Option<usize> {
        Some(self.by_node[node.index()].lane).filter(|&lane| lane != NO_LANE).map(|lane| lane as usize)
    }

    /// Yields each lane that a part of a placement touches, with the GPUs that the part has there.
    #[inline]
    pub fn split(&self, Part { word, mut mask, gpus }: Part) -> impl Iterator<Item = (usize, f64)> {
        std::iter::from_fn(move || {
            if mask == 0 || gpus == 0 {
                return None;
            }
            let NodeLane { lane, siblings } = self.by_node[NodeId::first_in(word as usize, mask).index()];
            let nodes = (mask & siblings).count_ones();
            mask &= !siblings;
            Some((lane as usize, f64::from(nodes * gpus)))
        })
    }
}

/// Returns the domains of a level, or every node by itself if there is no level.
fn node_groups(cluster: &Cluster, level: Option<Level>) -> Vec<NodeGroup<'_>> {
    let Some(level) = level else {
        let nodes = cluster.nodes.all();
        return nodes.map(|node| NodeGroup { name: cluster.nodes.name(node), nodes: vec![node] }).collect();
    };
    let domains = cluster.topology.domains_of(level).map(|domain| cluster.topology.domain(domain));
    let groups = domains.map(|domain| NodeGroup {
        name: domain.name.as_deref().unwrap_or(OTHER_NODES),
        nodes: domain.words.iter().flat_map(|&(word, mask)| nodes_in(word, mask)).collect(),
    });
    groups.collect()
}
