//! The failure of a single GPU, and the fault of a job: which running jobs each of them stops.

use super::Jobs;
use crate::base::random::Stream;
use crate::base::units::Time;
use crate::cluster::{NodeId, NodeSet, Sharing};
use crate::rules::Place;
use crate::sim::agenda::Task;
use crate::sim::events::{Eviction, Observer};
use crate::sim::listeners::Listeners;
use crate::state::RunningId;

/// Draws when each random process of faults will strike a job that has just started.
#[cold]
pub(super) fn schedule_faults(jobs: &mut Jobs, id: RunningId, now: Time) {
    let (model, Some(serial)) = (&jobs.state.model, jobs.state.serial(id)) else { return };
    let job = model.workload.id(model.workload.job(jobs.state.running_job(id).job));
    for &(table, mtbf) in &model.rules.calendar.job_hazards {
        let name = ["failures", &model.rules.calendar.names[table as usize], job, &now.exact()];
        let up = mtbf.millis() as f64 * Stream::new(model.rules.seed, &name).exponential();
        if let Ok(up) = Time::rounded_up(up.max(1.0))
            && now + up <= Time::LIMIT
        {
            jobs.agenda.schedule(now + up, Task::Fault { id, serial, table });
        }
    }
}

/// The running jobs that have a share of one open GPU, in order of id.
fn sharers(jobs: &Jobs, node: NodeId, gpu: u64) -> Vec<RunningId> {
    let is_there =
        |id: &RunningId| jobs.state.running_job(*id).allocation.slice.is_some_and(|it| it.gpu == gpu);
    jobs.state.jobs_on(&NodeSet::from_iter([node]), 0).into_iter().filter(is_there).collect()
}

/// Stops a job that has crashed, and with it all that share its GPU, unless MIG keeps them apart.
pub(in crate::sim) fn crash(
    jobs: &mut Jobs,
    id: RunningId,
    place: Place,
    listeners: &mut Listeners<'_, impl Observer>,
) {
    let (allocation, cluster) = (&jobs.state.running_job(id).allocation, &listeners.model.cluster);
    let shared = allocation.slice.zip(allocation.placement.nodes().next()).filter(|(_, (node, _))| {
        !matches!(cluster.nodes.groups[cluster.topology.group(*node)].sharing, Sharing::Mig { .. })
    });
    for id in shared.map_or(vec![id], |(slice, (node, _))| sharers(jobs, node, slice.gpu)) {
        let job = jobs.evict(id, listeners).job;
        jobs.requeue(job, Eviction::Failure, Some(place), listeners);
    }
}

/// Evicts whatever has the GPU of some `rank` among a node's working ones. A run does not tell a node's GPUs apart,
/// so they are counted with those of whole-GPU jobs first, then the shared ones, and last the free ones.
pub(in crate::sim) fn lose_gpu(
    jobs: &mut Jobs,
    node: NodeId,
    rank: u32,
    place: Place,
    listeners: &mut Listeners<'_, impl Observer>,
) {
    let nodes = NodeSet::from_iter([node]);
    let whole = jobs.state.allocations().filter(|(_, running)| running.allocation.slice.is_none());
    let holders = whole
        .flat_map(|(id, running)| {
            let parts = running.allocation.placement.parts.iter();
            let own = parts.filter(|part| part.word as usize == node.word() && part.mask & node.bit() != 0);
            std::iter::repeat_n((id, running.is_held), own.map(|part| part.gpus as usize).sum())
        })
        .collect::<Vec<_>>();
    let open = (rank as usize)
        .checked_sub(holders.len())
        .and_then(|it| jobs.state.occupancy().open_on(node).get(it));
    match (open.map(|gpu| gpu.id), holders.get(rank as usize).copied()) {
        (Some(gpu), _) => {
            jobs.release_held(&nodes, listeners);
            jobs.evict_for_outage(sharers(jobs, node, gpu), &nodes, Eviction::Failure, place, listeners)
        }
        (_, Some((_, true))) => jobs.release_held(&nodes, listeners),
        (_, Some((id, false))) => {
            jobs.evict_for_outage(vec![id], &nodes, Eviction::Failure, place, listeners)
        }
        (None, None) => {}
    }
}
