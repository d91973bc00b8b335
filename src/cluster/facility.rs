//! Facilities: the power, cooling, network and storage domains whose limits can slow a job, and their names.

use rustc_hash::FxHashMap;

use super::{Cluster, DomainId, Level, NodeId};
use crate::base::error::{Error, Result};
use crate::base::hostlist;
use crate::base::wording::{listed, quoted, suggestion};

/// Something whose limit can slow a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Facility {
    /// A power or cooling domain, as an index into `Plant::supplies`.
    Supply(u32),
    Network(DomainId),
    /// The bandwidth that all domains of a level have.
    Level(Level),
    /// An index into `Fabric::stores`.
    Store(u32),
    /// A node that has a slow GPU.
    Node(NodeId),
}

/// What one name stands for in one kind of table.
struct Meaning {
    kind: &'static str,
    facilities: Vec<Facility>,
}

impl Cluster {
    pub fn facility_name(&self, facility: Facility) -> &str {
        match facility {
            Facility::Supply(supply) => &self.plant.supplies[supply as usize].name,
            Facility::Network(domain) => self.topology.domain(domain).name.as_deref().unwrap_or(""),
            Facility::Level(level) => self.level_names().nth(level.index()).unwrap_or(""),
            Facility::Node(node) => self.nodes.name(node),
            Facility::Store(store) => &self.fabric.stores[store as usize].name,
        }
    }

    /// Resolves a hostlist of domains, each of which must have a limit to derate. A table's name stands for all its
    /// domains.
    pub fn facilities(&self, text: &str) -> Result<Vec<Facility>> {
        let mut meanings: FxHashMap<&str, Vec<Meaning>> = FxHashMap::default();
        for (kind, table, facility) in self.limited_facilities() {
            for name in [table, self.facility_name(facility)] {
                let meanings = meanings.entry(name).or_default();
                match meanings.iter_mut().find(|meaning| meaning.kind == kind) {
                    Some(meaning) => meaning.facilities.push(facility),
                    None => meanings.push(Meaning { kind, facilities: vec![facility] }),
                }
            }
        }
        let mut found = Vec::new();
        for name in hostlist::expand(text)? {
            let (kind, bare) = name.split_once(':').map_or((None, &*name), |(kind, bare)| (Some(kind), bare));
            let fits = |meaning: &&Meaning| kind.is_none_or(|kind| kind == meaning.kind);
            match meanings.get(bare).into_iter().flatten().filter(fits).collect::<Vec<_>>()[..] {
                [meaning] => found.extend(&meaning.facilities),
                [] => return Err(self.no_limit_error(&name)),
                ref several => {
                    let choices =
                        listed(several.iter().map(|meaning| format!("\"{}:{bare}\"", meaning.kind)));
                    return Err(Error::new(format!("{} names more than one limit", quoted(&name)))
                        .help(format!("say which: the choices are {choices}")));
                }
            }
        }
        found.sort();
        found.dedup();
        Ok(found)
    }

    /// Every domain that has a limit, with the kind and the name of its table.
    fn limited_facilities(&self) -> impl Iterator<Item = (&'static str, &str, Facility)> {
        let supplies = self.plant.in_file_order.iter().map(|&index| {
            let supply = &self.plant.supplies[index];
            (supply.kind(), &*supply.table, Facility::Supply(index as u32))
        });
        let levels = self.level_names().zip(&self.fabric.levels).enumerate();
        let networks = levels
            .filter(|(_, (_, links))| links.uplink.min(links.bandwidth).is_finite())
            .flat_map(move |(level, (table, _))| {
                let domains = self.topology.domains_of(Level::new(level));
                let declared = domains.filter(|&domain| !self.topology.domain(domain).is_filler);
                declared.map(move |domain| ("network", table, Facility::Network(domain)))
            });
        let stores = (0..).zip(&self.fabric.stores).filter(|(_, store)| store.bandwidth.is_finite());
        supplies
            .chain(networks)
            .chain(stores.map(|(index, store)| ("storage", &*store.table, Facility::Store(index))))
    }

    /// The error for a name that is unknown, or that has no limit to derate.
    fn no_limit_error(&self, name: &str) -> Error {
        if let Err(unknown) = self.place(name)
            && !self.places.knows(name, &self.nodes)
        {
            return unknown;
        }
        let tables: indexmap::IndexSet<_> = self.limited_facilities().map(|(_, table, _)| table).collect();
        let help = match tables.is_empty() {
            true => "declare one, as in [power.pdu] with limit = \"250kW\"".to_owned(),
            false => suggestion(name, "tables with such domains", &Vec::from_iter(tables)),
        };
        Error::new(format!("{} is no domain with a limit, capacity, uplink or bandwidth", quoted(name)))
            .help(help)
    }
}
