//! Makes schedules that meet the checks cheaper, one change at a time.
//!
//! `tune` sees only how much capacity a period has. This finds the units that count as capacity and are of no use, such as
//! rented ones that a job cannot combine with its own, and the orders that can each come a little later.

use itertools::Itertools;

use super::market::Rank;
use super::schedule::{Lot, Schedule};
use super::survey::Survey;
use super::trials::{Trials, Verdict};
use crate::base::error::Result;

/// How much simulation it may take, in the unit of `Survey::effort`, and the bounds on that in trials.
const EFFORT: u64 = 3_000_000;
pub(super) const FEWEST_TRIALS: u64 = 10;
const MOST_TRIALS: u64 = 400;
/// How many schedules are trimmed: the best one for each set of offers.
const SCHEDULES: usize = 4;

struct Trimming<'a, 'b> {
    survey: &'a Survey,
    trials: &'a mut Trials<'b>,
    schedule: Schedule,
    rank: Rank,
    /// The number of trials at which it stops.
    last_trial: usize,
}

pub(super) fn trim(survey: &Survey, trials: &mut Trials<'_>) -> Result<()> {
    let last_trial = trials.all.len() + (EFFORT / survey.effort).clamp(FEWEST_TRIALS, MOST_TRIALS) as usize;
    let starts = trials.met().unique_by(|schedule| schedule.offers()).take(SCHEDULES);
    for schedule in Vec::from_iter(starts.cloned()) {
        let rank = trials.all[&schedule].rank.clone();
        let mut trimming = Trimming { survey, trials, schedule, rank, last_trial };
        trimming.drop_lots()?;
        trimming.drop_units()?;
        trimming.delay_units()?;
    }
    Ok(())
}

impl Trimming<'_, '_> {
    /// Takes a changed schedule if it meets the checks for less. One that newly leaves a period with less capacity than
    /// its mean demand is not worth a trial.
    fn adopt(&mut self, changed: Schedule) -> Result<bool> {
        let Survey { market, own, demand, .. } = self.survey;
        let lacks =
            |schedule, period: usize| own[period] + market.capacity(schedule, period) < demand[period];
        let is_hopeless =
            (0..own.len()).any(|period| lacks(&changed, period) && !lacks(&self.schedule, period));
        if is_hopeless || self.trials.all.len() >= self.last_trial {
            return Ok(false);
        }
        let trial = self.trials.run(&changed)?;
        let is_better = trial.verdict == Verdict::Met && trial.rank < self.rank;
        if is_better {
            (self.schedule, self.rank) = (changed, trial.rank.clone());
        }
        Ok(is_better)
    }

    /// Leaves out all lots of an offer, then halves of them and so on, the last first.
    fn drop_lots(&mut self) -> Result<()> {
        let offers = self.schedule.offers();
        let mut length =
            offers.iter().map(|&it| self.schedule.of(it).count()).max().unwrap_or(0).next_power_of_two();
        while length > 0 {
            for &offer in &offers {
                for lots in Vec::from_iter(self.schedule.of(offer)).rchunks(length) {
                    self.adopt(self.schedule.lots().filter(|lot| !lots.contains(lot)).collect())?;
                }
            }
            length /= 2;
        }
        Ok(())
    }

    /// Takes ever more units from each lot, for as long as that works.
    fn drop_units(&mut self) -> Result<()> {
        for lot in Vec::from_iter(self.schedule.lots()) {
            let mut units = 1;
            while (1..=self.schedule.units_at(lot.offer, lot.step)).contains(&units) {
                let is_adopted = self.adopt(self.schedule.without(Lot { units, ..lot }))?;
                units = if is_adopted {
                    (2 * units).min(self.schedule.units_at(lot.offer, lot.step))
                } else {
                    units / 2
                };
            }
        }
        Ok(())
    }

    /// Bisects how late each bought lot may come, the last first, and then how late one unit of it may.
    fn delay_units(&mut self) -> Result<()> {
        let market = &self.survey.market;
        let bought = self.schedule.lots().filter(|lot| !market.offers[lot.offer].table.is_rented());
        for mut lot in Vec::from_iter(bought).into_iter().rev() {
            for units in [lot.units, 1].into_iter().dedup() {
                let later = self.schedule.of(lot.offer).map(|it| it.step).find(|&step| step > lot.step);
                let mut too_late = later.map_or(market.steps(lot.offer).end, |step| step + 1);
                lot.units = units;
                while too_late - lot.step > 1 {
                    let delayed = Lot { step: lot.step.midpoint(too_late), ..lot };
                    match self.adopt(self.schedule.without(lot).with(delayed))? {
                        true => lot = delayed,
                        false => too_late = delayed.step,
                    }
                }
            }
        }
        Ok(())
    }
}
