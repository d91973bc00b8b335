//! Puts the nodes of `[orders]` into the network, power and cooling domains, stores, partitions and sites.
//!
//! An order joins the domains and tables that its offer's `joins` names, and each table that covers all declared nodes
//! with GPUs. Rented nodes are elsewhere: they have a site and network domains of their own, and no power or cooling.

use indexmap::IndexMap;
use itertools::Itertools;

use super::domains::{DeclaredDomain, DomainTables, TableDomains};
use super::levels::{domain_of_each_node, lowest_first};
use super::node_set::NodeId;
use super::nodes::{Group, Nodes};
use crate::base::error::{Error, Result};
use crate::base::wording::{listed, quoted, suggestion};
use crate::scenario::{Count, Document, OrderTerms};

/// The entries of `joins` that keep nodes out of all tables of a kind.
const OUTSIDE: [&str; 3] = ["power:none", "cooling:none", "site:none"];

/// A table that ordered nodes may join.
struct OpenTable<'a> {
    kind: &'static str,
    table: &'a mut TableDomains,
    /// The table's `size`, if it is cut into domains by one.
    size: Option<Count>,
    /// How many domains the scenario gave the table.
    declared_domains: usize,
    covers_cluster: bool,
    /// Whether it is a network level whose domains lie inside those of the next.
    is_nested: bool,
}

/// One order, on its way into the tables.
struct Arrival<'a> {
    group: &'a Group,
    terms: &'a OrderTerms,
    /// The order's nodes in the sets that the next network level must keep together, each with an older node of the
    /// same lower domain, if there is one.
    blocks: Vec<(Vec<NodeId>, Option<NodeId>)>,
}

pub(super) fn add_ordered_nodes(document: &Document, nodes: &Nodes, tables: &mut DomainTables) -> Result<()> {
    let is_nested = |table: &TableDomains| document.network[&table.name].nested != Some(false);
    let (nested, crossing) = std::mem::take(&mut tables.levels).into_iter().partition(is_nested);
    tables.levels = lowest_first(nested, nodes)?.into_iter().chain::<Vec<_>>(crossing).collect();
    let mut open = open_tables(document, nodes, tables);
    let mut providers = IndexMap::<_, Vec<_>>::new();
    for (group, terms) in nodes.groups.iter().filter_map(|group| Some((group, group.order.as_ref()?))) {
        let mut arrival = Arrival { group, terms, blocks: Vec::new() };
        let kinds = arrival.join(&mut open).map_err(|error| error.under(&["offers", &terms.offer]))?;
        if group.is_rented() && !kinds.contains(&"site") {
            providers.entry(format!("{}-site", terms.offer)).or_default().extend(arrival.nodes());
        }
    }
    tables.sites.extend(providers.into_iter().map(|(name, nodes)| TableDomains {
        domains: vec![DeclaredDomain { name: name.clone(), nodes }],
        name,
    }));
    Ok(())
}

/// All tables, with the network's lowest level first.
fn open_tables<'a>(document: &Document, nodes: &Nodes, tables: &'a mut DomainTables) -> Vec<OpenTable<'a>> {
    let DomainTables { levels, sites, partitions, power, cooling, storage } = tables;
    let kinds = [
        ("network", levels),
        ("site", sites),
        ("partition", partitions),
        ("power", power),
        ("cooling", cooling),
        ("storage", storage),
    ];
    let with_gpus = nodes.groups.iter().filter(|group| group.gpus > 0 && group.order.is_none());
    let tables =
        kinds.into_iter().flat_map(|(kind, tables)| tables.iter_mut().map(move |table| (kind, table)));
    let open = tables.map(|(kind, table)| {
        let (name, owners) = (&table.name, domain_of_each_node(table, nodes));
        let layout = match kind {
            "network" => document.network[name].layout(),
            "site" => document.site[name].layout(),
            "partition" => document.partition[name].layout(),
            "power" => document.power[name].layout(),
            "cooling" => document.cooling[name].layout(),
            _ => document.storage[name].layout(),
        };
        OpenTable {
            kind,
            size: layout.size,
            declared_domains: table.domains.len(),
            covers_cluster: with_gpus
                .clone()
                .all(|group| owners[group.nodes.clone()].iter().all(Option::is_some)),
            is_nested: kind == "network" && document.network[name].nested != Some(false),
            table,
        }
    });
    open.collect()
}

impl OpenTable<'_> {
    fn is_supply(&self) -> bool {
        matches!(self.kind, "power" | "cooling")
    }

    /// Whether an entry of `joins` is this name, with or without the table's kind in front.
    fn is_called(&self, entry: &str, name: &str) -> bool {
        entry.strip_prefix(self.kind).and_then(|rest| rest.strip_prefix(':')).unwrap_or(entry) == name
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let domains = self.table.domains[..self.declared_domains].iter().map(|domain| domain.name.as_str());
        [self.table.name.as_str()].into_iter().chain(domains)
    }

    fn domain_of(&self, node: NodeId) -> Option<usize> {
        self.table.domains.iter().rposition(|domain| domain.nodes.binary_search(&node).is_ok())
    }

    /// Adds an empty domain, and returns its position.
    fn add_domain(&mut self) -> usize {
        let TableDomains { name, domains } = &mut *self.table;
        let name = match self.size {
            Some(_) => format!("{name}{}", domains.len() + 1),
            None => format!("{name}-new{}", domains.len() + 1 - self.declared_domains),
        };
        domains.push(DeclaredDomain { name, nodes: Vec::new() });
        domains.len() - 1
    }
}

impl Arrival<'_> {
    fn nodes(&self) -> impl Iterator<Item = NodeId> + use<> {
        self.group.nodes.clone().map(NodeId::new)
    }

    fn entries(&self) -> impl Iterator<Item = &str> {
        self.terms.table.joins.iter().flat_map(|joins| &joins.0).map(|entry| entry.trim())
    }

    fn is_outside(&self, table: &OpenTable<'_>) -> bool {
        self.entries().any(|entry| OUTSIDE.contains(&entry) && entry.starts_with(table.kind))
    }

    /// Adds the order's nodes to their tables, and returns the kinds of table that they are then in.
    fn join(&mut self, tables: &mut [OpenTable<'_>]) -> Result<Vec<&'static str>> {
        for entry in self.entries() {
            let is_known = |table: &OpenTable<'_>| table.names().any(|name| table.is_called(entry, name));
            if !OUTSIDE.contains(&entry) && !tables.iter().any(is_known) {
                let known = Vec::from_iter(tables.iter().flat_map(OpenTable::names).unique());
                return Err(Error::new(format!("no domain or table is called {}", quoted(entry)))
                    .help(suggestion(entry, "names", &known))
                    .under(&["joins"]));
            }
        }
        let mut kinds = Vec::new();
        for table in tables.iter_mut() {
            if self.join_table(table)? {
                kinds.push(table.kind);
            }
        }
        // Nodes that are in no power domain would escape every limit unnoticed.
        let is_missed = |table: &&OpenTable<'_>| {
            let must_choose = !self.group.is_rented() && (table.is_supply() || table.kind == "site");
            must_choose && !kinds.contains(&table.kind) && !self.is_outside(table)
        };
        match tables.iter().find(is_missed) {
            Some(table) => Err(undecided(table)),
            None => Ok(kinds),
        }
    }

    /// Returns whether the order's nodes are in the table afterwards.
    fn join_table(&mut self, table: &mut OpenTable<'_>) -> Result<bool> {
        if self.nodes().any(|node| table.domain_of(node).is_some()) {
            return Ok(true);
        }
        let is_named = |name: &str| self.entries().any(|entry| table.is_called(entry, name));
        let named_domain = table.names().skip(1).position(is_named);
        let is_named = named_domain.is_some() || is_named(&table.table.name);
        if self.group.is_rented() && table.is_supply() && is_named {
            return Err(Error::new(format!("rented nodes have no {} here", table.kind))
                .help("for leased nodes in your own hall, give capex = 0 and a running_cost")
                .under(&["joins"]));
        }
        let is_elsewhere = self.group.is_rented() && (table.is_supply() || table.kind == "site");
        if !is_named && (is_elsewhere || !table.covers_cluster || self.is_outside(table)) {
            return Ok(false);
        }
        let is_apart = self.group.is_rented() && table.kind == "network";
        let only_domain = (table.size.is_none() && table.declared_domains == 1 && !is_apart).then_some(0);
        let domain = named_domain.or(only_domain);
        if domain.is_none() && table.size.is_none() && table.kind != "network" {
            return Err(undecided(table));
        }
        self.fill(table, domain, is_apart);
        Ok(true)
    }

    /// Puts the nodes into `domain`, or else into the table's last domain and new ones. A unit is split only if it is
    /// larger than a domain. With `is_apart` they share no domain with older nodes.
    fn fill(&mut self, table: &mut OpenTable<'_>, domain: Option<usize>, is_apart: bool) {
        let size = table.size.map(|Count(size)| size as usize);
        let mut blocks = if table.is_nested { std::mem::take(&mut self.blocks) } else { Vec::new() };
        if blocks.is_empty() {
            let nodes = Vec::from_iter(self.nodes());
            let pieces = nodes
                .chunks(self.terms.table.nodes_in_unit() as usize)
                .flat_map(|unit| unit.chunks(size.unwrap_or(unit.len())));
            blocks = pieces.map(|piece| (piece.to_vec(), None)).collect();
        }
        let (first_own, mut joined) = (table.table.domains.len(), IndexMap::<_, Vec<_>>::new());
        for (block, neighbour) in blocks {
            let last = table.table.domains.len().checked_sub(1).filter(|&last| {
                let has_room = match size {
                    Some(size) => table.table.domains[last].nodes.len() + block.len() <= size,
                    None => table.declared_domains == 1,
                };
                has_room && (!is_apart || last >= first_own)
            });
            let beside_neighbour = neighbour.and_then(|node| table.domain_of(node));
            let index = domain.or(beside_neighbour).or(last).unwrap_or_else(|| table.add_domain());
            table.table.domains[index].nodes.extend(&block);
            joined.entry(index).or_default().extend(block);
        }
        let mut above = Vec::new();
        for (index, block) in joined {
            let members = &mut table.table.domains[index].nodes;
            members.sort_unstable();
            above.push((block, Some(members[0]).filter(|first| first.index() < self.group.nodes.start)));
        }
        if table.is_nested {
            self.blocks = above;
        }
    }
}

/// The error for an offer that has to say where in a table its nodes go.
fn undecided(table: &OpenTable<'_>) -> Error {
    Error::new(format!("the offer does not say which {} domain its nodes join", table.kind)).help(format!(
        "add one to joins, as in joins = [{}]; {}.{} has {}",
        quoted(table.names().last().unwrap_or_default()),
        table.kind,
        table.table.name,
        listed(table.names().skip(1))
    ))
}
