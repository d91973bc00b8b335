//! A checked scenario, ready to run any number of times.

use std::sync::Arc;

use super::setup::{Setup, TraceReader};
use super::{research_warnings, warnings};
use crate::base::error::Result;
use crate::base::interrupt;
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::listed;
use crate::model::{Model, ResearchOptions, StudyAdditions};
use crate::placement::{self, BuiltPolicy, Factory, Policy, PolicyContext, Program};
use crate::scenario::{Role, Scenario, SchedulerKind};
use crate::scheduler::{self, ProgramScheduler, Scheduler};
use crate::sim::{Deciders, Driver, Engine, Observer};
use crate::workload::Workload;
use crate::workload::trace::Trace;

/// A scenario that has been checked, with its trace read and its jobs generated.
///
/// Copies share that work, and every run of one gives the same result.
#[derive(Clone)]
pub struct Simulation {
    pub(crate) setup: Arc<Setup>,
    /// Builds the placement policy. An unknown name is an error only once a run needs the policy, since
    /// `with_placement` may still replace it.
    placement: Result<Factory>,
    is_placement_built_in: bool,
    scheduler: scheduler::Factory,
    progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
}

/// What a run begins with.
pub(crate) struct Prepared {
    /// A new placement policy, which has tightened the model's requests.
    pub policy: Box<dyn Policy>,
    pub model: Arc<Model>,
    /// All warnings that are known before the run.
    pub warnings: Vec<Warning>,
}

impl Simulation {
    /// Checks the scenario and builds its cluster and its jobs.
    pub fn new(scenario: &Scenario) -> Result<Self> {
        Self::build(scenario, &Trace::read, &[])
    }

    /// Adds warnings that every result of a newly built simulation is to carry.
    pub(crate) fn with_warnings(mut self, warnings: Vec<Warning>) -> Self {
        let setup = Arc::get_mut(&mut self.setup).expect("a new simulation shares its setup with no other");
        setup.warnings.extend(warnings);
        self
    }

    /// Changes the jobs of a newly built simulation. Their order of arrival must stay as it is.
    pub(super) fn with_workload(mut self, change: impl FnOnce(&mut Workload)) -> Self {
        change(Arc::make_mut(&mut Arc::make_mut(&mut self.setup).workload));
        self
    }

    /// A simulation of another scenario, with this one's placement policy and scheduler.
    pub(super) fn with_scenario(&self, scenario: &Scenario) -> Result<Self> {
        let setup = Setup { config: self.setup.config, ..Setup::new(scenario, &Trace::read)? };
        Ok(Self { setup: Arc::new(setup), progress: None, ..self.clone() })
    }

    /// Gives each period of this length figures of its own, unless the checks have periods already.
    pub(super) fn with_periods(mut self, length: Time) -> Self {
        Arc::make_mut(&mut self.setup).scope.period.get_or_insert(length);
        self
    }

    /// Adds to a job's wait the time until it runs again after its nodes are retired or given back. Otherwise a plan could
    /// meet its checks by renting nodes just long enough for jobs to start.
    pub(super) fn with_stranded_jobs_waiting(mut self) -> Self {
        let retirements = self.setup.cluster.nodes.groups.iter().map(|group| group.retired);
        let retirements = Vec::from_iter(retirements.filter(|&time| time != Time::NEVER));
        if !retirements.is_empty() {
            Arc::make_mut(&mut self.setup).scope.retirements = retirements;
        }
        self
    }

    /// Gives each month figures of its own if demand grows, so that a study can see one fail where the whole run passes.
    pub(super) fn with_months_if_growing(self) -> Self {
        if self.setup.grows { self.with_periods(Time::MONTH) } else { self }
    }

    /// Like `new`, but reads the trace with `read`, and offers the user's own `programs` as further placement
    /// policies and schedulers.
    pub(crate) fn build(scenario: &Scenario, read: &TraceReader<'_>, programs: &[Program]) -> Result<Self> {
        interrupt::check()?;
        let mut setup = Setup::new(scenario, read)?;
        let own_placement = programs.iter().find(|program| program.is(&setup.placement, Role::Placement));
        let own_scheduler =
            programs.iter().find(|program| setup.own_scheduler.as_ref() == Some(&program.name));
        setup
            .warnings
            .extend(own_placement.into_iter().chain(own_scheduler).filter_map(Program::shadowing_warning));
        let placement = own_placement.map(Program::factory).map_or_else(
            || {
                let others = setup.policies.iter().chain(programs.iter().map(|program| &program.name));
                placement::built_in(&setup.placement, &others.cloned().collect::<Vec<_>>())
                    .map_err(|error| scenario.locate(error.under(&["scheduler", "placement"])))
            },
            Ok,
        );
        let scheduler: scheduler::Factory = match own_scheduler.cloned() {
            Some(program) => {
                let (seed, options) = (setup.seed, setup.options.clone());
                Arc::new(move |model| Box::new(ProgramScheduler::start(&program, model, seed, &options)))
            }
            None => Arc::new(scheduler::of_scenario),
        };
        let is_placement_built_in = own_placement.is_none();
        Ok(Self { setup: Arc::new(setup), placement, is_placement_built_in, scheduler, progress: None })
    }

    /// Whether the simulation has this program as its placement policy or its scheduler.
    pub(crate) fn uses(&self, program: &Program) -> bool {
        program.is(&self.setup.placement, Role::Placement)
            || self.setup.own_scheduler.as_ref() == Some(&program.name)
    }

    /// Places jobs with a policy of your own, in place of the scenario's. Each run builds a new one, and
    /// so does each fork of a run if the policy offers no [copy](Policy::fork) of itself.
    #[must_use]
    pub fn with_placement<P: Policy + 'static>(
        self,
        build: impl Fn(&PolicyContext<'_>) -> Result<P> + Send + Sync + 'static,
    ) -> Self {
        Self {
            placement: Ok(Arc::new(move |context| Ok(Box::new(build(context)?)))),
            is_placement_built_in: false,
            ..self
        }
    }

    /// Schedules jobs with a scheduler of your own, in place of the built-in one. Each run builds a new one.
    ///
    /// Of `[scheduler]`, the keys `order`, `backfill`, `depth` and `preemption` belong to the built-in scheduler. The
    /// others still hold, as do quotas and reservations.
    #[must_use]
    pub fn with_scheduler<S: Scheduler + 'static>(
        self,
        build: impl Fn() -> S + Send + Sync + 'static,
    ) -> Self {
        let setup = Arc::new(Setup {
            config: self.setup.config.without_builtin_settings(),
            ..Setup::clone(&self.setup)
        });
        Self { setup, scheduler: Arc::new(move |_| Box::new(build())), ..self }
    }

    /// Makes each run call `report` now and then, with the number of jobs that have left the system.
    pub(crate) fn with_progress(self, report: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }

    /// Fails if the scenario names a placement policy that does not exist.
    pub(crate) fn check_policy(&self) -> Result<()> {
        self.placement.clone().map(drop)
    }

    /// Whether another seed could give another result.
    pub(crate) fn is_seeded(&self) -> Result<bool> {
        if self.setup.is_seeded {
            return Ok(true);
        }
        Ok(self.build_policy()?.uses_seed)
    }

    fn build_policy(&self) -> Result<BuiltPolicy> {
        let Setup { cluster, workload, seed, scenario, .. } = &*self.setup;
        let mut options = self.setup.options.clone();
        options.retain(|key, _| self.is_option_of_placement(key));
        PolicyContext::build(&self.placement.clone()?, *seed, cluster, workload, &options)
            .map_err(|error| scenario.locate(error))
    }

    /// Whether the placement policy is given a key of `options`, which it shares with the scheduler.
    fn is_option_of_placement(&self, key: &str) -> bool {
        match self.setup.config.kind {
            kind if !self.is_placement_built_in => !ResearchOptions::keys_of(kind).contains(&key),
            SchedulerKind::Own => placement::BUILT_IN_OPTIONS.contains(&key),
            _ => !ResearchOptions::KEYS.contains(&key),
        }
    }

    /// Warns of the options of research schedulers that this run's scheduler does not read.
    fn unread_options(&self) -> Option<Warning> {
        let kind = self.setup.config.kind;
        let is_read = |key: &str| {
            self.is_option_of_placement(key)
                || kind == SchedulerKind::Own
                || ResearchOptions::keys_of(kind).contains(&key)
        };
        let unread = Vec::from_iter(self.setup.options.keys().filter(|key| !is_read(key)));
        let message = || format!("this scheduler does not heed scheduler.options.{}", listed(&unread));
        (!unread.is_empty()).then(|| WarningCode::NoEffect.with(message()))
    }

    /// Builds a placement policy and the model for one run.
    pub(crate) fn prepare(&self, additions: StudyAdditions) -> Result<Prepared> {
        let Setup { cluster, workload, rules, config, .. } = &*self.setup;
        let policy = self.build_policy()?.policy;
        let model =
            Model::new(cluster.clone(), workload.clone(), rules.clone(), *config, &*policy, additions)
                .map_err(|error| self.setup.scenario.locate(error))?;
        let mut warnings = warnings::rejections(&model);
        warnings.extend(model.initial_allocations.warnings.iter().cloned());
        warnings.extend(warnings::about_admission(&model));
        warnings.extend(warnings::about_changes(&model));
        if model.config.order != config.order {
            warnings.push(
                WarningCode::NoEffect.with("the policy ranks the queue, so scheduler.order has no effect"),
            );
        }
        warnings.extend(research_warnings::about_ranks(&model).into_iter().chain(self.unread_options()));
        warnings.extend(self.setup.warnings.iter().cloned());
        Ok(Prepared { policy, model: Arc::new(model), warnings })
    }

    /// Builds the driver of a new run, which ends at `until` or else with its last job.
    pub(crate) fn driver<O: Observer>(
        &self,
        policy: Box<dyn Policy>,
        model: Arc<Model>,
        until: Option<Time>,
        observer: O,
    ) -> Driver<O> {
        let simulation = self.clone();
        let deciders = Deciders {
            scheduler: self.scheduler.clone(),
            policy: Arc::new(move || simulation.build_policy().map(|built| built.policy)),
        };
        let mut driver =
            Driver::new(Engine::new(model, until, self.setup.scope.warmup), deciders, policy, observer);
        driver.progress = self.progress.clone();
        driver
    }

    /// Starts a run without measurements, for a study that inspects some of its moments. Those may lie after the
    /// last job has ended. Also returns the warnings that are known before the run.
    pub(super) fn start_without_observers(
        &self,
        additions: StudyAdditions,
    ) -> Result<(Driver<()>, Vec<Warning>)> {
        let Prepared { policy, model, warnings } = self.prepare(additions)?;
        let until = self.setup.until.unwrap_or(Time::LIMIT + Time::MILLISECOND);
        Ok((self.driver(policy, model, Some(until), ()), warnings))
    }
}

impl std::fmt::Debug for Simulation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Setup { cluster, workload, .. } = &*self.setup;
        f.debug_struct("Simulation")
            .field("nodes", &cluster.nodes.len())
            .field("jobs", &workload.jobs.len())
            .finish_non_exhaustive()
    }
}
