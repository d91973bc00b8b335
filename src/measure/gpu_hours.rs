//! Where every installed GPU-hour went.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::fit::Reason;

/// Every installed GPU-hour lands in exactly one of the other entries.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct GpuHours {
    /// The sum of all the others.
    pub installed: f64,
    /// Allocated, and doing work that was kept.
    pub productive: f64,
    /// Allocated, but not used well by the application itself.
    pub application: f64,
    /// Allocated, and lost to running slowly.
    pub slowed: Slowed,
    /// Allocated, and spent on interruptions or on work that was not kept.
    pub overhead: Overhead,
    /// Out of service.
    pub down: Down,
    /// In service, and free.
    pub idle: Idle,
}

macro_rules! entries {
    ($($(#[$meta:meta])* $name:ident { $($field:ident: $doc:literal,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
        #[non_exhaustive]
        pub struct $name {
            $(#[doc = $doc] pub $field: f64,)*
        }

        impl $name {
            /// The sum of the entries.
            pub fn total(&self) -> f64 {
                0.0 $(+ self.$field)*
            }
        }
    )*};
}

entries! {
    /// GPU-hours lost to running slowly, by cause.
    Slowed {
        power: "Held at a power limit.",
        cooling: "Held at a cooling limit.",
        network: "Waiting for the network.",
        storage: "Waiting for storage.",
        sharing: "Waiting for a turn on a time-sliced GPU.",
        slow_gpu: "Waiting for a faulty GPU that is slow.",
    }
    /// GPU-hours spent on interruptions, and on work that was not kept.
    Overhead {
        checkpoint: "Saving checkpoints.",
        restart: "Starting again.",
        spare: "Held by a job that had lost other nodes, and waited for spares.",
        half_started: "Held by the bound pods of a job whose other pods had no node yet.",
        lost: "Work that an eviction threw away.",
        killed: "The unsaved work of jobs that were killed at their time limit.",
        failed: "The unsaved work of jobs that are recorded as failed.",
        node_fail: "The unsaved work of jobs that are recorded as ended by a node's failure.",
        out_of_memory: "The unsaved work of jobs that are recorded as out of memory.",
    }
    /// The productive GPU-hours of jobs that were stopped before they completed, which is often done on purpose.
    OfProductive {
        timed_out: "The hours of jobs that are recorded as timed out.",
        cancelled: "The hours of jobs that are recorded as cancelled.",
    }
    /// GPU-hours out of service.
    Down {
        failure: "Failed.",
        maintenance: "In maintenance.",
        unqualified: "Installed, but not yet qualified.",
    }
}

/// GPU-hours in service and free.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Idle {
    /// The hours in which no job waited.
    pub no_demand: f64,
    /// The hours in which jobs waited, by the reason of the first waiting job.
    #[serde(flatten)]
    pub by_reason: BTreeMap<Reason, f64>,
}

impl GpuHours {
    pub(super) fn allocated(&self) -> f64 {
        self.productive + self.application + self.slowed.total() + self.overhead.total()
    }
}
