//! Which jobs Kueue admits, and in which flavors.

use rackwise::Reason;

use super::*;

const A: &str = "tenant = 'a'";
const B: &str = "tenant = 'b'";

#[test]
fn every_resource_has_a_quota_of_its_own() {
    let quotas = "quotas.any = { gpu.nominalQuota = 64, cpu.nominalQuota = 20, memory.nominalQuota = '100GiB', \
        pods.nominalQuota = 5, 'rdma/ib'.nominalQuota = 3 }";
    for keys in [
        "cpus = 11",
        "memory = '51GiB'",
        "gpus = 3, gpus_per_task = 1",
        "resources = 'rdma/ib=2'",
        "gpus = 40, gpus_per_task = 8",
    ] {
        let keys = format!("{A}, {keys}");
        let run = record(&site(&[&queue("a", quotas)], &[&keys, &keys]));
        assert_eq!(job(&run, "j2").wait_for(Reason::Quota), 99.0, "{keys}");
    }
    assert_eq!(starts(&site(&[&queue("a", quotas)], &["tenant = 'a', cpus = 10"; 2])), [1.0, 2.0]);
}

#[test]
fn borrowing_ends_at_either_queues_limit() {
    let started = |of_a: &str, of_b: &str| {
        let scenario = site(&[&member("a", 8, of_a), &member("b", 32, of_b)], &[A; 6]);
        starts(&scenario).into_iter().filter(|&start| start < 100.0).count()
    };
    assert_eq!(started("", ""), 5);
    assert_eq!(started("quotas.any.gpu.borrowingLimit = 16", ""), 3);
    assert_eq!(started("", "quotas.any.gpu.lendingLimit = 8"), 2);
}

#[test]
fn a_cohort_limits_what_its_members_borrow_from_the_rest_of_the_tree() {
    let scenario = |research: &str| {
        let cohorts = format!(
            "kueue.cohorts.research = {{ parentName = 'all', {research} }}\nkueue.cohorts.all.quotas.any.gpu.nominalQuota = 16\n"
        );
        let a = queue("a", "cohortName = 'research', quotas.any.gpu.nominalQuota = 8");
        site(&[&cohorts, &a, &member("b", 8, "")], &[A; 6])
    };
    let started = |research| starts(&scenario(research)).into_iter().filter(|&start| start < 100.0).count();
    assert_eq!(started(""), 4);
    assert_eq!(started("quotas.any.gpu = { nominalQuota = 0, borrowingLimit = 8 }"), 2);
}

#[test]
fn a_job_within_its_nominal_quota_goes_before_an_older_borrower_of_higher_priority() {
    let scenario = site(
        &[&member("a", 8, ""), &member("b", 8, "")],
        &["tenant = 'a', duration = 500", A, "tenant = 'a', priority = 9", B],
    );
    assert_eq!(starts(&scenario), [1.0, 2.0, 202.0, 102.0]);
}

#[test]
fn only_a_strict_queue_holds_small_jobs_behind_a_large_one() {
    let keys = ["tenant = 'a', gpus = 4", A, "tenant = 'a', gpus = 4"];
    assert_eq!(starts(&site(&[&member("a", 8, "")], &keys)), [1.0, 103.0, 3.0]);
    let run = record(&site(&[&member("a", 8, "queueingStrategy = 'StrictFIFO'")], &keys));
    assert_eq!(Vec::from_iter(run.jobs().map(|job| job.start().unwrap())), [1.0, 101.0, 201.0]);
    assert_eq!([Reason::Queue, Reason::Quota].map(|reason| job(&run, "j3").wait_for(reason)), [98.0, 100.0]);
}

#[test]
fn a_stopped_queue_admits_nothing_and_one_that_drains_evicts() {
    let keys = ["tenant = 'a', submit = 0, running_on = 'n1'", A];
    let held = record(&site(&[&member("a", 16, "stopPolicy = 'Hold'")], &keys));
    assert_eq!((job(&held, "j1").end(), job(&held, "j2").start()), (Some(100.0), None));
    assert_eq!(held.summary().wait.by_limit["stopPolicy"], 98.0);
    let drained = record(&site(&[&member("a", 16, "stopPolicy = 'HoldAndDrain'")], &keys));
    assert_eq!(job(&drained, "j1").end(), None);
}

#[test]
fn a_job_that_no_quota_could_hold_waits_for_ever_with_a_warning() {
    let run = record(&site(&[&member("a", 8, "")], &["tenant = 'a', gpus = 16", A]));
    assert_eq!(Vec::from_iter(run.jobs().map(|job| job.start())), [None, Some(2.0)]);
    assert_has(&warnings(&run), &["\"j1\", can never be admitted"]);
}

/// Queue a has 8 GPUs of `x` and then 8 of `y`, and b has 8 of `x` to lend.
fn two_flavors(of_a: &str, keys: &[&str]) -> String {
    let flavors = "kueue.flavors = { x.nodeLabels.pool = 'x', y.nodeLabels.pool = 'y' }\n";
    let a = queue(
        "a",
        &format!("cohortName = 'all', quotas = {{ x.gpu.nominalQuota = 8, y.gpu.nominalQuota = 8 }}, {of_a}"),
    );
    pools(&[("x", 4), ("y", 4)])
        + flavors
        + &a
        + &queue("b", "cohortName = 'all', quotas.x.gpu.nominalQuota = 8")
        + &jobs(keys)
}

fn flavors_of(scenario: &str) -> String {
    places(scenario).iter().map(|hosts| &hosts[..1]).collect()
}

#[test]
fn flavors_are_tried_in_order_as_flavor_fungibility_says() {
    assert_eq!(flavors_of(&two_flavors("", &[A; 3])), "xxy");
    assert_eq!(flavors_of(&two_flavors("whenCanBorrow = 'TryNextFlavor'", &[A; 3])), "xyx");
    assert_eq!(flavors_of(&two_flavors("flavorOrder = ['y']", &[A; 3])), "yxx");
    assert_eq!(
        flavors_of(&two_flavors(
            "",
            &["tenant = 'a', affinity = 'pool notin (x)'", "tenant = 'a', flavor = 'y'"]
        )),
        "yy"
    );
}

#[test]
fn a_job_preempts_in_its_first_flavor_only_if_it_may_stop_the_search_there() {
    let keys = [A, B, "tenant = 'a', priority = 1"];
    assert!(evicted(&two_flavors("withinClusterQueue = 'LowerPriority'", &keys)).is_empty());
    assert_eq!(
        evicted(&two_flavors(
            "withinClusterQueue = 'LowerPriority', whenCanPreempt = 'MayStopSearch'",
            &keys
        )),
        ["j1"]
    );
}

#[test]
fn a_flavor_needs_its_taints_tolerated_and_gives_its_own_tolerations() {
    let scenario = |flavor: &str, keys: &str| {
        let tainted =
            two_flavors("", &[keys]).replace("labels.pool = 'x'", "labels.pool = 'x', taints = ['spot']");
        flavors_of(
            &tainted
                .replace("x.nodeLabels.pool = 'x'", &format!("x = {{ nodeLabels.pool = 'x', {flavor} }}")),
        )
    };
    assert_eq!(scenario("nodeTaints = ['spot']", A), "y");
    assert_eq!(scenario("nodeTaints = ['spot']", "tenant = 'a', tolerations = 'spot'"), "x");
    assert_eq!(scenario("tolerations = 'spot'", A), "x");
}

#[test]
fn the_jobs_of_one_workload_are_admitted_together_or_not_at_all() {
    let parts =
        ["tenant = 'a', part_of = 'w', submit = 5, gpus = 1", "tenant = 'a', part_of = 'w', submit = 5"];
    assert_eq!(starts(&site(&[&member("a", 16, "")], &[A, parts[0], parts[1]])), [1.0, 101.0, 101.0]);
    let run = record(&site(
        &[&member("a", 16, "")],
        &[parts[0], "tenant = 'a', part_of = 'w', submit = 5, gpus = 9, nodes = 1"],
    ));
    assert_eq!(run.summary().jobs.rejected, 2);
}

#[test]
fn a_job_that_runs_at_time_0_is_charged_in_the_flavor_of_its_nodes() {
    let scenario = two_flavors(
        "",
        &["tenant = 'a', submit = 0, running_on = 'y3'", "tenant = 'a', needs = 'pool=y'", A],
    );
    assert_eq!(starts(&scenario), [0.0, 100.0, 3.0]);
    let admitted = two_flavors("", &["tenant = 'a', submit = 0, admitted_in = 'y'"]);
    assert_eq!(flavors_of(&admitted), "y");
}

#[test]
fn under_fair_sharing_freed_quota_goes_to_the_queue_with_the_lowest_share() {
    let scenario = |settings: &str, of_b: &str| {
        let long = ["tenant = 'a', duration = 900", "tenant = 'b', duration = 900"];
        site(
            &[settings, &member("a", 0, ""), &member("b", 0, of_b), &member("pool", 24, "")],
            &[long[0], long[1], A, A, B],
        )
    };
    assert_eq!(starts(&scenario("", "weight = 2"))[3..], [103.0, 203.0]);
    assert_eq!(starts(&scenario("kueue.fairSharing = true\n", "weight = 2"))[3..], [203.0, 103.0]);
}

#[test]
fn mistakes_in_kueues_tables_name_their_key() {
    let cases = [
        (queue("a", "quotas.h100.gpu.nominalQuota = 8"), "no flavor is called \"h100\""),
        (queue("a", "quotas.any.gpu.nominalQuota = -8"), "nominalQuota"),
        (queue("a", "quotas.any.'nvidia.com/gpu'.nominalQuota = 8"), "called gpu here"),
        (queue("a", "withinClusterQueue = 'Any'"), "LowerOrNewerEqualPriority"),
        (queue("a", "borrowWithinCohort = 'LowerPriority'"), "beside reclaimWithinCohort"),
        ("kueue.cohorts = { x.parentName = 'y', y.parentName = 'x' }\n".to_owned(), "cycle"),
        ("kueue.topologies.t.levels = ['rack']\n".to_owned(), "no network level is called \"rack\""),
        ("kube_scheduler.profiles.p.scoringStrategy = 'RequestedToCapacityRatio'\n".to_owned(), "shape"),
    ];
    for (settings, part) in cases {
        assert_has(
            &Folder::new().with("s.toml", site(&[&settings], &[A])).refusal("run s.toml"),
            &["s.toml:4", part],
        );
    }
}
