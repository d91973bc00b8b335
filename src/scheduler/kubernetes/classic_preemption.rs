//! How Kueue chooses victims without fair sharing: from the queues that borrow, and then from the workload's own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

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

/// A queue that has candidates.
struct Target {
    queue: HolderId,
    claim: Claim,
    /// The lowest holder that has both this queue and the workload's below it.
    common_cohort: HolderId,
}

/// Returns no victims if preemption would not help.
pub(super) fn victims(trial: &mut Trial<'_, '_>, shortage: &Shortage<'_>) -> Vec<WorkloadId> {
    let targets = targets(trial, shortage);
    let has_any = |claim| targets.iter().any(|it| it.claim == claim);
    let is_below_quota = shortage.contested.iter().all(|&id| !trial.usage.borrows_with(trial.queue, id, 1));
    let may_preempt_to_borrow = trial.rules.borrowing_threshold.is_some();
    let attempts: &[bool] = match (has_any(Claim::OwnQuota), has_any(Claim::Priority)) {
        (false, false) => &[true],
        _ if !may_preempt_to_borrow && !is_below_quota => &[true],
        (false, true) if !may_preempt_to_borrow => &[false, true],
        _ => &[true, false],
    };
    let mut found = attempts.iter().map(|&may_borrow| attempt(trial, shortage, &targets, may_borrow));
    found.find(|victims| !victims.is_empty()).unwrap_or_default()
}

/// Takes candidates in order until the workload fits. A queue is preempted from only for as long as it borrows, and so
/// does each cohort that it does not share with the workload.
fn attempt(
    trial: &mut Trial<'_, '_>,
    shortage: &Shortage<'_>,
    targets: &[Target],
    may_borrow: bool,
) -> Vec<WorkloadId> {
    let would_borrow = |trial: &Trial<'_, '_>| {
        shortage.charges.0.iter().any(|&(id, amount)| trial.usage.borrows_with(trial.queue, id, amount))
    };
    if !may_borrow && trial.without_own_candidates(shortage.contested, would_borrow) {
        return Vec::new();
    }
    let highest_to_borrow = trial.rules.borrowing_threshold.min(trial.class.priority.checked_sub(1));
    let is_limited = |target: &Target| may_borrow && target.claim == Claim::Priority;
    let targets = Vec::from_iter(targets.iter().filter(|it| highest_to_borrow.is_some() || !is_limited(it)));
    let mut lists =
        Vec::from_iter(targets.iter().map(|it| trial.candidates_in(it.queue, shortage.contested)));
    let mut next_of = |index: usize| {
        let candidate: Candidate = lists[index]
            .find(|it| !is_limited(targets[index]) || Some(it.priority()) <= highest_to_borrow)?;
        Some(Reverse((candidate.is_staying, targets[index].claim, candidate, index)))
    };
    let mut heads = BinaryHeap::from_iter((0..targets.len()).filter_map(&mut next_of));
    let (mut victims, savepoint) = (Vec::new(), trial.cycle.state.savepoint());
    while let Some(Reverse((.., candidate, index))) = heads.pop() {
        let Target { queue, common_cohort, .. } = *targets[index];
        if trial
            .usage
            .tree
            .chain(queue)
            .take_while(|&it| it != common_cohort)
            .all(|it| trial.usage.borrows_any(it, shortage.contested))
        {
            trial.change::<true>(candidate.id(), shortage);
            victims.push(candidate.id());
            if trial.fits(shortage, may_borrow) {
                break;
            }
            heads.extend(next_of(index));
        }
    }
    trial.conclude(victims, savepoint, shortage, may_borrow)
}

/// Finds the queues with candidates: the workload's own, and those of ever wider cohorts around it.
fn targets(trial: &Trial<'_, '_>, shortage: &Shortage<'_>) -> Vec<Target> {
    let mut found = vec![Target { queue: trial.queue, claim: Claim::SameQueue, common_cohort: trial.queue }];
    let (mut rest, mut has_own_quota) = (shortage.charges.clone(), false);
    let reach = if trial.rules.reclaim_within_cohort == PreemptionPolicy::Never { 0 } else { usize::MAX };
    for (inner, common_cohort) in trial.usage.tree.chain(trial.queue).tuple_windows().take(reach) {
        has_own_quota |= rest.0.iter().all(|&(id, amount)| !trial.usage.borrows_with(inner, id, amount));
        for (id, amount) in &mut rest.0 {
            *amount = (*amount - trial.usage.kept_and_unused(inner, *id)).max(0);
        }
        let claim = if has_own_quota { Claim::OwnQuota } else { Claim::Priority };
        let queues = trial.borrowers_below(common_cohort, inner, shortage.contested);
        found.extend(queues.into_iter().map(|queue| Target { queue, claim, common_cohort }));
    }
    found.retain(|it| trial.candidates_in(it.queue, shortage.contested).next().is_some());
    found
}
