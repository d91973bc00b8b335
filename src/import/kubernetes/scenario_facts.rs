//! Recovers the `Facts` of a cluster from its scenario, for reading a manifest.

use std::collections::BTreeMap;
use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::division::short_name;
use super::facts::{Facts, FlavorFacts, LevelFacts, NodeFacts, PriorityClass, QueueFacts, TAINT_PREFIX};
use super::resources::{NVIDIA_GPU, SHARED_GPU, mig_profile};
use super::selectors::{HOSTNAME_LABEL, Labels, Taint, Toleration};
use super::template::TIER_PREFIX;
use super::units::{OFFER_PREFIX, Offer, Unit};
use crate::base::error::Result;
use crate::cluster::{Cluster, Group, Sharing};
use crate::scenario::{Document, KueueTable, Text};

fn labels(written: &IndexMap<String, Text>) -> Labels {
    written.iter().map(|(key, Text(value))| (key.clone(), value.clone())).collect()
}

/// Returns the resource as which its vendor's device plugin offers a GPU model. One of an unknown name is NVIDIA's.
fn plugin_resource(model: &str) -> &'static str {
    let model = model.to_lowercase();
    let is_instinct = |word: &str| word.strip_prefix("mi").is_some_and(|it| it.starts_with(char::is_numeric));
    let mut words = model.split(|character: char| !character.is_alphanumeric());
    match () {
        () if words.any(|word| is_instinct(word) || ["amd", "radeon"].contains(&word)) => "amd.com/gpu",
        () if model.contains("gaudi") => "habana.ai/gaudi",
        () => NVIDIA_GPU,
    }
}

/// Returns what a group's labels say that it offers. In a scenario that has no such labels, it offers the resource of
/// its vendor, and those of the `asked` parts of GPUs that its way of sharing has.
fn offer(group: &Group, asked: Option<&[String]>, cluster: &Cluster) -> Offer {
    let Some(asked) = asked.filter(|_| group.gpus > 0) else {
        let offered =
            group.labels.iter().filter_map(|(key, unit)| Some((key.strip_prefix(OFFER_PREFIX)?, unit)));
        return offered.map(|(resource, Text(unit))| (resource.to_owned(), Unit::parse(unit))).collect();
    };
    let model = group.gpu_model.map(|model| &cluster.nodes.gpu_models[model]);
    let memory = model.and_then(|model| model.memory);
    let is_offered = |resource: &&str| match group.sharing {
        Sharing::None => false,
        Sharing::Mig { .. } => mig_profile(resource).is_some(),
        Sharing::Fraction | Sharing::TimeSlice { .. } => *resource == SHARED_GPU,
    };
    let own = plugin_resource(model.map_or("", |model| &model.name));
    let unit = |resource: &str| match (mig_profile(resource), group.sharing) {
        (Some(profile), _) => Unit::Mig(profile.name()),
        (None, Sharing::TimeSlice { replicas }) => Unit::Share(replicas),
        (None, Sharing::Fraction) => Unit::divisible(memory),
        (None, _) => Unit::Whole,
    };
    let offered = asked.iter().map(String::as_str).filter(is_offered).chain([own]);
    offered.map(|resource| (resource.to_owned(), unit(resource))).collect()
}

/// `resources` are the GPU resources that the manifest asks for, and `levels` the labels of the levels.
pub(super) fn read(document: &Document, resources: &[String], levels: &[&String]) -> Result<Facts> {
    let cluster = Cluster::new(document)?;
    let mut facts = Facts::default();
    add_nodes(document, &cluster, resources, &mut facts);
    add_levels(document, &cluster, levels, &mut facts);
    if let Some(kueue) = &document.kueue {
        add_kueue(kueue, &mut facts);
    }
    if let Some(scheduler) = &document.kube_scheduler {
        let class =
            |(name, &value): (&String, &i32)| (name.clone(), PriorityClass { value, never_preempts: false });
        facts.priority_classes = scheduler.priority_classes.iter().map(class).collect();
        facts.default_priority_class = scheduler.global_default.as_ref().map(|name| name.0.clone());
        facts.profiles = scheduler.profiles.keys().map(|name| (name.clone(), Default::default())).collect();
    }
    let tenants = document.tenants.keys();
    facts.other_queues =
        tenants.map(|name| (name.trim_start_matches("queue/").to_owned(), name.clone())).collect();
    facts.taints = facts.taints.into_iter().sorted().dedup().collect();
    Ok(facts)
}

fn add_nodes(document: &Document, cluster: &Cluster, resources: &[String], facts: &mut Facts) {
    let keys = || cluster.nodes.groups.iter().flat_map(|group| group.labels.keys());
    let asked = (!keys().any(|key| key.starts_with(OFFER_PREFIX))).then_some(resources);
    let groups = cluster.nodes.groups.iter().map(|group| NodeFacts {
        labels: Rc::new(labels(&group.labels)),
        taints: document.nodes[&group.name].taints.0.iter().map(|text| Taint::read(text)).collect(),
        offer: offer(group, asked, cluster),
    });
    let groups = Vec::from_iter(groups);
    let mut hostnames = BTreeMap::<_, Vec<_>>::new();
    for node in cluster.nodes.all() {
        let name = cluster.nodes.name(node);
        // A node whose name is a full domain name may have only the first part as its hostname.
        for hostname in [name, name.split('.').next().unwrap_or(name)].into_iter().dedup() {
            hostnames.entry(hostname.to_owned()).or_default().push(name.to_owned());
        }
        let group = &groups[cluster.topology.group(node)];
        for (resource, unit) in group.offer.iter().filter(|_| asked.is_some()) {
            let by_unit = facts.nodes_by_label.entry(format!("{OFFER_PREFIX}{resource}")).or_default();
            by_unit.entry(unit.to_string()).or_default().push(name.to_owned());
        }
        facts.nodes.insert(name.to_owned(), group.clone());
    }
    if !keys().any(|key| key == HOSTNAME_LABEL) {
        facts.nodes_by_label.insert(HOSTNAME_LABEL.to_owned(), hostnames);
    }
    let all_labels = groups.iter().flat_map(|group| group.labels.iter());
    let replaced = all_labels
        .filter_map(|(key, value)| Some(Taint::no_schedule(key.strip_prefix(TAINT_PREFIX)?, value)));
    facts.gpu_taints = replaced.unique().collect();
    facts.taints.extend(groups.into_iter().flat_map(|group| group.taints));
}

/// A level stands for its `label`. One that has none stands for any label that is asked for and ends in its name.
fn add_levels(document: &Document, cluster: &Cluster, asked: &[&String], facts: &mut Facts) {
    for (name, table) in &document.network {
        let level = LevelFacts { name: name.clone(), cuts_across: table.nested == Some(false) };
        let Some(Text(label)) = &table.label else {
            let is_meant = |label: &&&String| match label.strip_prefix(TIER_PREFIX) {
                Some(tier) => [format!("tier{tier}").as_str(), short_name(tier)].contains(&name.as_str()),
                None => short_name(label) == name,
            };
            for label in asked.iter().filter(is_meant) {
                facts.levels.entry((*label).clone()).or_default().push(level.clone());
            }
            continue;
        };
        facts.levels.entry(label.clone()).or_default().push(level);
        let is_on_nodes = cluster.nodes.groups.iter().any(|group| group.labels.contains_key(label));
        let Some(level) =
            cluster.levels.find(name).filter(|_| !is_on_nodes && !facts.nodes_by_label.contains_key(label))
        else {
            continue;
        };
        let by_value = facts.nodes_by_label.entry(label.clone()).or_default();
        for node in cluster.nodes.all() {
            // The name of a domain ends in its label's value.
            let domain = cluster.levels.domain_name(level, node, &cluster.topology);
            if let Some(value) = domain.rsplit('/').next().filter(|value| !value.is_empty()) {
                by_value.entry(value.to_owned()).or_default().push(cluster.nodes.name(node).to_owned());
            }
        }
    }
}

fn add_kueue(kueue: &KueueTable, facts: &mut Facts) {
    for (name, flavor) in &kueue.flavors {
        let topology = flavor.topology_name.as_ref().and_then(|name| kueue.topologies.get(&name.0));
        let own = FlavorFacts {
            labels: labels(&flavor.node_labels),
            tolerations: flavor
                .tolerations
                .iter()
                .flat_map(|list| list.0.split(','))
                .map(Toleration::read)
                .collect(),
            levels: topology.map(|topology| topology.levels.0.clone()),
        };
        facts.taints.extend(flavor.node_taints.0.iter().map(|text| Taint::read(text)));
        facts.flavors.insert(name.clone(), own);
    }
    for (name, queue) in &kueue.queues {
        let resources = queue.quotas.values().flat_map(|quotas| quotas.keys().cloned()).collect();
        facts
            .queues
            .insert(name.clone(), QueueFacts { flavors: queue.quotas.keys().cloned().collect(), resources });
    }
    facts.local_queues = kueue.local_queues.iter().map(|(id, queue)| (id.clone(), queue.0.clone())).collect();
    facts.workload_priorities = kueue.priority_classes.clone().into_iter().collect();
}
