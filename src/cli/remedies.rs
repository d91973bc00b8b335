//! `rackwise remedies`.

use std::path::PathBuf;

use super::console;
use super::inputs::Target;
use super::output::Output;
use super::source::{ScenarioSource, at_least_one};
use crate::base::error::{Error, Result};
use crate::base::warning::WarningCode;
use crate::base::wording::printable;
use crate::import::{Adviser, Site};
use crate::report::{self, OutputKind, page, write_over};
use crate::study::SEEDS_OF_A_SEARCH;
use crate::study::remedies::{Adjustment, RemediesRequest, remedies};

#[derive(clap::Args)]
#[command(mut_arg("scenario", |it| it.help("A TOML file, or a folder of Slurm's or Kubernetes' files").value_hint(clap::ValueHint::AnyPath)))]
pub(super) struct Arguments {
    #[command(flatten)]
    source: ScenarioSource,
    #[command(flatten)]
    output: Output,
    /// The metric to improve, as in wait.by_size.64.p95. Default under Slurm and Kubernetes: queue_time.mean
    #[arg(long, value_name = "METRIC")]
    goal: Option<String>,
    /// Write the best remedy as a patch of the folder, for `patch -p1`
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    patch: Option<PathBuf>,
    /// Try each remedy on so many seeds
    #[arg(long, value_name = "N", default_value_t = SEEDS_OF_A_SEARCH, value_parser = at_least_one())]
    seeds: u64,
    /// The time zone of the dates in a folder's files, as in Europe/Berlin
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
}

pub(super) fn execute(
    Arguments { source, output, goal, patch, seeds, timezone }: &Arguments,
) -> Result<String> {
    let (batch, site) = (source.batch()?, source.site(source.scenario.as_deref(), timezone.as_deref())?);
    let site_files = Vec::from_iter(site.iter().flat_map(Site::files));
    let (adviser, scenario, import_warnings) = match site {
        Some(site) => Adviser::of_site(site)
            .and_then(|(adviser, it, warnings)| Ok((adviser, source.overridden(it)?, warnings)))?,
        None if patch.is_some() => {
            return Err(Error::new("--patch needs the files to patch")
                .help("give their folder in place of a scenario"));
        }
        None => source.scenario().map(|scenario| (Adviser::of_scenario(&scenario), scenario, Vec::new()))?,
    };
    let mut inputs = source.inputs(&scenario);
    inputs.0.extend(site_files.into_iter().chain(adviser.files()));
    inputs.protect(&Vec::from_iter(Target::from_flag("--patch", patch)))?;
    let folder = output.create_folder(OutputKind::Report, &inputs)?;
    let advise = |adjustments: &[Adjustment]| {
        let Some(mut advice) = adviser.advise(adjustments)? else { return Ok(None) };
        advice.scenario = advice.scenario.map(|scenario| source.overridden(scenario)).transpose()?;
        Ok(Some(advice))
    };
    let request =
        RemediesRequest { scenario: &scenario, seeds: *seeds, goal: goal.as_deref(), advise: &advise };
    let mut remedies = remedies(&batch, &request)?;
    remedies.warnings.splice(0..0, import_warnings);
    remedies.warnings.extend(batch.close());
    let mut footer = String::new();
    if let Some(path) = patch {
        // An earlier patch must not be left to pass for this one.
        let text = report::remedies::best(&remedies.remedies)
            .and_then(|best| best.patch.clone())
            .unwrap_or_default();
        write_over(path, |file| file.write_all(text.as_bytes()))?;
        let name = printable(&path.display().to_string());
        match text.is_empty() {
            true => remedies.warnings.push(
                WarningCode::IncompleteOutput
                    .with(format!("there is no patch to recommend, so {name} is empty")),
            ),
            false => footer = format!("\nWrote the best remedy to {name}.\n"),
        }
    }
    console::warn(&remedies.warnings);
    footer += &output.write_report(folder, &source.origin(&scenario), || page::remedies::build(&remedies))?;
    Ok(if source.json { report::json(&remedies) } else { report::remedies::text(&remedies) + &footer })
}
