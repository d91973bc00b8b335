//! Planned moves: a job saves while its destination is held, and then starts again there.

use super::{Audience, Happening, Observer, Stop, World};
use crate::cluster::{Allocation, NodeSet};
use crate::scenario::Relocation;
use crate::scheduler::{Run, RunId};
use crate::units::Time;
use crate::workload::TenantId;

#[derive(Clone, Copy)]
pub(super) struct Move {
    source: RunId,
    held: RunId,
    pub cause: Relocation,
    /// The source's, should the move be called off.
    expected_end: Time,
}

impl World<'_> {
    pub(super) fn begin_move(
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
        observer.see(
            self.now,
            &Happening::Held { job, purpose: Some(cause), allocation: &allocation, begins: true },
        );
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
        let Move { held, expected_end, cause, .. } = self.moves.remove(index);
        self.floor.end(held);
        self.floor.expect_end(source, expected_end);
        let Run { job, ref allocation, .. } = *self.floor.run(held);
        observer.see(self.now, &Happening::Held { job, purpose: Some(cause), allocation, begins: false });
        self.scheduler.forget_promises();
    }
}
