//! The running jobs and what they leave free, with counters that tell a cached answer when it is stale.

use crate::cluster::{Cluster, Host, Occupancy, Part, Placement};
use crate::slab::Slab;
use crate::units::Time;
use crate::workload::JobId;

/// How many freed parts are remembered. Beyond this, asking afresh is cheaper than going through them.
const RECENT: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunId(pub(super) u32);

#[derive(Clone)]
pub(crate) struct Run {
    pub job: JobId,
    pub placement: Placement,
    /// On each node.
    pub host: Host,
    /// When its time limit is up.
    pub expected_end: Time,
}

#[derive(Clone)]
pub(crate) struct Floor {
    pub occupancy: Occupancy,
    runs: Slab<Run>,
    /// How many jobs have started.
    pub(super) taken: u64,
    /// How many parts of placements have been freed.
    pub(super) freed: u64,
    recently_freed: Vec<Part>,
}

impl Floor {
    pub fn new(cluster: &Cluster) -> Self {
        let occupancy = Occupancy::new(&cluster.topology);
        Self { occupancy, runs: Slab::default(), taken: 0, freed: 0, recently_freed: Vec::new() }
    }

    pub fn start(&mut self, run: Run) -> RunId {
        self.occupancy.take(&run.placement, run.host);
        self.taken += 1;
        RunId(self.runs.insert(run))
    }

    /// The run stays readable until the next start.
    pub fn end(&mut self, id: RunId) {
        let run = &self.runs[id.0];
        self.occupancy.release(&run.placement, run.host);
        if self.recently_freed.len() > RECENT {
            self.recently_freed.clear();
        }
        self.recently_freed.extend_from_slice(&run.placement.parts);
        self.freed += run.placement.parts.len() as u64;
        self.runs.vacate(id.0);
    }

    pub fn run(&self, id: RunId) -> &Run {
        &self.runs[id.0]
    }

    /// What has been freed since `freed` had this value, unless that is too long ago.
    pub(super) fn freed_since(&self, freed: u64) -> Option<&[Part]> {
        let first = self.recently_freed.len().checked_sub((self.freed - freed) as usize)?;
        Some(&self.recently_freed[first..])
    }
}
