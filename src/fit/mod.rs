//! The funnel: which GPUs qualify for a request. Placement, wait reasons, backfill and `capacity` all ask here.

mod check;
mod compiler;
mod copies;
mod fill;
mod needs;
mod pack;
mod pools;
mod reason;
mod rejection;
mod room;
mod search;
mod segments;
mod shape;

pub(crate) use compiler::Compiler;
pub(crate) use copies::copies_in;
pub(crate) use needs::{NeedId, Needs};
pub use reason::Reason;
pub use room::Room;
pub use search::Pick;
pub(crate) use shape::Need;

use crate::cluster::{DomainId, Occupancy};

/// One request against one state of the cluster.
#[derive(Clone, Copy)]
pub(crate) struct Fit<'a> {
    pub occupancy: &'a Occupancy,
    pub need: &'a Need,
}

impl<'a> Fit<'a> {
    pub fn new(occupancy: &'a Occupancy, need: &'a Need) -> Self {
        Self { occupancy, need }
    }

    /// The first stage that the request fails.
    pub fn refusal(self) -> Option<Reason> {
        self.refusal_given(|| self.has_room())
    }

    /// The same, for a caller that may remember the answer of the one costly stage.
    pub fn refusal_given(self, has_room: impl FnOnce() -> bool) -> Option<Reason> {
        let gpus = self.need.gpus();
        if gpus > self.occupancy.free_total() {
            Some(Reason::Busy)
        } else if gpus > self.matching(gpus) {
            Some(Reason::Config)
        } else if !has_room() {
            Some(Reason::Topology)
        } else {
            None
        }
    }

    /// Free GPUs on the nodes that match the request. Counting may stop once there are `enough`.
    pub fn matching(self, enough: u32) -> u32 {
        let matching = &self.need.shape.matching;
        match matching.len() == self.occupancy.topology.node_count() {
            true => self.occupancy.free_total(),
            false => self.occupancy.free_in(matching, enough),
        }
    }

    /// Whether some arrangement of free GPUs has the request's shape, CPUs and memory.
    pub fn has_room(self) -> bool {
        let gpus = self.need.gpus();
        let holds = |domain| self.rooms_in(domain).next().is_some();
        match self.need.confinement() {
            None => holds(DomainId::CLUSTER),
            Some(level) => {
                self.occupancy.tiers().from(level, gpus, true).flatten().any(|&domain| holds(domain))
            }
        }
    }

    /// A room for each way in which this domain holds the request.
    pub fn rooms_in(self, domain: DomainId) -> impl Iterator<Item = Room<'a>> {
        let has_gpus = self.occupancy.free(domain) >= self.need.gpus();
        let ways = if has_gpus { &self.need.shape.ways[..] } else { &[] };
        ways.iter().map(move |way| Room::new(self, way, domain)).filter(Room::holds)
    }

    /// Whether any of these nodes could take a part of the request. If not, freeing them cannot have made it fit.
    pub fn could_use(self, word: usize, mask: u64) -> bool {
        let mut rooms = self.need.shape.ways.iter().map(|way| Room::new(self, way, DomainId::CLUSTER));
        rooms.any(|room| room.eligible(room.way.least(), word, mask) != 0)
    }
}
