//! What Python adds to a command that it runs in its own process.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use crate::placement::Program;

thread_local! {
    static HOST: OnceCell<Arc<Host>> = const { OnceCell::new() };
}

/// One call from Python. It has threads of its own, each of which knows it.
pub(crate) struct Host {
    /// The command line, without the program's name.
    pub arguments: Vec<String>,
    /// The policies that are Python objects.
    pub guests: Vec<Program>,
    /// The TOML text of each scenario that is no file, by the name that the arguments give it.
    pub scenarios: Vec<(PathBuf, String)>,
    /// Variables for the programs of `--exec`.
    pub environment: Vec<(OsString, OsString)>,
}

impl Host {
    /// The call that this thread works for, if any.
    pub(super) fn current() -> Option<Arc<Self>> {
        HOST.with(|host| host.get().cloned())
    }

    #[cfg(feature = "python")]
    pub fn claim_thread(self: Arc<Self>) {
        HOST.with(|host| drop(host.set(self)));
    }
}
