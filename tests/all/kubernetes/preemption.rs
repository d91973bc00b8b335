//! Whom Kueue preempts.

use super::*;

const RECLAIM: &str = "reclaimWithinCohort = 'Any'";

#[test]
fn within_a_queue_the_lowest_priority_goes_and_then_the_latest_admitted() {
    let keys = ["tenant = 'a'", "tenant = 'a'", "tenant = 'a', priority = 1", "tenant = 'a', priority = 2"];
    assert_eq!(evicted(&site(&[&member("a", 24, "withinClusterQueue = 'LowerPriority'")], &keys)), ["j2"]);
    assert!(evicted(&site(&[&member("a", 24, "")], &keys)).is_empty());
}

#[test]
fn a_victim_that_is_not_needed_after_all_is_spared() {
    let keys = ["tenant = 'a', priority = 1", "tenant = 'a', gpus = 2", "tenant = 'a', priority = 2"];
    assert_eq!(evicted(&site(&[&member("a", 10, "withinClusterQueue = 'LowerPriority'")], &keys)), ["j1"]);
}

#[test]
fn an_older_job_of_equal_priority_preempts_newer_ones_if_the_policy_says_so() {
    let keys =
        ["tenant = 'a', priority = 1", "tenant = 'a', gpus = 12", "tenant = 'a', gpus = 4, duration = 900"];
    assert_eq!(
        evicted(&site(&[&member("a", 12, "withinClusterQueue = 'LowerOrNewerEqualPriority'")], &keys)),
        ["j3"]
    );
    assert!(evicted(&site(&[&member("a", 12, "withinClusterQueue = 'LowerPriority'")], &keys)).is_empty());
}

#[test]
fn a_queue_takes_its_quota_back_only_from_borrowers() {
    let keys = ["tenant = 'b', priority = 5", "tenant = 'b', priority = 5", "tenant = 'c'", "tenant = 'a'"];
    let scenario = |of_a| site(&[&member("a", 8, of_a), &member("b", 8, ""), &member("c", 8, "")], &keys);
    assert_eq!(evicted(&scenario(RECLAIM)), ["j2"]);
    assert!(evicted(&scenario("reclaimWithinCohort = 'LowerPriority'")).is_empty());
}

#[test]
fn a_job_preempts_in_order_to_borrow_only_up_to_the_threshold() {
    let keys = ["tenant = 'b', priority = 5", "tenant = 'a', priority = 9"];
    let victims = |of_a: &str| {
        evicted(&site(
            &[&member("a", 0, &format!("{RECLAIM}, {of_a}")), &member("b", 0, ""), &member("pool", 8, "")],
            &keys,
        ))
    };
    assert!(victims("").is_empty());
    assert_eq!(victims("borrowWithinCohort = 'LowerPriority', maxPriorityThreshold = 5"), ["j1"]);
    assert!(victims("borrowWithinCohort = 'LowerPriority', maxPriorityThreshold = 4").is_empty());
}

#[test]
fn a_queue_with_no_quota_reclaims_that_of_its_own_cohort_from_outsiders() {
    let cohort = "kueue.cohorts.inner = { parentName = 'all', quotas.any.gpu.nominalQuota = 8 }\n";
    let a = queue("a", &format!("cohortName = 'inner', quotas.any.gpu.nominalQuota = 0, {RECLAIM}"));
    assert_eq!(
        evicted(&site(&[cohort, &a, &member("b", 0, "")], &["tenant = 'b', priority = 9", "tenant = 'a'"])),
        ["j1"]
    );
}

#[test]
fn fair_sharing_preempts_until_the_weighted_shares_are_even() {
    let running_at_50 = |weight: u32| {
        let (a, b) = (member("a", 0, RECLAIM), member("b", 0, &format!("{RECLAIM}, weight = {weight}")));
        let keys = [["tenant = 'a'"; 4], ["tenant = 'b'"; 4]].concat();
        starts(&site(&["kueue.fairSharing = true\n", &a, &b, &member("pool", 32, "")], &keys))[4..]
            .iter()
            .filter(|&&start| start < 50.0)
            .count()
    };
    assert_eq!([1, 3].map(running_at_50), [2, 3]);
}

#[test]
fn only_the_strategy_of_the_initial_share_takes_a_queues_one_large_job() {
    let victims = |strategy: &str| {
        let settings = format!("kueue.fairSharing = true\nkueue.preemptionStrategies = ['{strategy}']\n");
        let queues = [member("a", 0, RECLAIM), member("b", 0, RECLAIM), member("pool", 16, "")].concat();
        evicted(&site(&[&settings, &queues], &["tenant = 'a', gpus = 16", "tenant = 'b'"]))
    };
    assert!(victims("LessThanOrEqualToFinalShare").is_empty());
    assert_eq!(victims("LessThanInitialShare"), ["j1"]);
}

#[test]
fn all_jobs_of_a_workload_are_preempted_together() {
    let part = "tenant = 'a', part_of = 'w', submit = 1";
    let keys = [part, part, "tenant = 'a', priority = 1, gpus = 1"];
    assert_eq!(
        evicted(&site(&[&member("a", 16, "withinClusterQueue = 'LowerPriority'")], &keys)),
        ["j1", "j2"]
    );
}

#[test]
fn a_job_of_the_same_age_is_not_newer() {
    let a = member("a", 8, "withinClusterQueue = 'LowerOrNewerEqualPriority'");
    let keys = ["tenant = 'a', submit = 0", "tenant = 'a', submit = 0, running_on = 'n1'"];
    assert_eq!(starts(&site(&[&a], &keys)), [100.0, 0.0]);
}

#[test]
fn a_head_that_awaits_its_victims_and_loses_its_flavor_does_not_hold_them_up() {
    let flavors = ["x", "y"]
        .map(|name| format!("kueue.flavors.{name} = {{ nodeLabels.pool = '{name}', topologyName = 't' }}\n"));
    let quotas = |x, y| {
        format!("cohortName = 'all', quotas = {{ x.gpu.nominalQuota = {x}, y.gpu.nominalQuota = {y} }}")
    };
    let part = |tenant, priority, submit, gpus| {
        format!(
            "tenant = '{tenant}', priority = {priority}, submit = {submit}, gpus = {gpus}, part_of = 'w{submit}'"
        )
    };
    let parts = [
        ("a", 2, 1, 2),
        ("a", 2, 1, 4),
        ("b", 2, 2, 8),
        ("b", 2, 2, 8),
        ("b", 1, 3, 8),
        ("a", 3, 4, 8),
        ("a", 3, 4, 2),
        ("b", 1, 5, 2),
        ("z", 4, 50, 16),
    ]
    .map(|(tenant, priority, submit, gpus)| part(tenant, priority, submit, gpus));
    let scenario = pools(&[("x", 2), ("y", 2)])
        + "network.rack.size = 2\nkueue.topologies.t.levels = ['rack', 'node']\nkueue.fairSharing = true\n"
        + &flavors.concat()
        + &queue("a", &(quotas(0, 8) + ", withinClusterQueue = 'LowerPriority'"))
        + &queue("b", &quotas(16, 4))
        + &jobs(&parts.each_ref().map(String::as_str));
    assert_eq!(record(&scenario).summary().jobs.finished, 9);
}
