//! The episodes of jobs that have been evicted.

use std::collections::BTreeMap;

use super::episodes::{Episodes, Kind, State};
use crate::rules::Place;
use crate::scheduler::Scene;
use crate::sim::Eviction;
use crate::units::Time;
use crate::workload::JobId;

#[derive(Default)]
pub(super) struct Absences {
    open: BTreeMap<JobId, (Kind, Time)>,
    /// The jobs that came back at the last instant. One that is evicted again within it was never back.
    returned: Vec<JobId>,
    now: Time,
}

impl Absences {
    pub fn begin(&mut self, job: JobId, cause: Eviction, place: Option<Place>) {
        self.returned.retain(|&other| other != job);
        let kind = Kind { state: State::Unavailable, cause: cause.name(), place };
        self.open.entry(job).or_insert((kind, self.now));
    }

    #[inline]
    pub fn end(&mut self, job: JobId) {
        self.returned.extend(self.open.contains_key(&job).then_some(job));
    }

    #[inline]
    pub fn pass_to(&mut self, now: Time, scene: &Scene, episodes: &mut Episodes<'_>) {
        if now > self.now {
            while let Some(job) = self.returned.pop() {
                self.close(job, self.now, scene, episodes);
            }
            self.now = now;
        }
    }

    pub fn finish(&mut self, end: Time, scene: &Scene, episodes: &mut Episodes<'_>) {
        self.pass_to(end, scene, episodes);
        while let Some((&job, _)) = self.open.first_key_value() {
            self.close(job, end, scene, episodes);
        }
    }

    fn close(&mut self, job: JobId, end: Time, scene: &Scene, episodes: &mut Episodes<'_>) {
        let Some((kind, start)) = self.open.remove(&job) else { return };
        let gpus = scene.workload.gpus(scene.workload.job(job)).number();
        episodes.add(job, kind, [start, end], gpus * (end - start).millis() as f64);
    }
}
