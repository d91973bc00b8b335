//! One pass over all queues, in one order. It visits only the jobs that could start, evict or become a head.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::line::Key;
use super::queue::{Class, Prospect, Waiter};
use super::trial::Trial;
use super::{ClassId, Floor, Run, RunId, Scheduler, Ticket};
use crate::error::Result;
use crate::placement::Policy;
use crate::scenario::Backfill;
use crate::units::Time;
use crate::workload::JobId;

/// Counting the jobs ahead of one takes a look at every class. Past so many classes and so many counts in one round, it
/// is cheaper to find the last job within the depth, once.
const FEW_CLASSES: usize = 32;
const FEW_CHECKS: u32 = 4;

/// A job that has left the queue. It is to start once its victims have been evicted.
pub(crate) struct Start {
    pub ticket: Ticket,
    pub run: Run,
    pub victims: Vec<RunId>,
}

/// It yields one start at a time, which the caller carries out before it asks for the next.
#[derive(Clone, Default)]
pub(crate) struct Pass {
    /// The place of the last job that was tried.
    after: Option<Key>,
    /// Each queue's first job that could not start, as far as they have been found.
    heads: Vec<Waiter>,
    /// Each class's next job that is worth trying.
    candidates: Candidates,
    /// Counts how often the candidates have been gathered.
    round: u64,
    /// The jobs that have evicted at this instant.
    evictors: (Time, Vec<JobId>),
}

/// Most rounds end with their first candidate, so the others are put in order only if it comes to them.
#[derive(Clone, Default)]
struct Candidates {
    unsorted: Vec<Waiter>,
    heap: BinaryHeap<Reverse<Waiter>>,
    has_popped: bool,
}

impl Candidates {
    fn clear(&mut self) {
        self.unsorted.clear();
        self.heap.clear();
        self.has_popped = false;
    }

    fn push(&mut self, waiter: Waiter) {
        self.unsorted.push(waiter);
    }

    fn retain(&mut self, keeps: impl Fn(&Waiter) -> bool) {
        self.unsorted.retain(&keeps);
        self.heap.retain(|Reverse(waiter)| keeps(waiter));
    }

    fn pop(&mut self) -> Option<Waiter> {
        if std::mem::replace(&mut self.has_popped, true) {
            self.unsorted.drain(..).for_each(|waiter| self.heap.push(Reverse(waiter)));
            return self.heap.pop().map(|Reverse(waiter)| waiter);
        }
        if self.unsorted.len() < 2 {
            return self.unsorted.pop();
        }
        let first = (0..self.unsorted.len()).min_by_key(|&index| self.unsorted[index].place)?;
        Some(self.unsorted.swap_remove(first))
    }
}

impl Scheduler<'_> {
    /// Whether any job fits, or might evict.
    fn has_hope(&mut self, floor: &Floor<'_>) -> bool {
        (0..self.queue.active().len()).any(|index| {
            self.scene.discipline.preempts || self.refusal(floor, self.queue.active()[index]).is_none()
        })
    }
}

impl Pass {
    pub fn begin(&mut self, scheduler: &mut Scheduler<'_>) {
        self.after = None;
        self.heads.clear();
        scheduler.declined.clear();
        if std::mem::replace(&mut self.evictors.0, scheduler.now) != scheduler.now {
            self.evictors.1.clear();
        }
    }

    pub fn next_start<'s>(
        &mut self,
        scheduler: &mut Scheduler<'s>,
        floor: &mut Floor<'s>,
        policy: &mut dyn Policy,
    ) -> Result<Option<Start>> {
        while scheduler.has_hope(floor) {
            self.round += 1;
            let mut trial = Trial::new(scheduler, floor, policy, &self.heads, self.round);
            self.candidates.clear();
            if let Some(first) = trial.sure_first() {
                self.candidates.push(first);
            } else {
                for index in 0..trial.scheduler.queue.active().len() {
                    if let Some(waiter) = trial.candidate(trial.scheduler.queue.active()[index], self.after) {
                        self.candidates.push(waiter);
                    }
                }
            }
            // A start or a new head changes what is worth trying, so either ends the round.
            let head = loop {
                let Some(found) = self.candidates.pop() else { return Ok(None) };
                if !trial.is_within_depth(found) {
                    // The other candidates of its queue are further back still.
                    let partition = |waiter: &Waiter| trial.scheduler.queue[waiter.class].partition;
                    self.candidates.retain(|other| partition(other) != partition(&found));
                    continue;
                }
                self.after = Some(found.place);
                let waiter = trial.scheduler.unpark(trial.floor, found);
                if let Some(start) = trial.attempt(waiter, !self.evictors.1.contains(&waiter.job()))? {
                    drop(trial);
                    scheduler.queue.remove(waiter);
                    if !start.victims.is_empty() {
                        self.evictors.1.push(waiter.job());
                        self.begin(scheduler);
                    }
                    return Ok(Some(start));
                }
                if trial.leads(waiter) {
                    break waiter;
                }
                trial
                    .candidate(found.class, self.after)
                    .into_iter()
                    .for_each(|next| self.candidates.push(next));
            };
            drop(trial);
            self.heads.push(head);
        }
        Ok(None)
    }
}

impl Trial<'_, '_> {
    /// Whether its queue has a head already.
    #[inline]
    pub fn is_behind(&self, class: ClassId) -> bool {
        let queue = &self.scheduler.queue;
        self.heads.iter().any(|head| queue[head.class].partition == queue[class].partition)
    }

    /// A job that is held by its quota blocks nobody, nor does one that cannot be promised any start.
    #[inline(always)]
    fn may_lead(&self, id: ClassId) -> bool {
        let class = &self.scheduler.queue[id];
        !self.is_behind(id) && class.prospect != Prospect::None && !self.is_held(class)
    }

    /// The first job of all, where it is sure to start or to become a head. The round then needs no other candidate.
    #[inline]
    fn sure_first(&self) -> Option<Waiter> {
        let queue = &self.scheduler.queue;
        let classes = if self.heads.is_empty()
            && !self.scene.rules.tenants.has_quotas
            && !self.scene.has_timers
            && !self.scene.is_gated
        {
            queue.active()
        } else {
            &[]
        };
        classes.iter().filter_map(|&class| queue[class].first()).min_by_key(|first| first.place)
    }

    fn leads(&mut self, waiter: Waiter) -> bool {
        self.may_lead(waiter.class)
            && (self.scheduler.queue[waiter.class].prospect == Prospect::Sure
                || self.promise_to(waiter).is_some())
    }

    #[inline(always)]
    fn candidate(&mut self, class: ClassId, after: Option<Key>) -> Option<Waiter> {
        let longest = if self.may_lead(class) || self.scheduler.queue[class].kind.is_urgent {
            Time::NEVER
        } else if self.is_behind(class) && self.scene.discipline.backfill == Backfill::None {
            return None;
        } else if self.scheduler.refusal(self.floor, class).is_none() || self.may_evict(class) {
            self.longest_worth_trying(class)?
        } else {
            return None;
        };
        self.scheduler.queue.next(class, after, longest)
    }

    #[inline]
    fn is_within_depth(&mut self, waiter: Waiter) -> bool {
        let (queue, depth) = (&self.scheduler.queue, self.scene.discipline.depth);
        let partition = queue[waiter.class].partition;
        let counts = |class: &Class| class.partition == partition && !self.is_held(class);
        if queue.len() <= depth || queue.active().len() <= FEW_CLASSES || self.depth_checks < FEW_CHECKS {
            let is_within = queue.is_within(depth, waiter.place, counts);
            self.depth_checks += 1;
            return is_within;
        }
        let known = self.depths.iter().find(|known| known.0 == partition).map(|known| known.1);
        let last = known.unwrap_or_else(|| queue.in_order(counts, |_| true).nth(depth as usize - 1));
        self.depths.extend(known.is_none().then_some((partition, last)));
        last.is_none_or(|last| waiter.place <= last)
    }

    fn attempt(&mut self, waiter: Waiter, may_evict: bool) -> Result<Option<Start>> {
        let (victims, run) = match self.scheduler.refusal(self.floor, waiter.class) {
            None => (Vec::new(), self.place(waiter)?),
            Some(_) if may_evict && self.may_evict(waiter.class) => self.preempt(waiter)?,
            Some(_) => return Ok(None),
        };
        Ok(run.map(|run| Start { ticket: waiter.ticket, run, victims }))
    }
}
