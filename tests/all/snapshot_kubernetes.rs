//! `rackwise snapshot` for Kubernetes, against a shell script that stands in for kubectl.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::harness::*;

/// Notes its arguments, and answers from the file that is named after the resource or the object.
const KUBECTL: &str = r#"#!/bin/sh
echo "$* [$KUBERC]" >> calls
case $2 in namespace|configmap|deployments.apps) name=$3;; *) name=$2;; esac
[ -f "$name.sh" ] && . "./$name.sh"
if [ -f "$name.out" ]; then IFS= read -r text < "$name.out"; printf '%s\n' "$text"; exit 0; fi
case $2 in
configmap|deployments.apps) ;;
*.*) echo "error: the server doesn't have a resource type \"${2%%.*}\"" >&2; exit 1;;
*) echo '{"apiVersion": "v1", "kind": "List", "items": []}';;
esac
"#;
const FORBIDDEN: &str = "echo 'Error from server (Forbidden): no' >&2; exit 1";
const WORKLOADS: &str = "workloads.kueue.x-k8s.io";
const QUEUES: &str = "clusterqueues.kueue.x-k8s.io";

struct Cluster(Folder);

impl Cluster {
    fn new() -> Self {
        let cluster = Self(Folder::new().with("bin/kubectl", KUBECTL));
        fs::set_permissions(cluster.0.path("bin/kubectl"), PermissionsExt::from_mode(0o755)).unwrap();
        cluster.serve_object("kube-system", &object("v1", "Namespace", "hall"));
        cluster.serve("nodes", &[object("v1", "Node", "n1")]);
        cluster
    }

    fn serve_object(&self, name: &str, object: &Value) {
        fs::write(self.0.path(&format!("{name}.out")), format!("{object}\n")).unwrap();
    }

    fn serve(&self, resource: &str, items: &[Value]) {
        self.serve_object(resource, &json!({ "apiVersion": "v1", "kind": "List", "items": items }));
    }

    /// Has kubectl run a script whenever it is asked for this.
    fn on(&self, name: &str, script: &str) {
        fs::write(self.0.path(&format!("{name}.sh")), script).unwrap();
    }

    fn command(&self, options: &str) -> std::process::Command {
        let mut command = self.0.command(&format!("snapshot out {options}"));
        command.env("PATH", self.0.path("bin"));
        command
    }

    /// Takes a snapshot that must end with this status, and returns its warnings or its error.
    #[track_caller]
    fn snapshot(&self, options: &str, status: i32) -> String {
        let output = self.command(options).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{stderr}");
        stderr
    }

    /// The text of each saved file.
    fn files(&self) -> BTreeMap<String, String> {
        let read = |entry: fs::DirEntry| {
            let (name, mut text) = (entry.file_name().into_string().unwrap(), String::new());
            let mut file = fs::File::open(entry.path()).unwrap();
            if name.ends_with(".gz") {
                flate2::read::GzDecoder::new(file).read_to_string(&mut text).unwrap();
            } else {
                file.read_to_string(&mut text).unwrap();
            }
            (name, text)
        };
        fs::read_dir(self.0.path("out")).unwrap().map(Result::unwrap).map(read).collect()
    }

    /// The objects of each file whose name begins so.
    fn items(&self, prefix: &str) -> Vec<Vec<Value>> {
        let files = self.files().into_iter().filter(|(name, _)| name.starts_with(prefix));
        let lists = files.map(|(_, text)| serde_json::from_str::<Value>(&text).unwrap());
        lists.map(|list| list["items"].as_array().unwrap().clone()).collect()
    }

    /// The names of those objects, with a bar between files.
    fn names(&self, prefix: &str) -> String {
        let names = |items: &Vec<Value>| {
            Vec::from_iter(items.iter().map(|item| item["metadata"]["name"].as_str().unwrap())).join(" ")
        };
        Vec::from_iter(self.items(prefix).iter().map(names)).join(" | ")
    }
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name, "uid": format!("uid-{name}") } })
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

fn pod(name: &str, phase: &str) -> Value {
    with(object("v1", "Pod", name), "status", json!({ "phase": phase }))
}

fn condition(object: Value, name: &str, status: &str) -> Value {
    with(object, "status", json!({ "conditions": [{ "type": name, "status": status }] }))
}

fn workload(name: &str) -> Value {
    object("kueue.x-k8s.io/v1beta2", "Workload", name)
}

fn queue(name: &str) -> Value {
    object("kueue.x-k8s.io/v1beta2", "ClusterQueue", name)
}

#[test]
fn a_snapshot_is_private_lists_that_come_from_kubectl_get_alone() {
    let cluster = Cluster::new();
    cluster.serve("pods", &[pod("done", "Succeeded")]);
    assert_eq!(cluster.snapshot("--context $(hall);", 0), "");
    for call in cluster.0.read("calls").lines() {
        assert!(call.starts_with("get ") && call.ends_with(" --context=$(hall); [off]"), "{call}");
    }
    let mode = |name: &str| fs::metadata(cluster.0.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode("out"), 0o700);
    assert_eq!(cluster.files().len(), 9);
    for (name, text) in cluster.files() {
        assert_eq!(mode(&format!("out/{name}")), 0o600);
        if name == "taken.txt" {
            assert!(text.starts_with("rackwise snapshot taken at 2") && text.ends_with("Z\n"), "{text}");
        } else {
            assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["kind"], "List");
        }
    }
}

#[test]
fn each_finished_object_is_saved_once_and_outlives_its_deletion() {
    let cluster = Cluster::new();
    let job = |name, state, status| condition(object("batch/v1", "Job", name), state, status);
    cluster.serve(
        WORKLOADS,
        &[condition(workload("w1"), "Finished", "True"), condition(workload("w2"), "Finished", "False")],
    );
    cluster.serve("jobs.batch", &[job("j1", "Failed", "True"), job("j2", "Suspended", "True")]);
    cluster.serve("pods", &[pod("p1", "Failed"), pod("p2", "Running")]);
    cluster.snapshot("", 0);
    assert_eq!((cluster.names("finished"), cluster.names("present")), ("w1 j1 p1".into(), "w2 j2 p2".into()));

    cluster.serve("jobs.batch", &[job("j2", "Complete", "True")]);
    cluster.serve("pods", &[pod("p1", "Failed"), pod("p2", "Succeeded"), pod("p3", "Pending")]);
    for _ in 0..2 {
        assert_eq!(cluster.snapshot("", 0), "");
        assert_eq!(
            (cluster.names("finished"), cluster.names("present")),
            ("w1 j1 p1 | j2 p2".into(), "w2 p3".into())
        );
    }
}

#[test]
fn a_run_reads_no_older_history_and_forgets_what_the_cluster_has_deleted() {
    let cluster = Cluster::new();
    cluster.serve("pods", &[pod("old", "Succeeded")]);
    cluster.snapshot("", 0);
    let file = cluster.files().into_keys().find(|name| name.starts_with("finished-")).unwrap();
    fs::write(cluster.0.path(&format!("out/{file}")), "unreadable").unwrap();
    cluster.serve("pods", &[]);
    assert_eq!(cluster.snapshot("", 0), "");
    assert!(!cluster.0.read("out/present.json").contains("uid-old"));
}

#[test]
fn a_run_that_stopped_after_saving_finished_objects_leaves_none_doubled_or_missed() {
    let cluster = Cluster::new();
    cluster.serve("pods", &[pod("a", "Running"), pod("b", "Running")]);
    cluster.snapshot("", 0);
    let present = cluster.0.read("out/present.json");
    cluster.serve("pods", &[pod("a", "Succeeded"), pod("b", "Succeeded")]);
    cluster.snapshot("", 0);
    // This is the folder of a run that was killed while it wrote present.json.
    fs::write(cluster.0.path("out/present.json"), present).unwrap();
    fs::write(cluster.0.path("out/.partial"), "{").unwrap();
    cluster.serve("pods", &[pod("b", "Succeeded"), pod("c", "Failed")]);
    assert_eq!(cluster.snapshot("", 0), "");
    assert_eq!((cluster.names("finished"), cluster.names("present")), ("a b | c".into(), String::new()));
    assert!(!cluster.0.path("out/.partial").exists());
}

#[test]
fn a_run_that_overlaps_another_is_refused() {
    let cluster = Cluster::new();
    cluster.serve("pods", &[pod("a", "Succeeded")]);
    cluster.on("pods", ": > reached; while [ -f pods.sh ]; do /bin/sleep 0.01; done");
    let mut first = cluster.command("").stdout(std::process::Stdio::null()).spawn().unwrap();
    eventually(|| cluster.0.path("reached").exists());
    let second = cluster.snapshot("", 2);
    fs::remove_file(cluster.0.path("pods.sh")).unwrap();
    assert!(first.wait().unwrap().success());
    assert_has(&second, &["another rackwise snapshot is adding to out"]);
    assert_eq!(cluster.names("finished"), "a");
}

#[test]
fn objects_that_vanish_unfinished_are_saved_with_when_they_were_last_seen() {
    let cluster = Cluster::new();
    cluster.serve(WORKLOADS, &[workload("w")]);
    let spec =
        json!({ "nodeName": "n1", "containers": [{ "resources": { "limits": { "nvidia.com/gpu": 1 } } }] });
    let running = json!({ "spec": spec, "status": { "startTime": "2019-12-31T23:00:00Z" } });
    let running = merged(pod("a", "Running"), &running);
    cluster.serve("pods", &[running, pod("b", "Pending"), pod("c", "Running"), pod("d", "Failed")]);
    cluster.snapshot("", 0);
    let mut present: Value = serde_json::from_str(&cluster.0.read("out/present.json")).unwrap();
    assert!(present["metadata"]["seen"]["pods"].is_string());
    present["metadata"]["seen"]["pods"] = json!("2020-01-01T00:00:00Z");
    fs::write(cluster.0.path("out/present.json"), present.to_string()).unwrap();
    cluster.on("pods", FORBIDDEN);
    cluster.snapshot("", 0);
    cluster.on("pods", "");
    cluster.serve(WORKLOADS, &[]);
    cluster.serve("pods", &[pod("c", "Running")]);
    assert_has(&cluster.snapshot("", 0), &["1 Workload and 2 Pods vanished", "more often"]);
    assert_eq!(cluster.snapshot("", 0), "");
    assert_eq!((cluster.names("finished"), cluster.names("present")), ("d | w a b".into(), "c".into()));
    let annotations = &cluster.items("finished")[1][1]["metadata"]["annotations"];
    assert_eq!(annotations["rackwise/last-seen"], "2020-01-01T00:00:00Z");
    assert!(annotations["rackwise/missed"].as_str() > Some("2021"));
    assert_has(&cluster.0.run("import out --history").stderr, &["had been deleted between two snapshots"]);
}

#[test]
fn an_import_finds_hamis_gpus_an_autoscaler_and_kueues_version_in_a_snapshot() {
    let gpus = "GPU-0,10,40000,100,NVIDIA-NVIDIA A40,0,true:".repeat(2);
    let node = json!({
        "metadata": { "annotations": { "4pd.io/node-nvidia-register": gpus } },
        "status": { "allocatable": { "nvidia.com/gpu": "20" } },
    });
    let config = json!({
        "metadata": { "labels": { "app.kubernetes.io/version": "v0.19.2" } },
        "data": { "c.yaml": "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration" },
    });
    let status =
        with(object("v1", "ConfigMap", "cluster-autoscaler-status"), "data", json!({ "status": "secret" }));
    let pools = json!({ "items": [object("karpenter.sh/v1", "NodePool", "gpus")] });
    for (name, autoscaler) in [("cluster-autoscaler-status", status), ("nodepools.karpenter.sh", pools)] {
        let cluster = Cluster::new();
        cluster.serve("nodes", &[merged(object("v1", "Node", "n1"), &node)]);
        cluster.serve(QUEUES, &[queue("q")]);
        cluster.serve_object("kueue-manager-config", &config);
        cluster.serve_object(name, &autoscaler);
        cluster.snapshot("", 0);
        let scenario = cluster.0.run("import out").stdout;
        assert_has(&scenario, &["1 node with 2 GPUs", "Autoscaler = "]);
        assert!(!scenario.contains("Kueue's version"), "{scenario}");
        assert!(cluster.files().values().all(|text| !text.contains("secret")));
    }
}

#[test]
fn what_cannot_be_read_is_a_warning_and_stays_as_it_was_saved() {
    let failed_discovery = "echo \"couldn't get resource list for kueue.x-k8s.io/v1beta2: down\" >&2
        echo \"error: the server doesn't have a resource type\" >&2; exit 1";
    for (script, cause) in [
        (FORBIDDEN, "forbidden"),
        (failed_discovery, "kubectl failed"),
        ("echo '{\"items\": [\"secret\"'; exit 0", "not the expected JSON"),
    ] {
        let cluster = Cluster::new();
        let flavors = "resourceflavors.kueue.x-k8s.io";
        let config =
            json!({ "data": { "c.yaml": "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration" } });
        cluster.serve_object("kueue-manager-config", &config);
        cluster.serve(QUEUES, &[queue("q")]);
        cluster.serve(WORKLOADS, &[workload("waits"), condition(workload("done"), "Finished", "True")]);
        cluster.snapshot("", 0);

        cluster.serve(flavors, &[object("kueue.x-k8s.io/v1beta2", "ResourceFlavor", "new")]);
        for name in [QUEUES, WORKLOADS, "kueue-manager-config"] {
            cluster.on(name, script);
        }
        let warnings = cluster.snapshot("", 0);
        assert_has(&warnings, &[QUEUES, WORKLOADS, "kueue-system/kueue-manager-config", cause]);
        assert!(!warnings.contains("vanished") && !warnings.contains("secret"), "{warnings}");
        let saved = ["kueue", "present", "configuration"].map(|file| cluster.names(file));
        assert_eq!(saved, ["new q", "waits", "kueue-manager-config"]);

        cluster.on(WORKLOADS, "");
        cluster.snapshot("", 0);
        assert_eq!(cluster.names("finished"), "done");
    }
}

#[test]
fn a_folder_of_another_cluster_is_refused() {
    let cluster = Cluster::new();
    cluster.snapshot("", 0);
    cluster.serve("nodes", &[object("v1", "Node", "n2")]);
    cluster.snapshot("", 0);
    let before = cluster.files();
    cluster.serve_object("kube-system", &object("v1", "Namespace", "other"));
    assert_has(&cluster.snapshot("", 2), &["out is a snapshot of another cluster"]);

    // Without the namespace, the nodes tell.
    cluster.on("kube-system", FORBIDDEN);
    cluster.serve("nodes", &[object("v1", "Node", "n3")]);
    assert_has(&cluster.snapshot("", 2), &["none of its nodes is in this one"]);
    assert_eq!(cluster.files(), before);
    cluster.serve("nodes", &[object("v1", "Node", "n2"), object("v1", "Node", "n3")]);
    cluster.snapshot("", 0);
}

#[test]
fn a_change_of_context_during_a_run_saves_nothing() {
    let cluster = Cluster::new();
    cluster.on("pods", &format!("echo '{}' > kube-system.out", object("v1", "Namespace", "other")));
    assert_has(&cluster.snapshot("", 2), &["turned to another cluster"]);
    assert!(cluster.files().values().all(String::is_empty));
    cluster.snapshot("", 0);
}

#[test]
fn kubernetes_is_chosen_by_the_option_the_folder_or_the_lack_of_scontrol() {
    let cluster = Cluster::new();
    fs::write(cluster.0.path("bin/scontrol"), "").unwrap();
    assert_has(&cluster.snapshot("", 2), &["cannot read Slurm's configuration"]);
    cluster.snapshot("--kubernetes", 0);
    cluster.snapshot("", 0);
}

#[test]
fn a_snapshot_that_cannot_be_taken_writes_nothing() {
    let cluster = Cluster::new();
    assert_has(&cluster.snapshot("--since 2025-01-01", 2), &["--since is only for Slurm"]);
    assert_has(&cluster.snapshot("--anonymise", 2), &["--anonymise is only for Slurm"]);
    cluster.on("nodes", "echo 'The connection to the server was refused' >&2; exit 1");
    assert_has(&cluster.snapshot("", 2), &["cannot read the cluster's nodes", "was refused"]);
    fs::remove_file(cluster.0.path("bin/kubectl")).unwrap();
    assert_has(&cluster.snapshot("--kubernetes", 2), &["kubectl is not on the PATH"]);
    assert!(!cluster.0.path("out").exists());

    let mine = Cluster(Cluster::new().0.with("out/nodes.json", r#"{"kind": "List", "items": []}"#));
    assert_has(&mine.snapshot("", 2), &["out is not empty"]);
    assert_eq!((mine.files().len(), mine.0.path("calls").exists()), (1, false));
}

/// Adds the second value's fields to the first, at every depth. Lists are merged item by item.
fn merged(kept: Value, more: &Value) -> Value {
    match (kept, more) {
        (Value::Object(mut map), Value::Object(more)) => {
            for (key, value) in more {
                let field = map.remove(key).unwrap_or_default();
                map.insert(key.clone(), merged(field, value));
            }
            Value::Object(map)
        }
        (Value::Array(mut items), Value::Array(more)) => {
            items.resize(items.len().max(more.len()), Value::Null);
            let more = more.iter().map(Some).chain(std::iter::repeat(None));
            let merge = |(item, more): (Value, Option<&Value>)| match more {
                Some(more) => merged(item, more),
                None => item,
            };
            items.into_iter().zip(more).map(merge).collect()
        }
        _ => more.clone(),
    }
}

#[test]
fn pods_and_templates_keep_what_scheduling_needs_and_nothing_else() {
    let container = json!({ "name": "main", "resources": { "limits": { "nvidia.com/gpu": "8" } }, "ports": [{ "hostPort": 80 }] });
    let kept = json!({
        "metadata": {
            "labels": { "team": "a" },
            "annotations": { "kueue.x-k8s.io/podset-required-topology": "rack", "scheduling.volcano.sh/queue-name": "q", "gpu-fraction": "0.5" },
        },
        "spec": {
            "containers": [container], "initContainers": [container],
            "affinity": { "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": [{}] } } },
            "tolerations": [{ "operator": "Exists" }], "nodeSelector": { "role": "" }, "priority": 5,
            "volumes": [{ "persistentVolumeClaim": { "claimName": "data" } }, { "ephemeral": {} }],
        },
    });
    let run = json!({ "exec": { "command": ["secret"] } });
    let container = json!({
        "env": [{ "name": "KEY", "value": "secret" }], "envFrom": [{ "secretRef": { "name": "secret" } }], "image": "secret",
        "command": ["secret"], "args": ["secret"], "livenessProbe": run, "lifecycle": { "preStop": run }, "newField": "secret",
    });
    let left_out = json!({
        "metadata": {
            "managedFields": [{ "manager": "secret" }],
            "annotations": { "kubectl.kubernetes.io/last-applied-configuration": "secret", "notvolcano.sh/key": "secret" },
        },
        "spec": {
            "containers": [container], "initContainers": [container], "ephemeralContainers": [container],
            "imagePullSecrets": [{ "name": "secret" }],
            "volumes": [{ "name": "secret" }, { "name": "secret" }, { "name": "secret", "secret": { "secretName": "secret" } }],
        },
    });
    let objects = |template: &Value, message: Value| {
        let state = json!({ "terminated": merged(json!({ "exitCode": 1 }), &message) });
        let conditions = json!([merged(json!({ "type": "Ready", "status": "False" }), &message)]);
        let status = json!({ "conditions": conditions, "containerStatuses": [{ "state": state, "lastState": state }] });
        let rest = |spec| json!({ "metadata": template["metadata"], "spec": spec, "status": { "conditions": conditions } });
        [
            merged(workload("w"), &rest(json!({ "podSets": [{ "count": 2, "template": template }] }))),
            merged(object("batch/v1", "Job", "j"), &rest(json!({ "parallelism": 2, "template": template }))),
            with(merged(object("v1", "Pod", "p"), template), "status", merged(status, &message)),
        ]
    };
    let cluster = Cluster::new();
    let served = objects(&merged(kept.clone(), &left_out), json!({ "message": "secret" }));
    for (resource, object) in [WORKLOADS, "jobs.batch", "pods"].into_iter().zip(served) {
        cluster.serve(resource, &[object]);
    }
    cluster.snapshot("", 0);
    assert_eq!(cluster.items("present"), [objects(&kept, json!({}))]);
}

#[test]
fn a_config_map_gives_its_configurations_without_their_credentials() {
    let cluster = Cluster::new();
    let scheduler = "\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: secret}
extenders: [{urlPrefix: 'https://secret', filterVerb: filter, tlsConfig: {keyData: secret}}]
profiles:
- pluginConfig:
  - {name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}
  - {name: TargetLoadPacking, args: {metricProvider: {token: secret}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: secret}}
";
    cluster.serve_object(
        "kube-scheduler-config",
        &json!({ "data": { "a.yaml": scheduler, "token": "secret: [" } }),
    );
    assert_eq!(cluster.snapshot("", 0), "");
    let plugins = json!([
        { "name": "NodeResourcesFit", "args": { "scoringStrategy": { "type": "MostAllocated" } } },
        { "name": "TargetLoadPacking", "args": {} },
    ]);
    let expected = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "metadata": { "name": "kube-scheduler-config", "namespace": "kube-system" },
        "extenders": [{ "filterVerb": "filter" }], "profiles": [{ "pluginConfig": plugins }],
    });
    assert_eq!(cluster.items("configuration"), [[expected]]);
}

#[test]
fn kueues_deployment_is_saved_for_the_version_in_its_image() {
    let deployment = |container| {
        let spec = json!({ "template": { "spec": { "containers": [container] } } });
        with(object("apps/v1", "Deployment", "kueue-controller-manager"), "spec", spec)
    };
    let cluster = Cluster::new();
    let served = deployment(json!({ "image": "kueue/kueue:v0.19.2", "args": ["secret"] }));
    cluster.serve_object("kueue-controller-manager", &served);
    for script in ["", FORBIDDEN] {
        cluster.on("kueue-controller-manager", script);
        cluster.snapshot("", 0);
        assert_eq!(cluster.items("configuration"), [[deployment(json!({ "image": "kueue/kueue:v0.19.2" }))]]);
    }
}
