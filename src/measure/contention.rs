//! How many jobs shared the cluster with each job, which finish-time fairness needs.

use crate::base::units::{Gpus, Time};
use crate::cluster::{Condition, Transition};
use crate::model::Model;
use crate::sim::{SimEvent, Stop, Withdrawal};
use crate::workload::JobId;

/// *Contention* is the number of jobs that run or wait, for each GPU in service. The replicas of services do not count.
#[derive(Clone)]
pub(super) struct Contention {
    jobs: f64,
    in_service: Gpus,
    /// The integral of the contention up to `since`, over milliseconds.
    integral: f64,
    since: Time,
    /// Indexed by job: minus the integral at its arrival, then the integral over its life, and at last its `time_alone`.
    of_jobs: Vec<f64>,
}

impl Contention {
    pub fn new(model: &Model) -> Self {
        let (in_service, of_jobs) = (model.empty.total_free_gpus(), vec![0.0; model.workload.jobs.len()]);
        Self { jobs: 0.0, in_service, integral: 0.0, since: Time::ZERO, of_jobs }
    }

    pub fn add_job(&mut self) {
        self.of_jobs.push(0.0);
    }

    /// To be called once a job has finished, after so long a life.
    #[inline]
    pub fn note_finish(&mut self, model: &Model, id: JobId, life: Time) {
        let (job, mean) = (model.workload.job(id), self.of_jobs[id.index()] / life.millis().max(1) as f64);
        let stretch = (model.workload.gpus(job).number() * mean).max(1.0);
        self.of_jobs[id.index()] = job.duration.millis() as f64 / model.best_speed(job) * stretch;
    }

    /// The milliseconds that a finished job would have taken on an equal share of the GPUs that it had to itself.
    pub fn time_alone(&self, job: JobId) -> f64 {
        self.of_jobs[job.index()]
    }

    #[inline(always)]
    pub fn on_event(&mut self, model: &Model, now: Time, event: &SimEvent<'_>) {
        match *event {
            SimEvent::Queued { job, .. } => self.count(model, job, 1.0, now),
            SimEvent::Stopped { running, stop: Stop::Finished | Stop::Killed | Stop::Cancelled, .. } => {
                self.count(model, running.job, -1.0, now)
            }
            SimEvent::Withdrawn { job, why: Withdrawal::Rejected | Withdrawal::Cancelled, .. } => {
                self.count(model, job, -1.0, now)
            }
            SimEvent::ConditionChanged(&Transition { ref nodes, from, to }) => {
                self.advance_to(now);
                if (from == Condition::Up) != (to == Condition::Up) {
                    super::add_or_subtract(&mut self.in_service, nodes.charge, to == Condition::Up);
                }
            }
            _ => {}
        }
    }

    /// `change` is 1 for a job that comes, and −1 for one that leaves.
    #[inline]
    fn count(&mut self, model: &Model, job: JobId, change: f64, now: Time) {
        if !model.workload.is_replica(job) {
            self.advance_to(now);
            self.jobs += change;
            self.of_jobs[job.index()] -= change * self.integral;
        }
    }

    #[inline]
    fn advance_to(&mut self, now: Time) {
        self.integral += (now - self.since).millis() as f64 * self.jobs / self.in_service.number().max(1.0);
        self.since = now;
    }
}
