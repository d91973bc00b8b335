//! The objects of Kubernetes, Kueue, Volcano and KAI.

mod files;
mod forecast;
mod gpus;
mod history;
mod levels;
mod nodes;
mod other_schedulers;
mod pods;
mod present;
mod settings;

use serde_json::{Value, json};

use super::*;

/// Lays `changes` over a value, key by key.
fn with(mut value: Value, changes: Value) -> Value {
    match changes {
        Value::Object(changes) if value.is_object() => {
            for (key, change) in changes {
                value[&key] = with(value[&key].take(), change);
            }
            value
        }
        other => other,
    }
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({ "kind": kind, "metadata": { "name": name, "namespace": "ns" }, "spec": spec })
}

/// A node of 8 GPUs and 64 CPUs.
fn node(name: &str, labels: Value) -> Value {
    json!({
        "kind": "Node",
        "metadata": { "name": name, "labels": labels },
        "status": { "allocatable": { "nvidia.com/gpu": "8", "cpu": "64", "memory": "512Gi" } },
    })
}

fn offering(node: Value, allocatable: Value) -> Value {
    with(with(node, json!({ "status": null })), json!({ "status": { "allocatable": allocatable } }))
}

/// n1 and n2 are in the rack r1, and n3 and n4 in r2.
fn racks() -> Vec<Value> {
    Vec::from_iter((1..=4).map(|number| {
        let labels = json!({ "x.io/rack": format!("r{}", (number + 1) / 2), "kubernetes.io/hostname": format!("host{number}") });
        node(&format!("n{number}"), labels)
    }))
}

fn asking(limits: Value) -> Value {
    json!({ "containers": [{ "resources": { "limits": limits } }] })
}

fn pod_spec(gpus: u32) -> Value {
    asking(json!({ "nvidia.com/gpu": gpus }))
}

/// A pod that waits if `host` is empty.
fn pod(name: &str, host: &str, gpus: u32) -> Value {
    with(object("Pod", name, pod_spec(gpus)), json!({ "spec": { "nodeName": host } }))
}

fn with_spec(object: Value, spec: Value) -> Value {
    with(object, json!({ "spec": spec }))
}

fn labelled(object: Value, labels: Value) -> Value {
    with(object, json!({ "metadata": { "labels": labels } }))
}

fn owned(object: Value, kind: &str, name: &str) -> Value {
    with(object, json!({ "metadata": { "ownerReferences": [{ "kind": kind, "name": name, "uid": name }] } }))
}

/// So many minutes after ten o'clock.
fn date(minutes: u32) -> String {
    format!("2026-03-02T{}:{:02}:00Z", 10 + minutes / 60, minutes % 60)
}

fn created(object: Value, minutes: u32) -> Value {
    with(object, json!({ "metadata": { "creationTimestamp": date(minutes) } }))
}

fn condition(kind: &str, minutes: u32) -> Value {
    json!({ "type": kind, "status": "True", "lastTransitionTime": date(minutes) })
}

fn pod_set(name: &str, count: u32, gpus: u32) -> Value {
    json!({ "name": name, "count": count, "template": { "spec": pod_spec(gpus) } })
}

fn workload(name: &str, pod_sets: Value) -> Value {
    object("Workload", name, json!({ "queueName": "local", "podSets": pod_sets }))
}

fn admitted(workload: Value, minutes: u32, assignments: Value) -> Value {
    let admission = json!({ "clusterQueue": "lab", "podSetAssignments": assignments });
    with(
        workload,
        json!({ "status": { "admission": admission, "conditions": [condition("Admitted", minutes)] } }),
    )
}

fn cluster_queue(name: &str, resources: Value) -> Value {
    let groups = json!([{ "flavors": [{ "name": "f", "resources": resources }] }]);
    object("ClusterQueue", name, json!({ "namespaceSelector": {}, "resourceGroups": groups }))
}

/// The four nodes of `racks`, and the ClusterQueue `lab` over all their GPUs, with the LocalQueue `local`.
fn kueue(has_topology: bool) -> Vec<Value> {
    let levels = json!([{ "nodeLabel": "x.io/rack" }, { "nodeLabel": "kubernetes.io/hostname" }]);
    let objects = vec![
        object("Topology", "t", json!({ "levels": levels })),
        object("ResourceFlavor", "f", json!({ "topologyName": has_topology.then_some("t") })),
        cluster_queue("lab", json!([{ "name": "nvidia.com/gpu", "nominalQuota": 32 }])),
        object("LocalQueue", "local", json!({ "clusterQueue": "lab" })),
    ];
    [racks(), objects].concat()
}

fn list(items: &[Value]) -> String {
    json!({ "kind": "List", "items": items }).to_string()
}

#[track_caller]
fn import_objects(cluster: Vec<Value>, more: &[Value]) -> Imported {
    import(&[&list(&cluster), &list(more)])
}

impl Imported {
    /// `expected` has a line for each job, with its id and those of its keys that matter. A key that is to be missing is
    /// written as `false`.
    #[track_caller]
    fn assert_jobs(&self, expected: &str) {
        let (expected, jobs) =
            (expected.parse::<Table>().unwrap(), self.scenario["jobs"].as_table().unwrap());
        assert_eq!(Vec::from_iter(jobs.keys()), Vec::from_iter(expected.keys()), "{}", self.text);
        for (id, keys) in &expected {
            for (key, value) in keys.as_table().unwrap() {
                assert_eq!(
                    jobs[id].get(key).unwrap_or(&false.into()),
                    value,
                    "{key} of {id} in\n{}",
                    self.text
                );
            }
        }
    }

    /// The GPUs that work again after these nodes are lost at time 0.
    fn sustained(&self, lost: &str) -> f64 {
        let answer = self.folder.json(&format!("failover s.toml --at 0 --lose {lost}"));
        answer["cases"][0]["sustained"].as_f64().unwrap()
    }
}
