//! The summary's figures about contracts: SLO attainment, bills and credits.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Figures;

/// How one contract was kept after the warm-up. Money is in the unit of its price.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ContractFigures {
    /// The contract's name in the scenario.
    #[serde(skip)]
    pub name: String,
    /// The totals over all billing periods.
    #[serde(flatten)]
    pub all: Keeping,
    /// How many requests ran on terms that only the fallback allows.
    pub substituted: u64,
    /// How many requests had their first start within the window.
    pub started_on_time: u64,
    /// The GPU-hours that the requests asked for, up to the end of the run.
    pub promised: f64,
    /// The part of `promised` that each request got by when it was due: its window and its duration after it arrived.
    pub delivered: f64,
    /// The GPU-hours that the requests asked for after the end of the run.
    pub beyond_run: f64,
    /// The GPU-hours that the tenant held, which its bill is for.
    pub gpu_hours: f64,
    /// The share of the time in which the tenant's jobs could have survived each loss, if the contract promises that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resilience: Option<f64>,
    /// The requests that were not kept, by cause. Every cause is there.
    pub breaches: BTreeMap<String, u64>,
    /// How many periods had requests, and an attainment below the target.
    pub missed_periods: u64,
    /// The billing periods, in order of time.
    pub periods: Vec<Period>,
}

/// The SLO attainment of the requests that arrived in some interval, and the bill for that interval.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Keeping {
    /// The covered requests, apart from any that still had time to start when the run ended.
    pub requests: u64,
    /// The requests that started within the window, also after each eviction, and were never degraded.
    pub kept: u64,
    /// `kept` over `requests`.
    pub attainment: f64,
    /// The price of all GPU-hours that the tenant held, before credit.
    pub bill: f64,
    /// The part of the bill that is refunded.
    pub credit: f64,
}

/// One period of a contract, as far as it was measured. Times are in seconds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Period {
    /// When the period began.
    pub start: f64,
    /// When the period ended.
    pub end: f64,
    /// The period's attainment, bill and credit.
    #[serde(flatten)]
    pub keeping: Keeping,
}

/// The tenants with a contract, and the others.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tiers {
    /// The tenants with a contract.
    pub guaranteed: Tier,
    /// The tenants without a contract.
    pub best_effort: Tier,
}

/// The jobs of some tenants.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tier {
    /// How many jobs arrived.
    pub jobs: u64,
    /// The GPU-hours that the tenants' jobs and replicas held.
    pub gpu_hours: f64,
    /// The seconds from submit to first start.
    pub wait: Figures,
}
