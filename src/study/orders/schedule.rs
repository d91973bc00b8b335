//! A schedule of orders, and how one is changed.
//!
//! A bought unit is ordered at a *step*, which is a day unless the run is short. A rented unit is taken for one period,
//! whose index is its step.

use itertools::Itertools;

/// Equal units of one offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Lot {
    /// An index into `Market::offers`.
    pub offer: usize,
    pub step: u32,
    pub units: u32,
}

/// Lots in order of offer and step. No two share both.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Schedule(Vec<Lot>);

impl Schedule {
    pub fn lots(&self) -> impl Iterator<Item = Lot> + Clone {
        self.0.iter().copied()
    }

    pub fn of(&self, offer: usize) -> impl Iterator<Item = Lot> + Clone {
        self.lots().filter(move |lot| lot.offer == offer)
    }

    #[must_use]
    pub fn with(&self, lot: Lot) -> Self {
        self.lots().chain([lot]).collect()
    }

    #[must_use]
    pub fn without(&self, Lot { offer, step, units }: Lot) -> Self {
        let fewer = |lot: Lot| {
            if (lot.offer, lot.step) == (offer, step) { lot.units.saturating_sub(units) } else { lot.units }
        };
        self.lots().map(|lot| Lot { units: fewer(lot), ..lot }).collect()
    }

    /// The offers that it has any units of.
    pub fn offers(&self) -> Vec<usize> {
        self.lots().map(|lot| lot.offer).dedup().collect()
    }

    /// The units of an offer at one step.
    pub fn units_at(&self, offer: usize, step: u32) -> u32 {
        self.of(offer).find(|lot| lot.step == step).map_or(0, |lot| lot.units)
    }

    /// The units of an offer that are ordered at or before a step.
    pub fn units_by(&self, offer: usize, step: u32) -> u32 {
        self.of(offer).filter(|lot| lot.step <= step).map(|lot| lot.units).sum()
    }

    /// The latest schedule that has all of this one, and so many units of an offer by a step. Later units are brought
    /// forward before any is added.
    #[must_use]
    pub fn with_at_least(&self, Lot { offer, step, units }: Lot) -> Self {
        let missing = units.saturating_sub(self.units_by(offer, step));
        let mut to_move = missing;
        let rest = self.lots().map(|lot| {
            let moved = if lot.offer == offer && lot.step > step { to_move.min(lot.units) } else { 0 };
            to_move -= moved;
            Lot { units: lot.units - moved, ..lot }
        });
        rest.chain([Lot { offer, step, units: missing }]).collect()
    }
}

impl FromIterator<Lot> for Schedule {
    fn from_iter<I: IntoIterator<Item = Lot>>(lots: I) -> Self {
        let mut lots = Vec::from_iter(lots.into_iter().filter(|lot| lot.units > 0));
        lots.sort_unstable();
        lots.dedup_by(|later, kept| {
            let is_same = (later.offer, later.step) == (kept.offer, kept.step);
            kept.units += if is_same { later.units } else { 0 };
            is_same
        });
        Self(lots)
    }
}
