//! Adds the jobs that ran or waited when the files were saved.

use std::collections::BTreeSet;
use std::mem::take;

use super::facts::Facts;
use super::kueue::Gates;
use super::past::{Services, seconds};
use super::selectors::HOSTNAME_LABEL;
use super::submission::{Name, Pods, Stage, Submission, UnixTime};
use super::translate::{Ids, Part, Translator};
use crate::base::error::Result;
use crate::base::units::Time;
use crate::base::warning::WarningCode;
use crate::base::wording::counted;
use crate::import::cluster::ImportedCluster;
use crate::import::job::{Job, toml_number};
use crate::import::snapshot::SkippedJobs;
use crate::study::forecast::{JobPast, LeftOutJob};

/// The job keys that a scenario has as numbers, and as booleans.
const NUMBERS: [&str; 6] = ["gpus_per_task", "nodes", "cpus", "priority", "pod_priority", "segment"];
const BOOLEANS: [&str; 3] = ["tas", "gang", "preempts"];

/// Whether a job holds nodes or quota, and so is there at time 0.
fn holds_something(job: &Submission) -> bool {
    job.hosts().next().is_some()
        || (job.stage == Stage::Admitted && (job.queueing.is_kueue() || job.started.is_some()))
}

/// Returns why a job that holds nothing will not start as things are.
fn refusal(job: &Submission, gates: &Gates, facts: &Facts) -> Option<&'static str> {
    let mut required = job.pods.iter().filter_map(|pods| pods.template.rules.topology.required.as_ref());
    match job.stage {
        _ if holds_something(job) => None,
        Stage::Held(cause) => Some(cause),
        _ if required.any(|label| label != HOSTNAME_LABEL && !facts.levels.contains_key(label)) => {
            Some("requiring a level whose label no node has")
        }
        Stage::Queued => gates.refusal(job, facts),
        _ => None,
    }
}

/// Returns how long a job may still run: until its time limit, or until its pods are deleted.
fn time_left(job: &Submission, now: Option<UnixTime>) -> Option<Time> {
    let run = now.zip(job.started).map_or(0, |(now, start)| now.saturating_sub(start));
    let used = run.saturating_add(job.evictions.as_ref().map_or(0, |evictions| evictions.seconds_used));
    // A pod that is still there after its time is stuck, and may stay.
    let deletion = job.ended.zip(now).and_then(|(deletion, now)| deletion.checked_sub(now));
    job.time_limit.map(|limit| limit.saturating_sub(used)).into_iter().chain(deletion).min().map(seconds)
}

/// What the files say beside the jobs.
pub(super) struct Context<'a> {
    /// When they were saved.
    pub now: Option<UnixTime>,
    pub services: &'a Services,
    /// The namespaces of which the files have pods on GPUs. In any other, a job that has been admitted counts as running.
    pub with_pods: BTreeSet<Name>,
}

impl Context<'_> {
    fn past(&self, job: &Submission, has_all_nodes: bool) -> JobPast {
        let since = |date: Option<UnixTime>| Some(seconds(self.now?.saturating_sub(date?)));
        JobPast {
            submitted: since(job.created),
            elapsed: since(job.started).filter(|_| {
                has_all_nodes || (!self.with_pods.contains(&job.namespace) && holds_something(job))
            }),
            time_limit: job.time_limit.map(seconds),
            is_service: self.services.has(job),
            ..JobPast::default()
        }
    }
}

fn to_job(id: String, part: &Part) -> Job {
    let mut job =
        Job { id, hosts: part.hosts.iter().map(|host| host.to_string()).collect(), ..Job::default() };
    for (key, text) in &part.keys {
        match text.parse::<f64>() {
            Ok(gpus) if *key == "gpus" => job.gpus = gpus,
            Ok(number) if NUMBERS.contains(key) => job.set(key, toml_number(number)),
            _ if BOOLEANS.contains(key) => job.set(key, text == "true"),
            _ => job.set(key, text.as_str()),
        }
    }
    job
}

fn to_jobs(id: &str, parts: &[Part], submission: &Submission, context: &Context<'_>) -> Vec<Job> {
    let is_running = parts.iter().all(|part| part.hosts.len() == part.pod_count as usize);
    let backoff = submission.evictions.as_ref().and_then(|it| it.requeue_at?.checked_sub(context.now?));
    let complete = |part: &Part| {
        let mut job = to_job(format!("{id}{}", part.suffix), part);
        (job.is_half_started, job.time_left) = (!is_running, time_left(submission, context.now));
        job.past = context.past(submission, is_running);
        if parts.len() > 1 {
            job.set("part_of", id);
        }
        if holds_something(submission) {
            job.keys
                .extend(part.flavors.as_deref().map(|flavors| ("admitted_in".to_owned(), flavors.into())));
            job.keys.extend(part.hosts.is_empty().then(|| ("submit".to_owned(), 0.into())));
        } else if let Some(delay @ 1..) = backoff {
            job.set("begin_after", seconds(delay).saturating_sub(Job::PENDING_SUBMIT).exact());
        }
        job
    };
    parts.iter().map(complete).collect()
}

/// Returns a job without its pods that have no node.
fn bound_pods(job: &Submission) -> Submission {
    let pods = job.pods.iter().map(|pods| Pods { count: pods.hosts.len() as u32, ..pods.clone() });
    Submission { pods: pods.collect(), ..job.clone() }
}

/// Adds the jobs that hold something in the order of their starts, and then those that wait, the oldest first.
pub(super) fn add(
    mut jobs: Vec<Submission>,
    context: &Context<'_>,
    gates: &Gates,
    translator: &mut Translator<'_>,
    skipped: &mut SkippedJobs,
    cluster: &mut ImportedCluster,
) -> Result<()> {
    let waiting = cluster.kueue.get("waitForPodsReady");
    let requeues_at_back = waiting.is_none_or(|waiting| waiting.get("timestamp").is_none());
    jobs.sort_by_cached_key(|job| match holds_something(job) {
        true => (false, job.started.or(job.created)),
        false => (
            true,
            job.evictions.as_ref().and_then(|it| it.timed_out).filter(|_| requeues_at_back).or(job.created),
        ),
    });
    let (mut ids, mut without_nodes) = (Ids::default(), 0);
    cluster.jobs.get_or_insert_default();
    for submission in &jobs {
        if let Some(cause) = refusal(submission, gates, translator.facts) {
            skipped.add(cause);
            let id = format!("{}/{}", submission.namespace, submission.name);
            cluster.left_out.push(LeftOutJob {
                id,
                user: None,
                tenant: None,
                gpus: None,
                reason: None,
                cause,
            });
            continue;
        }
        let id = ids.next(submission);
        let parts = translator.parts(submission).map_err(|error| error.at(format!("the job {id}")))?;
        without_nodes += usize::from(holds_something(submission) && submission.hosts().next().is_none());
        if (1..submission.pod_count()).contains(&(submission.hosts().count() as u64)) {
            // What the job lacks is named for all its pods, and not again for those that are bound.
            let omissions = take(&mut translator.omissions);
            let bound = translator.parts(&bound_pods(submission))?;
            translator.omissions = omissions;
            cluster.bound_pods.insert(id.clone(), to_jobs(&id, &bound, submission, context));
        }
        for job in to_jobs(&id, &parts, submission, context) {
            cluster.count_mentions(job.hosts.len())?;
            cluster.add_job(job)?;
        }
    }
    if without_nodes > 0 {
        cluster.warnings.push(WarningCode::AssumedValue.with(format!(
            "the files give no nodes for {} that had been admitted or started, so each is placed anew at time 0; if \
             their pods run, add the output of `kubectl get pods -A -o json`",
            counted(without_nodes, "job")
        )));
    }
    Ok(())
}
