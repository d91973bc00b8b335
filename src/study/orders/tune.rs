//! Finds a good schedule in few trials, however large the cluster is.
//!
//! Each trial tells of every period at once. So the capacity that each period needs is bisected in all of them together,
//! and then how late in its period each order may come.

use super::cover::{Cover, cover};
use super::schedule::{Lot, Schedule};
use super::survey::Survey;
use super::trials::{Trials, Verdict};
use crate::base::error::Result;
use crate::base::units::Time;
use crate::measure::period_index;

/// The most trials that bisect capacities, and how many more they may take while none has met the checks.
const SIZING_TRIALS: usize = 16;
const SPARE_TRIALS: usize = 10;
/// The most trials that bisect times, and that find a schedule without one of the offers.
const TIMING_TRIALS: usize = 8;
const ALTERNATIVE_TRIALS: usize = 4;
/// How many offers are left out in turn, to find the next-best schedules.
const ALTERNATIVES: usize = 3;
/// About how many trials a search takes.
pub(super) const TYPICAL_TRIALS: usize = SIZING_TRIALS + TIMING_TRIALS + 2 * ALTERNATIVE_TRIALS;

/// A search for the least amount that is enough, from a guess. Other searches share its trials, so what it has learnt may
/// cease to hold.
#[derive(Clone)]
struct Bracket {
    /// The greatest amount that was too little, and the least that was enough.
    low: Option<f64>,
    high: Option<f64>,
    /// The amount to try next.
    next: f64,
    /// How far to go while one end is unknown. It doubles each time.
    stride: f64,
    /// Ends that are this close have met.
    tolerance: f64,
}

impl Bracket {
    fn new(guess: f64, stride: f64, tolerance: f64) -> Self {
        Self { low: None, high: None, next: guess, stride: stride.max(tolerance), tolerance }
    }

    /// Notes how a trial with some `amount` went. Unless it `may_fall`, an amount that is enough is kept.
    fn note(&mut self, amount: f64, is_short: bool, may_fall: bool) {
        if is_short {
            let low = amount.max(self.next);
            if self.high.take_if(|high| *high <= low).is_some() {
                self.stride = self.tolerance;
            }
            self.low = Some(low);
        } else {
            let high = amount.min(self.next);
            self.low = self.low.filter(|&low| low < high);
            self.high = Some(high);
        }
        self.next = match (self.low, self.high) {
            (low, Some(high))
                if !may_fall || high - low.unwrap_or(f64::MIN) <= self.tolerance * 1.000_001 =>
            {
                high
            }
            (Some(low), Some(high)) => low.midpoint(high),
            (Some(low), None) => low + self.stride,
            (None, high) => (high.unwrap_or(0.0) - self.stride).max(0.0),
        };
        if self.low.is_none() || self.high.is_none() {
            self.stride *= 2.0;
        }
    }
}

/// How the capacity that is wanted is made up.
#[derive(Clone, Copy)]
enum Mix<'a> {
    /// The cheapest way, with any of these offers.
    Cheapest(&'a [usize]),
    /// An equal part from each, for a workload whose jobs need different offers.
    Even(&'a [usize]),
}

/// Searches, and leaves its results in `trials`. Returns the last schedule that was tried with all offers.
pub(super) fn tune(survey: &Survey, trials: &mut Trials<'_>) -> Result<Cover> {
    let market = &survey.market;
    let offers = Vec::from_iter((0..market.offers.len()).filter(|&offer| market.offers[offer].worth > 0.0));
    let grain = offers.iter().map(|&offer| market.offers[offer].worth).reduce(f64::min).unwrap_or(1.0);
    let guesses = Vec::from_iter(survey.demand.iter().zip(&survey.own).map(|(demand, own)| {
        Bracket::new((1.15 * demand - own).max(0.0), 0.06 * demand, grain.max(0.005 * demand))
    }));
    let mut brackets = guesses.clone();
    let last = size(survey, trials, Mix::Cheapest(&offers), &mut brackets, SIZING_TRIALS)?;
    let without = |left_out| Vec::from_iter(offers.iter().copied().filter(|&offer| offer != left_out));
    let has_choice = offers.len() > 1;
    let is_limited = last.stopped_by.iter().flatten().any(|limit| !limit.is_other());
    if trials.best().is_some() && has_choice {
        let used = offers.iter().filter(|&&offer| last.schedule.of(offer).next().is_some());
        for &offer in used.take(ALTERNATIVES) {
            let from =
                |it: &Bracket| Bracket::new(it.high.unwrap_or(it.next), 2.0 * it.tolerance, it.tolerance);
            let mut brackets = Vec::from_iter(brackets.iter().map(from));
            size(survey, trials, Mix::Cheapest(&without(offer)), &mut brackets, ALTERNATIVE_TRIALS)?;
        }
    } else if has_choice && !is_limited {
        // Capacity alone has not helped, so some jobs may need the size or the kind of another offer.
        for offer in offers.iter().take(ALTERNATIVES) {
            size(
                survey,
                trials,
                Mix::Cheapest(std::slice::from_ref(offer)),
                &mut guesses.clone(),
                SIZING_TRIALS,
            )?;
        }
        if trials.best().is_none() {
            size(survey, trials, Mix::Even(&offers), &mut guesses.clone(), SIZING_TRIALS)?;
        }
    }
    if let Some((_, best)) = trials.best().cloned() {
        delay(survey, trials, &best)?;
    }
    Ok(last)
}

/// Bisects each period's capacity in about `budget` trials, of which the last only add to it. Returns the last schedule.
fn size(
    survey: &Survey,
    trials: &mut Trials<'_>,
    mix: Mix<'_>,
    brackets: &mut [Bracket],
    budget: usize,
) -> Result<Cover> {
    let (market, before) = (&survey.market, trials.all.len());
    let mut rounds = 0..4 * (budget + SPARE_TRIALS);
    loop {
        let wanted = Vec::from_iter(brackets.iter().map(|bracket| bracket.next));
        let found = match mix {
            Mix::Cheapest(offers) => cover(market, &Schedule::default(), offers, &wanted),
            Mix::Even(offers) => {
                let none = Cover { schedule: Schedule::default(), stopped_by: vec![None; wanted.len()] };
                offers.iter().zip(1..).fold(none, |so_far, (&offer, count)| {
                    let part =
                        Vec::from_iter(wanted.iter().map(|all| all * f64::from(count) / offers.len() as f64));
                    cover(market, &so_far.schedule, &[offer], &part)
                })
            }
        };
        let trial = trials.run(&found.schedule)?.clone();
        let spent = trials.all.len() - before;
        let mut is_settled = true;
        for (period, bracket) in brackets.iter_mut().enumerate() {
            if !(trial.is_short[period] && found.stopped_by[period].is_some()) {
                let may_fall = spent + ALTERNATIVE_TRIALS < budget;
                bracket.note(market.capacity(&found.schedule, period), trial.is_short[period], may_fall);
                is_settled &= bracket.next == wanted[period];
            }
        }
        let limit = budget + if trials.best().is_none() { SPARE_TRIALS } else { 0 };
        if is_settled || spent >= limit || rounds.next().is_none() {
            return Ok(found);
        }
    }
}

/// Bisects by how many steps the units that are bought for each period may come later.
fn delay(survey: &Survey, trials: &mut Trials<'_>, schedule: &Schedule) -> Result<()> {
    let market = &survey.market;
    let period_of = |lot: Lot| {
        let ready = market.place(lot).ready + market.step - Time::MILLISECOND;
        (!market.offers[lot.offer].table.is_rented()).then(|| period_index(ready, market.period))
    };
    let mut periods = Vec::from_iter(schedule.lots().filter_map(period_of));
    periods.sort_unstable();
    periods.dedup();
    // A bracket's amount is how much earlier than the latest step its units come.
    let steps = market.period.millis().div_ceil(market.step.millis()) as f64;
    let halfway =
        Bracket { low: Some(-1.0), high: Some(steps), ..Bracket::new((steps / 2.0).floor(), 1.0, 1.0) };
    let mut brackets = vec![halfway; periods.len()];
    for round in 1..=TIMING_TRIALS {
        let delays = Vec::from_iter(brackets.iter().map(|bracket| (steps - bracket.next) as u32));
        let delayed = schedule.lots().map(|lot| {
            let group = period_of(lot).and_then(|period| periods.binary_search(&period).ok());
            let last = market.steps(lot.offer).end - 1;
            Lot { step: (lot.step + group.map_or(0, |group| delays[group])).min(last), ..lot }
        });
        let trial = trials.run(&delayed.collect())?.clone();
        let mut is_blamed = vec![false; periods.len()];
        for period in (0..market.periods()).filter(|&period| trial.is_short[period]) {
            // Jobs wait for the last order before them, or else on into the time of the next.
            let next = periods.partition_point(|&own| own <= period);
            let suspects = next.checked_sub(1).into_iter().chain([next]);
            if let Some(group) = suspects.into_iter().find(|&group| delays.get(group) > Some(&0)) {
                is_blamed[group] = true;
            }
        }
        if trial.verdict != Verdict::Met && !is_blamed.contains(&true) {
            break;
        }
        for (bracket, is_blamed) in brackets.iter_mut().zip(is_blamed) {
            bracket.note(bracket.next, is_blamed, round + 2 < TIMING_TRIALS);
            bracket.next = bracket.next.floor().clamp(0.0, steps);
        }
    }
    Ok(())
}
