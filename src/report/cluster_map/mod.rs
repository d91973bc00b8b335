//! The cluster over time, as a report's heat maps and the racks of `serve` show it.
//!
//! A map has a *lane* for each rack or other group of nodes, and a *column* for each stretch of time. Each of its *layers*
//! has a value for each lane and column. A *supply* is a power or cooling domain.

mod gpu_counts;
mod lanes;

use gpu_counts::GpuCounts;
use indexmap::IndexSet;
use lanes::Lanes;
use rustc_hash::FxHashMap;

use crate::base::units::Time;
use crate::cluster::{Condition, Facility};
use crate::measure::{Episode, Row, Start, State, Timeline};
use crate::physics::SlowdownCause;
use crate::rules::Place;
use crate::study::Recording;

const MAX_COLUMNS: usize = 250;

/// The values of one layer, indexed by lane and then by column. NaN leaves a cell blank.
pub(super) type Grid = Vec<Vec<f64>>;

/// The lanes and columns that all layers share.
pub(super) struct ClusterMap<'a> {
    recording: &'a Recording,
    timeline: &'a Timeline,
    pub lanes: Lanes,
    /// The number of the timeline's rows that one column covers.
    rows_per_column: usize,
    /// The length of a column, in milliseconds.
    pub width: u64,
    pub columns: usize,
}

pub(super) struct Layer {
    /// What a menu calls the layer.
    pub name: &'static str,
    pub title: &'static str,
    pub unit: &'static str,
    /// The values at the two ends of the colour scale.
    pub range: [f64; 2],
    pub cells: Grid,
}

/// The mean share of its rating that a supply had in each row of the timeline. Events may hold it below 1.
pub(super) fn shares_of_rating(recording: &Recording, timeline: &Timeline, supply: usize) -> Vec<f64> {
    let mut shares = vec![1.0; timeline.rows.len()];
    let changes = recording.log.incidents.capacity_changes.get(&Facility::Supply(supply as u32));
    let changes = changes.map_or(&[][..], Vec::as_slice);
    for (index, change) in changes.iter().enumerate() {
        let until = changes.get(index + 1).map_or(Time::NEVER, |next| next.time);
        for (row, millis) in timeline.overlaps([change.time, until]) {
            let [start, end] = timeline.span_of(row);
            shares[row] -= (1.0 - change.remaining_share) * millis / (end - start).millis() as f64;
        }
    }
    shares
}

impl<'a> ClusterMap<'a> {
    /// Returns `None` for a run that took no time.
    pub fn new(recording: &'a Recording) -> Option<Self> {
        let timeline = recording.log.timeline.as_ref().filter(|timeline| timeline.end > Time::ZERO)?;
        let rows_per_column = timeline.rows.len().div_ceil(MAX_COLUMNS);
        Some(Self {
            recording,
            timeline,
            lanes: Lanes::new(&recording.setup.cluster),
            rows_per_column,
            width: rows_per_column as u64 * timeline.width.millis(),
            columns: timeline.rows.len().div_ceil(rows_per_column),
        })
    }

    pub fn start_of(&self, column: usize) -> Time {
        Time::from_millis(column as u64 * self.width)
    }

    /// The length of a column in milliseconds. The last column may be shorter than the others.
    fn millis(&self, column: usize) -> f64 {
        self.width.min((self.timeline.end - self.start_of(column)).millis()) as f64
    }

    /// All layers, including those that have nothing but zeros and blanks.
    pub fn layers(&self) -> Vec<Layer> {
        let [allocated, slowed, down] = self.shares_of_gpus();
        let [power, heat] =
            [false, true].map(|is_cooling| self.highest(is_cooling, |supply| self.loads(supply)));
        let temperatures = self.highest(true, |supply| {
            let columns = self.timeline.rows.chunks(self.rows_per_column);
            let highest = |row: &Row| f64::from(row.supplies[supply].highest_temperature);
            columns.map(|rows| rows.iter().map(highest).fold(f64::NAN, f64::max)).collect()
        });
        let span = |cells: &Grid| {
            [f64::min, f64::max].map(|keep| cells.iter().flatten().copied().fold(f64::NAN, keep))
        };
        let layer = |name, title, unit, range, cells| Layer { name, title, unit, range, cells };
        let [coolest, hottest] = span(&temperatures);
        vec![
            layer("use", "GPUs held by jobs", "%", [0.0, 100.0], allocated),
            layer(
                "power",
                "The draw of its power domain, against its limit at the time",
                "%",
                [0.0, 100.0],
                power,
            ),
            layer(
                "heat",
                "The heat in its cooling domain, against its capacity at the time",
                "%",
                [0.0, 100.0],
                heat,
            ),
            layer(
                "temperature",
                "The highest temperature of its cooling domain",
                "°C",
                [coolest, hottest.max(coolest + 1.0)],
                temperatures,
            ),
            layer("slowing", "GPUs held by jobs that ran too slowly", "%", [0.0, 100.0], slowed),
            layer("downtime", "GPUs out of service", "%", [0.0, span(&down)[1].max(1.0)], down),
        ]
    }

    /// The draw of a supply in each column, in percent of the limit that it had then. With no limit left, it is full.
    pub fn loads(&self, supply: usize) -> Vec<f64> {
        let shares = shares_of_rating(self.recording, self.timeline, supply);
        let rating = self.recording.setup.cluster.plant.supplies[supply].limit;
        let rows = Vec::from_iter(self.timeline.rows.iter().enumerate().map(|(index, row)| {
            let [start, end] = self.timeline.span_of(index);
            (row.supplies[supply].energy, rating * shares[index] * (end - start).millis() as f64)
        }));
        let columns = rows.chunks(self.rows_per_column).map(|rows| {
            let (drawn, allowed) = rows.iter().fold((0.0, 0.0), |sum, row| (sum.0 + row.0, sum.1 + row.1));
            if allowed > 1e-6 * rating { 100.0 * drawn / allowed } else { 100.0 }
        });
        columns.collect()
    }

    /// The GPUs that were allocated, slowed and down, each in percent of the GPUs installed.
    fn shares_of_gpus(&self) -> [Grid; 3] {
        let log = &self.recording.log;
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
        [allocated, self.slowed_gpus(), down].map(|counts| {
            let mut cells = counts.means();
            for ((cells, absent), gpus) in cells.iter_mut().zip(&absent).zip(&self.lanes.gpus) {
                for (cell, installed) in cells.iter_mut().zip(absent.iter().map(|absent| gpus - absent)) {
                    *cell = if installed > 1e-6 { 100.0 * cell.max(0.0) / installed } else { f64::NAN };
                }
            }
            cells
        })
    }

    /// Counts the GPUs of the jobs that something slowed enough to degrade them. Of a service, the replicas at the place
    /// of the slowing count.
    fn slowed_gpus(&self) -> GpuCounts<'_> {
        let Recording { log, setup, .. } = self.recording;
        let is_slowing = Vec::from_iter(log.episodes.kinds.iter().map(|kind| {
            kind.state == State::Degraded && SlowdownCause::ALL.iter().any(|cause| cause.name() == kind.cause)
        }));
        let episodes = || log.episodes.episodes.iter().filter(|episode| is_slowing[episode.kind as usize]);
        let mut starts = FxHashMap::from_iter(episodes().map(|episode| (episode.job, Vec::<&Start>::new())));
        let mut counts = GpuCounts::new(self);
        if starts.is_empty() {
            return counts;
        }
        let listed_as = setup.workload.listing();
        for start in &log.starts.all {
            starts.entry(listed_as(start.job)).and_modify(|own| own.push(start));
        }
        for &Episode { job, kind, start: from, end: to, .. } in episodes() {
            let own = &starts[&job][..starts[&job].partition_point(|start| start.time < to)];
            let is_replica = setup.workload.is_replica(job);
            let is_at_place = |start: &Start| match log.episodes.kinds[kind as usize].place {
                Some(Place::Facility(Facility::Supply(supply))) if is_replica => {
                    log.starts.placement(start).meets(&setup.cluster.plant.supplies[supply as usize].nodes)
                }
                _ => true,
            };
            // One job's starts follow each other, so the search can stop at the first that ended too early.
            let overlapping = own.iter().rev().take_while(|start| is_replica || start.end > from);
            for start in overlapping.filter(|start| start.end > from && is_at_place(start)) {
                let share = start.share.map_or(1.0, f64::from);
                counts.change(
                    log.starts.parts(start),
                    [(start.time.max(from), share), (start.end.min(to), -share)],
                );
            }
        }
        counts
    }

    /// Fills each cell with the highest value among the innermost power domains, or cooling domains, of the lane's nodes.
    /// `by_column` gives the values of the supply with some index.
    fn highest(&self, is_cooling: bool, by_column: impl Fn(usize) -> Vec<f64>) -> Grid {
        let cluster = &self.recording.setup.cluster;
        let mut lanes = vec![IndexSet::new(); self.lanes.names.len()];
        for (node, lane) in cluster.nodes.all().filter_map(|node| Some((node, self.lanes.lane_of(node)?))) {
            let mut supplies = cluster.plant.cell_of(node).supplies.iter().map(|&supply| supply as usize);
            lanes[lane].extend(
                supplies.find(|&supply| cluster.plant.supplies[supply].cooling.is_some() == is_cooling),
            );
        }
        let lanes = lanes.into_iter().map(|supplies| {
            supplies.into_iter().map(&by_column).fold(vec![f64::NAN; self.columns], |highest, own| {
                highest.into_iter().zip(own).map(|(highest, own)| highest.max(own)).collect()
            })
        });
        lanes.collect()
    }
}

impl Layer {
    pub fn has_values(&self) -> bool {
        self.cells.iter().flatten().any(|cell| cell.abs() > 1e-6)
    }
}
