//! The history of finished Workloads, Jobs and Pods.

use std::io::Write;

use super::*;

/// A Workload of one pod, from its minutes of creation, admission and end.
fn finished(name: &str, gpus: u32, [submit, start, end]: [u32; 3]) -> Value {
    let workload =
        admitted(created(workload(name, json!([pod_set("main", 1, gpus)])), submit), start, json!([]));
    with(
        workload,
        json!({ "status": { "conditions": [condition("Admitted", start), condition("Finished", end)] } }),
    )
}

fn finished_pod(name: &str, host: &str, [submit, start, end]: [u32; 3]) -> Value {
    let containers = json!([{ "state": { "terminated": { "finishedAt": date(end) } } }]);
    let status = json!({ "phase": "Succeeded", "conditions": [condition("PodScheduled", start)], "containerStatuses": containers });
    with(created(pod(name, host, 8), submit), json!({ "status": status }))
}

/// Returns some columns of each row of the scenario's trace, with spaces between them.
fn rows(imported: &Imported, columns: &str) -> Vec<String> {
    let mut reader =
        csv::Reader::from_reader(imported.scenario["workload"]["inline"].as_str().unwrap().as_bytes());
    let rows = reader.deserialize::<std::collections::BTreeMap<String, String>>().map(Result::unwrap);
    let cell =
        |cell: Option<&String>| cell.filter(|cell| !cell.is_empty()).map_or("-".to_owned(), String::clone);
    rows.map(|row| Vec::from_iter(columns.split(' ').map(|column| cell(row.get(column)))).join(" ")).collect()
}

const TIMES: &str = "id duration recorded_wait recorded_runs state";

#[test]
fn finished_workloads_are_a_trace_that_can_be_replayed_resampled_and_sped_up() {
    let history =
        Vec::from_iter((0..6).map(|number| {
            finished(&format!("w{number}"), 8, [10 * number, 10 * number + 2, 10 * number + 7])
        }));
    let imported = import_objects(kueue(false), &history);
    assert_eq!(
        rows(&imported, "id submit duration recorded_wait tenant")[1],
        "ns/w1 2026-03-02T10:10:00Z 300 120 lab"
    );
    let run = |flags: &str| imported.folder.json(&format!("run s.toml {flags}"));
    assert_eq!(run("")["replay"]["recorded"]["mean"], 120.0);
    assert_eq!(run("--set scheduler.kind=recorded")["wait"]["mean"], 120.0);
    assert_eq!(run("--set workload.resample=10m")["jobs"]["submitted"], 6);
    imported.folder.output("run s.toml --set workload.load=2 --out fast");
    assert_eq!(imported.folder.rows("fast/jobs.csv")[5]["submit"], "1500");
}

#[test]
fn a_workload_stands_for_its_job_and_its_pods_which_give_its_nodes_and_its_real_start() {
    let status = json!({ "startTime": date(2), "completionTime": date(9) });
    let job = with(
        created(object("Job", "j", json!({ "template": { "spec": pod_spec(8) } })), 0),
        json!({ "status": status }),
    );
    let job = labelled(job, json!({ "kueue.x-k8s.io/queue-name": "local" }));
    let (workload, pod) = (
        owned(finished("w", 8, [0, 2, 9]), "Job", "j"),
        owned(finished_pod("p", "n2", [2, 3, 9]), "Job", "j"),
    );
    let row = |objects: &[Value]| rows(&import_objects(kueue(false), objects), TIMES);
    assert_eq!(row(&[pod.clone(), job.clone(), workload.clone()]), ["ns/w 360 180 180@n2 completed"]);
    assert_eq!(row(&[job.clone(), workload]), ["ns/w 420 120 - completed"]);
    assert_eq!(row(&[pod, job.clone()]), ["ns/j 360 180 180@n2 completed"]);
    assert_eq!(row(&[job]), ["ns/j 420 120 - completed"]);
}

#[test]
fn a_gang_is_no_larger_for_a_pod_that_was_replaced_and_each_of_its_restarts_is_a_job() {
    let member = |name, host, times| {
        labelled(finished_pod(name, host, times), json!({ "jobset.sigs.k8s.io/jobset-name": "g" }))
    };
    let pods = [
        member("a", "n1", [0, 1, 9]),
        member("b", "n2", [0, 2, 4]),
        member("c", "n3", [4, 5, 9]),
        member("d", "n4", [20, 20, 21]),
    ];
    assert_eq!(
        rows(&import_objects(racks(), &pods), "id gpus duration recorded_runs"),
        ["ns/g 16 420 120@n[1-2]", "ns/g#2 8 60 0@n4"]
    );
}

#[test]
fn an_eviction_gives_the_earlier_run_where_the_status_shows_it() {
    let preempted = with(condition("DisruptionTarget", 4), json!({ "reason": "PreemptionByScheduler" }));
    let status = json!({ "phase": "Failed", "conditions": [condition("PodScheduled", 1), preempted] });
    let pods = [
        with(finished_pod("a", "n1", [0, 1, 4]), json!({ "status": status })),
        finished_pod("b", "n2", [4, 6, 9]),
    ];
    let imported = import_objects(racks(), &pods.map(|pod| owned(pod, "Job", "j")));
    assert_eq!(rows(&imported, TIMES), ["ns/a 180 60 60-240@n1;360@n2 completed"]);

    let evicted = |name, count: u32| {
        let conditions = [condition("Requeued", 4), condition("Admitted", 6), condition("Finished", 9)];
        let status = json!({
            "conditions": conditions, "schedulingStats": { "evictions": [{ "count": count }] }, "accumulatedPastExecutionTimeSeconds": 180,
        });
        with(finished(name, 8, [0, 6, 9]), json!({ "status": status }))
    };
    let imported = import_objects(kueue(false), &[evicted("once", 1), evicted("twice", 2)]);
    assert_eq!(
        rows(&imported, TIMES),
        ["ns/once 180 60 60-240;360 completed", "ns/twice 180 - 360 completed"]
    );
    assert_has(&imported.warnings, &["1 job had been evicted"]);
}

fn import_with(flags: &str, objects: &[Value]) -> Imported {
    import_in(
        Folder::new().with("all.json", list(&[&kueue(false), objects].concat())),
        &format!("import all.json {flags}"),
    )
}

#[test]
fn a_job_that_runs_or_waits_makes_the_files_a_snapshot_and_a_service_without_gpus_does_not() {
    let service = with_spec(object("Pod", "dns", asking(json!({ "cpu": 4 }))), json!({ "nodeName": "n1" }));
    let past = [finished("done", 8, [0, 1, 2]), service];
    let imported = import_with("", &past);
    assert_eq!(rows(&imported, "id"), ["ns/done"]);
    assert_has(&imported.text, &["cpus = 60"]);
    import_with("--now", &past).assert_jobs("'ns/dns'.gpus = 0");
    import_with("", &[finished("done", 8, [0, 1, 2]), pod("p", "n1", 1)]).assert_jobs("'ns/p'.gpus = 1");
}

#[test]
fn in_a_history_jobs_that_still_run_or_wait_do_so_until_the_files_were_saved() {
    let unfinished = |name, minutes| created(workload(name, json!([pod_set("main", 1, 8)])), minutes);
    let objects = [
        finished("done", 8, [60, 61, 90]),
        admitted(unfinished("runs", 70), 72, json!([])),
        admitted(unfinished("old", 0), 0, json!([])),
        unfinished("waits", 80),
    ];
    let imported = import_with("--history", &objects);
    let expected = ["ns/old 1800 0 -", "ns/done 1740 60 -", "ns/runs 1080 120 -", "ns/waits 600 - 600"];
    assert_eq!(rows(&imported, "id duration recorded_wait cancel_after"), expected);
    assert_has(
        &imported.warnings,
        &["2 jobs still ran", "1 job still waited", "1 job had been there since before"],
    );
}

#[test]
fn in_a_snapshots_folder_a_uid_is_one_job_and_a_name_with_two_uids_is_two() {
    let with_uid = |object, uid: &str| with(object, json!({ "metadata": { "uid": uid } }));
    let (first, second) =
        (with_uid(finished("w", 8, [0, 1, 2]), "1"), with_uid(finished("w", 4, [5, 6, 7]), "2"));
    let zipped = |objects: &[Value]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(list(objects).as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let folder = Folder::new()
        .with("site/nodes.json", list(&kueue(true)))
        .with("site/finished-1.json.gz", zipped(std::slice::from_ref(&first)))
        .with("site/finished-2.json.gz", zipped(&[first, second.clone()]))
        .with("site/present.json", list(&[with(second, json!({ "status": null }))]))
        .with("site/taken.txt", date(30));
    let imported = import_in(folder, "import site");
    assert_eq!(
        (rows(&imported, "id gpus"), imported.warnings.as_str()),
        (vec!["ns/w 8".to_owned(), "ns/w#2 4".to_owned()], "")
    );
}

#[test]
fn the_trace_can_be_saved_to_a_file_but_over_no_input() {
    let objects = [finished("w", 8, [0, 1, 2])];
    let (inline, saved) = (import_with("", &objects), import_with("--save-trace jobs.csv", &objects));
    assert_eq!(Some(saved.folder.read("jobs.csv").as_str()), inline.scenario["workload"]["inline"].as_str());
    assert_eq!(saved.folder.json("run s.toml")["digest"], inline.folder.json("run s.toml")["digest"]);
    assert_has(&saved.folder.refusal("import all.json --save-trace all.json"), &["would replace all.json"]);
    assert_has(&saved.folder.refusal("import . --save-trace new.csv"), &["would write into ."]);
}

#[test]
fn a_trace_file_replaces_an_inline_trace_whose_faults_are_reported_by_line() {
    let folder = Folder::new()
        .with("s.toml", nodes(1, 8) + "workload.inline = \"submit,duration,gpus\\n0,60,1\\n0,60,many\"")
        .with("jobs.csv", "submit,duration,gpus\n0,60,1\n");
    assert_has(&folder.refusal("run s.toml"), &["workload.inline:3"]);
    assert_has(&folder.run("run s.toml --trace jobs.csv").stderr, &["workload.inline is not read"]);
}

/// A Workload of the Job j that is admitted at once, and ends after 100 minutes.
fn long_workload(pod_set: Value) -> Value {
    owned(with_spec(finished("w", 8, [0, 0, 100]), json!({ "podSets": [pod_set] })), "Job", "j")
}

/// The pods of the Job j, each from its node and its minutes of creation and end.
fn pods_of_job(runs: &[(&str, u32, u32)]) -> Vec<Value> {
    let pod = |&(host, start, end): &(&str, u32, u32)| {
        owned(finished_pod(&format!("{host}-{start}"), host, [start, start, end]), "Job", "j")
    };
    runs.iter().map(pod).collect()
}

fn queued_job(status: Value) -> Value {
    let job = created(object("Job", "j", json!({ "template": { "spec": pod_spec(8) } })), 0);
    let labels = json!({ "kueue.x-k8s.io/queue-name": "local" });
    with(job, json!({ "metadata": { "uid": "j", "labels": labels }, "status": status }))
}

#[test]
fn a_pod_that_stands_for_a_deleted_one_adds_no_wait() {
    let job = queued_job(json!({ "startTime": date(0), "completionTime": date(100) }));
    for owner in [long_workload(pod_set("main", 2, 8)), job] {
        for first in [0, 80] {
            let objects = [vec![owner.clone()], pods_of_job(&[("n1", first, 100), ("n2", 80, 100)])].concat();
            assert_eq!(rows(&import_with("", &objects), "gpus duration recorded_wait"), ["16 6000 0"]);
        }
    }
}

#[test]
fn pods_that_end_well_before_their_job_are_parts_with_their_own_durations() {
    let import = |request: Value, runs: &[(&str, u32, u32)]| {
        let workload = long_workload(with(pod_set("main", 4, 8), json!({ "topologyRequest": request })));
        import_objects(kueue(true), &[vec![workload], pods_of_job(runs)].concat())
    };
    let stragglers = [("n1", 0, 100), ("n2", 0, 10), ("n3", 0, 9), ("n4", 0, 10)];
    let imported = import(json!({}), &stragglers);
    assert_eq!(
        rows(&imported, "gpus duration recorded_runs part_of"),
        ["8 6000 0@n1 ns/w", "24 600 0@n[2-4] ns/w"]
    );
    // The second wave has one pod, which follows the last that had ended.
    let waves = [("n1", 0, 50), ("n2", 0, 50), ("n3", 0, 20), ("n4", 0, 50), ("n1", 50, 100)];
    let mut parts = rows(&import(json!({}), &waves), "gpus duration");
    parts.sort();
    assert_eq!(parts, ["16 3000", "8 1200", "8 6000"]);
    let together = [("n1", 0, 100), ("n2", 0, 98), ("n3", 0, 99), ("n4", 0, 100)];
    assert_eq!(rows(&import(json!({}), &together), "id gpus duration"), ["ns/w 32 6000"]);
    assert_eq!(
        rows(&import(json!({ "preferred": "x.io/rack" }), &stragglers), "prefer podset_group"),
        ["rack set/main"; 2]
    );

    let sliced =
        import(json!({ "podSetSliceRequiredTopology": "x.io/rack", "podSetSliceSize": 2 }), &stragglers);
    let reclaimed = json!({ "status": { "reclaimablePods": [{ "name": "main", "count": 3 }] } });
    let without_pods = import_with("", &[with(long_workload(pod_set("main", 4, 8)), reclaimed)]);
    for whole in [sliced, without_pods] {
        assert_eq!(rows(&whole, "gpus duration"), ["32 6000"]);
        assert!(whole.not_simulated().contains(&"Pods that end early"));
    }
    assert!(!imported.not_simulated().contains(&"Pods that end early"));
}

#[test]
fn a_workload_that_was_deactivated_ran_until_its_eviction() {
    let inactive = |name, reason: &str, used: Option<u32>| {
        let spec = json!({ "active": false, "maximumExecutionTimeSeconds": 3000 });
        let conditions = [with(condition("Evicted", 60), json!({ "reason": reason }))];
        let status = json!({ "conditions": conditions, "accumulatedPastExecutionTimeSeconds": used });
        with(
            created(workload(name, json!([pod_set("main", 1, 8)])), 0),
            json!({ "spec": spec, "status": status }),
        )
    };
    let objects = [
        inactive("limit", "DeactivatedDueToMaximumExecutionTimeExceeded", None),
        inactive("stopped", "Deactivated", Some(600)),
    ];
    assert_eq!(
        rows(&import_with("--history", &objects), TIMES),
        ["ns/limit 3000 600 - timeout", "ns/stopped 600 3000 - cancelled"]
    );
    assert_has(&import_with("--now", &objects).warnings, &["2 jobs marked inactive"]);
}

#[test]
fn a_deleted_job_ends_when_it_was_last_seen_unless_another_of_its_objects_knows_better() {
    let deleted = |object| {
        let annotations = json!({ "rackwise/last-seen": date(30), "rackwise/missed": date(35) });
        with(created(object, 0), json!({ "metadata": { "annotations": annotations } }))
    };
    let running = |pod| with(pod, json!({ "status": { "conditions": [condition("PodScheduled", 2)] } }));
    let pod = deleted(running(owned(pod("p", "n1", 8), "Job", "j")));
    let workload =
        deleted(owned(admitted(workload("w", json!([pod_set("main", 1, 8)])), 2, json!([])), "Job", "j"));
    let service = deleted(running(with_spec(
        object("Pod", "dns", asking(json!({ "cpu": 4 }))),
        json!({ "nodeName": "n1" }),
    )));
    let imported = import_with("", &[workload.clone(), pod.clone(), service]);
    assert_eq!(rows(&imported, TIMES), ["ns/w 1680 120 120@n1 cancelled"]);
    assert_has(&imported.warnings, &["1 job had been deleted between two snapshots"]);

    let failure = with(condition("Failed", 33), json!({ "reason": "DeadlineExceeded" }));
    let job = queued_job(json!({ "startTime": date(2), "conditions": [failure] }));
    let imported = import_with("", &[workload, job, pod]);
    assert_eq!(rows(&imported, TIMES), ["ns/j 1860 120 120@n1 timeout"]);
    assert!(!imported.warnings.contains("deleted"));
}

#[test]
fn pods_that_took_turns_on_too_few_nodes_count_only_while_they_ran() {
    let pods = pods_of_job(&[("n1", 0, 50), ("n2", 0, 50), ("n1", 50, 100), ("n2", 50, 100)]);
    let mut objects = Vec::from_iter(pods.into_iter().map(|pod| created(pod, 0)));
    objects.push(long_workload(pod_set("main", 4, 8)));
    assert_eq!(rows(&import_with("", &objects), "gpus duration recorded_wait"), ["16 6000 0"]);
}

#[test]
fn a_workload_that_ended_after_its_eviction_ran_while_its_pods_did() {
    let conditions = [condition("Evicted", 20), condition("Finished", 100)];
    let status = json!({ "admission": null, "conditions": conditions });
    let workload = with(long_workload(pod_set("main", 1, 8)), json!({ "status": status }));
    let objects = [vec![workload], pods_of_job(&[("n1", 5, 20)])].concat();
    assert_eq!(rows(&import_with("", &objects), "duration recorded_runs"), ["900 300@n1"]);
}
