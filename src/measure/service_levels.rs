//! Groups the observers of services, contracts and growing jobs, so that a run with none of these skips them all.

use rayon::prelude::*;

use super::contracts::{Bills, Evidence};
use super::current_reasons::CurrentReasons;
use super::episodes::Episodes;
use super::growth_episodes::GrowthEpisodes;
use super::notices::{Notice, Notices};
use super::period_figures::Attained;
use super::recoveries::Recoveries;
use super::replicas::Replicas;
use super::services::{ServiceFigures, ServiceTracker};
use super::time_losses::TimeLosses;
use super::{ContractFigures, Detail, JobTimes, Tiers};
use crate::base::units::Time;
use crate::model::Model;
use crate::serving::Answer;
use crate::sim::SimEvent;
use crate::workload::{JobId, PoolId};

/// The observers of services, contracts and growing jobs.
#[derive(Clone)]
pub(super) struct ServiceLevels {
    /// The latest instant.
    now: Time,
    warmup: Time,
    /// The length of the periods of the checks.
    period: Option<Time>,
    reasons: CurrentReasons,
    growth_episodes: GrowthEpisodes,
    replicas: Replicas,
    /// Indexed by service.
    trackers: Vec<ServiceTracker>,
    /// `None` if the scenario has no contracts.
    contracts: Option<(Bills, Notices)>,
    recoveries: Recoveries,
}

/// What `ServiceLevels` measured.
#[derive(Default)]
pub(super) struct Outcome {
    pub services: Vec<ServiceFigures>,
    /// Indexed by service: an answer for each request that was played.
    pub answers: Vec<Vec<Answer>>,
    pub contracts: Vec<ContractFigures>,
    pub tiers: Option<Tiers>,
    /// The path of each service and contract, as in `services.chat`, with its requests in each period of the checks.
    pub attained: Vec<(String, Vec<Attained>)>,
    /// The notices to customers, in order of time.
    pub notices: Vec<Notice>,
    /// Whether a contract covers each job, up to the last job that is covered.
    pub covered: Vec<bool>,
}

impl ServiceLevels {
    /// Returns `None` if the run has no services, no contracts and no jobs that can be resized.
    pub fn new(model: &Model, warmup: Time, period: Option<Time>, detail: Detail) -> Option<Box<Self>> {
        let workload = &model.workload;
        let has_contracts = !model.rules.contracts.all.is_empty();
        if !has_contracts && !model.needs.can_resize() && workload.services.is_empty() {
            return None;
        }
        let trackers = workload
            .services
            .iter()
            .enumerate()
            .map(|(index, _)| ServiceTracker::new(index, workload.first_replica(index)));
        Some(Box::new(Self {
            now: Time::ZERO,
            warmup,
            period,
            reasons: CurrentReasons::default(),
            growth_episodes: GrowthEpisodes::default(),
            replicas: Replicas::new(model),
            trackers: trackers.collect(),
            recoveries: Recoveries::default(),
            contracts: has_contracts.then(|| (Bills::new(model, warmup, period), Notices::new(detail))),
        }))
    }

    /// Follows the insertion of a job into the workload.
    pub fn add_job(&mut self, job: JobId) {
        for tracker in &mut self.trackers {
            tracker.add_job(job);
        }
    }

    #[inline(never)]
    pub fn on_event(
        &mut self,
        model: &Model,
        now: Time,
        event: &SimEvent<'_>,
        time_losses: &TimeLosses,
        episodes: &mut Episodes,
    ) {
        match *event {
            SimEvent::TimePassed { .. } => self.advance_to(model, now, time_losses, episodes),
            SimEvent::Covered { job } => episodes.covered_jobs.add(job),
            SimEvent::Queued { job, slot } if episodes.covered_jobs.has(job) => {
                self.reasons.follow(job, slot)
            }
            SimEvent::GrowthRequested { job, slot, .. } => {
                self.reasons.follow(job, slot);
                self.growth_episodes.begin(job);
            }
            SimEvent::Resized { running, .. } => self.growth_episodes.end(running.job, now, model, episodes),
            SimEvent::Withdrawn { job, .. } => self.growth_episodes.end(job, now, model, episodes),
            _ => {}
        }
        self.reasons.on_event(event);
        if !self.trackers.is_empty() {
            self.replicas.on_event(model, event, &mut self.reasons);
        }
        if let Some((bills, notices)) = &mut self.contracts {
            bills.on_event(model, now, event);
            notices.on_event(model, now, event);
            self.recoveries.on_event(model, now, event, &episodes.covered_jobs);
        }
    }

    /// Nothing is decided until time has passed, so a state that holds for no time breaks no episode.
    fn advance_to(&mut self, model: &Model, now: Time, time_losses: &TimeLosses, episodes: &mut Episodes) {
        if now > self.now {
            self.growth_episodes.settle(self.now, &self.reasons, model, episodes);
            for ((index, tracker), service) in (0..).zip(&mut self.trackers).zip(&model.workload.services) {
                for pool in (0..service.pools.len() as u8).map(|pool| PoolId { service: index, pool }) {
                    if let Some(status) =
                        self.replicas.status_if_changed(model, pool, time_losses, &self.reasons)
                    {
                        tracker.set_status(pool.pool.into(), status, self.now);
                    }
                }
            }
            self.now = now;
        }
    }

    /// The episodes of all jobs must have been closed. `is_final` says that no job that still waits would ever start.
    pub fn finish(
        mut self,
        model: &Model,
        job_times: &JobTimes,
        is_final: bool,
        time_losses: &TimeLosses,
        episodes: &mut Episodes,
    ) -> Outcome {
        self.advance_to(model, job_times.end, time_losses, episodes);
        self.growth_episodes.finish(job_times.end, model, episodes);
        let tracked = Vec::from_iter(self.trackers.iter().zip(&model.workload.services));
        let outcomes: Vec<_> = tracked
            .par_iter()
            .map(|(tracker, service)| tracker.judge(service, self.warmup, job_times.end))
            .collect();
        let (services, by_period, answers): (Vec<_>, Vec<_>, Vec<_>) = tracked
            .into_iter()
            .zip(outcomes)
            .map(|((tracker, service), outcome)| {
                tracker.finish(service, outcome, (self.warmup, self.period), model, episodes)
            })
            .map(|result| (result.figures, result.by_period, result.answers))
            .collect();
        let paths = services.iter().map(|service| format!("services.{}", service.name));
        let mut attained = Vec::from_iter(paths.zip(by_period));
        let Some((bills, mut notices)) = self.contracts else {
            return Outcome { services, answers, attained, ..Outcome::default() };
        };
        notices.settle();
        if is_final {
            for (job, kind) in self.reasons.all(model) {
                episodes.covered_jobs.note_wait(job, kind, Time::ZERO);
            }
        }
        let evidence = Evidence {
            job_times,
            covered_jobs: &episodes.covered_jobs,
            recoveries: &self.recoveries,
            is_final,
        };
        let (contracts, tiers) = bills.finish(model, &evidence, &mut notices, &mut attained);
        notices.all.sort_by_key(|notice| notice.time);
        Outcome {
            services,
            answers,
            contracts,
            tiers: Some(tiers),
            attained,
            notices: notices.all,
            covered: std::mem::take(&mut episodes.covered_jobs.is_covered),
        }
    }
}
