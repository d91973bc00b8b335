//! How Kueue chooses victims under fair sharing: from the queue with the highest share, for as long as a strategy allows.

use std::collections::{BTreeMap, VecDeque};

use itertools::Itertools;
use smallvec::SmallVec;

use super::queue::WorkloadId;
use super::trial::{Candidate, Shortage, Trial};
use crate::rules::kubernetes::HolderId;
use crate::scenario::{PreemptionPolicy, PreemptionStrategy};

/// The candidates that are left in one queue. Most queues are never preempted from, so only the first is known at first.
struct List {
    first: Candidate,
    rest: Option<VecDeque<Candidate>>,
}

type Candidates = BTreeMap<HolderId, List>;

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
    let savepoint = trial.cycle.state.savepoint();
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
    trial.conclude(victims, savepoint, shortage, true)
}

impl Search<'_, '_, '_> {
    /// Leaves out the queues that no strategy could preempt from: those whose side has a lower share than the workload's
    /// could fall to.
    fn candidates(&mut self) -> Candidates {
        let (contested, is_within_quota) = (self.shortage.contested, self.is_within_quota());
        let reach =
            if self.trial.rules.reclaim_within_cohort == PreemptionPolicy::Never { 0 } else { usize::MAX };
        let queues = self.trial.without_own_candidates(contested, |trial| {
            let (usage, mut queues) = (&*trial.usage, vec![trial.queue]);
            for (inner, cohort) in usage.tree.chain(trial.queue).tuple_windows().take(reach) {
                let lowest = if is_within_quota || queues.len() > 1 { 0.0 } else { usage.share(inner) };
                let mut rivals = Vec::from_iter(
                    usage.tree[cohort]
                        .children
                        .iter()
                        .copied()
                        .filter(|&it| it != inner && usage.share(it) >= lowest.max(f64::MIN_POSITIVE)),
                );
                while let Some(holder) = rivals.pop() {
                    rivals.extend(&usage.tree[holder].children);
                    queues.extend(
                        (usage.tree[holder].is_queue && usage.borrows_any(holder, contested))
                            .then_some(holder),
                    );
                }
            }
            queues
        });
        let list = |queue| {
            Some((queue, List { first: self.trial.candidates_in(queue, contested).next()?, rest: None }))
        };
        queues.into_iter().filter_map(list).collect()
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

    /// Returns the first candidate of each queue that the strategy has spared, or `None` once the workload fits.
    fn apply_first_strategy(
        &mut self,
        mut candidates: Candidates,
        strategy: PreemptionStrategy,
    ) -> Option<Candidates> {
        let (mut spared, is_within_quota) = (Candidates::new(), self.is_within_quota());
        while let Some(queue) = self.next_queue(&candidates) {
            let [own, other] = self.rivals(queue);
            let (own_share, initial_share) = (self.trial.usage.share(own), self.trial.usage.share(other));
            let (list, needs_no_strategy) =
                (candidates.remove(&queue)?, queue == self.trial.queue || is_within_quota);
            if !needs_no_strategy && own_share > initial_share {
                spared.entry(queue).or_insert(list);
                continue;
            }
            let mut left = list.rest.unwrap_or_else(|| {
                self.trial.candidates_in(queue, self.shortage.contested).skip(1).collect()
            });
            left.push_front(list.first);
            while let Some(candidate) = left.pop_front() {
                let is_allowed = needs_no_strategy
                    || match strategy {
                        PreemptionStrategy::LessThanInitialShare => own_share < initial_share,
                        PreemptionStrategy::LessThanOrEqualToFinalShare => {
                            own_share <= self.share_without(other, candidate)
                        }
                    };
                if !is_allowed {
                    spared.entry(queue).or_insert(List { first: candidate, rest: None });
                } else if self.preempt(candidate) {
                    return None;
                } else {
                    break;
                }
            }
            candidates.extend(left.pop_front().map(|first| (queue, List { first, rest: Some(left) })));
        }
        Some(spared)
    }

    /// Takes at most one more victim from each queue whose share is above the workload's.
    fn apply_second_strategy(&mut self, mut candidates: Candidates) {
        while let Some((queue, left)) =
            self.next_queue(&candidates).and_then(|queue| candidates.remove_entry(&queue))
        {
            let [own, other] = self.rivals(queue).map(|holder| self.trial.usage.share(holder));
            if own < other && self.preempt(left.first) {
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

    fn next_queue(&self, candidates: &Candidates) -> Option<HolderId> {
        self.next_below(self.trial.usage.tree[self.trial.queue].root, candidates)
    }

    /// Goes down from a holder, each time to the child with the highest share that has a candidate below it. A child that
    /// borrows nothing is passed over, unless the workload itself is in it.
    fn next_below(&self, holder: HolderId, candidates: &Candidates) -> Option<HolderId> {
        let (usage, tree) = (&*self.trial.usage, &self.trial.usage.tree);
        if tree[holder].is_queue {
            return candidates.contains_key(&holder).then_some(holder);
        }
        let children = tree[holder]
            .children
            .iter()
            .filter(|child| !tree[**child].is_queue || candidates.contains_key(child));
        let mut ranked = SmallVec::<[_; 16]>::from_iter(
            children.map(|&child| (usage.share(child), candidates.get(&child).map(|list| list.first), child)),
        );
        ranked.retain(|&mut (share, _, child)| {
            share > 0.0 || tree.chain(self.trial.queue).any(|it| it == child)
        });
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        ranked.into_iter().find_map(|(.., child)| self.next_below(child, candidates))
    }
}
