//! Real GPUs, behind time slices, MIG, HAMi and DRA.

use super::*;

fn pod_asking(name: &str, host: &str, limits: Value) -> Value {
    with_spec(object("Pod", name, asking(limits)), json!({ "nodeName": host }))
}

#[test]
fn each_way_of_multiplying_gpus_is_divided_out() {
    // Each node has two GPUs. NVIDIA's MIG guide gives the instances of each profile on a GPU.
    let product = |name: &str| json!({ "nvidia.com/gpu.product": name });
    let cases = [
        (json!({ "cloud.google.com/gke-max-shared-clients-per-gpu": "3" }), json!({ "nvidia.com/gpu": 6 })),
        (json!({ "cloud.google.com/gke-gpu-partition-size": "2g.10gb" }), json!({ "nvidia.com/gpu": 6 })),
        (json!({ "nvidia.com/gpu.count": "2" }), json!({ "nvidia.com/gpu": 20 })),
        (json!({}), json!({ "example.com/gpu": 2 })),
        (json!({ "nvidia.com/gpu.replicas": "4" }), json!({ "nvidia.com/gpu.shared": 8 })),
        (product("A100-MIG-1g.5gb"), json!({ "nvidia.com/gpu": 14 })),
        (product("NVIDIA-A100-SXM4-40GB-MIG-1g.10gb"), json!({ "nvidia.com/gpu": 8 })),
        (product("NVIDIA-H100-80GB-HBM3-MIG-1g.10gb"), json!({ "nvidia.com/gpu": 14 })),
        (product("NVIDIA-H100-NVL-MIG-1g.24gb"), json!({ "nvidia.com/gpu": 8 })),
        (product("NVIDIA-H200-MIG-1g.35gb"), json!({ "nvidia.com/gpu": 8 })),
        (product("NVIDIA-H200-MIG-4g.71gb"), json!({ "nvidia.com/gpu": 2 })),
        (product("NVIDIA-A30"), json!({ "nvidia.com/mig-1g.6gb": 8 })),
        (product("NVIDIA-H100"), json!({ "nvidia.com/gpu": 1, "nvidia.com/mig-1g.20gb": 4 })),
        (json!({}), json!({ "nvidia.com/mig-1g.20gb": 4, "nvidia.com/mig-3g.40gb": 2 })),
        (json!({ "nvidia.com/mig-1g.10gb.replicas": "2" }), json!({ "nvidia.com/mig-1g.10gb": 28 })),
    ];
    for (labels, offered) in cases {
        let node = offering(node("n", labels), offered);
        assert_eq!(import(&[&node.to_string()]).totals(), [1, 2], "{node}");
    }
}

#[test]
fn a_pod_takes_its_instance_or_its_slices_and_only_where_they_are_offered() {
    let nodes = vec![
        offering(
            node("mig", json!({ "nvidia.com/gpu.product": "H100" })),
            json!({ "nvidia.com/mig-3g.40gb": 2 }),
        ),
        offering(node("sliced", json!({ "nvidia.com/gpu.replicas": "4" })), json!({ "nvidia.com/gpu": 8 })),
        offering(node("amd", json!({})), json!({ "amd.com/gpu": 8 })),
    ];
    let pods = [
        pod_asking("a", "mig", json!({ "nvidia.com/mig-3g.40gb": 1 })),
        pod("b", "sliced", 2),
        pod("c", "sliced", 4),
    ];
    let imported = import_objects(nodes, &pods);
    imported.assert_jobs(
        r#""ns/a" = { mig = "3g.40gb", affinity = "offers/nvidia.com/mig-3g.40gb" }
           "ns/b/1" = { gpus = 0.25, part_of = "ns/b", running_on = "sliced" }
           "ns/b/2" = { gpus = 0.25, part_of = "ns/b", running_on = "sliced" }
           "ns/c" = { gpus = 1 }"#,
    );
    assert_eq!(imported.sustained("sliced"), 0.0);
}

#[test]
fn under_hami_a_pod_holds_the_larger_of_its_shares_of_memory_and_cores() {
    let old = "GPU-0,10,40000,100,NVIDIA-NVIDIA A40,0,true:GPU-1,10,40000,100,NVIDIA-NVIDIA A40,0,true:";
    let gpu = |health| json!({ "count": 10, "devmem": 40000, "type": "NVIDIA A40", "health": health });
    for list in [old.to_owned(), json!([gpu(true), gpu(false), gpu(true)]).to_string()] {
        let node = offering(node("n", json!({})), json!({ "nvidia.com/gpu": 20 }));
        let node =
            with(node, json!({ "metadata": { "annotations": { "hami.io/node-nvidia-register": list } } }));
        let share = |name, part| pod_asking(name, "n", with(json!({ "nvidia.com/gpu": 1 }), part));
        let pods = [
            share("a", json!({ "nvidia.com/gpumem": 10000, "nvidia.com/gpucores": 20 })),
            share("b", json!({ "nvidia.com/gpumem-percentage": 10, "nvidia.com/gpucores": 30 })),
            share("c", json!({ "nvidia.com/gpumem": 400 })),
            share("d", json!({})),
        ];
        let imported = import_objects(vec![node], &pods);
        imported.assert_jobs("'ns/a'.gpus = 0.25\n'ns/b'.gpus = 0.3\n'ns/c'.gpus = 0.01\n'ns/d'.gpus = 1");
        assert_eq!(imported.totals(), [1, 2]);
        assert_has(&imported.text, &["gpu = \"NVIDIA-A40\"", "HAMi's split count", "GPUs of running shares"]);
    }
}

fn slice(name: &str, driver: &str, generation: u32, devices: &[Value]) -> Value {
    let pool = json!({ "name": "n", "generation": generation });
    object(
        "ResourceSlice",
        name,
        json!({ "driver": driver, "nodeName": "n", "pool": pool, "devices": devices }),
    )
}

fn dra_node() -> Vec<Value> {
    let devices = Vec::from_iter((0..4).map(|number| json!({ "name": format!("gpu-{number}") })));
    vec![offering(node("n", json!({})), json!({ "cpu": 64 })), slice("s", "gpu.amd.com", 2, &devices)]
}

#[test]
fn only_the_gpus_in_the_newest_resource_slices_count_and_instances_count_as_their_gpu() {
    let named = |name: &str| json!({ "name": name });
    let instance = |name: &str| {
        let attributes = json!({ "type": { "string": "mig" }, "parentUUID": { "string": "u" }, "profile": { "string": "3g.40gb" } });
        json!({ "name": name, "basic": { "attributes": attributes } })
    };
    let others = [
        slice("stale", "gpu.amd.com", 1, &[named("gpu-9")]),
        slice("other", "x.io", 1, &[json!({ "name": "a", "attributes": { "type": { "string": "gpu" } } })]),
        slice("nics", "dra.net", 1, &[named("eth0")]),
        slice("channels", "compute-domain.nvidia.com", 1, &[named("channel-0")]),
        slice("mig", "gpu.nvidia.com", 1, &[instance("a"), instance("b")]),
    ];
    assert_eq!(import_objects(dra_node(), &others).totals(), [1, 4 + 1 + 1]);
}

#[test]
fn a_claim_counts_once_and_is_charged_to_the_quota_that_its_class_is_mapped_to() {
    let devices = |count| json!({ "devices": { "requests": [{ "exactly": { "deviceClassName": "gpu.amd.com", "count": count } }] } });
    let claiming = |name, claim| {
        with_spec(pod_asking(name, "n", json!({ "cpu": 1 })), json!({ "resourceClaims": [claim] }))
    };
    let mappings = json!([{ "name": "whole-gpus", "deviceClassNames": ["gpu.amd.com"] }]);
    let objects = [
        object("ResourceClaimTemplate", "two", json!({ "spec": devices(2) })),
        object("ResourceClaim", "shared", devices(1)),
        claiming("a", json!({ "resourceClaimTemplateName": "two" })),
        claiming("b", json!({ "resourceClaimName": "shared" })),
        claiming("c", json!({ "resourceClaimName": "shared" })),
        cluster_queue("lab", json!([{ "name": "whole-gpus", "nominalQuota": 3 }])),
        json!({ "kind": "Configuration", "resources": { "deviceClassMappings": mappings } }),
    ];
    let imported = import_objects(dra_node(), &objects);
    imported.assert_jobs("'ns/a'.gpus = 2\n'ns/b'.gpus = 1\n'ns/c'.gpus = 0");
    assert_has(&imported.text, &["gpu = { nominalQuota = 3 }"]);
}
