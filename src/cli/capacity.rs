//! `rackwise capacity`.

use std::path::PathBuf;

use clap::{Arg, ArgMatches, Command};

use super::console;
use super::source::ScenarioSource;
use crate::base::error::Result;
use crate::base::units::Time;
use crate::import::{self, Manifest};
use crate::report;
use crate::scenario::JobKey;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    source: ScenarioSource,
    /// The moment of the run, as in 90s or 3d12h
    #[arg(long, value_name = "TIME", default_value = "0")]
    at: String,
    /// The manifest of a Kubernetes Job, Workload or Pod, as the request. The flags below override its keys
    #[arg(long, short = 'f', value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    manifest: Option<PathBuf>,
    #[command(flatten)]
    request: RequestFlags,
}

/// The flags that describe the request, one for each of `request_keys`.
struct RequestFlags(Vec<RequestFlag>);

struct RequestFlag {
    key: &'static str,
    value: String,
}

/// Returns the job keys that make sense for one moment, which leaves out those about a job's course in time.
fn request_keys() -> impl Iterator<Item = JobKey> {
    JobKey::ALL
        .iter()
        .copied()
        .filter(|key| !matches!(key, JobKey::Submit | JobKey::Duration | JobKey::GrowAfter | JobKey::GrowBy))
        .filter(|key| !key.is_term())
}

impl clap::Args for RequestFlags {
    fn augment_args(command: Command) -> Command {
        command.args(request_keys().map(|key| {
            let flag = Arg::new(key.name()).long(key.name().replace('_', "-")).value_name("VALUE");
            flag.allow_negative_numbers(true).help(key.meaning()).help_heading("The request")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for RequestFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = request_keys().filter_map(|key| {
            Some(RequestFlag { key: key.name(), value: matches.get_one::<String>(key.name())?.clone() })
        });
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

pub(super) fn execute(Arguments { source, at, manifest, request }: &Arguments) -> Result<String> {
    let at = at.parse::<Time>().map_err(|error| error.under(&["at"]))?;
    let simulation = console::with_bar(&source.simulation()?);
    let Manifest { jobs, warnings } = match manifest {
        Some(path) => import::manifest(path, &simulation.setup.scenario.document()?)?,
        None => Manifest { jobs: vec![Default::default()], warnings: Vec::new() },
    };
    let requests = Vec::from_iter(jobs.iter().map(|(_, keys)| {
        let flags = request.0.iter().map(|flag| (flag.key, flag.value.as_str()));
        Vec::from_iter(keys.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain(flags))
    }));
    let mut capacity = simulation.capacity_of_workload(at.into(), &requests)?;
    capacity.warnings.extend(warnings);
    console::warn(&capacity.warnings);
    Ok(if source.json { report::json(&capacity) } else { report::capacity::text(&capacity, at) })
}
