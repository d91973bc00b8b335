//! A checked scenario, ready to run any number of times.

use std::sync::Arc;

use super::{Recording, Setup};
use crate::error::Result;
use crate::measure::{JobLog, Measures, Summary};
use crate::placement::{self, Factory, Policy, PolicyContext};
use crate::scenario::Scenario;
use crate::sim::{Observer, World};
use crate::units::Time;

/// How many instants pass between two reports of progress.
const STRIDE: u32 = 1024;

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
        let setup = Arc::new(Setup::new(scenario)?);
        let placement = placement::built_in(&setup.placement)
            .map_err(|error| scenario.locate(error.under(&["scheduler", "placement"])));
        Ok(Self { setup, placement, progress: None })
    }

    /// Places jobs with a policy of your own, in place of the scenario's. Each run builds a fresh one.
    pub fn with_placement<P: Policy + 'static>(
        self,
        build: impl Fn(&PolicyContext) -> P + Send + Sync + 'static,
    ) -> Self {
        Self { placement: Ok(Arc::new(move |context| Box::new(build(context)))), ..self }
    }

    /// `report` is told now and then how many jobs are done with.
    pub(crate) fn with_progress(self, report: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }

    /// Runs it to its end.
    pub fn run(&self) -> Result<Summary> {
        self.measure(false).map(|(summary, _)| summary)
    }

    /// Runs it to its end, and also keeps what happened to each job.
    pub fn record(&self) -> Result<Recording> {
        self.measure(true).map(|(summary, log)| Recording { setup: self.setup.clone(), summary, log })
    }

    pub(crate) fn policy(&self) -> Result<Box<dyn Policy>> {
        Ok(self.placement.clone()?(&PolicyContext { seed: self.setup.seed }))
    }

    fn measure(&self, is_detailed: bool) -> Result<(Summary, JobLog)> {
        let Setup { scene, scope, seed, until, warnings, .. } = &*self.setup;
        let mut measures = Measures::new(scene, scope, is_detailed);
        let world = self.play(Time::NEVER, &mut *self.policy()?, &mut measures)?;
        let parked = "so many different requests waited at once that the CPUs and memory of those far back were not \
            looked at; their starts are exact, but some of their wait for queue may belong to topology";
        let warnings =
            warnings.iter().cloned().chain(world.has_parked().then(|| parked.to_owned())).collect();
        Ok(measures.finish(until.unwrap_or(world.now), *seed, warnings))
    }

    /// The world after every instant up to `last`.
    pub(super) fn play(
        &self,
        last: Time,
        policy: &mut dyn Policy,
        observer: &mut impl Observer,
    ) -> Result<World<'_>> {
        let mut world = World::new(&self.setup.scene, self.setup.until);
        loop {
            for _ in 0..STRIDE {
                if !world.step(last, policy, observer)? {
                    return Ok(world);
                }
            }
            self.progress.iter().for_each(|report| report(world.done));
        }
    }
}

impl std::fmt::Debug for Simulation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let scene = &self.setup.scene;
        let mut fields = f.debug_struct("Simulation");
        fields
            .field("nodes", &scene.cluster.nodes.len())
            .field("jobs", &scene.workload.jobs.len())
            .finish_non_exhaustive()
    }
}
