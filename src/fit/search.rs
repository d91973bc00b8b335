//! Finds the rooms of a network level, or the one of them that a `Pick` prefers.

use std::cmp::Reverse;

use super::{Fit, Pick, Room};
use crate::cluster::{DomainId, Level};

impl<'a> Fit<'a> {
    /// The widest level that the request should use: its `within`, or its `prefer` widened until there is room.
    pub fn level(self) -> Level {
        let widest = self.need.within().unwrap_or(self.occupancy.topology.top());
        let preferred = self.need.shape.prefer.map_or(widest.index(), Level::index)..widest.index();
        preferred.map(Level::new).find(|&level| self.room(level, Pick::Emptiest).is_some()).unwrap_or(widest)
    }

    /// Every room of a level, in file order. The room of a single-node job covers all the domain's sites and GPU
    /// models.
    pub fn rooms(self, level: Level) -> impl Iterator<Item = Room<'a>> {
        self.domains(level).flat_map(move |domain| self.rooms_in(domain))
    }

    /// Every room of a level, in file order, each of one site and model.
    pub fn rooms_by_pool(self, level: Level) -> impl Iterator<Item = Room<'a>> {
        let shape = &self.need.shape;
        let layouts = if shape.layouts_by_pool.is_empty() { &shape.layouts } else { &shape.layouts_by_pool };
        self.domains(level).flat_map(move |domain| self.rooms_among(layouts, domain))
    }

    /// The domains of a level in which the request may lie. Fillers, which group the nodes that a level leaves out, do
    /// not count.
    fn domains(self, level: Level) -> impl Iterator<Item = DomainId> {
        let topology = &self.occupancy.topology;
        let domains = self.allows_level(level).then(|| topology.domains_of(level)).into_iter().flatten();
        domains.filter(|&domain| !topology.domain(domain).is_filler)
    }

    /// The room of a level that `pick` prefers.
    pub fn room(self, level: Level, pick: Pick) -> Option<Room<'a>> {
        if !self.allows_level(level) {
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
            let domains = tier.iter().copied().filter(|&domain| self.may_hold(level, domain));
            let room = |domain| {
                if self.occupancy.topology.domain(domain).is_filler {
                    None
                } else {
                    self.best_in(domain, pick)
                }
            };
            let found = pick.best(self.occupancy, domains, room).map(|(_, room)| room);
            best =
                best.into_iter().chain(found).min_by(|a, b| pick.compare(self.occupancy, a.domain, b.domain));
            // Tiers group domains by their wholly free GPUs, so a later tier can win only on partly free GPUs.
            if best.is_some() && !self.occupancy.has_spare() {
                break;
            }
        }
        best
    }

    /// The preferred room of the lowest level that has any. A single-node job gets the whole cluster, and filling that
    /// room chooses the node.
    pub fn lowest_room(self, pick: Pick) -> Option<Room<'a>> {
        let top = self.occupancy.topology.top();
        let lowest = if self.need.shape.is_single_node { top.index() } else { 0 };
        (lowest..=top.index()).find_map(|level| self.room(Level::new(level), pick))
    }

    /// A cheap test that rules out domains of the lowest level with too few empty nodes. Most racks that have enough
    /// GPUs free for a gang have them on partly used nodes.
    #[inline]
    pub(super) fn may_hold(self, level: Level, domain: DomainId) -> bool {
        level != Level::new(0)
            || (self.occupancy.empty_nodes(domain) >= self.need.shape.whole_nodes
                && !self.is_barred_from(domain))
    }

    /// Whether the restrictions keep the request off every node of a domain.
    #[inline]
    pub(super) fn is_barred_from(self, domain: DomainId) -> bool {
        self.restrictions
            .is_some_and(|restrictions| restrictions.bars_all(&self.occupancy.topology.domain(domain).words))
    }

    /// Whether a level is no wider than the request's `within`.
    fn allows_level(self, level: Level) -> bool {
        level <= self.need.confinement().unwrap_or(self.occupancy.topology.top())
    }

    /// Chooses among the sites and models of one domain.
    pub(super) fn best_in(self, domain: DomainId, pick: Pick) -> Option<Room<'a>> {
        let mut rooms = self.rooms_in(domain);
        match pick {
            _ if self.need.shape.layouts.len() == 1 => rooms.next(),
            Pick::First => rooms.min_by_key(|room| room.nodes().next()),
            Pick::Tightest | Pick::Packed => rooms.min_by_key(Room::pool_free),
            Pick::Emptiest => rooms.min_by_key(|room| Reverse(room.pool_free())),
        }
    }
}
