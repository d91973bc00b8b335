//! Standard output has the result. Standard error has warnings, errors and the progress bar.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::error::{Error, Result};
use crate::study::Simulation;
use crate::wording::printable;

/// A run that is over sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(300);

/// A reader that has stopped reading, as `head` does, is no error.
pub(super) fn print(output: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(output.as_bytes()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::new(format!("cannot write the output: {cause}")))
        }
        _ => Ok(()),
    }
}

/// If standard error is closed, there is nowhere left to say so.
pub(super) fn tell(message: impl Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

pub(super) fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| tell(format_args!("warning: {}", printable(warning))));
}

/// The bar is drawn only on a terminal, and goes with the last copy of the simulation.
pub(super) fn with_bar(simulation: &Simulation) -> Simulation {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} jobs, {eta} left")
        .expect("the template is valid");
    let jobs = simulation.setup.workload.jobs.len() as u64;
    let bar = ProgressBar::new(jobs).with_style(style).with_finish(ProgressFinish::AndClear);
    let began = Instant::now();
    simulation.clone().with_progress(move |done| {
        if began.elapsed() > PATIENCE {
            bar.set_position(done);
        }
    })
}
