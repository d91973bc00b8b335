//! EASY backfill: a job may start behind the heads if it ends by their promises, or leaves them room then.

use smallvec::SmallVec;

use super::outlook::{Claim, Outlook};
use super::queue::Waiter;
use super::trial::{Cutoff, Epoch, Trial};
use super::{ClassId, Run};
use crate::cluster::PartitionId;
use crate::error::Result;
use crate::scenario::Backfill;
use crate::units::{Gpus, Time};

#[derive(Clone, Copy)]
pub(super) struct Promise {
    /// Its class's serial.
    head: u64,
    partition: PartitionId,
    /// An index into the scheduler's outlooks.
    outlook: usize,
    time: Time,
    /// The GPUs that are left over then, once the head has its own.
    spare: Gpus,
}

impl Trial<'_, '_> {
    /// The earliest time at which the job fits, if there is one.
    pub fn promise_to(&mut self, waiter: Waiter) -> Option<Promise> {
        let class = &self.scheduler.queue[waiter.class];
        let (head, partition, need) = (class.serial, class.partition, self.need(waiter.class));
        let has_reservations = self.floor.has_fences();
        let limit = has_reservations.then(|| self.floor.limit_of(waiter.job(), self.now));
        let claim = Claim { need: class.kind.need, tenant: class.kind.tenant, limit };
        let outlooks = &mut self.scheduler.outlooks;
        let outlook = outlooks.iter().position(|entry| entry.0 == partition).unwrap_or_else(|| {
            outlooks.push((partition, Outlook::new(self.floor)));
            outlooks.len() - 1
        });
        let time = outlooks[outlook]
            .1
            .promise(self.floor, claim, self.now)
            .filter(|&time| time < self.floor.deadline(waiter.job()))?;
        Some(Promise { head, partition, outlook, time, spare: outlooks[outlook].1.free - need.least() })
    }

    /// The promises that a job of this class could break: those of the heads ahead of it, whatever their queue,
    /// that it shares nodes or a quota with.
    fn promises_before(&mut self, class: ClassId) -> impl Iterator<Item = Promise> {
        if self.promises.is_none() {
            self.promises = Some(self.heads.iter().filter_map(|&head| self.promise_to(head)).collect());
        }
        let (scene, partition) = (self.scene, self.scheduler.queue[class].partition);
        let is_near = move |promise: &Promise| {
            scene.rules.tenants.has_quotas || scene.cluster.partitions.overlap(promise.partition, partition)
        };
        self.promises.iter().flatten().copied().filter(is_near)
    }

    /// The end from which a job of this class would leave some head too few GPUs, however it was placed.
    pub fn end_by_count(&mut self, class: ClassId) -> Option<Time> {
        // A job that does not fit is to evict, which changes the promises.
        if self.scene.discipline.backfill != Backfill::Easy
            || self.heads.is_empty()
            || self.scheduler.refusal(self.floor, class).is_some()
        {
            return None;
        }
        let gpus = self.scheduler.queue[class].least;
        self.promises_before(class)
            .filter(|promise| gpus > promise.spare)
            .map(|promise| promise.time + Time::MILLISECOND)
            .min()
    }

    pub fn epoch(&self) -> Epoch {
        match self.promises.as_deref() {
            Some(&[Promise { head, time, .. }]) if !self.floor.has_fences() => {
                Epoch::Promise { taken: self.floor.taken, freed: self.floor.freed, head, time }
            }
            _ => Epoch::Round(self.round),
        }
    }

    /// A long job keeps the policy's placement if that leaves each head its promise. Otherwise the policy is asked
    /// once more, with the promised GPUs held back.
    pub fn place_beside_heads(&mut self, waiter: Waiter) -> Result<Option<Run>> {
        let Some(run) = self.propose(waiter)? else { return Ok(None) };
        let outlasted: SmallVec<[_; 1]> =
            self.promises_before(waiter.class).filter(|promise| run.expected_end > promise.time).collect();
        let keeps_all = |trial: &mut Self, run: &Run| {
            outlasted
                .iter()
                .all(|promise| trial.scheduler.outlooks[promise.outlook].1.holds_beside(trial.scene, run))
        };
        if keeps_all(self, &run) {
            return Ok(Some(run));
        }
        if self.scene.is_fungible
            || self.cutoff(waiter.class).is_some_and(|cutoff| run.expected_end >= cutoff.end)
        {
            return Ok(None);
        }
        let mut hold = self.hold_for(waiter);
        for promise in &outlasted {
            let serial = self.floor.next_serial();
            self.scheduler.outlooks[promise.outlook].1.protect(self.scene, &mut hold, serial);
        }
        // Holding nodes back does not help a head whose quota the job would use up.
        let second = self.propose_within(&hold, waiter).transpose()?;
        if second.as_ref().is_none_or(|run| run.as_ref().is_some_and(|run| !keeps_all(self, run))) {
            let end =
                outlasted.iter().map(|promise| promise.time + Time::MILLISECOND).max().unwrap_or(Time::NEVER);
            self.scheduler.queue[waiter.class].cutoff =
                Some(Cutoff { epoch: self.epoch(), end, is_final: self.policy.treats_equals_alike() });
            return Ok(None);
        }
        Ok(second.flatten())
    }
}
