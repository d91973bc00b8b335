//! Finds the moments of `--at peak` and `--at worst`, by playing the run once, or twice.

use rayon::prelude::*;

use super::case;
use super::losses::{Losses, RestartOptions};
use super::result::{Case, worst_first};
use crate::base::error::Result;
use crate::base::units::Time;
use crate::model::StudyAdditions;
use crate::sim::Snapshot;
use crate::study::Simulation;

/// The most moments that are tested for the worst, and about how many cases all of them may have together.
const MOST_MOMENTS: usize = 200;
const MOST_TESTS: usize = 20_000;

/// How busy the cluster is from some moment until the next.
#[derive(Clone, Copy)]
struct Load {
    at: Time,
    /// The GPUs that the services' requests keep busy.
    requests: f64,
    /// The GPUs of the replicas that have had the time to start up.
    started: f64,
    /// The GPUs that are allocated.
    allocated: f64,
}

/// The load after each instant of the measured time, at each change of a service's demand, and when its new replicas have started up.
fn loads(simulation: &Simulation) -> Result<Vec<Load>> {
    let setup = &simulation.setup;
    let window = setup.scope.window;
    let (start, end) = (window.start, setup.until.unwrap_or(Time::NEVER));
    let prepared = simulation.prepare(StudyAdditions::default())?;
    let mut run = simulation.driver(prepared.policy, prepared.model, setup.until, ());
    let mut allocations = Vec::<(Time, f64)>::new();
    run.run_watching(end, |engine, ()| {
        let state = engine.state();
        let allocated = state.without_jobs().total_free_gpus() - state.occupancy().total_free_gpus();
        allocations.push((engine.now(), allocated.number()));
    })?;
    let services = setup.workload.services.iter();
    let steps = services
        .clone()
        .flat_map(|it| it.steps.iter().map(|step| step.start).chain(it.startup_ends(it.startups())));
    let mut moments =
        Vec::from_iter(allocations.iter().map(|it| it.0).chain(steps).filter(|&at| start < at && at < end));
    moments.push(start);
    moments.sort_unstable();
    moments.dedup();
    let loads = moments.into_iter().map(|at| Load {
        at,
        requests: services.clone().map(|it| it.busy_gpus(it.step_at(at).rate)).sum(),
        started: services.clone().map(|it| it.gpus_of(it.started_at(at, it.startups()))).sum(),
        allocated: allocations[allocations.partition_point(|it| it.0 <= at) - 1].1,
    });
    Ok(loads.collect())
}

/// The first of the busiest moments.
fn busiest(loads: &[Load]) -> Time {
    let order = |a: &&Load, b: &&Load| {
        a.requests
            .total_cmp(&b.requests)
            .then(a.started.total_cmp(&b.started))
            .then(a.allocated.total_cmp(&b.allocated))
    };
    loads.iter().rev().max_by(order).map_or(Time::ZERO, |load| load.at)
}

pub(super) fn peak(simulation: &Simulation) -> Result<Time> {
    loads(simulation).map(|loads| busiest(&loads))
}

/// Tests every moment of a short run, and of a long one the busiest in each of some equal parts. Returns the moment with
/// the worst case, and how many were tested if those were not all.
pub(super) fn worst(
    simulation: &Simulation,
    losses: &Losses,
    options: &RestartOptions,
) -> Result<(Time, Option<usize>)> {
    let loads = loads(simulation)?;
    let most = (MOST_TESTS / losses.len().max(1)).clamp(12, MOST_MOMENTS);
    let moments = Vec::from_iter(loads.chunks(loads.len().div_ceil(most)).map(busiest));
    let (mut run, _) = simulation.start_without_observers(StudyAdditions::default())?;
    let mut worst_cases = Vec::new();
    for &at in &moments {
        run.run_until(at)?;
        worst_cases.extend(
            worst_case(run.snapshot(), at, losses, options)
                .map(|case| (at, Case { jobs: Vec::new(), ..case })),
        );
    }
    let worst = worst_cases.into_iter().min_by(|(_, a), (_, b)| worst_first(a, b));
    Ok((worst.map_or(Time::ZERO, |(at, _)| at), (moments.len() < loads.len()).then_some(moments.len())))
}

/// The worst of all losses at one moment, and the first of those that are equally bad.
pub(super) fn worst_case(
    run: Snapshot<'_>,
    at: Time,
    losses: &Losses,
    options: &RestartOptions,
) -> Option<Case> {
    losses.par_iter().map(|loss| case::test(run, at, &loss, options)).min_by(worst_first)
}
