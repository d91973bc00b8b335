//! What is known of one period of `[checks] every`, and how time is cut into periods.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Serialize;

use super::Window;
use crate::base::units::Time;

/// What happened in one period of `[checks] every`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PeriodFigures {
    /// When the period began, in seconds.
    pub start: f64,
    /// When the period ended, in seconds.
    pub end: f64,
    /// The mean GPUs that jobs and services would have held, had none of them waited or been slowed.
    pub demand: f64,
    /// The mean GPUs in service.
    pub capacity: f64,
    /// The conditions of `[checks]` that the period does not meet.
    pub failed: Vec<String>,
    /// The period's own figures, by their paths in the summary.
    pub metrics: IndexMap<String, f64>,
    /// How many whole periods lie between time 0 and this one.
    #[serde(skip)]
    pub(crate) index: usize,
    /// The `index` of each period that has a job which was stranded in this one. See `Scope::retirements`.
    #[serde(skip)]
    pub(crate) stranded_from: BTreeSet<usize>,
    /// The start, as people read it.
    #[serde(skip)]
    pub(crate) label: String,
}

/// Requests of a service or a contract in one period, and how many of them were kept to their target.
#[derive(Clone, Copy, Default)]
pub(super) struct Attained {
    pub requests: f64,
    pub kept: f64,
}

/// How many whole periods of some length lie before a time.
pub(crate) fn period_index(time: Time, length: Time) -> usize {
    (time.millis() / length.millis()) as usize
}

pub(crate) fn period_start(index: usize, length: Time) -> Time {
    Time::from_millis((index as u64).saturating_mul(length.millis()))
}

/// Cuts a stretch of time at the ends of periods. Yields each period's index, and its milliseconds of the stretch.
pub(super) fn split([from, to]: [Time; 2], length: Time) -> impl Iterator<Item = (usize, f64)> {
    (period_index(from, length)..).map_while(move |index| {
        let period = Window { start: period_start(index, length), end: period_start(index + 1, length) };
        Some((index, period.overlap(from, to).millis() as f64)).filter(|&(_, millis)| millis > 0.0)
    })
}
