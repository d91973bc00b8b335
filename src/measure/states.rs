//! Puts every job in one of the four states at every moment, by handing each happening to whichever state it ends or
//! begins.

use std::collections::BTreeMap;

use super::absences::Absences;
use super::episodes::{EpisodeLog, Episodes, Recurrence, States};
use super::holdups::Holdups;
use super::paces::Paces;
use super::stretches::{Books, Stretches};
use super::{Detail, Lives, Status};
use crate::fit::Reason;
use crate::physics::News;
use crate::scheduler::Scene;
use crate::sim::Happening;
use crate::units::Time;

pub(super) struct Classifier<'a> {
    scene: &'a Scene,
    warmup: Time,
    pub episodes: Episodes<'a>,
    holdups: Holdups<'a>,
    stretches: Stretches<'a>,
    absences: Absences,
}

impl<'a> Classifier<'a> {
    pub fn new(scene: &'a Scene, warmup: Time, detail: Detail) -> Self {
        Self {
            scene,
            warmup,
            episodes: Episodes::new(scene, warmup, detail),
            holdups: Holdups::new(scene, warmup),
            stretches: Stretches::new(scene),
            absences: Absences::default(),
        }
    }

    #[inline(always)]
    pub fn see(&mut self, now: Time, happening: &Happening<'_>, lives: &Lives, paces: &Paces<'_>) {
        let Self { scene, episodes, holdups, stretches, absences, .. } = self;
        let is_replica = |job| scene.workload.is_replica(job);
        match *happening {
            Happening::Passed { .. } => {
                holdups.pass_to(now, episodes);
                absences.pass_to(now, scene, episodes);
            }
            Happening::Queued { job, class, .. } | Happening::Requeued { job, class, .. }
                if is_replica(job) =>
            {
                holdups.meet(class, job)
            }
            Happening::Started { run, .. } if is_replica(run.job) => {}
            Happening::Asked { job, id, class, .. } => {
                holdups.meet(class, job);
                stretches.mute(
                    id.index(),
                    true,
                    scene.workload.gpus(scene.workload.job(job)),
                    Books { now, paces, episodes },
                );
            }
            Happening::Grown { id, run, .. } => {
                stretches.mute(id.index(), false, run.allocation.charge, Books { now, paces, episodes })
            }
            Happening::Queued { job, class, ticket } => holdups.join(job, class, ticket.index()),
            Happening::Requeued { job, class, ticket, .. } if lives.start(job).is_none() => {
                holdups.join(job, class, ticket.index())
            }
            Happening::Requeued { job, class, cause, place, .. } => {
                holdups.meet(class, job);
                absences.begin(job, cause, place);
            }
            Happening::Moved { job, ticket, class } => holdups.change_class(ticket.index(), class, job),
            Happening::Blamed { class, reason, place } => holdups.blame(class, reason, place),
            Happening::Settled { review, .. } => holdups.review(review),
            Happening::Resumed { run, .. } => absences.end(run.job),
            Happening::Started { origin, id, run, physics, .. } => {
                origin.into_iter().for_each(|ticket| holdups.leave(ticket.index(), now, episodes));
                physics.into_iter().for_each(|_| stretches.start(id.index(), run));
            }
            Happening::Physical(News::Paced { cohort, profile, pace }) => {
                stretches.pace(cohort, profile, pace, Books { now, paces, episodes })
            }
            Happening::Physical(News::Joined { run, cohort }) => {
                stretches.join(run, cohort, Books { now, paces, episodes })
            }
            Happening::Stopped { id, .. } if scene.has_physics => {
                stretches.stop(id.index(), Books { now, paces, episodes })
            }
            _ => {}
        }
    }

    /// Closes every episode, and returns the seconds that jobs waited for each reason.
    pub fn close(&mut self, end: Time, paces: &Paces<'_>) -> BTreeMap<Reason, f64> {
        self.holdups.finish(end, &mut self.episodes);
        self.stretches.finish(end, paces, &mut self.episodes);
        self.absences.finish(end, self.scene, &mut self.episodes);
        Reason::ALL.into_iter().zip(self.episodes.waits.map(|millis| millis as f64 / 1000.0)).collect()
    }

    pub fn finish(self, lives: &Lives) -> (States, Vec<Recurrence>, EpisodeLog) {
        let workload = &self.scene.workload;
        let counted = workload
            .arrivals()
            .filter(|&(id, job)| job.submit >= self.warmup && lives.status(id) != Status::Rejected);
        let asked = counted.map(|(id, job)| {
            workload.gpus(job).number() * (lives.finish(id).unwrap_or(lives.end) - job.submit).millis() as f64
        });
        self.episodes.finish(asked.sum())
    }
}
