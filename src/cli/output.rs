//! Handles `--out` and `--open`: where a report is written, and how it records the command that made it.

use std::path::{Path, PathBuf};

use super::console;
use super::inputs::{Inputs, Target};
use crate::base::error::{Error, Result};
use crate::base::warning::WarningCode;
use crate::base::wording::printable;
use crate::report::page::{self, Origin, Page};
use crate::report::{OutputFolder, OutputKind};
use crate::scenario::Scenario;

/// These flags change no result. A report leaves them out of its command line, so that equal results give equal reports.
const UNRECORDED_SWITCHES: [&str; 3] = ["--open", "--json", "--retry"];
/// These flags are left out for the same reason, along with their values.
const UNRECORDED_OPTIONS: [&str; 3] = ["--out", "--perfetto", "--shard"];

#[derive(clap::Args)]
pub(super) struct Output {
    /// Write report.html to this folder
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub out: Option<PathBuf>,
    /// Show the report in the browser. Without --out, it is written to a temporary folder
    #[arg(long)]
    pub open: bool,
}

impl Output {
    /// Creates the folder for the report, if one was asked for. Commands call this before they simulate, so that a bad
    /// path is reported at once.
    pub fn create_folder(&self, contents: OutputKind, inputs: &Inputs) -> Result<Option<OutputFolder>> {
        match &self.out {
            Some(path) => {
                inputs.protect(&targets(path, contents))?;
                OutputFolder::create(path, contents).map(Some)
            }
            None if self.open => match tempfile::Builder::new().prefix("rackwise-").tempdir() {
                Ok(folder) => Ok(Some(OutputFolder { path: folder.keep() })),
                Err(cause) => Err(Error::file("write to the folder", &std::env::temp_dir(), cause)),
            },
            None => Ok(None),
        }
    }

    /// Saves the report, and opens it if `--open` was given. Returns a closing line for the command's text, which is
    /// empty if no report was asked for.
    pub fn write_report(
        &self,
        folder: Option<OutputFolder>,
        origin: &Origin,
        page: impl FnOnce() -> Page,
    ) -> Result<String> {
        let Some(folder) = folder else { return Ok(String::new()) };
        let footer = save(&folder, origin, page())?;
        show(&folder.path, self.open);
        Ok(footer)
    }
}

/// Lists the files that `--out` writes to a folder.
pub(super) fn targets(folder: &Path, contents: OutputKind) -> Vec<Target> {
    contents.files().iter().map(|name| Target { flag: "--out", path: folder.join(name) }).collect()
}

/// Writes report.html, and returns a line that says so.
pub(super) fn save(
    OutputFolder { path: folder }: &OutputFolder,
    origin: &Origin,
    page: Page,
) -> Result<String> {
    page.save(origin, folder)?;
    Ok(format!("\nWrote {}.\n", printable(&folder.join(page::FILE).display().to_string())))
}

/// Opens the report in a browser if `is_wanted`. The report is saved already, so a failure here is not an error.
pub(super) fn show(folder: &Path, is_wanted: bool) {
    let path = folder.join(page::FILE);
    if is_wanted && let Err(cause) = std::path::absolute(&path).and_then(open::that_detached) {
        console::warn(&[WarningCode::IncompleteOutput
            .with(format!("no browser could be started for {}: {cause}", path.display()))]);
    }
}

/// Describes how a report was made: the command line, and the scenarios with their names.
pub(super) fn origin(scenarios: Vec<(String, Scenario)>) -> Origin {
    let mut words = super::command_line().into_iter();
    let mut arguments = Vec::new();
    while let Some(word) = words.next() {
        let flag = word.split('=').next().unwrap_or_default();
        if UNRECORDED_OPTIONS.contains(&word.as_str()) {
            // The option's value is the next word.
            words.next();
        } else if !UNRECORDED_OPTIONS.contains(&flag) && !UNRECORDED_SWITCHES.contains(&flag) {
            arguments.push(word);
        }
    }
    Origin { arguments, scenarios }
}
