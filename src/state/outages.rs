//! What outages, maintenance and reservations take away from the cluster.

use std::sync::Arc;

use super::{ClusterState, RunningId, RunningJob};
use crate::base::units::Time;
use crate::cluster::{Condition, NodeSet, Occupancy, Restrictions, Transition};
use crate::fit::{Fit, Need, Reason};
use crate::physics::readers;
use crate::workload::TenantId;

impl ClusterState {
    /// Takes nodes out of service, or brings them back. No job may be on nodes that go out.
    pub fn change_condition(&mut self, &Transition { ref nodes, from, to }: &Transition) {
        // Each occupancy lacks the nodes whose condition is at least so bad.
        let occupancies = [
            (&mut self.occupancy, Condition::Maintenance),
            (Arc::make_mut(&mut self.without_jobs), Condition::Maintenance),
            (Arc::make_mut(&mut self.after_maintenance), Condition::Failed),
        ];
        for (occupancy, least) in occupancies {
            match (from >= least, to >= least) {
                (false, true) => occupancy.take(nodes),
                (true, false) => occupancy.release(nodes),
                _ => {}
            }
        }
        self.free = self.occupancy.total_free_gpus();
        if from == Condition::Absent {
            self.installed += nodes.charge
        } else if to == Condition::Absent {
            self.installed -= nodes.charge
        }
    }

    /// The cluster with its nodes in their present condition, but with no job on it.
    pub fn without_jobs(&self) -> &Occupancy {
        &self.without_jobs
    }

    /// Like `without_jobs`, but with the nodes in maintenance back in service.
    pub fn after_maintenance(&self) -> &Occupancy {
        &self.after_maintenance
    }

    pub fn set_store_lost(&mut self, store: usize, is_lost: bool) {
        self.lost_stores.retain(|&other| other != store);
        if is_lost {
            self.lost_stores.push(store);
        }
    }

    /// The running jobs with a node that reaches no live store of their dataset, in eviction order.
    pub fn jobs_without_data(&self) -> Vec<RunningId> {
        self.in_eviction_order(|running| self.lacks_data(running, &[]))
    }

    /// Whether a job has a node that would reach no store of its dataset, if the stores in `also_lost` were lost too.
    pub fn lacks_data(&self, running: &RunningJob, also_lost: &[usize]) -> bool {
        let stores = self.model.dataset_stores(self.model.workload.job(running.job));
        let is_lost = |store: &usize| self.lost_stores.contains(store) || also_lost.contains(store);
        if !stores.iter().any(is_lost) {
            return false;
        }
        let placement = &running.allocation.placement;
        let live =
            readers(&self.model.cluster, stores.iter().copied().filter(|store| !is_lost(store)), placement);
        live.iter().map(|&(_, nodes)| nodes as usize).sum::<usize>() < placement.nodes().count()
    }

    /// Why a request would not fit even if no job ran, if nodes that are out of service are to blame.
    pub fn outage_for(&self, need: &Need) -> Option<Reason> {
        let fits = |occupancy: &Occupancy| Fit::new(occupancy, need).has_room();
        let is_any_out = self.without_jobs.has_outage()
            || self.without_jobs.total_free_gpus() < self.model.empty.total_free_gpus();
        let is_blamed = is_any_out && !fits(&self.without_jobs) && fits(&self.model.empty);
        is_blamed.then(|| if fits(&self.after_maintenance) { Reason::Maintenance } else { Reason::Down })
    }

    /// Whether any job could have to keep off nodes that are free.
    #[inline]
    pub fn has_restrictions(&self) -> bool {
        !(self.reservations.all.is_empty() && self.lost_stores.is_empty())
    }

    /// Like `has_restrictions`, without the reservations that are over by `now`.
    #[inline]
    pub fn has_restrictions_from(&self, now: Time) -> bool {
        !self.lost_stores.is_empty()
            || self.reservations.all.iter().rev().any(|reservation| reservation.end > now)
    }

    /// What a job with this time limit has to keep off, if it starts at `start`.
    pub fn restrictions(
        &self,
        need: &Need,
        tenant: TenantId,
        start: Time,
        limit: Time,
    ) -> Option<Restrictions> {
        self.restrictions_within(need, tenant, self.reservations.reach(start, limit), start)
    }

    /// Like `restrictions`, for a job that would run into the first `reach` reservations and maintenance windows.
    pub fn restrictions_within(
        &self,
        need: &Need,
        tenant: TenantId,
        reach: usize,
        start: Time,
    ) -> Option<Restrictions> {
        let is_lost = |store: &usize| self.lost_stores.contains(store);
        let without_data = need.dataset_stores().iter().any(is_lost).then(|| {
            let stores = &self.model.cluster.fabric.stores;
            let with_data = |word| {
                let live = need.dataset_stores().iter().filter(|store| !is_lost(store));
                live.fold(0, |nodes, &store| nodes | stores[store].nodes.word(word))
            };
            let words = 0..self.occupancy.topology.node_count().div_ceil(64);
            Restrictions::for_lost_stores(words.map(|word| !with_data(word)).collect())
        });
        self.reservations.restrictions(&self.model.rules.tenants, tenant, reach, start, without_data)
    }

    /// The running jobs that have at least `gpus` GPUs on one of these nodes, in eviction order.
    pub fn jobs_on(&self, nodes: &NodeSet, gpus: u32) -> Vec<RunningId> {
        self.in_eviction_order(|running| {
            let mut parts = running.allocation.placement.parts.iter();
            parts.any(|part| part.gpus >= gpus && part.mask & nodes.word(part.word as usize) != 0)
        })
    }
}
