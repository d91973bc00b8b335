//! Measures each period of `[checks] every`. Periods count from time 0, and are cut to the measured window.
//!
//! A job belongs to the period in which it arrives, and is followed to its end. GPU time and energy are the difference
//! between the totals at a period's two ends, so work that an eviction throws away is lost in the eviction's period.

use serde_json::json;

use super::cost::Usage;
use super::job_figures::JobFigures;
use super::ledger::{Ledger, LedgerTotals};
use super::meters::Meters;
use super::metrics::{is_of_finished_jobs, numbers_in};
use super::period_figures::{Attained, PeriodFigures, period_index, period_start, split};
use super::service_levels::Outcome;
use super::time_losses::TimeLosses;
use super::{Cost, JobTimes, Metrics, Window, ratio};
use crate::base::growing::grown;
use crate::base::limits;
use crate::base::units::Time;
use crate::model::Model;
use crate::physics::Physics;
use crate::workload::Workload;

/// The run's totals from its beginning up to some moment.
#[derive(Clone, Default)]
struct Totals {
    /// The metrics that add up over time.
    sums: Metrics,
    in_service: f64,
    allocated: f64,
}

/// The observer that reads the other observers' totals at the end of each period.
#[derive(Clone)]
pub(super) struct Periods {
    length: Time,
    window: Window,
    /// The start of the present period, and the time up to which `peak` is known.
    start: Time,
    now: Time,
    /// The highest draw of the present period.
    peak: f64,
    /// Each period that has ended, with its highest draw and the totals at its end.
    ended: Vec<(Window, f64, Totals)>,
}

/// The observers whose totals are read.
#[derive(Clone, Copy)]
pub(super) struct Gauges<'a> {
    pub ledger: &'a Ledger,
    pub meters: &'a Meters,
    pub time_losses: &'a TimeLosses,
    pub physics: &'a Physics,
}

impl Gauges<'_> {
    /// The totals at a time between the last instant and the next.
    fn read(self, model: &Model, at: Time) -> Totals {
        let LedgerTotals { gpu_hours, work, .. } = self.ledger.clone().finish(model, at, self.time_losses);
        let (power, domains) = self.meters.clone().finish(at, self.physics);
        let domains = domains
            .into_iter()
            .map(|it| (it.name, json!({ "energy_kwh": it.energy_kwh, "throttled": it.throttled })));
        let sums = json!({
            "work": work,
            "gpu_hours": gpu_hours,
            "energy_kwh": power.map(|power| power.energy_kwh),
            "domains": serde_json::Map::from_iter(domains),
        });
        Totals {
            sums: numbers_in(&sums),
            in_service: gpu_hours.installed - gpu_hours.down.total(),
            allocated: gpu_hours.allocated(),
        }
    }
}

impl Periods {
    pub fn new(length: Time, window: Window) -> Self {
        Self { length, window, start: window.start, now: window.start, peak: 0.0, ended: Vec::new() }
    }

    /// Ends the periods that are over by `now`. The gauges must not have heard of `now` yet.
    pub fn advance_to(&mut self, model: &Model, now: Time, gauges: Gauges<'_>) {
        let now = now.min(self.window.end);
        while self.now < now {
            let is_last = self.ended.len() as u64 >= limits::CHECKED_PERIODS.most;
            let end = period_start(period_index(self.start, self.length) + 1, self.length);
            let end = if is_last { self.window.end } else { end.min(self.window.end) };
            self.peak = self.peak.max(gauges.meters.total);
            self.now = now.min(end);
            if self.now == end {
                self.end_period(model, gauges);
            }
        }
    }

    fn end_period(&mut self, model: &Model, gauges: Gauges<'_>) {
        let window = Window { start: std::mem::replace(&mut self.start, self.now), end: self.now };
        self.ended.push((window, std::mem::take(&mut self.peak), gauges.read(model, self.now)));
    }

    /// Ends the last period with the run.
    pub fn close(&mut self, model: &Model, end: Time, gauges: Gauges<'_>) {
        self.advance_to(model, end, gauges);
        if self.start < self.now {
            self.end_period(model, gauges);
        }
    }

    /// The figures of each period. The first has all jobs from `warmup` on, and the last all that come after it.
    pub fn finish(
        self,
        model: &Model,
        job_times: &JobTimes,
        warmup: Time,
        service_levels: &Outcome,
    ) -> Vec<PeriodFigures> {
        let Some(&(Window { end, .. }, ..)) = self.ended.last() else { return Vec::new() };
        let (demand, nothing) = (
            demand_by_period(&model.workload, self.length, Window { end, ..self.window }),
            Totals::default(),
        );
        let befores = [&nothing].into_iter().chain(self.ended.iter().map(|(.., totals)| totals));
        let periods = self.ended.iter().zip(befores).map(|(&(window, peak, ref after), before)| {
            let index = period_index(window.start, self.length);
            let from = if window.start == self.window.start { warmup } else { window.start };
            let to = if window.end == end { Time::NEVER } else { window.end };
            let mut metrics = job_metrics(JobFigures::new(&model.workload, job_times, from..to));
            let sums = after
                .sums
                .iter()
                .map(|(path, sum)| (path.clone(), sum - before.sums.get(path).unwrap_or(&0.0)));
            // Differences of equal sums may miss 0 by a rounding error.
            metrics.extend(sums.map(|(path, sum)| (path, if sum < 1e-6 { 0.0 } else { sum })));
            let [installed, productive, work] =
                ["gpu_hours.installed", "gpu_hours.productive", "work"].map(|path| metrics[path]);
            let (energy_kwh, in_service) =
                (metrics.get("energy_kwh").copied(), after.in_service - before.in_service);
            let contracts = &service_levels.contracts;
            let usage = Usage { window, end: job_times.end, energy_kwh, productive, work, contracts };
            metrics.extend(numbers_in(&json!({
                "uptime": ratio(in_service, installed),
                "utilization": ratio(after.allocated - before.allocated, installed),
                "goodput": ratio(productive, installed),
                "peak_power": energy_kwh.and(Some(peak)),
                "cost": Cost::new(&model.cluster, &usage),
            })));
            for (stem, by_period) in &service_levels.attained {
                let Attained { requests, kept } = by_period.get(index).copied().unwrap_or_default();
                metrics.insert(format!("{stem}.requests"), requests);
                metrics.extend((requests > 0.0).then(|| (format!("{stem}.attainment"), kept / requests)));
            }
            let length = window.end - window.start;
            let stranded = job_times.strandings.iter().filter(|&(&job, times)| {
                times
                    .iter()
                    .any(|it| window.overlap(it.start, it.end.min(job_times.departure(job))) > Time::ZERO)
            });
            PeriodFigures {
                start: window.start.seconds(),
                end: window.end.seconds(),
                demand: demand.get(index).unwrap_or(&0.0) / length.millis() as f64,
                capacity: in_service * 3600.0 / length.seconds(),
                failed: Vec::new(),
                metrics,
                index,
                stranded_from: stranded
                    .map(|(&job, _)| period_index(model.workload.job(job).submit, self.length))
                    .collect(),
                label: String::new(),
            }
        });
        periods.collect()
    }
}

/// Indexed by period of some length: the GPU-milliseconds that are asked for inside a window, which must have an end.
pub(crate) fn demand_by_period(workload: &Workload, length: Time, window: Window) -> Vec<f64> {
    let mut demand = Vec::<f64>::new();
    for (times, gpus) in workload.demand() {
        for (index, millis) in split([times.start.max(window.start), times.end.min(window.end)], length) {
            *grown(&mut demand, index) += gpus * millis;
        }
    }
    demand
}

fn job_metrics(
    JobFigures { counts, evictions, wait, queue_time, completion, slowdown, finish_time_fairness, .. }: JobFigures,
) -> Metrics {
    let mut metrics = numbers_in(&json!({
        "jobs": counts,
        "evictions": evictions,
        "wait": wait,
        "queue_time": queue_time,
        "completion": completion,
        "slowdown": slowdown,
        "finish_time_fairness": finish_time_fairness,
    }));
    metrics.insert("jobs.cancelled".to_owned(), counts.cancelled as f64);
    metrics.retain(|path, _| counts.finished > 0 || !is_of_finished_jobs(path));
    metrics
}
