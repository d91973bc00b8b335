//! The user's own placement policies and schedulers: programs that exchange lines of JSON with rackwise, and objects of
//! the Python that it runs in. `docs/programs.md` has the protocol.

pub(crate) mod messages;
mod pipe;
mod process;
mod process_group;
mod session;
mod sources;
pub(crate) mod view;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use pipe::Pipe;
use serde_json::Value;
use session::Session;

use super::{Factory, Policy, PolicyContext};
use crate::base::error::{Error, Result};
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::quoted;
use crate::scenario::{Role, SchedulerKind};

/// The version of the protocol.
const PROTOCOL: u64 = 1;

/// A policy of the user's own. Programs come only from the command line or from Python, so that no scenario can run one.
#[derive(Clone)]
pub(crate) struct Program {
    pub name: String,
    pub role: Role,
    /// The command, split into the executable and its arguments. A sweep tells programs apart by these words, so a guest
    /// has some too.
    pub words: Vec<String>,
    /// How long the program may take over one answer.
    timeout: Duration,
    /// Variables to add to the program's environment.
    pub environment: Vec<(OsString, OsString)>,
    guest: Option<Arc<dyn Guest>>,
    /// The files that the program's scripts seem to import. Clones share the set.
    imported: Arc<OnceLock<BTreeSet<PathBuf>>>,
    /// The files that the program's answers have named. Clones share the set.
    reported: Arc<Mutex<BTreeSet<PathBuf>>>,
}

/// A policy that lives in this process. Each run gets a copy of its own.
pub(crate) trait Guest: Send + Sync {
    fn placement(&self, context: &PolicyContext<'_>) -> Result<Box<dyn Policy>>;

    fn scheduler(&self) -> Result<Box<dyn Channel>>;

    /// The files of the user's own that the policy has loaded while it ran.
    fn files(&self) -> Vec<PathBuf>;
}

/// The way to one run's copy of a scheduler.
pub(crate) trait Channel: Send + Sync {
    fn exchange(&mut self, question: Value) -> Result<Value>;

    /// Adds to the error about a scheduler's last answer where that answer came from.
    fn blame(&mut self, error: Error) -> Error;

    /// Sends the last message, which has no answer.
    fn finish(&mut self, message: Value) -> Result<()>;

    /// A way to a copy of the scheduler as it is now, if one can be made.
    fn fork(&self) -> Option<Box<dyn Channel>>;
}

impl Program {
    /// Parses `NAME=COMMAND`. The command is split as a shell would split it, but no shell runs it.
    ///
    /// The name may be that of a built-in policy, so that a new built-in policy breaks nobody's commands.
    pub fn parse(text: &str, role: Role, timeout: Duration) -> Result<Self> {
        let parts =
            text.split_once('=').and_then(|(name, command)| Some((name.trim(), shlex::split(command)?)));
        match parts {
            Some((name, words)) if !(name.is_empty() || words.is_empty()) => {
                Ok(Self { timeout, ..Self::new(name, role, words, None) })
            }
            _ => Err(Error::new(format!("{} {} is not a name and a command", flag(role), quoted(text)))
                .help(format!("write it as in {} 'mine=python3 mine.py'", flag(role)))),
        }
    }

    pub fn new(name: &str, role: Role, words: Vec<String>, guest: Option<Arc<dyn Guest>>) -> Self {
        Self {
            name: name.to_owned(),
            role,
            words,
            timeout: Duration::ZERO,
            environment: Vec::new(),
            guest,
            imported: Arc::default(),
            reported: Arc::default(),
        }
    }

    /// The flag that gives such a program.
    pub fn flag(&self) -> &'static str {
        flag(self.role)
    }

    pub fn is(&self, name: &str, role: Role) -> bool {
        self.name == name && self.role == role
    }

    /// Warns that the program was given, and that no run chose it.
    pub fn unused_warning(&self) -> Warning {
        WarningCode::NoEffect
            .with(format!("no run used the program {}; choose it with --policy", quoted(&self.name)))
    }

    /// Warns if the program has the name of a built-in policy, since a scenario may mean that policy.
    pub fn shadowing_warning(&self) -> Option<Warning> {
        let placements = super::BUILT_IN.iter().map(|policy| policy.name);
        let mut names = placements.chain(SchedulerKind::RESEARCH.map(|(_, name, _)| name));
        names.any(|name| name == self.name).then(|| {
            WarningCode::SuspiciousInput.with(format!(
                "{} is your program here, and not the built-in policy of that name",
                quoted(&self.name)
            ))
        })
    }

    /// Builds the program as a placement policy.
    pub fn factory(&self) -> Factory {
        let program = self.clone();
        Arc::new(move |context| match &program.guest {
            Some(guest) => guest.placement(context),
            None => Ok(Box::new(Session::start(&program, context)?)),
        })
    }

    /// Starts the program as a scheduler.
    pub fn channel(&self) -> Result<Box<dyn Channel>> {
        match &self.guest {
            Some(guest) => guest.scheduler(),
            None => Ok(Box::new(Mutex::new(Pipe::start(self)?))),
        }
    }
}

fn flag(role: Role) -> &'static str {
    if role == Role::Scheduler { "--exec-scheduler" } else { "--exec" }
}
