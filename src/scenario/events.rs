//! What happens to the infrastructure. Doc comments here become the descriptions in the JSON Schema.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Count, Length, Share, Text, Texts};
use crate::base::units::Time;

/// An outage, a maintenance window or a derate, at given times.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct EventTable {
    /// What happens.
    pub kind: EventKind,
    /// The place that the event happens to, or for a fault the id of a job.
    pub target: Text,
    /// When the event begins; default 0.
    pub at: Option<Time>,
    /// How long the event lasts; default: for good.
    #[serde(rename = "for")]
    pub length: Option<Time>,
    /// The time from one beginning to the next; default: it happens once.
    pub every: Option<Time>,
    /// For a derate: the share of the limit, capacity, uplink or bandwidth that is left. For slow GPUs: of their speed.
    pub to: Option<Share>,
    /// For slow GPUs: they are found after this time, and their nodes are then down for as long as for says.
    pub detect: Option<Time>,
    /// For a derate, in place of to: how many of a domain's units are lost.
    pub units: Option<Count>,
    /// For an outage: how many GPUs of each node fail, the busy ones first; default: the whole node.
    pub gpus: Option<Count>,
    /// For maintenance: how long in advance it is announced; default "24h".
    pub notice: Option<Time>,
    /// For maintenance: from its announcement on, no job starts on its nodes, however short; default false.
    pub cordon: Option<bool>,
    /// For maintenance: how many nodes are taken at a time, one batch after the other.
    pub batch: Option<Count>,
}

/// What an event does.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum EventKind {
    /// Nodes or stores go out of service, without warning.
    Outage,
    /// Nodes or stores go out of service, with notice.
    Maintenance,
    /// A power, cooling, network or storage domain can do less.
    Derate,
    /// The GPUs of some nodes stay in service, but are slow.
    Slow,
    /// A running job crashes, and starts again.
    Fault,
}

/// Failures, either random or from a recorded trace.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct FailureTable {
    /// What fails, each on its own: "node" (the default), "gpu", "job", a node group, or a table of domains.
    pub each: Option<Text>,
    /// The mean time for which one node or domain stays up.
    pub mtbf: Option<Time>,
    /// How long a repair takes: a time, { exponential = MEAN } or { median = …, p95 = … }.
    pub repair: Option<Length>,
    /// A failure derates its domain, or slows its node or GPU, to this share, in place of taking it out.
    pub to: Option<Share>,
    /// A slow node or GPU is found after this time, and the node is then down for its repair.
    pub detect: Option<Time>,
    /// A file of recorded faults, in place of mtbf and repair.
    pub trace: Option<PathBuf>,
}

/// Tests of which jobs could restart if a domain were lost.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct FailoverTable {
    /// The tables whose domains are each lost in turn, or "node".
    pub each: Texts,
    /// At how many moments of the run the test is made; default 24.
    pub samples: Option<Count>,
    /// Only jobs of at least this priority count; default: all.
    pub min_priority: Option<i32>,
    /// Whether the jobs that count may evict the others; default false.
    pub preempt: Option<bool>,
    /// The most steps that a search may take; default 20000.
    pub effort: Option<Count>,
}
