//! The summary's figures about jobs. Each job is followed to its end, whatever the window.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;

use super::job_times::LEAST_DURATION;
use super::{Breakdown, Figures, JobCounts, JobTimes, Status, Wait, size_class};
use crate::base::units::Time;
use crate::scenario::RecordedState;
use crate::workload::{Job, TenantId, Workload};

/// The fields of `Summary` that describe jobs.
pub(super) struct JobFigures {
    pub counts: JobCounts,
    pub evictions: u64,
    pub wait: Wait,
    pub queue_time: Breakdown,
    pub completion: Breakdown,
    pub slowdown: Figures,
    pub finish_time_fairness: Figures,
    pub makespan: Option<f64>,
}

impl JobFigures {
    /// Describes the jobs that were submitted in some stretch of time. The wait has no reasons yet.
    pub fn new(workload: &Workload, job_times: &JobTimes, submits: Range<Time>) -> Self {
        let jobs = workload.arrivals_in(submits.clone());
        let killed = job_times.killed.iter().filter(|&&job| submits.contains(&workload.job(job).submit));
        let mut counts = JobCounts { killed: killed.count() as u64, ..JobCounts::default() };
        let mut evictions = 0;
        for (id, job) in jobs.clone() {
            counts.submitted += 1;
            evictions += u64::from(job_times.evictions(id));
            match job_times.status(id) {
                Status::Finished => {
                    counts.finished += 1;
                    counts.failed += u64::from(workload.state(job).is_some_and(RecordedState::is_failure));
                }
                Status::Cancelled => counts.cancelled += 1,
                Status::Rejected => counts.rejected += 1,
                Status::Unfinished => counts.unfinished += 1,
                Status::NeverStarted => counts.never_started += 1,
            }
        }
        let waits = jobs
            .clone()
            .filter_map(|(id, job)| Some((job, job_times.wait(id, job)? + job_times.stranded(id))));
        let queue_times = jobs.clone().filter_map(|(id, job)| Some((job, job_times.queue_time(id, job)?)));
        let fairness = jobs.clone().filter_map(|(id, job)| job_times.finish_time_fairness(id, job));
        let first_submit = jobs.clone().next().map(|(_, job)| job.submit);
        let last_end =
            jobs.clone().filter_map(|(id, _)| job_times.start(id).map(|_| job_times.departure(id))).max();
        let is_all_done = counts.unfinished + counts.never_started == 0;
        let makespan =
            first_submit.zip(last_end).filter(|_| is_all_done).map(|(first, last)| (last - first).seconds());
        let completions = jobs.filter_map(|(id, job)| Some((job, job_times.finish(id)? - job.submit)));
        let slowdowns = completions.clone().map(|(job, completion)| {
            (completion.millis() as f64 / job.duration.max(LEAST_DURATION).millis() as f64).max(1.0)
        });
        let ((wait, queue_time, finish_time_fairness), (completion, slowdown)) = rayon::join(
            || {
                (
                    breakdown(workload, waits),
                    job_times.has_evictions().then(|| breakdown(workload, queue_times.clone())),
                    Figures::from_values(fairness.collect(), 1.0),
                )
            },
            || (breakdown(workload, completions), Figures::from_values(slowdowns.collect(), 1.0)),
        );
        let mut queue_time = queue_time.unwrap_or_else(|| wait.clone());
        if workload.requests.base_requests().any(|request| request.partition.is_some()) {
            queue_time.by_partition =
                by_name(queue_times.clone(), |job| workload.base_request(job).partition.as_deref());
        }
        if workload.distinct_terms().any(|terms| terms.qos.is_some()) {
            queue_time.by_qos = by_name(queue_times, |job| workload.terms(job).qos.as_deref());
        }
        let wait = Wait {
            all: wait.all,
            by_reason: BTreeMap::new(),
            by_limit: BTreeMap::new(),
            by_tenant: wait.by_tenant,
            by_size: wait.by_size,
        };
        Self { counts, evictions, wait, queue_time, completion, slowdown, finish_time_fairness, makespan }
    }
}

/// Describes one time per job, in seconds: overall, by tenant and by size class.
fn breakdown<'a>(workload: &Workload, times: impl Iterator<Item = (&'a Job, Time)>) -> Breakdown {
    let mut all = Vec::new();
    let mut by_tenant = vec![Vec::new(); workload.tenant_count()];
    // Size 0 comes first, and then the powers of two.
    let mut by_size = vec![Vec::new(); u32::BITS as usize + 1];
    for (job, time) in times {
        let millis = time.millis() as f64;
        all.push(millis);
        by_size[(u64::BITS - size_class(workload.gpus(job)).leading_zeros()) as usize].push(millis);
        if job.tenant != TenantId::NONE {
            by_tenant[job.tenant.index()].push(millis);
        }
    }
    let figures = |groups: Vec<Vec<f64>>| {
        let groups = groups.into_par_iter().enumerate().filter(|(_, times)| !times.is_empty());
        groups.map(|(index, times)| (index, Figures::from_values(times, 1000.0)))
    };
    Breakdown {
        all: Figures::from_values(all, 1000.0),
        by_tenant: figures(by_tenant)
            .map(|(index, figures)| (workload.tenant(TenantId::new(index)).to_owned(), figures))
            .collect(),
        by_size: figures(by_size).map(|(index, figures)| (1 << index >> 1, figures)).collect(),
        by_partition: BTreeMap::new(),
        by_qos: BTreeMap::new(),
    }
}

/// Describes one time per job, in seconds, for each name that `name_of` gives some job.
fn by_name<'a>(
    times: impl Iterator<Item = (&'a Job, Time)>,
    name_of: impl Fn(&'a Job) -> Option<&'a str>,
) -> BTreeMap<String, Figures> {
    let mut groups = BTreeMap::<&str, Vec<f64>>::new();
    for (name, time) in times.filter_map(|(job, time)| Some((name_of(job)?, time))) {
        groups.entry(name).or_default().push(time.millis() as f64);
    }
    groups.into_iter().map(|(name, times)| (name.to_owned(), Figures::from_values(times, 1000.0))).collect()
}
