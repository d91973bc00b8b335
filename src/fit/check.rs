//! Checks a policy's answer against the request and against what is free.

use smallvec::SmallVec;

use super::room::Portion;
use super::{Fit, Room};
use crate::cluster::{DomainId, Host, Level, Placement, Topology};

impl Fit<'_> {
    /// Normalises the placement, and returns the CPUs and memory that it takes on each node, or else its fault.
    pub fn check(self, placement: &mut Placement) -> Result<Host, &'static str> {
        if !placement.normalise() {
            return Err("it names a node twice");
        }
        let rooms = self.need.shape.ways.iter().map(|way| Room::new(self, way, DomainId::CLUSTER));
        let mut rooms = rooms.filter(|room| room.has_the_split_of(placement)).peekable();
        rooms.peek().ok_or("its GPUs are not split over its nodes as the job asks")?;
        let room = rooms
            .find(|room| room.is_free_for(placement))
            .ok_or("its nodes do not all have room, match the job, and share one site and model")?;
        let topology = &self.occupancy.topology;
        if self.need.confinement().is_some_and(|level| nodes_by_domain(topology, placement, level).len() > 1)
        {
            return Err("it does not lie within one domain of the level that the job asks for");
        }
        if let Some(segment) = room.way.segment
            && nodes_by_domain(topology, placement, segment.level)
                .iter()
                .any(|(_, nodes)| nodes % segment.nodes != 0)
        {
            return Err("it cuts a segment in two");
        }
        Ok(room.host)
    }
}

impl Room<'_> {
    fn has_the_split_of(&self, placement: &Placement) -> bool {
        let mut found = Portion { large: 0, small: 0 };
        for part in &placement.parts {
            match part.gpus {
                gpus if gpus == self.way.large.gpus => found.large += part.mask.count_ones(),
                gpus if gpus == self.way.small.gpus => found.small += part.mask.count_ones(),
                _ => return false,
            }
        }
        found == self.whole_job()
    }

    fn is_free_for(&self, placement: &Placement) -> bool {
        placement.parts.iter().all(|part| {
            let slots = if part.gpus == self.way.large.gpus { &self.way.large } else { &self.way.small };
            self.eligible(slots, part.word as usize, part.mask) == part.mask
        })
    }
}

/// The domains of a level that a placement touches, each with its number of nodes there.
fn nodes_by_domain(
    topology: &Topology,
    placement: &Placement,
    level: Level,
) -> SmallVec<[(DomainId, u32); 8]> {
    let pieces = placement.parts.iter().flat_map(|part| topology.split(part.word as usize, part.mask));
    let mut counts: SmallVec<[_; 8]> =
        pieces.map(|(home, piece)| (topology.ancestor(home, level), piece.count_ones())).collect();
    counts.sort_unstable();
    counts.dedup_by(|later, kept| {
        let is_same = later.0 == kept.0;
        kept.1 += if is_same { later.1 } else { 0 };
        is_same
    });
    counts
}
