//! What is kept only on request: starts, incidents and the timeline.

use super::ledger::{Amounts, shift};
use super::{Cause, Detail, Measures, Ousting};
use crate::cluster::Condition;
use crate::physics::{News, Physics};
use crate::scheduler::{Run, RunId};
use crate::sim::{Happening, Observer, Stop};
use crate::units::{Gpus, Time};

/// What the jobs ask for right now.
#[derive(Default)]
pub(super) struct Demand {
    waiting_jobs: u64,
    waiting: Gpus,
    /// Of those that wait for their first start.
    constrained: Gpus,
    /// Of all that have arrived, and not ended.
    present: Gpus,
}

impl Measures<'_> {
    /// It comes before the other observers, whose books it reads as they were.
    #[inline(always)]
    pub(super) fn keep_details(&mut self, now: Time, happening: &Happening<'_>) {
        self.waits.iter_mut().for_each(|waits| waits.see(now, happening));
        self.slowdowns.iter_mut().for_each(|slowdowns| slowdowns.see(now, happening, &self.paces));
        self.keep_starts(now, happening);
        if self.detail == Detail::All {
            self.incidents.see(now, happening);
            self.keep_timeline(now, happening);
        }
    }

    #[inline(always)]
    fn keep_starts(&mut self, now: Time, happening: &Happening<'_>) {
        match *happening {
            Happening::Started { id, run, origin, occupancy, physics } if self.detail.covers(run.job) => {
                self.starts.add(id, run, (now, origin.err().map(Cause::Moved)), occupancy, physics)
            }
            Happening::Grown { id, run, occupancy, physics, .. } if self.detail.covers(run.job) => {
                self.starts.stop(id, now, false);
                self.starts.add(id, run, (now, Some(Cause::Grown)), occupancy, physics)
            }
            Happening::Stopped { id, run, stop } if self.detail.covers(run.job) => {
                self.starts.stop(id, now, stop == Stop::Evicted && run.start == now);
                if stop == Stop::Evicted {
                    self.lose_work(id, run, now);
                }
            }
            Happening::Requeued { job, cause, place, .. } => {
                if let Some((since, lost)) =
                    self.unsaved.remove(&job).filter(|_| self.lives.start(job).is_some())
                {
                    self.starts.evicted.insert(job, cause);
                    self.starts.evictions.push(Ousting { job, time: now, cause, place, since, lost });
                }
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn keep_timeline(&mut self, now: Time, happening: &Happening<'_>) {
        let (workload, demand) = (&self.scene.workload, &mut self.demand);
        let gpus = |job| workload.gpus(workload.job(job));
        let mut queue = |job, joins: bool| {
            demand.waiting_jobs = if joins { demand.waiting_jobs + 1 } else { demand.waiting_jobs - 1 };
            shift(&mut demand.waiting, gpus(job), joins);
            if self.lives.start(job).is_none() {
                shift(&mut demand.constrained, gpus(job), joins);
            }
        };
        match *happening {
            Happening::Queued { job, .. } | Happening::Requeued { job, .. } if workload.is_replica(job) => {}
            Happening::Started { run, .. } | Happening::Stopped { run, .. }
                if workload.is_replica(run.job) => {}
            Happening::Queued { job, .. } => {
                queue(job, true);
                shift(&mut demand.present, gpus(job), true);
            }
            Happening::Requeued { job, .. } => queue(job, true),
            Happening::Started { run, origin: Ok(_), .. } => queue(run.job, false),
            Happening::Stopped { run, stop: Stop::Finished | Stop::Killed, .. } => {
                shift(&mut demand.present, gpus(run.job), false)
            }
            Happening::Physical(News::Drawing { supply, temperature: Some(temperature), .. }) => {
                self.timeline.iter_mut().for_each(|timeline| timeline.note(supply, temperature))
            }
            Happening::Passed { physics } => self.read_gauges(now, physics),
            _ => {}
        }
    }

    fn lose_work(&mut self, id: RunId, run: &Run, now: Time) {
        let scene = self.scene;
        let (gpus, unsaved) = (run.allocation.charge.number(), self.ledger.unsaved(id.index(), run));
        let losses = self.paces.losses(id.index(), now).plus(unsaved.before, -1.0);
        let unslowed = gpus * ((now - unsaved.since).millis() as f64 - losses.slowed - losses.paused);
        let carried = unsaved.carried as f64 / Gpus::ONE.parts() as f64;
        let unslowed = if scene.workload.is_replica(run.job) { 0.0 } else { unslowed + carried };
        let efficiency = scene.cluster.profiles[scene.profile(scene.workload.job(run.job))].efficiency;
        self.unsaved.insert(run.job, (unsaved.safe, unslowed));
        if let Some(timeline) = &mut self.timeline {
            timeline.lose(unsaved.safe, gpus, [efficiency, 1.0 - efficiency].map(|share| share * unslowed));
        }
    }

    #[inline(never)]
    fn read_gauges(&mut self, now: Time, physics: Option<&Physics<'_>>) {
        let Some(timeline) = self.timeline.as_mut().filter(|timeline| now > timeline.end) else { return };
        let Amounts { allocated, held, out } = self.ledger.now;
        let Demand { waiting_jobs, waiting, constrained, present } = self.demand;
        let [slowed, application, paused] = self.paces.rates.map(|gpus| gpus.max(0.0));
        let all = self.scene.empty.amount_total();
        let gauges = [
            (all - out[Condition::Absent as usize]).number(),
            allocated.number(),
            slowed,
            application,
            paused + held.number(),
            waiting_jobs as f64,
            waiting.number(),
            (all - allocated - out.into_iter().sum()).number(),
            self.meters.total,
            present.number(),
            constrained.number(),
        ];
        timeline.pass_to(now, &gauges, self.shapes.shaped(), &self.meters, physics);
        self.states.episodes.plots.drain(..).for_each(|plot| timeline.plot(plot));
    }
}
