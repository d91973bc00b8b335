//! The section "Map of the cluster": heat maps of allocation, power, heat, temperature and downtime.
//!
//! A map has a *lane* for each rack or other group of nodes, and a *column* for each stretch of time.
//! A *supply* is a power or cooling domain.

use indexmap::IndexSet;
use maud::{Markup, html};
use serde_json::{Value, json};

use super::lanes::Lanes;
use super::time_axis::TimeAxis;
use crate::base::units::Time;
use crate::cluster::{Condition, Part};
use crate::measure::SupplyTotals;
use crate::report::page::Section;
use crate::report::page::chart::{heat_map, number, text};
use crate::report::page::components::views;

const MAX_COLUMNS: usize = 250;

/// The values of one heat map, indexed by lane and then by column. NaN leaves a cell blank.
type Grid = Vec<Vec<f64>>;

/// The lanes and columns that all the heat maps share.
struct Map<'a> {
    time_axis: &'a TimeAxis<'a>,
    lanes: Lanes,
    /// The number of the timeline's rows that one column covers.
    rows_per_column: usize,
    /// The length of a column, in milliseconds.
    width: u64,
    columns: usize,
}

/// Accumulates a count of GPUs in each lane from its changes, which may be added in any order.
struct GpuCounts<'a> {
    map: &'a Map<'a>,
    /// Indexed by lane and then by column, in one flat list.
    cells: Vec<CellChanges>,
}

/// The changes to the count of one lane within one column.
#[derive(Clone, Copy, Default)]
struct CellChanges {
    /// The sum of the changes, in GPUs.
    net: f64,
    /// The sum of each change times the milliseconds that were left of the column.
    weighted: f64,
}

impl<'a> GpuCounts<'a> {
    fn new(map: &'a Map<'a>) -> Self {
        Self { map, cells: vec![CellChanges::default(); map.lanes.names.len() * map.columns] }
    }

    /// For each `(time, factor)`, adds `factor` times the GPUs of `parts` to their lanes from that time on.
    #[inline]
    fn change<const N: usize>(&mut self, parts: &[Part], changes: [(Time, f64); N]) {
        let Map { lanes, width, columns, time_axis, .. } = self.map;
        let changes = changes.map(|(time, factor)| {
            let column = (time.millis() / width).min(*columns as u64 - 1);
            (
                column as usize,
                factor,
                (((column + 1) * width).min(time_axis.timeline.end.millis()) - time.millis()) as f64,
            )
        });
        for (lane, gpus) in parts.iter().flat_map(|&part| lanes.split(part)) {
            for (column, factor, millis_left) in changes {
                let cell = &mut self.cells[lane * columns + column];
                cell.net += factor * gpus;
                cell.weighted += factor * gpus * millis_left;
            }
        }
    }

    /// Returns the mean count of GPUs in each cell.
    fn means(&self) -> Grid {
        let lanes = self.cells.chunks(self.map.columns).map(|cells| {
            let means =
                cells.iter().enumerate().scan(0.0, |level, (column, &CellChanges { net, weighted })| {
                    Some(std::mem::replace(level, *level + net) + weighted / self.map.millis(column))
                });
            means.collect()
        });
        lanes.collect()
    }
}

impl Map<'_> {
    /// Returns the length of a column in milliseconds. The last column may be shorter than the others.
    fn millis(&self, column: usize) -> f64 {
        self.width.min(self.time_axis.timeline.end.millis() - column as u64 * self.width) as f64
    }

    /// Returns the GPUs that were allocated and those that were down, each in percent of the GPUs installed.
    fn allocated_and_down(&self) -> [Grid; 2] {
        let log = &self.time_axis.recording.log;
        let [mut allocated, mut down, mut absent] = [(); 3].map(|()| GpuCounts::new(self));
        for start in &log.starts.all {
            let share = start.share.map_or(1.0, f64::from);
            allocated.change(log.starts.parts(start), [(start.time, share), (start.end, -share)]);
        }
        for change in &log.incidents.condition_changes {
            for (condition, sign) in [(change.from, -1.0), (change.to, 1.0)] {
                let counts = match condition {
                    Condition::Up => continue,
                    Condition::Absent => &mut absent,
                    _ => &mut down,
                };
                counts.change(&change.nodes.parts, [(change.time, sign)]);
            }
        }
        let absent = absent.means();
        [allocated, down].map(|counts| {
            let mut cells = counts.means();
            for ((cells, absent), gpus) in cells.iter_mut().zip(&absent).zip(&self.lanes.gpus) {
                for (cell, installed) in cells.iter_mut().zip(absent.iter().map(|absent| gpus - absent)) {
                    *cell = if installed > 1e-6 { 100.0 * cell.max(0.0) / installed } else { f64::NAN };
                }
            }
            cells
        })
    }

    /// Returns for each lane the innermost power domain, or cooling domain, of each of its nodes.
    fn supplies(&self, is_cooling: bool) -> Vec<IndexSet<usize>> {
        let cluster = &self.time_axis.recording.setup.cluster;
        let mut lanes = vec![IndexSet::new(); self.lanes.names.len()];
        for (node, lane) in cluster.nodes.all().filter_map(|node| Some((node, self.lanes.lane_of(node)?))) {
            let mut supplies = cluster.plant.cell_of(node).supplies.iter().map(|&supply| supply as usize);
            lanes[lane].extend(
                supplies.find(|&supply| cluster.plant.supplies[supply].cooling.is_some() == is_cooling),
            );
        }
        lanes
    }

    /// Fills each cell with the highest value among the lane's supplies. `read` computes one value from a supply's
    /// index, its energy and temperature in each timeline row of the column, and the column's milliseconds.
    fn supply_grid(
        &self,
        is_cooling: bool,
        read: impl Fn(usize, &mut dyn Iterator<Item = SupplyTotals>, f64) -> f64,
    ) -> Grid {
        let lanes = self.supplies(is_cooling).into_iter().map(|supplies| {
            let columns = self.time_axis.timeline.rows.chunks(self.rows_per_column).enumerate().map(
                |(column, rows)| {
                    let read = |&supply: &usize| {
                        read(supply, &mut rows.iter().map(|row| row.supplies[supply]), self.millis(column))
                    };
                    supplies.iter().map(read).fold(f64::NAN, f64::max)
                },
            );
            columns.collect()
        });
        lanes.collect()
    }

    /// Renders one heat map, with its name for the menu. Returns `None` if the map would be blank.
    /// `range` fixes the ends of the colour scale, which otherwise follow the values.
    fn view(
        &self,
        name: &str,
        title: &str,
        unit: &str,
        range: Option<[f64; 2]>,
        cells: Grid,
    ) -> Option<(String, Markup)> {
        if !cells.iter().flatten().any(|cell| cell.abs() > 1e-6) {
            return None;
        }
        let names = &self.lanes.names;
        // Plotly merges categories of the same name, so trailing spaces make repeated names distinct.
        let mut seen = std::collections::HashMap::<_, usize>::new();
        let labels = names.iter().map(|name| {
            text(name) + &" ".repeat(*seen.entry(name).and_modify(|count| *count += 1).or_insert(1))
        });
        let y = json!({ "type": "category", "autorange": "reversed", "showgrid": false, "nticks": 24 });
        let mut chart = self.time_axis.bare_chart(title, 100 + (names.len() * 22).min(480), y);
        let tenths = |cell: &f64| number((cell * 10.0).round() / 10.0);
        let mut trace =
            heat_map(cells.iter().map(|cells| cells.iter().map(tenths).collect()).collect(), unit);
        let edges =
            (0..=self.columns as u64).map(|column| self.time_axis.at(Time::from_millis(column * self.width)));
        trace["x"] = Value::from_iter(edges);
        trace["y"] = labels.collect();
        trace["zmin"] = range.map(|[least, _]| least).into();
        trace["zmax"] = range.map(|[_, most]| most).into();
        let is_dated = self.time_axis.recording.setup.start_date.date().is_some();
        let time_unit = if is_dated { "" } else { self.time_axis.scale.unit };
        trace["hovertemplate"] =
            format!("%{{y}}<br>%{{z}} {unit} at %{{x}} {time_unit}<extra></extra>").into();
        chart.add(trace);
        Some((name.to_owned(), html! { (chart) }))
    }
}

pub(super) fn section(time_axis: &TimeAxis<'_>) -> Option<Section> {
    let cluster = &time_axis.recording.setup.cluster;
    let count = time_axis.timeline.rows.len();
    let rows = count.div_ceil(MAX_COLUMNS);
    let width = rows as u64 * time_axis.timeline.width.millis();
    let map = Map {
        time_axis,
        lanes: Lanes::new(cluster),
        rows_per_column: rows,
        width,
        columns: count.div_ceil(rows),
    };
    let [allocated, down] = map.allocated_and_down();
    let supplies = &cluster.plant.supplies;
    let load = |is_cooling| {
        map.supply_grid(is_cooling, |supply, rows, millis| {
            100.0 * rows.map(|row| row.energy).sum::<f64>() / millis / supplies[supply].limit
        })
    };
    let temperatures = map.supply_grid(true, |_, rows, _| {
        rows.map(|row| f64::from(row.highest_temperature)).fold(f64::NAN, f64::max)
    });
    let shown = [
        map.view("allocation", "GPUs held by jobs", "%", Some([0.0, 100.0]), allocated),
        map.view("power", "The draw of its power domain, against its rated limit", "%", None, load(false)),
        map.view("heat", "The heat in its cooling domain, against its rated capacity", "%", None, load(true)),
        map.view("temperature", "The highest temperature of its cooling domain", "°C", None, temperatures),
        map.view("downtime", "GPUs out of service", "%", None, down),
    ];
    let shown = Some(Vec::from_iter(shown.into_iter().flatten())).filter(|shown| !shown.is_empty())?;
    let body = html! {
        p { "The cluster by " (map.lanes.kind) ", with a column for every " (Time::from_millis(width).to_string()) "." }
        (time_axis.hint())
        (views("Colour by", shown))
    };
    Some(Section { id: "map", title: "Map of the cluster", body })
}
