//! Metrics and their differences, in their own units.

use super::phrases::{amount, length, percent};
use crate::experiment::{Interval, Reading};
use crate::measure::{Metric, Unit};
use crate::units::Power;
use crate::wording::counted;

fn unit(path: &str) -> Unit {
    Metric::at(path).map_or(Unit::Plain, |metric| metric.unit)
}

pub(super) fn figure(path: &str, value: f64) -> String {
    let size = match (unit(path), value.abs()) {
        (Unit::Seconds, size) => length(size).to_string(),
        (Unit::Watts, size) => Power(size).to_string(),
        (Unit::Share, size) => percent(size),
        (Unit::Plain, size) => amount(if size >= 100.0 { size.round() } else { size }),
    };
    if value < 0.0 { format!("-{size}") } else { size }
}

/// Shares differ by percentage points.
fn step(path: &str, size: f64) -> String {
    if unit(path) == Unit::Share { format!("{:.2}", size * 100.0) } else { figure(path, size) }
}

/// As in `+2m ± 30s`.
pub(super) fn change(path: &str, Interval { mean, high, .. }: Interval) -> String {
    let margin = high.filter(|&high| high > mean).map(|high| format!(" ± {}", step(path, high - mean)));
    let points = if unit(path) == Unit::Share { " pt" } else { "" };
    match margin {
        None if mean == 0.0 => "0".to_owned(),
        _ => format!(
            "{}{}{}{points}",
            if mean < 0.0 { '-' } else { '+' },
            step(path, mean.abs()),
            margin.unwrap_or_default()
        ),
    }
}

/// What a requirement came to.
pub(super) fn reading(Reading { metric, value, failing_seeds, .. }: &Reading, seeds: usize) -> String {
    match (value, failing_seeds) {
        (None, _) => "the run has no such figure".to_owned(),
        (&Some(value), &count) if count == 0 || count == seeds => format!("it is {}", figure(metric, value)),
        (&Some(value), count) => {
            format!("it is {}, and fails on {count} of {}", figure(metric, value), counted(seeds, "seed"))
        }
    }
}
