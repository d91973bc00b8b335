//! The jobs that run or wait: Workloads, Jobs, gangs and pods.

use super::*;

fn of_job(name: &str, host: &str, gpus: u32) -> Value {
    owned(pod(name, host, gpus), "Job", "j")
}

fn job(spec: Value) -> Value {
    let job =
        object("Job", "j", with(json!({ "parallelism": 2, "template": { "spec": pod_spec(8) } }), spec));
    with(job, json!({ "metadata": { "uid": "j" } }))
}

#[test]
fn a_workload_its_job_and_its_pods_are_one_job() {
    let workload = admitted(
        owned(workload("w", json!([pod_set("main", 2, 8)])), "Job", "j"),
        0,
        json!([{ "flavors": { "cpu": "f" } }]),
    );
    let job = labelled(job(json!({})), json!({ "kueue.x-k8s.io/queue-name": "local" }));
    let (first, second) = (of_job("a", "n1", 8), of_job("b", "n3", 8));
    let cases = [
        (
            vec![workload.clone(), job.clone(), first.clone(), second.clone()],
            r#""ns/w" = { running_on = "n[1,3]", admitted_in = "f" }"#,
        ),
        (
            vec![workload.clone(), first.clone(), of_job("b", "", 8)],
            r#""ns/w" = { bound_on = "n1", admitted_in = "f" }"#,
        ),
        (vec![workload, job.clone()], r#""ns/w" = { submit = 0, admitted_in = "f" }"#),
        (vec![job.clone(), first.clone(), second], r#""ns/j" = { running_on = "n[1,3]" }"#),
        (vec![job.clone(), first, of_job("b", "", 8)], r#""ns/j" = { bound_on = "n1" }"#),
        (vec![with_spec(job, json!({ "suspend": true }))], r#""ns/j" = { submit = 1 }"#),
    ];
    for (objects, expected) in cases {
        let keys = "{ gpus = 16, gpus_per_task = 8, tenant = 'lab',";
        import_objects(kueue(false), &objects).assert_jobs(&expected.replace('{', keys));
    }
}

#[test]
fn a_workload_finds_its_pods_through_any_kind_of_job() {
    let cases = [
        ("PyTorchJob", owned(pod("p", "n1", 8), "PyTorchJob", "train")),
        ("JobSet", labelled(pod("p", "n1", 8), json!({ "jobset.sigs.k8s.io/jobset-name": "train" }))),
        ("RayJob", owned(pod("p", "n1", 8), "RayCluster", "train-raycluster-x7k2p")),
        ("OtherJob", labelled(pod("train-worker-0", "n1", 8), json!({ "kueue.x-k8s.io/podset": "main" }))),
    ];
    for (kind, pod) in cases {
        let workload =
            admitted(owned(workload("w", json!([pod_set("main", 1, 8)])), kind, "train"), 0, json!([]));
        import_objects(kueue(false), &[workload, pod]).assert_jobs("'ns/w'.running_on = 'n1'");
    }
}

#[test]
fn the_pods_of_a_plain_job_are_jobs_of_their_own() {
    let objects = [job(json!({})), of_job("a", "n1", 8), of_job("b", "", 8)];
    import_objects(racks(), &objects).assert_jobs("'ns/a'.running_on = 'n1'\n'ns/b'.submit = 1");
}

#[test]
fn a_topology_assignment_gives_the_nodes_in_both_forms() {
    let domains =
        json!([{ "values": ["r1", "host1"], "count": 2 }, { "values": ["r2", "host4"], "count": 1 }]);
    let values = json!([{ "individual": { "prefix": "host", "roots": ["1", "4"] } }]);
    let forms = [
        json!({ "levels": ["x.io/rack", "kubernetes.io/hostname"], "domains": domains }),
        json!({ "levels": ["kubernetes.io/hostname"], "slices": [{ "valuesPerLevel": values, "podCounts": { "individual": [2, 1] } }] }),
    ];
    for form in forms {
        let workload = admitted(
            workload("w", json!([pod_set("main", 3, 4)])),
            0,
            json!([{ "topologyAssignment": form }]),
        );
        import_objects(kueue(true), &[workload])
            .assert_jobs(r#""ns/w" = { gpus = 12, running_on = "n[1,1,4]" }"#);
    }
}

#[test]
fn alike_pod_sets_are_one_job_and_unlike_ones_are_parts() {
    let asking = |set, request| with(set, json!({ "topologyRequest": request }));
    let (rack, grouped) =
        (json!({ "required": "x.io/rack" }), json!({ "required": "x.io/rack", "podSetGroupName": "g" }));
    let slices = json!({ "podSetSliceRequiredTopology": "x.io/rack", "podSetSliceSize": 2 });
    let workloads = [
        workload("alike", json!([pod_set("master", 1, 8), pod_set("worker", 2, 8)])),
        workload(
            "apart",
            json!([asking(pod_set("a", 2, 8), rack.clone()), asking(pod_set("b", 2, 8), rack)]),
        ),
        workload(
            "group",
            json!([
                asking(pod_set("leader", 1, 0), grouped.clone()),
                asking(pod_set("worker", 2, 8), grouped)
            ]),
        ),
        workload("slices", json!([asking(pod_set("main", 4, 8), slices)])),
        workload("any", json!([asking(pod_set("main", 1, 8), json!({ "unconstrained": true }))])),
    ];
    import_objects(kueue(true), &workloads).assert_jobs(
        r#""ns/alike" = { gpus = 24, part_of = false }
           "ns/apart/a" = { gpus = 16, within = "rack", part_of = "ns/apart", podset_group = false }
           "ns/apart/b" = { gpus = 16, within = "rack", part_of = "ns/apart", podset_group = false }
           "ns/group/leader" = { gpus = 0, within = "rack", podset_group = "g" }
           "ns/group/worker" = { gpus = 16, within = "rack", podset_group = "g" }
           "ns/slices" = { segment = 2, segment_within = "rack", within = false }
           "ns/any" = { tas = true }"#,
    );
}

#[test]
fn running_jobs_are_in_order_of_their_start_and_waiting_ones_of_their_age() {
    let running =
        |name, minutes| with(pod(name, "n1", 1), json!({ "status": { "startTime": date(minutes) } }));
    let pods = [
        created(pod("new", "", 1), 9),
        running("late", 5),
        created(pod("old", "", 1), 1),
        running("early", 2),
    ];
    import_objects(racks(), &pods)
        .assert_jobs("'ns/early' = {}\n'ns/late' = {}\n'ns/old' = {}\n'ns/new' = {}");
}

#[test]
fn a_running_job_has_what_is_left_of_its_time_limit() {
    let limited = with_spec(
        workload("w", json!([pod_set("main", 1, 8)])),
        json!({ "maximumExecutionTimeSeconds": 3600 }),
    );
    let files = [list(&kueue(false)), list(&[admitted(limited, 0, json!([]))]), format!("{}\n", date(20))];
    import(&files.each_ref().map(String::as_str)).assert_jobs("'ns/w'.duration = '40m'");
}

#[test]
fn jobs_that_will_not_start_as_things_are_are_left_out_and_counted() {
    let waiting = |name, spec| with_spec(workload(name, json!([pod_set("main", 1, 8)])), spec);
    let closed = with_spec(
        cluster_queue("closed", json!([])),
        json!({ "namespaceSelector": { "matchLabels": { "team": "a" } } }),
    );
    let objects = [
        waiting("kept", json!({})),
        waiting("inactive", json!({ "active": false })),
        waiting("lost", json!({ "queueName": "typo" })),
        waiting("held", json!({ "queueName": "stopped" })),
        waiting("foreign", json!({ "queueName": "other" })),
        object("LocalQueue", "stopped", json!({ "clusterQueue": "lab", "stopPolicy": "Hold" })),
        object("LocalQueue", "other", json!({ "clusterQueue": "closed" })),
        object("Namespace", "ns", json!({})),
        closed,
        job(json!({ "suspend": true })),
        with_spec(pod("gated", "", 1), json!({ "schedulingGates": [{ "name": "x.io/approval" }] })),
        with(pod("done", "n1", 1), json!({ "status": { "phase": "Succeeded" } })),
    ];
    let imported = import_objects(kueue(false), &objects);
    imported.assert_jobs("'ns/kept' = {}");
    let causes = [
        "1 job marked inactive",
        "does not exist",
        "is stopped",
        "does not select",
        "2 jobs marked suspended",
        "scheduling gate",
        "had ended",
        "1 LocalQueue (ns/stopped) with a stopPolicy",
        "1 LocalQueue (ns/other) in a namespace",
    ];
    assert_has(&imported.warnings, &causes);
}

#[test]
fn a_gang_is_its_minimum_of_pods_whichever_kind_of_group_gives_that() {
    let reference = json!({ "spec": { "workloadRef": { "name": "w", "podGroup": "g" } } });
    let kinds: [(Value, &dyn Fn(u32) -> Value); 3] = [
        (json!({ "spec": { "schedulingGroup": { "podGroupName": "g" } } }), &|least| {
            object("PodGroup", "g", json!({ "schedulingPolicy": { "gang": { "minCount": least } } }))
        }),
        (json!({ "metadata": { "labels": { "scheduling.x-k8s.io/pod-group": "g" } } }), &|least| {
            object("PodGroup", "g", json!({ "minMember": least }))
        }),
        (reference, &|least| {
            object(
                "Workload",
                "w",
                json!({ "podGroups": [{ "name": "g", "policy": { "gang": { "minCount": least } } }] }),
            )
        }),
    ];
    for (member, group) in kinds {
        let sustained = |least| {
            let pods = ["n1", "n2", "n3"].map(|host| with(pod(host, host, 8), member.clone()));
            import_objects([racks(), vec![group(least)]].concat(), &pods).sustained("n[1-2]")
        };
        // n4 is free, and a gang of three has n3 too. A gang of two is n1 and n2.
        assert_eq!([1, 2, 3].map(sustained), [8.0, 0.0, 0.0], "{member}");
        let short = import_objects(racks(), &[group(2), with(pod("p", "", 8), member)]);
        assert_has(&short.warnings, &["1 job with fewer pods than their gang needs"]);
    }
}

#[test]
fn the_bound_pods_of_a_job_that_could_never_fit_keep_their_gpus() {
    let half_bound = |pod_sets, pending| {
        let workload = admitted(owned(workload("w", pod_sets), "Job", "j"), 0, json!([]));
        let bound = ["n1", "n2", "n3"].map(|host| of_job(host, host, 8));
        import_objects(kueue(false), &[&[workload, of_job("p", "", pending)], &bound[..]].concat())
    };
    for (pod_sets, pending) in
        [(json!([pod_set("main", 5, 8)]), 8), (json!([pod_set("main", 3, 8), pod_set("huge", 1, 9)]), 9)]
    {
        let imported = half_bound(pod_sets, pending);
        imported.assert_jobs("'ns/w' = { gpus = 24, running_on = 'n[1-3]' }");
        assert_eq!(imported.capacity("--gpus 8"), [32.0, 8.0, 8.0]);
        assert_has(
            &imported.warnings,
            &["1 job (ns/w) with some pods bound and others that could never fit"],
        );
    }
    half_bound(json!([pod_set("main", 4, 8)]), 8).assert_jobs("'ns/w' = { gpus = 32, bound_on = 'n[1-3]' }");
}

#[test]
fn a_cluster_queue_that_is_not_active_is_held() {
    let queue = cluster_queue("lab", json!([{ "name": "nvidia.com/gpu", "nominalQuota": 32 }]));
    let import = |status| {
        let conditions = json!([{ "type": "Active", "status": status, "reason": "FlavorNotFound" }]);
        import_objects(racks(), &[with(queue.clone(), json!({ "status": { "conditions": conditions } }))])
    };
    let imported = import("False");
    assert_eq!(imported.scenario["kueue"]["queues"]["lab"]["stopPolicy"].as_str(), Some("Hold"));
    assert_has(&imported.warnings, &["\"lab\" is not active (\"FlavorNotFound\")"]);
    assert!(!import("True").text.contains("stopPolicy"));
}

#[test]
fn the_scenario_names_each_list_that_was_not_read_and_suggests_nothing_of_slurm() {
    let unread = Vec::from_iter(('a'..='z').map(|letter| format!("{letter}.scheduling.k8s.io")));
    let imported =
        import(&[&json!({ "kind": "List", "metadata": { "unread": unread }, "items": racks() }).to_string()]);
    assert_has(&imported.text, &[&unread.join(", "), "import --history"]);
    assert!(!imported.text.contains("sacct"));
}
