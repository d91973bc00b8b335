//! What a run has measured, on its way to a summary. Unlike the run, it can go to another thread.

use std::sync::Arc;

use super::recording::Recording;
use super::setup::Setup;
use super::simulation::Simulation;
use super::{failover, warnings};
use crate::base::error::Result;
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::measure::{Log, Measures, Summary};
use crate::sim::Engine;

pub(crate) struct Measurements {
    pub(super) simulation: Simulation,
    pub(super) engine: Engine,
    pub(super) measures: Measures,
    /// `None` for a run that has ended with its last job.
    pub(super) end: Option<Time>,
    pub(super) notes: Notes,
}

/// What a summary needs to know of a run, beside its measures.
pub(super) struct Notes {
    pub warnings: Vec<Warning>,
    /// Whether any job has been submitted or cancelled.
    pub is_changed: bool,
    pub has_oracle: bool,
    pub wants_failover: bool,
}

impl Measurements {
    /// Leaves out the figures that need the run to be played again, which an agent's cannot be.
    #[cfg(feature = "python")]
    pub fn without_replays(mut self) -> Self {
        self.notes.wants_failover = false;
        self
    }

    pub fn record(self) -> Result<Recording> {
        let mut setup = self.simulation.setup.clone();
        if self.notes.is_changed {
            setup =
                Arc::new(Setup { workload: self.engine.model().workload.clone(), ..Setup::clone(&setup) });
        }
        let (summary, log) = self.summarise()?;
        Ok(Recording::new(setup, summary, log))
    }

    pub fn summarise(self) -> Result<(Summary, Log)> {
        let Self { simulation, engine, measures, end, notes } = self;
        let Notes { warnings, is_changed, has_oracle, wants_failover } = notes;
        let (setup, mut model) = (&simulation.setup, engine.model().clone());
        if engine.arrived() < model.workload.jobs.len() {
            model = Arc::new(model.with_first_jobs(engine.arrived()));
        }
        let (mut summary, mut log) =
            measures.finish(&model, end.unwrap_or(engine.now()), engine.physics(), setup.seed, warnings);
        if end.is_none() {
            summary.warnings.extend(warnings::about_early_end(&engine));
        }
        match setup.failover.as_deref() {
            Some(_) if is_changed => {
                let message = "[failover] is left out, as it samples the scenario's own jobs, and some were submitted or cancelled";
                summary.warnings.push(WarningCode::Approximate.with(message))
            }
            Some((_, sampling)) if wants_failover => {
                summary.failover = Some(failover::sample(&simulation, sampling, log.job_times.end)?)
            }
            _ => {}
        }
        for promise in setup.promises.iter().filter(|_| wants_failover && !is_changed) {
            let keeping = promise.watch(&simulation, log.job_times.end)?;
            summary.contracts[promise.contract].resilience = Some(keeping.share);
            log.notices.extend(keeping.notices);
            log.notices.sort_by_key(|notice| notice.time);
        }
        summary.judge_periods(&setup.requirements, &setup.start_date);
        summary.assumptions = setup.assumptions.all(&summary.gpu_hours);
        summary
            .assumptions
            .extend(has_oracle.then(|| "the scheduler knows the true duration of each job".to_owned()));
        Ok((summary, log))
    }
}
