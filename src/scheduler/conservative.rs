//! Conservative backfill: a job may start only if it breaks no waiting job's promise.

use super::Run;
use super::line::Key;
use super::queue::Waiter;
use super::trial::Trial;
use crate::error::Result;
use crate::fit::{Fit, Stages};

impl Trial<'_, '_> {
    pub fn place_in_plan(&mut self, waiter: Waiter) -> Result<Option<Run>> {
        if self.heads.is_empty() && self.scheduler.plan.is_empty() {
            return self.propose(waiter);
        }
        self.sync_plan();
        let promised = &self.scheduler.plan.promised;
        let own = promised
            .binary_search_by_key(&waiter.place, |promised| promised.place)
            .map(|index| promised[index].start);
        match own {
            // Those before it may have taken other nodes than were planned, and so left it room early.
            Ok(Some((time, booking))) if time == self.now || !self.is_behind(waiter.class) => {
                self.place_unless_promised(waiter, Some(booking))
            }
            Ok(_) => Ok(None),
            // More promises can only leave less room, so most jobs are refused without making them.
            Err(_) if !self.has_room_in_plan(waiter) => {
                self.cut_off_at(waiter);
                Ok(None)
            }
            Err(planned) => {
                let ahead: Vec<_> =
                    self.in_order().take_while(|&place| place < waiter.place).skip(planned).collect();
                let jobs = ahead.into_iter().map(|place| (place, self.scene.workload.job(place.job())));
                self.scheduler.plan.extend(self.floor, jobs, self.now);
                self.place_unless_promised(waiter, None)
            }
        }
    }

    /// Keeps the promises as far as their jobs are still the first in the queue, and still ask for the same.
    fn sync_plan(&mut self) {
        if std::mem::replace(&mut self.is_synced, true) {
            return;
        }
        self.scheduler.plan.bring_up_to(self.floor, self.now);
        let pairs =
            self.scheduler.plan.promised.iter().zip(self.in_order()).take_while(|(promised, place)| {
                promised.place.job() == place.job()
                    && promised.need == self.floor.need_of(place.job(), self.now)
            });
        let places: Vec<_> = pairs.map(|(_, place)| place).collect();
        let plan = &mut self.scheduler.plan;
        plan.withdraw(places.len()..plan.promised.len());
        plan.promised.iter_mut().zip(places).for_each(|(promised, place)| promised.place = place);
    }

    /// The jobs that are due a promise: those within their queue's depth that no quota holds.
    fn in_order(&self) -> impl Iterator<Item = Key> {
        let mut counts = vec![0; self.scene.cluster.partitions.len()];
        self.scheduler.queue.in_order(
            |class| !self.is_held(class),
            move |class| {
                counts[class.partition.index()] += 1;
                counts[class.partition.index()] <= self.scene.discipline.depth
            },
        )
    }

    fn has_room_in_plan(&mut self, waiter: Waiter) -> bool {
        let (job, hold) = (waiter.job(), self.hold_for(waiter));
        let hold = self.scheduler.plan.hold_now(self.floor, job, hold, None, self.now);
        hold.is_some_and(|hold| hold.look(&mut self.floor.occupancy, |fit| fit.has_room()))
    }

    /// The policy's own placement stands if it keeps off all that is promised. Otherwise it is asked once more.
    fn place_unless_promised(&mut self, waiter: Waiter, own: Option<u32>) -> Result<Option<Run>> {
        let (job, hold) = (waiter.job(), self.hold_for(waiter));
        let Some(hold) = self.scheduler.plan.hold_now(self.floor, job, hold, own, self.now) else {
            return Ok(None);
        };
        let Some(run) = self.propose(waiter)? else { return Ok(None) };
        if hold.look(&mut self.floor.occupancy, |fit| {
            fit.check(run.allocation.placement.clone(), 0).is_ok() && fit.admits(Stages::ALL, &run.allocation)
        }) {
            return Ok(Some(run));
        }
        // A hold is cautious about shared GPUs, and may keep a job even from the very place that it was promised.
        let promised = own.and_then(|booking| self.scheduler.plan.due(booking, self.now));
        let promised = promised.filter(|promised| {
            Fit::new(&self.floor.occupancy, self.need(waiter.class)).admits(Stages::ALL, promised)
        });
        self.propose_within(&hold, waiter).unwrap_or(Ok(promised.map(|allocation| Run { allocation, ..run })))
    }
}
