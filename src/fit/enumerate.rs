//! Lists every placement of a request, for an exhaustive search. Placements that differ only in which of some
//! interchangeable nodes they take are listed once.

use super::pod_counts::PodCounts;
use super::{Fit, Room, Stages};
use crate::cluster::{Allocation, NodeId, Placement};

/// With more pods than this, or more placements, the search gives up on listing them all.
const MOST_PODS: u32 = 512;
const MOST_PLACEMENTS: usize = 500;

/// The placements that a search has found.
pub(crate) struct Placements {
    pub found: Vec<Allocation>,
    /// Whether the search ran to its end, so that no other placement exists.
    pub is_complete: bool,
}

/// A depth-first search through the placements in one room.
struct Search<'a, 'b> {
    room: Room<'a>,
    stages: Stages,
    shared_gpu_id: u64,
    /// Interchangeable nodes are next to each other.
    nodes: Vec<Candidate>,
    /// The nodes of the placement so far, each with its number of GPUs.
    chosen: Vec<(NodeId, u32)>,
    /// How much more work the search may do.
    steps: &'b mut u64,
    found: &'b mut Vec<Allocation>,
}

#[derive(Clone, Copy)]
struct Candidate {
    node: NodeId,
    /// Whether the node is interchangeable with the one before it.
    repeats: bool,
}

impl Fit<'_> {
    /// Lists the placements that admission allows. Nodes with equal keys must be interchangeable. Each node that is
    /// looked at or tried takes one of `steps`.
    pub fn layouts<K: Ord>(
        self,
        stages: Stages,
        shared_gpu_id: u64,
        key: impl Fn(NodeId) -> K,
        steps: &mut u64,
    ) -> Placements {
        let mut found = Vec::new();
        let mut rooms = self.rooms(self.need.confinement().unwrap_or(self.occupancy.topology.top()));
        let is_complete = rooms.all(|room| {
            let mut keyed: Vec<_> =
                room.nodes().take(*steps as usize).map(|node| (key(node), node)).collect();
            *steps -= keyed.len() as u64;
            keyed.sort_unstable();
            let mut previous = None;
            let nodes = keyed
                .iter()
                .map(|(key, node)| Candidate { node: *node, repeats: previous.replace(key) == Some(key) })
                .collect();
            let mut search =
                Search { room, stages, shared_gpu_id, nodes, chosen: Vec::new(), steps, found: &mut found };
            *search.steps > 0 && room.layout.pods() <= MOST_PODS && search.place(0, room.all_pods())
        });
        Placements { found, is_complete }
    }

    /// An upper bound on how many copies of the request fit side by side.
    pub fn most_copies(self, stages: Stages) -> u64 {
        let rooms = self.rooms(self.need.confinement().unwrap_or(self.occupancy.topology.top()));
        let large_pods = |room: &Room<'_>| {
            room.nodes()
                .filter(|&node| room.takes_large(node))
                .map(|node| u64::from(room.large_pods_on(node)))
                .sum::<u64>()
        };
        let by_room: u64 = rooms.map(|room| large_pods(&room) / u64::from(room.layout.large.count)).sum();
        let by_supplies = self
            .admission(stages)
            .and_then(|admission| admission.most_carried().checked_div(self.need.whole()));
        by_room.min(by_supplies.map_or(u64::MAX, u64::from))
    }
}

impl Search<'_, '_> {
    /// Tries every way to place the pods in `left` on the nodes from index `from` on. Returns false if it had to give
    /// up.
    fn place(&mut self, from: usize, left: PodCounts) -> bool {
        let layout = self.room.layout;
        let pods = (left.large + left.small) as usize;
        if pods == 0 {
            return self.record();
        }
        let last = (self.nodes.len() + 1).saturating_sub(if layout.stacks_pods { 1 } else { pods });
        for at in from..last {
            let Candidate { node, repeats } = self.nodes[at];
            // Among interchangeable nodes the first ones are taken, and none takes more than the one before.
            let most = match self.chosen.last() {
                _ if repeats && at > from => continue,
                Some(&(_, gpus)) if repeats => gpus,
                _ => u32::MAX,
            };
            let large =
                if self.room.takes_large(node) { self.room.job_pods_on(node).min(left.large) } else { 0 };
            let large_options =
                (1..=large).rev().map(|large| (large * layout.large.gpus, PodCounts { large, small: 0 }));
            let small_option =
                (left.small > 0).then_some((layout.small.gpus, PodCounts { large: 0, small: 1 }));
            for (gpus, taken) in large_options.chain(small_option).filter(|&(gpus, _)| gpus <= most) {
                let Some(steps) = self.steps.checked_sub(1) else { return false };
                *self.steps = steps;
                self.chosen.push((node, gpus));
                if !self.place(at + 1, left.without(taken)) {
                    return false;
                }
                self.chosen.pop();
            }
        }
        true
    }

    /// Records the chosen nodes as a placement, if that is valid and admitted. Returns false once there are too many.
    fn record(&mut self) -> bool {
        let (fit, node) = (self.room.fit, self.chosen[0].0);
        let whole = (!fit.need.is_share()).then(|| self.chosen.iter().copied().collect());
        let placements = self.room.gpus_on(node).map(|gpu| Placement::on_gpu(node, gpu)).chain(whole);
        let allocations = placements.filter_map(|placement| fit.check(placement, self.shared_gpu_id).ok());
        self.found.extend(allocations.filter(|allocation| fit.admits(self.stages, allocation)));
        self.found.len() < MOST_PLACEMENTS
    }
}
