//! Completes the jobs of `squeue` from the history, which says how each was submitted and when it started.

use std::cmp::Reverse;

use itertools::Itertools;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::clock::Clock;
use super::pending::QueuedJob;
use crate::base::units::Time;
use crate::import::job::Job;
use crate::scheduler::REQUEUE_DELAY;
use crate::workload::log::{Log, LoggedJob, array_name};

/// Finds the entries of a log by the ids of the queue. Of jobs that share an id, the last to be submitted is meant.
struct Index<'a>(FxHashMap<&'a str, &'a LoggedJob>);

impl<'a> Index<'a> {
    fn new(log: &'a Log) -> Self {
        let oldest_first = log.jobs.iter().sorted_by_key(|job| Reverse(job.submitted));
        let names = |job: &'a LoggedJob| [Some(&*job.id), array_name(&job.id)].into_iter().flatten();
        Self(oldest_first.flat_map(|job| names(job).map(move |name| (name, job))).collect())
    }

    fn own(&self, id: &str) -> Option<&'a LoggedJob> {
        self.0.get(id).copied().filter(|logged| logged.id == id)
    }

    /// The tasks of an array were submitted together, so any of them speaks for the others.
    fn own_or_sibling(&self, id: &str) -> Option<&'a LoggedJob> {
        self.own(id).or_else(|| self.0.get(array_name(id)?).copied())
    }
}

/// Works out when the queue was listed, from its running jobs: the log has their starts, and `squeue` how long they had
/// run. `now` is the moment that the log counts back from. Each run of a job suggests a date, and most agree on one. Of
/// dates that tie, the earliest is taken, since later runs may lie in the future.
pub(in crate::import) fn date_of_queue<'a>(
    queue: impl Iterator<Item = &'a QueuedJob>,
    log: &Log,
    now: Timestamp,
) -> Option<Timestamp> {
    let (index, mut dates) = (Index::new(log), Vec::new());
    for QueuedJob { job, submit, .. } in queue.filter(|queued| log.is_dated && !queued.job.hosts.is_empty()) {
        let Some(logged) = index.own(&job.id) else { continue };
        let left = job.time_left.filter(|&left| left > Time::ZERO);
        let elapsed = job.past.elapsed.or_else(|| Some(logged.keys.time_limit?.saturating_sub(left?)));
        let Some(elapsed) = elapsed else { continue };
        let starts = logged.earlier_starts.iter().copied().chain(logged.run.map(|run| run.started));
        // A requeue gives a job a new submit time, so the runs before that are over.
        let starts = starts.map(|ago| now.as_second() - ago.seconds() as i64);
        let is_past = |start: &i64| {
            !logged.earlier_starts.is_empty() && submit.is_some_and(|it| *start < it.as_second())
        };
        dates.extend(starts.filter(|start| !is_past(start)).map(|start| start + elapsed.seconds() as i64));
    }
    let (_, date) = dates.into_iter().sorted().dedup_with_count().min_by_key(|&(count, _)| Reverse(count))?;
    Timestamp::from_second(date).ok()
}

/// Gives each job what the log knows and `squeue` did not print, and leaves out those that wait for a failure.
pub(in crate::import) fn complete(queue: &mut [QueuedJob], log: &Log, clock: &Clock) {
    let index = Index::new(log);
    for queued in queue.iter_mut() {
        let Some(logged) = index.own_or_sibling(&queued.job.id) else { continue };
        add_terms(&mut queued.job, logged);
        if queued.job.hosts.is_empty() {
            add_request(&mut queued.job, logged);
            add_deferrals(queued, logged, clock);
        }
        let job = &mut queued.job;
        job.past.time_limit = job.past.time_limit.or(logged.keys.time_limit);
        if log.is_dated {
            job.past.submitted = Some(logged.submitted);
        }
        if log.is_dated && logged.id == job.id {
            let again = logged.requeued.map(|requeued| requeued.saturating_sub(REQUEUE_DELAY));
            job.past.eligible = job.past.eligible.or(again).or(logged.eligible);
            let started = logged.run.filter(|_| !job.hosts.is_empty()).map(|run| run.started);
            job.past.elapsed = job.past.elapsed.or(started);
        }
    }
    // Most jobs succeed, so one that runs only after a failure would hold up the others for nothing.
    for queued in queue
        .iter_mut()
        .filter(|it| it.job.text("depends_on").is_some_and(|text| text.contains("afternotok")))
    {
        queued.job.keys.remove("depends_on");
        queued.reason = "Dependency".to_owned();
    }
}

fn add_terms(job: &mut Job, logged: &LoggedJob) {
    let (keys, terms) = (&logged.keys, &logged.keys.terms);
    // A listing without accounts has its users as the tenants.
    if let Some(tenant) = keys.tenant.as_deref().filter(|tenant| !tenant.is_empty())
        && (job.text("tenant").is_none() || job.text("tenant") == job.text("user"))
    {
        job.set("tenant", tenant);
    }
    for (key, name) in [("user", &terms.user), ("qos", &terms.qos), ("reservation", &terms.reservation)] {
        if let Some(name) = name.as_deref() {
            job.keys.entry(key).or_insert(name.into());
        }
    }
    if let Some(limit) = terms.array_limit {
        job.keys.entry("array_limit").or_insert(limit.into());
    }
    if let Some(nice) = terms.nice.filter(|_| !job.keys.contains_key("fixed_priority")) {
        job.keys.entry("nice").or_insert(nice.into());
    }
}

/// `squeue` is not asked for a job's constraints, its list of nodes or its segments.
fn add_request(job: &mut Job, logged: &LoggedJob) {
    let request = &logged.keys.request;
    for (key, text) in [("needs", &request.needs), ("on", &request.on), ("exclusive", &request.exclusive)] {
        if let Some(text) = text.as_deref() {
            job.set(key, text);
        }
    }
    if let Some(segment) = request.segment {
        job.set("segment", segment);
    }
    if let Some(gpus) = request.gpus_per_task.filter(|_| request.gpus().number() == job.gpus) {
        job.keys.remove("nodes");
        job.set("gpus_per_task", gpus);
    }
}

fn add_deferrals(
    QueuedJob { job, reason, has_listed_dependency, .. }: &mut QueuedJob,
    logged: &LoggedJob,
    clock: &Clock,
) {
    // A task's own dependency may differ from its sibling's, under `aftercorr`, but both are on the same array.
    if let Some(conditions) =
        logged.keys.terms.depends_on.as_deref().filter(|_| reason == "Dependency" && !*has_listed_dependency)
    {
        job.keys.entry("depends_on").or_insert(conditions.into());
    }
    if let Some(delay) = time_to_begin(logged, clock).filter(|_| reason == "BeginTime") {
        job.keys.entry("begin_after").or_insert(delay.saturating_sub(Job::PENDING_SUBMIT).exact().into());
    }
}

/// Returns the time until a job may begin. Of the forms of `--begin` in sbatch(1), a date and `now+` are read.
fn time_to_begin(logged: &LoggedJob, clock: &Clock) -> Option<Time> {
    if let Some(requeued) = logged.requeued {
        return Some(REQUEUE_DELAY.saturating_sub(requeued));
    }
    let begin = logged.begin.as_deref()?;
    match begin.strip_prefix("now+") {
        Some(delay) => Some(delay.parse::<Time>().ok()?.saturating_sub(logged.submitted)),
        None if begin.contains('-') => clock.time_of(clock.parse(begin).ok()??),
        None => None,
    }
}
