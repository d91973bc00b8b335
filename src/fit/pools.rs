//! Sorts the nodes that match a request into *pools*: the sets of one partition, site, flavor and GPU model that a job may be spread over.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::node_filter::NodeFilter;
use crate::base::error::Result;
use crate::base::units::Gpus;
use crate::cluster::{Cluster, FlavorId, Level, NamedLevel, NodeId, NodeSet, PartitionId};
use crate::scenario::Request;

/// The keys of a request that decide its pools.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Filter {
    request: Request,
    /// The levels that the request names. Only nodes that lie in a real domain of each are of use.
    levels: [Option<Level>; 4],
    /// The request's `within`, if that level is not nested. A pool lies in one of its domains.
    crossing: Option<NamedLevel>,
    /// A pool lies in one of these.
    partitions: SmallVec<[PartitionId; 2]>,
    /// Whether the request has no GPUs, so that a pool may have several GPU models on any cluster.
    mixes_models: bool,
}

/// The pools of one `Filter`.
pub(super) struct Pools {
    /// The nodes that match, including those that `Filter::levels` keeps out of every pool.
    pub matching: Arc<NodeSet>,
    /// The part of `matching` in each of the request's flavors.
    pub by_flavor: Arc<[(FlavorId, NodeSet)]>,
    /// All pools together, which is as good as any one of them for a job on one node.
    pub union: Pool,
    /// The node groups that have GPUs in any pool.
    pub groups: Vec<usize>,
    /// The pools, in file order.
    pub by_site_and_model: Vec<Pool>,
}

pub(super) struct Pool {
    pub nodes: Arc<NodeSet>,
    /// The pool's nodes grouped by their number of GPUs, in the file order of each group's first node.
    pub sizes: Vec<NodeSize>,
    /// Whether the pool's GPUs are of several models.
    pub mixes_models: bool,
}

/// The nodes of a pool that have exactly `gpus` GPUs.
pub(super) struct NodeSize {
    pub gpus: u32,
    pub nodes: Arc<NodeSet>,
}

#[derive(Default)]
struct PoolBuilder {
    nodes: NodeSet,
    /// For each number of GPUs, the first node that has it and all that do.
    sizes: BTreeMap<u32, (NodeId, NodeSet)>,
    gpu_models: SmallVec<[usize; 2]>,
}

impl Filter {
    pub fn new(
        request: &Request,
        partitions: SmallVec<[PartitionId; 2]>,
        levels: [Option<Level>; 4],
        within: Option<NamedLevel>,
    ) -> Self {
        let Request { gpu, gpu_memory, mig, needs, affinity, tolerations, flavor, dataset, on, .. } =
            request.clone();
        Self {
            request: Request {
                gpu,
                gpu_memory,
                mig,
                needs,
                affinity,
                tolerations,
                flavor,
                dataset,
                on,
                ..Request::default()
            },
            levels,
            crossing: within.filter(|level| matches!(level, NamedLevel::Crossing(_))),
            partitions,
            mixes_models: request.gpus() == Gpus::ZERO,
        }
    }

    pub fn pools(&self, cluster: &Cluster) -> Result<Pools> {
        let Cluster { nodes, topology, .. } = cluster;
        let mut candidates = match &self.request.on {
            Some(place) => cluster.place(place).map_err(|error| error.under(&["on"]))?,
            None => nodes.all().collect(),
        };
        if let Some(dataset) = &self.request.dataset {
            let stores = cluster.fabric.stores_holding(dataset).map_err(|error| error.under(&["dataset"]))?;
            candidates.retain(|&node| {
                stores.iter().any(|&store| cluster.fabric.stores[store].nodes.contains(node))
            });
        }
        let node_filter = NodeFilter::new(&self.request, cluster)?;
        let mut by_flavor = Vec::from_iter(node_filter.flavors().map(|flavor| (flavor, NodeSet::default())));
        let (mut matching, mut union) = (NodeSet::default(), PoolBuilder::default());
        let mut by_site_and_model: IndexMap<_, PoolBuilder, FxBuildHasher> = IndexMap::default();
        let partition = cluster.partitions.nodes_of_any(&self.partitions);
        let mut groups = Vec::new();
        for node in candidates.into_iter().filter(|&node| partition.contains(node)) {
            let choices = node_filter.choices_on(node, cluster);
            if choices.is_empty() {
                continue;
            }
            matching.push(node);
            for &choice in &choices {
                if let Some((_, nodes)) = by_flavor.get_mut(choice) {
                    nodes.push(node);
                }
            }
            let is_covered = |&level| cluster.domain_of(NamedLevel::Nested(level), node).is_some();
            let crossing_domain = self.crossing.map(|level| cluster.domain_of(level, node));
            if self.levels.iter().flatten().all(is_covered) && crossing_domain != Some(None) {
                let group = topology.group(node);
                if topology.gpus(node) > 0 && groups.last() != Some(&group) {
                    groups.push(group);
                }
                let mixes_models = self.mixes_models || cluster.lets_jobs_mix_gpu_models;
                let gpu_model = if mixes_models { None } else { nodes.groups[group].gpu_model };
                for &partition in
                    self.partitions.iter().filter(|&&it| cluster.partitions.nodes(it).contains(node))
                {
                    for &choice in &choices {
                        let key = (partition, cluster.site(node), gpu_model, choice, crossing_domain);
                        by_site_and_model.entry(key).or_default().push(node, cluster);
                    }
                }
                union.push(node, cluster);
            }
        }
        let by_site_and_model = by_site_and_model.into_values().map(PoolBuilder::finish).collect();
        Ok(Pools {
            matching: Arc::new(matching),
            by_flavor: by_flavor.into(),
            union: union.finish(),
            groups,
            by_site_and_model,
        })
    }
}

impl PoolBuilder {
    fn push(&mut self, node: NodeId, Cluster { nodes, topology, .. }: &Cluster) {
        let gpus = topology.gpus(node);
        let gpu_model = nodes.groups[topology.group(node)].gpu_model;
        self.gpu_models.extend(gpu_model.filter(|it| gpus > 0 && !self.gpu_models.contains(it)));
        self.nodes.push(node);
        self.sizes.entry(gpus).or_insert_with(|| (node, NodeSet::default())).1.push(node);
    }

    fn finish(self) -> Pool {
        let mut sizes: Vec<_> = self.sizes.into_iter().collect();
        sizes.sort_by_key(|(_, (first, _))| *first);
        let sizes =
            sizes.into_iter().map(|(gpus, (_, nodes))| NodeSize { gpus, nodes: Arc::new(nodes) }).collect();
        Pool { nodes: Arc::new(self.nodes), sizes, mixes_models: self.gpu_models.len() > 1 }
    }
}

impl Pool {
    /// How many of the pool's nodes have at least `gpus` GPUs.
    pub fn count_with(&self, gpus: u32) -> usize {
        self.sizes.iter().filter(|size| size.gpus >= gpus).map(|size| size.nodes.len()).sum()
    }
}
