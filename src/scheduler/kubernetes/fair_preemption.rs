//! How Kueue chooses victims under fair sharing: from the queue with the highest share, for as long as a strategy allows.

use std::collections::{BTreeMap, VecDeque};

use super::queue::WorkloadId;
use super::quotas::QuotaUsage;
use super::trial::{Candidate, Shortage, Trial};
use crate::rules::kubernetes::HolderId;
use crate::scenario::{PreemptionPolicy, PreemptionStrategy};

/// The candidates that are left in each queue, in order. No list is empty.
type Candidates = BTreeMap<HolderId, VecDeque<Candidate>>;

/// A search for victims. The pending workload's charges count as in use throughout.
struct Search<'s, 'a, 'c> {
    trial: &'s mut Trial<'a, 'c>,
    shortage: &'s Shortage<'s>,
    victims: Vec<WorkloadId>,
}

/// Returns no victims if preemption would not help.
pub(super) fn victims(
    trial: &mut Trial<'_, '_>,
    shortage: &Shortage<'_>,
    strategies: &[PreemptionStrategy],
) -> Vec<WorkloadId> {
    trial.usage.charge(trial.queue, shortage.charges);
    let mut search = Search { trial, shortage, victims: Vec::new() };
    let candidates = search.candidates();
    if let Some(passed_over) = search.apply_first_strategy(candidates, strategies[0])
        && strategies.len() > 1
    {
        search.apply_second_strategy(passed_over);
    }
    let victims = search.victims;
    trial.usage.refund(trial.queue, shortage.charges);
    trial.conclude(victims, shortage, true)
}

impl Search<'_, '_, '_> {
    fn candidates(&self) -> Candidates {
        let (trial, contested) = (&*self.trial, self.shortage.contested);
        let tree = &trial.usage.tree;
        let in_order = |queue| {
            let mut candidates = Vec::from_iter(trial.candidates_in(queue, contested));
            candidates.sort_unstable();
            (!candidates.is_empty()).then(|| (queue, candidates.into()))
        };
        let mut candidates = Candidates::from_iter(in_order(trial.queue));
        if trial.rules.reclaim_within_cohort != PreemptionPolicy::Never {
            let queues = tree.holders().take(trial.workloads.config.kueue.queues.len());
            let others = queues.filter(|&it| it != trial.queue && tree[it].root == tree[trial.queue].root);
            // With no victim in its own queue, the workload's share cannot fall, and a lower share is safe from it.
            let is_safe = |queue| {
                let [own, other] = self.rivals(queue).map(|holder| trial.usage.share(holder));
                other < own && tree[tree[queue].root].height == 1 && !self.is_within_quota()
            };
            let has_own = !candidates.is_empty();
            candidates.extend(
                others
                    .filter(|&it| trial.usage.borrows_any(it, contested) && (has_own || !is_safe(it)))
                    .filter_map(in_order),
            );
        }
        candidates
    }

    /// A workload that stays within its queue's nominal quota takes that back whatever the shares.
    fn is_within_quota(&self) -> bool {
        !self.trial.usage.borrows_any(self.trial.queue, self.shortage.contested)
    }

    /// The holders whose shares are compared: on each side, the one just below the lowest cohort that has both queues.
    fn rivals(&self, queue: HolderId) -> [HolderId; 2] {
        let tree = &self.trial.usage.tree;
        [(self.trial.queue, queue), (queue, self.trial.queue)].map(|(own, other)| {
            tree.chain(own)
                .take_while(|&holder| tree.chain(other).all(|it| it != holder))
                .last()
                .unwrap_or(own)
        })
    }

    /// Adds a victim, and returns whether the workload now fits.
    fn preempt(&mut self, candidate: Candidate) -> bool {
        let Self { trial, shortage, victims } = self;
        trial.change::<true>(candidate.id(), shortage);
        victims.push(candidate.id());
        trial.usage.refund(trial.queue, shortage.charges);
        let fits = trial.fits(shortage, true);
        trial.usage.charge(trial.queue, shortage.charges);
        fits
    }

    /// Returns the candidates that the strategy has spared, or `None` once the workload fits.
    fn apply_first_strategy(
        &mut self,
        mut candidates: Candidates,
        strategy: PreemptionStrategy,
    ) -> Option<Candidates> {
        let (mut spared, is_within_quota) = (Candidates::new(), self.is_within_quota());
        while let Some(queue) = self.next_queue(&candidates) {
            let [own, other] = self.rivals(queue);
            let (own_share, initial_share) = (self.trial.usage.share(own), self.trial.usage.share(other));
            let mut left = candidates.remove(&queue)?;
            while let Some(candidate) = left.pop_front() {
                let is_allowed = queue == self.trial.queue
                    || is_within_quota
                    || match strategy {
                        PreemptionStrategy::LessThanInitialShare => own_share < initial_share,
                        PreemptionStrategy::LessThanOrEqualToFinalShare => {
                            own_share <= initial_share && own_share <= self.share_without(other, candidate)
                        }
                    };
                if !is_allowed {
                    spared.entry(queue).or_default().push_back(candidate);
                } else if self.preempt(candidate) {
                    return None;
                } else {
                    break;
                }
            }
            candidates.extend((!left.is_empty()).then_some((queue, left)));
        }
        Some(spared)
    }

    /// Takes at most one more victim from each queue whose share is above the workload's.
    fn apply_second_strategy(&mut self, mut candidates: Candidates) {
        while let Some((queue, left)) =
            self.next_queue(&candidates).and_then(|queue| candidates.remove_entry(&queue))
        {
            let [own, other] = self.rivals(queue).map(|holder| self.trial.usage.share(holder));
            if own < other && self.preempt(left[0]) {
                return;
            }
        }
    }

    fn share_without(&mut self, holder: HolderId, candidate: Candidate) -> f64 {
        let on_quotas = Shortage { applicants: &[], ..*self.shortage };
        self.trial.change::<true>(candidate.id(), &on_quotas);
        let share = self.trial.usage.share(holder);
        self.trial.change::<false>(candidate.id(), &on_quotas);
        share
    }

    /// Goes down from the root, each time to the child with the highest share that has a candidate below it. A holder
    /// that borrows nothing is passed over, unless the workload itself is in it.
    fn next_queue(&self, candidates: &Candidates) -> Option<HolderId> {
        let usage: &QuotaUsage = self.trial.usage;
        let is_open =
            |holder| usage.share(holder) > 0.0 || usage.tree.chain(self.trial.queue).any(|it| it == holder);
        let mut queues =
            Vec::from_iter(candidates.keys().copied().filter(|&queue| usage.tree.chain(queue).all(is_open)));
        let mut holder = usage.tree[self.trial.queue].root;
        while usage.tree[holder].height > 0 {
            let child_above =
                |queue| usage.tree.chain(queue).find(|&it| usage.tree[it].parent == Some(holder));
            let ranked = queues.iter().filter_map(|&queue| Some((child_above(queue)?, queue))).map(
                |(child, queue)| {
                    (usage.share(child), child != queue, std::cmp::Reverse(candidates[&queue][0]), child)
                },
            );
            let (.., best) = ranked.max_by(|a, b| a.0.total_cmp(&b.0).then((a.1, a.2).cmp(&(b.1, b.2))))?;
            queues.retain(|&queue| child_above(queue) == Some(best));
            holder = best;
        }
        queues.first().copied()
    }
}
