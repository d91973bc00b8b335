//! The *hold* of a failover test: simulates the time after a loss under the run's own scheduler, to see when each
//! displaced job makes progress again, whether it is then throttled, and how long each service is without its SLO.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::impact;
use super::losses::Loss;
use super::result::{Case, JobRecovery, Recovery, ServiceRecovery};
use crate::base::error::Result;
use crate::base::units::Time;
use crate::cluster::{Condition, NodeSet};
use crate::model::Model;
use crate::physics::SlowdownCause;
use crate::rules::Disruption;
use crate::serving::{Capacity, POOLS};
use crate::sim::{self, Engine, Observer, SimEvent, Snapshot, Stop};
use crate::state::RunningId;
use crate::workload::{JobId, Service};

/// Follows the displaced jobs of one case through a hold.
struct RecoveryObserver {
    lost_at: Time,
    jobs: BTreeMap<JobId, WatchedJob>,
    /// Indexed by service.
    services: Vec<WatchedService>,
}

struct WatchedService {
    /// The replicas that hold GPUs.
    replicas: Vec<RunningId>,
    /// What they have been able to serve, each from its time on.
    capacities: Vec<(Time, [Capacity; POOLS])>,
}

impl WatchedService {
    /// Judges the service through a hold, which it begins with no backlog.
    fn recovery(&self, service: &Service, hold: Range<Time>) -> ServiceRecovery {
        let stretches = service.stretches(hold, self.capacities.iter().map(|&(time, _)| time), |time| {
            self.capacities[..self.capacities.partition_point(|&(from, _)| from <= time)]
                .last()
                .map(|it| it.1)
                .unwrap_or_default()
        });
        let mut recovery = ServiceRecovery { is_restored: true, ..ServiceRecovery::default() };
        for verdict in service.server.serve_rates(&stretches, service.timeout, Time::NEVER).verdicts {
            let (pools, millis) =
                (&stretches[verdict.stretch].pools, (verdict.end - verdict.start).millis() as f64);
            recovery.is_restored = verdict.rate == 0.0 || verdict.is_met;
            if !recovery.is_restored {
                let is_down = pools[..service.pools.len()].iter().any(|pool| pool.replicas == 0);
                recovery.without_slo += millis / 1000.0;
                recovery.down += if is_down { millis / 1000.0 } else { 0.0 };
                recovery.requests_late += verdict.rate * millis;
                recovery.requests_lost += (verdict.rate - service.server.most(pools)).max(0.0) * millis;
            }
        }
        recovery
    }
}

struct WatchedJob {
    /// `Some` while the job is making progress.
    working: Option<RunningId>,
    /// The milliseconds of its duration that it had not saved.
    unsaved: f64,
    recovery: JobRecovery,
}

impl Observer for RecoveryObserver {
    fn on_event(&mut self, model: &Model, now: Time, event: &SimEvent<'_>) {
        if let SimEvent::Started { id, running, .. } | SimEvent::Stopped { id, running, .. } = *event
            && let Some(service) = model.workload.service_of(model.workload.job(running.job))
        {
            let replicas = &mut self.services[service].replicas;
            replicas.retain(|&other| other != id);
            replicas.extend(matches!(event, SimEvent::Started { .. }).then_some(id));
        }
        let (SimEvent::Stopped { running, .. } | SimEvent::Resumed { running, .. }) = *event else { return };
        let Some(WatchedJob { working, recovery, .. }) = self.jobs.get_mut(&running.job) else { return };
        *working = None;
        let after = (now - self.lost_at).seconds();
        match *event {
            SimEvent::Resumed { id, .. } => {
                *working = Some(id);
                recovery.resumed_after.get_or_insert(after);
            }
            // A job that is evicted at the instant at which it resumed has not recovered.
            SimEvent::Stopped { stop: Stop::Evicted, .. } if recovery.resumed_after == Some(after) => {
                *recovery = JobRecovery { stopped: true, ..JobRecovery::default() }
            }
            SimEvent::Stopped { stop: Stop::Evicted | Stop::Moved, .. } if !recovery.stopped => {
                (recovery.stopped, recovery.resumed_after, recovery.recovered_after) = (true, None, None)
            }
            _ => {}
        }
    }
}

impl RecoveryObserver {
    /// Takes note of how things stand after an instant.
    fn look(&mut self, engine: &Engine) {
        for WatchedService { replicas, capacities } in &mut self.services {
            let capacity = impact::capacity(engine, replicas.iter().copied());
            if capacities.last().is_none_or(|&(_, before)| before != capacity) {
                capacities.push((engine.now(), capacity));
            }
        }
        for WatchedJob { working, unsaved, recovery } in self.jobs.values_mut() {
            if let (Some(id), Some(resumed), None) =
                (*working, recovery.resumed_after, recovery.recovered_after)
            {
                let again =
                    if recovery.stopped { *unsaved / impact::speed(engine, id) / 1000.0 } else { 0.0 };
                recovery.recovered_after = Some(resumed + again).filter(|seconds| seconds.is_finite());
            }
        }
        self.look_for_throttling(engine);
    }

    /// Notes each job that power or cooling has just begun to slow.
    fn look_for_throttling(&mut self, engine: &Engine) {
        for WatchedJob { working, recovery, .. } in
            self.jobs.values_mut().filter(|job| job.recovery.throttled_after.is_none())
        {
            let Some(pace) = working.map(|id| engine.physics().pace(id.index())) else { continue };
            let causes = [SlowdownCause::Power, SlowdownCause::Cooling];
            if let Some(cause) = causes.into_iter().find(|&cause| pace.losses[cause as usize] > 0.0) {
                recovery.throttled_after = Some((engine.now() - self.lost_at).seconds());
                recovery.throttled_in = pace.places[cause as usize]
                    .map(|place| engine.model().cluster.facility_name(place).to_owned());
            }
        }
    }
}

/// How long a hold lasts by default: twice the longest restart, with all checkpoints on the slowest link, in whole hours.
pub(super) fn default_length(engine: &Engine) -> Time {
    let model = engine.model();
    let profiles = engine
        .state()
        .running_jobs()
        .map(|(_, it)| &model.cluster.profiles[model.profile(model.workload.job(it.job))]);
    let (restart, bytes) = profiles.fold((Time::ZERO, 0.0), |(restart, bytes), profile| {
        (restart.max(profile.restart), bytes + profile.checkpoint_size().unwrap_or(0.0))
    });
    let moves = model.cluster.site_access.iter().map(|site| site.transfer.seconds() + bytes / site.link);
    let hours = (2.0 * (restart.seconds() + moves.fold(0.0, f64::max)) / Time::HOUR.seconds()).ceil();
    Time::from_millis(Time::HOUR.millis() * hours.clamp(1.0, 168.0) as u64)
}

/// Simulates the loss in a fork of the run for the time of the `hold`, and adds the jobs' recovery to `case`. Cases
/// run on several threads, and a placement policy is not `Send`, so each fork gets a new policy.
pub(super) fn simulate(
    run: Snapshot<'_>,
    hold: Range<Time>,
    loss: &Loss,
    without: &NodeSet,
    case: &mut Case,
) -> Result<()> {
    let (state, physics) = (run.engine.state(), run.engine.physics());
    // A job whose domain has only lost units is not evicted, unless it has to be.
    let before = |job, lost_work: f64| {
        let id =
            state.running_id(job).filter(|&id| state.is_running(id) && !physics.is_restarting(id.index()));
        let recovery = JobRecovery { resumed_after: id.map(|_| 0.0), ..JobRecovery::default() };
        let gpus = state.model.workload.gpus(state.model.workload.job(job)).number();
        let unsaved = crate::measure::ratio(lost_work, gpus) * Time::HOUR.millis() as f64;
        (job, WatchedJob { working: id, unsaved, recovery })
    };
    let services = impact::replicas(run.engine)
        .into_iter()
        .map(|replicas| WatchedService { replicas, capacities: Vec::new() });
    let observer = RecoveryObserver {
        lost_at: hold.start,
        jobs: case.jobs.iter().map(|displaced| before(displaced.job, displaced.lost_work)).collect(),
        services: services.collect(),
    };
    let stores = loss.stores.iter().map(|&store| Disruption::StoreOut(store, Condition::Failed));
    let units = loss.units.map(|units| Disruption::Units(units.supply, units.count));
    let outage = Disruption::Out(Arc::new(loss.nodes.clone()), Condition::Failed);
    let disruptions = stores.chain(units).chain([outage]).collect();

    let mut fork = run.fork(None, observer)?.driver;
    fork.suffer(sim::Loss { disruptions, barred: without, at: hold.start, until: hold.end })?;
    fork.run_watching(Time::NEVER, |engine, observer| observer.look(engine))?;
    let services = fork.observer.services.into_iter().zip(&state.model.workload.services);
    for (loss, (watched, service)) in case.services.iter_mut().zip(services) {
        loss.hold = Some(watched.recovery(service, hold.clone()));
    }
    for job in &mut case.jobs {
        job.hold = fork.observer.jobs.remove(&job.job).map(|watched| watched.recovery);
    }
    let recoveries = || case.jobs.iter().filter_map(|job| Some((job.gpus, job.hold.as_ref()?)));
    let gpus = |time: fn(&JobRecovery) -> Option<f64>| {
        recoveries().filter(|(_, recovery)| time(recovery).is_some()).fold(0.0, |sum, (gpus, _)| sum + gpus)
    };
    case.hold = Some(Recovery {
        seconds: (hold.end - hold.start).seconds(),
        resumed: gpus(|recovery| recovery.resumed_after),
        throttled: gpus(|recovery| recovery.throttled_after),
        all_resumed_after: recoveries()
            .try_fold(0.0_f64, |last, (_, recovery)| Some(last.max(recovery.resumed_after?))),
    });
    Ok(())
}
