//! The ways in which a request can be split into pods. A *pod* is what the job puts on one node, or one of its tasks.

use std::sync::Arc;

use smallvec::SmallVec;

use super::pools::{NodeSize, Pool, Pools};
use crate::cluster::{
    DomainId, Extent, GpuShare, Level, NodeSet, Occupancy, Part, Placement, Topology, add_up_by_domain,
};

/// One way to split a request into pods: on nodes of one site and GPU model, and of one size if they are taken whole.
///
/// Pods come in at most two sizes: 20 GPUs on nodes of 8 are two large pods of 8 and one small pod of 4. A node that
/// can take a large pod can always take a small one, so placing the large ones first never fails.
#[derive(Clone)]
pub(crate) struct NodeLayout {
    /// The matching nodes of the layout's site and GPU model.
    pub(super) pool: Arc<NodeSet>,
    /// Whether the pool has several GPU models after all, as for a job of one node, or under Slurm.
    pub(super) mixes_models: bool,
    pub(super) large: PodSet,
    /// The remainder after whole nodes, or the smaller shares of an uneven split. Often there are none.
    pub(super) small: PodSet,
    /// Whether the pods are tasks, of which a node may take several.
    pub(super) stacks_pods: bool,
    /// What a request for part of a GPU takes, indexed by node group.
    pub(super) gpu_shares: Option<Box<[GpuShare]>>,
    pub(super) segment: Option<Segment>,
    pub(super) span: Option<Span>,
}

/// The pods of one size.
#[derive(Clone)]
pub(super) struct PodSet {
    pub count: u32,
    /// The GPUs of each pod.
    pub gpus: u32,
    /// The nodes on which the pods may go, if those have room.
    pub nodes: Arc<NodeSet>,
    /// Whether `nodes` has every node of the cluster that is large enough, so that cluster-wide counts apply.
    pub covers_cluster: bool,
    /// Whether a pod takes every GPU of its node.
    pub takes_whole_node: bool,
}

/// A rule that pods come in groups of `pods`, each inside one domain of `level`.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub pods: u32,
    pub level: Level,
}

/// A rule that the pods lie on at most `most` nodes, or in at most `most` domains of a level.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub most: u32,
    pub extent: Extent,
}

impl NodeLayout {
    pub(super) fn pods(&self) -> u32 {
        self.large.count + self.small.count
    }

    /// How many nodes the layout is certain to take with all their GPUs.
    pub(super) fn whole_nodes(&self) -> u32 {
        if self.large.takes_whole_node && self.large.gpus > 0 && self.gpu_shares.is_none() {
            self.large.count
        } else {
            0
        }
    }

    /// The layout on these nodes only, or `None` if no large pod may go on any of them.
    pub(super) fn confined(&self, nodes: &NodeSet) -> Option<Self> {
        let confine = |pod_set: &PodSet| PodSet {
            nodes: Arc::new(nodes.and(&pod_set.nodes)),
            covers_cluster: false,
            ..*pod_set
        };
        let pool = Arc::new(nodes.and(&self.pool));
        let (large, small) = (confine(&self.large), confine(&self.small));
        (large.nodes.len() > 0).then(|| Self { pool, large, small, ..self.clone() })
    }

    /// How many pods each node of a placement's part has.
    pub(super) fn pods_per_node(&self, part: Part) -> u32 {
        if self.stacks_pods { part.gpus / self.large.gpus } else { 1 }
    }

    /// The domains of a level that a placement touches, each with its number of pods there.
    pub(super) fn pods_by_domain(
        &self,
        topology: &Topology,
        placement: &Placement,
        level: Level,
    ) -> SmallVec<[(DomainId, u32); 8]> {
        let pieces = placement
            .parts
            .iter()
            .flat_map(|&part| topology.split(part.word as usize, part.mask).map(move |piece| (part, piece)));
        let mut counts: SmallVec<[_; 8]> = pieces
            .map(|(part, (home, piece))| {
                (topology.ancestor(home, level), piece.count_ones() * self.pods_per_node(part))
            })
            .collect();
        add_up_by_domain(&mut counts);
        counts
    }

    /// The smallest pods that the layout has. A node that cannot take one is of no use to the job.
    pub(super) fn smallest_pods(&self) -> &PodSet {
        if self.small.count > 0 { &self.small } else { &self.large }
    }
}

/// Makes every layout of a request whose pods some node is large enough for.
pub(super) struct LayoutBuilder<'a> {
    pub pools: &'a Pools,
    /// The cluster with nothing running.
    pub empty: &'a Occupancy,
}

impl LayoutBuilder<'_> {
    /// Lays GPUs out on one node if any is large enough, and otherwise on whole nodes of one size plus a remainder.
    pub fn fewest_nodes(&self, gpus: u32) -> Vec<NodeLayout> {
        if self.pools.union.count_with(gpus) > 0 {
            return self.even_split(gpus, 1);
        }
        let sizes = self
            .pools
            .by_site_and_model
            .iter()
            .flat_map(|pool| pool.sizes.iter().map(move |size| (pool, size)));
        let layouts =
            sizes.filter(|(_, size)| size.gpus > 0).map(|(pool, &NodeSize { gpus: size, ref nodes })| {
                let covers_cluster = self.cluster_count_with(size) == nodes.len();
                let large = PodSet {
                    count: gpus / size,
                    gpus: size,
                    nodes: nodes.clone(),
                    covers_cluster,
                    takes_whole_node: true,
                };
                plain_layout(
                    pool,
                    large,
                    self.pod_set(u32::from(!gpus.is_multiple_of(size)), gpus % size, pool),
                )
            });
        layouts.collect()
    }

    /// Spreads GPUs over exactly `nodes` nodes, whose shares differ by at most one GPU.
    pub fn even_split(&self, gpus: u32, nodes: u32) -> Vec<NodeLayout> {
        let large_gpus = gpus.div_ceil(nodes);
        let small_pods = large_gpus * nodes - gpus;
        let pools =
            if nodes == 1 { std::slice::from_ref(&self.pools.union) } else { &self.pools.by_site_and_model };
        let pools = pools.iter().filter(|pool| pool.count_with(large_gpus) > 0);
        pools
            .map(|pool| {
                plain_layout(
                    pool,
                    self.pod_set(nodes - small_pods, large_gpus, pool),
                    self.pod_set(small_pods, gpus / nodes, pool),
                )
            })
            .collect()
    }

    /// Splits GPUs into equal tasks, which may share nodes.
    pub fn tasks(&self, gpus: u32, tasks: u32) -> Vec<NodeLayout> {
        self.even_split(gpus, tasks)
            .into_iter()
            .map(|layout| NodeLayout { stacks_pods: tasks > 1, ..layout })
            .collect()
    }

    /// Lays out a request for part of a GPU.
    pub fn share(&self, gpu_shares: &[GpuShare]) -> Vec<NodeLayout> {
        self.even_split(1, 1)
            .into_iter()
            .map(|layout| NodeLayout { gpu_shares: Some(gpu_shares.into()), ..layout })
            .collect()
    }

    /// Splits the layout of a single-node job into one for each site and GPU model. Returns none if there is nothing to
    /// split.
    pub fn by_pool(&self, layouts: &[NodeLayout]) -> Vec<NodeLayout> {
        let [merged] = layouts else { return Vec::new() };
        if self.pools.by_site_and_model.len() < 2 || !Arc::ptr_eq(&merged.pool, &self.pools.union.nodes) {
            return Vec::new();
        }
        let pools = self.pools.by_site_and_model.iter().filter(|pool| pool.count_with(merged.large.gpus) > 0);
        let layouts = pools.map(|pool| NodeLayout {
            pool: pool.nodes.clone(),
            large: self.pod_set(1, merged.large.gpus, pool),
            small: self.pod_set(0, merged.small.gpus, pool),
            ..merged.clone()
        });
        layouts.collect()
    }

    fn pod_set(&self, count: u32, gpus: u32, pool: &Pool) -> PodSet {
        let covers_cluster = self.cluster_count_with(gpus) == pool.count_with(gpus);
        PodSet {
            count,
            gpus,
            nodes: pool.nodes.clone(),
            covers_cluster,
            takes_whole_node: pool.count_with(gpus + 1) == 0,
        }
    }

    /// How many nodes of the whole cluster have at least `gpus` GPUs.
    fn cluster_count_with(&self, gpus: u32) -> usize {
        self.empty.count_with_free(&(gpus..=self.empty.topology.max_node_gpus)) as usize
    }
}

fn plain_layout(pool: &Pool, large: PodSet, small: PodSet) -> NodeLayout {
    NodeLayout {
        mixes_models: pool.mixes_models,
        pool: pool.nodes.clone(),
        large,
        small,
        stacks_pods: false,
        gpu_shares: None,
        segment: None,
        span: None,
    }
}
