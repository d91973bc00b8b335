//! Two small sites as an operator's files, with histories whose waits can be worked out.

use std::collections::BTreeMap;

use super::*;

pub type Files = BTreeMap<&'static str, String>;

const SLURM_CONF: &str = "ClusterName=c
AccountingStorageEnforce=associations,limits,qos
SelectType=select/cons_tres
SchedulerParameters=bf_continue,\\
    bf_window=60   # an hour
PriorityWeightAge=1000
NodeName=n[1-2] Gres=gpu:h100:8 CPUs=8 Features=ib
PartitionName=main Nodes=ALL Default=YES
PartitionName=side Nodes=ALL
PartitionName=idle Nodes=n1
";

/// Every hour ann submits two jobs and bob one, each of 4 GPUs for 1,000 s. All fit at once.
pub fn slurm(hours: u64) -> Files {
    let rows = (0..3 * hours).map(|job| {
        let (who, feature) = if job % 3 < 2 { ("ann|a|normal|main", "") } else { ("bob|b|high|side", "ib") };
        let (submit, tres) = (1_700_000_000 + job / 3 * 3600, "cpu=1,gres/gpu=4,node=1");
        format!("{job}|{who}|{submit}|{submit}|{}|30:00|COMPLETED|{tres}|{feature}\n", submit + 1000)
    });
    let header = "JobID|User|Account|QOS|Partition|Submit|Start|End|Timelimit|State|AllocTRES|Constraints\n";
    let associations = "Account|User|ParentName|Share|GrpTRES|QOS\na||root|1||normal\nb||root|1||high,normal\n\
        a|ann||1||normal\nb|bob||1||high,normal\nb|cy||1||normal\n";
    Files::from([
        ("slurm.conf", SLURM_CONF.to_owned()),
        ("qos.txt", "Name|Priority|MaxJobsPU|GrpTRES\nnormal|0||\nhigh|9||\n".to_owned()),
        ("assoc.txt", associations.to_owned()),
        ("jobs.txt", rows.fold(header.to_owned(), |text, row| text + &row)),
    ])
}

/// Every hour team a submits three Workloads of 4 GPUs for 1,000 s, the last of them urgent. Its quota holds two, and it
/// borrows the rest from team b.
pub fn kueue(hours: u64) -> Files {
    let object = |kind: &str, metadata: &str, rest: &str| {
        format!("---\napiVersion: kueue.x-k8s.io/v1beta2\nkind: {kind}\nmetadata: {{{metadata}}}\n{rest}\n")
    };
    let queue = |name: &str| {
        let spec = format!(
            "spec:\n  cohortName: all\n  namespaceSelector: {{}}\n  resourceGroups:\n  - flavors:\n    - name: f\n      resources:\n      \
             - name: nvidia.com/gpu\n        nominalQuota: 8 # {name}"
        );
        object("ClusterQueue", &format!("name: {name}"), &spec)
    };
    let queues = [
        object("ResourceFlavor", "name: f", ""),
        object("WorkloadPriorityClass", "name: urgent", "value: 5"),
        queue("a"),
        queue("b"),
        object("LocalQueue", "name: main, namespace: x", "spec: {clusterQueue: a}"),
    ];
    let nodes = ["n1", "n2"].map(|name| {
        format!("---\nkind: Node\nmetadata: {{name: {name}}}\nspec: {{}} # {name}\nstatus: {{allocatable: {{nvidia.com/gpu: 8}}}}\n")
    });
    let workloads = (0..3 * hours).map(|job| {
        let date = |after: u64| jiff::Timestamp::from_second((1_700_000_000 + job / 3 * 3600 + after) as i64).unwrap().to_string();
        let condition = |kind, after| serde_json::json!({ "type": kind, "status": "True", "lastTransitionTime": date(after) });
        let template = serde_json::json!({ "spec": { "containers": [{ "resources": { "limits": { "nvidia.com/gpu": 4 } } }] } });
        let mut spec = serde_json::json!({ "queueName": "main", "priority": 0, "podSets": [{ "name": "p", "count": 1, "template": template }] });
        if job % 3 == 2 {
            spec["priority"] = 5.into();
            spec["priorityClassRef"] = serde_json::json!({ "kind": "WorkloadPriorityClass", "name": "urgent" });
        }
        serde_json::json!({
            "apiVersion": "kueue.x-k8s.io/v1beta2",
            "kind": "Workload",
            "metadata": { "name": format!("w{job}"), "namespace": "x", "creationTimestamp": date(0) },
            "spec": spec,
            "status": { "admission": { "clusterQueue": "a" }, "conditions": [condition("Admitted", 0), condition("Finished", 1000)] },
        })
    });
    Files::from([
        ("nodes.yaml", nodes.concat()),
        ("queues.yaml", queues.concat()),
        (
            "history.json",
            serde_json::json!({ "kind": "List", "items": Vec::from_iter(workloads) }).to_string(),
        ),
    ])
}

/// Replaces a text in a file. With an empty `old`, `new` is added at the end, also of a new file.
#[track_caller]
pub fn edited(files: &Files, (name, old, new): (&'static str, &str, &str)) -> Files {
    let mut files = files.clone();
    let text = files.entry(name).or_default();
    assert!(text.contains(old), "{name} has no {old}");
    *text = if old.is_empty() { format!("{text}{new}\n") } else { text.replacen(old, new, 1) };
    files
}

pub fn with_site(folder: Folder, name: &str, files: &Files) -> Folder {
    files.iter().fold(folder, |folder, (file, text)| folder.with(&format!("{name}/{file}"), text))
}
