//! `[profiles]`: how jobs behave. Doc comments here become the descriptions in the JSON Schema.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::models::TrainingTable;
use super::scaling::Scaling;
use super::values::{Count, Factor, Sensitivity, Share};
use crate::base::units::{Bytes, Rate, Time};

/// The power, network and storage that a job uses, and how the job survives interruptions.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct ProfileTable {
    /// The share of the range from idle to TDP that the job's GPUs draw; default 1.
    pub load: Option<Share>,
    /// Loads that follow each other as the job's work goes on, and repeat. In place of load.
    pub phases: Option<Vec<PhaseTable>>,
    /// From power to speed: an exponent (default 0.4), or measured [share, speed] points.
    pub sensitivity: Option<Sensitivity>,
    /// The kind of work, by which the catalogue compares GPU models; default "training", or "inference" for a service.
    pub work: Option<WorkKind>,
    /// The job's speed on each GPU model; default: by the catalogue.
    #[serde(default)]
    pub speed: IndexMap<String, Factor>,
    /// How speed follows the number of GPUs: an exponent (default 1), or throughputs as in { 1 = 1, 8 = 6.5 }.
    pub scaling: Option<Scaling>,
    /// The language model that the job trains, and how. In place of network, group and scaling.
    pub training: Option<TrainingTable>,
    /// Traffic among all the job's nodes.
    pub network: Option<NetworkTraffic>,
    /// Traffic inside groups of the job's nodes, as from tensor or expert parallelism.
    pub group: Option<GroupTraffic>,
    /// Traffic from reading the job's dataset.
    pub storage: Option<StorageTraffic>,
    /// The share of the job's time that the application itself uses well; default 1.
    pub efficiency: Option<Share>,
    /// How the job saves its work; default: no checkpoints.
    pub checkpoint: Option<CheckpointTable>,
    /// The pause with which every start after a job's first begins; default 0.
    pub restart: Option<Time>,
    /// What the job does when some of its nodes go out of service; default "requeue".
    pub on_failure: Option<OnFailure>,
    /// When the job counts as degraded.
    pub degraded: Option<DegradedTable>,
}

/// The kinds of work for which GPU models have relative speeds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum WorkKind {
    /// Bound by computing.
    #[default]
    Training,
    /// Bound by the bandwidth of memory.
    Inference,
}

/// What a job does when some of its nodes go out of service.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum OnFailure {
    /// The job gives up all its nodes, and queues again.
    Requeue,
    /// The job holds its surviving nodes, and queues for the lost ones.
    Replace,
}

/// A stretch of a job's work with a constant load.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { for = \"1h\", load = 0.4 }")]
pub(crate) struct PhaseTable {
    /// The work that the phase lasts for, as time at full speed.
    #[serde(rename = "for")]
    pub length: Time,
    /// The share of the range from idle to TDP that the job's GPUs draw.
    pub load: Share,
}

/// Traffic among all nodes of a job.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { share = 0.3, rate = \"400Gb/s\" }")]
pub(crate) struct NetworkTraffic {
    /// The share of a step that the traffic takes at its full rate.
    pub share: Share,
    /// The bandwidth that each node wants.
    pub rate: Rate,
    /// Who sends to whom; default "ring".
    pub pattern: Option<Pattern>,
}

/// Which nodes of a job send to which.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Pattern {
    /// Each node sends to the next.
    #[default]
    Ring,
    /// Each node sends equally to all others.
    AllToAll,
}

/// Traffic inside groups of a job's nodes.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { nodes = 16, share = 0.2, rate = \"3.6TB/s\" }")]
pub(crate) struct GroupTraffic {
    /// How many nodes form a group.
    pub nodes: Count,
    /// The share of a step that the traffic takes at its full rate.
    pub share: Share,
    /// The bandwidth that each node wants.
    pub rate: Rate,
}

/// Traffic from a store to a job's nodes.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { share = 0.1, rate = \"2GB/s\" }")]
pub(crate) struct StorageTraffic {
    /// The share of a step that the traffic takes at its full rate.
    pub share: Share,
    /// The bandwidth that each node wants.
    pub rate: Rate,
}

/// When a job counts as degraded.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { below = 0.9, for = \"5m\" }")]
pub(crate) struct DegradedTable {
    /// The share of its normal speed that the job must stay under; default 0.9.
    pub below: Option<Share>,
    /// The least time for which the job must stay that slow; default "5m".
    #[serde(rename = "for")]
    pub length: Option<Time>,
}

/// How often a job saves its work, and what a checkpoint costs.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { every = \"1h\", takes = \"2m\" }")]
pub(crate) struct CheckpointTable {
    /// The work between two checkpoints, as time at full speed.
    pub every: Time,
    /// How long it takes to write one checkpoint.
    pub takes: Option<Time>,
    /// In place of takes: what all the job's nodes together write to its store. Default: that of its model.
    pub size: Option<Bytes>,
    /// Whether the job goes on working while the checkpoint is written; default false.
    #[serde(rename = "async")]
    pub is_async: Option<bool>,
    /// The pause in which an async checkpoint is copied off the GPUs; default "10s".
    pub stall: Option<Time>,
}
