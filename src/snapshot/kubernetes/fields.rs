//! The fields of Kubernetes objects that a snapshot keeps: those that scheduling needs, and those that an import names as
//! not simulated.
//!
//! These are allow-lists, so a field that a later Kubernetes adds to a pod is left out. Nothing that can hold a pod's
//! template, a message or a driver's own parameters is kept whole.

use serde_json::{Map, Value};

/// What to keep of a map, or of each map in a list.
pub(super) struct Fields {
    /// The keys whose values are kept whole, with spaces between them.
    whole: &'static str,
    /// The keys of whose values only a part is kept.
    parts: &'static [(&'static str, Fields)],
}

const fn only(whole: &'static str) -> Fields {
    Fields { whole, parts: &[] }
}

impl Fields {
    pub fn keep(&self, value: Value) -> Value {
        match value {
            Value::Object(map) => Value::Object(
                map.into_iter()
                    .filter_map(|(key, value)| self.keep_field(&key, value).map(|kept| (key, kept)))
                    .collect(),
            ),
            Value::Array(items) => {
                let kept = items.into_iter().map(|item| self.keep(item));
                kept.filter(|item| item.as_object().is_some_and(|map| !map.is_empty())).collect()
            }
            _ => Value::Null,
        }
    }

    fn keep_field(&self, key: &str, value: Value) -> Option<Value> {
        if self.whole.split(' ').any(|name| name == key) {
            return Some(value);
        }
        if key == "metadata" {
            return Some(keep_metadata(value));
        }
        let (_, fields) = self.parts.iter().find(|(name, _)| *name == key)?;
        let kept = fields.keep(value);
        (!kept.is_null() && !kept.as_array().is_some_and(Vec::is_empty)).then_some(kept)
    }
}

const METADATA: Fields = only(
    "name generateName namespace uid creationTimestamp deletionTimestamp deletionGracePeriodSeconds labels \
     ownerReferences",
);

/// Annotations in these domains, and in their subdomains, are kept.
const ANNOTATION_DOMAINS: &str = "kueue.x-k8s.io hami.io volcano.sh kai.scheduler jobset.sigs.k8s.io \
    leaderworkerset.sigs.k8s.io scheduling.k8s.io scheduling.x-k8s.io scheduling.sigs.k8s.io scheduling.koordinator.sh \
    batch.kubernetes.io resource.kubernetes.io cluster-autoscaler.kubernetes.io karpenter.sh";

/// KAI's, HAMi's and others' annotations that have no domain of their own.
const ANNOTATIONS: &str = "pod-group-name gpu-fraction gpu-memory gpu-fraction-num-devices received-resource-type \
    nvidia.com/use-gputype nvidia.com/nouse-gputype nvidia.com/use-gpuuuid nvidia.com/nouse-gpuuuid nvidia.com/numa-bind \
    nvidia.com/vgpu-mode alibabacloud.com/gpu-milli alibabacloud.com/gpu-count alibabacloud.com/gpu-card-model \
    alibabacloud.com/gpu-index training.kubeflow.org/job-name workload.codeflare.dev/appwrapper \
    kubernetes.io/config.mirror 4pd.io/node-nvidia-register runai/queue pod-group.scheduling.sigs.k8s.io job-name";

/// Every object and template has its metadata, with the same fields.
fn keep_metadata(mut metadata: Value) -> Value {
    let mut annotations = match metadata.get_mut("annotations").map(Value::take) {
        Some(Value::Object(annotations)) => annotations,
        _ => Map::new(),
    };
    annotations.retain(|key, _| is_scheduling_annotation(key));
    let mut kept = METADATA.keep(metadata);
    if !annotations.is_empty() {
        kept["annotations"] = Value::Object(annotations);
    }
    kept
}

fn is_scheduling_annotation(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_within =
        |known: &str| domain.strip_suffix(known).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    ANNOTATION_DOMAINS.split(' ').any(is_within) || ANNOTATIONS.split(' ').any(|known| known == key)
}

/// A condition's message may quote what a container printed as it ended.
const CONDITIONS: (&str, Fields) = ("conditions", only("type status reason lastTransitionTime"));

pub(super) const METADATA_ONLY: Fields = only("apiVersion kind");

/// An administrator's object, such as a queue. Its `spec` is kept whole, so that an import can name what it does not know.
pub(super) const SETTING: Fields = Fields {
    whole: "apiVersion kind spec",
    parts: &[(
        "status",
        Fields {
            whole: "phase state hard used disruptionsAllowed scheduleStartTime running succeeded failed",
            parts: &[CONDITIONS],
        },
    )],
};

pub(super) const PRIORITY_CLASS: Fields = only("apiVersion kind value globalDefault preemptionPolicy");
pub(super) const RUNTIME_CLASS: Fields = only("apiVersion kind handler overhead scheduling");

pub(super) const PROVISIONING: Fields = Fields {
    whole: "apiVersion kind",
    parts: &[("spec", only("provisioningClassName managedResources retryStrategy"))],
};

pub(super) const NODE: Fields = Fields {
    whole: "apiVersion kind",
    parts: &[
        ("spec", only("taints unschedulable")),
        (
            "status",
            Fields {
                whole: "capacity allocatable",
                parts: &[CONDITIONS, ("nodeInfo", only("kubeletVersion architecture operatingSystem"))],
            },
        ),
    ],
};

const CONTAINER: Fields = Fields {
    whole: "name resources restartPolicy",
    parts: &[("ports", only("containerPort hostPort protocol"))],
};

const VOLUME: Fields =
    Fields { whole: "", parts: &[("persistentVolumeClaim", only("claimName")), ("ephemeral", only(""))] };

const POD_SPEC: Fields = Fields {
    whole: "nodeName nodeSelector affinity tolerations priority priorityClassName preemptionPolicy schedulerName \
        schedulingGates schedulingGroup workloadRef topologySpreadConstraints runtimeClassName overhead resources \
        resourceClaims activeDeadlineSeconds terminationGracePeriodSeconds restartPolicy hostNetwork os subdomain",
    parts: &[("containers", CONTAINER), ("initContainers", CONTAINER), ("volumes", VOLUME)],
};

const TEMPLATE: (&str, Fields) = ("template", Fields { whole: "", parts: &[("spec", POD_SPEC)] });

const CONTAINER_STATE: Fields = Fields {
    whole: "",
    parts: &[
        ("waiting", only("reason")),
        ("running", only("startedAt")),
        ("terminated", only("exitCode reason startedAt finishedAt")),
    ],
};

const CONTAINER_STATUS: Fields = Fields {
    whole: "name ready started restartCount resources allocatedResources",
    parts: &[("state", CONTAINER_STATE), ("lastState", CONTAINER_STATE)],
};

const POD_STATUS: Fields = Fields {
    whole: "phase reason startTime nominatedNodeName qosClass resize resources allocatedResources resourceClaimStatuses \
        extendedResourceClaimStatus",
    parts: &[
        CONDITIONS,
        ("containerStatuses", CONTAINER_STATUS),
        ("initContainerStatuses", CONTAINER_STATUS),
    ],
};

pub(super) const POD: Fields =
    Fields { whole: "apiVersion kind", parts: &[("spec", POD_SPEC), ("status", POD_STATUS)] };

const JOB_SPEC: Fields = Fields {
    whole: "parallelism completions completionMode suspend activeDeadlineSeconds backoffLimit backoffLimitPerIndex \
        maxFailedIndexes podFailurePolicy podReplacementPolicy successPolicy ttlSecondsAfterFinished managedBy",
    parts: &[TEMPLATE],
};

const JOB_STATUS: Fields = Fields {
    whole: "startTime completionTime active ready terminating succeeded failed",
    parts: &[CONDITIONS],
};

pub(super) const JOB: Fields =
    Fields { whole: "apiVersion kind", parts: &[("spec", JOB_SPEC), ("status", JOB_STATUS)] };

const WORKLOAD_SPEC: Fields = Fields {
    whole: "queueName priority priorityClassName priorityClassSource priorityClassRef active \
        maximumExecutionTimeSeconds preemptionGates",
    parts: &[("podSets", Fields { whole: "name count minCount topologyRequest", parts: &[TEMPLATE] })],
};

/// "Exexcution" is how v1beta1 spells it.
const WORKLOAD_STATUS: Fields = Fields {
    whole: "admission requeueState reclaimablePods resourceRequests schedulingStats unhealthyNodes clusterName \
        nominatedClusterNames accumulatedPastExecutionTimeSeconds accumulatedPastExexcutionTimeSeconds",
    parts: &[CONDITIONS, ("admissionChecks", only("name state lastTransitionTime"))],
};

pub(super) const WORKLOAD: Fields =
    Fields { whole: "apiVersion kind", parts: &[("spec", WORKLOAD_SPEC), ("status", WORKLOAD_STATUS)] };

/// A DRA driver's parameters may be anything. Those of NVIDIA's driver say under `sharing` how a GPU is shared.
const DEVICE_CONFIG: (&str, Fields) = (
    "config",
    Fields {
        whole: "requests source",
        parts: &[(
            "opaque",
            Fields { whole: "driver", parts: &[("parameters", only("apiVersion kind sharing"))] },
        )],
    },
);

const DEVICES: (&str, Fields) =
    ("devices", Fields { whole: "requests constraints results", parts: &[DEVICE_CONFIG] });

const CLAIM_SPEC: (&str, Fields) = ("spec", Fields { whole: "", parts: &[DEVICES] });

const CLAIM_STATUS: Fields = Fields {
    whole: "reservedFor",
    parts: &[("allocation", Fields { whole: "nodeSelector", parts: &[DEVICES] })],
};

pub(super) const CLAIM: Fields =
    Fields { whole: "apiVersion kind", parts: &[CLAIM_SPEC, ("status", CLAIM_STATUS)] };

pub(super) const CLAIM_TEMPLATE: Fields =
    Fields { whole: "apiVersion kind", parts: &[("spec", Fields { whole: "", parts: &[CLAIM_SPEC] })] };

pub(super) const DEVICE_CLASS: Fields = Fields {
    whole: "apiVersion kind",
    parts: &[("spec", Fields { whole: "selectors extendedResourceName", parts: &[DEVICE_CONFIG] })],
};

const IMAGES: Fields = Fields { whole: "", parts: &[("containers", only("name image"))] };

/// Only Kueue's own Deployment is saved.
pub(super) const DEPLOYMENT: Fields = Fields {
    whole: "apiVersion kind",
    parts: &[(
        "spec",
        Fields { whole: "", parts: &[("template", Fields { whole: "", parts: &[("spec", IMAGES)] })] },
    )],
};

/// The rest of `multiKueue` may say how to get the credentials of other clusters.
pub(super) const KUEUE_CONFIGURATION: Fields = Fields {
    whole: "apiVersion kind manageJobsWithoutQueueName managedJobsNamespaceSelector waitForPodsReady integrations \
        fairSharing admissionFairSharing resources featureGates objectRetentionPolicies",
    parts: &[("multiKueue", only("dispatcherName workerLostTimeout"))],
};

/// The arguments of kube-scheduler's own plugins and of Coscheduling. Those of other plugins may hold tokens.
const PLUGIN_ARGUMENTS: Fields = only(
    "scoringStrategy resources ignoredResources ignoredResourceGroups addedAffinity minCandidateNodesPercentage \
     minCandidateNodesAbsolute defaultConstraints defaultingType hardPodAffinityWeight \
     ignorePreferredTermsOfExistingPods permitWaitingTimeSeconds",
);

const PROFILE: Fields = Fields {
    whole: "schedulerName percentageOfNodesToScore plugins",
    parts: &[("pluginConfig", Fields { whole: "name", parts: &[("args", PLUGIN_ARGUMENTS)] })],
};

pub(super) const SCHEDULER_CONFIGURATION: Fields = Fields {
    whole: "apiVersion kind percentageOfNodesToScore podInitialBackoffSeconds podMaxBackoffSeconds",
    parts: &[
        ("profiles", PROFILE),
        (
            "extenders",
            only("filterVerb prioritizeVerb preemptVerb bindVerb weight managedResources ignorable"),
        ),
    ],
};
