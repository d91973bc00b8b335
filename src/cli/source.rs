//! The arguments that choose and override the scenario, which most commands share.

use std::path::{Path, PathBuf};

use super::inputs::Inputs;
use super::{Host, console, output};
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::wording::quoted;
use crate::import::Site;
use crate::placement::Program;
use crate::report::page::Origin;
use crate::scenario::{Role, Scenario, split_assignment};
use crate::study::BatchRunner;
use crate::study::Simulation;
use crate::workload::trace::Trace;

#[derive(clap::Args)]
pub(crate) struct ScenarioSource {
    /// A TOML file. Default: eight NVL72 racks, or a cluster sized to suit --trace
    #[arg(value_hint = clap::ValueHint::FilePath)]
    pub scenario: Option<PathBuf>,
    /// Use a `[policies]` table of the scenario, a placement policy or a research scheduler; `rackwise policies` lists those
    #[arg(long, value_name = "NAME", overrides_with = "policy")]
    pub policy: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, clap::Args)]
pub(super) struct Overrides {
    /// Override a key, as in scheduler.backfill=none. May repeat
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Override the seed
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Read jobs from this file, such as CSV, SWF or the output of sacct, in place of the scenario's trace
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    trace: Option<String>,
    /// Make a program the placement policy NAME, as in 'mine=python3 mine.py'. May repeat
    #[arg(long, value_name = "NAME=COMMAND")]
    exec: Vec<String>,
    /// Make a program the scheduler NAME, which starts, suspends, moves and resizes jobs. May repeat
    #[arg(long, value_name = "NAME=COMMAND")]
    exec_scheduler: Vec<String>,
    /// How long such a program may take over one answer
    #[arg(long, value_name = "TIME", default_value = "60s")]
    pub exec_timeout: String,
}

impl ScenarioSource {
    /// Reads the arguments of a call from Python.
    #[cfg(feature = "python")]
    pub fn hosted() -> Result<Self> {
        super::parse_hosted(<Self as clap::Args>::augment_args(clap::Command::new("rackwise")))
    }

    pub fn scenario(&self) -> Result<Scenario> {
        self.overrides.scenario(self.scenario.as_deref(), self.policy.as_deref())
    }

    /// Loads another scenario with the same `--trace` and programs, and no other override.
    pub fn other_scenario(&self, path: &Path) -> Result<Scenario> {
        Overrides { set: Vec::new(), seed: None, ..self.overrides.clone() }.scenario(Some(path), None)
    }

    /// Applies `--set`, `--seed` and `--policy` to the scenario of a site.
    pub fn overridden(&self, scenario: Scenario) -> Result<Scenario> {
        self.overrides.overridden(scenario, self.policy.as_deref())
    }

    /// Opens a folder of an operator's files, with `--trace` as its history. Returns `None` for any other path.
    pub fn site(&self, path: Option<&Path>, timezone: Option<&str>) -> Result<Option<Site>> {
        let history = self.overrides.trace.as_deref().map(Path::new);
        path.filter(|path| path.is_dir()).map(|folder| Site::open(folder, history, timezone)).transpose()
    }

    /// Describes how a report was made. The scenario is named after its file, or else after the trace.
    pub fn origin(&self, scenario: &Scenario) -> Origin {
        let file = self
            .scenario
            .as_deref()
            .or(self.overrides.trace.as_deref().map(Path::new))
            .and_then(Path::file_name);
        let name = file.map_or("the built-in scenario".into(), |name| name.to_string_lossy());
        output::origin(vec![(name.into_owned(), scenario.clone())])
    }

    pub fn simulation(&self) -> Result<Simulation> {
        let programs = self.overrides.programs()?;
        let simulation = Simulation::build(&self.scenario()?, &Trace::read, &programs)?;
        let unused = programs.iter().filter(|program| !simulation.uses(program));
        let warnings = unused.map(Program::unused_warning).collect();
        Ok(simulation.with_warnings(warnings))
    }

    pub fn batch(&self) -> Result<BatchRunner> {
        self.overrides.batch()
    }

    /// Lists the files that the command reads, so that it does not overwrite them.
    pub(super) fn inputs(&self, scenario: &Scenario) -> Inputs {
        self.overrides.inputs([scenario])
    }

    /// Lists the inputs that the command line names, which are known even if the scenario cannot be read.
    pub(super) fn named_inputs(&self) -> Inputs {
        let Inputs(mut files) = self.overrides.inputs([]);
        files.extend(self.scenario.clone());
        Inputs(files)
    }
}

impl Overrides {
    /// Loads the scenario, and applies `--set`, `--seed`, `--policy` and `--trace` in that order.
    pub fn scenario(&self, path: Option<&Path>, policy: Option<&str>) -> Result<Scenario> {
        let is_trace = |path: &Path| {
            path.extension()
                .is_some_and(|end| ["csv", "tsv", "swf", "gz", "zst"].iter().any(|trace| end == *trace))
        };
        let mut scenario = match (path, &self.trace) {
            (Some(path), _) if is_trace(path) => {
                return Err(Error::new(format!("{} is a trace, not a scenario", path.display()))
                    .help("put --trace in front of it"));
            }
            (Some(path), _) => load(path)?,
            (None, Some(_)) => Scenario::sized_to_trace(),
            (None, None) => Scenario::built_in(),
        };
        scenario = self.overridden(scenario, policy)?;
        if let Some(path) = &self.trace {
            scenario = scenario.set_text("--trace", &["workload", "trace"], path);
        }
        Ok(scenario)
    }

    fn overridden(&self, scenario: Scenario, policy: Option<&str>) -> Result<Scenario> {
        let own = self.programs()?.into_iter().map(|program| (program.name, program.role));
        let mut scenario = apply_assignments(scenario, &self.set)?.with_own_policies(own);
        if let Some(seed) = self.seed {
            scenario = scenario.seeded(seed);
        }
        if let Some(policy) = policy {
            scenario = scenario.policy(policy);
        }
        Ok(scenario)
    }

    /// Lists the files that these scenarios, `--trace` and the programs of `--exec` read.
    pub fn inputs<'a>(&self, scenarios: impl IntoIterator<Item = &'a Scenario>) -> Inputs {
        let mut files = Vec::from_iter(scenarios.into_iter().flat_map(Scenario::files));
        files.extend(self.trace.iter().map(PathBuf::from));
        files.extend(self.programs().iter().flatten().flat_map(Program::files));
        Inputs(files)
    }

    /// The user's own placement policies and schedulers.
    pub fn programs(&self) -> Result<Vec<Program>> {
        let timeout = self.exec_timeout.parse::<Time>().map_err(|error| error.under(&["exec-timeout"]))?;
        let host = Host::current();
        let mut programs = Vec::from_iter(host.iter().flat_map(|host| host.guests.clone()));
        for (texts, role) in [(&self.exec, Role::Placement), (&self.exec_scheduler, Role::Scheduler)] {
            for text in texts {
                let mut program = Program::parse(text, role, timeout.into())?;
                if programs.iter().any(|other| other.name == program.name) {
                    return Err(Error::new(format!("two programs are called {}", quoted(&program.name))));
                }
                program.environment.extend(host.iter().flat_map(|host| host.environment.clone()));
                programs.push(program);
            }
        }
        Ok(programs)
    }

    pub fn batch(&self) -> Result<BatchRunner> {
        Ok(BatchRunner::new(self.programs()?, console::progress_bar("runs")))
    }
}

/// Reads a scenario's file, unless Python has given its text under that name.
fn load(path: &Path) -> Result<Scenario> {
    let host = Host::current();
    match host.iter().flat_map(|host| &host.scenarios).find(|(name, _)| name == path) {
        Some((_, text)) => Scenario::from_named_toml(&path.to_string_lossy(), text),
        None => Scenario::load(path),
    }
}

/// Applies each `KEY=VALUE` of `--set` to a scenario.
pub(super) fn apply_assignments(scenario: Scenario, assignments: &[String]) -> Result<Scenario> {
    assignments.iter().try_fold(scenario, |scenario, assignment| {
        let (key, value) = split_assignment(assignment).ok_or_else(|| {
            Error::new(format!("--set {} has no value", quoted(assignment)))
                .help("write it as in --set scheduler.backfill=none")
        })?;
        scenario.set(key, value)
    })
}

/// Returns the parser for `--seeds`, which refuses 0.
pub(super) fn at_least_one() -> clap::builder::RangedU64ValueParser {
    clap::value_parser!(u64).range(1..)
}
