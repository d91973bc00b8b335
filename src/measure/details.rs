//! The part of `Measures` that runs only if a `Detail` asks for it: the logs of starts and incidents, and the
//! timeline.

use super::add_or_subtract;
use super::ledger::Amounts;
use super::time_losses::LossRates;
use super::timeline::DiscardedWork;
use super::unsaved::Waste;
use super::{Cause, Detail, EvictionRecord, Measures};
use crate::base::units::{Gpus, Time};
use crate::cluster::Condition;
use crate::model::Model;
use crate::physics::{Physics, PhysicsEvent};
use crate::sim::{Observer, Origin, SimEvent, Stop, Withdrawal};

/// What the jobs ask for right now.
#[derive(Clone, Default)]
pub(super) struct Demand {
    waiting_jobs: u64,
    /// The GPUs of all waiting jobs.
    waiting: Gpus,
    /// The GPUs of the jobs that wait for their first start.
    constrained: Gpus,
    /// The GPUs of all jobs that have arrived and not ended.
    present: Gpus,
}

/// The work that an eviction threw away.
#[derive(Clone, Copy)]
pub(super) struct LostWork {
    /// When the job had last started or saved a checkpoint.
    since: Time,
    gpu_millis: f64,
}

impl Measures {
    /// Must be called before the other observers see the event, since it reads their state from before the event.
    #[inline(always)]
    pub(super) fn keep_details(&mut self, model: &Model, now: Time, event: &SimEvent<'_>) {
        if let Some(waits) = &mut self.waits {
            waits.on_event(now, event, &self.job_times);
        }
        if let Some(slowdowns) = &mut self.slowdowns {
            slowdowns.on_event(now, event, &self.time_losses);
        }
        if let Some(event_losses) = &mut self.event_losses {
            event_losses.on_event(model, now, event);
        }
        self.keep_starts(model, now, event);
        if self.detail == Detail::All {
            self.incidents.on_event(model, now, event);
            self.keep_timeline(model, now, event);
        }
    }

    #[inline(always)]
    fn keep_starts(&mut self, model: &Model, now: Time, event: &SimEvent<'_>) {
        match *event {
            SimEvent::Started { id, running, origin, occupancy, physics, .. }
                if self.detail.covers(running.job) =>
            {
                let cause = if let Origin::Move(cause) = origin { Some(Cause::Moved(cause)) } else { None };
                self.starts.add(id, running, now, cause, occupancy, physics)
            }
            SimEvent::Resized { id, running, occupancy, physics, .. } if self.detail.covers(running.job) => {
                self.starts.stop(id, now, false);
                self.starts.add(id, running, now, Some(Cause::Grown), occupancy, physics)
            }
            SimEvent::Stopped { id, running, stop } if self.detail.covers(running.job) => {
                self.starts.stop(id, now, stop == Stop::Evicted && running.start == now);
                let is_wasted = Waste::at_stop(model, running.job, stop).is_some();
                let gpu_millis = if is_wasted { self.discard_work(model, id.index(), now) } else { 0.0 };
                if let (Stop::Evicted, Some(unsaved)) = (stop, &self.ledger.unsaved[id.index()]) {
                    self.lost_work.insert(running.job, LostWork { since: unsaved.saved_at, gpu_millis });
                }
            }
            SimEvent::Requeued { job, cause, place, .. } => {
                if let Some(LostWork { since, gpu_millis: lost }) = self.lost_work.remove(&job)
                    && self.job_times.start(job).is_some()
                {
                    self.starts.evicted.insert(job, cause);
                    self.starts.evictions.push(EvictionRecord { job, time: now, cause, place, since, lost });
                }
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn keep_timeline(&mut self, model: &Model, now: Time, event: &SimEvent<'_>) {
        let workload = &model.workload;
        let demand = &mut self.demand;
        let gpus = |job| workload.gpus(workload.job(job));
        let mut count_waiting = |job, joins: bool| {
            demand.waiting_jobs = if joins { demand.waiting_jobs + 1 } else { demand.waiting_jobs - 1 };
            add_or_subtract(&mut demand.waiting, gpus(job), joins);
            if self.job_times.start(job).is_none() {
                add_or_subtract(&mut demand.constrained, gpus(job), joins);
            }
        };
        match *event {
            SimEvent::Queued { job, .. } | SimEvent::Requeued { job, .. } if workload.is_replica(job) => {}
            SimEvent::Started { running, .. } | SimEvent::Stopped { running, .. }
                if workload.is_replica(running.job) => {}
            SimEvent::Queued { job, .. } => {
                count_waiting(job, true);
                add_or_subtract(&mut demand.present, gpus(job), true);
            }
            SimEvent::Requeued { job, .. } => count_waiting(job, true),
            SimEvent::Withdrawn { job, why: Withdrawal::Rejected | Withdrawal::Cancelled, .. } => {
                count_waiting(job, false);
                add_or_subtract(&mut demand.present, gpus(job), false);
            }
            SimEvent::Started { running, origin: Origin::Queue(_), .. } => count_waiting(running.job, false),
            SimEvent::Stopped { running, stop: Stop::Finished | Stop::Killed | Stop::Cancelled, .. } => {
                add_or_subtract(&mut demand.present, gpus(running.job), false)
            }
            SimEvent::Physics(PhysicsEvent::Drawing { supply, temperature: Some(temperature), .. }) => {
                if let Some(timeline) = &mut self.timeline {
                    timeline.note_temperature(supply, temperature);
                }
            }
            SimEvent::TimePassed { physics } => self.read_gauges(model, now, physics),
            _ => {}
        }
    }

    /// Moves a running job's unsaved work to the timeline's overhead, and returns that work in GPU-milliseconds.
    fn discard_work(&mut self, model: &Model, id: usize, now: Time) -> f64 {
        let Some(unsaved) = &self.ledger.unsaved[id] else { return 0.0 };
        let gpus = unsaved.gpus.number();
        let lost = unsaved.carried.all + gpus * unsaved.active_millis(&self.time_losses.losses(id, now), now);
        let efficiency = model.cluster.profiles[model.profile(model.workload.job(unsaved.job))].efficiency;
        if let Some(timeline) = &mut self.timeline {
            let work =
                DiscardedWork { productive: efficiency * lost, application: (1.0 - efficiency) * lost };
            timeline.move_to_overhead(unsaved.saved_at, gpus, work);
        }
        lost
    }

    /// Discards the work of the jobs that are still running at the end, and will keep nothing.
    pub(super) fn discard_failing_work(&mut self, model: &Model, end: Time) {
        for id in 0..self.ledger.unsaved.len() {
            if self.ledger.unsaved[id].is_some_and(|unsaved| Waste::at_end(model, unsaved.job).is_some()) {
                self.discard_work(model, id, end);
            }
        }
    }

    /// Extends the timeline to `now` with the values that have held since the last instant.
    #[inline(never)]
    fn read_gauges(&mut self, model: &Model, now: Time, physics: &Physics) {
        let Some(timeline) = self.timeline.as_mut().filter(|timeline| now > timeline.end) else { return };
        let Amounts { allocated, held_for_move, held_for_spares, half_started, out_of_service } =
            self.ledger.current;
        let Demand { waiting_jobs, waiting, constrained, present } = self.demand;
        let LossRates { slowed, application, paused } = self.time_losses.rates;
        let all = model.empty.total_free_gpus();
        // The values are in the order of `Gauge`.
        let gauges = [
            (all - out_of_service[Condition::Absent as usize]).number(),
            allocated.number(),
            slowed.max(0.0),
            application.max(0.0),
            paused.max(0.0) + (held_for_move + held_for_spares + half_started).number(),
            waiting_jobs as f64,
            waiting.number(),
            (all - allocated - out_of_service.into_iter().sum()).number(),
            self.meters.total,
            present.number(),
            constrained.number(),
        ];
        timeline.advance_to(now, &gauges, self.shapes.usable_gpus(), &self.meters, physics);
        self.states.episodes.unplotted.drain(..).for_each(|segment| timeline.plot(segment));
    }
}
