//! All that a job holds.

use super::host::Host;
use super::placement::{Part, Placement};
use super::topology::Extent;
use crate::units::Gpus;

/// A placement that has been checked, with the rest of what it takes.
#[derive(Clone, Default)]
pub(crate) struct Allocation {
    pub placement: Placement,
    /// What it counts as in quotas and in the ledger.
    pub charge: Gpus,
    /// Its highest, as a share of the range from idle to TDP. It is kept only where there are supplies.
    pub load: f64,
    /// For each node, or for each task.
    pub host: Host,
    /// The GPUs of a task, where a node may have several. Otherwise 0.
    pub task: u32,
    /// Whether it stands for nodes that are out of service, and not for a job.
    pub is_outage: bool,
    pub exclusive: Option<Extent>,
    /// Where it has `charge` of one GPU, which others may share.
    pub slice: Option<Slice>,
}

#[derive(Clone, Copy)]
pub(crate) struct Slice {
    pub gpu: u64,
    /// MIG memory slots.
    pub slots: u8,
}

impl Allocation {
    /// On each node of the part.
    pub fn host_on(&self, part: Part) -> Host {
        part.gpus.checked_div(self.task).map_or(self.host, |tasks| self.host.repeated(tasks))
    }

    /// On each node of the part.
    pub fn charge_on(&self, part: Part) -> Gpus {
        if self.slice.is_some() { self.charge } else { Gpus::whole(part.gpus) }
    }
}
