//! Why a job waits.

use serde::{Serialize, Serializer};

macro_rules! reasons {
    ($($(#[$meta:meta])* $reason:ident $name:literal,)*) => {
        /// Why a job waits: the first of these that holds.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Reason { $($(#[$meta])* $reason),* }

        impl Reason {
            pub(crate) const ALL: [Self; [$($name),*].len()] = [$(Self::$reason),*];

            /// Its key in `summary.json`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$reason => $name),* }
            }
        }
    };
}

reasons! {
    /// It would take its tenant over quota.
    Quota "quota",
    /// The nodes that it needs are out of service.
    Down "down",
    /// The nodes that it needs are in maintenance, or draining for it.
    Maintenance "maintenance",
    /// It asks for more GPUs than are free.
    Busy "busy",
    /// It asks for more GPUs than are free on the nodes that match it.
    Config "config",
    /// Enough matching GPUs are free, but no arrangement of them has its shape, CPUs and memory.
    Topology "topology",
    /// It fits only with what is held for another tenant.
    Reserved "reserved",
    /// It fits only where its draw is refused.
    Power "power",
    /// It fits only where its heat is refused.
    Cooling "cooling",
    /// It fits, but the placement policy declined.
    Policy "policy",
    /// It fits, but is held behind another job.
    Queue "queue",
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
