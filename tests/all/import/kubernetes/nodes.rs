//! Nodes: their states, taints and labels.

use super::*;

fn tainted(node: Value, key: &str, value: &str) -> Value {
    with_spec(node, json!({ "taints": [{ "key": key, "value": value, "effect": "NoSchedule" }] }))
}

#[test]
fn a_node_that_is_cordoned_not_ready_under_pressure_or_tainted_takes_no_plain_request() {
    let plain = |name| node(name, json!({}));
    let nodes = vec![
        with_spec(plain("n1"), json!({ "unschedulable": true })),
        with(plain("n2"), json!({ "status": { "conditions": [{ "type": "Ready", "status": "Unknown" }] } })),
        with(plain("n3"), json!({ "status": { "conditions": [condition("DiskPressure", 0)] } })),
        tainted(plain("n4"), "team", "a"),
        plain("n5"),
    ];
    let imported = import_objects(nodes, &[]);
    assert_eq!(imported.capacity("--gpus 8"), [24.0, 24.0, 8.0]);
    assert_eq!(imported.capacity("--gpus 8 --tolerations team=a,node.kubernetes.io/disk-pressure")[2], 24.0);
}

#[test]
fn a_taint_for_gpus_is_left_out_only_if_all_pods_with_gpus_tolerate_it_and_still_keeps_others_off() {
    let nodes = || vec![tainted(node("n1", json!({})), "nvidia.com/gpu", "present"), node("n2", json!({}))];
    let tolerant = json!({ "tolerations": [{ "key": "nvidia.com/gpu", "operator": "Exists" }] });
    let without_gpus = object("Pod", "web", asking(json!({ "cpu": 1 })));
    let imported = import_objects(nodes(), &[with_spec(pod("p", "n2", 8), tolerant), without_gpus]);
    assert_eq!(imported.capacity("--gpus 8")[2], 8.0);
    imported.assert_jobs(
        r#""ns/p" = { tolerations = false, affinity = false }
           "ns/web" = { affinity = "!taint/nvidia.com/gpu" }"#,
    );
    assert_eq!(import_objects(nodes(), &[pod("p", "n2", 8)]).capacity("--gpus 8")[2], 0.0);
}

#[test]
fn the_pods_of_daemon_sets_and_static_pods_come_off_their_node() {
    let system = |name, kind| {
        let spec = with(asking(json!({ "cpu": "1500m", "memory": "6Gi" })), json!({ "nodeName": "n1" }));
        owned(object("Pod", name, spec), kind, "owner")
    };
    let imported =
        import_objects(vec![node("n1", json!({}))], &[system("a", "DaemonSet"), system("b", "Node")]);
    imported.assert_is(
        r#"nodes.unknown = { names = "n1", gpu = "unknown", gpus = 8, cpus = 61, memory = "500GiB" }"#,
    );
    assert!(imported.scenario.get("jobs").is_none());
}

#[test]
fn coarse_and_selected_labels_are_kept_and_serial_numbers_and_noise_are_not() {
    let nodes = Vec::from_iter((0..40).map(|number| {
        let labels = json!({
            "pool": format!("p{}", number % 2), "role": "", "serial": format!("s{number}"),
            "shelf": format!("s{}", number / 2), "feature.node.kubernetes.io/cpu-model.id": "143",
        });
        node(&format!("n{number}"), labels)
    }));
    let keys = |imported: Imported| {
        let groups = imported.scenario["nodes"].as_table().unwrap();
        (
            groups.len(),
            groups["unknown"]["labels"].as_table().unwrap().keys().cloned().collect::<Vec<_>>().join(" "),
        )
    };
    assert_eq!(keys(import_objects(nodes.clone(), &[])), (2, "pool role".to_owned()));
    let selecting = with_spec(pod("p", "", 1), json!({ "nodeSelector": { "shelf": "s3" } }));
    assert!(keys(import_objects(nodes, &[selecting])).1.contains("shelf"));
}

#[test]
fn a_gang_stays_on_a_node_that_has_lost_a_gpu_under_it() {
    let mut nodes = racks();
    nodes[0]["status"] =
        json!({ "capacity": { "nvidia.com/gpu": 8 }, "allocatable": { "nvidia.com/gpu": 7 } });
    nodes[2]["status"] = nodes[0]["status"].clone();
    let gang = ["n1", "n2"].map(|host| labelled(pod(host, host, 8), json!({ "pod-group-name": "g" })));
    let imported = import_objects(nodes, &gang);
    assert_eq!(imported.capacity("--gpus 1")[1], 7.0 + 8.0);
    assert_has(&imported.warnings, &["(n1) whose pods hold more GPUs than are allocatable", "cordoned"]);
    assert!(!imported.warnings.contains("running_on"), "{}", imported.warnings);
}

#[test]
fn a_full_node_without_gpus_counts_once_a_pod_without_gpus_has_to_be_placed() {
    let nodes = || vec![offering(node("cpu", json!({})), json!({ "cpu": 64 })), node("gpu", json!({}))];
    let service = |name, host| {
        with_spec(object("Pod", name, asking(json!({ "cpu": 64 }))), json!({ "nodeName": host }))
    };
    let (running, trainer) = (service("web", "cpu"), pod("p", "gpu", 1));
    import_objects(nodes(), &[running.clone(), trainer.clone()]).assert_jobs(r#""ns/p" = {}"#);
    import_objects(nodes(), &[running, trainer, service("new", "")]).assert_jobs(
        r#""ns/web" = { running_on = "cpu" }
           "ns/p" = {}
           "ns/new" = { running_on = false }"#,
    );
}
