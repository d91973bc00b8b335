//! Chooses the node labels that a scenario keeps. Nodes with different labels cannot share a group, and a real node has
//! hundreds.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use indexmap::IndexSet;
use itertools::Itertools;

use super::facts::TAINT_PREFIX;
use super::selectors::Labels;
use super::units::OFFER_PREFIX;
use crate::import::names::is_listed;

/// Operators set these labels for their own bookkeeping, or they repeat others. They are kept only if something selects
/// them. A star stands for any ending.
const NOISE: &str = "kubernetes.io/hostname beta.kubernetes.io/* failure-domain.beta.kubernetes.io/* \
    feature.node.kubernetes.io/* nvidia.com/gpu.deploy.* nvidia.com/gfd.* nvidia.com/gpu-driver-upgrade* \
    nvidia.com/mig.config.state nvidia.com/gpu.engines.* nvidia.com/gpu.slices.* nvidia.com/gpu.multiprocessors \
    nvidia.com/mig-* nvidia.com/cuda.driver.* nvidia.com/cuda.runtime* k8s.io/cloud-provider-aws topology.ebs.csi.* \
    topology.disk.csi.* topology.gke.io/* eks.amazonaws.com/sourceLaunchTemplate* eks.amazonaws.com/nodegroup-image \
    cloud.google.com/gke-boot-disk cloud.google.com/gke-logging-variant kubernetes.azure.com/node-image-version";
/// Labels that nothing selects may add this many groups, or as many as there are without them if that is more.
const SPARE_GROUPS: usize = 8;

/// Numbers the distinct values in the order in which they come.
fn numbered<T: Eq + Hash>(values: impl Iterator<Item = T>) -> Vec<usize> {
    let mut distinct = IndexSet::new();
    values.map(|value| distinct.insert_full(value).0).collect()
}

/// Returns the keys to keep: all that are `selected`, and then, the coarsest first, those that a later manifest may
/// select and that split the groups little. Each of `nodes` comes with whatever else sets its group apart. The labels of
/// levels are known from the levels.
pub(super) fn to_keep<'a, T: Eq + Hash>(
    nodes: impl Iterator<Item = (&'a Labels, T)>,
    selected: &BTreeSet<String>,
    level_labels: &BTreeSet<String>,
) -> BTreeSet<&'a str> {
    let (labels, kinds): (Vec<_>, Vec<_>) = nodes.unzip();
    let mut values = BTreeMap::<&str, Vec<&str>>::new();
    for (key, value) in labels.iter().copied().flatten() {
        values.entry(key).or_default().push(value);
    }
    let split =
        |groups: &[usize], key: &str| numbered(groups.iter().zip(labels.iter().map(|own| own.get(key))));
    let count = |groups: &[usize]| groups.iter().max().map_or(0, |last| last + 1);
    let is_needed = |key: &&str| {
        selected.contains(*key) || key.starts_with(OFFER_PREFIX) || key.starts_with(TAINT_PREFIX)
    };
    let mut kept = BTreeSet::from_iter(values.keys().copied().filter(is_needed));
    let mut groups = kept.iter().fold(numbered(kinds.into_iter()), |groups, key| split(&groups, key));
    let most = count(&groups) + count(&groups).max(SPARE_GROUPS);
    values.retain(|key, _| !is_needed(key) && !level_labels.contains(*key) && !is_listed(NOISE, key));
    let candidates =
        values.into_iter().map(|(key, values)| (values.iter().unique().count(), values.len(), key));
    // A label with another value on each node is a serial number.
    let candidates =
        candidates.filter(|&(distinct, nodes, _)| (distinct < nodes || nodes < 3) && distinct <= most);
    for (_, _, key) in candidates.sorted_by_key(|&(distinct, nodes, _)| (distinct, std::cmp::Reverse(nodes)))
    {
        let finer = split(&groups, key);
        if count(&finer) <= most {
            groups = finer;
            kept.insert(key);
        }
    }
    kept
}
