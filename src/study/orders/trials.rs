//! Simulates schedules of orders, each once, and remembers how they did.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::market::{Market, Rank};
use super::schedule::Schedule;
use crate::base::error::Result;
use crate::cluster::Cluster;
use crate::measure::Requirement;
use crate::study::sample::Sample;
use crate::study::{BatchRunner, Simulation, rated_draw};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Met,
    /// A check fails that more capacity could mend.
    Short,
    /// More capacity would not help: a limit is passed, or a check fails such as one on utilization or cost.
    Excess,
}

/// How one schedule did, over all seeds.
#[derive(Clone)]
pub(super) struct Trial {
    pub verdict: Verdict,
    /// A schedule that passes a limit is not simulated.
    pub is_simulated: bool,
    /// Indexed by period: whether it is to blame for a verdict of `Short`.
    pub is_short: Vec<bool>,
    pub rank: Rank,
    /// The mean TCO of the runs.
    pub tco: f64,
}

pub(super) struct Trials<'a> {
    batch: &'a BatchRunner,
    pub market: &'a Market,
    pub requirements: &'a [Requirement],
    seeds: &'a [u64],
    /// Whether runs are measured period by period even if the checks are not, to see which periods are short.
    pub wants_periods: bool,
    pub all: BTreeMap<Schedule, Trial>,
    /// The schedule of the best rank among those that meet the checks.
    best: Option<(Rank, Schedule)>,
}

impl<'a> Trials<'a> {
    pub fn new(
        batch: &'a BatchRunner,
        market: &'a Market,
        requirements: &'a [Requirement],
        seeds: &'a [u64],
    ) -> Self {
        Self { batch, market, requirements, seeds, wants_periods: true, all: BTreeMap::new(), best: None }
    }

    pub fn best(&self) -> Option<&(Rank, Schedule)> {
        self.best.as_ref()
    }

    /// The schedules that meet the checks, the best first.
    pub fn met(&self) -> impl Iterator<Item = &Schedule> {
        let met = self.all.iter().filter(|(_, trial)| trial.verdict == Verdict::Met);
        met.sorted_by_key(|(_, trial)| &trial.rank).map(|(schedule, _)| schedule)
    }

    /// Runs a schedule on some seeds.
    pub fn sample(&self, schedule: &Schedule, seeds: &[u64]) -> Result<Sample> {
        let (period, wants_periods) = (self.market.period, self.wants_periods);
        let scenarios = [self.market.scenario_with(schedule).0];
        let measured = |_, it: Simulation| {
            if wants_periods { it.with_periods(period) } else { it }.with_stranded_jobs_waiting()
        };
        self.batch.samples_with(&scenarios, seeds, measured)?.remove(0)
    }

    pub fn run(&mut self, schedule: &Schedule) -> Result<&Trial> {
        if !self.all.contains_key(schedule) {
            let trial = self.judge(schedule)?;
            if trial.verdict == Verdict::Met && self.best.as_ref().is_none_or(|(rank, _)| trial.rank < *rank)
            {
                self.best = Some((trial.rank.clone(), schedule.clone()));
            }
            self.all.insert(schedule.clone(), trial);
        }
        Ok(&self.all[schedule])
    }

    /// Whether a schedule overloads a domain. The market's quotas do not see what units of several offers do to one
    /// domain of a table that is cut by `size`.
    fn overloads(&self, schedule: &Schedule) -> Result<bool> {
        if !self.market.allows(schedule) {
            return Ok(true);
        }
        let (scenario, orders) = self.market.scenario_with(schedule);
        let document = scenario.document()?;
        if document.power.is_empty() && document.cooling.is_empty() {
            return Ok(false);
        }
        let cluster = Cluster::new(&document).map_err(|error| scenario.locate(error))?;
        let is_new = |group: &str| orders.contains_key(group);
        Ok(rated_draw::overloaded(&cluster, &cluster.plant.supplies, self.market.end, is_new).is_some())
    }

    fn judge(&self, schedule: &Schedule) -> Result<Trial> {
        let (market, mut is_short) = (self.market, vec![false; self.market.periods()]);
        if self.overloads(schedule)? {
            return Ok(Trial {
                verdict: Verdict::Excess,
                is_simulated: false,
                is_short,
                rank: market.rank(schedule, 0.0),
                tco: 0.0,
            });
        }
        let sample = self.sample(schedule, self.seeds)?;
        let failed = Vec::from_iter(self.requirements.iter().filter(|it| !sample.evaluate(it).met));
        let shortages = Vec::from_iter(failed.iter().filter(|it| !it.is_harmed_by_capacity()));
        let periods = sample.periods();
        for requirement in &shortages {
            let mut failing = periods.iter().filter(|period| period.fails(requirement)).peekable();
            match failing.peek() {
                Some(_) => failing.for_each(|period| is_short[period.0[0].index] = true),
                None => is_short.fill(true),
            }
        }
        // A period whose jobs were stranded later is not itself short. Those in which they were stranded are.
        let strandings = periods.iter().flat_map(|period| &period.0);
        let strandings = strandings.flat_map(|it| it.stranded_from.iter().map(|&from| (from, it.index)));
        let blamed = Vec::from_iter(strandings.filter(|&(from, _)| is_short[from]));
        blamed.iter().for_each(|&(from, _)| is_short[from] = false);
        blamed.iter().for_each(|&(_, period)| is_short[period] = true);
        let cost = |path| sample.mean(path).unwrap_or(0.0);
        Ok(Trial {
            verdict: match (&failed[..], &shortages[..]) {
                ([], _) => Verdict::Met,
                (_, []) => Verdict::Excess,
                _ => Verdict::Short,
            },
            is_simulated: true,
            is_short,
            rank: market.rank(schedule, cost("cost.energy") + cost("cost.credits")),
            tco: cost("cost.tco"),
        })
    }
}
