//! Questions put to a scenario: what happens, and how much could this request use.

mod capacity;
mod cautions;
mod jobs;
mod recording;
mod setup;
mod simulation;
mod sizing;

pub use capacity::{Capacity, Funnel};
pub use recording::{JobRecord, Recording};
pub(crate) use setup::Setup;
pub use simulation::Simulation;
