//! The jobs of a run: read from a trace, listed one by one or generated, and then amended.
//!
//! A job has three identifiers. Its *id* is the name that users see. Its *position* is its place in the input, which
//! never changes. Its `JobId` is its place in the order of arrival. The replicas of inference services are jobs too.

mod amend;
mod condition;
mod demand;
mod generate;
mod growth;
mod ids;
mod jitter;
pub(crate) mod log;
mod own_columns;
mod requests;
mod resample;
mod scaling;
mod service;
pub(crate) mod trace;
mod value;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use amend::Amendment;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) use condition::Condition;
pub(crate) use condition::split_comparison;
pub(crate) use demand::{COUNTING_INTERVAL, Rates};
pub(crate) use generate::{Generator, draw};
pub(crate) use growth::{Growth, Growths};
use ids::Ids;
use indexmap::IndexSet;
use own_columns::OwnColumns;
pub(crate) use requests::RequestId;
use requests::Requests;
pub(crate) use resample::Resampling;
use rustc_hash::{FxBuildHasher, FxHashMap};
pub(crate) use scaling::{ScalingRule, Step};
pub(crate) use service::{PoolId, Service};
use trace::Date;
use trace::speeds::SpeedTable;
pub(crate) use value::Value;

use crate::base::error::{Error, Result};
use crate::base::growing::grown;
use crate::base::index::index_type;
use crate::base::limits;
use crate::base::units::{Gpus, Time};
use crate::scenario::{JobKeys, RecordedState, Request, Terms, recorded_runs};

index_type! {
    /// A job's place in the order of arrival. Its index is the job's [number](crate::Event::job).
    pub struct JobId;
}

index_type! {
    /// An index into the tenants of a workload.
    pub(crate) struct TenantId;
}

impl TenantId {
    /// The tenant of jobs that name none.
    pub const NONE: Self = Self::new(0);
}

/// A job as it was submitted. It is kept small, since a trace may have millions; `Workload` holds its id and its
/// request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Job {
    pub submit: Time,
    /// How long the job runs if nothing slows it.
    pub duration: Time,
    /// The job's time limit, or `Time::NEVER` if it gave none.
    stated_limit: Time,
    pub request: RequestId,
    pub tenant: TenantId,
    pub priority: i32,
    /// The job's place in the input: trace rows, then `[jobs]`, then each generator and each service.
    pub position: u32,
}

impl Job {
    pub fn has_stated_limit(&self) -> bool {
        self.stated_limit != Time::NEVER
    }

    pub fn set_time_limit(&mut self, limit: Time) {
        self.stated_limit = limit;
    }

    /// Sets the duration. With an `estimate`, the time limit becomes so many times as long.
    pub fn set_duration(&mut self, duration: Time, estimate: Option<f64>) -> Result<()> {
        self.duration = duration;
        if let Some(estimate) = estimate {
            self.stated_limit = Time::rounded_up(duration.millis() as f64 * estimate)?;
        }
        Ok(())
    }

    /// Returns the stated time limit, or else the duration.
    pub fn time_limit(&self) -> Time {
        if self.has_stated_limit() { self.stated_limit } else { self.duration }
    }
}

/// All the jobs of a run, with the requests and tenants that they share.
#[derive(Clone)]
pub(crate) struct Workload {
    /// The jobs and the replicas. They are in input order while the workload is being built, and in order of arrival
    /// after `sort_by_arrival`.
    pub jobs: Vec<Job>,
    pub services: Vec<Service>,
    ids: Ids,
    /// How long each job waited on the real cluster, or `Time::NEVER` if that is unknown. Indexed by position, up to
    /// the last job that has a wait.
    recorded_waits: Vec<Time>,
    /// How each job ended on the real cluster. Indexed by position, up to the last job that has a state.
    states: Vec<Option<RecordedState>>,
    /// The distinct terms of the jobs. The first has no key set.
    distinct_terms: IndexSet<Terms, FxBuildHasher>,
    /// An index into `distinct_terms`. Indexed by position, up to the last job that has any terms.
    terms: Vec<u32>,
    /// Indexed by position, up to the last job that has the key.
    recorded_runs: Vec<Option<Arc<str>>>,
    pub own_columns: OwnColumns,
    /// The table of `workload.speeds`, for jobs that are submitted later.
    pub speed_table: Option<Arc<SpeedTable>>,
    /// The date of time 0, where a trace gives dates.
    pub origin: Option<Date>,
    /// How many whole blocks of the trace the jobs were drawn from, if the trace was resampled.
    pub resampled_blocks: Option<u64>,
    /// Why the cluster turns a job away as it is submitted, by the job's position.
    pub refusals: FxHashMap<u32, Arc<str>>,
    pub requests: Requests,
    tenants: IndexSet<Arc<str>, FxBuildHasher>,
}

impl Workload {
    pub fn new() -> Self {
        let tenants = IndexSet::from_iter([Arc::from("")]);
        Self {
            jobs: Vec::new(),
            services: Vec::new(),
            ids: Ids::default(),
            recorded_waits: Vec::new(),
            states: Vec::new(),
            distinct_terms: IndexSet::from_iter([Terms::default()]),
            terms: Vec::new(),
            recorded_runs: Vec::new(),
            own_columns: OwnColumns::default(),
            speed_table: None,
            origin: None,
            resampled_blocks: None,
            refusals: FxHashMap::default(),
            requests: Requests::default(),
            tenants,
        }
    }

    /// Adds a job. A source that has few requests and tenants can look them up once, and use `push`.
    pub fn add(&mut self, id: &str, keys: JobKeys) -> Result<()> {
        let request = self.requests.id(keys.request.clone());
        let tenant = self.tenant_id(keys.tenant.as_deref().unwrap_or(""));
        self.push(id, &keys, request, tenant)
    }

    /// Adds a job whose request and tenant have been looked up. The request and the tenant in `keys` are not
    /// looked at.
    fn push(&mut self, id: &str, keys: &JobKeys, request: RequestId, tenant: TenantId) -> Result<()> {
        self.check_addition(keys)?;
        let job = self.new_job(id, keys, request, tenant);
        self.jobs.push(job);
        Ok(())
    }

    /// Fails unless a job with these keys can be added. Call this before `insert`.
    pub fn check_addition(&self, keys: &JobKeys) -> Result<()> {
        limits::JOBS.check(self.jobs.len() as u64 + 1)?;
        if keys.duration.is_none() && keys.request.length.is_none() {
            return Err(Error::new("the job has no duration").help("add one, as in duration = \"2h\""));
        }
        Ok(())
    }

    /// Adds a job to a workload that is in order of arrival, behind all that arrive no later.
    pub fn insert(&mut self, name: &str, keys: &JobKeys, request: RequestId, tenant: TenantId) -> JobId {
        let job = self.new_job(name, keys, request, tenant);
        let index = self.jobs.partition_point(|other| other.submit <= job.submit);
        self.jobs.insert(index, job);
        JobId::new(index)
    }

    /// Builds a job at the next position, and stores its name, recorded wait and state.
    fn new_job(&mut self, name: &str, keys: &JobKeys, request: RequestId, tenant: TenantId) -> Job {
        let position = self.ids.len();
        self.ids.push(name);
        self.record_wait(position, keys.recorded_wait);
        self.record_state(position, keys.state);
        self.record_terms(position, &keys.terms);
        self.record_runs(position, keys.recorded_runs.as_ref());
        Job {
            submit: keys.submit.unwrap_or_default(),
            duration: keys.duration.unwrap_or_default(),
            stated_limit: keys.time_limit.unwrap_or(Time::NEVER),
            request,
            tenant,
            priority: keys.priority.unwrap_or(0),
            position: position as u32,
        }
    }

    /// Sets those keys of a job's terms that `changes` has.
    #[inline]
    pub fn record_terms(&mut self, position: usize, changes: &Terms) {
        if !changes.is_empty() {
            let terms = self.distinct_terms[self.terms.get(position).map_or(0, |&index| index as usize)]
                .with(changes);
            *grown(&mut self.terms, position) = self.distinct_terms.insert_full(terms).0 as u32;
        }
    }

    /// A number that jobs have in common if their terms are equal.
    pub fn terms_index(&self, job: &Job) -> usize {
        self.terms.get(job.position as usize).map_or(0, |&index| index as usize)
    }

    pub fn terms(&self, job: &Job) -> &Terms {
        &self.distinct_terms[self.terms_index(job)]
    }

    /// The terms that any job has, or once had.
    pub fn distinct_terms(&self) -> impl Iterator<Item = &Terms> {
        self.distinct_terms.iter()
    }

    fn record_runs(&mut self, position: usize, runs: Option<&Arc<str>>) {
        if runs.is_some() {
            *grown(&mut self.recorded_runs, position) = runs.cloned();
        }
    }

    /// When and where the job ran on the real cluster, as `scenario::recorded_runs` reads it.
    pub fn recorded_runs(&self, job: &Job) -> Option<&Arc<str>> {
        self.recorded_runs.get(job.position as usize)?.as_ref()
    }

    /// Makes each job eligible when it really was, in place of what it had to wait for. Fails if no job has a record.
    pub fn take_eligibility_from_records(&mut self) -> Result<()> {
        if !self.has_recorded_waits() && self.recorded_runs.is_empty() {
            return Err(
                Error::new("no job has a recorded start").help("replay a log that has them, such as sacct's")
            );
        }
        for index in 0..self.jobs.len() {
            let job = &self.jobs[index];
            let first_start =
                self.recorded_runs(job).and_then(|text| Some(recorded_runs(text).ok()?.first()?.start));
            let Some((start, wait)) = first_start.zip(self.recorded_wait(job)) else { continue };
            let begin_after = Some(start.saturating_sub(wait)).filter(|&delay| delay > Time::ZERO);
            let terms = Terms { begin_after, depends_on: None, array_limit: None, ..self.terms(job).clone() };
            *grown(&mut self.terms, job.position as usize) = self.distinct_terms.insert_full(terms).0 as u32;
        }
        Ok(())
    }

    /// Splits a job's id into the id in its trace and the ending that `resample` gave this copy, which may be empty.
    pub fn id_and_copy(&self, job: &Job) -> (&str, &str) {
        let id = self.id(job);
        id.split_at(self.resampled_blocks.and(id.rfind('@')).unwrap_or(id.len()))
    }

    /// The name of the group that a job's id puts it in, with the job's copy. Ids such as `7_3` or `7+1` end in one of
    /// the `separators` and a number.
    pub fn group_of(&self, job: &Job, separators: &[char]) -> Option<(&str, &str)> {
        let (id, copy) = self.id_and_copy(job);
        let (name, number) = id.rsplit_once(separators)?;
        (!number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())).then_some((name, copy))
    }

    /// The name of the Kubernetes workload that a job is a part of, with the job's copy.
    pub fn part_of(&self, job: &Job) -> Option<(&str, &str)> {
        Some((self.terms(job).part_of.as_deref()?, self.id_and_copy(job).1))
    }

    /// The array that a job is a task of. The jobs of a generator count as one.
    pub fn array_of(&self, job: &Job) -> Option<(&str, &str)> {
        self.group_of(job, &['_', '-'])
    }

    /// The tenant that stands for the jobs which name a reservation. It is there only if the reservation names no
    /// tenant of its own.
    pub fn reservation_tenant(&self, reservation: &str) -> Option<TenantId> {
        self.find_tenant(&reservation_tenant_name(reservation))
    }

    pub fn add_reservation_tenant(&mut self, reservation: &str) -> TenantId {
        self.tenant_id(&reservation_tenant_name(reservation))
    }

    fn record_state(&mut self, position: usize, state: Option<RecordedState>) {
        if state.is_some() {
            *grown(&mut self.states, position) = state;
        }
    }

    /// How the job ended on the real cluster, if that is known.
    #[inline]
    pub fn state(&self, job: &Job) -> Option<RecordedState> {
        self.states.get(job.position as usize).copied().flatten()
    }

    fn record_wait(&mut self, position: usize, wait: Option<Time>) {
        if let Some(wait) = wait {
            self.recorded_waits.resize(self.recorded_waits.len().max(position + 1), Time::NEVER);
            self.recorded_waits[position] = wait;
        }
    }

    pub fn recorded_wait(&self, job: &Job) -> Option<Time> {
        self.recorded_waits.get(job.position as usize).copied().filter(|&wait| wait != Time::NEVER)
    }

    /// Whether the job was cancelled on the real cluster before it could start, so that its duration is no run time.
    pub fn was_cancelled_waiting(&self, job: &Job) -> bool {
        self.state(job) == Some(RecordedState::Cancelled)
            && self.terms(job).cancel_after == Some(job.duration)
            && self.recorded_wait(job).is_none()
    }

    pub fn has_recorded_waits(&self) -> bool {
        !self.recorded_waits.is_empty()
    }

    /// Returns a workload with no jobs, in which this workload's request ids and tenant ids are valid.
    fn without_jobs(&self) -> Self {
        Self {
            requests: self.requests.clone(),
            tenants: self.tenants.clone(),
            own_columns: OwnColumns::new(self.own_columns.names.clone()),
            speed_table: self.speed_table.clone(),
            origin: self.origin,
            ..Self::new()
        }
    }

    /// Adds a copy of a job of `from`. This workload must have been made by `from.without_jobs()`. A job of the future
    /// has no recorded wait or runs, and is in none of the past's reservations.
    fn push_copy(&mut self, id: &str, job: Job, from: &Self, is_of_future: bool) {
        let position = self.jobs.len();
        self.record_state(position, from.state(&job));
        self.own_columns.copy(position, &from.own_columns, job.position);
        if is_of_future && from.terms_index(&job) != 0 {
            let terms = Terms { reservation: None, recorded_reason: None, ..from.terms(&job).clone() };
            self.record_terms(position, &terms);
        } else if !is_of_future {
            self.record_terms(position, from.terms(&job));
            self.record_wait(position, from.recorded_wait(&job));
            self.record_runs(position, from.recorded_runs(&job));
        }
        self.jobs.push(Job { position: position as u32, ..job });
        self.ids.push(id);
    }

    pub fn find_tenant(&self, name: &str) -> Option<TenantId> {
        self.tenants.get_index_of(name).map(TenantId::new)
    }

    /// Returns a tenant's id, and adds the tenant if it is new.
    pub fn tenant_id(&mut self, name: &str) -> TenantId {
        TenantId::new(
            self.tenants.get_index_of(name).unwrap_or_else(|| self.tenants.insert_full(name.into()).0),
        )
    }

    /// Gives each job the submit time that `shift` makes of its own, and drops those that it gives none.
    pub fn shift_arrivals(&mut self, shift: impl Fn(Time) -> Option<Time>) {
        let trace = std::mem::replace(self, self.without_jobs());
        for job in &trace.jobs {
            if let Some(submit) = shift(job.submit) {
                self.push_copy(trace.id(job), Job { submit, ..*job }, &trace, false);
            }
        }
    }

    /// Makes the jobs arrive `load` times as fast.
    pub fn scale_arrivals(&mut self, load: f64) -> Result<()> {
        for job in &mut self.jobs {
            job.submit = Time::rounded_up(job.submit.millis() as f64 / load)?;
        }
        Ok(())
    }

    /// Makes each time limit `estimate` times the job's duration.
    pub fn estimate_limits(&mut self, estimate: f64) -> Result<()> {
        for job in &mut self.jobs {
            job.set_duration(job.duration, Some(estimate))?;
        }
        Ok(())
    }

    pub fn sort_by_arrival(&mut self) {
        if !self.jobs.is_sorted_by_key(|job| job.submit) {
            self.jobs.sort_unstable_by_key(|job| (job.submit, job.position));
        }
    }

    /// Drops the jobs that arrive at `until` or later, and returns how many. The jobs must be in order of arrival.
    pub fn cut_at(&mut self, until: Time) -> usize {
        let kept = self.jobs.partition_point(|job| job.submit < until);
        self.jobs.drain(kept..).len()
    }

    /// Returns each job with its `JobId`, in order of arrival. Replicas are left out.
    pub fn arrivals(&self) -> impl Iterator<Item = (JobId, &Job)> + Clone {
        self.with_replicas().filter(|(_, job)| self.service_of(job).is_none())
    }

    /// Like `arrivals`, for the jobs that are submitted in some stretch of time.
    pub fn arrivals_in(&self, times: Range<Time>) -> impl Iterator<Item = (JobId, &Job)> + Clone {
        let [first, end] =
            [times.start, times.end].map(|time| self.jobs.partition_point(|job| job.submit < time));
        let jobs = (first..end).map(|index| (JobId::new(index), &self.jobs[index]));
        jobs.filter(|(_, job)| self.service_of(job).is_none())
    }

    /// Returns each job and each replica with its `JobId`, in order of arrival.
    pub fn with_replicas(&self) -> impl Iterator<Item = (JobId, &Job)> + Clone {
        self.jobs.iter().enumerate().map(|(index, job)| (JobId::new(index), job))
    }

    /// When each job and each service would hold how many GPUs, if none of them waited or were slowed.
    pub fn demand(&self) -> impl Iterator<Item = (Range<Time>, f64)> {
        let jobs =
            self.arrivals().map(|(_, job)| (job.submit..job.submit + job.duration, self.gpus(job).number()));
        jobs.chain(self.services.iter().flat_map(|service| {
            service.steps.iter().map(|step| (step.start..step.end, service.gpus_of(step.wanted)))
        }))
    }

    /// Counts the jobs, without replicas.
    pub fn job_count(&self) -> usize {
        if self.services.is_empty() { self.jobs.len() } else { self.arrivals().count() }
    }

    pub fn job(&self, job: JobId) -> &Job {
        &self.jobs[job.index()]
    }

    /// Returns the name by which users know the job.
    pub fn id(&self, job: &Job) -> &str {
        self.ids.get(job.position as usize)
    }

    /// Returns the first id that two jobs share, if any.
    pub fn repeated_id(&self) -> Option<&str> {
        self.ids.first_repeat()
    }

    /// Returns the job's request without its CPUs and memory.
    pub fn base_request(&self, job: &Job) -> &Request {
        self.requests.base_request(job.request)
    }

    pub fn gpus(&self, job: &Job) -> Gpus {
        self.requests.gpus(job.request)
    }

    pub fn tenant_count(&self) -> usize {
        self.tenants.len()
    }

    /// Returns a tenant's name, which is empty for `TenantId::NONE`.
    pub fn tenant(&self, tenant: TenantId) -> &str {
        &self.tenants[tenant.index()]
    }
}

fn reservation_tenant_name(reservation: &str) -> String {
    format!("reservation:{reservation}")
}
