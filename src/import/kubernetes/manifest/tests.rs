use super::*;
use crate::scenario::Scenario;

const SCENARIO: &str = r#"
    scheduler.kind = "kubernetes"
    nodes.n = { count = 4, gpu = "H100", gpus = 8, labels = { pool = "big", "offers/nvidia.com/gpu" = "whole" } }
    [nodes.sliced]
    count = 1
    gpu = "T4"
    gpus = 2
    sharing = "time-slice"
    replicas = 4
    labels = { pool = "small", "offers/nvidia.com/gpu" = "1-of-4" }
    [network.rack]
    label = "x.io/rack"
    domains = { r1 = "n[1-2]", "rack/b/r2" = "n[3-4]" }
    [kueue]
    priorityClasses.high = 1000
    localQueues."ns/local" = "lab"
    topologies.t.levels = ["rack", "node"]
    flavors.f = { topologyName = "t", nodeLabels.pool = "big" }
    queues.lab.quotas.f.gpu.nominalQuota = 32
    [kube_scheduler]
    priorityClasses.low = -5
"#;

fn read(yaml: &str) -> Result<Manifest> {
    read_against(SCENARIO, yaml)
}

fn read_against(scenario: &str, yaml: &str) -> Result<Manifest> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, yaml).unwrap();
    manifest(file.path(), &Scenario::from_toml(scenario).unwrap().document().unwrap())
}

/// Returns a line for each job, with its id and its keys.
fn jobs(yaml: &str) -> Vec<String> {
    let line = |(id, keys): (String, Vec<(String, String)>)| {
        format!("{id} {}", keys.iter().map(|(key, value)| format!("{key}={value}")).join(" "))
    };
    read(yaml).unwrap_or_else(|error| panic!("{error}")).jobs.into_iter().map(line).collect()
}

const CONTAINERS: &str = "containers: [{resources: {limits: {nvidia.com/gpu: 2}}}]";
const QUEUED: &str =
    "metadata: {generateName: j-, namespace: ns, labels: {kueue.x-k8s.io/queue-name: local}}";

fn pod(spec: &str) -> String {
    format!("kind: Pod\nmetadata: {{name: p}}\nspec: {{{CONTAINERS}, {spec}}}")
}

#[test]
fn a_job_gets_its_queue_its_priorities_and_its_level_from_the_scenario() {
    let metadata = QUEUED.replace("local", "local, kueue.x-k8s.io/priority-class: high");
    let template = "metadata: {annotations: {kueue.x-k8s.io/podset-required-topology: x.io/rack}}";
    let job = format!(
        "kind: Job\n{metadata}\nspec: {{parallelism: 3, template: {{{template}, spec: {{priorityClassName: low, {CONTAINERS}}}}}}}"
    );
    assert_eq!(
        jobs(&job),
        ["ns/j gpus=6 gpus_per_task=2 tenant=lab priority=1000 pod_priority=-5 within=rack"]
    );
}

#[test]
fn the_pod_sets_of_a_job_set_and_of_a_job_of_kubeflow_are_counted() {
    let template = format!("template: {{spec: {{{CONTAINERS}}}}}");
    let job_set = format!(
        "kind: JobSet\n{QUEUED}\nspec: {{replicatedJobs: [{{replicas: 2, template: {{spec: {{parallelism: 3, {template}}}}}}}]}}"
    );
    assert_eq!(jobs(&job_set), ["ns/j gpus=12 gpus_per_task=2 tenant=lab"]);
    let launcher = "Launcher: {template: {spec: {containers: [{name: main}]}}}";
    let mpi = format!(
        "kind: MPIJob\n{QUEUED}\nspec: {{mpiReplicaSpecs: {{{launcher}, Worker: {{replicas: 4, {template}}}}}}}"
    );
    let parts = [
        "ns/j/launcher gpus=0 tenant=lab part_of=ns/j",
        "ns/j/worker gpus=8 gpus_per_task=2 tenant=lab part_of=ns/j",
    ];
    assert_eq!(jobs(&mpi), parts);
}

#[test]
fn a_unit_of_gpus_is_that_of_the_nodes_which_the_pod_may_have() {
    let sliced = pod("nodeSelector: {pool: small}").replace("gpu: 2", "gpu: 1");
    assert_eq!(jobs(&sliced), ["default/p gpus=0.25 tenant=default needs=pool=small"]);
    let in_rack = "default/p gpus=2 gpus_per_task=2 tenant=default affinity=metadata.name in (n3,n4)";
    assert_eq!(jobs(&pod("nodeSelector: {x.io/rack: r2}")), [in_rack]);
}

#[test]
fn what_is_not_simulated_and_a_label_that_no_node_has_get_warnings() {
    let warnings =
        read(&pod("nodeSelector: {disk: ssd}, topologySpreadConstraints: [{}]")).ok().unwrap().warnings;
    let text = warnings.iter().map(|warning| &warning.message).join("\n");
    assert!(
        text.contains("Pod.topologySpreadConstraints") && text.contains("selects the label disk"),
        "{text}"
    );
}

#[test]
fn a_name_that_the_scenario_lacks_and_any_other_kind_are_refused() {
    let in_queue =
        |labels: &str| pod("").replace("name: p", &format!("name: p, namespace: ns, labels: {{{labels}}}"));
    let cases = [
        (in_queue("kueue.x-k8s.io/queue-name: locl"), "no LocalQueue \"ns/locl\""),
        (
            in_queue("kueue.x-k8s.io/queue-name: local, kueue.x-k8s.io/priority-class: top"),
            "no WorkloadPriorityClass \"top\"",
        ),
        (in_queue("kueue.x-k8s.io/queue-name: held"), "is stopped, has a ClusterQueue that does not select"),
        (
            pod("resourceClaims: [{resourceClaimTemplateName: four}]"),
            "no ResourceClaimTemplate \"default/four\"",
        ),
        (pod("priorityClassName: top"), "no PriorityClass \"top\""),
        (in_queue("kueue.x-k8s.io/podset-required-topology: row"), "stands for the label \"row\""),
        ("kind: Deployment\nmetadata: {name: d}".to_owned(), "the kind Deployment cannot be read"),
        (format!("{}\n---\n{}", pod(""), pod("")), "has 2 jobs"),
    ];
    for (yaml, cause) in cases {
        let error = read(&yaml).err().map(|error| error.to_string()).unwrap_or_default();
        assert!(error.contains(cause), "{cause} in {error}");
    }
}

#[test]
fn without_labels_of_offers_a_node_offers_only_the_resource_of_its_vendor() {
    let nvidia = "nodes.n = { count = 2, gpu = 'H100', gpus = 8 }";
    let mixed = format!("{nvidia}\nnodes.a = {{ count = 1, gpu = 'MI300X', gpus = 8 }}");
    let cases = [
        (nvidia, "nvidia.com/gpu", None),
        (nvidia, "amd.com/gpu", Some("offers/amd.com/gpu")),
        (nvidia, "nvidia.com/gpu.shared", Some("offers/nvidia.com/gpu.shared")),
        (&mixed, "nvidia.com/gpu", Some("metadata.name in (n1,n2)")),
        (&mixed, "amd.com/gpu", Some("metadata.name=a1")),
    ];
    for (scenario, resource, expected) in cases {
        let manifest = read_against(scenario, &pod("").replace("nvidia.com/gpu", resource)).ok().unwrap();
        let affinity = manifest.jobs[0].1.iter().find(|(key, _)| key == "affinity");
        assert_eq!(affinity.map(|(_, value)| value.as_str()), expected);
        assert_eq!(
            manifest.warnings.len(),
            usize::from(expected.is_some_and(|it| it.starts_with("offers/")))
        );
    }
}
