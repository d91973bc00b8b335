//! How kube-scheduler chooses the node of each pod: it looks for a sample of feasible nodes, scores them, and draws one of
//! the best.

use super::classes::Likes;
use crate::base::random::Stream;
use crate::cluster::{Allocation, Cluster, Host, NodeId, Occupancy};
use crate::fit::Room;
use crate::placement::nodes_to_score;
use crate::rules::kubernetes::SchedulerProfile;
use crate::scenario::{ScoredResource, ScoringStrategy};

/// NodeResourcesFit scores a pod that requests no CPU, or no memory, as if it requested this.
const DEFAULT_REQUEST: Host = Host { cpus: 100, memory: 200 << 20 };

/// One resource of a node. The numbers are whole, and exact.
#[derive(Clone, Copy)]
struct Load {
    allocatable: f64,
    in_use: f64,
    /// The request of one pod.
    requested: f64,
    /// What `DEFAULT_REQUEST` adds to the last two.
    default_in_use: f64,
    default_requested: f64,
}

/// A node that has room for a pod.
struct Feasible {
    node: NodeId,
    /// The index of the node's room.
    room: u32,
    /// The job's pods that have gone to the node.
    pods: u32,
    /// The score of the node's resources with one more pod, once it has been needed.
    score: Option<u32>,
}

/// The pods that are to be placed.
pub(super) struct Pods<'a> {
    /// All pods go to one of these.
    pub rooms: &'a [Room<'a>],
    pub profile: &'a SchedulerProfile,
    pub likes: Option<&'a Likes>,
    pub cluster: &'a Cluster,
    pub occupancy: &'a Occupancy,
}

#[derive(Clone)]
pub(super) struct Scorer {
    random: Stream,
    /// Each search begins where the last one stopped.
    next_node: usize,
    /// Indexed by node: the sum of `DEFAULT_REQUEST` over the pods that lack a request of their own.
    default_requests: Vec<Host>,
}

fn default_part(request: Host) -> Host {
    DEFAULT_REQUEST.changed(request, |default, own| if own == 0 { default } else { 0 })
}

impl Scorer {
    pub fn new(cluster: &Cluster, seed: u64) -> Self {
        Self {
            random: Stream::new(seed, &["scheduler", "kubernetes"]),
            next_node: 0,
            default_requests: vec![Host::default(); cluster.topology.hosts.len()],
        }
    }

    /// Follows the pods that come and go.
    pub fn note<const TAKE: bool>(&mut self, allocation: &Allocation) {
        let of_one = default_part(allocation.host);
        if of_one == Host::default() || self.default_requests.is_empty() {
            return;
        }
        for (node, gpus) in allocation.placement.nodes() {
            let (sum, pods) =
                (&mut self.default_requests[node.index()], gpus.checked_div(allocation.task).unwrap_or(1));
            *sum = sum
                .changed(of_one.repeated(pods), if TAKE { u64::saturating_add } else { u64::saturating_sub });
        }
    }

    /// A random number below `count`.
    pub fn draw(&mut self, count: usize) -> usize {
        if count < 2 { 0 } else { (self.random.bits() % count as u64) as usize }
    }

    /// Places pods one by one, until only `spared` of the job's are left or none fits. Returns the room that the first
    /// pod has chosen, and the node of each.
    pub fn choose<'a>(&mut self, pods: &Pods<'a>, spared: u32) -> Option<(Room<'a>, Vec<NodeId>)> {
        let mut feasible = Vec::new();
        for (room, it) in (0..).zip(pods.rooms) {
            it.nodes().for_each(|node| feasible.push(Feasible { node, room, pods: 0, score: None }));
        }
        if pods.rooms.len() > 1 {
            feasible.sort_by_key(|it| it.node);
        }
        let (mut chosen, mut nodes) = (None, Vec::new());
        while let Some(best) = self.best(&mut feasible, pods) {
            let Feasible { node, room: index, pods: placed, score } = &mut feasible[best];
            let (index, room) = (*index, pods.rooms[*index as usize]);
            nodes.push(*node);
            (*placed, *score, chosen) = (*placed + 1, None, Some(room));
            if nodes.len() as u32 + spared >= room.pods() {
                break;
            } else if *placed >= room.pods_on(*node) {
                feasible.remove(best);
            }
            if nodes.len() == 1 && pods.rooms.len() > 1 {
                feasible.retain(|it| it.room == index);
            }
        }
        chosen.map(|room| (room, nodes))
    }

    /// The index of the node for the next pod.
    fn best(&mut self, feasible: &mut [Feasible], pods: &Pods<'_>) -> Option<usize> {
        let (all, wanted) =
            (feasible.len(), nodes_to_score(pods.cluster.nodes.len(), pods.profile.percentage_of_nodes));
        let first =
            if wanted < all { feasible.partition_point(|it| it.node.index() < self.next_node) } else { 0 };
        let sample = (first..all).chain(0..first).take(wanted);
        if wanted < all {
            self.next_node = feasible[(first + wanted) % all].node.index();
        }
        let likings =
            pods.likes.map(|likes| likings(likes, sample.clone().map(|index| feasible[index].node), pods));
        let (mut best, mut ties) = (0, Vec::new());
        for (place, index) in sample.enumerate() {
            let Feasible { node, room, pods: placed, score } = &mut feasible[index];
            let of_resources =
                *score.get_or_insert_with(|| self.score(pods, &pods.rooms[*room as usize], *node, *placed));
            let total = of_resources + likings.as_ref().map_or(0, |likings| likings[place]);
            if total > best {
                best = total;
                ties.clear();
            }
            if total == best {
                ties.push(index);
            }
        }
        ties.get(self.draw(ties.len())).copied()
    }

    /// The weighted scores of NodeResourcesFit and BalancedAllocation, for a node that has `placed` of the job's pods.
    #[inline]
    fn score(&self, pods: &Pods<'_>, room: &Room<'_>, node: NodeId, placed: u32) -> u32 {
        let Pods { profile, cluster, occupancy, .. } = *pods;
        let (request, placed) = (room.pod_host(), f64::from(placed));
        let of_host = |amount: fn(Host) -> u64| {
            let allocatable = amount(*cluster.topology.hosts.get(node.index())?);
            let number = |amount: u64| amount as i64 as f64;
            let (requested, default_requested) =
                (number(amount(request)), number(amount(default_part(request))));
            (allocatable != 0 && allocatable != Host::UNLIMITED).then(|| Load {
                allocatable: number(allocatable),
                in_use: number(allocatable - amount(occupancy.host(node))) + placed * requested,
                requested,
                default_in_use: number(amount(self.default_requests[node.index()]))
                    + placed * default_requested,
                default_requested,
            })
        };
        let of_gpus = || {
            let (allocatable, requested) = (f64::from(cluster.topology.gpus(node)), room.pod_gpus(node));
            let in_use = allocatable - occupancy.free_gpus_on(node).number() + placed * requested;
            (requested > 0.0).then_some(Load {
                allocatable,
                in_use,
                requested,
                default_in_use: 0.0,
                default_requested: 0.0,
            })
        };
        let (cpus, memory) = (of_host(|host| host.cpus), of_host(|host| host.memory));
        let load = |resource| match resource {
            ScoredResource::Cpu => cpus,
            ScoredResource::Memory => memory,
            ScoredResource::Gpu => of_gpus(),
        };
        let weighted =
            profile.resources.iter().filter_map(|&(resource, weight)| Some((load(resource)?, weight)));
        // Where a scenario gives its nodes no CPUs and no memory, their GPUs stand in for those.
        let fit = fit_score(weighted, profile).or_else(|| {
            cpus.or(memory)
                .map_or_else(|| fit_score(of_gpus().map(|it| (it, 1)).into_iter(), profile), |_| None)
        });
        let balanced = profile.balanced_resources.iter().filter_map(|&resource| load(resource));
        profile.fit_weight * fit.unwrap_or(0) + profile.balance_weight * balance_score(balanced, profile)
    }
}

/// NodeResourcesFit: the weighted mean of each resource's score, from 0 to 100.
#[inline]
fn fit_score(loads: impl Iterator<Item = (Load, u32)>, profile: &SchedulerProfile) -> Option<u32> {
    let is_shaped = profile.strategy == ScoringStrategy::RequestedToCapacityRatio;
    let (mut sum, mut weights) = (0, 0);
    for (Load { allocatable, in_use, requested, default_in_use, default_requested }, weight) in loads {
        let used = (in_use + requested + default_in_use + default_requested).min(allocatable);
        let percent = |amount: f64| (100.0 * amount / allocatable) as u32;
        let score = match profile.strategy {
            ScoringStrategy::LeastAllocated => percent(allocatable - used),
            ScoringStrategy::MostAllocated => percent(used),
            ScoringStrategy::RequestedToCapacityRatio => {
                along_shape(&profile.shape, percent(used).into()) as u32
            }
        };
        if score > 0 || !is_shaped {
            (sum, weights) = (sum + weight * score, weights + weight);
        }
    }
    (sum + if is_shaped { weights / 2 } else { 0 }).checked_div(weights)
}

/// The score at a percentage, on straight lines between the points.
fn along_shape(shape: &[(i64, i64)], percent: i64) -> i64 {
    match shape.iter().position(|&(at, _)| percent <= at) {
        Some(0) => shape[0].1,
        Some(index) => {
            let [(from, low), (to, high)] = [shape[index - 1], shape[index]];
            low + (high - low) * (percent - from) / (to - from)
        }
        None => shape[shape.len() - 1].1,
    }
}

/// BalancedAllocation: 100, less the standard deviation of the percentages in use. A pod with no requests is not scored.
#[inline]
fn balance_score(loads: impl Iterator<Item = Load>, profile: &SchedulerProfile) -> u32 {
    let (mut before, mut after, mut count, mut has_request) = ([0.0; 3], [0.0; 3], 0, false);
    for Load { allocatable, in_use, requested, .. } in loads.take(3) {
        if profile.scores_change_of_balance {
            before[count] = (in_use / allocatable).min(1.0);
        }
        after[count] = ((in_use + requested) / allocatable).min(1.0);
        (count, has_request) = (count + 1, has_request || requested > 0.0);
    }
    let evenness = |shares: [f64; 3]| {
        let deviation = match shares[..count] {
            [a, b] => ((a - b) / 2.0).abs(),
            [a, b, c] => {
                (shares.iter().map(|it| it - (a + b + c) / 3.0).map(|it| it * it).sum::<f64>() / 3.0).sqrt()
            }
            _ => 0.0,
        };
        ((1.0 - deviation) * 100.0) as u32
    };
    match (has_request, profile.scores_change_of_balance) {
        (false, _) => 0,
        (true, false) => evenness(after),
        (true, true) => 50 + (50 + evenness(after) - evenness(before)) / 2,
    }
}

/// The weighted scores of NodeAffinity and TaintToleration. Each is scaled to the highest count in the sample.
fn likings(likes: &Likes, sample: impl Iterator<Item = NodeId>, pods: &Pods<'_>) -> Vec<u32> {
    let counts = Vec::from_iter(sample.map(|node| {
        let met =
            likes.preferences.iter().filter(|it| it.selector.matches(|key| pods.cluster.label(node, key)));
        [met.map(|it| it.weight).sum(), likes.taints[pods.cluster.topology.group(node)]]
    }));
    let highest = [0, 1].map(|index| counts.iter().map(|counts| counts[index]).max().unwrap_or(0).max(1));
    let weighted = |[affinity, taints]: [u32; 2]| {
        pods.profile.affinity_weight * (100 * affinity / highest[0])
            + pods.profile.taint_weight * (100 - 100 * taints / highest[1])
    };
    counts.into_iter().map(weighted).collect()
}
