//! Finds the room of a level that a policy asks for.

use std::cmp::{Ordering, Reverse};

use super::{Fit, Room};
use crate::cluster::{DomainId, Level, NodeId, Occupancy};

/// How to choose among domains or nodes that would all do. Any tie that is left goes to the first in file order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pick {
    /// The first in file order.
    First,
    /// The one with the fewest free GPUs.
    Tightest,
    /// The one with the most free GPUs.
    Emptiest,
    /// The tightest, with a tie going to the tightest parent. A room is filled from the top down, in as few
    /// domains as will do.
    Packed,
}

impl Pick {
    /// Orders nodes, the preferred one first, with no regard to their domains.
    pub(super) fn key(self, occupancy: &Occupancy, node: NodeId) -> u64 {
        match self {
            Self::First => 0,
            Self::Tightest | Self::Packed => occupancy.amount_on(node).parts(),
            Self::Emptiest => !occupancy.amount_on(node).parts(),
        }
    }

    /// Orders two domains of one level, the preferred one first.
    pub(super) fn compare(self, occupancy: &Occupancy, a: DomainId, b: DomainId) -> Ordering {
        let by_free = match self {
            Self::First => Ordering::Equal,
            Self::Tightest => occupancy.amount(a).cmp(&occupancy.amount(b)),
            Self::Emptiest => occupancy.amount(b).cmp(&occupancy.amount(a)),
            Self::Packed => {
                let (mut a, mut b) = (a, b);
                while a != b && occupancy.amount(a) == occupancy.amount(b) {
                    (a, b) = (occupancy.topology.domain(a).parent, occupancy.topology.domain(b).parent);
                }
                occupancy.amount(a).cmp(&occupancy.amount(b))
            }
        };
        by_free.then(a.cmp(&b))
    }
}

impl<'a> Fit<'a> {
    /// The widest level that the request should use: its `within`, or its `prefer` widened until there is room.
    pub fn level(self) -> Level {
        let widest = self.need.within().unwrap_or(self.occupancy.topology.top());
        let preferred = self.need.shape.prefer.map_or(widest.index(), Level::index)..widest.index();
        preferred.map(Level::new).find(|&level| self.room(level, Pick::Emptiest).is_some()).unwrap_or(widest)
    }

    /// Every room of a level, in file order.
    pub fn rooms(self, level: Level) -> impl Iterator<Item = Room<'a>> {
        let topology = &self.occupancy.topology;
        let domains = self.allows(level).then(|| topology.domains_of(level)).into_iter().flatten();
        domains
            .filter(|&domain| !topology.domain(domain).is_filler)
            .flat_map(move |domain| self.rooms_in(domain))
    }

    pub fn room(self, level: Level, pick: Pick) -> Option<Room<'a>> {
        if !self.allows(level) {
            return None;
        }
        if level == self.occupancy.topology.top() {
            return self.best_in(DomainId::CLUSTER, pick);
        }
        if pick == Pick::First {
            return self.rooms(level).next();
        }
        let mut best: Option<Room<'a>> = None;
        for tier in self.occupancy.tiers().from(level, self.need.whole(), pick == Pick::Emptiest) {
            for &domain in tier {
                if best.is_none_or(|best| pick.compare(self.occupancy, domain, best.domain).is_lt())
                    && !self.occupancy.topology.domain(domain).is_filler
                {
                    best = self.best_in(domain, pick).or(best);
                }
            }
            // The tiers go by wholly free GPUs, so a later one can win only on partly free ones.
            if best.is_some() && !self.occupancy.has_spare() {
                break;
            }
        }
        best
    }

    /// The room at the lowest level that has one. For a job on one node that level is the node, which is left to
    /// the fill to find.
    pub fn lowest_room(self, pick: Pick) -> Option<Room<'a>> {
        let top = self.occupancy.topology.top();
        let lowest = if self.need.shape.is_single_node { top.index() } else { 0 };
        (lowest..=top.index()).find_map(|level| self.room(Level::new(level), pick))
    }

    fn allows(self, level: Level) -> bool {
        level <= self.need.confinement().unwrap_or(self.occupancy.topology.top())
    }

    /// Chooses among the sites and models of one domain.
    pub(super) fn best_in(self, domain: DomainId, pick: Pick) -> Option<Room<'a>> {
        let mut rooms = self.rooms_in(domain);
        match pick {
            _ if self.need.shape.ways.len() == 1 => rooms.next(),
            Pick::First => rooms.min_by_key(|room| room.nodes().next()),
            Pick::Tightest | Pick::Packed => rooms.min_by_key(Room::pool_free),
            Pick::Emptiest => rooms.min_by_key(|room| Reverse(room.pool_free())),
        }
    }
}
