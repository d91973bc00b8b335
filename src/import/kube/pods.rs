//! Pods as jobs. Those of one gang become one job, since they restart together.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde_json::Value;

use super::Objects;
use super::levels::Levels;
use super::object::Object;
use super::queues::Tenants;
use super::resources::Resources;
use crate::error::Result;
use crate::import::documents::{entries, items, text};
use crate::import::snapshot::{self, Job, Omissions};
use crate::import::survey::{Sharing, Survey};

/// The labels and annotations that name a pod's gang.
const GANGS: [&str; 8] = [
    "kueue.x-k8s.io/pod-group-name",
    "kueue.x-k8s.io/workload",
    "scheduling.k8s.io/group-name",
    "scheduling.x-k8s.io/pod-group",
    "pod-group-name",
    "jobset.sigs.k8s.io/jobset-name",
    "training.kubeflow.org/job-name",
    "leaderworkerset.sigs.k8s.io/group-key",
];
const SHAPES: [(&str, &str); 2] = [
    ("within", "kueue.x-k8s.io/podset-required-topology"),
    ("prefer", "kueue.x-k8s.io/podset-preferred-topology"),
];
const USED: [&str; 5] = ["containers", "initContainers", "nodeName", "nodeSelector", "priority"];

/// Kueue adds selectors of its own for the domains that it chose, and those do not bind a restart.
fn selectors(pod: &Object) -> impl Iterator<Item = (&str, String)> {
    let is_placed_by_kueue = pod.mark("kueue.x-k8s.io/workload").is_some();
    let own = entries(&pod.spec()["nodeSelector"])
        .filter(move |(key, _)| !is_placed_by_kueue && *key != "kubernetes.io/hostname");
    own.filter_map(|(key, value)| Some((key, text(value)?)))
}

/// The labels that pods with GPUs ask for.
pub(super) fn selected_labels(objects: &Objects) -> BTreeSet<&str> {
    let pods =
        objects.of("Pod").filter(|pod| requests(pod).is_ok_and(|asked| asked.gpus + asked.slices > 0.0));
    pods.flat_map(selectors).map(|(key, _)| key).collect()
}

/// Init containers run one by one before the others, but for sidecars, which stay. A limit stands for a missing request.
fn requests(pod: &Object) -> Result<Resources> {
    let (mut running, mut starting) = (Resources::default(), Resources::default());
    let containers = items(&pod.spec()["containers"]).map(|container| (container, true));
    for (container, stays) in
        containers.chain(items(&pod.spec()["initContainers"]).map(|it| (it, it["restartPolicy"] == "Always")))
    {
        let [asked, limits] = [
            Resources::of(&container["resources"]["requests"])?,
            Resources::of(&container["resources"]["limits"])?,
        ];
        let own = asked.merged(limits, |asked, limit| if asked > 0.0 { asked } else { limit });
        match stays {
            true => running = running.merged(own, |a, b| a + b),
            false => starting = starting.merged(own, f64::max),
        }
    }
    Ok(running.merged(starting, f64::max))
}

pub(super) fn add(objects: &Objects, levels: &Levels, tenants: &Tenants, survey: &mut Survey) -> Result<()> {
    if objects.of("Pod").next().is_none() {
        return Ok(());
    }
    let (mut omissions, mut gangs, mut seen) =
        (Omissions::default(), IndexMap::<_, Vec<_>>::new(), BTreeSet::new());
    for pod in objects.of("Pod") {
        let (asked, host) =
            (pod.blame(requests(pod))?, text(&pod.spec()["nodeName"]).filter(|host| !host.is_empty()));
        let node = host.as_ref().and_then(|host| survey.nodes.get(host));
        let gpus = match node.and_then(|node| node.sharing) {
            Some(Sharing::TimeSlice(replicas)) if asked.gpus > 0.0 => share(1.0 / replicas as f64),
            _ => share(asked.gpus + asked.slices / 7.0),
        };
        let is_daemon =
            items(&pod.value["metadata"]["ownerReferences"]).any(|owner| owner["kind"] == "DaemonSet");
        let is_in_the_way =
            node.is_some_and(|node| node.gpu_count() > 0) && !is_daemon && asked != Resources::default();
        match &pod.value["status"]["phase"] {
            _ if !seen.insert((pod.namespace(), &pod.name)) => omissions.add("listed twice"),
            Value::String(phase) if phase == "Succeeded" || phase == "Failed" => {
                omissions.add("that had ended")
            }
            _ if gpus == 0.0 && !is_in_the_way => {
                omissions.add("without GPUs, of the system or on no GPU node")
            }
            _ => {
                // The pods of a job are all alike, so a gang of unlike ones becomes several.
                let gang = GANGS.iter().find_map(|key| pod.mark(key)).filter(|_| gpus >= 1.0);
                let key = (
                    pod.namespace(),
                    gang.is_some(),
                    gang.unwrap_or(pod.name.clone()),
                    gpus.to_bits(),
                    host.is_some(),
                    node.and_then(|node| node.model()),
                );
                gangs.entry(key).or_default().push((pod, asked, host, gpus));
                pod.ignore_all_but(&USED, survey);
            }
        }
    }
    let mut uses = IndexMap::<_, u32>::new();
    for ((namespace, _, name, ..), pods) in gangs {
        let (first, gpus) = (pods[0].0, pods[0].3);
        let all = pods.iter().fold(Resources::default(), |sum, pod| sum.merged(pod.1, |a, b| a + b));
        let id =
            match *uses.entry((namespace.clone(), name.clone())).and_modify(|count| *count += 1).or_insert(1)
            {
                1 => format!("{namespace}/{name}"),
                count => format!("{namespace}/{name}/{count}"),
            };
        let hosts = pods.iter().filter_map(|pod| pod.2.clone()).collect();
        let mut job = Job {
            id,
            gpus: gpus * pods.len() as f64,
            cpus: all.cpus(),
            memory: all.memory(),
            hosts,
            ..Job::default()
        };
        if gpus >= 1.0 {
            job.set("gpus_per_task", gpus as i64);
        }
        add_terms(&mut job, first, levels, tenants);
        snapshot::add(job, survey)?;
    }
    omissions.report("pod", survey);
    Ok(())
}

/// Rounded down to a millionth, so that the shares of one GPU still fit it; above one GPU, rounded up to whole ones.
fn share(gpus: f64) -> f64 {
    if gpus < 1.0 { (gpus * 1e6).floor() / 1e6 } else { gpus.ceil() }
}

fn add_terms(job: &mut Job, pod: &Object, levels: &Levels, tenants: &Tenants) {
    let queue = pod.label("kueue.x-k8s.io/queue-name").or(pod.label("kueue.x-k8s.io/local-queue-name"));
    let queue = queue.and_then(|queue| tenants.get(&(pod.namespace(), queue)).cloned());
    job.set(
        "tenant",
        pod.label("kueue.x-k8s.io/cluster-queue-name").or(queue).unwrap_or_else(|| pod.namespace()),
    );
    pod.spec()["priority"]
        .as_i64()
        .filter(|&priority| priority != 0)
        .into_iter()
        .for_each(|priority| job.set("priority", priority));
    let needs = Vec::from_iter(
        selectors(pod)
            .filter(|(_, value)| job.gpus > 0.0 && !value.is_empty())
            .map(|(key, value)| format!("{key}={value}")),
    );
    if !needs.is_empty() {
        job.set("needs", needs.join(","));
    }
    for (key, annotation) in SHAPES {
        pod.mark(annotation)
            .and_then(|label| levels.get(&label)?.clone())
            .into_iter()
            .for_each(|level| job.set(key, level));
    }
}
