//! The episodes of jobs that wait to grow.

use std::collections::BTreeMap;

use super::episodes::{Episodes, Kind};
use super::queued::Queued;
use crate::scheduler::Scene;
use crate::units::Time;
use crate::workload::JobId;

/// Each with its episode, once time has passed.
#[derive(Default)]
pub(super) struct Growths(BTreeMap<JobId, Option<(Kind, Time)>>);

fn close(job: JobId, open: Option<(Kind, Time)>, end: Time, scene: &Scene, episodes: &mut Episodes<'_>) {
    let gpus = scene.workload.outline(scene.workload.job(job)).grow_by.unwrap_or(0);
    if let Some((kind, start)) = open {
        episodes.add(job, kind, [start, end], f64::from(gpus) * (end - start).millis() as f64);
    }
}

impl Growths {
    pub fn begin(&mut self, job: JobId) {
        self.0.insert(job, None);
    }

    pub fn end(&mut self, job: JobId, now: Time, scene: &Scene, episodes: &mut Episodes<'_>) {
        self.0.remove(&job).into_iter().for_each(|open| close(job, open, now, scene, episodes));
    }

    /// Time is about to pass from this instant.
    pub fn settle(&mut self, now: Time, queued: &Queued, scene: &Scene, episodes: &mut Episodes<'_>) {
        for (&job, open) in &mut self.0 {
            let kind = queued.kind(scene, job);
            if open.map(|open| open.0.cause) != kind.map(|kind| kind.cause) {
                close(job, std::mem::replace(open, kind.map(|kind| (kind, now))), now, scene, episodes);
            }
        }
    }

    pub fn finish(&mut self, end: Time, scene: &Scene, episodes: &mut Episodes<'_>) {
        std::mem::take(&mut self.0)
            .into_iter()
            .for_each(|(job, open)| close(job, open, end, scene, episodes));
    }
}
