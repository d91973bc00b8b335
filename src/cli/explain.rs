//! `rackwise explain`.

use super::console;
use super::source::Source;
use crate::error::Result;
use crate::report;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    source: Source,
    /// The job's id, as in jobs.csv
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    job: String,
}

pub(super) fn execute(Arguments { source, job }: &Arguments) -> Result<String> {
    let story = console::with_bar(&source.simulation()?).explain(job)?;
    console::warn(&story.warnings);
    Ok(if source.json { report::json(&story) } else { report::story::text(&story) })
}
