//! How far each job has come, and how much service it has had.

use super::{ClusterState, RunningId};
use crate::base::units::{Gpus, Time};
use crate::physics::Physics;
use crate::workload::JobId;

/// What a job has from its earlier runs, once it has had to stop.
#[derive(Clone, Copy, Default)]
pub(crate) struct EarlierRuns {
    /// How much of its duration the job has saved.
    pub work: Time,
    /// The site that the job last ran in.
    pub site: u32,
    /// The pause that a scheduler has charged for its next start.
    pub cost: Time,
    /// How much of its time limit the job has used: in the runs that ended in a suspension, since its last eviction.
    pub used_of_limit: Time,
    run_time: Time,
    gpu_millis: f64,
}

/// How far a job has come. Times are in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The attained service: the GPU-seconds that the job has held, in all its runs, restarts included.
    pub attained: f64,
    /// For how long the job has held GPUs.
    pub run_time: f64,
    /// How much of its duration the job has done, and has not lost.
    pub work_done: f64,
    /// The pause before the job works again: what is left of its restart, or what its next start will cost.
    pub restart_left: f64,
    /// The seconds of its duration that the job does in a second, once any pause is over. It is 0 while the job waits.
    pub speed: f64,
}

impl ClusterState {
    pub fn progress(&self, physics: &Physics, job: JobId, now: Time) -> Progress {
        let earlier = self.earlier_runs.get(&job).copied();
        let EarlierRuns { work, cost, run_time, gpu_millis, .. } = earlier.unwrap_or_default();
        let Some(id) = self.running_id(job).filter(|&id| !self.running_job(id).is_held) else {
            let profile = &self.model.cluster.profiles[self.model.profile(self.model.workload.job(job))];
            return Progress {
                attained: gpu_millis / 1000.0,
                run_time: run_time.seconds(),
                work_done: work.seconds(),
                restart_left: earlier.map_or(0.0, |_| (profile.restart + cost).seconds()),
                speed: 0.0,
            };
        };
        let is_steady = !physics.is_tracked(id.index());
        Progress {
            attained: (gpu_millis + self.gpu_millis(id, now)) / 1000.0,
            run_time: (run_time + (now - self.running_job(id).start)).seconds(),
            work_done: self.work_done(physics, id, now) / 1000.0,
            restart_left: physics.restart_left(id.index(), now) / 1000.0,
            speed: if is_steady {
                self.normal_speed(id)
            } else {
                1.0 / physics.pace(id.index()).time_per_work
            },
        }
    }

    /// The milliseconds of its duration that a running job has done.
    pub fn work_done(&self, physics: &Physics, id: RunningId, now: Time) -> f64 {
        let of_steady_job = || (now - self.running_job(id).start).millis() as f64 * self.normal_speed(id);
        physics.work_done(id.index(), now).unwrap_or_else(of_steady_job)
    }

    pub fn normal_speed(&self, id: RunningId) -> f64 {
        let running = self.running_job(id);
        self.model.normal_speed(self.model.workload.job(running.job), &running.allocation.placement).factor
    }

    /// The GPU time that a job has held since it last started.
    fn gpu_millis(&self, id: RunningId, now: Time) -> f64 {
        let entry = &self.running[id.index()];
        let running = &entry.running;
        (now - running.start).millis() as f64 * running.allocation.charge.number() + entry.resize_correction
    }

    /// To be called before a running job's GPUs are replaced by so many.
    pub fn note_resize(&mut self, id: RunningId, gpus: Gpus, now: Time) {
        let entry = &mut self.running[id.index()];
        let fewer = entry.running.allocation.charge.number() - gpus.number();
        entry.resize_correction += (now - entry.running.start).millis() as f64 * fewer;
    }

    /// Notes what a job that is about to stop has saved. If it is suspended, `cost` is the pause at its next start.
    pub fn note_stop(&mut self, id: RunningId, work: Time, cost: Option<Time>, now: Time) {
        let (running, gpu_millis) = (self.running_job(id), self.gpu_millis(id, now));
        let (job, run_time) = (running.job, now - running.start);
        let site = self.model.cluster.site_of(&running.allocation.placement);
        let earlier = self.earlier_runs.entry(job).or_default();
        let used_of_limit = if cost.is_some() { earlier.used_of_limit + run_time } else { Time::ZERO };
        let (run_time, gpu_millis) = (earlier.run_time + run_time, earlier.gpu_millis + gpu_millis);
        *earlier =
            EarlierRuns { work, site, cost: cost.unwrap_or_default(), used_of_limit, run_time, gpu_millis };
    }
}
