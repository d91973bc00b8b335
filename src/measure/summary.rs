//! The result of a run, which is written as `summary.json`.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::{
    ContractFigures, Cost, DomainFigures, Figures, GpuHours, Measured, OfProductive, PeriodFigures,
    Recurrence, Replay, ServiceFigures, ShapeFigures, States, Tiers, TrainingFigures,
};
use crate::base::warning::{self, Warning};
use crate::fit::Reason;

/// The version of the layout of `summary.json`.
pub(super) const FORMAT: u32 = 1;

/// What a run measured. It serialises as `summary.json`.
///
/// Times are in seconds, and shares run from 0 to 1. All but `digest` and `end` leave out the warm-up.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The version of this layout.
    pub format: u32,
    /// The version of rackwise.
    pub version: String,
    /// The scenario's seed.
    pub seed: u64,
    /// A hash of every job's times and nodes.
    pub digest: String,
    /// The date of time 0, if the scenario has a `start`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<String>,
    /// When the run ended.
    pub end: f64,
    /// Why the figures may mislead.
    #[serde(flatten, with = "warning::as_lists")]
    pub warnings: Vec<Warning>,
    /// The values that the result rests on which the scenario did not give, and which were not measured on its
    /// cluster.
    pub assumptions: Vec<String>,
    /// What became of the jobs.
    pub jobs: JobCounts,
    /// How often a running job was evicted.
    pub evictions: u64,
    /// The time from when a job is eligible to its first start.
    pub wait: Wait,
    /// All time in the queue: the wait, and the time from each eviction to the next start.
    pub queue_time: Breakdown,
    /// The job completion time, from submit to end, of finished jobs.
    #[serde(skip)]
    pub completion: Figures,
    /// The job completion time, also by tenant and by size. `summary.json` calls this field `completion`.
    #[serde(rename = "completion")]
    pub completion_breakdown: Breakdown,
    /// Completion over the greater of the job's duration and 10 s, and at least 1.
    pub slowdown: Figures,
    /// Each finished job's completion time, over that on an equal share of the cluster that it had to itself. Above 1, the
    /// job lost by sharing.
    pub finish_time_fairness: Figures,
    /// The time from the first submit to the last end. `None` unless every job that was not rejected has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub makespan: Option<f64>,
    /// The time that the figures from here to `shapes` cover, as do the energy and the cost.
    pub measured: Measured,
    /// The GPU-hours of the jobs' own durations that were done and kept, whatever the speed.
    pub work: f64,
    /// GPU time in service, over installed.
    pub uptime: f64,
    /// GPU time allocated, over installed.
    pub utilization: f64,
    /// Productive GPU time, over installed.
    pub goodput: f64,
    /// Where the installed GPU time went.
    pub gpu_hours: GpuHours,
    /// The parts of `gpu_hours.productive` whose jobs timed out or were cancelled.
    pub of_productive: OfProductive,
    /// Fragmentation, for each shape.
    #[serde(serialize_with = "by_name")]
    pub shapes: Vec<ShapeFigures>,
    /// How the jobs fared, weighted by their GPUs.
    pub states: States,
    /// Episodes by state, cause and place, the costliest first.
    pub recurring: Vec<Recurrence>,
    /// The energy that all nodes drew. `None` if the draw of some GPU model is not known.
    pub energy_kwh: Option<f64>,
    /// The highest draw of all nodes together, in watts. `None` whenever `energy_kwh` is.
    pub peak_power: Option<f64>,
    /// The figures of each power and cooling domain.
    #[serde(serialize_with = "by_name")]
    pub domains: Vec<DomainFigures>,
    /// The failover capacity, if the scenario has `[failover]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failover: Option<FailoverFigures>,
    /// The simulated waits beside the recorded waits, if any job has a `recorded_wait`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replay>,
    /// The MFU and the ETTR, if any job with a `training` table started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub training: Option<TrainingFigures>,
    /// The figures of each service.
    #[serde(serialize_with = "by_name", skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<ServiceFigures>,
    /// The figures of each contract.
    #[serde(serialize_with = "by_name", skip_serializing_if = "Vec::is_empty")]
    pub contracts: Vec<ContractFigures>,
    /// The tenants with a contract beside those without, if there are contracts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tiers: Option<Tiers>,
    /// What the cluster cost, if its nodes or their energy have a price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// When capacity first runs out: the start of the first period that fails a check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs_out: Option<f64>,
    /// The figures of each period, if the scenario has `[checks] every`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub periods: Vec<PeriodFigures>,
}

/// The share of displaced GPUs that could restart and keep going, in the worst case of each moment.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FailoverFigures {
    /// The capacity at the worst sampled moment.
    pub worst: f64,
    /// The mean capacity over the sampled moments.
    pub mean: f64,
    /// The domain that was lost at the worst moment.
    pub place: String,
    /// The time of the worst moment.
    pub at: f64,
    /// The sampled moments, in order of time.
    pub samples: Vec<FailoverSample>,
    /// The jobs that could not restart at the worst moment, the largest first.
    #[serde(skip)]
    pub(crate) stranded: Vec<StrandedJob>,
    /// How many units of `place` were lost then, if it was not lost whole.
    #[serde(skip)]
    pub(crate) units: Option<u32>,
}

/// A displaced job that could not restart.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StrandedJob {
    pub id: String,
    pub gpus: f64,
    pub reason: Reason,
}

/// The worst case of one moment.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FailoverSample {
    /// The time of the sample.
    pub at: f64,
    /// The domain whose loss was worst.
    pub place: String,
    /// `sustained` over `displaced`, and 1 if nothing was displaced.
    pub capacity: f64,
    /// The GPUs of the jobs that the loss displaced.
    pub displaced: f64,
    /// The GPUs that were free on the remaining nodes.
    pub free: f64,
    /// The GPUs that evicting jobs of lower priority would have freed there.
    pub evictable: f64,
    /// The GPUs of the jobs that could each have restarted, had it been the only one.
    pub alone: f64,
    /// The GPUs of the jobs that fitted together.
    pub placed: f64,
    /// The GPUs of the jobs that fitted together, with power and cooling.
    pub sustained: f64,
    /// An upper bound on `sustained`, for any packing.
    pub bound: f64,
}

/// What became of the jobs. `submitted` is `finished` + `rejected` + `unfinished` + `never_started` + `cancelled`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct JobCounts {
    /// The jobs that arrived.
    pub submitted: u64,
    /// The jobs that ran to their end, or were killed.
    pub finished: u64,
    /// The finished jobs that were ended at their time limit, with work left.
    pub killed: u64,
    /// The finished jobs that are recorded as failed, ended by a node's failure, or out of memory.
    pub failed: u64,
    /// The jobs that could never fit, or that the scheduler turned away.
    pub rejected: u64,
    /// The jobs that had started, but not finished, when the run ended.
    pub unfinished: u64,
    /// The jobs that were still waiting for their first start.
    pub never_started: u64,
    /// The jobs that were cancelled: by their `cancel_after`, by the scheduler, by a dependency that can no longer be
    /// met, or by [`Run::cancel`](crate::Run::cancel). The JSON has this key only if there are any.
    #[serde(skip_serializing_if = "is_zero")]
    pub cancelled: u64,
}

/// The time from when a job is eligible to its first start. A job that never started counts with its wait up to the end of the run.
/// Rejected jobs do not count.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Wait {
    /// The figures of all jobs.
    #[serde(flatten)]
    pub all: Figures,
    /// The seconds waited for each reason, summed over jobs.
    pub by_reason: BTreeMap<Reason, f64>,
    /// The part of the reason `quota` that each of Slurm's limits has, under Slurm's own name for that reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub by_limit: BTreeMap<String, f64>,
    /// The figures of each tenant's jobs. Jobs without a tenant are left out.
    pub by_tenant: BTreeMap<String, Figures>,
    /// The figures by job size, in GPUs rounded up to a power of two. CPU jobs are under 0, and shares of a GPU under
    /// 1.
    pub by_size: BTreeMap<u64, Figures>,
}

/// The statistics of a time that each job has, overall and for groups of jobs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Breakdown {
    /// The figures of all jobs.
    #[serde(flatten)]
    pub all: Figures,
    /// The figures of each tenant's jobs. Jobs without a tenant are left out.
    pub by_tenant: BTreeMap<String, Figures>,
    /// The figures by job size, in GPUs rounded up to a power of two. CPU jobs are under 0, and shares of a GPU under
    /// 1.
    pub by_size: BTreeMap<u64, Figures>,
    /// The figures by the partition, or the list of partitions, that jobs name. Only `queue_time` has them, and the JSON
    /// has this key only if some job names one.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub by_partition: BTreeMap<String, Figures>,
    /// Likewise by the QOS that jobs name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub by_qos: BTreeMap<String, Figures>,
}

/// Figures that are serialised under their name.
trait Named: Serialize {
    fn name(&self) -> &str;
}

macro_rules! named {
    ($($figures:ty),*) => {$(
        impl Named for $figures {
            fn name(&self) -> &str {
                &self.name
            }
        }
    )*};
}

named!(ShapeFigures, DomainFigures, ServiceFigures, ContractFigures);

/// Serialises a list as a map from each item's name to the item.
fn by_name<S: Serializer>(all: &[impl Named], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(all.iter().map(|figures| (figures.name(), figures)))
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}
