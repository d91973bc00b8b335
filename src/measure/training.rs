//! The model FLOPs utilization (MFU) and the effective training time ratio (ETTR) of jobs that train a language model.

use std::collections::BTreeMap;

use serde::Serialize;

use super::time_losses::{Losses, TimeLosses};
use super::unsaved::Waste;
use super::{JobTimes, ratio};
use crate::base::units::Time;
use crate::llm::Training;
use crate::model::Model;
use crate::sim::SimEvent;
use crate::state::RunningJob;
use crate::workload::JobId;

/// The most jobs that the summary gives one by one. `jobs.csv` has them all.
const MOST_LISTED: usize = 20;

/// How the jobs with a `training` table fared together. Each counts by its GPU time.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TrainingFigures {
    /// How many such jobs started.
    pub jobs: u64,
    /// Their MFU.
    pub mfu: f64,
    /// Their ETTR.
    pub ettr: f64,
    /// The tokens that they trained on, in steps that were kept.
    pub tokens: f64,
    /// The figures of the 20 jobs with the most GPU time, by id.
    pub by_job: BTreeMap<String, JobTraining>,
}

/// How one job with a `training` table fared. Only the steps that it kept count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct JobTraining {
    /// The model FLOPs of those steps, over what the GPUs could have done at their peak in that time.
    pub mfu: f64,
    /// The time in those steps, over the time from the job's first start to its end.
    pub ettr: f64,
    /// The mean seconds of a step, with all that slowed it.
    pub step_time: f64,
    /// How many steps it kept.
    pub steps: f64,
    /// The tokens of those steps.
    pub tokens: f64,
}

/// Some time that a job spent in steps.
#[derive(Clone, Copy, Default)]
struct Stepping {
    seconds: f64,
    steps: f64,
    /// The FLOPs that the job's GPUs could have done in that time.
    peak_flops: f64,
}

impl std::ops::AddAssign for Stepping {
    fn add_assign(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.steps += other.steps;
        self.peak_flops += other.peak_flops;
    }
}

#[derive(Clone)]
struct RunningTraining {
    job: JobId,
    /// The steps in a second, if nothing slows the job.
    pace: f64,
    /// The peak FLOPs of all its GPUs in a second.
    peak: f64,
    since: Time,
    /// The job's losses up to `since`.
    losses: Losses,
    /// What the checkpoint that is being written holds.
    copied: Stepping,
}

/// The observer of jobs with a `training` table.
#[derive(Clone, Default)]
pub(super) struct TrainingJobs {
    /// By the index of the running job.
    running: BTreeMap<usize, RunningTraining>,
    kept: BTreeMap<JobId, Stepping>,
}

fn training_of(model: &Model, job: JobId) -> Option<&Training> {
    model.cluster.profiles[model.profile(model.workload.job(job))].training.as_ref()
}

impl RunningTraining {
    fn new(model: &Model, running: &RunningJob) -> Option<Self> {
        let (job, training) = (model.workload.job(running.job), training_of(model, running.job)?);
        let speed = model.normal_speed(job, &running.allocation.placement);
        let sheet = &model.cluster.nodes.gpu_models[speed.gpu_model?].sheet;
        Some(Self {
            job: running.job,
            pace: speed.factor
                / model.cluster.speeds.measured_step(model.workload.base_request(job), training)?,
            peak: sheet.peak_flops(training.precision) * running.allocation.charge.number(),
            since: running.start,
            losses: Losses::default(),
            copied: Stepping::default(),
        })
    }

    /// Returns what the job has done since the last call.
    fn lap(&mut self, losses: Losses, now: Time) -> Stepping {
        let lost = losses.plus(std::mem::replace(&mut self.losses, losses), -1.0);
        let seconds =
            ((now - std::mem::replace(&mut self.since, now)).seconds() - lost.paused / 1000.0).max(0.0);
        Stepping {
            seconds,
            steps: (seconds - lost.slowed / 1000.0).max(0.0) * self.pace,
            peak_flops: seconds * self.peak,
        }
    }
}

impl TrainingJobs {
    /// `None` if no profile has a `training` table.
    pub fn new(model: &Model) -> Option<Box<Self>> {
        model.cluster.profiles.all().iter().any(|profile| profile.training.is_some()).then(Box::default)
    }

    #[inline(never)]
    pub fn on_event(&mut self, model: &Model, now: Time, event: &SimEvent<'_>, time_losses: &TimeLosses) {
        match *event {
            SimEvent::Started { id, running, .. } => {
                if let Some(training) = RunningTraining::new(model, running) {
                    self.kept.entry(running.job).or_default();
                    self.running.insert(id.index(), training);
                }
            }
            SimEvent::Copied { id } => {
                if let Some(training) = self.running.get_mut(&id.index()) {
                    training.copied = training.lap(time_losses.losses(id.index(), now), now);
                }
            }
            SimEvent::Uploaded { id } => {
                if let Some(training) = self.running.get_mut(&id.index()) {
                    *self.kept.entry(training.job).or_default() += std::mem::take(&mut training.copied);
                }
            }
            SimEvent::Saved { id } | SimEvent::Suspending { id, .. } => {
                self.keep_all(id.index(), now, time_losses)
            }
            SimEvent::Stopped { id, running, stop } => {
                if Waste::at_stop(model, running.job, stop).is_none() {
                    self.keep_all(id.index(), now, time_losses);
                }
                self.running.remove(&id.index());
            }
            _ => {}
        }
    }

    fn keep_all(&mut self, id: usize, now: Time, time_losses: &TimeLosses) {
        if let Some(training) = self.running.get_mut(&id) {
            let kept = self.kept.entry(training.job).or_default();
            *kept += std::mem::take(&mut training.copied);
            *kept += training.lap(time_losses.losses(id, now), now);
        }
    }

    /// Returns the figures of the jobs that arrived after the warm-up, and those of every job that started.
    pub fn finish(
        mut self,
        model: &Model,
        job_times: &JobTimes,
        warmup: Time,
        time_losses: &TimeLosses,
    ) -> (Option<TrainingFigures>, BTreeMap<JobId, JobTraining>) {
        for id in Vec::from_iter(self.running.keys().copied()) {
            self.keep_all(id, job_times.end, time_losses);
        }
        let (mut each, mut listed) = (BTreeMap::new(), Vec::new());
        let [mut tokens, mut flops, mut peak_flops, mut stepping, mut elapsed] = [0.0; 5];
        for (id, kept) in self.kept {
            let (Some(training), Some(start)) = (training_of(model, id), job_times.start(id)) else {
                continue;
            };
            let job = model.workload.job(id);
            let (gpus, seconds) =
                (model.workload.gpus(job).number(), (job_times.departure(id) - start).seconds());
            let steps = (kept.steps * 10.0).round() / 10.0;
            let own_flops = kept.steps * training.tokens_per_step(gpus) * training.flops_per_token();
            let figures = JobTraining {
                mfu: ratio(own_flops, kept.peak_flops),
                ettr: ratio(kept.seconds, seconds).min(1.0),
                step_time: ratio(kept.seconds, kept.steps),
                steps,
                tokens: (steps * training.tokens_per_step(gpus)).round(),
            };
            each.insert(id, figures);
            if job.submit >= warmup {
                [tokens, flops, peak_flops] =
                    [tokens + figures.tokens, flops + own_flops, peak_flops + kept.peak_flops];
                [stepping, elapsed] = [stepping + gpus * kept.seconds, elapsed + gpus * seconds];
                listed.push((gpus * seconds, model.workload.id(job), figures));
            }
        }
        listed.sort_by(|a, b| b.0.total_cmp(&a.0));
        let figures = (!listed.is_empty()).then(|| TrainingFigures {
            jobs: listed.len() as u64,
            mfu: ratio(flops, peak_flops),
            ettr: ratio(stepping, elapsed).min(1.0),
            tokens,
            by_job: listed
                .iter()
                .take(MOST_LISTED)
                .map(|&(_, id, figures)| (id.to_owned(), figures))
                .collect(),
        });
        (figures, each)
    }
}
