//! Where every installed GPU-hour went.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Stopwatch;
use crate::fit::Reason;
use crate::sim::{Happening, Observer};
use crate::units::Time;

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
    /// Allocated, and spent on interruptions.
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
            /// The sum of its entries.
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
    }
    /// GPU-hours spent on interruptions.
    Overhead {
        checkpoint: "Saving checkpoints.",
        restart: "Starting again.",
        lost: "Work that was thrown away.",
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
    /// While no job waited.
    pub no_demand: f64,
    /// While jobs waited, by the reason of the first of them.
    #[serde(flatten)]
    pub by_reason: BTreeMap<Reason, f64>,
}

impl GpuHours {
    pub(super) fn allocated(&self) -> f64 {
        self.productive + self.application + self.slowed.total() + self.overhead.total()
    }
}

/// Sums are in whole GPU-milliseconds, so they are exact.
pub(super) struct Ledger {
    warmup: Time,
    stopwatch: Stopwatch,
    installed: u32,
    free: u32,
    first: Option<Reason>,
    productive: u128,
    no_demand: u128,
    idle: [u128; Reason::ALL.len()],
}

impl Ledger {
    pub fn new(installed: u32, warmup: Time) -> Self {
        let idle = Default::default();
        Self {
            warmup,
            stopwatch: Stopwatch(warmup),
            installed,
            free: installed,
            first: None,
            productive: 0,
            no_demand: 0,
            idle,
        }
    }

    fn advance(&mut self, now: Time) {
        let lap = self.stopwatch.lap(now);
        self.productive += lap * u128::from(self.installed - self.free);
        *self.first.map_or(&mut self.no_demand, |reason| &mut self.idle[reason as usize]) +=
            lap * u128::from(self.free);
    }

    pub fn finish(mut self, end: Time) -> GpuHours {
        self.advance(end);
        let hours = |millis: u128| millis as f64 / Time::HOUR.millis() as f64;
        GpuHours {
            installed: hours(
                u128::from(self.installed) * u128::from(end.saturating_sub(self.warmup).millis()),
            ),
            productive: hours(self.productive),
            idle: Idle {
                no_demand: hours(self.no_demand),
                by_reason: Reason::ALL.into_iter().zip(self.idle.map(hours)).collect(),
            },
            ..GpuHours::default()
        }
    }
}

impl Observer for Ledger {
    #[inline(always)]
    fn see(&mut self, now: Time, happening: &Happening<'_>) {
        if let Happening::Settled { occupancy, first, .. } = *happening {
            self.advance(now);
            (self.free, self.first) = (occupancy.free_total(), first);
        }
    }
}
