//! The runs of a sweep: every combination of the varied values, on every seed.

use std::collections::BTreeSet;

use super::batch::{self, BatchRunner};
use super::sample::Outcome;
use super::vary::{self, Vary};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::wording::{grouped, quoted};
use crate::scenario::Scenario;

/// Runs are numbered from 0, with the first key changing slowest and the seed fastest. A *point* is one combination
/// of values, so the runs of a point are consecutive.
pub(super) struct Grid {
    scenario: Scenario,
    pub varies: Vec<Vary>,
    pub seeds: Vec<u64>,
    /// How many runs there are.
    pub runs: usize,
}

impl Grid {
    /// Each of `varies` is written as `KEY=VALUES`.
    pub fn new(scenario: Scenario, varies: &[String], seeds: u64) -> Result<Self> {
        let varies: Vec<_> = varies.iter().map(|text| Vary::parse(text)).collect::<Result<_>>()?;
        let mut keys = BTreeSet::new();
        if let Some(again) = varies.iter().find(|vary| !keys.insert(&vary.key)) {
            return Err(Error::new(format!("{} is varied twice", quoted(&again.key)))
                .help("list all its values in one --vary"));
        }
        let runs = varies.iter().fold(seeds, |runs, vary| runs.saturating_mul(vary.values.len() as u64));
        limits::RUNS
            .check(runs)
            .map_err(|error| error.help(format!("the values and the seeds make {}", grouped(runs))))?;
        let mut grid = Self { seeds: batch::seeds(&scenario, seeds)?, scenario, varies, runs: runs as usize };
        if let Some(Ok(first)) = (runs > 0).then(|| grid.scenario(0)) {
            grid.scenario = grid.scenario.measured_like(&first);
        }
        Ok(grid)
    }

    /// Each varied key, with the value that it has in a run.
    pub fn settings(&self, run: usize) -> impl Iterator<Item = (&str, &str)> {
        self.varies.iter().scan(self.runs, move |stride, Vary { key, values }| {
            *stride /= values.len();
            Some((key.as_str(), values[run / *stride % values.len()].as_str()))
        })
    }

    pub fn seed(&self, run: usize) -> u64 {
        self.seeds[run % self.seeds.len()]
    }

    /// The scenario with a run's settings, but without the run's seed.
    pub fn scenario(&self, run: usize) -> Result<Scenario> {
        // A policy comes first, so that a varied key of the scheduler wins over it.
        let (policies, others): (Vec<_>, Vec<_>) = self.settings(run).partition(|&(key, _)| key == "policy");
        policies
            .into_iter()
            .chain(others)
            .try_fold(self.scenario.clone(), |scenario, (key, value)| vary::apply(scenario, key, value))
    }

    pub fn simulate(&self, batch: &BatchRunner, run: usize) -> Result<Outcome> {
        Outcome::simulate(&batch.simulation(&self.scenario(run)?.seeded(self.seed(run)))?)
    }
}
