//! Large language models: their shapes, the data sheets of the GPUs that run them, and the cost of a training step.
//!
//! Times are in seconds, sizes in bytes, and rates in bytes or floating-point operations (FLOPs) a second.

mod architecture;
mod config_json;
mod data_sheet;
mod step_time;
mod training;

pub(crate) use architecture::{Architecture, Architectures};
pub(crate) use data_sheet::{DataSheet, Generation};
pub(crate) use step_time::{Links, Spread};
pub(crate) use training::{Training, TrainingRun};
