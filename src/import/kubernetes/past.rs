//! The finished jobs as a log, which a forecast needs beside the jobs that run and wait.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::nodes::Nodes;
use super::objects::Catalog;
use super::pod_groups;
use super::records::{Kind, Owner, Record};
use super::requests::Defaults;
use super::selection::{Period, Selection};
use super::submission::{End, Name, Stage, Submission, UnixTime};
use super::translate::{Ids, Translator};
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::counted;
use crate::import::cluster::ImportedCluster;
use crate::import::snapshot::SkippedJobs;
use crate::scenario::{JobKey, JobKeys};
use crate::workload::log::{Log, LoggedJob, LoggedRun, RunEnd};

/// The pods of these kinds of owner run until they are deleted.
const SERVICE_KINDS: [&str; 4] = ["ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController"];

pub(super) fn seconds(seconds: u32) -> Time {
    Time::from_millis(1000 * u64::from(seconds))
}

/// Undoes every creation, start and end after `now`. Later objects that have not finished get a warning, since they
/// belong to no history, and more likely mean that a clock is wrong.
pub(super) fn rewind(records: &mut Vec<Record>, now: UnixTime) -> Option<Warning> {
    let is_later = |date: Option<UnixTime>| date > Some(now);
    let later = records.extract_if(.., |record| is_later(record.job.created));
    let unfinished = later.filter(|record| !record.job.is_finished()).count();
    for record in records {
        let job = &mut record.job;
        record.disrupted.take_if(|date| *date > now);
        if job.is_finished() && is_later(job.ended) {
            (job.stage, job.ended, job.missed) = (Stage::Admitted, None, None);
        }
        if is_later(job.started) {
            (job.started, job.evictions) = (None, None);
            if job.queueing.is_kueue() && record.kind != Kind::Pod {
                job.stage = Stage::Queued;
            }
            for pods in &mut job.pods {
                (pods.hosts, pods.flavors, pods.end) = (Vec::new(), None, End::WithJob);
            }
        }
    }
    (unfinished > 0).then(|| {
        WarningCode::SkippedInput.with(format!(
            "left out, as created after the date of the snapshot: {}; if the clock of the machine that saved the \
             files was behind, give the true date with --taken",
            counted(unfinished, "object")
        ))
    })
}

/// The pods of services and their Workloads, by namespace and name.
pub(super) struct Services(FxHashSet<(Name, Name)>);

impl Services {
    pub fn new(records: &[Record]) -> Self {
        let serves = |record: &&Record| record.owners.iter().any(|it| SERVICE_KINDS.contains(&&*it.kind));
        let name = |record: &Record| (record.job.namespace.clone(), record.job.name.clone());
        let pods = FxHashSet::from_iter(records.iter().filter(serves).map(name));
        // Kueue gives such a pod a Workload, which the pod owns.
        let workloads = records.iter().filter(|record| {
            let is_service = |it: &Owner| {
                &*it.kind == "Pod" && pods.contains(&(record.job.namespace.clone(), it.name.clone()))
            };
            record.owners.iter().any(is_service)
        });
        Self(workloads.map(name).chain(pods.iter().cloned()).collect())
    }

    pub fn has(&self, job: &Submission) -> bool {
        self.0.contains(&(job.namespace.clone(), job.name.clone()))
    }
}

/// Returns the jobs that ran and have finished.
pub(super) fn finished(
    records: &[Record],
    catalog: &Catalog,
    defaults: &Defaults,
    services: &Services,
) -> Result<Vec<Submission>> {
    // The selection takes what services hold off the nodes, so it is given nodes of its own.
    let selection = Selection {
        period: Period::Past,
        defaults,
        nodes: &mut Nodes::read(catalog, true, &mut ImportedCluster::default())?,
        skipped: &mut SkippedJobs::default(),
        skipped_objects: &mut SkippedJobs::default(),
    };
    let mut jobs = selection.jobs(records.to_vec(), &pod_groups::read(catalog)?)?;
    jobs.retain(|job| {
        job.is_finished() && job.started.is_some() && job.started <= job.ended && !services.has(job)
    });
    jobs.sort_by_cached_key(|job| (job.created, job.namespace.clone(), job.name.clone()));
    for pods in jobs.iter_mut().flat_map(|job| &mut job.pods) {
        pods.end = End::WithJob;
    }
    Ok(jobs)
}

pub(super) fn log(finished: &[Submission], now: UnixTime, translator: &mut Translator<'_>) -> Result<Log> {
    let (mut jobs, mut ids, mut shared) = (Vec::new(), Ids::default(), FxHashMap::default());
    for job in finished {
        let Some((start, end)) = job.started.zip(job.ended) else { continue };
        let (id, ago) = (ids.next(job), |date| seconds(now.saturating_sub(date)));
        let locate = |error: Error| error.at(format!("the job {id}"));
        let parts = translator.parts(job).map_err(locate)?;
        let part_of = (parts.len() > 1).then(|| ("part_of", id.clone()));
        for mut part in parts {
            part.keys.extend(part_of.clone());
            let likeness = (part.keys, job.time_limit);
            if !shared.contains_key(&likeness) {
                let mut keys = JobKeys { time_limit: job.time_limit.map(seconds), ..JobKeys::default() };
                for (name, value) in &likeness.0 {
                    JobKey::find(name, &[]).and_then(|key| keys.set(key, value)).map_err(locate)?;
                }
                shared.insert(likeness.clone(), Arc::new(keys));
            }
            let submitted = ago(job.created.unwrap_or(start).min(start));
            jobs.push(LoggedJob {
                id: format!("{id}{}", part.suffix),
                keys: shared[&likeness].clone(),
                submitted,
                eligible: Some(submitted),
                requeued: None,
                begin: None,
                earlier_starts: Box::default(),
                run: Some(LoggedRun {
                    started: ago(start),
                    length: seconds(end - start),
                    end: RunEnd::Finished,
                }),
            });
        }
    }
    Ok(Log { jobs, is_dated: true, warnings: Vec::new() })
}
