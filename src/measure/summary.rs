//! The result of a run, and its figures about jobs.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Serialize, Serializer};

use super::{
    ContractFigures, Cost, DomainFigures, Figures, GpuHours, Lives, Recurrence, Replay, ServiceFigures,
    ShapeFigures, States, Status, Tiers,
};
use crate::fit::Reason;
use crate::units::{Gpus, Time};
use crate::workload::{Job, TenantId, Workload};

pub(super) const FORMAT: u32 = 1;

/// A job counts as at least this long in its slowdown, so that the shortest jobs do not swamp the mean.
const LEAST_DURATION: Time = Time::from_millis(10_000);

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
    /// When the run ended.
    pub end: f64,
    /// Why its figures may mislead.
    pub warnings: Vec<String>,
    /// The figures that it rests on which the scenario did not give, and which are not measurements of its cluster.
    pub assumptions: Vec<String>,
    /// What became of the jobs.
    pub jobs: JobCounts,
    /// From submit to first start.
    pub wait: Wait,
    /// From submit to end, of finished jobs.
    pub completion: Figures,
    /// Completion over the greater of the job's duration and 10 s, and at least 1.
    pub slowdown: Figures,
    /// GPU time in service, over installed.
    pub uptime: f64,
    /// GPU time allocated, over installed.
    pub utilization: f64,
    /// Productive GPU time, over installed.
    pub goodput: f64,
    /// Where the installed GPU time went.
    pub gpu_hours: GpuHours,
    /// Fragmentation, for each shape.
    #[serde(serialize_with = "by_name")]
    pub shapes: Vec<ShapeFigures>,
    /// How the jobs fared, weighted by their GPUs.
    pub states: States,
    /// Episodes by state, cause and place, the costliest first.
    pub recurring: Vec<Recurrence>,
    /// Of all nodes. It is `None` if the draw of some GPU model is not known.
    pub energy_kwh: Option<f64>,
    /// The same, in watts at the most.
    pub peak_power: Option<f64>,
    /// Of each power and cooling domain.
    #[serde(serialize_with = "by_name")]
    pub domains: Vec<DomainFigures>,
    /// If the scenario has `[failover]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failover: Option<FailoverFigures>,
    /// If any job has a `recorded_wait`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replay>,
    /// Of each service.
    #[serde(serialize_with = "by_name", skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<ServiceFigures>,
    /// Of each contract.
    #[serde(serialize_with = "by_name", skip_serializing_if = "Vec::is_empty")]
    pub contracts: Vec<ContractFigures>,
    /// If there are contracts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tiers: Option<Tiers>,
    /// If any node has a price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
}

/// The share of displaced GPUs that could restart and keep going, in the worst case of each moment.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FailoverFigures {
    /// At the worst moment.
    pub worst: f64,
    /// Over the moments.
    pub mean: f64,
    /// What was lost at the worst.
    pub place: String,
    /// When that was.
    pub at: f64,
    /// In order of time.
    pub samples: Vec<FailoverSample>,
}

/// The worst case of one moment.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FailoverSample {
    /// The moment.
    pub at: f64,
    /// What was lost.
    pub place: String,
    /// `sustained` over `displaced`, and 1 if nothing was displaced.
    pub capacity: f64,
    /// The GPUs of the jobs that it displaced.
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
    /// No packing sustains more.
    pub bound: f64,
}

/// `submitted` is `finished` + `rejected` + `unfinished` + `never_started`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct JobCounts {
    /// Arrived.
    pub submitted: u64,
    /// Ran to their end, or were killed.
    pub finished: u64,
    /// Those of `finished` that were ended at their time limit, with work left.
    pub killed: u64,
    /// Could never fit.
    pub rejected: u64,
    /// Had started, but not finished, when the run ended.
    pub unfinished: u64,
    /// Were still waiting for their first start.
    pub never_started: u64,
}

/// A job that never started counts with its wait up to the end of the run. Rejected jobs do not count.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Wait {
    /// Of all jobs.
    #[serde(flatten)]
    pub all: Figures,
    /// Seconds, summed over jobs.
    pub by_reason: BTreeMap<Reason, f64>,
    /// Of the jobs that have a tenant.
    pub by_tenant: BTreeMap<String, Figures>,
    /// By GPUs, rounded up to a power of two. CPU jobs are under 0, and shares of a GPU under 1.
    pub by_size: BTreeMap<u64, Figures>,
}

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

fn by_name<S: Serializer>(all: &[impl Named], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(all.iter().map(|figures| (figures.name(), figures)))
}

/// The counts, the waits, the completion times and the slowdowns.
pub(super) fn of_jobs(
    workload: &Workload,
    lives: &Lives,
    warmup: Time,
    by_reason: BTreeMap<Reason, f64>,
) -> (JobCounts, Wait, Figures, Figures) {
    let jobs = workload.arrivals().skip_while(|(_, job)| job.submit < warmup);
    let killed = lives.killed.iter().filter(|&&job| workload.job(job).submit >= warmup).count() as u64;
    let mut counts = JobCounts { killed, ..JobCounts::default() };
    for (id, _) in jobs.clone() {
        counts.submitted += 1;
        *match lives.status(id) {
            Status::Finished => &mut counts.finished,
            Status::Rejected => &mut counts.rejected,
            Status::Unfinished => &mut counts.unfinished,
            Status::NeverStarted => &mut counts.never_started,
        } += 1;
    }
    let waits = jobs.clone().filter_map(|(id, job)| Some((job, lives.wait(id, job)?.millis() as f64)));
    let completions =
        jobs.filter_map(|(id, job)| Some((job, (lives.finish(id)? - job.submit).millis() as f64)));
    let slowdown = |(job, completion): (&Job, f64)| {
        (completion / job.duration.max(LEAST_DURATION).millis() as f64).max(1.0)
    };
    let (wait, (completion, slowdown)) = rayon::join(
        || wait_figures(workload, waits, by_reason),
        || {
            let completion = Figures::of(completions.clone().map(|(_, time)| time).collect(), 1000.0);
            (completion, Figures::of(completions.map(slowdown).collect(), 1.0))
        },
    );
    (counts, wait, completion, slowdown)
}

/// GPUs rounded up to a power of two, or 0.
pub(crate) fn size_class(gpus: Gpus) -> u64 {
    if gpus == Gpus::ZERO { 0 } else { gpus.ceil().next_power_of_two().into() }
}

fn wait_figures<'a>(
    workload: &Workload,
    waits: impl Iterator<Item = (&'a Job, f64)>,
    by_reason: BTreeMap<Reason, f64>,
) -> Wait {
    let mut all = Vec::new();
    let mut by_tenant = vec![Vec::new(); workload.tenant_count()];
    // Size 0 comes first, and then the powers of two.
    let mut by_size = vec![Vec::new(); u32::BITS as usize + 1];
    for (job, wait) in waits {
        all.push(wait);
        by_size[(u64::BITS - size_class(workload.gpus(job)).leading_zeros()) as usize].push(wait);
        if job.tenant != TenantId::NONE {
            by_tenant[job.tenant.index()].push(wait);
        }
    }
    let figures = |groups: Vec<Vec<f64>>| {
        let groups = groups.into_par_iter().enumerate().filter(|(_, waits)| !waits.is_empty());
        groups.map(|(index, waits)| (index, Figures::of(waits, 1000.0)))
    };
    Wait {
        all: Figures::of(all, 1000.0),
        by_reason,
        by_tenant: figures(by_tenant)
            .map(|(index, figures)| (workload.tenant(TenantId::new(index)).to_owned(), figures))
            .collect(),
        by_size: figures(by_size).map(|(index, figures)| (1 << index >> 1, figures)).collect(),
    }
}
