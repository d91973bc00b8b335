//! The world and its events: the only place where the state of a run changes.

mod ends;
mod futility;
mod happening;
mod infrastructure;
mod slicing;
#[cfg(test)]
mod tests;

use ends::Ends;
use futility::Futility;
pub(crate) use happening::{Eviction, Happening, Observer, Stop};
use infrastructure::Infrastructure;
use slicing::Slicing;

use crate::cluster::Facility;
use crate::error::Result;
use crate::limits;
use crate::physics::{Physics, Work};
use crate::placement::{Event, EventKind, Policy};
use crate::scenario::CoolingRule;
use crate::scheduler::{Floor, Pass, Run, RunId, Scene, Scheduler, Start, Ticket};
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
    /// Absent if every job works at full speed.
    pub physics: Option<Box<Physics<'a>>>,
    /// The runs that have done their work at this instant, of those that `physics` paces.
    finished: Vec<usize>,
    slicing: Slicing,
    infrastructure: Infrastructure,
    futility: Futility,
    /// Whether the first instant has been played. With physics that is at 0, whatever else happens then.
    has_begun: bool,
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
    pub fn new(scene: &'a Scene, until: Option<Time>, warmup: Time) -> Self {
        let minds_warmth = scene.discipline.cooling == CoolingRule::Measured;
        Self {
            scene,
            until: until.unwrap_or(Time::NEVER),
            now: Time::ZERO,
            floor: Floor::new(scene),
            scheduler: Scheduler::new(scene),
            pass: Pass::default(),
            next_pass: (Time::ZERO, false),
            ends: Ends::new(scene.discipline.kills),
            physics: scene.has_physics.then(|| Box::new(Physics::new(&scene.cluster, minds_warmth, warmup))),
            finished: Vec::new(),
            slicing: Slicing::default(),
            infrastructure: Infrastructure::new(&scene.rules.calendar),
            futility: Futility::default(),
            has_begun: false,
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
        let is_over =
            self.until == Time::NEVER && (self.done == self.scene.workload.jobs.len() || self.has_given_up());
        match &self.physics {
            Some(_) if !self.has_begun => Time::ZERO,
            _ if self.now == self.until || is_over => Time::NEVER,
            Some(physics) => physics.next_time().min(self.next_pass_time()),
            None => self.next_pass_time(),
        }
    }

    /// When a pass is next due, leaving aside what physics may bring.
    #[inline]
    fn next_pass_time(&mut self) -> Time {
        let arrival = self.scene.workload.jobs.get(self.arrived).map(|job| job.submit);
        let put_off = self.next_pass.1.then_some(self.next_pass.0);
        let times = [
            arrival,
            self.ends.next_time(),
            self.scheduler.next_timer(),
            self.infrastructure.next_time(),
            put_off,
        ];
        times.into_iter().fold(Time::NEVER, |next, time| next.min(time.unwrap_or(Time::NEVER)))
    }

    /// Whether the run may be over, though jobs are left: none gets on, none is to come, and none is only waiting for
    /// a pass.
    #[inline]
    pub fn is_stalled(&self) -> bool {
        let is_idle = self.until == Time::NEVER
            && self.arrived == self.scene.workload.jobs.len()
            && self.ends.is_empty()
            && self.physics.as_ref().is_none_or(|physics| self.has_begun && !physics.is_working());
        is_idle && !(self.next_pass.1 && self.scheduler.has_job_that_fits())
    }

    /// Whether it was ended because its jobs were evicted for ever.
    pub fn has_given_up(&self) -> bool {
        self.futility.is_plain
    }

    pub fn has_parked(&self) -> bool {
        self.scheduler.has_parked
    }

    /// Ends come first, so that a job can start on GPUs freed at this very moment.
    fn advance(&mut self, now: Time, audience: &mut Audience<'_, impl Observer>) -> Result<()> {
        audience.observer.see(now, &Happening::Passed { physics: self.physics.as_deref() });
        (self.now, self.has_begun) = (now, true);
        if self.physics.is_none() || self.advance_physics() {
            self.scheduler.advance(&self.floor, now);
            self.finish_jobs(audience);
            if now < self.until {
                self.change_infrastructure(audience)?;
                self.admit_arrivals(audience);
                self.schedule(audience)?;
                self.settle(audience.observer);
            }
        }
        if let Some(physics) = self.physics.as_mut().filter(|_| now < self.until) {
            physics.settle(now, |news| audience.observer.see(now, &Happening::Physical(news)));
        }
        Ok(())
    }

    /// Returns whether a pass is due. A change of phase or of temperature is no cause for one.
    fn advance_physics(&mut self) -> bool {
        let mut has_reopened = false;
        if let Some(physics) = &mut self.physics {
            physics.advance(self.now, &mut self.finished);
            while let Some((supply, is_warm)) = physics.pop_turned() {
                self.floor.set_warm(supply, is_warm);
                has_reopened |= !is_warm;
            }
        }
        has_reopened
            || !self.finished.is_empty()
            || self.next_pass_time() <= self.now
            || self.overloaded_supply().is_some()
    }

    fn finish_jobs(&mut self, audience: &mut Audience<'_, impl Observer>) {
        loop {
            let finished = self.finished.pop().map(|run| (RunId::new(run), Stop::Finished));
            finished.iter().for_each(|&(id, _)| self.ends.cancel(id));
            let Some((id, stop)) = finished.or_else(|| self.ends.pop_due(self.now)) else { return };
            self.stop(id, stop, audience);
            self.done += 1;
            self.futility.note_gain(self.now);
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
                let (class, ticket) = self.scheduler.submit(&self.floor, job);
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
            self.start(id, ticket, audience);
            evicted
                .into_iter()
                .for_each(|job| self.requeue(job, Eviction::Preemption, None, audience.observer));
        }
        Ok(())
    }

    fn start(&mut self, id: RunId, ticket: Ticket, audience: &mut Audience<'_, impl Observer>) {
        let (run, occupancy) = (self.floor.run(id), &self.floor.occupancy);
        audience.observer.see(
            self.now,
            &Happening::Started { ticket, id, run, occupancy, physics: self.physics.as_deref() },
        );
        self.scheduler.started(&self.floor, id);
        self.tell(audience.policy, EventKind::Started, run.job, Some(run));
        let job = self.scene.workload.job(run.job);
        let Some(physics) = &mut self.physics else { return self.ends.set(id, run, self.now + job.duration) };
        self.ends.set(id, run, Time::NEVER);
        let (profile, holders) = (self.scene.profile(job), self.scene.holders(job));
        physics.start(
            id.index(),
            Work { profile, duration: job.duration, allocation: &run.allocation, holders },
        );
        self.slicing.change::<true>(&self.floor, id, physics);
    }

    /// It loses all its work.
    fn evict(&mut self, id: RunId, audience: &mut Audience<'_, impl Observer>) -> JobId {
        self.ends.cancel(id);
        self.stop(id, Stop::Evicted, audience);
        let jobs = self.scene.workload.jobs.len();
        if self.until == Time::NEVER && self.arrived == jobs {
            self.futility.note_eviction(&self.floor, jobs - self.done, self.now);
        }
        self.floor.run(id).job
    }

    fn requeue(
        &mut self,
        job: JobId,
        cause: Eviction,
        place: Option<Facility>,
        observer: &mut impl Observer,
    ) {
        self.report_moves(observer);
        let (class, ticket) = self.scheduler.submit(&self.floor, job);
        observer.see(self.now, &Happening::Requeued { job, class, ticket, cause, place });
    }

    fn stop(&mut self, id: RunId, stop: Stop, audience: &mut Audience<'_, impl Observer>) {
        self.floor.end(id);
        self.scheduler.ended(&self.floor, id);
        let run = self.floor.run(id);
        audience.observer.see(self.now, &Happening::Stopped { id, run, stop });
        self.tell(audience.policy, EventKind::Stopped, run.job, Some(run));
        if let Some(physics) = &mut self.physics {
            physics.stop(id.index(), self.now);
            self.slicing.change::<false>(&self.floor, id, physics);
        }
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
        for &(job, ticket, class) in &self.scheduler.moves {
            observer.see(self.now, &Happening::Moved { job, ticket, class });
        }
        self.scheduler.moves.clear();
    }

    fn settle(&mut self, observer: &mut impl Observer) {
        let now = self.now;
        self.scheduler.unpark_while_there_is_room(&self.floor);
        self.report_moves(observer);
        let review = self.scheduler.review(&self.floor, |class, reason, place| {
            observer.see(now, &Happening::Blamed { class, reason, place })
        });
        observer.see(now, &Happening::Settled { occupancy: &self.floor.occupancy, review });
    }
}
