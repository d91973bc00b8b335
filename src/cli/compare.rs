//! `rackwise compare`.

use std::path::{Path, PathBuf};

use super::console;
use super::output::{Output, origin};
use super::source::{Overrides, at_least_one};
use crate::base::error::{Error, Result};
use crate::base::wording::quoted;
use crate::measure::Metric;
use crate::report::{self, OutputKind, page};
use crate::study::SEEDS_OF_A_COMPARISON;
use crate::study::compare::compare;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// TOML files. Default: eight NVL72 racks, or a cluster sized to suit --trace
    #[arg(value_name = "SCENARIO", value_hint = clap::ValueHint::FilePath)]
    scenarios: Vec<PathBuf>,
    /// `[policies]` tables, placement policies or research schedulers, as in pack,srtf. Each is set against the first
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    policy: Vec<String>,
    /// Run each on so many seeds, counting up from the first scenario's
    #[arg(long, value_name = "N", default_value_t = SEEDS_OF_A_COMPARISON, value_parser = at_least_one())]
    seeds: u64,
    /// Show these numbers of the summary in place of the usual ones, as in wait.p99,energy_kwh
    #[arg(long, value_name = "PATHS", value_delimiter = ',')]
    metric: Vec<String>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    output: Output,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// Wraps each item in `Some`. An empty list gives one `None`, which stands for the default.
fn or_default<T>(items: impl ExactSizeIterator<Item = T>) -> Vec<Option<T>> {
    if items.len() == 0 { vec![None] } else { items.map(Some).collect() }
}

pub(super) fn execute(
    Arguments { scenarios, policy, seeds, metric, overrides, output, json }: &Arguments,
) -> Result<String> {
    for path in metric {
        Metric::at(path)?;
    }
    // A variant is named after its file's stem, or after the whole path if two files share a stem.
    let short_name = |path: &Path| {
        let is_unique = scenarios.iter().filter(|other| other.file_stem() == path.file_stem()).count() == 1;
        match path.file_stem() {
            Some(stem) if is_unique => stem.to_string_lossy().into_owned(),
            _ => path.to_string_lossy().into_owned(),
        }
    };
    let mut variants = Vec::<(String, _)>::new();
    for path in or_default(scenarios.iter().map(PathBuf::as_path)) {
        for choice in or_default(policy.iter().map(|name| name.trim())) {
            let name = match (path.map(short_name), choice) {
                (Some(file), Some(choice)) if scenarios.len() > 1 && policy.len() > 1 => {
                    format!("{file}/{choice}")
                }
                (_, Some(choice)) if scenarios.len() < 2 => choice.to_owned(),
                (file, _) => file.unwrap_or_else(|| "built-in".to_owned()),
            };
            if variants.iter().any(|(other, _)| *other == name) {
                return Err(Error::new(format!("{} is named twice", quoted(&name))));
            }
            variants.push((name, overrides.scenario(path, choice)?));
        }
    }
    let (batch, origin) = (overrides.batch()?, origin(variants.clone()));
    let inputs = overrides.inputs(variants.iter().map(|(_, scenario)| scenario));
    let folder = output.create_folder(OutputKind::Report, &inputs)?;
    let mut comparison = compare(&batch, variants, *seeds)?;
    if let Some(path) = metric
        .iter()
        .find(|&path| comparison.variants.iter().all(|variant| !variant.metrics.contains_key(path)))
    {
        return Err(Error::new(format!("no run has a figure for {}", quoted(path)))
            .help("check the name in it; --json lists those that there are"));
    }
    comparison.warnings.extend(batch.close());
    console::warn(&comparison.warnings);
    let footer = output.write_report(folder, &origin, || page::compare::build(&comparison, metric))?;
    Ok(if *json { report::json(&comparison) } else { report::compare::text(&comparison, metric) + &footer })
}
