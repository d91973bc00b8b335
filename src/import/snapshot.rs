//! Checks the jobs that were running or pending against the nodes. The two lists come from different commands, so they
//! may disagree.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};

use super::cluster::{ImportedCluster, UNTYPED};
use super::job::Job;
use super::names::{short_hostlist, sorted};
use crate::base::warning::WarningCode;
use crate::base::wording::{counted, listed};

/// Counts the jobs of one listing that are left out, by cause.
#[derive(Default)]
pub(super) struct SkippedJobs(IndexMap<&'static str, u64>);

impl SkippedJobs {
    pub fn add(&mut self, cause: &'static str) {
        *self.0.entry(cause).or_default() += 1;
    }

    /// Warns about the skipped jobs, and records that jobs were listed even if all of them were skipped.
    pub fn report(self, noun: &str, cluster: &mut ImportedCluster) {
        cluster.jobs.get_or_insert_default();
        self.warn(noun, cluster);
    }

    pub fn warn(self, noun: &str, cluster: &mut ImportedCluster) {
        if !self.0.is_empty() {
            let causes = self.0.iter().map(|(cause, &count)| format!("{} {cause}", counted(count, noun)));
            cluster.warnings.push(WarningCode::SkippedInput.with(format!("left out: {}", listed(causes))));
        }
    }
}

/// Adjusts the jobs to fit the nodes and partitions, which must all be known by now.
pub(super) fn reconcile(cluster: &mut ImportedCluster) {
    let reported = cluster.nodes.values().filter_map(|node| node.in_use).reduce(|sum, gpus| sum + gpus);
    let Some(mut jobs) = cluster.jobs.take() else {
        if let Some(gpus @ 1..) = reported {
            cluster.warnings.push(WarningCode::AssumedValue.with(format!(
                "{} {} in use, and the scenario starts empty; for the cluster as it is now, add the \
                 output of squeue",
                counted(gpus, "GPU"),
                if gpus == 1 { "was" } else { "were" }
            )));
        }
        return;
    };
    remove_invalid(&mut jobs, cluster);
    resolve_gpu_types(&mut jobs, cluster);
    resolve_partitions(&mut jobs, cluster);
    shrink_to_fit(&mut jobs, cluster);
    // Slurm counts MIG instances and shards apart from whole GPUs.
    let is_whole =
        |job: &&Job| !job.keys.contains_key("mig") && (cluster.shards.is_none() || job.gpus >= 1.0);
    let held: f64 =
        jobs.iter().filter(is_whole).filter(|job| !job.hosts.is_empty()).map(|job| job.gpus).sum();
    if let Some(reported) = reported
        && reported as f64 != held.round()
    {
        cluster.warnings.push(WarningCode::SuspiciousInput.with(format!(
            "the nodes report {} in use, and the running jobs hold {held}; save the files at one moment, and list all users' jobs",
            counted(reported, "GPU")
        )));
    }
    cluster.jobs = Some(jobs);
}

/// Removes the jobs that are listed a second time, and those that run on undeclared nodes.
fn remove_invalid(jobs: &mut Vec<Job>, cluster: &mut ImportedCluster) {
    let (mut ids, mut duplicates, mut on_undeclared) = (BTreeSet::new(), Vec::new(), Vec::new());
    jobs.retain(|job| {
        let is_new = ids.insert(job.id.clone());
        if !is_new {
            duplicates.push(job.id.clone());
        }
        let has_declared_hosts = job.hosts.iter().all(|host| cluster.nodes.contains_key(host));
        if !has_declared_hosts {
            on_undeclared.push(job.id.clone());
        }
        is_new && has_declared_hosts
    });
    warn_about_jobs(WarningCode::SuspiciousInput, "listed twice, and counted once", &duplicates, cluster);
    warn_about_jobs(
        WarningCode::SkippedInput,
        "on nodes that no file declares, and left out",
        &on_undeclared,
        cluster,
    );
}

/// Replaces the GPU types that each job asks for with the names of the cluster's models that match them.
fn resolve_gpu_types(jobs: &mut [Job], cluster: &ImportedCluster) {
    let models: IndexSet<_> = cluster.nodes.values().filter_map(|node| node.model()).collect();
    for job in jobs {
        let is_asked = |model: &&String| {
            model.split('+').any(|own| job.types.iter().any(|asked| asked.eq_ignore_ascii_case(own)))
        };
        let accepted = sorted(models.iter().filter(is_asked).cloned());
        // A pending job keeps a type that no node has, and so is rejected, unless the untyped GPUs may be of that type.
        if !accepted.is_empty() || !job.hosts.is_empty() || models.contains(UNTYPED) {
            job.types = accepted;
        }
    }
}

/// Replaces each job's partition with its full name, or removes it if the cluster has no such partition.
fn resolve_partitions(jobs: &mut [Job], cluster: &mut ImportedCluster) {
    let mut unresolved = Vec::new();
    for job in jobs {
        if let Some(written) = job.partition.take()
            && !cluster.partitions.is_empty()
        {
            let found = written.split(',').filter_map(|name| find_partition(name, &job.hosts, cluster));
            let found = Vec::from_iter(found.collect::<IndexSet<_>>());
            job.partition = (!found.is_empty()).then(|| found.join(","));
            if job.partition.is_none() {
                unresolved.push(job.id.clone());
            }
        }
    }
    let reason = "in a partition that is not known, or is cut short to the name of several; they may \
        restart on any node";
    warn_about_jobs(WarningCode::AssumedValue, reason, &unresolved, cluster);
}

/// Shrinks a single-node job to the GPUs that its node has left, since a GPU may have failed under the job.
fn shrink_to_fit(jobs: &mut [Job], cluster: &mut ImportedCluster) {
    let (mut shrunk, mut held_by_host) = (Vec::new(), IndexMap::<String, f64>::new());
    for job in jobs {
        let [host] = &job.hosts[..] else { continue };
        if job.keys.contains_key("mig") || job.is_half_started {
            continue;
        }
        let held = held_by_host.entry(host.clone()).or_default();
        let free = (cluster.nodes[host].gpu_count() as f64 - *held).floor();
        if job.gpus > free && free >= 1.0 {
            job.gpus = free;
            job.keys.remove("gpus_per_task");
            shrunk.push(job.id.clone());
        }
        *held += job.gpus;
    }
    let reason = "with more GPUs than their node has left; they keep what there is";
    warn_about_jobs(WarningCode::RunningJobsChanged, reason, &shrunk, cluster);
}

pub(super) fn warn_about_jobs(
    code: WarningCode,
    reason: &str,
    ids: &[String],
    cluster: &mut ImportedCluster,
) {
    if !ids.is_empty() {
        cluster.warnings.push(code.with(format!(
            "{} ({}) {reason}",
            counted(ids.len(), "job"),
            short_hostlist(ids)
        )));
    }
}

/// Finds a partition that has all of `hosts`. `squeue` truncates names, so an unambiguous prefix is accepted too.
fn find_partition(written: &str, hosts: &[String], cluster: &ImportedCluster) -> Option<String> {
    let candidates = cluster
        .partitions
        .iter()
        .filter(|(name, nodes)| name.starts_with(written) && hosts.iter().all(|host| nodes.contains(host)));
    let names = Vec::from_iter(candidates.map(|(name, _)| name));
    names.iter().find(|name| **name == written || names.len() == 1).map(|name| (*name).clone())
}
