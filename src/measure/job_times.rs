//! When each job started and ended, and how often it was evicted.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::contention::Contention;
use crate::base::units::Time;
use crate::model::Model;
use crate::sim::HoldPurpose;
use crate::sim::{Observer, SimEvent, Stop, Withdrawal};
use crate::workload::{Job, JobId};

/// A job counts as at least this long in its slowdown and its fairness, so that the shortest jobs do not swamp the mean.
pub(super) const LEAST_DURATION: Time = Time::from_millis(10_000);

/// What had become of a job when the run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// The job ran to its end.
    Finished,
    /// The job was turned away: on arrival because it could never fit, or by the scheduler.
    Rejected,
    /// The job had started, but not finished.
    Unfinished,
    /// The job was still waiting for its first start.
    NeverStarted,
    /// The job was ended while it waited or ran: by its `cancel_after`, a dependency that failed, the scheduler, or
    /// [`Run::cancel`](crate::Run::cancel).
    Cancelled,
}

impl Status {
    /// The status as `jobs.csv` writes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::Rejected => "rejected",
            Self::Unfinished => "unfinished",
            Self::NeverStarted => "never_started",
            Self::Cancelled => "cancelled",
        }
    }
}

/// A job's first start and its end. `Time::NEVER` stands for what has not happened, so a rejected job has an end and
/// no start.
#[derive(Clone, Copy)]
struct Lifetime {
    start: Time,
    end: Time,
}

/// What a job went through after it was first evicted.
#[derive(Clone, Copy, Default)]
struct Requeues {
    evictions: u32,
    /// The time in the queue after evictions.
    queued: Timer,
    /// The part of `queued` in which the job held its surviving nodes.
    awaiting_spares: Timer,
}

/// A sum of intervals, the last of which may still be open.
#[derive(Clone, Copy, Default)]
struct Timer {
    closed: Time,
    open_since: Option<Time>,
}

impl Timer {
    fn set(&mut self, is_open: bool, now: Time) {
        *self = Self { closed: self.total(now), open_since: is_open.then_some(now) };
    }

    fn total(self, now: Time) -> Time {
        self.closed + self.open_since.map_or(Time::ZERO, |since| now - since)
    }
}

/// The observer of each job's start, end and evictions.
#[derive(Clone)]
pub(crate) struct JobTimes {
    /// Indexed by job.
    lifetimes: Vec<Lifetime>,
    contention: Contention,
    /// How often each job started again, after an eviction or a move.
    restarts: FxHashMap<JobId, u32>,
    requeues: FxHashMap<JobId, Requeues>,
    /// The jobs that ended at their time limit, with work left.
    pub killed: FxHashSet<JobId>,
    cancelled: FxHashSet<JobId>,
    /// When a scheduler last suspended each job, unless that has been counted as an eviction.
    suspensions: FxHashMap<JobId, Time>,
    /// When each job that was held on arrival became eligible, or `Time::NEVER`.
    eligible: FxHashMap<JobId, Time>,
    /// The times at which nodes are retired, if the wait of a job that loses them is to count as its `wait`.
    retirements: Vec<Time>,
    /// When each such job was *stranded*: evicted by a retirement, and not yet running again.
    pub(super) strandings: FxHashMap<JobId, Vec<Range<Time>>>,
    /// When the run ended.
    pub end: Time,
}

impl JobTimes {
    pub(super) fn new(model: &Model, retirements: Vec<Time>) -> Self {
        let lifetimes = vec![Lifetime { start: Time::NEVER, end: Time::NEVER }; model.workload.jobs.len()];
        Self {
            lifetimes,
            contention: Contention::new(model),
            restarts: FxHashMap::default(),
            requeues: FxHashMap::default(),
            killed: FxHashSet::default(),
            cancelled: FxHashSet::default(),
            suspensions: FxHashMap::default(),
            eligible: FxHashMap::default(),
            retirements,
            strandings: FxHashMap::default(),
            end: Time::NEVER,
        }
    }

    /// To be called when the workload has gained a job, which has yet to arrive.
    pub(super) fn add_job(&mut self) {
        self.contention.add_job();
        self.lifetimes.push(Lifetime { start: Time::NEVER, end: Time::NEVER });
    }

    /// When a job ended or was turned away, or else when the run ended.
    pub fn departure(&self, job: JobId) -> Time {
        self.lifetimes[job.index()].end.min(self.end)
    }

    pub(super) fn close(&mut self, end: Time) {
        self.end = end;
    }

    pub fn status(&self, job: JobId) -> Status {
        let Lifetime { start, end } = self.lifetimes[job.index()];
        match (start != Time::NEVER, end != Time::NEVER) {
            _ if !self.cancelled.is_empty() && self.cancelled.contains(&job) => Status::Cancelled,
            (true, true) => Status::Finished,
            (true, false) => Status::Unfinished,
            (false, true) => Status::Rejected,
            (false, false) => Status::NeverStarted,
        }
    }

    /// When a job first started.
    pub fn start(&self, job: JobId) -> Option<Time> {
        Some(self.lifetimes[job.index()].start).filter(|&start| start != Time::NEVER)
    }

    /// When a job finished, if it did.
    pub fn finish(&self, job: JobId) -> Option<Time> {
        (self.status(job) == Status::Finished).then(|| self.lifetimes[job.index()].end)
    }

    /// When a job joined the queue, if it did or was rejected.
    #[inline]
    pub fn eligible(&self, id: JobId, job: &Job) -> Option<Time> {
        let time = if self.eligible.is_empty() { None } else { self.eligible.get(&id).copied() };
        Some(time.unwrap_or(job.submit)).filter(|&time| time != Time::NEVER)
    }

    /// The time from when a job was eligible to its first start, or to its `departure` if it never started. A job that
    /// was rejected, or was never eligible, has no wait.
    pub fn wait(&self, id: JobId, job: &Job) -> Option<Time> {
        let eligible = self.eligible(id, job)?;
        (self.status(id) != Status::Rejected).then(|| self.start(id).unwrap_or(self.departure(id)) - eligible)
    }

    /// A job's wait, plus all its time in the queue after evictions.
    pub fn queue_time(&self, id: JobId, job: &Job) -> Option<Time> {
        Some(self.wait(id, job)? + self.requeues(id).queued.total(self.end))
    }

    /// A finished job's finish-time fairness: its time from being eligible to its end, over the time that it would have
    /// taken on an equal share of the GPUs that it had to itself. A job that was killed has none.
    pub fn finish_time_fairness(&self, id: JobId, job: &Job) -> Option<f64> {
        let life = self.finish(id).filter(|_| !self.killed.contains(&id))? - self.eligible(id, job)?;
        let alone = self.contention.time_alone(id);
        Some(life.max(LEAST_DURATION).millis() as f64 / alone.max(LEAST_DURATION.millis() as f64))
    }

    pub(super) fn stranded(&self, job: JobId) -> Time {
        let times = if self.strandings.is_empty() { None } else { self.strandings.get(&job) };
        times
            .into_iter()
            .flatten()
            .fold(Time::ZERO, |sum, it| sum + (it.end.min(self.departure(job)) - it.start))
    }

    /// The part of a job's queue time in which it held its surviving nodes.
    pub fn wait_for_spares(&self, job: JobId) -> Time {
        self.requeues(job).awaiting_spares.total(self.end)
    }

    pub fn evictions(&self, job: JobId) -> u32 {
        self.requeues(job).evictions
    }

    pub fn has_evictions(&self) -> bool {
        !self.requeues.is_empty()
    }

    fn requeues(&self, job: JobId) -> Requeues {
        if self.has_evictions() {
            self.requeues.get(&job).copied().unwrap_or_default()
        } else {
            Requeues::default()
        }
    }

    pub fn restarts(&self, job: JobId) -> u32 {
        self.restarts.get(&job).copied().unwrap_or(0)
    }
}

impl Observer for JobTimes {
    #[inline(always)]
    fn on_event(&mut self, model: &Model, now: Time, event: &SimEvent<'_>) {
        self.contention.on_event(model, now, event);
        match *event {
            SimEvent::Ineligible { job } => _ = self.eligible.insert(job, Time::NEVER),
            SimEvent::Queued { job, .. } if !self.eligible.is_empty() => {
                self.eligible.entry(job).and_modify(|eligible| *eligible = now);
            }
            SimEvent::Backdated { job, since, .. } => _ = self.eligible.insert(job, since),
            SimEvent::CancelledWhileIneligible { job } => {
                self.lifetimes[job.index()].end = now;
                self.cancelled.insert(job);
            }
            SimEvent::Rejected { job } => self.lifetimes[job.index()].end = now,
            SimEvent::Withdrawn {
                job, why: why @ (Withdrawal::Rejected | Withdrawal::Cancelled), ..
            } => {
                self.lifetimes[job.index()].end = now;
                self.requeues.entry(job).and_modify(|requeues| requeues.queued.set(false, now));
                if why == Withdrawal::Cancelled {
                    self.cancelled.insert(job);
                }
            }
            SimEvent::Suspending { job, .. } => _ = self.suspensions.insert(job, now),
            // A start that is undone within its own instant does not count.
            SimEvent::Stopped { running, stop: Stop::Evicted, .. } if running.start == now => {
                // A job that has just been moved or resized did run up to now.
                if self.suspensions.remove(&running.job) == Some(now) {
                    self.requeues.entry(running.job).or_default().evictions += 1;
                }
                match self.restarts.get_mut(&running.job) {
                    Some(restarts @ 1..) => *restarts -= 1,
                    _ => self.lifetimes[running.job.index()].start = Time::NEVER,
                }
            }
            SimEvent::Stopped { running, stop: Stop::Evicted, .. } => {
                self.suspensions.remove(&running.job);
                self.requeues.entry(running.job).or_default().evictions += 1
            }
            SimEvent::Stopped { stop: Stop::Moved, .. } => {}
            SimEvent::Requeued { job, .. } if self.start(job).is_some() => {
                self.requeues.entry(job).or_default().queued.set(true, now);
                if self.retirements.contains(&now) && !model.workload.is_replica(job) {
                    let times = self.strandings.entry(job).or_default();
                    times.retain(|it| it.end != Time::NEVER);
                    times.push(now..Time::NEVER);
                }
            }
            SimEvent::Held { job, purpose: HoldPurpose::Spares, begins, .. } => {
                self.requeues.entry(job).or_default().awaiting_spares.set(begins, now)
            }
            SimEvent::Stopped { running, stop, .. } => {
                self.lifetimes[running.job.index()].end = now;
                if stop == Stop::Finished
                    && let Some(eligible) = self.eligible(running.job, model.workload.job(running.job))
                {
                    self.contention.note_finish(model, running.job, now.saturating_sub(eligible));
                }
                if stop == Stop::Killed {
                    self.killed.insert(running.job);
                }
                if stop == Stop::Cancelled {
                    self.cancelled.insert(running.job);
                }
            }
            SimEvent::Started { running, .. } => match &mut self.lifetimes[running.job.index()].start {
                start @ &mut Time::NEVER => *start = now,
                _ => {
                    *self.restarts.entry(running.job).or_default() += 1;
                    self.requeues.entry(running.job).and_modify(|requeues| requeues.queued.set(false, now));
                    if let Some(last) = self.strandings.get_mut(&running.job).and_then(|it| it.last_mut()) {
                        last.end = last.end.min(now);
                    }
                }
            },
            _ => {}
        }
    }
}
