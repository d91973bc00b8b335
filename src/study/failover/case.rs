//! Tests one failover case: takes a loss out of a copy of the cluster, and finds which displaced jobs could restart.

use std::borrow::Cow;

use super::degraded::{DegradedCluster, RestartRequest};
use super::flavors::FlavorChanges;
use super::impact;
use super::losses::{Loss, LostUnits, RestartOptions};
use super::result::{Case, Displaced, ServiceLoss};
use super::victims::{VictimSelector, fresh_serial};
use crate::base::units::{Gpus, Time};
use crate::cluster::{Allocation, Cluster, Condition, Facility, NodeSet, Part, Placement, Transition};
use crate::fit::{Reason, Stages};
use crate::scheduler::{Restarts, as_kubernetes};
use crate::sim::{Engine, Snapshot};
use crate::state::{ClusterState, RunningId, RunningJob};

/// Tests a loss at the time `now`. The run is not changed.
pub(super) fn test(run: Snapshot<'_>, now: Time, loss: &Loss, options: &RestartOptions) -> Case {
    let Damage { state, mut degraded, mut stopped } = Damage::new(run.engine, now, loss);
    let (state, restarts) = (&*state, as_kubernetes(run.scheduler).map(|it| it.restarts()));
    if let Some(restarts) = &restarts {
        stop_whole_workloads(state, restarts, &mut stopped, &mut degraded);
    }
    let job_of = |id| state.model.workload.job(state.running_job(id).job);
    let counts = |id| match options.contract {
        Some(_) => state.model.rules.contracts.index_for(job_of(id).tenant) == options.contract,
        None => options.min_priority.is_none_or(|least| job_of(id).priority >= least),
    };
    let mut displaced: Vec<_> = stopped.iter().copied().filter(|&id| counts(id)).collect();
    displaced.sort_by_key(|&id| job_of(id).position);

    // The search sees every job that may be evicted as gone. Those that can stay are put back afterwards.
    let free = free_gpus(&degraded, &options.without);
    let mut evictable_jobs = Vec::new();
    if options.preempt {
        evictable_jobs = state.in_eviction_order(|running| !running.allocation.placement.parts.is_empty());
        let lowest =
            displaced.iter().map(|&id| job_of(id).priority).min().filter(|_| options.contract.is_some());
        let is_lower = |id| !counts(id) && lowest.is_none_or(|lowest| job_of(id).priority < lowest);
        evictable_jobs.retain(|&id| is_lower(id) && !stopped.contains(&id));
    }
    for &id in &evictable_jobs {
        degraded.remove(state.running_job(id));
    }
    let evictable = free_gpus(&degraded, &options.without) - free;
    let withheld = withhold(&mut degraded, &options.without);

    let request_of = |&id| restart_request(state, id, now, &options.without, restarts.as_ref());
    let mut requests: Vec<_> = displaced.iter().map(request_of).collect();
    let changes = restarts.map(|restarts| {
        let job_id = |&id: &RunningId| state.running_job(id).job;
        let anywhere = displaced.iter().map(job_id).zip(requests.clone()).collect();
        for (job, request) in displaced.iter().map(job_id).zip(&mut requests) {
            restarts.restrict(job, request.need, degraded.cluster, &mut request.restrictions);
        }
        FlavorChanges::new(restarts, anywhere, evictable_jobs.iter().map(job_id).collect(), degraded.cluster)
    });
    let all: Gpus = requests.iter().map(|request| request.gpus).sum();
    let mut packing = degraded.pack(&requests, Stages::SUSTAINED, options.effort);
    changes.iter().for_each(|it| it.widen(&mut packing, &mut degraded, &requests, options.effort));
    let has_supplies = degraded.occupancy.budget.is_some();
    let placed = if has_supplies && packing.gpus < all {
        degraded.pack(&requests, Stages::WITHOUT_POWER_ADMISSION, options.effort).gpus
    } else {
        Gpus::ZERO
    };

    let more_places =
        (options.places > 1).then(|| degraded.count_places(&requests, options.effort, options.places));
    let mut places = degraded.apply_packing(&requests, packing.places);
    let gave_quota =
        changes.map(|it| it.apply(&mut degraded, &mut requests, &mut places)).unwrap_or_default();
    let gave_quota = evictable_jobs.extract_if(.., |id| gave_quota.contains(&state.running_job(*id).job));
    let evicted_for_quota: Gpus = gave_quota.map(|id| state.running_job(id).allocation.charge).sum();
    let sustained: Gpus = places
        .iter()
        .zip(&requests)
        .filter(|(place, _)| place.is_ok())
        .map(|(_, request)| request.gpus)
        .sum();
    for part in withheld {
        degraded.occupancy.change::<false>(part, Default::default());
    }
    let selector = VictimSelector::new(state, &evictable_jobs, now);
    let evicted = evicted_for_quota
        + selector.minimise_evictions(&mut degraded, &requests, &mut places, options.effort);

    let stopped_gpus: Gpus = stopped.iter().map(|&id| state.running_job(id).allocation.charge).sum();
    let jobs = Vec::from_iter(displaced.iter().zip(places).map(|(&id, place)| {
        let lost_work = impact::unsaved_work(run.engine, id, now);
        describe(state, id, place, lost_work, loss.units.is_some())
    }));
    let services = state.model.workload.services.iter().zip(impact::replicas(run.engine));
    let services = services.map(|(service, replicas)| {
        let is_gone =
            |id: &&RunningId| jobs.iter().all(|job| job.moves || job.job != state.running_job(**id).job);
        let gone = Vec::from_iter(replicas.iter().filter(|id| stopped.contains(id)).filter(is_gone).copied());
        ServiceLoss::new(run.engine, now, service, &replicas, &gone)
    });
    Case {
        services: services.collect(),
        lost_work: jobs.iter().filter(|job| job.moves).fold(0.0, |sum, job| sum + job.lost_work),
        holds_out: impact::holds_out(run.engine, now, loss),
        headroom: None,
        places: if sustained < all { 0 } else { more_places.unwrap_or(1).max(1) },
        lost: loss.names.clone(),
        units: loss.units.map(|units| units.count),
        displaced: all.number(),
        free: free.number(),
        alone: packing.alone.max(sustained).number(),
        placed: placed.max(sustained).number(),
        sustained: sustained.number(),
        bound: packing.bound.max(sustained).number(),
        evicted: evicted.number(),
        evictable: evictable.number(),
        uncounted: (stopped_gpus - all).number(),
        capacity: if all == Gpus::ZERO { 1.0 } else { sustained.number() / all.number() },
        jobs,
        hold: None,
    }
}

/// The cluster just after a loss, before any job has restarted.
struct Damage<'a> {
    /// The run's state, which is copied only if the loss takes a store, moves a reservation or has spares.
    state: Cow<'a, ClusterState>,
    degraded: DegradedCluster<'a>,
    /// The running jobs that the loss stops.
    stopped: Vec<RunningId>,
}

impl<'a> Damage<'a> {
    fn new(engine: &'a Engine, now: Time, loss: &Loss) -> Self {
        let mut state = Cow::Borrowed(engine.state());
        for &store in &loss.stores {
            state.to_mut().set_store_lost(store, true);
        }
        if loss.spares.len() > 0 {
            let nodes = Allocation::outage(loss.spares.iter(), &engine.model().cluster.topology);
            state.to_mut().change_condition(&Transition {
                nodes,
                from: Condition::Absent,
                to: Condition::Up,
            });
        }
        let mut degraded = DegradedCluster {
            cluster: &engine.model().cluster,
            tenants: &engine.model().rules.tenants,
            occupancy: state.occupancy().clone(),
            usage: state.usage().clone(),
        };
        let (stopped, outage) = apply_loss(engine, &state, loss, &mut degraded);
        if state.reservations.all.iter().any(|it| it.shape.is_some() && outage.placement.meets(&it.nodes)) {
            state.to_mut().move_reservations_off(&outage, &degraded.occupancy, now, |node| {
                engine.infrastructure().back_at(node)
            });
        }
        Self { state, degraded, stopped }
    }
}

/// Under Kubernetes, the other jobs of a workload stop with the one that has lost a node.
fn stop_whole_workloads(
    state: &ClusterState,
    restarts: &Restarts<'_>,
    stopped: &mut Vec<RunningId>,
    degraded: &mut DegradedCluster<'_>,
) {
    let workloads = stopped.iter().map(|&id| restarts.workload_of(state.running_job(id).job));
    for job in Vec::from_iter(workloads.filter(|jobs| jobs.len() > 1).flatten()) {
        if let Some(id) = state.running_id(job).filter(|&id| state.is_running(id) && !stopped.contains(&id)) {
            degraded.remove(state.running_job(id));
            stopped.push(id);
        }
    }
}

/// The free GPUs on all nodes but the `barred` ones.
fn free_gpus(degraded: &DegradedCluster<'_>, barred: &NodeSet) -> Gpus {
    let on_barred: Gpus =
        barred.words().map(|word| degraded.occupancy.free_gpus_among(word, barred.word(word))).sum();
    degraded.occupancy.total_free_gpus() - on_barred
}

fn restart_request<'a>(
    state: &'a ClusterState,
    id: RunningId,
    now: Time,
    barred: &NodeSet,
    restarts: Option<&Restarts<'_>>,
) -> RestartRequest<'a> {
    let running = state.running_job(id);
    let job = state.model.workload.job(running.job);
    let need = &state.model.needs[state.need_to_move(running, now)];
    let mut restrictions =
        state.restrictions(need, state.model.reservation_holder(job), now, job.time_limit());
    for word in barred.words() {
        restrictions.get_or_insert_default().bar(word, barred.word(word));
    }
    let gang =
        restarts.map(|it| it.workload_of(running.job)).filter(|jobs| jobs.len() > 1).map(|jobs| jobs[0]);
    RestartRequest {
        need,
        tenant: job.tenant,
        gpus: running.allocation.charge,
        restrictions,
        serial: fresh_serial(running),
        gang,
        podset_group: state.model.workload.terms(job).podset_group.clone(),
    }
}

/// A job `may_stay` if the loss has left its nodes in service.
fn describe(
    state: &ClusterState,
    id: RunningId,
    place: Result<Allocation, Reason>,
    lost_work: f64,
    may_stay: bool,
) -> Displaced {
    let (cluster, workload) = (&state.model.cluster, &state.model.workload);
    let running = state.running_job(id);
    let from = &running.allocation.placement;
    let to = place.as_ref().ok().map(|place| &place.placement);
    Displaced {
        id: workload.id(workload.job(running.job)).to_owned(),
        gpus: running.allocation.charge.number(),
        from: cluster.nodes.hostlist(from),
        moves: !may_stay || to.is_none_or(|to| cluster.nodes.hostlist(to) != cluster.nodes.hostlist(from)),
        lost_work,
        hosts: to.map(|to| cluster.nodes.hostlist(to)),
        shares: to.map(|to| shared_domains(cluster, [from, to])).unwrap_or_default(),
        is_drained: matches!(place, Err(Reason::Maintenance)),
        reason: place.err().map(|reason| match reason {
            Reason::Maintenance => Reason::Reserved,
            // Free GPUs in another flavor are restricted to the job, though nobody has reserved them.
            Reason::Reserved if !state.has_restrictions() && state.model.rules.kubernetes.is_some() => {
                Reason::Config
            }
            _ => reason,
        }),
        hold: None,
        job: running.job,
    }
}

/// Removes the lost nodes, and the jobs that the loss stops, from `degraded`. Returns those jobs, and the
/// allocation that takes the nodes out of service.
fn apply_loss(
    engine: &Engine,
    state: &ClusterState,
    loss: &Loss,
    degraded: &mut DegradedCluster<'_>,
) -> (Vec<RunningId>, Allocation) {
    let cluster = degraded.cluster;
    let derated = loss.units.map(|LostUnits { supply, count }| {
        (supply, engine.infrastructure().remaining(engine.model(), Facility::Supply(supply as u32), count))
    });
    let nodes = if let Some((supply, remaining)) = derated
        && remaining.has_no_units
    {
        &cluster.plant.supplies[supply].nodes
    } else {
        &loss.nodes
    };
    let mut stopped = state.jobs_on(nodes, 0);
    stopped.extend(
        state
            .jobs_without_data()
            .into_iter()
            .filter(|id| !state.running_job(*id).allocation.placement.meets(nodes)),
    );
    // A planned move to or from the lost nodes is cancelled, which frees the GPUs that were held for it.
    let is_cancelled = |running: &RunningJob| {
        running.allocation.placement.meets(nodes)
            || stopped.iter().any(|&id| state.running_job(id).job == running.job)
    };
    let held =
        state.allocations().filter(|(_, running)| running.is_held && is_cancelled(running)).map(|(id, _)| id);
    for id in held.chain(stopped.iter().copied()) {
        degraded.remove(state.running_job(id));
    }
    let up = nodes.iter().filter(|node| degraded.occupancy.out(node.word()) & node.bit() == 0);
    let outage = Allocation::outage(up, &cluster.topology);
    for (node, gpus) in outage.placement.nodes() {
        let failed = gpus - state.without_jobs().free_on(node);
        if failed > 0 {
            degraded.occupancy.release(&Allocation::failed_gpus(node, failed));
        }
    }
    degraded.occupancy.take(&outage);

    if let Some((supply, remaining)) = derated
        && !remaining.has_no_units
    {
        if let Some(budget) = &mut degraded.occupancy.budget {
            budget.derate(supply, remaining.share);
        }
        // Jobs stop, in eviction order, until the remaining units can carry the rest.
        for id in state.jobs_on(&cluster.plant.supplies[supply].nodes, 1) {
            if degraded
                .occupancy
                .budget
                .as_ref()
                .is_some_and(|budget| budget.accounts[supply].headroom().peak < 0)
            {
                degraded.remove(state.running_job(id));
                stopped.push(id);
            }
        }
    }
    (stopped, outage)
}

/// Takes the free GPUs of the barred nodes, so that they do not count as free when a job's wait reason is worked
/// out. Returns what was taken.
fn withhold(degraded: &mut DegradedCluster<'_>, nodes: &NodeSet) -> Vec<Part> {
    let free = nodes.iter().map(|node| Part {
        word: node.word() as u32,
        mask: node.bit(),
        gpus: degraded.occupancy.free_on(node),
    });
    let parts: Vec<_> = free.collect();
    for &part in &parts {
        degraded.occupancy.change::<true>(part, Default::default());
    }
    parts
}

/// The names of the power, cooling and network domains that both placements touch.
fn shared_domains(cluster: &Cluster, placements: [&Placement; 2]) -> Vec<String> {
    let [from, to] = placements.map(|placement| {
        placement
            .nodes()
            .flat_map(|(node, _)| cluster.facilities_of(node))
            .collect::<std::collections::BTreeSet<_>>()
    });
    let names: indexmap::IndexSet<_> =
        from.intersection(&to).map(|&facility| cluster.facility_name(facility).to_owned()).collect();
    names.into_iter().collect()
}
