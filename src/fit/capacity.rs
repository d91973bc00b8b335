//! Counts the pods that a room's nodes and domains could take, and so decides whether the room holds its job.
//!
//! A node is *eligible* for a pod if it matches the job, has the pod's GPUs, CPUs and memory free, and is not barred.

use std::ops::{ControlFlow, RangeInclusive};

use super::node_layout::PodSet;
use super::pod_counts::{PodCapacity, PodCounts};
use super::{Room, segments, span};
use crate::base::units::Gpus;
use crate::cluster::{DomainId, NodeId, nodes_in};

/// A node's capacity for pods that ask for no GPU. It is more than any node is asked for, and small enough to add up
/// over a cluster.
const MOST_ON_A_NODE: u32 = 4_000;

impl Room<'_> {
    pub(super) fn all_pods(&self) -> PodCounts {
        PodCounts { large: self.layout.large.count, small: self.layout.small.count }
    }

    /// Whether the domain has room for all the job's pods, in whole segments and within the job's span.
    pub(crate) fn holds(&self) -> bool {
        let (wanted, capacity) = (self.all_pods(), self.capacity(self.domain));
        let has_capacity = match self.layout.segment {
            None => capacity.holds(wanted),
            Some(_) => {
                capacity.large >= self.layout.pods()
                    || (wanted.small > 0 && segments::holds_with_small_pods(self))
            }
        };
        has_capacity && span::binding(self).is_none_or(|limit| span::choose_units(self, limit).is_some())
    }

    /// How many pods a domain could take. Counting may stop once the job fits. For a job with segments, only whole
    /// segments of large pods count.
    pub(super) fn capacity(&self, domain: DomainId) -> PodCapacity {
        let enough = self.layout.pods();
        let large = self.large_capacity(domain, enough);
        match self.layout.small.count > 0 && self.layout.segment.is_none() {
            true => PodCapacity {
                large: large.min(enough),
                any: self.count(domain, &self.layout.small, enough).min(enough),
            },
            false => PodCapacity { large, any: large },
        }
    }

    /// How many large pods a domain could take, in whole segments if the domain is at their level or above. Counting
    /// may stop once there are `enough`.
    pub(super) fn large_capacity(&self, id: DomainId, enough: u32) -> u32 {
        let Some(segment) = self.layout.segment else {
            return self.count(id, &self.layout.large, enough);
        };
        let domain = self.topology().domain(id);
        if domain.level < segment.level {
            return self.count(id, &self.layout.large, enough);
        }
        if self.occupancy().free(id) < segment.pods * self.layout.large.gpus {
            return 0;
        }
        if domain.level == segment.level {
            return self.count(id, &self.layout.large, enough) / segment.pods * segment.pods;
        }
        let mut found = 0;
        for &child in &domain.children {
            found += self.large_capacity(child, enough);
            if found >= enough {
                break;
            }
        }
        found
    }

    /// How many pods of one size a domain could take, ignoring segments. Counting may stop once there are `enough`.
    pub(super) fn count(&self, domain: DomainId, pod_set: &PodSet, enough: u32) -> u32 {
        let range = self.free_range(pod_set);
        // A node with room for n pods lies in n of these ranges, so their counts add up to the number of pods.
        let multiples = || range.clone().step_by(pod_set.gpus as usize).map(|gpus| gpus..=*range.end());
        if domain == DomainId::CLUSTER && pod_set.covers_cluster && self.only_gpus_matter {
            return match self.layout.stacks_pods {
                true => multiples().map(|free| self.occupancy().count_with_free(&free)).sum(),
                false => self.occupancy().count_with_free(&range),
            };
        }
        let mut found = 0;
        let _ = self.for_each_eligible_word(domain, pod_set, &range, |word, mask| {
            found += match (self.layout.stacks_pods, self.only_gpus_matter) {
                (false, _) => mask.count_ones(),
                (true, true) => multiples()
                    .map(|free| (mask & self.occupancy().with_free(word, &free)).count_ones())
                    .sum(),
                (true, false) => nodes_in(word, mask).map(|node| self.large_pods_on(node)).sum(),
            };
            if found >= enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found
    }

    /// How many pods of one job an eligible node could take: 1, unless the pods may share a node.
    pub(super) fn job_pods_on(&self, node: NodeId) -> u32 {
        if self.layout.stacks_pods { self.large_pods_on(node) } else { 1 }
    }

    /// How many large pods an eligible node has room for, if they could all go there.
    pub(super) fn large_pods_on(&self, node: NodeId) -> u32 {
        let free = self
            .occupancy()
            .free_on(node)
            .min(self.fit.restrictions.map_or(u32::MAX, |restrictions| restrictions.ceiling(node)));
        let by_gpus = match self.gpu_share_on(node) {
            None => free.checked_div(self.layout.large.gpus).unwrap_or(MOST_ON_A_NODE),
            Some(gpu_share) => {
                let on_shared: u64 =
                    self.shared_gpus_on(node).iter().map(|gpu| gpu_share.times(gpu.used, gpu.slots)).sum();
                (on_shared + u64::from(free) * gpu_share.times(Gpus::ZERO, 0)) as u32
            }
        };
        by_gpus.min(self.occupancy().host(node).times(self.host))
    }

    /// Whether a node is eligible for a large pod.
    pub(super) fn takes_large(&self, node: NodeId) -> bool {
        self.eligible(&self.layout.large, node.word(), node.bit()) != 0
    }

    /// The numbers of wholly free GPUs with which a node may be eligible for a pod of this set.
    pub(super) fn free_range(&self, pod_set: &PodSet) -> RangeInclusive<u32> {
        (if self.layout.gpu_shares.is_some() { 0 } else { pod_set.gpus })..=self.topology().max_node_gpus
    }

    /// The nodes of `mask` that are eligible for a pod of this set.
    pub(super) fn eligible(&self, pod_set: &PodSet, word: usize, mask: u64) -> u64 {
        self.eligible_with(pod_set, &self.free_range(pod_set), word, mask)
    }

    /// Like `eligible`, but only the nodes whose number of wholly free GPUs lies in `free`.
    fn eligible_with(&self, pod_set: &PodSet, free: &RangeInclusive<u32>, word: usize, mask: u64) -> u64 {
        match mask & pod_set.nodes.word(word) {
            0 => 0,
            mask if self.only_gpus_matter => mask & self.occupancy().with_free(word, free),
            mask => self.filter_beyond_gpus(pod_set, word, mask & self.occupancy().with_free(word, free)),
        }
    }

    /// Applies every test but that of wholly free GPUs: restrictions, outages, exclusive use, room on a shared GPU,
    /// CPUs and memory.
    fn filter_beyond_gpus(&self, pod_set: &PodSet, word: usize, mut mask: u64) -> u64 {
        let occupancy = self.occupancy();
        mask &= !self.fit.restrictions.map_or(0, |restrictions| restrictions.barred(word, pod_set.gpus))
            & !occupancy.out(word)
            & (!occupancy.barred(word, self.fit.need.exclusive())
                | self.fit.need.shape.own_exclusive_nodes.as_ref().map_or(0, |own| own.word(word)));
        if self.layout.gpu_shares.is_some() {
            let full = mask & occupancy.with_free(word, &(0..=0));
            let has_room = |&node: &NodeId| self.gpus_on(node).next().is_some();
            mask = nodes_in(word, full & occupancy.with_open(word))
                .filter(has_room)
                .fold(mask & !full, |mask, node| mask | node.bit());
        }
        occupancy.with_host(word, mask, self.host)
    }

    /// Visits in file order a domain's eligible nodes whose wholly free GPUs lie in a range.
    pub(super) fn for_each_eligible_word(
        &self,
        domain: DomainId,
        pod_set: &PodSet,
        free: &RangeInclusive<u32>,
        mut visit: impl FnMut(usize, u64) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let mut visit_eligible = |word, mask| match self.eligible_with(pod_set, free, word, mask) {
            0 => ControlFlow::Continue(()),
            mask => visit(word, mask),
        };
        match domain {
            DomainId::CLUSTER => self
                .occupancy()
                .each_word_with_free(pod_set.nodes.words(), free, |word| visit_eligible(word, !0)),
            _ => self
                .topology()
                .domain(domain)
                .words
                .iter()
                .try_for_each(|&(word, mask)| visit_eligible(word, mask)),
        }
    }
}
