//! `rackwise validate`.

use super::console;
use super::source::Source;
use crate::error::Result;
use crate::report::inventory::{self, Inventory};
use crate::report::json;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    source: Source,
}

pub(super) fn execute(Arguments { source }: &Arguments) -> Result<String> {
    let setup = source.simulation()?.setup;
    console::warn(&setup.warnings);
    Ok(if source.json { json(&Inventory::new(&setup)) } else { inventory::text(&setup) })
}
