//! `first-fit`: the first domain that fits, and its first nodes.

use crate::{Offer, Pick, Placement, Policy};

#[derive(Clone)]
pub(super) struct FirstFit;

impl Policy for FirstFit {
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement> {
        Some(offer.room(offer.level(), Pick::First)?.fill(Pick::First))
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
