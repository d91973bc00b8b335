//! Reads topology.conf and topology.yaml, and decides whether Slurm would use their tree or their blocks.

use std::path::PathBuf;

use serde_json::Value;

use super::entry::Entry;
use super::settings::Selection;
use super::unsimulated::Scope;
use crate::base::error::{Error, Result};
use crate::base::slurm::parse_count;
use crate::base::warning::WarningCode;
use crate::base::wording::quoted;
use crate::import::blocks::{self, Blocks};
use crate::import::cluster::ImportedCluster;
use crate::import::documents::{entries, items, text};
use crate::import::text_file::TextFile;
use crate::import::tree::{self, Switches};

/// The topology plugin by which Slurm places jobs.
pub(super) enum Placement {
    Tree,
    Block { sizes: Vec<u64> },
}

#[derive(Default)]
pub(super) struct Topology {
    /// `None` means that no file gave a topology.
    pub path: Option<PathBuf>,
    /// Partitions refer to a topology of topology.yaml by this name.
    pub name: String,
    pub is_default: bool,
    switches: Switches,
    blocks: Blocks,
    /// The kind of topology, such as `ring` or `flat`. It matters only if there are neither switches nor blocks.
    other_kind: Option<String>,
}

pub(crate) fn is_topology(documents: &[Value]) -> bool {
    documents.iter().flat_map(items).any(|item| item.get("topology").is_some())
}

impl Topology {
    /// Reads one line of topology.conf.
    pub fn read(&mut self, entry: &Entry, cluster: &mut ImportedCluster) -> Result<()> {
        self.path.get_or_insert_with(|| entry.path.clone());
        Scope::Topology.judge_entry(entry, cluster);
        match &*entry.kind() {
            "blocksizes" => entry.list_under("", "", cluster),
            "switchname" => entry.list_under("Switch", entry.name(), cluster),
            _ => entry.list_under("Block", entry.name(), cluster),
        }
        let (nodes, children) = (entry.hosts("Nodes", cluster)?, entry.hosts("Switches", cluster)?);
        match &*entry.kind() {
            // `scontrol show topology` gives a higher switch the nodes of all its children too.
            "switchname" if entry.pair("Level").is_some() && !children.is_empty() => {
                self.add_switch(entry.name(), Vec::new(), children, cluster)
            }
            "switchname" => self.add_switch(entry.name(), nodes, children, cluster),
            "blockname" => {
                self.read_block_size(entry)?;
                self.add_block(entry.name(), nodes, cluster)
            }
            "blocksizes" => {
                self.blocks.sizes = entry.name().split(',').map(parse_count).collect::<Result<_>>()?
            }
            _ => self.other_kind = Some("ring".to_owned()),
        }
        Ok(())
    }

    /// Notes the size that `scontrol show topology` gives a block.
    pub fn read_block_size(&mut self, entry: &Entry) -> Result<()> {
        if let Some(size @ 1..) = entry.read(&["BlockSize"], parse_count)?
            && let Err(at) = self.blocks.sizes.binary_search(&size)
        {
            self.blocks.sizes.insert(at, size);
        }
        Ok(())
    }

    /// Whether the topology plays no part in placement.
    pub fn is_flat(&self) -> bool {
        self.other_kind.as_deref() == Some("flat")
    }

    fn add_switch(
        &mut self,
        name: &str,
        nodes: Vec<String>,
        children: Vec<String>,
        cluster: &mut ImportedCluster,
    ) {
        if self.switches.contains_key(name) {
            warn_defined_twice("switch", name, cluster);
        }
        let switch = self.switches.entry(name.to_owned()).or_default();
        switch.nodes.extend(nodes);
        switch.children.extend(children);
    }

    fn add_block(&mut self, name: &str, nodes: Vec<String>, cluster: &mut ImportedCluster) {
        if self.blocks.blocks.contains_key(name) {
            warn_defined_twice("block", name, cluster);
        }
        self.blocks.blocks.entry(name.to_owned()).or_default().extend(nodes);
    }

    /// Adds the network levels, and returns the plugin that places jobs by them, if Slurm uses one.
    /// Without slurm.conf, any topology is taken to be in use.
    pub fn add(self, selection: &Selection, cluster: &mut ImportedCluster) -> Result<Option<Placement>> {
        // A topology of topology.yaml says itself which plugin it is for.
        let plugin = selection.topology_plugin.as_deref().filter(|_| self.name.is_empty());
        let is_enabled = |kind: &str| plugin.is_none_or(|plugin| plugin.ends_with(kind));
        let Some(file) = self.path.as_ref().map(|path| path.display().to_string()) else {
            if let Some(plugin) = plugin
                && !["", "topology/none", "topology/default", "topology/flat"].contains(&plugin)
            {
                let effect = "Slurm places jobs by a topology that the files do not give, so here they are placed \
                    more freely. Import topology.conf, or scontrol show topology.";
                cluster.not_simulated.add("TopologyPlugin", effect);
            }
            return Ok(None);
        };
        let (has_tree, has_blocks) = (!self.switches.is_empty(), !self.blocks.blocks.is_empty());
        let is_tree = has_tree && (!has_blocks || plugin.is_some_and(|plugin| plugin.ends_with("tree")));
        let (kind, other) = if is_tree { ("tree", "blocks") } else { ("block", "switches") };
        if !has_tree
            && !has_blocks
            && let Some(other) = self.other_kind
        {
            if cluster.nodes.is_empty() {
                return Err(Error::new(format!(
                    "a topology of the kind {} gives no nodes and no levels",
                    quoted(&other)
                ))
                .help("import slurm.conf with it")
                .at(file));
            }
            if other != "flat" {
                let effect = "The scenario has no network levels for it, so jobs are placed more freely.";
                cluster.not_simulated.add(format!("Topology {other}"), effect);
            }
            return Ok(None);
        }
        if has_tree && has_blocks {
            cluster.warnings.push(WarningCode::SkippedInput.with(format!(
                "the topology has both switches and blocks; Slurm uses one kind, and the {other} are left out"
            )));
        }
        if !is_enabled(kind) {
            cluster.warnings.push(WarningCode::NoEffect.with(format!(
                "TopologyPlugin is not topology/{kind}, so Slurm does not use this topology; its levels are \
                 declared, but the placement ignores them"
            )));
        }
        let is_used = is_enabled(kind) && !(is_tree && selection.is_topology_optional);
        let placement = if is_tree {
            tree::add(&self.switches, is_used, cluster).map(|()| Placement::Tree)
        } else {
            blocks::add(&self.blocks, cluster).map(|sizes| Placement::Block { sizes })
        };
        let placement = placement.map_err(|error| error.at(file))?;
        Ok((is_used && !cluster.levels.is_empty()).then_some(placement))
    }

    /// Reads all topologies of topology.yaml.
    pub fn from_yaml(
        file: &TextFile,
        documents: &[Value],
        cluster: &mut ImportedCluster,
    ) -> Result<Vec<Self>> {
        documents.iter().flat_map(items).map(|item| Self::from_item(file, item, cluster)).collect()
    }

    fn from_item(file: &TextFile, item: &Value, cluster: &mut ImportedCluster) -> Result<Self> {
        let mut topology = Self {
            path: Some(file.path.clone()),
            name: text(&item["topology"]).unwrap_or_else(|| "default".to_owned()),
            is_default: item["cluster_default"] == true,
            ..Self::default()
        };
        // A set of names may be written as one hostlist, or as a list of hostlists.
        let hosts = |value: &Value, cluster: &mut ImportedCluster| {
            let list = Vec::from_iter(items(value).chain([value]).filter_map(text)).join(",");
            if list.is_empty() { Ok(Vec::new()) } else { cluster.expand_hostlist(&list) }
        };
        let name = |value: &Value, key: &str| {
            text(&value[key]).ok_or_else(|| {
                Error::new(format!("an entry of the topology has no {key}"))
                    .help(format!("begin each with - {key}: NAME"))
            })
        };
        for switch in items(&item["tree"]["switches"]) {
            let (nodes, children) = (hosts(&switch["nodes"], cluster)?, hosts(&switch["children"], cluster)?);
            topology.add_switch(&name(switch, "switch")?, nodes, children, cluster);
        }
        for block in items(&item["block"]["blocks"]) {
            let nodes = hosts(&block["nodes"], cluster)?;
            topology.add_block(&name(block, "block")?, nodes, cluster);
        }
        topology.blocks.sizes = items(&item["block"]["block_sizes"])
            .map(|size| parse_count(&text(size).unwrap_or_default()))
            .collect::<Result<_>>()?;
        let kind =
            entries(item).map(|(key, _)| key).find(|key| !["topology", "cluster_default"].contains(key));
        topology.other_kind = Some(kind.unwrap_or("flat").to_owned());
        Ok(topology)
    }
}

fn warn_defined_twice(kind: &str, name: &str, cluster: &mut ImportedCluster) {
    let message = format!("the {kind} {} is defined twice, and has what both lines give it", quoted(name));
    cluster.warnings.push(WarningCode::SuspiciousInput.with(message));
}
