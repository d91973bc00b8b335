//! One round of a cycle: which jobs are worth trying, and whether one of them can start.

mod conservative;
mod easy;
mod preemption;

use easy::HeadReservation;
use smallvec::SmallVec;

use super::hold::Hold;
use super::pending::PendingJobs;
use super::queue::{BackfillEpoch, Class, ClassId, Cutoff, PendingJob, Reservable};
use super::reservations::BackfillReservations;
use super::treap::Key;
use crate::base::error::Result;
use crate::base::units::Time;
use crate::cluster::{PartitionId, Restrictions};
use crate::fit::{Need, Reason, Stages};
use crate::model::Model;
use crate::scenario::Backfill;
use crate::scheduler::cycle::Candidate;
use crate::scheduler::{Assignment, Cycle};
use crate::workload::JobId;

/// Counting the jobs ahead of one takes a look at every class. After so many looks in one round for each job within the
/// depth, it is cheaper to find the last of those jobs, once.
const LOOKS_PER_JOB: u64 = 4;

/// A job that can start once its victims have been evicted.
pub(super) struct Start {
    pub assignment: Assignment,
    pub victims: Vec<JobId>,
}

/// A stretch of a cycle in which no job starts and no head is found.
pub(super) struct Round<'a, 'c> {
    model: &'c Model,
    pending: &'a mut PendingJobs,
    reservations: &'a mut BackfillReservations,
    cycle: &'a mut Cycle<'c>,
    /// Each queue's first job that could not start, as far as they have been found.
    heads: &'a [PendingJob],
    now: Time,
    number: u64,
    /// Under `easy`: the reservations that some job has needed so far.
    head_reservations: SmallVec<[HeadReservation; 1]>,
    /// Under `conservative`: whether the timetable is known to match the queue.
    is_timetable_synced: bool,
    /// How many classes have been looked at to count the jobs ahead of others.
    depth_looks: u64,
    /// For some queues: the key of the last job within the depth, or `None` if all are.
    depth_limits: Vec<(PartitionId, Option<Key>)>,
}

/// The policy's answer for a job that has to leave the reserved GPUs alone.
enum HeldProposal {
    NoRoom,
    Declined,
    Placed(Assignment),
}

impl<'a, 'c> Round<'a, 'c> {
    pub fn new(
        pending: &'a mut PendingJobs,
        reservations: &'a mut BackfillReservations,
        cycle: &'a mut Cycle<'c>,
        heads: &'a [PendingJob],
        number: u64,
    ) -> Self {
        Self {
            model: cycle.model,
            now: cycle.now,
            pending,
            reservations,
            cycle,
            heads,
            number,
            head_reservations: SmallVec::new(),
            is_timetable_synced: false,
            depth_looks: 0,
            depth_limits: Vec::new(),
        }
    }

    pub fn partition(&self, class: ClassId) -> PartitionId {
        self.class(class).partition
    }

    pub fn unpark(&mut self, job: PendingJob) -> PendingJob {
        self.pending.unpark(self.cycle.cluster(), job)
    }

    /// Whether a queue's first job may neither start nor become its head.
    #[inline]
    fn may_pass_over(&self) -> bool {
        self.model.rules.tenants.has_quotas
            || self.pending.shortcuts.has_timed_changes
            || self.model.has_admission_limits
    }

    /// The first job of all, where it is sure to start or to become a head. The round then needs no other candidate.
    #[inline]
    pub fn decisive_first_job(&self) -> Option<PendingJob> {
        if !self.heads.is_empty() || self.may_pass_over() {
            return None;
        }
        self.pending.queue.first_of(self.pending.queue.active())
    }

    /// The partitions in which a new head could change which jobs are worth trying, in order. `None` stands for all.
    #[inline]
    pub fn affected_by(&self, head: PendingJob) -> Option<&'c [PartitionId]> {
        let Model { config, rules, cluster, .. } = self.model;
        let affects_all =
            rules.tenants.has_quotas || config.preempts || config.backfill == Backfill::Conservative;
        (!affects_all).then(|| cluster.partitions.overlapping(self.partition(head.class)))
    }

    /// Adds the candidates of these partitions' queues, or of all.
    #[inline]
    pub fn gather(
        &mut self,
        partitions: Option<&[PartitionId]>,
        last_tried: Option<Key>,
        candidates: &mut Vec<PendingJob>,
    ) {
        if let Some(partitions) = partitions {
            return partitions
                .iter()
                .for_each(|&partition| self.gather_in(partition, last_tried, candidates));
        }
        for index in 0..self.pending.queue.active().len() {
            let class = self.pending.queue.active()[index];
            let partition = self.partition(class);
            // Each queue is visited once, by its first class.
            if self.pending.queue.active_in(partition)[0] == class {
                self.gather_in(partition, last_tried, candidates);
            }
        }
    }

    /// In a queue without a head, the first job is enough if it is sure to end the round.
    #[inline]
    fn gather_in(
        &mut self,
        partition: PartitionId,
        last_tried: Option<Key>,
        candidates: &mut Vec<PendingJob>,
    ) {
        let classes = self.pending.queue.active_in(partition);
        let Some(&any) = classes.first() else { return };
        if !self.may_pass_over()
            && !self.is_behind_head(any)
            && let Some(first) = self.pending.queue.first_of(classes)
            && Some(first.key) > last_tried
            && self.class(first.class).reservable == Reservable::Always
        {
            return candidates.push(first);
        }
        for index in 0..classes.len() {
            candidates
                .extend(self.next_candidate(self.pending.queue.active_in(partition)[index], last_tried));
        }
    }

    /// A class's first job behind `last_tried` that could start, preempt or become a head.
    #[inline(always)]
    pub fn next_candidate(&mut self, class: ClassId, last_tried: Option<Key>) -> Option<PendingJob> {
        let longest = if self.may_become_head(class) || self.class(class).kind.awaits_spares {
            Time::NEVER
        } else if self.is_behind_head(class) && self.model.config.backfill == Backfill::None {
            return None;
        } else if self.refusal(class).is_none() || self.may_preempt(class) {
            self.longest_worth_trying(class)?
        } else {
            return None;
        };
        self.pending.queue.next(class, last_tried, longest)
    }

    /// Whether fewer than `scheduler.depth` jobs of its queue wait ahead of a job. Jobs over quota do not count.
    #[inline]
    pub fn is_within_depth(&mut self, job: PendingJob) -> bool {
        let (queue, depth) = (&self.pending.queue, self.model.config.depth);
        let partition = queue[job.class].partition;
        if queue.len_in(partition) <= depth {
            return true;
        }
        if self.depth_looks < depth.saturating_mul(LOOKS_PER_JOB) {
            self.depth_looks += queue.active_in(partition).len() as u64;
            return match self.model.rules.tenants.has_quotas {
                true => queue.count_ahead(depth, job, |class| !self.is_over_quota(class)).is_some(),
                false => self.pending.queue.is_within(depth, job),
            };
        }
        let counts = |class: &Class| class.partition == partition && !self.is_over_quota(class);
        let last = match self.depth_limits.iter().find(|&&(other, _)| other == partition) {
            Some(&(_, last)) => last,
            None => {
                let last = queue.in_order(counts, |_| true).nth(depth as usize - 1);
                self.depth_limits.push((partition, last));
                last
            }
        };
        last.is_none_or(|last| job.key <= last)
    }

    #[inline]
    pub fn try_to_start(&mut self, job: PendingJob, may_preempt: bool) -> Result<Option<Start>> {
        match self.refusal(job.class) {
            None => Ok(self.place(job)?.map(|assignment| Start { assignment, victims: Vec::new() })),
            Some(_) if may_preempt && self.may_preempt(job.class) => self.preempt_for(job),
            Some(_) => Ok(None),
        }
    }

    /// Whether a job that could not start is the head of its queue, which later jobs may not delay.
    pub fn becomes_head(&mut self, job: PendingJob) -> bool {
        self.may_become_head(job.class)
            && (self.class(job.class).reservable == Reservable::Always || self.reserve_for(job).is_some())
    }

    fn class(&self, id: ClassId) -> &Class {
        &self.pending.queue[id]
    }

    fn need(&self, class: ClassId) -> &'c Need {
        &self.model.needs[self.class(class).kind.need]
    }

    #[inline(always)]
    fn refusal(&mut self, class: ClassId) -> Option<Reason> {
        self.pending.refusal(self.cycle.cluster(), class)
    }

    fn is_over_quota(&self, class: &Class) -> bool {
        self.model.rules.tenants.has_quotas && class.most > self.cycle.state.headroom(class.kind.tenant)
    }

    /// Whether the class's queue has a head already.
    #[inline]
    fn is_behind_head(&self, class: ClassId) -> bool {
        self.heads.iter().any(|head| self.partition(head.class) == self.partition(class))
    }

    /// A job that is over quota blocks nobody, nor does one for which no start can be reserved.
    #[inline(always)]
    fn may_become_head(&self, id: ClassId) -> bool {
        let class = self.class(id);
        !self.is_behind_head(id) && class.reservable != Reservable::Never && !self.is_over_quota(class)
    }

    /// The longest time limit with which a job of the class could be backfilled, or `None` if none could.
    fn longest_worth_trying(&mut self, class: ClassId) -> Option<Time> {
        let by_count = self.end_by_count(class);
        let by_trial = self.cutoff(class).filter(|cutoff| cutoff.is_final).map(|cutoff| cutoff.end);
        match by_count.into_iter().chain(by_trial).min() {
            Some(end) => (end > self.now).then(|| end - self.now - Time::MILLISECOND),
            None => Some(Time::NEVER),
        }
    }

    /// The class's cutoff, if that still holds.
    fn cutoff(&self, class: ClassId) -> Option<Cutoff> {
        let cutoff = self.class(class).cutoff?;
        (cutoff.epoch == BackfillEpoch::Round(self.number) || cutoff.epoch == self.epoch()).then_some(cutoff)
    }

    /// Whether the jobs of a class differ in nothing that the policy could care about, but for their time limits.
    fn look_alike_to_policy(&self, class: ClassId) -> bool {
        let (model, need) = (self.model, self.class(class).kind.need);
        if model.policy_treats_equals_alike {
            model.policy_ignores_cpus_and_memory || !model.needs.stands_in_on_shared_nodes(need)
        } else {
            !model.needs.stands_in_for_others(need)
        }
    }

    /// For the rest of this round, passes over the jobs of a class that are at least as long as this one.
    fn cut_off_at(&mut self, job: PendingJob) {
        let cutoff =
            Cutoff { epoch: BackfillEpoch::Round(self.number), end: self.end_of(job), is_final: true };
        self.pending.queue[job.class].cutoff = Some(cutoff);
    }

    /// When a job would be expected to end, if it started now.
    fn end_of(&self, job: PendingJob) -> Time {
        self.now + self.cycle.state.time_limit_of(job.job(), self.now)
    }

    /// Finds a place for a job that fits, under the scenario's kind of backfill.
    fn place(&mut self, job: PendingJob) -> Result<Option<Assignment>> {
        match self.model.config.backfill {
            _ if self.class(job.class).kind.awaits_spares => self.propose(job),
            Backfill::Easy if !self.heads.is_empty() => self.place_beside_heads(job),
            Backfill::Conservative => self.place_in_timetable(job),
            _ => self.propose(job),
        }
    }

    /// The placement policy's answer on the cluster as it is.
    #[inline]
    fn propose(&mut self, job: PendingJob) -> Result<Option<Assignment>> {
        let restrictions = self.pending.queue[job.class].restrictions.as_deref();
        let assignment = self.cycle.ask_policy(&self.candidate(job, restrictions))?;
        if assignment.is_none() {
            self.pending.declined.push((job.job(), job.handle));
        }
        Ok(assignment)
    }

    /// The placement policy's answer with the reserved GPUs held back.
    fn propose_within(&mut self, hold: &Hold<'_>, job: PendingJob) -> Result<HeldProposal> {
        let candidate = self.candidate(job, hold.restrictions());
        let savepoint = self.cycle.state.savepoint();
        hold.take_held(&mut self.cycle.state);
        let proposal = if self.cycle.fit(&candidate).passes(Stages::ALL) {
            self.cycle.ask_policy(&candidate)?.map_or(HeldProposal::Declined, HeldProposal::Placed)
        } else {
            HeldProposal::NoRoom
        };
        self.cycle.state.roll_back_to(savepoint);
        Ok(proposal)
    }

    /// A job that waits in a stand-in's class, or has relaxed its terms, is offered on its own where they can be met.
    #[inline(always)]
    fn candidate<'r>(&self, job: PendingJob, restrictions: Option<&'r Restrictions>) -> Candidate<'r> {
        let mut preferred = self.cycle.state.preferred_needs(job.job(), self.now);
        if let Some(own) = self.pending.queue.own_need(job.handle) {
            preferred.push(own);
        }
        Candidate { job: job.job(), need: self.class(job.class).kind.need, preferred, restrictions }
    }

    /// A hold that so far has only the job's own restrictions.
    fn hold_for(&self, job: PendingJob) -> Hold<'c> {
        let restrictions = self.class(job.class).restrictions.as_deref().cloned();
        Hold::new(self.cycle.state.occupancy(), self.need(job.class), restrictions)
    }
}
