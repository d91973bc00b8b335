//! `rackwise forecast` on Kueue's objects. The snapshot is taken 600 minutes after ten o'clock.

use super::*;

const NOW: u32 = 600;

/// A Workload that takes all 32 GPUs.
fn queued(name: &str, submit: u32) -> Value {
    created(workload(name, json!([pod_set("main", 4, 8)])), submit)
}

fn running(name: &str, submit: u32, start: u32) -> Value {
    admitted(queued(name, submit), start, json!([{ "flavors": { "nvidia.com/gpu": "f" } }]))
}

fn finished(name: &str, [submit, start, end]: [u32; 3]) -> Value {
    let conditions = [condition("Admitted", start), condition("Finished", end)];
    with(running(name, submit, start), json!({ "status": { "conditions": conditions } }))
}

/// A cluster in whose history every Workload ran for 20 minutes.
fn site(present: &[Value]) -> Folder {
    let past = (0..19).map(|it| finished(&format!("past{it}"), [30 * it, 30 * it, 30 * it + 20]));
    Folder::new()
        .with("site/cluster.json", list(&kueue(false)))
        .with("site/finished.json", list(&Vec::from_iter(past)))
        .with("site/present.json", list(present))
        .with("site/taken.txt", format!("rackwise snapshot taken at {}\n", date(NOW)))
}

fn present() -> Vec<Value> {
    let inactive = with_spec(queued("off", 590), json!({ "active": false }));
    vec![running("a", 590, 595), queued("c", 598), queued("b", 597), inactive]
}

/// Each job's id, likely wait in minutes, and what it waits for.
fn waits(forecast: &Value) -> Vec<String> {
    let describe = |job: &Value| {
        let minutes = job["wait"]["median"].as_f64().map(|seconds| (seconds / 60.0).round());
        let cause = job["waits_for"].as_str().or(job["obstacle"].as_str()).unwrap_or("-");
        format!("{} {} {cause}", job["id"].as_str().unwrap(), minutes.unwrap_or(-1.0))
    };
    forecast["jobs"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn workloads_start_in_their_order_as_those_before_them_end() {
    let forecast = site(&present()).json("forecast site --runs 19");
    assert_eq!(waits(&forecast), ["ns/b 15 quota", "ns/c 35 quota", "ns/off -1 marked inactive"]);
    assert_eq!(forecast["jobs"][0]["start"]["median"], "2026-03-02T20:15:00+00:00");
}

#[test]
fn a_manifest_waits_behind_the_queue_unless_it_is_too_large_for_the_quota() {
    let manifest =
        |pods| workload("mine", json!([pod_set("head", 1, 4), pod_set("work", pods, 8)])).to_string();
    let folder = site(&present()).with("small.json", manifest(3)).with("large.json", manifest(4));
    let small = folder.json("forecast site --runs 19 --manifest small.json");
    assert_eq!((waits(&small), &small["jobs"][0]["gpus"]), (vec!["new 55 quota".to_owned()], &json!(28.0)));
    assert_eq!(folder.json("forecast site --runs 19 --manifest large.json")["jobs"][0]["status"], "never");
}

#[test]
fn objects_that_start_or_end_after_the_snapshot_change_nothing() {
    let mut later = present();
    later[..3].clone_from_slice(&[
        finished("a", [590, 595, 700]),
        finished("c", [598, 702, 703]),
        finished("b", [597, 700, 702]),
    ]);
    later.push(finished("d", [610, 703, 790]));
    let command = "forecast site --runs 19 --json";
    assert_eq!(site(&later).output(command), site(&present()).output(command));
}

#[test]
fn the_pod_of_a_deployment_does_not_end_as_jobs_do() {
    let forecast = |owner| {
        let status = json!({ "phase": "Running", "conditions": [condition("PodScheduled", 595)] });
        let first = with(created(owned(pod("first", "n1", 8), owner, "x"), 595), json!({ "status": status }));
        let second = with_spec(
            created(pod("second", "", 8), 596),
            json!({ "nodeSelector": { "kubernetes.io/hostname": "host1" } }),
        );
        site(&[first, second]).json("forecast site --runs 19 --horizon 1d")["jobs"][0]["status"].clone()
    };
    assert_eq!([forecast("Job"), forecast("ReplicaSet")], ["starts", "after_horizon"]);
}

#[test]
fn a_workload_waits_out_its_backoff_and_goes_by_its_job_s_name() {
    let status =
        json!({ "conditions": [condition("Evicted", 590)], "requeueState": { "requeueAt": date(NOW + 45) } });
    let evicted = with(queued("job-train-ab12c", 580), json!({ "status": status }));
    let forecast = site(&[evicted]).json("forecast site --runs 49 --job train");
    // Arrivals keep the GPUs busy for 20 minutes in 30, so in a third of the runs it starts as its backoff ends.
    assert_near(forecast["jobs"][0]["wait"]["low"].as_f64().unwrap(), 45.0 * 60.0, 0.01);
}

#[test]
fn a_pod_without_gpus_does_not_make_admitted_workloads_wait() {
    let status = json!({ "phase": "Running", "conditions": [condition("PodScheduled", 595)] });
    let mut objects = present();
    objects.push(with(created(pod("helper", "n1", 0), 595), json!({ "status": status })));
    assert_eq!(waits(&site(&objects).json("forecast site --runs 9"))[0], "ns/b 15 quota");
}
