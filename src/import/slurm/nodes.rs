//! Imports what slurm.conf and gres.conf say about nodes.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::entry::{Entry, Pair, labels};
use super::state;
use super::unsimulated::Scope;
use crate::base::error::{Error, Result};
use crate::base::slurm::{Gres, is_unlimited, parse_count, parse_memory};
use crate::base::units::{Bytes, Cpus};
use crate::base::warning::WarningCode;
use crate::import::cluster::{ImportedCluster, LISTED_TWICE, Node, State};
use crate::import::names::is_listed;
use crate::import::written::Owner;

/// What a node keeps for its system, and does not give to jobs.
#[derive(Clone, Copy, Default)]
pub(super) struct Specialised {
    cpus: Cpus,
    memory: Bytes,
}

impl Specialised {
    /// Reads `CoreSpecCount` or `CpuSpecList`, and `MemSpecLimit`, for a node that has `all_cpus`.
    pub fn read(entry: &Entry, all_cpus: Option<Cpus>, cluster: &mut ImportedCluster) -> Result<Self> {
        let count = |key| entry.read(&[key], parse_count);
        // A node whose CPUs are its cores does not count its threads.
        let cores = count("Sockets")?.unwrap_or(1).saturating_mul(count("CoresPerSocket")?.unwrap_or(1));
        let counts_cores = all_cpus.is_some_and(|cpus| cpus.number() == cores as f64);
        let threads = if counts_cores { 1 } else { count("ThreadsPerCore")?.unwrap_or(1) };
        let listed = entry.read(&["CpuSpecList"], |list| cluster.expand_hostlist(&format!("cpu[{list}]")))?;
        let by_cores = count("CoreSpecCount")?.unwrap_or(0).saturating_mul(threads);
        Ok(Self {
            cpus: Cpus::whole(listed.map_or(by_cores, |cpus| cpus.len() as u64))?,
            memory: entry.read(&["MemSpecLimit"], parse_memory)?.unwrap_or_default(),
        })
    }

    pub fn taken_from(self, node: Node) -> Node {
        Node {
            cpus: node.cpus.map(|cpus| Cpus(cpus.0.saturating_sub(self.cpus.0))),
            memory: node.memory.map(|memory| Bytes(memory.0.saturating_sub(self.memory.0))),
            ..node
        }
    }
}

pub(super) fn memory(entry: &Entry) -> Result<Option<Bytes>> {
    // Slurm's default of one megabyte means that nobody has set `RealMemory`.
    Ok(entry.read(&["RealMemory"], parse_memory)?.filter(|memory| memory.0 > 1 << 20))
}

/// Returns `CPUs`, or else the product of sockets, cores and threads, as Slurm does.
fn cpus(entry: &Entry) -> Result<Option<Cpus>> {
    let count = |keys: &[&str]| entry.read(keys, parse_count);
    let board_sockets = match count(&["SocketsPerBoard"])? {
        Some(sockets) => Some(sockets.saturating_mul(count(&["Boards"])?.unwrap_or(1))),
        None => None,
    };
    let factors =
        [count(&["Sockets"])?.or(board_sockets), count(&["CoresPerSocket"])?, count(&["ThreadsPerCore"])?];
    count(&["CPUs", "Procs"])?
        .or(factors.into_iter().flatten().reduce(u64::saturating_mul))
        .map(Cpus::whole)
        .transpose()
}

/// Adds the nodes of a `NodeName` line, and records any `NodeHostname` of theirs, and what they keep for their system.
pub(super) fn add(
    entry: &Entry,
    names_by_hostname: &mut BTreeMap<String, String>,
    specialised: &mut BTreeMap<String, Specialised>,
    cluster: &mut ImportedCluster,
) -> Result<()> {
    Scope::Node.judge_entry(entry, cluster);
    let node = Node {
        gpus: Some(gpus(entry)?),
        cpus: cpus(entry)?,
        memory: memory(entry)?,
        weight: entry.read(&["Weight"], parse_weight)?,
        labels: labels(entry.get(&["Features", "Feature"])),
        ..Node::default()
    };
    if node.memory.is_none() {
        cluster.note_fault("Node RealMemory", "Without it a node has 1 MB for Slurm, and here any amount.");
    }
    if node.cpus.is_none() {
        cluster.note_fault("Node CPUs", "Without it a node has one CPU for Slurm, and here any number.");
    }
    let kept = Specialised::read(entry, node.cpus, cluster)?;
    let node = kept.taken_from(node);
    let names = entry.hosts("NodeName", cluster)?;
    specialised.extend(names.iter().map(|name| (name.clone(), kept)));
    names_by_hostname.extend(entry.hosts("NodeHostname", cluster)?.into_iter().zip(names.iter().cloned()));
    for name in names {
        if cluster.nodes.contains_key(&name) {
            cluster.warn_about_node(WarningCode::SuspiciousInput, LISTED_TWICE, &name);
            cluster.note_fault("NodeName", "A node is declared twice, which slurmctld does not take.");
        }
        entry.list_under("Node", &name, cluster);
        state::add_node(&name, node.clone(), entry.get(&["State"]), cluster)?;
    }
    Ok(())
}

fn parse_weight(text: &str) -> Result<u64> {
    if is_unlimited(text) { Ok(u32::MAX.into()) } else { parse_count(text) }
}

pub(super) fn gpus(entry: &Entry) -> Result<Gres> {
    entry.read(&["Gres"], Gres::parse).map(Option::unwrap_or_default)
}

/// Applies the lines of gres.conf. As in Slurm, the count in slurm.conf holds, so gres.conf only supplies a missing GPU
/// type.
pub(super) fn add_devices(lines: &[Entry], cluster: &mut ImportedCluster) -> Result<()> {
    let mut found = BTreeMap::<_, Gres>::new();
    for entry in lines {
        if cluster.nodes.is_empty() {
            let error = Error::new("gres.conf lists devices, and not the cluster's nodes")
                .help("import slurm.conf with it");
            return Err(entry.locate(error));
        }
        // Other resources are judged by the nodes' Gres, which has them all.
        if !entry.get(&["Name"]).is_some_and(|name| name.eq_ignore_ascii_case("gpu")) {
            continue;
        }
        for Pair { key, value } in &entry.pairs {
            Scope::Device.judge(key, value, entry.get(&["NodeName"]).unwrap_or_default(), cluster);
        }
        let count =
            entry.read(&["Count"], parse_count)?.unwrap_or(entry.hosts("File", cluster)?.len().max(1) as u64);
        let mut names = entry.hosts("NodeName", cluster)?;
        if names.is_empty() {
            cluster.count_mentions(cluster.nodes.len())?;
            names.extend(
                cluster.nodes.iter().filter(|(_, node)| node.gpu_count() > 0).map(|(name, _)| name.clone()),
            );
        }
        for name in
            cluster.keep_declared(names, "in gres.conf that no other file declares; they are left out")
        {
            if cluster.written.is_some() {
                list_device(entry, &name, cluster);
            }
            found
                .entry(name)
                .or_default()
                .add(entry.get(&["Type"]), count)
                .map_err(|error| entry.locate(error))?;
        }
    }
    for (name, devices) in found {
        let gpus = cluster.nodes[&name].gpus.get_or_insert_default();
        let has_other_types =
            !gpus.types.is_empty() && !devices.types.iter().all(|it| gpus.types.contains(it));
        if gpus.types.is_empty() {
            (gpus.types, gpus.instances) = (devices.types, devices.instances);
        }
        if gpus.count != devices.count {
            cluster
                .note_fault("gres.conf Count", "Slurm drains a node that has fewer GPUs than its Gres says.");
            cluster.warn_about_node(
                WarningCode::SuspiciousInput,
                "with another number of GPUs in gres.conf than in Gres, which is the one that is taken",
                &name,
            );
        }
        if has_other_types {
            cluster.note_fault(
                "gres.conf Type",
                "Slurm drains a node whose GPUs are not of the type that its Gres says.",
            );
        }
    }
    Ok(())
}

/// Lists a line of gres.conf among a node's written settings. A node may have a line for each GPU, so their values add up.
fn list_device(entry: &Entry, node: &str, cluster: &mut ImportedCluster) {
    let owner = Owner::of_slurm("Node", node);
    let pairs = entry.pairs.iter().filter(|pair| !is_listed("NodeName Name", &pair.key)).map(
        |Pair { key, value }| {
            let key = Scope::Device.qualified(key);
            let earlier = cluster.written.as_ref().and_then(|written| written.value(&owner, &key));
            Pair { value: earlier.into_iter().chain([&**value]).dedup().join(" "), key }
        },
    );
    entry.with_pairs(Vec::from_iter(pairs)).list_under("Node", node, cluster);
}

/// Applies the `DownNodes` lines of slurm.conf.
pub(super) fn mark_down(lines: &[Entry], cluster: &mut ImportedCluster) -> Result<()> {
    for entry in lines {
        let names = entry.hosts("DownNodes", cluster)?;
        for name in cluster.keep_declared(names, "in DownNodes that no file declares") {
            let value = entry.get(&["State"]).unwrap_or("DOWN").to_owned();
            entry.with_pairs([Pair { key: "State".to_owned(), value }]).list_under("Node", &name, cluster);
            cluster.nodes[&name].state = entry.get(&["State"]).and_then(state::read).or(Some(State::Down));
        }
    }
    Ok(())
}
