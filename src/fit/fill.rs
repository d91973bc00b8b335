//! Fills a room: chooses a node for each of the job's pods, and turns that placement into an allocation.

use std::ops::{ControlFlow, RangeInclusive};

use super::node_layout::PodSet;
use super::pod_counts::PodCounts;
use super::{Pick, Room, pack, segments, span};
use crate::base::units::Gpus;
use crate::cluster::{Allocation, DomainId, GpuChoice, NodeId, Part, Placement, Slice};

impl Room<'_> {
    /// Places the job on the nodes that `pick` prefers: whole nodes or larger shares first, and then the rest.
    pub fn fill(&self, pick: Pick) -> Placement {
        span::fill_within(self, |room| room.fill_ignoring_span(pick))
    }

    /// Places the job on the nodes with the least keys, as far as its shape allows. Ties go by file order. Each
    /// node takes as many tasks as it can before the next takes any.
    pub fn fill_by_key<K: Ord>(&self, mut key: impl FnMut(NodeId) -> K) -> Placement {
        span::fill_within(self, |room| room.fill_in_order(&mut key))
    }

    /// Puts one pod on each of these nodes, so a node comes once for each task. The smaller pods go last. Nothing
    /// is checked: [`Offer::accepts`](crate::Offer::accepts) does that.
    pub fn place_on(&self, nodes: impl IntoIterator<Item = NodeId>) -> Placement {
        let mut placement = Placement::default();
        self.assign(nodes, self.all_pods(), &mut placement);
        placement
    }

    /// Where `pick` would put the job, for looking ahead without a policy.
    pub(crate) fn allocation(&self, pick: Pick, shared_gpu_id: u64) -> Allocation {
        self.allocate(self.fill(pick), shared_gpu_id).expect("a filled room has a GPU for its job")
    }

    /// The least that the job would take if it had this node of the room. It counts as all the job's GPUs.
    pub(crate) fn smallest_pod_on(&self, node: NodeId) -> Allocation {
        let placement = Placement::from_iter([(node, self.layout.smallest_pods().gpus)]);
        self.allocate(placement, 0).expect("a room's node has a GPU for its job")
    }

    /// Adds to a valid placement all else that the job takes. A GPU that the job is the first to share gets the id
    /// `shared_gpu_id`.
    #[inline(always)]
    pub(super) fn allocate(
        &self,
        placement: Placement,
        shared_gpu_id: u64,
    ) -> Result<Allocation, &'static str> {
        let mut charge = self.fit.need.least();
        let mut slice = None;
        let node = NodeId::first_in(placement.parts[0].word as usize, placement.parts[0].mask);
        if let Some(gpu_share) = self.gpu_share_on(node) {
            let mut gpus = self.gpus_on(node);
            let gpu = match placement.gpu {
                GpuChoice::Fullest => {
                    gpus.min_by_key(|gpu| Gpus::ONE - gpu.map_or(Gpus::ZERO, |gpu| gpu.used))
                }
                GpuChoice::Unused => gpus.find(Option::is_none),
                GpuChoice::Open(id) => gpus.find(|gpu| gpu.is_some_and(|gpu| gpu.id == id)),
            };
            let gpu = gpu.ok_or("the GPU that it names does not hold the job")?;
            let (id, used, slots) =
                gpu.map_or((shared_gpu_id, Gpus::ZERO, 0), |gpu| (gpu.id, gpu.used, gpu.slots));
            charge = gpu_share.charge;
            if charge < Gpus::ONE {
                slice = gpu_share.position(used, slots).map(|slots| Slice { gpu: id, slots });
            }
        }
        let task = if self.layout.stacks_pods { self.layout.large.gpus } else { 0 };
        Ok(Allocation {
            placement,
            charge,
            load: self.fit.need.shape.load,
            host: self.host,
            task,
            is_outage: false,
            is_of_failed_gpus: false,
            exclusive: self.fit.need.exclusive(),
            slice,
            pieces: None,
        })
    }

    pub(super) fn fill_ignoring_span(&self, pick: Pick) -> Placement {
        let mut placement = Placement::default();
        match (pick, self.layout.segment) {
            (Pick::Packed, _) => return pack::fill(self),
            (_, Some(_)) => return self.fill_in_order(|node| pick.key(self.occupancy(), node)),
            (_, None) => self.fill_domain(self.domain, self.all_pods(), pick, &mut placement),
        }
        placement
    }

    fn fill_in_order<K: Ord>(&self, key: impl FnMut(NodeId) -> K) -> Placement {
        let nodes = self.nodes_by_key(self.domain, key);
        match self.layout.segment {
            Some(segment) => self.place_on(segments::choose(self, segment, nodes)),
            None => self.place_on(nodes),
        }
    }

    /// A domain's eligible nodes in the order of their keys, each repeated for every pod that it could take. Nodes
    /// beyond those that the job needs may be left out.
    fn nodes_by_key<K: Ord>(
        &self,
        domain: DomainId,
        mut key: impl FnMut(NodeId) -> K,
    ) -> impl Iterator<Item = NodeId> {
        let wanted = self.layout.pods() as usize;
        let keyed = self.nodes_in(domain).map(|node| (key(node), node));
        let mut keyed: Vec<_> = match wanted == 1 && self.layout.segment.is_none() {
            true => keyed.min().into_iter().collect(),
            false => keyed.collect(),
        };
        if self.layout.small.count == 0 && self.layout.segment.is_none() && wanted < keyed.len() {
            keyed.select_nth_unstable(wanted);
            keyed.truncate(wanted);
        }
        keyed.sort_unstable();
        keyed.into_iter().flat_map(|(_, node)| std::iter::repeat_n(node, self.job_pods_on(node) as usize))
    }

    /// Gives the large pods of `rest` to the first nodes that can take them, and the small pods to the first of the
    /// other nodes.
    fn assign(
        &self,
        nodes: impl IntoIterator<Item = NodeId>,
        mut rest: PodCounts,
        placement: &mut Placement,
    ) {
        if self.layout.stacks_pods {
            let mut nodes: Vec<_> = nodes.into_iter().take(rest.large as usize).collect();
            nodes.sort();
            for tasks in nodes.chunk_by(|a, b| a == b) {
                let node = tasks[0];
                placement.add(node.word(), node.bit(), tasks.len() as u32 * self.layout.large.gpus);
            }
            return;
        }
        for node in nodes {
            let is_large = rest.large > 0 && self.takes_large(node);
            let (left, pod_set) = if is_large {
                (&mut rest.large, &self.layout.large)
            } else {
                (&mut rest.small, &self.layout.small)
            };
            if *left > 0 {
                *left -= 1;
                placement.add(node.word(), node.bit(), pod_set.gpus);
            }
        }
    }

    /// Places pods that the domain is known to hold, with no regard to segments or to the levels below.
    pub(super) fn fill_domain(
        &self,
        domain: DomainId,
        pods: PodCounts,
        pick: Pick,
        placement: &mut Placement,
    ) {
        if self.layout.stacks_pods || (self.occupancy().has_spare() && pick != Pick::First) {
            return self.assign(
                self.nodes_by_key(domain, |node| pick.key(self.occupancy(), node)),
                pods,
                placement,
            );
        }
        let first = placement.parts.len();
        self.fill_pod_set(domain, &self.layout.large, pods.large, pick, &[], placement);
        if pods.small > 0 {
            let mut taken = Placement::from(&placement.parts[first..]);
            taken.normalise();
            self.fill_pod_set(domain, &self.layout.small, pods.small, pick, &taken.parts, placement);
        }
    }

    /// Places `count` pods of one size, each on a node of its own. The nodes in `taken` are skipped, and `taken` must
    /// have at most one part for each word, in order.
    fn fill_pod_set(
        &self,
        domain: DomainId,
        pod_set: &PodSet,
        mut count: u32,
        pick: Pick,
        taken: &[Part],
        placement: &mut Placement,
    ) {
        if count == 0 {
            return;
        }
        let mut take_from = |free: RangeInclusive<u32>| {
            if self.occupancy().count_with_free(&free) == 0 {
                return ControlFlow::Continue(());
            }
            self.for_each_eligible_word(domain, pod_set, &free, |word, mask| {
                let taken = taken
                    .binary_search_by_key(&word, |part| part.word as usize)
                    .map_or(0, |at| taken[at].mask);
                let chosen = take_lowest_bits(mask & !taken, &mut count);
                if chosen != 0 {
                    placement.add(word, chosen, pod_set.gpus);
                }
                if count == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })
        };
        let _ = match pick {
            Pick::First => take_from(self.free_range(pod_set)),
            Pick::Tightest | Pick::Packed => {
                self.free_range(pod_set).try_for_each(|free| take_from(free..=free))
            }
            Pick::Emptiest => self.free_range(pod_set).rev().try_for_each(|free| take_from(free..=free)),
        };
    }
}

/// Returns up to `count` of the lowest set bits of a mask, and subtracts their number from `count`.
fn take_lowest_bits(mask: u64, count: &mut u32) -> u64 {
    let all = mask.count_ones();
    let taken = all.min(*count);
    *count -= taken;
    if taken == all { mask } else { mask ^ (0..taken).fold(mask, |rest, _| rest & (rest - 1)) }
}
