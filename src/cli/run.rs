//! `rackwise run`.

use std::path::PathBuf;

use super::console;
use super::source::Source;
use crate::error::Result;
use crate::measure::MOST_LISTED;
use crate::report::{self, OutputFolder};
use crate::wording::{grouped, printable};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Write summary.json, jobs.csv, episodes.csv, placements.csv and timeline.csv to this folder
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    out: Option<PathBuf>,
}

pub(super) fn execute(Arguments { source, out }: &Arguments) -> Result<String> {
    let simulation = source.simulation()?;
    let summary = match out.as_deref().map(OutputFolder::create).transpose()? {
        Some(folder) => {
            let recording = console::with_bar(&simulation).record()?;
            folder.write(&recording)?;
            for state in &recording.log.episodes.cut_short {
                let most = grouped(MOST_LISTED as u64);
                console::warn(&[format!(
                    "episodes.csv has only the first {most} {} episodes; the summary counts them all",
                    state.name()
                )]);
            }
            recording.summary().clone()
        }
        None => console::with_bar(&simulation).run()?,
    };
    console::warn(&summary.warnings);
    if source.json {
        return Ok(report::json(&summary));
    }
    let next = match out {
        Some(folder) => {
            format!("Wrote summary.json and four CSV files to {}.", printable(&folder.display().to_string()))
        }
        None => "Add --out DIR for each job's wait and nodes, or --json for every figure.".to_owned(),
    };
    Ok(format!("{}\n{next}\n", report::run::text(&summary, &simulation.setup)))
}
