//! What is free right now, indexed so that neither a query nor a change has to look at every node.
//!
//! A *word* is 64 consecutive nodes, and a *mask* has a bit for each of them. A GPU is *open* while jobs have shares
//! of it. An *amount* of free GPUs includes what is free on open GPUs, whereas a plain count does not.

use std::ops::{ControlFlow, Range, RangeInclusive};
use std::sync::Arc;

use super::allocation::Allocation;
use super::budget::Budget;
use super::exclusivity::Exclusivity;
use super::host::Host;
use super::node_set::{NodeId, NodeSet, nodes_in};
use super::placement::{Part, SharedGpu};
use super::shared_gpus::SharedGpus;
use super::tiers::Tiers;
use super::topology::{DomainId, Extent, Topology};
use crate::base::growing::grown;
use crate::base::units::Gpus;

/// The free GPUs, CPUs, memory and power of a cluster. It does not know which job holds what.
#[derive(Clone)]
pub(crate) struct Occupancy {
    pub topology: Arc<Topology>,
    /// A row of `stride` masks for each word. Mask k has the nodes with at least k GPUs free, and the last is empty.
    /// Taking GPUs from up to 64 nodes is then a shift along the row.
    at_least: Vec<u64>,
    /// `at_least` as it is with no job running.
    installed: Arc<[u64]>,
    /// The length of a row: the most GPUs of any node, plus 2.
    stride: usize,
    /// A row for each 64 words. Mask k has the words in which some node has exactly k GPUs free.
    words_with: Vec<u64>,
    /// Entry k is the number of nodes with at least k GPUs free.
    counts: Vec<u32>,
    /// Indexed by domain: its wholly free GPUs.
    free: Vec<u32>,
    /// Indexed by domain of the lowest level: how many of its nodes have GPUs, and all of them free.
    empty_nodes: Vec<u32>,
    tiers: Tiers,
    /// Indexed by node: its free CPUs and memory. The list is empty if no node limits either.
    hosts: Vec<Host>,
    /// Indexed by `Extent::index`: the GPUs on wholly free nodes, and then in the wholly free domains of each level.
    whole: Vec<u32>,
    /// The open GPUs. This is `None` until the first GPU is shared.
    shares: Option<Box<SharedGpus>>,
    /// This is `None` unless some request is exclusive.
    exclusivity: Option<Box<Exclusivity>>,
    /// Indexed by word: the nodes that are out of service. Words past the end have none.
    out_of_service: Vec<u64>,
    out_of_service_count: u32,
    /// This is `None` unless there are power or cooling domains.
    pub budget: Option<Box<Budget>>,
}

impl Occupancy {
    /// The occupancy of a cluster with no job running.
    pub fn new(topology: &Arc<Topology>, has_exclusive: bool) -> Self {
        let stride = topology.max_node_gpus as usize + 2;
        let words = topology.node_count().div_ceil(64);
        let mut at_least = vec![0; words * stride];
        let mut words_with = vec![0; words.div_ceil(64) * stride];
        let mut counts = vec![0; stride];
        let mut empty_nodes = vec![0; topology.domains().len()];
        for node in (0..topology.node_count()).map(NodeId::new) {
            let gpus = topology.gpus(node) as usize;
            at_least[node.word() * stride..][..=gpus].iter_mut().for_each(|mask| *mask |= node.bit());
            empty_nodes[topology.home(node).index()] += u32::from(gpus > 0);
            counts[..=gpus].iter_mut().for_each(|count| *count += 1);
            words_with[node.word() / 64 * stride + gpus] |= 1 << (node.word() % 64);
        }
        let mut whole = vec![0; topology.top().index() + 1];
        whole[0] = topology.installed();
        for domain in topology.domains().iter().skip(1).filter(|domain| !domain.is_filler) {
            whole[domain.level.index() + 1] += domain.gpus;
        }
        Self {
            installed: at_least[..].into(),
            at_least,
            stride,
            words_with,
            counts,
            empty_nodes,
            free: topology.domains().iter().map(|domain| domain.gpus).collect(),
            tiers: Tiers::new(topology),
            hosts: topology.hosts.clone(),
            whole,
            shares: None,
            budget: None,
            out_of_service: Vec::new(),
            out_of_service_count: 0,
            exclusivity: has_exclusive.then(|| Box::new(Exclusivity::new(topology))),
            topology: topology.clone(),
        }
    }

    /// The wholly free GPUs of a domain.
    pub fn free(&self, domain: DomainId) -> u32 {
        self.free[domain.index()]
    }

    /// How many nodes of a declared domain of the lowest level have GPUs, and all of them free.
    pub fn empty_nodes(&self, domain: DomainId) -> u32 {
        self.empty_nodes[domain.index()]
    }

    /// The wholly free GPUs of a node.
    pub fn free_on(&self, node: NodeId) -> u32 {
        self.row(node.word()).partition_point(|mask| mask & node.bit() != 0) as u32 - 1
    }

    /// The free GPUs of a domain, including what is free on open GPUs.
    pub fn amount(&self, domain: DomainId) -> Gpus {
        Gpus::whole(self.free(domain))
            + self.shares.as_ref().map_or(Gpus::ZERO, |shares| shares.spare[domain.index()])
    }

    pub fn total_free_gpus(&self) -> Gpus {
        self.amount(DomainId::CLUSTER)
    }

    pub fn free_gpus_on(&self, node: NodeId) -> Gpus {
        Gpus::whole(self.free_on(node)) + self.spare_on(node)
    }

    /// The free amount on the nodes of a mask.
    pub fn free_gpus_among(&self, word: usize, mask: u64) -> Gpus {
        let counts = self.row(word)[1..].iter().map(|at_least| (at_least & mask).count_ones());
        let spare = nodes_in(word, mask & self.with_open(word)).map(|node| self.spare_on(node));
        Gpus::whole(counts.take_while(|&count| count > 0).sum()) + spare.sum()
    }

    /// The free amount on a set of nodes. Counting may stop once there is `enough`.
    #[inline]
    pub fn free_gpus_in(&self, nodes: &NodeSet, enough: Gpus) -> Gpus {
        if nodes.len() == self.topology.node_count() {
            self.total_free_gpus()
        } else {
            self.sum_free_in(nodes, enough)
        }
    }

    fn sum_free_in(&self, nodes: &NodeSet, enough: Gpus) -> Gpus {
        if nodes.words().len() == 1 {
            return self.free_gpus_among(nodes.words().start, nodes.word(nodes.words().start));
        }
        let mut free = Gpus::ZERO;
        let _ = self.each_word_with_free(
            nodes.words(),
            &(u32::from(!self.has_spare())..=self.topology.max_node_gpus),
            |word| {
                free += self.free_gpus_among(word, nodes.word(word));
                if free >= enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            },
        );
        free
    }

    /// Whether any GPU is partly free. If none is, counts of whole GPUs put nodes and domains in their exact order.
    pub fn has_spare(&self) -> bool {
        self.shares.as_ref().is_some_and(|shares| shares.spare[DomainId::CLUSTER.index()] > Gpus::ZERO)
    }

    /// The GPUs of a node on which jobs have shares.
    pub fn open_on(&self, node: NodeId) -> &[SharedGpu] {
        self.shares.as_ref().map_or(&[], |shares| shares.on(node))
    }

    /// The nodes of a word that have shared GPUs in use.
    pub fn with_open(&self, word: usize) -> u64 {
        self.shares.as_ref().map_or(0, |shares| shares.nodes[word])
    }

    /// The sum of what is free on a node's open GPUs.
    fn spare_on(&self, node: NodeId) -> Gpus {
        self.open_on(node).iter().map(|gpu| Gpus::ONE - gpu.used).sum()
    }

    pub fn has_outage(&self) -> bool {
        self.out_of_service_count > 0
    }

    /// The nodes of a word that are out of service. They have no GPU free.
    pub fn out(&self, word: usize) -> u64 {
        self.out_of_service.get(word).copied().unwrap_or(0)
    }

    pub fn has_exclusive(&self) -> bool {
        self.exclusivity.is_some()
    }

    /// The nodes of a word that a job may not use, because it or another job is exclusive.
    pub fn barred(&self, word: usize, exclusive: Option<Extent>) -> u64 {
        self.exclusivity.as_ref().map_or(0, |exclusivity| exclusivity.barred(word, exclusive))
    }

    /// The nodes of a word whose free GPUs lie in a range, which may not go above the most GPUs of any node.
    pub fn with_free(&self, word: usize, gpus: &RangeInclusive<u32>) -> u64 {
        let row = self.row(word);
        row[*gpus.start() as usize] & !row[*gpus.end() as usize + 1]
    }

    /// How many nodes have free GPUs in this range.
    pub fn count_with_free(&self, gpus: &RangeInclusive<u32>) -> u32 {
        self.counts[*gpus.start() as usize] - self.counts[*gpus.end() as usize + 1]
    }

    /// Visits, in order, those of `words` in which some node's free GPUs lie in this range.
    pub fn each_word_with_free(
        &self,
        words: Range<usize>,
        gpus: &RangeInclusive<u32>,
        mut visit: impl FnMut(usize) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        for chunk in words.start / 64..words.end.div_ceil(64) {
            let row = &self.words_with[chunk * self.stride..][*gpus.start() as usize..=*gpus.end() as usize];
            let found = nodes_in(chunk, row.iter().fold(0, |found, mask| found | mask)).map(NodeId::index);
            found.filter(|word| words.contains(word)).try_for_each(&mut visit)?;
        }
        ControlFlow::Continue(())
    }

    /// The nodes of a mask that have the CPUs and memory of `wanted` free.
    pub fn with_host(&self, word: usize, mask: u64, wanted: Host) -> u64 {
        if !self.limits(wanted) {
            return mask;
        }
        nodes_in(word, mask)
            .filter(|node| self.host(*node).covers(wanted))
            .fold(0, |mask, node| mask | node.bit())
    }

    /// Whether CPUs or memory could keep a job that asks for `wanted` off any node.
    pub fn limits(&self, wanted: Host) -> bool {
        !self.hosts.is_empty() && wanted != Host::default()
    }

    /// The free CPUs and memory of a node.
    pub fn host(&self, node: NodeId) -> Host {
        self.hosts
            .get(node.index())
            .copied()
            .unwrap_or(Host { cpus: Host::UNLIMITED, memory: Host::UNLIMITED })
    }

    pub fn tiers(&self) -> &Tiers {
        &self.tiers
    }

    /// GPUs on wholly free nodes, and then in the wholly free domains of each level from the lowest up.
    pub fn whole(&self) -> &[u32] {
        &self.whole
    }

    /// Whether an allocation could be taken now: its GPUs, CPUs and memory are free, and its nodes are neither out of
    /// service nor barred. The allocation must have `pieces`.
    pub fn has_free(&self, allocation: &Allocation) -> bool {
        allocation.placement.nodes().all(|(node, gpus)| {
            let pieces = allocation.pieces.iter().flat_map(|pieces| &pieces.0);
            let own =
                pieces.filter(|(part, _)| part.word as usize == node.word() && part.mask & node.bit() != 0);
            let host = own.fold(Host::default(), |sum, &(_, host)| sum.changed(host, u64::saturating_add));
            let unavailable = self.out(node.word()) | self.barred(node.word(), allocation.exclusive);
            self.free_on(node) >= gpus && self.host(node).covers(host) && unavailable & node.bit() == 0
        })
    }

    /// Marks an allocation as in use. All of the allocation must be free.
    pub fn take(&mut self, allocation: &Allocation) {
        self.apply::<true>(allocation);
    }

    pub fn release(&mut self, allocation: &Allocation) {
        self.apply::<false>(allocation);
    }

    /// Takes an allocation, or releases it.
    pub fn apply<const TAKE: bool>(&mut self, allocation: &Allocation) {
        if let Some(budget) = &mut self.budget {
            budget.change::<TAKE>(allocation);
        }
        let parts = &allocation.placement.parts;
        if allocation.is_outage {
            for part in parts {
                *grown(&mut self.out_of_service, part.word as usize) ^= part.mask;
                let nodes = part.mask.count_ones();
                if TAKE { self.out_of_service_count += nodes } else { self.out_of_service_count -= nodes }
            }
        }
        let only_whole_gpus_change = allocation.is_outage
            || allocation.is_of_failed_gpus
            || (allocation.slice.is_none()
                && allocation.pieces.is_none()
                && self.exclusivity.is_none()
                && !self.limits(allocation.host));
        if only_whole_gpus_change {
            parts.iter().for_each(|&part| self.change_gpus::<TAKE>(part));
            return;
        }
        if let Some(pieces) = &allocation.pieces {
            for &(part, host) in &pieces.0 {
                self.change::<TAKE>(part, host);
            }
        } else {
            for &(mut part) in parts {
                if let Some(slice) = allocation.slice {
                    let shares = self.shares.get_or_insert_with(|| Box::new(SharedGpus::new(&self.topology)));
                    let node = NodeId::first_in(part.word as usize, part.mask);
                    // Only the first share of a GPU takes a whole GPU, and only the last gives it back.
                    part.gpus = shares.change::<TAKE>(&self.topology, node, slice, allocation.charge).into();
                }
                self.change::<TAKE>(part, allocation.host_on(part));
            }
        }
        if let Some(exclusivity) = &mut self.exclusivity {
            exclusivity.change::<TAKE>(&self.topology, allocation);
        }
    }

    /// Takes or releases the whole GPUs of a part, and `host` on each of its nodes.
    pub fn change<const TAKE: bool>(&mut self, part: Part, host: Host) {
        if self.limits(host) {
            for node in part.nodes() {
                let free = &mut self.hosts[node.index()];
                *free = free.changed(host, |free, by| if TAKE { free - by } else { free + by });
            }
        }
        self.change_gpus::<TAKE>(part);
    }

    #[inline(always)]
    fn change_gpus<const TAKE: bool>(&mut self, part: Part) {
        if part.gpus > 0 {
            let nodes = part.mask.count_ones();
            let whole = self.change_nodes::<TAKE>(part, nodes);
            adjust::<TAKE>(&mut self.free[DomainId::CLUSTER.index()], part.gpus * nodes);
            if self.free.len() > 1 {
                self.change_domains::<TAKE>(part, nodes, whole);
            }
        }
    }

    /// The masks of `at_least` for one word.
    fn row(&self, word: usize) -> &[u64] {
        &self.at_least[word * self.stride..][..self.stride]
    }

    /// Updates the indexes of nodes for a part of `nodes` nodes. Returns the nodes that have become wholly free, or
    /// ceased to be.
    #[inline(always)]
    fn change_nodes<const TAKE: bool>(&mut self, Part { word, gpus, mask }: Part, nodes: u32) -> u64 {
        let mut whole = 0;
        let (word, gpus, stride) = (word as usize, gpus as usize, self.stride);
        let row = &mut self.at_least[word * stride..][..stride];
        let installed = &self.installed[word * stride..][..stride];
        debug_assert!(!TAKE || row[gpus] & mask == mask, "a GPU was given twice");
        let count = |some: u64| if some == mask { nodes } else { some.count_ones() };
        // The loop runs in the direction that reads each mask before it is overwritten.
        for step in 1..stride - 1 {
            let k = if TAKE { step } else { stride - 1 - step };
            let source = if TAKE { row[(k + gpus).min(stride - 1)] } else { row[k.saturating_sub(gpus)] };
            let flipped = (row[k] ^ source) & mask;
            if flipped != 0 {
                row[k] ^= flipped;
                adjust::<TAKE>(&mut self.counts[k], count(flipped));
                let wholly = flipped & !installed[k + 1];
                if wholly != 0 {
                    whole |= wholly;
                    adjust::<TAKE>(&mut self.whole[0], k as u32 * count(wholly));
                }
            }
        }
        let (words_with, bit) = (&mut self.words_with[word / 64 * stride..][..stride], word % 64);
        for (words, pair) in words_with.iter_mut().zip(row.windows(2)) {
            *words = *words & !(1 << bit) | u64::from(pair[0] != pair[1]) << bit;
        }
        whole
    }

    /// Updates the indexes of network domains. `whole` is the mask that `change_nodes` returned.
    fn change_domains<const TAKE: bool>(&mut self, part: Part, nodes: u32, whole: u64) {
        for (mut id, piece) in self.topology.split(part.word as usize, part.mask) {
            adjust::<TAKE>(&mut self.empty_nodes[id.index()], (whole & piece).count_ones());
            let gpus = part.gpus * if piece == part.mask { nodes } else { piece.count_ones() };
            while id != DomainId::CLUSTER {
                let domain = self.topology.domain(id);
                let before = self.free[id.index()];
                let after = if TAKE { before - gpus } else { before + gpus };
                self.free[id.index()] = after;
                self.tiers.update(domain.level, id, before, after);
                if before.max(after) == domain.gpus && !domain.is_filler {
                    adjust::<TAKE>(&mut self.whole[domain.level.index() + 1], domain.gpus);
                }
                id = domain.parent;
            }
        }
    }
}

/// Lowers a free amount when taking, and raises it when releasing.
fn adjust<const TAKE: bool>(amount: &mut u32, by: u32) {
    *amount = if TAKE { *amount - by } else { *amount + by };
}

#[cfg(test)]
mod tests;
