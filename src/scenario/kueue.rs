//! The table `[kueue]`, whose keys and values are Kueue's own. Doc comments here become the descriptions in the JSON Schema.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Count, Number, Scalar, Text, Texts};
use crate::base::units::Time;

/// Quotas by flavor, and then by resource.
pub(crate) type QuotaTables = IndexMap<String, IndexMap<String, QuotaTable>>;

/// Kueue's objects and its configuration, for the scheduler "kubernetes".
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a table")]
pub(crate) struct KueueTable {
    /// Whether the queues of a cohort share what they borrow by their weights; default false.
    pub fair_sharing: Option<bool>,
    /// When fair sharing may preempt; default: both strategies.
    pub preemption_strategies: Option<Vec<PreemptionStrategy>>,
    /// What becomes of an admitted job whose pods find no nodes.
    #[serde(default)]
    pub wait_for_pods_ready: WaitForPodsReady,
    /// The value of each WorkloadPriorityClass, for reading manifests.
    #[serde(default)]
    pub priority_classes: IndexMap<String, i32>,
    /// The ClusterQueue of each LocalQueue, as in { "team/main" = "team-a" }, for reading manifests.
    #[serde(default)]
    pub local_queues: IndexMap<String, Text>,
    /// The Topologies.
    #[serde(default)]
    pub topologies: IndexMap<String, TopologyTable>,
    /// The ResourceFlavors.
    #[serde(default)]
    pub flavors: IndexMap<String, FlavorTable>,
    /// The Cohorts that have settings of their own.
    #[serde(default)]
    pub cohorts: IndexMap<String, CohortTable>,
    /// The ClusterQueues. Each admits the jobs whose tenant is its name.
    #[serde(default)]
    pub queues: IndexMap<String, ClusterQueueTable>,
}

/// A condition under which fair sharing preempts.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub(crate) enum PreemptionStrategy {
    /// The preemptor's new share is no more than the victim's queue is left with.
    LessThanOrEqualToFinalShare,
    /// The preemptor's new share is less than the victim's queue has now.
    LessThanInitialShare,
}

/// Kueue's time limits on getting all pods of an admitted job onto nodes.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a table")]
pub(crate) struct WaitForPodsReady {
    /// Whether these limits hold; default true, as since Kueue 0.19.
    pub enable: Option<bool>,
    /// After this long a job loses its quota, and is requeued; default "30m".
    pub timeout: Option<Time>,
    /// The same for a job that has run, and has lost a pod; default: timeout. 0 is no limit.
    pub recovery_timeout: Option<Time>,
    /// Whether nothing is admitted while an admitted job lacks nodes; default false.
    pub block_admission: Option<bool>,
    /// The time by which a requeued job is ordered; default "Eviction".
    pub timestamp: Option<RequeuingTimestamp>,
    /// A job is cancelled once it has been requeued so often; default: never.
    pub backoff_limit_count: Option<Count>,
    /// The first pause before a job is requeued, which doubles each time; default 60.
    pub backoff_base_seconds: Option<Time>,
    /// The longest such pause; default 3600.
    pub backoff_max_seconds: Option<Time>,
}

/// Where a job queues again after its pods have found no nodes.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub(crate) enum RequeuingTimestamp {
    /// At the back.
    Eviction,
    /// In its old place.
    Creation,
}

/// A Topology.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct TopologyTable {
    /// Network levels, the widest first. "node" stands for the hostname.
    pub levels: Texts,
}

/// A ResourceFlavor.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a table")]
pub(crate) struct FlavorTable {
    /// The labels of the flavor's nodes; default: it has every node.
    #[serde(default)]
    pub node_labels: IndexMap<String, Text>,
    /// Only a job that tolerates these taints gets the flavor.
    #[serde(default)]
    pub node_taints: Texts,
    /// The tolerations that a job gains with the flavor.
    pub tolerations: Option<Text>,
    /// With a Topology, Kueue itself chooses the nodes, and admits only what fits on them.
    pub topology_name: Option<Text>,
}

/// A Cohort.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a table")]
pub(crate) struct CohortTable {
    /// The cohort that this one is in.
    pub parent_name: Option<Text>,
    /// The cohort's weight in fair sharing; default 1.
    pub weight: Option<Number>,
    /// Quotas for the members to borrow, and limits on the cohort as a whole: by flavor, and then by resource.
    #[serde(default)]
    pub quotas: QuotaTables,
}

/// A ClusterQueue.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a table")]
pub(crate) struct ClusterQueueTable {
    /// The cohort in which the queue borrows and lends.
    pub cohort_name: Option<Text>,
    /// Whether a job that cannot be admitted holds up those behind it; default "BestEffortFIFO".
    pub queueing_strategy: Option<QueueingStrategy>,
    /// Whether the queue is stopped; default "None".
    pub stop_policy: Option<StopPolicy>,
    /// The queue's weight in fair sharing; default 1.
    pub weight: Option<Number>,
    /// Which jobs of borrowing queues a job may preempt; default "Never".
    pub reclaim_within_cohort: Option<PreemptionPolicy>,
    /// Which jobs of its own queue a job may preempt; default "Never".
    pub within_cluster_queue: Option<PreemptionPolicy>,
    /// Which jobs of borrowing queues a job may preempt in order to borrow; default "Never".
    pub borrow_within_cohort: Option<PreemptionPolicy>,
    /// The highest priority that borrowWithinCohort preempts.
    pub max_priority_threshold: Option<i32>,
    /// What a job does in a flavor that it would borrow; default "MayStopSearch".
    pub when_can_borrow: Option<FlavorSearch>,
    /// What a job does in a flavor that it would preempt in; default "TryNextFlavor".
    pub when_can_preempt: Option<FlavorSearch>,
    /// Which of those two flavors a job takes; default "BorrowingOverPreemption".
    pub preference: Option<FlavorPreference>,
    /// Flavors to try first, in this order; default: the order of quotas.
    #[serde(default)]
    pub flavor_order: Texts,
    /// The quotas by flavor, and then by resource: gpu, cpu, memory, pods, mig-PROFILE or any other.
    #[serde(default)]
    pub quotas: QuotaTables,
}

/// The quota of one resource in one flavor.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a table such as { nominalQuota = 64 }")]
pub(crate) struct QuotaTable {
    /// What may be used without borrowing.
    pub nominal_quota: Scalar,
    /// The most that may be borrowed; default: no limit.
    pub borrowing_limit: Option<Scalar>,
    /// The most that is lent; default: all.
    pub lending_limit: Option<Scalar>,
}

/// How a ClusterQueue treats a job that it cannot admit.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub(crate) enum QueueingStrategy {
    /// Later jobs pass it.
    #[serde(rename = "BestEffortFIFO")]
    BestEffort,
    /// Later jobs wait.
    #[serde(rename = "StrictFIFO")]
    Strict,
}

/// Whether a ClusterQueue is stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub(crate) enum StopPolicy {
    /// The queue admits jobs.
    #[default]
    None,
    /// The queue admits nothing.
    Hold,
    /// The queue also evicts the jobs that it has admitted.
    HoldAndDrain,
}

/// Which jobs may be preempted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub(crate) enum PreemptionPolicy {
    /// None.
    #[default]
    Never,
    /// Those of lower priority.
    LowerPriority,
    /// Also those of equal priority that were created later. Only for withinClusterQueue.
    LowerOrNewerEqualPriority,
    /// All. Only for reclaimWithinCohort.
    Any,
}

/// Whether a job looks at further flavors.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub(crate) enum FlavorSearch {
    /// The job takes this one.
    MayStopSearch,
    /// The job looks for a better one.
    TryNextFlavor,
}

/// Which flavor a job takes if it fits none without borrowing or preempting.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub(crate) enum FlavorPreference {
    /// One in which it borrows.
    BorrowingOverPreemption,
    /// One in which it preempts.
    PreemptionOverBorrowing,
}
