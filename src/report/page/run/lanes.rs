//! The rows of the cluster's map.

use crate::cluster::{Cluster, Level, NodeId, Part};

/// A map has no more rows than this.
const MOST: usize = 360;

pub(super) struct Lanes {
    /// What a row is, as in `rack`.
    pub kind: String,
    pub names: Vec<String>,
    /// By lane.
    pub gpus: Vec<f64>,
    /// By node: its lane, and the nodes of its word that share that lane.
    homes: Vec<(u32, u64)>,
}

impl Lanes {
    /// The domains of the lowest level that has several, and few enough. Failing that, neighbours share a lane.
    pub fn new(cluster: &Cluster) -> Self {
        let topology = &cluster.topology;
        let levels = cluster.level_names().enumerate().map(|(index, name)| (Level::new(index), name));
        let levels = Vec::from_iter(levels.filter(|&(level, _)| topology.domains_of(level).count() > 1));
        let few = levels.iter().find(|&&(level, _)| topology.domains_of(level).count() <= MOST);
        // A few wide lanes would show less than many that each hold some narrow ones.
        let level =
            few.filter(|&&(level, _)| topology.domains_of(level).count() > MOST / 10).or(levels.first());
        let mut units: Vec<(&str, Vec<(usize, u64)>)> = match level {
            Some(&(level, _)) => {
                let domains = topology.domains_of(level).map(|domain| topology.domain(domain));
                domains
                    .map(|domain| (domain.name.as_deref().unwrap_or("(other nodes)"), domain.words.clone()))
                    .collect()
            }
            None => cluster
                .nodes
                .all()
                .map(|node| (cluster.nodes.name(node), vec![(node.word(), node.bit())]))
                .collect(),
        };
        let nodes = |words: &[(usize, u64)]| {
            Vec::from_iter(words.iter().flat_map(|&(word, mask)| crate::cluster::nodes_in(word, mask)))
        };
        units.retain(|unit| nodes(&unit.1).iter().any(|&node| topology.gpus(node) > 0));
        let kind = level.map_or("node", |level| level.1).to_owned();
        let mut lanes = Self {
            kind,
            names: Vec::new(),
            gpus: Vec::new(),
            homes: vec![(u32::MAX, 0); cluster.nodes.len()],
        };
        for (lane, units) in (0..).zip(units.chunks(units.len().div_ceil(MOST).max(1))) {
            let mut members = Vec::from_iter(units.iter().flat_map(|unit| nodes(&unit.1)));
            members.sort_unstable();
            for in_word in members.chunk_by(|a, b| a.word() == b.word()) {
                let mask = in_word.iter().fold(0, |mask, node| mask | node.bit());
                in_word.iter().for_each(|node| lanes.homes[node.index()] = (lane, mask));
            }
            lanes.gpus.push(members.iter().map(|&node| f64::from(topology.gpus(node))).sum());
            lanes.names.push(match units {
                [first, .., last] => format!("{} to {}", first.0, last.0),
                _ => units[0].0.to_owned(),
            });
        }
        lanes
    }

    /// `None` for a node without GPUs that lies beside none with any.
    pub fn of(&self, node: NodeId) -> Option<usize> {
        Some(self.homes[node.index()].0).filter(|&lane| lane != u32::MAX).map(|lane| lane as usize)
    }

    /// The lanes of a part, each with the GPUs that it has there.
    #[inline]
    pub fn split(&self, Part { word, mut mask, gpus }: Part) -> impl Iterator<Item = (usize, f64)> {
        std::iter::from_fn(move || {
            let (lane, siblings) =
                self.homes[(mask != 0 && gpus > 0).then(|| NodeId::first_in(word as usize, mask))?.index()];
            let nodes = (mask & siblings).count_ones();
            mask &= !siblings;
            Some((lane as usize, f64::from(nodes * gpus)))
        })
    }
}
