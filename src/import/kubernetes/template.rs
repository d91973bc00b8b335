//! What a pod, or the template of one, asks for. It holds nothing that names one job, so that many can share it.

use std::rc::Rc;

use serde_json::Value;

use super::object::{tag, text_entries};
use super::resources::{Amounts, GPU_MEMORY, GPU_MEMORY_PERCENT, GPU_MILLI, NVIDIA_GPU, quantity};
use super::selectors::{self, HOSTNAME_LABEL, Labels, NodeAffinity, Operator, Requirement, Term, Toleration};
use super::unsimulated;
use crate::base::error::{Error, Result};
use crate::import::documents::{integer, is_true, items, name};
use crate::import::names::is_listed;

/// A controller gives these labels to all pods of one Job, and to no others.
const JOB_LABELS: &str = "job-name controller-uid batch.kubernetes.io/job-name batch.kubernetes.io/controller-uid \
    jobset.sigs.k8s.io/job-key";
/// Likewise for all pods of a JobSet, or of a job of another kind.
const FAMILY_LABELS: &str = "jobset.sigs.k8s.io/jobset-name training.kubeflow.org/job-name volcano.sh/job-name \
    leaderworkerset.sigs.k8s.io/group-key";
/// The labels and annotations that name a PodGroup of coscheduling, Volcano or KAI.
pub(super) const POD_GROUP_TAGS: &str = "scheduling.x-k8s.io/pod-group pod-group.scheduling.sigs.k8s.io \
    scheduling.k8s.io/group-name scheduling.volcano.sh/group-name pod-group-name";
/// These ask that each Job of a JobSet, or each group of a LeaderWorkerSet, has a domain of this label to itself.
pub(super) const EXCLUSIVE_TOPOLOGY_TAGS: &str =
    "alpha.jobset.sigs.k8s.io/exclusive-topology leaderworkerset.sigs.k8s.io/exclusive-topology";
/// With these a pod asks HAMi or Alibaba's scheduler for some GPUs and not others.
const GPU_CHOICE_TAGS: &str = "nvidia.com/use-gputype nvidia.com/nouse-gputype nvidia.com/use-gpuuuid \
    nvidia.com/nouse-gpuuuid nvidia.com/numa-bind alibabacloud.com/gpu-card-model";
const ALIBABA_GPU: &str = "alibabacloud.com/gpu-count";
const DEFAULT_GRACE_SECONDS: i64 = 30;
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

#[derive(Clone)]
pub(super) struct Template {
    pub resources: Rc<PodResources>,
    pub rules: Rc<Rules>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum ContainerKind {
    Main,
    Init,
    /// An init container that keeps running.
    Sidecar,
}

/// One of a pod's claims to devices.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Claim {
    pub template: Option<String>,
    /// The ResourceClaim that the pod names, or that was made for it from the template.
    pub name: Option<String>,
}

/// The parts of a pod's request, which `Defaults::request` adds up.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct PodResources {
    /// The requests of each container, with its limits in place of those that it lacks. Init containers are in order.
    pub containers: Vec<(ContainerKind, Amounts)>,
    pub pod_requests: Amounts,
    pub pod_limits: Amounts,
    pub overhead: Amounts,
    pub claims: Vec<Claim>,
    pub runtime_class: Option<String>,
    /// Whether the API server has yet to add the defaults of a LimitRange and a RuntimeClass.
    pub is_template: bool,
    /// Whether the pod asks KAI for a part of a GPU, which any node can then give.
    pub is_kai_fraction: bool,
}

impl PodResources {
    /// `status` is null for a template, and for a pod that has ended.
    pub fn parse(pod: &Value, status: &Value, is_template: bool) -> Result<Self> {
        let spec = &pod["spec"];
        let mut parsed = Self {
            pod_requests: Amounts::parse(&spec["resources"]["requests"])?,
            pod_limits: Amounts::parse(&spec["resources"]["limits"])?,
            overhead: Amounts::parse(&spec["overhead"])?,
            runtime_class: name(&spec["runtimeClassName"]),
            is_template,
            ..Self::default()
        };
        let init =
            items(&spec["initContainers"]).map(|container| match container["restartPolicy"].as_str() {
                Some("Always") => (ContainerKind::Sidecar, container),
                _ => (ContainerKind::Init, container),
            });
        for (kind, container) in init.chain(items(&spec["containers"]).map(|it| (ContainerKind::Main, it))) {
            let mut requests = Amounts::parse(&container["resources"]["requests"])?;
            requests.fill_from(&Amounts::parse(&container["resources"]["limits"])?);
            // While a container is resized in place, it holds the larger of its two sizes.
            for own in items(&status["containerStatuses"]).filter(|own| own["name"] == container["name"]) {
                requests.raise_to(&Amounts::parse(&own["resources"]["requests"])?);
            }
            parsed.containers.push((kind, requests));
        }
        for claim in items(&spec["resourceClaims"]) {
            let source = if claim["source"].is_object() { &claim["source"] } else { claim };
            let made = items(&status["resourceClaimStatuses"]).find(|made| made["name"] == claim["name"]);
            parsed.claims.push(Claim {
                template: name(&source["resourceClaimTemplateName"]),
                name: name(&made.unwrap_or(source)["resourceClaimName"]),
            });
        }
        parsed.add_kai_fraction(&pod["metadata"]["annotations"])?;
        parsed.add_alibaba_gpus(&pod["metadata"]["annotations"])?;
        Ok(parsed)
    }

    /// Alibaba's scheduler takes a pod's GPUs from its annotations.
    fn add_alibaba_gpus(&mut self, annotations: &Value) -> Result<()> {
        if !annotations[ALIBABA_GPU].is_null() && !self.containers.iter().any(|(_, own)| own.has(ALIBABA_GPU))
        {
            let asked = [ALIBABA_GPU, GPU_MILLI].into_iter().filter(|key| !annotations[key].is_null());
            let asked = Value::from_iter(asked.map(|key| (key, annotations[key].clone())));
            self.containers.push((ContainerKind::Main, Amounts::parse(&asked)?));
        }
        Ok(())
    }

    /// KAI's annotations ask for a part of a GPU as HAMi's resources do.
    fn add_kai_fraction(&mut self, annotations: &Value) -> Result<()> {
        for (key, resource, scale) in
            [("gpu-fraction", GPU_MEMORY_PERCENT, 100.0), ("gpu-memory", GPU_MEMORY, 1.0)]
        {
            if !annotations[key].is_null() {
                let mut amounts = Amounts::default();
                amounts
                    .set(resource, scale * quantity(&annotations[key]).map_err(|error| error.under(&[key]))?);
                amounts.set(
                    NVIDIA_GPU,
                    integer::<u32>(annotations, "gpu-fraction-num-devices")?.unwrap_or(1).into(),
                );
                self.containers.push((ContainerKind::Main, amounts));
                self.is_kai_fraction = true;
            }
        }
        Ok(())
    }
}

/// Groups of pods that each lie in one domain.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Slices {
    pub label: String,
    /// `None` stands for the pods of one Job of a JobSet.
    pub size: Option<u32>,
}

/// Where the pods of a PodSet must lie. Levels are given by their node labels.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct TopologyRequest {
    pub required: Option<String>,
    pub preferred: Option<String>,
    /// The widest come first.
    pub slices: Vec<Slices>,
    /// PodSets with the same group lie in one domain together.
    pub group: Option<String>,
    /// Whether the request is to Kueue's topology-aware scheduling, which may be so with no level at all.
    pub is_for_kueue: bool,
}

/// Stands for the label of a tier of Volcano's HyperNodes, which have none. The tier's number or name follows.
pub(super) const TIER_PREFIX: &str = "volcano.sh/tier=";

impl TopologyRequest {
    /// Reads the `topologyRequest` of a Workload's PodSet.
    pub fn parse(request: &Value) -> Result<Self> {
        let mut slices = Vec::new();
        if let Some(label) = name(&request["podSetSliceRequiredTopology"]) {
            slices.push(Slices { label, size: integer(request, "podSetSliceSize")? });
        }
        for layer in items(&request["podsetSliceRequiredTopologyConstraints"]) {
            let size = integer(layer, "size")?;
            slices.extend(name(&layer["topology"]).map(|label| Slices { label, size }));
        }
        slices.dedup();
        let (required, preferred) = (name(&request["required"]), name(&request["preferred"]));
        let is_for_kueue = required.is_some()
            || preferred.is_some()
            || !slices.is_empty()
            || is_true(&request["unconstrained"]);
        Ok(Self { required, preferred, slices, group: name(&request["podSetGroupName"]), is_for_kueue })
    }

    /// Reads the annotations of Kueue, or else those of KAI or Volcano.
    fn from_annotations(metadata: &Value) -> Result<Self> {
        let kueue = |key: &str| tag(metadata, &format!("kueue.x-k8s.io/podset-{key}"));
        let layers =
            kueue("slice-required-topology-constraints").map(|text| serde_json::from_str::<Value>(&text));
        let layers = layers.transpose().map_err(|cause| {
            Error::new(format!("the annotation with the constraints on slices is not valid JSON: {cause}"))
        })?;
        let request = Self::parse(&serde_json::json!({
            "required": kueue("required-topology"),
            "preferred": kueue("preferred-topology"),
            "unconstrained": kueue("unconstrained-topology"),
            "podSetGroupName": kueue("group-name"),
            "podSetSliceRequiredTopology": kueue("slice-required-topology"),
            "podSetSliceSize": kueue("slice-size"),
            "podsetSliceRequiredTopologyConstraints": layers,
        }))?;
        if request.is_for_kueue {
            return Ok(request);
        }
        let mode = tag(metadata, "volcano.sh/network-topology-mode");
        Ok(match tag(metadata, "volcano.sh/network-topology-highest-tier") {
            Some(tier) => Self::of_tier(&tier, mode.as_deref()),
            None => Self::of_whole_job(
                tag(metadata, "kai.scheduler/topology-required-placement"),
                tag(metadata, "kai.scheduler/topology-preferred-placement"),
            ),
        })
    }

    /// Makes a request for all pods of a job together, whatever their PodSets.
    pub fn of_whole_job(required: Option<String>, preferred: Option<String>) -> Self {
        let group = (required.is_some() || preferred.is_some()).then(|| "all".to_owned());
        Self { required, preferred, group, ..Self::default() }
    }

    /// Makes a request for one of Volcano's HyperNodes, of this tier at most.
    pub fn of_tier(tier: &str, mode: Option<&str>) -> Self {
        let label = Some(format!("{TIER_PREFIX}{tier}"));
        if mode == Some("soft") { Self::of_whole_job(None, label) } else { Self::of_whole_job(label, None) }
    }

    pub fn labels(&self) -> impl Iterator<Item = &String> {
        self.required.iter().chain(&self.preferred).chain(self.slices.iter().map(|slices| &slices.label))
    }

    pub fn has_level(&self) -> bool {
        self.labels().next().is_some()
    }
}

/// All that a pod says about its scheduling, apart from its resources.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Rules {
    pub node_selector: Term,
    pub affinity: NodeAffinity,
    pub tolerations: Vec<Toleration>,
    pub priority: Option<i32>,
    pub priority_class: Option<String>,
    pub never_preempts: bool,
    pub scheduler: Option<String>,
    pub topology: TopologyRequest,
    /// Whether the pods of the job must each have a node of their own.
    pub one_per_node: bool,
    /// Whether `topology` or `one_per_node` comes from an affinity of the pods to each other.
    pub has_own_affinity: bool,
    /// Whether Kueue's topology-aware scheduling has added the domain that it chose to `node_selector`.
    pub is_placed_by_kueue: bool,
    pub names_pod_group: bool,
    /// Whether the rules are those of a template, and not of a pod that the API server has admitted.
    pub is_template: bool,
    /// The names for `[not_simulated]`.
    pub omissions: Vec<String>,
}

impl Rules {
    pub fn parse(pod: &Value, is_template: bool) -> Result<Self> {
        let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
        let has_tags = !metadata["labels"].is_null() || !metadata["annotations"].is_null();
        let topology =
            if has_tags { TopologyRequest::from_annotations(metadata)? } else { Default::default() };
        let mut rules = Self {
            node_selector: selectors::equalities(&spec["nodeSelector"])?,
            affinity: NodeAffinity::parse(&spec["affinity"]["nodeAffinity"])?,
            tolerations: Toleration::parse_all(&spec["tolerations"])?,
            priority: integer(spec, "priority")?,
            priority_class: name(&spec["priorityClassName"]),
            never_preempts: spec["preemptionPolicy"] == "Never",
            scheduler: name(&spec["schedulerName"]).filter(|name| name != "default-scheduler"),
            is_placed_by_kueue: !is_template
                && tag(metadata, "kueue.x-k8s.io/workload kueue.x-k8s.io/tas").is_some(),
            names_pod_group: tag(metadata, POD_GROUP_TAGS).is_some()
                || spec["schedulingGroup"].is_object()
                || spec["workloadRef"].is_object(),
            is_template,
            topology,
            omissions: omissions(spec)?,
            ..Self::default()
        };
        if is_template && let Some(node) = name(&spec["nodeName"]) {
            rules.affinity.require(&[vec![Requirement::new(selectors::NODE_NAME, Operator::In, vec![node])]]);
        }
        if let Some(label) =
            tag(metadata, EXCLUSIVE_TOPOLOGY_TAGS).filter(|_| !is_template && !rules.topology.has_level())
        {
            // The controller ties the other pods to the domain that the first one got, which does not bind a restart.
            rules.node_selector.retain(|requirement| requirement.key != label);
            (rules.topology.required, rules.has_own_affinity) = (Some(label), true);
        }
        rules
            .omissions
            .extend(tag(metadata, GPU_CHOICE_TAGS).map(|_| "Choice of GPUs by annotation".to_owned()));
        rules.add_pod_affinities(pod)?;
        Ok(rules)
    }

    /// Applies the required affinities of a job's pods to each other, and names all others as not simulated.
    fn add_pod_affinities(&mut self, pod: &Value) -> Result<()> {
        let affinity = &pod["spec"]["affinity"];
        for (field, omission) in [("podAffinity", "Pod affinity"), ("podAntiAffinity", "Pod anti-affinity")] {
            let mut is_omitted =
                !unsimulated::is_off(&affinity[field]["preferredDuringSchedulingIgnoredDuringExecution"]);
            for term in items(&affinity[field][REQUIRED]) {
                match (field, own_scope(term, pod)?, name(&term["topologyKey"])) {
                    ("podAntiAffinity", Some(_), Some(label)) if label == HOSTNAME_LABEL => {
                        (self.one_per_node, self.has_own_affinity) = (true, true);
                    }
                    ("podAffinity", Some(_), label @ Some(_)) if label == self.topology.required => {}
                    ("podAffinity", Some(scope), Some(label)) if !self.topology.has_level() => {
                        self.topology = TopologyRequest::of_whole_job(Some(label), None);
                        self.topology.group.take_if(|_| scope == Scope::Job);
                        self.has_own_affinity = true;
                    }
                    _ => is_omitted = true,
                }
            }
            self.omissions.extend(is_omitted.then(|| omission.to_owned()));
        }
        Ok(())
    }
}

/// Which of its own job's pods an affinity is to.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// Those of one Job, which may be one of a JobSet.
    Job,
    All,
}

/// Returns `None` if a term of a pod affinity does not select the pod itself. A template lacks the labels that its
/// controller adds, so those are taken to match.
fn own_scope(term: &Value, pod: &Value) -> Result<Option<Scope>> {
    let labels = Labels::from_iter(text_entries(&pod["metadata"]["labels"]));
    let selector = selectors::term(&term["labelSelector"])?;
    let holds = |requirement: &Requirement| match labels.get(&requirement.key) {
        None if is_listed(JOB_LABELS, &requirement.key) || is_listed(FAMILY_LABELS, &requirement.key) => {
            matches!(requirement.operator, Operator::In | Operator::Exists)
        }
        value => requirement.accepts(value.map(String::as_str)),
    };
    if term["labelSelector"].is_null()
        || !unsimulated::is_off(&term["mismatchLabelKeys"])
        || !selector.iter().all(holds)
    {
        return Ok(None);
    }
    let named = selector.iter().filter(|it| it.operator == Operator::In).map(|it| it.key.as_str());
    let keys = Vec::from_iter(named.chain(items(&term["matchLabelKeys"]).filter_map(Value::as_str)));
    Ok(match keys.iter().any(|key| is_listed(JOB_LABELS, key)) {
        true => Some(Scope::Job),
        false => (!keys.is_empty()).then_some(Scope::All),
    })
}

/// Names the fields of a pod's `spec` that are not simulated.
fn omissions(spec: &Value) -> Result<Vec<String>> {
    let containers = || items(&spec["containers"]).chain(items(&spec["initContainers"]));
    let mut names = Vec::from_iter(unsimulated::fields("Pod", spec));
    names.extend(containers().flat_map(|container| unsimulated::fields("Pod.containers", container)));
    let is_host_port = |port: &Value| port["hostPort"].as_u64() > Some(0) || is_true(&spec["hostNetwork"]);
    let is_persistent =
        |volume: &Value| volume["persistentVolumeClaim"].is_object() || volume["ephemeral"].is_object();
    let features = [
        ("Pod.hostPort", containers().flat_map(|container| items(&container["ports"])).any(is_host_port)),
        ("Pod.volumes", items(&spec["volumes"]).any(is_persistent)),
        (
            "Pod.terminationGracePeriodSeconds",
            integer(spec, "terminationGracePeriodSeconds")? > Some(DEFAULT_GRACE_SECONDS),
        ),
    ];
    names.extend(features.into_iter().filter(|(_, is_used)| *is_used).map(|(name, _)| name.to_owned()));
    Ok(names)
}
