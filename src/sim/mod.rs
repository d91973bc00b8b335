//! Plays a run: the only place where its state changes for good. `Engine::advance` is the place to begin reading.

mod agenda;
mod autoscaler;
mod calendar;
mod contract_usage;
mod decisions;
mod defragment;
mod driver;
mod engine;
mod events;
mod infrastructure;
mod jobs;
mod listeners;
mod livelock;
mod relocation;
#[cfg(test)]
mod tests;
mod throttled;
mod time_slicing;

pub(crate) use driver::{Deciders, Driver, Snapshot};
pub(crate) use engine::{Engine, Loss};
pub(crate) use events::{Eviction, HoldPurpose, MoveCause, Observer, Origin, SimEvent, Stop, Withdrawal};
