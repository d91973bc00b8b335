//! How fast the running jobs work, given the power, cooling, network and storage that they share.
//!
//! Changes are gathered during an instant, and `settle` then works out their effects: on the fill level of each limit
//! (`solver`), on the draws and temperatures of the power and cooling domains (`supplies`), on each job's bottlenecks
//! (`bottlenecks`) and on its pace (`speed_groups`).
//!
//! A job that nothing could ever slow is *steady*. It costs next to nothing here: only its draw is counted
//! (`steady`). Running jobs are known by the index of their `RunningId`.

mod bottlenecks;
mod curve;
mod draws;
mod limit_map;
mod pace;
mod progress;
mod route;
mod solver;
mod speed_groups;
mod steady;
mod supplies;
mod temperatures;
mod uploads;

use std::sync::Arc;

use bottlenecks::Bottlenecks;

pub(crate) use draws::Draw;
use limit_map::{LimitMap, microwatts_of_use, use_of_microwatts};
use pace::SpeedKey;
pub(crate) use pace::{Bottleneck, NormalSpeed, Pace, Pause, SlowGpu, SlowdownCause};
use progress::JobProgress;
pub(crate) use progress::{JobStart, Milestone};
pub(crate) use route::{Route, readers};
use rustc_hash::FxHashMap;
use solver::{Solver, TouchedLimit};
use speed_groups::SpeedGroups;
use steady::SteadyJobs;
use supplies::{Changes, Supplies};
use uploads::Uploads;

use crate::base::units::Time;
use crate::cluster::{Cluster, DomainId, Facility, Placement};
use crate::profile::ProfileId;

/// A change that `settle` has found. Within one instant, a later event replaces an earlier one on the same subject.
#[derive(Clone, Copy)]
pub(crate) enum PhysicsEvent<'a> {
    /// The jobs of a speed group have this pace from now on. The numbers of speed groups are reused.
    Paced { speed_group: usize, profile: ProfileId, pace: &'a Pace },
    /// The running job with the index `id` is in this speed group from now on.
    Joined { id: usize, speed_group: usize },
    /// The new fill level of a supply that has others inside it, as a share of a GPU's range from idle to TDP.
    Level { supply: usize, level: f64 },
    /// What a supply draws from now on. Only a cooling domain has a temperature.
    Drawing { supply: usize, draw: Draw, temperature: Option<f64> },
    /// The watts of all nodes.
    Total(f64),
}

/// The progress of the running jobs, and the state of the shared limits that can slow them.
#[derive(Clone)]
pub(crate) struct Physics {
    cluster: Arc<Cluster>,
    limit_map: Arc<LimitMap>,
    solver: Solver,
    supplies: Supplies,
    bottlenecks: Bottlenecks,
    speed_groups: SpeedGroups,
    /// Indexed by running job. A steady job has `None`.
    jobs: Vec<Option<JobProgress>>,
    steady: SteadyJobs,
    /// Whether a GPU may turn slow at some time, so that no job is steady.
    pub may_have_slow_gpus: bool,
    uploads: Uploads,
    /// The microwatts that the solver last found all nodes to draw, without the steady jobs.
    solved_draw: i64,
    /// The milestones that running jobs have reached, which the simulation has yet to act on.
    pub reached: Vec<(usize, Milestone)>,
    /// Indexed by store: whether it is out of service.
    is_store_lost: Vec<bool>,
    /// The running jobs whose speed key may have changed.
    dirty: Vec<usize>,
    /// For each derated network domain without an uplink limit, the share of its bandwidth that remains.
    bandwidth_derates: FxHashMap<DomainId, f64>,
    /// When peak temperatures begin to count. It is `Time::NEVER` once they do.
    warmup: Time,
    /// Empty between calls of `settle`, and kept only to reuse its memory.
    changes: Changes,
}

impl Physics {
    /// If `tracks_warm` is set, `pop_warmth_change` reports the cooling domains that come within `WARM_MARGIN_DEGREES`
    /// of their maximum temperature, or fall back from it.
    pub fn new(cluster: Arc<Cluster>, tracks_warm: bool, warmup: Time) -> Self {
        let limit_map = Arc::new(LimitMap::new(&cluster));
        let mut solver = Solver::new(limit_map.nestings.iter().copied());
        for domain in (0..cluster.topology.domains().len()).map(DomainId::new) {
            let links = cluster.fabric.levels[cluster.topology.domain(domain).level.index()];
            solver.set_limit(limit_map.uplink(domain), limit_map.use_of_rate(links.uplink));
        }
        for (index, store) in cluster.fabric.stores.iter().enumerate() {
            solver.set_limit(limit_map.store(index), limit_map.use_of_rate(store.bandwidth));
        }
        Self {
            supplies: Supplies::new(&cluster.plant, &limit_map, tracks_warm, &mut solver),
            limit_map,
            solver,
            bottlenecks: Bottlenecks::default(),
            speed_groups: SpeedGroups::default(),
            jobs: Vec::new(),
            steady: SteadyJobs::default(),
            may_have_slow_gpus: false,
            uploads: Uploads::default(),
            solved_draw: 0,
            dirty: Vec::new(),
            reached: Vec::new(),
            is_store_lost: vec![false; cluster.fabric.stores.len()],
            bandwidth_derates: FxHashMap::default(),
            warmup: if warmup > Time::ZERO && !cluster.plant.supplies.is_empty() {
                warmup
            } else {
                Time::NEVER
            },
            changes: Changes::default(),
            cluster,
        }
    }

    /// When a job next ends or changes phase, or a temperature has to be looked at.
    #[inline]
    pub fn next_time(&self) -> Time {
        let next_milestone = self.speed_groups.next_time().min(self.uploads.next_time());
        next_milestone.min(self.supplies.temperatures.next_time()).min(self.warmup)
    }

    /// Whether any job is getting on with its work.
    #[inline]
    pub fn is_working(&self) -> bool {
        self.speed_groups.next_time().min(self.uploads.next_time()) != Time::NEVER
    }

    /// Passes the milestones and the thermal timers that are due. Call this first at each instant.
    #[inline(always)]
    pub fn advance(&mut self, now: Time) {
        while let Some(id) = self.uploads.due(now) {
            self.complete_upload(id, now);
        }
        while let Some(id) = self.speed_groups.due(now) {
            self.pass_milestone(id, now);
        }
        self.supplies.wake(now, &mut self.solver);
        if now >= self.warmup {
            self.supplies.forget_peaks(now, &mut self.solver);
            self.warmup = Time::NEVER;
        }
    }

    /// Powers nodes on or off. Nodes that are out of service draw nothing.
    pub fn set_powered(&mut self, nodes: &Placement, is_on: bool) {
        let plant = &self.cluster.plant;
        for (cell, nodes) in nodes.parts.iter().flat_map(|&part| plant.split(part)) {
            let idle = use_of_microwatts(plant.cells[cell as usize].idle_of_node * i64::from(nodes));
            for &entry in &self.limit_map.entries[cell as usize] {
                self.solver.add_base(entry, if is_on { idle } else { -idle });
            }
        }
    }

    /// Takes a store out of service, or puts it back. Nodes read from the first store in service that they reach.
    pub fn set_store_lost(&mut self, store: usize, is_lost: bool) {
        self.is_store_lost[store] = is_lost;
        self.update_traffic_of(|progress| {
            progress.dataset_stores.contains(&store) || progress.pause == Some(Pause::Checkpoint)
        });
    }

    /// Sets a facility's limit to the share `to` of its rating.
    pub fn derate(&mut self, facility: Facility, to: f64, now: Time) {
        let (fabric, limit_map) = (&self.cluster.fabric, &self.limit_map);
        match facility {
            Facility::Supply(supply) => self.supplies.derate(supply as usize, to, now, &mut self.solver),
            Facility::Store(store) => {
                let rate = if to > 0.0 { fabric.stores[store as usize].bandwidth * to } else { 0.0 };
                self.solver.set_limit(limit_map.store(store as usize), limit_map.use_of_rate(rate));
            }
            Facility::Network(domain) => {
                match fabric.levels[self.cluster.topology.domain(domain).level.index()].uplink {
                    f64::INFINITY => self.derate_bandwidth(domain, to),
                    uplink => {
                        self.solver.set_limit(limit_map.uplink(domain), limit_map.use_of_rate(uplink * to))
                    }
                }
            }
            Facility::Level(_) | Facility::Node(_) => unreachable!("only domains are derated"),
        }
    }

    /// Whether a supply holds its GPUs to its limit now, as a power domain always does.
    pub fn is_enforced(&mut self, supply: usize, now: Time) -> bool {
        self.supplies.temperatures.is_limiting(supply) && {
            self.supplies.advance(supply, now, &mut self.solver);
            self.supplies.temperatures.is_limiting(supply)
        }
    }

    /// The next cooling domain that has become warm or ceased to be, and whether it is warm now. *Warm* means within
    /// `WARM_MARGIN_DEGREES` of the maximum temperature.
    #[inline]
    pub fn pop_warmth_change(&mut self) -> Option<(usize, bool)> {
        self.supplies.warmth_changes.pop().map(|supply| (supply, self.supplies.temperatures.is_warm(supply)))
    }

    /// A cooling domain's temperature in °C, at any time up to the next instant.
    pub fn temperature(&self, supply: usize, now: Time) -> Option<f64> {
        self.supplies.temperatures.temperature(supply, now)
    }

    /// How long a cooling domain would take to reach its maximum temperature, if its heat stayed as it is and it had only
    /// the share `left` of its capacity. `None` if it never would.
    pub fn millis_to_max_temperature(&self, supply: usize, left: f64, now: Time) -> Option<f64> {
        let domain = &self.cluster.plant.supplies[supply];
        let (cooling, draw) = (domain.cooling?, self.supplies.draws.get(supply));
        // As shares of the capacity, and of the rise from the coolant's temperature to the maximum.
        let heat = draw.at(limit_map::share_of_level(self.solver.level(draw.capped_by))) / domain.limit;
        let rise =
            (self.temperature(supply, now)? - cooling.supply) / (cooling.max_temperature - cooling.supply);
        let lags = match left {
            _ if heat <= left * (1.0 + 1e-9) => return None,
            0.0 => (1.0 - rise) / heat,
            _ => libm::log((heat - left * rise) / (heat - left)) / left,
        };
        Some(lags.max(0.0) * cooling.lag.millis() as f64)
    }

    /// A cooling domain's highest temperature since the warm-up, in °C.
    pub fn peak_temperature(&self, supply: usize, now: Time) -> Option<f64> {
        self.supplies.temperatures.peak(supply, now)
    }

    /// Works out the effects of this instant's changes, and reports them. Call this last at each instant.
    #[inline]
    pub fn settle(&mut self, now: Time, notify: impl FnMut(PhysicsEvent<'_>)) {
        if !(self.dirty.is_empty() && self.solver.is_settled() && self.cluster.plant.supplies.is_empty()) {
            self.solve(now, notify);
        }
    }

    /// The watts that all nodes draw, once `settle` has been called.
    pub fn total_draw(&self) -> f64 {
        (self.solved_draw + self.steady.draw()) as f64 / 1e6
    }

    /// Finds the new fill levels, and moves each job that they affect to the speed group of its new speed key.
    #[inline(never)]
    fn solve(&mut self, now: Time, mut notify: impl FnMut(PhysicsEvent<'_>)) {
        self.supplies.settle(now, &self.limit_map, &mut self.solver, &mut self.changes, &mut notify);
        self.uploads.update_speeds(&self.solver, now);
        let Self {
            cluster,
            limit_map,
            solver,
            bottlenecks,
            speed_groups,
            jobs,
            dirty,
            solved_draw,
            changes,
            ..
        } = self;
        let mut invalidate = |id| mark_dirty(jobs, dirty, id);
        for supply in changes.holder_changed.drain(..) {
            bottlenecks.review(supply, true, solver, &mut invalidate);
        }
        for TouchedLimit { limit, level_before } in changes.touched.drain(..) {
            if limit == limit_map.meter {
                *solved_draw = microwatts_of_use(solver.limits[limit].curve.used);
            } else if solver.level(limit) != level_before {
                bottlenecks.review(limit, false, solver, &mut invalidate);
                speed_groups.update_paces(limit, now, |speed_group, speed_key| {
                    report_pace(
                        speed_group,
                        speed_key,
                        speed_key.pace(cluster, limit_map, solver),
                        &mut notify,
                    )
                });
            }
        }
        for id in dirty.drain(..) {
            let Some(progress) = jobs[id].as_mut().filter(|progress| progress.is_dirty) else { continue };
            progress.is_dirty = false;
            progress.speed_key.bottlenecks = bottlenecks.find(id, solver);
            let speed_key = progress.present_speed_key();
            if speed_groups.speed_key_of(id) != Some(&speed_key) {
                let left = speed_groups.leave(id, now).unwrap_or(progress.left);
                let time_per_work = |speed_group| {
                    report_pace(
                        speed_group,
                        &speed_key,
                        speed_key.pace(cluster, limit_map, solver),
                        &mut notify,
                    )
                };
                let speed_group = speed_groups.join(id, speed_key, left, now, time_per_work);
                notify(PhysicsEvent::Joined { id, speed_group });
            }
        }
    }

    /// Derates the bandwidth inside a network domain, and reroutes the jobs that have nodes there.
    fn derate_bandwidth(&mut self, domain: DomainId, to: f64) {
        if to < 1.0 {
            self.bandwidth_derates.insert(domain, to);
        } else {
            self.bandwidth_derates.remove(&domain);
        }
        let topology = self.cluster.topology.clone();
        let is_inside = |(node, _)| topology.chain(node).any(|own| own == domain);
        self.update_traffic_of(|progress| {
            progress.placement.as_ref().is_some_and(|placement| placement.nodes().any(is_inside))
        });
    }

    /// Works out the network and storage traffic of the affected jobs again.
    fn update_traffic_of(&mut self, is_affected: impl Fn(&JobProgress) -> bool) {
        for id in 0..self.jobs.len() {
            if self.jobs[id].as_ref().is_some_and(&is_affected) {
                self.update_traffic(id);
            }
        }
    }
}

/// Queues a running job, at most once, to have its speed key worked out again.
fn mark_dirty(jobs: &mut [Option<JobProgress>], dirty: &mut Vec<usize>, id: usize) {
    if let Some(progress) = &mut jobs[id]
        && !std::mem::replace(&mut progress.is_dirty, true)
    {
        dirty.push(id);
    }
}

/// Reports a speed group's pace, and returns the pace's `time_per_work`.
fn report_pace(
    speed_group: usize,
    speed_key: &SpeedKey,
    pace: Pace,
    notify: &mut impl FnMut(PhysicsEvent<'_>),
) -> f64 {
    notify(PhysicsEvent::Paced { speed_group, profile: speed_key.profile, pace: &pace });
    pace.time_per_work
}
