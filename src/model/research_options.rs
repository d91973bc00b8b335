//! The keys of `scheduler.options` that belong to the research schedulers.

use std::time::Duration;

use serde::Deserialize;

use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::scenario::{Number, SchedulerKind, explain};

/// The keys that are missing have each scheduler's own default. Other keys are the placement policy's.
#[derive(Clone, Copy, Default, Deserialize)]
pub(crate) struct ResearchOptions {
    preemption_cost: Option<Time>,
    round: Option<Time>,
    threshold: Option<Number>,
}

impl ResearchOptions {
    pub const KEYS: [&str; 3] = ["preemption_cost", "round", "threshold"];

    /// The keys that a scheduler reads. The user's own scheduler gets all options, and rackwise reads only these for it.
    pub fn keys_of(kind: SchedulerKind) -> &'static [&'static str] {
        &Self::KEYS[..match kind {
            SchedulerKind::Tiresias => 3,
            SchedulerKind::Gavel | SchedulerKind::Themis | SchedulerKind::Optimus => 2,
            SchedulerKind::Srtf | SchedulerKind::Own => 1,
            _ => 0,
        }]
    }

    pub(super) fn new(kind: SchedulerKind, options: &toml::Table) -> Result<Self> {
        let mut own = options.clone();
        own.retain(|key, _| Self::keys_of(kind).contains(&key));
        let read: Self = serde_path_to_error::deserialize(own).map_err(|error| explain(&error))?;
        if read.round == Some(Time::ZERO) {
            return Err(Error::new("this must be above 0").under(&["round"]));
        }
        Ok(read)
    }

    /// The pause with which a job goes on after it was suspended, moved or resized.
    pub fn preemption_cost(self) -> Duration {
        self.preemption_cost.unwrap_or_default().into()
    }

    pub fn round_or(self, seconds: u64) -> Duration {
        self.round.map_or(Duration::from_secs(seconds), Into::into)
    }

    pub fn threshold_or(self, gpu_seconds: f64) -> f64 {
        self.threshold.map_or(gpu_seconds, |Number(threshold)| threshold)
    }
}
