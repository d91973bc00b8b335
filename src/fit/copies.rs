//! How many copies of a request fit side by side.

use std::ops::ControlFlow;

use super::{Fit, Need, Pick, Room};
use crate::cluster::{DomainId, Occupancy, nodes_in};

/// The copies in one domain, which must not be wider than the request's `within`. It must ask for GPUs.
///
/// Where copies could share nodes they are placed one by one, tightest first, and then taken away again.
pub(crate) fn copies_in(occupancy: &mut Occupancy, need: &Need, domain: DomainId) -> u32 {
    let fit = Fit::new(occupancy, need);
    let rooms = need.shape.ways.iter().map(|way| Room::new(fit, way, domain));
    if let Some(copies) = rooms.map(|room| room.plain_copies()).sum() {
        return copies;
    }
    let mut placed = Vec::new();
    while let Some(room) = Fit::new(occupancy, need).best_in(domain, Pick::Tightest) {
        let (placement, host) = (room.fill(Pick::Tightest), room.host);
        occupancy.take(&placement, host);
        placed.push((placement, host));
    }
    placed.iter().for_each(|(placement, host)| occupancy.release(placement, *host));
    placed.len() as u32
}

impl Room<'_> {
    /// The count where no choice of nodes could change it.
    fn plain_copies(&self) -> Option<u32> {
        let large = &self.way.large;
        if self.way.nodes() == 1 {
            return Some(self.copies_on_single_nodes());
        }
        (self.way.small.count == 0 && large.is_whole)
            .then(|| self.large_supply(self.domain, u32::MAX) / large.count)
    }

    fn copies_on_single_nodes(&self) -> u32 {
        let slots = &self.way.large;
        let is_limited = self.occupancy.limits(self.host);
        if self.domain == DomainId::CLUSTER && slots.is_exhaustive && !is_limited {
            let steps = self.range(slots).step_by(slots.gpus as usize);
            return steps.map(|gpus| self.occupancy.count_with_free(&(gpus..=self.topology().tallest))).sum();
        }
        let mut copies = 0;
        let _ = self.each_word(self.domain, slots, &self.range(slots), |word, mask| {
            let on_node = |node| {
                (self.occupancy.free_on(node) / slots.gpus).min(self.occupancy.host(node).times(self.host))
            };
            copies += nodes_in(word, mask).map(on_node).sum::<u32>();
            ControlFlow::Continue(())
        });
        copies
    }
}
