//! `capacity`, `failover`, `explain` and failures under Kubernetes.

use serde_json::json;

use super::*;

/// Two flavors of two nodes each. The queue has 8 GPUs of `x` and 16 of `y`.
fn folder(of_flavors: &str, keys: &[&str]) -> Folder {
    let flavors = ["x", "y"]
        .map(|name| format!("kueue.flavors.{name} = {{ nodeLabels.pool = '{name}', {of_flavors} }}\n"))
        .concat();
    let a = queue(
        "a",
        "quotas = { x.gpu.nominalQuota = 8, y.gpu.nominalQuota = 16 }, withinClusterQueue = 'LowerPriority'",
    );
    let topology = "kueue.topologies.t.levels = ['node']\n";
    Folder::new().with("s.toml", pools(&[("x", 2), ("y", 2)]) + topology + &flavors + &a + &jobs(keys))
}

#[test]
fn capacity_counts_each_flavor_up_to_its_quota_and_its_nodes() {
    let folder = folder("", &["tenant = 'a'", "on = 'y1'"]);
    let empty = folder.json("capacity s.toml --gpus 8 --tenant a");
    assert_eq!((&empty["funnel"]["usable"], &empty["admission"]["flavors"]), (&json!(24.0), &json!(["x"])));
    let later = folder.json("capacity s.toml --at 50 --gpus 8 --tenant a");
    assert_eq!(
        (&later["funnel"]["usable"], &later["admission"]["flavors"], &later["hosts"]),
        (&json!(8.0), &json!(["y"]), &json!("y2"))
    );
}

#[test]
fn capacity_says_why_a_request_is_not_admitted_or_whom_it_preempts() {
    let folder = folder("", &["tenant = 'a', on = 'x1'"]);
    let ask = |flags: &str| folder.output(&format!("capacity s.toml --at 50 --tenant a {flags}"));
    assert_has(
        &ask("--gpus 8 --needs pool=x"),
        &["would not admit it", "asks for 8 of gpu", "has 0 of gpu left", "\"y\" does not suit", "(quota)"],
    );
    assert_has(&ask("--gpus 16 --needs pool=x"), &["can never have more than 8 of gpu"]);
    assert_has(
        &ask("--gpus 8 --on x1 --priority 1"),
        &["would admit it in the flavor \"x\"", "preempt 1 job (j1), and go to x1"],
    );
}

#[test]
fn a_job_restarts_in_another_flavor_only_if_kueue_chooses_its_nodes() {
    let sustained = |of_flavors, keys: &[&str]| {
        let case =
            folder(of_flavors, keys).json("failover s.toml --at 50 --lose x --hold 10")["cases"][0].clone();
        assert_eq!(
            case["jobs"][0]["hosts"].is_null(),
            case["jobs"][0]["hold"]["resumed_after"].is_null(),
            "{case}"
        );
        case["sustained"].as_f64().unwrap()
    };
    assert_eq!(sustained("", &["tenant = 'a'"]), 0.0);
    assert_eq!(sustained("topologyName = 't'", &["tenant = 'a'"]), 8.0);
    assert_eq!(
        sustained(
            "topologyName = 't'",
            &["tenant = 'a'", "tenant = 'a', gpus = 6", "tenant = 'a', gpus = 3"]
        ),
        0.0
    );
}

#[test]
fn a_workload_fails_over_whole_and_its_group_in_one_domain() {
    let [leader, worker] = ["gpus = 4, running_on = 'n1'", "running_on = 'n2'"]
        .map(|keys| format!("{keys}, submit = 0, part_of = 'w', podset_group = 'g', within = 'rack'"));
    let folder = Folder::new()
        .with("s.toml", pools(&[("n", 4)]) + "network.rack.size = 2\n" + &jobs(&[&leader, &worker]));
    let outcome = |lost: &str| {
        ["displaced", "sustained"]
            .map(|key| folder.json(&format!("failover s.toml --at 0 --lose {lost}"))["cases"][0][key].clone())
    };
    assert_eq!(outcome("n1"), [12.0, 12.0]);
    assert_eq!(outcome("n1,n3"), [12.0, 0.0]);
}

#[test]
fn a_job_that_loses_its_node_keeps_its_quota_and_takes_its_workload_down() {
    let outage = "events.down = { kind = 'outage', target = 'n1', at = 50, for = 20 }\n";
    let parts = ["gpus = 4, on = 'n1'", "gpus = 4, on = 'n2'"]
        .map(|keys| format!("{keys}, tenant = 'a', submit = 0, part_of = 'w'"));
    let run =
        record(&site(&[outage, &member("a", 8, "")], &[&parts[0], &parts[1], "tenant = 'a', gpus = 1"]));
    assert_eq!(Vec::from_iter(run.jobs().map(|job| job.end().unwrap())), [170.0, 170.0, 270.0]);
}

#[test]
fn explain_gives_the_quota_that_was_left() {
    let folder = Folder::new().with("s.toml", site(&[&member("a", 12, "")], &["tenant = 'a'"; 2]));
    let wait = &folder.json("explain s.toml --job j2")["waits"][0];
    assert_eq!(
        (&wait["reason"], &wait["funnel"]["usable"], &wait["would_fit"]),
        (&json!("quota"), &json!(0.0), &json!(4.0))
    );
}

#[test]
fn the_recorded_scheduler_puts_each_pod_where_it_was() {
    let keys = "tenant = 'a', gpus = 6, gpus_per_task = 2, recorded_wait = 30, recorded_runs = '30@n3,n7,n7'";
    let run = record(&site(&[&member("a", 0, "")], &[keys]).replace("'kubernetes'", "'recorded'"));
    assert_eq!((job(&run, "j1").start(), hosts(job(&run, "j1"))), (Some(31.0), "n3:2 n7:4".to_owned()));
}

#[test]
fn another_scheduler_warns_that_it_ignores_kueues_quotas() {
    let run = record(&site(&[&member("a", 8, "")], &["tenant = 'a'"]).replace("'kubernetes'", "'builtin'"));
    assert_has(&warnings(&run), &["does not heed the quotas of [kueue]"]);
}

const AWARE: &str = "topologyName = 't'";

#[test]
fn failover_counts_what_other_flavors_allow_and_moves_the_largest_first() {
    let on = |keys: &str| format!("tenant = 'a', submit = 0, {keys}");
    let (small, large) = (on("gpus = 1, running_on = 'y1'"), on("running_on = 'y2'"));
    let case = folder(AWARE, &[&small, &large]).json("failover s.toml --at 50 --lose y")["cases"][0].clone();
    // Each fits in the 8 GPUs of quota that `x` has, and both do not.
    assert_eq!([&case["alone"], &case["sustained"]], [9.0, 8.0]);
    assert_eq!(case["jobs"][0]["reason"], "quota");
    let parts = ["gpus = 2, running_on = 'x1'", "gpus = 4, running_on = 'x2'"]
        .map(|keys| on(&format!("{keys}, part_of = 'w'")));
    let case =
        folder(AWARE, &[&parts[0], &parts[1]]).json("failover s.toml --at 50 --lose x --hold 10")["cases"][0]
            .clone();
    assert_eq!([&case["sustained"], &case["bound"], &case["hold"]["resumed"]], [6.0; 3]);
}

#[test]
fn failover_with_preemption_takes_the_quota_of_lower_jobs() {
    let keys = ["running_on = 'y1', priority = 1", "running_on = 'x1'"]
        .map(|keys| format!("tenant = 'a', submit = 0, {keys}"));
    let folder = folder(AWARE, &[&keys[0], &keys[1]]);
    let case = |flags: &str| {
        folder.json(&format!("failover s.toml --at 50 --lose y --min-priority 1 {flags}"))["cases"][0].clone()
    };
    assert_eq!([&case("")["sustained"], &case("")["bound"]], [0.0; 2]);
    // x2 is free, so the lower job goes for its quota alone.
    assert_eq!([&case("--preempt")["sustained"], &case("--preempt")["evicted"]], [8.0; 2]);
}

#[test]
fn capacity_names_the_job_that_holds_up_admission() {
    let obstacle = |scenario: &str, flags: &str| {
        let answer = Folder::new()
            .with("s.toml", scenario)
            .json(&format!("capacity s.toml --gpus 1 --tenant a {flags}"));
        answer["admission"]["obstacle"].as_str().unwrap_or("none").to_owned()
    };
    let strict = site(
        &[&member("a", 12, "queueingStrategy = 'StrictFIFO'")],
        &["tenant = 'a', submit = 0, running_on = 'n1'", "tenant = 'a', submit = 1"],
    );
    for moment in ["--at 0", "--at 50"] {
        assert_has(&obstacle(&strict, moment), &["StrictFIFO", "j2"]);
    }
    assert_eq!(obstacle(&strict, "--at 50 --priority 1"), "none");
    let blocked = site(
        &[&member("a", 999, ""), "kueue.waitForPodsReady.blockAdmission = true\n"],
        &["tenant = 'a', on = 'n1'", "tenant = 'a', on = 'n1'"],
    );
    assert_has(&obstacle(&blocked, "--at 50"), &["blockAdmission", "j2"]);
}

#[test]
fn a_misspelt_queue_and_parts_in_two_queues_do_not_pass_in_silence() {
    let folder = folder("", &["tenant = 'a', part_of = 'w'", "tenant = 'a', part_of = 'w', submit = 1"]);
    let typo = folder.json("run s.toml --set kueue.queues.aa.quotas.x.gpu.nominalQuota=4");
    assert_has(&typo["warnings"].to_string(), &["adds the ClusterQueue", "aa"]);
    assert_has(&folder.refusal("run s.toml --set jobs.j2.tenant=b"), &["j1", "j2", "differ in their tenant"]);
}

#[test]
fn a_report_does_not_blame_a_small_limit_for_all_waits_for_quota() {
    let queues = [member("a", 8, ""), queue("held", "stopPolicy = 'Hold', quotas.any.gpu.nominalQuota = 8")];
    let keys = ["tenant = 'a'", "tenant = 'a'", "tenant = 'held', cancel_after = 1"];
    let folder = Folder::new().with("s.toml", site(&[&queues[0], &queues[1]], &keys));
    folder.output("run s.toml --out out");
    assert_has(&folder.read("out/report.html"), &["The main reason was “quota or limit”"]);
}
