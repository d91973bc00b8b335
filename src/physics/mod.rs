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
mod solver;
mod supplies;
mod wiring;

use std::sync::Arc;

use bottlenecks::{Bottlenecks, Channel};
use cohorts::Cohorts;
use curve::Level;
pub(crate) use draws::Draw;
use pace::Gait;
pub(crate) use pace::{Drag, Pace};
pub(crate) use route::{Route, readers};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use solver::{Solver, UserId};
use supplies::Supplies;
use wiring::{Wiring, watts_of_use, weight_of_nodes};

use crate::cluster::{Allocation, Cluster, DomainId, Facility, Placement};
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

/// A job as it starts.
pub(crate) struct Work<'a> {
    pub profile: ProfileId,
    pub duration: Time,
    pub allocation: &'a Allocation,
    /// The stores that hold its dataset.
    pub holders: &'a [usize],
}

#[derive(Clone)]
struct Runner {
    gait: Gait,
    duration: Time,
    /// The work after which its phase changes, or it ends.
    milestone: Time,
    /// The work up to that, while it is in no cohort.
    left: f64,
    /// Its cells, each with the microwatts from idle to TDP of its GPUs there.
    cells: SmallVec<[(u32, i64); 2]>,
    /// Of its uplinks, and of its stores.
    users: [Option<UserId>; 2],
    /// Kept if it uses the network.
    placement: Option<Box<Placement>>,
    is_doubted: bool,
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
    runners: Vec<Option<Runner>>,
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

    /// Comes first at each instant. It adds the runs that have done their work to `finished`.
    pub fn advance(&mut self, now: Time, finished: &mut Vec<usize>) {
        while let Some(run) = self.cohorts.due(now) {
            let beyond = self.cohorts.leave(run, now).unwrap_or(0.0).min(0.0);
            let Runner { milestone, duration, .. } = *self.runner(run);
            if milestone == duration {
                finished.push(run);
            } else {
                self.load(run, -1);
                self.begin_phase(run, milestone, beyond);
            }
        }
        self.supplies.wake(now, &mut self.solver);
        if now >= self.warmup {
            self.supplies.forget_peaks(now, &mut self.solver);
            self.warmup = Time::NEVER;
        }
    }

    pub fn start(&mut self, run: usize, Work { profile, duration, allocation, holders }: Work<'_>) {
        let (plant, placement) = (&self.cluster.plant, &allocation.placement);
        let (mut cells, mut model) = (SmallVec::new(), None);
        for &part in placement.parts.iter().filter(|part| part.gpus > 0) {
            for (cell, nodes) in plant.split(part) {
                cells.push((cell, plant.cells[cell as usize].at_tdp(allocation.charge_on(part) * nodes)));
                model = plant.cells[cell as usize].model.map(|model| model as u32);
            }
        }
        let entries = cells.iter().flat_map(|&(cell, _)| &self.wiring.entries[cell as usize]);
        let mut entries: SmallVec<[usize; 8]> =
            entries.copied().filter(|&entry| entry != self.wiring.meter).collect();
        entries.sort_unstable();
        entries.dedup();
        self.bottlenecks.add(run, Channel::Power, entries.into_iter(), &self.solver);

        let traffic = &self.cluster.profiles[profile];
        let talks = traffic.network.share + traffic.group.share > 0.0 && placement.nodes().nth(1).is_some();
        let gait = Gait {
            profile,
            model,
            load: 0,
            slicing: 1_f64.to_bits(),
            network: None,
            group: None,
            bottlenecks: [None; 3],
        };
        *crate::slab::grown(&mut self.runners, run) = Some(Runner {
            gait,
            duration,
            milestone: Time::ZERO,
            left: 0.0,
            cells,
            users: [None; 2],
            placement: talks.then(|| Box::new(placement.clone())),
            is_doubted: false,
        });
        self.begin_phase(run, Time::ZERO, 0.0);
        self.route(run);
        if traffic.storage.share > 0.0 && !holders.is_empty() {
            let readers = readers(self.cluster, holders, placement).into_iter();
            let entries: SmallVec<[_; 2]> = readers
                .map(|(store, nodes)| (self.wiring.store(store), weight_of_nodes(nodes.into())))
                .collect();
            self.connect(run, Channel::Storage, traffic.storage.rate, &entries);
        }
    }

    pub fn stop(&mut self, run: usize, now: Time) {
        self.cohorts.leave(run, now);
        self.load(run, -1);
        self.bottlenecks.remove(run, Channel::Power);
        self.disconnect(run, Channel::Network);
        self.disconnect(run, Channel::Storage);
        self.runners[run] = None;
    }

    /// Time-slicing makes it take so many times as long from now on.
    pub fn slice(&mut self, run: usize, times: f64) {
        self.runner(run).gait.slicing = times.to_bits();
        self.doubt(run);
    }

    /// `to` is the share of its rated limit that it has from now on.
    pub fn derate(&mut self, facility: Facility, to: f64, now: Time) {
        let (fabric, wiring) = (&self.cluster.fabric, &self.wiring);
        match facility {
            Facility::Supply(supply) => self.supplies.derate(supply as usize, to, now, &mut self.solver),
            Facility::Store(store) => {
                let rate = fabric.stores[store as usize].bandwidth * to;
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
            if cohorts.gait_of(run) != Some(&runner.gait) {
                let (gait, left) = (runner.gait, cohorts.leave(run, now).unwrap_or(runner.left));
                let step = |cohort| announce(cohort, &gait, gait.pace(cluster, wiring, solver), &mut tell);
                let cohort = cohorts.join(run, gait, left, now, step);
                tell(News::Joined { run, cohort });
            }
        }
        (self.touched, self.flipped) = (touched, flipped);
    }

    fn runner(&mut self, run: usize) -> &mut Runner {
        self.runners[run].as_mut().expect("the run has started")
    }

    fn doubt(&mut self, run: usize) {
        note_doubt(&mut self.runners, &mut self.doubted, run);
    }

    /// `beyond` is 0 or less: the work of this phase that it has done already.
    fn begin_phase(&mut self, run: usize, work: Time, beyond: f64) {
        let profiles = &self.cluster.profiles;
        let runner = self.runner(run);
        let (load, end) = profiles[runner.gait.profile].phase_at(work);
        (runner.gait.load, runner.milestone) = (load.to_bits(), end.min(runner.duration));
        runner.left = (runner.milestone - work).millis() as f64 + beyond;
        self.load(run, 1);
        self.doubt(run);
    }

    /// Puts its draw on the supplies, or with a sign of −1 takes it off.
    fn load(&mut self, run: usize, sign: i64) {
        let Runner { gait, cells, .. } = self.runners[run].as_ref().expect("the run has started");
        for &(cell, weight) in cells {
            self.supplies.load(
                cell,
                f64::from_bits(gait.load),
                sign * weight,
                &self.wiring,
                &mut self.solver,
            );
        }
    }

    fn route(&mut self, run: usize) {
        let Some(Runner { gait, placement: Some(placement), .. }) = &mut self.runners[run] else { return };
        let profile = &self.cluster.profiles[gait.profile];
        let route = Route::new(self.cluster, profile, placement, &self.narrowed);
        (gait.network, gait.group) = (route.network, route.group);
        let uplinks =
            route.uplinks.iter().map(|&(domain, load)| (self.wiring.uplink(domain), weight_of_nodes(load)));
        let entries: SmallVec<[_; 4]> = uplinks.collect();
        self.disconnect(run, Channel::Network);
        self.connect(
            run,
            Channel::Network,
            route.network.map_or(profile.network.rate, |narrows| narrows.rate()),
            &entries,
        );
        self.doubt(run);
    }

    fn narrow(&mut self, domain: DomainId, to: f64) {
        _ = if to < 1.0 { self.narrowed.insert(domain, to) } else { self.narrowed.remove(&domain) };
        let topology = &self.cluster.topology;
        for run in 0..self.runners.len() {
            let is_inside = |(node, _)| topology.chain(node).any(|own| own == domain);
            if self.runners[run]
                .iter()
                .flat_map(|runner| &runner.placement)
                .any(|placement| placement.nodes().any(is_inside))
            {
                self.route(run);
            }
        }
    }

    fn connect(&mut self, run: usize, channel: Channel, rate: f64, entries: &[(usize, i64)]) {
        if !entries.is_empty() {
            let user = self.solver.add_user(0, self.wiring.level_of_rate(rate), entries);
            self.runner(run).users[channel as usize - 1] = Some(user);
            self.bottlenecks.add(run, channel, entries.iter().map(|entry| entry.0), &self.solver);
        }
    }

    fn disconnect(&mut self, run: usize, channel: Channel) {
        if let Some(user) = self.runner(run).users[channel as usize - 1].take() {
            self.solver.remove_user(user);
            self.bottlenecks.remove(run, channel);
        }
    }
}

fn note_doubt(runners: &mut [Option<Runner>], doubted: &mut Vec<usize>, run: usize) {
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
