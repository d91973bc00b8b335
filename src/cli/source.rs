//! The arguments of every command that reads a scenario.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::scenario::Scenario;
use crate::study::Simulation;
use crate::wording::quoted;

#[derive(clap::Args)]
pub(super) struct Source {
    /// A TOML file. Default: eight NVL72 racks, or a cluster sized to suit --trace
    #[arg(value_hint = clap::ValueHint::FilePath)]
    scenario: Option<PathBuf>,
    /// Override a key, as in scheduler.backfill=none. May repeat
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Override the seed
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Use a `[policies]` table of the scenario, or a placement policy; `rackwise policies` lists those
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// Read jobs from this CSV or SWF file, plain or gzipped, in place of the scenario's trace
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    trace: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

impl Source {
    pub fn simulation(&self) -> Result<Simulation> {
        let mut scenario = match (&self.scenario, &self.trace) {
            (Some(path), _)
                if path
                    .extension()
                    .is_some_and(|end| ["csv", "tsv", "swf", "gz"].iter().any(|trace| end == *trace)) =>
            {
                return Err(Error::new(format!("{} is a trace, not a scenario", path.display()))
                    .help("put --trace in front of it"));
            }
            (Some(path), _) => Scenario::load(path)?,
            (None, Some(_)) => Scenario::sized_to_trace(),
            (None, None) => Scenario::built_in(),
        };
        for assignment in &self.set {
            let (key, value) = split_assignment(assignment).ok_or_else(|| {
                Error::new(format!("--set {} has no value", quoted(assignment)))
                    .help("write it as in --set scheduler.backfill=none")
            })?;
            scenario = scenario.set(key, value)?;
        }
        let flags: [(_, &[_], _); 2] = [
            ("--seed", &["seed"], &self.seed.map(|seed| seed.to_string())),
            ("--trace", &["workload", "trace"], &self.trace),
        ];
        for (flag, key, text) in flags {
            if let Some(text) = text {
                scenario = scenario.set_text(flag, key, text);
            }
        }
        Simulation::new(&self.policy.iter().fold(scenario, |scenario, name| scenario.policy(name)))
    }
}

/// At the first `=` that is not inside a quoted name.
fn split_assignment(assignment: &str) -> Option<(&str, &str)> {
    let mut is_quoted = false;
    assignment.split_once(|character| {
        is_quoted ^= character == '"';
        character == '=' && !is_quoted
    })
}
