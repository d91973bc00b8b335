//! Inference services and their replicas.
//!
//! How many replicas a service wants follows from its demand alone. So every replica is known in advance, and is added
//! to the workload as a job that arrives when it is wanted, and runs until the service scales down.

use std::ops::{Range, RangeInclusive};

use super::latency::Target;
use super::trace::{Date, demand};
use super::{Growth, Job, JobId, RequestId, Workload};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::{Frequency, Gpus, Time};
use crate::base::warning::Warning;
use crate::scenario::{Demand, JobKey, JobKeys, Replicas, ServiceTable, WorkKind};

/// The keys of a service's table that are not job keys.
const SERVICE_KEYS: [&str; 5] = ["replicas", "throughput", "demand", "growth", "latency"];

/// An inference service: a number of identical replicas that follows its demand.
#[derive(Clone)]
pub(crate) struct Service {
    pub name: String,
    /// What each replica asks for.
    pub request: RequestId,
    /// The GPUs of one replica.
    pub gpus: Gpus,
    /// The requests that one replica answers in a millisecond.
    pub throughput: f64,
    /// The service's latency SLO.
    pub target: Target,
    /// The demand over the whole run, in order. The first step begins at time 0.
    pub steps: Vec<Step>,
    /// The positions of the service's replicas in the workload's input.
    positions: Range<u32>,
}

/// A stretch of time in which a service's demand is constant.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub start: Time,
    pub end: Time,
    /// The demand, in requests a millisecond.
    pub rate: f64,
    /// The fewest replicas that meet the SLO at full speed.
    pub needed: u32,
    /// The replicas that the service asks for: `needed`, clamped to its minimum and maximum.
    pub wanted: u32,
}

/// What a service's replicas depend on, beside its table.
pub(crate) struct ServiceContext {
    pub until: Time,
    pub growth: Growth,
    /// How many times its `throughput` a replica is expected to serve, on the GPU models that it accepts.
    pub speed: f64,
}

fn required<T>(value: Option<T>, key: &str, example: &str) -> Result<T> {
    value.ok_or_else(|| {
        Error::new(format!("the service has no {key}")).help(format!("add it, as in {key} = {example}"))
    })
}

/// Reads the service's SLO, and fails if no number of replicas could meet it.
fn latency_target(table: &ServiceTable, throughput: f64) -> Result<Target> {
    let latency = required(table.latency, "latency", "{ quantile = 0.99, below = \"500ms\" }")?;
    let target = Target { quantile: latency.quantile.0, below: latency.below.millis() as f64 };
    if !(f64::MIN_POSITIVE..1.0).contains(&target.quantile) {
        return Err(Error::new("this must be above 0 and below 1").under(&["latency", "quantile"]));
    }
    let least = target.latency_without_waiting(throughput);
    if target.below > least {
        return Ok(target);
    }
    let least = Time::from_millis(least as u64 + 1).exact();
    Err(Error::new(format!("no number of replicas can meet this: even if no request waits, that quantile is {least}"))
        .help("each replica serves one request at a time, so allow more time, lower the quantile or raise throughput")
        .under(&["latency"]))
}

/// Returns each rate of demand with the time at which it begins, from time 0 on.
fn rates(
    demand: &Demand,
    origin: Option<Date>,
    until: Time,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<(Time, Frequency)>> {
    match demand {
        Demand::Steady(rate) => Ok(vec![(Time::ZERO, *rate)]),
        Demand::File(path) => demand::read(path, origin, until, warnings),
        Demand::Cycle(phases) => {
            let cycle = phases.iter().fold(0_u64, |sum, (length, _)| sum.saturating_add(length.millis()));
            limits::DEMAND.check((until.millis() / cycle).saturating_mul(phases.len() as u64))?;
            let starts = phases.iter().cycle().scan(Time::ZERO, |next, &(length, rate)| {
                let start = std::mem::replace(next, *next + length);
                (start < until).then_some((start, rate))
            });
            Ok(starts.collect())
        }
    }
}

/// Multiplies each rate by its growth, in steps that each have the mean factor of their time.
fn grown(rates: Vec<(Time, Frequency)>, growth: &Growth, until: Time) -> Result<Vec<(Time, Frequency)>> {
    if growth.is_flat() {
        return Ok(rates);
    }
    let step = growth.step().millis();
    limits::DEMAND.check(rates.len() as u64 + until.millis() / step)?;
    let ends = rates.iter().skip(1).map(|&(start, _)| start).chain([until]);
    let steps = rates.iter().zip(ends).flat_map(|(&(start, Frequency(rate)), end)| {
        (start.millis()..end.millis()).step_by(step as usize).map(move |from| {
            let length = step.min(end.millis() - from) as f64;
            let factor = growth.volume(from as f64, from as f64 + length) / length;
            (Time::from_millis(from), Frequency(rate * factor))
        })
    });
    let steps = Vec::from_iter(steps);
    match steps.iter().all(|(_, rate)| rate.0 < 1e15) {
        true => Ok(steps),
        false => {
            Err(Error::new("the demand grows past all bounds").help("lower its growth; a month is \"mo\""))
        }
    }
}

/// Works out how many replicas each rate of demand calls for, within the service's bounds on `replicas`.
fn plan_steps(
    rates: &[(Time, Frequency)],
    until: Time,
    target: Target,
    throughput: f64,
    replicas: RangeInclusive<u64>,
) -> Result<Vec<Step>> {
    let most = limits::SERVICE.most as u32 + 1;
    let ends = rates.iter().skip(1).map(|&(start, _)| start).chain([until]);
    let mut needed_by_rate = rustc_hash::FxHashMap::default();
    let mut steps = Vec::new();
    for (&(start, Frequency(rate)), end) in rates.iter().zip(ends) {
        let needed = *needed_by_rate
            .entry(rate.to_bits())
            .or_insert_with(|| target.fewest_servers(throughput, rate, most));
        let wanted = u64::from(needed).clamp(*replicas.start(), *replicas.end());
        limits::SERVICE.check(wanted).map_err(|error| error.under(&["replicas"]))?;
        steps.push(Step { start, end, rate, needed, wanted: wanted as u32 });
    }
    Ok(steps)
}

impl Service {
    /// Reads the job keys that the service gives its replicas.
    pub fn keys(table: &ServiceTable) -> Result<JobKeys> {
        match table.keys.keys().find(|key| JobKey::named(key).is_some_and(|key| !key.is_of_replica())) {
            Some(key) => {
                Err(Error::new("a replica has no such key, since it runs for as long as it is wanted")
                    .under(&[key]))
            }
            None => {
                let mut keys = JobKeys::read(&table.keys, &SERVICE_KEYS)?;
                keys.request.work = Some(WorkKind::Inference);
                Ok(keys)
            }
        }
    }

    /// The step of demand that a moment lies in, or the last for a moment after the run.
    pub fn step_at(&self, time: Time) -> Step {
        self.steps[self.steps.partition_point(|step| step.end <= time).min(self.steps.len() - 1)]
    }

    /// Returns the total time for which replicas are wanted, in replica-milliseconds.
    pub fn replica_time(&self) -> f64 {
        self.steps.iter().map(|step| f64::from(step.wanted) * (step.end - step.start).millis() as f64).sum()
    }

    /// Returns each time at which the service scales down, with the number of replicas that it then wants.
    pub fn cuts(&self) -> impl Iterator<Item = (Time, u32)> {
        self.steps
            .array_windows()
            .filter(|[before, after]| after.wanted < before.wanted)
            .map(|[_, after]| (after.start, after.wanted))
    }
}

impl Workload {
    /// Adds a service and all its replicas. Only other services may be added afterwards, since `service_of` relies on
    /// the replicas' positions being contiguous.
    pub fn add_service(
        &mut self,
        name: &str,
        table: &ServiceTable,
        ServiceContext { until, growth, speed }: ServiceContext,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        let Frequency(throughput) = required(table.throughput, "throughput", "\"20/s\"")?;
        let planned_throughput = throughput * speed;
        let target = latency_target(table, planned_throughput)?;
        let keys = Service::keys(table)?;
        let Replicas { min, max } = table.replicas.unwrap_or(Replicas { min: 1, max: None });
        let demand = required(table.demand.as_ref(), "demand", "\"50/s\"")?;
        let mut rates = rates(demand, self.origin, until, warnings)
            .and_then(|rates| grown(rates, &growth, until))
            .map_err(|error| error.under(&["demand"]))?;
        rates.dedup_by(|later, kept| later.1 == kept.1);
        let steps = plan_steps(&rates, until, target, planned_throughput, min..=max.unwrap_or(u64::MAX))?;
        let wanted_before = std::iter::once(0).chain(steps.iter().map(|step| step.wanted));
        let scale_ups = steps
            .iter()
            .zip(wanted_before)
            .map(|(step, before)| (step.start, step.wanted.saturating_sub(before)));
        let new_replicas: u64 = scale_ups.clone().map(|(_, count)| u64::from(count)).sum();
        limits::SCALINGS
            .check(self.replica_count() as u64 + new_replicas)
            .map_err(|error| error.under(&["demand"]))?;

        let first = self.jobs.len() as u32;
        let gpus = keys.request.gpus();
        let request = self.requests.id(keys.request.clone());
        let tenant = self.tenant_id(keys.tenant.as_deref().unwrap_or(""));
        // A replica never finishes by itself, so its duration is longer than any run.
        let mut keys =
            JobKeys { duration: Some(Time::LIMIT + Time::LIMIT), time_limit: Some(Time::LIMIT), ..keys };
        let submits = scale_ups.flat_map(|(time, count)| std::iter::repeat_n(time, count as usize));
        for (number, submit) in (1..).zip(submits) {
            keys.submit = Some(submit);
            self.push(&format!("{name}/{number}"), &keys, request, tenant)?;
        }
        let (name, positions) = (name.to_owned(), first..self.jobs.len() as u32);
        self.services.push(Service { name, request, gpus, throughput, target, steps, positions });
        Ok(())
    }

    /// Returns the index in `services` of the job's service, if the job is a replica.
    #[inline]
    pub fn service_of(&self, job: &Job) -> Option<usize> {
        let replicas = self.services.first()?.positions.start..self.services.last()?.positions.end;
        replicas
            .contains(&job.position)
            .then(|| self.services.partition_point(|service| service.positions.end <= job.position))
    }

    #[inline]
    pub fn is_replica(&self, job: JobId) -> bool {
        !self.services.is_empty() && self.service_of(self.job(job)).is_some()
    }

    /// Returns a service's first replica, under whose `JobId` the episodes of the whole service are recorded.
    pub fn first_replica(&self, service: usize) -> Option<JobId> {
        self.with_replicas().find(|(_, job)| self.service_of(job) == Some(service)).map(|(id, _)| id)
    }

    pub(super) fn replica_count(&self) -> usize {
        self.services.iter().map(|service| service.positions.len()).sum()
    }
}
