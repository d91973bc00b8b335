//! Writes `[kube_scheduler]` from KubeSchedulerConfigurations and PriorityClasses.

use serde_json::Value;
use toml::Table;

use super::facts::{Facts, PriorityClass};
use super::objects::Catalog;
use super::resources::is_gpu;
use super::selectors::NodeAffinity;
use super::unsimulated::{is_off, note, note_fields};
use crate::base::error::Result;
use crate::import::cluster::ImportedCluster;
use crate::import::documents::{entries, integer, is_true, items, name, text};
use crate::import::names::is_listed;
use crate::import::not_simulated::NotSimulated;
use crate::scenario::minor_version;

pub(super) const DEFAULT_PROFILE: &str = "default-scheduler";
const DEFAULT_VERSION: u32 = 34;
const DEFAULT_MAX_BACKOFF_SECONDS: u32 = 10;
/// The plugins whose scores are simulated, with their default weights.
const SCORES: [(&str, u32); 4] = [
    ("NodeResourcesFit", 1),
    ("NodeResourcesBalancedAllocation", 1),
    ("NodeAffinity", 2),
    ("TaintToleration", 3),
];
/// The simulation always lets these plugins filter nodes, or sort the queue.
const FILTERS: &str = "NodeResourcesFit NodeAffinity TaintToleration NodeUnschedulable PrioritySort";
/// These plugins are simulated, or act only on fields of pods that are judged where they are used.
const KNOWN_PLUGINS: &str = "NodeResourcesFit NodeResourcesBalancedAllocation NodeAffinity TaintToleration \
    DefaultPreemption PrioritySort SchedulingGates NodeUnschedulable NodeName NodePorts Volume* NodeVolumeLimits \
    EBSLimits GCEPDLimits AzureDiskLimits PodTopologySpread InterPodAffinity ImageLocality DynamicResources \
    DefaultBinder NodeDeclaredFeatures GangScheduling Coscheduling";

pub(super) fn add(catalog: &Catalog, facts: &mut Facts, cluster: &mut ImportedCluster) -> Result<()> {
    let table = &mut cluster.kube_scheduler;
    // No kubelet is newer than the control plane.
    let versions = catalog
        .with_kind("Node")
        .filter_map(|node| minor_version(node.status()["nodeInfo"]["kubeletVersion"].as_str()?));
    if let Some(minor) = versions.max().filter(|&minor| minor != DEFAULT_VERSION) {
        table.insert("version".to_owned(), format!("1.{minor}").into());
    }
    let mut classes = Table::new();
    for class in catalog.with_kind("PriorityClass") {
        let value = integer(&class.value, "value").map_err(|error| class.locate(error))?.unwrap_or(0);
        let never_preempts = class.value["preemptionPolicy"] == "Never";
        facts.priority_classes.insert(class.name.clone(), PriorityClass { value, never_preempts });
        classes.insert(class.name.clone(), value.into());
    }
    // Of several defaults, Kubernetes takes the lowest.
    let defaults = catalog.with_kind("PriorityClass").filter(|class| is_true(&class.value["globalDefault"]));
    facts.default_priority_class =
        defaults.map(|it| it.name.clone()).min_by_key(|name| facts.priority_classes[name].value);
    table.extend(facts.default_priority_class.clone().map(|name| ("globalDefault".to_owned(), name.into())));
    let mut profiles = Table::new();
    for object in catalog.with_kind("KubeSchedulerConfiguration") {
        let added = add_profiles(&object.value, &mut profiles, facts, &mut cluster.not_simulated);
        added.map_err(|error| object.locate(error))?;
    }
    for (key, value) in [("priorityClasses", classes), ("profiles", profiles)] {
        table.extend((!value.is_empty()).then(|| (key.to_owned(), value.into())));
    }
    Ok(())
}

fn add_profiles(
    configuration: &Value,
    profiles: &mut Table,
    facts: &mut Facts,
    omissions: &mut NotSimulated,
) -> Result<()> {
    note_fields(omissions, "KubeSchedulerConfiguration", configuration, "");
    if integer(configuration, "podMaxBackoffSeconds")? > Some(DEFAULT_MAX_BACKOFF_SECONDS) {
        note(omissions, "KubeSchedulerConfiguration.podMaxBackoffSeconds", "");
    }
    let listed = Vec::from_iter(items(&configuration["profiles"]));
    for written in if listed.is_empty() { vec![&Value::Null] } else { listed } {
        let name = name(&written["schedulerName"]).unwrap_or(DEFAULT_PROFILE.to_owned());
        let mut profile =
            Profile { name: &name, table: Table::new(), added: NodeAffinity::default(), omissions };
        let key = "percentageOfNodesToScore";
        if let Some(percent @ 1..) = integer::<u32>(written, key)?.or(integer(configuration, key)?) {
            profile.table.insert(key.to_owned(), percent.min(100).into());
        }
        profile.read(written).map_err(|error| error.under(&["profiles", &name]))?;
        profiles.insert(name.clone(), profile.table.into());
        facts.profiles.insert(name.clone(), profile.added);
    }
    Ok(())
}

/// One profile, as it is being read.
struct Profile<'a> {
    name: &'a str,
    table: Table,
    added: NodeAffinity,
    omissions: &'a mut NotSimulated,
}

/// Returns the entry that enables a default plugin at an extension point, which is null if it is on by default, or
/// `None` if it is off. What a point says wins over `multiPoint`.
fn enabling<'a>(plugins: &'a Value, point: &str, plugin: &str) -> Option<&'a Value> {
    let mut entry = Some(&Value::Null);
    for set in [&plugins["multiPoint"], &plugins[point]] {
        let is_disabled = items(&set["disabled"]).any(|it| it["name"] == plugin || it["name"] == "*");
        entry = items(&set["enabled"]).find(|it| it["name"] == plugin).or(entry.filter(|_| !is_disabled));
    }
    entry
}

impl Profile<'_> {
    fn note(&mut self, name: &str) {
        note(self.omissions, name, self.name);
    }

    fn read(&mut self, profile: &Value) -> Result<()> {
        note_fields(self.omissions, "profile", profile, self.name);
        self.read_plugins(&profile["plugins"])?;
        for entry in items(&profile["pluginConfig"]) {
            let plugin = text(&entry["name"]).unwrap_or_default();
            self.read_arguments(&plugin, &entry["args"]).map_err(|error| error.under(&[&plugin]))?;
        }
        Ok(())
    }

    fn read_plugins(&mut self, plugins: &Value) -> Result<()> {
        let mut weights = Table::new();
        for (plugin, default) in SCORES {
            let weight = match enabling(plugins, "score", plugin) {
                None => 0,
                Some(Value::Null) => default,
                Some(entry) => integer(entry, "weight")?.unwrap_or(1).max(1),
            };
            weights.extend((weight != default).then(|| (plugin.to_owned(), weight.into())));
        }
        if !weights.is_empty() {
            self.table.insert("weights".to_owned(), weights.into());
        }
        if enabling(plugins, "postFilter", "DefaultPreemption").is_none() {
            self.table.insert("preemption".to_owned(), false.into());
        }
        let enabled =
            entries(plugins).flat_map(|(_, set)| items(&set["enabled"])).filter_map(|it| text(&it["name"]));
        let enabled = Vec::from_iter(enabled);
        for plugin in enabled.iter().filter(|plugin| !is_listed(KNOWN_PLUGINS, plugin)) {
            self.note(&format!("plugin {plugin}"));
        }
        for plugin in FILTERS.split(' ') {
            let point = if plugin == "PrioritySort" { "queueSort" } else { "filter" };
            // Coscheduling sorts by priority too.
            let is_replaced = point == "queueSort" && enabled.iter().any(|other| other == "Coscheduling");
            if enabling(plugins, point, plugin).is_none() && !is_replaced {
                self.note(&format!("plugin {plugin} is disabled"));
            }
        }
        Ok(())
    }

    /// Returns the scenario's name and the weight of each resource of a list, and names those that it has none for.
    fn resources(&mut self, list: &Value) -> Result<Table> {
        let mut weights = Table::new();
        for entry in items(list) {
            let written = text(&entry["name"]).unwrap_or_default();
            let name = if is_gpu(&written) { "gpu" } else { &written };
            if ["cpu", "memory", "gpu"].contains(&name) {
                weights.entry(name).or_insert(integer::<u32>(entry, "weight")?.unwrap_or(1).max(1).into());
            } else {
                self.note(&format!("scored resource {name}"));
            }
        }
        Ok(weights)
    }

    fn read_arguments(&mut self, plugin: &str, arguments: &Value) -> Result<()> {
        match plugin {
            "NodeResourcesFit" => {
                note_fields(self.omissions, plugin, arguments, self.name);
                self.read_strategy(&arguments["scoringStrategy"])?;
            }
            "NodeResourcesBalancedAllocation" if !is_off(&arguments["resources"]) => {
                let names = Vec::from_iter(self.resources(&arguments["resources"])?.keys().cloned());
                if names != ["cpu", "memory"] {
                    self.table.insert("balancedResources".to_owned(), names.into());
                }
            }
            "NodeAffinity" if !is_off(&arguments["addedAffinity"]) => {
                self.added = NodeAffinity::parse(&arguments["addedAffinity"])?;
                self.note("NodeAffinity.addedAffinity");
            }
            "PodTopologySpread" if !is_off(&arguments["defaultConstraints"]) => {
                self.note("PodTopologySpread.defaultConstraints");
            }
            "DefaultPreemption" => {
                for (key, default) in
                    [("minCandidateNodesPercentage", 10), ("minCandidateNodesAbsolute", 100)]
                {
                    if integer::<u32>(arguments, key)?.is_some_and(|own| own != default) {
                        self.note(&format!("plugin DefaultPreemption.{key}"));
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn read_strategy(&mut self, strategy: &Value) -> Result<()> {
        if let Some(kind) = name(&strategy["type"]).filter(|kind| kind != "LeastAllocated") {
            self.table.insert("scoringStrategy".to_owned(), kind.into());
        }
        if !is_off(&strategy["resources"]) {
            let resources = self.resources(&strategy["resources"])?;
            self.table.insert("resources".to_owned(), resources.into());
        }
        let mut shape = Vec::new();
        for point in items(&strategy["requestedToCapacityRatio"]["shape"]) {
            let pair = |key: &str| Ok((key.to_owned(), integer::<u32>(point, key)?.unwrap_or(0).into()));
            shape.push(["utilization", "score"].into_iter().map(pair).collect::<Result<Table>>()?);
        }
        if strategy["type"] == "RequestedToCapacityRatio" {
            self.table.insert("shape".to_owned(), shape.into());
        }
        Ok(())
    }
}
