//! Each level's domains, sorted into tiers by their free GPUs, so that the tightest or the emptiest is found without
//! looking at the rest.

use super::topology::{DomainId, Level, Topology};

/// One bit of a `u128` each. A domain of fewer GPUs than this has a tier for each count.
const TIERS: usize = 128;

#[derive(Clone)]
struct Ladder {
    /// A tier is a count of free GPUs without this many low bits.
    shift: u32,
    occupied: u128,
    tiers: Vec<Vec<DomainId>>,
}

#[derive(Clone)]
pub(crate) struct Tiers {
    /// By level, without the top one.
    ladders: Vec<Ladder>,
    /// By domain: its place in its tier.
    places: Vec<u32>,
}

impl Tiers {
    /// With every GPU free.
    pub(super) fn new(topology: &Topology) -> Self {
        let mut tiers = Self { ladders: Vec::new(), places: vec![0; topology.domains().len()] };
        for level in (0..topology.top().index()).map(Level::new) {
            let most =
                topology.domains_of(level).map(|domain| topology.domain(domain).gpus).max().unwrap_or(0);
            let shift = (u32::BITS - most.leading_zeros()).saturating_sub(TIERS.ilog2());
            tiers.ladders.push(Ladder { shift, occupied: 0, tiers: vec![Vec::new(); TIERS] });
            for domain in topology.domains_of(level) {
                tiers.insert(level, domain, topology.domain(domain).gpus >> shift);
            }
        }
        tiers
    }

    fn insert(&mut self, level: Level, domain: DomainId, tier: u32) {
        let ladder = &mut self.ladders[level.index()];
        let members = &mut ladder.tiers[tier as usize];
        self.places[domain.index()] = members.len() as u32;
        members.push(domain);
        ladder.occupied |= 1 << tier;
    }

    pub(super) fn shift(&mut self, level: Level, domain: DomainId, before: u32, after: u32) {
        let ladder = &mut self.ladders[level.index()];
        let (from, to) = (before >> ladder.shift, after >> ladder.shift);
        if from == to {
            return;
        }
        let members = &mut ladder.tiers[from as usize];
        let place = self.places[domain.index()];
        members.swap_remove(place as usize);
        if let Some(moved) = members.get(place as usize) {
            self.places[moved.index()] = place;
        } else if members.is_empty() {
            ladder.occupied &= !(1 << from);
        }
        self.insert(level, domain, to);
    }

    /// The tiers that could hold a domain with `least` free GPUs or more, from the tightest or from the emptiest.
    /// Within a tier, domains are in no set order.
    pub fn from(&self, level: Level, least: u32, emptiest_first: bool) -> impl Iterator<Item = &[DomainId]> {
        let ladder = &self.ladders[level.index()];
        let mut left = ladder.occupied & u128::MAX.checked_shl(least >> ladder.shift).unwrap_or(0);
        std::iter::from_fn(move || {
            let highest = left.checked_ilog2()?;
            let tier = if emptiest_first { highest } else { left.trailing_zeros() };
            left &= !(1 << tier);
            Some(&ladder.tiers[tier as usize][..])
        })
    }
}
