//! Keeps a small record of each Pod, Job and Workload in place of its JSON, since a history may have millions.

use std::hash::Hash;
use std::rc::Rc;

use itertools::Itertools;
use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::object::{Object, tag};
use super::selectors::HOSTNAME_LABEL;
use super::submission::{
    EarlierRun, End, Evictions, INACTIVE, Name, Pods, Queueing, Stage, Submission, UnixTime,
};
use super::template::{
    EXCLUSIVE_TOPOLOGY_TAGS, POD_GROUP_TAGS, PodResources, Rules, Template, TopologyRequest,
};
use super::unsimulated;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::wording::quoted;
use crate::import::documents::{entries, integer, is_true, items, name, text};

/// The labels and annotations that name the Workload of a pod or a Job.
const WORKLOAD_TAGS: &str =
    "kueue.x-k8s.io/workload kueue.x-k8s.io/prebuilt-workload-name kueue.x-k8s.io/pod-group-name";
/// These name the job that a pod is one of, whose pods work only all together.
const FAMILY_TAGS: &str =
    "jobset.sigs.k8s.io/jobset-name training.kubeflow.org/job-name leaderworkerset.sigs.k8s.io/group-key";
const OTHER_QUEUE_TAGS: &str =
    "kai.scheduler/queue runai/queue scheduling.volcano.sh/queue-name volcano.sh/queue-name";

/// Labels and annotations of a job that ask for what is not simulated, with the name of that.
const UNSIMULATED_TAGS: [(&str, &str); 4] = [
    ("kueue.x-k8s.io/elastic-job", "Elastic jobs"),
    ("kueue.x-k8s.io/job-min-parallelism", "Partial admission"),
    ("kueue.x-k8s.io/wait-for-pods-ready", "waitForPodsReady of single jobs"),
    (EXCLUSIVE_TOPOLOGY_TAGS, "Pod anti-affinity"),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Pod,
    Job,
    Workload,
}

/// An object that owns another. A uid is kept as its hash.
#[derive(Clone)]
pub(super) struct Owner {
    pub kind: Name,
    pub name: Name,
    pub uid: Option<u64>,
}

/// The groups that a pod or a Job says that it belongs to.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Membership {
    pub workload: Option<String>,
    pub pod_group: Option<String>,
    /// Tells the copies of one group apart, in Kubernetes 1.35.
    pub replica_key: Option<String>,
    pub family: Option<String>,
    pub app_wrapper: Option<String>,
    /// Whether the pods of a Job find each other by their indices, and so work only all together.
    pub is_distributed: bool,
    /// Whether the pod is one that a node always has: a DaemonSet's, or a static pod.
    pub is_daemon: bool,
}

#[derive(Clone)]
pub(super) struct Record {
    pub kind: Kind,
    pub uid: Option<u64>,
    pub owners: Box<[Owner]>,
    pub membership: Rc<Membership>,
    /// When a pod was evicted or preempted.
    pub disrupted: Option<UnixTime>,
    /// When the Job of a pod was created and when Kueue admitted it, if the pod was made well after that.
    pub admission: Option<[UnixTime; 2]>,
    /// The object as a job of its own.
    pub job: Submission,
}

/// Gives equal values one allocation.
struct Interner<T: ?Sized>(FxHashSet<Rc<T>>);

impl<T: ?Sized> Default for Interner<T> {
    fn default() -> Self {
        Self(FxHashSet::default())
    }
}

impl<T: ?Sized + Eq + Hash> Interner<T> {
    fn share(&mut self, value: impl Into<Rc<T>>) -> Rc<T> {
        let value = value.into();
        self.0.get(&value).cloned().unwrap_or_else(|| {
            self.0.insert(value.clone());
            value
        })
    }
}

#[derive(Default)]
pub(super) struct Records {
    all: Vec<Record>,
    /// Each key is the hash of a uid, or else of a kind, a namespace and a name. Each value is an index into `all`.
    positions: FxHashMap<u64, usize>,
    names: Interner<str>,
    resources: Interner<PodResources>,
    rules: Interner<Rules>,
    queueings: Interner<Queueing>,
    memberships: Interner<Membership>,
}

fn hashed_uid(value: &Value) -> Option<u64> {
    name(&value["uid"]).map(|uid| xxh3_64(uid.as_bytes()))
}

/// Reads the date under a key. The start of 1970 stands for no date.
pub(super) fn date(map: &Value, key: &str) -> Result<Option<UnixTime>> {
    let Some(written) = name(&map[key]) else { return Ok(None) };
    let seconds =
        written.parse::<Timestamp>().ok().and_then(|it| UnixTime::try_from(it.as_second().max(0)).ok());
    seconds.map(|seconds| (seconds > 0).then_some(seconds)).ok_or_else(|| {
        Error::new(format!("{} is not a date", quoted(&written)))
            .help("write it as in 2026-03-02T10:00:00Z")
            .under(&[key])
    })
}

/// Returns the condition of a type if it is true, and else null.
fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    items(&status["conditions"])
        .find(|it| it["type"] == kind && is_true(&it["status"]))
        .unwrap_or(&Value::Null)
}

/// Returns since when a condition has been true.
fn since(status: &Value, kind: &str) -> Result<Option<UnixTime>> {
    date(condition(status, kind), "lastTransitionTime")
}

/// Reads a number of pods.
pub(super) fn count(map: &Value, key: &str) -> Result<Option<u32>> {
    let count = integer::<u32>(map, key)?;
    if count.is_some_and(|count| u64::from(count) > limits::PODS.most) {
        return Err(limits::PODS.exceeded().under(&[key]));
    }
    Ok(count)
}

/// Reads a time limit. One of over a century stands for none.
fn seconds(map: &Value, key: &str) -> Result<Option<u32>> {
    Ok(integer::<u64>(map, key)?.and_then(|seconds| seconds.try_into().ok()).filter(|&seconds| seconds > 0))
}

/// Returns how many pods a Job runs at once.
pub(super) fn parallelism(spec: &Value) -> Result<u32> {
    Ok(count(spec, "parallelism")?.unwrap_or(1).min(integer(spec, "completions")?.unwrap_or(u32::MAX)))
}

impl Records {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn into_vec(self) -> Vec<Record> {
        self.all
    }

    /// Adds an object, and returns whether one of its name was there already and neither has a uid. Of two copies of an
    /// object, a finished one is the later.
    pub fn add(&mut self, object: &Object) -> Result<bool> {
        let record = self.record(object)?;
        let by_name =
            || xxh3_64(format!("{} {} {}", object.kind, record.job.namespace, object.name).as_bytes());
        let position = *self.positions.entry(record.uid.unwrap_or_else(by_name)).or_insert(self.all.len());
        let is_duplicate = position < self.all.len() && record.uid.is_none();
        match self.all.get_mut(position) {
            Some(old)
                if old.job.is_finished() && (!record.job.is_finished() || record.job.missed.is_some()) => {}
            Some(old) => *old = record,
            None => self.all.push(record),
        }
        limits::JOBS.check(self.all.len() as u64).map(|()| is_duplicate)
    }

    /// Reads an object as a job with no pods yet, in the queue that its labels name.
    pub fn submission(&mut self, object: &Object) -> Result<Submission> {
        let metadata = object.metadata();
        let is_workload = object.kind == "Workload";
        let queueing = Queueing {
            local_queue: match is_workload {
                true => Some(text(&object.spec()["queueName"]).unwrap_or_default()),
                false => tag(metadata, "kueue.x-k8s.io/queue-name kueue.x-k8s.io/local-queue-name"),
            },
            cluster_queue: name(&object.status()["admission"]["clusterQueue"])
                .or_else(|| tag(metadata, "kueue.x-k8s.io/cluster-queue-name")),
            priority_class: tag(metadata, "kueue.x-k8s.io/priority-class").or_else(|| {
                let (spec, reference) = (object.spec(), &object.spec()["priorityClassRef"]);
                let is_kueues = spec["priorityClassSource"] == "kueue.x-k8s.io/workloadpriorityclass";
                let old = name(&spec["priorityClassName"]).filter(|_| is_kueues);
                name(&reference["name"]).filter(|_| reference["kind"] == "WorkloadPriorityClass").or(old)
            }),
            other_queue: tag(metadata, OTHER_QUEUE_TAGS),
        };
        let (namespace, queueing) = (self.names.share(object.namespace()), self.queueings.share(queueing));
        let mut job = Submission::new(namespace, object.name.as_str().into(), queueing, Vec::new());
        job.created = date(metadata, "creationTimestamp")?;
        job.limit_time(tag(metadata, "kueue.x-k8s.io/max-exec-time-seconds").and_then(|it| it.parse().ok()));
        let used = UNSIMULATED_TAGS
            .into_iter()
            .filter(|(key, _)| tag(metadata, key).is_some_and(|value| value != "false"));
        job.omissions.extend(used.map(|(_, name)| name.to_owned()));

        Ok(job)
    }

    /// Reads `count` pods of a template.
    pub fn pods(&mut self, set: &str, template: &Value, count: u32) -> Result<Pods> {
        let resources = PodResources::parse(template, &Value::Null, true)?;
        Ok(self.shared_pods(set, resources, Rules::parse(template, true)?, count))
    }

    fn shared_pods(&mut self, set: &str, resources: PodResources, rules: Rules, count: u32) -> Pods {
        let template =
            Template { resources: self.resources.share(resources), rules: self.rules.share(rules) };
        Pods {
            set: self.names.share(set),
            template,
            count,
            hosts: Vec::new(),
            flavors: None,
            end: End::WithJob,
        }
    }

    pub fn record(&mut self, object: &Object) -> Result<Record> {
        let (metadata, mut job) = (object.metadata(), self.submission(object)?);
        let (kind, pod) = match object.kind.as_str() {
            "Pod" => (Kind::Pod, &object.value),
            "Job" => (Kind::Job, &object.spec()["template"]),
            _ => (Kind::Workload, &Value::Null),
        };
        match kind {
            Kind::Pod => self.read_pod(object, &mut job)?,
            Kind::Job => self.read_job(object, &mut job)?,
            Kind::Workload => self.read_workload(object, &mut job)?,
        }
        read_deletion(&metadata["annotations"], &mut job)?;
        let mut owners = Vec::new();
        for owner in items(&metadata["ownerReferences"]) {
            let kind = self.names.share(text(&owner["kind"]).unwrap_or_default());
            owners.push(Owner {
                kind,
                name: text(&owner["name"]).unwrap_or_default().into(),
                uid: hashed_uid(owner),
            });
        }
        if kind == Kind::Pod
            && owners.is_empty()
            && let Some(job) = tag(metadata, "batch.kubernetes.io/job-name job-name")
        {
            owners.push(Owner { kind: self.names.share("Job"), name: job.into(), uid: None });
        }
        if kind == Kind::Workload
            && owners.is_empty()
            && let Some(uid) = tag(metadata, "kueue.x-k8s.io/job-uid")
        {
            owners.push(Owner {
                kind: self.names.share("Job"),
                name: "".into(),
                uid: Some(xxh3_64(uid.as_bytes())),
            });
        }
        let tag = |keys| tag(metadata, keys).or_else(|| tag(&pod["metadata"], keys));
        let reference = &pod["spec"]["workloadRef"];
        let is_indexed = object.spec()["completionMode"] == "Indexed"
            || tag("batch.kubernetes.io/job-completion-index").is_some();
        let membership = Membership {
            workload: tag(WORKLOAD_TAGS),
            pod_group: name(&pod["spec"]["schedulingGroup"]["podGroupName"])
                .or_else(|| Some(format!("{}/{}", name(&reference["name"])?, name(&reference["podGroup"])?)))
                .or_else(|| tag(POD_GROUP_TAGS)),
            replica_key: name(&reference["podGroupReplicaKey"]),
            family: tag(FAMILY_TAGS),
            app_wrapper: tag("workload.codeflare.dev/appwrapper"),
            is_distributed: is_indexed && name(&pod["spec"]["subdomain"]).is_some(),
            is_daemon: owners.iter().any(|owner| ["DaemonSet", "Node"].contains(&&*owner.kind))
                || tag("kubernetes.io/config.mirror").is_some(),
        };
        job.pods.shrink_to_fit();
        Ok(Record {
            kind,
            uid: hashed_uid(metadata),
            owners: owners.into(),
            membership: self.memberships.share(membership),
            disrupted: since(object.status(), "DisruptionTarget")?,
            admission: None,
            job,
        })
    }

    fn read_pod(&mut self, object: &Object, job: &mut Submission) -> Result<()> {
        let (spec, status) = (object.spec(), object.status());
        let host = name(&spec["nodeName"]);
        if host.is_some() || status["phase"] != "Pending" {
            job.started = since(status, "PodScheduled")?.or(date(status, "startTime")?);
        }
        let gates = Vec::from_iter(items(&spec["schedulingGates"]).filter_map(|gate| gate["name"].as_str()));
        job.stage = match status["phase"].as_str() {
            Some("Succeeded") => Stage::Finished("completed"),
            Some("Failed") => Stage::Finished(cause_of_failure(status)),
            _ if gates.iter().any(|gate| !gate.starts_with("kueue.x-k8s.io/")) => {
                Stage::Held("with a scheduling gate")
            }
            _ if gates.contains(&"kueue.x-k8s.io/admission") => Stage::Queued,
            _ => Stage::Admitted,
        };
        job.ended = match job.is_finished() {
            true => end_of_pod(status)?,
            false => date(object.metadata(), "deletionTimestamp")?,
        };
        job.limit_time(seconds(spec, "activeDeadlineSeconds")?);
        let resources =
            PodResources::parse(&object.value, if job.is_finished() { &Value::Null } else { status }, false)?;
        let set =
            tag(object.metadata(), "kueue.x-k8s.io/podset kueue.x-k8s.io/role-hash").unwrap_or_default();
        let mut pods = self.shared_pods(&set, resources, Rules::parse(&object.value, false)?, 1);
        pods.hosts = Vec::from_iter(host.map(|host| self.names.share(host)));
        job.pods.push(pods);
        Ok(())
    }

    fn read_job(&mut self, object: &Object, job: &mut Submission) -> Result<()> {
        let (spec, status) = (object.spec(), object.status());
        let failure = condition(status, "Failed");
        job.stage = match (condition(status, "Complete").is_null(), failure.is_null()) {
            (_, false) if failure["reason"] == "DeadlineExceeded" => Stage::Finished("timeout"),
            (_, false) => Stage::Finished("failed"),
            (false, _) => Stage::Finished("completed"),
            _ if !status["completionTime"].is_null() => Stage::Finished("completed"),
            // A manifest has no status, and Kueue suspends its Job when it is created.
            _ if job.queueing.is_kueue() && (is_true(&spec["suspend"]) || status["startTime"].is_null()) => {
                Stage::Queued
            }
            _ if is_true(&spec["suspend"]) => Stage::Held("marked suspended"),
            _ => Stage::Admitted,
        };
        if matches!(job.stage, Stage::Admitted | Stage::Finished(_)) {
            job.started = date(status, "startTime")?;
        }
        job.ended =
            date(status, "completionTime")?.or(since(status, "Complete")?).or(since(status, "Failed")?);
        job.is_wait_known = job.queueing.is_kueue();
        job.limit_time(seconds(spec, "activeDeadlineSeconds")?);
        job.limit_time(seconds(&spec["template"]["spec"], "activeDeadlineSeconds")?);
        job.omissions.extend(unsimulated::fields("Job", spec));
        if spec["managedBy"] == "kueue.x-k8s.io/multikueue" {
            job.omissions.push("MultiKueue".to_owned());
        }
        let mut count = parallelism(spec)?;
        if let Some(completions) = integer::<u32>(spec, "completions")?.filter(|_| !job.is_finished()) {
            count = count.min(completions.saturating_sub(integer(status, "succeeded")?.unwrap_or(0)));
        }
        let set = tag(object.metadata(), "jobset.sigs.k8s.io/replicatedjob-name").unwrap_or_default();
        job.pods.push(self.pods(&set, &spec["template"], count)?);
        Ok(())
    }

    fn read_workload(&mut self, object: &Object, job: &mut Submission) -> Result<()> {
        let (spec, status) = (object.spec(), object.status());
        let finished = condition(status, "Finished");
        job.stage = match finished["reason"].as_str() {
            Some("Failed" | "FailedToStart") => Stage::Finished("failed"),
            Some("OutOfSync" | "OwnerNotFound" | "AdmissionChecksRejected") => Stage::Finished("cancelled"),
            _ if !finished.is_null() => Stage::Finished("completed"),
            _ if spec["active"] == false => Stage::Held(INACTIVE),
            _ if status["admission"].is_object() || !condition(status, "QuotaReserved").is_null() => {
                Stage::Admitted
            }
            _ => Stage::Queued,
        };
        job.priority = integer(spec, "priority")?;
        job.started = since(status, "Admitted")?;
        job.ended = since(status, "Finished")?;
        job.limit_time(seconds(spec, "maximumExecutionTimeSeconds")?);
        job.evictions = evictions(status)?.map(Box::new);
        job.omissions.extend(unsimulated::fields("Workload", spec));
        for set in items(&spec["podSets"]) {
            job.omissions.extend(unsimulated::fields("Workload.podSets", set));
            job.omissions.extend(unsimulated::fields("Workload.topologyRequest", &set["topologyRequest"]));
            let pods = self.pod_set(set, status, job)?;
            job.is_gang |= pods.template.rules.names_pod_group;
            job.pods.push(pods);
        }
        Ok(())
    }

    /// Reads a PodSet of a Workload, with what Kueue assigned to it.
    fn pod_set(&mut self, set: &Value, status: &Value, job: &Submission) -> Result<Pods> {
        let set_name = name(&set["name"]).unwrap_or_else(|| "main".to_owned());
        let entry = |list| {
            items(list).find(|it| it["name"].as_str().unwrap_or("main") == set_name).unwrap_or(&Value::Null)
        };
        let assignment = entry(&status["admission"]["podSetAssignments"]);
        let mut pod_count = count(assignment, "count")?.or(count(set, "count")?).unwrap_or(1);
        let reclaimable = count(entry(&status["reclaimablePods"]), "count")?.unwrap_or(0);
        if !job.is_finished() {
            pod_count = pod_count.min(count(set, "count")?.unwrap_or(1).saturating_sub(reclaimable));
        }
        let mut rules = Rules::parse(&set["template"], true)?;
        if rules.priority_class.is_some() && job.queueing.priority_class.is_none() {
            // The Workload then has its priority from its pods' class.
            rules.priority = rules.priority.or(job.priority);
        }
        let mut request = TopologyRequest::parse(&set["topologyRequest"])?;
        if request.is_for_kueue {
            request.group = request.group.or(rules.topology.group.take_if(|_| rules.topology.is_for_kueue));
            rules.topology = request;
        }
        let resources = PodResources::parse(&set["template"], &Value::Null, true)?;
        let mut pods = self.shared_pods(&set_name, resources, rules, pod_count);
        pods.end = if reclaimable > 0 { End::Unknown } else { End::WithJob };
        let flavors =
            entries(&assignment["flavors"]).filter_map(|(_, flavor)| name(flavor)).unique().join(",");
        pods.flavors = (!flavors.is_empty()).then(|| self.names.share(flavors));
        for (host, count) in assigned_hosts(&assignment["topologyAssignment"])? {
            let count = (count as usize).min(pod_count as usize - pods.hosts.len());
            pods.hosts.extend(std::iter::repeat_n(self.names.share(host), count));
        }
        pods.hosts.shrink_to_fit();
        Ok(pods)
    }
}

/// Ends a job that a snapshot marked as deleted, at the time when it was last seen.
fn read_deletion(annotations: &Value, job: &mut Submission) -> Result<()> {
    if let Some(seen) = date(annotations, "rackwise/last-seen")? {
        job.ended = Some(seen).max(job.created).max(job.started);
        job.missed = date(annotations, "rackwise/missed")?.max(job.ended);
        if !matches!(job.stage, Stage::Held(_)) {
            job.stage = Stage::Finished("cancelled");
        }
    }
    Ok(())
}

/// Returns each hostname of a `topologyAssignment` with its number of pods. There are none if the assignment ends at a
/// wider level. v1beta1 lists domains, and v1beta2 packs them into slices.
fn assigned_hosts(assignment: &Value) -> Result<Vec<(String, u32)>> {
    let mut hosts = Vec::new();
    let Some(level) = items(&assignment["levels"]).position(|label| label == HOSTNAME_LABEL) else {
        return Ok(hosts);
    };
    for domain in items(&assignment["domains"]) {
        hosts
            .push((text(&domain["values"][level]).unwrap_or_default(), count(domain, "count")?.unwrap_or(0)));
    }
    for slice in items(&assignment["slices"]) {
        let (values, counts) = (&slice["valuesPerLevel"][level], &slice["podCounts"]);
        let [prefix, suffix] =
            ["prefix", "suffix"].map(|key| text(&values["individual"][key]).unwrap_or_default());
        let roots = items(&values["individual"]["roots"]).filter_map(text);
        let names =
            text(&values["universal"]).into_iter().chain(roots.map(|root| format!("{prefix}{root}{suffix}")));
        for (index, host) in names.enumerate() {
            let own = counts["individual"][index].as_u64().and_then(|count| count.try_into().ok());
            hosts.push((host, own.or(count(counts, "universal")?).unwrap_or(0)));
        }
    }
    Ok(hosts)
}

/// Reads what a Workload's status shows of its evictions. Kueue keeps only the date of the last one and the total time
/// of the earlier runs, so a run is known only if it was the only earlier one.
fn evictions(status: &Value) -> Result<Option<Evictions>> {
    let counts = items(&status["schedulingStats"]["evictions"]).filter_map(|entry| entry["count"].as_u64());
    let count = counts.fold(0, u64::saturating_add);
    if count == 0 && !items(&status["conditions"]).any(|condition| condition["type"] == "Evicted") {
        return Ok(None);
    }
    // v1beta1 spells the field so.
    let used = seconds(status, "accumulatedPastExecutionTimeSeconds")?
        .or(seconds(status, "accumulatedPastExexcutionTimeSeconds")?);
    let evicted = since(status, "Evicted")?;
    let reason = condition(status, "Evicted")["reason"].as_str().unwrap_or_default();
    let run = evicted.or(since(status, "Requeued")?).zip(used).filter(|_| count == 1);
    Ok(Some(Evictions {
        runs: Vec::from_iter(run.map(|(end, used)| EarlierRun {
            start: end.saturating_sub(used),
            end,
            hosts: Vec::new(),
        })),
        seconds_used: used.unwrap_or(0),
        timed_out: evicted.filter(|_| reason == "PodsReadyTimeout"),
        evicted,
        is_out_of_time: reason.ends_with("MaximumExecutionTimeExceeded"),
        requeue_at: date(&status["requeueState"], "requeueAt")?,
        is_first: count <= 1,
    }))
}

fn container_ends(status: &Value) -> impl Iterator<Item = &Value> {
    items(&status["containerStatuses"])
        .chain(items(&status["initContainerStatuses"]))
        .map(|it| &it["state"]["terminated"])
}

/// Returns when a pod's last container ended, or else when its status last changed.
fn end_of_pod(status: &Value) -> Result<Option<UnixTime>> {
    let mut end = None;
    for ended in container_ends(status) {
        end = end.max(date(ended, "finishedAt")?);
    }
    if end.is_none() {
        for condition in items(&status["conditions"]) {
            end = end.max(date(condition, "lastTransitionTime")?);
        }
    }
    Ok(end)
}

/// Returns the job key `state` of a pod that failed.
fn cause_of_failure(status: &Value) -> &'static str {
    match (status["reason"].as_str(), condition(status, "DisruptionTarget")["reason"].as_str()) {
        (Some("DeadlineExceeded"), _) => "timeout",
        (Some("NodeLost" | "NodeShutdown"), _) | (_, Some("DeletionByTaintManager" | "DeletionByPodGC")) => {
            "node_fail"
        }
        (_, Some("PreemptionByScheduler" | "EvictionByEvictionAPI")) => "cancelled",
        _ if container_ends(status).any(|ended| ended["reason"] == "OOMKilled") => "out_of_memory",
        _ => "failed",
    }
}
