//! `rackwise run`.

use std::path::PathBuf;

use super::console;
use super::inputs::Target;
use super::output::{self, Output};
use super::source::ScenarioSource;
use crate::base::error::Result;
use crate::base::wording::printable;
use crate::report::{self, OutputKind, page, perfetto};

#[derive(clap::Args)]
#[command(mut_arg("out", |out| out.help("Write report.html, summary.json and six CSV files to this folder")))]
pub(super) struct Arguments {
    #[command(flatten)]
    source: ScenarioSource,
    #[command(flatten)]
    output: Output,
    /// Write the schedule to this file in the Chrome trace format, for ui.perfetto.dev
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    perfetto: Option<PathBuf>,
}

pub(super) fn execute(Arguments { source, output, perfetto }: &Arguments) -> Result<String> {
    let simulation = source.simulation()?;
    let folder = if output.out.is_some() || output.open || perfetto.is_some() {
        let inputs = source.inputs(&simulation.setup.scenario);
        let mut targets = match &output.out {
            Some(folder) => output::targets(folder, OutputKind::Run),
            None => Vec::new(),
        };
        targets.extend(Target::from_flag("--perfetto", perfetto));
        inputs.protect(&targets)?;
        output.create_folder(OutputKind::Run, &inputs)?
    } else {
        None
    };
    let (summary, footer) = if folder.is_none() && perfetto.is_none() {
        let footer = "\nAdd --open for a report, --out DIR for each job's wait and nodes too, or --json for every figure.\n";
        (console::with_bar(&simulation).run()?, footer.to_owned())
    } else {
        let mut recording = console::with_bar(&simulation).record()?;
        let origin = source.origin(&simulation.setup.scenario);
        let mut footer = match &folder {
            Some(folder) if output.out.is_some() => {
                report::warn_of_truncation(&mut recording);
                folder.write(&recording, &origin)?;
                let folder = printable(&folder.path.display().to_string());
                format!("\nWrote report.html, summary.json and six CSV files to {folder}.\n")
            }
            Some(folder) => output::save(folder, &origin, page::run::build(&recording, &origin))?,
            None => String::new(),
        };
        if let Some(path) = perfetto {
            report::write_over(path, |file| perfetto::write(&recording, file))?;
            footer += &format!("\nWrote the schedule to {}.\n", printable(&path.display().to_string()));
        }
        // Starting a browser copies this process's page tables, so the braces drop the large recording first.
        let summary = { recording }.summary;
        if let Some(folder) = &folder {
            output::show(&folder.path, output.open);
        }
        (summary, footer)
    };
    console::warn(&summary.warnings);
    Ok(if source.json {
        report::json(&summary)
    } else {
        report::run::text(&summary, &simulation.setup) + &footer
    })
}
