//! `ImportedCluster`, which collects what all the files say about one cluster.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use toml::{Table, Value};

use super::job::Job;
use super::names::short_hostlist;
use super::not_simulated::NotSimulated;
use super::ranges::RangeCounter;
use super::written::{Fault, WrittenSettings};
use crate::base::error::Result;
use crate::base::slurm::{Gres, MigProfile};
use crate::base::units::{Bytes, Cpus, Time};
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::counted;
use crate::base::{hostlist, limits};
use crate::cluster::check_name;
use crate::study::forecast::LeftOutJob;
use crate::workload::log::Log;

/// A node that is declared twice in files of one kind gets this warning.
pub(super) const LISTED_TWICE: &str = "listed twice, and counted once";
/// GPUs whose type no file gives get this model name.
pub(super) const UNTYPED: &str = "unknown";

/// The ids of jobs that a cluster would turn away as they are submitted, by the reason.
pub(super) type Refusals = BTreeMap<String, Vec<String>>;

/// How several jobs may share one GPU.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Sharing {
    Fraction,
    Mig,
    /// Each GPU is offered as this many replicas.
    TimeSlice(u64),
}

/// The states of a node. A node that is reported in several is in the greatest of them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    Up,
    /// The node keeps its running jobs, and takes no new ones.
    Drained,
    Down,
}

/// What is known of a node. A field is `None` until some file gives it.
#[derive(Clone, Default)]
pub(super) struct Node {
    pub gpus: Option<Gres>,
    pub cpus: Option<Cpus>,
    pub memory: Option<Bytes>,
    /// Slurm takes the nodes of lowest weight first.
    pub weight: Option<u64>,
    pub labels: BTreeMap<String, String>,
    /// Each is written as `key=value:Effect`.
    pub taints: Vec<String>,
    pub sharing: Option<Sharing>,
    pub state: Option<State>,
    /// The cluster reported this many of the node's GPUs as allocated.
    pub in_use: Option<u64>,
}

impl Node {
    pub fn gpu_count(&self) -> u64 {
        self.gpus.as_ref().map_or(0, |gpus| gpus.count)
    }

    /// Returns the GPU model, or `None` if the node has no GPUs. A scenario allows one model for each node, so several
    /// types are joined with `+`.
    pub fn model(&self) -> Option<String> {
        let types = &self.gpus.as_ref().filter(|gpus| gpus.count > 0)?.types;
        Some(if types.is_empty() { UNTYPED.to_owned() } else { types.join("+") })
    }
}

/// The names of the nodes in each domain, such as a rack or a leaf switch, by the domain's name.
pub(super) type Domains = IndexMap<String, Vec<String>>;

/// One level of the network, such as all leaf switches.
#[derive(Default)]
pub(super) struct Level {
    pub name: String,
    pub domains: Domains,
    /// The label of Kubernetes' nodes that the level stands for.
    pub label: Option<String>,
    /// Whether the level cuts across the others, and so is no part of their tree.
    pub cuts_across: bool,
}

/// The value of one key of `[scheduler]`.
pub(super) struct SchedulerSetting {
    pub value: Value,
    /// The scenario gets this comment, which names the real cluster's setting that the value comes from.
    pub origin: String,
}

/// An `[amend]` table, which changes the keys of the jobs that match it.
pub(super) struct Amendment {
    pub keys: Table,
    /// The scenario gets this comment, which names the real cluster's setting that the table comes from.
    pub origin: String,
}

/// A stretch of the simulated time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Window {
    pub start: Time,
    /// `None` stands for ever.
    pub end: Option<Time>,
}

/// One time that a reservation holds its nodes.
pub(super) struct Reservation {
    pub nodes: Vec<String>,
    pub window: Window,
}

/// A time for which some nodes were down or drained.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PastOutage {
    pub window: Window,
    pub state: State,
}

/// A warning that applies to any number of nodes, and is printed once.
struct NodeWarning {
    code: WarningCode,
    nodes: IndexSet<String>,
}

/// What the files that have been read so far say about the cluster.
#[derive(Default)]
pub(super) struct ImportedCluster {
    pub nodes: IndexMap<String, Node>,
    /// The memory of one GPU, by the name of its model.
    pub gpu_memory: BTreeMap<String, Bytes>,
    /// The lowest level comes first.
    pub levels: Vec<Level>,
    /// No switch joins these networks, so no job can span two of them.
    pub fabrics: Domains,
    pub partitions: IndexMap<String, IndexSet<String>>,
    pub scheduler: IndexMap<&'static str, SchedulerSetting>,
    /// The table `[slurm]`, which is empty unless the cluster is Slurm's.
    pub slurm: Table,
    /// The table `[kueue]`, which is empty unless the cluster has ClusterQueues.
    pub kueue: Table,
    pub kube_scheduler: Table,
    pub is_of_kubernetes: bool,
    /// The jobs that Kubernetes' objects record, as a native CSV trace.
    pub history: Option<String>,
    /// The times that each reservation holds, in order, by its name.
    pub reservations: IndexMap<String, Vec<Reservation>>,
    /// The running cluster reported these nodes as in a reservation.
    pub reserved_nodes: Vec<String>,
    /// These nodes are out of service for no other reason than a reservation for maintenance.
    pub nodes_in_maintenance: BTreeSet<String>,
    /// The nodes of each outage.
    pub past_outages: BTreeMap<PastOutage, Vec<String>>,
    /// This many of Slurm's shards make a GPU.
    pub shards: Option<u64>,
    pub not_simulated: NotSimulated,
    /// The settings as the files write them, if they are wanted.
    pub written: Option<WrittenSettings>,
    /// If the history of Kubernetes' objects is submitted anew: the ids of the jobs that are turned away, by the reason.
    pub refusals: Option<Refusals>,
    pub tenants: IndexMap<String, Table>,
    pub amendments: IndexMap<String, Amendment>,
    /// `None` means that no file lists jobs, and an empty list that the cluster was idle.
    pub jobs: Option<Vec<Job>>,
    /// The waiting jobs that are not among `jobs`.
    pub left_out: Vec<LeftOutJob>,
    /// A forecast sets this to an empty log before any file is read, which Kubernetes' finished jobs then fill.
    pub log: Option<Log>,
    /// For a forecast: when the files were saved, by the user's word or by Kubernetes' objects.
    pub date: Option<Timestamp>,
    /// For each job that has only some of its pods bound, by its id or its `part_of`: those pods alone, as running jobs.
    pub bound_pods: BTreeMap<String, Vec<Job>>,
    /// The columns of node lists that were not used, by the name of their file. The scenario lists them in its last comment.
    pub ignored: IndexMap<String, BTreeSet<String>>,
    pub warnings: Vec<Warning>,
    /// The key is the text that follows the nodes' names. `finish` moves these warnings to `warnings`.
    node_warnings: IndexMap<&'static str, NodeWarning>,
    /// The files have referred to a node this many times, which measures the work of the import.
    mentions: u64,
    pub ranges: RangeCounter,
}

impl ImportedCluster {
    /// Adds to `WrittenSettings::faults`, if the written settings are wanted.
    pub fn note_fault(&mut self, setting: impl Into<String>, effect: &'static str) {
        self.note_fault_of(setting, effect, [String::new()]);
    }

    /// Like `note_fault`, for a fault that each of some nodes or switches has.
    pub fn note_fault_of(
        &mut self,
        setting: impl Into<String>,
        effect: &'static str,
        subjects: impl IntoIterator<Item = String>,
    ) {
        if let Some(written) = &mut self.written {
            let fault =
                written.faults.entry(setting.into()).or_insert(Fault { effect, subjects: BTreeSet::new() });
            fault.subjects.extend(subjects);
        }
    }

    pub fn is_resubmitted(&self) -> bool {
        self.refusals.is_some()
    }

    /// Expands a hostlist, and counts its names towards the limit on mentions.
    pub fn expand_hostlist(&mut self, list: &str) -> Result<Vec<String>> {
        let names = hostlist::expand(list)?;
        self.count_mentions(names.len())?;
        Ok(names)
    }

    /// Counts references to nodes, so that many lists that are each within the limit cannot add up to hours of work.
    pub fn count_mentions(&mut self, count: usize) -> Result<()> {
        self.mentions += count as u64;
        limits::MENTIONS.check(self.mentions)
    }

    /// Adds a node, or updates it. Each field that `new` gives overrides the earlier value.
    pub fn add_node(&mut self, name: &str, new: Node) -> Result<()> {
        check_name(name)?;
        let old = self.nodes.entry(name.to_owned()).or_default();
        let counts_differ =
            matches!((&old.gpus, &new.gpus), (Some(old), Some(new)) if old.count != new.count);
        // A count without a type must not erase the type that an earlier file gave.
        let says_more = |gpus: &Gres| counts_differ || old.gpus.is_none() || !gpus.types.is_empty();
        *old = Node {
            gpus: new.gpus.filter(says_more).or(old.gpus.take()),
            cpus: new.cpus.or(old.cpus),
            memory: new.memory.or(old.memory),
            weight: new.weight.or(old.weight),
            labels: if new.labels.is_empty() { std::mem::take(&mut old.labels) } else { new.labels },
            taints: new.taints,
            sharing: new.sharing.or(old.sharing),
            state: new.state.or(old.state),
            in_use: new.in_use.or(old.in_use),
        };
        let gpus = old.gpu_count();
        if counts_differ {
            let reason = "listed with two numbers of GPUs; the later line is taken, and a report of the \
                running cluster before its configuration";
            self.warn_about_node(WarningCode::SuspiciousInput, reason, name);
        }
        limits::GPUS_PER_NODE.check(gpus)?;
        limits::NODES.check(self.nodes.len() as u64)
    }

    /// Adds a node to the warning "N nodes (names) `reason`". All nodes with the same reason share one warning.
    pub fn warn_about_node(&mut self, code: WarningCode, reason: &'static str, node: &str) {
        let warning =
            self.node_warnings.entry(reason).or_insert_with(|| NodeWarning { code, nodes: IndexSet::new() });
        warning.nodes.insert(node.to_owned());
    }

    /// Returns the names that are those of declared nodes, and warns about the others with `reason`.
    pub fn keep_declared(&mut self, names: Vec<String>, reason: &'static str) -> Vec<String> {
        let (declared, undeclared): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| self.nodes.contains_key(name));
        for name in &undeclared {
            self.warn_about_node(WarningCode::SkippedInput, reason, name);
        }
        declared
    }

    /// Declares the nodes of a topology if no other file has declared any, so that a topology can be imported alone.
    pub fn add_nodes_if_empty<'a>(&mut self, names: impl Iterator<Item = &'a String>) -> Result<()> {
        if self.nodes.is_empty() {
            for name in names {
                self.add_node(name, Node::default())?;
            }
        }
        Ok(())
    }

    /// Puts a declared node in each partition of a comma-separated list. `sinfo` marks the default one with a star.
    pub fn add_to_partitions(&mut self, node: &str, partitions: Option<&str>) {
        if let Some(partitions) = partitions
            && self.nodes.contains_key(node)
        {
            for partition in partitions.split(',') {
                let name = partition.trim_end_matches('*').to_owned();
                self.partitions.entry(name).or_default().insert(node.to_owned());
            }
        }
    }

    pub fn add_job(&mut self, job: Job) -> Result<()> {
        let jobs = self.jobs.get_or_insert_default();
        jobs.push(job);
        limits::SNAPSHOT.check(jobs.len() as u64)
    }

    /// Records that a setting of a file was not used.
    pub fn ignore(&mut self, file_name: &str, setting: impl Into<String>) {
        self.ignored.entry(file_name.to_owned()).or_default().insert(setting.into());
    }

    pub fn set_scheduler(&mut self, key: &'static str, value: impl Into<Value>, origin: impl Into<String>) {
        self.scheduler.insert(key, SchedulerSetting { value: value.into(), origin: origin.into() });
    }

    /// Returns the GPU models of the nodes that offer a MIG profile.
    pub fn models_with(&self, profile: MigProfile) -> Vec<String> {
        let shared = self.nodes.values().filter(|node| node.sharing == Some(Sharing::Mig));
        let offers = |model: &String| {
            self.gpu_memory.get(model).is_some_and(|memory| profile.slots(memory.0 / 1_000_000_000).is_some())
        };
        BTreeSet::from_iter(shared.filter_map(Node::model)).into_iter().filter(offers).collect()
    }

    pub fn gpu_count(&self) -> u64 {
        self.nodes.values().map(Node::gpu_count).sum()
    }

    /// Sorts the nodes, so that the order of rows plays no part, and completes the warnings. Nothing may be added to
    /// the cluster afterwards.
    pub fn finish(&mut self) {
        self.nodes.sort_by_cached_key(|name, _| hostlist::natural_key(name));
        self.check_nodes();
        if self.gpu_count() == 0 {
            let cause = if self.nodes.values().all(|node| node.gpus.is_none()) {
                "these files do not say what GPUs the nodes have"
            } else {
                "no node has a GPU"
            };
            self.warnings.push(WarningCode::SuspiciousInput.with(format!(
                "{cause}, so the scenario has none; set gpu and gpus under [nodes], or add a file that \
                 gives their Gres"
            )));
        }
        for (reason, NodeWarning { code, nodes }) in &self.node_warnings {
            let count = counted(nodes.len(), "node");
            self.warnings.push(code.with(format!("{count} ({}) {reason}", short_hostlist(nodes))));
        }
    }

    /// Warns about the nodes that the topology lacks.
    fn check_nodes(&mut self) {
        let in_topology: BTreeSet<_> =
            self.levels.iter().flat_map(|level| level.domains.values().flatten()).collect();
        let outside = self.nodes.keys().filter(|name| !self.levels.is_empty() && !in_topology.contains(name));
        for name in Vec::from_iter(outside.cloned()) {
            let reason = "that the topology leaves out; they take only jobs that ask for no network shape";
            self.warn_about_node(WarningCode::SuspiciousInput, reason, &name);
            if !self.is_of_kubernetes {
                self.note_fault_of("Topology", "It leaves out nodes, which Slurm may then not use.", [name]);
            }
        }
    }
}
