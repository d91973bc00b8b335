//! Replays what a real kube-scheduler and a real Kueue decided, from `tests/recordings/kubernetes`. The scripts `score` and
//! `choices` in `lab/kubernetes` do the same for whole recordings.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::harness::*;

const SETTINGS: [&str; 4] = ["nodes.json", "kueue.yaml", "kueue-config.yaml", "scheduler-config.yaml"];

/// A row of a recording's jobs.csv.
#[derive(Deserialize)]
struct Job {
    id: String,
    submit: i64,
    duration: i64,
    pods: Option<u32>,
    gpus_per_pod: u32,
    cpu_per_pod: Option<u32>,
    memory_gi_per_pod: Option<u32>,
    priority: i32,
    node_selector: Option<String>,
    toleration: Option<String>,
    /// Further fields of the pod's spec, as JSON.
    spec: Option<String>,
    queue: Option<String>,
    topology: Option<String>,
}

/// A row of a recording's decisions.csv.
#[derive(Deserialize)]
struct Decision {
    time: i64,
    event: String,
    id: String,
    by: Option<String>,
    node: Option<String>,
    evaluated: Option<usize>,
    best_nodes: Option<String>,
    /// Where Kueue's topology-aware scheduling put the pods, as in `a:1 b:2`.
    nodes: Option<String>,
}

/// The rows of rackwise's jobs.csv, by job.
type Run = BTreeMap<String, BTreeMap<String, String>>;

fn timestamp(seconds: i64) -> String {
    jiff::Timestamp::from_second(1_767_225_600 + seconds).unwrap().to_string()
}

fn condition(name: &str, reason: &str, time: i64) -> Value {
    json!({ "type": name, "status": "True", "reason": reason, "lastTransitionTime": timestamp(time) })
}

impl Job {
    fn pod_spec(&self) -> Value {
        let mut spec: Value = serde_json::from_str(self.spec.as_deref().unwrap_or("{}")).unwrap();
        let requests = [
            ("nvidia.com/gpu", (self.gpus_per_pod > 0).then(|| self.gpus_per_pod.to_string())),
            ("cpu", self.cpu_per_pod.map(|cpus| cpus.to_string())),
            ("memory", self.memory_gi_per_pod.map(|memory| format!("{memory}Gi"))),
        ];
        let requests = BTreeMap::from_iter(requests.into_iter().filter(|(_, amount)| amount.is_some()));
        spec["containers"] = json!([{ "name": "main", "resources": { "requests": requests } }]);
        if let Some((key, value)) = self.node_selector.as_ref().and_then(|text| text.split_once('=')) {
            spec["nodeSelector"] = json!({ key: value });
        }
        if let Some((key, value)) = self.toleration.as_ref().and_then(|text| text.split_once('=')) {
            spec["tolerations"] =
                json!([{ "key": key, "operator": "Equal", "value": value, "effect": "NoSchedule" }]);
        }
        spec
    }

    fn pod(&self, name: &str, owner: &str, created: i64, status: Value) -> Value {
        let mut spec = self.pod_spec();
        spec["priority"] = json!(self.priority);
        let owner = json!({ "apiVersion": "batch/v1", "kind": "Job", "name": owner, "uid": owner, "controller": true });
        let metadata = json!({
            "name": name, "namespace": "default", "creationTimestamp": timestamp(created), "ownerReferences": [owner],
        });
        json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status })
    }

    /// The job as if it had started at once, on no named node: a finished Workload, or else its finished pods.
    fn blanked(&self) -> Vec<Value> {
        let (start, end, pods) = (self.submit, self.submit + self.duration, self.pods.unwrap_or(1));
        let Some(queue) = &self.queue else {
            let state = json!({ "terminated": { "exitCode": 0, "startedAt": timestamp(start), "finishedAt": timestamp(end) } });
            let status = json!({
                "phase": "Succeeded", "startTime": timestamp(start), "conditions": [condition("PodScheduled", "", start)],
                "containerStatuses": [{ "name": "main", "state": state }],
            });
            let name = |index| if pods == 1 { self.id.clone() } else { format!("{}-{index}", self.id) };
            let pod = |index| {
                let mut pod = self.pod(&name(index), &self.id, start, status.clone());
                // These pods work only all together, which those of a plain Job need not.
                pod["metadata"]["labels"] = json!({ "jobset.sigs.k8s.io/jobset-name": self.id });
                pod
            };
            return (0..pods).map(pod).collect();
        };
        let mut pod_set = json!({ "name": "main", "count": pods, "template": { "spec": self.pod_spec() } });
        if let Some((kind, level)) = self.topology.as_ref().and_then(|text| text.split_once('=')) {
            pod_set["topologyRequest"] = json!({ kind: level });
        }
        let conditions = [
            condition("QuotaReserved", "QuotaReserved", start),
            condition("Admitted", "Admitted", start),
            condition("Finished", "Succeeded", end),
        ];
        vec![json!({
            "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload",
            "metadata": { "name": self.id, "namespace": queue, "creationTimestamp": timestamp(start) },
            "spec": { "queueName": queue, "priority": self.priority, "podSets": [pod_set] },
            "status": { "admission": { "clusterQueue": queue }, "conditions": conditions },
        })]
    }
}

struct Recording {
    name: &'static str,
    jobs: Vec<Job>,
    decisions: Vec<Decision>,
}

/// A file of a recording, which may be compressed.
fn find(recording: &str, name: &str) -> Option<PathBuf> {
    let path = |ending| project(&format!("tests/recordings/kubernetes/{recording}/{name}{ending}"));
    ["", ".gz"].into_iter().map(path).find(|path| path.exists())
}

fn read_rows<T: DeserializeOwned>(recording: &str, name: &str) -> Vec<T> {
    let path = find(recording, name).unwrap();
    let file = fs::File::open(&path).unwrap();
    let text: Box<dyn Read> = if path.extension().unwrap() == "gz" {
        Box::new(flate2::read::GzDecoder::new(file))
    } else {
        Box::new(file)
    };
    csv::Reader::from_reader(text).deserialize().map(Result::unwrap).collect()
}

impl Recording {
    fn new(name: &'static str) -> Self {
        Self { name, jobs: read_rows(name, "jobs.csv"), decisions: read_rows(name, "decisions.csv") }
    }

    fn job(&self, id: &str) -> &Job {
        self.jobs.iter().find(|job| job.id == id).unwrap()
    }

    fn events<'a>(&'a self, event: &'a str, id: &'a str) -> impl Iterator<Item = &'a Decision> {
        self.decisions.iter().filter(move |row| row.event == event && row.id == id)
    }

    /// Imports the objects with the recording's settings, and runs the scenario with each seed.
    fn simulate(&self, objects: Vec<Value>, seeds: u32) -> Vec<Run> {
        let folder = Folder::new().with("work.json", json!({ "kind": "List", "items": objects }).to_string());
        let settings = SETTINGS.iter().filter_map(|name| find(self.name, name));
        let imported = folder.command("import work.json").args(settings).output().unwrap();
        assert!(imported.status.success(), "{}", String::from_utf8_lossy(&imported.stderr));
        let folder = folder.with("site.toml", imported.stdout);
        let run = |seed| {
            folder.output(&format!("run site.toml --seed {seed} --out out"));
            let rows = folder.rows("out/jobs.csv").into_iter();
            rows.map(|row| (row["id"].rsplit('/').next().unwrap().to_owned(), row)).collect()
        };
        (1..=seeds).map(run).collect()
    }

    fn replay(&self, seeds: u32) -> Vec<Run> {
        self.simulate(self.jobs.iter().flat_map(Job::blanked).collect(), seeds)
    }

    /// The starts of the pods that were running just before a decision.
    fn running_before(&self, index: usize) -> Vec<&Decision> {
        let mut running = Vec::<&Decision>::new();
        for row in &self.decisions[..index] {
            running.retain(|start| start.id != row.id);
            running.extend((row.event == "start").then_some(row));
        }
        running
    }

    /// Offers a job's pod to the cluster as it was just before a decision, and returns what comes of it with each seed.
    fn offer(&self, id: &str, index: usize) -> Vec<Choice> {
        let held = |start: &Decision| {
            let conditions = [condition("PodScheduled", "", start.time)];
            let status =
                json!({ "phase": "Running", "startTime": timestamp(start.time), "conditions": conditions });
            let mut pod = self.job(&start.id).pod(&start.id, &start.id, start.time, status);
            pod["spec"]["nodeName"] = json!(start.node);
            // A victim that comes back must not evict others in turn.
            pod["spec"]["preemptionPolicy"] = json!("Never");
            pod
        };
        let new = self.job(id).pod(id, id, self.decisions[index].time, json!({ "phase": "Pending" }));
        let choice = |run: Run| Choice {
            node: (run[id]["wait"] == "0").then(|| run[id]["hosts"].clone()),
            victims: run.into_iter().filter(|(_, row)| row["evictions"] != "0").map(|(id, _)| id).collect(),
        };
        let pods = self.running_before(index).into_iter().map(held).chain([new]).collect();
        self.simulate(pods, 2).into_iter().map(choice).collect()
    }

    /// The evictions of one instant.
    fn evictions_at(&self, time: i64) -> impl Iterator<Item = (usize, &Decision)> {
        self.decisions.iter().enumerate().filter(move |(_, row)| row.event == "evict" && row.time == time)
    }
}

#[derive(Debug, PartialEq)]
struct Choice {
    node: Option<String>,
    victims: BTreeSet<String>,
}

#[test]
fn each_job_of_a_tiny_recording_starts_is_evicted_and_ends_as_it_really_did() {
    for name in ["tiny-balance", "tiny-kube", "tiny-pods", "tiny-quota", "tiny-fair", "tiny-tas"] {
        let recording = Recording::new(name);
        for run in recording.replay(3) {
            for Job { id, .. } in &recording.jobs {
                let time = |event| recording.events(event, id).next().unwrap().time.to_string();
                let real = [time("start"), recording.events("evict", id).count().to_string(), time("finish")];
                assert_eq!(
                    ["start", "evictions", "end"].map(|column| run[id][column].clone()),
                    real,
                    "{name}: {id}"
                );
            }
        }
    }
}

#[test]
fn topology_aware_scheduling_takes_the_hosts_that_kueue_took() {
    let recording = Recording::new("tiny-tas");
    let run = &recording.replay(1)[0];
    for (id, kueues, hosts) in
        [("fill", "h100-01:1 h100-02:1", "h100-[01-02]"), ("small", "h100-03:2", "h100-03")]
    {
        assert_eq!(recording.events("start", id).next().unwrap().nodes.as_deref(), Some(kueues));
        assert_eq!(run[id]["hosts"], hosts);
    }
}

#[test]
fn from_a_recorded_state_a_pod_goes_to_a_node_with_kube_schedulers_best_score() {
    for (name, nodes, step, expected) in [("tiny-balance", 3, 1, 4), ("kube-affinity", 132, 12, 25)] {
        let recording = Recording::new(name);
        // The state does not settle a choice from a sample of the nodes, or one amid a preemption.
        let settled = recording.decisions.iter().enumerate().filter(|(_, row)| {
            row.event == "start"
                && row.evaluated.is_none_or(|evaluated| evaluated == nodes)
                && recording.evictions_at(row.time).next().is_none()
        });
        let starts = Vec::from_iter(settled.step_by(step));
        assert!(starts.len() >= expected, "{name}");
        for (index, start) in starts {
            let best = Vec::from_iter(start.best_nodes.as_ref().unwrap().split(' '));
            for choice in recording.offer(&start.id, index) {
                let is_best = choice.node.as_ref().is_some_and(|node| best.contains(&node.as_str()));
                assert!(
                    is_best && choice.victims.is_empty(),
                    "{name}: {}: {choice:?}, not {best:?}",
                    start.id
                );
            }
        }
    }
}

#[test]
fn from_a_recorded_state_a_pod_evicts_the_pods_that_kube_scheduler_evicted() {
    for (name, count) in [("tiny-kube", 2), ("kube-affinity", 10)] {
        let recording = Recording::new(name);
        let times = BTreeSet::from_iter(
            recording.decisions.iter().filter(|row| row.event == "evict").map(|row| row.time),
        );
        assert!(times.len() >= count, "{name}");
        for time in times.into_iter().take(count) {
            let (index, first) = recording.evictions_at(time).next().unwrap();
            let victims = recording.evictions_at(time).filter(|(_, row)| row.by == first.by);
            let real = Choice {
                node: first.node.clone(),
                victims: victims.map(|(_, row)| row.id.clone()).collect(),
            };
            for choice in recording.offer(first.by.as_ref().unwrap(), index) {
                assert_eq!(choice, real, "{name}: at {time} s");
            }
        }
    }
}
