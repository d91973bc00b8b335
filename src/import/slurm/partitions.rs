//! Imports Slurm's partitions: their nodes, and their rules for `[slurm.partitions]`.

use indexmap::{IndexMap, IndexSet};
use toml::Table;

use super::entry::{Entry, Pair};
use super::unsimulated::Scope;
use super::values::Form::*;
use super::values::{Key, find, key, subtable};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::slurm::parse_count;
use crate::base::warning::WarningCode;
use crate::base::wording::quoted;
use crate::import::cluster::ImportedCluster;
use crate::import::names::is_listed;

pub(super) const KEYS: &[Key] = &[
    key("Default", Switch, "no"),
    key("State", Word("UP DOWN DRAIN INACTIVE"), "up"),
    key("PriorityTier", Count, "1"),
    key("PriorityJobFactor", Count, "1"),
    key("MaxTime", Time, "unlimited infinite -1"),
    key("DefaultTime", Time, "none"),
    key("MinNodes", Count, "0 1"),
    key("MaxNodes", Count, "unlimited infinite -1"),
    key("AllowAccounts", Text, "all"),
    key("DenyAccounts", Text, ""),
    key("AllowQos", Text, "all"),
    key("DenyQos", Text, ""),
    key("QOS", Text, ""),
    key("PreemptMode", PreemptMode, ""),
    key("GraceTime", Count, "0"),
    key("OverTimeLimit", Time, "none"),
    key("TRESBillingWeights", Weights, ""),
];
/// A partition has this written setting if it has no nodes.
pub(super) const MEMBERS: &str = "members";
/// `OverSubscribe=FORCE` without a number lets this many jobs share a CPU.
const DEFAULT_SHARERS: u64 = 4;

/// Adds the partitions that have nodes. The network levels must be known by now.
pub(super) fn add(
    partitions: &IndexMap<String, Entry>,
    sets: &IndexMap<String, Entry>,
    cluster: &mut ImportedCluster,
) -> Result<()> {
    let has_all =
        |entry: &&Entry| entry.get(&["Nodes"]).is_some_and(|nodes| nodes.eq_ignore_ascii_case("all"));
    for (count, entry) in (1..).zip(partitions.values().filter(has_all)) {
        limits::MENTIONS.check(count * cluster.nodes.len() as u64).map_err(|error| entry.locate(error))?;
    }
    for (name, entry) in partitions {
        let nodes = members(entry, sets, cluster)?;
        if nodes.is_empty() && !cluster.partitions.contains_key(name) {
            let message = format!("the partition {} has no nodes, and is left out", quoted(name));
            cluster.warnings.push(WarningCode::SkippedInput.with(message));
            let pair = Pair { key: MEMBERS.to_owned(), value: "none".to_owned() };
            entry.with_pairs([pair]).list_under("Partition", name, cluster);
            continue;
        }
        // The members that the running cluster reported override those of the configuration.
        cluster.partitions.entry(name.clone()).or_insert(nodes);
        let rules = rules(entry, cluster).map_err(|error| entry.locate(error))?;
        let all = subtable(&mut cluster.slurm, "partitions");
        // Of several default partitions, Slurm takes the last.
        if rules.contains_key("Default") {
            for earlier in all.iter_mut().filter_map(|(_, rules)| rules.as_table_mut()) {
                earlier.remove("Default");
            }
        }
        all.insert(name.clone(), rules.into());
    }
    Ok(())
}

fn rules(entry: &Entry, cluster: &mut ImportedCluster) -> Result<Table> {
    let (name, mut table) = (entry.name(), Table::new());
    for key in KEYS {
        // The older `Priority` sets both the tier and the factor.
        let older = if key.name.starts_with("Priority") { "Priority" } else { key.name };
        let text = entry.get(&[key.name, older]).unwrap_or_default();
        key.set(&mut table, text, Scope::Partition, name, cluster)?;
    }
    if !cluster.slurm.contains_key("PreemptType") {
        table.remove("PreemptMode");
    }
    for Pair { key, value } in entry.pairs.iter().skip(1) {
        match &*key.to_ascii_lowercase() {
            _ if find(KEYS, key).is_some() => {}
            // The placement has the last two.
            "nodes" | "priority" | "lln" | "topology" => {}
            "oversubscribe" | "shared" => set_sharing(&mut table, value, name, cluster)?,
            "exclusive" => set_exclusive(&mut table, value, name, cluster),
            "exclusivetopo" if is_listed("yes", value) => set_exclusive(&mut table, "topo", name, cluster),
            _ => Scope::Partition.judge(key, value, name, cluster),
        }
    }
    Ok(table)
}

fn set_sharing(table: &mut Table, value: &str, partition: &str, cluster: &mut ImportedCluster) -> Result<()> {
    let value = value.to_ascii_uppercase();
    let (mode, sharers) = value.split_once(':').map_or((&*value, None), |(mode, count)| (mode, Some(count)));
    let sharers = sharers.map(parse_count).transpose()?.unwrap_or(DEFAULT_SHARERS);
    match mode {
        "NO" | "" => {}
        "YES" | "FORCE" if sharers <= 1 => {}
        "YES" => Scope::Partition.judge_flag("OverSubscribe", partition, cluster),
        "FORCE" => drop(table.insert("OverSubscribe".to_owned(), format!("FORCE:{sharers}").into())),
        "EXCLUSIVE" => drop(table.insert("OverSubscribe".to_owned(), mode.into())),
        _ => {
            return Err(Error::new(format!("{} is not a value of OverSubscribe", quoted(&value)))
                .help("the values are NO, YES, FORCE and EXCLUSIVE"));
        }
    }
    Ok(())
}

fn set_exclusive(table: &mut Table, value: &str, partition: &str, cluster: &mut ImportedCluster) {
    let level = match &*value.to_ascii_lowercase() {
        "node" => "node",
        "topo" if !cluster.levels.is_empty() => &cluster.levels[0].name,
        "topo" => {
            let effect = "Each job has whole blocks to itself. With no topology it has only whole nodes, so real \
                waits are longer.";
            cluster.not_simulated.add_for("Partition ExclusiveTopo", effect, partition);
            "node"
        }
        "user" => return Scope::Partition.judge_flag("ExclusiveUser", partition, cluster),
        _ => return Scope::Partition.judge("Exclusive", value, partition, cluster),
    };
    table.insert("Exclusive".to_owned(), level.into());
}

/// Expands the `Nodes` of a partition or a `NodeSet`, which may name nodes, node sets or `ALL`.
fn members(
    entry: &Entry,
    sets: &IndexMap<String, Entry>,
    cluster: &mut ImportedCluster,
) -> Result<IndexSet<String>> {
    let mut members = Vec::new();
    for name in entry.hosts("Nodes", cluster)? {
        let set = sets.get(&name);
        let is_all = name.eq_ignore_ascii_case("all");
        let feature = set.and_then(|set| set.get(&["Feature"]));
        if is_all || feature.is_some() {
            cluster.count_mentions(cluster.nodes.len())?;
            let chosen = cluster
                .nodes
                .iter()
                .filter(|(_, node)| feature.is_none_or(|feature| node.labels.contains_key(feature)));
            members.extend(chosen.map(|(name, _)| name.clone()));
        }
        match set {
            Some(set) => members.extend(self::members(set, &IndexMap::new(), cluster)?),
            None if is_all => {}
            None => members.push(name),
        }
    }
    if members.iter().any(|name| !cluster.nodes.contains_key(name)) {
        let effect = "It names nodes that no NodeName line declares, which slurmctld does not take.";
        cluster.note_fault(format!("Partition {} Nodes", entry.name()), effect);
    }
    Ok(cluster
        .keep_declared(members, "in a partition that no file declares; they are left out")
        .into_iter()
        .collect())
}
