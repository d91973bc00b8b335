//! Each start, with how its power and cooling domains stood at that moment.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::cluster::{Occupancy, Part, Placement};
use crate::physics::Physics;
use crate::rules::Place;
use crate::scenario::Relocation;
use crate::scheduler::Run;
use crate::sim::Eviction;
use crate::units::Time;
use crate::workload::JobId;

/// A figure of the domain, of those that a job has GPUs in, in which it is worst.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub supply: usize,
    pub value: f64,
}

/// Headrooms are in watts, with this job and all others at their highest load.
#[derive(Clone, Copy, Default)]
pub(crate) struct Readings {
    pub power_headroom: Option<Reading>,
    pub temperature: Option<Reading>,
    pub cooling_headroom: Option<Reading>,
}

/// Why a job starts again.
#[derive(Clone, Copy)]
pub(crate) enum Cause {
    Moved(Relocation),
    Evicted(Eviction),
}

pub(crate) struct Ousting {
    pub time: Time,
    pub cause: Eviction,
    pub place: Option<Place>,
    /// When it had last started or saved.
    pub since: Time,
}

impl Cause {
    pub fn kind(self) -> &'static str {
        if matches!(self, Self::Moved(_) | Self::Evicted(Eviction::Maintenance)) {
            "planned"
        } else {
            "emergency"
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Moved(Relocation::Throttled) => "throttled",
            Self::Moved(Relocation::Defragment) => "defragment",
            Self::Evicted(eviction) => eviction.name(),
        }
    }
}

pub(crate) struct Start {
    pub job: JobId,
    pub time: Time,
    parts: Range<usize>,
    pub readings: Option<Box<Readings>>,
    pub cause: Option<Cause>,
}

/// In the order in which they happened.
#[derive(Default)]
pub(crate) struct Starts {
    pub all: Vec<Start>,
    parts: Vec<Part>,
    /// They are kept only for a single job.
    pub evictions: Vec<Ousting>,
    /// Why each job that waits to start again was evicted.
    pub(super) evicted: FxHashMap<JobId, Eviction>,
}

impl Starts {
    pub fn placement(&self, start: &Start) -> Placement {
        self.parts[start.parts.clone()].into()
    }

    pub(super) fn add(
        &mut self,
        run: &Run,
        moved: Option<Relocation>,
        occupancy: &Occupancy,
        physics: Option<&Physics<'_>>,
    ) {
        let readings = occupancy.budget.as_deref().map(|budget| {
            let mut readings = Readings::default();
            let keep = |worst: &mut Option<Reading>, supply, value: f64, sign: f64| {
                if worst.is_none_or(|worst| sign * value < sign * worst.value) {
                    *worst = Some(Reading { supply, value });
                }
            };
            for (index, _) in budget.plant.draws(&run.allocation) {
                let supply = &budget.plant.supplies[index];
                let headroom = supply.counted(budget.accounts[index].headroom()[0] as f64 / 1e6);
                match physics.and_then(|physics| physics.temperature(index, run.start)) {
                    None => keep(&mut readings.power_headroom, index, headroom, 1.0),
                    Some(temperature) => {
                        keep(&mut readings.cooling_headroom, index, headroom, 1.0);
                        keep(&mut readings.temperature, index, temperature, -1.0);
                    }
                }
            }
            Box::new(readings)
        });
        let cause = moved.map(Cause::Moved).or_else(|| self.evicted.remove(&run.job).map(Cause::Evicted));
        let first = self.parts.len();
        self.parts.extend_from_slice(&run.allocation.placement.parts);
        self.all.push(Start {
            job: run.job,
            time: run.start,
            parts: first..self.parts.len(),
            readings,
            cause,
        });
    }

    /// A start that is taken back within its own instant was none.
    pub(super) fn take_back(&mut self, job: JobId) {
        self.all
            .iter()
            .rposition(|start| start.job == job)
            .into_iter()
            .for_each(|index| drop(self.all.remove(index)));
    }
}
