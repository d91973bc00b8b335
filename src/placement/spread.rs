//! `spread`: the emptiest domain, and its emptiest nodes.

use crate::{Offer, Pick, Placement, Policy};

#[derive(Clone)]
pub(super) struct Spread;

impl Policy for Spread {
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement> {
        Some(offer.room(offer.level(), Pick::Emptiest)?.fill(Pick::Emptiest))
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
