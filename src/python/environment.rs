//! The core of `rackwise.gym`: a run that stops wherever a waiting job fits, and starts the job that an agent chooses.

use std::any::Any;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use super::call::Call;
use super::run::look_for_signals;
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::cli::ScenarioSource;
use crate::measure::Detail;
use crate::report;
use crate::scenario::{Role, Scenario};
use crate::scheduler::{Agent, ClusterView};
use crate::sim::Engine;
use crate::study::{BatchRunner, Run};
use crate::workload::JobId;

/// How many numbers an observation has for each job, and for the cluster.
const JOB_FEATURES: usize = 5;
const CLUSTER_FEATURES: usize = 3;
/// The name under which the agent is the scenario's scheduler.
const AGENT: &str = "rackwise.gym";

/// What an agent is paid for. Over an episode, each adds up to a sum over the jobs or the hours.
#[derive(Clone, Copy)]
enum Reward {
    Completion,
    Wait,
    Slowdown,
    Utilization,
}

impl Reward {
    const NAMES: [(&str, Self); 4] = [
        ("completion", Self::Completion),
        ("wait", Self::Wait),
        ("slowdown", Self::Slowdown),
        ("utilization", Self::Utilization),
    ];

    /// The reward for each second in which things stay as they are.
    fn rate(self, engine: &Engine) -> f64 {
        let state = engine.state();
        match self {
            Self::Completion => -((engine.arrived() - engine.done()) as f64) / 3600.0,
            Self::Wait => -(state.waiting.len() as f64) / 3600.0,
            Self::Slowdown => {
                let waiting = state.waiting.iter().map(|(_, job)| job).filter(|&job| !state.is_at_work(job));
                let jobs = waiting.chain(state.running_jobs().map(|(_, running)| running.job));
                -jobs.map(|job| 1.0 / state.model.workload.job(job).duration.seconds().max(10.0)).sum::<f64>()
            }
            Self::Utilization => {
                let held = state.running_jobs().map(|(_, running)| running.allocation.charge.number());
                held.sum::<f64>() / state.installed.number().max(1.0) / 3600.0
            }
        }
    }
}

/// The observation as 32-bit floats, and a byte for each action that says whether it is allowed.
type Sight<'py> = (Bound<'py, PyByteArray>, Bound<'py, PyByteArray>);

#[pyclass(unsendable, module = "rackwise._native")]
pub(super) struct Environment {
    call: Call,
    scenario: Scenario,
    /// Reads the scenario's trace once for all episodes.
    batch: Arc<BatchRunner>,
    reward: Reward,
    is_oracle: bool,
    /// How many waiting jobs an agent sees.
    window: usize,
    run: Option<Run>,
    /// The first waiting jobs, each with whether it fits.
    offered: Vec<(JobId, bool)>,
}

#[pymethods]
impl Environment {
    #[new]
    fn new(py: Python<'_>, call: Call, window: usize, reward: &str, is_oracle: bool) -> PyResult<Self> {
        let Some(&(_, reward)) = Reward::NAMES.iter().find(|(name, _)| *name == reward) else {
            return Err(PyValueError::new_err(format!(
                "reward must be one of {:?}",
                Reward::NAMES.map(|(name, _)| name)
            )));
        };
        if !(1..=10_000).contains(&window) {
            return Err(PyValueError::new_err("window must be from 1 to 10,000"));
        }
        let (scenario, batch) = call.in_background(py, || {
            let source = ScenarioSource::hosted()?;
            if source.scenario()?.document()?.scheduler.kind.is_some_and(|kind| kind.is_research()) {
                return Err(Error::new("the agent is the scheduler, so no other can be chosen")
                    .help("policy takes a placement policy"));
            }
            let batch = source.batch()?;
            let own = batch.programs.iter().map(|program| (program.name.clone(), program.role));
            let scenario =
                source.scenario()?.with_own_policies(own.chain([(AGENT.to_owned(), Role::Scheduler)]));
            Ok((scenario.set_text("the agent as", &["scheduler", "kind"], AGENT), Arc::new(batch)))
        })?;
        Ok(Self { call, scenario, batch, reward, is_oracle, window, run: None, offered: Vec::new() })
    }

    /// The length of an observation.
    fn features(&self) -> usize {
        self.window * JOB_FEATURES + CLUSTER_FEATURES
    }

    fn reset<'py>(&mut self, py: Python<'py>, seed: u64) -> PyResult<Sight<'py>> {
        let (batch, scenario) = (self.batch.clone(), self.scenario.seeded(seed));
        let simulation = self.call.in_background(py, move || batch.simulation(&scenario))?;
        let simulation = simulation.with_scheduler(Agent::default);
        self.run = Some(simulation.begin(Detail::None)?);
        self.advance(py)?;
        self.sight(py)
    }

    /// Also returns the reward, and whether the episode is terminated and whether it is truncated.
    fn step<'py>(&mut self, py: Python<'py>, action: usize) -> PyResult<(Sight<'py>, f64, bool, bool)> {
        if action > self.window {
            return Err(PyValueError::new_err(format!(
                "an action is from 0 to {}, not {action}",
                self.window
            )));
        }
        let chosen = match self.offered.get(action) {
            Some((_, true)) => &self.offered[action..=action],
            _ if self.may_wait()? => &[],
            _ => &self.offered[..],
        };
        let run = self.run.as_mut().ok_or_else(not_reset)?;
        let waiting = run.engine().state().waiting.len();
        if !chosen.is_empty() {
            run.play(|driver| {
                let fitting = chosen.iter().filter(|&&(_, fits)| fits).map(|&(job, _)| job);
                agent(&mut *driver.scheduler)?.chosen.extend(fitting);
                driver.schedule_again()
            })?;
        }
        let has_started = run.engine().state().waiting.len() < waiting;
        let (reward, is_over) = if has_started && self.offer()? { (0.0, false) } else { self.advance(py)? };
        let is_cut_short = is_over && self.run()?.engine().jobs_left() > 0;
        Ok((self.sight(py)?, reward, is_over && !is_cut_short, is_cut_short))
    }

    fn summary(&mut self, py: Python<'_>) -> PyResult<String> {
        let measurements = self.run.as_mut().ok_or_else(not_reset)?.so_far()?.without_replays();
        self.call.in_background(py, || Ok(report::json(&measurements.summarise()?.0)))
    }
}

fn not_reset() -> Error {
    Error::new("the environment has not been reset")
}

fn agent(scheduler: &mut dyn Any) -> Result<&mut Agent> {
    scheduler.downcast_mut().ok_or_else(not_reset)
}

/// Maps 0 to 0, `half` to one half, and infinity to 1.
fn squashed(amount: f64, half: f64) -> f64 {
    amount / (amount + half)
}

impl Environment {
    fn run(&self) -> Result<&Run> {
        self.run.as_ref().ok_or_else(not_reset)
    }

    /// Waiting on an empty cluster could leave jobs waiting for ever.
    fn may_wait(&self) -> Result<bool> {
        let is_any_running = self.run()?.engine().state().running_jobs().next().is_some();
        Ok(is_any_running || !self.offered.iter().any(|&(_, fits)| fits))
    }

    /// Finds the jobs that the agent may choose among, and returns whether any fits.
    fn offer(&mut self) -> Result<bool> {
        self.offered.clear();
        self.run.as_mut().ok_or_else(not_reset)?.play(|driver| {
            self.offered.extend(agent(&mut *driver.scheduler)?.waiting().take(self.window));
            Ok(())
        })?;
        Ok(self.offered.iter().any(|&(_, fits)| fits))
    }

    /// Plays on until a job fits. Returns the reward for that time, and whether the run is over.
    fn advance(&mut self, py: Python<'_>) -> PyResult<(f64, bool)> {
        let (mut reward, mut instants) = (0.0, 0_u32);
        loop {
            let run = self.run.as_mut().ok_or_else(not_reset)?;
            let (before, rate) = (run.now(), self.reward.rate(run.engine()));
            let is_over = !run.step()? || run.is_at_until();
            reward += rate * (run.now() - before).as_secs_f64();
            if is_over {
                self.offered.clear();
                return Ok((reward, true));
            } else if self.offer()? {
                return Ok((reward, false));
            }
            instants = instants.wrapping_add(1);
            look_for_signals(py, instants)?;
        }
    }

    fn sight<'py>(&self, py: Python<'py>) -> PyResult<Sight<'py>> {
        let (cluster @ ClusterView { state, now }, may_wait) = (self.run()?.cluster(), self.may_wait()?);
        let (hour, all) = (Time::HOUR.seconds(), state.model.empty.total_free_gpus().number().max(1.0));
        let observation = PyByteArray::new_with(py, 4 * self.features(), |bytes| {
            let (of_jobs, of_cluster) = bytes.split_at_mut(4 * self.window * JOB_FEATURES);
            for (bytes, &(id, fits)) in of_jobs.chunks_mut(4 * JOB_FEATURES).zip(&self.offered) {
                let job = state.model.workload.job(id);
                let length = if self.is_oracle {
                    Some(job.duration)
                } else {
                    job.has_stated_limit().then(|| job.time_limit())
                };
                let (length, waited) = (length.unwrap_or_default().seconds(), (now - job.submit).seconds());
                let size = cluster.job(id).need().gpus() / all;
                write::<JOB_FEATURES>(
                    bytes,
                    [1.0, fits.into(), size, squashed(length, hour), squashed(waited, hour)],
                );
            }
            let queue = squashed(state.waiting.len() as f64, self.window as f64);
            let time_of_day = (now.millis() % Time::DAY.millis()) as f64 / Time::DAY.millis() as f64;
            write::<CLUSTER_FEATURES>(of_cluster, [state.free().number() / all, queue, time_of_day]);
            Ok(())
        })?;
        let mask = PyByteArray::new_with(py, self.window + 1, |bytes| {
            bytes.iter_mut().zip(&self.offered).for_each(|(byte, &(_, fits))| *byte = fits.into());
            bytes[self.window] = may_wait.into();
            Ok(())
        })?;
        Ok((observation, mask))
    }
}

fn write<const N: usize>(bytes: &mut [u8], features: [f64; N]) {
    for (bytes, feature) in bytes.chunks_mut(4).zip(features) {
        bytes.copy_from_slice(&(feature.min(1.0) as f32).to_ne_bytes());
    }
}
