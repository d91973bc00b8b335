//! Books every installed GPU-second to one entry. Sums are in parts of a GPU times milliseconds, so they are exact.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::{GpuHours, Idle, Overhead, Slowed, Stopwatch};
use crate::cluster::{Allocation, PartitionId};
use crate::fit::Reason;
use crate::scheduler::{Review, Run, Scene};
use crate::sim::{Happening, Observer, Stop};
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

/// A running job that has been slowed at some time.
struct Drag {
    stopwatch: Stopwatch,
    /// The part of its GPUs that is lost at its present pace.
    rate: u128,
    total: u128,
}

pub(super) struct Ledger {
    warmup: Time,
    stopwatch: Stopwatch,
    installed: Gpus,
    cells: Vec<Cell>,
    /// By node.
    cell_of: Vec<usize>,
    /// As of the last instant, and as of now.
    allocated: [Gpus; 2],
    drags: FxHashMap<JobId, Drag>,
    busy: u128,
    slowed: u128,
    lost: u128,
    no_demand: u128,
    idle: [u128; Reason::ALL.len()],
}

impl Ledger {
    pub fn new(scene: &Scene, warmup: Time) -> Self {
        let (cells, cell_of) = cells(scene);
        let mut ledger = Self {
            warmup,
            stopwatch: Stopwatch(warmup),
            installed: Gpus::whole(scene.cluster.topology.installed()),
            cells,
            cell_of,
            allocated: [Gpus::ZERO; 2],
            drags: FxHashMap::default(),
            busy: 0,
            slowed: 0,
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

    fn pace(&mut self, run: &Run, step: f64, now: Time) {
        let drag = self.drags.entry(run.job).or_insert(Drag {
            stopwatch: Stopwatch(self.warmup.max(now)),
            rate: 0,
            total: 0,
        });
        drag.total += drag.stopwatch.lap(now) * drag.rate;
        drag.rate = (run.allocation.charge.parts() as f64 * (1.0 - 1.0 / step)) as u128;
    }

    /// Of an evicted job's time, only what was not already booked as slowed is lost.
    fn stop(&mut self, run: &Run, stop: Stop, now: Time) {
        let drag = if self.drags.is_empty() { None } else { self.drags.remove(&run.job) };
        let slowed = drag.map_or(0, |drag| drag.close(now));
        self.slowed += slowed;
        if stop == Stop::Evicted {
            self.lost += Stopwatch(self.warmup.max(run.start)).lap(now)
                * u128::from(run.allocation.charge.parts())
                - slowed;
        }
    }

    pub fn finish(mut self, end: Time) -> GpuHours {
        self.settle(end, Review::NONE);
        let slowed = self.slowed + self.drags.into_values().map(|drag| drag.close(end)).sum::<u128>();
        let one = u128::from(Gpus::ONE.parts());
        let hours =
            |sum: u128| ((sum / one) as f64 + (sum % one) as f64 / one as f64) / Time::HOUR.millis() as f64;
        GpuHours {
            installed: hours(u128::from(self.installed.parts()) * Stopwatch(self.warmup).lap(end)),
            productive: hours(self.busy - slowed - self.lost),
            slowed: Slowed { sharing: hours(slowed), ..Slowed::default() },
            overhead: Overhead { lost: hours(self.lost), ..Overhead::default() },
            idle: Idle {
                no_demand: hours(self.no_demand),
                by_reason: Reason::ALL.into_iter().zip(self.idle.map(hours)).collect(),
            },
            ..GpuHours::default()
        }
    }
}

impl Drag {
    fn close(mut self, now: Time) -> u128 {
        self.total + self.stopwatch.lap(now) * self.rate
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

impl Observer for Ledger {
    #[inline(always)]
    fn see(&mut self, now: Time, happening: &Happening<'_>) {
        match *happening {
            Happening::Started { run, .. } => self.change::<true>(&run.allocation),
            Happening::Paced { run, step } => self.pace(run, step, now),
            Happening::Stopped { run, stop } => {
                self.change::<false>(&run.allocation);
                self.stop(run, stop, now);
            }
            Happening::Settled { review, .. } => self.settle(now, review),
            _ => {}
        }
    }
}
