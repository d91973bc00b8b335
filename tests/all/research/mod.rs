//! Suspension, elastic jobs, measured speeds, and the schedulers from the literature.

mod baselines;
#[cfg(unix)]
mod bundles;
mod decisions;
mod speeds;

use crate::harness::record;

/// When each job ended, in input order.
fn ends(toml: &str) -> Vec<f64> {
    record(toml).jobs().map(|job| job.end().unwrap_or(-1.0)).collect()
}
