//! Tries a pending workload against the quotas and the nodes, as they would be without some admitted workloads.

use smallvec::SmallVec;

use super::classes::{Class, FlavorChoice};
use super::placer::{Applicant, Applicants, could_place};
use super::queue::WorkloadId;
use super::quotas::{Charges, QuotaUsage};
use super::workloads::{VictimKey, Workloads};
use crate::rules::kubernetes::{ClusterQueue, HolderId, QuotaId};
use crate::scenario::PreemptionPolicy;
use crate::scheduler::Cycle;
use crate::state::Savepoint;

/// What a workload needs victims for.
pub(super) struct Shortage<'a> {
    pub charges: &'a Charges,
    /// The quotas that are short. Only workloads that use one of them are preempted.
    pub contested: &'a [QuotaId],
    /// The jobs that need nodes too, as their flavors have a Topology.
    pub applicants: &'a [Applicant<'a>],
}

/// An admitted workload that may be preempted. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Candidate {
    pub is_staying: bool,
    pub is_in_own_queue: bool,
    pub key: VictimKey,
}

pub(super) struct Trial<'a, 'c> {
    pub workloads: &'a Workloads,
    pub usage: &'a mut QuotaUsage,
    pub cycle: &'a mut Cycle<'c>,
    pub workload: WorkloadId,
    pub class: &'a Class,
    pub queue: HolderId,
    pub rules: &'a ClusterQueue,
    /// The workloads that have been taken off the quotas and are still on their nodes, which matter only once the quotas fit.
    to_lift: Vec<WorkloadId>,
}

/// The jobs of a workload, in these flavors.
pub(super) fn applicants<'a>(
    workloads: &'a Workloads,
    id: WorkloadId,
    flavors: impl IntoIterator<Item = &'a FlavorChoice>,
) -> Applicants<'a> {
    let (class, members) = (workloads.class(id), &workloads[id].members);
    let profile = &workloads.config.profiles[class.profile];
    let parts = members.iter().zip(&class.pod_sets).zip(flavors);
    parts
        .map(|((member, pod_set), flavors)| Applicant { job: member.job, pod_set, flavors, profile })
        .collect()
}

impl Candidate {
    pub fn id(self) -> WorkloadId {
        self.key.workload
    }

    pub fn priority(self) -> i32 {
        self.key.priority
    }
}

impl<'a, 'c> Trial<'a, 'c> {
    pub fn new(
        workloads: &'a Workloads,
        usage: &'a mut QuotaUsage,
        cycle: &'a mut Cycle<'c>,
        workload: WorkloadId,
    ) -> Self {
        let queue = workloads.queue(workload);
        Self {
            workloads,
            usage,
            cycle,
            workload,
            class: workloads.class(workload),
            queue,
            rules: workloads.rules(queue),
            to_lift: Vec::new(),
        }
    }

    /// The workloads of a queue that use a contested quota, and that the pending workload's policy lets it preempt.
    pub fn candidates_in<'s>(
        &self,
        queue: HolderId,
        contested: &'s [QuotaId],
    ) -> impl Iterator<Item = Candidate> + use<'a, 's> {
        let is_in_own_queue = queue == self.queue;
        let policy =
            if is_in_own_queue { self.rules.within_cluster_queue } else { self.rules.reclaim_within_cohort };
        let (workloads, priority, ticket) =
            (self.workloads, self.class.priority, self.workloads[self.workload].ticket);
        let is_in_reach = move |key: &VictimKey| match policy {
            PreemptionPolicy::Never => false,
            PreemptionPolicy::LowerPriority => key.priority < priority,
            PreemptionPolicy::LowerOrNewerEqualPriority => key.priority <= priority,
            PreemptionPolicy::Any => true,
        };
        let first = workloads.admitted(queue).take_while(move |(key, _)| !key.is_staying || is_in_reach(key));
        let allowed = first.filter(move |(key, admission)| {
            is_in_reach(key)
                && (policy != PreemptionPolicy::LowerOrNewerEqualPriority
                    || key.priority < priority
                    || ticket.since < workloads[key.workload].ticket.since)
                && admission.charges.meets(contested)
        });
        allowed.map(move |(key, _)| Candidate { is_staying: key.is_staying, is_in_own_queue, key })
    }

    /// Calls `look` with the quotas as they would be without any candidate of the workload's own queue.
    pub fn without_own_candidates<T>(&mut self, contested: &[QuotaId], look: impl FnOnce(&Self) -> T) -> T {
        let mut freed = Charges::default();
        for admission in self
            .candidates_in(self.queue, contested)
            .filter_map(|it| self.workloads[it.id()].admission.as_ref())
        {
            freed.add(&admission.charges);
        }
        self.usage.refund(self.queue, &freed);
        let seen = look(self);
        self.usage.charge(self.queue, &freed);
        seen
    }

    /// Whether the workload has one PodSet, and would take its queue past a borrowing limit in every flavor, whatever it
    /// preempted there.
    pub fn is_past_own_limits(&mut self) -> bool {
        let [pod_set] = &self.class.pod_sets[..] else { return false };
        let options = pod_set.demands().iter().flat_map(|demand| demand.eligible());
        let ids = SmallVec::<[_; 6]>::from_iter(options.flat_map(|it| &it.charges.0).map(|&(id, _)| id));
        let is_past = |Self { class, usage, queue, .. }: &Self| {
            !class.fits_in(|id| usage.tree.quota(*queue, id).most - usage.used(*queue, id))
        };
        is_past(self)
            && (self.rules.within_cluster_queue == PreemptionPolicy::Never
                || self.without_own_candidates(&ids, is_past))
    }

    /// Takes an admitted workload off the quotas, and off its nodes if those matter; or with `REMOVE` false puts it back.
    pub fn change<const REMOVE: bool>(&mut self, victim: WorkloadId, shortage: &Shortage<'_>) {
        let (workload, queue) = (&self.workloads[victim], self.workloads.queue(victim));
        if let Some(admission) = &workload.admission {
            if REMOVE {
                self.usage.refund(queue, &admission.charges)
            } else {
                self.usage.charge(queue, &admission.charges)
            }
        }
        if shortage.applicants.is_empty() {
            return;
        } else if REMOVE {
            return self.to_lift.push(victim);
        }
        for member in &workload.members {
            if let Some(id) = self.cycle.state.running_id(member.job) {
                self.cycle.state.put_back(id);
            }
        }
    }

    pub fn fits(&mut self, shortage: &Shortage<'_>, may_borrow: bool) -> bool {
        let borrows =
            || shortage.charges.0.iter().any(|&(id, amount)| self.usage.borrows_with(self.queue, id, amount));
        if !self.usage.has_room(self.queue, shortage.charges) || (!may_borrow && borrows()) {
            return false;
        }
        self.lift();
        shortage.applicants.is_empty() || could_place(self.cycle, shortage.applicants)
    }

    fn lift(&mut self) {
        for member in self.to_lift.drain(..).flat_map(|victim| &self.workloads[victim].members) {
            if let Some(id) = self.cycle.state.running_id(member.job) {
                self.cycle.state.lift(id);
            }
        }
    }

    /// Ends a search that has removed `victims` since `savepoint`, and puts them all back. If the workload fits without them, returns
    /// those that cannot be spared, which are tried from the last but one to the first.
    pub fn conclude(
        &mut self,
        mut victims: Vec<WorkloadId>,
        savepoint: Savepoint,
        shortage: &Shortage<'_>,
        may_borrow: bool,
    ) -> Vec<WorkloadId> {
        let fits = !victims.is_empty() && self.fits(shortage, may_borrow);
        for index in (0..if fits { victims.len() - 1 } else { 0 }).rev() {
            self.change::<false>(victims[index], shortage);
            if self.fits(shortage, may_borrow) {
                victims.remove(index);
            } else {
                self.change::<true>(victims[index], shortage);
                self.lift();
            }
        }
        victims
            .iter()
            .for_each(|&victim| self.change::<false>(victim, &Shortage { applicants: &[], ..*shortage }));
        self.to_lift.clear();
        self.cycle.state.roll_back_to(savepoint);
        if fits { victims } else { Vec::new() }
    }

    /// The queues below a holder that borrow a contested quota, as do all cohorts between. `skipped` is left out.
    pub fn borrowers_below(
        &self,
        holder: HolderId,
        skipped: HolderId,
        contested: &[QuotaId],
    ) -> SmallVec<[HolderId; 8]> {
        let (tree, mut queues) = (&self.usage.tree, SmallVec::new());
        for &child in
            tree[holder].children.iter().filter(|&&it| it != skipped && self.usage.borrows_any(it, contested))
        {
            match tree[child].is_queue {
                true => queues.push(child),
                false => queues.extend(self.borrowers_below(child, skipped, contested)),
            }
        }
        queues
    }
}
