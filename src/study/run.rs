//! A run that its caller owns, and can step, change and fork.

use std::time::Duration;

use super::measurements::{Measurements, Notes};
use super::recording::Recording;
use super::simulation::{Prepared, Simulation};
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::warning::Warning;
use crate::base::wording::quoted;
use crate::measure::{Detail, Measures, Summary};
use crate::scenario::{JobKey, JobKeys};
use crate::scheduler::ClusterView;
use crate::sim::Driver;
use crate::state::Progress;
use crate::workload::JobId;

/// One run of a [`Simulation`], at some moment.
///
/// However it is stepped, and whichever fork is played on, it ends with the same result as [`Simulation::run`].
///
/// ```
/// use std::time::Duration;
/// use rackwise::{Scenario, Simulation};
///
/// let scenario = Scenario::from_toml(
///     r#"
///     nodes.n = { count = 1, gpu = "H100", gpus = 8 }
///     jobs.train = { gpus = 8, duration = "3h" }
///     "#,
/// )?;
/// let mut run = Simulation::new(&scenario)?.start()?;
/// run.run_until(Duration::from_secs(3600))?;
/// run.submit("urgent", &[("gpus", "8"), ("duration", "1h")])?;
///
/// // What if the training job made way?
/// let mut what_if = run.fork()?.run;
/// what_if.cancel("train")?;
/// assert_eq!(what_if.finish()?.summary().wait.all.max, 0.0);
/// assert_eq!(run.finish()?.summary().wait.all.max, 7200.0);
/// # Ok::<(), rackwise::Error>(())
/// ```
pub struct Run {
    simulation: Simulation,
    driver: Driver<Measures>,
    /// The warnings that were known before the run.
    warnings: Vec<Warning>,
    detail: Detail,
    /// The last instant, or a later time that the run has been played up to.
    now: Time,
    /// Whether any job has been submitted or cancelled.
    is_changed: bool,
    /// The error of an instant that was left half played.
    failure: Option<Error>,
}

/// A copy of a [`Run`], with whether it is exact.
#[non_exhaustive]
pub struct Fork {
    /// The copy, which is played on its own.
    pub run: Run,
    /// Whether the placement policy offered no [copy](crate::Policy::fork) of itself, as an outside program cannot. The
    /// fork then has a new one, which has been told only of the jobs that run and wait, and so may decide otherwise.
    pub has_new_policy: bool,
    /// Whether the scheduler offered no [copy](crate::Scheduler::fork) of itself, so that the fork has a new one.
    pub has_new_scheduler: bool,
}

impl Simulation {
    /// Runs the simulation to its end.
    pub fn run(&self) -> Result<Summary> {
        Ok(self.begin(Detail::None)?.close()?.summarise()?.0)
    }

    /// Runs the simulation to its end, and also keeps what happened to each job.
    pub fn record(&self) -> Result<Recording> {
        self.start()?.finish()
    }

    /// A run at time 0, before anything has happened.
    pub fn start(&self) -> Result<Run> {
        self.begin(Detail::All)
    }

    /// Starts a run that keeps records of the jobs that `detail` names.
    pub(crate) fn begin(&self, detail: Detail) -> Result<Run> {
        let Prepared { policy, model, warnings } = self.prepare(Default::default())?;
        let measures = Measures::new(&model, &self.setup.scope, detail);
        let driver = self.driver(policy, model, self.setup.until, measures);
        Ok(Run {
            simulation: self.clone(),
            driver,
            warnings,
            detail,
            now: Time::ZERO,
            is_changed: false,
            failure: None,
        })
    }
}

impl Run {
    /// The time since the run began.
    pub fn now(&self) -> Duration {
        self.now.into()
    }

    /// The jobs that run and wait, and what is free.
    pub fn cluster(&self) -> ClusterView<'_> {
        ClusterView { state: self.driver.engine.state(), now: self.now }
    }

    /// Plays the next moment at which anything happens. Returns `false` if the run is over. The clock then stands at
    /// the scenario's `until`, if it has one.
    pub fn step(&mut self) -> Result<bool> {
        let has_played = self.play(|driver| driver.step(Time::NEVER))?;
        if !has_played && let Some(until) = self.simulation.setup.until {
            self.now = until;
        }
        Ok(has_played)
    }

    /// Plays all that happens up to and including a time since the run began. The clock then stands at that time, or at
    /// the scenario's `until` if that is earlier. A time that has passed changes nothing.
    pub fn run_until(&mut self, time: Duration) -> Result<()> {
        let time = Time::from_duration(time)?.min(self.simulation.setup.until.unwrap_or(Time::NEVER));
        self.play(|driver| driver.run_until(time))?;
        self.now = self.now.max(time);
        Ok(())
    }

    /// Plays the run to its end.
    pub fn finish(self) -> Result<Recording> {
        self.close()?.record()
    }

    /// How far a job has come, and how much service it has had.
    pub fn progress(&self, job: JobId) -> Progress {
        let engine = &self.driver.engine;
        engine.state().progress(engine.physics(), job, self.now)
    }

    /// Adds a job, which arrives when the run is next played: now, or at its `submit` if it has one.
    ///
    /// `keys` are those of a `[jobs]` table, as in `[("gpus", "8"), ("duration", "2h")]`. They are taken as they stand, so
    /// `[amend]`, `load` and `estimate` do not apply. The tenant must be one that the scenario has, and the job can be
    /// `exclusive` only if some job of the scenario is. After an error, the run is as it was.
    pub fn submit(&mut self, id: &str, keys: &[(&str, &str)]) -> Result<()> {
        let mut job = JobKeys::default();
        for &(name, value) in keys {
            JobKey::find(name, &[])
                .and_then(|key| job.set(key, value))
                .map_err(|error| error.under(&[name]))?;
        }
        let submit = *job.submit.get_or_insert(self.now);
        if submit < self.now {
            return Err(Error::new(format!("the run has reached {}, which is after this", self.now))
                .under(&["submit"]));
        }
        self.check_not_ended(submit)?;
        let job = self.driver.submit(id, job)?;
        self.driver.observer.add_job(self.driver.engine.model(), job);
        self.is_changed = true;
        Ok(())
    }

    /// Ends a job that runs or waits, when the run is next played. It keeps the work that it has done, and its status
    /// is [`Cancelled`](crate::Status::Cancelled).
    pub fn cancel(&mut self, id: &str) -> Result<()> {
        self.check_not_ended(self.now)?;
        let state = self.driver.engine.state();
        let present = state
            .running_jobs()
            .map(|(_, running)| running.job)
            .chain(state.waiting.iter().map(|(_, job)| job));
        let workload = &state.model.workload;
        let job =
            present.filter(|&job| workload.id(workload.job(job)) == id && !workload.is_replica(job)).min();
        let job = job.ok_or_else(|| {
            Error::new(format!("no job with the id {} runs or waits at {}", quoted(id), self.now))
        })?;
        self.driver.cancel(job, self.now);
        self.is_changed = true;
        Ok(())
    }

    /// A copy of the run as it is now, with all that has been measured so far.
    pub fn fork(&self) -> Result<Fork> {
        let forked = self.driver.fork(self.driver.observer.clone())?;
        let run = Self {
            simulation: self.simulation.clone(),
            driver: forked.driver,
            warnings: self.warnings.clone(),
            failure: self.failure.clone(),
            ..*self
        };
        Ok(Fork { run, has_new_policy: forked.has_new_policy, has_new_scheduler: forked.has_new_scheduler })
    }

    /// What has been measured up to now, as if the scenario's `until` were now. The run can go on afterwards.
    ///
    /// For a run that is over, this is the final summary.
    pub fn summary(&mut self) -> Result<Summary> {
        Ok(self.so_far()?.summarise()?.0)
    }

    /// The measurements up to now.
    pub(crate) fn so_far(&mut self) -> Result<Measurements> {
        let mut measures = self.driver.observer.clone();
        let until = self.simulation.setup.until;
        let is_over = self.play(Driver::next_time)?.is_none() && until.is_none_or(|until| until == self.now);
        if !is_over {
            measures.end_early(self.now);
        }
        let (end, engine) = (if is_over { until } else { Some(self.now) }, self.driver.engine.clone());
        Ok(Measurements { notes: self.notes(), simulation: self.simulation.clone(), engine, measures, end })
    }

    /// Plays the run to its end, and returns its measurements.
    pub(crate) fn close(mut self) -> Result<Measurements> {
        self.play(|driver| driver.run_until(Time::NEVER))?;
        self.driver.policy.finish()?;
        self.driver.scheduler.finish(ClusterView { state: self.driver.engine.state(), now: self.now })?;
        let (notes, end) = (self.notes(), self.simulation.setup.until);
        let Driver { engine, observer: measures, .. } = self.driver;
        Ok(Measurements { notes, simulation: self.simulation, engine, measures, end })
    }

    fn notes(&self) -> Notes {
        let warnings = self.warnings.iter().cloned().chain(self.driver.scheduler.warnings()).collect();
        Notes {
            warnings,
            is_changed: self.is_changed,
            has_oracle: self.driver.scheduler.is_oracle(),
            wants_failover: !matches!(self.detail, Detail::Job(_)),
        }
    }

    #[cfg(feature = "python")]
    pub(crate) fn is_at_until(&self) -> bool {
        self.simulation.setup.until == Some(self.now)
    }

    #[cfg(feature = "python")]
    pub(crate) fn engine(&self) -> &crate::sim::Engine {
        &self.driver.engine
    }

    /// Advances the driver. An error leaves the run in the middle of an instant, so every later call returns the
    /// same error.
    pub(crate) fn play<T>(&mut self, play: impl FnOnce(&mut Driver<Measures>) -> Result<T>) -> Result<T> {
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        let outcome = play(&mut self.driver).inspect_err(|error| self.failure = Some(error.clone()));
        self.now = self.now.max(self.driver.engine.now());
        outcome
    }

    fn check_not_ended(&self, at: Time) -> Result<()> {
        match self.simulation.setup.until {
            Some(until) if at >= until => {
                Err(Error::new(format!("the run ends at {until}")).help("set a later until"))
            }
            None if self.driver.engine.is_livelocked() => {
                Err(Error::new("the run has been ended, because its jobs were evicted without end"))
            }
            _ => Ok(()),
        }
    }
}

impl std::fmt::Debug for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Run")
            .field("now", &self.now())
            .field("jobs_left", &self.driver.engine.jobs_left())
            .finish_non_exhaustive()
    }
}
