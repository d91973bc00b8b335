//! Kueue's ResourceFlavors: kinds of nodes, told by their labels.

use indexmap::IndexMap;

use super::named_levels::{NamedLevel, NamedLevels};
use super::node_set::NodeSet;
use super::nodes::Nodes;
use super::topology::Topology;
use crate::base::error::{Error, Result};
use crate::base::index::index_type;
use crate::base::limits;
use crate::base::wording::{quoted, suggestion};
use crate::scenario::{FlavorTable, KueueTable, Taint, Text, Toleration, TopologyTable};

index_type! {
    /// An index into `Flavors`.
    pub(crate) struct FlavorId;
}

pub(crate) struct Flavor {
    pub labels: IndexMap<String, Text>,
    /// A job must tolerate these to get the flavor.
    pub taints: Vec<Taint>,
    /// A job gains these with the flavor.
    pub tolerations: Vec<Toleration>,
    /// The levels of the flavor's Topology, the widest first.
    pub levels: Option<Vec<NamedLevel>>,
    /// The nodes that have the labels, and a place in each level.
    pub nodes: NodeSet,
}

/// The declared flavors, by name.
#[derive(Default)]
pub(crate) struct Flavors(IndexMap<String, Flavor>);

impl Flavors {
    pub(super) fn new(
        table: &KueueTable,
        nodes: &Nodes,
        named: &NamedLevels,
        topology: &Topology,
    ) -> Result<Self> {
        limits::QUOTAS.check(table.flavors.len() as u64).map_err(|error| error.under(&["flavors"]))?;
        let topologies = table.topologies.iter().map(|(name, table)| {
            let levels =
                read_levels(table, named).map_err(|error| error.under(&["topologies", name, "levels"]))?;
            Ok((name.as_str(), levels))
        });
        let topologies: IndexMap<_, _> = topologies.collect::<Result<_>>()?;
        let flavor = |table: &FlavorTable| {
            let levels = table.topology_name.as_ref().map(|Text(name)| {
                topologies.get(name.as_str()).cloned().ok_or_else(|| {
                    undeclared("Topology", name, "topologies", topologies.keys().copied())
                        .under(&["topologyName"])
                })
            });
            let levels = levels.transpose()?;
            let has_labels = Vec::from_iter(nodes.groups.iter().map(|group| {
                table.node_labels.iter().all(|(key, Text(value))| group.label(key) == Some(value))
            }));
            let is_member = |&node: &_| {
                has_labels[topology.group(node)]
                    && levels.iter().flatten().all(|&level| named.domain_of(level, node, topology).is_some())
            };
            let tolerations = table.tolerations.as_ref().map(|Text(text)| text.as_str());
            Ok(Flavor {
                nodes: nodes.all().filter(is_member).collect(),
                labels: table.node_labels.clone(),
                taints: Taint::list(&table.node_taints.0).map_err(|error| error.under(&["nodeTaints"]))?,
                tolerations: Toleration::list(tolerations).map_err(|error| error.under(&["tolerations"]))?,
                levels,
            })
        };
        let flavors = table.flavors.iter().map(|(name, table)| {
            let has_separator = name.contains(['|', ',']) || name.trim() != name || name.is_empty();
            let checked = if has_separator {
                Err(Error::new("this is not a name that a flavor can have"))
            } else {
                flavor(table)
            };
            Ok((name.clone(), checked.map_err(|error| error.under(&["flavors", name]))?))
        });
        flavors.collect::<Result<_>>().map(Self)
    }

    pub fn name(&self, flavor: FlavorId) -> &str {
        self.0.get_index(flavor.index()).map_or("", |(name, _)| name)
    }

    pub fn named(&self, name: &str) -> Result<FlavorId> {
        let index = self.0.get_index_of(name.trim());
        index
            .map(FlavorId::new)
            .ok_or_else(|| undeclared("flavor", name, "flavors", self.0.keys().map(String::as_str)))
    }

    /// Looks up the flavors of a job key. A log may name flavors, and must also run on a cluster that has none.
    pub fn listed(&self, names: Option<&str>) -> Result<Vec<FlavorId>> {
        let names = if self.0.is_empty() { None } else { names };
        names.into_iter().flat_map(|names| names.split(['|', ','])).map(|name| self.named(name)).collect()
    }
}

impl std::ops::Index<FlavorId> for Flavors {
    type Output = Flavor;

    fn index(&self, flavor: FlavorId) -> &Flavor {
        &self.0[flavor.index()]
    }
}

fn read_levels(table: &TopologyTable, named: &NamedLevels) -> Result<Vec<NamedLevel>> {
    limits::LEVELS.check(table.levels.0.len() as u64)?;
    let level = |name: &String| {
        named.find(name).ok_or_else(|| {
            Error::new(format!("no network level is called {}", quoted(name))).help(suggestion(
                name,
                "levels",
                &Vec::from_iter(named.names()),
            ))
        })
    };
    let levels: Vec<_> = table.levels.0.iter().map(level).collect::<Result<_>>()?;
    let is_inverted = |pair: &[NamedLevel]| match *pair {
        [NamedLevel::Node, _] => true,
        [wider, narrower] => wider == narrower,
        _ => false,
    };
    if levels.is_empty() || levels.windows(2).any(is_inverted) {
        return Err(Error::new("a Topology has different levels, from the widest down")
            .help("write them as in [\"block\", \"rack\", \"node\"]"));
    }
    Ok(levels)
}

fn undeclared<'a>(kind: &str, name: &str, table: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let known = Vec::from_iter(known);
    let help = if known.is_empty() {
        format!("declare it, with the line [kueue.{table}.{name}]")
    } else {
        suggestion(name, table, &known)
    };
    Error::new(format!("no {kind} is called {}", quoted(name))).help(help)
}
