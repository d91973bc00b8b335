//! `Division`: one way to divide the nodes into domains, which may become a network level.

use indexmap::IndexSet;

use super::facts::NodeFacts;

/// Oracle's nodes have this placeholder where they do not know their place in the network.
const NO_PLACE: &str = "no-imds-data";

#[derive(Clone)]
pub(super) struct Division {
    /// The label that jobs ask for the level by.
    pub label: String,
    /// The name that the level would like.
    pub name: String,
    /// Each domain is known by its own name, after those of the domains above it.
    pub paths: IndexSet<Vec<String>>,
    /// For each node, an index into `paths`.
    pub domains: Vec<Option<usize>>,
}

/// Strips a label's prefixes, so that `cloud.google.com/gce-topology-block` becomes `block`.
pub(super) fn short_name(label: &str) -> &str {
    let name = label.rsplit(['/', '.']).next().unwrap_or(label);
    name.rsplit_once("topology-").map_or(name, |(_, name)| name)
}

impl Division {
    /// `paths` has the path of each node's domain.
    pub fn new(label: &str, name: &str, paths: impl Iterator<Item = Option<Vec<String>>>) -> Self {
        let mut distinct = IndexSet::new();
        let domains = paths.map(|path| Some(distinct.insert_full(path?).0)).collect();
        Self { label: label.to_owned(), name: name.to_owned(), paths: distinct, domains }
    }

    /// Divides the nodes by a label, and by those `above` it. So two blocks may each have a rack 1.
    pub fn by_label<'a>(label: &str, above: &[&str], nodes: impl Iterator<Item = &'a NodeFacts>) -> Self {
        let path = |node: &NodeFacts| {
            let value = |key: &str| {
                node.labels.get(key).filter(|value| !["", NO_PLACE].contains(&value.as_str())).cloned()
            };
            let own = value(label)?;
            Some(above.iter().map(|key| value(key).unwrap_or_default()).chain([own]).collect())
        };
        Self::new(label, short_name(label), nodes.map(path))
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    pub fn is_whole_cluster(&self) -> bool {
        self.paths.len() == 1 && self.domains.iter().all(Option::is_some)
    }

    /// Whether each domain lies in one domain of `upper`, or outside all of them.
    pub fn lies_in(&self, upper: &Self) -> bool {
        let mut owners = vec![None; self.paths.len()];
        let mut pairs =
            self.domains.iter().zip(&upper.domains).filter_map(|(own, upper)| Some(((*own)?, upper)));
        pairs.all(|(own, upper)| *owners[own].get_or_insert(upper) == upper)
    }
}
