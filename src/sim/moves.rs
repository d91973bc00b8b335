//! Planned moves: a job saves while its destination is held, and then starts again there.

use super::{Audience, Happening, Observer, Stop, World, defragment};
use crate::cluster::{Allocation, NodeSet};
use crate::fit::{Fit, Reason, Stages};
use crate::physics::Drag;
use crate::scenario::Relocation;
use crate::scheduler::{Run, RunId};
use crate::units::Time;
use crate::workload::TenantId;

#[derive(Clone, Copy)]
pub(super) struct Move {
    source: RunId,
    held: RunId,
    cause: Relocation,
    /// The source's, should the move be called off.
    expected_end: Time,
}

impl World<'_> {
    /// Comes after a pass. Returns whether any move has begun.
    pub(super) fn relocate(&mut self, observer: &mut impl Observer) -> bool {
        let before = self.moves.len();
        let mut hopeless = Vec::new();
        for id in self
            .throttled
            .iter()
            .flat_map(|throttled| &throttled.degraded)
            .map(|&run| RunId::new(run))
            .collect::<Vec<_>>()
        {
            let job = self.scene.workload.job(self.floor.run(id).job);
            // What reservations keep from a job depends on its time limit.
            let key = (
                self.scene.needs.at(job, self.now),
                job.tenant,
                self.floor.reservations.reach(self.now, job.time_limit()),
            );
            if self.is_movable(id)
                && !hopeless.contains(&key)
                && self.gains(id, &self.floor.run(id).allocation)
            {
                let (need, serial) = (&self.scene.needs[key.0], self.floor.next_serial());
                let fence = self.floor.fence(need, job.tenant, self.now, job.time_limit());
                match Fit::new(&self.floor.occupancy, need)
                    .fenced(fence.as_ref())
                    .packed(Stages::SUSTAINED, serial)
                {
                    Some(destination)
                        if self.floor.keeps_quota(id, &destination) && self.gains(id, &destination) =>
                    {
                        self.begin_move(id, destination, Relocation::Throttled, observer)
                    }
                    Some(_) => {}
                    None => hopeless.push(key),
                }
            }
        }
        if self.scene.discipline.defragments && self.moves.iter().all(|it| it.cause != Relocation::Defragment)
        {
            let heads: Vec<_> = self.scheduler.heads().filter(|head| head.2 == Reason::Topology).collect();
            let plan = heads.into_iter().find_map(|(job, need, _)| {
                let movable =
                    self.floor.running().map(|(id, _)| id).filter(|&id| self.is_movable(id)).collect();
                defragment::plan(&mut self.floor, (job, need), movable, self.now)
            });
            plan.into_iter().flatten().for_each(|(id, destination)| {
                self.begin_move(id, destination, Relocation::Defragment, observer)
            });
        }
        let has_begun = self.moves.len() > before;
        if has_begun {
            self.scheduler.reconsider(&mut self.floor, false);
        }
        has_begun
    }

    /// One that has started at this instant is left where the policy has just put it.
    fn is_movable(&self, id: RunId) -> bool {
        let physics = self.physics.as_ref().filter(|_| {
            self.floor.is_running(id) && self.floor.run(id).start < self.now && !self.is_moving(id)
        });
        physics
            .is_some_and(|physics| !physics.is_paused(id.index()) && physics.save_takes(id.index()).is_some())
    }

    /// Whether it would end sooner there, unthrottled but otherwise slowed as it is now.
    fn gains(&self, id: RunId, destination: &Allocation) -> bool {
        let (cluster, run, Some(physics)) = (&self.scene.cluster, self.floor.run(id), &self.physics) else {
            return false;
        };
        let (pace, work) = (physics.pace(id.index()), physics.work_left(id.index(), self.now));
        let profile = &cluster.profiles[self.scene.profile(self.scene.workload.job(run.job))];
        let [here, there] = [&run.allocation, destination]
            .map(|at| cluster.model_of(&at.placement).map_or(1.0, |model| profile.speed_on(&model.name)));
        let throttled = pace.losses[Drag::Power as usize] + pace.losses[Drag::Cooling as usize];
        let step = if pace.step.is_finite() { pace.step * (1.0 - throttled) * here } else { 1.0 } / there;
        let pauses = physics.save_takes(id.index()).unwrap_or_default()
            + self.pause_to(run.job, destination, self.site_of(&run.allocation));
        pauses.millis() as f64 + work * step < work * pace.step
    }

    fn begin_move(
        &mut self,
        source: RunId,
        allocation: Allocation,
        cause: Relocation,
        observer: &mut impl Observer,
    ) {
        let (&Run { job, expected_end, .. }, Some(physics)) = (self.floor.run(source), &mut self.physics)
        else {
            return;
        };
        let saved = self.now + physics.save_takes(source.index()).unwrap_or_default();
        physics.save(source.index(), self.now);
        observer.see(self.now, &Happening::Held { allocation: &allocation, begins: true });
        let until = saved + self.scene.workload.job(job).time_limit();
        // The job counts once against its quota.
        let held = self.floor.start(Run {
            job,
            tenant: TenantId::NONE,
            allocation,
            start: self.now,
            expected_end: until,
            is_held: true,
        });
        self.floor.expect_end(source, saved);
        self.moves.push(Move { source, held, cause, expected_end });
    }

    pub(super) fn is_moving(&self, id: RunId) -> bool {
        self.moves.iter().any(|it| it.source == id)
    }

    /// Its save is over.
    pub(super) fn complete_move(&mut self, source: RunId, audience: &mut Audience<'_, impl Observer>) {
        let Some(&Move { held, cause, .. }) = self.moves.iter().find(|it| it.source == source) else {
            return;
        };
        let Run { job, tenant, .. } = *self.floor.run(source);
        let allocation = self.floor.run(held).allocation.clone();
        self.keep_work(source);
        self.ends.cancel(source);
        self.stop(source, Stop::Moved, audience);
        let expected_end = self.now + self.scene.workload.job(job).time_limit();
        let id =
            self.floor.start(Run { job, tenant, allocation, start: self.now, expected_end, is_held: false });
        self.start(id, Err(cause), audience);
    }

    pub(super) fn cancel_moves_to(&mut self, nodes: &NodeSet, observer: &mut impl Observer) {
        while let Some(struck) =
            self.moves.iter().find(|it| self.floor.run(it.held).allocation.placement.meets(nodes))
        {
            self.release_destination(struck.source, observer);
        }
    }

    pub(super) fn release_destination(&mut self, source: RunId, observer: &mut impl Observer) {
        let Some(index) = self.moves.iter().position(|it| it.source == source) else { return };
        let Move { held, expected_end, .. } = self.moves.remove(index);
        self.floor.end(held);
        self.floor.expect_end(source, expected_end);
        observer
            .see(self.now, &Happening::Held { allocation: &self.floor.run(held).allocation, begins: false });
        self.scheduler.forget_promises();
    }
}
