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
