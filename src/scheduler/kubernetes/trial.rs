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
    /// Workloads that are on their way out already go first.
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
        }
    }

    /// The workloads of a queue that use a contested quota, and that the pending workload's policy lets it preempt.
    pub fn candidates_in(&self, queue: HolderId, contested: &[QuotaId]) -> impl Iterator<Item = Candidate> {
        let is_in_own_queue = queue == self.queue;
        let policy =
            if is_in_own_queue { self.rules.within_cluster_queue } else { self.rules.reclaim_within_cohort };
        let (workloads, priority, ticket) =
            (self.workloads, self.class.priority, self.workloads[self.workload].ticket);
        let in_reach = workloads.admitted(queue).take_while(move |(key, _)| match policy {
            PreemptionPolicy::Never => false,
            PreemptionPolicy::LowerPriority => key.priority < priority,
            PreemptionPolicy::LowerOrNewerEqualPriority => key.priority <= priority,
            PreemptionPolicy::Any => true,
        });
        let allowed = in_reach.filter(move |&(key, admission)| {
            (policy != PreemptionPolicy::LowerOrNewerEqualPriority || ticket < workloads[key.workload].ticket)
                && admission.charges.meets(contested)
        });
        allowed.map(move |(key, admission)| Candidate {
            is_staying: !admission.is_evicted,
            is_in_own_queue,
            key,
        })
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
        let members = if shortage.applicants.is_empty() { &[] } else { &workload.members[..] };
        for member in members {
            match self.cycle.state.running_id(member.job) {
                Some(id) if REMOVE => self.cycle.state.lift(id),
                Some(id) => self.cycle.state.put_back(id),
                None => {}
            }
        }
    }

    pub fn fits(&mut self, shortage: &Shortage<'_>, may_borrow: bool) -> bool {
        let borrows =
            || shortage.charges.0.iter().any(|&(id, amount)| self.usage.borrows_with(self.queue, id, amount));
        self.usage.has_room(self.queue, shortage.charges)
            && (may_borrow || !borrows())
            && (shortage.applicants.is_empty() || could_place(self.cycle, shortage.applicants))
    }

    /// Ends a search that has removed `victims`, and puts them all back. If the workload fits without them, returns
    /// those that cannot be spared, which are tried from the last but one to the first.
    pub fn conclude(
        &mut self,
        mut victims: Vec<WorkloadId>,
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
            }
        }
        victims.iter().for_each(|&victim| self.change::<false>(victim, shortage));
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
            match tree[child].height {
                0 => queues.push(child),
                _ => queues.extend(self.borrowers_below(child, skipped, contested)),
            }
        }
        queues
    }
}
