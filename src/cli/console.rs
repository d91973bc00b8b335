//! Standard output has the result. Standard error has warnings, errors and the progress bar.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::base::error::{Error, Result};
use crate::base::wording::printable;
use crate::study::Simulation;

/// The progress bar appears only after this long, so that it does not flicker in a short run.
const BAR_DELAY: Duration = Duration::from_millis(300);

/// Writes to standard output. A reader that closes the pipe early, as `head` does, causes no error.
pub(super) fn print(output: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(output.as_bytes()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::new(format!("cannot write the output: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error. A failure is dropped, since there is nowhere left to report it.
pub(super) fn print_error(message: impl Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

/// Python raises the warnings of a result itself.
pub(super) fn warn(warnings: &[impl std::borrow::Borrow<str>]) {
    if super::Host::current().is_some() {
        return;
    }
    warnings.iter().for_each(|warning| print_error(format_args!("warning: {}", printable(warning.borrow()))));
}

/// Returns a function that shows how many things are done, of how many. The bar is drawn only on a terminal, and is
/// cleared when the function is dropped.
pub(super) fn progress_bar(noun: &str) -> impl Fn(u64, u64) + Send + Sync + use<> {
    let template = format!("{{wide_bar}} {{human_pos}} of {{human_len}} {noun}, {{eta}} left");
    let style = ProgressStyle::with_template(&template).expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let began = Instant::now();
    move |done, all| {
        if began.elapsed() > BAR_DELAY {
            bar.set_length(all);
            bar.set_position(done);
        }
    }
}

/// Returns a copy of a simulation that shows a progress bar of its jobs while it runs.
pub(super) fn with_bar(simulation: &Simulation) -> Simulation {
    let (bar, jobs) = (progress_bar("jobs"), simulation.setup.workload.jobs.len() as u64);
    simulation.clone().with_progress(move |done| bar(done, jobs))
}

/// Returns a function that advances a progress bar by one. Its argument is the total, and any thread may call it.
pub(super) fn counter(noun: &str) -> impl Fn(usize) + Sync + use<> {
    let (bar, done) = (progress_bar(noun), AtomicU64::new(0));
    move |all| bar(done.fetch_add(1, Ordering::Relaxed) + 1, all as u64)
}
