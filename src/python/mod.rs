//! `rackwise._native`, the extension module of the Python package. `analysis/rackwise/_native.pyi` describes it.

mod call;
mod environment;
mod guest;
mod placement;
mod run;
mod session;

use std::ffi::OsString;

use call::Call;
use pyo3::prelude::*;

use crate::cli;

/// Runs the `rackwise` program, and returns its exit status.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| cli::main_with(arguments))
}

/// Runs a command, and returns its output.
#[pyfunction]
fn execute(py: Python<'_>, call: Call) -> PyResult<String> {
    call.in_background(py, cli::execute_hosted)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(execute, module)?)?;
    module.add_function(wrap_pyfunction!(run::record, module)?)?;
    module.add_class::<run::Run>()?;
    module.add_class::<environment::Environment>()
}
