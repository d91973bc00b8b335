//! Changes the size of a node group, a rack at a time if it fills whole domains of the lowest level, and else a node at a time.
//!
//! Only the group's `count` changes, if the scenario's tables follow it and no other GPUs then move to another domain.
//! Otherwise the new nodes are a group of their own, which joins the tables of the old group's last node.

use toml::Value;

use crate::base::error::{Error, Result};
use crate::base::{hostlist, limits};
use crate::cluster::{Cluster, Group, NodeId, TableNames};
use crate::scenario::{MergedScenario, Scenario};

pub(super) struct GroupSize {
    group: String,
    /// What is counted: the name of the lowest level, or `node`.
    pub unit: String,
    pub nodes_in_unit: u64,
    pub units: u64,
    /// Whether the size is the group's `count`, which can also be lowered, and which a plan can vary.
    pub is_a_key: bool,
    /// Whether added nodes join existing domains only, so that a plan can vary the `count` of their own group.
    pub adds_no_domains: bool,
}

/// The name and the nodes of the domain of a table that has a node.
fn domain_around<'a>(
    cluster: &'a Cluster,
    table: &'a TableNames,
    node: usize,
) -> Option<(&'a str, &'a [NodeId])> {
    let mut all = table.domains.iter().map(|name| (name.as_str(), cluster.members(table.kind, name)));
    all.find(|(_, members)| members.contains(&NodeId::new(node)))
}

/// The `size` by which a table is cut into domains, if it is.
fn size_of(keys: &MergedScenario, table: &TableNames) -> Option<u64> {
    keys.text(&[table.kind, &table.name, "size"])?.trim().parse().ok()
}

/// The lowest level, with the nodes in each of its domains, if the group fills some of them evenly.
fn whole_domains<'a>(cluster: &'a Cluster, keys: &MergedScenario, group: &Group) -> Option<(&'a str, usize)> {
    let table = cluster.tables.first().filter(|table| table.kind == "network")?;
    let is_own = |node: &NodeId| group.nodes.contains(&node.index());
    let own = table
        .domains
        .iter()
        .map(|name| cluster.members("network", name))
        .filter(|members| members.iter().any(is_own));
    let own = Vec::from_iter(own);
    let size = own.first()?.len();
    let is_even = own.iter().all(|members| members.len() == size && members.iter().all(is_own))
        && size * own.len() == group.nodes.len();
    let is_repeated = size_of(keys, table).map_or(table.domains.len() > 1, |stated| stated == size as u64);
    (is_even && is_repeated).then_some((&table.name, size))
}

/// Whether one more in the group's `count` gives a node that is in the same tables, and moves no GPUs of a later group.
fn tables_follow(
    scenario: &Scenario,
    keys: &MergedScenario,
    cluster: &Cluster,
    group: &Group,
) -> Option<bool> {
    let (count, next) = (["nodes", &group.name, "count"], group.nodes.end);
    keys.get(&count)?;
    let grown = scenario.clone().set_value(String::new(), &count, (group.nodes.len() as i64 + 1).into());
    let grown = Cluster::new(&grown.document().ok()?).ok()?;
    let later =
        cluster.nodes.groups.iter().filter(|it| it.gpus > 0 && it.order.is_none() && it.nodes.start >= next);
    Some(cluster.tables.iter().zip(&grown.tables).all(|(table, grown_table)| {
        let has = |node| domain_around(cluster, table, node).is_some();
        let shifts =
            has(next - 1) && size_of(keys, table).is_some() && later.clone().any(|it| has(it.nodes.start));
        !shifts && has(next - 1) == domain_around(&grown, grown_table, next).is_some()
    }))
}

impl GroupSize {
    pub fn new(scenario: &Scenario, keys: &MergedScenario, cluster: &Cluster, group: &Group) -> Self {
        let (unit, nodes_in_unit) = whole_domains(cluster, keys, group).unwrap_or(("node", 1));
        Self {
            group: group.name.clone(),
            unit: unit.to_owned(),
            nodes_in_unit: nodes_in_unit as u64,
            units: (group.nodes.len() / nodes_in_unit) as u64,
            is_a_key: tables_follow(scenario, keys, cluster, group) == Some(true),
            adds_no_domains: unit == "node"
                && cluster.tables.iter().all(|table| size_of(keys, table).is_none()),
        }
    }

    pub fn added_group(&self) -> String {
        format!("{}-added", self.group)
    }

    /// The fewest units that the group can be given.
    pub fn least(&self) -> u64 {
        if self.is_a_key { 1 } else { self.units }
    }

    /// `keys` has the variant's other changes so far.
    pub fn apply(&self, units: u64, baseline: &Scenario, keys: &mut MergedScenario) -> Result<()> {
        limits::NODES.check(units.saturating_mul(self.nodes_in_unit))?;
        match units.checked_sub(self.units) {
            _ if self.is_a_key => keys.replace(
                &["nodes", &self.group, "count"],
                Some(((units * self.nodes_in_unit) as i64).into()),
            ),
            Some(0) => {}
            Some(added) => self.add_group(
                added * self.nodes_in_unit,
                &baseline.clone().overlaid("the variant", &keys.to_toml())?,
                keys,
            )?,
            None => {
                let message = "the scenario's tables depend on these nodes, so none can be taken away";
                return Err(Error::new(message).help("lose some for good instead"));
            }
        }
        Ok(())
    }

    /// Adds a group of `count` nodes like this one's to a scenario.
    fn add_group(&self, count: u64, scenario: &Scenario, keys: &mut MergedScenario) -> Result<()> {
        let (before, cluster) = (scenario.merged(), Cluster::new(&scenario.document()?)?);
        let group = self.added_group();
        let mut own =
            before.get(&["nodes", &self.group]).and_then(Value::as_table).cloned().unwrap_or_default();
        own.retain(|key, _| key != "names");
        own.insert("count".to_owned(), (count as i64).into());
        keys.replace(&["nodes", &group], Some(own.into()));
        let last =
            cluster.nodes.groups.iter().find(|it| it.name == self.group).map_or(0, |it| it.nodes.end - 1);
        // Ordered nodes join their domains by themselves.
        let declared = cluster.nodes.declared().count();
        let rack = cluster
            .tables
            .first()
            .and_then(|table| domain_around(&cluster, table, last))
            .filter(|_| self.unit != "node");
        for table @ TableNames { kind, name, .. } in &cluster.tables {
            let Some((domain, members)) = domain_around(&cluster, table, last) else { continue };
            let mut set = |key: &[&str], place: String| {
                keys.replace(&[&[*kind, name], key].concat(), Some(place.into()))
            };
            if let Some(place) = before.text(&[kind, name.as_str(), "nodes"]) {
                set(&["nodes"], format!("{place},{group}"));
            }
            let is_of_a_rack = ["network", "power", "cooling"].contains(kind)
                && rack.is_some_and(|(_, rack)| rack == members);
            let cut = match (size_of(&before, table), before.text(&[kind, name.as_str(), "domains", domain]))
            {
                // The table's last domain may be partly full, and would then split a new rack. So all are listed.
                (Some(size), _) => {
                    for domain in &table.domains {
                        let nodes =
                            cluster.members(kind, domain).iter().filter(|node| node.index() < declared);
                        let hosts = hostlist::from_names(nodes.map(|&node| cluster.nodes.name(node)));
                        if !hosts.is_empty() {
                            set(&["domains", domain], hosts);
                        }
                    }
                    size
                }
                (None, Some(_)) if is_of_a_rack => self.nodes_in_unit,
                (None, Some(place)) => {
                    set(&["domains", domain], format!("{place},{group}"));
                    continue;
                }
                (None, None) => continue,
            };
            for (number, first) in (1..).zip((1..=count).step_by(cut as usize)) {
                set(
                    &["domains", &format!("{group}-{name}{number}")],
                    format!("{group}[{first}-{}]", count.min(first + cut - 1)),
                );
            }
        }
        Ok(())
    }
}
