//! What can fail or be lost: nodes, stores, and the units of a supply.

use itertools::Itertools;

use super::{Cluster, Facility, NodeId, NodeSet};
use crate::base::error::{Error, Result};
use crate::base::hostlist;
use crate::base::wording::{listed, quoted, suggestion};

/// The names of one table's domains.
pub(crate) struct TableNames {
    /// The first part of the table's key, such as `network` or `power`.
    pub kind: &'static str,
    pub name: String,
    pub domains: Vec<String>,
}

/// What an outage of some place takes away. The outage of a store takes no nodes.
#[derive(Clone, Default)]
pub(crate) struct Target {
    pub name: String,
    pub nodes: NodeSet,
    /// Indices into `Fabric::stores`.
    pub stores: Vec<usize>,
    /// The supply's index, if the target is one power or cooling domain that has redundant units.
    pub redundant: Option<usize>,
    /// The indices of the cooling domains that the target is.
    pub cooling: Vec<usize>,
}

impl Cluster {
    /// Resolves a place to one target, all of which is lost together.
    pub fn target(&self, text: &str) -> Result<Target> {
        let (mut nodes, mut stores) = (Vec::new(), Vec::new());
        for name in hostlist::expand(text)? {
            let kinds = self.places.kinds(&name, &self.nodes);
            if !kinds.contains(&"storage") {
                nodes.extend(self.place(&name)?);
            } else if let Some(other) = kinds.iter().find(|&&kind| kind != "storage") {
                return Err(Error::new(format!("{} names both a store and some nodes", quoted(&name)))
                    .help(format!("say which: \"storage:{name}\" or \"{other}:{name}\"")));
            } else {
                let bare = name.strip_prefix("storage:").unwrap_or(&name);
                let all = self.fabric.stores.iter().enumerate();
                stores.extend(
                    all.filter(|(_, store)| store.name == bare || store.table == bare)
                        .map(|(index, _)| index),
                );
            }
            if nodes.len() > 2 * self.nodes.len() {
                nodes.sort_unstable();
                nodes.dedup();
            }
        }
        nodes.sort_unstable();
        nodes.dedup();
        stores.sort_unstable();
        stores.dedup();
        Ok(Target {
            name: text.to_owned(),
            nodes: nodes.into_iter().collect(),
            stores,
            redundant: None,
            cooling: self.cooling_named(text),
        })
    }

    /// Writes the name of a domain or a node as a place, with its kind in front if something else has that name too.
    pub fn unambiguous(&self, kind: &str, name: &str) -> String {
        if !self.places.kinds(name, &self.nodes).iter().all_equal() {
            format!("{kind}:{name}")
        } else {
            name.to_owned()
        }
    }

    /// The nodes of the domain that has this kind and name.
    pub fn members(&self, kind: &str, name: &str) -> &[NodeId] {
        self.places.members(kind, name)
    }

    /// The cooling domains that a place names, by their own names or by their table's.
    fn cooling_named(&self, text: &str) -> Vec<usize> {
        let mut names = hostlist::expand(text).unwrap_or_default();
        names.retain(|name| self.places.kinds(name, &self.nodes).contains(&"cooling"));
        if names.is_empty() {
            return Vec::new();
        }
        let is_named =
            |name: &str| names.iter().any(|own| own.strip_prefix("cooling:").unwrap_or(own) == name);
        let supplies = self.plant.in_file_order.iter().map(|&index| (index, &self.plant.supplies[index]));
        let cooling =
            supplies.filter(|(_, it)| it.cooling.is_some() && (is_named(&it.name) || is_named(&it.table)));
        cooling.map(|(index, _)| index).collect()
    }

    /// A separate target for each domain of a table, or for each node of a group or of the cluster. Also returns the
    /// table's kind, or `node`.
    pub fn each(&self, text: &str) -> Result<(&'static str, Vec<Target>)> {
        let (kind, bare) = text.split_once(':').map_or((None, text), |(kind, bare)| (Some(kind), bare));
        let tables: Vec<_> = self
            .tables
            .iter()
            .filter(|table| table.name == bare && kind.is_none_or(|kind| kind == table.kind))
            .collect();
        let group = self
            .nodes
            .groups
            .iter()
            .find(|group| group.name == bare && kind.is_none_or(|kind| kind == "nodes"));
        let nodes = match (&tables[..], group) {
            ([table], _) => return Ok((table.kind, self.each_domain(table))),
            ([], _) if text == "node" => 0..self.nodes.len(),
            ([], Some(group)) => group.nodes.clone(),
            ([], None) => {
                let known: Vec<_> =
                    std::iter::once("node").chain(self.tables.iter().map(|table| &*table.name)).collect();
                return Err(Error::new(format!("no table of domains is called {}", quoted(text)))
                    .help(suggestion(bare, "choices", &known)));
            }
            (several, _) => {
                let choices = listed(several.iter().map(|table| format!("\"{}:{bare}\"", table.kind)));
                return Err(Error::new(format!("{} names more than one table", quoted(text)))
                    .help(format!("say which: the choices are {choices}")));
            }
        };
        let target = |node| Target {
            name: self.nodes.name(node).to_owned(),
            nodes: NodeSet::from_iter([node]),
            ..Target::default()
        };
        Ok(("node", nodes.map(NodeId::new).map(target).collect()))
    }

    fn each_domain(&self, table: &TableNames) -> Vec<Target> {
        let supplies = self.plant.in_file_order.iter().copied();
        let mut supplies = supplies.filter(|&supply| {
            (self.plant.supplies[supply].kind(), &self.plant.supplies[supply].table)
                == (table.kind, &table.name)
        });
        let mut stores = (0..self.fabric.stores.len())
            .filter(|&store| table.kind == "storage" && self.fabric.stores[store].table == table.name);
        let targets = table.domains.iter().map(|name| {
            let stores = Vec::from_iter(stores.next());
            let nodes = if stores.is_empty() { self.places.members(table.kind, name) } else { &[] };
            let supply = supplies.next();
            let redundant = supply.filter(|&supply| self.plant.supplies[supply].units.is_some());
            let cooling = Vec::from_iter(supply.filter(|_| table.kind == "cooling"));
            Target { name: name.clone(), nodes: nodes.iter().copied().collect(), stores, redundant, cooling }
        });
        targets.collect()
    }

    /// The named network, power and cooling domains that a node is in.
    pub fn facilities_of(&self, node: NodeId) -> impl Iterator<Item = Facility> {
        let networks = self.topology.chain(node).filter(|&domain| !self.topology.domain(domain).is_filler);
        self.plant
            .cell_of(node)
            .supplies
            .iter()
            .map(|&supply| Facility::Supply(supply))
            .chain(networks.map(Facility::Network))
    }
}
