//! Inference services and their replicas.
//!
//! How many replicas a service wants follows from its demand alone. So every replica is known in advance, and is added
//! to the workload as a job that arrives when it is wanted, and runs until the service scales down.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use super::scaling::Step;
use super::{Job, JobId, RequestId, Workload};
use crate::base::error::Result;
use crate::base::limits;
use crate::base::units::{Gpus, Time};
use crate::scenario::JobKeys;
use crate::serving::{Capacity, POOLS, Server, Stretch};

/// An inference service: replicas that follow its demand.
#[derive(Clone)]
pub(crate) struct Service {
    pub name: String,
    pub server: Arc<Server>,
    /// The service's own replicas, and then any that only prefill.
    pub pools: Vec<Pool>,
    /// The demand over the whole run, in order. The first step begins at time 0.
    pub steps: Vec<Step>,
    /// The wait for a replica after which a request is dropped.
    pub timeout: Option<Time>,
}

/// The identical replicas of a service.
#[derive(Clone)]
pub(crate) struct Pool {
    /// What each replica asks for.
    pub request: RequestId,
    /// The GPUs of one replica.
    pub gpus: Gpus,
    /// The pause before a replica serves, unless it is there from time 0.
    pub startup: Time,
    /// The positions of the replicas in the workload's input.
    positions: Range<u32>,
}

/// Identifies a pool, by the index of its service and its index in that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PoolId {
    pub service: u32,
    pub pool: u8,
}

impl PoolId {
    /// A dense index, for lists that have `POOLS` entries for each service.
    pub fn index(self) -> usize {
        self.service as usize * POOLS + usize::from(self.pool)
    }
}

impl Service {
    fn positions(&self) -> Range<u32> {
        self.pools[0].positions.start..self.pools[self.pools.len() - 1].positions.end
    }

    /// The step of demand that a moment lies in, or the last for a moment after the run.
    pub fn step_at(&self, time: Time) -> Step {
        self.steps[self.steps.partition_point(|step| step.end <= time).min(self.steps.len() - 1)]
    }

    /// The replicas of each pool that have been wanted for long enough to serve, if they take these times to start.
    pub fn started_at(&self, time: Time, startups: [Time; POOLS]) -> [u32; POOLS] {
        std::array::from_fn(|pool| {
            let since = time.saturating_sub(startups[pool]);
            let steps = &self.steps[self.steps.partition_point(|step| step.end <= since)..];
            steps
                .iter()
                .take_while(|step| step.start <= time)
                .map(|step| step.wanted[pool])
                .min()
                .unwrap_or(0)
        })
    }

    /// The times at which `started_at` may rise, in order.
    pub fn startup_ends(&self, startups: [Time; POOLS]) -> impl Iterator<Item = Time> {
        startups.into_iter().map(|startup| self.steps.iter().map(move |step| step.start + startup)).kmerge()
    }

    /// Indexed by pool.
    pub fn startups(&self) -> [Time; POOLS] {
        std::array::from_fn(|pool| self.pools.get(pool).map_or(Time::ZERO, |pool| pool.startup))
    }

    /// The GPUs of some replicas of each pool.
    pub fn gpus_of(&self, replicas: [u32; POOLS]) -> f64 {
        self.pools.iter().zip(replicas).map(|(pool, count)| f64::from(count) * pool.gpus.number()).sum()
    }

    /// The GPUs that a rate of requests keeps fully busy.
    pub fn busy_gpus(&self, rate: f64) -> f64 {
        self.pools
            .iter()
            .enumerate()
            .map(|(index, pool)| rate / self.server.throughput(index) * pool.gpus.number())
            .sum()
    }

    /// Each pool, with the total time for which it wants replicas, in replica-milliseconds.
    pub fn replica_times(&self) -> impl Iterator<Item = (&Pool, f64)> {
        self.pools.iter().enumerate().map(|(index, pool)| {
            let time = |step: &Step| f64::from(step.wanted[index]) * (step.end - step.start).millis() as f64;
            (pool, self.steps.iter().map(time).sum())
        })
    }

    /// Returns each time at which a pool scales down, with the number of replicas that it then wants.
    pub fn cuts(&self, pool: usize) -> impl Iterator<Item = (Time, u32)> {
        let cuts = self
            .steps
            .array_windows()
            .filter(move |[before, after]| after.wanted[pool] < before.wanted[pool]);
        cuts.map(move |[_, after]| (after.start, after.wanted[pool]))
    }

    /// Cuts some time at every step and at each of `changes`, which must be in order. `capacity` is asked for the beginning
    /// of each stretch. Demand is known only until the run ends.
    pub fn stretches(
        &self,
        times: Range<Time>,
        changes: impl Iterator<Item = Time>,
        capacity: impl Fn(Time) -> [Capacity; POOLS],
    ) -> Vec<Stretch> {
        let end = times.end.min(self.step_at(Time::NEVER).end);
        let first = self.steps.partition_point(|step| step.start <= times.start);
        let cuts = self.steps[first..]
            .iter()
            .map(|step| step.start)
            .merge(changes.filter(|&time| time > times.start));
        let starts = std::iter::once(times.start).chain(cuts.dedup()).take_while(|&time| time < end);
        let stretch =
            |(start, end)| Stretch { start, end, rate: self.step_at(start).rate, pools: capacity(start) };
        starts.chain([end]).tuple_windows().map(stretch).collect()
    }
}

impl Workload {
    /// Adds a service, which has no pools yet, with the replicas of pools that have these keys and times to start. Only
    /// other services may be added afterwards, since `service_of` relies on the replicas' positions being contiguous.
    pub fn add_service(&mut self, mut service: Service, pools: Vec<(JobKeys, Time)>) -> Result<()> {
        for (index, (keys, startup)) in pools.into_iter().enumerate() {
            let wanted = service.steps.iter().map(|step| (step.start, step.wanted[index]));
            let before = std::iter::once(0).chain(wanted.clone().map(|(_, count)| count));
            let scale_ups =
                wanted.zip(before).map(|((time, count), before)| (time, count.saturating_sub(before)));
            let new_replicas: u64 = scale_ups.clone().map(|(_, count)| u64::from(count)).sum();
            limits::SCALINGS
                .check(self.replica_count() as u64 + new_replicas)
                .map_err(|error| error.under(&["demand"]))?;

            let (first, gpus) = (self.jobs.len() as u32, keys.request.gpus());
            let request = self.requests.id(keys.request.clone());
            let tenant = self.tenant_id(keys.tenant.as_deref().unwrap_or(""));
            // A replica never finishes by itself, so its duration is longer than any run.
            let mut keys =
                JobKeys { duration: Some(Time::LIMIT + Time::LIMIT), time_limit: Some(Time::LIMIT), ..keys };
            let submits = scale_ups.flat_map(|(time, count)| std::iter::repeat_n(time, count as usize));
            for (number, submit) in (1..).zip(submits) {
                keys.submit = Some(submit);
                self.push(
                    &format!("{}/{}{number}", service.name, ["", "prefill-"][index]),
                    &keys,
                    request,
                    tenant,
                )?;
            }
            service.pools.push(Pool { request, gpus, startup, positions: first..self.jobs.len() as u32 });
        }
        self.services.push(service);
        Ok(())
    }

    /// Returns the index in `services` of the job's service, if the job is a replica.
    #[inline]
    pub fn service_of(&self, job: &Job) -> Option<usize> {
        let replicas = self.services.first()?.positions().start..self.services.last()?.positions().end;
        replicas
            .contains(&job.position)
            .then(|| self.services.partition_point(|service| service.positions().end <= job.position))
    }

    /// Returns the job's pool, if the job is a replica.
    #[inline]
    pub fn pool_of(&self, job: &Job) -> Option<PoolId> {
        let service = self.service_of(job)?;
        let pool = self.services[service].pools.partition_point(|pool| pool.positions.end <= job.position);
        Some(PoolId { service: service as u32, pool: pool as u8 })
    }

    /// The pause before a replica serves, if the job is one.
    #[inline]
    pub fn startup_of(&self, job: &Job) -> Option<Time> {
        self.pool_of(job).map(|id| self.services[id.service as usize].pools[usize::from(id.pool)].startup)
    }

    #[inline]
    pub fn is_replica(&self, job: JobId) -> bool {
        !self.services.is_empty() && self.service_of(self.job(job)).is_some()
    }

    /// Returns a service's first replica, under whose `JobId` the episodes of the whole service are recorded.
    pub fn first_replica(&self, service: usize) -> Option<JobId> {
        let positions = self.services[service].positions();
        self.with_replicas().find(|(_, job)| positions.contains(&job.position)).map(|(id, _)| id)
    }

    /// Returns the function that gives the id under which a job's episodes are recorded. For a replica, that is its
    /// service's first.
    pub fn listing(&self) -> impl Fn(JobId) -> JobId {
        let firsts = Vec::from_iter((0..self.services.len()).map(|service| self.first_replica(service)));
        move |id| self.service_of(self.job(id)).and_then(|service| firsts[service]).unwrap_or(id)
    }

    pub(super) fn replica_count(&self) -> usize {
        self.services.iter().map(|service| service.positions().len()).sum()
    }
}
