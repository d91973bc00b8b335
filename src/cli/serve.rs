//! `rackwise serve`.

use std::path::PathBuf;

use super::console;
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::serve::{Options, Server};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A TOML file, or a folder of scenarios or of Slurm's or Kubernetes' files. Default: the examples
    #[arg(value_name = "SCENARIO|FOLDER", value_hint = clap::ValueHint::AnyPath)]
    path: Option<PathBuf>,
    /// The port on 127.0.0.1; 0 takes any that is free
    #[arg(long, value_name = "N", default_value_t = 0)]
    port: u16,
    /// Only print the address, and start no browser
    #[arg(long)]
    no_open: bool,
    /// Stop the work on a question if none of its runs ends for so long
    #[arg(long, value_name = "TIME", default_value = "60s")]
    timeout: String,
    /// The time zone of the dates in an operator's files, as in Europe/Berlin
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
}

pub(super) fn execute(Arguments { path, port, no_open, timeout, timezone }: &Arguments) -> Result<String> {
    let timeout = match timeout.parse::<Time>() {
        Ok(Time::ZERO) => Err(Error::new("this must be above 0")),
        other => other,
    };
    let timeout = timeout.map_err(|error| error.under(&["timeout"]))?;
    let server =
        Server::bind(Options { path: path.clone(), port: *port, timeout, timezone: timezone.clone() })?;
    console::print(&format!("{}\n", server.address()))?;
    console::print_error("The page is at that address, for this machine only. Press Ctrl-C to stop.");
    if !no_open && let Err(cause) = server.page_that_redirects().and_then(open::that_detached) {
        console::warn(&[format!("no browser could be started, so open the address yourself: {cause}")]);
    }
    server.run().map(|()| String::new())
}
