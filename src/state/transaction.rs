//! Looking ahead: changes to the live state that undo themselves.
//!
//! Copying the state for each "what if" would cost time in proportion to the cluster. A transaction changes the state
//! in place, and keeps a log from which it rolls back, at the latest when it is dropped.

use std::ops::Deref;
use std::sync::Arc;

use super::{ClusterState, RunningId};
use crate::base::units::Gpus;
use crate::cluster::{Allocation, Host, Part};
use crate::workload::TenantId;

/// One entry of the undo log.
#[derive(Clone)]
pub(super) enum Change {
    Lifted(RunningId),
    PutBack(RunningId),
    Took(Arc<Allocation>),
    Released(Arc<Allocation>),
    TookPart(Part, Host),
    Charged(TenantId, Gpus),
    NewVersion,
}

/// A point in a transaction that it can roll back to.
#[derive(Clone, Copy)]
pub(crate) struct Savepoint(usize);

/// The only way in which a scheduler can change a `ClusterState`. It reads as the state does.
///
/// Changes leave the state's version alone, so a cache must not be asked about them unless `new_version` is called.
pub(crate) struct Transaction<'a>(&'a mut ClusterState);

impl<'a> Transaction<'a> {
    pub fn new(state: &'a mut ClusterState) -> Self {
        Self(state)
    }

    /// Calls `look`, and then undoes what it has changed.
    #[inline]
    pub fn scoped<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> T {
        let savepoint = self.savepoint();
        let seen = look(self);
        self.roll_back_to(savepoint);
        seen
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint(self.0.undo_log.len())
    }

    #[inline]
    pub fn roll_back_to(&mut self, Savepoint(length): Savepoint) {
        while self.0.undo_log.len() > length {
            self.undo_last();
        }
    }

    pub fn undo_last(&mut self) {
        let state = &mut *self.0;
        match state.undo_log.pop().expect("only what was done is undone") {
            Change::Lifted(id) => state.set_present::<true>(id),
            Change::PutBack(id) => state.set_present::<false>(id),
            Change::Took(allocation) => state.occupancy.release(&allocation),
            Change::Released(allocation) => state.occupancy.take(&allocation),
            Change::TookPart(part, host) => state.occupancy.change::<false>(part, host),
            Change::Charged(tenant, gpus) => {
                state.usage.change::<false>(&state.model.rules.tenants, tenant, gpus)
            }
            Change::NewVersion => state.version.taken += 1,
        }
    }

    /// Takes a running job off the cluster, and off its tenant's usage. A job that is off already stays off.
    pub fn lift(&mut self, id: RunningId) {
        if !self.0.running[id.index()].is_lifted {
            self.0.set_present::<false>(id);
            self.0.undo_log.push(Change::Lifted(id));
        }
    }

    /// Puts a job back, if it is lifted.
    pub fn put_back(&mut self, id: RunningId) {
        if self.0.running[id.index()].is_lifted {
            self.0.set_present::<true>(id);
            self.0.undo_log.push(Change::PutBack(id));
        }
    }

    /// Takes GPUs in the occupancy alone. `ClusterState::free` and the tenants' usage do not follow.
    pub fn take(&mut self, allocation: Arc<Allocation>) {
        self.0.occupancy.take(&allocation);
        self.0.undo_log.push(Change::Took(allocation));
    }

    /// Frees GPUs in the occupancy alone.
    pub fn release(&mut self, allocation: Arc<Allocation>) {
        self.0.occupancy.release(&allocation);
        self.0.undo_log.push(Change::Released(allocation));
    }

    /// Takes GPUs, CPUs and memory from some nodes, in the occupancy alone.
    pub fn take_part(&mut self, part: Part, host: Host) {
        self.0.occupancy.change::<true>(part, host);
        self.0.undo_log.push(Change::TookPart(part, host));
    }

    /// Counts GPUs against a tenant's quota.
    pub fn charge(&mut self, tenant: TenantId, gpus: Gpus) {
        self.0.usage.change::<true>(&self.0.model.rules.tenants, tenant, gpus);
        self.0.undo_log.push(Change::Charged(tenant, gpus));
    }

    /// Gives the state as it is now a version of its own, so that nothing that is worked out from it is taken to hold
    /// after the rollback.
    pub fn new_version(&mut self) {
        self.0.version.taken += 1;
        self.0.undo_log.push(Change::NewVersion);
    }

    /// An id for a GPU that a job may be the first to share. Ids are not given back by a rollback.
    pub fn next_shared_gpu_id(&mut self) -> u64 {
        self.0.next_shared_gpu_id()
    }
}

impl Deref for Transaction<'_> {
    type Target = ClusterState;

    fn deref(&self) -> &ClusterState {
        self.0
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.roll_back_to(Savepoint(0));
        // `free` may have been read off the occupancy while `take` had changed that.
        self.0.free = self.0.occupancy.total_free_gpus();
    }
}
