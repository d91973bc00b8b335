//! Takes replicas away when their service wants fewer.
//!
//! How many replicas a service wants follows from its demand alone. So they arrive as ordinary jobs that never end,
//! and the scheduler knows of no service.

use std::collections::BTreeSet;

use super::agenda::{Agenda, Step, Task};
use super::events::{Observer, Stop, Withdrawal};
use super::jobs::Jobs;
use super::listeners::Listeners;
use crate::serving::POOLS;
use crate::workload::{JobId, PoolId, Workload};

/// A replica's claim to be kept. The best come first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Readiness {
    Serving,
    Restarting,
    Waiting,
}

#[derive(Clone)]
pub(super) struct Autoscaler {
    /// Indexed by `PoolId::index`: the replicas that run or wait.
    replicas: Vec<BTreeSet<JobId>>,
}

impl Autoscaler {
    pub fn new(workload: &Workload, agenda: &mut Agenda) -> Self {
        for (index, service) in (0..).zip(&workload.services) {
            for pool in (0..service.pools.len() as u8).map(|pool| PoolId { service: index, pool }) {
                for (time, wanted) in service.cuts(pool.pool.into()) {
                    agenda.schedule(time, Task::ScaleDown { pool, wanted });
                }
            }
        }
        Self { replicas: vec![BTreeSet::new(); workload.services.len() * POOLS] }
    }

    /// To be called for each job that is queued on arrival.
    #[inline]
    pub fn note_arrival(&mut self, workload: &Workload, job: JobId) {
        if let Some(pool) = workload.pool_of(workload.job(job)) {
            self.replicas[pool.index()].insert(job);
        }
    }

    /// Replicas that wait go first, then those in a restart, and then the newest.
    #[inline]
    pub fn scale_down(&mut self, jobs: &mut Jobs, listeners: &mut Listeners<'_, impl Observer>) {
        while let Some(Task::ScaleDown { pool, wanted }) = jobs.agenda.pop(Step::ScaleDown, &jobs.state) {
            let replicas = &mut self.replicas[pool.index()];
            let mut best_first = Vec::from_iter(replicas.iter().copied());
            best_first.sort_by_key(|&job| match jobs.working_id(job) {
                Some(id) if jobs.physics.is_restarting(id.index()) => Readiness::Restarting,
                Some(_) => Readiness::Serving,
                None => Readiness::Waiting,
            });
            for job in best_first.into_iter().skip(wanted as usize) {
                replicas.remove(&job);
                match jobs.working_id(job) {
                    Some(id) => jobs.finish(id, Stop::Finished, listeners),
                    None => jobs.drop_waiting(job, Withdrawal::Unwanted, listeners),
                }
            }
        }
    }
}
