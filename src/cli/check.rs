//! `rackwise check`.

use std::path::PathBuf;

use super::source::{Source, at_least_one};
use super::{Answer, console};
use crate::error::Result;
use crate::experiment::baseline::Baseline;
use crate::experiment::check::check;
use crate::report::{self, write_over};
use crate::wording::printable;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Also fail if the results are worse than those saved here, beyond `[checks] tolerance`
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    baseline: Option<PathBuf>,
    /// Save the results as a baseline, whether or not they pass
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    save_baseline: Option<PathBuf>,
    /// Judge the mean over so many seeds. Default: those of the baseline, or else one
    #[arg(long, value_name = "N", value_parser = at_least_one())]
    seeds: Option<u64>,
    /// Write the findings as JUnit XML
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    junit: Option<PathBuf>,
    /// Write them as Markdown, for a pull request
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    markdown: Option<PathBuf>,
}

pub(super) fn execute(
    Arguments { source, baseline, save_baseline, seeds, junit, markdown }: &Arguments,
) -> Result<Answer> {
    let name = source.scenario.as_ref().map_or("the built-in scenario".into(), |path| path.to_string_lossy());
    let write = |path: &Option<PathBuf>, text: String| {
        path.iter().try_for_each(|path| write_over(path, |file| file.write_all(text.as_bytes())))
    };
    let checked = || {
        let (lab, old) = (source.lab()?, baseline.as_deref().map(Baseline::read).transpose()?);
        let (mut findings, new) =
            check(&lab, &source.scenario()?, old.as_ref(), *seeds, save_baseline.is_some())?;
        findings.warnings.extend(lab.close());
        write(save_baseline, report::json(&new.filter(|_| save_baseline.is_some())))?;
        write(junit, report::check::junit(&findings, &name))?;
        write(markdown, report::check::markdown(&findings, &name)).map(|()| findings)
    };
    // An earlier run's files must not be left to say that all is well. The first error is the one to tell.
    let findings = checked().inspect_err(|error| {
        let _ = write(junit, report::check::junit_of_error(error, &name));
        let _ = write(markdown, report::check::markdown_of_error(error, &name));
    })?;
    console::warn(&findings.warnings);
    let saved = save_baseline
        .iter()
        .map(|path| format!("Saved the baseline as {}.\n", printable(&path.display().to_string())));
    let output = if source.json {
        report::json(&findings)
    } else {
        report::check::text(&findings) + &String::from_iter(saved)
    };
    Ok(Answer { is_met: findings.passed, output })
}
