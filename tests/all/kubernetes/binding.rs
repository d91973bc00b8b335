//! How kube-scheduler binds pods, alone and behind Kueue.

use rackwise::Reason;

use super::*;

const THREE_PODS: &str = "gpus = 24, gpus_per_task = 8";

#[test]
fn selectors_and_taints_keep_a_pod_off_nodes() {
    let cluster = pools(&[("x", 1), ("y", 1)])
        .replace("labels.pool = 'x'", "labels.pool = 'x', taints = ['team=a:NoSchedule']");
    let keys = [
        "gpus = 1",
        "gpus = 1, tolerations = 'team=b'",
        "gpus = 1, tolerations = 'team', affinity = 'pool=z;metadata.name in (x1)'",
    ];
    assert_eq!(places(&(cluster.clone() + &jobs(&keys))), ["y1:1", "y1:1", "x1:1"]);
    assert_has(
        &warnings(&record(&(cluster + &jobs(&["needs = 'pool=x'"])))),
        &["has a taint that it does not tolerate"],
    );
}

#[test]
fn each_profile_scores_by_its_own_strategy() {
    let profiles = "kube_scheduler.profiles.pack.scoringStrategy = 'MostAllocated'
        kube_scheduler.profiles.half = { scoringStrategy = 'RequestedToCapacityRatio', resources.gpu = 1, shape = [
            { utilization = 0, score = 0 }, { utilization = 50, score = 10 }, { utilization = 100, score = 0 }] }\n";
    let place = |name: &str| {
        let last = format!("gpus = 1, cpus = 8, memory = '64GiB', scheduler_name = '{name}'");
        let keys = [
            "gpus = 6, cpus = 48, memory = '384GiB', on = 'n1'",
            "gpus = 3, cpus = 24, memory = '192GiB', on = 'n2'",
            &last,
        ];
        places(&(pools(&[("n", 3)]) + profiles + &jobs(&keys))).remove(2)
    };
    assert_eq!(["pack", "half", "default-scheduler"].map(place), ["n1:1", "n2:1", "n3:1"]);
}

#[test]
fn a_preferred_affinity_outweighs_the_resources_and_a_soft_taint_outweighs_both() {
    let keys = jobs(&[
        "gpus = 4, cpus = 32, memory = '256GiB', on = 'x1'",
        "gpus = 1, cpus = 1, preferred_affinity = '1:pool=x'",
    ]);
    let cluster = pools(&[("x", 1), ("y", 1)]);
    assert_eq!(places(&(cluster.clone() + &keys))[1], "x1:1");
    assert_eq!(
        places(
            &(cluster.replace("labels.pool = 'x'", "labels.pool = 'x', taints = ['old:PreferNoSchedule']")
                + &keys)
        )[1],
        "y1:1"
    );
}

#[test]
fn the_pods_of_a_job_that_nothing_gangs_hold_their_gpus_idle() {
    let scenario = |keys: &str| {
        pools(&[("n", 3)]) + &jobs(&["duration = 3601", &format!("{THREE_PODS}, {keys}"), "gpus = 1"])
    };
    let run = record(&scenario(""));
    assert_eq!(Vec::from_iter(run.jobs().map(|job| job.start().unwrap())), [1.0, 3602.0, 3702.0]);
    assert_eq!(run.summary().gpu_hours.overhead.half_started, 16.0);
    let run = record(&scenario("gang = true"));
    assert_eq!((job(&run, "j3").start(), run.summary().gpu_hours.overhead.half_started), (Some(3.0), 0.0));
}

/// Each of two jobs has two of the three nodes that it needs.
fn deadlock(settings: &str) -> String {
    let keys = ["'n[1-2]'", "'n[3-4]'"]
        .map(|hosts| format!("{THREE_PODS}, tenant = 'a', submit = 0, bound_on = {hosts}"));
    pools(&[("n", 4)])
        + "kueue.flavors.any = {}\n"
        + &member("a", 48, "")
        + settings
        + &jobs(&[&keys[0], &keys[1]])
}

#[test]
fn half_started_jobs_block_each_other_until_their_pods_time_out() {
    assert_eq!(starts(&deadlock("kueue.waitForPodsReady.enable = false\n")), [NEVER, NEVER]);
    // The first loses its nodes to the second, is admitted again after a minute, and gets them when that ends.
    let run = record(&deadlock(""));
    assert_eq!([job(&run, "j1").start(), job(&run, "j2").start()], [Some(1900.0), Some(1800.0)]);
    assert_eq!(run.summary().wait.by_limit["waitForPodsReady"], 60.0);
    assert_has(&warnings(&run), &["until waitForPodsReady timed out"]);
    assert_eq!(
        record(&deadlock("kueue.waitForPodsReady.backoffLimitCount = 0\n")).summary().jobs.cancelled,
        1
    );
}

#[test]
fn quota_admits_a_job_that_no_node_has_room_for() {
    let halves = [
        "gpus = 4, on = 'n1', tenant = 'a'",
        "gpus = 4, on = 'n2', tenant = 'a'",
        "tenant = 'a'",
        "gpus = 1, tenant = 'a'",
    ];
    let scenario = |gpus, settings| {
        pools(&[("n", 2)]) + "kueue.flavors.any = {}\n" + &member("a", gpus, "") + settings + &jobs(&halves)
    };
    let run = record(&scenario(16, ""));
    assert_eq!(
        (job(&run, "j3").wait_for(Reason::Topology), job(&run, "j4").wait_for(Reason::Quota)),
        (98.0, 97.0)
    );
    assert_eq!(starts(&scenario(32, ""))[3], 4.0);
    assert_eq!(starts(&scenario(32, "kueue.waitForPodsReady.blockAdmission = true\n"))[3], 101.0);
}

#[test]
fn a_pod_preempts_where_the_victims_are_least_important_and_then_fewest() {
    let victims = |keys: &[&str]| evicted(&(pools(&[("n", 2)]) + &jobs(&[keys, &["priority = 9"]].concat())));
    assert_eq!(victims(&["on = 'n1'", "gpus = 4, on = 'n2'", "gpus = 4, on = 'n2'"]), ["j1"]);
    assert_eq!(
        victims(&["on = 'n1', priority = 1", "gpus = 4, on = 'n2'", "gpus = 4, on = 'n2'"]),
        ["j2", "j3"]
    );
    assert_eq!(victims(&["on = 'n1'", "on = 'n2'"]), ["j2"]);
    assert!(evicted(&(pools(&[("n", 1)]) + &jobs(&["", "priority = 9, preempts = false"]))).is_empty());
}

#[test]
fn a_gang_preempts_only_if_all_its_pods_then_fit() {
    let scenario = |second: &str| {
        pools(&[("n", 2)]) + &jobs(&["", second, "gpus = 16, gpus_per_task = 8, gang = true, priority = 5"])
    };
    assert_eq!(evicted(&scenario("")), ["j1", "j2"]);
    assert!(evicted(&scenario("priority = 9, duration = 99")).is_empty());
}

#[test]
fn kueues_priority_is_not_the_pods_own() {
    let victims = |keys| {
        evicted(
            &(pools(&[("n", 1)])
                + "kueue.flavors.any = {}\n"
                + &member("a", 16, "")
                + &jobs(&["tenant = 'a'", keys])),
        )
    };
    assert!(victims("tenant = 'a', priority = 9").is_empty());
    assert_eq!(victims("tenant = 'a', pod_priority = 9"), ["j1"]);
}

#[test]
fn a_named_policy_chooses_the_nodes_in_place_of_the_scores() {
    let scenario = pools(&[("n", 3)]) + &jobs(&["gpus = 1, cpus = 8"; 2]);
    assert_eq!(places(&("scheduler.placement = 'pack'\n".to_owned() + &scenario)), ["n1:1", "n1:1"]);
    assert_ne!(places(&scenario)[0], places(&scenario)[1]);
}

#[test]
fn power_admission_holds_under_kubernetes() {
    let limit =
        "scheduler.power = 'admit'\npower.hall.limit = '14kW'\ngpus.H100 = { tdp = '1kW', idle = '0W' }\n";
    let cluster = pools(&[("n", 2)]).replace("count", "base_power = '0W', count");
    let run = record(&(cluster + limit + &jobs(&["", ""])));
    assert_eq!(job(&run, "j2").wait_for(Reason::Power), 99.0);
}

#[test]
fn a_trace_has_the_columns_of_kubernetes_only_in_a_scenario_of_kubernetes() {
    let folder = Folder::new()
        .with("t.csv", "id,submit,gpus,duration,affinity\nj,0,1,10,pool=b\n")
        .with("other.csv", "id,submit,gpus,duration,affinity,flavor,tas\nj,0,1,10,high (x),m1.large,x\n")
        .with("kube.toml", pools(&[("a", 1), ("b", 1)]))
        .with("plain.toml", nodes(1, 8));
    folder.output("run kube.toml --trace t.csv --out kube");
    assert_eq!(folder.rows("kube/jobs.csv")[0]["hosts"], "b1");
    let plain = folder.json("run plain.toml --trace other.csv");
    assert_eq!(plain["jobs"]["finished"], 1);
    assert_has(&plain["warnings"].to_string(), &["were not read", "flavor"]);
}

#[test]
fn a_job_whose_pods_find_no_nodes_times_out_again_and_again() {
    let settings = "kueue.waitForPodsReady = { timeout = '5m', backoffBaseSeconds = 3600 }\n";
    let scenario = pools(&[("n", 2)])
        + "kueue.flavors.any = {}\n"
        + settings
        + &member("a", 99, "")
        + &jobs(&["tenant = 'a', duration = '65d'", "tenant = 'a', gpus = 16"]);
    // One pod holds 8 GPUs for 5 minutes of every 65.
    assert_near(record(&scenario).summary().gpu_hours.overhead.half_started, 8.0 * 24.0 * 5.0, 0.001);
}

#[test]
fn a_half_started_job_waits_on_where_its_last_pods_would_not_suit_larger_nodes() {
    let scenario = "scheduler.kind = 'kubernetes'
        nodes.n = { count = 6, gpu = 'H100', gpus = 4 }
        nodes.m = { count = 3, gpu = 'A100', gpus = 8 }
        jobs.a = { gpus = 4, on = 'n1', duration = 100 }
        jobs.b = { gpus = 4, on = 'n2', duration = 200 }
        jobs.c = { gpus = 4, on = 'n3', duration = 300 }
        jobs.d = { gpus = 24, on = 'm', duration = 900 }
        jobs.x = { gpus = 24, submit = 10, duration = 100 }";
    assert_eq!(starts(scenario)[4], 300.0);
}
