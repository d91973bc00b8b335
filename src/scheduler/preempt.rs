//! Finds the running jobs that a waiting one should evict: only if it then starts, and none that it need not.

use rustc_hash::FxHashMap;

use super::queue::Waiter;
use super::trial::Trial;
use super::{ClassId, Run, RunId};
use crate::error::Result;
use crate::fit::Fit;
use crate::units::Gpus;

impl Trial<'_, '_> {
    fn stamp(&self, class: ClassId) -> (u64, u64, bool) {
        (self.floor.taken, self.floor.freed, self.is_behind(class))
    }

    /// Whether a class that does not fit is worth a search for victims.
    pub fn may_evict(&self, id: ClassId) -> bool {
        let class = &self.scheduler.queue[id];
        let outranks_some =
            || self.floor.in_eviction_order().next().is_some_and(|(_, lowest)| lowest < class.kind.priority);
        self.scene.discipline.preempts
            && (self.floor.usage().has_borrowers() || (!self.is_behind(id) && outranks_some()))
            && class.futile != Some(self.stamp(id))
    }

    /// The job is placed as if its victims had gone, by the same rules as any other. They are then put back, for
    /// the world to evict.
    pub fn preempt(&mut self, waiter: Waiter) -> Result<(Vec<RunId>, Option<Run>)> {
        let Some(victims) = self.lift_victims(waiter.class) else {
            self.scheduler.queue[waiter.class].futile = Some(self.stamp(waiter.class));
            return Ok((Vec::new(), None));
        };
        victims.iter().for_each(|&victim| self.scheduler.forget(self.floor, victim));
        self.start_afresh();
        let run = self.place(waiter);
        for &victim in &victims {
            self.floor.set_present::<true>(victim);
            self.scheduler.foresee(self.floor, victim);
        }
        self.start_afresh();
        self.cut_off_at(waiter);
        Ok((victims, run?))
    }

    fn start_afresh(&mut self) {
        self.floor.taken += 1;
        self.scheduler.plan.discard();
        (self.promises, self.is_synced) = (None, false);
    }

    /// Takes candidates off the floor until the job fits, and then spares from the back each that is not needed.
    fn lift_victims(&mut self, class: ClassId) -> Option<Vec<RunId>> {
        let mut candidates = self.evictable(class).into_iter();
        let mut lifted = Vec::new();
        while !self.would_start(class) {
            let Some(victim) = candidates.next() else {
                lifted.into_iter().for_each(|victim| self.floor.set_present::<true>(victim));
                return None;
            };
            self.floor.set_present::<false>(victim);
            lifted.push(victim);
        }
        for index in (0..lifted.len()).rev() {
            self.floor.set_present::<true>(lifted[index]);
            if self.would_start(class) {
                lifted.remove(index);
            } else {
                self.floor.set_present::<false>(lifted[index]);
            }
        }
        Some(lifted)
    }

    fn would_start(&self, id: ClassId) -> bool {
        let class = &self.scheduler.queue[id];
        Fit::new(&self.floor.occupancy, self.need(id))
            .fenced(class.fence.as_deref())
            .refusal(self.floor.headroom(class.kind.tenant))
            .is_none()
    }

    /// In eviction order. An account's borrowers are its first jobs in that order, until the rest is within quota.
    fn evictable(&self, class: ClassId) -> Vec<RunId> {
        let (tenants, usage) = (&self.scene.rules.tenants, self.floor.usage());
        let (kind, is_behind) = (self.scheduler.queue[class].kind, self.is_behind(class));
        let own = tenants.account(kind.tenant);
        let would_borrow =
            own.is_some_and(|own| Some(usage.held(own) + self.need(class).most()) > tenants[own].quota);
        let reclaims = own.is_some() && !would_borrow && usage.has_borrowers();
        let mut excess: FxHashMap<_, Gpus> = FxHashMap::default();
        let runs =
            self.floor.in_eviction_order().take_while(|&(_, priority)| reclaims || priority < kind.priority);
        let evictable = runs.filter(|&(id, priority)| {
            let (run, account) = (self.floor.run(id), tenants.account(self.floor.run(id).tenant));
            let is_borrower = account.is_some_and(|account| {
                let excess = excess.entry(account).or_insert_with(|| usage.borrowed(tenants, account));
                std::mem::replace(excess, excess.saturating_sub(run.allocation.charge)) > Gpus::ZERO
                    && run.allocation.charge > Gpus::ZERO
            });
            is_borrower || (priority < kind.priority && !is_behind && (!would_borrow || account == own))
        });
        evictable.map(|(id, _)| id).collect()
    }
}
