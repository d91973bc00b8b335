//! `slurm-flat`: Slurm's select/cons_tres where there is no topology. It looks for nodes that follow each other.

use std::cmp::Reverse;

use serde::Deserialize;

use super::slurm_nodes::{PartitionChoice, eligible, least_loaded};
use crate::base::hostlist::natural_key;
use crate::{Error, Hardware, NodeId, Offer, Placement, Policy, PolicyContext};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    #[serde(default)]
    lln: PartitionChoice,
}

#[derive(Clone)]
pub(super) struct SlurmFlat {
    consecutive: ConsecutiveNodes,
    /// The partitions whose jobs go to the least loaded nodes.
    lln: PartitionChoice,
}

/// Chooses among *runs* of nodes that have one weight and follow each other in Slurm's list, which is sorted by name.
#[derive(Clone)]
pub(crate) struct ConsecutiveNodes {
    /// Indexed by node: its weight, and its place in that list.
    keys: Vec<(u64, u32)>,
}

impl ConsecutiveNodes {
    pub fn new(hardware: Hardware<'_>) -> Self {
        let mut by_name = Vec::from_iter(hardware.nodes());
        by_name.sort_by_cached_key(|&node| natural_key(hardware.name(node)));
        let mut keys = vec![(0, 0); by_name.len()];
        for (place, node) in by_name.into_iter().enumerate() {
            keys[node.index()] = (hardware.weight(node), place as u32);
        }
        Self { keys }
    }

    /// Of the runs of the lowest weight, takes the shortest that holds the rest of the job, or else the longest, and the
    /// first on a tie, until there are `wanted` nodes.
    pub fn choose(&self, nodes: impl Iterator<Item = NodeId>, wanted: u32) -> Option<Vec<NodeId>> {
        let key = |node: &NodeId| self.keys[node.index()];
        let mut nodes = Vec::from_iter(nodes);
        nodes.sort_by_key(key);
        let runs = nodes.chunk_by(|a, b| key(a).0 == key(b).0 && key(a).1 + 1 == key(b).1);
        // Most jobs fit in one run of the lowest weight, which takes no sorting of the runs to find.
        let lightest = runs.clone().take_while(|run| key(&run[0]).0 == key(&nodes[0]).0);
        if let Some(shortest) =
            lightest.filter(|run| run.len() >= wanted as usize).min_by_key(|run| run.len())
        {
            return Some(shortest[..wanted as usize].to_vec());
        }
        let mut runs = Vec::from_iter(runs);
        // The sort is stable, and the next run to be taken whole comes first.
        runs.sort_by_key(|run| (key(&run[0]).0, Reverse(run.len())));
        let mut chosen = Vec::with_capacity(wanted as usize);
        for (index, run) in runs.iter().enumerate() {
            let rest = wanted as usize - chosen.len();
            let holding = runs[index..]
                .iter()
                .take_while(|other| key(&other[0]).0 == key(&run[0]).0 && other.len() >= rest);
            if let Some(shortest) = holding.min_by_key(|run| run.len()) {
                chosen.extend(&shortest[..rest]);
                return Some(chosen);
            }
            chosen.extend(*run);
        }
        None
    }
}

impl SlurmFlat {
    pub fn from_options(context: &PolicyContext<'_>) -> Result<Self, Error> {
        Self::new(context, context.options::<Options>()?.lln)
    }

    pub fn new(context: &PolicyContext<'_>, lln: PartitionChoice) -> Result<Self, Error> {
        lln.check("lln", context.hardware())?;
        Ok(Self { consecutive: ConsecutiveNodes::new(context.hardware()), lln })
    }

    /// Whether the job goes to the least loaded nodes, whatever the topology.
    pub fn spreads(&self, offer: &Offer<'_>) -> bool {
        self.lln.includes(offer.need())
    }
}

impl Policy for SlurmFlat {
    /// Tasks that may share nodes, and jobs with a shape that Slurm does not know, take the first nodes of the lowest weight.
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement> {
        let key = |node: NodeId| self.consecutive.keys[node.index()];
        let placements = offer.merged_rooms(offer.level()).map(|room| {
            if self.spreads(offer) {
                return least_loaded(offer, &room);
            }
            let nodes = eligible(offer, &room)
                .and_then(|nodes| self.consecutive.choose(nodes.into_iter(), room.pods()));
            let placement =
                nodes.map(|nodes| room.place_on(nodes)).filter(|placement| offer.accepts(placement));
            placement.unwrap_or_else(|| room.fill_by_key(key))
        });
        placements.min_by_key(|placement| placement.nodes().map(|(node, _)| key(node).0).max())
    }

    fn treats_equals_alike(&self) -> bool {
        true
    }

    fn fork(&self) -> Option<Box<dyn Policy>> {
        Some(Box::new(self.clone()))
    }
}
