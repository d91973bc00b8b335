//! The settings of Kueue and of kube-scheduler, checked against a cluster and its jobs.

mod cluster_queue;
mod kueue;
mod profile;
mod quota_tree;

pub(crate) use cluster_queue::{ClusterQueue, accepts};
use indexmap::IndexMap;
pub(crate) use kueue::KueueConfig;
pub(crate) use profile::SchedulerProfile;
pub(crate) use quota_tree::{Amount, HolderId, QuotaId, QuotaTree, describe_amount};
use rustc_hash::FxHashMap;

use crate::base::error::{Error, Result};
use crate::base::hostlist;
use crate::base::wording::quoted;
use crate::cluster::Cluster;
use crate::scenario::{
    Document, KubeSchedulerTable, Request, SchedulerKind, Terms, Text, minor_version, parse_truth,
};
use crate::workload::{Job, TenantId, Workload};

const DEFAULT_PROFILE: &str = "default-scheduler";

pub(crate) struct KubernetesConfig {
    /// It has no queues if the cluster has no Kueue.
    pub kueue: KueueConfig,
    /// By name. The first is the default.
    pub profiles: IndexMap<String, SchedulerProfile>,
}

impl KubernetesConfig {
    /// Keeps each job of a ClusterQueue to the nodes of its flavors, whichever scheduler decides. Returns the settings
    /// if that scheduler is `kubernetes`.
    pub fn apply(document: &Document, cluster: &Cluster, workload: &mut Workload) -> Result<Option<Self>> {
        let is_chosen = document.scheduler.kind == Some(SchedulerKind::Kubernetes);
        if !is_chosen && document.kueue.is_none() {
            return Ok(None);
        }
        let kueue =
            KueueConfig::new(document.kueue.as_ref().unwrap_or(&Default::default()), cluster, workload)
                .map_err(|error| error.under(&["kueue"]))?;
        let profiles = read_profiles(document.kube_scheduler.as_ref().unwrap_or(&Default::default()))
            .map_err(|error| error.under(&["kube_scheduler"]))?;
        let config = Self { kueue, profiles };
        for job in if is_chosen { &workload.jobs[..] } else { &[] } {
            config
                .check_job(workload.base_request(job), workload.terms(job), job.tenant, cluster)
                .map_err(|error| error.at(format!("job {}", quoted(workload.id(job)))))?;
        }
        if is_chosen {
            config.check_parts(workload)?;
        }
        config.kueue.submit_all(workload, cluster)?;
        Ok(is_chosen.then_some(config))
    }

    /// A workload is in one queue, and has one priority there.
    fn check_parts(&self, workload: &Workload) -> Result<()> {
        let mut first_parts = FxHashMap::default();
        for job in &workload.jobs {
            let Some(name) = workload.part_of(job) else { continue };
            let first = *first_parts.entry((name, job.submit)).or_insert(job);
            let key = match self.kueue.queue_of(job.tenant) {
                _ if job.tenant != first.tenant => "tenant",
                Some(_) if job.priority != first.priority => "priority",
                _ => continue,
            };
            let message = format!(
                "this job and {} are one workload, and differ in their {key}",
                quoted(workload.id(first))
            );
            return Err(Error::new(message)
                .help("give both the same, or another part_of")
                .at(format!("job {}", quoted(workload.id(job)))));
        }
        Ok(())
    }

    /// Checks the keys that are only text to any other scheduler.
    pub fn check_job(
        &self,
        request: &Request,
        terms: &Terms,
        tenant: TenantId,
        cluster: &Cluster,
    ) -> Result<()> {
        if request.grow_by.is_some() && self.kueue.queue_of(tenant).is_some() {
            return Err(Error::new(
                "a job of a ClusterQueue cannot grow, as Kueue's elastic Workloads are not simulated",
            )
            .help("remove grow_by"));
        }
        terms.gang.as_deref().map(parse_truth).transpose().map_err(|error| {
            error.help("gang says whether its pods are bound all at once; to join jobs, use part_of")
        })?;
        terms.resources.as_deref().map(cluster_queue::other_resources).transpose()?;
        cluster.flavors.listed(terms.admitted_in.as_deref())?;
        let hosts = terms.bound_on.as_deref().map(hostlist::expand).transpose()?;
        match hosts.iter().flatten().find(|name| cluster.nodes.named(name).is_none()) {
            Some(name) => {
                Err(Error::new(format!("bound_on has {}, and no node is called that", quoted(name))))
            }
            None => Ok(()),
        }
    }

    /// An index into `profiles`. A job that names an undeclared profile gets the default.
    pub fn profile_of(&self, terms: &Terms) -> usize {
        terms.scheduler_name.as_deref().and_then(|name| self.profiles.get_index_of(name)).unwrap_or(0)
    }

    /// The priority by which kube-scheduler orders and preempts a job's pods.
    pub fn pod_priority(&self, job: &Job, workload: &Workload) -> i32 {
        let default = if self.kueue.queue_of(job.tenant).is_some() { 0 } else { job.priority };
        workload.terms(job).pod_priority.unwrap_or(default)
    }
}

fn read_profiles(table: &KubeSchedulerTable) -> Result<IndexMap<String, SchedulerProfile>> {
    let minor = |Text(version): &Text| minor_version(version);
    let minor_version = table.version.as_ref().map_or(Some(34), minor).ok_or_else(|| {
        Error::new("this is not a version of Kubernetes").help("write it as in \"1.34\"").under(&["version"])
    })?;
    let default = SchedulerProfile::new(&Default::default(), minor_version)?;
    let mut profiles = IndexMap::from([(DEFAULT_PROFILE.to_owned(), default)]);
    for (name, profile) in &table.profiles {
        let profile = SchedulerProfile::new(profile, minor_version)
            .map_err(|error| error.under(&["profiles", name]))?;
        profiles.insert(name.clone(), profile);
    }
    Ok(profiles)
}
