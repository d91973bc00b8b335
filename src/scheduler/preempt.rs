//! Finds the running jobs that a waiting one should evict: only if it then starts, and none that it need not.

use rustc_hash::FxHashMap;

use super::queue::{Class, Waiter};
use super::trial::Trial;
use super::{ClassId, Run, RunId};
use crate::error::Result;
use crate::fit::Fit;
use crate::scenario::Backfill;
use crate::units::Gpus;
use crate::workload::TenantId;

impl Trial<'_, '_> {
    fn stamp(&self, class: ClassId) -> (u64, u64, bool) {
        (self.floor.taken, self.floor.freed, self.is_behind(class))
    }

    /// Whether a class that does not fit is worth a search for victims.
    #[inline]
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
        let run = self.place(waiter).map(|run| run.filter(|run| !self.would_be_reclaimed(run, &victims)));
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

    /// Whether so many more GPUs keep a tenant within its account's quota, and within that of each ancestor that it
    /// does not share with a rival. If so, it may reclaim from that rival.
    fn is_entitled(&self, tenant: TenantId, gpus: Gpus, rival: TenantId) -> bool {
        let tenants = &self.scene.rules.tenants;
        let is_within =
            |id: TenantId| tenants[id].quota.is_none_or(|quota| self.floor.usage().held(id) + gpus <= quota);
        tenants.account(tenant).is_some_and(is_within)
            && tenants.chain(tenant).all(|id| tenants.is_under(rival, id) || is_within(id))
    }

    /// With the victims lifted: whether the job would borrow, and so be evicted in turn by one of them, or by a
    /// waiting job that it takes the place of. The first would be a cycle, and the second an eviction in vain.
    fn would_be_reclaimed(&mut self, run: &Run, victims: &[RunId]) -> bool {
        let (tenants, queue) = (&self.scene.rules.tenants, &self.scheduler.queue);
        let reclaims = |tenant, gpus| {
            tenants.account(tenant) != tenants.account(run.tenant)
                && self.is_entitled(tenant, gpus, run.tenant)
                && !self.is_entitled(run.tenant, run.allocation.charge, tenant)
        };
        if tenants.account(run.tenant).is_none() {
            return false;
        }
        if victims
            .iter()
            .map(|&victim| self.floor.run(victim))
            .any(|victim| reclaims(victim.tenant, victim.allocation.charge))
        {
            return true;
        }
        let is_rival = |&class: &ClassId| {
            reclaims(queue[class].kind.tenant, queue[class].most) && self.would_start(class)
        };
        let is_tried = self.scene.discipline.backfill != Backfill::None;
        let rivals: Vec<_> = queue.active().iter().copied().filter(|_| is_tried).filter(is_rival).collect();
        self.floor.occupancy.take(&run.allocation);
        let displaces_one = rivals.into_iter().any(|class| !self.would_start(class));
        self.floor.occupancy.release(&run.allocation);
        displaces_one
    }

    /// In eviction order. A tenant's borrowers are its first jobs in that order, until the rest is within quota.
    fn evictable(&self, class: ClassId) -> Vec<RunId> {
        let (tenants, usage) = (&self.scene.rules.tenants, self.floor.usage());
        let (Class { kind, most, .. }, is_behind) = (&self.scheduler.queue[class], self.is_behind(class));
        let own = tenants.account(kind.tenant);
        let may_reclaim = usage.has_borrowers() && self.is_entitled(kind.tenant, *most, kind.tenant);
        let mut excess: FxHashMap<_, Gpus> = FxHashMap::default();
        let runs = self
            .floor
            .in_eviction_order()
            .take_while(|&(_, priority)| may_reclaim || priority < kind.priority);
        let evictable = runs.filter(|&(id, priority)| {
            let Run { tenant, allocation, .. } = self.floor.run(id);
            let (mut borrows, mut borrows_apart) = (false, false);
            for lender in
                tenants.chain(*tenant).filter(|_| usage.has_borrowers() && allocation.charge > Gpus::ZERO)
            {
                let excess = excess.entry(lender).or_insert_with(|| usage.borrowed(tenants, lender));
                let is_over =
                    std::mem::replace(excess, excess.saturating_sub(allocation.charge)) > Gpus::ZERO;
                borrows |= is_over;
                borrows_apart |= is_over && !tenants.is_under(kind.tenant, lender);
            }
            let is_entitled = self.is_entitled(kind.tenant, *most, *tenant);
            let may_outrank = !is_behind && (own.is_none() || is_entitled || tenants.account(*tenant) == own);
            (is_entitled && borrows_apart) || (priority < kind.priority && (borrows || may_outrank))
        });
        evictable.map(|(id, _)| id).collect()
    }
}
