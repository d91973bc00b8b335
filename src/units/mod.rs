//! Quantities that parse and print themselves.

mod gpus;
mod number;
mod quantity;
mod time;

pub(crate) use gpus::Gpus;
pub(crate) use number::{parse_number, parse_whole};
pub(crate) use quantity::{Bytes, Cpus, Frequency, Power, Rate};
pub(crate) use time::Time;
