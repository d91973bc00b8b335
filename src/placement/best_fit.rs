//! `best-fit`: the tightest domain that fits, and its tightest nodes.

use crate::{Offer, Pick, Placement, Policy};

#[derive(Clone)]
pub(super) struct BestFit;

impl Policy for BestFit {
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement> {
        Some(offer.room(offer.level(), Pick::Tightest)?.fill(Pick::Tightest))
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
