//! One run's copy of a policy in Python. It is told what a program would be, as objects in place of JSON.

use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use pythonize::{depythonize, pythonize};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::wording::quoted;
use crate::placement::program::Channel;

/// `rackwise._session.Session`.
pub(super) struct Session {
    name: Arc<str>,
    pub object: Py<PyAny>,
}

impl Session {
    pub fn open(name: &Arc<str>, guest: &Py<PyAny>) -> Result<Self> {
        let object =
            Python::attach(|py| guest.call_method0(py, "session").map_err(|cause| raised(py, name, cause)))?;
        Ok(Self { name: name.clone(), object })
    }

    /// A session with a copy of the policy as it is now, if that can be copied.
    pub fn copy(&self) -> Option<Self> {
        Some(Self {
            name: self.name.clone(),
            object: Python::attach(|py| self.object.call_method0(py, "fork")).ok()?,
        })
    }

    /// Calls into Python, and turns an exception into an error that keeps it.
    pub fn call<T>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> Result<T> {
        Python::attach(|py| call(self.object.bind(py)).map_err(|cause| raised(py, &self.name, cause)))
    }

    pub fn ask<T: DeserializeOwned>(&self, question: &Value) -> Result<T> {
        self.call(|session| {
            let py = session.py();
            Ok(depythonize(&session.call_method1(intern!(py, "answer"), (pythonize(py, question)?,))?)?)
        })
    }

    /// An error that says `what` the policy did.
    pub fn fault(&self, what: &str) -> Error {
        Error::new(format!("the policy {} {what}", quoted(&self.name)))
    }
}

fn raised(py: Python<'_>, name: &str, cause: PyErr) -> Error {
    located(py, Error::new(format!("the policy {} raised {cause}", quoted(name))), cause)
}

/// Gives an error its cause, and the line of the user's code that the cause came from.
fn located(py: Python<'_>, error: Error, cause: PyErr) -> Error {
    let line = py
        .import("rackwise._errors")
        .and_then(|errors| errors.call_method1("line_of", (cause.traceback(py),)));
    match line.and_then(|line| line.extract::<String>()) {
        Ok(line) => error.at(line).caused_by(cause),
        Err(_) => error.caused_by(cause),
    }
}

impl Channel for Session {
    fn exchange(&mut self, question: Value) -> Result<Value> {
        self.ask(&question)
    }

    /// The error is raised where the scheduler has just yielded, which gives it a traceback.
    fn blame(&mut self, error: Error) -> Error {
        Python::attach(|py| match self.object.call_method1(py, "refuse", (error.message(),)) {
            Err(cause) if std::error::Error::source(&error).is_none() => located(py, error, cause),
            _ => error,
        })
    }

    fn finish(&mut self, message: Value) -> Result<()> {
        self.ask(&message)
    }

    fn fork(&self) -> Option<Box<dyn Channel>> {
        Some(Box::new(self.copy()?))
    }
}
