//! The table `[kube_scheduler]`, after a KubeSchedulerConfiguration. Doc comments here become the descriptions in the JSON Schema.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Count, Text};

/// The settings of kube-scheduler, for the scheduler "kubernetes".
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a table")]
pub(crate) struct KubeSchedulerTable {
    /// The version of Kubernetes; default "1.34". The score of BalancedAllocation changed in 1.36.
    pub version: Option<Text>,
    /// The value of each PriorityClass, for reading manifests.
    #[serde(default)]
    pub priority_classes: IndexMap<String, i32>,
    /// The PriorityClass of a manifest that names none.
    pub global_default: Option<Text>,
    /// The profiles, by schedulerName.
    #[serde(default)]
    pub profiles: IndexMap<String, SchedulerProfileTable>,
}

/// One profile of kube-scheduler.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a table")]
pub(crate) struct SchedulerProfileTable {
    /// The search for nodes stops once it has this share of all, or 100; default: from 50% down, as the cluster grows.
    pub percentage_of_nodes_to_score: Option<Count>,
    /// How NodeResourcesFit scores a node; default "LeastAllocated".
    pub scoring_strategy: Option<ScoringStrategy>,
    /// The weight of each resource in that score; default { cpu = 1, memory = 1 }.
    pub resources: Option<IndexMap<ScoredResource, Count>>,
    /// The points of RequestedToCapacityRatio.
    #[serde(default)]
    pub shape: Vec<ShapePoint>,
    /// The resources that BalancedAllocation keeps even; default ["cpu", "memory"].
    pub balanced_resources: Option<Vec<ScoredResource>>,
    /// The weight of each plugin's score. 0 turns a plugin off.
    #[serde(default)]
    pub weights: PluginWeights,
    /// Whether a pod that does not fit evicts pods of lower priority; default true.
    pub preemption: Option<bool>,
    /// Whether the pods of every job are bound all at once; default false.
    pub gangs: Option<bool>,
}

/// How NodeResourcesFit scores a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub(crate) enum ScoringStrategy {
    /// The emptier, the better.
    #[default]
    LeastAllocated,
    /// The fuller, the better.
    MostAllocated,
    /// As the points of shape say.
    RequestedToCapacityRatio,
}

/// A resource of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ScoredResource {
    Cpu,
    Memory,
    Gpu,
}

/// The score of a resource at one level of use.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { utilization = 100, score = 10 }")]
pub(crate) struct ShapePoint {
    /// The percentage that is in use.
    pub utilization: Count,
    /// From 0 to 10.
    pub score: Count,
}

/// The weights of the plugins that score nodes.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "PascalCase", expecting = "a table")]
pub(crate) struct PluginWeights {
    /// Default 1.
    pub node_resources_fit: Option<Count>,
    /// Default 1.
    pub node_resources_balanced_allocation: Option<Count>,
    /// The weight of a job's preferred_affinity; default 2.
    pub node_affinity: Option<Count>,
    /// The weight of PreferNoSchedule taints; default 3.
    pub taint_toleration: Option<Count>,
}

/// Returns the 34 of a version of Kubernetes such as `v1.34.3-eks-1`.
pub(crate) fn minor_version(version: &str) -> Option<u32> {
    version.trim_start_matches('v').strip_prefix("1.")?.split('.').next()?.parse().ok()
}
