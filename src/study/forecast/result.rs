//! The answer of a forecast, as `--json` prints it.

use jiff::ZonedDateTime;
use serde::{Serialize, Serializer};

use crate::base::warning::{self, Warning};

#[derive(Serialize)]
pub(crate) struct Forecast {
    /// When the snapshot was taken, if that is known.
    pub taken: Option<Date>,
    pub seed: u64,
    pub runs: u64,
    /// How far the runs look ahead, in seconds.
    pub horizon: f64,
    pub history: HistoryFigures,
    /// The jobs that start soonest come first.
    pub jobs: Vec<JobForecast>,
    #[serde(flatten, with = "warning::as_lists")]
    pub warnings: Vec<Warning>,
}

/// What the run times and the arrivals were drawn from.
#[derive(Serialize)]
pub(crate) struct HistoryFigures {
    /// The time that the history covers, in seconds.
    pub span: f64,
    pub finished_jobs: usize,
    /// The jobs that still ran, or had been interrupted.
    pub unfinished_jobs: usize,
    pub arrivals: ArrivalMethod,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ArrivalMethod {
    None,
    Blocks,
    Days,
}

/// A moment by the clock. It is written with its offset from UTC if the zone is known.
#[derive(Clone)]
pub(crate) struct Date {
    pub moment: ZonedDateTime,
    pub has_zone: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StartStatus {
    /// The job starts within the horizon in at least half of the runs.
    Starts,
    AfterHorizon,
    /// The job would not start even after all other jobs had ended.
    Never,
    /// The job is held, or waits for something that is not simulated.
    NotForecast,
}

/// The ends of the 80% range, and the median. Each is `None` if it lies beyond the horizon.
#[derive(Serialize)]
pub(crate) struct Quantiles<T> {
    pub low: Option<T>,
    pub median: Option<T>,
    pub high: Option<T>,
}

#[derive(Serialize)]
pub(crate) struct JobForecast {
    pub id: String,
    pub user: Option<String>,
    pub tenant: Option<String>,
    pub gpus: Option<f64>,
    pub status: StartStatus,
    pub start: Quantiles<Date>,
    /// In seconds from the snapshot.
    pub wait: Quantiles<f64>,
    /// The share of the runs in which the job starts within the horizon.
    pub started: Option<f64>,
    /// What the job waits for longest, over all runs.
    pub waits_for: Option<&'static str>,
    /// The reason that the real scheduler gave at the snapshot.
    pub reason: Option<String>,
    /// Why the job never starts, or is not forecast.
    pub obstacle: Option<String>,
}

impl<T> Quantiles<T> {
    pub const NONE: Self = Self { low: None, median: None, high: None };
}

impl Serialize for Date {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let format = if self.has_zone { "%Y-%m-%dT%H:%M:%S%:z" } else { "%Y-%m-%dT%H:%M:%S" };
        serializer.collect_str(&self.moment.strftime(format))
    }
}
