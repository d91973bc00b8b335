//! The main loop: what happens at one instant of a run, and in which order.

use std::sync::Arc;

use super::agenda::{Alarm, Step, Task};
use super::autoscaler::Autoscaler;
use super::decisions::run_cycle;
use super::events::{Observer, SimEvent};
use super::infrastructure::Infrastructure;
use super::jobs::Jobs;
use super::listeners::Listeners;
use super::relocation::Relocator;
use crate::base::error::Result;
use crate::base::units::Time;
use crate::cluster::NodeSet;
use crate::fit::Reason;
use crate::model::Model;
use crate::physics::Physics;
use crate::placement::Policy;
use crate::rules::Disruption;
use crate::scenario::JobKeys;
use crate::scheduler::{ClusterView, SchedulerEvent, WaitReasons};
use crate::state::{ClusterState, WaitChange};
use crate::workload::JobId;

/// A run's own data, without its scheduler, its placement policy and its observers. A copy can be played on its own.
#[derive(Clone)]
pub(crate) struct Engine {
    /// The time of the last instant.
    now: Time,
    has_begun: bool,
    jobs: Jobs,
    infrastructure: Infrastructure,
    autoscaler: Autoscaler,
    relocator: Relocator,
    /// The earliest time of the next scheduling cycle, under `scheduler.interval`.
    next_cycle: Time,
    /// Whether jobs have been submitted that the scheduler has not been told of.
    has_new_jobs: bool,
}

/// What a failover study takes away from a fork of a run.
pub(crate) struct Loss<'a> {
    /// These last for good.
    pub disruptions: Vec<Disruption>,
    /// No job may start on these nodes.
    pub barred: &'a NodeSet,
    pub at: Time,
    /// When the fork ends.
    pub until: Time,
}

impl Engine {
    /// No job of the model may arrive at `until` or later. Peak temperatures count from `warmup` on.
    pub fn new(model: Arc<Model>, until: Option<Time>, warmup: Time) -> Self {
        let mut jobs = Jobs::new(model.clone(), until.unwrap_or(Time::NEVER), warmup);
        // The first instant is at 0 even if nothing else happens then, to find the idle draw.
        jobs.agenda.set(Alarm::Physics, Time::ZERO);
        // Kueue has to charge the jobs that run from the start, even if none waits.
        if model.rules.kubernetes.is_some() {
            jobs.agenda.set(Alarm::WakeUp, Time::ZERO);
        }
        let mut engine = Self {
            now: Time::ZERO,
            has_begun: false,
            infrastructure: Infrastructure::new(&model, &mut jobs.agenda),
            autoscaler: Autoscaler::new(&model.workload, &mut jobs.agenda),
            relocator: Relocator::default(),
            next_cycle: Time::ZERO,
            has_new_jobs: false,
            jobs,
        };
        engine.await_reservation_boundary();
        engine
    }

    /// Plays one instant. Ends come first, so that a job can start on GPUs freed at this very moment.
    #[inline]
    pub(super) fn advance(&mut self, listeners: &mut Listeners<'_, impl Observer>) -> Result<()> {
        let done_before = self.jobs.done;
        if !self.pass_time(listeners) {
            self.settle_speeds(listeners);
            return Ok(());
        }
        self.wake_scheduler(listeners);
        self.jobs.finish_due(listeners);
        if self.now == self.jobs.until {
            return Ok(());
        }
        self.autoscaler.scale_down(&mut self.jobs, listeners);
        self.infrastructure.apply_calendar(&mut self.jobs, listeners)?;
        self.admit_arrivals(listeners);
        if self.is_cycle_wanted(done_before) {
            self.schedule(listeners)?;
        }
        self.settle(listeners);
        Ok(())
    }

    /// Moves the clock, and the running jobs' work, on to the instant. Returns whether anything happens in it beyond a
    /// checkpoint, or a change of speed or of temperature.
    #[inline]
    fn pass_time(&mut self, listeners: &mut Listeners<'_, impl Observer>) -> bool {
        listeners.notify_observer(SimEvent::TimePassed { physics: &self.jobs.physics });
        (self.now, self.has_begun) = (listeners.now, true);
        let is_anything_due = self.jobs.agenda.advance(self.now, &self.jobs.state);
        let has_milestones = self.jobs.make_progress(listeners);
        is_anything_due || has_milestones || self.infrastructure.needs_attention(&mut self.jobs, self.now)
    }

    #[inline]
    fn wake_scheduler(&mut self, listeners: &mut Listeners<'_, impl Observer>) {
        let Jobs { agenda, state, .. } = &mut self.jobs;
        if std::mem::take(&mut self.has_new_jobs) {
            listeners.notify_scheduler(state, SchedulerEvent::WorkloadChanged);
        }
        if !agenda.has_any(Step::Relax) {
            return listeners.notify_scheduler(state, SchedulerEvent::TimePassed { relaxed: &[] });
        }
        let mut relaxed = Vec::new();
        while let Some(Task::Relax { job, .. }) = agenda.pop(Step::Relax, state) {
            relaxed.push(job);
        }
        relaxed.sort_unstable();
        listeners.notify_scheduler(state, SchedulerEvent::TimePassed { relaxed: &relaxed });
    }

    #[inline]
    fn admit_arrivals(&mut self, listeners: &mut Listeners<'_, impl Observer>) {
        let (model, first) = (listeners.model, self.jobs.arrived);
        if self.jobs.agenda.has_any(Step::Release) {
            self.jobs.release_due(listeners);
        }
        while self.jobs.agenda.alarm(Alarm::Arrival) <= self.now {
            let job = JobId::new(self.jobs.arrived);
            if self.jobs.admit(job, listeners) {
                self.autoscaler.note_arrival(&model.workload, job);
            }
        }
        if first == 0 && self.now == Time::ZERO && !model.initial_allocations.all.is_empty() {
            self.start_initial_jobs(listeners);
        }
    }

    /// Gives the jobs with `running_on` their nodes, unless one of those is down.
    #[cold]
    fn start_initial_jobs(&mut self, listeners: &mut Listeners<'_, impl Observer>) {
        let jobs = &mut self.jobs;
        for initial in &listeners.model.initial_allocations.all {
            let shared_gpu_id = jobs.state.next_shared_gpu_id();
            if let Some(slot) = jobs.state.waiting.slot(initial.job)
                && let Some(allocation) = initial.allocation(jobs.state.occupancy(), shared_gpu_id)
            {
                listeners.notify_scheduler(&jobs.state, SchedulerEvent::Withdrawn(initial.job));
                jobs.dequeue(slot);
                jobs.allocate(initial.job, slot, allocation, listeners);
            }
        }
        // The reservations of shapes were given their nodes before these jobs took theirs.
        for reservation in &mut jobs.state.reservations.all {
            reservation.may_not_be_ready = true;
        }
        if self.infrastructure.move_reservations(jobs, listeners) {
            jobs.announce_cluster_change(false, listeners);
        }
    }

    /// With no job to start, a change of the cluster alone calls for no cycle, and so does not use up the `interval`.
    #[inline]
    fn is_cycle_wanted(&self, done_before: usize) -> bool {
        !self.jobs.state.waiting.is_empty()
            || self.jobs.done > done_before
            || self.is_cycle_deferred()
            || self.jobs.agenda.alarm(Alarm::WakeUp) <= self.now
    }

    fn is_cycle_deferred(&self) -> bool {
        self.jobs.agenda.alarm(Alarm::DeferredCycle) != Time::NEVER
    }

    /// Plays a scheduling cycle, or puts it off until `scheduler.interval` has passed since the last.
    #[inline]
    fn schedule(&mut self, listeners: &mut Listeners<'_, impl Observer>) -> Result<()> {
        let agenda = &mut self.jobs.agenda;
        if agenda.alarm(Alarm::WakeUp) <= self.now {
            agenda.set(Alarm::WakeUp, Time::NEVER);
        }
        if self.now < self.next_cycle {
            agenda.set(Alarm::DeferredCycle, self.next_cycle);
            return Ok(());
        }
        agenda.set(Alarm::DeferredCycle, Time::NEVER);
        self.next_cycle = self.now + listeners.model.config.interval;
        if !self.jobs.state.resize_requests.is_empty() {
            self.jobs.vacate_restricted_survivors(listeners);
        }
        run_cycle(&mut self.jobs, listeners)
    }

    #[cfg(feature = "python")]
    pub(super) fn schedule_again(&mut self, listeners: &mut Listeners<'_, impl Observer>) -> Result<()> {
        run_cycle(&mut self.jobs, listeners)?;
        self.settle(listeners);
        Ok(())
    }

    /// Works out how things stand until the next instant. A move changes that once more.
    #[inline]
    fn settle(&mut self, listeners: &mut Listeners<'_, impl Observer>) {
        self.explain_waits(listeners);
        self.settle_speeds(listeners);
        if self.relocator.relocate(&mut self.jobs, listeners) {
            self.explain_waits(listeners);
            self.settle_speeds(listeners);
        }
        self.await_reservation_boundary();
        if cfg!(debug_assertions) {
            self.jobs.state.assert_totals();
        }
    }

    #[inline(always)]
    fn settle_speeds(&mut self, listeners: &mut Listeners<'_, impl Observer>) {
        if self.now < self.jobs.until {
            self.jobs.settle_speeds(listeners);
        }
    }

    /// Gets the scheduler's reasons for the jobs that still wait, and passes them on to the observers.
    fn explain_waits(&mut self, listeners: &mut Listeners<'_, impl Observer>) {
        let Jobs { state, wait_reasons: table, .. } = &mut self.jobs;
        table.heads.clear();
        table.declined.clear();
        let mut reasons = WaitReasons { cluster: ClusterView { state, now: self.now }, table };
        listeners.scheduler.explain_waits(&mut reasons);
        if reasons.table.grouped_jobs() < state.waiting.len() {
            for job in state.waiting.in_order_of_arrival() {
                if state.waiting.slot(job).is_some_and(|slot| reasons.table.group(slot).is_none()) {
                    reasons.set(job, Reason::Queue);
                }
            }
        }
        for &change in &table.changes {
            match change {
                WaitChange::Grouped { job, slot, group } => {
                    listeners.notify_observer(SimEvent::Grouped { job, slot, group })
                }
                WaitChange::Limit { group, name } => {
                    listeners.notify_observer(SimEvent::GroupLimit { group, name })
                }
                WaitChange::Reason { group, reason, place } => {
                    listeners.notify_observer(SimEvent::GroupReason { group, reason, place })
                }
            }
        }
        table.changes.clear();
        let (heads, declined) = (&table.heads, &table.declined);
        listeners.notify_observer(SimEvent::Settled { occupancy: state.occupancy(), heads, declined });
    }

    #[inline]
    fn await_reservation_boundary(&mut self) {
        let next = self.jobs.state.reservations.next_boundary(self.now);
        self.jobs.agenda.set(Alarm::ReservationBoundary, next.unwrap_or(Time::NEVER));
    }

    /// Plays an instant at which only this loss happens. No other instant may lie between the last one and it.
    pub(super) fn suffer(
        &mut self,
        loss: Loss<'_>,
        listeners: &mut Listeners<'_, impl Observer>,
    ) -> Result<()> {
        (self.now, self.next_cycle) = (loss.at, loss.at);
        self.jobs.until = loss.until.max(loss.at + Time::MILLISECOND);
        self.jobs.agenda.advance(self.now, &self.jobs.state);
        self.wake_scheduler(listeners);
        self.jobs.confirm_starts(loss.at);
        self.infrastructure.disrupt(loss.disruptions, loss.barred, &mut self.jobs, listeners);
        self.schedule(listeners)?;
        self.settle(listeners);
        Ok(())
    }

    /// Adds a job that arrives no earlier than the last instant, and returns its id.
    pub(super) fn submit(&mut self, name: &str, keys: JobKeys, policy: &dyn Policy) -> Result<JobId> {
        let job = Arc::make_mut(&mut self.jobs.state.model).add_job(name, keys, policy)?;
        self.jobs.await_next_arrival();
        self.has_new_jobs = true;
        Ok(job)
    }

    pub(super) fn cancel(&mut self, job: JobId, at: Time) {
        self.jobs.schedule_cancel(job, at);
    }

    /// The time of the next instant, or `Time::NEVER` once the run is over.
    #[inline]
    pub(super) fn next_time(&mut self) -> Time {
        let is_over = if self.jobs.until == Time::NEVER {
            self.jobs_left() == 0 || self.is_livelocked()
        } else {
            self.now == self.jobs.until
        };
        let next = self.jobs.agenda.next_time(&self.jobs.state);
        if (self.has_begun && is_over) || next > self.jobs.until { Time::NEVER } else { next }
    }

    /// Whether no job makes progress and none is to come, in a run with no set end.
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.jobs.until == Time::NEVER
            && self.jobs.have_all_arrived()
            && self.has_begun
            && !self.jobs.is_any_progressing()
    }

    /// Whether the run may be over, though jobs are left: it is idle, and no job is only waiting for a cycle.
    #[inline]
    pub(super) fn is_stalled(&self) -> bool {
        self.is_idle() && !(self.is_cycle_deferred() && self.jobs.wait_reasons.has_job_that_fits())
    }

    /// How far to look ahead for something that lets a stalled run go on.
    pub(super) fn stall_horizon(&self) -> Time {
        self.model().rules.horizon(self.now.max(self.jobs.last_deadline))
    }

    /// When the scheduler has asked to be woken, or `Time::NEVER`.
    pub(super) fn wake_up_time(&self) -> Time {
        self.jobs.agenda.alarm(Alarm::WakeUp)
    }

    /// The time of the next instant that the scheduler has not asked for, or `Time::NEVER`.
    pub(super) fn next_time_without_wake_up(&mut self) -> Time {
        let wake_up = self.wake_up_time();
        self.jobs.agenda.set(Alarm::WakeUp, Time::NEVER);
        let next = self.next_time();
        self.jobs.agenda.set(Alarm::WakeUp, wake_up);
        next
    }

    /// Whether the run was ended because its jobs were evicted for ever.
    pub fn is_livelocked(&self) -> bool {
        self.jobs.livelock.is_livelocked
    }

    /// How many waiting jobs the placement policy declined when it was last asked.
    #[inline]
    pub(super) fn declined_jobs(&self) -> usize {
        self.jobs.wait_reasons.declined.len()
    }

    /// One of the jobs that are left, with its reason if it waits.
    pub fn any_job_left(&self) -> Option<(JobId, Option<Reason>)> {
        let running = self.state().running_jobs().next().map(|(_, running)| (running.job, None));
        running.or(self.jobs.wait_reasons.heads.first().map(|head| (head.job, Some(head.reason))))
    }

    /// The time of the last instant.
    pub fn now(&self) -> Time {
        self.now
    }

    pub fn arrived(&self) -> usize {
        self.jobs.arrived
    }

    /// How many jobs have ended or been rejected.
    pub fn done(&self) -> usize {
        self.jobs.done
    }

    pub fn jobs_left(&self) -> usize {
        self.model().workload.jobs.len() - self.jobs.done
    }

    pub fn model(&self) -> &Arc<Model> {
        &self.jobs.state.model
    }

    pub fn state(&self) -> &ClusterState {
        &self.jobs.state
    }

    pub fn physics(&self) -> &Physics {
        &self.jobs.physics
    }

    pub fn infrastructure(&self) -> &Infrastructure {
        &self.infrastructure
    }
}
