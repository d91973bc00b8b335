//! The running jobs and what they leave free, with counters that tell a cached answer when it is stale.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Scene;
use crate::cluster::{Allocation, Occupancy, Part};
use crate::rules::Usage;
use crate::slab::Slab;
use crate::units::{Gpus, Time};
use crate::workload::{JobId, TenantId};

/// How many freed parts are remembered. Beyond this, asking afresh is cheaper than going through them.
const RECENT: usize = 32;

/// Stands for a job while it runs. These are small numbers, and are used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RunId(pub(super) u32);

impl RunId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone)]
pub(crate) struct Run {
    pub job: JobId,
    pub tenant: TenantId,
    pub allocation: Allocation,
    pub start: Time,
    /// When its time limit is up.
    pub expected_end: Time,
}

/// Lowest priority, latest start, last in the input.
type EvictionKey = (i32, Reverse<Time>, Reverse<u32>, RunId);

#[derive(Clone)]
pub(crate) struct Floor<'a> {
    pub scene: &'a Scene,
    pub occupancy: Occupancy,
    /// In the whole cluster.
    pub(super) free: Gpus,
    usage: Usage,
    runs: Slab<Run>,
    /// By run: whether it holds its GPUs.
    is_present: Vec<bool>,
    /// Kept only with preemption.
    by_eviction: BTreeSet<EvictionKey>,
    /// How many jobs have started, or been thought away.
    pub(super) taken: u64,
    /// How many parts of placements have been freed.
    pub(super) freed: u64,
    recently_freed: Vec<Part>,
    serial: u64,
}

impl<'a> Floor<'a> {
    pub fn new(scene: &'a Scene) -> Self {
        Self {
            scene,
            occupancy: scene.empty.clone(),
            free: scene.empty.amount_total(),
            usage: Usage::new(&scene.rules.tenants),
            runs: Slab::default(),
            is_present: Vec::new(),
            by_eviction: BTreeSet::new(),
            taken: 0,
            freed: 0,
            recently_freed: Vec::new(),
            serial: 0,
        }
    }

    pub fn start(&mut self, run: Run) -> RunId {
        let id = RunId(self.runs.insert(run));
        if id.index() == self.is_present.len() {
            self.is_present.push(false);
        }
        self.set_present::<true>(id);
        self.taken += 1;
        if self.scene.discipline.preempts {
            self.by_eviction.insert(self.eviction_key(id));
        }
        id
    }

    /// The run stays readable until the next start.
    pub fn end(&mut self, id: RunId) {
        self.set_present::<false>(id);
        if self.scene.discipline.preempts {
            self.by_eviction.remove(&self.eviction_key(id));
        }
        if self.recently_freed.len() > RECENT {
            self.recently_freed.clear();
        }
        let parts = &self.runs[id.0].allocation.placement.parts;
        parts.iter().for_each(|&part| self.recently_freed.push(part));
        self.freed += parts.len() as u64;
        self.runs.vacate(id.0);
    }

    /// Takes or gives back a run's GPUs, and tells no cache. Preemption tries things out with it.
    pub(super) fn set_present<const TAKE: bool>(&mut self, id: RunId) {
        let run = &self.runs[id.0];
        self.occupancy.apply::<TAKE>(&run.allocation);
        self.usage.change::<TAKE>(&self.scene.rules.tenants, run.tenant, run.allocation.charge);
        self.is_present[id.index()] = TAKE;
        self.free = self.occupancy.amount_total();
    }

    pub fn run(&self, id: RunId) -> &Run {
        &self.runs[id.0]
    }

    pub(super) fn running(&self) -> impl Iterator<Item = (RunId, &Run)> {
        (0..)
            .zip(&self.is_present)
            .filter(|(_, is_present)| **is_present)
            .map(|(id, _)| (RunId(id), &self.runs[id]))
    }

    /// Each with its priority.
    pub(super) fn in_eviction_order(&self) -> impl Iterator<Item = (RunId, i32)> {
        self.by_eviction.iter().map(|&(priority, .., id)| (id, priority))
    }

    fn eviction_key(&self, id: RunId) -> EvictionKey {
        let job = self.scene.workload.job(self.run(id).job);
        (job.priority, Reverse(self.run(id).start), Reverse(job.position), id)
    }

    pub(super) fn usage(&self) -> &Usage {
        &self.usage
    }

    pub fn headroom(&self, tenant: TenantId) -> Gpus {
        self.usage.headroom(&self.scene.rules.tenants, tenant)
    }

    /// An id for a GPU that is about to be shared.
    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// What has been freed since `freed` had this value, unless that is too long ago.
    pub(super) fn freed_since(&self, freed: u64) -> Option<&[Part]> {
        let first = self.recently_freed.len().checked_sub((self.freed - freed) as usize)?;
        Some(&self.recently_freed[first..])
    }
}
