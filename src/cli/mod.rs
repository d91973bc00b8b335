//! The command line. Each command parses its flags, calls a study and prints the result.
//!
//! clap prints the doc comments of commands and flags as `--help`, so editing one changes the program's output.

mod bundle;
mod capacity;
mod check;
mod compare;
mod console;
mod explain;
mod failover;
mod forecast;
mod host;
mod import;
mod init;
mod inputs;
mod job_flags;
mod output;
mod plan;
mod policies;
mod remedies;
mod run;
mod serve;
mod snapshot;
mod source;
mod sweep;
mod trace;
mod validate;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::OnceLock;

use clap::{CommandFactory, Parser, Subcommand};
pub(crate) use host::Host;
#[cfg(feature = "python")]
pub(crate) use source::ScenarioSource;

use crate::base::error::Result;
use crate::{report, scenario};

/// The exit status for bad input, which is also clap's for bad usage.
const BAD_INPUT: u8 = 2;
/// The exit status when a check fails, or when no value of a plan meets the checks.
const CHECKS_FAILED: u8 = 1;

/// The arguments of this process, without the name of the program.
static COMMAND_LINE: OnceLock<Vec<OsString>> = OnceLock::new();

/// The result of a command that ran to its end.
struct Answer {
    /// The text for standard output.
    output: String,
    /// Only `check` and `plan` can fail to pass.
    passed: bool,
}

/// Simulates a GPU cluster: of the GPUs installed, how many can this workload really use, and what takes the rest?
#[derive(Parser)]
#[command(
    name = "rackwise",
    version,
    after_help = "Start with `rackwise run` or `rackwise serve`, and write your own scenario with `rackwise init`."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Simulate a scenario: waits, fragmentation, and where the GPU-hours went
    Run(run::Arguments),
    /// Ask what-ifs in the browser: add racks, lose a CDU, change a policy
    Serve(serve::Arguments),
    /// Show how many GPUs one request could use at one moment, and what takes the rest
    Capacity(capacity::Arguments),
    /// Tell one job's story: what it waited for, where it landed, and what slowed it
    Explain(explain::Arguments),
    /// Show what would really restart if a place were lost at one moment
    Failover(failover::Arguments),
    /// Compare policies or scenarios on the same seeds: which is better, and is the difference real?
    Compare(compare::Arguments),
    /// Run every combination of some settings, into results.csv
    Sweep(sweep::Arguments),
    /// Find the least, or the most, that meets the scenario's checks
    Plan(plan::Arguments),
    /// Ease one thing at a time, and rank the changes by what they win back
    Remedies(remedies::Arguments),
    /// Hold a scenario or a site to its checks, and to an earlier version; the exit status is the verdict
    Check(check::Arguments),
    /// Save a Slurm or Kubernetes cluster's settings, state and history, for `import`
    Snapshot(snapshot::Arguments),
    /// Forecast when the waiting jobs of a real cluster will start, or one that is not yet submitted
    Forecast(forecast::Arguments),
    /// Print a scenario made from Slurm's or Kubernetes' own files
    Import(import::Arguments),
    /// Show what a trace holds, or convert it
    #[command(subcommand)]
    Trace(trace::Command),
    /// Copy an experiment into one folder: its scenario, files, flags, seeds and policies
    Bundle(bundle::Arguments),
    /// Check a scenario and its trace without running it
    Validate(validate::Arguments),
    /// Write a scenario to start from
    Init(init::Arguments),
    /// Print the JSON Schema of scenario files, for editors
    Schema {
        /// The schema is JSON in any case
        #[arg(long, hide = true)]
        json: bool,
    },
    /// List the placement policies and the research schedulers
    Policies(policies::Arguments),
    /// Print a script that completes commands and flags in a shell
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

/// Runs the `rackwise` program on this process's arguments, and returns its exit status.
pub fn main() -> ExitCode {
    main_with(std::env::args_os().skip(1).collect()).into()
}

/// Like `main`, for the command of the Python package, whose process has Python's own arguments first.
pub(crate) fn main_with(arguments: Vec<OsString>) -> u8 {
    let words = std::iter::once("rackwise".into()).chain(COMMAND_LINE.get_or_init(|| arguments).clone());
    let outcome = execute(Arguments::parse_from(words).command).and_then(|answer| {
        console::print(&answer.output)?;
        Ok(if answer.passed { 0 } else { CHECKS_FAILED })
    });
    outcome.unwrap_or_else(|error| {
        console::print_error(format_args!("error: {error}"));
        BAD_INPUT
    })
}

/// The arguments of the command that this thread works for.
fn command_line() -> Vec<String> {
    let own = COMMAND_LINE.get().into_iter().flatten().map(|word| word.to_string_lossy().into_owned());
    Host::current().map_or_else(|| own.collect(), |host| host.arguments.clone())
}

/// Runs the command of a call from Python, and returns its output.
#[cfg(feature = "python")]
pub(crate) fn execute_hosted() -> Result<String> {
    Ok(execute(parse_hosted::<Arguments>(Arguments::command())?.command)?.output)
}

/// Reads the arguments of a call from Python.
#[cfg(feature = "python")]
fn parse_hosted<T: clap::FromArgMatches>(command: clap::Command) -> Result<T> {
    let matches = command.no_binary_name(true).try_get_matches_from(command_line());
    matches.and_then(|matches| T::from_arg_matches(&matches)).map_err(|error| {
        let text = error.to_string();
        let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        crate::Error::new(Vec::from_iter(cause.split_whitespace()).join(" "))
    })
}

fn execute(command: Command) -> Result<Answer> {
    let output = match command {
        Command::Plan(arguments) => return plan::execute(&arguments),
        Command::Check(arguments) => return check::execute(&arguments),
        Command::Compare(arguments) => compare::execute(&arguments),
        Command::Sweep(arguments) => sweep::execute(&arguments),
        Command::Remedies(arguments) => remedies::execute(&arguments),
        Command::Bundle(arguments) => bundle::execute(&arguments),
        Command::Snapshot(arguments) => snapshot::execute(&arguments),
        Command::Forecast(arguments) => forecast::execute(&arguments),
        Command::Import(arguments) => import::execute(&arguments),
        Command::Trace(command) => trace::execute(&command),
        Command::Run(arguments) => run::execute(&arguments),
        Command::Serve(arguments) => serve::execute(&arguments),
        Command::Capacity(arguments) => capacity::execute(&arguments),
        Command::Explain(arguments) => explain::execute(&arguments),
        Command::Failover(arguments) => failover::execute(&arguments),
        Command::Validate(arguments) => validate::execute(&arguments),
        Command::Init(arguments) => init::execute(&arguments),
        Command::Schema { .. } => Ok(report::json(&scenario::schema())),
        Command::Policies(arguments) => Ok(policies::execute(&arguments)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "rackwise", &mut script);
            Ok(String::from_utf8_lossy(&script).into_owned())
        }
    };
    output.map(|output| Answer { output, passed: true })
}
