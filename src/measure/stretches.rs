//! The episodes of jobs that are degraded.
//!
//! A *stretch* is the time for which a job stays under its profile's threshold. If that is long enough, each part of
//! it with one largest cause is an episode.

use smallvec::SmallVec;

use super::episodes::{Episodes, Kind, State};
use super::paces::Paces;
use crate::cluster::Facility;
use crate::physics::{Drag, Pace, Pause};
use crate::profile::ProfileId;
use crate::rosters::{Rosters, Seat};
use crate::rules::Place;
use crate::scheduler::{Run, Scene};
use crate::slab::grown;
use crate::units::{Gpus, Time};
use crate::workload::JobId;

/// What slows a job most, if it is under its threshold.
type Trouble = Option<(Drag, Option<Facility>)>;

struct Part {
    cause: Drag,
    is_muted: bool,
    start: Time,
    end: Time,
    /// The GPU-milliseconds lost at each place.
    losses: SmallVec<[(Option<Facility>, f64); 2]>,
}

struct Runner {
    job: JobId,
    gpus: f64,
    seat: Option<Seat>,
    /// While it waits to grow, it is constrained instead. That still breaches a contract.
    is_muted: bool,
    trouble: Trouble,
    /// When that began, and its losses until then.
    since: (Time, f64),
    parts: SmallVec<[Part; 1]>,
}

pub(super) struct Stretches<'a> {
    scene: &'a Scene,
    /// By cohort.
    troubles: Vec<Trouble>,
    members: Rosters,
    runners: Vec<Option<Runner>>,
}

impl<'a> Stretches<'a> {
    pub fn new(scene: &'a Scene) -> Self {
        Self { scene, troubles: Vec::new(), members: Rosters::default(), runners: Vec::new() }
    }

    pub fn start(&mut self, id: usize, run: &Run) {
        let (gpus, since) = (run.allocation.charge.number(), (run.start, 0.0));
        *grown(&mut self.runners, id) = Some(Runner {
            job: run.job,
            gpus,
            seat: None,
            is_muted: false,
            trouble: None,
            since,
            parts: SmallVec::new(),
        });
    }

    pub fn pace(&mut self, cohort: usize, profile: ProfileId, pace: &Pace, mut books: Books<'_, '_>) {
        let trouble = self.scene.cluster.profiles[profile].is_slow(pace.speed()).then(|| pace.worst());
        if std::mem::replace(grown(&mut self.troubles, cohort), trouble) != trouble {
            for run in self.members.of(cohort) {
                self.runners[run]
                    .iter_mut()
                    .for_each(|runner| runner.turn(run, trouble, self.scene, &mut books));
            }
        }
    }

    pub fn join(&mut self, run: usize, cohort: usize, mut books: Books<'_, '_>) {
        let Some(Some(runner)) = self.runners.get_mut(run) else { return };
        runner.seat.into_iter().for_each(|seat| self.members.remove(seat));
        runner.seat = Some(self.members.add(cohort, run));
        // A checkpoint neither starts nor breaks a stretch.
        if books.paces.of_cohort(cohort).pause != Some(Pause::Checkpoint) {
            runner.turn(run, self.troubles[cohort], self.scene, &mut books);
        }
    }

    pub fn mute(&mut self, run: usize, is_muted: bool, gpus: Gpus, mut books: Books<'_, '_>) {
        let Some(runner) = &mut self.runners[run] else { return };
        runner.cut(run, runner.trouble, self.scene, &mut books);
        (runner.is_muted, runner.gpus) = (is_muted, gpus.number());
    }

    pub fn stop(&mut self, run: usize, mut books: Books<'_, '_>) {
        let Some(Some(runner)) = self.runners.get_mut(run) else { return };
        runner.seat.into_iter().for_each(|seat| self.members.remove(seat));
        runner.turn(run, None, self.scene, &mut books);
        runner.end_stretch(self.scene, books.episodes);
        self.runners[run] = None;
    }

    pub fn finish(&mut self, now: Time, paces: &Paces<'_>, episodes: &mut Episodes<'a>) {
        (0..self.runners.len()).for_each(|run| self.stop(run, Books { now, paces, episodes }));
    }
}

/// Where losses are read, and where episodes go.
pub(super) struct Books<'a, 's> {
    pub now: Time,
    pub paces: &'a Paces<'a>,
    pub episodes: &'a mut Episodes<'s>,
}

impl Runner {
    #[inline]
    fn turn(&mut self, run: usize, trouble: Trouble, scene: &Scene, books: &mut Books<'_, '_>) {
        if trouble != self.trouble {
            self.cut(run, trouble, scene, books);
        }
    }

    /// A stretch is ended only once time has passed without it.
    fn cut(&mut self, run: usize, trouble: Trouble, scene: &Scene, books: &mut Books<'_, '_>) {
        let (now, lost) = (books.now, books.paces.losses(run, books.now).slowed);
        let (since, before) = std::mem::replace(&mut self.since, (now, lost));
        match std::mem::replace(&mut self.trouble, trouble) {
            _ if since == now => {}
            None => self.end_stretch(scene, books.episodes),
            Some((cause, place)) => {
                if self.parts.last().is_none_or(|part| (part.cause, part.is_muted) != (cause, self.is_muted))
                {
                    self.parts.push(Part {
                        cause,
                        is_muted: self.is_muted,
                        start: since,
                        end: now,
                        losses: SmallVec::new(),
                    });
                }
                let last = self.parts.len() - 1;
                let part = &mut self.parts[last];
                part.end = now;
                match part.losses.iter_mut().find(|loss| loss.0 == place) {
                    Some(loss) => loss.1 += self.gpus * (lost - before),
                    None => part.losses.push((place, self.gpus * (lost - before))),
                }
            }
        }
    }

    fn end_stretch(&mut self, scene: &Scene, episodes: &mut Episodes<'_>) {
        let Some((first, last)) = self.parts.first().zip(self.parts.last()) else { return };
        let least = scene.cluster.profiles[scene.profile(scene.workload.job(self.job))].degraded_after;
        for Part { cause, is_muted, start, end, losses } in
            self.parts.iter().filter(|_| last.end - first.start >= least)
        {
            let place =
                losses.iter().max_by(|a, b| a.1.total_cmp(&b.1)).and_then(|loss| loss.0).map(Place::Facility);
            let lost = losses.iter().map(|loss| loss.1).sum::<f64>();
            let kind = Kind { state: State::Degraded, cause: cause.name(), place };
            episodes.watched.note_degradation(self.job, kind, *start);
            if !is_muted {
                episodes.add(self.job, kind, [*start, *end], lost);
            }
        }
        self.parts.clear();
    }
}
