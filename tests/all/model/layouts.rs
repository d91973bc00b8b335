//! Every placement that has a job's shape, found by trying every set of nodes.

use super::case::{Job, Node};

/// What a job takes on one node. CPUs are in thousandths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    pub node: usize,
    pub gpus: i64,
    pub cpus: i64,
}

/// In node order.
pub type Layout = Vec<Share>;

/// The GPUs and CPUs that are free on each node.
#[derive(Clone)]
pub struct Free(pub Vec<(i64, i64)>);

impl Free {
    pub fn all(nodes: &[Node]) -> Self {
        Self(
            nodes
                .iter()
                .map(|node| (node.gpus, node.cpus.map_or(i64::MAX / 2, |cpus| cpus * 1000)))
                .collect(),
        )
    }

    pub fn holds(&self, layout: &Layout) -> bool {
        layout.iter().all(|share| self.0[share.node].0 >= share.gpus && self.0[share.node].1 >= share.cpus)
    }

    pub fn fits(&self, job: &Job) -> bool {
        job.layouts.iter().any(|layout| self.holds(layout))
    }

    pub fn without(mut self, layout: &Layout) -> Self {
        for share in layout {
            self.0[share.node].0 -= share.gpus;
            self.0[share.node].1 -= share.cpus;
        }
        self
    }

    pub fn gpus(&self, counts: impl Fn(usize) -> bool) -> i64 {
        (0..self.0.len()).filter(|&node| counts(node)).map(|node| self.0[node].0).sum()
    }
}

pub fn matches(nodes: &[Node], node: usize, job: &Job) -> bool {
    job.model.is_none_or(|model| model == nodes[node].model)
        && job.driver.is_none_or(|driver| driver == nodes[node].driver)
        && job.on.is_none_or(|on| on >> node & 1 == 1)
}

pub fn layouts(nodes: &[Node], job: &Job) -> Vec<Layout> {
    let levels = || job.within.into_iter().chain(job.segment.map(|segment| segment.1));
    let is_usable = |&node: &usize| {
        matches(nodes, node, job) && levels().all(|level| nodes[node].domains[level].is_some())
    };
    let usable: Vec<_> = (0..nodes.len()).filter(is_usable).collect();
    let count = job.nodes.or(usable.iter().any(|&node| nodes[node].gpus >= job.gpus).then_some(1));
    let mut found = Vec::new();
    for set in subsets(&usable).filter(|set| !set.is_empty() && is_together(nodes, set, job)) {
        let cpus = job.cpus * 1000 / set.len() as i64;
        for gpus in splits(nodes, &set, job.gpus, count) {
            found.push(set.iter().zip(gpus).map(|(&node, gpus)| Share { node, gpus, cpus }).collect());
        }
    }
    found.retain(|layout| Free::all(nodes).holds(layout));
    found
}

fn subsets(items: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..1 << items.len()).map(|bits: usize| {
        (0..items.len()).filter(|bit| bits >> bit & 1 == 1).map(|bit| items[bit]).collect()
    })
}

fn is_together(nodes: &[Node], set: &[usize], job: &Job) -> bool {
    let first = nodes[set[0]];
    let beside = |node: usize, level: usize| {
        set.iter().filter(|&&other| nodes[other].domains[level] == nodes[node].domains[level]).count()
    };
    set.iter()
        .all(|&node| nodes[node].site == first.site && (nodes[node].model == first.model || job.gpus == 0))
        && job.within.is_none_or(|level| beside(set[0], level) == set.len())
        && job.segment.is_none_or(|(size, level)| set.iter().all(|&node| beside(node, level) % size == 0))
}

/// The GPUs on each node of a set: split evenly over `count` nodes, or else as whole nodes and a remainder.
fn splits(nodes: &[Node], set: &[usize], gpus: i64, count: Option<i64>) -> Vec<Vec<i64>> {
    if let Some(count) = count {
        let with_more =
            subsets(set).filter(|more| set.len() as i64 == count && more.len() as i64 == gpus % count);
        return with_more
            .map(|more| set.iter().map(|node| gpus / count + i64::from(more.contains(node))).collect())
            .collect();
    }
    let mut splits = Vec::new();
    for size in 1..=4 {
        for remainder in set.iter().map(Some).chain([None]) {
            let split: Vec<_> =
                set.iter().map(|node| if Some(node) == remainder { gpus % size } else { size }).collect();
            let are_whole = set.iter().all(|node| Some(node) == remainder || nodes[*node].gpus == size);
            if are_whole && gpus > size && !split.contains(&0) && split.iter().sum::<i64>() == gpus {
                splits.push(split);
            }
        }
    }
    splits
}
