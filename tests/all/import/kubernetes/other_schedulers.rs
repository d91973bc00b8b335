//! The queues, gangs and topologies of Volcano and KAI.

use super::*;

fn of_group(object: Value, group: &str) -> Value {
    with(object, json!({ "apiVersion": format!("{group}/v1") }))
}

#[test]
fn volcanos_queues_hyper_nodes_and_pod_groups_become_tenants_levels_and_gangs() {
    let hypernode = |name, tier: u32, kind: &str, selector| {
        object(
            "HyperNode",
            name,
            json!({ "tier": tier, "members": [{ "type": kind, "selector": selector }] }),
        )
    };
    let group = |name, keys| {
        let spec = json!({ "minMember": 2, "queue": "lab", "networkTopology": { "mode": "hard", "highestTierAllowed": 1 } });
        of_group(with(object("PodGroup", name, spec), keys), "scheduling.volcano.sh")
    };
    let member = |host| labelled(pod(host, host, 8), json!({ "scheduling.k8s.io/group-name": "runs" }));
    let objects = [
        hypernode("s0", 1, "Node", json!({ "regexMatch": { "pattern": "^n[12]$" } })),
        hypernode("s1", 1, "Node", json!({ "labelMatch": { "matchLabels": { "x.io/rack": "r2" } } })),
        hypernode("top", 2, "HyperNode", json!({ "exactMatch": { "name": "s0" } })),
        object("Queue", "root", json!({})),
        object(
            "Queue",
            "lab",
            json!({ "parent": "root", "weight": 3, "deserved": { "nvidia.com/gpu": 8 }, "capability": { "nvidia.com/gpu": 24 } }),
        ),
        group("runs", json!({})),
        group(
            "waits",
            json!({ "spec": { "minResources": { "nvidia.com/gpu": 4, "pods": 2 } }, "status": { "phase": "Pending" } }),
        ),
        member("n1"),
        member("n2"),
    ];
    let imported = import_objects(racks(), &objects);
    imported
        .assert_is("tenants = { root = {}, lab = { quota = 8, borrow = 16, parent = 'root', weight = 3 } }");
    imported.assert_jobs(
        r#""ns/runs" = { gpus = 16, tenant = "lab", gang = true, within = "tier1" }
           "ns/waits" = { gpus = 4, gpus_per_task = 2, tenant = "lab", gang = true, within = "tier1", submit = 1 }"#,
    );
    assert_eq!(imported.folder.json("validate s.toml")["domains"]["tier2"], 2);
    assert_eq!([imported.sustained("n1"), imported.sustained("n[1,3]")], [16.0, 0.0]);
    assert_eq!(imported.not_simulated(), ["scheduler volcano"]);
}

#[test]
fn kais_queues_topology_and_fractions_are_read() {
    let queue = |name, gpu| {
        of_group(object("Queue", name, json!({ "resources": { "gpu": gpu } })), "scheduling.run.ai")
    };
    let constraint = json!({ "topology": "t", "requiredTopologyLevel": "x.io/rack" });
    let member = |host| labelled(pod(host, host, 8), json!({ "pod-group-name": "g" }));
    let fraction =
        json!({ "labels": { "kai.scheduler/queue": "open" }, "annotations": { "gpu-fraction": "0.5" } });
    let objects = [
        queue("lab", json!({ "quota": 16, "limit": -1, "overQuotaWeight": 2 })),
        queue("open", json!({ "quota": -1, "limit": -1 })),
        queue("capped", json!({ "quota": 4, "limit": 6 })),
        of_group(
            object("Topology", "t", json!({ "levels": [{ "nodeLabel": "x.io/rack" }] })),
            "kai.scheduler",
        ),
        object("PodGroup", "g", json!({ "minMember": 2, "queue": "lab", "topologyConstraint": constraint })),
        member("n1"),
        member("n2"),
        with(pod("half", "n3", 0), json!({ "metadata": fraction })),
        with(pod("holder", "n3", 1), json!({ "metadata": { "namespace": "kai-resource-reservation" } })),
    ];
    let imported = import_objects(racks(), &objects);
    imported.assert_is("tenants = { lab = { quota = 16, borrow = 16, weight = 2 }, open = {}, capped = { quota = 4, borrow = 2 } }");
    imported.assert_jobs("'ns/g' = { tenant = 'lab', within = 'rack', gang = true }\n'ns/half' = { tenant = 'open', gpus = 0.5 }");
    assert_eq!(imported.capacity("--gpus 1")[1], 32.0 - 16.5);
}
