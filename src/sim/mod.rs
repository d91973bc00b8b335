//! The world and its events: the only place where the state of a run changes.

mod happening;

pub(crate) use happening::{Happening, Observer};

use crate::engine::Agenda;
use crate::error::Result;
use crate::limits;
use crate::placement::Policy;
use crate::scheduler::{Floor, Pass, RunId, Scene, Scheduler, Start};
use crate::units::Time;
use crate::workload::JobId;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    End(RunId),
}

/// Plain data, so a copy can be played on its own. The policy and the observers live outside it.
#[derive(Clone)]
pub(crate) struct World<'a> {
    scene: &'a Scene,
    until: Time,
    pub now: Time,
    pub floor: Floor,
    scheduler: Scheduler<'a>,
    pass: Pass,
    agenda: Agenda<Event>,
    /// Jobs are in order of arrival already, so they stay out of the agenda.
    arrived: usize,
    /// How many have finished or been rejected.
    pub done: u64,
}

impl<'a> World<'a> {
    /// No job of the scene may arrive at `until` or later.
    pub fn new(scene: &'a Scene, until: Option<Time>) -> Self {
        let floor = Floor::new(&scene.cluster);
        Self {
            scene,
            until: until.unwrap_or(Time::NEVER),
            now: Time::ZERO,
            scheduler: Scheduler::new(scene, &floor),
            floor,
            pass: Pass::default(),
            agenda: Agenda::new(),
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
        let arrival = self.scene.workload.jobs.get(self.arrived).map(|job| job.submit);
        match arrival.into_iter().chain(self.agenda.next_time()).min() {
            Some(next) if next > last.min(self.until) => Ok(false),
            Some(next) if next > Time::LIMIT => Err(limits::YEARS
                .passed()
                .help("the jobs take longer than that to finish; end the run sooner with until")),
            Some(next) => self.advance(next, policy, observer).map(|()| true),
            None => Ok(false),
        }
    }

    /// Ends come first, so that a job can start on GPUs freed at this very moment.
    fn advance(&mut self, now: Time, policy: &mut dyn Policy, observer: &mut impl Observer) -> Result<()> {
        self.now = now;
        self.finish_jobs(observer);
        if now < self.until {
            self.admit_arrivals(observer);
            self.schedule(policy, observer)?;
            self.settle(observer);
        }
        Ok(())
    }

    fn finish_jobs(&mut self, observer: &mut impl Observer) {
        while let Some(Event::End(id)) = self.agenda.pop_due(self.now) {
            self.floor.end(id);
            self.scheduler.ended(id, self.floor.run(id));
            self.done += 1;
            observer.see(self.now, &Happening::Finished { run: self.floor.run(id) });
        }
    }

    fn admit_arrivals(&mut self, observer: &mut impl Observer) {
        while let Some(arrival) =
            self.scene.workload.jobs.get(self.arrived).filter(|job| job.submit == self.now)
        {
            let job = JobId::new(self.arrived);
            self.arrived += 1;
            if self.scene.needs.rejection(arrival).is_some() {
                self.done += 1;
                observer.see(self.now, &Happening::Rejected { job });
            } else {
                let (class, ticket) = self.scheduler.submit(job);
                observer.see(self.now, &Happening::Queued { job, class, ticket });
            }
        }
    }

    fn schedule(&mut self, policy: &mut dyn Policy, observer: &mut impl Observer) -> Result<()> {
        self.pass.begin(&mut self.scheduler, self.now);
        while let Some(Start { ticket, run }) =
            self.pass.next_start(&mut self.scheduler, &mut self.floor, policy)?
        {
            self.report_moves(observer);
            let end = self.now + self.scene.workload.job(run.job).duration;
            let id = self.floor.start(run);
            self.scheduler.started(id, self.floor.run(id));
            self.agenda.schedule(end, Event::End(id));
            observer.see(self.now, &Happening::Started { ticket, run: self.floor.run(id) });
        }
        Ok(())
    }

    fn report_moves(&mut self, observer: &mut impl Observer) {
        for (ticket, class) in self.scheduler.moves.drain(..) {
            observer.see(self.now, &Happening::Moved { ticket, class });
        }
    }

    pub fn has_parked(&self) -> bool {
        self.scheduler.has_parked
    }

    fn settle(&mut self, observer: &mut impl Observer) {
        let now = self.now;
        self.scheduler.unpark_while_there_is_room();
        self.report_moves(observer);
        let first = self
            .scheduler
            .review(&self.floor, |class, reason| observer.see(now, &Happening::Blamed { class, reason }));
        observer.see(
            now,
            &Happening::Settled {
                occupancy: &self.floor.occupancy,
                first,
                declined: self.scheduler.declined(),
            },
        );
    }
}
