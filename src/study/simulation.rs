//! A checked scenario, ready to run any number of times.

use std::sync::Arc;

use super::{Reader, Recording, Setup, cautions};
use crate::error::Result;
use crate::measure::{Detail, Log, Measures, Summary};
use crate::placement::{self, Factory, Policy, PolicyContext, Program};
use crate::scenario::Scenario;
use crate::scheduler::{Extras, Scene};
use crate::sim::{Observer, World};
use crate::units::Time;
use crate::workload::trace::Trace;

/// How many instants pass between two reports of progress.
const STRIDE: u64 = 1024;

/// A scenario that has been checked, with its trace read and its jobs generated.
///
/// Copies share that work, and every run of one gives the same result.
#[derive(Clone)]
pub struct Simulation {
    pub(crate) setup: Arc<Setup>,
    /// An unknown name is an error only once a run needs the policy.
    placement: Result<Factory>,
    progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
}

impl Simulation {
    /// Checks the scenario and builds its cluster and its jobs.
    pub fn new(scenario: &Scenario) -> Result<Self> {
        Self::build(scenario, &Trace::read, &[])
    }

    /// The programs are further placement policies.
    pub(crate) fn build(scenario: &Scenario, read: &Reader<'_>, programs: &[Program]) -> Result<Self> {
        let mut setup = Setup::new(scenario, read)?;
        let placement = match programs.iter().find(|program| program.name == setup.placement) {
            Some(program) => {
                setup.warnings.extend(program.eclipse());
                Ok(program.factory())
            }
            None => {
                let others = setup.policies.iter().chain(programs.iter().map(|program| &program.name));
                placement::built_in(&setup.placement, &others.cloned().collect::<Vec<_>>())
                    .map_err(|error| scenario.locate(error.under(&["scheduler", "placement"])))
            }
        };
        Ok(Self { setup: Arc::new(setup), placement, progress: None })
    }

    /// Places jobs with a policy of your own, in place of the scenario's. Each run builds a fresh one, and
    /// may build more to look ahead on a copy of the cluster.
    #[must_use]
    pub fn with_placement<P: Policy + 'static>(
        self,
        build: impl Fn(&PolicyContext<'_>) -> Result<P> + Send + Sync + 'static,
    ) -> Self {
        Self { placement: Ok(Arc::new(move |context| Ok(Box::new(build(context)?)))), ..self }
    }

    /// `report` is told now and then how many jobs are done with.
    pub(crate) fn with_progress(self, report: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }

    /// Runs it to its end.
    pub fn run(&self) -> Result<Summary> {
        self.measure(Detail::None).map(|(summary, _)| summary)
    }

    /// Runs it to its end, and also keeps what happened to each job.
    pub fn record(&self) -> Result<Recording> {
        self.recording(Detail::All)
    }

    pub(super) fn recording(&self, detail: Detail) -> Result<Recording> {
        self.measure(detail).map(|(summary, log)| Recording::new(self.setup.clone(), summary, log))
    }

    pub(crate) fn check_policy(&self) -> Result<()> {
        self.placement.clone().map(drop)
    }

    /// Whether another seed could give another result.
    pub(crate) fn is_seeded(&self) -> Result<bool> {
        Ok(self.setup.is_seeded || self.build_policy()?.1)
    }

    pub(super) fn policy(&self) -> Result<Box<dyn Policy>> {
        self.build_policy().map(|(policy, _)| policy)
    }

    fn build_policy(&self) -> Result<(Box<dyn Policy>, bool)> {
        let Setup { cluster, workload, seed, options, scenario, .. } = &*self.setup;
        PolicyContext::build(&self.placement.clone()?, *seed, cluster, workload, options)
            .map_err(|error| scenario.locate(error))
    }

    /// A fresh policy, the scene as it has tightened it, and all warnings that are known before a run.
    pub(crate) fn prepare(&self, extras: Extras) -> Result<(Box<dyn Policy>, Scene, Vec<String>)> {
        let (Setup { cluster, workload, rules, discipline, warnings, .. }, policy) =
            (&*self.setup, self.policy()?);
        let scene =
            Scene::new(cluster.clone(), workload.clone(), rules.clone(), *discipline, &*policy, extras)
                .map_err(|error| self.setup.scenario.locate(error))?;
        let warnings = cautions::rejections(&scene)
            .into_iter()
            .chain(scene.seats.warnings.iter().cloned())
            .chain(cautions::of_admission(&scene))
            .chain(cautions::of_changes(&scene))
            .chain(
                (scene.discipline.order != discipline.order)
                    .then(|| "the policy ranks the queue, so scheduler.order has no effect".to_owned()),
            )
            .chain(warnings.iter().cloned())
            .collect();
        Ok((policy, scene, warnings))
    }

    fn measure(&self, detail: Detail) -> Result<(Summary, Log)> {
        let Setup { scope, seed, until, .. } = &*self.setup;
        let (mut policy, scene, mut warnings) = self.prepare(Default::default())?;
        let mut measures = Measures::new(&scene, scope, detail);
        let world = self.play(&scene, &mut *policy, &mut measures)?;
        policy.finish()?;
        let parked = "so many different requests waited at once that the CPUs and memory of those far back were not \
            looked at; their starts are exact, but some of their wait for queue may belong to topology";
        warnings.extend(world.has_parked().then(|| parked.to_owned()));
        let (mut summary, log) =
            measures.finish(until.unwrap_or(world.now), world.physics.as_deref(), *seed, warnings);
        summary.warnings.extend(until.is_none().then(|| cautions::of_early_end(&world)).flatten());
        let sampling = self.setup.failover.as_ref().filter(|_| !matches!(detail, Detail::Job(_)));
        summary.failover =
            sampling.map(|(_, sampling)| self.sample_failover(sampling, log.lives.end)).transpose()?;
        summary.assumptions = self.setup.assumptions.all(&summary.gpu_hours);
        Ok((summary, log))
    }

    /// The world at the end of the run.
    fn play<'a>(
        &self,
        scene: &'a Scene,
        policy: &mut dyn Policy,
        observer: &mut impl Observer,
    ) -> Result<World<'a>> {
        let mut world = World::new(scene, self.setup.until, self.setup.scope.warmup);
        let mut was_stalled = false;
        for instant in 1_u64.. {
            let has_just_stalled = !std::mem::replace(&mut was_stalled, world.is_stalled()) && was_stalled;
            if (has_just_stalled && !self.would_resume(&mut world)?)
                || !world.step(Time::NEVER, policy, observer)?
            {
                break;
            }
            if instant.is_multiple_of(STRIDE) {
                self.progress.iter().for_each(|report| report(world.done as u64));
            }
        }
        Ok(world)
    }

    /// The world at a moment, which may lie beyond the last job.
    pub(super) fn play_to<'a>(
        &self,
        scene: &'a Scene,
        at: Time,
        policy: &mut dyn Policy,
    ) -> Result<World<'a>> {
        let mut world = World::new(
            scene,
            self.setup.until.or(Some(Time::LIMIT + Time::MILLISECOND)),
            self.setup.scope.warmup,
        );
        for instant in 1_u64.. {
            if !world.step(at, policy, &mut ())? {
                break;
            }
            if instant.is_multiple_of(STRIDE) {
                self.progress.iter().for_each(|report| report(world.done as u64));
            }
        }
        Ok(world)
    }

    /// A run ends when a job last arrived or ran, so a copy finds out whether any timer will let one start.
    fn would_resume(&self, world: &mut World<'_>) -> Result<bool> {
        if world.next_time() == Time::NEVER {
            return Ok(false);
        }
        let (mut copy, mut policy) = (world.clone(), self.policy()?);
        copy.brief(&mut *policy);
        let rules = &self.setup.rules;
        let horizon = rules
            .calendar
            .horizon(rules.reservations.boundaries.last().map_or(world.now, |&last| last.max(world.now)));
        // A pass that has been put off is played even beyond the horizon. It may yet start nothing.
        let last = |copy: &World<'_>| if copy.is_stalled() { horizon } else { Time::NEVER };
        while copy.is_idle() && copy.step(last(&copy), &mut *policy, &mut ())? {}
        Ok(!copy.is_idle())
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
