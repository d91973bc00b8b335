//! Chooses a room's nodes.

use std::cmp::Reverse;
use std::ops::{ControlFlow, RangeInclusive};

use super::room::Portion;
use super::shape::Slots;
use super::{Pick, Room};
use crate::cluster::{DomainId, NodeId, Part, Placement};

impl Room<'_> {
    /// Places the job on the nodes that `pick` prefers: whole nodes or larger shares first, and then the rest.
    pub fn fill(&self, pick: Pick) -> Placement {
        let free = |node| self.occupancy.free_on(node);
        match (pick, self.way.segment) {
            (Pick::Packed, _) => self.pack(),
            (Pick::First, Some(_)) => self.fill_by_key(|node| node),
            (Pick::Tightest, Some(_)) => self.fill_by_key(free),
            (Pick::Emptiest, Some(_)) => self.fill_by_key(|node| Reverse(free(node))),
            (_, None) => {
                let mut placement = Placement::default();
                self.fill_domain(self.domain, self.whole_job(), pick, &mut placement);
                placement
            }
        }
    }

    /// Places the job on the nodes with the least keys, as far as its shape allows. Ties go by file order.
    pub fn fill_by_key<K: Ord>(&self, mut key: impl FnMut(NodeId) -> K) -> Placement {
        let mut keyed: Vec<_> = self.nodes().map(|node| (key(node), node)).collect();
        let wanted = self.way.nodes() as usize;
        if self.way.small.count == 0 && self.way.segment.is_none() && wanted < keyed.len() {
            keyed.select_nth_unstable(wanted);
            keyed.truncate(wanted);
        }
        keyed.sort_unstable();
        let nodes = keyed.into_iter().map(|(_, node)| node);
        match self.way.segment {
            Some(segment) => self.assign(self.choose_segments(segment, nodes)),
            None => self.assign(nodes),
        }
    }

    /// Gives the large slots to the first nodes that can take them, and the small ones to the first of the others.
    pub(super) fn assign(&self, nodes: impl IntoIterator<Item = NodeId>) -> Placement {
        let mut rest = self.whole_job();
        let slots = nodes.into_iter().filter_map(|node| {
            let is_large = rest.large > 0 && self.takes_large(node);
            let (left, slots) = if is_large {
                (&mut rest.large, &self.way.large)
            } else {
                (&mut rest.small, &self.way.small)
            };
            *left = left.checked_sub(1)?;
            Some((node, slots.gpus))
        });
        slots.collect()
    }

    pub(super) fn takes_large(&self, node: NodeId) -> bool {
        self.eligible(&self.way.large, node.word(), node.bit()) != 0
    }

    /// Adds a portion that the domain is known to hold, with no regard to segments or to the levels below.
    pub(super) fn fill_domain(
        &self,
        domain: DomainId,
        portion: Portion,
        pick: Pick,
        placement: &mut Placement,
    ) {
        let first = placement.parts.len();
        self.fill_slots(domain, &self.way.large, portion.large, pick, &[], placement);
        if portion.small > 0 {
            let mut taken = Placement { parts: placement.parts[first..].into() };
            taken.normalise();
            self.fill_slots(domain, &self.way.small, portion.small, pick, &taken.parts, placement);
        }
    }

    /// `taken` has at most one part for each word, in order.
    fn fill_slots(
        &self,
        domain: DomainId,
        slots: &Slots,
        mut count: u32,
        pick: Pick,
        taken: &[Part],
        placement: &mut Placement,
    ) {
        if count == 0 {
            return;
        }
        let mut take_from = |free: RangeInclusive<u32>| {
            if self.occupancy.count_with_free(&free) == 0 {
                return ControlFlow::Continue(());
            }
            self.each_word(domain, slots, &free, |word, mask| {
                let taken = taken
                    .binary_search_by_key(&word, |part| part.word as usize)
                    .map_or(0, |at| taken[at].mask);
                let chosen = lowest_bits(mask & !taken, &mut count);
                if chosen != 0 {
                    placement.add(word, chosen, slots.gpus);
                }
                if count == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })
        };
        let _ = match pick {
            Pick::First => take_from(self.range(slots)),
            Pick::Tightest | Pick::Packed => self.range(slots).try_for_each(|free| take_from(free..=free)),
            Pick::Emptiest => self.range(slots).rev().try_for_each(|free| take_from(free..=free)),
        };
    }
}

/// Up to `count` of the lowest bits of a mask, which are then taken off the count.
fn lowest_bits(mask: u64, count: &mut u32) -> u64 {
    let all = mask.count_ones();
    let taken = all.min(*count);
    *count -= taken;
    if taken == all { mask } else { mask ^ (0..taken).fold(mask, |rest, _| rest & (rest - 1)) }
}
