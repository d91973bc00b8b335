//! The running jobs and what they leave free, with counters that tell a cached answer when it is stale.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::{Scene, Supplement};
use crate::cluster::{Allocation, Occupancy, Part};
use crate::rules::{Reservations, Usage};
use crate::slab::Slab;
use crate::units::{Gpus, Time};
use crate::workload::{JobId, TenantId};

/// How many freed parts are remembered. Beyond this, asking afresh is cheaper than going through them.
const RECENT: usize = 32;

/// Stands for a job while it runs. These are small numbers, and are used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RunId(pub(super) u32);

impl RunId {
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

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
    /// Whether it only holds GPUs: for a job that is about to move to them, or that waits to replace others.
    pub is_held: bool,
}

/// Lowest priority, latest start, last in the input.
type EvictionKey = (i32, Reverse<Time>, Reverse<u32>, RunId);

#[derive(Clone)]
pub(crate) struct Floor<'a> {
    pub scene: &'a Scene,
    pub occupancy: Occupancy,
    /// The cluster as it is now, but with no job on it.
    pub(super) vacant: Cow<'a, Occupancy>,
    /// The same, with the nodes that are only in maintenance.
    pub(super) sound: Cow<'a, Occupancy>,
    pub installed: Gpus,
    /// With the windows of maintenance that have been announced.
    pub reservations: Reservations,
    /// The nodes that are known to come back into service, in order of when.
    pub returns: Vec<(Time, Allocation)>,
    pub supplements: BTreeMap<JobId, Supplement>,
    /// The jobs that a contract covers, until they end, each with when it last began to wait on its own terms.
    pub covered: FxHashMap<JobId, Time>,
    pub(super) cut_stores: Vec<usize>,
    /// In the whole cluster.
    pub(super) free: Gpus,
    usage: Usage,
    runs: Slab<Run>,
    /// By run: whether it holds its GPUs.
    is_present: Vec<bool>,
    /// Kept only with preemption.
    by_eviction: BTreeSet<EvictionKey>,
    /// How many jobs have started or been thought away, and how often admission has changed its mind.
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
            vacant: Cow::Borrowed(&scene.empty),
            sound: Cow::Borrowed(&scene.empty),
            installed: scene.empty.amount_total(),
            reservations: scene.rules.reservations.clone(),
            returns: Vec::new(),
            supplements: BTreeMap::new(),
            covered: FxHashMap::default(),
            cut_stores: Vec::new(),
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
        if !self.run(id).is_held {
            self.expose(id);
        }
        id
    }

    /// Lets it be preempted.
    #[inline]
    pub fn expose(&mut self, id: RunId) {
        if self.scene.discipline.preempts {
            self.by_eviction.insert(self.eviction_key(id));
        }
    }

    /// Gives a run this, which includes what it had. Returns that.
    pub fn resize(&mut self, id: RunId, allocation: Allocation) -> Allocation {
        self.set_present::<false>(id);
        let before = std::mem::replace(&mut self.runs[id.0].allocation, allocation);
        self.set_present::<true>(id);
        self.taken += 1;
        before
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

    pub fn derate(&mut self, supply: usize, to: f64) {
        for occupancy in [&mut self.occupancy, self.vacant.to_mut(), self.sound.to_mut()] {
            occupancy.budget.iter_mut().for_each(|budget| budget.derate(supply, to));
        }
        self.taken += 1;
    }

    pub fn set_warm(&mut self, supply: usize, is_warm: bool) {
        self.occupancy.budget.iter_mut().for_each(|budget| budget.accounts[supply].is_warm = is_warm);
        self.taken += 1;
    }

    /// Whether it could not carry its jobs even at the lowest cap.
    pub fn is_overloaded(&self, supply: usize) -> bool {
        self.occupancy.budget.as_ref().is_some_and(|budget| budget.accounts[supply].headroom()[1] < 0)
    }

    /// What is running, without what is only held.
    pub fn running_jobs(&self) -> impl Iterator<Item = (RunId, &Run)> {
        self.running().filter(|(_, run)| !run.is_held)
    }

    pub fn in_order_of_eviction(&self, is_wanted: impl Fn(&Run) -> bool) -> Vec<RunId> {
        let mut runs: Vec<_> =
            self.running_jobs().filter(|(_, run)| is_wanted(run)).map(|(id, _)| id).collect();
        runs.sort_by_key(|&id| self.eviction_key(id));
        runs
    }

    pub fn is_running(&self, id: RunId) -> bool {
        self.is_present[id.index()] && !self.run(id).is_held
    }

    /// The scheduler has to reconsider after this.
    pub fn expect_end(&mut self, id: RunId, time: Time) {
        self.runs[id.0].expected_end = time;
    }

    /// Puts every cached answer out of date.
    pub(super) fn shake(&mut self) {
        (self.taken, self.freed) = (self.taken + 1, self.freed + 1);
        self.recently_freed.clear();
    }

    pub fn run(&self, id: RunId) -> &Run {
        &self.runs[id.0]
    }

    pub fn running(&self) -> impl Iterator<Item = (RunId, &Run)> {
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

    pub fn usage(&self) -> &Usage {
        &self.usage
    }

    pub fn headroom(&self, tenant: TenantId) -> Gpus {
        self.usage.headroom(&self.scene.rules.tenants, tenant)
    }

    /// Whether a run could move there whatever its tenant starts meanwhile. A share counts as more on some nodes.
    pub fn keeps_quota(&self, id: RunId, destination: &Allocation) -> bool {
        let run = self.run(id);
        destination.charge <= run.allocation.charge || self.scene.rules.tenants.account(run.tenant).is_none()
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
