//! Kueue's ClusterQueues as tenants, with a cohort as their parent. Each has a queue of its own, over its flavors' nodes.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;
use toml::Table;

use super::Objects;
use super::object::Object;
use super::resources::Resources;
use crate::error::Result;
use crate::import::documents::{entries, items, text};
use crate::import::names::fresh;
use crate::import::survey::Survey;
use crate::wording::{counted, quoted};

/// By namespace and LocalQueue, the ClusterQueue.
pub(super) type Tenants = IndexMap<(String, String), String>;

struct Queue<'a> {
    object: &'a Object,
    cohort: Option<String>,
    quota: f64,
    /// `None` for no limit.
    borrow: Option<f64>,
    /// Those that it has GPUs of.
    flavors: IndexSet<String>,
}

impl<'a> Queue<'a> {
    fn new(object: &'a Object, survey: &mut Survey) -> Result<Self> {
        let spec = object.spec();
        object.ignore_all_but(
            &["resourceGroups", "cohort", "cohortName", "queueingStrategy", "preemption"],
            survey,
        );
        let cohort = text(&spec["cohortName"]).or(text(&spec["cohort"])).filter(|name| !name.is_empty());
        let mut queue = Self { object, cohort, quota: 0.0, borrow: Some(0.0), flavors: IndexSet::new() };
        for flavor in items(&spec["resourceGroups"]).flat_map(|group| items(&group["flavors"])) {
            for resource in items(&flavor["resources"]) {
                let name = text(&resource["name"]).unwrap_or_default();
                let gpus = |amount: &Value| Resources::one(&name, amount).map(|it| it.gpus + it.slices / 7.0);
                if gpus(&1.into())? == 0.0 {
                    survey.ignore(&object.file, format!("quota of {name}"));
                    continue;
                }
                let limit = Some(&resource["borrowingLimit"])
                    .filter(|limit| !limit.is_null())
                    .map(gpus)
                    .transpose()?;
                queue.borrow = queue.borrow.zip(limit).map(|(sum, limit)| sum + limit);
                queue.quota += gpus(&resource["nominalQuota"])?;
                queue.flavors.extend(text(&flavor["name"]));
                resource
                    .get("lendingLimit")
                    .into_iter()
                    .for_each(|_| survey.ignore(&object.file, "lendingLimit"));
            }
        }
        Ok(queue)
    }

    /// `None` where a flavor is not among the objects, and so may have any node.
    fn nodes(&self, objects: &Objects) -> Option<IndexSet<String>> {
        let flavors = self
            .flavors
            .iter()
            .map(|name| objects.of("ResourceFlavor").find(|flavor| flavor.name == *name))
            .collect::<Option<Vec<_>>>()?;
        let matches = |node: &Object, flavor: &Object| {
            entries(&flavor.spec()["nodeLabels"]).all(|(key, value)| node.label(key) == text(value))
        };
        Some(
            objects
                .of("Node")
                .filter(|node| flavors.iter().any(|flavor| matches(node, flavor)))
                .map(|node| node.name.clone())
                .collect(),
        )
    }
}

fn table<const N: usize>(keys: [(&str, Option<toml::Value>); N]) -> Table {
    keys.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

pub(super) fn add(objects: &Objects, survey: &mut Survey) -> Result<Tenants> {
    objects
        .of("ResourceFlavor")
        .for_each(|flavor| flavor.ignore_all_but(&["nodeLabels", "topologyName"], survey));
    let queues = objects
        .of("ClusterQueue")
        .map(|object| object.blame(Queue::new(object, survey)))
        .collect::<Result<Vec<_>>>()?;
    let (queues, installed) =
        (Vec::from_iter(queues.iter().filter(|queue| !queue.flavors.is_empty())), survey.gpus() as f64);
    let gpus = |count: f64| Some(toml::Value::from(count.min(installed).floor() as i64));
    for queue in &queues {
        let name = &queue.object.name;
        let pool: f64 =
            queues.iter().filter(|other| other.cohort == queue.cohort).map(|other| other.quota).sum();
        let parent = queue
            .cohort
            .as_ref()
            .map(|cohort| fresh(cohort, |name| queues.iter().any(|other| other.object.name == name)));
        let borrow = parent
            .as_ref()
            .map(|_| queue.borrow.unwrap_or(f64::MAX).min(pool - queue.quota))
            .filter(|&borrow| borrow >= 1.0);
        survey.tenants.extend(parent.clone().map(|parent| (parent, table([("quota", gpus(pool))]))));
        survey.tenants.insert(
            name.clone(),
            table([
                ("quota", gpus(queue.quota)),
                ("borrow", borrow.and_then(gpus)),
                ("parent", parent.map(Into::into)),
            ]),
        );
        let nodes = queue.nodes(objects);
        let doubts = [
            (
                queue.quota > installed,
                format!(
                    "has a quota of {}, which is cut to the cluster's {installed}",
                    counted(queue.quota as u64, "GPU")
                ),
            ),
            (
                queue.quota == 0.0 && borrow.is_none(),
                "has a quota of 0 and cannot borrow, so its GPU jobs are rejected".to_owned(),
            ),
            (
                queue.flavors.len() > 1,
                "has a quota for each of several flavors, which become one sum".to_owned(),
            ),
            (
                nodes.is_none(),
                "has a ResourceFlavor that no file defines, and may use any node here".to_owned(),
            ),
            (
                nodes.as_ref().is_some_and(IndexSet::is_empty),
                "has flavors whose labels no node has, and may use any node here".to_owned(),
            ),
        ];
        survey.warnings.extend(
            doubts
                .into_iter()
                .filter(|doubt| doubt.0)
                .map(|(_, doubt)| format!("the ClusterQueue {} {doubt}", quoted(name))),
        );
        let nodes =
            nodes.filter(|nodes| !nodes.is_empty()).unwrap_or_else(|| survey.nodes.keys().cloned().collect());
        survey.mention(nodes.len())?;
        survey.partitions.insert(name.clone(), nodes);
        let keys = table([
            ("where", Some(format!("tenant == {name}").into())),
            ("partition", Some(name.as_str().into())),
        ]);
        survey.amendments.insert(
            name.clone(),
            (keys, "The ClusterQueue's own queue, on the nodes of its flavors".to_owned()),
        );
    }
    add_scheduler(objects, &queues, survey);
    Ok(objects
        .of("LocalQueue")
        .filter_map(|local| {
            Some(((local.namespace(), local.name.clone()), text(&local.spec()["clusterQueue"])?))
        })
        .collect())
}

fn add_scheduler(objects: &Objects, queues: &[&Queue<'_>], survey: &mut Survey) {
    match objects.of("Topology").next().filter(|_| !survey.levels.is_empty()) {
        Some(_) => survey.set("placement", "kueue", "Kueue's Topology"),
        None => survey.set("placement", "kube-least", "kube-scheduler's default"),
    }
    match queues.iter().filter(|queue| queue.object.spec()["queueingStrategy"] == "StrictFIFO").count() {
        0 => survey.set("backfill", "greedy", "a pod that does not fit holds up no other"),
        strict if strict == queues.len() => survey.set("backfill", "none", "StrictFIFO"),
        _ => survey.set("backfill", "greedy", "BestEffortFIFO, though some ClusterQueues are StrictFIFO"),
    }
    let preempts =
        |rule: &Value| text(rule).or(text(&rule["policy"])).is_some_and(|policy| policy != "Never");
    if queues
        .iter()
        .flat_map(|queue| entries(&queue.object.spec()["preemption"]))
        .any(|(_, rule)| preempts(rule))
    {
        survey.set("preemption", true, "of some ClusterQueue; here it holds for all");
    }
}
