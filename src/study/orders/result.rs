//! A plan of orders, as `rackwise plan --json` prints it for a scenario with offers. Times are in seconds.

use serde::Serialize;

use crate::base::units::StartDate;
use crate::base::warning::{self, Warning};
use crate::fit::Reason;
use crate::measure::Cost;
use crate::study::CheckResult;

/// The cheapest schedule of orders that meets a scenario's checks.
///
/// If none does, `orders` is empty, and the figures from `cost` to `limits` are those of `nearest`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OrderPlan {
    /// Whether any schedule that was tried meets the checks.
    pub met: bool,
    /// Whether the search came to its end, so that no other schedule is cheaper, or none meets the checks.
    pub proven: bool,
    /// The capex of all orders.
    pub capex: f64,
    /// The orders, in order of arrival.
    pub orders: Vec<Order>,
    /// If no schedule meets the checks: what stops it, and when.
    pub obstacle: Option<Obstacle>,
    /// If no schedule meets the checks: the one that comes nearest.
    pub nearest: Option<Alternative>,
    /// The mean cost of the whole cluster with these orders.
    pub cost: Cost,
    /// The figures of each period, as means over the seeds.
    pub periods: Vec<PlannedPeriod>,
    /// The result of each check.
    pub checks: Vec<CheckResult>,
    /// How full each power and cooling domain gets that all units of some offer join.
    pub limits: Vec<RatedDraw>,
    /// The next-best schedules that meet the checks, the cheapest first.
    pub alternatives: Vec<Alternative>,
    /// How the plan does on seeds that it was not chosen on, if the seeds matter.
    pub odds: Option<Odds>,
    /// The seeds that each schedule was run on.
    pub seeds: Vec<u64>,
    /// How many schedules were tried.
    pub tried: usize,
    /// Why the result may mislead.
    #[serde(flatten, with = "warning::as_lists")]
    pub warnings: Vec<Warning>,
    /// The orders, or the nearest ones, as tables of a scenario.
    #[serde(skip)]
    pub(crate) toml: String,
    #[serde(skip)]
    pub(crate) dates: StartDate,
    /// Whether any offer is for rent.
    #[serde(skip)]
    pub(crate) has_rent: bool,
    /// The GPU model that demand and capacity are counted in, if the cluster has others too.
    #[serde(skip)]
    pub(crate) counted_in: Option<String>,
}

/// Some units of one offer, ordered together.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Order {
    /// The name of the offer.
    pub offer: String,
    /// How many units.
    pub units: u32,
    /// When the order is placed.
    pub order_at: f64,
    /// When its nodes take jobs.
    pub ready_at: f64,
    /// When its nodes are given back or retired, if that is before the run ends.
    pub until: Option<f64>,
    /// Whether its nodes are rented, and not bought.
    pub is_rented: bool,
    /// The GPUs of all its units.
    pub gpus: u64,
    /// The capex of all its units, which is 0 for rented ones.
    pub capex: f64,
    /// Its depreciation, running cost and rent, up to the end of the run.
    pub cost: f64,
}

/// Another schedule of orders.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Alternative {
    /// The capex of all orders.
    pub capex: f64,
    /// The mean TCO of the whole cluster.
    pub tco: f64,
    /// The orders, in order of arrival.
    pub orders: Vec<Order>,
}

/// One period of a plan.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PlannedPeriod {
    /// When the period begins.
    pub start: f64,
    /// When the period ends.
    pub end: f64,
    /// The mean GPUs that jobs and services would hold, if none waited or were slowed.
    pub demand: f64,
    /// The mean GPUs in service, each times its speed against the model that durations were measured on.
    pub capacity: f64,
    /// The mean GPUs in service.
    pub gpus: f64,
    /// The highest rated draw of the installed nodes, in watts.
    pub rated_power: f64,
    /// The highest simulated draw, in watts, if it is known.
    pub peak_power: Option<f64>,
    /// The mean wait of the jobs that arrive.
    pub wait_mean: f64,
    /// The 95th percentile of their wait.
    pub wait_p95: f64,
    /// The period's part of the TCO.
    pub cost: f64,
    /// The checks of each period that this one fails.
    pub failed: Vec<String>,
    /// The share of the other seeds on which it fails none.
    pub odds: Option<f64>,
    #[serde(skip)]
    pub(crate) label: String,
}

/// How a plan does on seeds that it was not chosen on. With a range of growth, they are spread evenly over that.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Odds {
    /// The share of those seeds on which every check holds throughout.
    pub throughout: f64,
    /// The share of their periods in which the checks hold, if the checks have periods.
    pub of_a_period: Option<f64>,
    /// Those seeds.
    pub seeds: Vec<u64>,
}

/// What kind of thing limits a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LimitKind {
    /// The limit of a power domain, in watts.
    Power,
    /// The capacity of a cooling domain, in watts.
    Cooling,
    /// The `most` of an offer, in units.
    Most,
    /// The time until the quickest offer is ready, in seconds.
    LeadTime,
    /// None of these: more nodes do not help.
    Other,
}

/// Something that limits a plan.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Limit {
    /// What kind of limit it is.
    pub kind: LimitKind,
    /// The name of the domain or the offer, or for `Other` the check that fails.
    pub name: String,
    /// The size of the limit, in the unit of its kind.
    pub limit: Option<f64>,
}

/// How full the orders make one power or cooling domain.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RatedDraw {
    /// The domain.
    #[serde(flatten)]
    pub limit: Limit,
    /// The highest rated draw of its nodes, or their heat, in watts.
    pub rated: f64,
    /// When that is first reached.
    pub at: f64,
    /// Whether no offer's unit would fit beside it.
    pub is_full: bool,
}

/// Why no schedule meets the checks.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Obstacle {
    /// What stops the plan.
    #[serde(flatten)]
    pub limit: Limit,
    /// The start of the first period that it makes fail.
    pub at: f64,
    /// The reason that jobs waited for most.
    pub wait_reason: Option<Reason>,
}

impl Limit {
    pub(super) const OTHER: Self = Self { kind: LimitKind::Other, name: String::new(), limit: None };

    pub(super) fn is_other(&self) -> bool {
        self.kind == LimitKind::Other
    }
}
