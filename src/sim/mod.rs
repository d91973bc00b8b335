//! The world and its events: the only place where the state of a run changes.

mod ends;
mod happening;
mod slicing;
#[cfg(test)]
mod tests;

use ends::Ends;
pub(crate) use happening::{Happening, Observer, Stop};
use slicing::Slicing;

use crate::error::Result;
use crate::limits;
use crate::placement::{Event, EventKind, Policy};
use crate::scheduler::{Floor, Pass, Run, RunId, Scene, Scheduler, Start};
use crate::units::Time;
use crate::workload::JobId;

/// Plain data, so a copy can be played on its own. The policy and the observers live outside it.
#[derive(Clone)]
pub(crate) struct World<'a> {
    scene: &'a Scene,
    until: Time,
    pub now: Time,
    pub floor: Floor<'a>,
    scheduler: Scheduler<'a>,
    pass: Pass,
    /// The earliest time of the next pass, and whether one has been put off until then.
    next_pass: (Time, bool),
    ends: Ends,
    slicing: Slicing,
    /// Jobs are in order of arrival already, so they stay out of the agenda.
    arrived: usize,
    /// How many have finished or been rejected.
    pub done: usize,
}

/// Those who are told what happens.
struct Audience<'a, O> {
    policy: &'a mut dyn Policy,
    observer: &'a mut O,
}

impl<'a> World<'a> {
    /// No job of the scene may arrive at `until` or later.
    pub fn new(scene: &'a Scene, until: Option<Time>) -> Self {
        Self {
            scene,
            until: until.unwrap_or(Time::NEVER),
            now: Time::ZERO,
            floor: Floor::new(scene),
            scheduler: Scheduler::new(scene),
            pass: Pass::default(),
            next_pass: (Time::ZERO, false),
            ends: Ends::new(scene.discipline.kills),
            slicing: Slicing::default(),
            arrived: 0,
            done: 0,
        }
    }

    /// Plays the next instant, unless there is none up to `last`.
    pub fn step(
        &mut self,
        last: Time,
        policy: &mut dyn Policy,
        observer: &mut impl Observer,
    ) -> Result<bool> {
        match self.next_time() {
            next if next == Time::NEVER || next > last.min(self.until) => Ok(false),
            next if next > Time::LIMIT => Err(limits::YEARS
                .passed()
                .help("the jobs take longer than that to finish; end the run sooner with until")),
            next => self.advance(next, &mut Audience { policy, observer }).map(|()| true),
        }
    }

    /// `Time::NEVER` once the run is over.
    pub fn next_time(&mut self) -> Time {
        let jobs = &self.scene.workload.jobs;
        if self.now == self.until || (self.done == jobs.len() && self.until == Time::NEVER) {
            return Time::NEVER;
        }
        let (arrival, put_off) =
            (jobs.get(self.arrived).map(|job| job.submit), self.next_pass.1.then_some(self.next_pass.0));
        let times = [arrival, self.ends.next_time(), self.scheduler.next_timer(), put_off];
        times.into_iter().fold(Time::NEVER, |next, time| next.min(time.unwrap_or(Time::NEVER)))
    }

    /// Whether the run may be over, though jobs wait: none runs, none is to come, and none is only waiting for a pass.
    #[inline]
    pub fn is_stalled(&self) -> bool {
        let is_idle = self.until == Time::NEVER
            && self.arrived == self.scene.workload.jobs.len()
            && self.ends.is_empty();
        is_idle && !(self.next_pass.1 && self.scheduler.has_job_that_fits())
    }

    pub fn has_parked(&self) -> bool {
        self.scheduler.has_parked
    }

    /// Ends come first, so that a job can start on GPUs freed at this very moment.
    fn advance(&mut self, now: Time, audience: &mut Audience<'_, impl Observer>) -> Result<()> {
        self.now = now;
        self.scheduler.advance(now);
        self.finish_jobs(audience);
        if now < self.until {
            self.admit_arrivals(audience);
            self.schedule(audience)?;
            self.settle(audience.observer);
        }
        Ok(())
    }

    fn finish_jobs(&mut self, audience: &mut Audience<'_, impl Observer>) {
        while let Some((id, stop)) = self.ends.pop_due(self.now) {
            self.stop(id, stop, audience);
            self.done += 1;
        }
    }

    fn admit_arrivals(&mut self, audience: &mut Audience<'_, impl Observer>) {
        self.report_moves(audience.observer);
        while let Some(arrival) =
            self.scene.workload.jobs.get(self.arrived).filter(|job| job.submit == self.now)
        {
            let job = JobId::new(self.arrived);
            self.arrived += 1;
            if self.scene.rejection(arrival).is_some() {
                self.done += 1;
                audience.observer.see(self.now, &Happening::Rejected { job });
            } else {
                let (class, ticket) = self.scheduler.submit(job);
                audience.observer.see(self.now, &Happening::Queued { job, class, ticket });
                self.tell(audience.policy, EventKind::Arrived, job, None);
            }
        }
    }

    fn schedule(&mut self, audience: &mut Audience<'_, impl Observer>) -> Result<()> {
        if self.now < self.next_pass.0 {
            self.next_pass.1 = true;
            return Ok(());
        }
        self.next_pass = (self.now + self.scene.discipline.interval, false);
        self.pass.begin(&mut self.scheduler);
        while let Some(Start { ticket, run, victims }) =
            self.pass.next_start(&mut self.scheduler, &mut self.floor, audience.policy)?
        {
            self.report_moves(audience.observer);
            let mut evicted = Vec::new();
            victims.into_iter().for_each(|victim| evicted.push(self.evict(victim, audience)));
            let id = self.floor.start(run);
            audience.observer.see(self.now, &Happening::Started { ticket, run: self.floor.run(id) });
            self.start(id, audience);
            for job in evicted {
                let (class, ticket) = self.scheduler.submit(job);
                audience.observer.see(self.now, &Happening::Requeued { job, class, ticket });
            }
        }
        Ok(())
    }

    fn start(&mut self, id: RunId, audience: &mut Audience<'_, impl Observer>) {
        self.scheduler.started(&self.floor, id);
        let run = self.floor.run(id);
        self.ends.set(id, run, self.now + self.scene.workload.job(run.job).duration);
        self.tell(audience.policy, EventKind::Started, run.job, Some(run));
        self.slicing.join(&self.floor, id, self.now, &mut self.ends, audience.observer);
    }

    /// It loses all its work.
    fn evict(&mut self, id: RunId, audience: &mut Audience<'_, impl Observer>) -> JobId {
        self.ends.cancel(id);
        self.stop(id, Stop::Evicted, audience);
        self.floor.run(id).job
    }

    fn stop(&mut self, id: RunId, stop: Stop, audience: &mut Audience<'_, impl Observer>) {
        self.floor.end(id);
        self.scheduler.ended(&self.floor, id);
        let run = self.floor.run(id);
        audience.observer.see(self.now, &Happening::Stopped { run, stop });
        self.tell(audience.policy, EventKind::Stopped, run.job, Some(run));
        self.slicing.leave(&self.floor, id, self.now, &mut self.ends, audience.observer);
    }

    #[inline(always)]
    fn tell(&self, policy: &mut dyn Policy, kind: EventKind, id: JobId, run: Option<&Run>) {
        let (scene, job) = (self.scene, self.scene.workload.job(id));
        let (need, placement) = (&scene.needs[scene.needs.of(job)], run.map(|run| &run.allocation.placement));
        policy.observe(&Event {
            kind,
            cluster: &scene.cluster,
            now: self.now,
            job: id,
            need,
            time_limit: job.time_limit(),
            placement,
        });
    }

    #[inline]
    fn report_moves(&mut self, observer: &mut impl Observer) {
        for &(ticket, class) in &self.scheduler.moves {
            observer.see(self.now, &Happening::Moved { ticket, class });
        }
        self.scheduler.moves.clear();
    }

    fn settle(&mut self, observer: &mut impl Observer) {
        let now = self.now;
        self.scheduler.unpark_while_there_is_room();
        self.report_moves(observer);
        let review = self
            .scheduler
            .review(&self.floor, |class, reason| observer.see(now, &Happening::Blamed { class, reason }));
        observer.see(now, &Happening::Settled { occupancy: &self.floor.occupancy, review });
    }
}
