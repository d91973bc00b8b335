//! The output of `rackwise sweep`: `results.csv`, its report, and a line that says how many runs are done.

use std::io;
use std::path::Path;

use serde::Serialize;

use super::csv_writer::CsvWriter;
use super::page::{self, Origin};
use super::write_over;
use crate::base::error::{Error, Result};
use crate::base::warning::{self, Warning, WarningCode};
use crate::base::wording::{counted, grouped, listed, printable};
use crate::study::sweep::{Results, Sweep};

/// How many of a sweep's runs have been done, by all shards together.
#[derive(Serialize)]
pub(crate) struct Progress {
    pub runs: usize,
    /// The number of runs that have ended, including those that failed.
    pub done: usize,
    pub failed: usize,
    /// The number of runs that this invocation did.
    pub ran: usize,
    /// In a dry run, the numbers of the runs that would be done, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<Vec<usize>>,
    #[serde(flatten, with = "warning::as_lists")]
    pub warnings: Vec<Warning>,
}

/// Writes `results.csv` and `report.html` from the runs recorded so far, of which this invocation did `ran`.
/// Shards write under a lock, so the last to finish writes the runs of all.
/// The report shows the `checked` metrics beside the usual ones.
pub(crate) fn write(
    sweep: &Sweep<'_>,
    folder: &Path,
    ran: usize,
    (origin, checked): (&Origin, &[String]),
) -> Result<Progress> {
    let path = folder.join("runs/lock");
    let lock_file = std::fs::File::create(&path).map_err(|cause| Error::file("write", &path, cause))?;
    // Where the file system has no locks, running the sweep once more mends the table.
    let _ = lock_file.lock();
    let results = sweep.results()?;
    let metrics = results.metrics();
    write_over(&folder.join("results.csv"), |file| {
        let mut writer = CsvWriter::new(
            file,
            sweep
                .keys()
                .chain(["seed"])
                .chain(metrics.iter().copied())
                .chain(["digest", "warnings", "error"]),
        )?;
        for entry in results.entries() {
            let entry = entry.map_err(io::Error::other)?;
            sweep.keys().for_each(|key| writer.value(&entry.settings[key]));
            writer.value(&entry.seed.to_string());
            for &path in &metrics {
                writer.value(&entry.outcome.metrics.get(path).map(f64::to_string).unwrap_or_default());
            }
            [entry.outcome.digest, entry.outcome.warnings.join(" | "), entry.error.unwrap_or_default()]
                .iter()
                .for_each(|text| writer.text(text));
            writer.end_row()?;
        }
        writer.finish()
    })?;
    let progress = Progress::new(sweep, &results, ran, None)?;
    page::sweep::build(sweep, &results, &progress, checked)?.save(origin, folder)?;
    Ok(progress)
}

impl Progress {
    /// Counts the results. Returns an error if every run has failed, except in a dry run.
    pub fn new(
        sweep: &Sweep<'_>,
        results: &Results,
        ran: usize,
        missing: Option<Vec<usize>>,
    ) -> Result<Self> {
        let (failed, mut warnings) = (results.failed().count(), Vec::new());
        if let Some(first) = results.failed().next().map(|run| results.entry(run)).transpose()? {
            let text = format!(
                "{} failed; with {}: {}",
                counted(failed, "run"),
                first.settings(),
                first.error.as_deref().unwrap_or("")
            );
            if failed == sweep.runs && missing.is_none() {
                return Err(Error::new(format!("all {text}"))
                    .help("--retry runs failures again even if nothing has changed"));
            }
            warnings.push(WarningCode::FailedRuns.with(text));
        }
        if let Some(first) = results.warned.first().map(|&run| results.entry(run)).transpose()? {
            let (runs, settings) = (counted(results.warned.len(), "run"), first.settings());
            let context = format!("results.csv has warnings for {runs}; with {settings}: ");
            warnings.push(first.outcome.warnings[0].prefixed(context));
        }
        warnings.extend((results.versions.len() > 1).then(|| {
            WarningCode::OtherVersion.with(format!(
                "the runs were made by different versions of rackwise: {}",
                listed(&results.versions)
            ))
        }));
        Ok(Self { runs: sweep.runs, done: results.len(), failed, ran, missing, warnings })
    }

    pub fn text(&self, folder: &Path) -> String {
        let [done, ran] = [self.done, self.ran].map(|count| grouped(count as u64));
        let all = counted(self.runs, "run");
        let table = printable(&folder.join("results.csv").display().to_string());
        match &self.missing {
            Some(missing) => format!(
                "The sweep has {all}, with {done} done. This would do {}.\n",
                grouped(missing.len() as u64)
            ),
            None if self.done == self.runs => {
                let report = printable(&folder.join(super::page::FILE).display().to_string());
                format!("{table} has all {all}, with {ran} done just now. Their charts are in {report}.\n")
            }
            None => format!(
                "{table} has {done} of {all}, with {ran} done just now. The other shards will add the rest.\n"
            ),
        }
    }
}
