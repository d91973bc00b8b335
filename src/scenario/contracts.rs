//! `[contracts]`. Doc comments here become the descriptions in the JSON Schema.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Amount, Count, Price, Share, Text, Texts};
use crate::base::units::Time;

/// An SLA on how soon a tenant's jobs start.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct ContractTable {
    /// The tenant that the contract is with. The contract holds for that tenant's descendants too.
    pub tenant: Text,
    /// A request is covered if the tenant holds at most this many GPUs with it; default: no limit.
    pub up_to: Option<Amount>,
    /// Each request is to start within this time.
    pub window: Time,
    /// The share of requests that are to start in time, in each period; default 1.
    pub target: Option<Share>,
    /// The length of a billing period; default: the whole run.
    pub period: Option<Time>,
    /// What the tenant accepts once a request has waited.
    pub fallback: Option<FallbackTable>,
    /// What the tenant pays for an allocated GPU-hour; default 0.
    pub price: Option<Price>,
    /// What is paid back of a period's bill.
    #[serde(default)]
    pub credits: Vec<CreditTable>,
    /// The losses that the tenant's jobs are promised to survive.
    pub resilience: Option<ResilienceTable>,
}

/// A promise that a tenant's jobs could restart after the loss of any one domain.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { each = [\"cdu\", \"rack\"] }")]
pub(crate) struct ResilienceTable {
    /// The tables whose domains may each be lost, or "node".
    pub each: Texts,
    /// The tenant is told when it has fewer places than this to fail over to, and of each further fall; default 4.
    pub places: Option<Count>,
    /// Whether its jobs may evict those of lower priority; default: as scheduler.preemption.
    pub preempt: Option<bool>,
}

/// What a tenant accepts once a request has waited.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { after = \"10m\", within = \"leaf\" }")]
pub(crate) struct FallbackTable {
    /// The wait after which the fallback applies; default 0.
    pub after: Option<Time>,
    /// A wider network level than the request's.
    pub within: Option<Text>,
    /// GPU models beside the request's, as in "H100|H200".
    pub gpu: Option<Text>,
}

/// A service credit: a refund for a period in which too few requests started in time.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { below = 0.99, refund = 0.1 }")]
pub(crate) struct CreditTable {
    /// The credit is due if the period's attainment is under this.
    pub below: Share,
    /// The share of the period's bill that is paid back.
    pub refund: Share,
}
