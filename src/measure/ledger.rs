//! The ledger assigns every installed GPU-second to exactly one entry of `GpuHours`.
//!
//! GPU time is summed in integers, as `Gpus::parts` times milliseconds, so the entries add up exactly. Work counts as
//! productive only once it is saved by a checkpoint or the job ends well.

use std::collections::BTreeMap;

use super::idleness::Idleness;
use super::time_losses::{Losses, TimeLosses};
use super::unsaved::{ActiveTime, Unsaved, Waste};
use super::work::{Progress, Work};
use super::{Down, GpuHours, Idle, OfProductive, Overhead, Slowed, Stopwatch, Window, add_or_subtract};
use crate::base::growing::grown;
use crate::base::units::{Gpus, Time};
use crate::cluster::{Allocation, Condition, Transition};
use crate::fit::Reason;
use crate::model::Model;
use crate::physics::SlowdownCause;
use crate::scenario::RecordedState;
use crate::sim::{HoldPurpose, SimEvent, Stop};
use crate::workload::JobId;

/// GPUs, or GPU time, by what the GPUs are used for.
#[derive(Clone, Copy, Default)]
pub(super) struct Amounts<T> {
    /// Allocated to a job, including the GPUs that are held idle.
    pub allocated: T,
    /// The part of `allocated` that is held for a job that is about to move there.
    pub held_for_move: T,
    /// The part of `allocated` that is held by a job that waits for spare nodes.
    pub held_for_spares: T,
    /// The part of `allocated` that is held by a job whose other pods have no node yet.
    pub half_started: T,
    /// Indexed by `Condition`. The entry for `Up` stays 0.
    pub out_of_service: [T; Condition::ALL.len()],
}

/// The observer that accounts for GPU time inside the measurement window.
#[derive(Clone)]
pub(super) struct Ledger {
    window: Window,
    stopwatch: Stopwatch,
    idleness: Idleness,
    /// The GPUs in each use right now.
    pub current: Amounts<Gpus>,
    /// The integral of `current` over time.
    totals: Amounts<u128>,
    /// Whether any GPU has been held or out of service so far. Until then, `advance_to` skips those totals.
    has_idle_allocations: bool,
    /// Indexed by running job.
    pub unsaved: Vec<Option<Unsaved>>,
    /// What each job did between its last checkpoint and its last suspension. It shares the fate of the job.
    suspended: BTreeMap<JobId, ActiveTime>,
    /// What running jobs had done by the asynchronous checkpoint that is being written, and when that was copied. It is a
    /// part of their unsaved time.
    copied: BTreeMap<usize, (ActiveTime, Time)>,
    /// GPU time lost to slowdowns and pauses, in the order of `Losses::measured`.
    losses: [u128; SlowdownCause::ALL.len() + 2],
    /// GPU time that the applications themselves used poorly.
    application: u128,
    /// Indexed by `Waste`.
    wasted: [u128; Waste::COUNT],
    /// The productive time of jobs that the trace records as timed out.
    timed_out: u128,
    /// The productive time of jobs that the trace records as cancelled.
    cancelled: u128,
    work: Work,
}

/// The ledger's results, in GPU-hours.
pub(super) struct LedgerTotals {
    pub gpu_hours: GpuHours,
    pub of_productive: OfProductive,
    pub work: f64,
}

impl Ledger {
    pub fn new(model: &Model, window: Window) -> Self {
        Self {
            window,
            stopwatch: Stopwatch::new(window),
            idleness: Idleness::new(model),
            current: Amounts::default(),
            totals: Amounts::default(),
            has_idle_allocations: false,
            unsaved: Vec::new(),
            suspended: BTreeMap::new(),
            copied: BTreeMap::new(),
            losses: Default::default(),
            application: 0,
            wasted: Default::default(),
            timed_out: 0,
            cancelled: 0,
            work: Work::default(),
        }
    }

    #[inline]
    fn advance_to(&mut self, now: Time) {
        let lap = self.stopwatch.lap(now);
        let add = |total: &mut u128, gpus: Gpus| *total += lap * u128::from(gpus.parts());
        add(&mut self.totals.allocated, self.current.allocated);
        self.idleness.add(lap);
        if self.has_idle_allocations {
            add(&mut self.totals.held_for_move, self.current.held_for_move);
            add(&mut self.totals.held_for_spares, self.current.held_for_spares);
            add(&mut self.totals.half_started, self.current.half_started);
            for (total, gpus) in self.totals.out_of_service.iter_mut().zip(self.current.out_of_service) {
                add(total, gpus);
            }
        }
    }

    /// Adds an allocation if `takes` is true, and otherwise removes it.
    #[inline]
    fn allocate(&mut self, allocation: &Allocation, takes: bool) {
        add_or_subtract(&mut self.current.allocated, allocation.charge, takes);
        self.idleness.change(allocation, takes);
    }

    /// Accounts for the slowdowns and pauses in a job's unsaved time, and returns the rest of that time.
    #[inline]
    fn account_losses(&mut self, unsaved: &Unsaved, losses: &Losses, now: Time) -> ActiveTime {
        let parts = unsaved.gpus.parts();
        let inside = self.window.overlap(unsaved.since, now);
        let mut left = u128::from(inside.millis()) * u128::from(parts);
        if !unsaved.is_steady {
            for (total, millis) in
                self.losses.iter_mut().zip(losses.plus(unsaved.losses_before, -1.0).measured)
            {
                let part = ((millis * parts as f64) as u128).min(left);
                *total += part;
                left -= part;
            }
        }
        let all = unsaved.active_millis(losses, now);
        let measured = if inside == now - unsaved.since { all } else { left as f64 / parts.max(1) as f64 };
        let progress = Progress { all: all * unsaved.rate, measured: measured * unsaved.rate };
        let mut active = unsaved.carried;
        active += ActiveTime { measured: left, all: all * unsaved.gpus.number(), progress };
        active
    }

    /// Accounts for a job's unsaved time, whose work is kept unless `waste` is given. Only time that was neither
    /// slowed nor paused can be wasted, or be the application's. Returns the progress that is kept, except for a
    /// replica.
    #[inline]
    fn close(
        &mut self,
        model: &Model,
        unsaved: &Unsaved,
        losses: &Losses,
        now: Time,
        waste: Option<Waste>,
    ) -> Option<Progress> {
        let active = self.account_losses(unsaved, losses, now);
        self.book(model, unsaved.job, active, unsaved.is_steady, waste)
    }

    /// Accounts for what a job did before its suspensions, as `close` does for the time since.
    #[inline]
    fn close_suspended(&mut self, model: &Model, job: JobId, waste: Option<Waste>) {
        if let Some(progress) =
            self.suspended.remove(&job).and_then(|active| self.book(model, job, active, false, waste))
        {
            self.work.keep(job, progress);
        }
    }

    #[inline]
    fn book(
        &mut self,
        model: &Model,
        id: JobId,
        active: ActiveTime,
        is_steady: bool,
        waste: Option<Waste>,
    ) -> Option<Progress> {
        let ActiveTime { measured, progress, .. } = active;
        if let Some(waste) = waste {
            self.wasted[waste as usize] += measured;
            return None;
        }
        let job = model.workload.job(id);
        let mut productive = measured;
        if !is_steady {
            let unused = 1.0 - model.cluster.profiles[model.profile(job)].efficiency;
            productive -= ((measured as f64 * unused) as u128).min(measured);
            self.application += measured - productive;
        }
        match model.workload.state(job) {
            Some(RecordedState::Timeout) => self.timed_out += productive,
            Some(RecordedState::Cancelled) => self.cancelled += productive,
            _ => {}
        }
        model.workload.service_of(job).is_none().then_some(progress)
    }

    fn change_condition(&mut self, &Transition { ref nodes, from, to }: &Transition) {
        self.has_idle_allocations = true;
        for (condition, enters) in [(from, false), (to, true)] {
            match condition {
                Condition::Up => self.idleness.change(nodes, !enters),
                _ => add_or_subtract(
                    &mut self.current.out_of_service[condition as usize],
                    nodes.charge,
                    enters,
                ),
            }
        }
    }

    #[inline(always)]
    pub fn on_event(&mut self, model: &Model, now: Time, event: &SimEvent<'_>, time_losses: &TimeLosses) {
        match *event {
            SimEvent::TimePassed { .. } => self.advance_to(now),
            SimEvent::Started { id, running, is_steady, .. } => {
                self.allocate(&running.allocation, true);
                *grown(&mut self.unsaved, id.index()) = Some(Unsaved::new(model, running, is_steady));
            }
            SimEvent::Saved { id } => {
                let Some(unsaved) = self.unsaved[id.index()] else { return };
                let losses = time_losses.losses(id.index(), now);
                if let Some(progress) = self.close(model, &unsaved, &losses, now, None) {
                    self.work.keep(unsaved.job, progress);
                }
                self.close_suspended(model, unsaved.job, None);
                self.unsaved[id.index()] = Some(unsaved.renewed(losses, now));
            }
            SimEvent::Copied { id } => {
                let Some(unsaved) = self.unsaved[id.index()] else { return };
                let losses = time_losses.losses(id.index(), now);
                let carried = self.account_losses(&unsaved, &losses, now);
                self.copied.insert(id.index(), (carried, now));
                self.unsaved[id.index()] =
                    Some(Unsaved { since: now, losses_before: losses, carried, ..unsaved });
            }
            SimEvent::Uploaded { id } => {
                let Some((unsaved, (copied, saved_at))) =
                    self.unsaved[id.index()].zip(self.copied.remove(&id.index()))
                else {
                    return;
                };
                if let Some(progress) = self.book(model, unsaved.job, copied, false, None) {
                    self.work.keep(unsaved.job, progress);
                }
                self.close_suspended(model, unsaved.job, None);
                self.unsaved[id.index()] =
                    Some(Unsaved { saved_at, carried: unsaved.carried - copied, ..unsaved });
            }
            SimEvent::Suspending { id, job } => {
                let Some(unsaved) = self.unsaved[id.index()] else { return };
                let losses = time_losses.losses(id.index(), now);
                let active = self.account_losses(&unsaved, &losses, now);
                *self.suspended.entry(job).or_default() += active;
                self.unsaved[id.index()] = Some(unsaved.renewed(losses, now));
            }
            SimEvent::Stopped { id, running, stop } => {
                self.allocate(&running.allocation, false);
                let Some(unsaved) = self.unsaved[id.index()].take() else { return };
                let waste = Waste::at_stop(model, running.job, stop);
                if stop.is_final() {
                    self.close_suspended(model, running.job, waste);
                }
                match self.close(model, &unsaved, &time_losses.losses(id.index(), now), now, waste) {
                    Some(progress) if stop == Stop::Finished => {
                        self.work.complete(model, running.job, progress)
                    }
                    Some(progress) => self.work.keep(running.job, progress),
                    None => {}
                }
            }
            SimEvent::Resized { id, running, before, .. } => {
                self.allocate(before, false);
                self.allocate(&running.allocation, true);
                let Some(unsaved) = self.unsaved[id.index()] else { return };
                let losses = time_losses.losses(id.index(), now);
                let carried = self.account_losses(&unsaved, &losses, now);
                let resized = Unsaved::new(model, running, false);
                self.unsaved[id.index()] = Some(Unsaved {
                    saved_at: unsaved.saved_at,
                    since: now,
                    losses_before: losses,
                    carried,
                    ..resized
                });
            }
            SimEvent::Held { allocation, begins, purpose, .. } => {
                self.has_idle_allocations = true;
                self.allocate(allocation, begins);
                let held = match purpose {
                    HoldPurpose::Move(_) => &mut self.current.held_for_move,
                    HoldPurpose::Spares => &mut self.current.held_for_spares,
                    HoldPurpose::HalfStarted => &mut self.current.half_started,
                };
                add_or_subtract(held, allocation.charge, begins);
            }
            SimEvent::ConditionChanged(transition) => self.change_condition(transition),
            SimEvent::ReservationMoved { reservations, occupancy } => {
                self.idleness.regroup_nodes(model, reservations, occupancy)
            }
            SimEvent::Settled { heads, .. } => self.idleness.set_reasons(now, heads),
            _ => {}
        }
    }

    pub fn finish(mut self, model: &Model, end: Time, time_losses: &TimeLosses) -> LedgerTotals {
        self.advance_to(end);
        for (id, unsaved) in std::mem::take(&mut self.unsaved).into_iter().enumerate() {
            let Some(unsaved) = unsaved else { continue };
            let waste = Waste::at_end(model, unsaved.job);
            if let Some(progress) = self.close(model, &unsaved, &time_losses.losses(id, end), end, waste) {
                self.work.keep(unsaved.job, progress);
            }
        }
        while let Some(&job) = self.suspended.keys().next() {
            self.close_suspended(model, job, Waste::at_end(model, job));
        }
        LedgerTotals {
            gpu_hours: self.gpu_hours(model, end),
            of_productive: OfProductive {
                timed_out: hours(self.timed_out),
                cancelled: hours(self.cancelled),
            },
            work: hours(self.work.finish(model)),
        }
    }

    /// Converts the totals to GPU-hours. Productive time is what remains of the allocated time.
    fn gpu_hours(&self, model: &Model, end: Time) -> GpuHours {
        let Amounts { allocated, held_for_move, held_for_spares, half_started, out_of_service } = self.totals;
        let [_, maintenance, failure, unqualified, absent] = out_of_service;
        let [lost, killed, failed, node_fail, out_of_memory] = self.wasted.map(hours);
        let unproductive = [held_for_move, held_for_spares, half_started, self.application]
            .into_iter()
            .chain(self.losses)
            .chain(self.wasted);
        let [power, cooling, network, storage, sharing, slow_gpu, checkpoint, restart] = self.losses;
        let [power, cooling, network, storage, sharing, slow_gpu] =
            [power, cooling, network, storage, sharing, slow_gpu].map(hours);
        let all = u128::from(model.empty.total_free_gpus().parts()) * Stopwatch::new(self.window).lap(end);
        GpuHours {
            installed: hours(all - absent),
            productive: hours(allocated - unproductive.sum::<u128>()),
            application: hours(self.application),
            slowed: Slowed { power, cooling, network, storage, sharing, slow_gpu },
            overhead: Overhead {
                checkpoint: hours(checkpoint),
                restart: hours(restart + held_for_move),
                spare: hours(held_for_spares),
                half_started: hours(half_started),
                lost,
                killed,
                failed,
                node_fail,
                out_of_memory,
            },
            down: Down {
                failure: hours(failure),
                maintenance: hours(maintenance),
                unqualified: hours(unqualified),
            },
            idle: Idle {
                no_demand: hours(self.idleness.no_demand),
                by_reason: Reason::ALL.into_iter().zip(self.idleness.by_reason.map(hours)).collect(),
            },
        }
    }
}

/// Converts `Gpus::parts` times milliseconds to GPU-hours.
fn hours(sum: u128) -> f64 {
    let one = u128::from(Gpus::ONE.parts());
    ((sum / one) as f64 + (sum % one) as f64 / one as f64) / Time::HOUR.millis() as f64
}
