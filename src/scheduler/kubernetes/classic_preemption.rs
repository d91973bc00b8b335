//! How Kueue chooses victims without fair sharing: from the queues that borrow, and then from the workload's own.

use itertools::Itertools;

use super::queue::WorkloadId;
use super::trial::{Candidate, Shortage, Trial};
use crate::rules::kubernetes::HolderId;
use crate::scenario::PreemptionPolicy;

/// The right by which a workload may preempt another. Candidates are taken in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// The workload fits in the quota of its queue, or of a cohort that the victim is not in.
    OwnQuota,
    /// The workload has no such quota, and the victim's queue borrows.
    Priority,
    SameQueue,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Claimed {
    is_staying: bool,
    claim: Claim,
    candidate: Candidate,
    /// The lowest holder that has both queues below it.
    common_cohort: HolderId,
}

/// Returns no victims if preemption would not help.
pub(super) fn victims(trial: &mut Trial<'_, '_>, shortage: &Shortage<'_>) -> Vec<WorkloadId> {
    let candidates = candidates(trial, shortage);
    let has_any = |claim| candidates.iter().any(|it| it.claim == claim);
    let is_below_quota = shortage.contested.iter().all(|&id| !trial.usage.borrows_with(trial.queue, id, 1));
    let may_preempt_to_borrow = trial.rules.borrowing_threshold.is_some();
    let attempts: &[bool] = match (has_any(Claim::OwnQuota), has_any(Claim::Priority)) {
        (false, false) => &[true],
        _ if !may_preempt_to_borrow && !is_below_quota => &[true],
        (false, true) if !may_preempt_to_borrow => &[false, true],
        _ => &[true, false],
    };
    for &may_borrow in attempts {
        let mut victims = Vec::new();
        for claimed in &candidates {
            if is_valid(trial, shortage, claimed, may_borrow) {
                trial.change::<true>(claimed.candidate.id(), shortage);
                victims.push(claimed.candidate.id());
                if trial.fits(shortage, may_borrow) {
                    break;
                }
            }
        }
        let victims = trial.conclude(victims, shortage, may_borrow);
        if !victims.is_empty() {
            return victims;
        }
    }
    Vec::new()
}

/// Gathers the candidates from the workload's queue, and from ever wider cohorts around it.
fn candidates(trial: &Trial<'_, '_>, shortage: &Shortage<'_>) -> Vec<Claimed> {
    let mut found = Vec::new();
    let mut add = |queue, claim, common_cohort| {
        let candidates = trial.candidates_in(queue, shortage.contested);
        found.extend(candidates.map(|candidate| Claimed {
            is_staying: candidate.is_staying,
            claim,
            candidate,
            common_cohort,
        }));
    };
    add(trial.queue, Claim::SameQueue, trial.queue);
    let (mut rest, mut has_own_quota) = (shortage.charges.clone(), false);
    let reach = if trial.rules.reclaim_within_cohort == PreemptionPolicy::Never { 0 } else { usize::MAX };
    for (inner, cohort) in trial.usage.tree.chain(trial.queue).tuple_windows().take(reach) {
        has_own_quota |= rest.0.iter().all(|&(id, amount)| !trial.usage.borrows_with(inner, id, amount));
        for (id, amount) in &mut rest.0 {
            *amount = (*amount - trial.usage.kept_and_unused(inner, *id)).max(0);
        }
        for queue in trial.borrowers_below(cohort, inner, shortage.contested) {
            add(queue, if has_own_quota { Claim::OwnQuota } else { Claim::Priority }, cohort);
        }
    }
    found.sort_unstable();
    found
}

/// A queue is preempted from only for as long as it, and each cohort that it does not share with the workload, borrows.
fn is_valid(trial: &Trial<'_, '_>, shortage: &Shortage<'_>, claimed: &Claimed, may_borrow: bool) -> bool {
    let priority = claimed.candidate.priority();
    let yields_to_borrower =
        priority < trial.class.priority && Some(priority) <= trial.rules.borrowing_threshold;
    let holders = trial.usage.tree.chain(trial.workloads.queue(claimed.candidate.id()));
    (claimed.claim != Claim::Priority || !may_borrow || yields_to_borrower)
        && holders
            .take_while(|&it| it != claimed.common_cohort)
            .all(|it| trial.usage.borrows_any(it, shortage.contested))
}
