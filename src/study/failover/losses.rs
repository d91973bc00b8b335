//! Lists the losses that a failover test tries, from a request or from the scenario's `[failover]` table.

use indexmap::IndexSet;
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::request::FailoverRequest;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::wording::{counted, grouped, quoted};
use crate::cluster::{Cluster, NodeSet, Target};
use crate::scenario::{Count, FailoverTable};

const DEFAULT_EFFORT: u64 = 20_000;
const DEFAULT_SAMPLES: u64 = 24;

/// Everything that fails in one case.
#[derive(Default)]
pub(super) struct Loss {
    pub names: Vec<String>,
    pub nodes: NodeSet,
    /// Indices into the cluster's stores.
    pub stores: Vec<usize>,
    pub units: Option<LostUnits>,
    /// The cooling domains that are lost whole, as indices into the supplies.
    pub cooling: Vec<usize>,
    /// Nodes that have stood by, uninstalled, and come into service at the moment of the loss.
    pub spares: NodeSet,
}

/// Some of the redundant units of a power or cooling domain.
#[derive(Clone, Copy)]
pub(super) struct LostUnits {
    pub supply: usize,
    pub count: u32,
}

impl Loss {
    fn from_targets<'a>(targets: impl Iterator<Item = &'a Target> + Clone) -> Self {
        let mut nodes: Vec<_> = targets.clone().flat_map(|target| target.nodes.iter()).collect();
        nodes.sort_unstable();
        nodes.dedup();
        let stores = targets.clone().flat_map(|target| target.stores.iter().copied()).collect();
        Self {
            cooling: targets.clone().flat_map(|target| target.cooling.iter().copied()).collect(),
            names: targets.map(|target| target.name.clone()).collect(),
            nodes: nodes.into_iter().collect(),
            stores,
            ..Self::default()
        }
    }
}

/// The rules for restarting displaced jobs, which are the same in every case.
pub(super) struct RestartOptions {
    /// The nodes that displaced jobs may not restart on.
    pub without: NodeSet,
    /// Jobs below this priority do not count as displaced.
    pub min_priority: Option<i32>,
    /// Whether displaced jobs may evict the jobs below `min_priority`.
    pub preempt: bool,
    /// The most steps that one search for a packing may take.
    pub effort: u64,
    /// Only the jobs under the contract of this index count, and they may evict only jobs below them all.
    pub contract: Option<usize>,
    /// Up to how many times over the displaced jobs are placed.
    pub places: u32,
}

/// The scenario's `[failover]` table, checked against the cluster.
pub(crate) struct Sampling {
    pub(super) losses: Losses,
    pub(super) options: RestartOptions,
    /// At how many moments of a run the losses are tested.
    pub(super) samples: u64,
}

/// The cases of a failover test.
#[derive(Default)]
pub(super) struct Losses {
    targets: Vec<Target>,
    cases: Vec<Selection>,
}

/// The targets that one case loses.
struct Selection {
    /// Indices into `Losses::targets`.
    targets: Vec<usize>,
    /// How many redundant units the single target loses, if the target is not lost whole.
    units: Option<u32>,
}

impl Losses {
    /// The cases that a request asks for, or else those of the scenario's table.
    pub fn new(
        request: &FailoverRequest<'_>,
        table: Option<&FailoverTable>,
        cluster: &Cluster,
    ) -> Result<Self> {
        match (request.lose, &request.each[..], table) {
            (Some(place), ..) => Ok(Self {
                targets: vec![cluster.target(place).map_err(|error| error.under(&["lose"]))?],
                cases: vec![Selection { targets: vec![0], units: None }],
            }),
            (_, [], Some(table)) => Self::each(&table.each.0, request.depth, cluster),
            (_, [], None) => {
                Err(Error::new("nothing is to be lost").help("add --lose PLACE, or --each TABLE"))
            }
            (_, tables, _) => Self::each(tables, request.depth, cluster),
        }
    }

    /// Every way to lose `depth` domains of one table, or `depth` units of a domain that has redundant units.
    pub fn each(tables: &[String], depth: u64, cluster: &Cluster) -> Result<Self> {
        let mut losses = Self::default();
        for table in IndexSet::<_>::from_iter(tables) {
            let first = losses.targets.len();
            let (_, targets) = cluster.each(table).map_err(|error| error.under(&["each"]))?;
            let units = targets.iter().find_map(|target| cluster.plant.supplies[target.redundant?].units);
            let (most, noun) =
                units.map_or((targets.len() as u64, "domain"), |units| (units.count.into(), "unit"));
            if !(1..=most).contains(&depth) {
                return Err(Error::new(format!(
                    "{} has {}, so this must be from 1 to that",
                    quoted(table),
                    counted(most, noun)
                ))
                .under(&["depth"]));
            }
            losses.targets.extend(targets);
            if units.is_some() {
                for index in first..losses.targets.len() {
                    losses.cases.push(Selection { targets: vec![index], units: Some(depth as u32) });
                }
            } else {
                losses.add_combinations(first, depth as usize)?;
            }
        }
        Ok(losses)
    }

    /// Adds a case for each combination of `depth` targets, among the targets from index `first` on.
    fn add_combinations(&mut self, first: usize, depth: usize) -> Result<()> {
        let among = self.targets.len() - first;
        let count = (0..depth.min(among - depth))
            .fold(1.0, |count, taken| count * (among - taken) as f64 / (taken + 1) as f64)
            .round();
        // A case that loses many domains is as much work as several.
        limits::CASES.check((self.cases.len() as f64 + count * depth.div_ceil(8) as f64) as u64).map_err(|error| {
            let count = if count < 1e15 { grouped(count as u64) } else { format!("{count:.1e}") };
            error.help(format!("there are {count} ways to lose {depth} of {}; lower the depth, or name the worst suspects with --lose", grouped(among as u64))).under(&["depth"])
        })?;
        let combinations = (first..self.targets.len()).combinations(depth);
        self.cases.extend(combinations.map(|targets| Selection { targets, units: None }));
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.cases.len()
    }

    /// Builds each loss only when a thread takes it, since all their node sets together could be large.
    pub fn par_iter(&self) -> impl IndexedParallelIterator<Item = Loss> {
        (0..self.len()).into_par_iter().map(|index| self.get(index))
    }

    /// The index of each case, by the names of what it loses.
    pub fn by_names(&self) -> FxHashMap<Vec<&str>, usize> {
        let names =
            |case: &Selection| Vec::from_iter(case.targets.iter().map(|&it| self.targets[it].name.as_str()));
        self.cases.iter().map(names).zip(0..).collect()
    }

    pub fn get(&self, index: usize) -> Loss {
        let case = &self.cases[index];
        match (&self.targets[case.targets[0]], case.units) {
            (Target { name, redundant: Some(supply), .. }, Some(count)) => {
                let units = Some(LostUnits { supply: *supply, count });
                Loss { names: vec![name.clone()], units, ..Loss::default() }
            }
            _ => Loss::from_targets(case.targets.iter().map(|&index| &self.targets[index])),
        }
    }
}

impl RestartOptions {
    /// An option of the request wins over the same key of the scenario's table.
    pub fn new(
        table: Option<&FailoverTable>,
        request: Option<&FailoverRequest<'_>>,
        without: NodeSet,
    ) -> Result<Self> {
        let options = Self {
            without,
            min_priority: request.and_then(|it| it.min_priority).or(table.and_then(|it| it.min_priority)),
            preempt: request.is_some_and(|it| it.preempt) || table.and_then(|it| it.preempt) == Some(true),
            effort: request
                .and_then(|it| it.effort)
                .or(table.and_then(|it| Some(it.effort?.0)))
                .unwrap_or(DEFAULT_EFFORT),
            contract: None,
            places: 1,
        };
        if options.preempt && options.min_priority.is_none() {
            return Err(Error::new("every job counts, so there is none to evict")
                .help("give a least priority as well")
                .under(&["preempt"]));
        }
        Ok(options)
    }
}

impl Sampling {
    pub fn new(table: &FailoverTable, cluster: &Cluster) -> Result<Self> {
        let Count(samples) = table.samples.unwrap_or(Count(DEFAULT_SAMPLES));
        limits::SAMPLES.check(samples).map_err(|error| error.under(&["samples"]))?;
        let losses = Losses::each(&table.each.0, 1, cluster)?;
        match (samples, losses.len()) {
            (0, _) => Err(Error::new("this must be at least 1").under(&["samples"])),
            (_, 0) => Err(Error::new("there is nothing to lose")
                .help("name a table of domains, or \"node\"")
                .under(&["each"])),
            _ => Ok(Self {
                losses,
                options: RestartOptions::new(Some(table), None, NodeSet::default())?,
                samples,
            }),
        }
    }
}
