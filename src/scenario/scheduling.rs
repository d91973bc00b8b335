//! The tables that say how a cluster is scheduled. Doc comments here become the descriptions in the JSON Schema.

use schemars::JsonSchema;
use serde::Deserialize;

use super::growth::GrowthSchedule;
use super::values::{Amount, Count, Factor, Text};
use crate::base::units::Time;

/// How jobs are ordered, backfilled and placed.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct SchedulerTable {
    /// Which scheduler decides; default "builtin".
    pub kind: Option<SchedulerKind>,
    /// The policy that chooses nodes; default "pack", or the scheduler's own under Slurm and Kubernetes. `rackwise policies` lists them.
    #[schemars(extend("examples" = ["pack", "first-fit", "best-fit", "spread", "random", "slurm-flat", "slurm-tree", "slurm-block", "kubernetes", "kueue", "kube-least", "kube-most", "fgd", "keep-shapes", "coolest"]))]
    pub placement: Option<Text>,
    /// The settings of the placement policy, and of a research scheduler.
    #[serde(default)]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub options: toml::Table,
    /// The order of the queue; default "fifo".
    pub order: Option<Order>,
    /// How long it takes for a tenant's past use to count half; default "7d".
    pub half_life: Option<Time>,
    /// The weights of the order "multifactor". Default: age 1000, fair_share 10000, size 1000, priority 10000.
    pub weights: Option<Weights>,
    /// The wait at which the age factor of "multifactor" is full; default "7d".
    pub max_age: Option<Time>,
    /// Whether the size factor of "multifactor" favours small jobs; default false.
    pub favor_small: Option<bool>,
    /// What may start behind a job that cannot; default "easy".
    pub backfill: Option<Backfill>,
    /// A scheduling cycle moves on from a queue once it has left this many of the queue's jobs waiting; default 1000.
    pub depth: Option<Count>,
    /// The least time between two scheduling cycles; default 0.
    pub interval: Option<Time>,
    /// Whether a job that cannot start evicts jobs of lower priority, and borrowers; default false.
    pub preemption: Option<bool>,
    /// What happens to a job at its time limit; default "allow", or "kill" under Slurm.
    pub overrun: Option<Overrun>,
    /// Whether a job starts only where its highest draw fits; default "ignore".
    pub power: Option<PowerRule>,
    /// Whether a job starts only where its heat can be removed; default "ignore".
    pub cooling: Option<CoolingRule>,
    /// Why running jobs that have checkpoints may be moved; default: for nothing.
    #[serde(default)]
    pub relocate: Vec<Relocation>,
}

/// A whole scheduler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SchedulerKind {
    /// rackwise's own, with the order, backfill and preemption of this table.
    #[default]
    Builtin,
    /// Slurm, with the settings of [slurm].
    Slurm,
    /// Kueue and kube-scheduler, with the settings of [kueue] and [kube_scheduler].
    Kubernetes,
    /// Each job starts when and where it really did.
    Recorded,
    /// Shortest remaining time first, with preemption.
    Srtf,
    /// Tiresias: least attained service, in two queues.
    Tiresias,
    /// Gavel's max-min fairness across GPU models.
    Gavel,
    /// Themis's finish-time fairness.
    Themis,
    /// Optimus, which sizes elastic jobs.
    Optimus,
    /// A scheduler that the command line or Python brings. No file can name one by itself.
    #[serde(skip)]
    Own,
}

impl SchedulerKind {
    /// The schedulers from the literature, which `--policy` chooses too. Each has its name and its description.
    pub const RESEARCH: [(Self, &str, &str); 5] = [
        (Self::Srtf, "srtf", "Shortest remaining time first, with preemption; knows true durations"),
        (
            Self::Tiresias,
            "tiresias",
            "Jobs that have had little GPU time go first, and suspend those that have had much",
        ),
        (Self::Gavel, "gavel", "Max-min fairness of throughput, across GPU models, in rounds"),
        (
            Self::Themis,
            "themis",
            "Makes the worst finish-time fairness as good as it can be, in rounds; knows true durations",
        ),
        (
            Self::Optimus,
            "optimus",
            "Gives each GPU to the elastic job that gains most from it; knows true durations",
        ),
    ];

    /// Whether this stands for the scheduler of a real cluster.
    pub fn is_real(self) -> bool {
        matches!(self, Self::Slurm | Self::Kubernetes | Self::Recorded)
    }

    /// Whether this is a scheduler from the literature, or the user's own.
    pub fn is_research(self) -> bool {
        !self.is_real() && self != Self::Builtin
    }
}

/// A reason to move running jobs.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Relocation {
    /// Moves a job that is degraded by power or cooling, if the job then ends sooner.
    Throttled,
    /// Moves as few GPUs as will let in the job at the head of a queue, if that job waits on topology.
    Defragment,
}

/// Whether power limits keep a job from starting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum PowerRule {
    /// Jobs start, and are throttled if need be.
    #[default]
    Ignore,
    /// A job starts only if each domain stays within its limit, with every job at its highest load.
    Admit,
}

/// Whether cooling keeps a job from starting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CoolingRule {
    /// Jobs start, and are throttled if need be.
    #[default]
    Ignore,
    /// A job starts only while each domain is at least 2 degrees below its maximum.
    Measured,
    /// A job starts only if each domain stays within its capacity, with every job at its highest load.
    Predicted,
}

/// The order of the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Order {
    /// Jobs are ordered by priority, and then earliest arrival.
    #[default]
    Fifo,
    /// Jobs are ordered by priority, and then shortest time limit.
    Sjf,
    /// Jobs are ordered by priority, and then the tenant's recent GPU time over its weight.
    FairShare,
    /// Jobs are ordered by a weighted sum of age, fair share, size and priority, as in Slurm.
    Multifactor,
}

/// The weights of "multifactor". Each factor runs from 0 to 1. A weight that is left out is 0.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { age = 1000, fair_share = 10000 }")]
pub(crate) struct Weights {
    /// Slurm's PriorityWeightAge.
    pub age: Option<Count>,
    /// Slurm's PriorityWeightFairshare.
    #[serde(alias = "fairshare", alias = "fair-share")]
    pub fair_share: Option<Count>,
    /// Slurm's PriorityWeightJobSize.
    pub size: Option<Count>,
    /// The weight of the job's own priority, which stands for Slurm's QOS.
    pub priority: Option<Count>,
}

/// Which jobs may start behind a job that cannot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Backfill {
    /// Any job that does not delay the backfill reservation of the job at the head of the queue.
    #[default]
    Easy,
    /// No job.
    None,
    /// Every job that fits.
    Greedy,
    /// Any job that delays none of those ahead of it.
    Conservative,
}

/// What happens to a job at its time limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Overrun {
    /// The job runs on.
    #[default]
    Allow,
    /// The job ends, and counts as finished.
    Kill,
}

/// A team or customer, like a Slurm account.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct TenantTable {
    /// The GPUs that the tenant may hold at once, with its children's; default: no limit.
    pub quota: Option<Amount>,
    /// How many more GPUs the tenant may hold, which preemption can take back; default 0.
    pub borrow: Option<Amount>,
    /// The tenant that this one is a part of.
    pub parent: Option<Text>,
    /// The tenant's claim under "fair-share" and "multifactor"; default 1.
    pub weight: Option<Factor>,
    /// How the demand of the tenant and its children grows; default: workload.growth.
    pub growth: Option<GrowthSchedule>,
}

/// Nodes that are held for one tenant.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct ReservationTable {
    /// The tenant that may use the reservation, along with its children. Without one, it is for the jobs that name it.
    pub tenant: Option<Text>,
    /// The place that is held.
    pub nodes: Option<Text>,
    /// In place of nodes: this many GPUs, on nodes that are replaced when they fail.
    pub gpus: Option<Count>,
    /// The network level in one domain of which those GPUs lie.
    pub within: Option<Text>,
    /// When the reservation begins; default 0.
    pub at: Option<Time>,
    /// How long the reservation lasts; default: for ever.
    #[serde(rename = "for")]
    pub length: Option<Time>,
    /// What else is held for the reservation's free GPUs.
    #[serde(default)]
    pub protect: Vec<Protection>,
}

/// What a reservation holds besides its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Protection {
    /// The power to run the free GPUs at TDP.
    Power,
    /// The cooling to run the free GPUs at TDP.
    Cooling,
}
