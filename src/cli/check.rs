//! `rackwise check`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::inputs::{Target, is_same_file};
use super::source::{ScenarioSource, at_least_one};
use super::{Answer, console};
use crate::base::error::{Error, Result};
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, printable};
use crate::import::{Site, compare_sites};
use crate::report::check::{junit_of_error, markdown_of_error};
use crate::report::{self, write_over};
use crate::scenario::Scenario;
use crate::study::check::baseline::Baseline;
use crate::study::check::{Base, CheckRequest, Findings, SettingChange, check};
use crate::study::{BatchRunner, Subject};

#[derive(clap::Args)]
#[command(mut_arg("scenario", |it| it.help("A TOML file, or a folder of Slurm's or Kubernetes' files").value_hint(clap::ValueHint::AnyPath)))]
pub(super) struct Arguments {
    #[command(flatten)]
    source: ScenarioSource,
    /// Also fail if the results are worse than those of this scenario or folder, beyond `[checks] tolerance`
    #[arg(long, value_name = "BASE", conflicts_with = "baseline", value_hint = clap::ValueHint::AnyPath)]
    against: Option<PathBuf>,
    /// Also fail if the results are worse than those saved here, beyond `[checks] tolerance`
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    baseline: Option<PathBuf>,
    /// Save the results as a baseline, whether or not they pass
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    save_baseline: Option<PathBuf>,
    /// Judge the conditions on so many seeds. Default: those of the baseline, or else one
    #[arg(long, value_name = "N", value_parser = at_least_one())]
    seeds: Option<u64>,
    /// Judge the tolerances on at most so many jittered runs, or with 0 on the seeds. Default: 8 to 64, by the number of jobs
    #[arg(long, value_name = "N")]
    runs: Option<u64>,
    /// Accept a change of this setting, though it is not simulated. A * stands for any text. May repeat
    #[arg(long, value_name = "SETTING")]
    waive: Vec<String>,
    /// The time zone of the dates in a folder's files, as in Europe/Berlin
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// Write the findings as JUnit XML
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    junit: Option<PathBuf>,
    /// Write them as Markdown, for a pull request
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    markdown: Option<PathBuf>,
}

/// The JUnit or the Markdown file, with the functions that make its text from a result and the scenario's name.
struct Report<'a> {
    flag: &'static str,
    path: &'a Path,
    render_findings: fn(&Findings, &str) -> String,
    render_error: fn(&Error, &str) -> String,
}

impl Report<'_> {
    fn write(&self, text: String) -> Result<()> {
        write_over(self.path, |file| file.write_all(text.as_bytes()))
    }

    fn discard(&self) -> Result<()> {
        report::discard(self.path)
    }

    /// Whether the path is a device or a pipe, where text that has been written cannot be replaced.
    fn is_stream(&self) -> bool {
        self.path.exists() && !self.path.is_file()
    }
}

/// Whether a file cannot be an input: it is new or empty, is named as XML or Markdown, or was written by an earlier
/// check.
fn is_report(path: &Path) -> bool {
    let mut opening = Vec::new();
    path.extension().is_some_and(|extension| extension == "xml" || extension == "md")
        || !path.is_file()
        || File::open(path)
            .and_then(|file| file.take(256).read_to_end(&mut opening))
            .is_ok_and(|length| length == 0 || memchr::memmem::find(&opening, b"rackwise check").is_some())
}

/// What is checked, and against what.
struct Sides {
    head: Subject,
    base: Option<Base>,
    /// The files that were read.
    files: Vec<PathBuf>,
    /// The warnings of an import.
    warnings: Vec<Warning>,
}

impl Arguments {
    fn sides(&self, batch: &BatchRunner) -> Result<Sides> {
        let (source, against) = (&self.source, self.against.as_deref());
        let site = |path| source.site(path, self.timezone.as_deref());
        let (head_site, base_site) = (site(source.scenario.as_deref())?, site(against)?);
        if head_site.is_some() && (self.baseline.is_some() || self.save_baseline.is_some()) {
            return Err(Error::new(
                "a baseline keeps a scenario, and would miss some edits of a folder's files",
            )
            .help("give the earlier version of the folder with --against"));
        }
        let mut files = Vec::from_iter([&head_site, &base_site].into_iter().flatten().flat_map(Site::files));
        let sides = if let (Some(head), Some(base)) = (&head_site, &base_site) {
            let mut change = compare_sites(batch, base, head)?;
            let overridden = source.overridden(change.head.scenario.clone())?;
            change
                .settings
                .extend(SettingChange::between(&change.head.scenario.merged(), &overridden.merged()));
            let base = Base::Scenario { subject: change.base, settings: change.settings };
            Sides {
                head: Subject { scenario: overridden, ..change.head },
                base: Some(base),
                files,
                warnings: change.warnings,
            }
        } else {
            let is_mixed = against.is_some() && head_site.is_some() != base_site.is_some();
            let (head, mut warnings) = match head_site {
                Some(site) => {
                    site.scenario().and_then(|(it, warnings)| Ok((source.overridden(it)?, warnings)))?
                }
                None => (source.scenario()?, Vec::new()),
            };
            let base = match base_site {
                Some(site) => Some(site.scenario()?.0),
                None => against.map(|path| source.other_scenario(path)).transpose()?,
            };
            warnings.extend(is_mixed.then(|| {
                WarningCode::Approximate
                    .with("only what a scenario has is compared; to see every edit, give two folders")
            }));
            files.extend(base.iter().chain([&head]).flat_map(Scenario::files));
            let base = base.map(|base| Base::Scenario {
                settings: SettingChange::between(&batch.by_content(&base), &batch.by_content(&head)),
                subject: base.into(),
            });
            Sides { head: head.into(), base, files, warnings }
        };
        Ok(sides)
    }
}

pub(super) fn execute(arguments: &Arguments) -> Result<Answer> {
    let Arguments { source, against, baseline, save_baseline, seeds, runs, waive, junit, markdown, .. } =
        arguments;
    let name = source.scenario.as_ref().map_or("the built-in scenario".into(), |path| path.to_string_lossy());
    let prepared = source.batch().and_then(|batch| Ok((arguments.sides(&batch)?, batch)));
    let mut inputs = source.named_inputs();
    inputs.0.extend(baseline.iter().chain(against).cloned());
    inputs.0.extend(prepared.iter().flat_map(|(sides, _)| &sides.files).cloned());
    let mut reports = Vec::new();
    if let Some(path) = junit {
        reports.push(Report {
            flag: "--junit",
            path,
            render_error: junit_of_error,
            render_findings: report::check::junit,
        });
    }
    if let Some(path) = markdown {
        reports.push(Report {
            flag: "--markdown",
            path,
            render_error: markdown_of_error,
            render_findings: report::check::markdown,
        });
    }
    let mut targets = Vec::from_iter(
        reports.iter().map(|report| Target { flag: report.flag, path: report.path.to_owned() }),
    );
    targets.extend(Target::from_flag("--save-baseline", save_baseline));
    // Reports are written even after an error, so those that could overwrite an input are dropped here. A scenario that
    // cannot be read may name any file as its trace.
    reports.retain(|report| {
        let is_protected = inputs.0.iter().chain(save_baseline).any(|other| is_same_file(other, report.path));
        !is_protected && (prepared.is_ok() || is_report(report.path))
    });
    let run_check = || {
        // If this process is killed, an earlier check's files must not be left to say that all is well.
        reports.iter().try_for_each(|report| report.discard())?;
        let unfinished = Error::new("the check was begun, and has not finished");
        for report in reports.iter().filter(|report| !report.is_stream()) {
            report.write((report.render_error)(&unfinished, &name))?;
        }
        inputs.protect(&targets)?;
        let (Sides { head, base, warnings, .. }, batch) = prepared?;
        let stored = baseline.as_deref().map(Baseline::read).transpose()?;
        let request = CheckRequest {
            head,
            base: base.or(stored.map(|baseline| Base::Stored(Box::new(baseline)))),
            seeds: *seeds,
            runs: *runs,
            waivers: waive.clone(),
            saves: save_baseline.is_some(),
        };
        let (mut findings, new) = check(&batch, request)?;
        findings.warnings.splice(0..0, warnings);
        findings.warnings.extend(batch.close());
        if let Some(path) = save_baseline {
            write_over(path, |file| file.write_all(report::json(&new).as_bytes()))?;
        }
        reports.iter().try_for_each(|report| report.write((report.render_findings)(&findings, &name)))?;
        Ok((findings, new.map_or(0, |new| new.run_count())))
    };
    let (findings, saved_runs) = run_check().inspect_err(|error: &Error| {
        // A failure to write a report is dropped, so that the user sees the original error.
        for report in &reports {
            let _ = report.discard().and_then(|()| report.write((report.render_error)(error, &name)));
        }
    })?;
    console::warn(&findings.warnings);
    let footer = match save_baseline {
        Some(path) => format!(
            "Saved the baseline of {} as {}.\n",
            counted(saved_runs, "run"),
            printable(&path.display().to_string())
        ),
        None => String::new(),
    };
    let output = if source.json { report::json(&findings) } else { report::check::text(&findings) + &footer };
    Ok(Answer { passed: findings.passed, output })
}
