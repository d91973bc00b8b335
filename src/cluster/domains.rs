//! Turns the tables that declare domains, such as `[network.rack]` or `[power.pdu]`, into named sets of nodes.

use indexmap::IndexMap;

use super::node_set::NodeId;
use super::nodes::Nodes;
use super::places::Places;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::Time;
use crate::base::wording::quoted;
use crate::scenario::{
    CoolingTable, Count, Document, DomainLayout, DomainTable, NetworkTable, PowerTable, SiteTable,
    StorageTable, Text,
};

/// One domain of a table.
pub(super) struct DeclaredDomain {
    pub name: String,
    /// The domain's nodes in file order.
    pub nodes: Vec<NodeId>,
}

/// The domains that one table declares.
pub(super) struct TableDomains {
    /// The table's name.
    pub name: String,
    pub domains: Vec<DeclaredDomain>,
}

/// The tables of each kind, in file order.
pub(super) struct DomainTables {
    pub levels: Vec<TableDomains>,
    pub sites: Vec<TableDomains>,
    pub partitions: Vec<TableDomains>,
    pub power: Vec<TableDomains>,
    pub cooling: Vec<TableDomains>,
    pub storage: Vec<TableDomains>,
}

/// A table of any kind, as the scenario has it.
struct UnresolvedTable<'a> {
    kind: &'static str,
    name: &'a str,
    table: DomainLayout<'a>,
}

impl DomainTables {
    /// Resolves every table, and declares its names in `places`. A table may name the domains of another, even a
    /// later one, so each table waits until all the names that it uses are known.
    pub fn resolve(document: &Document, nodes: &Nodes, places: &mut Places) -> Result<Self> {
        limits::LEVELS.check(document.network.len() as u64).map_err(|error| error.under(&["network"]))?;
        if document.network.contains_key("node") {
            return Err(Error::new("node is the built-in lowest level")
                .help("rename this one")
                .under(&["network", "node"]));
        }
        declare_groups(nodes, places)?;
        limits::PLANT
            .check((document.power.len() + document.cooling.len()) as u64)
            .map_err(|error| error.under(&["power"]))?;
        let tables: Vec<_> = UnresolvedTable::all("network", &document.network, NetworkTable::layout)
            .chain(UnresolvedTable::all("site", &document.site, SiteTable::layout))
            .chain(UnresolvedTable::all("partition", &document.partition, DomainTable::layout))
            .chain(UnresolvedTable::all("power", &document.power, PowerTable::layout))
            .chain(UnresolvedTable::all("cooling", &document.cooling, CoolingTable::layout))
            .chain(UnresolvedTable::all("storage", &document.storage, StorageTable::layout))
            .collect();
        let mut resolved: Vec<Option<TableDomains>> = tables.iter().map(|_| None).collect();
        while let Some(first) = resolved.iter().position(Option::is_none) {
            let is_ready = |&index: &usize| {
                resolved[index].is_none()
                    && tables[index].places().all(|(_, place)| places.knows(place, nodes))
            };
            // If no table is ready, resolving the first one reports the name that is missing.
            let next = (first..resolved.len()).find(is_ready).unwrap_or(first);
            resolved[next] = Some(tables[next].with_key(tables[next].declare(nodes, places))?);
        }
        // A name may have gained a second meaning after it was used.
        for table in &tables {
            for (key, place) in table.places() {
                table.with_key(places.resolve(place, nodes).map_err(|error| error.under(&key)))?;
            }
        }
        let mut resolved = resolved.into_iter().flatten();
        let mut next = |count| resolved.by_ref().take(count).collect();
        Ok(Self {
            levels: next(document.network.len()),
            sites: next(document.site.len()),
            partitions: next(document.partition.len()),
            power: next(document.power.len()),
            cooling: next(document.cooling.len()),
            storage: next(document.storage.len()),
        })
    }

    /// The names of all groups, and of the tables and domains as they are now.
    pub fn places(&self, nodes: &Nodes) -> Result<Places> {
        let mut places = Places::default();
        declare_groups(nodes, &mut places)?;
        let kinds = [
            ("network", &self.levels),
            ("site", &self.sites),
            ("partition", &self.partitions),
            ("power", &self.power),
            ("cooling", &self.cooling),
            ("storage", &self.storage),
        ];
        for (kind, tables) in kinds {
            tables.iter().try_for_each(|table| table.declare(kind, &mut places))?;
        }
        Ok(places)
    }
}

fn declare_groups(nodes: &Nodes, places: &mut Places) -> Result<()> {
    nodes.groups.iter().try_for_each(|group| {
        places.declare("nodes", &group.name, true, group.nodes.clone().map(NodeId::new).collect())
    })
}

impl TableDomains {
    /// Adds the names of the domains, and the table's own, to `places`.
    fn declare(&self, kind: &'static str, places: &mut Places) -> Result<()> {
        for domain in &self.domains {
            places.declare(kind, &domain.name, false, domain.nodes.clone())?;
        }
        let mut covered: Vec<_> =
            self.domains.iter().flat_map(|domain| domain.nodes.iter().copied()).collect();
        covered.sort();
        places.declare(kind, &self.name, true, covered)
    }
}

impl<'a> UnresolvedTable<'a> {
    fn all<T>(
        kind: &'static str,
        tables: &'a IndexMap<String, T>,
        layout: fn(&'a T) -> DomainLayout<'a>,
    ) -> impl Iterator<Item = Self> {
        tables.iter().map(move |(name, table)| Self { kind, name, table: layout(table) })
    }

    /// Adds the table's key to an error.
    fn with_key<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| error.under(&[self.kind, self.name]))
    }

    /// Each place that the table names, with its key.
    fn places(&self) -> impl Iterator<Item = (Vec<&str>, &str)> {
        let covered = self.table.nodes.iter().map(|place| (vec!["nodes"], place.0.as_str()));
        let listed = self.table.domains.iter().flatten();
        covered.chain(listed.map(|(name, place)| (vec!["domains", name], place.0.as_str())))
    }

    /// Works out the table's domains, and adds their names and the table's own to `places`.
    fn declare(&self, nodes: &Nodes, places: &mut Places) -> Result<TableDomains> {
        let table = TableDomains { name: self.name.to_owned(), domains: self.divide(nodes, places)? };
        table.declare(self.kind, places).map(|()| table)
    }

    /// Divides the table's nodes into domains: by `size`, as listed in `domains`, or else into a single one.
    fn divide(&self, nodes: &Nodes, places: &Places) -> Result<Vec<DeclaredDomain>> {
        let covered = match self.table.nodes {
            Some(Text(place)) => places.resolve(place, nodes).map_err(|error| error.under(&["nodes"]))?,
            None => nodes.declared().collect(),
        };
        match (self.table.size, self.table.domains) {
            (Some(_), Some(_)) => Err(Error::new("the table has both size and domains").help("keep one")),
            (Some(Count(0)), None) => Err(Error::new("this must be at least 1").under(&["size"])),
            (Some(Count(size)), None) => {
                let chunks = covered.chunks(size.min(limits::NODES.most) as usize).zip(1..);
                Ok(chunks
                    .map(|(chunk, number)| DeclaredDomain {
                        name: format!("{}{number}", self.name),
                        nodes: chunk.to_vec(),
                    })
                    .collect())
            }
            (None, None) => Ok(vec![DeclaredDomain { name: self.name.to_owned(), nodes: covered }]),
            (None, Some(listed)) => {
                let mut owners: Vec<Option<&str>> = vec![None; covered.len()];
                let mut claim = |name, node: NodeId| {
                    let node_name = || quoted(nodes.name(node));
                    let Ok(index) = covered.binary_search(&node) else {
                        return Err(Error::new(format!("{} is not among this table's nodes", node_name()))
                            .help("add it to nodes, or remove that key"));
                    };
                    owners[index].replace(name).map_or(Ok(()), |other| {
                        Err(Error::new(format!("{} is in both {other} and {name}", node_name()))
                            .help("the domains of one table may not overlap"))
                    })
                };
                let mut domains = Vec::new();
                for (name, Text(place)) in listed {
                    let members = places.resolve(place, nodes).and_then(|members| {
                        members.iter().try_for_each(|&node| claim(name.as_str(), node)).map(|()| members)
                    });
                    let members = members.map_err(|error| error.under(&["domains", name]))?;
                    domains.push(DeclaredDomain { name: name.clone(), nodes: members });
                }
                Ok(domains)
            }
        }
    }
}

/// Indexed by node: the number of its site. Sites count from 1, and 0 holds the nodes that are in none.
pub(super) fn site_of_each_node(tables: &[TableDomains], nodes: &Nodes) -> Result<Vec<u32>> {
    let sites: Vec<_> =
        tables.iter().flat_map(|table| table.domains.iter().map(move |site| (table, site))).collect();
    let mut site_of = vec![0_u32; nodes.len()];
    for (number, (table, DeclaredDomain { name, nodes: members })) in (1..).zip(&sites) {
        for &node in members {
            if let Some(other) = std::mem::replace(&mut site_of[node.index()], number).checked_sub(1) {
                let (_, other_site) = sites[other as usize];
                let (node, other) = (quoted(nodes.name(node)), &other_site.name);
                return Err(Error::new(format!("{node} is in both {other} and {name}"))
                    .help("a node is in one site at most, and a site without nodes = … covers them all")
                    .under(&["site", &table.name]));
            }
        }
    }
    Ok(site_of)
}

/// What it takes to move a job into or out of a site.
#[derive(Clone, Copy)]
pub(crate) struct SiteAccess {
    /// The time that the site adds to the restart of a job that moves in.
    pub transfer: Time,
    /// The bytes a second between the site and the others, which may be infinite.
    pub link: f64,
}

impl SiteAccess {
    /// Indexed as `site_of_each_node` numbers the sites.
    pub(super) fn of_each(document: &Document, tables: &[TableDomains]) -> Result<Vec<Self>> {
        let free = Self { transfer: Time::ZERO, link: f64::INFINITY };
        let mut all = vec![free];
        for TableDomains { name, domains } in tables {
            let access = document.site.get(name).map_or(free, |site| Self {
                transfer: site.transfer.unwrap_or_default(),
                link: site.link.map_or(f64::INFINITY, |rate| rate.0),
            });
            if access.link == 0.0 {
                return Err(Error::new("this must be above 0").under(&["site", name, "link"]));
            }
            all.extend(std::iter::repeat_n(access, domains.len()));
        }
        Ok(all)
    }
}
