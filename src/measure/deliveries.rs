//! The GPU-hours that a contract's requests were promised, and those that they got in time.
//!
//! A request is *due* its window and its duration after it arrives, and GPU-hours after that do not count. An hour on a
//! faster or a slower GPU model counts by the work that it can do. Work that was lost or slowed shows in the hours that
//! the request still holds once it is due.

use rustc_hash::FxHashMap;

use super::{JobTimes, Window, work};
use crate::base::units::Time;
use crate::model::Model;
use crate::rules::Contract;
use crate::sim::SimEvent;
use crate::workload::JobId;

/// What one request got.
pub(super) struct Delivery {
    /// Whether its first start was within the window.
    pub is_on_time: bool,
    /// In GPU-hours, as is `delivered`.
    pub promised: f64,
    pub delivered: f64,
    /// The GPU-hours that it asks for after the run has ended.
    pub beyond_run: f64,
}

/// The time for which one job has held GPUs.
#[derive(Clone, Copy, Default)]
struct Holding {
    /// In milliseconds of the job's duration: before it was due, and after.
    earlier: [f64; 2],
    /// When the present allocation began, and how much of the duration it does in a millisecond.
    present: Option<(Time, f64)>,
}

/// The observer of the allocations of the jobs whose tenants have a contract.
#[derive(Clone, Default)]
pub(super) struct Deliveries(FxHashMap<JobId, Holding>);

fn due(model: &Model, job: JobId, contract: &Contract) -> Time {
    let job = model.workload.job(job);
    job.submit + contract.window + job.duration
}

impl Holding {
    fn up_to(self, time: Time, due: Time) -> [f64; 2] {
        let Some((since, rate)) = self.present else { return self.earlier };
        let parts = [time.min(due).saturating_sub(since), time.saturating_sub(since.max(due))];
        [0, 1].map(|part| self.earlier[part] + rate * parts[part].millis() as f64)
    }
}

impl Deliveries {
    pub fn on_event(&mut self, model: &Model, now: Time, event: &SimEvent<'_>) {
        let (running, goes_on) = match *event {
            SimEvent::Started { running, .. } | SimEvent::Resized { running, .. } => (running, true),
            SimEvent::Stopped { running, .. } => (running, false),
            _ => return,
        };
        let contracts = &model.rules.contracts;
        let Some(index) = contracts.index_for(model.workload.job(running.job).tenant) else { return };
        let holding = self.0.entry(running.job).or_default();
        *holding = Holding {
            earlier: holding.up_to(now, due(model, running.job, &contracts.all[index])),
            present: goes_on.then(|| (now, work::rate(model, running))),
        };
    }

    /// What a request got of its contract. One that is due after the run is promised only the time from its start, or
    /// from the end of its window if that is earlier.
    pub fn of(&self, model: &Model, id: JobId, contract: &Contract, job_times: &JobTimes) -> Delivery {
        let (job, due) = (model.workload.job(id), due(model, id, contract));
        let latest_start = job.submit + contract.window;
        let start = job_times.start(id).map_or(latest_start, |start| start.min(latest_start));
        // A run that ends with its last job leaves nothing out: a job that never ran was promised all the same.
        let end = if job_times.start(id).is_none() && job_times.end <= latest_start {
            Time::NEVER
        } else {
            job_times.end
        };
        let promised = match job_times.finish(id) {
            Some(_) => job.duration,
            None => Window { start, end }.overlap(start, start + job.duration),
        };
        let [in_time, late] = self.0.get(&id).map_or([0.0; 2], |holding| holding.up_to(job_times.end, due));
        let promised_millis = promised.millis() as f64;
        let gpu_hours = |millis: f64| model.workload.gpus(job).number() * millis / Time::HOUR.millis() as f64;
        Delivery {
            is_on_time: job_times.start(id).is_some() && job_times.wait(id, job) <= Some(contract.window),
            promised: gpu_hours(promised_millis),
            delivered: gpu_hours(
                in_time.min(job.duration.millis() as f64 - late).clamp(0.0, promised_millis),
            ),
            beyond_run: gpu_hours((job.duration - promised).millis() as f64),
        }
    }
}
