//! Makes network levels from Slurm's `topology/tree`.
//!
//! A scenario needs levels in which each domain lies in one domain above it. Real switches may have several parents,
//! several roots or branches of unequal height, so each switch is kept under its first parent only. Within this file a
//! switch is known by its index in `Switches`.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};

use super::cluster::{Domains, ImportedCluster, Level};
use super::names::{short_hostlist, unique_name};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::warning::WarningCode;

/// The lowest levels get these names, and any higher ones are numbered.
const LEVEL_NAMES: [&str; 3] = ["leaf", "spine", "core"];
pub(super) const UNDECLARED_NODES: &str = "in the topology that no other file declares; they are left out";

#[derive(Default)]
pub(super) struct Switch {
    pub nodes: Vec<String>,
    pub children: Vec<String>,
}

pub(super) type Switches = IndexMap<String, Switch>;

/// A switch to which nodes are attached directly.
struct Leaf {
    switch: usize,
    nodes: Vec<String>,
}

/// Switches of which each lists the next as a child, and the last lists the first.
struct Cycle(Vec<usize>);

/// Adds the network levels. `is_enforced` says that Slurm places jobs by this tree, and so keeps each job within one
/// connected part of it.
pub(super) fn add(switches: &Switches, is_enforced: bool, cluster: &mut ImportedCluster) -> Result<()> {
    cluster.add_nodes_if_empty(switches.values().flat_map(|switch| &switch.nodes))?;
    let name = |index: usize| switches.get_index(index).map_or("", |(name, _)| name.as_str());
    let children = children(switches, cluster);
    let heights = heights(&children).map_err(|Cycle(cycle)| {
        let names = Vec::from_iter(cycle.iter().chain(cycle.first()).map(|&index| name(index)));
        Error::new(format!("the switches form a cycle: {}", names.join(" → ")))
            .help("let each switch list only those below it")
    })?;
    let top = heights.iter().copied().max().unwrap_or(0);
    limits::LEVELS.check(top as u64)?;
    let parents = first_parents(&children, name, cluster);
    let leaves = leaves(switches, &heights, cluster);
    let path_to_root = |leaf: &Leaf| std::iter::successors(Some(leaf.switch), |&below| parents[below]);
    for height in 0..=top {
        let mut domains = Domains::new();
        for leaf in &leaves {
            let domain = match path_to_root(leaf).take_while(|&above| heights[above] <= height).last() {
                Some(switch) => name(switch).to_owned(),
                // The nodes that hang directly on a higher switch get a domain of their own at this height.
                None => {
                    unique_name(&format!("{}-own", name(leaf.switch)), |name| switches.contains_key(name))
                }
            };
            domains.entry(domain).or_default().extend_from_slice(&leaf.nodes);
        }
        add_level(domains, cluster);
    }
    let roots: IndexSet<_> = leaves.iter().filter_map(|leaf| path_to_root(leaf).last()).collect();
    if roots.len() > 1 {
        let components = connected_components(&children);
        let mut fabrics = IndexMap::<_, Vec<_>>::new();
        for leaf in &leaves {
            fabrics.entry(components[leaf.switch]).or_default().extend_from_slice(&leaf.nodes);
        }
        let consequence = if is_enforced && fabrics.len() > 1 {
            cluster.fabrics =
                (1..).map(|number| format!("fabric{number}")).zip(fabrics.into_values()).collect();
            "as in Slurm, no job spans parts that are not connected; if a switch joins them, delete the [site] table"
        } else {
            "they are taken to meet above, so a job may span them"
        };
        let tops = short_hostlist(roots.iter().map(|&root| name(root)));
        cluster.warnings.push(WarningCode::SuspiciousInput.with(format!(
            "the topology has no single root, but {} switches at the top ({tops}); {consequence}",
            roots.len()
        )));
    }
    Ok(())
}

/// Adds a level above the others, unless it joins none of the domains below it or is only the whole cluster.
fn add_level(domains: Domains, cluster: &mut ImportedCluster) {
    let is_whole_cluster = domains.len() == 1 && domains[0].len() == cluster.nodes.len();
    let is_useful = match cluster.levels.last() {
        Some(below) => !is_whole_cluster && below.domains.len() > domains.len(),
        None => !domains.is_empty(),
    };
    if is_useful {
        let count = cluster.levels.len();
        let name =
            LEVEL_NAMES.get(count).map_or_else(|| format!("tier{}", count + 1), |name| (*name).to_owned());
        cluster.levels.push(Level { name, domains, ..Level::default() });
    }
}

/// Returns the children of each switch, and warns about those that the topology does not define.
fn children(switches: &Switches, cluster: &mut ImportedCluster) -> Vec<Vec<usize>> {
    let named = || switches.values().map(|switch| &switch.children);
    let undefined: IndexSet<_> = named().flatten().filter(|child| !switches.contains_key(*child)).collect();
    if !undefined.is_empty() {
        let effect = "It lists switches that are not defined, which slurmctld does not take.";
        cluster.note_fault_of("Switches", effect, undefined.iter().map(|&name| name.clone()));
        cluster.warnings.push(WarningCode::SkippedInput.with(format!(
            "the topology lists switches that it does not define ({}); they are left out",
            short_hostlist(undefined)
        )));
    }
    named().map(|names| names.iter().filter_map(|child| switches.get_index_of(child)).collect()).collect()
}

/// Returns how far each switch is above its furthest leaf. The search keeps its own stack, since a file may nest
/// switches to any depth.
fn heights(children: &[Vec<usize>]) -> Result<Vec<usize>, Cycle> {
    let mut heights: Vec<Option<usize>> = vec![None; children.len()];
    let mut is_on_path = vec![false; children.len()];
    for first in 0..children.len() {
        // The path has each switch on the way down, with the number of its children that have been visited.
        let mut path = vec![(first, 0)];
        while let Some((switch, visited)) = path.pop() {
            is_on_path[switch] = visited < children[switch].len();
            match children[switch].get(visited) {
                None => {
                    let via_children =
                        children[switch].iter().map(|&child| heights[child].map(|below| below + 1));
                    heights[switch] = via_children.max().unwrap_or(Some(0));
                }
                Some(&child) if is_on_path[child] => {
                    let from_first = path.iter().map(|&(above, _)| above).chain([switch]);
                    return Err(Cycle(from_first.skip_while(|&above| above != child).collect()));
                }
                Some(&child) => {
                    path.push((switch, visited + 1));
                    if heights[child].is_none() {
                        path.push((child, 0));
                    }
                }
            }
        }
    }
    Ok(heights.into_iter().flatten().collect())
}

/// Returns the first switch that lists each switch as a child, and warns about switches with several parents.
fn first_parents<'a>(
    children: &[Vec<usize>],
    name: impl Fn(usize) -> &'a str,
    cluster: &mut ImportedCluster,
) -> Vec<Option<usize>> {
    let (mut parents, mut shared) = (vec![None; children.len()], IndexSet::new());
    for (parent, children) in children.iter().enumerate() {
        for &child in children {
            if *parents[child].get_or_insert(parent) != parent {
                shared.insert(name(child));
            }
        }
    }
    if !shared.is_empty() {
        cluster.warnings.push(WarningCode::NotSimulated.with(format!(
            "the topology has switches with several parents ({}); each stays under the first that lists it",
            short_hostlist(shared)
        )));
    }
    parents
}

/// Gives each node to the lowest switch that lists it. `scontrol show topology` lists a node under all switches above
/// it too, so only a repeat at the lowest height gets a warning.
fn leaves(switches: &Switches, heights: &[usize], cluster: &mut ImportedCluster) -> Vec<Leaf> {
    let mut order = Vec::from_iter(0..switches.len());
    order.sort_by_key(|&switch| heights[switch]);
    let (mut seen, mut leaves) = (HashSet::new(), Vec::new());
    for switch in order {
        let declared = cluster.keep_declared(switches[switch].nodes.clone(), UNDECLARED_NODES);
        let mut nodes = Vec::new();
        for node in IndexSet::<_>::from_iter(declared) {
            if seen.insert(node.clone()) {
                nodes.push(node);
            } else if heights[switch] == 0 {
                let reason = "under two switches; each stays under the first that lists it";
                cluster.warn_about_node(WarningCode::NotSimulated, reason, &node);
            }
        }
        if !nodes.is_empty() {
            leaves.push(Leaf { switch, nodes });
        }
    }
    leaves
}

/// Labels each switch with the lowest index among the switches that it is connected to.
fn connected_components(children: &[Vec<usize>]) -> Vec<usize> {
    let mut neighbours = children.to_vec();
    for (parent, children) in children.iter().enumerate() {
        for &child in children {
            neighbours[child].push(parent);
        }
    }
    let mut components = vec![None; children.len()];
    for first in 0..children.len() {
        let mut to_visit = vec![first];
        while let Some(switch) = to_visit.pop() {
            components[switch].get_or_insert(first);
            // Appending empties the switch's list, so no link is followed twice.
            to_visit.append(&mut neighbours[switch]);
        }
    }
    components.into_iter().flatten().collect()
}
