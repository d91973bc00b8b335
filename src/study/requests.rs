//! The Rust interface to the studies that take many runs: compare, plan and sweep.
//!
//! Each request is a builder, whose `run` calls the code that the command of the same name calls.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;

use super::batch::{BatchRunner, Hook};
use super::compare::{Comparison, compare_with};
use super::grid::Grid;
use super::orders::{OrderPlan, plan_orders};
use super::plan::{Plan, plan};
use super::sample::Outcome;
use super::simulation::Simulation;
use crate::base::error::{Error, Result};
use crate::base::warning::{self, Warning};
use crate::base::wording::quoted;
use crate::scenario::Scenario;

/// Runs variants on the same seeds, and compares each with the first, as `rackwise compare` does.
///
/// ```
/// use rackwise::Scenario;
/// use rackwise::studies::CompareRequest;
///
/// let one_node = Scenario::from_toml(
///     r#"
///     nodes.n = { count = 1, gpu = "H100", gpus = 8 }
///     jobs.a = { gpus = 8, duration = "1h" }
///     jobs.b = { gpus = 8, duration = "1h" }
///     "#,
/// )?;
/// let two_nodes = one_node.clone().set("nodes.n.count", "2")?;
/// let comparison = CompareRequest::new("one", &one_node).variant("two", &two_nodes).run()?;
///
/// // With a second node, b no longer waits an hour for a.
/// assert_eq!(comparison.variants[1].difference("wait.max").unwrap().interval.mean, -3600.0);
/// # Ok::<(), rackwise::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CompareRequest {
    variants: Vec<(String, Subject)>,
    seeds: u64,
}

impl CompareRequest {
    /// Begins with the variant that the others are compared with.
    pub fn new(name: &str, scenario: &Scenario) -> Self {
        Self { variants: Vec::new(), seeds: 10 }.variant(name, scenario)
    }

    /// Adds a variant. Each needs a name of its own.
    pub fn variant(mut self, name: &str, scenario: &Scenario) -> Self {
        self.variants.push((name.to_owned(), Subject::new(scenario)));
        self
    }

    /// Passes each simulation of the variant that was added last through `hook`, which can give it
    /// [a placement policy](Simulation::with_placement) or [a scheduler](Simulation::with_scheduler) of your own.
    pub fn customize(mut self, hook: impl Fn(Simulation) -> Simulation + Send + Sync + 'static) -> Self {
        let (_, subject) = self.variants.last_mut().expect("a comparison begins with one variant");
        subject.hook = Some(Arc::new(hook));
        self
    }

    /// Sets how many seeds each variant runs on, counting up from the first variant's. The default is 10.
    pub fn seeds(self, seeds: u64) -> Self {
        Self { seeds, ..self }
    }

    /// Does the runs, on all threads. An error in any run fails the comparison.
    pub fn run(&self) -> Result<Comparison> {
        check_seeds(self.seeds)?;
        let mut variants = Vec::new();
        for (name, subject) in &self.variants {
            if variants.iter().any(|(other, _)| other == name) {
                return Err(Error::new(format!("{} is named twice", quoted(name))));
            }
            variants.push((name.clone(), subject.scenario.clone()));
        }
        compare_with(&BatchRunner::quiet(None), variants, self.seeds, |index, simulation| {
            let (_, subject) = &self.variants[index];
            match &subject.hook {
                Some(hook) => hook(simulation),
                None => simulation,
            }
        })
    }
}

/// Searches for the least value of one key that meets the scenario's `[checks]`, as `rackwise plan` does.
///
/// ```
/// use rackwise::Scenario;
/// use rackwise::studies::PlanRequest;
///
/// let scenario = Scenario::from_toml(
///     r#"
///     nodes.n = { count = 1, gpu = "H100", gpus = 8 }
///     jobs.a = { gpus = 16, duration = "1h" }
///     jobs.b = { gpus = 8, duration = "1h" }
///     checks.require = ["wait.max <= 1m"]
///     "#,
/// )?;
/// // Both jobs start at once if there are (16 + 8) / 8 nodes.
/// assert_eq!(PlanRequest::new(&scenario, "nodes.n.count", "1..8").run()?.value, Some(3.0));
/// # Ok::<(), rackwise::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct PlanRequest {
    subject: Subject,
    /// Written as `KEY=RANGE`.
    vary: String,
    most: bool,
    seeds: u64,
}

impl PlanRequest {
    /// `range` is written as `LO..HI[:STEP]`, as in `72..288:18` or `200kW..260kW:5kW`.
    pub fn new(scenario: &Scenario, key: &str, range: &str) -> Self {
        Self { subject: Subject::new(scenario), vary: format!("{key}={range}"), most: false, seeds: 5 }
    }

    /// Searches for the greatest value that meets the checks, and not the least.
    pub fn most(self) -> Self {
        Self { most: true, ..self }
    }

    /// Sets over how many seeds the mean of each value is judged. The default is 5.
    pub fn seeds(self, seeds: u64) -> Self {
        Self { seeds, ..self }
    }

    /// Passes each simulation through `hook`, which can give it [a placement policy](Simulation::with_placement) or
    /// [a scheduler](Simulation::with_scheduler) of your own.
    pub fn customize(mut self, hook: impl Fn(Simulation) -> Simulation + Send + Sync + 'static) -> Self {
        self.subject.hook = Some(Arc::new(hook));
        self
    }

    /// Does the search, on all threads. A value that cannot be run counts as failing the checks, and is an error
    /// only if no value can be run.
    pub fn run(&self) -> Result<Plan> {
        check_seeds(self.seeds)?;
        plan(&self.subject.runner(), &self.subject.scenario, &self.vary, self.most, self.seeds)
    }
}

/// Finds the cheapest schedule of orders among a scenario's offers, as `rackwise plan` does without `--vary`.
///
/// ```
/// use rackwise::Scenario;
/// use rackwise::studies::OrdersRequest;
///
/// let scenario = Scenario::from_toml(
///     r#"
///     until = "30d"
///     nodes.n = { count = 1, gpu = "H100", gpus = 8 }
///     offers.node = { nodes = { count = 1, gpu = "H100", gpus = 8 }, lead_time = "7d", capex = 300000 }
///     jobs.a = { gpus = 16, duration = "30d", submit = "20d" }
///     checks.require = ["wait.max <= 0"]
///     "#,
/// )?;
/// // The job needs a second node on day 20, which takes seven days to come.
/// let plan = OrdersRequest::new(&scenario).run()?;
/// assert_eq!((plan.orders[0].units, plan.orders[0].order_at), (1, 13.0 * 86400.0));
/// # Ok::<(), rackwise::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct OrdersRequest {
    subject: Subject,
    seeds: u64,
}

impl OrdersRequest {
    /// The scenario needs `[offers]`, and the `[checks]` that the orders are to meet.
    pub fn new(scenario: &Scenario) -> Self {
        Self { subject: Subject::new(scenario), seeds: 5 }
    }

    /// Sets over how many seeds the mean of each schedule is judged. The default is 5.
    pub fn seeds(self, seeds: u64) -> Self {
        Self { seeds, ..self }
    }

    /// Passes each simulation through `hook`, as [`PlanRequest::customize`] does.
    pub fn customize(mut self, hook: impl Fn(Simulation) -> Simulation + Send + Sync + 'static) -> Self {
        self.subject.hook = Some(Arc::new(hook));
        self
    }

    /// Does the search, on all threads.
    pub fn run(&self) -> Result<OrderPlan> {
        check_seeds(self.seeds)?;
        plan_orders(&self.subject.runner(), &self.subject.scenario, self.seeds)
    }
}

/// Runs every combination of some settings, as `rackwise sweep` does, but keeps the results in memory.
///
/// ```
/// use rackwise::Scenario;
/// use rackwise::studies::SweepRequest;
///
/// let scenario = Scenario::from_toml(
///     r#"
///     nodes.n = { count = 1, gpu = "H100", gpus = 8 }
///     jobs.a = { gpus = 8, duration = "1h" }
///     "#,
/// )?;
/// let runs = SweepRequest::new(&scenario).vary("nodes.n.count", "1,2,4").run()?;
/// let utilization: Vec<_> = runs.iter().map(|run| run.metrics["utilization"]).collect();
/// assert_eq!(utilization, [1.0, 0.5, 0.25]);
/// # Ok::<(), rackwise::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SweepRequest {
    subject: Subject,
    /// Each is written as `KEY=VALUES`.
    varies: Vec<String>,
    seeds: u64,
}

/// One run of a sweep: a row of `results.csv`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SweepRun {
    /// Each varied key, with its value in this run.
    pub settings: IndexMap<String, String>,
    /// The run's seed.
    pub seed: u64,
    /// The numbers of the summary by their paths, such as `wait.p95`. Empty if the run failed.
    pub metrics: IndexMap<String, f64>,
    /// The summary's digest. Empty if the run failed.
    pub digest: String,
    /// Why the run's figures may mislead.
    #[serde(flatten, with = "warning::as_lists")]
    pub warnings: Vec<Warning>,
    /// Why the run failed, if it did.
    pub error: Option<String>,
}

impl SweepRequest {
    /// Begins a sweep that varies nothing yet.
    pub fn new(scenario: &Scenario) -> Self {
        Self { subject: Subject::new(scenario), varies: Vec::new(), seeds: 1 }
    }

    /// Varies one more key. `values` is a list of values and ranges, as in `1,1.2` or `72..144:18`. The key `policy`
    /// stands for [`Scenario::policy`].
    pub fn vary(mut self, key: &str, values: &str) -> Self {
        self.varies.push(format!("{key}={values}"));
        self
    }

    /// Sets how many seeds each combination runs on, counting up from the scenario's. The default is 1.
    pub fn seeds(self, seeds: u64) -> Self {
        Self { seeds, ..self }
    }

    /// Passes each simulation through `hook`, which can give it [a placement policy](Simulation::with_placement) or
    /// [a scheduler](Simulation::with_scheduler) of your own.
    pub fn customize(mut self, hook: impl Fn(Simulation) -> Simulation + Send + Sync + 'static) -> Self {
        self.subject.hook = Some(Arc::new(hook));
        self
    }

    /// Does the runs, on all threads. They are returned with the first key changing slowest and the seed fastest.
    /// A run that fails has an [`error`](SweepRun::error), and does not stop the others.
    pub fn run(&self) -> Result<Vec<SweepRun>> {
        check_seeds(self.seeds)?;
        let grid = Grid::new(self.subject.scenario.clone(), &self.varies, self.seeds)?;
        let batch = self.subject.runner();
        Ok(batch.run_tasks(grid.runs, |run| {
            let outcome = grid.simulate(&batch, run);
            let error = outcome.as_ref().err().map(Error::one_line);
            let Outcome { digest, metrics, warnings, .. } = outcome.unwrap_or_default();
            let settings =
                grid.settings(run).map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
            SweepRun { settings, seed: grid.seed(run), metrics, digest, warnings, error }
        }))
    }
}

/// The scenario that a study runs, with the caller's change to each of its simulations.
#[derive(Clone)]
struct Subject {
    scenario: Scenario,
    hook: Option<Hook>,
}

impl Subject {
    fn new(scenario: &Scenario) -> Self {
        Self { scenario: scenario.clone(), hook: None }
    }

    fn runner(&self) -> BatchRunner {
        BatchRunner::quiet(self.hook.clone())
    }
}

impl fmt::Debug for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subject")
            .field("scenario", &self.scenario)
            .field("has_hook", &self.hook.is_some())
            .finish()
    }
}

fn check_seeds(seeds: u64) -> Result<()> {
    if seeds == 0 {
        return Err(Error::new("this must be at least 1").under(&["seeds"]));
    }
    Ok(())
}
