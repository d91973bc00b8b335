//! Writes an imported cluster as a scenario in short, commented TOML.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use toml::{Table, Value};

use super::Source;
use super::cluster::{Domains, ImportedCluster, Node, PastOutage, SchedulerSetting, Sharing, State, Window};
use super::comments::{self, comment};
use super::history::reservation_table;
use super::names::sorted;
use super::places::{DomainIndex, PlaceNames};
use crate::base::error::{Error, Result};
use crate::base::hostlist;
use crate::base::units::{Bytes, Time};
use crate::base::wording::{counted, printable};
use crate::scenario::{Count, Text, WorkloadTable};

/// A hostlist of this many bytes is broken over several lines.
const WIDTH: usize = 100;
/// Identical machines report amounts of memory that differ by up to one part in this many.
const MEMORY_SLACK: u64 = 200;

pub(super) fn scenario(cluster: &ImportedCluster, sources: &[Source]) -> String {
    let mut writer = all_but_jobs(cluster, sources);
    writer.jobs();
    writer.text + &comments::closing(cluster)
}

/// Writes the scenario for a caller that brings the jobs itself.
pub(super) fn without_jobs(cluster: &ImportedCluster, sources: &[Source]) -> String {
    all_but_jobs(cluster, sources).text
}

fn all_but_jobs<'a>(cluster: &'a ImportedCluster, sources: &[Source]) -> Writer<'a> {
    let mut writer = Writer {
        cluster,
        names: PlaceNames::new(cluster),
        text: comments::opening(cluster, sources) + "\nformat = 1\n",
    };
    writer.measured_on();
    let groups = writer.nodes();
    writer.network();
    writer.partitions(&DomainIndex::new(&groups));
    writer.rules();
    writer.settings(&["slurm"], &cluster.slurm);
    writer.settings(&["kueue"], &cluster.kueue);
    if cluster.is_of_kubernetes {
        writer.settings(&["kube_scheduler"], &cluster.kube_scheduler);
    }
    writer.reservations();
    writer.outages();
    writer.past_outages();
    writer.not_simulated();
    writer
}

/// Writes a `[workload]` table. The trace's path is made absolute, since the scenario may be saved anywhere.
pub(super) fn workload(trace: &Path, settings: &WorkloadTable) -> Result<String> {
    let path = std::path::absolute(trace).map_err(|cause| Error::file("find", trace, cause))?;
    let mut text = format!("\n[workload]\ntrace = {}\n", Value::from(path.display().to_string()));
    if let Some(Text(zone)) = &settings.timezone {
        text += &format!("timezone = {}\n", Value::from(&**zone));
    }
    if let Some(Count(shards)) = settings.shards {
        text += &format!("shards = {shards}\n");
    }
    Ok(text)
}

/// Writes a `[workload]` table that holds a native CSV trace.
pub(super) fn inline_workload(trace: &str) -> String {
    format!("\n[workload]\ninline = {}\n", Value::from(trace))
}

/// Writes a TOML key, in quotes if it needs them.
fn key(name: &str) -> String {
    crate::scenario::dotted(&[&printable(name)])
}

/// Writes a hostlist as a TOML string. A long hostlist is broken after its commas.
fn hostlist_string(list: &str) -> String {
    if list.len() < WIDTH || list.contains(|c: char| c == '"' || c == '\\' || c.is_control()) {
        return Value::from(list).to_string();
    }
    let mut lines = vec![String::new()];
    for piece in list.split_inclusive(',') {
        match lines.last_mut() {
            Some(line) if line.len() + piece.len() < WIDTH => *line += piece,
            _ => lines.push(piece.to_owned()),
        }
    }
    format!("\"\"\"\\\n    {}\"\"\"", lines.join("\\\n    "))
}

struct Writer<'a> {
    cluster: &'a ImportedCluster,
    names: PlaceNames,
    text: String,
}

impl Writer<'_> {
    /// Begins a table, under the comment `note` unless that is empty.
    fn table(&mut self, path: &[&str], note: &str) {
        let note = if note.is_empty() { String::new() } else { comment("", note) };
        self.text += &format!("\n{note}[{}]\n", Vec::from_iter(path.iter().map(|name| key(name))).join("."));
    }

    fn pair(&mut self, name: &str, value: impl Into<Value>) {
        self.text += &format!("{} = {}\n", key(name), value.into());
    }

    fn pairs(&mut self, keys: &Table) {
        for (name, value) in keys {
            self.pair(name, value.clone());
        }
    }

    fn place(&mut self, name: &str, place: &str) {
        self.text += &format!("{} = {}\n", key(name), hostlist_string(place));
    }

    /// Writes the GPU model of each node as the one that its jobs' run times are of, whatever becomes of `[nodes]`.
    fn measured_on(&mut self) {
        let mut models = std::collections::BTreeMap::<_, Vec<_>>::new();
        for NodeGroup { node, members } in group_nodes(self.cluster) {
            if let Some(model) = node.model().filter(|_| node.gpu_count() > 0) {
                models.entry(model).or_default().extend(members);
            }
        }
        if models.len() > 1 {
            self.table(
                &["measured_on"],
                "A job's run time is as measured on the model of the nodes that it ran on.",
            );
        }
        for (model, members) in &models {
            match models.len() {
                1 => self.pair("measured_on", model.as_str()),
                _ => self.place(model, &hostlist::from_names(members)),
            }
        }
    }

    /// Writes a `[nodes]` table for each group of identical nodes, and returns the groups by name.
    fn nodes(&mut self) -> Domains {
        let (cluster, mut groups) = (self.cluster, Domains::new());
        for (model, memory) in &cluster.gpu_memory {
            if cluster.nodes.values().any(|node| node.model().as_ref() == Some(model)) {
                self.table(&["gpus", model], "");
                self.pair("memory", memory.exact());
            }
        }
        for NodeGroup { node, members } in group_nodes(cluster) {
            let wanted =
                node.model().map_or("cpu".to_owned(), |model| model.to_lowercase().replace('.', "-"));
            let name = self.names.reserve(&wanted);
            self.table(&["nodes", &name], &counted(members.len(), "node"));
            self.place("names", &hostlist::from_names(&members));
            if let Some(model) = node.model() {
                self.pair("gpu", model);
            }
            self.pair("gpus", node.gpu_count() as i64);
            if let Some(cpus) = node.cpus {
                self.text += &format!("cpus = {}\n", cpus.number());
            }
            if let Some(memory) = node.memory {
                self.pair("memory", memory.exact());
            }
            if let Some(weight) = node.weight.filter(|&weight| weight != 1) {
                self.pair("weight", weight as i64);
            }
            match node.sharing {
                Some(Sharing::Mig) => self.pair("sharing", "mig"),
                Some(Sharing::Fraction) => self.pair("sharing", "fraction"),
                Some(Sharing::TimeSlice(replicas)) => {
                    self.text += &format!("sharing = \"time-slice\"\nreplicas = {replicas}\n")
                }
                None => {}
            }
            if !node.labels.is_empty() {
                self.pair("labels", node.labels.clone());
            }
            if !node.taints.is_empty() {
                self.pair("taints", node.taints.clone());
            }
            groups.insert(name, members);
        }
        groups
    }

    /// Writes `[section.level.domains]`. A domain may be written as a list of the domains of the level `below`.
    fn domains(
        &mut self,
        section: &str,
        level: &str,
        note: &str,
        domains: &Domains,
        below: Option<&Domains>,
    ) {
        self.table(&[section, level, "domains"], note);
        let index = below.map(DomainIndex::new);
        for name in sorted(domains.keys()) {
            self.place(name, &self.names.place(&domains[name], index.as_ref()));
        }
    }

    fn network(&mut self) {
        let mut below = None;
        for level in &self.cluster.levels {
            if level.label.is_some() || level.cuts_across {
                self.table(&["network", &level.name], "");
            }
            if let Some(label) = &level.label {
                self.pair("label", label.as_str());
            }
            if level.cuts_across {
                self.pair("nested", false);
                self.domains("network", &level.name, "", &level.domains, None);
            } else {
                self.domains("network", &level.name, "", &level.domains, below);
                below = Some(&level.domains);
            }
        }
        if !self.cluster.fabrics.is_empty() {
            let name = self.names.reserve("fabric");
            self.domains(
                "site",
                &name,
                "No switch joins these, so a job stays inside one.",
                &self.cluster.fabrics,
                below,
            );
        }
    }

    fn partitions(&mut self, groups: &DomainIndex<'_>) {
        for name in sorted(self.cluster.partitions.keys()) {
            let nodes = &self.cluster.partitions[name];
            let is_all = nodes.len() == self.cluster.nodes.len();
            self.table(&["partition", name], if is_all { "All nodes" } else { "" });
            if !is_all {
                self.place("nodes", &self.names.place(nodes, Some(groups)));
            }
        }
    }

    /// Writes the scheduler's settings, the tenants and the amendments.
    fn rules(&mut self) {
        let ImportedCluster { scheduler, tenants, amendments, .. } = self.cluster;
        if !scheduler.is_empty() {
            self.table(&["scheduler"], "");
        }
        for (name, SchedulerSetting { value, origin }) in scheduler {
            self.text += &format!("{:<29} # {}\n", format!("{name} = {value}"), printable(origin));
        }
        for (name, keys) in tenants {
            self.table(&["tenants", name], "");
            self.pairs(keys);
        }
        for (name, amendment) in amendments {
            self.table(&["amend", name], &amendment.origin);
            self.pairs(&amendment.keys);
        }
    }

    /// Writes a table of a scheduler's settings, and then those below it. Small tables, such as each user of an account
    /// and each quota of a flavor, get one line.
    fn settings(&mut self, path: &[&str], table: &Table) {
        let has_small_tables = matches!(
            path,
            [_, "accounts", _, "users"] | ["kueue", _, _, "quotas", _] | [_, "flavors" | "profiles", _]
        );
        let (below, own): (Vec<_>, Vec<_>) =
            table.iter().partition(|(_, value)| value.is_table() && !has_small_tables);
        // These must be declared even if they have no keys.
        let is_declaration = matches!(
            path,
            ["kube_scheduler"]
                | [_, "qos" | "accounts" | "flavors" | "queues" | "profiles", _]
                | [_, _, _, "quotas", _]
        );
        if !own.is_empty() || (is_declaration && below.is_empty()) {
            self.table(path, "");
        }
        for (name, value) in own {
            self.pair(name, value.clone());
        }
        for (name, table) in below.into_iter().filter_map(|(name, value)| Some((name, value.as_table()?))) {
            self.settings(&[path, &[name]].concat(), table);
        }
    }

    fn window(&mut self, Window { start, end }: Window) {
        self.pair("at", start.exact());
        if let Some(end) = end {
            self.pair("for", (end - start).exact());
        }
    }

    fn reservations(&mut self) {
        for (name, times) in &self.cluster.reservations {
            for (index, time) in times.iter().enumerate() {
                self.table(&["reservations", &reservation_table(name, index)], "");
                self.place("nodes", &self.names.place(&time.nodes, None));
                self.window(time.window);
            }
        }
    }

    /// A drained node keeps its jobs and takes no new ones, as it does under a cordon. So a drain is written as the
    /// notice of a maintenance window that lasts a second.
    fn past_outages(&mut self) {
        for (number, (&PastOutage { window, state }, nodes)) in (1..).zip(&self.cluster.past_outages) {
            let drain_end = window.end.filter(|_| state == State::Drained);
            let (name, kind) =
                if drain_end.is_some() { ("drain", "maintenance") } else { ("down", "outage") };
            self.table(&["events", &format!("{name}-{number}")], "");
            self.pair("kind", kind);
            self.place("target", &self.names.place(nodes, None));
            if let Some(end) = drain_end {
                self.window(Window { start: end, end: Some(end + Time::from_millis(1000)) });
                self.pair("notice", (end - window.start).exact());
                self.pair("cordon", true);
            } else {
                self.window(window);
            }
        }
    }

    fn not_simulated(&mut self) {
        for (index, (name, effect)) in self.cluster.not_simulated.entries().enumerate() {
            if index == 0 {
                self.table(
                    &["not_simulated"],
                    "Every answer repeats these. Delete each that does not matter to you.",
                );
            }
            self.pair(name, effect);
        }
    }

    /// Writes events for the nodes that are down or drained. A node that still runs jobs goes out of service when the
    /// last of them ends.
    fn outages(&mut self) {
        let mut ends = IndexMap::<_, Time>::new();
        for job in self.cluster.jobs.iter().flatten() {
            for host in &job.hosts {
                let end = ends.entry(host).or_default();
                *end = job.duration().max(*end);
            }
        }
        let mut events = BTreeMap::<_, Vec<_>>::new();
        for (name, node) in self.cluster.nodes.iter().filter(|(_, node)| node.state > Some(State::Up)) {
            let outage = match ends.get(name) {
                Some(&until) => Outage::Draining { until },
                None if node.state == Some(State::Down) => Outage::Down,
                None => Outage::Drained,
            };
            events.entry(outage).or_default().push(name);
        }
        for (number, (outage, nodes)) in events.into_iter().enumerate() {
            let (name, kind) = match outage {
                Outage::Drained => ("drained".to_owned(), "maintenance"),
                Outage::Down => ("down".to_owned(), "outage"),
                Outage::Draining { .. } => (format!("draining-{number}"), "maintenance"),
            };
            self.table(
                &["events", &name],
                "As when the files were saved, and for good. To plan for the whole cluster, delete this.",
            );
            self.pair("kind", kind);
            self.place("target", &self.names.place(nodes, None));
            if let Outage::Draining { until } = outage {
                self.pair("at", until.exact());
                self.pair("notice", until.exact());
                self.pair("cordon", true);
            }
        }
    }

    fn jobs(&mut self) {
        let Some(jobs) = self.cluster.jobs.as_ref().filter(|jobs| !jobs.is_empty()) else { return };
        let note = "The jobs as they were, for capacity and failover with --at 0. Each runs to its time limit, or for a year if it has none. \
            Those that were waiting arrive a second later.";
        self.table(&["jobs"], note);
        for job in jobs {
            self.pair(&job.id, job.to_table());
        }
    }
}

/// How a node is out of service. The scenario lists its events in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outage {
    Drained,
    Down,
    Draining { until: Time },
}

/// Nodes that differ only in their names, their states and slightly in their memory.
struct NodeGroup<'a> {
    /// The member with the most memory stands for the group.
    node: &'a Node,
    members: Vec<String>,
}

/// Groups the identical nodes. The groups are in the order of their first members' names.
fn group_nodes(cluster: &ImportedCluster) -> Vec<NodeGroup<'_>> {
    let mut by_memory = Vec::from_iter(cluster.nodes.iter());
    by_memory.sort_by_key(|(_, node)| std::cmp::Reverse(node.memory));
    let mut kinds = IndexMap::<_, Vec<NodeGroup<'_>>>::new();
    for (name, node) in by_memory {
        let size = (node.gpu_count(), node.cpus, node.memory.is_some());
        let kind = (node.model(), size, &node.labels, &node.taints, node.sharing, node.weight.unwrap_or(1));
        let groups = kinds.entry(kind).or_default();
        let is_close = |most: Option<Bytes>| {
            most.zip(node.memory).is_none_or(|(most, own)| most.0 - own.0 <= most.0 / MEMORY_SLACK)
        };
        match groups.last_mut() {
            Some(group) if is_close(group.node.memory) => group.members.push(name.clone()),
            _ => groups.push(NodeGroup { node, members: vec![name.clone()] }),
        }
    }
    let mut groups = Vec::from_iter(kinds.into_values().flatten());
    for group in &mut groups {
        group.members.sort_by_cached_key(|name| hostlist::natural_key(name));
    }
    groups.sort_by_cached_key(|group| hostlist::natural_key(&group.members[0]));
    groups
}
