//! A request, compiled for one cluster.

use std::sync::Arc;

use crate::cluster::{Cluster, Host, Level, NodeSet};
use crate::error::Error;

/// All that decides where a job fits.
#[derive(Clone)]
pub(crate) struct Need {
    pub(super) shape: Arc<Shape>,
    /// In total.
    pub(super) host: Host,
}

/// A request without its CPUs and memory, which vary far more from job to job than the rest does.
pub(super) struct Shape {
    pub gpus: u32,
    /// The nodes of the right model, labels and place.
    pub matching: Arc<NodeSet>,
    pub ways: Vec<Way>,
    pub within: Option<Level>,
    pub prefer: Option<Level>,
    /// How its keys contradict each other. It then has no ways.
    pub flaw: Option<Error>,
}

/// One way to lay a request out: on nodes of one site and model, and of one size if they are taken whole.
///
/// A node that can take a large slot can always take a small one, so filling the large ones first never fails.
pub(crate) struct Way {
    pub(super) pool: Arc<NodeSet>,
    pub(super) large: Slots,
    /// The remainder after whole nodes, or the lesser shares of an uneven split. Often there are none.
    pub(super) small: Slots,
    pub(super) segment: Option<Segment>,
}

/// So many nodes with so many GPUs each.
#[derive(Clone)]
pub(super) struct Slots {
    pub count: u32,
    pub gpus: u32,
    pub hosts: Arc<NodeSet>,
    /// Whether `hosts` has every node of the cluster that is large enough, so that the cluster's own counts apply.
    pub is_exhaustive: bool,
    /// Whether a slot takes every GPU of its node.
    pub is_whole: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub nodes: u32,
    pub level: Level,
}

impl Need {
    pub fn gpus(&self) -> u32 {
        self.shape.gpus
    }

    /// The same for all needs that match the same nodes, and `None` if those are all nodes.
    pub fn pool(&self, cluster: &Cluster) -> Option<*const NodeSet> {
        (self.shape.matching.len() < cluster.nodes.len()).then_some(Arc::as_ptr(&self.shape.matching))
    }

    pub fn within(&self) -> Option<Level> {
        self.shape.within
    }

    pub fn is_single_node(&self) -> bool {
        self.shape.ways.iter().all(|way| way.nodes() == 1)
    }

    /// The level in one domain of which it has to be looked for. One node is always inside its domain.
    pub fn confinement(&self) -> Option<Level> {
        self.shape.within.filter(|_| !self.is_single_node())
    }
}

impl Way {
    pub(super) fn nodes(&self) -> u32 {
        self.large.count + self.small.count
    }

    /// The slots that most nodes can take.
    pub(super) fn least(&self) -> &Slots {
        if self.small.count > 0 { &self.small } else { &self.large }
    }
}
