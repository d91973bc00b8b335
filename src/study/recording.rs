//! The record of a finished run: its summary, and what happened to each of its jobs.

use std::ops::Range;
use std::sync::Arc;

use super::Setup;
use crate::base::units::Time;
use crate::cluster::{NodeId, Nodes, Part, Placement};
use crate::fit::Reason;
use crate::measure::{ByReason, Episode, JobTraining, Kind, Log, State, Status, Summary};
use crate::workload::{Job, JobId};

/// The summary of a run, and a record of each job.
pub struct Recording {
    pub(crate) setup: Arc<Setup>,
    pub(crate) summary: Summary,
    pub(crate) log: Log,
    /// Indexed by job: the position of the job's last start among the log's starts, if the job has started.
    last_starts: Vec<Option<u32>>,
}

/// An unbroken stretch in which one job or service was not usable, for one cause: a row of `episodes.csv`.
#[derive(Clone, Copy)]
pub struct EpisodeRecord<'a> {
    recording: &'a Recording,
    index: usize,
}

/// One job of a run: a row of `jobs.csv`. Times are in seconds.
#[derive(Clone, Copy)]
pub struct JobRecord<'a> {
    recording: &'a Recording,
    id: JobId,
    job: &'a Job,
}

/// The times of a `JobRecord` in whole milliseconds, where its public methods give seconds.
pub(crate) struct ExactTimes {
    pub submit: Time,
    pub duration: Time,
    pub start: Option<Time>,
    pub end: Option<Time>,
    pub wait: Option<Time>,
}

impl Recording {
    pub(super) fn new(setup: Arc<Setup>, summary: Summary, log: Log) -> Self {
        let mut last_starts = vec![None; setup.workload.jobs.len()];
        for (index, start) in (0..).zip(&log.starts.all) {
            last_starts[start.job.index()] = Some(index);
        }
        Self { setup, summary, log, last_starts }
    }

    /// What the run measured.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Every job that was submitted, in input order. The warm-up is not left out.
    pub fn jobs(&self) -> impl ExactSizeIterator<Item = JobRecord<'_>> {
        let workload = &self.setup.workload;
        let mut ids: Vec<_> = workload.arrivals().map(|(id, _)| id).collect();
        ids.sort_by_key(|&id| workload.job(id).position);
        ids.into_iter().map(|id| self.job(id))
    }

    /// The episodes in order of start, including those of the warm-up. For each state, only the first two million
    /// to end are kept.
    pub fn episodes(&self) -> impl ExactSizeIterator<Item = EpisodeRecord<'_>> {
        (0..self.log.episodes.episodes.len()).map(|index| self.episode(index))
    }

    pub(crate) fn episode(&self, index: usize) -> EpisodeRecord<'_> {
        EpisodeRecord { recording: self, index }
    }

    pub(crate) fn job(&self, id: JobId) -> JobRecord<'_> {
        JobRecord { recording: self, id, job: self.setup.workload.job(id) }
    }
}

impl<'a> EpisodeRecord<'a> {
    /// The job that the episode belongs to, or `None` for an episode of a service.
    pub fn job(&self) -> Option<JobRecord<'a>> {
        let job = self.episode().job;
        (!self.recording.setup.workload.is_replica(job)).then(|| self.recording.job(job))
    }

    /// The id of the episode's job, or the name of its service.
    pub fn id(&self) -> &'a str {
        let workload = &self.recording.setup.workload;
        let job = workload.job(self.episode().job);
        workload.service_of(job).map_or_else(|| workload.id(job), |service| &workload.services[service].name)
    }

    /// Whether the job or service was degraded, constrained or unavailable.
    pub fn state(&self) -> State {
        self.kind().state
    }

    /// A wait reason, a cause of slowing or a cause of eviction.
    pub fn cause(&self) -> &'a str {
        self.kind().cause
    }

    /// The domain or partition, if one is to blame.
    pub fn place(&self) -> Option<&'a str> {
        self.kind()
            .place
            .map(|place| place.name(&self.recording.setup.cluster, &self.recording.setup.rules.calendar))
    }

    /// When the episode began, in seconds.
    pub fn start(&self) -> f64 {
        self.episode().start.seconds()
    }

    /// When the episode ended, in seconds.
    pub fn end(&self) -> f64 {
        self.episode().end.seconds()
    }

    /// The GPU-hours that the episode cost.
    pub fn gpu_hours(&self) -> f64 {
        self.episode().lost / Time::HOUR.millis() as f64
    }

    /// The start and the end, in whole milliseconds.
    pub(crate) fn interval(&self) -> Range<Time> {
        self.episode().start..self.episode().end
    }

    fn episode(&self) -> &'a Episode {
        &self.recording.log.episodes.episodes[self.index]
    }

    pub(crate) fn kind(&self) -> &'a Kind {
        &self.recording.log.episodes.kinds[self.episode().kind as usize]
    }
}

impl<'a> JobRecord<'a> {
    /// The job's id in the trace or the scenario.
    pub fn id(&self) -> &'a str {
        self.recording.setup.workload.id(self.job)
    }

    /// The job's tenant, if it has one.
    pub fn tenant(&self) -> Option<&'a str> {
        Some(self.recording.setup.workload.tenant(self.job.tenant)).filter(|name| !name.is_empty())
    }

    /// The GPUs that the job asked for.
    pub fn gpus(&self) -> f64 {
        self.recording.setup.workload.gpus(self.job).number()
    }

    /// What had become of the job when the run ended.
    pub fn status(&self) -> Status {
        self.recording.log.job_times.status(self.id)
    }

    /// When the job arrived.
    pub fn submit(&self) -> f64 {
        self.job.submit.seconds()
    }

    /// When the job first started.
    pub fn start(&self) -> Option<f64> {
        self.recording.log.job_times.start(self.id).map(Time::seconds)
    }

    /// When the job finished.
    pub fn end(&self) -> Option<f64> {
        self.recording.log.job_times.finish(self.id).map(Time::seconds)
    }

    /// The time until the job's first start, or else until the end of the run. A rejected job has none.
    pub fn wait(&self) -> Option<f64> {
        self.recording.log.job_times.wait(self.id, self.job).map(Time::seconds)
    }

    /// The job's wait, plus all its time in the queue after evictions. A rejected job has none.
    pub fn queue_time(&self) -> Option<f64> {
        self.time_in_queue().map(Time::seconds)
    }

    /// The job's completion time, over that on an equal share of the cluster that it had to itself, if it finished.
    pub fn finish_time_fairness(&self) -> Option<f64> {
        self.recording.log.job_times.finish_time_fairness(self.id, self.job)
    }

    /// The job's MFU, ETTR and step time, if its profile has a `training` table and it started.
    pub fn training(&self) -> Option<JobTraining> {
        self.recording.log.training.get(&self.id).copied()
    }

    /// How often the job was evicted.
    pub fn evictions(&self) -> u32 {
        self.recording.log.job_times.evictions(self.id)
    }

    /// How the job ended on the real cluster, such as `failed`, if that is recorded.
    pub fn state(&self) -> Option<&'static str> {
        self.recording.setup.workload.state(self.job).map(|state| state.name())
    }

    /// The part of the job's wait that had this reason.
    pub fn wait_for(&self, reason: Reason) -> f64 {
        self.waits()[reason as usize].seconds()
    }

    /// Whether the job was ended at its time limit, with work left. Its status is then `Finished`.
    pub fn is_killed(&self) -> bool {
        self.recording.log.job_times.killed.contains(&self.id)
    }

    /// How often the job started again after an eviction.
    pub fn restarts(&self) -> u32 {
        self.recording.log.job_times.restarts(self.id)
    }

    /// The nodes of the job's last placement in file order, each with the GPUs that the job had there.
    pub fn hosts(&self) -> impl Iterator<Item = (&'a str, f64)> + use<'a> {
        let mut hosts: Vec<(NodeId, u32)> = self.placement().nodes().collect();
        hosts.sort();
        let nodes: &Nodes = &self.recording.setup.cluster.nodes;
        let asked = self.gpus();
        hosts
            .into_iter()
            .map(move |(node, gpus)| (nodes.name(node), if asked < 1.0 { asked } else { gpus.into() }))
    }

    /// The job's last placement, which is empty if the job never started.
    pub(crate) fn placement(&self) -> Placement {
        self.parts().into()
    }

    pub(crate) fn parts(&self) -> &'a [Part] {
        let starts = &self.recording.log.starts;
        self.recording.last_starts[self.id.index()]
            .map_or(&[], |index| starts.parts(&starts.all[index as usize]))
    }

    pub(crate) fn times(&self) -> ExactTimes {
        let job_times = &self.recording.log.job_times;
        ExactTimes {
            submit: self.job.submit,
            duration: self.job.duration,
            start: job_times.start(self.id),
            end: job_times.finish(self.id),
            wait: job_times.wait(self.id, self.job),
        }
    }

    pub(crate) fn time_in_queue(&self) -> Option<Time> {
        self.recording.log.job_times.queue_time(self.id, self.job)
    }

    pub(crate) fn waits(&self) -> ByReason {
        self.recording.log.reasons.for_job(self.id)
    }
}
