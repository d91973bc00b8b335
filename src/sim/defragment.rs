//! Finds few GPUs to move, so that a job that waits on topology has room.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::cluster::{Allocation, Fence, NodeId, Placement};
use crate::fit::{Fit, Need, NeedId, Stages};
use crate::scheduler::{Floor, RunId};
use crate::units::{Gpus, Time};
use crate::workload::JobId;

/// So many of the cheapest places for the job are tried, and so often again without the jobs that had nowhere to go.
const PLACES: usize = 8;
const ROUNDS: usize = 8;

type Moves = Vec<(RunId, Allocation)>;

/// A run, with how long it would take to save.
#[derive(Clone, Copy)]
pub(super) struct Movable {
    pub id: RunId,
    pub save: Time,
}

struct Head<'a> {
    need: &'a Need,
    fence: Option<Fence>,
}

pub(super) fn plan(
    floor: &mut Floor<'_>,
    (job, need): (JobId, NeedId),
    mut movable: Vec<Movable>,
    now: Time,
) -> Option<Moves> {
    let (job, need) = (floor.scene.workload.job(job), &floor.scene.needs[need]);
    let head = Head { need, fence: floor.fence(need, job.tenant, now, job.time_limit()) };
    for _ in 0..ROUNDS {
        let (mut plans, mut stuck) = (Vec::new(), Vec::new());
        for placement in head.places(floor, &movable) {
            match head
                .victims(floor, &movable, &placement)
                .map(|victims| rehouse(floor, victims, &placement, now))
            {
                Some(Ok(moves)) => plans.push(moves),
                Some(Err(victim)) => stuck.push(victim),
                None => {}
            }
        }
        if !plans.is_empty() || stuck.is_empty() {
            return plans.into_iter().min_by_key(|moves| moves.iter().map(|(_, to)| to.charge).sum::<Gpus>());
        }
        movable.retain(|it| !stuck.contains(&it.id));
    }
    None
}

impl Head<'_> {
    /// Where it could go if the movable jobs were gone, cheapest first.
    fn places(&self, floor: &Floor<'_>, movable: &[Movable]) -> Vec<Placement> {
        let (mut bare, mut costs) = (floor.occupancy.clone(), FxHashMap::<NodeId, Gpus>::default());
        for allocation in movable.iter().map(|it| &floor.run(it.id).allocation) {
            bare.release(allocation);
            allocation
                .placement
                .nodes()
                .for_each(|(node, _)| *costs.entry(node).or_default() += allocation.charge);
        }
        let cost = |node, gpus: f64| {
            costs
                .get(&node)
                .filter(|_| floor.occupancy.amount_on(node).number() < gpus)
                .copied()
                .unwrap_or_default()
        };
        let fit = Fit::new(&bare, self.need).fenced(self.fence.as_ref());
        let mut places: Vec<_> = fit
            .rooms(fit.level())
            .map(|room| room.fill_by_key(|node| cost(node, room.pod_gpus(node))))
            .collect();
        places.sort_by_cached_key(|place| {
            place.nodes().map(|(node, gpus)| cost(node, gpus.into())).sum::<Gpus>()
        });
        places.truncate(PLACES);
        places
    }

    /// The jobs that must leave for it to start there, largest first.
    fn victims(&self, floor: &Floor<'_>, movable: &[Movable], placement: &Placement) -> Option<Vec<Movable>> {
        let (nodes, mut trial) = (placement.node_set(), floor.occupancy.clone());
        let mut victims: Vec<_> = movable
            .iter()
            .copied()
            .filter(|it| floor.run(it.id).allocation.placement.meets(&nodes))
            .collect();
        victims
            .sort_by_key(|&Movable { id, .. }| (Reverse(floor.run(id).allocation.charge), floor.run(id).job));
        victims.iter().for_each(|it| trial.release(&floor.run(it.id).allocation));
        let starts = |occupancy: &_| {
            let fit = Fit::new(occupancy, self.need).fenced(self.fence.as_ref());
            fit.check(placement.clone(), 0).is_ok_and(|allocation| fit.admits(Stages::ALL, &allocation))
        };
        starts(&trial).then_some(())?;
        victims.retain(|&Movable { id, .. }| {
            trial.take(&floor.run(id).allocation);
            let is_needed = !starts(&trial);
            if is_needed {
                trial.release(&floor.run(id).allocation);
            }
            is_needed
        });
        Some(victims).filter(|victims| !victims.is_empty())
    }
}

/// A destination for each, off the nodes that they make room on; or else the first that has none.
fn rehouse(
    floor: &mut Floor<'_>,
    victims: Vec<Movable>,
    cleared: &Placement,
    now: Time,
) -> Result<Moves, RunId> {
    let mut trial = floor.occupancy.clone();
    let moves = victims.into_iter().map(|Movable { id, save }| {
        let job = floor.scene.workload.job(floor.run(id).job);
        let need = &floor.scene.needs[floor.need_of_run(floor.run(id), now)];
        let mut fence = floor.fence(need, job.tenant, now, save + job.time_limit()).unwrap_or_default();
        cleared.parts.iter().for_each(|part| fence.bar(part.word as usize, part.mask));
        let destination = Fit::new(&trial, need)
            .fenced(Some(&fence))
            .packed(Stages::SUSTAINED, floor.next_serial())
            .filter(|destination| floor.keeps_quota(id, destination))
            .ok_or(id)?;
        trial.take(&destination);
        Ok((id, destination))
    });
    moves.collect()
}
