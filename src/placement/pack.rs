//! `pack`: the tightest domain of the lowest level that holds the job, so that empty domains stay whole.

use crate::{Offer, Pick, Placement, Policy};

#[derive(Clone)]
pub(super) struct Pack;

impl Policy for Pack {
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement> {
        Some(offer.lowest_room(Pick::Packed)?.fill(Pick::Packed))
    }

    fn treats_equals_alike(&self) -> bool {
        true
    }

    fn ignores_cpus_and_memory(&self) -> bool {
        true
    }

    fn fork(&self) -> Option<Box<dyn Policy>> {
        Some(Box::new(self.clone()))
    }
}
