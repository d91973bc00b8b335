//! Finds the running jobs that a waiting one should preempt: only if it then starts, and none that it need not.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Round, Start};
use crate::base::error::Result;
use crate::base::units::Gpus;
use crate::fit::Fit;
use crate::scenario::Backfill;
use crate::scheduler::Assignment;
use crate::scheduler::builtin::queue::{Class, ClassId, FailedPreemption, PendingJob};
use crate::state::{RunningId, RunningJob};
use crate::workload::TenantId;

impl Round<'_, '_> {
    fn circumstances(&self, class: ClassId) -> FailedPreemption {
        FailedPreemption { version: self.cycle.state.version(), is_behind_head: self.is_behind_head(class) }
    }

    /// Whether a class that does not fit is worth a search for victims.
    #[inline]
    pub(super) fn may_preempt(&self, id: ClassId) -> bool {
        let (state, class) = (&self.cycle.state, self.class(id));
        let outranks_some =
            || state.preemptible().next().is_some_and(|(_, lowest)| lowest < class.kind.priority);
        let has_possible_victims = || match state.usage().has_borrowers() {
            true => self.is_entitled(class.kind.tenant, class.most, class.kind.tenant) || outranks_some(),
            false => !self.is_behind_head(id) && outranks_some(),
        };
        self.model.config.preempts
            && class.failed_preemption != Some(self.circumstances(id))
            && has_possible_victims()
    }

    /// Places a job as if its victims had gone, by the same rules as any other job.
    pub(super) fn preempt_for(&mut self, job: PendingJob) -> Result<Option<Start>> {
        let savepoint = self.cycle.state.savepoint();
        let Some(victims) = self.lift_victims(job.class) else {
            self.cycle.state.roll_back_to(savepoint);
            self.pending.queue[job.class].failed_preemption = Some(self.circumstances(job.class));
            return Ok(None);
        };
        self.cycle.state.new_version();
        for &id in &victims {
            self.reservations.remove_running(self.cycle.cluster(), id, self.cycle.state.running_job(id));
        }
        self.forget_reservations();
        let assignment = self.place(job)?.filter(|assignment| !self.would_be_reclaimed(assignment, &victims));

        self.cycle.state.roll_back_to(savepoint);
        for &id in &victims {
            self.reservations.add_running(self.cycle.cluster(), id, self.cycle.state.running_job(id));
        }
        self.forget_reservations();
        if self.look_alike_to_policy(job.class) {
            self.cut_off_at(job);
        }
        let victims = victims.into_iter().map(|id| self.cycle.state.running_job(id).job).collect();
        Ok(assignment.map(|assignment| Start { assignment, victims }))
    }

    fn forget_reservations(&mut self) {
        self.reservations.timetable.discard();
        self.head_reservations.clear();
        self.is_timetable_synced = false;
    }

    /// Lifts candidates until the job fits, and then puts back, the last first, each that it does not need gone.
    fn lift_victims(&mut self, class: ClassId) -> Option<Vec<RunningId>> {
        let mut candidates = self.preemptible_by(class).into_iter();
        let mut victims = Vec::new();
        while !self.would_start(class) {
            let victim = candidates.next()?;
            self.cycle.state.lift(victim);
            victims.push(victim);
        }
        for index in (0..victims.len()).rev() {
            self.cycle.state.put_back(victims[index]);
            if self.would_start(class) {
                victims.remove(index);
            } else {
                self.cycle.state.undo_last();
            }
        }
        Some(victims)
    }

    /// Whether the jobs of a class fit the cluster as the transaction has changed it, which no cache knows.
    fn would_start(&self, id: ClassId) -> bool {
        let (state, class) = (&self.cycle.state, self.class(id));
        let fit = Fit::new(state.occupancy(), self.need(id)).restricted(class.restrictions.as_deref());
        class.most <= state.headroom(class.kind.tenant) && fit.refusal().is_none()
    }

    /// Whether so many more GPUs keep a tenant within its account's quota, and within that of each ancestor that it
    /// does not share with a rival. If so, it may reclaim from that rival.
    fn is_entitled(&self, tenant: TenantId, gpus: Gpus, rival: TenantId) -> bool {
        let (tenants, usage) = (&self.model.rules.tenants, self.cycle.state.usage());
        let is_within = |id: TenantId| tenants[id].quota.is_none_or(|quota| usage.held(id) + gpus <= quota);
        tenants.quota_owner(tenant).is_some_and(is_within)
            && tenants.chain(tenant).all(|id| tenants.is_under(rival, id) || is_within(id))
    }

    /// With the victims lifted: whether the job would borrow, and so be preempted in turn by one of them, or by a
    /// waiting job that it takes the place of. The first would go on for ever, and the second be an eviction in vain.
    fn would_be_reclaimed(&mut self, assignment: &Assignment, victims: &[RunningId]) -> bool {
        let (tenants, own) = (&self.model.rules.tenants, self.model.workload.job(assignment.job).tenant);
        if tenants.quota_owner(own).is_none() {
            return false;
        }
        let could_reclaim = |tenant, gpus| {
            tenants.quota_owner(tenant) != tenants.quota_owner(own)
                && self.is_entitled(tenant, gpus, own)
                && !self.is_entitled(own, assignment.allocation.charge, tenant)
        };
        let mut victims = victims.iter().map(|&id| self.cycle.state.running_job(id));
        if victims.any(|victim| could_reclaim(victim.tenant, victim.allocation.charge)) {
            return true;
        }
        // Without backfill, no job behind this one is tried.
        if self.model.config.backfill == Backfill::None {
            return false;
        }
        let is_rival = |&id: &ClassId| {
            could_reclaim(self.class(id).kind.tenant, self.class(id).most) && self.would_start(id)
        };
        let rivals = Vec::from_iter(self.pending.queue.active().iter().copied().filter(is_rival));
        let savepoint = self.cycle.state.savepoint();
        self.cycle.state.take(Arc::new(assignment.allocation.clone()));
        let displaces_a_rival = rivals.into_iter().any(|class| !self.would_start(class));
        self.cycle.state.roll_back_to(savepoint);
        displaces_a_rival
    }

    /// The jobs that a class may preempt, in eviction order. A tenant's borrowers are its first jobs in that order,
    /// until the rest is within its quota.
    fn preemptible_by(&self, class: ClassId) -> Vec<RunningId> {
        let (state, tenants) = (&self.cycle.state, &self.model.rules.tenants);
        let (usage, &Class { kind, most, .. }) = (state.usage(), self.class(class));
        let (own_account, is_behind_head) = (tenants.quota_owner(kind.tenant), self.is_behind_head(class));
        let may_reclaim = usage.has_borrowers() && self.is_entitled(kind.tenant, most, kind.tenant);
        // For each tenant: what it would still borrow without its jobs that have been met so far.
        let mut borrowed: FxHashMap<TenantId, Gpus> = FxHashMap::default();
        let mut candidates = Vec::new();
        for (id, priority) in
            state.preemptible().take_while(|&(_, priority)| may_reclaim || priority < kind.priority)
        {
            let RunningJob { tenant, ref allocation, .. } = *state.running_job(id);
            let (mut borrows, mut borrows_from_outside) = (false, false);
            if usage.has_borrowers() && allocation.charge > Gpus::ZERO {
                for borrower in tenants.chain(tenant) {
                    let left = borrowed.entry(borrower).or_insert_with(|| usage.borrowed(tenants, borrower));
                    let is_over =
                        std::mem::replace(left, left.saturating_sub(allocation.charge)) > Gpus::ZERO;
                    borrows |= is_over;
                    borrows_from_outside |= is_over && !tenants.is_under(kind.tenant, borrower);
                }
            }
            let is_entitled = self.is_entitled(kind.tenant, most, tenant);
            let may_outrank = !is_behind_head
                && (own_account.is_none() || is_entitled || tenants.quota_owner(tenant) == own_account);
            if (is_entitled && borrows_from_outside) || (priority < kind.priority && (borrows || may_outrank))
            {
                candidates.push(id);
            }
        }
        candidates
    }
}
