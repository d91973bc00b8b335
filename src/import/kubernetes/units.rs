//! What one unit of a GPU resource is on a node: a whole GPU, or some part of one.

use std::collections::BTreeMap;
use std::fmt;

use super::requests::Request;
use super::resources::{GPU_CORES, GPU_MEMORY, GPU_MEMORY_PERCENT, GPU_MILLI};
use crate::base::slurm::MigProfile;
use crate::base::units::Bytes;

/// A node has a label with this prefix for each GPU resource that it offers, unless all offer whole `nvidia.com/gpu`.
/// The label's value is the `Unit`.
pub(super) const OFFER_PREFIX: &str = "offers/";

/// The `split` of a GPU that any number of pods may share.
pub(super) const ANY_SPLIT: u32 = 1000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Unit {
    Whole,
    /// One of this many equal parts, such as a time slice.
    Share(u32),
    /// A MIG instance of this profile.
    Mig(String),
    /// A pod says how much of the GPU it takes, as under HAMi. At most `split` pods share the GPU and its memory.
    Divisible {
        split: u32,
        mebibytes: u32,
    },
}

/// The unit of each GPU resource that a node offers.
pub(super) type Offer = BTreeMap<String, Unit>;

/// The GPUs of one pod, in a scenario's terms.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Demand {
    Whole(u32),
    /// `count` parts of GPUs, which are MIG instances if `mig` gives a profile.
    Parts {
        count: u32,
        millionths: u32,
        mig: Option<String>,
    },
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole => f.write_str("whole"),
            Self::Share(parts) => write!(f, "1-of-{parts}"),
            Self::Mig(profile) => f.write_str(profile),
            Self::Divisible { split, mebibytes } => write!(f, "{split}-in-{mebibytes}Mi"),
        }
    }
}

impl Unit {
    /// Makes the unit of a GPU that pods may share in any parts.
    pub fn divisible(memory: Option<Bytes>) -> Self {
        // The gigabytes that vendors state are GiB.
        let mebibytes = memory.map_or(0, |Bytes(bytes)| (bytes / 1_000_000_000 * 1024) as u32);
        Self::Divisible { split: ANY_SPLIT, mebibytes }
    }

    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Self {
        let number = |text: &str| text.parse().ok().filter(|&number| number > 0);
        let divisible = || {
            let (split, memory) = text.strip_suffix("Mi")?.split_once("-in-")?;
            Some(Self::Divisible { split: number(split)?, mebibytes: memory.parse().ok()? })
        };
        (text.strip_prefix("1-of-").and_then(number).map(Self::Share))
            .or_else(|| MigProfile::in_type(text).map(|profile| Self::Mig(profile.name())))
            .or_else(divisible)
            .unwrap_or(Self::Whole)
    }

    /// Returns the real GPUs that a unit counts as. A MIG instance counts as its compute slices.
    pub fn gpus(&self) -> f64 {
        match self {
            Self::Whole | Self::Divisible { .. } => 1.0,
            Self::Share(parts) => 1.0 / f64::from(*parts),
            Self::Mig(profile) => MigProfile::in_type(profile).map_or(1.0, |it| it.slices as f64 / 7.0),
        }
    }

    /// Returns what a pod takes that asks for `count` units.
    pub fn demand(&self, count: u32, request: &Request) -> Demand {
        let share = match *self {
            Self::Share(parts) if count.is_multiple_of(parts) => return Demand::Whole(count / parts),
            Self::Divisible { mebibytes, .. } => {
                let each = |part| request.gpu_parts.get(part) / f64::from(count);
                let stated = if mebibytes > 0 { each(GPU_MEMORY) / f64::from(mebibytes) } else { 0.0 };
                let memory = stated.max(each(GPU_MEMORY_PERCENT) / 100.0).max(each(GPU_MILLI) / 1000.0);
                // A pod that names no memory gets all of it.
                if memory > 0.0 { memory.max(each(GPU_CORES) / 100.0) } else { 1.0 }
            }
            _ => self.gpus(),
        };
        let mig = if let Self::Mig(profile) = self { Some(profile.clone()) } else { None };
        if share >= 1.0 && mig.is_none() {
            return Demand::Whole(count);
        }
        // Rounding down lets the shares of one GPU still fit it.
        Demand::Parts { count, millionths: ((share * 1e6 + 1e-6) as u32).max(1), mig }
    }
}
