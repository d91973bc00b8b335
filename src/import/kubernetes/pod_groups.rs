//! The groups that make pods a gang: the PodGroups of Kubernetes, coscheduling, Volcano and KAI, and those inside the
//! Workloads of Kubernetes 1.35, which are not Kueue's.

use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::Value;

use super::object::Object;
use super::objects::Catalog;
use super::records::{count, date};
use super::resources::Amounts;
use super::submission::{End, Pods, Queueing, Submission};
use super::template::{ContainerKind, PodResources, Rules, Template, TopologyRequest};
use super::unsimulated;
use crate::base::error::Result;
use crate::import::documents::{items, name, text};

#[derive(Default)]
pub(super) struct PodGroup {
    /// None of the group's pods is bound until this many can be. It is 0 if the group is no gang.
    pub min_count: u32,
    pub queue: Option<String>,
    pub topology: TopologyRequest,
    pub omissions: Vec<String>,
    /// The job that the group stands for while Volcano has yet to make its pods.
    pub waiting: Option<Submission>,
}

/// Each key is `namespace/name`.
pub(super) type PodGroups = IndexMap<String, PodGroup>;

pub(super) fn read(catalog: &Catalog) -> Result<PodGroups> {
    let mut groups = PodGroups::new();
    for object in catalog.with_kind("PodGroup") {
        let group = pod_group(object).map_err(|error| object.locate(error))?;
        groups.insert(format!("{}/{}", object.namespace(), object.name), group);
    }
    for object in catalog.with_kind("Workload") {
        for group in items(&object.spec()["podGroups"]) {
            let min_count =
                count(&group["policy"]["gang"], "minCount").map_err(|error| object.locate(error))?;
            let id = format!(
                "{}/{}/{}",
                object.namespace(),
                object.name,
                text(&group["name"]).unwrap_or_default()
            );
            groups.insert(id, PodGroup { min_count: min_count.unwrap_or(0), ..PodGroup::default() });
        }
    }
    Ok(groups)
}

/// Reads the topology that a PodGroup of any kind asks for, or a Job of Volcano.
pub(super) fn topology(spec: &Value) -> TopologyRequest {
    let (volcano, kai) = (&spec["networkTopology"], &spec["topologyConstraint"]);
    if volcano.is_object() {
        let tier = name(&volcano["highestTierName"]).or(text(&volcano["highestTierAllowed"]));
        return TopologyRequest::of_tier(tier.as_deref().unwrap_or("1"), volcano["mode"].as_str());
    }
    let required =
        name(&kai["requiredTopologyLevel"]).or(name(&spec["schedulingConstraints"]["topology"][0]["key"]));
    TopologyRequest::of_whole_job(required, name(&kai["preferredTopologyLevel"]))
}

fn pod_group(object: &Object) -> Result<PodGroup> {
    let (spec, is_volcano) = (object.spec(), object.group().contains("volcano"));
    let min_count = count(spec, "minMember")?.or(count(&spec["schedulingPolicy"]["gang"], "minCount")?);
    let mut group = PodGroup {
        min_count: min_count.unwrap_or(0),
        queue: name(&spec["queue"]).or_else(|| is_volcano.then(|| "default".to_owned())),
        topology: topology(spec),
        omissions: unsimulated::fields("PodGroup", spec).collect(),
        waiting: None,
    };
    if is_volcano && object.status()["phase"] == "Pending" && group.min_count > 0 {
        group.waiting = Some(waiting_job(object, &group)?);
    }
    Ok(group)
}

/// Divides a group's `minResources` among its pods. If its GPUs do not divide, some pods must have none, and as many as
/// possible are taken to have an equal part.
fn waiting_job(object: &Object, group: &PodGroup) -> Result<Submission> {
    let total = Amounts::parse(&object.spec()["minResources"])?;
    let gpus = total.gpus().map(|(_, count)| count as u64).sum::<u64>();
    let count = (1..=group.min_count).rev().find(|&count| gpus.is_multiple_of(count.into())).unwrap_or(1);
    let mut each = Amounts::default();
    // Volcano repeats each amount under the names that a ResourceQuota has for it.
    let is_quota_name = |name: &str| {
        name == "pods" || ["requests.", "limits.", "count/"].iter().any(|it| name.starts_with(it))
    };
    for (resource, amount) in total.iter().filter(|(name, _)| !is_quota_name(name)) {
        each.set(resource, amount / f64::from(count));
    }
    let rules = Rules {
        priority_class: name(&object.spec()["priorityClassName"]),
        scheduler: Some("volcano".to_owned()),
        topology: group.topology.clone(),
        ..Rules::default()
    };
    let resources = PodResources { containers: vec![(ContainerKind::Main, each)], ..PodResources::default() };
    let template = Template { resources: Rc::new(resources), rules: Rc::new(rules) };
    let pods = Pods { set: "".into(), template, count, hosts: Vec::new(), flavors: None, end: End::WithJob };
    let queueing = Queueing { other_queue: group.queue.clone(), ..Queueing::default() };
    let job = Submission::new(
        object.namespace().into(),
        object.name.as_str().into(),
        Rc::new(queueing),
        vec![pods],
    );
    Ok(Submission { is_gang: true, created: date(object.metadata(), "creationTimestamp")?, ..job })
}

impl PodGroup {
    /// Gives a job of the group's pods the group's queue and topology.
    pub fn apply(&self, job: &mut Submission) {
        if self.queue.is_some() && job.queueing.other_queue != self.queue {
            job.queueing =
                Rc::new(Queueing { other_queue: self.queue.clone(), ..Queueing::clone(&job.queueing) });
        }
        job.omissions.extend(self.omissions.iter().cloned());
        for pods in &mut job.pods {
            if self.topology.has_level() && !pods.template.rules.topology.is_for_kueue {
                Rc::make_mut(&mut pods.template.rules).topology = self.topology.clone();
            }
        }
    }
}
