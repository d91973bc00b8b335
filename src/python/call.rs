//! One call from Python: its arguments, the threads that it works on, and its errors as exceptions.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use pyo3::exceptions::{PyException, PyOSError};
use pyo3::prelude::*;

use super::guest;
use crate::base::error::{Error, Result};
use crate::base::interrupt;
use crate::cli::Host;

pyo3::import_exception!(rackwise._errors, RackwiseError);

/// How often a waiting call looks for Ctrl-C.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long interrupted work may take to stop. After that it is left to stop by itself.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Call {
    host: Arc<Host>,
    /// With 0, rayon chooses.
    threads: usize,
}

/// `rackwise._call.Call`.
#[derive(FromPyObject)]
struct Fields<'py> {
    arguments: Vec<String>,
    guests: Vec<Bound<'py, PyAny>>,
    scenarios: BTreeMap<PathBuf, String>,
    environment: BTreeMap<OsString, OsString>,
    threads: usize,
}

impl<'py> FromPyObject<'_, 'py> for Call {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let Fields { arguments, guests, scenarios, environment, threads } = object.extract()?;
        let guests: Vec<_> = guests.iter().map(guest::program).collect::<PyResult<_>>()?;
        // Python runs one thread at a time, and several would only fight over its lock.
        let threads = if guests.is_empty() { threads } else { 1 };
        let (scenarios, environment) = (Vec::from_iter(scenarios), Vec::from_iter(environment));
        Ok(Self { host: Arc::new(Host { arguments, guests, scenarios, environment }), threads })
    }
}

impl Call {
    /// Does some work on new threads, while this one waits for it or for Ctrl-C. No thread outlives its call, so a
    /// process that has forked can go on calling.
    pub fn in_background<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let (is_called_off, host) = (Arc::new(AtomicBool::new(false)), self.host.clone());
        let pool = interrupt::pool(is_called_off.clone(), move || host.clone().claim_thread())
            .num_threads(self.threads);
        let pool = pool.build().map_err(|cause| PyOSError::new_err(cause.to_string()))?;
        let (sender, mut receiver) = mpsc::channel();
        let has_guests = !self.host.guests.is_empty();
        pool.spawn(move || {
            // Python then keeps its state of this thread between the calls of a policy.
            let work = || if has_guests { Python::attach(|py| py.detach(work)) } else { work() };
            let _ = sender.send(catch_unwind(AssertUnwindSafe(work)));
        });
        let mut wait = |time| {
            let receiver = &mut receiver;
            py.detach(move || receiver.recv_timeout(time).ok())
        };
        loop {
            if let Some(outcome) = wait(POLL_INTERVAL) {
                return Ok(outcome.unwrap_or_else(|panic| resume_unwind(panic))?);
            } else if let Err(interrupt) = py.check_signals() {
                is_called_off.store(true, Ordering::Relaxed);
                wait(GRACE);
                return Err(interrupt);
            }
        }
    }
}

/// The exception of a policy becomes the cause of a `RackwiseError`, with its traceback. A `KeyboardInterrupt` or a
/// `SystemExit` stays what it is.
impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        Python::attach(|py| match error.source().and_then(|source| source.downcast_ref::<Self>()) {
            Some(cause) if !cause.is_instance_of::<PyException>(py) => cause.clone_ref(py),
            cause => {
                let exception = RackwiseError::new_err(error.to_string());
                exception.set_cause(py, cause.map(|cause| cause.clone_ref(py)));
                exception
            }
        })
    }
}
