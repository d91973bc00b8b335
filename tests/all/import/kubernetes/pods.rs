//! What a pod asks for, and which nodes it may have.

use super::*;

fn container(cpus: u32) -> Value {
    json!({ "resources": { "requests": { "cpu": cpus } } })
}

#[test]
fn a_request_is_added_up_as_kubernetes_does() {
    let sidecar = |cpus| with(container(cpus), json!({ "restartPolicy": "Always" }));
    let limited = json!({ "resources": { "requests": { "cpu": 0 }, "limits": { "cpu": 9 } } });
    // The main container has a limit of 2 CPUs and no request.
    let cases = [
        (json!({}), 2),
        (json!({ "initContainers": [container(5), container(3)] }), 5),
        (json!({ "initContainers": [sidecar(4), container(10)], "overhead": { "cpu": 1 } }), 4 + 10 + 1),
        (json!({ "initContainers": [container(5), sidecar(4)] }), 2 + 4),
        (json!({ "initContainers": [limited] }), 2),
        (json!({ "resources": { "requests": { "cpu": 7 } }, "overhead": { "cpu": 1 } }), 7 + 1),
        (json!({ "resources": { "limits": { "cpu": 7 } } }), 2),
    ];
    for (spec, cpus) in cases {
        let pod = with_spec(object("Pod", "p", asking(json!({ "nvidia.com/gpu": 1, "cpu": 2 }))), spec);
        import_objects(racks(), &[pod]).assert_jobs(&format!("'ns/p'.cpus = {cpus}"));
    }
}

#[test]
fn a_template_gets_the_defaults_of_its_namespace_and_the_overhead_of_its_runtime_class() {
    let set = with(pod_set("main", 2, 1), json!({ "template": { "spec": { "runtimeClassName": "vm" } } }));
    let objects = [
        object(
            "LimitRange",
            "l",
            json!({ "limits": [{ "type": "Container", "default": { "cpu": 8, "memory": "1Gi" }, "defaultRequest": { "cpu": 3 } }] }),
        ),
        with(object("RuntimeClass", "vm", json!(null)), json!({ "overhead": { "podFixed": { "cpu": 1 } } })),
        workload("w", json!([set])),
        pod("p", "", 1),
    ];
    import_objects(kueue(false), &objects)
        .assert_jobs("'ns/w' = { cpus = 8, memory = '2GiB' }\n'ns/p'.cpus = false");
}

fn expression(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({ "matchExpressions": [{ "key": key, "operator": operator, "values": values }] })
}

fn requiring(terms: Value) -> Value {
    json!({ "affinity": { "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms } } } })
}

#[test]
fn selectors_and_affinities_bind_a_restart_also_on_a_levels_label_and_on_the_hostname() {
    // Each allows n1 and n2, and no other node.
    let by_name = json!({ "matchFields": [{ "key": "metadata.name", "operator": "In", "values": ["n2"] }] });
    let cases = [
        json!({ "nodeSelector": { "x.io/rack": "r1" } }),
        requiring(json!([expression("x.io/rack", "NotIn", &["r2"])])),
        requiring(json!([expression("kubernetes.io/hostname", "NotIn", &["host3", "host4"])])),
        requiring(json!([expression("kubernetes.io/hostname", "In", &["host1"]), by_name, {}])),
    ];
    for spec in cases {
        let imported = import_objects(racks(), &[with_spec(pod("p", "n1", 8), spec.clone())]);
        assert_eq!([imported.sustained("n1"), imported.sustained("n[1-2]")], [8.0, 0.0], "{spec}");
    }
}

#[test]
fn the_host_that_kueue_chose_does_not_bind_a_restart_and_one_that_the_user_chose_does() {
    let pinned =
        with_spec(pod("p", "n1", 8), json!({ "nodeSelector": { "kubernetes.io/hostname": "host1" } }));
    assert_eq!(import_objects(racks(), std::slice::from_ref(&pinned)).sustained("n1"), 0.0);
    assert_eq!(
        import_objects(racks(), &[labelled(pinned, json!({ "kueue.x-k8s.io/workload": "w" }))])
            .sustained("n1"),
        8.0
    );
}

#[test]
fn preferences_tolerations_and_priority_classes_become_job_keys() {
    let mut nodes = racks();
    nodes[0]["spec"] = json!({ "taints": [{ "key": "team", "value": "a", "effect": "NoExecute" }] });
    let preferred = json!([{ "weight": 80, "preference": expression("x.io/rack", "In", &["r1", "r3"]) }]);
    let spec = json!({
        "affinity": { "nodeAffinity": { "preferredDuringSchedulingIgnoredDuringExecution": preferred } },
        "tolerations": [{ "key": "team", "value": "a" }, { "key": "other", "operator": "Exists" }],
        "priorityClassName": "calm",
    });
    let class = |name, keys| with(object("PriorityClass", name, json!(null)), keys);
    let objects = [
        class("calm", json!({ "value": 50, "preemptionPolicy": "Never" })),
        class("usual", json!({ "value": -5, "globalDefault": true })),
        with_spec(pod("a", "", 1), spec),
        pod("b", "", 1),
    ];
    import_objects(nodes, &objects).assert_jobs(
        r#""ns/a" = { preferred_affinity = "80:x.io/rack in (r1,r3)", tolerations = "team=a", priority = 50, preempts = false }
           "ns/b" = { priority = -5, tolerations = false }"#,
    );
}

#[test]
fn an_affinity_to_the_own_job_gives_its_shape_and_any_other_is_named() {
    let term = |job: &str, key: &str| {
        let term = json!({ "labelSelector": { "matchLabels": { "job-name": job } }, "topologyKey": key });
        json!({ "requiredDuringSchedulingIgnoredDuringExecution": [term] })
    };
    let job = |other: &str| {
        let affinity = json!({ "podAntiAffinity": term(other, "kubernetes.io/hostname"), "podAffinity": term("j", "x.io/rack") });
        ["n1", "n2"].map(|host| {
            with_spec(
                labelled(pod(host, host, 1), json!({ "job-name": "j" })),
                json!({ "affinity": affinity }),
            )
        })
    };
    let imported = import_objects(racks(), &job("j"));
    imported.assert_jobs(r#""ns/j" = { gpus = 2, nodes = 2, within = "rack" }"#);
    assert_eq!([imported.sustained("n1"), imported.sustained("n[1,3]")], [2.0, 0.0]);
    assert_eq!(imported.not_simulated(), ["KubeSchedulerConfiguration"]);
    assert!(import_objects(racks(), &job("other")).not_simulated().contains(&"Pod anti-affinity"));
}

#[test]
fn an_ordinary_pod_names_nothing_and_each_field_that_matters_or_is_unknown_is_named() {
    let ordinary = json!({
        "dnsPolicy": "ClusterFirst", "restartPolicy": "Never", "schedulerName": "default-scheduler", "securityContext": {},
        "terminationGracePeriodSeconds": 30, "volumes": [{ "emptyDir": {} }], "topologySpreadConstraints": [],
    });
    let names = |spec: Value| {
        import_objects(vec![node("n1", json!({}))], &[with_spec(pod("p", "n1", 1), spec)])
            .not_simulated()
            .join(", ")
    };
    assert_eq!(names(ordinary), "");
    let only_claims =
        json!({ "containers": [container(1)], "resourceClaims": [{ "resourceClaimName": "c" }] });
    assert_eq!(names(only_claims), "ResourceClaims that no file gives");
    let cases = [
        (json!({ "terminationGracePeriodSeconds": 31 }), "Pod.terminationGracePeriodSeconds"),
        (json!({ "volumes": [{ "persistentVolumeClaim": { "claimName": "data" } }] }), "Pod.volumes"),
        (json!({ "topologySpreadConstraints": [{ "maxSkew": 1 }] }), "Pod.topologySpreadConstraints"),
        (json!({ "overhead": { "rdma/ib": 1 } }), "resource rdma/ib"),
        (json!({ "schedulerName": "mine" }), "scheduler mine"),
        (json!({ "newField": 1 }), "Pod.newField"),
    ];
    for (spec, name) in cases {
        assert_eq!(names(spec), name);
    }
}
