//! Explains why one job waited, was slowed or was evicted.
//!
//! The scenario is run once to record the job, and once more to inspect the cluster at the moments that mattered.

use rustc_hash::FxHashMap;

use indexmap::IndexMap;

use super::{JobExplanation, Sharer, Site, SlowdownExplanation, WaitExplanation};
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::wording::{nearest, quoted};
use crate::cluster::Facility;
use crate::fit::{Compiler, Reason};
use crate::measure::{Detail, State};
use crate::model::Model;
use crate::physics::{Route, readers};
use crate::rules::Place;
use crate::scheduler::as_kubernetes;
use crate::sim::{Driver, Engine};
use crate::state::{ClusterState, RunningJob};
use crate::study::capacity::{Funnel, TenantView};
use crate::study::{EpisodeRecord, Recording, Simulation, warnings};
use crate::workload::{JobId, Workload};

/// How many of the jobs that shared a bottleneck are named.
const MAX_SHARERS: usize = 5;
/// How many slowdowns, and how many evictions, are inspected.
const MAX_INSPECTED: usize = 20;
/// The search for a smaller request that fits tries this many sizes one by one, and then only powers of two.
const CONSECUTIVE_SIZES: u32 = 256;

/// The part of an explanation that an inspection fills in.
enum Subject {
    /// The longest stretch of the job's wait for one reason, with the place that was to blame.
    Wait(Reason, Option<Place>),
    /// An index into the explanation's slowdowns.
    Slowdown(usize),
    Eviction,
}

/// A moment at which the second run stops to inspect the cluster.
struct Inspection {
    at: Time,
    subject: Subject,
}

pub(super) fn explain(simulation: &Simulation, id: &str) -> Result<JobExplanation> {
    let job = find_job(&simulation.setup.workload, id)?;
    let recording = simulation.begin(Detail::Job(job))?.finish()?;
    let (mut run, _) = simulation.start_without_observers(Default::default())?;
    let model = run.engine.model().clone();
    let starts = Vec::from_iter(&recording.log.starts.all);
    let evictions = Vec::from_iter(&recording.log.starts.evictions);
    let mut explanation = JobExplanation::new(&recording, job, (&starts, &evictions), recording.episodes());
    let own = model.workload.job(job);
    let speed = model.model_speed(own, &recording.job(job).placement());
    explanation.obstacle =
        model.rejection(own).map(String::from).or_else(|| warnings::never_admitted(&model, own));
    explanation.speed =
        speed.gpu_model.map(|index| (model.cluster.nodes.gpu_models[index].name.clone(), speed.factor));
    explanation.warnings.clone_from(&recording.summary.warnings);
    for Inspection { at, subject } in inspections(&recording) {
        run.run_until(at)?;
        let engine = &run.engine;
        match subject {
            Subject::Slowdown(index) => {
                explanation.slowdowns[index].site.add_derates(engine);
                explanation.slowdowns[index].name_sharers(engine.state(), job);
            }
            Subject::Eviction => {
                let evictions =
                    explanation.placements.iter_mut().flat_map(|placement| &mut placement.eviction);
                for eviction in evictions.filter(|eviction| eviction.time == at.seconds()) {
                    eviction.site.add_derates(engine);
                }
            }
            Subject::Wait(reason, place) => {
                let (funnel, would_fit) = capacity_for(&run, job, at)?;
                let seconds = recording.job(job).wait_for(reason);
                let mut site = Site::new(&simulation.setup, place);
                site.add_derates(engine);
                let temperature = match site.facility {
                    Some(Facility::Supply(supply)) => engine.physics().temperature(supply as usize, at),
                    _ => None,
                };
                let mut limits = IndexMap::new();
                for episode in
                    first_waits(&recording, reason).filter(|episode| episode.cause() != reason.name())
                {
                    let interval = episode.interval();
                    *limits.entry(episode.cause().to_owned()).or_default() +=
                        (interval.end - interval.start).seconds();
                }
                let at = at.seconds();
                explanation.waits.push(WaitExplanation {
                    reason,
                    seconds,
                    limits,
                    site,
                    temperature,
                    at,
                    funnel,
                    would_fit,
                });
            }
        }
    }
    explanation.waits.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    Ok(explanation)
}

/// If ids repeat, finds the job that comes first in the input.
fn find_job(workload: &Workload, id: &str) -> Result<JobId> {
    let found =
        workload.arrivals().filter(|(_, job)| workload.id(job) == id).min_by_key(|(_, job)| job.position);
    found.map(|(job, _)| job).ok_or_else(|| {
        let ids = || workload.arrivals().map(|(_, job)| workload.id(job));
        let help = match (nearest(id, ids().take(100_000)), ids().next()) {
            (Some(nearest), _) => format!("did you mean {}?", quoted(nearest)),
            (_, Some(first)) => {
                format!("the first is {}; `rackwise run --out DIR` lists them all in jobs.csv", quoted(first))
            }
            _ => "the scenario has no jobs".to_owned(),
        };
        Error::new(format!("no job of the run has the id {}", quoted(id))).help(help)
    })
}

/// The stretches in which the one recorded job waited for a reason, before its first start.
fn first_waits(recording: &Recording, reason: Reason) -> impl Iterator<Item = EpisodeRecord<'_>> {
    recording.episodes().filter(move |episode| {
        let is_first =
            episode.job().is_some_and(|job| job.start().is_none_or(|start| episode.start() < start));
        is_first && episode.state() == State::Constrained && Reason::of_cause(episode.cause()) == Some(reason)
    })
}

/// The moments that mattered to the one recorded job, in order of time.
fn inspections(recording: &Recording) -> Vec<Inspection> {
    let waits = Reason::ALL.into_iter().filter_map(|reason| {
        let longest = first_waits(recording, reason).min_by_key(|episode| {
            let interval = episode.interval();
            std::cmp::Reverse(interval.end - interval.start)
        })?;
        let at = longest.interval().start;
        Some(Inspection { at, subject: Subject::Wait(reason, longest.kind().place) })
    });
    let mut inspections: Vec<_> = waits.collect();
    for (index, (_, slowdown)) in recording.log.slowdowns.iter().take(MAX_INSPECTED).enumerate() {
        inspections.push(Inspection { at: slowdown.worst_at, subject: Subject::Slowdown(index) });
    }
    for eviction in recording.log.starts.evictions.iter().take(MAX_INSPECTED) {
        inspections.push(Inspection { at: eviction.time, subject: Subject::Eviction });
    }
    inspections.sort_by_key(|inspection| inspection.at);
    inspections
}

/// Returns the capacity funnel of a waiting job, and the most GPUs with which its request would have fitted.
fn capacity_for(run: &Driver<()>, id: JobId, at: Time) -> Result<(Funnel, f64)> {
    let (state, policy) = (run.engine.state(), &*run.policy);
    let (model, job) = (&*state.model, state.model.workload.job(id));
    let need = &model.needs[state.need_of(id, at)];
    let allowances = as_kubernetes(&*run.scheduler).and_then(|it| it.allowances(id, model));
    let mut view = TenantView::new(state, need, job.tenant, at, job.time_limit());
    view.allowances = allowances.as_deref();
    let funnel = view.funnel(need);
    let mut compiler = Compiler::new(&model.cluster);
    let asked = &model.workload.requests.whole(job.request);
    let is_relaxed = asked.relax_after.is_some_and(|wait| job.submit + wait <= at);
    let asked = if is_relaxed { compiler.relaxed(asked)? } else { asked.clone() };
    let uses_fallback = state.need_of(id, at) != model.needs.own(job, at);
    let asked = if uses_fallback { compiler.fallen_back(&asked)? } else { asked };
    let own = asked.gpus().floor();
    let from = own.min(funnel.matching as u32);
    let powers_of_two = (0..u32::BITS)
        .rev()
        .map(|power| 1 << power)
        .filter(|&gpus| gpus < from.saturating_sub(CONSECUTIVE_SIZES));
    for gpus in (1..=from).rev().take(CONSECUTIVE_SIZES as usize + 1).chain(powers_of_two) {
        let smaller = compiler.tightened(&asked.resized(gpus), |need| policy.tighten(need))?;
        let smaller = compiler.need(&smaller)?;
        if view.refusal(&smaller).is_none() && view.has_allowance(&smaller) {
            return Ok((funnel, gpus.into()));
        }
    }
    let share = if own == 0 { funnel.usable.min(asked.gpus().number()) } else { 0.0 };
    Ok((funnel, share))
}

impl Site {
    /// Notes the events that derate the place at the engine's current time.
    fn add_derates(&mut self, engine: &Engine) {
        for (name, share) in self
            .facility
            .into_iter()
            .flat_map(|facility| engine.infrastructure().derates(engine.model(), facility))
        {
            *self.derates.entry(name.to_owned()).or_insert(1.0) *= share;
        }
    }
}

impl SlowdownExplanation {
    /// Notes the other running jobs that use the limit which slows `job`.
    fn name_sharers(&mut self, state: &ClusterState, job: JobId) {
        let (model, workload) = (&*state.model, &state.model.workload);
        if matches!(self.site.facility, Some(Facility::Level(_) | Facility::Node(_))) {
            return;
        }
        let Some((_, own)) = state.running_jobs().find(|(_, running)| running.job == job) else { return };
        let mut demands: Vec<_> = state
            .running_jobs()
            .map(|(_, running)| (demand_on(model, running, own, self.site.facility), running.job))
            .collect();
        let total: f64 = demands.iter().map(|&(demand, _)| demand).sum();
        demands.retain(|&(demand, other)| demand > 0.0 && other != job);
        demands.sort_by(|(a, job_a), (b, job_b)| b.total_cmp(a).then(job_a.cmp(job_b)));
        let sharers = demands.iter().take(MAX_SHARERS).map(|&(demand, other)| Sharer {
            id: workload.id(workload.job(other)).to_owned(),
            tenant: Some(workload.tenant(workload.job(other).tenant).to_owned())
                .filter(|name| !name.is_empty()),
            share: demand / total,
        });
        self.others = (total > 0.0).then_some(demands.len());
        self.shared_with = sharers.collect();
    }
}

/// A running job's demand on a limit, in a unit that suits the limit. With no facility, the limit is the GPU that
/// the job `own` shares.
fn demand_on(model: &Model, running: &RunningJob, own: &RunningJob, facility: Option<Facility>) -> f64 {
    let cluster = &model.cluster;
    let job = model.workload.job(running.job);
    let placement = &running.allocation.placement;
    let profile = &cluster.profiles[model.profile(job)];
    match facility {
        Some(Facility::Supply(supply)) => cluster
            .plant
            .draws(&running.allocation)
            .filter(|&(index, _)| index == supply as usize)
            .map(|(_, draws)| draws.peak as f64)
            .sum(),
        Some(Facility::Network(domain)) => {
            let gpu_model = model.model_speed(job, placement).gpu_model;
            let route = Route::new(cluster, profile, gpu_model, placement, &FxHashMap::default());
            route.uplinks.iter().filter(|uplink| uplink.0 == domain).map(|uplink| uplink.1 * route.rate).sum()
        }
        Some(Facility::Store(store)) => {
            let stores = readers(cluster, model.dataset_stores(job).iter().copied(), placement).into_iter();
            stores
                .filter(|reader| reader.0 == store as usize)
                .map(|reader| f64::from(reader.1) * profile.storage.rate)
                .sum()
        }
        _ => match [running, own].map(|running| running.allocation.slice.map(|slice| slice.gpu)) {
            [Some(gpu), Some(own)] if gpu == own => model.workload.gpus(job).number(),
            _ => 0.0,
        },
    }
}
