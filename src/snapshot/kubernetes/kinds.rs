//! The kinds of object that a snapshot saves, and the file that each goes to.

use super::fields::{self, Fields};

pub(super) struct Kind {
    /// As `kubectl get` takes it: the plural, and then the API group unless that is the core group.
    pub resource: &'static str,
    pub name: &'static str,
    pub fields: &'static Fields,
}

const fn kind(resource: &'static str, name: &'static str, fields: &'static Fields) -> Kind {
    Kind { resource, name, fields }
}

pub(super) const NODES: Kind = kind("nodes", "Node", &fields::NODE);
pub(super) const NAMESPACES: Kind = kind("namespaces", "Namespace", &fields::METADATA_ONLY);

/// The kinds whose objects finish, and so make up a history.
pub(super) const WORK: &[Kind] = &[
    kind("workloads.kueue.x-k8s.io", "Workload", &fields::WORKLOAD),
    kind("jobs.batch", "Job", &fields::JOB),
    kind("pods", "Pod", &fields::POD),
];

const SCHEDULING: &[Kind] = &[
    NAMESPACES,
    kind("priorityclasses.scheduling.k8s.io", "PriorityClass", &fields::PRIORITY_CLASS),
    kind("runtimeclasses.node.k8s.io", "RuntimeClass", &fields::RUNTIME_CLASS),
    kind("limitranges", "LimitRange", &fields::SETTING),
    kind("resourcequotas", "ResourceQuota", &fields::SETTING),
    kind("poddisruptionbudgets.policy", "PodDisruptionBudget", &fields::SETTING),
    kind("nodepools.karpenter.sh", "NodePool", &fields::METADATA_ONLY),
    kind("clusterautoscalers.autoscaling.openshift.io", "ClusterAutoscaler", &fields::METADATA_ONLY),
];

const DEVICES: &[Kind] = &[
    kind("deviceclasses.resource.k8s.io", "DeviceClass", &fields::DEVICE_CLASS),
    kind("resourceslices.resource.k8s.io", "ResourceSlice", &fields::SETTING),
    kind("devicetaintrules.resource.k8s.io", "DeviceTaintRule", &fields::SETTING),
    kind("resourceclaims.resource.k8s.io", "ResourceClaim", &fields::CLAIM),
    kind("resourceclaimtemplates.resource.k8s.io", "ResourceClaimTemplate", &fields::CLAIM_TEMPLATE),
];

const KUEUE: &[Kind] = &[
    kind("resourceflavors.kueue.x-k8s.io", "ResourceFlavor", &fields::SETTING),
    kind("topologies.kueue.x-k8s.io", "Topology", &fields::SETTING),
    kind("cohorts.kueue.x-k8s.io", "Cohort", &fields::SETTING),
    kind("clusterqueues.kueue.x-k8s.io", "ClusterQueue", &fields::SETTING),
    kind("localqueues.kueue.x-k8s.io", "LocalQueue", &fields::SETTING),
    kind("workloadpriorityclasses.kueue.x-k8s.io", "WorkloadPriorityClass", &fields::PRIORITY_CLASS),
    kind("admissionchecks.kueue.x-k8s.io", "AdmissionCheck", &fields::SETTING),
    kind("provisioningrequestconfigs.kueue.x-k8s.io", "ProvisioningRequestConfig", &fields::PROVISIONING),
    kind("multikueueconfigs.kueue.x-k8s.io", "MultiKueueConfig", &fields::SETTING),
    kind("multikueueclusters.kueue.x-k8s.io", "MultiKueueCluster", &fields::METADATA_ONLY),
];

const GANGS: &[Kind] = &[
    kind("workloads.scheduling.k8s.io", "Workload", &fields::SETTING),
    kind("podgroups.scheduling.k8s.io", "PodGroup", &fields::SETTING),
    kind("podgroups.scheduling.x-k8s.io", "PodGroup", &fields::SETTING),
    kind("podgroups.scheduling.sigs.k8s.io", "PodGroup", &fields::SETTING),
    kind("podgroups.scheduling.volcano.sh", "PodGroup", &fields::SETTING),
    kind("queues.scheduling.volcano.sh", "Queue", &fields::SETTING),
    kind("hypernodes.topology.volcano.sh", "HyperNode", &fields::SETTING),
    kind("podgroups.scheduling.run.ai", "PodGroup", &fields::SETTING),
    kind("queues.scheduling.run.ai", "Queue", &fields::SETTING),
    kind("topologies.kai.scheduler", "Topology", &fields::SETTING),
];

/// The files that each run replaces, other than those of the nodes, the configurations and the work.
pub(super) const SETTINGS: [(&str, &[Kind]); 4] = [
    ("scheduling.json", SCHEDULING),
    ("devices.json", DEVICES),
    ("kueue.json", KUEUE),
    ("gangs.json", GANGS),
];

/// The API server does not serve these kinds. They are documents in ConfigMaps.
pub(super) const CONFIGURATIONS: &[Kind] = &[
    kind("configurations.config.kueue.x-k8s.io", "Configuration", &fields::KUEUE_CONFIGURATION),
    kind(
        "configurations.kubescheduler.config.k8s.io",
        "KubeSchedulerConfiguration",
        &fields::SCHEDULER_CONFIGURATION,
    ),
];

/// The tag of the image of Kueue's Deployment is its version, on which its defaults depend.
const DEPLOYMENTS: Kind = kind("deployments.apps", "Deployment", &fields::DEPLOYMENT);
/// That the cluster autoscaler's ConfigMap exists is all that is needed of it.
const STATUS_MAPS: Kind = kind("configmap", "ConfigMap", &fields::METADATA_ONLY);

/// The objects that are saved by their `NAMESPACE/NAME`, each of a kind of its own.
pub(super) const SINGLE_OBJECTS: [(&Kind, &str); 2] = [
    (&DEPLOYMENTS, "kueue-system/kueue-controller-manager"),
    (&STATUS_MAPS, "kube-system/cluster-autoscaler-status"),
];

/// The ConfigMaps in which configurations are looked for, as `NAMESPACE/NAME`.
pub(super) const CONFIG_MAPS: [&str; 4] = [
    "kueue-system/kueue-manager-config",
    "kube-system/scheduler-config",
    "kube-system/kube-scheduler-config",
    "scheduler-plugins/scheduler-config",
];

impl Kind {
    pub fn find(api_version: &str, name: &str) -> Option<&'static Self> {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let settings = SETTINGS.iter().flat_map(|&(_, kinds)| kinds);
        let mut all =
            WORK.iter().chain([&NODES, &DEPLOYMENTS, &STATUS_MAPS]).chain(settings).chain(CONFIGURATIONS);
        all.find(|kind| kind.name == name && kind.group() == group)
    }

    pub fn group(&self) -> &'static str {
        self.resource.split_once('.').map_or("", |(_, group)| group)
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.resource == other.resource
    }
}
