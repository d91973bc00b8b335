//! `rackwise capacity`.

use super::console;
use super::job_flags::{JobFlags, KeyChoice};
use super::source::ScenarioSource;
use crate::base::error::Result;
use crate::report;
use crate::scenario::JobKey;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    source: ScenarioSource,
    /// The moment of the run, as in 90s or 3d12h
    #[arg(long, value_name = "TIME", default_value = "0")]
    at: String,
    #[command(flatten)]
    request: JobFlags<RequestKeys>,
}

/// The request is tried against the nodes alone, so the terms of its submission play no part.
struct RequestKeys;

impl KeyChoice for RequestKeys {
    const HEADING: &'static str = "The request";

    fn has(key: JobKey) -> bool {
        !key.is_term()
    }
}

pub(super) fn execute(Arguments { source, at, request }: &Arguments) -> Result<String> {
    let simulation = console::with_bar(&source.simulation()?);
    let dates = &simulation.setup.start_date;
    let at = dates.read(at).map_err(|error| error.under(&["at"]))?;
    let manifest = request.read_manifest(&simulation.setup.scenario)?;
    let mut capacity = simulation.capacity_of_workload(at.into(), &request.requests(&manifest))?;
    capacity.warnings.extend(manifest.warnings);
    console::warn(&capacity.warnings);
    Ok(if source.json {
        report::json(&capacity)
    } else {
        report::capacity::text(&capacity, &dates.moment(at))
    })
}
