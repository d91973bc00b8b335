//! Keeps the bound pods of a job that could never have all of its pods bound. The simulation would reject such a job,
//! and the GPUs that its pods hold would seem free.

use std::collections::BTreeSet;

use super::cluster::ImportedCluster;
use super::snapshot::warn_about_jobs;
use crate::base::warning::WarningCode;
use crate::model::StudyAdditions;
use crate::scenario::Scenario;
use crate::study::Simulation;

/// Returns the ids of the jobs that a scenario rejects, or `None` if it is not valid.
fn rejected(scenario: &str) -> Option<BTreeSet<String>> {
    let simulation = Simulation::new(&Scenario::from_toml(scenario).ok()?).ok()?;
    let model = simulation.prepare(StudyAdditions::default()).ok()?.model;
    let jobs = model.workload.jobs.iter().filter(|job| model.rejection(job).is_some());
    Some(jobs.map(|job| model.workload.id(job).to_owned()).collect())
}

/// Cuts each half-started job that the cluster's `scenario` rejects down to its bound pods. Returns whether there was one.
pub(super) fn cut_rejected(scenario: &str, cluster: &mut ImportedCluster) -> bool {
    cluster.bound_pods.retain(|_, parts| {
        parts.iter().flat_map(|part| &part.hosts).all(|host| cluster.nodes.contains_key(host))
    });
    let Some(jobs) = cluster.jobs.as_mut().filter(|_| !cluster.bound_pods.is_empty()) else { return false };
    // The faults of a scenario are reported when the finished one is checked.
    let rejected = rejected(scenario).unwrap_or_default();
    let doomed = jobs.iter().filter(|job| rejected.contains(&job.id)).map(|job| job.whole_id());
    let doomed = doomed.filter(|id| cluster.bound_pods.contains_key(*id));
    let doomed = BTreeSet::from_iter(doomed.map(str::to_owned));
    for job in std::mem::take(jobs) {
        if doomed.contains(job.whole_id()) {
            jobs.extend(cluster.bound_pods.remove(job.whole_id()).unwrap_or_default());
        } else {
            jobs.push(job);
        }
    }
    let doomed = Vec::from_iter(doomed);
    let reason = "with some pods bound and others that could never fit; each runs with only those that are bound, \
        and holds no quota for the others";
    warn_about_jobs(WarningCode::RunningJobsChanged, reason, &doomed, cluster);
    !doomed.is_empty()
}
