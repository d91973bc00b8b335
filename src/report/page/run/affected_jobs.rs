//! Lists the jobs that lost most to an event or to a recurring episode, each with a short account of its life.

use itertools::Itertools;
use maud::{Markup, html};
use rustc_hash::FxHashMap;

use crate::base::units::Time;
use crate::base::wording::counted;
use crate::measure::{EvictionRecord, Start};
use crate::report::explanation;
use crate::report::page::components::{collapsible, list, summary_line};
use crate::report::phrases::{gpus, rounded, shell_words};
use crate::rules::Place;
use crate::study::explain::{EpisodeExplanation, JobExplanation};
use crate::study::{EpisodeRecord, Recording};
use crate::workload::JobId;

/// The most jobs that are listed for one event or recurrence.
const MAX_JOBS: usize = 8;

/// The GPU time that one episode, one eviction or the slowing under one event cost a job.
#[derive(Clone, Copy)]
pub(super) struct JobLoss {
    pub job: JobId,
    pub start: Time,
    pub end: Time,
    /// The loss in GPU-milliseconds.
    pub lost: f64,
    pub place: Option<Place>,
    /// Whether the loss is a sum of slowing. It has no span of its own then, and `start` is when the slowing ended.
    pub is_slowing: bool,
}

/// All that one job lost to an event or to a recurring episode.
#[derive(Clone, Copy)]
struct JobTotal {
    /// In GPU-milliseconds.
    lost: f64,
    /// How many of the job's losses were episodes or evictions.
    times: u64,
    largest: JobLoss,
}

/// Adds up losses by job.
#[derive(Clone, Default)]
pub(super) struct LossesByJob(FxHashMap<JobId, JobTotal>);

/// The `MAX_JOBS` jobs that lost most.
#[derive(Default)]
pub(super) struct CostliestJobs {
    /// Sorted from the largest total down.
    totals: Vec<JobTotal>,
    /// How many jobs they were chosen from.
    pub all: usize,
}

impl LossesByJob {
    #[inline]
    pub fn add(&mut self, loss: JobLoss) {
        let total = self.0.entry(loss.job).or_insert(JobTotal { lost: 0.0, times: 0, largest: loss });
        total.lost += loss.lost;
        total.times += u64::from(!loss.is_slowing);
        if loss.lost > total.largest.lost {
            total.largest = loss;
        }
    }

    pub fn costliest(self) -> CostliestJobs {
        let all = self.0.len();
        let order =
            |a: &JobTotal, b: &JobTotal| b.lost.total_cmp(&a.lost).then(a.largest.job.cmp(&b.largest.job));
        CostliestJobs { totals: self.0.into_values().k_smallest_by(MAX_JOBS, order).collect(), all }
    }
}

impl CostliestJobs {
    /// The largest loss of the job that lost most.
    pub fn worst(&self) -> Option<JobLoss> {
        self.totals.first().map(|total| total.largest)
    }
}

/// A short account of each job that the report lists, as `rackwise explain` would word it.
pub(super) struct JobAccounts<'a> {
    recording: &'a Recording,
    by_job: FxHashMap<JobId, Vec<String>>,
}

/// What a run recorded about one job.
#[derive(Default)]
struct JobHistory<'a> {
    starts: Vec<&'a Start>,
    evictions: Vec<&'a EvictionRecord>,
    episodes: Vec<EpisodeRecord<'a>>,
}

impl<'a> JobAccounts<'a> {
    /// Explains every job in `lists`, with a single pass over the run's starts, evictions and episodes.
    pub fn new<'b>(recording: &'a Recording, lists: impl Iterator<Item = &'b CostliestJobs>) -> Self {
        let jobs = lists.flat_map(|list| &list.totals).map(|total| total.largest.job);
        let mut histories = FxHashMap::from_iter(jobs.map(|job| (job, JobHistory::default())));
        for start in &recording.log.starts.all {
            if let Some(history) = histories.get_mut(&start.job) {
                history.starts.push(start);
            }
        }
        for eviction in &recording.log.starts.evictions {
            if let Some(history) = histories.get_mut(&eviction.job) {
                history.evictions.push(eviction);
            }
        }
        for (index, episode) in recording.log.episodes.episodes.iter().enumerate() {
            if let Some(history) = histories.get_mut(&episode.job) {
                history.episodes.push(recording.episode(index));
            }
        }
        let by_job = histories.into_iter().map(|(job, JobHistory { starts, evictions, episodes })| {
            if recording.setup.workload.is_replica(job) {
                let episodes = Vec::from_iter(episodes.into_iter().map(EpisodeExplanation::new));
                let sentences =
                    explanation::costliest_episodes(&episodes, &recording.setup.start_date).sentences;
                return (job, sentences.into_iter().map(|sentence| sentence.text).collect());
            }
            let explained = JobExplanation::new(recording, job, (&starts, &evictions), episodes.into_iter());
            (job, explanation::brief(&explained, recording.job(job).waits()))
        });
        Self { recording, by_job: by_job.collect() }
    }

    /// Renders a collapsible block for each job.
    pub fn details(&self, costliest: &CostliestJobs) -> Markup {
        let blocks = costliest.totals.iter().map(|&JobTotal { lost, times, largest }| {
            let JobLoss { job: id, start, end, is_slowing, .. } = largest;
            let job = self.recording.job(id);
            let workload = &self.recording.setup.workload;
            let service = workload.service_of(workload.job(id)).map(|index| workload.services[index].name.as_str());
            let (name, flag) = service.map_or((job.id(), "job"), |name| (name, "service"));
            let tenant = job.tenant().map(|tenant| format!(" of {tenant}")).unwrap_or_default();
            let from = self.recording.setup.start_date.moment(start);
            let when = if end > start { format!("from {from} for {}", end - start) } else { format!("at {from}") };
            let when = match times {
                _ if is_slowing => "slowed".to_owned(),
                1 => when,
                _ => format!("{}, worst {when}", counted(times, "time")),
            };
            let remark = format!("{}{tenant}, {when}", service.map_or_else(|| gpus(job.gpus()), |_| "a service".to_owned()));
            let cost = format!("{} GPU-hours", rounded(lost / Time::HOUR.millis() as f64));
            let body = html! {
                (list(&self.by_job[&id]))
                p.note { "For more, run " code { "rackwise explain" } " on this scenario with " code { (shell_words(&[format!("--{flag}={name}")])) } "." }
            };
            collapsible(None, summary_line(None, name, &remark, &cost), body)
        });
        html! {
            @if costliest.all > costliest.totals.len() { p.note { "It struck " (counted(costliest.all, "job")) ". These lost most:" } }
            div.jobs { @for block in blocks { (block) } }
        }
    }
}
