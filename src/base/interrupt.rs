//! Interrupts. The program cleans up after one: it ends the policies' processes, and deletes files that are half written.
//! Inside Python an interrupt ends only the work of one call, and the server calls off the work on one question.

use std::cell::OnceCell;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::error::{Error, Result};

/// As much as a main thread has, since a policy in Python may recurse.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    /// Becomes true when the work of this thread is no longer wanted.
    static IS_CALLED_OFF: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

/// Fails if the work of this thread has been called off.
#[inline]
pub(crate) fn check() -> Result<()> {
    let is_called_off =
        IS_CALLED_OFF.with(|flag| flag.get().is_some_and(|flag| flag.load(Ordering::Relaxed)));
    if is_called_off { Err(Error::new("the work was interrupted")) } else { Ok(()) }
}

/// Prepares a pool of threads whose work a flag calls off. Each thread first calls `on_start`. From here on, signals that have
/// no handler yet are left to the program that rackwise runs in.
pub(crate) fn pool(
    flag: Arc<AtomicBool>,
    on_start: impl Fn() + Send + Sync + 'static,
) -> rayon::ThreadPoolBuilder {
    cleanup().is_armed = true;
    rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).start_handler(move |_| {
        IS_CALLED_OFF.with(|own| drop(own.set(flag.clone())));
        on_start();
    })
}

/// What an interrupt would otherwise leave behind.
pub(crate) struct Cleanup {
    /// The process groups of the policies that run as outside programs.
    #[cfg(unix)]
    pub process_groups: Vec<rustix::process::Pid>,
    /// Output files that are still being written.
    pub drafts: Vec<PathBuf>,
    /// Folders of the files that were dropped on the page of `serve`.
    pub folders: Vec<PathBuf>,
    /// Whether the signal handler is installed, or is not wanted.
    is_armed: bool,
}

static CLEANUP: Mutex<Cleanup> = Mutex::new(Cleanup {
    #[cfg(unix)]
    process_groups: Vec::new(),
    drafts: Vec::new(),
    folders: Vec::new(),
    is_armed: false,
});

/// Locks the list of things to clean up. An interrupt waits for as long as the guard is held.
pub(crate) fn cleanup() -> MutexGuard<'static, Cleanup> {
    CLEANUP.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Like `cleanup`, for a caller that is about to add to the list. The first call installs the signal handler.
pub(crate) fn armed_cleanup() -> io::Result<MutexGuard<'static, Cleanup>> {
    let mut cleanup = cleanup();
    if !cleanup.is_armed {
        #[cfg(unix)]
        handle_signals()?;
        cleanup.is_armed = true;
    }
    Ok(cleanup)
}

#[cfg(unix)]
fn handle_signals() -> io::Result<()> {
    use std::io::IsTerminal;

    use rustix::process::{Signal, kill_process_group};
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

    // A handler for SIGHUP would undo nohup, which leaves no output on a terminal.
    let hangup = (io::stdout().is_terminal() || io::stderr().is_terminal()).then_some(SIGHUP);
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM].into_iter().chain(hangup))?;
    std::thread::spawn(move || {
        for signal in signals.forever() {
            // The lock is kept, so that no run goes on to record its policy as having crashed.
            let cleanup = cleanup();
            for &group in &cleanup.process_groups {
                let _ = kill_process_group(group, Signal::KILL);
            }
            for draft in &cleanup.drafts {
                let _ = std::fs::remove_file(draft);
            }
            for folder in &cleanup.folders {
                let _ = std::fs::remove_dir_all(folder);
            }
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    Ok(())
}
