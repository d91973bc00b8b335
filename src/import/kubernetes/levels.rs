//! Makes the network levels: those of each Topology and of HyperNodes, those that jobs ask for, and those of the labels
//! that clouds and NVIDIA set.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::division::{Division, short_name};
use super::facts::{Facts, LevelFacts, NODE_LEVEL};
use super::hypernodes::{self, Tier};
use super::objects::Catalog;
use super::selectors::HOSTNAME_LABEL;
use super::submission::Submission;
use super::template::TIER_PREFIX;
use super::unsimulated::note_fields;
use crate::base::error::Result;
use crate::base::limits;
use crate::base::warning::WarningCode;
use crate::base::wording::{listed, quoted};
use crate::import::cluster::{Domains, ImportedCluster, Level};
use crate::import::documents::{items, name};
use crate::import::names::unique_name;

/// The short names of the well-known labels of places and switches, from the widest domain to the narrowest.
const FABRIC: &str = "region zone datacenter fabric superpod tier-4 tier-3 tier-2 core hpc_island_id \
    network-node-layer-1 tier-1 spine network-node-layer-2 network_block_id block network-node-layer-3 \
    network-node-layer-4 tier-0 leafgroup leaf local_block_id subblock rack rack_id";
/// The first so many of `FABRIC` are places, and are no level where all nodes are in the same one.
const PLACES: usize = 3;
/// The labels of NVLink domains, the widest first. Such a domain need not lie under one switch.
const NVLINK: [&str; 8] = [
    "accelerator.topograph.run/domain",
    "network.topology.nvidia.com/accelerator",
    "topology.k8s.aws/capacity-block-id",
    "topology.k8s.aws/ultraserver-id",
    "ds.coreweave.com/nvlink.domain",
    "oci.oraclecloud.com/host.gpu_memory_fabric_id",
    "accelerator.topograph.run/sub-domain",
    "nvidia.com/gpu.clique",
];

fn is_nvlink(label: &str) -> bool {
    // Some clouds also use `accelerator` for the GPU model.
    NVLINK.contains(&label)
        || short_name(label) == "clique"
        || (short_name(label) == "accelerator" && label.contains("topology"))
}

/// The names of the levels of each of Kueue's Topologies, the widest first.
pub(super) type Topologies = IndexMap<String, Vec<String>>;

/// The divisions so far. Those of one source are in order, the widest first.
struct Divisions<'a> {
    all: Vec<Division>,
    facts: &'a Facts,
}

impl Divisions<'_> {
    fn by_label(&self, label: &str, above: &[&str]) -> Division {
        Division::by_label(label, above, self.facts.nodes.values())
    }

    fn has(&self, label: &str) -> bool {
        self.all.iter().any(|division| division.label == label)
    }

    /// Adds a division unless it has no nodes or is there already, and returns its index.
    fn add(&mut self, new: Division) -> Option<usize> {
        let found = self.all.iter().position(|old| old.label == new.label && old.domains == new.domains);
        found.or_else(|| {
            (!new.is_empty()).then(|| {
                self.all.push(new);
                self.all.len() - 1
            })
        })
    }

    /// Adds the levels of a Topology of Kueue or KAI. Returns their indices, with `None` for the hostname.
    fn add_topology(
        &mut self,
        name: &str,
        labels: &[&str],
        cluster: &mut ImportedCluster,
    ) -> Vec<Option<usize>> {
        let (mut indices, mut missing) = (Vec::new(), Vec::new());
        for (depth, &label) in labels.iter().enumerate() {
            if label == HOSTNAME_LABEL {
                indices.push(None);
            } else if let Some(index) = self.add(self.by_label(label, &labels[..depth])) {
                indices.push(Some(index));
                if is_nvlink(label) && self.all[index].domains != self.by_label(label, &[]).domains {
                    cluster.warnings.push(WarningCode::SuspiciousInput.with(format!(
                        "the Topology {} cuts up the NVLink domains of {label}, since some lie under several of its \
                         wider domains; they are cut here too",
                        quoted(name)
                    )));
                }
            } else {
                missing.push(label);
            }
        }
        if !missing.is_empty() {
            cluster.warnings.push(WarningCode::SuspiciousInput.with(format!(
                "no node has the label {} of the Topology {}, so that gives no level",
                listed(missing),
                quoted(name)
            )));
        }
        indices
    }

    /// Returns the divisions by well-known labels, the widest first, without those that others have made.
    fn well_known(&self, cluster: &mut ImportedCluster) -> Vec<Division> {
        let keys = BTreeSet::from_iter(
            self.facts.nodes.values().flat_map(|node| node.labels.keys().map(String::as_str)),
        );
        let (mut found, mut wider) = (Vec::<Division>::new(), Vec::<Division>::new());
        for (rank, short) in FABRIC.split(' ').enumerate() {
            let is_standard = |key: &&str| key.starts_with("topology.kubernetes.io/");
            for key in keys
                .iter()
                .copied()
                .filter(|key| short_name(key) == short)
                .sorted_by_key(|key| !is_standard(key))
            {
                let whole = self.by_label(key, &[]);
                let is_repeat =
                    wider.iter().any(|other| other.name == whole.name && other.domains == whole.domains);
                if whole.is_empty() || is_repeat || (rank < PLACES && whole.is_whole_cluster()) {
                    continue;
                }
                if !self.has(key) {
                    found.push(self.with_reused_names_apart(&whole, &wider, cluster));
                }
                wider.push(whole);
            }
        }

        let nvlink = NVLINK.into_iter().chain(keys.iter().copied().filter(|key| is_nvlink(key))).unique();
        found.extend(
            nvlink
                .filter(|key| !self.has(key))
                .map(|key| self.by_label(key, &[]))
                .filter(|it| !it.is_empty()),
        );
        found
    }

    /// Takes equal values under different wider labels of the same maker for different domains, unless the label is in
    /// fact the wider one.
    fn with_reused_names_apart(
        &self,
        whole: &Division,
        wider: &[Division],
        cluster: &mut ImportedCluster,
    ) -> Division {
        let maker = |label: &str| label.rsplit_once('/').map(|(maker, _)| maker.to_owned());
        let is_above = |other: &&Division| {
            let is_place = FABRIC.split(' ').take(PLACES).any(|place| place == other.name);
            (is_place || maker(&other.label) == maker(&whole.label))
                && !whole.lies_in(other)
                && !other.lies_in(whole)
        };
        let above = Vec::from_iter(wider.iter().filter(is_above).map(|other| other.label.as_str()));
        if !above.is_empty() {
            cluster.warnings.push(WarningCode::AssumedValue.with(format!(
                "the label {} has equal values under different values of {}, which are taken for different domains; \
                 a Topology with only that label would join them",
                whole.label,
                listed(&above)
            )));
        }
        self.by_label(&whole.label, &above)
    }
}

/// Sorts divisions so that each lies in all later ones, or returns `None` if they do not nest.
fn lowest_first(mut unsorted: Vec<usize>, lies_in: &[Vec<bool>]) -> Option<Vec<usize>> {
    let mut order = Vec::new();
    while !unsorted.is_empty() {
        let lowest = unsorted.iter().rposition(|&a| unsorted.iter().all(|&b| lies_in[a][b]))?;
        order.push(unsorted.remove(lowest));
    }
    Some(order)
}

/// Returns the divisions that form the tree of the network, the lowest first. Those of slices get in first, since a
/// slice must be at such a level.
fn tree(divisions: &[Division], slice_labels: &IndexSet<&str>) -> Vec<usize> {
    let lies_in =
        Vec::from_iter(divisions.iter().map(|a| Vec::from_iter(divisions.iter().map(|b| a.lies_in(b)))));
    let mut order = Vec::new();
    for index in
        (0..divisions.len()).sorted_by_key(|&index| !slice_labels.contains(divisions[index].label.as_str()))
    {
        let with_it = order.iter().copied().chain([index]).sorted().collect();
        order = lowest_first(with_it, &lies_in).unwrap_or(order);
    }
    order
}

/// Gives levels and domains names that differ, since they share one namespace.
struct Names(BTreeSet<String>);

impl Names {
    fn reserve(&mut self, parts: &[&str]) -> String {
        let wanted = parts.iter().map(|part| unique_name(part, |_| false)).join("/");
        let wanted = &wanted[wanted.ceil_char_boundary(wanted.len().saturating_sub(200))..];
        let mut names =
            std::iter::once(wanted.to_owned()).chain((2..).map(|number| format!("{wanted}-{number}")));
        let name = names.find(|name| !self.0.contains(name)).unwrap_or_default();
        self.0.insert(name.clone());
        name
    }

    /// A domain is called by its value. Where that is not enough, its level and its path come before the value.
    fn domains(&mut self, level: &str, division: &Division, facts: &Facts) -> Domains {
        let repeats = division.paths.iter().filter_map(|path| path.last()).counts();
        let mut domains = Domains::new();
        for path in &division.paths {
            let Some(value) = path.last() else { continue };
            let parts = match repeats[value] {
                1 if !self.0.contains(value) => vec![value.as_str()],
                1 => vec![level, value],
                _ => [level]
                    .into_iter()
                    .chain(path.iter().map(String::as_str).filter(|it| !it.is_empty()))
                    .collect(),
            };
            domains.insert(self.reserve(&parts), Vec::new());
        }
        for (node, domain) in facts.nodes.keys().zip(&division.domains) {
            if let Some(domain) = *domain {
                domains[domain].push(node.clone());
            }
        }
        domains
    }
}

/// Adds the levels to the cluster and to `facts`.
pub(super) fn add(
    catalog: &Catalog,
    jobs: &[Submission],
    facts: &mut Facts,
    cluster: &mut ImportedCluster,
) -> Result<Topologies> {
    let requests = || jobs.iter().flat_map(|job| &job.pods).map(|pods| &pods.template.rules.topology);
    let asked = IndexSet::<_>::from_iter(requests().flat_map(|request| request.labels()).map(String::as_str));
    let slice_labels =
        IndexSet::from_iter(requests().flat_map(|request| &request.slices).map(|it| it.label.as_str()));
    let mut divisions = Divisions { all: Vec::new(), facts };
    let (mut topologies, mut placement_labels) = (IndexMap::new(), BTreeSet::new());
    for topology in
        catalog.with_kind("Topology").sorted_by_key(|it| (it.group() == "kai.scheduler", &it.name))
    {
        note_fields(&mut cluster.not_simulated, "Topology", topology.spec(), &topology.name);
        let labels =
            Vec::from_iter(items(&topology.spec()["levels"]).filter_map(|level| name(&level["nodeLabel"])));
        limits::LEVELS.check(labels.len() as u64).map_err(|error| topology.locate(error))?;
        let indices = divisions.add_topology(
            &topology.name,
            &Vec::from_iter(labels.iter().map(String::as_str)),
            cluster,
        );
        limits::LEVELS.check(divisions.all.len() as u64).map_err(|error| topology.locate(error))?;
        if topology.group() != "kai.scheduler" {
            topologies.insert(topology.name.clone(), indices);
            placement_labels.extend(labels);
        }
    }
    let tiers = hypernodes::tiers(catalog, facts, cluster)?;
    for tier in tiers.iter().rev() {
        divisions.add(tier.division.clone());
    }
    let well_known = divisions.well_known(cluster);
    let (wanted, others): (Vec<_>, Vec<_>) =
        well_known.into_iter().partition(|it| asked.contains(it.label.as_str()));
    let first_guess = divisions.all.len();
    divisions.all.extend(wanted);
    for label in asked.iter().filter(|label| **label != HOSTNAME_LABEL) {
        if !divisions.has(label) {
            divisions.add(divisions.by_label(label, &[]));
            limits::LEVELS.check(divisions.all.len() as u64)?;
        }
    }
    let mut all = divisions.all;
    let room = (limits::LEVELS.most as usize).saturating_sub(all.len()).min(others.len());
    if room < others.len() {
        let labels = listed(others[room..].iter().map(|division| &division.label));
        let message = format!(
            "a scenario has room for {} levels, so these labels give none: {labels}",
            limits::LEVELS.most
        );
        cluster.warnings.push(WarningCode::SkippedInput.with(message));
    }
    all.extend(others.into_iter().take(room));
    if topologies.is_empty() {
        placement_labels.extend(all.iter().map(|division| division.label.clone()));
    }
    placement_labels.extend(
        all[first_guess..].iter().map(|it| it.label.clone()).filter(|it| asked.contains(it.as_str())),
    );
    placement_labels.insert(HOSTNAME_LABEL.to_owned());
    facts.placement_labels = placement_labels;
    let names = add_levels(&all, &tree(&all, &slice_labels), facts, cluster)?;
    add_tier_names(&tiers, &asked, &mut facts.levels);
    let name_of = |index: Option<usize>| index.map_or(NODE_LEVEL.to_owned(), |index| names[index].clone());
    Ok(topologies
        .into_iter()
        .map(|(name, levels)| (name, levels.into_iter().map(name_of).collect()))
        .collect())
}

/// Makes a level of each division, and returns their names.
fn add_levels(
    divisions: &[Division],
    tree: &[usize],
    facts: &mut Facts,
    cluster: &mut ImportedCluster,
) -> Result<Vec<String>> {
    let declared = cluster.levels.iter().flat_map(|level| level.domains.keys().chain([&level.name]));
    let mut taken = Names(declared.cloned().chain([NODE_LEVEL.to_owned()]).collect());
    let names = Vec::from_iter(
        divisions.iter().map(|it| taken.reserve(&[if it.name.is_empty() { "level" } else { &it.name }])),
    );
    for (index, division) in divisions.iter().enumerate() {
        let level = LevelFacts { name: names[index].clone(), cuts_across: !tree.contains(&index) };
        facts.levels.entry(division.label.clone()).or_default().push(level);
    }
    for index in tree.iter().copied().chain(0..divisions.len()).unique() {
        let division = &divisions[index];
        cluster.count_mentions(facts.nodes.len())?;
        cluster.levels.push(Level {
            name: names[index].clone(),
            domains: taken.domains(&names[index], division, facts),
            label: Some(division.label.clone()).filter(|label| !label.starts_with(TIER_PREFIX)),
            cuts_across: !tree.contains(&index),
        });
    }
    Ok(names)
}

/// Lets jobs ask for a tier by its name, or by a number that no tier has. A number above all tiers is the highest.
fn add_tier_names(tiers: &[Tier], asked: &IndexSet<&str>, levels: &mut BTreeMap<String, Vec<LevelFacts>>) {
    for (label, wanted) in asked.iter().filter_map(|label| Some((label, label.strip_prefix(TIER_PREFIX)?))) {
        let is_allowed = |tier: &&Tier| match wanted.parse::<u32>() {
            Ok(highest) => tier.number <= highest,
            Err(_) => tier.name.as_deref() == Some(wanted),
        };
        if let Some(level) =
            tiers.iter().rfind(is_allowed).and_then(|tier| levels.get(&tier.division.label)).cloned()
        {
            levels.insert((*label).to_owned(), level);
        }
    }
}
