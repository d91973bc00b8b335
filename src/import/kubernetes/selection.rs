//! Chooses between the past and the present, and picks the jobs that belong in the scenario.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::nodes::Nodes;
use super::pod_groups::PodGroups;
use super::records::{Kind, Record};
use super::requests::Defaults;
use super::submission::{Pods, Stage, Submission, UnixTime};
use super::{endings, join};
use crate::base::error::Result;
use crate::import::snapshot::SkippedJobs;

/// KAI holds each GPU that pods share with a pod of its own in one of these namespaces.
const RESERVATION_NAMESPACES: [&str; 2] = ["kai-resource-reservation", "runai-reservation"];

/// Which jobs a scenario has.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::import) enum Period {
    /// All jobs, as a trace.
    Past,
    /// The jobs that run or wait.
    Present,
}

pub(super) fn has_gpus(job: &Submission, defaults: &Defaults) -> bool {
    job.pods.iter().any(|pods| defaults.request(&pods.template.resources, &job.namespace).has_gpus())
}

/// Whether a record is some user's job, and not a service that holds no GPUs.
fn is_work(record: &Record, defaults: &Defaults) -> bool {
    let membership = &record.membership;
    let is_batch = record.kind != Kind::Pod
        || record.owners.iter().any(|owner| &*owner.kind == "Job")
        || membership.pod_group.is_some()
        || membership.family.is_some();
    let is_systems = membership.is_daemon || record.job.namespace.starts_with("kube-");
    !is_systems && (is_batch || record.job.queueing.is_kueue() || has_gpus(&record.job, defaults))
}

/// Files are a history if they have jobs that finished, and none that run or wait.
pub(super) fn period(records: &[Record], defaults: &Defaults) -> Period {
    let is_active = |record: &&Record| matches!(record.job.stage, Stage::Queued | Stage::Admitted);
    let mut finished = records.iter().filter(|record| record.job.is_finished());
    let has_past = match records.iter().any(|record| is_active(&record)) {
        // A finished job without GPUs, such as the hook of an installer, is found on an idle cluster too.
        true => finished.any(|record| record.job.queueing.is_kueue() || has_gpus(&record.job, defaults)),
        false => finished.next().is_some(),
    };
    let has_present = records.iter().filter(is_active).any(|record| is_work(record, defaults));
    if has_past && !has_present { Period::Past } else { Period::Present }
}

/// Returns the latest date that has passed according to the records.
pub(super) fn latest_date(records: &[Record]) -> Option<UnixTime> {
    let latest = |job: &Submission| job.created.max(job.started).max(job.ended.filter(|_| job.is_finished()));
    records.iter().filter_map(|record| latest(&record.job)).max()
}

/// Leaves a ResourceClaim that several pods share to the first of them that is bound, so that it counts once.
fn charge_claims_once(records: &mut [Record]) {
    let mut seen = FxHashSet::default();
    for job in records.iter_mut().map(|record| &mut record.job).filter(|job| !job.is_finished()) {
        for pods in
            job.pods.iter_mut().filter(|pods| !pods.hosts.is_empty() && !pods.template.resources.is_template)
        {
            if !pods.template.resources.claims.is_empty() {
                let claims = &mut Rc::make_mut(&mut pods.template.resources).claims;
                claims.retain(|claim| {
                    claim.name.as_ref().is_none_or(|name| seen.insert((job.namespace.clone(), name.clone())))
                });
            }
        }
    }
}

/// Picks the jobs of a scenario.
pub(super) struct Selection<'a> {
    pub period: Period,
    pub defaults: &'a Defaults,
    pub nodes: &'a mut Nodes,
    pub skipped: &'a mut SkippedJobs,
    /// The pods and other objects that are left out before they are joined into jobs.
    pub skipped_objects: &'a mut SkippedJobs,
}

impl Selection<'_> {
    /// Whether a record may be part of a job. What a pod that is always there holds is taken off its node instead.
    fn keeps_record(&mut self, record: &Record) -> bool {
        let job = &record.job;
        if job.is_finished() && self.period == Period::Present {
            self.skipped_objects.add("that had ended, which --history imports");
            return false;
        }
        // A deleted service has a successor that holds its place, and a job that was held until its end never ran.
        if job.missed.is_some() && !(job.is_finished() && is_work(record, self.defaults)) {
            return false;
        }
        if RESERVATION_NAMESPACES.contains(&&*job.namespace) {
            return false;
        }
        let is_service =
            || self.period == Period::Past && !job.is_finished() && !is_work(record, self.defaults);
        if record.kind != Kind::Pod || !(record.membership.is_daemon || is_service()) {
            return true;
        }
        let request = self.defaults.request(&job.pods[0].template.resources, &job.namespace);
        if let Some(host) = job.hosts().next().filter(|_| !job.is_finished() && !request.has_gpus()) {
            self.nodes.reserve(host, &request.amounts);
        }
        request.has_gpus()
    }

    fn is_off_gpu_nodes(&self, job: &Submission) -> bool {
        job.hosts().next().is_some() && job.hosts().all(|host| self.nodes.lacks_gpus(host))
    }

    /// Whether the scheduler has to place a job without GPUs that may end up on a GPU node. Where it goes then depends
    /// on how full the other nodes are.
    fn may_spill_over(&self, job: &Submission) -> bool {
        let is_to_be_placed = match self.period {
            Period::Past => !self.is_off_gpu_nodes(job),
            Period::Present => job.hosts().count() < job.pod_count() as usize,
        };
        let lacks_gpus =
            |pods: &Pods| !self.defaults.request(&pods.template.resources, &job.namespace).has_gpus();
        is_to_be_placed && job.pods.iter().any(lacks_gpus)
    }

    /// Whether a job could take anything that a job with GPUs needs, or decide where such a job goes.
    fn keeps_job(&mut self, job: &Submission, do_all_nodes_matter: bool) -> bool {
        let mut requests =
            job.pods.iter().map(|pods| self.defaults.request(&pods.template.resources, &job.namespace));
        let is_elsewhere = !do_all_nodes_matter && self.is_off_gpu_nodes(job);
        let cause = match () {
            () if job.pod_count() == 0 => "with no pods left to run",
            () if job.queueing.is_kueue() => return true,
            () if requests.any(|request| {
                request.has_gpus()
                    || !request.omissions.is_empty()
                    || (!is_elsewhere && request.amounts.iter().next().is_some())
            }) =>
            {
                return true;
            }
            () => "without GPUs and holding nothing on a GPU node",
        };
        self.skipped.add(cause);
        false
    }

    pub fn jobs(mut self, mut records: Vec<Record>, groups: &PodGroups) -> Result<Vec<Submission>> {
        if self.period == Period::Past {
            records.iter_mut().for_each(|record| endings::end_at_eviction(&mut record.job));
        }
        records.retain(|record| self.keeps_record(record));
        endings::prefer_survivors(&mut records);
        charge_claims_once(&mut records);
        let named = records
            .iter()
            .filter_map(|it| Some(format!("{}/{}", it.job.namespace, it.membership.pod_group.as_ref()?)));
        let named = FxHashSet::from_iter(named);
        let mut jobs = join::submissions(records, groups)?;
        jobs.extend(
            groups
                .iter()
                .filter(|(id, _)| !named.contains(*id))
                .filter_map(|(_, group)| group.waiting.clone()),
        );
        let do_all_nodes_matter = jobs.iter().any(|job| self.may_spill_over(job));
        jobs.retain(|job| self.keeps_job(job, do_all_nodes_matter));
        Ok(jobs)
    }
}
