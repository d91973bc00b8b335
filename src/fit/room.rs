//! What one domain has to offer a request, laid out in one way.

use std::ops::{ControlFlow, RangeInclusive};

use super::Fit;
use super::shape::{Slots, Way};
use crate::cluster::{DomainId, Host, NodeId, Occupancy, Topology, nodes_in};

/// A domain that holds the whole job, on GPUs of one model in one site. Filling it cannot fail.
#[derive(Clone, Copy)]
pub struct Room<'a> {
    pub(super) occupancy: &'a Occupancy,
    pub(super) way: &'a Way,
    pub(super) domain: DomainId,
    /// For each node.
    pub(super) host: Host,
}

/// How many slots of each kind: what is still to be placed, or what a domain can take of that.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Portion {
    pub large: u32,
    pub small: u32,
}

/// How many nodes of a domain could take a large slot, and how many any slot.
#[derive(Clone, Copy)]
pub(super) struct Supply {
    pub large: u32,
    pub any: u32,
}

impl Supply {
    pub fn portion_of(self, wanted: Portion) -> Portion {
        let large = self.large.min(wanted.large);
        Portion { large, small: (self.any - large).min(wanted.small) }
    }
}

impl<'a> Room<'a> {
    /// Until `holds` says so, it is only a candidate.
    pub(super) fn new(fit: Fit<'a>, way: &'a Way, domain: DomainId) -> Self {
        Self { occupancy: fit.occupancy, way, domain, host: fit.need.host.split(way.nodes()) }
    }

    /// The free GPUs of its domain. For the whole cluster, those of its site and model that match the job.
    pub fn free_gpus(&self) -> u32 {
        match self.domain == DomainId::CLUSTER && self.way.pool.len() < self.topology().node_count() {
            true => self.occupancy.free_in(&self.way.pool, u32::MAX),
            false => self.occupancy.free(self.domain),
        }
    }

    /// The nodes that could take a part of the job, in file order.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + use<'a> {
        let room = *self;
        let words = self.topology().domain(self.domain).words.iter();
        words.flat_map(move |&(word, mask)| nodes_in(word, room.eligible(room.way.least(), word, mask)))
    }

    /// The CPUs and memory that the job takes on each node.
    pub(crate) fn host(&self) -> Host {
        self.host
    }

    pub(super) fn topology(&self) -> &'a Topology {
        &self.occupancy.topology
    }

    pub(super) fn whole_job(&self) -> Portion {
        Portion { large: self.way.large.count, small: self.way.small.count }
    }

    pub(super) fn holds(&self) -> bool {
        let wanted = self.whole_job();
        if self.way.segment.is_none() {
            return self.supply(self.domain).portion_of(wanted) == wanted;
        }
        self.supply(self.domain).large >= self.way.nodes()
            || (wanted.small > 0 && self.holds_uneven_segments())
    }

    /// Counts no further than the job needs. With segments, it counts only whole segments of large slots.
    pub(super) fn supply(&self, domain: DomainId) -> Supply {
        let enough = self.way.nodes();
        let large = self.large_supply(domain, enough);
        match self.way.small.count > 0 && self.way.segment.is_none() {
            true => Supply { large, any: self.count(domain, &self.way.small, enough).max(large) },
            false => Supply { large, any: large },
        }
    }

    pub(super) fn large_supply(&self, id: DomainId, enough: u32) -> u32 {
        let domain = self.topology().domain(id);
        match self.way.segment {
            Some(segment)
                if self.occupancy.free(id) < segment.nodes * self.way.large.gpus
                    && domain.level >= segment.level =>
            {
                0
            }
            Some(segment) if domain.level > segment.level => {
                let mut found = 0;
                for &child in &domain.children {
                    found += self.large_supply(child, enough);
                    if found >= enough {
                        break;
                    }
                }
                found
            }
            Some(segment) if domain.level == segment.level => {
                self.count(id, &self.way.large, enough) / segment.nodes * segment.nodes
            }
            _ => self.count(id, &self.way.large, enough),
        }
    }

    /// How many nodes of a domain could take one of these slots. Counting may stop once there are `enough`.
    pub(super) fn count(&self, domain: DomainId, slots: &Slots, enough: u32) -> u32 {
        if domain == DomainId::CLUSTER && slots.is_exhaustive && !self.occupancy.limits(self.host) {
            return self.occupancy.count_with_free(&self.range(slots));
        }
        let mut found = 0;
        let _ = self.each_word(domain, slots, &self.range(slots), |_, mask| {
            found += mask.count_ones();
            if found >= enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found
    }

    /// The numbers of free GPUs with which a node can take one of these slots.
    pub(super) fn range(&self, slots: &Slots) -> RangeInclusive<u32> {
        slots.gpus..=self.topology().tallest
    }

    /// Those of these nodes that could take one of these slots.
    pub(super) fn eligible(&self, slots: &Slots, word: usize, mask: u64) -> u64 {
        self.eligible_with(slots, &self.range(slots), word, mask)
    }

    pub(super) fn eligible_with(
        &self,
        slots: &Slots,
        free: &RangeInclusive<u32>,
        word: usize,
        mask: u64,
    ) -> u64 {
        match mask & slots.hosts.word(word) {
            0 => 0,
            mask => self.occupancy.with_host(word, mask & self.occupancy.with_free(word, free), self.host),
        }
    }

    /// Visits in file order a domain's eligible nodes whose free GPUs lie in a range.
    pub(super) fn each_word(
        &self,
        domain: DomainId,
        slots: &Slots,
        free: &RangeInclusive<u32>,
        mut visit: impl FnMut(usize, u64) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let mut visit_eligible = |word, mask| match self.eligible_with(slots, free, word, mask) {
            0 => ControlFlow::Continue(()),
            mask => visit(word, mask),
        };
        match domain {
            DomainId::CLUSTER => {
                self.occupancy.each_word_with_free(slots.hosts.words(), free, |word| visit_eligible(word, !0))
            }
            _ => self
                .topology()
                .domain(domain)
                .words
                .iter()
                .try_for_each(|&(word, mask)| visit_eligible(word, mask)),
        }
    }
}
