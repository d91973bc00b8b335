//! What a loss costs at once, before anything has restarted: unsaved work, replicas, and the time that cooling has left.

use super::losses::Loss;
use super::result::{HoldOut, ServiceLoss};
use crate::base::units::Time;
use crate::cluster::Facility;
use crate::serving::{Capacity, POOLS, ReplicaGroup};
use crate::sim::Engine;
use crate::state::RunningId;
use crate::workload::Service;

/// How many milliseconds of its duration a running job does in one, while it is not paused.
pub(super) fn speed(engine: &Engine, id: RunningId) -> f64 {
    let (model, running) = (engine.model(), engine.state().running_job(id));
    match engine.physics().is_tracked(id.index()) {
        true => 1.0 / engine.physics().pace(id.index()).time_per_work,
        false => model.model_speed(model.workload.job(running.job), &running.allocation.placement).factor,
    }
}

/// The GPU-hours of its duration that a running job has done since it last saved. A replica has none.
pub(super) fn unsaved_work(engine: &Engine, id: RunningId, now: Time) -> f64 {
    let (workload, physics, running) =
        (&engine.model().workload, engine.physics(), engine.state().running_job(id));
    let job = workload.job(running.job);
    let millis = match physics.is_tracked(id.index()) {
        _ if workload.service_of(job).is_some() => 0.0,
        true => {
            (job.duration - physics.saved(id.index())).millis() as f64 - physics.work_left(id.index(), now)
        }
        false => (now - running.start).millis() as f64 * speed(engine, id),
    };
    workload.gpus(job).number() * millis.max(0.0) / Time::HOUR.millis() as f64
}

/// Indexed by service: its replicas that hold GPUs.
pub(super) fn replicas(engine: &Engine) -> Vec<Vec<RunningId>> {
    let workload = &engine.model().workload;
    let mut all = vec![Vec::new(); workload.services.len()];
    for (id, running) in engine.state().running_jobs().take_while(|_| !workload.services.is_empty()) {
        if let Some(service) = workload.service_of(workload.job(running.job)) {
            all[service].push(id);
        }
    }
    all
}

/// What some replicas of one service can serve, in each of its pools.
pub(super) fn capacity(engine: &Engine, replicas: impl Iterator<Item = RunningId>) -> [Capacity; POOLS] {
    let (model, physics) = (engine.model(), engine.physics());
    let mut pools: [Vec<ReplicaGroup>; POOLS] = Default::default();
    for id in replicas.filter(|id| !physics.is_restarting(id.index())) {
        let running = engine.state().running_job(id);
        let job = model.workload.job(running.job);
        let Some(own) = model.workload.pool_of(job) else { continue };
        pools[usize::from(own.pool)].push(ReplicaGroup {
            replicas: 1,
            gpu_model: model.normal_speed(job, &running.allocation.placement).gpu_model.unwrap_or(0) as u32,
            speed: if physics.is_paused(id.index()) { 0.0 } else { speed(engine, id) },
        });
    }
    pools.map(Capacity::new)
}

impl ServiceLoss {
    /// `replicas` are those of the service that hold GPUs, and `stopped` are all jobs that the loss stops.
    pub(super) fn new(
        engine: &Engine,
        now: Time,
        service: &Service,
        replicas: &[RunningId],
        stopped: &[RunningId],
    ) -> Self {
        let before = capacity(engine, replicas.iter().copied());
        let after = capacity(engine, replicas.iter().copied().filter(|id| !stopped.contains(id)));
        let lost_replicas: [u32; POOLS] =
            std::array::from_fn(|pool| before[pool].replicas - after[pool].replicas);
        let needed = match service.step_at(now).rate {
            rate if rate > 0.0 && lost_replicas != [0; POOLS] => {
                service.server.fewest_replicas(rate, &before)
            }
            _ => [0; POOLS],
        };
        let spares = std::array::from_fn(|pool| {
            needed[pool].saturating_sub(after[pool].replicas).min(lost_replicas[pool])
        });
        let cluster = &engine.model().cluster;
        let lost = replicas.iter().find(|id| stopped.contains(id));
        let node = lost.and_then(|&id| engine.state().running_job(id).allocation.placement.nodes().next());
        Self {
            name: service.name.clone(),
            replicas: before.iter().map(|pool| pool.replicas).sum(),
            lost_replicas: lost_replicas.iter().sum(),
            spare_replicas: spares.iter().sum(),
            hold: None,
            spare_gpus: service.gpus_of(spares),
            price: node.and_then(|(node, _)| cluster.nodes.groups[cluster.topology.group(node)].price),
        }
    }
}

/// The cooling domains that a loss takes whole or in part, and that would then reach their maximum temperature.
pub(super) fn holds_out(engine: &Engine, now: Time, loss: &Loss) -> Vec<HoldOut> {
    let supplies = &engine.model().cluster.plant.supplies;
    let of_units = loss.units.map(|units| {
        let facility = Facility::Supply(units.supply as u32);
        (units.supply, engine.infrastructure().remaining(engine.model(), facility, units.count).share)
    });
    let whole = loss.cooling.iter().map(|&supply| (supply, 0.0));
    let hot = of_units.into_iter().chain(whole).filter_map(|(supply, share)| {
        let seconds = engine.physics().millis_to_max_temperature(supply, share, now)? / 1000.0;
        Some(HoldOut { domain: supplies[supply].name.clone(), seconds })
    });
    hot.collect()
}
