//! A run that Python steps. It is played on the caller's thread, so a debugger and Ctrl-C work inside a policy.

use pyo3::prelude::*;
use pythonize::pythonize;
use serde_json::json;

use super::call::Call;
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::cli::ScenarioSource;
use crate::placement::program::messages;
use crate::report;
use crate::scheduler::Mirror;
use crate::study::{self, Recording, Simulation};

/// How many instants are played between two looks for Ctrl-C, at which Python's other threads get their turn too.
const INSTANTS_PER_LOOK: u32 = 64;

/// The summary as JSON, and each CSV file with its stem.
type Results = (String, Vec<(&'static str, Vec<u8>)>);

fn results(mut recording: Recording) -> Results {
    report::warn_of_truncation(&mut recording);
    (report::json(recording.summary()), report::tables_in_memory(&recording))
}

/// Plays a whole run, without Python's lock.
#[pyfunction]
pub(super) fn record(py: Python<'_>, call: Call) -> PyResult<Results> {
    call.in_background(py, || ScenarioSource::hosted()?.simulation()?.record().map(results))
}

/// Lets Python raise `KeyboardInterrupt`, every so many instants.
pub(super) fn look_for_signals(py: Python<'_>, instants: u32) -> PyResult<()> {
    if instants % INSTANTS_PER_LOOK != INSTANTS_PER_LOOK - 1 {
        return Ok(());
    }
    py.detach(|| ());
    py.check_signals()
}

/// A placement policy need not be `Send`, so a run stays on its thread.
#[pyclass(unsendable, module = "rackwise._native")]
pub(super) struct Run {
    call: Call,
    simulation: Simulation,
    /// `None` once it has been finished.
    run: Option<study::Run>,
}

impl Run {
    fn run(&mut self) -> Result<&mut study::Run> {
        self.run
            .as_mut()
            .ok_or_else(|| Error::new("the simulation has been finished").help("fork it first, to go on"))
    }

    /// An interrupt comes between two instants, so the run can go on after it.
    fn play_until(&mut self, py: Python<'_>, last: Time) -> PyResult<()> {
        let (run, mut instants) = (self.run()?, 0_u32);
        while run.play(|driver| driver.step(last))? {
            instants = instants.wrapping_add(1);
            look_for_signals(py, instants)?;
        }
        Ok(())
    }
}

#[pymethods]
impl Run {
    #[new]
    fn new(py: Python<'_>, call: Call) -> PyResult<Self> {
        let simulation = call.in_background(py, || ScenarioSource::hosted()?.simulation())?;
        Ok(Self { run: Some(simulation.start()?), call, simulation })
    }

    fn now(&mut self) -> PyResult<f64> {
        Ok(Time::from_duration(self.run()?.now())?.seconds())
    }

    fn step(&mut self) -> PyResult<bool> {
        Ok(self.run()?.step()?)
    }

    fn run_until(&mut self, py: Python<'_>, moment: &str) -> PyResult<()> {
        let time = self.simulation.setup.start_date.read(moment)?;
        self.play_until(py, time)?;
        Ok(self.run()?.run_until(time.into())?)
    }

    fn submit(&mut self, id: &str, keys: Vec<(String, String)>) -> PyResult<()> {
        Ok(self
            .run()?
            .submit(id, &Vec::from_iter(keys.iter().map(|(key, value)| (key.as_str(), value.as_str()))))?)
    }

    fn cancel(&mut self, id: &str) -> PyResult<()> {
        Ok(self.run()?.cancel(id)?)
    }

    /// The copy, and whether its policies are exact copies.
    fn fork(&mut self) -> PyResult<(Self, bool)> {
        let fork = self.run()?.fork()?;
        let copy = Self { call: self.call.clone(), simulation: self.simulation.clone(), run: Some(fork.run) };
        Ok((copy, !(fork.has_new_policy || fork.has_new_scheduler)))
    }

    /// The messages that would tell a new scheduler, which is an oracle, of the cluster as it is now.
    fn cluster<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (setup, run) = (self.simulation.setup.clone(), self.run()?);
        let (mut mirror, cluster) = (Mirror::new(&setup.cluster), run.cluster());
        mirror.shows_durations = true;
        cluster
            .running()
            .map(|held| held.job())
            .chain(cluster.waiting())
            .for_each(|job| mirror.note_change(job));
        let start = messages::start(&setup.cluster, setup.seed, json!(setup.options));
        Ok(pythonize(py, &[start, mirror.changes(cluster, Some(run.engine().physics()), true)])?)
    }

    fn summary(&mut self, py: Python<'_>) -> PyResult<String> {
        let measurements = self.run()?.so_far()?;
        self.call.in_background(py, || Ok(report::json(&measurements.summarise()?.0)))
    }

    fn finish(&mut self, py: Python<'_>) -> PyResult<Results> {
        self.play_until(py, Time::NEVER)?;
        let measurements = self.run.take().expect("it has just been played").close()?;
        self.call.in_background(py, || measurements.record().map(results))
    }
}
