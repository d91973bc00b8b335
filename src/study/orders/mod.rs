//! Plans what to order, and when: the cheapest schedule of a scenario's offers that meets its checks.
//!
//! `survey` looks at the scenario and makes its `market`. `tune` finds a good schedule in few `trials`, with the help of
//! `cover`, and `trim` makes it cheaper. Where trials are quick, `prove` then searches all schedules.

mod cover;
mod describe;
mod market;
mod prove;
mod result;
mod schedule;
mod survey;
mod trials;
mod trim;
mod tune;

pub use result::{Alternative, Limit, LimitKind, Obstacle, Odds, Order, OrderPlan, PlannedPeriod, RatedDraw};
use trials::Trials;

use super::batch::{self, BatchRunner};
use super::plan::requirements;
use crate::base::error::Result;
use crate::base::warning::WarningCode;
use crate::scenario::Scenario;

/// The odds of a plan are taken on at least so many other seeds.
const ODDS_SEEDS: u64 = 10;

pub(crate) fn plan_orders(batch: &BatchRunner, scenario: &Scenario, seeds: u64) -> Result<OrderPlan> {
    let (requirements, unchecked) = requirements(scenario)?;
    let all_seeds = batch::seeds(scenario, seeds.saturating_add(seeds.max(ODDS_SEEDS)))?;
    let (seeds, other_seeds) = all_seeds.split_at(seeds as usize);
    batch.expect(seeds.len() * (tune::TYPICAL_TRIALS + trim::FEWEST_TRIALS as usize + 2) + other_seeds.len());
    let survey = survey::survey(batch, scenario, seeds)?;
    let mut trials = Trials::new(batch, &survey.market, &requirements, seeds);
    let last = tune::tune(&survey, &mut trials)?;
    trim::trim(&survey, &mut trials)?;

    let document = scenario.document()?;
    let has_variable_cost = document.cost.energy_price.is_some_and(|price| price.0 > 0.0)
        || document.contracts.values().any(|contract| !contract.credits.is_empty());
    // Failover is tested as each period ends, so every trial needs the same periods.
    let tests_failover = requirements.iter().any(|it| it.is_of_failover());
    trials.wants_periods = survey.market.has_rent() || tests_failover;
    let proven = prove::prove(&mut trials, survey.effort, has_variable_cost)?;
    trials.wants_periods = true;

    let mut plan = describe::describe(batch, &survey, &trials, &last, [seeds, other_seeds])?;
    plan.proven = proven;
    plan.warnings.extend(tests_failover.then(|| {
        WarningCode::Approximate.with("failover is tested at some moments only, and may fail between them; raise failover.samples to test more")
    }));
    plan.warnings.splice(0..0, unchecked.into_iter().chain(survey.warnings.iter().cloned()));
    Ok(plan)
}
