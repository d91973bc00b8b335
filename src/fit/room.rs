//! A room: a domain that holds a request in one of its layouts. This file has what a policy can ask about a room.
//! `capacity.rs` counts the pods that fit, and `fill.rs` chooses their nodes.

use super::Fit;
use super::node_layout::NodeLayout;
use crate::base::units::Gpus;
use crate::cluster::{DomainId, GpuShare, Host, NodeId, Occupancy, SharedGpu, Topology, nodes_in};

/// A domain that holds the whole job, on GPUs of one model in one site. Filling it cannot fail. Only a
/// [merged room](crate::Offer::merged_rooms) of a job of one node may have several models or sites.
///
/// The job comes in *pods*: one for each of its nodes, or else its tasks, of which a node may take several. Tasks
/// that must share a node make one pod. Where pods differ in size, the counts here are of the largest.
#[derive(Clone, Copy)]
pub struct Room<'a> {
    pub(super) fit: Fit<'a>,
    pub(super) layout: &'a NodeLayout,
    pub(super) domain: DomainId,
    /// The CPUs and memory of each pod.
    pub(super) host: Host,
    /// Whether a matching node's free GPUs alone decide if it can take a pod, which allows faster counting.
    pub(super) only_gpus_matter: bool,
}

impl<'a> Room<'a> {
    /// Makes a candidate, which may be offered to a policy only if `holds` is true of it.
    pub(super) fn new(fit: Fit<'a>, layout: &'a NodeLayout, domain: DomainId) -> Self {
        let Fit { occupancy, need, restrictions } = fit;
        let only_gpus_matter = restrictions.is_none()
            && layout.gpu_shares.is_none()
            && !occupancy.has_exclusive()
            && (layout.large.gpus > 0 || !occupancy.has_outage())
            && !occupancy.limits(need.host);
        Self { fit, layout, domain, host: need.host.split(layout.pods()), only_gpus_matter }
    }

    /// The domain that holds the job.
    pub fn domain(&self) -> DomainId {
        self.domain
    }

    /// The free GPUs of the room's site and GPU model, on the nodes of its domain that match the job. What is left of
    /// shared GPUs is included.
    pub fn free_gpus(&self) -> f64 {
        self.pool_free().number()
    }

    /// The nodes that could take a part of the job, in file order.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + use<'a> {
        self.nodes_in(self.domain)
    }

    /// Like [`nodes`](Self::nodes), for a domain inside the room. The result for any other domain is unspecified.
    pub fn nodes_in(&self, domain: DomainId) -> impl Iterator<Item = NodeId> + use<'a> {
        let room = *self;
        let words = self.topology().domain(domain).words.iter();
        words.flat_map(move |&(word, mask)| {
            nodes_in(word, room.eligible(room.layout.smallest_pods(), word, mask))
        })
    }

    /// The nodes for which [`pods_on`](Self::pods_on) is above 0, in file order.
    pub(crate) fn nodes_for_largest_pods(&self) -> Vec<NodeId> {
        let mut nodes = Vec::new();
        for &(word, mask) in &self.topology().domain(self.domain).words {
            let mask = self.eligible(&self.layout.large, word, mask);
            nodes.reserve(mask.count_ones() as usize);
            nodes.extend(nodes_in(word, mask));
        }
        debug_assert!(self.nodes().filter(|&node| self.pods_on(node) > 0).eq(nodes.iter().copied()));
        nodes
    }

    /// How many pods the job has.
    pub fn pods(&self) -> u32 {
        self.layout.pods()
    }

    /// Whether a node may take several of the job's pods.
    pub fn stacks_pods(&self) -> bool {
        self.layout.stacks_pods
    }

    /// What a pod would take of a node's GPUs. For part of a GPU, that depends on how the node shares them.
    pub fn pod_gpus(&self, node: NodeId) -> f64 {
        self.gpu_share_on(node)
            .map_or(Gpus::whole(self.layout.large.gpus), |gpu_share| gpu_share.charge)
            .number()
    }

    /// How many of the job's largest pods a node has room for: at most 1, if the pods must be on different nodes.
    pub fn pods_on(&self, node: NodeId) -> u32 {
        match self.takes_large(node) {
            true if self.layout.stacks_pods || self.pods() == 1 => self.large_pods_on(node),
            takes_one => takes_one.into(),
        }
    }

    /// For a job of part of a GPU: the node's partly used GPUs that hold it, and then `None` if a wholly free one would
    /// do. [`Placement::on_gpu`](crate::Placement::on_gpu) takes either. For any other job there are none.
    pub fn gpus_on(&self, node: NodeId) -> impl Iterator<Item = Option<SharedGpu>> + use<'a> {
        let gpu_share = self.gpu_share_on(node);
        let shared = gpu_share.into_iter().flat_map({
            let shared = self.shared_gpus_on(node);
            move |gpu_share| {
                shared.iter().filter(move |gpu| gpu_share.position(gpu.used, gpu.slots).is_some())
            }
        });
        shared
            .copied()
            .map(Some)
            .chain((gpu_share.is_some() && self.occupancy().free_on(node) > 0).then_some(None))
    }

    /// The CPUs and memory of each pod.
    pub(crate) fn pod_host(&self) -> Host {
        self.host
    }

    /// The fewest nodes that the job's largest pods take, and the GPUs of such a pod.
    pub(crate) fn largest_pods(&self) -> (u32, u32) {
        (if self.layout.stacks_pods { 1 } else { self.layout.large.count }, self.layout.large.gpus)
    }

    /// Like `pods_on` for one of the room's nodes, but counts each of the tasks that make up a pod.
    pub(crate) fn tasks_on(&self, node: NodeId) -> u32 {
        match self.fit.need.shape.topology_request.tasks_per_pod {
            1 => self.pods_on(node),
            tasks => {
                let ceiling = self.fit.restrictions.map_or(u32::MAX, |it| it.ceiling(node));
                let by_gpus =
                    self.occupancy().free_on(node).min(ceiling) / (self.layout.large.gpus / tasks).max(1);
                by_gpus.min(self.occupancy().host(node).times(self.host.split(tasks)))
            }
        }
    }

    pub(super) fn occupancy(&self) -> &'a Occupancy {
        self.fit.occupancy
    }

    pub(super) fn topology(&self) -> &'a Topology {
        &self.fit.occupancy.topology
    }

    /// What a job of part of a GPU takes on this node. `None` for any other job.
    pub(super) fn gpu_share_on(&self, node: NodeId) -> Option<GpuShare> {
        self.layout.gpu_shares.as_ref().map(|gpu_shares| gpu_shares[self.topology().group(node)])
    }

    /// A node's partly used GPUs, unless the restrictions keep the job off them.
    pub(super) fn shared_gpus_on(&self, node: NodeId) -> &'a [SharedGpu] {
        let is_barred = self
            .fit
            .restrictions
            .is_some_and(|restrictions| restrictions.barred_shared_gpus(node.word()) & node.bit() != 0);
        if is_barred { &[] } else { self.occupancy().open_on(node) }
    }

    /// The exact amount behind `free_gpus`.
    pub(super) fn pool_free(&self) -> Gpus {
        if self.domain == DomainId::CLUSTER {
            return self.occupancy().free_gpus_in(&self.layout.pool, Gpus::UNLIMITED);
        }
        let words = &self.topology().domain(self.domain).words;
        words
            .iter()
            .map(|&(word, mask)| self.occupancy().free_gpus_among(word, mask & self.layout.pool.word(word)))
            .sum()
    }
}
