//! How fast the running jobs work, given the power, cooling, network and storage that they share.
//!
//! Changes are gathered during an instant, and `settle` then follows them: to the levels of the limits (`solver`),
//! to draws and temperatures (`supplies`), to each job's bottleneck (`bottlenecks`) and to its pace (`cohorts`).

mod bottlenecks;
mod cohorts;
mod curve;
mod draws;
mod heat;
mod pace;
mod route;
mod runners;
mod solver;
mod supplies;
mod wiring;

use std::sync::Arc;

use bottlenecks::Bottlenecks;
use cohorts::Cohorts;
use curve::Level;
pub(crate) use draws::Draw;
use pace::Gait;
pub(crate) use pace::{Drag, Pace, Pause};
pub(crate) use route::{Route, readers};
use runners::Runner;
pub(crate) use runners::{Milestone, Work};
use rustc_hash::FxHashMap;
use solver::Solver;
use supplies::Supplies;
use wiring::{Wiring, use_of_microwatts, watts_of_use};

use crate::cluster::{Cluster, DomainId, Facility, Placement};
use crate::profile::ProfileId;
use crate::units::Time;

/// What has changed, as `settle` finds it. Later news of one instant replaces earlier.
#[derive(Clone, Copy)]
pub(crate) enum News<'a> {
    /// The jobs of a cohort have this pace from now on. The numbers of cohorts are used again.
    Paced {
        cohort: usize,
        profile: ProfileId,
        pace: &'a Pace,
    },
    Joined {
        run: usize,
        cohort: usize,
    },
    /// The level of a supply that has others inside it, as a share of the range of a GPU.
    Level {
        supply: usize,
        level: f64,
    },
    /// Only a cooling domain has a temperature.
    Drawing {
        supply: usize,
        draw: Draw,
        temperature: Option<f64>,
    },
    /// The watts of all nodes.
    Total(f64),
}

#[derive(Clone)]
pub(crate) struct Physics<'a> {
    cluster: &'a Cluster,
    wiring: Arc<Wiring>,
    solver: Solver,
    supplies: Supplies<'a>,
    bottlenecks: Bottlenecks,
    cohorts: Cohorts,
    /// By run.
    runners: Vec<Option<Runner<'a>>>,
    /// What runs have come to, for the world to follow up.
    pub reached: Vec<(usize, Milestone)>,
    /// By store.
    is_cut: Vec<bool>,
    /// The runs whose gait may have changed.
    doubted: Vec<usize>,
    /// What is left of the bandwidth of some network domains.
    narrowed: FxHashMap<DomainId, f64>,
    /// When peak temperatures begin to count, until they have.
    warmup: Time,
    touched: Vec<(usize, Level)>,
    flipped: Vec<usize>,
}

impl<'a> Physics<'a> {
    /// `minds_warmth` asks for news of cooling domains that come within a margin of their maximum, or leave it.
    pub fn new(cluster: &'a Cluster, minds_warmth: bool, warmup: Time) -> Self {
        let wiring = Arc::new(Wiring::new(cluster));
        let mut solver = Solver::new(wiring.nestings.iter().copied());
        for domain in (0..cluster.topology.domains().len()).map(DomainId::new) {
            let links = cluster.fabric.levels[cluster.topology.domain(domain).level.index()];
            solver.set_limit(wiring.uplink(domain), wiring.use_of_rate(links.uplink));
        }
        for (index, store) in cluster.fabric.stores.iter().enumerate() {
            solver.set_limit(wiring.store(index), wiring.use_of_rate(store.bandwidth));
        }
        Self {
            cluster,
            supplies: Supplies::new(&cluster.plant, &wiring, minds_warmth, &mut solver),
            wiring,
            solver,
            bottlenecks: Bottlenecks::default(),
            cohorts: Cohorts::default(),
            runners: Vec::new(),
            doubted: Vec::new(),
            reached: Vec::new(),
            is_cut: vec![false; cluster.fabric.stores.len()],
            narrowed: FxHashMap::default(),
            warmup: if warmup > Time::ZERO { warmup } else { Time::NEVER },
            touched: Vec::new(),
            flipped: Vec::new(),
        }
    }

    /// When a job next ends or changes phase, or a temperature has to be looked at.
    pub fn next_time(&self) -> Time {
        self.cohorts.next_time().min(self.supplies.heat.next_time()).min(self.warmup)
    }

    /// Whether any job is getting on with its work.
    pub fn is_working(&self) -> bool {
        self.cohorts.next_time() != Time::NEVER
    }

    /// Comes first at each instant.
    pub fn advance(&mut self, now: Time) {
        while let Some(run) = self.cohorts.due(now) {
            self.pass_milestone(run, now);
        }
        self.supplies.wake(now, &mut self.solver);
        if now >= self.warmup {
            self.supplies.forget_peaks(now, &mut self.solver);
            self.warmup = Time::NEVER;
        }
    }

    /// Nodes that are out of service draw nothing.
    pub fn switch(&mut self, nodes: &Placement, is_on: bool) {
        let plant = &self.cluster.plant;
        for (cell, nodes) in nodes.parts.iter().flat_map(|&part| plant.split(part)) {
            let idle = use_of_microwatts(plant.cells[cell as usize].idle_of_node * i64::from(nodes));
            self.wiring.entries[cell as usize]
                .iter()
                .for_each(|&entry| self.solver.add_base(entry, if is_on { idle } else { -idle }));
        }
    }

    /// Nodes read from the first store that is not cut off.
    pub fn cut_off(&mut self, store: usize, is_cut: bool) {
        self.is_cut[store] = is_cut;
        self.reconnect(|runner| runner.holders.contains(&store) || runner.pause == Some(Pause::Checkpoint));
    }

    /// `to` is the share of its rated limit that it has from now on.
    pub fn derate(&mut self, facility: Facility, to: f64, now: Time) {
        let (fabric, wiring) = (&self.cluster.fabric, &self.wiring);
        match facility {
            Facility::Supply(supply) => self.supplies.derate(supply as usize, to, now, &mut self.solver),
            Facility::Store(store) => {
                let rate = if to > 0.0 { fabric.stores[store as usize].bandwidth * to } else { 0.0 };
                self.solver.set_limit(wiring.store(store as usize), wiring.use_of_rate(rate));
            }
            Facility::Network(domain) => {
                match fabric.levels[self.cluster.topology.domain(domain).level.index()].uplink {
                    f64::INFINITY => self.narrow(domain, to),
                    uplink => self.solver.set_limit(wiring.uplink(domain), wiring.use_of_rate(uplink * to)),
                }
            }
            Facility::Level(_) => unreachable!("only domains are derated"),
        }
    }

    /// Whether a supply holds its GPUs to its limit now, as a power domain always does.
    pub fn is_enforced(&mut self, supply: usize, now: Time) -> bool {
        self.supplies.heat.is_hot(supply) && {
            self.supplies.advance(supply, now, &mut self.solver);
            self.supplies.heat.is_hot(supply)
        }
    }

    /// The next supply that has become warm or ceased to be, with which it is.
    pub fn pop_turned(&mut self) -> Option<(usize, bool)> {
        self.supplies.turned.pop().map(|supply| (supply, self.supplies.heat.is_warm(supply)))
    }

    /// A cooling domain's, at any time up to the next instant.
    pub fn temperature(&self, supply: usize, now: Time) -> Option<f64> {
        self.supplies.heat.temperature(supply, now)
    }

    /// The most that this has been since the warm-up.
    pub fn peak_temperature(&self, supply: usize, now: Time) -> Option<f64> {
        self.supplies.heat.peak(supply, now)
    }

    /// Comes last at each instant.
    pub fn settle(&mut self, now: Time, mut tell: impl FnMut(News<'_>)) {
        let (mut touched, mut flipped) =
            (std::mem::take(&mut self.touched), std::mem::take(&mut self.flipped));
        self.supplies.settle(now, (&self.wiring, &mut self.solver), (&mut touched, &mut flipped), &mut tell);
        let Self { cluster, wiring, solver, bottlenecks, cohorts, runners, doubted, .. } = self;
        let mut doubt = |run| note_doubt(runners, doubted, run);
        flipped.drain(..).for_each(|supply| bottlenecks.review(supply, true, solver, &mut doubt));
        for (limit, before) in touched.drain(..) {
            if limit == wiring.meter {
                tell(News::Total(watts_of_use(solver.limits[limit].curve.used)));
            } else if solver.level(limit) != before {
                bottlenecks.review(limit, false, solver, &mut doubt);
                cohorts.repace(limit, now, |cohort, gait| {
                    announce(cohort, gait, gait.pace(cluster, wiring, solver), &mut tell)
                });
            }
        }
        for run in doubted.drain(..) {
            let Some(runner) = runners[run].as_mut().filter(|runner| runner.is_doubted) else { continue };
            (runner.is_doubted, runner.gait.bottlenecks) = (false, bottlenecks.of(run, solver));
            let gait = runner.present_gait();
            if cohorts.gait_of(run) != Some(&gait) {
                let left = cohorts.leave(run, now).unwrap_or(runner.left);
                let step = |cohort| announce(cohort, &gait, gait.pace(cluster, wiring, solver), &mut tell);
                let cohort = cohorts.join(run, gait, left, now, step);
                tell(News::Joined { run, cohort });
            }
        }
        (self.touched, self.flipped) = (touched, flipped);
    }

    fn narrow(&mut self, domain: DomainId, to: f64) {
        _ = if to < 1.0 { self.narrowed.insert(domain, to) } else { self.narrowed.remove(&domain) };
        let topology = &self.cluster.topology;
        let is_inside = |(node, _)| topology.chain(node).any(|own| own == domain);
        self.reconnect(|runner| {
            runner.placement.as_ref().is_some_and(|placement| placement.nodes().any(is_inside))
        });
    }

    fn reconnect(&mut self, is_affected: impl Fn(&Runner<'_>) -> bool) {
        for run in 0..self.runners.len() {
            if self.runners[run].as_ref().is_some_and(&is_affected) {
                self.connect(run);
            }
        }
    }
}

fn note_doubt(runners: &mut [Option<Runner<'_>>], doubted: &mut Vec<usize>, run: usize) {
    if let Some(runner) = &mut runners[run]
        && !std::mem::replace(&mut runner.is_doubted, true)
    {
        doubted.push(run);
    }
}

/// Returns the step.
fn announce(cohort: usize, gait: &Gait, pace: Pace, tell: &mut impl FnMut(News<'_>)) -> f64 {
    tell(News::Paced { cohort, profile: gait.profile, pace: &pace });
    pace.step
}
