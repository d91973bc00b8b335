//! Books every installed GPU-second to one entry. Sums are in parts of a GPU times milliseconds, so they are exact.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::paces::{Losses, Paces};
use super::{GpuHours, Idle, Overhead, Slowed, Stopwatch};
use crate::cluster::{Allocation, PartitionId};
use crate::fit::Reason;
use crate::physics::Drag;
use crate::scheduler::{Review, Scene};
use crate::sim::{Happening, Stop};
use crate::slab::grown;
use crate::units::{Gpus, Time};
use crate::workload::JobId;

/// Nodes that are in the same partitions and reservations. All their free GPUs are idle for one reason.
struct Cell {
    /// By partition.
    is_in: Vec<bool>,
    /// When each of its reservations begins and ends.
    reserved: Vec<(Time, Time)>,
    free: Gpus,
    /// As of the last instant.
    idle: (Gpus, Option<Reason>),
}

pub(super) struct Ledger<'a> {
    scene: &'a Scene,
    warmup: Time,
    stopwatch: Stopwatch,
    installed: Gpus,
    cells: Vec<Cell>,
    /// By node.
    cell_of: Vec<usize>,
    /// As of the last instant, and as of now.
    allocated: [Gpus; 2],
    /// By run, where physics paces it: its job, its start and its GPUs.
    running: Vec<Option<(JobId, Time, Gpus)>>,
    busy: u128,
    slowed: [u128; Drag::ALL.len()],
    application: u128,
    lost: u128,
    no_demand: u128,
    idle: [u128; Reason::ALL.len()],
}

impl<'a> Ledger<'a> {
    pub fn new(scene: &'a Scene, warmup: Time) -> Self {
        let (cells, cell_of) = cells(scene);
        let mut ledger = Self {
            warmup,
            stopwatch: Stopwatch(warmup),
            installed: Gpus::whole(scene.cluster.topology.installed()),
            cells,
            cell_of,
            allocated: [Gpus::ZERO; 2],
            scene,
            running: Vec::new(),
            busy: 0,
            slowed: Default::default(),
            application: 0,
            lost: 0,
            no_demand: 0,
            idle: Default::default(),
        };
        ledger.settle(Time::ZERO, Review::NONE);
        ledger
    }

    fn settle(&mut self, now: Time, review: Review<'_>) {
        let lap = self.stopwatch.lap(now);
        self.busy += lap * u128::from(self.allocated[0].parts());
        self.allocated[0] = self.allocated[1];
        for cell in &mut self.cells {
            let (free, reason) = cell.idle;
            *reason.map_or(&mut self.no_demand, |reason| &mut self.idle[reason as usize]) +=
                lap * u128::from(free.parts());
            let is_reserved = cell.reserved.iter().any(|&(start, end)| (start..end).contains(&now));
            let reason = is_reserved
                .then_some(Reason::Reserved)
                .or_else(|| review.first_reason(|partition| cell.is_in[partition.index()]));
            cell.idle = (cell.free, reason);
        }
    }

    fn change<const TAKE: bool>(&mut self, allocation: &Allocation) {
        let change = |free: &mut Gpus, by| *free = if TAKE { *free - by } else { *free + by };
        self.allocated[1] =
            if TAKE { self.allocated[1] + allocation.charge } else { self.allocated[1] - allocation.charge };
        if let [cell] = &mut self.cells[..] {
            return change(&mut cell.free, allocation.charge);
        }
        for &part in &allocation.placement.parts {
            part.nodes().for_each(|node| {
                change(&mut self.cells[self.cell_of[node.index()]].free, allocation.charge_on(part))
            });
        }
    }

    pub fn allocated(&self) -> Gpus {
        self.allocated[1]
    }

    /// Books a run's time. Only what was not slowed can be lost, or wasted by the application.
    fn close(&mut self, (job, start, gpus): (JobId, Time, Gpus), losses: Losses, now: Time, is_lost: bool) {
        let mut left = Stopwatch(self.warmup.max(start)).lap(now) * u128::from(gpus.parts());
        for (slowed, millis) in
            self.slowed.iter_mut().zip(losses.measured).filter(|(_, millis)| *millis > 0.0)
        {
            let part = ((millis * gpus.parts() as f64) as u128).min(left);
            (*slowed, left) = (*slowed + part, left - part);
        }
        let efficiency =
            self.scene.cluster.profiles[self.scene.profile(self.scene.workload.job(job))].efficiency;
        if is_lost {
            self.lost += left;
        } else if efficiency < 1.0 {
            self.application += ((left as f64 * (1.0 - efficiency)) as u128).min(left);
        }
    }

    #[inline(always)]
    pub fn see(&mut self, now: Time, happening: &Happening<'_>, paces: &Paces<'_>) {
        match *happening {
            Happening::Started { id, run, physics, .. } => {
                self.change::<true>(&run.allocation);
                if physics.is_some() {
                    *grown(&mut self.running, id.index()) = Some((run.job, now, run.allocation.charge));
                }
            }
            Happening::Stopped { id, run, stop } => {
                self.change::<false>(&run.allocation);
                if self.running.get_mut(id.index()).and_then(Option::take).is_some() || stop == Stop::Evicted
                {
                    self.close(
                        (run.job, run.start, run.allocation.charge),
                        paces.losses(id.index(), now),
                        now,
                        stop == Stop::Evicted,
                    );
                }
            }
            Happening::Settled { review, .. } => self.settle(now, review),
            _ => {}
        }
    }

    pub fn finish(mut self, end: Time, paces: &Paces<'_>) -> GpuHours {
        self.settle(end, Review::NONE);
        for (id, run) in std::mem::take(&mut self.running).into_iter().enumerate() {
            run.into_iter().for_each(|run| self.close(run, paces.losses(id, end), end, false));
        }
        let one = u128::from(Gpus::ONE.parts());
        let hours =
            |sum: u128| ((sum / one) as f64 + (sum % one) as f64 / one as f64) / Time::HOUR.millis() as f64;
        let [power, cooling, network, storage, sharing] = self.slowed.map(hours);
        GpuHours {
            installed: hours(u128::from(self.installed.parts()) * Stopwatch(self.warmup).lap(end)),
            productive: hours(self.busy - self.slowed.iter().sum::<u128>() - self.lost - self.application),
            application: hours(self.application),
            slowed: Slowed { power, cooling, network, storage, sharing },
            overhead: Overhead { lost: hours(self.lost), ..Overhead::default() },
            idle: Idle {
                no_demand: hours(self.no_demand),
                by_reason: Reason::ALL.into_iter().zip(self.idle.map(hours)).collect(),
            },
            ..GpuHours::default()
        }
    }
}

/// Each set splits every cell that it cuts through.
fn cells(scene: &Scene) -> (Vec<Cell>, Vec<usize>) {
    let (cluster, reservations) = (&scene.cluster, &scene.rules.reservations.all);
    let partitions =
        || (0..cluster.partitions.len()).map(|index| &**cluster.partitions.nodes(PartitionId::new(index)));
    let (mut labels, mut next) = (vec![0; cluster.nodes.len()], 1);
    for set in partitions().skip(1).chain(reservations.iter().map(|reservation| &reservation.nodes)) {
        let mut renamed = FxHashMap::default();
        for node in set.iter() {
            let fresh = next + renamed.len();
            labels[node.index()] = *renamed.entry(labels[node.index()]).or_insert(fresh);
        }
        next += renamed.len();
    }
    let mut cells: IndexMap<usize, Cell, rustc_hash::FxBuildHasher> = IndexMap::default();
    for node in cluster.nodes.all() {
        let entry = cells.entry(labels[node.index()]);
        labels[node.index()] = entry.index();
        let cell = entry.or_insert_with(|| Cell {
            is_in: partitions().map(|set| set.contains(node)).collect(),
            reserved: reservations
                .iter()
                .filter(|it| it.nodes.contains(node))
                .map(|it| (it.start, it.end))
                .collect(),
            free: Gpus::ZERO,
            idle: (Gpus::ZERO, None),
        });
        cell.free += Gpus::whole(cluster.topology.gpus(node));
    }
    (cells.into_values().collect(), labels)
}
