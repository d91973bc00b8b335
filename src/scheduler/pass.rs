//! One pass over the queue: jobs start in order until one cannot, and backfill then looks behind that one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::line::Key;
use super::outlook::Epoch;
use super::queue::Waiter;
use super::{ClassId, Floor, Run, Scheduler, Ticket};
use crate::cluster::Occupancy;
use crate::error::{Error, Result};
use crate::fit::Fit;
use crate::placement::{Offer, Policy};
use crate::scenario::Backfill;
use crate::units::Time;
use crate::wording::quoted;

/// A job that has left the queue, and is to start.
pub(crate) struct Start {
    pub ticket: Ticket,
    pub run: Run,
}

/// It yields one start at a time, which the caller carries out before it asks for the next.
#[derive(Clone, Default)]
pub(crate) struct Pass {
    now: Time,
    /// The first job that could not start, and the place of the last one that was tried.
    behind: Option<(ClassId, Key)>,
    /// Each class's next job that is worth trying.
    candidates: BinaryHeap<Reverse<Waiter>>,
}

impl Pass {
    pub fn begin(&mut self, scheduler: &mut Scheduler<'_>, now: Time) {
        (self.now, self.behind) = (now, None);
        scheduler.declined.clear();
    }

    pub fn next_start(
        &mut self,
        scheduler: &mut Scheduler<'_>,
        floor: &mut Floor,
        policy: &mut dyn Policy,
    ) -> Result<Option<Start>> {
        let mut trial = Trial { scheduler, floor, policy, now: self.now };
        if self.behind.is_none() {
            let Some(first) = trial.scheduler.queue.first() else { return Ok(None) };
            let first = trial.scheduler.unpark(first);
            if trial.fits(first.class)
                && let Some(run) = trial.propose(first)?
            {
                return Ok(Some(trial.start(first, run)));
            }
            self.behind = Some((first.class, first.key));
        }
        match self.behind {
            Some((head, after)) if trial.scheduler.scene.discipline.backfill != Backfill::None => {
                self.backfill(&mut trial, head, after)
            }
            _ => Ok(None),
        }
    }

    fn backfill(&mut self, trial: &mut Trial<'_, '_>, head: ClassId, after: Key) -> Result<Option<Start>> {
        self.candidates.clear();
        let mut epoch = None;
        for index in 0..trial.scheduler.queue.active().len() {
            let class = trial.scheduler.queue.active()[index];
            if trial.fits(class) {
                epoch = epoch.or_else(|| trial.promise(head));
                self.candidates.extend(trial.candidate(class, after, head, epoch).map(Reverse));
            }
        }
        while let Some(Reverse(waiter)) = self.candidates.pop() {
            if !trial.scheduler.queue.is_within(trial.scheduler.scene.discipline.depth, waiter.key) {
                break;
            }
            let (class, waiter) = (waiter.class, trial.scheduler.unpark(waiter));
            let proposal = if trial.fits(waiter.class) { trial.propose(waiter)? } else { None };
            let run = match (proposal, epoch) {
                (Some(run), Some(epoch)) if run.expected_end > epoch.promise => {
                    trial.beside_head(waiter, run, head, epoch)?
                }
                (run, _) => run,
            };
            if let Some(run) = run {
                self.behind = Some((head, waiter.key));
                return Ok(Some(trial.start(waiter, run)));
            }
            self.candidates.extend(trial.candidate(class, waiter.key, head, epoch).map(Reverse));
        }
        Ok(None)
    }
}

/// What it takes to try one job.
struct Trial<'a, 's> {
    scheduler: &'a mut Scheduler<'s>,
    floor: &'a mut Floor,
    policy: &'a mut dyn Policy,
    now: Time,
}

impl Trial<'_, '_> {
    fn fits(&mut self, class: ClassId) -> bool {
        self.scheduler.refusal(self.floor, class).is_none()
    }

    /// `None` where backfill makes no promise.
    fn promise(&mut self, head: ClassId) -> Option<Epoch> {
        let Scheduler { scene, queue, outlook, .. } = &mut *self.scheduler;
        let need = queue[head].need;
        Some(outlook.as_mut()?.promise(self.floor, need, &scene.needs[need], self.now))
    }

    /// Jobs that would outlast the promise are passed over, if their class is known to have no room beside the head.
    fn candidate(&self, class: ClassId, after: Key, head: ClassId, epoch: Option<Epoch>) -> Option<Waiter> {
        let Scheduler { scene, queue, outlook, .. } = &*self.scheduler;
        let is_too_large = |outlook: &super::Outlook| {
            scene.needs[queue[class].need].gpus() > outlook.spare(&scene.needs[queue[head].need])
        };
        let longest = match epoch {
            Some(epoch)
                if (queue[class].long_refusal == Some(epoch) && self.policy.treats_equals_alike())
                    || outlook.as_ref().is_some_and(is_too_large) =>
            {
                epoch.promise - self.now
            }
            _ => Time::NEVER,
        };
        queue.next(class, after, longest)
    }

    fn propose(&mut self, waiter: Waiter) -> Result<Option<Run>> {
        let run = ask(self.scheduler, &self.floor.occupancy, self.policy, waiter, self.now)?;
        if run.is_none() {
            self.scheduler.declined.push((waiter.class, waiter.ticket));
        }
        Ok(run)
    }

    /// A long job keeps the policy's placement if that leaves the head its promise. Otherwise the policy is asked
    /// once more, with the head's promised GPUs held back.
    fn beside_head(&mut self, waiter: Waiter, run: Run, head: ClassId, epoch: Epoch) -> Result<Option<Run>> {
        let Scheduler { scene, queue, outlook: Some(outlook), .. } = &mut *self.scheduler else {
            return Ok(Some(run));
        };
        let (head, need) = (&scene.needs[queue[head].need], &scene.needs[queue[waiter.class].need]);
        if outlook.holds_beside(head, &run.placement, run.host) {
            return Ok(Some(run));
        }
        if queue[waiter.class].long_refusal == Some(epoch) {
            return Ok(None);
        }
        let occupancy = &mut self.floor.occupancy;
        let held = outlook.held_back(head, occupancy);
        held.iter().for_each(|&(part, host)| occupancy.change::<true>(part, host));
        let fits = Fit::new(occupancy, need).has_room();
        let second =
            if fits { ask(self.scheduler, occupancy, self.policy, waiter, self.now) } else { Ok(None) };
        held.iter().for_each(|&(part, host)| occupancy.change::<false>(part, host));
        if !fits {
            self.scheduler.queue[waiter.class].long_refusal = Some(epoch);
        }
        second
    }

    fn start(&mut self, waiter: Waiter, run: Run) -> Start {
        self.scheduler.queue.remove(waiter);
        Start { ticket: waiter.ticket, run }
    }
}

/// Offers a job that fits to the policy, and checks the answer.
fn ask(
    scheduler: &Scheduler<'_>,
    occupancy: &Occupancy,
    policy: &mut dyn Policy,
    waiter: Waiter,
    now: Time,
) -> Result<Option<Run>> {
    let scene = scheduler.scene;
    let job = scene.workload.job(waiter.key.job());
    let fit = Fit::new(occupancy, &scene.needs[scheduler.queue[waiter.class].need]);
    let (time_limit, tenant) = (job.time_limit(), scene.workload.tenant(job.tenant));
    let offer = Offer {
        fit,
        cluster: &scene.cluster,
        time_limit,
        tenant,
        priority: job.priority,
        waited: now - job.submit,
    };
    let answer = offer.put_to(policy).map_err(|fault| {
        let id = quoted(scene.workload.id(job));
        Error::new(format!("the policy's placement of job {id} at {} s is not valid: {fault}", now.seconds()))
            .help("a placement from Room::fill or Room::fill_by_key is always valid")
    })?;
    Ok(answer.map(|(placement, host)| Run {
        job: waiter.key.job(),
        placement,
        host,
        expected_end: now + time_limit,
    }))
}
