//! Why a job waits.

use serde::{Serialize, Serializer};

use crate::scenario::limit_named;

/// The limit that holds the jobs of a stopped ClusterQueue.
pub(crate) const STOP_POLICY: &str = "stopPolicy";
/// The limit that holds a job which Kueue has evicted because its pods found no nodes.
pub(crate) const REQUEUING_BACKOFF: &str = "waitForPodsReady";

/// Defines `Reason`, its list and its names from one table.
macro_rules! reasons {
    ($($(#[$meta:meta])* $reason:ident $name:literal,)*) => {
        /// Why a job waits: the first of these that holds.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Reason { $($(#[$meta])* $reason),* }

        impl Reason {
            pub(crate) const ALL: [Self; [$($name),*].len()] = [$(Self::$reason),*];

            /// The reason's key in `summary.json`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$reason => $name),* }
            }
        }
    };
}

reasons! {
    /// The job would take its tenant over quota, or one of Slurm's or Kueue's limits holds it.
    Quota "quota",
    /// The nodes that the job needs are out of service.
    Down "down",
    /// The nodes that the job needs are in maintenance, or draining for it.
    Maintenance "maintenance",
    /// The job asks for more GPUs than are free.
    Busy "busy",
    /// The job asks for more GPUs than are free on the nodes that match it.
    Config "config",
    /// Enough matching GPUs are free, but no arrangement of them has the job's shape, CPUs and memory.
    Topology "topology",
    /// The job fits only with what is held for another tenant.
    Reserved "reserved",
    /// The job fits only where a power domain refuses its draw.
    Power "power",
    /// The job fits only where a cooling domain refuses its heat.
    Cooling "cooling",
    /// The job fits, but the placement policy declined.
    Policy "policy",
    /// The job fits, but is held behind another job.
    Queue "queue",
}

impl Reason {
    /// The reason behind the cause of a wait, which is a reason's name or that of a limit.
    pub(crate) fn of_cause(cause: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.name() == cause).or_else(|| {
            (limit_named(cause).is_some() || [STOP_POLICY, REQUEUING_BACKOFF].contains(&cause))
                .then_some(Self::Quota)
        })
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
