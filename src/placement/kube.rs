//! `kube-least` and `kube-most`: kube-scheduler's NodeResourcesFit, scoring by LeastAllocated or MostAllocated.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::Deserialize;

use crate::base::random::Stream;
use crate::{Error, NodeId, Offer, Placement, Policy, PolicyContext, Room};

/// The search for feasible nodes goes on until it has at least this many, like kube-scheduler's
/// `minFeasibleNodesToFind`.
const MIN_FEASIBLE_NODES: usize = 100;

/// How many feasible nodes kube-scheduler looks for among `all`. A `percentage` of 0 falls as the cluster grows.
pub(crate) fn nodes_to_score(all: usize, percentage: usize) -> usize {
    let percentage = if percentage > 0 { percentage } else { 50_usize.saturating_sub(all / 125).max(5) };
    MIN_FEASIBLE_NODES.max(all * percentage / 100)
}

/// The weights of the scored resources, with kube-scheduler's defaults.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Options {
    cpus: u32,
    memory: u32,
    gpus: u32,
    /// The percentage of nodes to score. 0 lets it fall as the cluster grows.
    percentage: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self { cpus: 1, memory: 1, gpus: 0, percentage: 0 }
    }
}

/// The scoring strategy of NodeResourcesFit.
#[derive(Clone, Copy)]
pub(super) enum Strategy {
    LeastAllocated,
    MostAllocated,
}

/// A node that could take the first pod.
struct Feasible {
    node: NodeId,
    /// The index of the node's room.
    room: u32,
    /// The node's score, if the nodes are scored before they are sampled.
    score: u32,
}

#[derive(Clone)]
pub(super) struct Kube {
    options: Options,
    strategy: Strategy,
    /// Random draws that break ties between scores.
    ties: Stream,
    /// Each search begins where the last one stopped.
    next_node: usize,
    /// Each node's score in the room that was last looked at.
    scores: Vec<u32>,
}

impl Kube {
    pub fn new(context: &PolicyContext<'_>, strategy: Strategy) -> Result<Self, Error> {
        let options: Options = context.options()?;
        if options.percentage > 100 {
            return Err(Error::new("percentage runs from 0 to 100"));
        }
        Ok(Self {
            options,
            strategy,
            ties: Stream::new(context.seed(), &["placement", "kube"]),
            next_node: 0,
            scores: vec![0; context.hardware().nodes().len()],
        })
    }

    /// A node's score from 0 to 100, once it has `pods` of the job's largest pods. A node with no scored resource would
    /// tie with every other, so its GPUs are scored after all.
    fn score(&self, offer: &Offer<'_>, room: &Room<'_>, node: NodeId, pods: u32) -> u64 {
        let hardware = offer.hardware();
        let share = f64::from(pods) / f64::from(room.pods());
        let score = |all: f64, free: f64, wanted: f64| {
            let part = match self.strategy {
                Strategy::MostAllocated => all - free + wanted,
                Strategy::LeastAllocated => free - wanted,
            };
            // The nudge keeps an exact quotient from being rounded down for a float's error.
            (all.is_finite() && all > 0.0).then(|| (100.0 * part / all + 1e-9) as u64)
        };
        let free_gpus = f64::from(offer.free_gpus(node))
            + offer.shared_gpus(node).iter().map(|gpu| gpu.free()).sum::<f64>();
        let gpus = if offer.need().gpus() > 0.0 {
            score(hardware.gpus(node).into(), free_gpus, room.pod_gpus(node) * f64::from(pods))
        } else {
            None
        };
        let scores = [
            (
                self.options.cpus,
                score(hardware.cpus(node), offer.free_cpus(node), offer.need().cpus() * share),
            ),
            (
                self.options.memory,
                score(hardware.memory(node), offer.free_memory(node), offer.need().memory() * share),
            ),
            (self.options.gpus, gpus),
        ];
        let weighted = scores.into_iter().filter_map(|(weight, score)| Some((u64::from(weight), score?)));
        let (weights, sum) =
            weighted.fold((0, 0), |(weights, sum), (weight, score)| (weights + weight, sum + weight * score));
        sum.checked_div(weights).or(gpus).unwrap_or(0)
    }

    /// Chooses the node of the first pod, and so the room: the best of a sample of the feasible nodes.
    fn first_pod<'a>(&mut self, offer: &Offer<'a>) -> Option<(Room<'a>, NodeId)> {
        let all = offer.hardware().nodes().len();
        let rooms: Vec<_> = offer.merged_rooms(offer.level()).collect();
        // Once jobs take CPUs or memory, hardly two nodes have the same free.
        let has_few_peers = offer.need().cpus() == 0.0 && offer.need().memory() == 0.0;
        let mut feasible = Vec::with_capacity(all);
        for (index, room) in (0_u32..).zip(&rooms) {
            for peers in if has_few_peers { room.peers() } else { Vec::new() } {
                let score = self.score(offer, room, peers.first(), 1) as u32;
                peers.nodes().for_each(|node| self.scores[node.index()] = score);
            }
            room.nodes().for_each(|node| {
                feasible.push(Feasible { node, room: index, score: self.scores[node.index()] })
            });
        }
        feasible.sort_by_key(|feasible| feasible.node);
        let passed = feasible.partition_point(|it| it.node.index() < self.next_node);
        feasible.rotate_left(passed);
        let sample = nodes_to_score(all, self.options.percentage as usize);
        if let Some(last) = feasible.get(sample - 1) {
            self.next_node = last.node.index() + 1;
        }
        // The score is in the high half of a rank, and the draw that breaks ties in the low half.
        let (mut best, mut best_rank) = (feasible.first()?, 0);
        for it in feasible.iter().take(sample) {
            let score = if has_few_peers {
                it.score.into()
            } else {
                self.score(offer, &rooms[it.room as usize], it.node, 1)
            };
            let rank = u128::from(score) << 64 | u128::from(self.ties.bits());
            if rank >= best_rank {
                (best, best_rank) = (it, rank);
            }
        }
        Some((rooms[best.room as usize], best.node))
    }

    /// Each task goes to the node that scores best with the tasks before it in place.
    fn task_by_task(&mut self, offer: &Offer<'_>, room: &Room<'_>, first: NodeId) -> Placement {
        let mut entry = |node, pods| (self.score(offer, room, node, pods), self.ties.bits(), node, pods);
        let open = room
            .nodes()
            .map(|node| (node, 1 + u32::from(node == first)))
            .filter(|&(node, pods)| pods <= room.pods_on(node));
        let mut best: BinaryHeap<_> = open.map(|(node, pods)| entry(node, pods)).collect();
        let rest = std::iter::from_fn(|| {
            let (.., node, pods) = best.pop()?;
            if pods < room.pods_on(node) {
                best.push(entry(node, pods + 1));
            }
            Some(node)
        });
        room.place_on(std::iter::once(first).chain(rest).take(room.pods() as usize))
    }
}

impl Policy for Kube {
    /// kube-scheduler knows nothing of gangs. The first pod decides the domain, as it does under pod affinity.
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement> {
        let (room, first) = self.first_pod(offer)?;
        if room.pods() == 1 {
            return Some(room.place_on([first]));
        }
        let tasks = room
            .stacks_pods()
            .then(|| self.task_by_task(offer, &room, first))
            .filter(|placement| offer.accepts(placement));
        Some(tasks.unwrap_or_else(|| {
            room.fill_by_key(|node| {
                (node != first, Reverse(self.score(offer, &room, node, 1)), self.ties.bits())
            })
        }))
    }

    fn fork(&self) -> Option<Box<dyn Policy>> {
        Some(Box::new(self.clone()))
    }
}
