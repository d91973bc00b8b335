//! Conservative backfill: a job may start only if it delays no waiting job's reserved start.

use super::{HeldProposal, Round};
use crate::base::error::Result;
use crate::fit::{Fit, Stages};
use crate::scheduler::Assignment;
use crate::scheduler::builtin::queue::PendingJob;
use crate::scheduler::builtin::timetable::ReservedStart;
use crate::scheduler::builtin::treap::Key;

impl Round<'_, '_> {
    pub(super) fn place_in_timetable(&mut self, job: PendingJob) -> Result<Option<Assignment>> {
        if self.heads.is_empty() && self.reservations.timetable.is_empty() {
            return self.propose(job);
        }
        self.sync_timetable();
        let entries = &self.reservations.timetable.entries;
        let jobs_ahead = entries.partition_point(|entry| entry.key < job.key);
        if let Some(entry) = entries.get(jobs_ahead).filter(|entry| entry.key == job.key) {
            return match entry.start {
                // The jobs before it may have taken other nodes than were planned, and so left it room early.
                Some(start) if start.time == self.now || !self.is_behind_head(job.class) => {
                    self.place_around_reservations(job, Some(start))
                }
                _ => Ok(None),
            };
        }
        // More reservations can only leave less room, so most jobs are refused without making them.
        if !self.has_room_in_timetable(job) {
            self.cut_off_at(job);
            return Ok(None);
        }
        let unplanned = self.jobs_to_plan().take_while(|&key| key < job.key).skip(jobs_ahead).collect();
        self.reservations.timetable.extend(self.model, &mut self.cycle.state, unplanned, self.now);
        self.place_around_reservations(job, None)
    }

    /// Keeps the reservations as far as their jobs are still the first in the queue, and still ask for the same.
    fn sync_timetable(&mut self) {
        if std::mem::replace(&mut self.is_timetable_synced, true) {
            return;
        }
        let state = &*self.cycle.state;
        self.reservations.timetable.bring_up_to(state, self.now, &self.pending.shortcuts);
        let pairs = self.reservations.timetable.entries.iter().zip(self.jobs_to_plan());
        let unchanged = pairs.take_while(|(entry, key)| {
            entry.key.job() == key.job() && entry.need == state.need_of(key.job(), self.now)
        });
        let keys = Vec::from_iter(unchanged.map(|(_, key)| key));
        let timetable = &mut self.reservations.timetable;
        timetable.withdraw(keys.len()..timetable.entries.len());
        for (entry, key) in timetable.entries.iter_mut().zip(keys) {
            entry.key = key;
        }
    }

    /// The jobs that are due a reservation, in order: those within their queue's depth that are not over quota.
    fn jobs_to_plan(&self) -> impl Iterator<Item = Key> {
        let mut counts = vec![0; self.model.cluster.partitions.len()];
        self.pending.queue.in_order(
            |class| !self.is_over_quota(class),
            move |class| {
                counts[class.partition.index()] += 1;
                counts[class.partition.index()] <= self.model.config.depth
            },
        )
    }

    fn has_room_in_timetable(&mut self, job: PendingJob) -> bool {
        let (hold, state) = (self.hold_for(job), &mut self.cycle.state);
        let hold = self.reservations.timetable.hold_for_start(state, job.job(), hold, None, self.now);
        hold.is_some_and(|hold| hold.look(state, |fit| fit.has_room()))
    }

    /// The policy's own placement stands if it keeps off all that is reserved. Otherwise the policy is asked once more.
    /// `own` is the job's own reservation.
    fn place_around_reservations(
        &mut self,
        job: PendingJob,
        own: Option<ReservedStart>,
    ) -> Result<Option<Assignment>> {
        let (hold, timetable) = (self.hold_for(job), &mut self.reservations.timetable);
        let Some(hold) = timetable.hold_for_start(&mut self.cycle.state, job.job(), hold, own, self.now)
        else {
            return Ok(None);
        };
        let Some(first_choice) = self.propose(job)? else { return Ok(None) };
        let keeps_off = hold.look(&mut self.cycle.state, |fit| {
            fit.check(first_choice.placement().clone(), 0).is_ok()
                && fit.admits(Stages::ALL, &first_choice.allocation)
        });
        if keeps_off {
            return Ok(Some(first_choice));
        }
        Ok(match self.propose_within(&hold, job)? {
            HeldProposal::Placed(second_choice) => Some(second_choice),
            HeldProposal::Declined => None,
            // A hold is cautious about shared GPUs, and may keep a job even from the place that was reserved for it.
            HeldProposal::NoRoom => {
                let fit = Fit::new(self.cycle.state.occupancy(), self.need(job.class))
                    .restricted(self.class(job.class).restrictions.as_deref());
                let reserved = own.and_then(|own| self.reservations.timetable.due(own.booking, self.now));
                let admitted = reserved.filter(|reserved| fit.admits(Stages::ALL, reserved));
                let need = self.class(job.class).kind.need;
                admitted.map(|allocation| Assignment { allocation: allocation.clone(), need, ..first_choice })
            }
        })
    }
}
