//! Finds a cheap schedule that adds so much capacity in each period, within the limits, without any run.
//!
//! It goes from period to period, and fills each gap with one offer or with two. Of the schedules so far it keeps the
//! cheapest for each amount of capacity that outlasts the period and of power that is used.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::market::Market;
use super::result::{Limit, LimitKind};
use super::schedule::{Lot, Schedule};

/// Into how many classes schedules are divided, by their power and by their lasting capacity.
const CLASSES: f64 = 48.0;
/// How many schedules are kept from one period to the next: the cheapest, and those that use the least power.
const KEPT: usize = 150;
/// Capacities closer than this are equal.
const SLACK: f64 = 1e-6;

pub(super) struct Cover {
    pub schedule: Schedule,
    /// Indexed by period: what kept the schedule from the capacity that was wanted, if anything did.
    pub stopped_by: Vec<Option<Limit>>,
}

/// A schedule up to some period.
#[derive(Clone, Default)]
struct Draft {
    schedule: Schedule,
    cost: f64,
    /// The capacity in the present period.
    capacity: f64,
}

impl Draft {
    /// The units of `lot`'s kind that would fill the gap to `wanted`, as far as the limits allow.
    fn units_to_fill(&self, market: &Market, lot: Lot, wanted: f64) -> u32 {
        let needed =
            ((wanted - SLACK - self.capacity) / market.offers[lot.offer].worth).ceil().max(0.0) as i64;
        market.room(&self.schedule, lot).map_or(needed, |(room, _)| room.clamp(0, needed)) as u32
    }

    fn with(&self, market: &Market, lot: Lot) -> Self {
        Self {
            schedule: self.schedule.with(lot),
            cost: self.cost + market.cost(&market.place(lot)),
            capacity: self.capacity + market.offers[lot.offer].worth * f64::from(lot.units),
        }
    }

    /// Fills the gap with each of `lots` in turn.
    fn filled(mut self, market: &Market, lots: impl IntoIterator<Item = Lot>, wanted: f64) -> Self {
        for lot in lots {
            if self.capacity < wanted - SLACK {
                self = self.with(market, Lot { units: self.units_to_fill(market, lot, wanted), ..lot });
            }
        }
        self
    }

    /// The ways to fill the gap: some units of one offer, and then the other offers, each of them first in turn.
    fn successors(&self, market: &Market, lots: &[Lot], wanted: f64) -> Vec<Self> {
        let mut all = Vec::new();
        for &first in lots {
            let most = self.units_to_fill(market, first, wanted);
            for units in [most, most.saturating_sub(1), most / 2, 1]
                .into_iter()
                .filter(|it| (1..=most).contains(it))
                .unique()
            {
                let begun = self.with(market, Lot { units, ..first });
                let others = Vec::from_iter(lots.iter().copied().filter(|&lot| lot != first));
                let turns = if begun.capacity < wanted - SLACK { others.len().max(1) } else { 1 };
                all.extend((0..turns).map(|turn| {
                    begun.clone().filled(
                        market,
                        others.iter().copied().cycle().skip(turn).take(others.len()),
                        wanted,
                    )
                }));
            }
        }
        if all.is_empty() { vec![self.clone()] } else { all }
    }

    /// The highest share of any power or cooling limit that is used in a period.
    fn power(&self, market: &Market, period: usize) -> f64 {
        let last_moment = market.span_of(period).end - crate::base::units::Time::MILLISECOND;
        let supplies = market.quotas.iter().filter(|quota| quota.is_in_watts);
        supplies
            .map(|it| market.peak(it, &self.schedule, &(last_moment..last_moment)).0 / it.most)
            .fold(0.0, f64::max)
    }
}

/// Adds units of `offers` to `base` until each period has the capacity that is `wanted` in it.
pub(super) fn cover(market: &Market, base: &Schedule, offers: &[usize], wanted: &[f64]) -> Cover {
    let (mut drafts, mut stopped_by) =
        (vec![Draft { schedule: base.clone(), ..Draft::default() }], Vec::new());
    let class = |amount: f64, whole: f64| (amount / whole.max(SLACK) * CLASSES) as i64;
    for (period, &wanted) in wanted.iter().enumerate() {
        let lots = offers.iter().filter_map(|&offer| market.lot_for(offer, period));
        let is_on_time = |lot: &Lot| market.place(*lot).ready <= market.span_of(period).start;
        let (on_time, late): (Vec<_>, Vec<_>) = lots.partition(is_on_time);
        let mut next = Vec::new();
        for mut draft in drafts {
            // A unit that comes during the period counts only once those that are in time have run out.
            let in_time = draft.schedule.lots().filter(is_on_time).collect();
            draft.capacity = market.capacity(&in_time, period);
            let successors = draft.successors(market, &on_time, wanted).into_iter();
            next.extend(successors.flat_map(|draft| draft.successors(market, &late, wanted)));
        }
        let reached = next.iter().map(|draft| draft.capacity).fold(0.0, f64::max).min(wanted);
        next.retain(|draft| draft.capacity >= reached - SLACK);
        next.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        stopped_by
            .push((reached < wanted - SLACK).then(|| obstacle(market, &next[0].schedule, offers, period)));
        let mut cheapest = BTreeMap::new();
        for draft in next {
            let lasting = market.capacity(&draft.schedule, market.periods() - 1);
            let key = (
                class(draft.power(market, period), 1.0),
                class(lasting, wanted),
                class(draft.capacity, wanted),
            );
            cheapest.entry(key).or_insert(draft);
        }
        drafts = cheapest.into_values().collect();
        if drafts.len() > KEPT {
            drafts[KEPT / 3..].sort_by(|a, b| a.cost.total_cmp(&b.cost));
            drafts.truncate(KEPT);
        }
    }
    let best = drafts.into_iter().min_by_key(|draft| market.rank(&draft.schedule, 0.0));
    Cover { schedule: best.unwrap_or_default().schedule, stopped_by }
}

/// Why a schedule can have no more capacity in a period: a limit that some offer has reached, or else the lead times.
fn obstacle(market: &Market, schedule: &Schedule, offers: &[usize], period: usize) -> Limit {
    let lots = offers.iter().filter_map(|&offer| market.lot_for(offer, period));
    let limits = lots.filter_map(|lot| Some(&market.room(schedule, lot)?.1.limit));
    limits.min_by_key(|limit| limit.kind).cloned().unwrap_or_else(|| {
        let quickest = offers.iter().map(|&offer| &market.offers[offer]).min_by_key(|offer| offer.delay());
        match quickest {
            Some(offer) => Limit {
                kind: LimitKind::LeadTime,
                name: offer.name.clone(),
                limit: Some(offer.delay().seconds()),
            },
            None => Limit::OTHER,
        }
    })
}
