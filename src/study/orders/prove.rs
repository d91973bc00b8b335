//! Finds the cheapest schedule of a small problem, or proves that the best one so far is it.
//!
//! Schedules are tried from the cheapest on. One that is short is made as generous as it can be while it stays short,
//! and is then a *cut*: no schedule that it covers is tried. That rests on one assumption, that having a unit sooner
//! or for longer never makes a check on waits or service fail. From each schedule the search goes on to the cheapest ones that its cut
//! does not cover.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

use super::market::Market;
use super::schedule::{Lot, Schedule};
use super::trials::{Trials, Verdict};
use crate::base::error::Result;

/// How much simulation the search may take, in the unit of `Survey::effort`.
const EFFORT: u64 = 1_000_000;
/// With fewer trials than this, the search would get nowhere, and is not begun.
const FEWEST_TRIALS: u64 = 30;
/// The most schedules that are looked at, with or without a trial.
const MOST_SCHEDULES: usize = 200_000;

struct Search<'a, 'b> {
    trials: &'a mut Trials<'b>,
    /// The number of trials at which the search gives up.
    last_trial: usize,
}

/// Returns whether the search came to its end, so that the best schedule of `trials` is the best of all. `effort` is that
/// of one trial. With `has_variable_cost`, more capacity may also save energy or credits.
pub(super) fn prove(trials: &mut Trials<'_>, effort: u64, has_variable_cost: bool) -> Result<bool> {
    let market = trials.market;
    let is_free = trials.best().is_some_and(|(_, best)| best.lots().next().is_none()) && !has_variable_cost;
    if is_free || EFFORT / effort < FEWEST_TRIALS {
        return Ok(is_free);
    }
    let mut search = Search { last_trial: trials.all.len() + (EFFORT / effort) as usize, trials };
    let mut queue =
        BinaryHeap::from([Reverse((market.rank(&Schedule::default(), 0.0), Schedule::default()))]);
    let (mut cuts, mut seen) = (Vec::<Schedule>::new(), FxHashSet::default());
    while let Some(Reverse((rank, schedule))) = queue.pop() {
        if search.trials.best().is_some_and(|(best, _)| *best <= rank) {
            break;
        }
        if search.is_spent() || seen.len() > MOST_SCHEDULES {
            return Ok(false);
        }
        let cut = match cuts.iter().rfind(|cut| covers(market, cut, &schedule)) {
            Some(cut) => cut.clone(),
            None => match search.cut_for(&schedule)? {
                Some(cut) => cuts.push_mut(cut).clone(),
                None if has_variable_cost && search.trials.run(&schedule)?.verdict == Verdict::Met => {
                    schedule.clone()
                }
                None => continue,
            },
        };
        for next in escapes(market, &schedule, &cut) {
            if market.allows(&next) && seen.insert(next.clone()) {
                queue.push(Reverse((market.rank(&next, 0.0), next)));
            }
        }
    }
    Ok(true)
}

/// Whether `cut` has every unit of a schedule in service whenever the schedule does.
fn covers(market: &Market, cut: &Schedule, schedule: &Schedule) -> bool {
    schedule.lots().all(|Lot { offer, step, units }| match market.lasts(offer) {
        true => schedule.units_by(offer, step) <= cut.units_by(offer, step),
        false => units <= cut.units_at(offer, step),
    })
}

/// The least changes of a schedule that `cut` does not cover: one unit sooner than in the cut, or one more.
fn escapes(market: &Market, schedule: &Schedule, cut: &Schedule) -> Vec<Schedule> {
    let mut all = Vec::new();
    for offer in 0..market.offers.len() {
        let steps = market.steps(offer);
        if market.lasts(offer) {
            let steps_before =
                cut.of(offer).map(|lot| lot.step).chain([steps.end]).filter_map(|it| it.checked_sub(1));
            let ahead = |step| Lot { offer, step, units: cut.units_by(offer, step) + 1 };
            all.extend(steps_before.map(|step| schedule.with_at_least(ahead(step))));
        } else {
            let missing = |step| cut.units_at(offer, step) + 1 - schedule.units_at(offer, step);
            all.extend(steps.map(|step| schedule.with(Lot { offer, step, units: missing(step) })));
        }
    }
    all
}

impl Search<'_, '_> {
    fn is_spent(&self) -> bool {
        self.trials.all.len() >= self.last_trial
    }

    fn is_short(&mut self, schedule: &Schedule) -> Result<bool> {
        Ok(self.trials.run(schedule)?.verdict == Verdict::Short)
    }

    /// Adds all that can be rented outside the first period that is short, if the schedule is still short then.
    fn with_rent_elsewhere(&mut self, schedule: &Schedule) -> Result<Schedule> {
        let (market, mut generous) = (self.trials.market, schedule.clone());
        let Some(short) = self.trials.run(schedule)?.is_short.iter().position(|&is_short| is_short) else {
            return Ok(generous);
        };
        for offer in (0..market.offers.len()).filter(|&offer| market.offers[offer].table.is_rented()) {
            for step in market.steps(offer).filter(|&step| step as usize != short) {
                let room = market
                    .room(&generous, Lot { offer, step, units: 1 })
                    .map_or(0, |(units, _)| units.max(0));
                generous = generous.with(Lot { offer, step, units: room as u32 });
            }
        }
        Ok(if self.is_short(&generous)? { generous } else { schedule.clone() })
    }

    /// The cut that a schedule leads to, or `None` if it is not short.
    fn cut_for(&mut self, schedule: &Schedule) -> Result<Option<Schedule>> {
        let market = self.trials.market;
        let schedule =
            &if market.has_rent() { self.with_rent_elsewhere(schedule)? } else { schedule.clone() };
        let earliest =
            schedule.lots().map(|lot| if market.lasts(lot.offer) { Lot { step: 0, ..lot } } else { lot });
        let earliest = earliest.collect();
        if self.is_short(&earliest)? {
            return Ok(Some(earliest));
        }
        if !self.is_short(schedule)? {
            return Ok(None);
        }
        let mut cut = schedule.clone();
        for offer in (0..market.offers.len()).filter(|&offer| market.lasts(offer)) {
            // No unit can go before the one that was brought forward last.
            let mut first = 0;
            for (units, own) in
                (1..).zip(schedule.of(offer).flat_map(|lot| (0..lot.units).map(move |_| lot.step)))
            {
                let (mut low, mut high, mut step) = (first, own, first);
                while low < high && !self.is_spent() {
                    let sooner = cut.with_at_least(Lot { offer, step, units });
                    match self.is_short(&sooner)? {
                        true => (cut, high) = (sooner, step),
                        false => low = step + 1,
                    }
                    step = low.midpoint(high);
                }
                first = high;
            }
        }
        Ok(Some(cut))
    }
}
