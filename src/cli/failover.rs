//! `rackwise failover`.

use super::console;
use super::output::Output;
use super::source::ScenarioSource;
use crate::base::error::Result;
use crate::base::units::Time;
use crate::report::{self, OutputKind, page};
use crate::study::failover::{FailoverRequest, Moment};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    source: ScenarioSource,
    #[command(flatten)]
    output: Output,
    /// The moment of the run, as in 3d12h or a date; or "peak" or "worst", to have it found
    #[arg(long, value_name = "TIME", default_value = "0")]
    at: String,
    /// Lose these nodes, domains or stores, all at once
    #[arg(long, value_name = "PLACE", conflicts_with_all = ["each", "depth"])]
    lose: Option<String>,
    /// Lose each domain of this table in turn, or each "node". Default: as in `[failover]`
    #[arg(long, value_name = "TABLE", value_delimiter = ',')]
    each: Vec<String>,
    /// Lose so many domains at once, or so many units of a domain that has them
    #[arg(long, value_name = "K", default_value_t = 1)]
    depth: u64,
    /// These nodes take no job in
    #[arg(long, value_name = "PLACE")]
    without: Option<String>,
    /// Count only jobs of at least this priority
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    min_priority: Option<i32>,
    /// Let those evict the jobs below it
    #[arg(long)]
    preempt: bool,
    /// The most steps that a search may take; default 20000
    #[arg(long, value_name = "STEPS")]
    effort: Option<u64>,
    /// Simulate each case for so long, under the scenario's scheduler. Default: the worst 24, for an hour or as restarts need
    #[arg(long, value_name = "TIME")]
    hold: Option<String>,
}

pub(super) fn execute(arguments: &Arguments) -> Result<String> {
    let Arguments { source, output, at, lose, each, without, hold, .. } = arguments;
    let Arguments { depth, min_priority, preempt, effort, .. } = *arguments;
    let hold = hold.as_deref().map(str::parse::<Time>).transpose().map_err(|error| error.under(&["hold"]))?;
    let at = match at.trim() {
        "peak" => Moment::Peak,
        "worst" => Moment::Worst,
        time => Moment::At(
            source.scenario()?.start_date()?.read(time).map_err(|error| error.under(&["at"]))?.into(),
        ),
    };
    let request = FailoverRequest {
        at,
        lose: lose.as_deref(),
        each: each.clone(),
        depth,
        without: without.as_deref(),
        min_priority,
        preempt,
        effort,
        hold: hold.map(Into::into),
    };
    let simulation = source.simulation()?;
    let folder = output.create_folder(OutputKind::Report, &source.inputs(&simulation.setup.scenario))?;
    let failover = simulation.failover_with_progress(&request, console::counter("cases"))?;
    console::warn(&failover.warnings);
    let origin = source.origin(&simulation.setup.scenario);
    let footer =
        output.write_report(folder, &origin, || page::failover::build(&failover, simulation.setup.seed))?;
    Ok(if source.json { report::json(&failover) } else { report::failover::text(&failover) + &footer })
}
