//! `rackwise remedies`.

use super::console;
use super::source::{Source, at_least_one};
use crate::error::Result;
use crate::experiment::remedies::remedies;
use crate::report;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Try each remedy on so many seeds
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = at_least_one())]
    seeds: u64,
}

pub(super) fn execute(Arguments { source, seeds }: &Arguments) -> Result<String> {
    let lab = source.lab()?;
    let mut remedies = remedies(&lab, &source.scenario()?, *seeds)?;
    remedies.warnings.extend(lab.close());
    console::warn(&remedies.warnings);
    Ok(if source.json { report::json(&remedies) } else { report::remedies::text(&remedies) })
}
