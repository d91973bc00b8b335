//! `rackwise plan`.

use super::output::Output;
use super::source::{ScenarioSource, at_least_one};
use super::{Answer, console};
use crate::base::error::Result;
use crate::report::{self, OutputKind, page};
use crate::study::SEEDS_OF_A_SEARCH;
use crate::study::orders::plan_orders;
use crate::study::plan::plan;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    source: ScenarioSource,
    #[command(flatten)]
    output: Output,
    /// The key and its range, as in nodes.gb.count=72..288:18 or power.pdu.limit=200kW..260kW:5kW. Default: choose among the `[offers]`
    #[arg(long, value_name = "KEY=LO..HI[:STEP]")]
    vary: Option<String>,
    /// Find the highest value that meets the checks, and not the lowest
    #[arg(long, requires = "vary")]
    most: bool,
    /// Judge each value by its mean over so many seeds
    #[arg(long, value_name = "N", default_value_t = SEEDS_OF_A_SEARCH, value_parser = at_least_one())]
    seeds: u64,
}

pub(super) fn execute(Arguments { source, output, vary, most, seeds }: &Arguments) -> Result<Answer> {
    let (batch, scenario) = (source.batch()?, source.scenario()?);
    let folder = output.create_folder(OutputKind::Report, &source.inputs(&scenario))?;
    let Some(vary) = vary else {
        let mut plan = plan_orders(&batch, &scenario, *seeds)?;
        plan.warnings.extend(batch.close());
        console::warn(&plan.warnings);
        let footer = output.write_report(folder, &source.origin(&scenario), || page::orders::build(&plan))?;
        let output = if source.json { report::json(&plan) } else { report::orders::text(&plan) + &footer };
        return Ok(Answer { passed: plan.met, output });
    };
    let mut plan = plan(&batch, &scenario, vary, *most, *seeds)?;
    plan.warnings.extend(batch.close());
    console::warn(&plan.warnings);
    let footer = output.write_report(folder, &source.origin(&scenario), || page::plan::build(&plan))?;
    Ok(Answer {
        passed: plan.value.is_some(),
        output: if source.json { report::json(&plan) } else { report::plan::text(&plan) + &footer },
    })
}
