//! Imports the Queues of Volcano and KAI as tenants, with their quotas of GPUs.

use serde_json::Value;
use toml::Table;

use super::facts::Facts;
use super::object::Object;
use super::objects::Catalog;
use super::quotas::{gpu_quota, gpus_per_unit};
use super::resources::{Amounts, is_gpu};
use super::unsimulated::{note, note_fields};
use crate::base::error::{Error, Result};
use crate::import::cluster::ImportedCluster;
use crate::import::documents::{entries, name};
use crate::import::job::toml_number;

/// A queue's claim to GPUs. `None` is no limit.
struct Share {
    /// The GPUs that the queue can always get back.
    deserved: Option<f64>,
    limit: Option<f64>,
    weight: Option<f64>,
    limits_other_resources: bool,
}

fn number(map: &Value, key: &str) -> Result<Option<f64>> {
    match &map[key] {
        Value::Null => Ok(None),
        value => value.as_f64().map(Some).ok_or_else(|| Error::new("this is not a number").under(&[key])),
    }
}

/// In KAI -1 is no limit, and a missing number is 0.
fn kai_share(spec: &Value) -> Result<Share> {
    let resources = &spec["resources"];
    let amount =
        |key| Ok::<_, Error>(Some(number(&resources["gpu"], key)?.unwrap_or(0.0)).filter(|&it| it >= 0.0));
    let deserved = amount("quota")?;
    Ok(Share {
        deserved,
        limit: amount("limit")?.filter(|&limit| limit > 0.0 || deserved.is_some()),
        weight: number(&resources["gpu"], "overQuotaWeight")?,
        limits_other_resources: ["cpu", "memory"]
            .iter()
            .any(|name| resources[name]["limit"].as_f64() > Some(0.0)),
    })
}

fn volcano_share(queue: &Object, facts: &Facts, cluster: &mut ImportedCluster) -> Result<Share> {
    let mut gpus = |key: &str| {
        let amounts = Amounts::parse(&queue.spec()[key]).map_err(|error| error.under(&[key]))?;
        let mut sum = None;
        for (resource, _) in entries(&queue.spec()[key]).filter(|(name, _)| is_gpu(name)) {
            let size =
                gpus_per_unit(resource, facts.nodes.values().filter_map(|node| node.offer.get(resource)));
            if size.is_none() {
                note(&mut cluster.not_simulated, "Unlike GPU units", &queue.name);
            }
            *sum.get_or_insert(0.0) += amounts.get(resource) * size.unwrap_or(1.0);
        }
        Ok::<_, Error>(sum)
    };
    Ok(Share {
        deserved: gpus("deserved")?,
        limit: gpus("capability")?,
        weight: number(queue.spec(), "weight")?,
        limits_other_resources: Amounts::parse(&queue.spec()["capability"])?
            .iter()
            .any(|(name, _)| !is_gpu(name)),
    })
}

/// Adds the tenants. `gpus` is how many the cluster has, which is the most that a queue with no limit can borrow.
pub(super) fn add(
    catalog: &Catalog,
    gpus: u64,
    facts: &mut Facts,
    cluster: &mut ImportedCluster,
) -> Result<()> {
    for queue in catalog.with_kind("Queue") {
        let prefix = if facts.queues.contains_key(&queue.name) { "queue/" } else { "" };
        facts.other_queues.insert(queue.name.clone(), format!("{prefix}{}", queue.name));
    }
    for queue in catalog.with_kind("Queue") {
        let spec = queue.spec();
        let is_kai = queue.group().contains("run.ai") || spec["resources"].is_object();
        let share = if is_kai { kai_share(spec) } else { volcano_share(queue, facts, cluster) };
        let Share { deserved, limit, weight, limits_other_resources } =
            share.map_err(|error| queue.locate(error))?;
        let mut table = Table::new();
        if let Some(quota) =
            deserved.into_iter().chain(limit.filter(|&limit| !is_kai || limit > 0.0)).reduce(f64::min)
        {
            table.insert("quota".to_owned(), gpu_quota(quota));
            let borrow = limit.unwrap_or(gpus as f64) - quota;
            table.extend((borrow > 0.0).then(|| ("borrow".to_owned(), gpu_quota(borrow))));
        }
        let parent =
            name(&spec["parent"]).or(name(&spec["parentQueue"])).and_then(|it| facts.other_queues.get(&it));
        table.extend(parent.map(|parent| ("parent".to_owned(), parent.as_str().into())));
        table.extend(
            weight.filter(|&it| it > 0.0 && it != 1.0).map(|it| ("weight".to_owned(), toml_number(it))),
        );
        cluster.tenants.insert(facts.other_queues[&queue.name].clone(), table);
        let omissions = &mut cluster.not_simulated;
        note(omissions, if is_kai { "scheduler kai-scheduler" } else { "scheduler volcano" }, "");
        note_fields(omissions, "Queue", spec, &queue.name);
        if limits_other_resources {
            note(omissions, "Queue limits on other resources", &queue.name);
        }
        if ["Closed", "Closing"].iter().any(|state| queue.status()["state"] == *state) {
            note(omissions, "Closed queues", &queue.name);
        }
    }
    Ok(())
}
