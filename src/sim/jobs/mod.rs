//! A job's life: from its arrival to the queue, to its GPUs, and back or out.

mod checkpoints;
mod eligibility;
pub(super) mod faults;
mod growth;
mod moves;
pub(super) mod slow_gpus;
mod spares;
mod transfers;

use std::collections::BTreeMap;
use std::sync::Arc;

use checkpoints::Checkpoints;
use eligibility::{Eligibility, Outcome};
use moves::Move;
use slow_gpus::SlowGpus;
use spares::Hold;

use super::agenda::{Agenda, Alarm, Step, Task};
use super::contract_usage::ContractUsage;
use super::events::{Eviction, Observer, Origin, SimEvent, Stop, Withdrawal};
use super::listeners::Listeners;
use super::livelock::{Attempt, LivelockDetector};
use super::throttled::ThrottledJobs;
use super::time_slicing::{TimeSlicedGpus, time_sliced_gpu};
use crate::base::growing::grown;
use crate::base::units::Time;
use crate::cluster::Allocation;
use crate::model::Model;
use crate::physics::{JobStart, Milestone, Physics, PhysicsEvent};
use crate::placement::EventKind;
use crate::rules::Place;
use crate::scenario::{CoolingRule, RecordedState};
use crate::scheduler::SchedulerEvent;
use crate::state::{ClusterState, QueueSlot, RunningId, RunningJob, WaitTable};
use crate::workload::JobId;

/// The jobs of a run, with all that has to be kept in step as they start and stop.
#[derive(Clone)]
pub(super) struct Jobs {
    pub state: ClusterState,
    pub physics: Physics,
    pub agenda: Agenda,
    pub wait_reasons: WaitTable,
    /// Kept if the scenario moves throttled jobs.
    pub throttled: Option<ThrottledJobs>,
    pub livelock: LivelockDetector,
    /// When the run ends, or `Time::NEVER` if it goes on until all jobs are done.
    pub until: Time,
    /// How many jobs have arrived, and how many have ended or been rejected.
    pub arrived: usize,
    pub done: usize,
    /// The latest time at which a job is to be cancelled or to begin.
    pub last_deadline: Time,
    /// `None` while no job could be held.
    eligibility: Option<Box<Eligibility>>,
    checkpoints: Checkpoints,
    moves: Vec<Move>,
    /// The waiting jobs that hold some of their nodes, or did when they last waited.
    holds: BTreeMap<JobId, Hold>,
    pub slow_gpus: SlowGpus,
    time_sliced_gpus: TimeSlicedGpus,
    contract_usage: ContractUsage,
    /// Indexed by `RunningId`: whether the job has an end on the agenda.
    has_end: Vec<bool>,
    ends_on_agenda: usize,
}

impl Jobs {
    pub fn new(model: Arc<Model>, until: Time, warmup: Time) -> Self {
        let minds_warmth = model.config.cooling == CoolingRule::Measured;
        let mut jobs = Self {
            physics: Physics::new(model.cluster.clone(), minds_warmth, warmup),
            agenda: Agenda::new(),
            wait_reasons: WaitTable::default(),
            throttled: model.config.moves_throttled.then(ThrottledJobs::default),
            livelock: LivelockDetector::default(),
            until,
            arrived: 0,
            done: 0,
            last_deadline: Time::ZERO,
            eligibility: model
                .rules
                .prerequisites
                .is_any()
                .then(|| Box::new(Eligibility::new(&model.rules.prerequisites))),
            checkpoints: Checkpoints::default(),
            moves: Vec::new(),
            holds: BTreeMap::new(),
            slow_gpus: SlowGpus::default(),
            time_sliced_gpus: TimeSlicedGpus::default(),
            contract_usage: ContractUsage::new(model.rules.contracts.all.len()),
            has_end: Vec::new(),
            ends_on_agenda: 0,
            state: ClusterState::new(model),
        };
        jobs.physics.may_have_slow_gpus = jobs.state.model.rules.calendar.has_slow_gpus();
        jobs.await_next_arrival();
        jobs
    }

    pub fn await_next_arrival(&mut self) {
        let next = self.state.model.workload.jobs.get(self.arrived);
        self.agenda.set(Alarm::Arrival, next.map_or(Time::NEVER, |job| job.submit));
    }

    pub fn have_all_arrived(&self) -> bool {
        self.arrived == self.state.model.workload.jobs.len()
    }

    /// Whether some running job is going to end, or at least makes progress.
    pub fn is_any_progressing(&self) -> bool {
        self.ends_on_agenda > 0 || self.physics.is_working() || !self.physics.reached.is_empty()
    }

    /// The id under which a job is at work, if it is.
    pub fn working_id(&self, job: JobId) -> Option<RunningId> {
        self.state.running_id(job).filter(|&id| self.state.is_running(id))
    }

    /// Takes in the next job of the workload. Returns whether it was queued, and neither rejected nor held.
    #[inline]
    pub fn admit(&mut self, job: JobId, listeners: &mut Listeners<'_, impl Observer>) -> bool {
        self.arrived += 1;
        self.await_next_arrival();
        let (model, record) = (listeners.model, listeners.model.workload.job(job));
        if model.rejection(record).is_some() {
            self.cover(job, listeners);
            self.retire(job, Outcome::Failed, listeners);
            listeners.notify_observer(SimEvent::Rejected { job });
            return false;
        }
        if model.workload.terms_index(record) != 0 && !self.admit_on_terms(job, listeners) {
            listeners.notify_observer(SimEvent::Ineligible { job });
            return false;
        }
        self.queue_eligible(job, listeners);
        true
    }

    /// Heeds the terms of a job that has just arrived, and returns whether it is eligible.
    fn admit_on_terms(&mut self, job: JobId, listeners: &mut Listeners<'_, impl Observer>) -> bool {
        let (model, now) = (listeners.model, listeners.now);
        let terms = model.workload.terms(model.workload.job(job));
        if let Some(delay) = terms.cancel_after {
            self.schedule_cancel(job, now + delay);
        }
        if terms.begin_after.is_none() && terms.depends_on.is_none() && terms.array_limit.is_none() {
            return true;
        }
        self.last_deadline = self.last_deadline.max(now + terms.begin_after.unwrap_or_default());
        let eligibility =
            self.eligibility.get_or_insert_with(|| Box::new(Eligibility::new(&model.rules.prerequisites)));
        eligibility.admit(model, job, &mut self.agenda, now)
    }

    /// Queues the held jobs that have become eligible.
    pub fn release_due(&mut self, listeners: &mut Listeners<'_, impl Observer>) {
        while let Some(Task::Release(job)) = self.agenda.pop(Step::Release, &self.state) {
            if self.eligibility.as_mut().is_some_and(|it| it.release(listeners.model, job, listeners.now)) {
                self.queue_eligible(job, listeners);
                self.backdate(job, listeners);
            }
        }
    }

    /// Gives a task that has just been released the wait that it has shared with the rest of its array.
    fn backdate(&self, job: JobId, listeners: &mut Listeners<'_, impl Observer>) {
        if let Some((since, other)) =
            self.eligibility.as_ref().and_then(|it| it.shared_wait(listeners.model, job))
            && let Some(group) = self.state.waiting.slot(other).and_then(|slot| self.wait_reasons.group(slot))
            && since < listeners.now
        {
            listeners.notify_observer(SimEvent::Backdated { job, since, group });
        }
    }

    #[inline(always)]
    fn queue_eligible(&mut self, job: JobId, listeners: &mut Listeners<'_, impl Observer>) {
        self.cover(job, listeners);
        let slot = self.enqueue(job, listeners);
        listeners.notify_observer(SimEvent::Queued { job, slot });
        listeners.notify_policy(EventKind::Arrived, job, None);
    }

    /// Counts a job as a request of its tenant's contract, if that covers it.
    #[inline(always)]
    fn cover(&mut self, job: JobId, listeners: &mut Listeners<'_, impl Observer>) {
        if self.contract_usage.cover(&mut self.state, job) {
            listeners.notify_observer(SimEvent::Covered { job });
        }
    }

    pub fn schedule_cancel(&mut self, job: JobId, at: Time) {
        self.last_deadline = self.last_deadline.max(at);
        self.agenda.schedule(at, Task::Cancel(job));
    }

    /// Queues a job that has just been evicted. `place` is where the cause lay.
    pub fn requeue(
        &mut self,
        job: JobId,
        cause: Eviction,
        place: Option<Place>,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        let slot = self.enqueue(job, listeners);
        listeners.notify_observer(SimEvent::Requeued { job, slot, cause, place });
        listeners.notify_policy(EventKind::Requeued, job, None);
    }

    #[inline(always)]
    fn enqueue(&mut self, job: JobId, listeners: &mut Listeners<'_, impl Observer>) -> QueueSlot {
        let slot = self.state.waiting.add(job);
        if listeners.model.needs.can_change
            && let Some(serial) = self.state.waiting.serial(job)
        {
            for (from, _) in self.state.relaxations(job).into_iter().filter(|&(from, _)| from > listeners.now)
            {
                self.agenda.schedule(from, Task::Relax { job, serial });
            }
        }
        listeners.notify_scheduler(&self.state, SchedulerEvent::Queued(job));
        slot
    }

    /// Takes a job out of the queue, and tells nobody.
    #[inline]
    pub fn dequeue(&mut self, slot: QueueSlot) {
        self.state.waiting.remove(slot);
        self.wait_reasons.vacate(slot);
    }

    /// Takes a job out of the queue with nothing, if it waits.
    #[cold]
    fn withdraw(&mut self, job: JobId, why: Withdrawal, listeners: &mut Listeners<'_, impl Observer>) {
        if let Some(slot) = self.state.waiting.slot(job) {
            listeners.notify_scheduler(&self.state, SchedulerEvent::Withdrawn(job));
            self.dequeue(slot);
            listeners.notify_observer(SimEvent::Withdrawn { job, slot, why });
        }
    }

    /// Ends a job that waits, and does not run.
    pub fn drop_waiting(
        &mut self,
        job: JobId,
        why: Withdrawal,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        self.release_survivors(job, listeners);
        self.holds.remove(&job);
        self.withdraw(job, why, listeners);
        listeners.notify_policy(EventKind::Withdrawn, job, None);
        self.retire(job, Outcome::Failed, listeners);
    }

    /// Gives a job what it has left the queue for: its GPUs, more GPUs, or spares.
    #[inline(always)]
    pub fn allocate(
        &mut self,
        job: JobId,
        slot: QueueSlot,
        allocation: Allocation,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        match self.state.resize_requests.get(&job) {
            None => self.start(job, allocation, Origin::Queue(slot), listeners),
            Some(_) if self.state.awaits_spares(job) => {
                self.restart_with_spares(job, slot, &allocation, listeners)
            }
            Some(request) => self.grow(request.base, &allocation, listeners),
        }
    }

    fn start(
        &mut self,
        job: JobId,
        allocation: Allocation,
        origin: Origin,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        let (model, now, record) = (listeners.model, listeners.now, listeners.model.workload.job(job));
        let earlier =
            if self.state.earlier_runs.is_empty() { None } else { self.state.earlier_runs.get(&job) };
        let expected_end =
            now + record.time_limit().saturating_sub(earlier.map_or(Time::ZERO, |it| it.used_of_limit));
        let id = self.state.start(RunningJob {
            job,
            tenant: record.tenant,
            allocation,
            start: now,
            expected_end,
            is_held: false,
        });
        let running = self.state.running_job(id);
        let start = self.describe_start(model, job, &running.allocation, now);
        self.checkpoints.note_start(&self.state, job, &running.allocation, now);
        let (is_steady, occupancy, physics) =
            (self.physics.is_steady(&start), self.state.occupancy(), &self.physics);
        listeners.notify_observer(SimEvent::Started { id, running, origin, is_steady, occupancy, physics });
        listeners.notify_allocated(&self.state, id);
        self.contract_usage.note_allocation::<true>(&self.state, running);
        listeners.notify_policy(EventKind::Started, job, Some(running));
        if start.restart == Time::ZERO {
            listeners.notify_observer(SimEvent::Resumed { id, running });
        }

        let speed = start.speed.factor;
        self.physics.start(id.index(), start);
        self.slow_gpus.note_allocation(id, &self.state, &mut self.physics);
        if let Some(gpu) = time_sliced_gpu(&model.cluster, &running.allocation) {
            self.time_sliced_gpus.add(gpu, id, model.workload.gpus(record), &mut self.physics);
        }
        // Any other job's end follows from its speed, and `Physics` reports it.
        let work_done = match speed {
            _ if !is_steady => Time::NEVER,
            1.0 => now + record.duration,
            _ => now + Time::rounded_up(record.duration.millis() as f64 / speed).unwrap_or(Time::LIMIT),
        };
        match model.kill_time(record, expected_end) {
            killed if killed < work_done => self.schedule_end(id, killed, Stop::Killed),
            _ => self.schedule_end(id, work_done, Stop::Finished),
        }
        if let Some(eligibility) = &mut self.eligibility {
            eligibility.follow(model, job, Outcome::Started, &mut self.agenda, now);
        }
        self.plan_saves(id, now);
        if !model.rules.calendar.job_hazards.is_empty() {
            faults::schedule_faults(self, id, now);
        }
    }

    /// All that `Physics` needs to know of a job that starts with this allocation.
    #[inline(always)]
    pub fn describe_start<'a>(
        &self,
        model: &'a Model,
        job: JobId,
        allocation: &'a Allocation,
        now: Time,
    ) -> JobStart<'a> {
        let record = model.workload.job(job);
        let (saved_work, restart) = self.checkpoints.resumption(&self.state, job, allocation, now);
        let request = model.workload.base_request(record);
        let has_first_size = || model.other_size(job, &allocation.placement).is_none();
        let grows_at = request.grow_after.filter(|&after| after < record.duration && has_first_size());
        JobStart {
            profile: model.profile(record),
            duration: record.duration,
            saved_work,
            restart,
            allocation,
            speed: model.normal_speed(record, &allocation.placement),
            dataset_stores: model.dataset_stores(record),
            is_time_sliced: time_sliced_gpu(&model.cluster, allocation).is_some(),
            can_resize: request.grow_by.is_some(),
            grows_at: grows_at.unwrap_or(Time::NEVER),
        }
    }

    #[inline(always)]
    fn schedule_end(&mut self, id: RunningId, at: Time, stop: Stop) {
        *grown(&mut self.has_end, id.index()) = at != Time::NEVER;
        if at != Time::NEVER
            && let Some(serial) = self.state.serial(id)
        {
            self.ends_on_agenda += 1;
            self.agenda.schedule(at, Task::EndJob { id, serial, stop });
        }
    }

    /// Stops a job, which falls back to its last checkpoint. The caller has to requeue it.
    pub fn evict(&mut self, id: RunningId, listeners: &mut Listeners<'_, impl Observer>) -> RunningJob {
        let attempt = self.may_livelock().then(|| self.attempt(id, listeners.now));
        // A start that is taken back within its own instant was none.
        if self.state.running_job(id).start < listeners.now {
            self.keep_saved_work(id, listeners.now);
            self.state.restart_fallback_timer(id, listeners.now);
        }
        let evicted = self.stop(id, Stop::Evicted, listeners);
        if attempt.is_some() {
            self.livelock.note_eviction(
                &self.state,
                attempt,
                self.arrived - self.done,
                self.last_deadline,
                listeners.now,
            );
        }
        evicted
    }

    /// Whether only the end of the jobs that are left can end the run.
    fn may_livelock(&self) -> bool {
        self.until == Time::NEVER && self.have_all_arrived()
    }

    /// How near a running job has come to something that would count as progress.
    fn attempt(&self, id: RunningId, now: Time) -> Attempt {
        let (model, running) = (&self.state.model, self.state.running_job(id));
        let (job, elapsed) = (model.workload.job(running.job), (now - running.start).seconds());
        let most_work = elapsed * self.state.normal_speed(id).max(1.0);
        let work_left = job.duration.seconds() - self.state.work_done(&self.physics, id, now) / 1000.0;
        let interval =
            model.cluster.profiles[model.profile(job)].checkpoint.map_or(Time::NEVER, |it| it.interval);
        let needed = (most_work + work_left).min(interval.seconds()).min(job.time_limit().seconds());
        Attempt { job: running.job, closeness: most_work / needed }
    }

    /// Stops a job, which keeps all its work and pauses for `cost` at its next start. The caller has to requeue it.
    pub fn suspend(&mut self, id: RunningId, cost: Time, listeners: &mut Listeners<'_, impl Observer>) {
        if self.state.running_job(id).start == listeners.now {
            let job = self.evict(id, listeners).job;
            self.state.earlier_runs.entry(job).and_modify(|earlier| earlier.cost = earlier.cost.max(cost));
            return;
        }
        let has_advanced = self.keep_all_work(id, cost, listeners.now);
        self.state.restart_fallback_timer(id, listeners.now);
        listeners.notify_observer(SimEvent::Suspending { id, job: self.state.running_job(id).job });
        self.stop(id, Stop::Evicted, listeners);
        self.note_interruption(has_advanced, listeners.now);
    }

    /// Watches for a run that would never end. `has_advanced` says whether the job that was stopped has gained work.
    fn note_interruption(&mut self, has_advanced: bool, now: Time) {
        if has_advanced {
            self.livelock.note_progress(now);
        } else if self.may_livelock() {
            self.livelock.note_eviction(&self.state, None, self.arrived - self.done, self.last_deadline, now);
        }
    }

    /// Stops a job for good.
    #[inline]
    pub fn finish(&mut self, id: RunningId, stop: Stop, listeners: &mut Listeners<'_, impl Observer>) {
        let job = self.stop(id, stop, listeners).job;
        let has_failed = || {
            let workload = &listeners.model.workload;
            workload.state(workload.job(job)).is_some_and(|state| state != RecordedState::Completed)
        };
        // The outcome matters only to jobs that are held.
        let is_success = stop == Stop::Finished && !(self.eligibility.is_some() && has_failed());
        self.retire(job, if is_success { Outcome::Succeeded } else { Outcome::Failed }, listeners);
        self.livelock.note_progress(listeners.now);
    }

    /// Frees a job's GPUs, and calls off its move and its request to grow.
    #[inline]
    fn stop(
        &mut self,
        id: RunningId,
        stop: Stop,
        listeners: &mut Listeners<'_, impl Observer>,
    ) -> RunningJob {
        if !self.moves.is_empty() {
            self.call_off_move(id, listeners);
        }
        if !self.state.resize_requests.is_empty() {
            self.withdraw_growth_request(self.state.running_job(id).job, listeners);
        }
        let running = self.state.end(id);
        self.ends_on_agenda -= usize::from(self.has_end[id.index()]);
        self.contract_usage.note_allocation::<false>(&self.state, &running);
        listeners.notify_released(&self.state, id, &running);
        listeners.notify_observer(SimEvent::Stopped { id, running: &running, stop });
        listeners.notify_policy(EventKind::Stopped, running.job, Some(&running));
        self.physics.stop(id.index(), listeners.now);
        self.slow_gpus.note_stop(id);
        self.checkpoints.note_stop(&mut self.state, running.job, listeners.now);
        if let Some(throttled) = &mut self.throttled {
            throttled.stop(id.index(), listeners.now);
        }
        if let Some(gpu) = time_sliced_gpu(&listeners.model.cluster, &running.allocation) {
            self.time_sliced_gpus.remove(gpu, id, &mut self.physics);
        }
        running
    }

    /// Forgets a job that will never run again.
    #[inline]
    fn retire(&mut self, job: JobId, outcome: Outcome, listeners: &Listeners<'_, impl Observer>) {
        if let Some(eligibility) = &mut self.eligibility {
            eligibility.follow(listeners.model, job, outcome, &mut self.agenda, listeners.now);
        }
        if !self.state.earlier_runs.is_empty() {
            self.state.earlier_runs.remove(&job);
        }
        self.contract_usage.release(&mut self.state, job);
        self.done += 1;
    }

    /// Lets the running jobs work up to now. Returns whether anything has come of it that a scheduler could act on.
    #[inline]
    pub fn make_progress(&mut self, listeners: &mut Listeners<'_, impl Observer>) -> bool {
        self.physics.advance(listeners.now);
        if self.agenda.has_any(Step::Save) {
            self.begin_due_saves(listeners.now);
        }
        if let Some(throttled) = &mut self.throttled {
            throttled.advance(listeners.now);
        }
        let mut has_cooled = false;
        while let Some((supply, is_warm)) = self.physics.pop_warmth_change() {
            self.state.set_warm(supply, is_warm);
            has_cooled |= !is_warm;
        }
        if !self.physics.reached.is_empty() {
            self.report_resumptions_and_saves(listeners);
        }
        has_cooled || !self.physics.reached.is_empty()
    }

    /// Leaves for `finish_due` only the milestones that change an allocation.
    fn report_resumptions_and_saves(&mut self, listeners: &mut Listeners<'_, impl Observer>) {
        let mut reached = std::mem::take(&mut self.physics.reached);
        reached.retain(|&(index, milestone)| {
            let id = RunningId::new(index);
            match milestone {
                Milestone::Finished | Milestone::GrowthDue => true,
                Milestone::Resumed => {
                    listeners.notify_observer(SimEvent::Resumed { id, running: self.state.running_job(id) });
                    false
                }
                Milestone::Copied => {
                    listeners.notify_observer(SimEvent::Copied { id });
                    false
                }
                Milestone::Uploaded => {
                    listeners.notify_observer(SimEvent::Uploaded { id });
                    self.livelock.note_progress(listeners.now);
                    false
                }
                Milestone::Saved => {
                    listeners.notify_observer(SimEvent::Saved { id });
                    self.livelock.note_progress(listeners.now);
                    self.is_moving(id)
                }
            }
        });
        self.physics.reached = reached;
    }

    /// Ends the jobs that are done, killed or cancelled, and follows up the milestones that others have reached.
    #[inline]
    pub fn finish_due(&mut self, listeners: &mut Listeners<'_, impl Observer>) {
        while let Some((index, milestone)) = self.physics.reached.pop() {
            let id = RunningId::new(index);
            match milestone {
                Milestone::Finished => self.finish(id, Stop::Finished, listeners),
                _ if listeners.now >= self.until => {}
                Milestone::GrowthDue => self.request_growth(id, listeners),
                Milestone::Saved | Milestone::Resumed => self.complete_move(id, listeners),
                Milestone::Copied | Milestone::Uploaded => {}
            }
        }
        while let Some(task) = self.agenda.pop(Step::EndJobs, &self.state) {
            match task {
                Task::EndJob { id, stop, .. } => self.finish(id, stop, listeners),
                Task::Cancel(job) => self.cancel(job, listeners),
                _ => unreachable!("no other task belongs to this step"),
            }
        }
    }

    /// A job that has just ended is left alone.
    #[cold]
    fn cancel(&mut self, job: JobId, listeners: &mut Listeners<'_, impl Observer>) {
        if let Some(id) = self.working_id(job) {
            self.finish(id, Stop::Cancelled, listeners);
        } else if self.state.waiting.slot(job).is_some() {
            self.drop_waiting(job, Withdrawal::Cancelled, listeners);
        } else if self.eligibility.as_mut().is_some_and(|it| it.withdraw(listeners.model, job)) {
            self.retire(job, Outcome::Failed, listeners);
            listeners.notify_observer(SimEvent::CancelledWhileIneligible { job });
        }
    }

    /// Works out the running jobs' speeds after the changes of an instant.
    #[inline(always)]
    pub fn settle_speeds(&mut self, listeners: &mut Listeners<'_, impl Observer>) {
        let (model, now) = (listeners.model, listeners.now);
        self.physics.settle(now, |event| {
            if let Some(throttled) = &mut self.throttled {
                throttled.on_physics_event(now, event, &model.cluster.profiles);
            }
            listeners.notify_observer(SimEvent::Physics(event));
        });
        listeners.notify_observer(SimEvent::Physics(PhysicsEvent::Total(self.physics.total_draw())));
        self.agenda.set(
            Alarm::Physics,
            if self.physics.reached.is_empty() { self.physics.next_time() } else { now },
        );
        if let Some(throttled) = &self.throttled {
            self.agenda.set(Alarm::Throttled, throttled.next_time());
        }
    }

    /// Tells the scheduler that the cluster has changed other than by a start or an end.
    pub fn announce_cluster_change(
        &mut self,
        has_new_maintenance: bool,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        self.state.invalidate_caches();
        listeners.notify_scheduler(&self.state, SchedulerEvent::ClusterChanged { has_new_maintenance });
    }
}
