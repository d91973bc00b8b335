//! The power and cooling domains. Both are *supplies*: each limits what its nodes may draw.
//!
//! Supplies may overlap in any way, so the nodes are divided into *cells*, whose nodes are alike as far as power
//! goes. A GPU's *load* is its draw as a share of the range from idle to TDP.

use std::ops::{Add, Sub};
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::domains::TableDomains;
use super::node_set::{NodeId, NodeSet};
use super::nodes::Nodes;
use super::placement::Part;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::{Gpus, Power, Time};
use crate::base::wording::quoted;
use crate::scenario::{Celsius, CoolingTable, Count, Document, Share};

/// The default thermal time constant of a cooling domain.
pub(crate) const DEFAULT_THERMAL_LAG: Time = Time::from_millis(600_000);
/// The default temperature of the coolant as it is supplied, in °C.
pub(crate) const DEFAULT_COOLANT_TEMPERATURE: f64 = 25.0;
/// The default temperature at which a cooling domain throttles its GPUs, in °C.
pub(crate) const DEFAULT_MAX_TEMPERATURE: f64 = 45.0;

/// `cooling = "measured"` admits jobs only while a domain is this many degrees below its maximum.
pub(crate) const WARM_MARGIN_DEGREES: f64 = 2.0;

/// Converts watts. Sums of draws are kept in whole microwatts, so that they do not drift.
pub(crate) fn microwatts(watts: f64) -> i64 {
    (watts * 1e6).round() as i64
}

/// An amount of power, in microwatts, under each of the two assumptions that admission tests.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Draws {
    /// The amount with jobs at their highest load.
    pub peak: i64,
    /// The amount with jobs at the lowest power cap.
    pub at_lowest_cap: i64,
}

impl Draws {
    /// The allowance of a supply that refuses nothing.
    pub const UNLIMITED: Self = Self::both(i64::MAX);

    /// An amount that does not depend on the jobs' load.
    #[inline]
    pub const fn both(microwatts: i64) -> Self {
        Self { peak: microwatts, at_lowest_cap: microwatts }
    }

    /// Whether an allowance carries these draws.
    #[inline]
    pub fn covers(self, draws: Self) -> bool {
        self.peak >= draws.peak && self.at_lowest_cap >= draws.at_lowest_cap
    }

    /// How many times an allowance carries these draws.
    #[inline]
    pub fn times(self, each: Self) -> u32 {
        if !self.covers(each) {
            return 0;
        }
        let times = |allowance: i64, each| allowance.checked_div(each).unwrap_or(i64::MAX);
        times(self.peak, each.peak)
            .min(times(self.at_lowest_cap, each.at_lowest_cap))
            .try_into()
            .unwrap_or(u32::MAX)
    }

    /// The smaller amount under each assumption.
    #[inline]
    pub fn min(self, other: Self) -> Self {
        Self { peak: self.peak.min(other.peak), at_lowest_cap: self.at_lowest_cap.min(other.at_lowest_cap) }
    }
}

impl Add for Draws {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { peak: self.peak + other.peak, at_lowest_cap: self.at_lowest_cap + other.at_lowest_cap }
    }
}

impl Sub for Draws {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self { peak: self.peak - other.peak, at_lowest_cap: self.at_lowest_cap - other.at_lowest_cap }
    }
}

/// The thermal parameters of a cooling domain. Temperatures are in °C.
#[derive(Clone, Copy)]
pub(crate) struct CoolingLoop {
    /// The thermal time constant.
    pub lag: Time,
    /// The temperature of the coolant as it is supplied.
    pub supply: f64,
    pub max_temperature: f64,
    /// The share of the nodes' draw that this loop has to remove as heat.
    pub share: f64,
}

/// The redundant units that make up a supply, as in N+1.
#[derive(Clone, Copy)]
pub(crate) struct RedundantUnits {
    /// The number of units, spares included.
    pub count: u32,
    spare: u32,
}

/// One power or cooling domain.
pub(crate) struct Supply {
    pub name: String,
    /// The name of the table that declares the domain.
    pub table: String,
    /// `None` for a power domain.
    pub cooling: Option<CoolingLoop>,
    pub units: Option<RedundantUnits>,
    /// The draw at which the supply is full, in watts. For cooling, that is the capacity divided by the loop's share.
    pub limit: f64,
    /// What the supply's nodes draw with every GPU free, in microwatts.
    pub idle: i64,
    pub nodes: NodeSet,
    /// Indices into `Plant::cells`.
    pub cells: Vec<u32>,
}

/// Nodes of one GPU model and idle draw that are in the same supplies.
pub(crate) struct Cell {
    /// Indices into `Plant::supplies`, smallest supply first.
    pub supplies: SmallVec<[u32; 4]>,
    /// An index into `Nodes::gpu_models`, unless the nodes have no GPUs.
    pub gpu_model: Option<usize>,
    /// The cell's nodes, as words and masks.
    pub words: Vec<(usize, u64)>,
    /// The GPUs of all the cell's nodes.
    pub gpus: u32,
    /// What all the cell's nodes draw with every GPU free, in microwatts.
    pub idle: i64,
    pub idle_of_node: i64,
    /// Watts from idle to TDP, for one GPU.
    pub range: f64,
    /// The lowest power cap, as a share of `range`.
    pub lowest_cap: f64,
}

/// All supplies of the cluster, and the cells that they divide the nodes into.
pub(crate) struct Plant {
    /// Sorted by number of nodes, so a supply comes before any that encloses it.
    pub supplies: Vec<Supply>,
    /// Indices into `supplies`, in the scenario's order with power before cooling.
    pub in_file_order: Vec<usize>,
    pub cells: Vec<Cell>,
    /// Whether the draw of every GPU model is known.
    pub is_metered: bool,
    /// Whether, of any two supplies that share a node, one encloses the other.
    pub is_nested: bool,
    /// Indexed by node.
    node_cells: Vec<NodeCell>,
}

/// Where to find a node's cell.
#[derive(Clone, Copy)]
struct NodeCell {
    cell: u32,
    /// The nodes of the same word that are in the same cell.
    siblings: u64,
}

impl RedundantUnits {
    fn new(units: Option<Count>, spare: Option<Count>) -> Result<Option<Self>> {
        let Count(spare) = spare.unwrap_or(Count(0));
        match units {
            None if spare == 0 => Ok(None),
            Some(Count(count)) if spare < count => {
                limits::UNITS.check(count).map_err(|error| error.under(&["units"]))?;
                Ok(Some(Self { count: count as u32, spare: spare as u32 }))
            }
            _ => Err(Error::new("there must be more units than spares")
                .help("units counts the spares too, so 3+1 is units = 4 and spare = 1")),
        }
    }

    /// The share of the rated limit that remains when `lost` units are out.
    pub fn remaining_share(self, lost: u32) -> f64 {
        (f64::from(self.count.saturating_sub(lost)) / f64::from(self.count - self.spare)).min(1.0)
    }
}

impl Supply {
    /// The share of the rated limit that remains when `lost` units are out.
    pub fn remaining_share(&self, lost: u32) -> f64 {
        self.units.map_or(1.0, |units| units.remaining_share(lost))
    }

    /// The kind of table that declares the supply.
    pub fn kind(&self) -> &'static str {
        if self.cooling.is_some() { "cooling" } else { "power" }
    }

    /// How many degrees above its coolant's temperature a cooling domain settles with no job running.
    pub fn idle_rise(&self) -> Option<f64> {
        self.cooling
            .map(|cooling| (cooling.max_temperature - cooling.supply) * (self.idle as f64 / 1e6) / self.limit)
    }

    /// The part of its nodes' draw that counts against the supply: all for power, and the loop's share for cooling.
    pub fn counted_share(&self, draw: f64) -> f64 {
        draw * self.cooling.map_or(1.0, |cooling| cooling.share)
    }
}

impl Cell {
    /// What `gpus` add to their idle draw at TDP, in microwatts.
    #[inline]
    pub fn at_tdp(&self, gpus: Gpus) -> i64 {
        self.at_load(gpus, 1.0)
    }

    /// What `gpus` add to their idle draw at a load, in microwatts. Each GPU's draw is rounded down, so that a job
    /// that fits exactly is admitted, however it is split.
    #[inline]
    fn at_load(&self, gpus: Gpus, load: f64) -> i64 {
        let each = (self.range * load * 1e6 + 1e-3) as i64;
        if gpus.is_share() { (each as f64 * gpus.number()) as i64 } else { each * i64::from(gpus.floor()) }
    }

    /// What `gpus` add to their idle draw at `load`, and at the lowest power cap, in microwatts.
    pub fn draws(&self, gpus: Gpus, load: f64) -> Draws {
        Draws { peak: self.at_load(gpus, load), at_lowest_cap: self.at_load(gpus, load.min(self.lowest_cap)) }
    }
}

impl Plant {
    pub(super) fn new(
        document: &Document,
        power: &[TableDomains],
        cooling: &[TableDomains],
        nodes: &Nodes,
    ) -> Result<Arc<Self>> {
        let mut supplies = Vec::new();
        for table in power {
            let settings = &document.power[&table.name];
            let units = RedundantUnits::new(settings.units, settings.spare)
                .map_err(|error| error.under(&["power", &table.name]))?;
            supplies.extend(supplies_of(table, settings.limit.0, None, units));
        }
        for table in cooling {
            let settings = &document.cooling[&table.name];
            let cooling = read_loop(settings).map_err(|error| error.under(&["cooling", &table.name]))?;
            let units = RedundantUnits::new(settings.units, settings.spare)
                .map_err(|error| error.under(&["cooling", &table.name]))?;
            supplies.extend(supplies_of(table, settings.capacity.0 / cooling.share, Some(cooling), units));
        }
        let mut supplies: Vec<_> = supplies.into_iter().enumerate().collect();
        supplies.sort_by_key(|(_, supply)| (supply.nodes.len(), supply.cooling.is_none()));
        let mut in_file_order: Vec<_> = (0..supplies.len()).collect();
        in_file_order.sort_by_key(|&index| supplies[index].0);
        let mut plant = Self {
            supplies: supplies.into_iter().map(|(_, supply)| supply).collect(),
            in_file_order,
            cells: Vec::new(),
            is_metered: nodes
                .groups
                .iter()
                .all(|group| group.range(nodes).is_some() || group.nodes.is_empty()),
            is_nested: false,
            node_cells: Vec::new(),
        };
        let peak_watts = nodes.groups.iter().map(|group| group.rated(nodes) * group.nodes.len() as f64);
        limits::WATTS.check(peak_watts.sum::<f64>() as u64).map_err(|error| error.under(&["nodes"]))?;
        plant.cut_into_cells(nodes)?;
        plant.is_nested = (0..).zip(&plant.supplies).all(|(index, supply)| {
            let next_larger = |cell: &Cell| cell.supplies.iter().copied().find(|&other| other > index);
            plant.cells_of(supply).map(next_larger).all_equal()
        });
        Ok(Arc::new(plant))
    }

    fn cut_into_cells(&mut self, nodes: &Nodes) -> Result<()> {
        let mut memberships =
            vec![SmallVec::<[u32; 4]>::new(); if self.supplies.is_empty() { 0 } else { nodes.len() }];
        for (index, supply) in (0..).zip(&self.supplies) {
            supply.nodes.iter().for_each(|node| memberships[node.index()].push(index));
        }
        let mut cells: IndexMap<_, Cell, FxBuildHasher> = IndexMap::default();
        for group in &nodes.groups {
            let gpu_model = if group.gpus > 0 { group.gpu_model } else { None };
            let range = group.range(nodes);
            let idle = microwatts(group.idle(nodes));
            for node in group.nodes.clone().map(NodeId::new) {
                let supplies = memberships.get_mut(node.index()).map(std::mem::take).unwrap_or_default();
                if let (None, Some(gpu_model), Some(&supply)) = (range, gpu_model, supplies.first()) {
                    return Err(unknown_draw_error(
                        &nodes.gpu_models[gpu_model].name,
                        &self.supplies[supply as usize],
                    ));
                }
                let entry = cells.entry((supplies.clone(), gpu_model, idle, group.is_rented()));
                self.node_cells.push(NodeCell { cell: entry.index() as u32, siblings: 0 });
                let cell = entry.or_insert_with(|| Cell {
                    supplies,
                    gpu_model,
                    words: Vec::new(),
                    gpus: 0,
                    idle: 0,
                    idle_of_node: idle,
                    range: range.unwrap_or(0.0),
                    lowest_cap: gpu_model.map_or(0.0, |index| nodes.gpu_models[index].lowest_cap()),
                });
                cell.gpus += group.gpus;
                cell.idle += idle;
                match cell.words.last_mut() {
                    Some((word, mask)) if *word == node.word() => *mask |= node.bit(),
                    _ => cell.words.push((node.word(), node.bit())),
                }
            }
        }
        self.cells = cells.into_values().collect();
        for (index, cell) in (0..).zip(&self.cells) {
            for &(word, mask) in &cell.words {
                super::nodes_in(word, mask).for_each(|node| self.node_cells[node.index()].siblings = mask);
            }
            for &supply in &cell.supplies {
                self.supplies[supply as usize].cells.push(index);
                self.supplies[supply as usize].idle += cell.idle;
            }
        }
        Ok(())
    }

    pub fn cells_of(&self, supply: &Supply) -> impl Iterator<Item = &Cell> + Clone {
        supply.cells.iter().map(|&cell| &self.cells[cell as usize])
    }

    pub fn cell_of(&self, node: NodeId) -> &Cell {
        &self.cells[self.node_cells[node.index()].cell as usize]
    }

    /// Divides a part of a placement among cells. Yields each cell with the part's number of nodes in it.
    pub fn split(&self, Part { word, mut mask, .. }: Part) -> impl Iterator<Item = (u32, u32)> {
        std::iter::from_fn(move || {
            if mask == 0 {
                return None;
            }
            let NodeCell { cell, siblings } = self.node_cells[NodeId::first_in(word as usize, mask).index()];
            let nodes = (mask & siblings).count_ones();
            mask &= !siblings;
            Some((cell, nodes))
        })
    }

    /// Each supply's index and name, in file order. A name that several supplies share gets its kind as a prefix.
    pub fn labels(&self) -> impl Iterator<Item = (usize, String)> {
        let mut counts: rustc_hash::FxHashMap<&str, u32> = Default::default();
        self.supplies.iter().for_each(|supply| *counts.entry(&supply.name).or_default() += 1);
        self.in_file_order.iter().map(move |&index| match &self.supplies[index] {
            supply if counts[supply.name.as_str()] > 1 => {
                (index, format!("{}:{}", supply.kind(), supply.name))
            }
            supply => (index, supply.name.clone()),
        })
    }
}

/// A supply for each domain of a table. `cut_into_cells` fills in `idle` and `cells` later.
fn supplies_of(
    table: &TableDomains,
    limit: f64,
    cooling: Option<CoolingLoop>,
    units: Option<RedundantUnits>,
) -> impl Iterator<Item = Supply> {
    table.domains.iter().map(move |domain| Supply {
        name: domain.name.clone(),
        table: table.name.clone(),
        cooling,
        units,
        limit,
        idle: 0,
        nodes: domain.nodes.iter().copied().collect(),
        cells: Vec::new(),
    })
}

fn read_loop(table: &CoolingTable) -> Result<CoolingLoop> {
    let cooling = CoolingLoop {
        lag: table.lag.unwrap_or(DEFAULT_THERMAL_LAG).max(Time::MILLISECOND),
        supply: table.supply.map_or(DEFAULT_COOLANT_TEMPERATURE, |Celsius(degrees)| degrees),
        max_temperature: table.max_temperature.map_or(DEFAULT_MAX_TEMPERATURE, |Celsius(degrees)| degrees),
        share: table.share.map_or(1.0, |Share(share)| share),
    };
    if cooling.max_temperature <= cooling.supply {
        return Err(Error::new(format!(
            "the max_temperature of {} is not above the supply of {}, so no heat would leave",
            cooling.max_temperature, cooling.supply
        ))
        .help("raise max_temperature, or lower supply")
        .under(&[if table.supply.is_some() { "supply" } else { "max_temperature" }]));
    }
    match (table.capacity, cooling.share) {
        (Power(0.0), _) => Err(Error::new("this must be above 0").under(&["capacity"])),
        (_, 0.0) => Err(Error::new("this must be above 0").under(&["share"])),
        _ => Ok(cooling),
    }
}

fn unknown_draw_error(gpu_model: &str, supply: &Supply) -> Error {
    Error::new(format!(
        "{} has nodes with the GPU {}, whose draw is not known",
        supply.name,
        quoted(gpu_model)
    ))
    .help(format!(
        "add [gpus.{gpu_model}] with its tdp and its idle, as in tdp = \"700W\" and idle = \"70W\""
    ))
    .under(&[supply.kind(), &supply.table])
}
