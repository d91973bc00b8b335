//! Steps an engine, together with its scheduler, its placement policy and its observer. Every run is played by this.

use std::sync::Arc;

use super::engine::{Engine, Loss};
use super::events::Observer;
use super::listeners::{Listeners, bring_policy_up_to_date, bring_scheduler_up_to_date};
use super::livelock::Declines;
use crate::base::error::Result;
use crate::base::units::Time;
use crate::base::{interrupt, limits};
use crate::placement::Policy;
use crate::scenario::{JobKeys, SchedulerKind};
use crate::scheduler::{self, FirstThatFits, Scheduler};
use crate::workload::JobId;

/// How many instants pass between two reports of progress.
const PROGRESS_STRIDE: u64 = 1024;
/// A scheduler that has been woken this often, with nothing else to come, is taken never to start the jobs that are left.
const MOST_IDLE_WAKE_UPS: u32 = 100_000;

/// Builds those who decide in a run: at its beginning, and for a fork if they cannot be copied.
#[derive(Clone)]
pub(crate) struct Deciders {
    pub scheduler: scheduler::Factory,
    pub policy: Arc<dyn Fn() -> Result<Box<dyn Policy>> + Send + Sync>,
}

pub(crate) struct Driver<O> {
    pub engine: Engine,
    pub scheduler: Box<dyn Scheduler>,
    pub policy: Box<dyn Policy>,
    pub observer: O,
    /// Is told now and then how many jobs are done.
    pub progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
    deciders: Deciders,
    instants: u64,
    stall: Stall,
    declines: Declines,
}

/// A run with no set end is over when its last job ends. If jobs are left that cannot start, it is over when a job last
/// arrived or ran. So once it stalls, a fork finds out whether anything on the agenda will let one start.
#[derive(Clone, Copy, PartialEq)]
enum Stall {
    None,
    /// A job will start or leave, of so many that are left. The user's own scheduler is not copied to find that out, so
    /// with it that is only a hope, which lasts as long as the patience.
    WillResume {
        jobs_left: usize,
        patience: Patience,
    },
    Final,
}

/// How long a stalled run is played on.
#[derive(Clone, Copy, PartialEq)]
struct Patience {
    /// Nothing on the agenda after this can make a difference that was not made before.
    horizon: Time,
    idle_wake_ups: u32,
}

impl Patience {
    fn new(engine: &Engine) -> Self {
        Self { horizon: engine.stall_horizon(), idle_wake_ups: 0 }
    }

    /// Whether the next instant is not worth playing. To be asked once before each.
    fn runs_out(&mut self, engine: &mut Engine) -> bool {
        // A cycle that has been put off is played even beyond the horizon. It may yet start nothing.
        let last = if engine.is_stalled() { self.horizon } else { Time::NEVER };
        let next = engine.next_time_without_wake_up();
        if next != Time::NEVER && next <= last {
            return false;
        }
        self.idle_wake_ups += 1;
        engine.wake_up_time() > Time::LIMIT || self.idle_wake_ups > MOST_IDLE_WAKE_UPS
    }
}

/// A run at one moment, without its placement policy, so that other threads can fork it.
#[derive(Clone, Copy)]
pub(crate) struct Snapshot<'a> {
    pub engine: &'a Engine,
    pub scheduler: &'a dyn Scheduler,
    deciders: &'a Deciders,
}

/// A fork, with which of its deciders could not be copied and are new.
pub(crate) struct Forked<O> {
    pub driver: Driver<O>,
    pub has_new_scheduler: bool,
    pub has_new_policy: bool,
}

impl Snapshot<'_> {
    /// Copies the run. If `policy` is `None`, the copy gets a new placement policy.
    pub fn fork<O>(self, policy: Option<Box<dyn Policy>>, observer: O) -> Result<Forked<O>> {
        self.fork_with(self.scheduler.fork(), policy, observer)
    }

    fn fork_with<O>(
        self,
        scheduler: Option<Box<dyn Scheduler>>,
        policy: Option<Box<dyn Policy>>,
        observer: O,
    ) -> Result<Forked<O>> {
        let (state, now) = (self.engine.state(), self.engine.now());
        let (has_new_scheduler, has_new_policy) = (scheduler.is_none(), policy.is_none());
        let scheduler = scheduler.unwrap_or_else(|| {
            let mut scheduler = (self.deciders.scheduler)(&state.model);
            bring_scheduler_up_to_date(&mut *scheduler, state, now);
            scheduler
        });
        let mut policy = policy.map_or_else(|| (self.deciders.policy)(), Ok)?;
        if has_new_policy {
            bring_policy_up_to_date(&mut *policy, state, now);
        }
        let (engine, deciders) = (self.engine.clone(), self.deciders.clone());
        let driver = Driver {
            engine,
            scheduler,
            policy,
            observer,
            progress: None,
            deciders,
            instants: 0,
            stall: Stall::None,
            declines: Declines::ignored(),
        };
        Ok(Forked { driver, has_new_scheduler, has_new_policy })
    }
}

impl<O: Observer> Driver<O> {
    /// `policy` is the one that has tightened the requests of the engine's model.
    pub fn new(engine: Engine, deciders: Deciders, policy: Box<dyn Policy>, observer: O) -> Self {
        let scheduler = (deciders.scheduler)(engine.model());
        Self {
            engine,
            scheduler,
            policy,
            observer,
            progress: None,
            deciders,
            instants: 0,
            stall: Stall::None,
            declines: Declines::default(),
        }
    }

    /// Plays the next instant, unless there is none up to `last`. Returns whether there was one.
    #[inline]
    pub fn step(&mut self, last: Time) -> Result<bool> {
        match self.next_time()? {
            Some(next) if next <= last => self.play(next).map(|()| true),
            _ => Ok(false),
        }
    }

    /// Plays every instant up to and including `last`.
    pub fn run_until(&mut self, last: Time) -> Result<()> {
        self.run_watching(last, |_, _| {})
    }

    /// Like `run_until`, but calls `watch` at first, and again after each instant.
    #[inline]
    pub fn run_watching(&mut self, last: Time, mut watch: impl FnMut(&Engine, &mut O)) -> Result<()> {
        watch(&self.engine, &mut self.observer);
        while self.step(last)? {
            watch(&self.engine, &mut self.observer);
        }
        Ok(())
    }

    /// The time of the next instant, or `None` if the run is over.
    #[inline]
    pub fn next_time(&mut self) -> Result<Option<Time>> {
        let next = self.engine.next_time();
        if next == Time::NEVER {
            return Ok(None);
        }
        self.stall = if self.engine.is_stalled() { self.judge_stall()? } else { Stall::None };
        Ok((self.stall != Stall::Final).then_some(next))
    }

    #[cold]
    fn judge_stall(&mut self) -> Result<Stall> {
        let (is_own, jobs_left) =
            (self.engine.model().config.kind == SchedulerKind::Own, self.engine.jobs_left());
        let mut patience = match self.stall {
            Stall::Final => return Ok(Stall::Final),
            Stall::WillResume { jobs_left: before, patience } if before == jobs_left => patience,
            _ if is_own && self.engine.wake_up_time() != Time::NEVER => Patience::new(&self.engine),
            _ if self.would_resume(is_own)? => Patience::new(&self.engine),
            _ => return Ok(Stall::Final),
        };
        Ok(if is_own && patience.runs_out(&mut self.engine) {
            Stall::Final
        } else {
            Stall::WillResume { jobs_left, patience }
        })
    }

    fn would_resume(&self, has_own_scheduler: bool) -> Result<bool> {
        let scheduler: Option<Box<dyn Scheduler>> =
            if has_own_scheduler { Some(Box::new(FirstThatFits)) } else { self.scheduler.fork() };
        let mut fork = self.snapshot().fork_with(scheduler, self.policy.fork(), ())?.driver;
        let mut patience = Patience::new(&self.engine);
        while fork.engine.is_idle() {
            if patience.runs_out(&mut fork.engine) {
                return Ok(false);
            }
            match fork.engine.next_time() {
                Time::NEVER => return Ok(false),
                next => fork.play(next)?,
            }
            if fork.engine.jobs_left() < self.engine.jobs_left() {
                break;
            }
        }
        Ok(true)
    }

    fn play(&mut self, now: Time) -> Result<()> {
        if now > Time::LIMIT {
            let help = "the jobs take longer than that to finish; end the run sooner with until";
            return Err(limits::YEARS.exceeded().help(help));
        }
        self.with_listeners(now, |engine, listeners| engine.advance(listeners))?;
        self.declines.note(self.engine.state(), self.engine.declined_jobs(), now)?;
        self.instants += 1;
        interrupt::check()?;
        if self.instants.is_multiple_of(PROGRESS_STRIDE)
            && let Some(report) = &self.progress
        {
            report(self.engine.done() as u64);
        }
        Ok(())
    }

    /// Plays one more scheduling cycle in the last instant.
    #[cfg(feature = "python")]
    pub fn schedule_again(&mut self) -> Result<()> {
        self.with_listeners(self.engine.now(), |engine, listeners| engine.schedule_again(listeners))
    }

    /// Takes something away from the cluster for good, and lets the scheduler react.
    pub fn suffer(&mut self, loss: Loss<'_>) -> Result<()> {
        self.with_listeners(loss.at, |engine, listeners| engine.suffer(loss, listeners))
    }

    #[inline]
    fn with_listeners(
        &mut self,
        now: Time,
        act: impl FnOnce(&mut Engine, &mut Listeners<'_, O>) -> Result<()>,
    ) -> Result<()> {
        let model = &*self.engine.model().clone();
        let (scheduler, policy, observer) = (&mut *self.scheduler, &mut *self.policy, &mut self.observer);
        act(&mut self.engine, &mut Listeners { model, now, scheduler, policy, observer })
    }

    /// Adds a job that arrives no earlier than the last instant, and returns its id.
    pub fn submit(&mut self, name: &str, keys: JobKeys) -> Result<JobId> {
        self.engine.submit(name, keys, &*self.policy)
    }

    /// Ends a job at a time that is no earlier than the last instant.
    pub fn cancel(&mut self, job: JobId, at: Time) {
        self.engine.cancel(job, at);
        self.stall = Stall::None;
    }

    pub fn snapshot(&self) -> Snapshot<'_> {
        Snapshot { engine: &self.engine, scheduler: &*self.scheduler, deciders: &self.deciders }
    }

    /// A copy that can be played on its own, with this observer.
    pub fn fork<P>(&self, observer: P) -> Result<Forked<P>> {
        let mut forked = self.snapshot().fork(self.policy.fork(), observer)?;
        forked.driver.stall = self.stall;
        Ok(forked)
    }
}
