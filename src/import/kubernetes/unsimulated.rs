//! Judges each field that the scenario has no key for. It is either known to be harmless, or named in
//! `[not_simulated]` with its effect.

use serde_json::Value;

use crate::import::documents::entries;
use crate::import::names::is_listed;
use crate::import::not_simulated::NotSimulated;

/// The fields that are simulated or harmless, by the place where they stand. Harmless ones describe what runs inside a
/// pod, name hosts and files, or say how finished objects are cleaned up. A star stands for any ending.
const KNOWN_FIELDS: &[(&str, &str)] = &[
    ("Node", "taints unschedulable podCIDR* providerID externalID configSource"),
    (
        "Pod",
        "containers initContainers resources overhead resourceClaims runtimeClassName nodeName nodeSelector affinity \
         tolerations priority priorityClassName preemptionPolicy schedulerName schedulingGates schedulingGroup \
         workloadRef activeDeadlineSeconds terminationGracePeriodSeconds volumes automountServiceAccountToken dns* \
         enableServiceLinks ephemeralContainers host* imagePullSecrets os readinessGates restartPolicy \
         securityContext serviceAccount* setHostnameAsFQDN shareProcessNamespace subdomain",
    ),
    (
        "Pod.containers",
        "resources restartPolicy* ports name image* command args workingDir env* volume* livenessProbe \
         readinessProbe startupProbe lifecycle terminationMessage* securityContext stdin* tty resizePolicy",
    ),
    (
        "Job",
        "template parallelism completions completionMode suspend activeDeadlineSeconds backoffLimit* \
         maxFailedIndexes podFailurePolicy podReplacementPolicy successPolicy selector manualSelector \
         ttlSecondsAfterFinished managedBy",
    ),
    ("Workload", "podSets queueName priority priorityClass* active maximumExecutionTimeSeconds"),
    ("Workload.podSets", "name count template topologyRequest"),
    (
        "Workload.topologyRequest",
        "required preferred unconstrained podSetGroupName podSetSliceRequiredTopology podSetSliceSize \
         podsetSliceRequiredTopologyConstraints podIndexLabel subGroupIndexLabel subGroupCount",
    ),
    (
        "ClusterQueue",
        "resourceGroups cohort cohortName queueingStrategy namespaceSelector flavorFungibility preemption \
         stopPolicy fairSharing admissionScope",
    ),
    ("ClusterQueue.preemption", "reclaimWithinCohort withinClusterQueue borrowWithinCohort"),
    ("ClusterQueue.flavorFungibility", "whenCanBorrow whenCanPreempt preference"),
    ("Cohort", "parent parentName resourceGroups fairSharing"),
    ("quota", "name nominalQuota borrowingLimit lendingLimit"),
    ("ResourceFlavor", "nodeLabels nodeTaints tolerations topologyName"),
    ("LocalQueue", "clusterQueue stopPolicy fairSharing"),
    ("Topology", "levels"),
    (
        "Configuration",
        "apiVersion kind metadata namespace webhook leaderElection metrics health pprofBindAddress controller tls \
         internalCertManagement clientConnection integrations manageJobsWithoutQueueName \
         managedJobsNamespaceSelector objectRetentionPolicies visibilityServer queueVisibility multiKueue \
         admissionFairSharing waitForPodsReady fairSharing resources featureGates",
    ),
    (
        "Configuration.waitForPodsReady",
        "enable timeout recoveryTimeout blockAdmission requeuingStrategy maxTimeoutOnWorkload",
    ),
    ("Configuration.fairSharing", "enable preemptionStrategies"),
    (
        "Configuration.resources",
        "excludeResourcePrefixes transformations deviceClassMappings quotaCheckStrategy",
    ),
    (
        "KubeSchedulerConfiguration",
        "apiVersion kind metadata profiles percentageOfNodesToScore parallelism leaderElection clientConnection \
         enableProfiling enableContentionProfiling delayCacheUntilActive healthzBindAddress metricsBindAddress \
         podInitialBackoffSeconds podMaxBackoffSeconds",
    ),
    ("profile", "schedulerName percentageOfNodesToScore plugins pluginConfig"),
    ("NodeResourcesFit", "apiVersion kind scoringStrategy"),
    (
        "PodGroup",
        "minMember minResources minTaskMember queue networkTopology topologyConstraint schedulingPolicy \
         schedulingConstraints podGroupTemplateRef priority priorityClassName scheduleTimeoutSeconds \
         markUnschedulable schedulingBackoff parallelism completions backoffLimit",
    ),
    (
        "Queue",
        "capability deserved weight parent resources parentQueue displayName reclaimable priority guarantee \
         dequeueStrategy preemptMinRuntime reclaimMinRuntime",
    ),
    ("HyperNode", "tier tierName members"),
];

/// What each group of fields or features does on the real cluster, and which way the answer errs without it. Names are
/// parted by commas.
const EFFECTS: &[(&str, &str)] = &[
    (
        "Pod affinity,Pod anti-affinity",
        "These pods seek or avoid other pods, which is not held against them here, so they may fit too easily.",
    ),
    (
        "Pod.topologySpreadConstraints,PodTopologySpread.defaultConstraints",
        "Pods are spread over domains there and not here, so nodes are chosen differently, and pods may fit too easily.",
    ),
    (
        "Pod.volumes",
        "A persistent volume may tie a pod to a zone or a node. Here it may start and restart anywhere.",
    ),
    (
        "Pod.hostPort",
        "Two pods with one host port cannot share a node. Here they can, so they may fit too easily.",
    ),
    (
        "Pod.terminationGracePeriodSeconds",
        "These pods may keep their GPUs for over 30 seconds when evicted, so a job that preempts may really start later.",
    ),
    (
        "resource *",
        "Nodes also run out of this resource, which is not counted on them, so real waits may be longer.",
    ),
    (
        "ResourceClaim selectors",
        "These claims choose among GPUs by their attributes. Here any GPU of a DRA driver will do, so they may fit too \
         easily.",
    ),
    (
        "ResourceClaims that no file gives",
        "Their devices count as nothing, so GPUs may seem free that are not. Add the ResourceClaims and \
         ResourceClaimTemplates.",
    ),
    (
        "Device taints",
        "Some GPUs are tainted, so that most claims cannot get them. Here all can, so capacity may be too high.",
    ),
    (
        "MIG layout",
        "The real GPUs have fixed instances. Here a GPU is cut as jobs ask, and a request that names no profile takes a \
         whole one, so waits for MIG may differ either way.",
    ),
    (
        "Unlike GPU units",
        "One unit of a GPU resource is a whole GPU on some of the nodes and a part on others. A quota is then read in \
         whole GPUs, and so is a request for several, so both may be too large.",
    ),
    (
        "Several parts of GPUs in a pod",
        "Each time slice or instance is a job here, so those of one pod may get different nodes, and fit too easily.",
    ),
    (
        "PriorityClasses that no file gives",
        "Their jobs get the priority 0, so the order of the queue and preemption may be wrong. Add the PriorityClasses \
         and WorkloadPriorityClasses.",
    ),
    (
        "Queues that no file gives",
        "Their jobs are held to no quota, so real waits may be longer. Add the ClusterQueues and LocalQueues.",
    ),
    (
        "Resources that a ClusterQueue does not cover",
        "Kueue admits no job that asks for one. Here such a resource has no quota, so the job may start.",
    ),
    (
        "Topology levels that no node has",
        "Jobs ask for these labels as levels. Here they are placed without them, so they may fit too easily.",
    ),
    (
        "PodSet slices",
        "A job has one size of slice here, of whole GPUs, at a level that nests. Other slices are left out, so these \
         jobs may fit too easily.",
    ),
    (
        "Workload.podSets.minCount,Partial admission",
        "Kueue may admit these jobs with fewer pods. Here they wait for all, so real waits may be shorter.",
    ),
    (
        "Elastic jobs",
        "These jobs change their size, or run with fewer than all their pods. Here each keeps one size.",
    ),
    (
        "ClusterQueue.admissionChecks,ClusterQueue.admissionChecksStrategy,MultiKueue",
        "A job that has quota also waits for these checks, which may add nodes or send it to another cluster. Here it \
         starts on these nodes, so waits may differ either way.",
    ),
    (
        "Admission fair sharing",
        "Kueue orders these queues by the past usage of each LocalQueue. Here they go by priority and age, so waits \
         fall on other teams.",
    ),
    (
        "ClusterQueue.namespaceSelector",
        "These queues admit jobs of no namespace, or of those with labels that no file gives. Here a request is \
         admitted from any, so it may fit too easily. Add the Namespaces.",
    ),
    (
        "ReclaimOnly",
        "Kueue preempts only to take back nominal quota. Here it also preempts for fair shares, so too many jobs may be \
         evicted.",
    ),
    (
        "Configuration.resources.transformations",
        "Kueue charges these resources to the quota of GPUs, CPUs or memory. Here jobs are charged what they hold, so \
         waits for quota may differ either way.",
    ),
    (
        "Configuration.deviceClassMappings.sources",
        "Kueue charges these devices by their counters or capacity. Here that quota has no limit, so real waits may be \
         longer.",
    ),
    ("feature gate *", "This gate may change what Kueue decides. Here Kueue 0.19 has its default gates."),
    (
        "Kueue's Configuration",
        "No file gives it, so its defaults are taken: no fair sharing, and waitForPodsReady only from Kueue 0.19. If \
         yours differs, so do waits and evictions. Add the ConfigMap kueue-manager-config.",
    ),
    (
        "Kueue's version",
        "No file gives it, so waitForPodsReady is taken to be on, as it is by default from Kueue 0.19. For an older one, \
         set kueue.waitForPodsReady.enable = false.",
    ),
    (
        "KubeSchedulerConfiguration",
        "No file gives it, so pods are spread over nodes as by default. If your scheduler packs them, large jobs really \
         fit more easily. Add its configuration.",
    ),
    (
        "KubeSchedulerConfiguration.extenders,plugin *",
        "This may refuse nodes or choose others, so jobs may start elsewhere, and at other times.",
    ),
    (
        "KubeSchedulerConfiguration.podMaxBackoffSeconds",
        "A pod that did not fit may wait this long for its next try, so real waits may be longer.",
    ),
    (
        "scored resource *",
        "kube-scheduler also scores nodes by this resource. Here it does not, so it may choose other nodes.",
    ),
    (
        "NodeAffinity.addedAffinity",
        "It is applied to the imported jobs, but not to requests or jobs that you add, which may so fit too easily.",
    ),
    (
        "scheduler *",
        "Its pods are placed and preempted as kube-scheduler would. Its own order of the queue, fair shares, packing \
         and reclaiming are left out, so waits may differ either way.",
    ),
    (
        "Queue limits on other resources",
        "Only the GPUs of these queues have a quota here, so real waits may be longer.",
    ),
    ("Closed queues", "These queues take no new jobs. Here they do, so a request may fit too easily."),
    (
        "PodGroup.subGroups,PodGroup.subGroupPolicy",
        "Each subgroup has its own size and topology. Here only those of the whole group hold, so it may fit too easily.",
    ),
    (
        "Tolerations of cordoned nodes",
        "These pods may be bound to a cordoned node. Here it is out of service for all, so they may fit too seldom.",
    ),
    (
        "PodDisruptionBudget",
        "kube-scheduler spares the pods under a budget where it can, and a drain waits for them. Here they are evicted \
         like others.",
    ),
    (
        "ResourceQuota",
        "Pods beyond their namespace's quota are refused. Here namespaces have no quota, so a request may fit too easily.",
    ),
    (
        "Choice of GPUs by annotation",
        "These pods ask for GPUs of some types or ids. Here any will do, so they may fit too easily.",
    ),
    (
        "waitForPodsReady of single jobs",
        "These jobs have time limits of their own for getting their pods ready. Here they have those of the cluster.",
    ),
    (
        "Incomplete lists",
        "The files say that they lack some or all of these objects, so GPUs or quota may seem free that are not.",
    ),
    (
        "HAMi's split count",
        "Only so many pods may share a GPU, however small they are. Here any number may, so these may fit too easily.",
    ),
    (
        "GPUs of running shares",
        "The pods that share a node's GPUs are packed onto them anew here. They may really be spread over more of them, \
         so a whole GPU or a large share may seem free that is not.",
    ),
    (
        "Pods that end early",
        "Some pods of these jobs ended before the others. Here all keep their GPUs and quota to the job's end, so the \
         load and waits may be too high. The files lack those pods, or their slices or anti-affinity tie them together.",
    ),
    (
        "Autoscaler",
        "The real cluster adds and removes nodes. Here it keeps those of today, so waits may differ.",
    ),
];

const UNKNOWN: &str = "This field is not known to rackwise, so it may change the schedule either way.";

/// Whether a field has a value that turns it off.
pub(super) fn is_off(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(is_off),
        _ => false,
    }
}

/// The fields that are simulated or harmless in a place, with spaces between them, if the place is known.
pub(super) fn known_fields(place: &str) -> Option<&'static str> {
    KNOWN_FIELDS.iter().find(|(own, _)| *own == place).map(|(_, known)| *known)
}

/// Returns the name of each field of a map that is set, and is not known to be simulated or harmless in this place.
pub(super) fn fields<'a>(place: &'a str, map: &'a Value) -> impl Iterator<Item = String> + 'a {
    let known = known_fields(place).unwrap_or_default();
    let others = entries(map).filter(move |(key, value)| !is_off(value) && !is_listed(known, key));
    others.map(move |(key, _)| format!("{place}.{key}"))
}

/// Names a field or a feature in `[not_simulated]`. `owner` is the namespace, queue or node that has it, and is empty
/// for the whole cluster.
pub(super) fn note(omissions: &mut NotSimulated, name: &str, owner: &str) {
    omissions.add_for(name, effect(name), owner);
}

pub(super) fn effect(name: &str) -> &'static str {
    let is_meant =
        |entry: &str| entry.strip_suffix('*').map_or(entry == name, |start| name.starts_with(start));
    EFFECTS.iter().find(|(names, _)| names.split(',').any(is_meant)).map_or(UNKNOWN, |it| it.1)
}

/// Names each of the `fields` of a map.
pub(super) fn note_fields(omissions: &mut NotSimulated, place: &str, map: &Value, owner: &str) {
    for name in fields(place, map) {
        note(omissions, &name, owner);
    }
}
