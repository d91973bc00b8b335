//! Numbers the limits of a cluster for the solver, works out how they nest, and converts to and from the solver's
//! units.
//!
//! Supplies (power and cooling domains) come first, then the meter of the whole cluster, the network domains and the
//! stores. Supplies are sorted into *families*, within which any two are disjoint or nested. Most clusters need only
//! one family.

use smallvec::SmallVec;

use super::curve::{FULL, FillLevel};
use super::solver::{Nesting, UNLIMITED};
use crate::cluster::{Cluster, DomainId, Facility, Plant};

/// The weight of one node's traffic.
const NODE_WEIGHT: f64 = (1_u64 << 32) as f64;

/// The solver's number for each supply, uplink and store, and how those limits nest.
pub(super) struct LimitMap {
    /// Indexed by limit.
    pub nestings: Vec<Nesting>,
    /// Indexed by supply: the supplies whose `outer` it is.
    pub inner: Vec<Vec<usize>>,
    /// Indexed by cell: its smallest supply in each family. The meter stands in if the first family has none.
    pub entries: Vec<SmallVec<[usize; 1]>>,
    /// The limit that adds up the draw of all nodes. Every lower number is a supply.
    pub meter: usize,
    first_store: usize,
    /// The highest rate that any job could want or get, in bytes a second. It is the rate at the level `FULL`.
    pub top_rate: f64,
}

impl LimitMap {
    pub fn new(cluster: &Cluster) -> Self {
        let meter = cluster.plant.supplies.len();
        let first_store = meter + 1 + cluster.topology.domains().len();
        let mut nestings = vec![Nesting::default(); first_store + cluster.fabric.stores.len()];
        nestings[meter].is_meter = true;
        let families = nest(&cluster.plant, &mut nestings);
        let entries = (0..cluster.plant.cells.len()).map(|cell| {
            let others = families[1..].iter().filter_map(|family| family[cell]);
            std::iter::once(families[0][cell].unwrap_or(meter)).chain(others).collect()
        });
        let mut inner = vec![Vec::new(); meter];
        for (supply, nesting) in nestings.iter().enumerate() {
            if let Some(outer) = nesting.outer {
                inner[outer].push(supply);
            }
        }
        let rates =
            cluster.profiles.all().iter().map(|profile| profile.network.rate.max(profile.storage.rate));
        let has_training = cluster.profiles.all().iter().any(|profile| profile.training.is_some());
        let of_training = cluster.nodes.groups.iter().filter(|_| has_training).filter_map(|group| {
            let sheet = &cluster.nodes.gpu_models[group.gpu_model?].sheet;
            Some(f64::from(group.gpus) * sheet.link.max(sheet.network))
        });
        let rates = rates.chain(of_training);
        Self {
            entries: entries.collect(),
            nestings,
            inner,
            meter,
            first_store,
            top_rate: rates
                .chain(
                    cluster.fabric.stores.iter().map(|store| store.bandwidth).filter(|rate| rate.is_finite()),
                )
                .fold(1.0, f64::max),
        }
    }

    /// The number of the limit for a network domain's uplink.
    pub fn uplink(&self, domain: DomainId) -> usize {
        self.meter + 1 + domain.index()
    }

    /// The number of the limit for a store's bandwidth.
    pub fn store(&self, store: usize) -> usize {
        self.first_store + store
    }

    /// What a limit stands for. The limit may not be the meter.
    pub fn facility(&self, limit: usize) -> Facility {
        match limit {
            _ if limit < self.meter => Facility::Supply(limit as u32),
            _ if limit < self.first_store => Facility::Network(DomainId::new(limit - self.meter - 1)),
            _ => Facility::Store((limit - self.first_store) as u32),
        }
    }

    pub fn level_of_rate(&self, rate: f64) -> FillLevel {
        level_of_share(rate / self.top_rate)
    }

    pub fn rate_of_level(&self, level: FillLevel) -> f64 {
        share_of_level(level) * self.top_rate
    }

    /// The capacity of an uplink or a store in the solver's units, given in bytes a second.
    pub fn use_of_rate(&self, rate: f64) -> i128 {
        ((rate / self.top_rate * NODE_WEIGHT * FULL as f64) as i128).min(UNLIMITED)
    }
}

/// The solver's weight for the traffic of a number of nodes.
pub(super) fn weight_of_nodes(nodes: f64) -> i64 {
    (nodes * NODE_WEIGHT).round() as i64
}

/// The result is rounded down, so that users who fill a limit exactly are not held back.
pub(super) fn level_of_share(share: f64) -> FillLevel {
    (share * FULL as f64) as FillLevel
}

pub(super) fn share_of_level(level: FillLevel) -> f64 {
    level.min(FULL) as f64 / FULL as f64
}

/// Converts a draw to the solver's units. A supply's weights are microwatts at the level `FULL`.
pub(super) fn use_of_microwatts(microwatts: i64) -> i128 {
    i128::from(microwatts) * i128::from(FULL)
}

pub(super) fn microwatts_of_use(used: i128) -> i64 {
    ((used + i128::from(FULL / 2)) / i128::from(FULL)) as i64
}

pub(super) fn watts_of_use(used: i128) -> f64 {
    microwatts_of_use(used) as f64 / 1e6
}

/// Fills in the supplies' nestings. From the largest down, each supply joins the first family in which it overlaps no
/// other partly. Returns each family's smallest supply for each cell.
fn nest(plant: &Plant, nestings: &mut [Nesting]) -> Vec<Vec<Option<usize>>> {
    let meter = plant.supplies.len();
    let mut families = vec![vec![None; plant.cells.len()]];
    for (id, supply) in plant.supplies.iter().enumerate().rev() {
        let cells = || supply.cells.iter().map(|&cell| cell as usize);
        let Some(first) = cells().next() else { continue };
        let fits = |family: &Vec<Option<usize>>| cells().all(|cell| family[cell] == family[first]);
        let index = families.iter().position(fits).unwrap_or_else(|| {
            families.push(vec![None; plant.cells.len()]);
            families.len() - 1
        });
        let parent = families[index][first];
        let holds = |&outer: &usize| cells().all(|cell| plant.cells[cell].supplies.contains(&(outer as u32)));
        let outer = parent.or_else(|| {
            std::iter::successors(families[0][first], |&supply| nestings[supply].outer).find(holds)
        });
        nestings[id] = Nesting { outer, feeds: parent.or((index == 0).then_some(meter)), is_meter: false };
        cells().for_each(|cell| families[index][cell] = Some(id));
    }
    families
}
