//! One scheduling cycle: a walk over all queues in one order, which visits only the jobs that could start, preempt or
//! become the head of a queue.
//!
//! A cycle is made of *rounds*. A start or a new head changes what is worth trying, so either ends the round.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::pending::PendingJobs;
use super::queue::PendingJob;
use super::reservations::BackfillReservations;
use super::round::{Round, Start};
use super::treap::Key;
use crate::base::error::Result;
use crate::base::units::Time;
use crate::scheduler::{Cycle, Decision};
use crate::workload::JobId;

/// How far a cycle has got, between two of its decisions.
#[derive(Clone, Default)]
pub(super) struct CycleState {
    /// The key of the last job that was tried.
    last_tried: Option<Key>,
    /// Each queue's first job that could not start, as far as they have been found.
    heads: Vec<PendingJob>,
    candidates: Candidates,
    /// Counts the rounds of all cycles.
    round: u64,
    /// The jobs that have preempted at the time `preemptors_at`. None may do so twice, or two could take turns for ever.
    preemptors: Vec<JobId>,
    preemptors_at: Time,
}

/// How a round ends.
#[expect(clippy::large_enum_variant, reason = "a box would cost an allocation at every start")]
enum Outcome {
    Start(PendingJob, Start),
    Head(PendingJob),
    NothingToTry,
}

impl CycleState {
    /// Goes back to the front of the queue.
    pub fn begin(&mut self, pending: &mut PendingJobs, now: Time) {
        self.last_tried = None;
        self.heads.clear();
        pending.declined.clear();
        if std::mem::replace(&mut self.preemptors_at, now) != now {
            self.preemptors.clear();
        }
    }

    /// Walks on through the queue until a job can start.
    pub fn next_decision(
        &mut self,
        pending: &mut PendingJobs,
        reservations: &mut BackfillReservations,
        cycle: &mut Cycle<'_>,
    ) -> Result<Decision> {
        let mut new_head = None;
        // Finding a head changes no job's fit.
        while new_head.is_some() || could_any_start(pending, cycle) {
            match self.play_round(pending, reservations, cycle, new_head)? {
                Outcome::NothingToTry => break,
                Outcome::Head(head) => self.heads.push(*new_head.insert(head)),
                Outcome::Start(job, Start { assignment, victims }) => {
                    pending.queue.remove(job);
                    if !victims.is_empty() {
                        // The victims join the queue, and may belong before the jobs that have been tried.
                        self.preemptors.push(job.job());
                        self.begin(pending, cycle.now);
                    }
                    return Ok(Decision::Start { assignment, preempt: victims });
                }
            }
        }
        Ok(Decision::Done)
    }

    /// Tries the candidates in queue order, until one starts or becomes the head of its queue. `new_head` is the job that
    /// ended the last round, if it did not start.
    #[inline]
    fn play_round(
        &mut self,
        pending: &mut PendingJobs,
        reservations: &mut BackfillReservations,
        cycle: &mut Cycle<'_>,
        new_head: Option<PendingJob>,
    ) -> Result<Outcome> {
        self.round += 1;
        let mut round = Round::new(pending, reservations, cycle, &self.heads, self.round);
        self.candidates.gather(&mut round, self.last_tried, new_head);
        while let Some(candidate) = self.candidates.pop() {
            if !round.is_within_depth(candidate) {
                // The other candidates of its queue are further back still.
                self.candidates
                    .retain(|other| round.partition(other.class) != round.partition(candidate.class));
                continue;
            }
            self.last_tried = Some(candidate.key);
            let job = round.unpark(candidate);
            if let Some(start) = round.try_to_start(job, !self.preemptors.contains(&job.job()))? {
                return Ok(Outcome::Start(job, start));
            }
            if round.becomes_head(job) {
                return Ok(Outcome::Head(job));
            }
            self.candidates.unsorted.extend(round.next_candidate(candidate.class, self.last_tried));
        }
        Ok(Outcome::NothingToTry)
    }
}

/// Whether any waiting job fits, or might preempt.
#[inline]
fn could_any_start(pending: &mut PendingJobs, cycle: &Cycle<'_>) -> bool {
    (0..pending.queue.active().len()).any(|index| {
        cycle.model.config.preempts
            || pending.refusal(cycle.cluster(), pending.queue.active()[index]).is_none()
    })
}

/// Each class's next job that is worth trying. Most rounds end with their first candidate, so the others are put in
/// order only if it comes to them.
#[derive(Clone, Default)]
struct Candidates {
    unsorted: Vec<PendingJob>,
    heap: BinaryHeap<Reverse<PendingJob>>,
    has_popped: bool,
    /// Whether every class was looked at, and not only the first job of all.
    is_complete: bool,
}

impl Candidates {
    /// After a new head, the queues that it does not affect keep their candidates.
    #[inline]
    fn gather(&mut self, round: &mut Round<'_, '_>, last_tried: Option<Key>, new_head: Option<PendingJob>) {
        let stale = new_head.filter(|_| self.is_complete).and_then(|head| round.affected_by(head));
        self.retain(|candidate| {
            stale.is_some_and(|stale| stale.binary_search(&round.partition(candidate.class)).is_err())
        });
        self.has_popped = !self.heap.is_empty();
        let decisive = round.decisive_first_job();
        self.is_complete = decisive.is_none();
        match decisive {
            Some(first) => self.unsorted.push(first),
            None => round.gather(stale, last_tried, &mut self.unsorted),
        }
    }

    fn retain(&mut self, keeps: impl Fn(&PendingJob) -> bool) {
        self.unsorted.retain(&keeps);
        self.heap.retain(|Reverse(candidate)| keeps(candidate));
    }

    fn pop(&mut self) -> Option<PendingJob> {
        if std::mem::replace(&mut self.has_popped, true) {
            for candidate in self.unsorted.drain(..) {
                self.heap.push(Reverse(candidate));
            }
            return self.heap.pop().map(|Reverse(candidate)| candidate);
        }
        if self.unsorted.len() < 2 {
            return self.unsorted.pop();
        }
        let first = (0..self.unsorted.len()).min_by_key(|&index| self.unsorted[index].key)?;
        Some(self.unsorted.swap_remove(first))
    }
}
