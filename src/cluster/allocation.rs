//! All that a job holds: GPUs, CPUs, memory and power.

use std::collections::BTreeMap;

use super::host::Host;
use super::node_set::NodeSet;
use super::placement::{Part, Placement};
use super::topology::Extent;
use crate::base::units::Gpus;

/// A placement that has been checked, with the other resources that the job takes there.
#[derive(Clone, Default)]
pub(crate) struct Allocation {
    pub placement: Placement,
    /// The GPUs that the allocation counts as, in quotas and in the ledger.
    pub charge: Gpus,
    /// The job's highest draw, as a share of the range from idle to TDP. It is set only if the cluster has power or
    /// cooling domains.
    pub load: f64,
    /// The CPUs and memory for each node, or for each task if `task` is not 0.
    pub host: Host,
    /// The GPUs of a task, where a node may have several tasks. Otherwise 0.
    pub task: u32,
    /// Whether the allocation stands for nodes that are out of service, and not for a job.
    pub is_outage: bool,
    /// Whether the allocation stands for failed GPUs of a node that stays in service.
    pub is_of_failed_gpus: bool,
    /// The extent around its nodes that the job keeps to itself.
    pub exclusive: Option<Extent>,
    /// Set if the job has `charge` of one GPU, which other jobs may share.
    pub slice: Option<Slice>,
    /// Set if the allocation was joined or cut down, so that `host` no longer describes every node.
    pub pieces: Option<Box<Pieces>>,
}

/// The parts of an allocation, each with the CPUs and memory that it takes on each of its nodes. A node may be in
/// several parts.
#[derive(Clone)]
pub(crate) struct Pieces(pub Vec<(Part, Host)>);

/// Where on its node a share of a GPU lies.
#[derive(Clone, Copy)]
pub(crate) struct Slice {
    /// The id of the `SharedGpu`.
    pub gpu: u64,
    /// A bit for each MIG memory slot that the share takes.
    pub slots: u8,
}

impl Allocation {
    /// The sum of two allocations. Neither may be a share of a GPU.
    pub fn joined(&self, more: &Self) -> Self {
        self.with_pieces(self.pieces().into_iter().chain(more.pieces()).collect())
    }

    /// What remains of the allocation when some nodes are taken from it.
    pub fn without(&self, nodes: &NodeSet) -> Self {
        let mut pieces = self.pieces();
        pieces.retain_mut(|(part, _)| {
            part.mask &= !nodes.word(part.word as usize);
            part.mask != 0
        });
        self.with_pieces(pieces)
    }

    fn pieces(&self) -> Vec<(Part, Host)> {
        let own = || self.placement.parts.iter().map(|&part| (part, self.host_on(part))).collect();
        self.pieces.as_ref().map_or_else(own, |pieces| pieces.0.clone())
    }

    /// A copy of the allocation that holds `pieces` instead.
    fn with_pieces(&self, pieces: Vec<(Part, Host)>) -> Self {
        let mut gpus = BTreeMap::<_, u32>::new();
        for (part, _) in &pieces {
            for node in part.nodes() {
                *gpus.entry(node).or_default() += part.gpus;
            }
        }
        let charge = Gpus::whole(gpus.values().sum());
        let mut placement = Placement::from_iter(gpus);
        placement.normalise();
        Self { placement, charge, pieces: Some(Box::new(Pieces(pieces))), ..self.clone() }
    }

    /// The CPUs and memory that the allocation takes on each node of one of its parts.
    pub fn host_on(&self, part: Part) -> Host {
        part.gpus.checked_div(self.task).map_or(self.host, |tasks| self.host.repeated(tasks))
    }

    /// The GPUs that the allocation counts as on each node of one of its parts.
    pub fn charge_on(&self, part: Part) -> Gpus {
        if self.slice.is_some() { self.charge } else { Gpus::whole(part.gpus) }
    }
}
