//! Quantities that parse and print themselves.

mod date;
mod gpus;
mod number;
mod quantity;
mod time;

pub(crate) use date::{StartDate, is_date};
pub(crate) use gpus::Gpus;
pub(crate) use number::{parse_number, parse_whole};
pub(crate) use quantity::{Bytes, Cpus, Frequency, Power, Rate};
pub(crate) use time::Time;

/// The amount that the text stands for as each kind of quantity, in this order: a plain number, seconds, watts, bytes a
/// second, bytes, and events a second. A text may be of several kinds: `1w` is a week or a watt, and `1W` only a watt.
///
/// Baselines and sweeps store hashes of these positions, so a new kind goes last.
pub(crate) fn readings(text: &str) -> [Option<f64>; 6] {
    match text.parse().ok().filter(|number: &f64| number.is_finite()) {
        Some(0.0) => [Some(0.0); 6],
        Some(number) => [Some(number), None, None, None, None, None],
        None => [
            None,
            if text.ends_with('W') { None } else { text.parse().ok().map(Time::seconds) },
            text.parse().ok().map(|Power(watts)| watts),
            text.parse().ok().map(|Rate(rate)| rate),
            text.parse().ok().map(|Bytes(bytes)| bytes as f64),
            text.parse().ok().map(|Frequency(rate)| rate * 1000.0),
        ],
    }
}
