//! What changes in a run: the running and the waiting jobs, what they leave free, and the reservations.
//!
//! Only `sim` changes the state for good. A scheduler gets a `Transaction`, whose changes undo themselves.

mod outages;
mod progress;
mod requests;
mod reserved_shapes;
mod transaction;
mod wait_reasons;
mod waiting;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use progress::EarlierRuns;
pub use progress::Progress;
pub(crate) use requests::ResizeRequest;
use rustc_hash::FxHashMap;
use slab::Slab;
pub(crate) use transaction::{Savepoint, Transaction};
pub(crate) use wait_reasons::{QueueHead, WaitChange, WaitGroup, WaitTable};
pub(crate) use waiting::{QueueSlot, WaitingJobs};

use crate::base::growing::grown;
use crate::base::index::index_type;
use crate::base::units::{Gpus, Time};
use crate::cluster::{Allocation, Occupancy, Part, Restrictions};
use crate::fit::{Fit, Need, Reason};
use crate::model::Model;
use crate::rules::{Reservations, Usage};
use crate::workload::{JobId, TenantId};

/// How many freed parts are remembered. Beyond this, asking `Fit` afresh is cheaper than going through them.
const RECENTLY_FREED: usize = 32;

index_type! {
    /// Stands for a job while it holds GPUs. These are small numbers, which are used again.
    pub(crate) struct RunningId;
}

/// A job that holds GPUs.
#[derive(Clone)]
pub(crate) struct RunningJob {
    pub job: JobId,
    /// The tenant whose quota the allocation counts against.
    pub tenant: TenantId,
    pub allocation: Allocation,
    pub start: Time,
    /// When the job's time limit is up.
    pub expected_end: Time,
    /// Whether the GPUs stand idle: the job is about to move to them, or holds them while it waits for spares.
    pub is_held: bool,
}

#[derive(Clone)]
struct RunningEntry {
    running: RunningJob,
    /// Tells this entry from the others that have had its id.
    serial: u32,
    /// Whether a transaction is looking at the cluster without this job.
    is_lifted: bool,
    /// The GPU-milliseconds to add to those of its present size, since the job has been resized.
    resize_correction: f64,
}

/// Jobs are evicted in this order: the lowest priority, then the latest start, then the last in the input.
type EvictionKey = (i32, Reverse<Time>, Reverse<u32>, RunningId);

/// Counts the changes to a state. An answer that was cached at one version holds for as long as that version does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Version {
    /// Goes up whenever a request that fitted may have ceased to.
    pub taken: u64,
    /// Goes up by one for each part of a placement that is freed.
    pub freed: u64,
}

/// The cluster at one moment of a run.
#[derive(Clone)]
pub(crate) struct ClusterState {
    pub model: Arc<Model>,
    pub waiting: WaitingJobs,
    /// The GPUs that are installed now.
    pub installed: Gpus,
    /// The reservations, and the windows of maintenance that have been announced.
    pub reservations: Reservations,
    /// The nodes that are known to come back into service, in order of when.
    pub returning_nodes: Vec<(Time, Allocation)>,
    pub resize_requests: BTreeMap<JobId, ResizeRequest>,
    /// The jobs that a contract covers, each with the time at which it last began to wait on its own terms.
    pub covered: FxHashMap<JobId, Time>,
    /// The jobs that have had to stop, and have not ended.
    pub earlier_runs: FxHashMap<JobId, EarlierRuns>,
    occupancy: Occupancy,
    /// The cluster with its nodes in their present condition, but with no job on it.
    without_jobs: Arc<Occupancy>,
    /// Like `without_jobs`, but with the nodes in maintenance back in service.
    after_maintenance: Arc<Occupancy>,
    /// The stores that are out of service.
    lost_stores: Vec<usize>,
    /// The free GPUs of the whole cluster.
    free: Gpus,
    usage: Usage,
    running: Slab<RunningEntry>,
    /// Indexed by job: the id that it last had. It may be stale.
    running_ids: Vec<u32>,
    /// The jobs that may be preempted. It is kept only if the scenario has preemption.
    by_eviction_order: BTreeSet<EvictionKey>,
    version: Version,
    recently_freed: Vec<Part>,
    last_serial: u32,
    last_shared_gpu_id: u64,
    /// Empty, except during a transaction.
    undo_log: Vec<transaction::Change>,
}

impl ClusterState {
    pub fn new(model: Arc<Model>) -> Self {
        Self {
            waiting: WaitingJobs::default(),
            installed: model.empty.total_free_gpus(),
            reservations: model.rules.reservations.clone(),
            returning_nodes: Vec::new(),
            resize_requests: BTreeMap::new(),
            covered: FxHashMap::default(),
            earlier_runs: FxHashMap::default(),
            occupancy: Occupancy::clone(&model.empty),
            without_jobs: model.empty.clone(),
            after_maintenance: model.empty.clone(),
            lost_stores: Vec::new(),
            free: model.empty.total_free_gpus(),
            usage: Usage::new(&model.rules.tenants),
            running: Slab::new(),
            running_ids: Vec::new(),
            by_eviction_order: BTreeSet::new(),
            version: Version::default(),
            recently_freed: Vec::new(),
            last_serial: 0,
            last_shared_gpu_id: 0,
            undo_log: Vec::new(),
            model,
        }
    }

    pub fn occupancy(&self) -> &Occupancy {
        &self.occupancy
    }

    /// The free GPUs of the whole cluster.
    pub fn free(&self) -> Gpus {
        self.free
    }

    /// What each tenant holds.
    pub fn usage(&self) -> &Usage {
        &self.usage
    }

    /// How many more GPUs a tenant may take before it is over its quota.
    pub fn headroom(&self, tenant: TenantId) -> Gpus {
        self.usage.headroom(&self.model.rules.tenants, tenant)
    }

    /// Why a request of this tenant could not start now. It asks no cache.
    pub fn refusal(
        &self,
        need: &Need,
        tenant: TenantId,
        restrictions: Option<&Restrictions>,
    ) -> Option<Reason> {
        if need.most() > self.headroom(tenant) {
            return Some(Reason::Quota);
        }
        let reason = Fit::new(&self.occupancy, need).restricted(restrictions).refusal()?;
        Some(self.outage_for(need).unwrap_or(reason))
    }

    /// Gives a job its GPUs. GPUs that are only held cannot be preempted until `make_preemptible` is called.
    pub fn start(&mut self, running: RunningJob) -> RunningId {
        let is_held = running.is_held;
        self.last_serial = self.last_serial.wrapping_add(1);
        let entry =
            RunningEntry { running, serial: self.last_serial, is_lifted: true, resize_correction: 0.0 };
        let id = RunningId::new(self.running.insert(entry));
        self.set_present::<true>(id);
        self.version.taken += 1;
        if !is_held {
            self.make_preemptible(id);
        }
        id
    }

    /// Lets a scheduler find these GPUs by their job, and preempt them.
    #[inline(always)]
    pub fn make_preemptible(&mut self, id: RunningId) {
        let job = self.running_job(id).job;
        *grown(&mut self.running_ids, job.index()) = id.index() as u32;
        if self.model.config.preempts {
            self.by_eviction_order.insert(self.eviction_key(id));
        }
    }

    /// Replaces a running job's allocation with another, and returns the old allocation.
    pub fn resize(&mut self, id: RunningId, allocation: Allocation) -> Allocation {
        self.set_present::<false>(id);
        let before = std::mem::replace(&mut self.running[id.index()].running.allocation, allocation);
        self.set_present::<true>(id);
        self.version.taken += 1;
        if self.running_job(id).allocation.charge < before.charge {
            self.invalidate_caches();
        }
        before
    }

    /// Frees a job's GPUs, and returns what it held.
    pub fn end(&mut self, id: RunningId) -> RunningJob {
        self.set_present::<false>(id);
        if self.model.config.preempts {
            self.by_eviction_order.remove(&self.eviction_key(id));
        }
        let running = self.running.remove(id.index()).running;
        if self.recently_freed.len() > RECENTLY_FREED {
            self.recently_freed.clear();
        }
        let parts = &running.allocation.placement.parts;
        self.recently_freed.extend_from_slice(parts);
        self.version.freed += parts.len() as u64;
        running
    }

    /// Takes a job's GPUs, or gives them back, and leaves the version as it is.
    fn set_present<const TAKE: bool>(&mut self, id: RunningId) {
        let RunningEntry { running, is_lifted, .. } = &mut self.running[id.index()];
        self.occupancy.apply::<TAKE>(&running.allocation);
        self.usage.change::<TAKE>(&self.model.rules.tenants, running.tenant, running.allocation.charge);
        *is_lifted = !TAKE;
        self.free = self.occupancy.total_free_gpus();
    }

    /// Changes when a job is expected to end. The scheduler must then be told that its forecasts are out of date.
    pub fn expect_end(&mut self, id: RunningId, time: Time) {
        self.running[id.index()].running.expected_end = time;
    }

    /// Leaves a power or cooling domain with the share `to` of its limit.
    pub fn derate(&mut self, supply: usize, to: f64) {
        let without_jobs = Arc::make_mut(&mut self.without_jobs);
        for occupancy in [&mut self.occupancy, without_jobs, Arc::make_mut(&mut self.after_maintenance)] {
            if let Some(budget) = &mut occupancy.budget {
                budget.derate(supply, to);
            }
        }
        self.version.taken += 1;
    }

    /// Notes whether a cooling domain is too near its maximum temperature for `cooling = "measured"`.
    pub fn set_warm(&mut self, supply: usize, is_warm: bool) {
        if let Some(budget) = &mut self.occupancy.budget {
            budget.set_warm(supply, is_warm);
        }
        self.version.taken += 1;
    }

    /// Whether a power or cooling domain could not carry its jobs even at the lowest power cap.
    pub fn is_overloaded(&self, supply: usize) -> bool {
        self.occupancy
            .budget
            .as_ref()
            .is_some_and(|budget| budget.accounts[supply].headroom().at_lowest_cap < 0)
    }

    pub fn running_job(&self, id: RunningId) -> &RunningJob {
        &self.running[id.index()].running
    }

    /// The id under which a job runs, or holds its surviving nodes.
    pub fn running_id(&self, job: JobId) -> Option<RunningId> {
        let index = *self.running_ids.get(job.index())? as usize;
        (self.running.get(index)?.running.job == job).then(|| RunningId::new(index))
    }

    /// Whether a job works on the GPUs that it has, and does not only hold them.
    pub fn is_at_work(&self, job: JobId) -> bool {
        self.running_id(job).is_some_and(|id| self.is_running(id))
    }

    /// A number that tells the present holder of an id from earlier ones.
    pub fn serial(&self, id: RunningId) -> Option<u32> {
        self.running.get(id.index()).map(|entry| entry.serial)
    }

    /// Whether some job has this id, and is at work.
    pub fn is_running(&self, id: RunningId) -> bool {
        self.running.get(id.index()).is_some_and(|entry| !entry.is_lifted && !entry.running.is_held)
    }

    /// All that holds GPUs, in order of id.
    pub fn allocations(&self) -> impl Iterator<Item = (RunningId, &RunningJob)> {
        let present = self.running.iter().filter(|(_, entry)| !entry.is_lifted);
        present.map(|(index, entry)| (RunningId::new(index), &entry.running))
    }

    /// Like `allocations`, without the GPUs that are only held.
    pub fn running_jobs(&self) -> impl Iterator<Item = (RunningId, &RunningJob)> {
        self.allocations().filter(|(_, running)| !running.is_held)
    }

    /// The running jobs that pass a test, in eviction order.
    pub fn in_eviction_order(&self, is_wanted: impl Fn(&RunningJob) -> bool) -> Vec<RunningId> {
        let wanted = self.running_jobs().filter(|(_, running)| is_wanted(running));
        let mut ids = Vec::from_iter(wanted.map(|(id, _)| id));
        ids.sort_by_key(|&id| self.eviction_key(id));
        ids
    }

    /// All that may be preempted, in eviction order, each with its priority. It is empty without `preemption`.
    pub fn preemptible(&self) -> impl Iterator<Item = (RunningId, i32)> {
        self.by_eviction_order.iter().map(|&(priority, .., id)| (id, priority))
    }

    fn eviction_key(&self, id: RunningId) -> EvictionKey {
        let running = self.running_job(id);
        let job = self.model.workload.job(running.job);
        (job.priority, Reverse(running.start), Reverse(job.position), id)
    }

    /// Whether a job could move to `destination` whatever its tenant starts meanwhile. A share of a GPU counts as
    /// more on some nodes than on others.
    pub fn keeps_quota(&self, id: RunningId, destination: &Allocation) -> bool {
        let running = self.running_job(id);
        destination.charge <= running.allocation.charge
            || self.model.rules.tenants.quota_owner(running.tenant).is_none()
    }

    /// An id for a GPU that a job may be the first to share.
    pub fn next_shared_gpu_id(&mut self) -> u64 {
        self.last_shared_gpu_id += 1;
        self.last_shared_gpu_id
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// Puts every cached answer out of date.
    pub fn invalidate_caches(&mut self) {
        self.version = Version { taken: self.version.taken + 1, freed: self.version.freed + 1 };
        self.recently_freed.clear();
    }

    /// What has been freed since `Version::freed` had this value, unless that is too long ago to remember.
    pub fn freed_since(&self, freed: u64) -> Option<&[Part]> {
        let first = self.recently_freed.len().checked_sub((self.version.freed - freed) as usize)?;
        Some(&self.recently_freed[first..])
    }

    /// Checks the running totals against the jobs that they are sums over.
    pub fn assert_totals(&self) {
        let tenants = &self.model.rules.tenants;
        let (mut usage, mut allocated) = (Usage::new(tenants), Gpus::ZERO);
        for (_, running) in self.allocations() {
            usage.change::<true>(tenants, running.tenant, running.allocation.charge);
            allocated += running.allocation.charge;
        }
        assert!(self.undo_log.is_empty(), "a transaction was left open");
        assert_eq!(self.free, self.occupancy.total_free_gpus());
        assert_eq!(self.free + allocated, self.without_jobs.total_free_gpus());
        assert!(tenants.all().all(|tenant| usage.headroom(tenants, tenant) == self.headroom(tenant)));
    }
}
