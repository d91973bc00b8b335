//! The objects and configurations of Kueue and kube-scheduler.

use super::*;

const QUEUES: &str = r#"
kind: ResourceFlavor
metadata: {name: f}
spec:
  nodeLabels: {x.io/rack: r1}
  nodeTaints: [{key: spot, value: "true", effect: NoSchedule}]
  tolerations: [{key: spot, operator: Exists}]
---
kind: Cohort
metadata: {name: all}
spec: {parentName: org, fairSharing: {weight: 500m}}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: lab}
spec:
  namespaceSelector: {}
  cohort: all
  queueingStrategy: StrictFIFO
  flavorFungibility: {whenCanBorrow: Borrow, whenCanPreempt: Preempt}
  preemption: {reclaimWithinCohort: Any, borrowWithinCohort: {policy: LowerPriority, maxPriorityThreshold: 9}}
  admissionChecks: [provisioning]
  resourceGroups:
  - flavors:
    - name: f
      resources:
      - {name: memory, nominalQuota: 9223372036854775807}
      - {name: nvidia.com/gpu, nominalQuota: 12, borrowingLimit: "4", lendingLimit: 0}
      - {name: nvidia.com/mig-1g.10gb, nominalQuota: 7}
      - {name: rdma/ib, nominalQuota: 1k}
---
kind: LocalQueue
metadata: {name: local, namespace: ns}
spec: {clusterQueue: lab}
---
kind: WorkloadPriorityClass
metadata: {name: high}
value: 1000
"#;

#[test]
fn kueues_objects_keep_their_own_names_and_each_queue_gets_a_partition() {
    let set =
        json!({ "template": { "spec": asking(json!({ "nvidia.com/gpu": 1, "rdma/ib": 2 })) }, "count": 3 });
    let workload = labelled(workload("w", json!([set])), json!({ "kueue.x-k8s.io/priority-class": "high" }));
    let imported = import(&[QUEUES, &list(&racks()), &workload.to_string()]);
    imported.assert_is(
        r#"scheduler.kind = "kubernetes"
        partition.lab.nodes = "n[1-2]"
        [kueue]
        waitForPodsReady.enable = false
        flavors.f = { nodeLabels."x.io/rack" = "r1", nodeTaints = ["spot=true:NoSchedule"], tolerations = "spot" }
        cohorts.all = { parentName = "org", weight = 0.5 }
        priorityClasses.high = 1000
        localQueues."ns/local" = "lab"
        [kueue.queues.lab]
        cohortName = "all"
        queueingStrategy = "StrictFIFO"
        reclaimWithinCohort = "Any"
        borrowWithinCohort = "LowerPriority"
        maxPriorityThreshold = 9
        whenCanPreempt = "MayStopSearch"
        [kueue.queues.lab.quotas.f]
        memory.nominalQuota = "1000000GB"
        gpu = { nominalQuota = 12, borrowingLimit = 4, lendingLimit = 0 }
        "mig-1g.10gb".nominalQuota = 7
        "rdma/ib".nominalQuota = 1000"#,
    );
    imported.assert_jobs(
        r#""ns/w" = { tenant = "lab", priority = 1000, resources = "rdma/ib=6", partition = false }"#,
    );
    let named = [
        "ClusterQueue.admissionChecks",
        "KubeSchedulerConfiguration",
        "Kueue's Configuration",
        "resource rdma/ib",
    ];
    assert_eq!(imported.not_simulated(), named);
}

#[test]
fn a_quota_of_time_slices_is_counted_in_real_gpus() {
    let sliced =
        offering(node("n", json!({ "nvidia.com/gpu.replicas": "4" })), json!({ "nvidia.com/gpu": 32 }));
    let imported = import_objects(
        vec![sliced],
        &[cluster_queue("lab", json!([{ "name": "nvidia.com/gpu", "nominalQuota": 10 }]))],
    );
    assert_has(&imported.text, &["gpu = { nominalQuota = 2.5 }"]);
}

/// A ConfigMap with Kueue's configuration, from a release of Kueue.
fn kueue_configuration(version: &str, release: &str, text: &str) -> Value {
    let text = format!("apiVersion: config.kueue.x-k8s.io/{version}\nkind: Configuration\n{text}");
    let map =
        labelled(object("ConfigMap", "c", json!(null)), json!({ "app.kubernetes.io/version": release }));
    with(map, json!({ "data": { "controller_manager_config.yaml": text } }))
}

#[test]
fn the_configuration_has_the_defaults_of_its_version() {
    let off = "waitForPodsReady.enable = false";
    let cases = [
        ("v1beta2", "v0.19.2", "", ""),
        ("v1beta2", "v0.18.0", "", off),
        ("v1beta2", "v0.19.2", "featureGates: {DisableWaitForPodsReady: true}", off),
        (
            "v1beta2",
            "v0.19.2",
            "fairSharing: {preemptionStrategies: [LessThanInitialShare]}",
            "fairSharing = true\npreemptionStrategies = ['LessThanInitialShare']",
        ),
        (
            "v1beta2",
            "v0.16.0",
            "waitForPodsReady: {timeout: 1h30m0s, requeuingStrategy: {backoffLimitCount: 5}}",
            "waitForPodsReady = { timeout = '1h30m', backoffLimitCount = 5 }",
        ),
        ("v1beta1", "", "fairSharing: {enable: false}\nwaitForPodsReady: {timeout: 9m}", off),
        (
            "v1beta1",
            "",
            "waitForPodsReady: {enable: true}",
            "waitForPodsReady = { timeout = '5m', recoveryTimeout = '0s', blockAdmission = true }",
        ),
    ];
    for (version, release, text, expected) in cases {
        let imported = import_objects(kueue(true), &[kueue_configuration(version, release, text)]);
        let mut settings = imported.scenario["kueue"].as_table().unwrap().clone();
        settings.retain(|key, _| !["topologies", "flavors", "queues", "localQueues"].contains(&key));
        assert_eq!((settings, imported.not_simulated()), (expected.parse().unwrap(), vec![]), "{text}");
    }
    let unsure = kueue_configuration(
        "v1beta2",
        "",
        "featureGates: {TASBalancedPlacement: true, LendingLimit: true}\nnewKey: 1",
    );
    let named = ["Configuration.newKey", "feature gate TASBalancedPlacement", "Kueue's version"];
    assert_eq!(import_objects(kueue(true), &[unsure]).not_simulated(), named);
}

#[test]
fn gpus_that_are_charged_as_credits_are_limited_by_those() {
    let text = "resources:\n  excludeResourcePrefixes: [rdma/]\n  transformations:\n  \
        - {input: nvidia.com/gpu, strategy: Replace, outputs: {x.io/credits: 10}}";
    let objects = [
        kueue_configuration("v1beta2", "v0.19.0", text),
        cluster_queue("lab", json!([{ "name": "x.io/credits", "nominalQuota": 100 }])),
        workload("a", json!([pod_set("main", 1, 8)])),
        workload("b", json!([pod_set("main", 1, 8)])),
    ];
    let imported = import_objects(kueue(false), &objects);
    imported.assert_jobs("'ns/a'.resources = 'x.io/credits=80'\n'ns/b' = {}");
    assert_eq!(imported.folder.json("run s.toml --set until=1h")["jobs"]["never_started"], 1);
}

const SCHEDULER: &str = r#"
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
percentageOfNodesToScore: 70
profiles:
- plugins:
    multiPoint: {enabled: [{name: NodeAffinity, weight: 7}, {name: TaintToleration, weight: 7}, {name: Mine}]}
    score: {disabled: [{name: NodeResourcesBalancedAllocation}], enabled: [{name: TaintToleration, weight: 9}]}
    postFilter: {disabled: [{name: "*"}]}
- schedulerName: packer
  percentageOfNodesToScore: 100
  pluginConfig:
  - name: NodeResourcesFit
    args:
      scoringStrategy:
        type: RequestedToCapacityRatio
        resources: [{name: nvidia.com/gpu, weight: 3}, {name: cpu}, {name: rdma/ib}]
        requestedToCapacityRatio: {shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]}
  - name: NodeAffinity
    args:
      addedAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: x.io/rack, operator: In, values: [r2]}]}]
"#;

#[test]
fn each_profile_of_kube_scheduler_is_read_also_from_a_config_map() {
    let mut nodes = racks();
    nodes[0]["status"]["nodeInfo"] = json!({ "kubeletVersion": "v1.36.1-gke.100" });
    nodes.push(with_spec(pod("p", "", 1), json!({ "schedulerName": "packer" })));
    let map = with(object("ConfigMap", "c", json!(null)), json!({ "data": { "config.yaml": SCHEDULER } }));
    for configuration in [SCHEDULER, &map.to_string()] {
        let imported = import(&[&list(&nodes), configuration]);
        imported.assert_is(
            r#"[kube_scheduler]
            version = "1.36"
            [kube_scheduler.profiles.default-scheduler]
            percentageOfNodesToScore = 70
            weights = { NodeResourcesBalancedAllocation = 0, NodeAffinity = 7, TaintToleration = 9 }
            preemption = false
            [kube_scheduler.profiles.packer]
            percentageOfNodesToScore = 100
            scoringStrategy = "RequestedToCapacityRatio"
            resources = { gpu = 3, cpu = 1 }
            shape = [{ utilization = 0, score = 0 }, { utilization = 100, score = 10 }]"#,
        );
        imported.assert_jobs(r#""ns/p" = { scheduler_name = "packer", affinity = "x.io/rack=r2" }"#);
        assert_eq!(
            imported.not_simulated(),
            ["plugin Mine", "scored resource rdma/ib", "NodeAffinity.addedAffinity"]
        );
    }
}

#[test]
fn budgets_and_resource_quotas_are_named_only_where_they_bear_on_jobs_with_gpus() {
    let objects = [
        object("PodDisruptionBudget", "b", json!({})),
        object("ResourceQuota", "q", json!({ "hard": { "requests.cpu": 9 } })),
    ];
    let names = |gpus| {
        import_objects(vec![node("n", json!({})), pod("p", "n", gpus)], &objects).not_simulated().join(" ")
    };
    assert_eq!([names(0), names(1)], ["", "PodDisruptionBudget ResourceQuota"]);
}
