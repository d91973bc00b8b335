//! Works out each inference service's latency, SLO attainment and episodes, by comparing its replicas with its
//! demand.

use serde::Serialize;

use super::episodes::Episodes;
use super::period_figures::{Attained, split};
use super::ratio;
use super::replicas::ReplicaStatus;
use super::states::{Kind, State, States};
use super::timeline::{Column, Series};
use crate::base::growing::grown;
use crate::base::units::Time;
use crate::workload::latency::Queue;
use crate::workload::{JobId, Service, Step};

/// How one service fared after the warm-up.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ServiceFigures {
    /// The service's name in the scenario.
    #[serde(skip)]
    pub name: String,
    /// The share of the service's requests that arrived while its latency target was met.
    pub attainment: f64,
    /// The most replicas that held GPUs at once.
    pub peak_replicas: u32,
    /// How many requests arrived.
    pub requests: f64,
    /// The highest latency at the target's quantile, in seconds. `None` if requests ever arrived faster than they
    /// could be served.
    pub peak_latency: Option<f64>,
    /// The share of the time that the service spent in each state.
    pub states: States,
}

/// Accumulates the figures of one service.
#[derive(Clone)]
pub(super) struct ServiceTracker {
    /// The index of the service in the workload.
    index: usize,
    /// The job under which the service's episodes are listed.
    first_replica: Option<JobId>,
    warmup: Time,
    /// The length of the periods of `by_period`, if they are wanted.
    period: Option<Time>,
    by_period: Vec<Attained>,
    status: ReplicaStatus,
    /// The time up to which the totals are complete.
    since: Time,
    /// The step of the service's demand that `since` lies in.
    step_index: usize,
    episode: Option<OpenEpisode>,
    /// The requests that arrived after the warm-up.
    requests: f64,
    /// The requests that arrived while the latency target was met.
    requests_on_target: f64,
    /// Indexed by `State`.
    state_millis: [f64; 4],
    peak_replicas: u32,
    /// In milliseconds, and infinite once the service has been overloaded.
    peak_latency: f64,
}

/// An episode that has begun and not yet ended.
#[derive(Clone, Copy)]
struct OpenEpisode {
    kind: Kind,
    start: Time,
    /// The cost so far, in GPU-milliseconds.
    lost: f64,
}

/// Why a service is not usable, and by how much.
#[derive(Clone, Copy)]
struct Shortfall {
    kind: Kind,
    /// How many replicas' worth of capacity the service lacks.
    replicas: f64,
}

impl ServiceTracker {
    pub fn new(index: usize, first_replica: Option<JobId>, warmup: Time, period: Option<Time>) -> Self {
        Self {
            index,
            first_replica,
            warmup,
            period,
            by_period: Vec::new(),
            status: ReplicaStatus::default(),
            since: Time::ZERO,
            step_index: 0,
            episode: None,
            requests: 0.0,
            requests_on_target: 0.0,
            state_millis: [0.0; 4],
            peak_replicas: 0,
            peak_latency: 0.0,
        }
    }

    /// Follows the insertion of a job into the workload, which moves the ids of later jobs up by one.
    pub fn add_job(&mut self, job: JobId) {
        self.first_replica = self.first_replica.map(|first_replica| {
            if first_replica >= job { JobId::new(first_replica.index() + 1) } else { first_replica }
        });
    }

    /// Notes the status that the replicas have from `now` on.
    pub fn set_status(
        &mut self,
        service: &Service,
        status: ReplicaStatus,
        now: Time,
        episodes: &mut Episodes,
    ) {
        if status != self.status {
            self.account_to(service, now, episodes);
            self.status = status;
        }
    }

    /// Brings the totals up to `now`, one step of demand at a time.
    fn account_to(&mut self, service: &Service, now: Time, episodes: &mut Episodes) {
        while self.since < now {
            let step = service.steps[self.step_index];
            let end = step.end.min(now);
            self.account(service, step, [self.since, end], episodes);
            self.since = end;
            self.step_index += usize::from(end == step.end);
        }
    }

    /// Adds an interval in which neither the demand nor the replicas changed.
    fn account(
        &mut self,
        service: &Service,
        step: Step,
        times @ [start, end]: [Time; 2],
        episodes: &mut Episodes,
    ) {
        let Service { target, throughput, gpus, .. } = service;
        let ReplicaStatus { serving, speed, placed, .. } = self.status;
        let queue = Queue::new(serving, throughput * speed, step.rate);
        let is_met = queue.is_some_and(|queue| queue.meets(*target));
        let shortfall = self.shortfall(step, is_met);
        let state_and_cause = |kind: Kind| (kind.state, kind.cause);
        if self.episode.map(|it| state_and_cause(it.kind)) != shortfall.map(|it| state_and_cause(it.kind)) {
            self.close(episodes);
        }
        if let Some(Shortfall { kind, replicas }) = shortfall {
            let episode = self.episode.get_or_insert(OpenEpisode { kind, start, lost: 0.0 });
            episode.lost += replicas * gpus.number() * (end - start).millis() as f64;
        }
        let state = shortfall.map_or(State::Usable, |shortfall| shortfall.kind.state);
        episodes.add_demand(state, f64::from(step.wanted) * gpus.number(), times);
        let late = if is_met { 0.0 } else { step.rate };
        // The values are in the order of `Series`. A step's rate is per millisecond.
        let series = [1000.0 * step.rate, 1000.0 * late, step.wanted.into(), serving.into()];
        for (index, value) in (Series::NAMES.len() * self.index..).zip(series) {
            episodes.plot(Column::OfService(index), value, times);
        }

        let millis = end.saturating_sub(start.max(self.warmup)).millis() as f64;
        self.state_millis[state as usize] += millis;
        self.requests += step.rate * millis;
        self.requests_on_target += (step.rate - late) * millis;
        for (index, millis) in
            self.period.into_iter().flat_map(|length| split([start.max(self.warmup), end], length))
        {
            let period = grown(&mut self.by_period, index);
            period.requests += step.rate * millis;
            period.kept += (step.rate - late) * millis;
        }
        if millis > 0.0 {
            self.peak_replicas = self.peak_replicas.max(placed);
        }
        if millis * step.rate > 0.0 && self.peak_latency.is_finite() {
            self.peak_latency =
                queue.map_or(f64::INFINITY, |queue| self.peak_latency.max(queue.quantile(target.quantile)));
        }
    }

    /// Returns `None` if the service is usable. `is_met` says whether the latency target is met.
    fn shortfall(&self, Step { wanted, needed, rate, .. }: Step, is_met: bool) -> Option<Shortfall> {
        let ReplicaStatus { placed, serving, lost, slowdown, wait, eviction, .. } = self.status;
        let kind_of = |state, cause| Kind { state, cause, place: None };
        // A replica that neither runs nor waits could never fit.
        let wait = wait.or((placed < wanted).then(|| kind_of(State::Constrained, "rejected")));
        match wait {
            _ if wanted == 0 && rate == 0.0 => None,
            _ if serving == 0 => {
                let cause = eviction.or(wait).or(slowdown).unwrap_or(kind_of(State::Unavailable, "demand"));
                Some(Shortfall { kind: Kind { state: State::Unavailable, ..cause }, replicas: wanted.into() })
            }
            Some(kind) => Some(Shortfall { kind, replicas: f64::from(wanted - placed) + lost }),
            None if is_met => None,
            None => Some(Shortfall {
                kind: slowdown.unwrap_or(kind_of(State::Degraded, "demand")),
                replicas: f64::from(needed.saturating_sub(wanted)) + lost,
            }),
        }
    }

    fn close(&mut self, episodes: &mut Episodes) {
        if let Some(OpenEpisode { kind, start, lost }) = self.episode.take()
            && let Some(job) = self.first_replica
        {
            episodes.record(job, kind, [start, self.since], lost);
        }
    }

    /// Returns the figures of the whole run, and the requests of each period.
    pub fn finish(
        mut self,
        service: &Service,
        end: Time,
        episodes: &mut Episodes,
    ) -> (ServiceFigures, Vec<Attained>) {
        self.account_to(service, end, episodes);
        self.close(episodes);
        let [usable, degraded, constrained, unavailable] =
            self.state_millis.map(|time| ratio(time, self.state_millis.iter().sum()));
        let figures = ServiceFigures {
            name: service.name.clone(),
            attainment: ratio(self.requests_on_target, self.requests),
            peak_replicas: self.peak_replicas,
            requests: self.requests,
            peak_latency: Some(self.peak_latency / 1000.0).filter(|latency| latency.is_finite()),
            states: States { usable, degraded, constrained, unavailable },
        };
        (figures, self.by_period)
    }
}
