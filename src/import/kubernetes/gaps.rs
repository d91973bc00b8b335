//! Names in `[not_simulated]` what bears on the cluster as a whole: objects that limit jobs, and configurations that no
//! file gives.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::facts::Facts;
use super::kube_scheduler::DEFAULT_PROFILE;
use super::nodes::{Nodes, UNSCHEDULABLE};
use super::objects::Catalog;
use super::resources::is_gpu;
use super::selection::has_gpus;
use super::selectors::Taint;
use super::submission::Submission;
use super::unsimulated::{effect, note};
use crate::import::documents::{entries, name};
use crate::import::not_simulated::NotSimulated;

pub(super) fn name_all(
    catalog: &Catalog,
    jobs: &[Submission],
    nodes: &Nodes,
    facts: &Facts,
    omissions: &mut NotSimulated,
) {
    let with_gpus = || jobs.iter().filter(|job| has_gpus(job, &facts.defaults));
    let is_needed = catalog.has("PodDisruptionBudget") || catalog.has("ResourceQuota");
    let namespaces =
        if is_needed { BTreeSet::from_iter(with_gpus().map(|job| &*job.namespace)) } else { BTreeSet::new() };
    for budget in
        catalog.with_kind("PodDisruptionBudget").filter(|it| namespaces.contains(it.namespace().as_str()))
    {
        note(omissions, &budget.kind, &budget.namespace());
    }
    for quota in catalog.with_kind("ResourceQuota") {
        let binds = |key: &str| {
            let resource = key.trim_start_matches("requests.").trim_start_matches("limits.");
            is_gpu(resource)
                || (["cpu", "memory", "pods"].contains(&resource)
                    && namespaces.contains(quota.namespace().as_str()))
        };
        if entries(&quota.spec()["hard"]).any(|(key, _)| binds(key)) {
            note(omissions, &quota.kind, &quota.namespace());
        }
    }
    if catalog.has_autoscaler || catalog.has("NodePool") || catalog.has("ClusterAutoscaler") {
        note(omissions, "Autoscaler", "");
    }
    if !catalog.incomplete.is_empty() {
        let (name, lists) = ("Incomplete lists", catalog.incomplete.iter().join(", "));
        omissions.add(name, &format!("{} It concerns {lists}.", effect(name)));
    }
    if catalog.has("DeviceTaintRule") {
        note(omissions, "Device taints", "");
    }
    if nodes.has_cordoned_gpus() {
        let cordon = Taint::no_schedule(UNSCHEDULABLE, "");
        for job in with_gpus()
            .filter(|job| job.pods.iter().any(|pods| cordon.is_tolerated(&pods.template.rules.tolerations)))
        {
            note(omissions, "Tolerations of cordoned nodes", &job.namespace);
        }
    }
    name_missing_configurations(catalog, jobs, facts, omissions);
}

fn name_missing_configurations(
    catalog: &Catalog,
    jobs: &[Submission],
    facts: &Facts,
    omissions: &mut NotSimulated,
) {
    let is_placed_by_kueue =
        !facts.flavors.is_empty() && facts.flavors.values().all(|flavor| flavor.levels.is_some());
    let has_choice = facts.nodes.values().filter(|node| !node.offer.is_empty()).nth(1).is_some();
    if !facts.profiles.contains_key(DEFAULT_PROFILE)
        && has_choice
        && !is_placed_by_kueue
        && facts.other_queues.is_empty()
    {
        note(omissions, "KubeSchedulerConfiguration", "");
    }
    // Fair sharing matters where queues share a cohort, and waitForPodsReady where admitted pods may find no nodes.
    let cohorts = catalog
        .with_kind("ClusterQueue")
        .filter_map(|it| name(&it.spec()["cohortName"]).or(name(&it.spec()["cohort"])));
    let shares = !cohorts.clone().all_unique() || (catalog.has("Cohort") && cohorts.count() > 1);
    let may_wait_for_nodes = !is_placed_by_kueue && jobs.iter().any(|job| job.queueing.is_kueue());
    if !facts.queues.is_empty() && !catalog.has("Configuration") && (shares || may_wait_for_nodes) {
        note(omissions, "Kueue's Configuration", "");
    }
}
