//! Notes how each inference service's replicas change, and at the end works out its SLO attainment and its episodes.

use itertools::Itertools;
use serde::Serialize;

use super::episodes::Episodes;
use super::period_figures::{Attained, split};
use super::ratio;
use super::replicas::ReplicaStatus;
use super::slo_misses::SloMisses;
use super::states::{Kind, State, States};
use super::timeline::{Column, Series};
use super::token_figures::{Consumption, TokenFigures};
use crate::base::growing::grown;
use crate::base::units::Time;
use crate::model::Model;
use crate::serving::{Answer, Latencies, Outcome, POOLS, Verdict};
use crate::workload::{JobId, Service, Step};

/// How one service fared after the warm-up.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ServiceFigures {
    /// The service's name in the scenario.
    #[serde(skip)]
    pub name: String,
    /// With a `model`, the share of the requests that were answered within every limit of the SLO. Otherwise the share
    /// that arrived while the SLO was met.
    pub attainment: f64,
    /// The most replicas that held GPUs at once.
    pub peak_replicas: u32,
    /// The most GPUs that they held at once.
    pub peak_gpus: f64,
    /// How many requests arrived.
    pub requests: f64,
    /// How many of those timed out, or had no replica left to answer them.
    pub unanswered: f64,
    /// Without a `model`, the highest latency at the SLO's quantile, in seconds. `None` if some requests were never
    /// answered, or if it was overloaded when the run ended.
    pub peak_latency: Option<f64>,
    /// The share of the time that the service spent in each state.
    pub states: States,
    /// The figures of a service with a `model`. In JSON they stand beside the others.
    #[serde(flatten)]
    pub tokens: Option<TokenFigures>,
    #[serde(skip)]
    pub(crate) misses: SloMisses,
}

/// The history of one service's replicas.
#[derive(Clone)]
pub(super) struct ServiceTracker {
    /// The index of the service in the workload.
    index: usize,
    /// The job under which the service's episodes are listed.
    first_replica: Option<JobId>,
    /// Indexed by pool: each status, with the time from which it held.
    statuses: [Vec<(Time, ReplicaStatus)>; POOLS],
}

/// All that is found of one service.
pub(super) struct ServiceResult {
    pub figures: ServiceFigures,
    /// The requests of each period of the checks.
    pub by_period: Vec<Attained>,
    /// An answer for each request, if they were played.
    pub answers: Vec<Answer>,
}

/// The sums over a service's verdicts after the warm-up.
#[derive(Default)]
struct Totals {
    requests: Attained,
    by_period: Vec<Attained>,
    /// Indexed by `State`.
    state_millis: [f64; 4],
    peak_replicas: u32,
    peak_gpus: f64,
    used: Consumption,
}

/// Why a service is not usable, and the GPUs' worth of capacity that it lacks.
#[derive(Clone, Copy)]
struct Shortfall {
    kind: Kind,
    gpus: f64,
}

/// An episode that has begun and not yet ended.
struct OpenEpisode {
    kind: Kind,
    times: [Time; 2],
    /// The cost so far, in GPU-milliseconds.
    lost: f64,
}

impl ServiceTracker {
    pub fn new(index: usize, first_replica: Option<JobId>) -> Self {
        Self { index, first_replica, statuses: Default::default() }
    }

    /// Follows the insertion of a job into the workload, which moves the ids of later jobs up by one.
    pub fn add_job(&mut self, job: JobId) {
        self.first_replica = self.first_replica.map(|first_replica| {
            if first_replica >= job { JobId::new(first_replica.index() + 1) } else { first_replica }
        });
    }

    /// Notes the status that a pool's replicas have from `now` on.
    pub fn set_status(&mut self, pool: usize, status: ReplicaStatus, now: Time) {
        if self.statuses[pool].last().is_none_or(|&(_, before)| before != status) {
            self.statuses[pool].push((now, status));
        }
    }

    fn status_at(&self, time: Time) -> [ReplicaStatus; POOLS] {
        self.statuses.each_ref().map(|all| {
            all[..all.partition_point(|&(from, _)| from <= time)].last().map(|it| it.1).unwrap_or_default()
        })
    }

    /// Works out how the requests fared up to `end`. That changes nothing, so services can be judged side by side.
    pub fn judge(&self, service: &Service, warmup: Time, end: Time) -> Outcome {
        let changes =
            self.statuses.iter().map(|all| all.iter().map(|&(time, _)| time)).kmerge().merge([warmup]);
        let stretches =
            service.stretches(Time::ZERO..end, changes, |time| self.status_at(time).map(|it| it.serving));
        service.server.serve(&stretches, service.timeout, warmup)
    }

    /// Records the service's episodes and series, and sums up. `period` is the length of the periods of the checks.
    pub fn finish(
        &self,
        service: &Service,
        outcome: Outcome,
        (warmup, period): (Time, Option<Time>),
        model: &Model,
        episodes: &mut Episodes,
    ) -> ServiceResult {
        let (mut totals, mut open) = (Totals::default(), None::<OpenEpisode>);
        let mut misses = SloMisses::default();
        for verdict in &outcome.verdicts {
            let (step, statuses) = (service.step_at(verdict.start), self.status_at(verdict.start));
            let (times, shortfall) =
                ([verdict.start, verdict.end], shortfall(service, &step, &statuses, verdict));
            let state_and_cause = |kind: Kind| (kind.state, kind.cause);
            let has_changed = |open: &mut OpenEpisode| {
                Some(state_and_cause(open.kind)) != shortfall.map(|it| state_and_cause(it.kind))
            };
            self.record(open.take_if(has_changed), episodes);
            if let Some(Shortfall { kind, gpus }) = shortfall {
                let episode = open.get_or_insert(OpenEpisode { kind, times, lost: 0.0 });
                episode.times[1] = verdict.end;
                episode.lost += gpus * (verdict.end - verdict.start).millis() as f64;
            }
            let state = shortfall.map_or(State::Usable, |shortfall| shortfall.kind.state);
            episodes.add_demand(state, service.gpus_of(step.wanted), times);
            let [wanted, serving]: [u32; 2] =
                [step.wanted, statuses.map(|it| it.serving.replicas)].map(|pools| pools.iter().sum());
            // The values are in the order of `Series`. A rate is per millisecond.
            let series = [1000.0 * verdict.rate, 1000.0 * verdict.late, wanted.into(), serving.into()];
            for (index, value) in (Series::NAMES.len() * self.index..).zip(series) {
                episodes.plot(Column::OfService(index), value, times);
            }
            if verdict.start >= warmup {
                totals.add(service, verdict, state, &statuses, period);
                if !verdict.is_met && verdict.late > 0.0 {
                    misses.add(verdict, shortfall.map(|it| it.kind), &model.cluster, &model.rules.calendar);
                }
            }
        }
        self.record(open, episodes);

        let [usable, degraded, constrained, unavailable] =
            totals.state_millis.map(|time| ratio(time, totals.state_millis.iter().sum()));
        let tokens = service
            .server
            .model()
            .map(|server| TokenFigures::new(server, &outcome, totals.used, &model.cluster, warmup));
        let (peak_latency, answers) = match outcome.latencies {
            Latencies::Peak(millis) => (Some(millis / 1000.0).filter(|latency| latency.is_finite()), None),
            Latencies::Played(answers) => (None, Some(answers)),
            Latencies::Curves(_) => (None, None),
        };
        let Attained { requests, kept } = totals.requests;
        let figures = ServiceFigures {
            name: service.name.clone(),
            attainment: ratio(kept, requests),
            peak_replicas: totals.peak_replicas,
            peak_gpus: totals.peak_gpus,
            requests: if answers.is_some() { requests.round() } else { requests },
            unanswered: outcome.unanswered,
            peak_latency,
            states: States { usable, degraded, constrained, unavailable },
            tokens,
            misses,
        };
        ServiceResult { figures, by_period: totals.by_period, answers: answers.unwrap_or_default() }
    }

    fn record(&self, episode: Option<OpenEpisode>, episodes: &mut Episodes) {
        if let Some((OpenEpisode { kind, times, lost }, job)) = episode.zip(self.first_replica) {
            episodes.record(job, kind, times, lost);
        }
    }
}

impl Totals {
    fn add(
        &mut self,
        service: &Service,
        verdict: &Verdict,
        state: State,
        statuses: &[ReplicaStatus; POOLS],
        period: Option<Time>,
    ) {
        let count = |attained: &mut Attained, millis: f64| {
            attained.requests += verdict.rate * millis;
            attained.kept += (verdict.rate - verdict.late) * millis;
        };
        let millis = (verdict.end - verdict.start).millis() as f64;
        count(&mut self.requests, millis);
        for (index, millis) in
            period.into_iter().flat_map(|length| split([verdict.start, verdict.end], length))
        {
            count(grown(&mut self.by_period, index), millis);
        }
        self.state_millis[state as usize] += millis;
        let placed = statuses.map(|status| status.placed);
        self.peak_replicas = self.peak_replicas.max(placed.iter().sum());
        self.peak_gpus = self.peak_gpus.max(service.gpus_of(placed));
        let hours = millis / Time::HOUR.millis() as f64;
        self.used.seconds += millis / 1000.0;
        for status in statuses.iter().filter(|status| status.placed > 0) {
            self.used.kwh += status.watts / 1000.0 * hours;
            self.used.cost += status.hourly_cost * hours;
        }
    }
}

/// Returns `None` if the service is usable. Otherwise the pool in the worst state names the cause.
fn shortfall(
    service: &Service,
    step: &Step,
    statuses: &[ReplicaStatus; POOLS],
    verdict: &Verdict,
) -> Option<Shortfall> {
    let has_slowdown = statuses.iter().any(|status| status.slowdown.is_some());
    let of_pools = service.pools.iter().zip(statuses).enumerate().filter_map(|(index, (pool, status))| {
        let (kind, replicas) = shortfall_of_pool([step.wanted[index], step.needed[index]], status, verdict)?;
        // A pool that nothing slows is not to blame where the other one is slowed.
        let is_blameless = kind.state == State::Degraded && has_slowdown && status.slowdown.is_none();
        (!is_blameless).then(|| Shortfall { kind, gpus: replicas * pool.gpus.number() })
    });
    of_pools.reduce(|a, b| Shortfall {
        gpus: a.gpus + b.gpus,
        ..if b.kind.state as u8 > a.kind.state as u8 { b } else { a }
    })
}

/// The cause of a pool's state unless that is usable, with the replicas' worth of capacity that the pool lacks.
fn shortfall_of_pool(
    [wanted, needed]: [u32; 2],
    status: &ReplicaStatus,
    verdict: &Verdict,
) -> Option<(Kind, f64)> {
    let ReplicaStatus { placed, serving, lost, slowdown, wait, eviction, .. } = *status;
    let kind_of = |state, cause| Kind { state, cause, place: None };
    // A replica that neither runs nor waits could never fit.
    let wait = wait.or((placed < wanted).then(|| kind_of(State::Constrained, "rejected")));
    match wait {
        _ if wanted == 0 && verdict.rate == 0.0 => None,
        _ if serving.replicas == 0 => {
            let cause = eviction.or(wait).or(slowdown).unwrap_or(kind_of(State::Unavailable, "demand"));
            Some((Kind { state: State::Unavailable, ..cause }, wanted.into()))
        }
        Some(kind) => Some((kind, f64::from(wanted - placed) + lost)),
        None if verdict.is_met => None,
        None => {
            let is_backlog = verdict.is_catching_up && needed <= wanted;
            let kind =
                slowdown.unwrap_or(kind_of(State::Degraded, if is_backlog { "backlog" } else { "demand" }));
            Some((kind, f64::from(needed.saturating_sub(wanted)) + lost))
        }
    }
}
