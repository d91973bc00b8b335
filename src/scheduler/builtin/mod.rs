//! The built-in scheduler: the orders, backfill and preemption of `[scheduler]`.
//!
//! An event costs it time in proportion to the number of *distinct* requests that wait, and not to the number of jobs.

mod cycle;
mod hold;
mod node_timelines;
mod order;
mod pending;
mod queue;
mod refusals;
mod reservations;
mod round;
mod shadow;
mod shortcuts;
mod timetable;
mod treap;

use cycle::CycleState;
use pending::PendingJobs;
use reservations::BackfillReservations;

use super::{ClusterView, Cycle, Decision, Scheduler, SchedulerEvent, WaitReasons};
use crate::base::error::Result;
use crate::base::warning::{Warning, WarningCode};
use crate::model::Model;
use crate::placement::FreeResources;

#[derive(Clone)]
pub(crate) struct Builtin {
    pending: PendingJobs,
    reservations: BackfillReservations,
    cycle: CycleState,
}

impl Builtin {
    pub fn new(model: &Model) -> Self {
        Self {
            pending: PendingJobs::new(model),
            reservations: BackfillReservations::default(),
            cycle: CycleState::default(),
        }
    }

    /// Lets a placement policy that orders the queue give its ranks.
    fn rank(&mut self, cycle: &mut Cycle<'_>) -> Result<()> {
        cycle
            .policy
            .before_rank(FreeResources { cluster: &cycle.model.cluster, occupancy: cycle.state.occupancy() });
        let ranks = cycle.policy.rank(cycle.now.into())?;
        self.pending.rerank(cycle.cluster(), ranks)
    }

    /// The start that `conservative` has reserved for each job.
    #[cfg(test)]
    pub fn reserved_starts(
        &self,
    ) -> impl Iterator<Item = (crate::workload::JobId, crate::base::units::Time)> {
        let entries = self.reservations.timetable.entries.iter();
        entries.filter_map(|entry| Some((entry.key.job(), entry.start?.time)))
    }
}

impl Scheduler for Builtin {
    fn decide(&mut self, cycle: &mut Cycle<'_>) -> Result<Decision> {
        if cycle.is_first_decision() {
            if cycle.model.policy_ranks && self.pending.queue.len() > 1 {
                self.rank(cycle)?;
            }
            self.cycle.begin(&mut self.pending, cycle.now);
        }
        self.cycle.next_decision(&mut self.pending, &mut self.reservations, cycle)
    }

    fn on_event(&mut self, event: SchedulerEvent<'_>, cluster: ClusterView<'_>) {
        let Self { pending, reservations, .. } = self;
        match event {
            SchedulerEvent::TimePassed { relaxed } => pending.advance(cluster, relaxed),
            SchedulerEvent::Queued(job) => pending.add(cluster, job),
            SchedulerEvent::Withdrawn(job) => {
                pending.withdraw(cluster, job);
                reservations.timetable.discard();
            }
            SchedulerEvent::RequestChanged(job) => pending.reclassify(cluster, job),
            SchedulerEvent::Allocated(held) => {
                pending.order.note_allocation::<true>(held.running, cluster.now);
                reservations.add_running(cluster, held.id, held.running);
            }
            SchedulerEvent::Released(held) => {
                pending.order.note_allocation::<false>(held.running, cluster.now);
                reservations.remove_running(cluster, held.id, held.running);
            }
            SchedulerEvent::ForecastChanged => reservations.clear(),
            SchedulerEvent::ClusterChanged { has_new_maintenance } => {
                reservations.clear();
                pending.follow_cluster_change(cluster, has_new_maintenance);
            }
            SchedulerEvent::WorkloadChanged => {
                let was_fungible = pending.shortcuts.is_fungible;
                pending.follow_workload_change(cluster);
                if pending.shortcuts.is_fungible != was_fungible {
                    reservations.clear();
                } else if !pending.shortcuts.suits_node_timelines {
                    reservations.timetable.drop_node_timelines();
                }
            }
        }
    }

    fn explain_waits(&mut self, reasons: &mut WaitReasons<'_>) {
        self.pending.explain_waits(reasons.cluster, reasons.table);
    }

    fn warnings(&self) -> Vec<Warning> {
        let message = "so many different requests waited at once that the CPUs and memory of those far back were not \
            looked at; their starts are exact, but some of their wait for queue may belong to topology";
        Vec::from_iter(self.pending.has_parked.then(|| WarningCode::Approximate.with(message)))
    }

    fn fork(&self) -> Option<Box<dyn Scheduler>> {
        Some(Box::new(self.clone()))
    }
}
