//! The time series of a run, in a bounded number of rows that each cover an equal interval. As the run grows longer,
//! rows are merged.

use super::meters::Meters;
use super::states::State;
use crate::base::units::Time;
use crate::model::Model;
use crate::physics::Physics;

const MOST_ROWS: usize = 1000;
/// Bounds rows times supplies. A cluster with very many supplies gets fewer rows, down to a tenth of `MOST_ROWS`.
const MOST_CELLS: usize = 4_000_000;
/// The factors by which rows widen, from a second to a day through round lengths. After that, rows double.
const WIDENING_FACTORS: [u64; 11] = [2, 5, 3, 2, 2, 5, 3, 2, 2, 3, 2];

/// A quantity that is averaged over each row. All are in GPUs, except `WaitingJobs`, and `Power` in watts.
#[derive(Clone, Copy)]
pub(crate) enum Gauge {
    Installed,
    Allocated,
    Slowed,
    Application,
    Overhead,
    WaitingJobs,
    WaitingGpus,
    Free,
    Power,
    /// The GPUs requested by the jobs that have arrived and not ended. The next three gauges are parts of this one.
    RequestedGpus,
    Constrained,
    Degraded,
    Unavailable,
    /// The first of one gauge for each shape: the free GPUs that requests of the shape could use.
    Shaped,
}

/// Identifies one of the sums in a `Row`.
#[derive(Clone, Copy)]
pub(super) enum Column {
    Gauge(Gauge),
    /// An index into `Row::services`.
    OfService(usize),
}

/// A quantity that the timeline keeps for each service.
#[derive(Clone, Copy)]
pub(crate) enum Series {
    /// Requests per second.
    Demand,
    /// Requests per second that do not count as attained.
    Late,
    /// The replicas that the service wanted.
    Wanted,
    /// The replicas that served requests.
    Serving,
}

impl Series {
    pub const NAMES: [&str; 4] = ["demand", "late", "wanted", "replicas"];
}

/// A value that one column had throughout an interval.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub column: Column,
    pub value: f64,
    pub interval: [Time; 2],
}

/// The GPU-milliseconds of work that is thrown away, by what they had counted as.
#[derive(Clone, Copy)]
pub(super) struct DiscardedWork {
    pub productive: f64,
    pub application: f64,
}

impl Gauge {
    /// The gauge for a state. `Usable` has no gauge of its own, and maps to `Present`.
    pub(super) fn for_state(state: State) -> Self {
        [Self::RequestedGpus, Self::Degraded, Self::Constrained, Self::Unavailable][state as usize]
    }
}

/// One interval of the timeline.
#[derive(Clone)]
pub(crate) struct Row {
    /// Indexed by `Gauge`: the gauge's integral over milliseconds.
    pub sums: Vec<f64>,
    /// The integrals of each service's `Series`, one service after another.
    pub services: Vec<f64>,
    /// Indexed by supply.
    pub supplies: Vec<SupplyTotals>,
}

/// What one supply drew during a row, and how warm it got.
#[derive(Clone, Copy)]
pub(crate) struct SupplyTotals {
    /// In watt-milliseconds.
    pub energy: f64,
    /// In °C.
    pub highest_temperature: f32,
}

/// The rows from time 0 to `end`.
#[derive(Clone)]
pub(crate) struct Timeline {
    pub rows: Vec<Row>,
    /// The length of time that each row covers.
    pub width: Time,
    /// The time up to which the rows are filled.
    pub end: Time,
    /// How often rows have been merged, which is an index into `WIDENING_FACTORS`.
    widenings: usize,
    most_rows: usize,
    /// Indexed by supply: the watt-milliseconds drawn up to the last row that was closed.
    energies: Vec<f64>,
}

impl Row {
    pub fn sum(&self, gauge: Gauge) -> f64 {
        self.sums[gauge as usize]
    }

    pub fn productive(&self) -> f64 {
        (self.sum(Gauge::Allocated)
            - self.sum(Gauge::Slowed)
            - self.sum(Gauge::Application)
            - self.sum(Gauge::Overhead))
        .max(0.0)
    }

    pub fn down(&self) -> f64 {
        self.sum(Gauge::Installed) - self.sum(Gauge::Allocated) - self.sum(Gauge::Free)
    }

    /// The GPU-milliseconds in each state, indexed by `State`.
    pub fn states(&self) -> [f64; 4] {
        let [all, degraded, constrained, unavailable] =
            [Gauge::RequestedGpus, Gauge::Degraded, Gauge::Constrained, Gauge::Unavailable]
                .map(|gauge| self.sum(gauge));
        [(all - degraded - constrained - unavailable).max(0.0), degraded, constrained, unavailable]
    }

    fn merge(mut self, other: &Self) -> Self {
        for (sum, other) in self.sums.iter_mut().zip(&other.sums) {
            *sum += other;
        }
        for (sum, other) in self.services.iter_mut().zip(&other.services) {
            *sum += other;
        }
        for (own, other) in self.supplies.iter_mut().zip(&other.supplies) {
            own.energy += other.energy;
            own.highest_temperature = own.highest_temperature.max(other.highest_temperature);
        }
        self
    }
}

impl Timeline {
    pub(super) fn new(model: &Model, shapes: usize) -> Self {
        let supplies = model.cluster.plant.supplies.len();
        let mut timeline = Self {
            rows: vec![Row {
                sums: vec![0.0; Gauge::Shaped as usize + shapes],
                services: vec![0.0; Series::NAMES.len() * model.workload.services.len()],
                supplies: vec![SupplyTotals { energy: 0.0, highest_temperature: f32::MIN }; supplies],
            }],
            width: Time::from_millis(1000),
            end: Time::ZERO,
            widenings: 0,
            most_rows: (MOST_CELLS / supplies.max(1)).clamp(MOST_ROWS / 10, MOST_ROWS),
            energies: vec![0.0; supplies],
        };
        timeline.widen_to_cover(model.workload.jobs.last().map_or(Time::ZERO, |job| job.submit));
        timeline
    }

    pub fn start_of(&self, row: usize) -> Time {
        Time::from_millis(row as u64 * self.width.millis())
    }

    /// The start and the end of a row. The last row may be shorter than the others.
    pub fn span_of(&self, row: usize) -> [Time; 2] {
        [self.start_of(row), self.start_of(row + 1).min(self.end)]
    }

    /// The rows that an interval overlaps, each with the milliseconds of overlap.
    pub fn overlaps(&self, [start, end]: [Time; 2]) -> impl Iterator<Item = (usize, f64)> + use<> {
        let [start, end, width] = [start, end.min(self.end), self.width].map(Time::millis);
        let rows = (start / width..end.div_ceil(width)).filter(move |_| start < end);
        rows.map(move |row| (row as usize, (end.min((row + 1) * width) - start.max(row * width)) as f64))
    }

    /// Adds a segment to rows that are already filled. Segments come late because a slow period is known to count as
    /// degraded only once it is over.
    pub(super) fn plot(&mut self, Segment { column, value, interval }: Segment) {
        for (row, millis) in self.overlaps(interval) {
            let sum = match column {
                Column::Gauge(gauge) => &mut self.rows[row].sums[gauge as usize],
                Column::OfService(index) => &mut self.rows[row].services[index],
            };
            *sum += value * millis;
        }
    }

    /// Merges rows until `most_rows` of them reach `end`.
    fn widen_to_cover(&mut self, end: Time) {
        while end > self.start_of(self.most_rows) {
            let factor = WIDENING_FACTORS.get(self.widenings).copied().unwrap_or(2);
            let merged = self
                .rows
                .chunks(factor as usize)
                .map(|rows| rows[1..].iter().fold(rows[0].clone(), Row::merge));
            self.rows = merged.collect();
            self.width = Time::from_millis(self.width.millis() * factor);
            self.widenings += 1;
        }
    }

    /// Fills the rows up to `now`. `gauges` and `usable_gpus` are the values that have held since `self.end`.
    pub(super) fn advance_to(
        &mut self,
        now: Time,
        gauges: &[f64; Gauge::Degraded as usize],
        usable_gpus: impl Iterator<Item = f64> + Clone,
        meters: &Meters,
        physics: &Physics,
    ) {
        self.widen_to_cover(now);
        while self.end < now {
            if self.end == self.start_of(self.rows.len()) {
                self.close_row(meters, physics);
                let last = &self.rows[self.rows.len() - 1];
                let temperatures =
                    (0..last.supplies.len()).map(|supply| physics.temperature(supply, self.end));
                self.rows.push(Row {
                    sums: vec![0.0; last.sums.len()],
                    services: vec![0.0; last.services.len()],
                    supplies: temperatures
                        .map(|temperature| SupplyTotals {
                            energy: 0.0,
                            highest_temperature: temperature.unwrap_or(0.0) as f32,
                        })
                        .collect(),
                });
            }
            let to = now.min(self.start_of(self.rows.len()));
            let millis = (to - std::mem::replace(&mut self.end, to)).millis() as f64;
            let (own, of_shapes) = self.open_row().sums.split_at_mut(Gauge::Shaped as usize);
            own.iter_mut().zip(gauges).for_each(|(sum, gauge)| *sum += gauge * millis);
            of_shapes.iter_mut().zip(usable_gpus.clone()).for_each(|(sum, gauge)| *sum += gauge * millis);
        }
    }

    /// Writes each supply's energy and temperature into the last row.
    pub(super) fn close_row(&mut self, meters: &Meters, physics: &Physics) {
        for supply in 0..self.energies.len() {
            let energy = meters.energy(supply, self.end).all;
            let added = energy - std::mem::replace(&mut self.energies[supply], energy);
            self.open_row().supplies[supply].energy += added;
            if let Some(temperature) = physics.temperature(supply, self.end) {
                self.note_temperature(supply, temperature);
            }
        }
    }

    pub(super) fn note_temperature(&mut self, supply: usize, temperature: f64) {
        let highest = &mut self.open_row().supplies[supply].highest_temperature;
        *highest = highest.max(temperature as f32);
    }

    /// Moves work that has been thrown away to the overhead of the rows in which it was done. The job did the work on
    /// `gpus` GPUs, from `start` on.
    pub(super) fn move_to_overhead(&mut self, start: Time, gpus: f64, work: DiscardedWork) {
        let first = (start.millis() / self.width.millis()) as usize;
        for (is_application, mut lost) in [(false, work.productive), (true, work.application)] {
            let counted = |row: &Row| {
                if is_application { row.sum(Gauge::Application).max(0.0) } else { row.productive() }
            };
            // The job's speed in each row is not kept. So the work is first spread evenly over the job's rows, and
            // the rest is taken from any row that has some left.
            for is_even in [true, false] {
                if lost <= 1e-6 {
                    break;
                }
                let rows = if is_even { first } else { 0 }..self.rows.len();
                let movable = |row: usize| {
                    let held =
                        self.end.min(self.start_of(row + 1)).saturating_sub(start.max(self.start_of(row)));
                    counted(&self.rows[row]).min(if is_even {
                        gpus * held.millis() as f64
                    } else {
                        f64::INFINITY
                    })
                };
                let movable_by_row: Vec<_> = rows.clone().map(movable).collect();
                let share =
                    if is_even { super::ratio(lost, movable_by_row.iter().sum()).min(1.0) } else { 1.0 };
                for (row, movable) in rows.zip(movable_by_row).rev() {
                    let (sums, moved) = (&mut self.rows[row].sums, lost.min(share * movable));
                    sums[Gauge::Overhead as usize] += moved;
                    sums[Gauge::Application as usize] -= if is_application { moved } else { 0.0 };
                    lost -= moved;
                }
            }
        }
    }

    fn open_row(&mut self) -> &mut Row {
        self.rows.last_mut().expect("there is always a row")
    }
}
