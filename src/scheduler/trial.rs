//! Tries one job that fits: asks the policy, and holds its answer to the promises that have been made.

use smallvec::SmallVec;

use super::easy::Promise;
use super::hold::Hold;
use super::line::Key;
use super::queue::{Class, Waiter};
use super::{ClassId, Floor, Run, Scene, Scheduler};
use crate::cluster::PartitionId;
use crate::error::{Error, Result};
use crate::fit::{Fit, Need, NeedId, Stages};
use crate::placement::{Offer, Policy};
use crate::scenario::Backfill;
use crate::units::Time;
use crate::wording::quoted;

/// It lasts for one round of a pass, in which no job starts and no head is found.
pub(super) struct Trial<'a, 's> {
    pub scene: &'s Scene,
    pub scheduler: &'a mut Scheduler<'s>,
    pub floor: &'a mut Floor<'s>,
    pub policy: &'a mut dyn Policy,
    pub heads: &'a [Waiter],
    pub now: Time,
    pub round: u64,
    /// Under `easy`, once some job has needed them.
    pub promises: Option<SmallVec<[Promise; 1]>>,
    /// Under `conservative`: whether the plan is known to match the queue.
    pub is_synced: bool,
    /// How often a depth has been checked, and for some queues the last place within it, unless all are.
    pub depth_checks: u32,
    pub depths: Vec<(PartitionId, Option<Key>)>,
}

/// The needs that a job would rather have than its class's, and for how long it would hold its GPUs.
type Terms = (SmallVec<[NeedId; 4]>, Time);

/// A stretch in which everything that backfill looks at stays the same.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Epoch {
    Round(u64),
    /// One head, known by its class's serial, with one promise, on a floor with these counters. It can outlast a pass.
    Promise {
        taken: u64,
        freed: u64,
        head: u64,
        time: Time,
    },
}

/// A class's jobs that would end at `end` or later have been found to have no room beside the promised ones.
#[derive(Clone, Copy)]
pub(super) struct Cutoff {
    pub epoch: Epoch,
    pub end: Time,
    /// If not, the policy's first answer for another job might still do.
    pub is_final: bool,
}

impl<'a, 's> Trial<'a, 's> {
    pub fn new(
        scheduler: &'a mut Scheduler<'s>,
        floor: &'a mut Floor<'s>,
        policy: &'a mut dyn Policy,
        heads: &'a [Waiter],
        round: u64,
    ) -> Self {
        Self {
            scene: scheduler.scene,
            now: scheduler.now,
            scheduler,
            floor,
            policy,
            heads,
            round,
            promises: None,
            is_synced: false,
            depth_checks: 0,
            depths: Vec::new(),
        }
    }

    pub fn need(&self, class: ClassId) -> &'s Need {
        &self.scene.needs[self.scheduler.queue[class].kind.need]
    }

    pub fn is_held(&self, class: &Class) -> bool {
        self.scene.rules.tenants.has_quotas && class.most > self.floor.headroom(class.kind.tenant)
    }

    /// `None` if no job of the class could start, however short.
    pub fn longest_worth_trying(&mut self, class: ClassId) -> Option<Time> {
        let by_count = self.end_by_count(class);
        let by_trial = self.cutoff(class).filter(|cutoff| cutoff.is_final).map(|cutoff| cutoff.end);
        match by_count.into_iter().chain(by_trial).min() {
            Some(end) => (end > self.now).then(|| end - self.now - Time::MILLISECOND),
            None => Some(Time::NEVER),
        }
    }

    pub fn cutoff(&self, class: ClassId) -> Option<Cutoff> {
        self.scheduler.queue[class]
            .cutoff
            .filter(|cutoff| cutoff.epoch == Epoch::Round(self.round) || cutoff.epoch == self.epoch())
    }

    /// For the rest of this round, passes over the jobs of its class that are at least as long as this one.
    pub fn cut_off_at(&mut self, waiter: Waiter) {
        let end = self.now + self.floor.limit_of(waiter.job(), self.now);
        self.scheduler.queue[waiter.class].cutoff =
            Some(Cutoff { epoch: Epoch::Round(self.round), end, is_final: true });
    }

    /// The job must fit.
    pub fn place(&mut self, waiter: Waiter) -> Result<Option<Run>> {
        match self.scene.discipline.backfill {
            _ if self.scheduler.queue[waiter.class].kind.is_urgent => self.propose(waiter),
            Backfill::Easy if !self.heads.is_empty() => self.place_beside_heads(waiter),
            Backfill::Conservative => self.place_in_plan(waiter),
            _ => self.propose(waiter),
        }
    }

    /// The policy's answer on the cluster as it is.
    #[inline]
    pub fn propose(&mut self, waiter: Waiter) -> Result<Option<Run>> {
        let (serial, need) = (self.floor.next_serial(), self.need(waiter.class));
        let fit =
            Fit::new(&self.floor.occupancy, need).fenced(self.scheduler.queue[waiter.class].fence.as_deref());
        let terms = self.terms(waiter);
        let run = ask(self.scene, self.policy, (fit, &terms), waiter, self.now, serial)?;
        if run.is_none() {
            self.scheduler.declined.push((waiter.class, waiter.ticket));
        }
        Ok(run)
    }

    /// Its answer with the promised GPUs held back. The outer `None` says that this leaves the job no room.
    pub fn propose_within(&mut self, hold: &Hold<'_>, waiter: Waiter) -> Option<Result<Option<Run>>> {
        let (serial, terms) = (self.floor.next_serial(), self.terms(waiter));
        hold.look(&mut self.floor.occupancy, |fit| {
            fit.passes(Stages::ALL)
                .then(|| ask(self.scene, self.policy, (fit, &terms), waiter, self.now, serial))
        })
    }

    #[inline]
    fn terms(&self, waiter: Waiter) -> Terms {
        let mut better = self.floor.better_needs(waiter.job(), self.now);
        if let Some(own) = self.scheduler.queue.own_need(waiter.ticket) {
            better.push(own);
        }
        (better, self.floor.limit_of(waiter.job(), self.now))
    }

    /// A hold that so far keeps only the reserved nodes from the job.
    pub fn hold_for(&self, waiter: Waiter) -> Hold<'s> {
        Hold::new(self.need(waiter.class), self.scheduler.queue[waiter.class].fence.as_deref().cloned())
    }
}

/// Offers a job that fits to the policy, and checks the answer. A job that has relaxed its terms is still offered on
/// the strict ones where they can be met.
#[inline(always)]
fn ask(
    scene: &Scene,
    policy: &mut dyn Policy,
    (fit, &(ref better, time_limit)): (Fit<'_>, &Terms),
    waiter: Waiter,
    now: Time,
    serial: u64,
) -> Result<Option<Run>> {
    let job = scene.workload.job(waiter.job());
    let fit = better
        .iter()
        .map(|&need| Fit { need: &scene.needs[need], ..fit })
        .find(|fit| fit.passes(Stages::ALL))
        .unwrap_or(fit);
    let tenant = scene.workload.tenant(job.tenant);
    let offer = Offer {
        fit,
        cluster: &scene.cluster,
        now,
        time_limit,
        tenant,
        priority: job.priority,
        waited: now - job.submit,
        job: Some((waiter.job(), &scene.workload)),
    };
    let answer = offer.put_to(policy, serial).map_err(|fault| {
        let id = quoted(scene.workload.id(job));
        Error::new(format!("the policy's placement of job {id} at {} s is not valid: {fault}", now.seconds()))
            .help("a placement from Room::fill or Room::fill_by_key is always valid")
    })?;
    let Some(allocation) = answer else { return policy.failure().map_or(Ok(None), Err) };
    Ok(Some(Run {
        job: waiter.job(),
        tenant: job.tenant,
        allocation,
        start: now,
        expected_end: now + time_limit,
        is_held: false,
    }))
}
