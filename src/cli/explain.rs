//! `rackwise explain`.

use super::console;
use super::source::ScenarioSource;
use crate::base::error::{Error, Result};
use crate::base::wording::{quoted, suggestion};
use crate::report;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    source: ScenarioSource,
    /// The job's id, as in jobs.csv
    #[arg(long, value_name = "ID", allow_hyphen_values = true, required_unless_present = "service")]
    job: Option<String>,
    /// A service's name, in place of a job
    #[arg(long, value_name = "NAME", conflicts_with = "job")]
    service: Option<String>,
}

pub(super) fn execute(Arguments { source, job, service }: &Arguments) -> Result<String> {
    let simulation = console::with_bar(&source.simulation()?);
    let workload = &simulation.setup.workload;
    let name = service.as_ref().or(job.as_ref()).map_or("", String::as_str);
    let is_job = service.is_none() && workload.arrivals().any(|(_, job)| workload.id(job) == name);
    // The id of a replica, such as `chat/3`, selects the replica's service.
    let is_named = |own: &str| own == name || name.rsplit_once('/').is_some_and(|(before, _)| before == own);
    match workload.services.iter().position(|service| is_named(&service.name) && !is_job) {
        Some(index) => {
            let explanation = simulation.explain_service(index)?;
            console::warn(&explanation.warnings);
            Ok(if source.json {
                report::json(&explanation)
            } else {
                report::explanation::service_text(&explanation, &workload.services[index], &simulation.setup)
            })
        }
        None if service.is_some() => {
            let known = Vec::from_iter(workload.services.iter().map(|service| service.name.as_str()));
            let help = if known.is_empty() {
                "the scenario has none".to_owned()
            } else {
                suggestion(name, "services", &known)
            };
            Err(Error::new(format!("no service is called {}", quoted(name))).help(help))
        }
        None => {
            let explanation = simulation.explain(name)?;
            console::warn(&explanation.warnings);
            Ok(if source.json { report::json(&explanation) } else { report::explanation::text(&explanation) })
        }
    }
}
