//! The command line. Each command parses its flags, calls a study and prints the result.

mod capacity;
mod console;
mod explain;
mod failover;
mod init;
mod policies;
mod run;
mod source;
mod validate;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::error::Result;
use crate::{report, scenario};

/// The exit status for bad input, which is also clap's for bad usage.
const BAD_INPUT: u8 = 2;

/// Simulates a GPU cluster: of the GPUs installed, how many can this workload really use, and what takes the rest?
#[derive(Parser)]
#[command(
    name = "rackwise",
    version,
    after_help = "Start with `rackwise run`, and write your own scenario with `rackwise init`."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Simulate a scenario: waits, fragmentation, and where the GPU-hours went
    Run(run::Arguments),
    /// Show how many GPUs one request could use at one moment, and what takes the rest
    Capacity(capacity::Arguments),
    /// Tell one job's story: what it waited for, where it landed, and what slowed it
    Explain(explain::Arguments),
    /// Show what would really restart if a place were lost at one moment
    Failover(failover::Arguments),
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
    /// List the placement policies
    Policies(policies::Arguments),
    /// Print a script that completes commands and flags in a shell
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

/// The whole of the `rackwise` program.
pub fn main() -> ExitCode {
    match execute(Arguments::parse().command).and_then(|output| console::print(&output)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::tell(format_args!("error: {error}"));
            ExitCode::from(BAD_INPUT)
        }
    }
}

/// Returns what goes to standard output.
fn execute(command: Command) -> Result<String> {
    match command {
        Command::Run(arguments) => run::execute(&arguments),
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
    }
}
