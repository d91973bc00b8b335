//! A `Policy` or a `Scheduler` of Python, as a program.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::placement::PythonPolicy;
use super::session::Session;
use crate::base::error::Result;
use crate::placement::program::{Channel, Guest};
use crate::placement::{Policy, PolicyContext, Program};
use crate::scenario::Role;

/// `rackwise._guests.Guest`.
struct PythonGuest {
    name: Arc<str>,
    object: Py<PyAny>,
}

pub(super) fn program(guest: &Bound<'_, PyAny>) -> PyResult<Program> {
    let (name, identity): (String, String) =
        (guest.getattr("name")?.extract()?, guest.getattr("identity")?.extract()?);
    let role = if guest.getattr("is_scheduler")?.is_truthy()? { Role::Scheduler } else { Role::Placement };
    // Sweeps of format 1 store a hash of these words for a policy in Python.
    let python = if cfg!(windows) { "python" } else { "python3" };
    let words = [python, "-m", "rackwise._unpickle", &format!("{:032x}", xxh3_128(identity.as_bytes()))]
        .map(str::to_owned);
    let guest = PythonGuest { name: name.as_str().into(), object: guest.clone().unbind() };
    Ok(Program::new(&name, role, words.into(), Some(Arc::new(guest))))
}

impl PythonGuest {
    fn session(&self) -> Result<Session> {
        Session::open(&self.name, &self.object)
    }
}

impl Guest for PythonGuest {
    fn placement(&self, context: &PolicyContext<'_>) -> Result<Box<dyn Policy>> {
        Ok(Box::new(PythonPolicy::start(self.session()?, context)?))
    }

    fn scheduler(&self) -> Result<Box<dyn Channel>> {
        Ok(Box::new(self.session()?))
    }

    fn files(&self) -> Vec<PathBuf> {
        Python::attach(|py| self.object.call_method0(py, "files")?.extract(py)).unwrap_or_default()
    }
}
