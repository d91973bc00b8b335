//! What is to happen to the infrastructure.

use rustc_hash::FxHashMap;

use crate::cluster::{Cluster, Facility};
use crate::error::{Error, Result};
use crate::limits;
use crate::scenario::{Document, EventKind, EventTable, Share};
use crate::units::Time;

/// A stalled run is over if nothing starts in so many repeats of the rarest event.
const CYCLES: u64 = 30;

/// One `[events]` table, which may repeat.
pub(crate) struct Series {
    pub name: String,
    pub targets: Vec<Facility>,
    pub at: Time,
    pub length: Option<Time>,
    pub every: Option<Time>,
    pub to: f64,
}

pub(crate) struct Calendar {
    pub series: Vec<Series>,
    by_target: FxHashMap<Facility, Vec<usize>>,
}

impl Calendar {
    /// The run is known to last until `horizon` at least.
    pub(super) fn new(document: &Document, cluster: &Cluster, horizon: Time) -> Result<Self> {
        let mut calendar = Self { series: Vec::new(), by_target: FxHashMap::default() };
        let mut events = 0_u64;
        for (name, table) in &document.events {
            let series = read(name, table, cluster).map_err(|error| error.under(&["events", name]))?;
            let repeats =
                series.every.map_or(0, |every| horizon.saturating_sub(series.at).millis() / every.millis());
            events = events.saturating_add((1 + repeats).saturating_mul(series.targets.len() as u64));
            limits::EVENTS.check(events).map_err(|error| error.under(&["events", name, "every"]))?;
            for &target in &series.targets {
                calendar.by_target.entry(target).or_default().push(calendar.series.len());
            }
            calendar.series.push(series);
        }
        Ok(calendar)
    }

    /// How far to look ahead for a change that lets a stalled run go on. Events that repeat would never run out.
    pub fn horizon(&self, from: Time) -> Time {
        let last = self
            .series
            .iter()
            .map(|series| series.at + series.length.unwrap_or_default())
            .fold(from, Time::max);
        let longest = self.series.iter().filter_map(|series| series.every).max();
        longest
            .map_or(Time::NEVER, |every| (last + Time::from_millis(CYCLES * every.millis())).min(Time::LIMIT))
    }

    /// What the deepest single derate leaves of a domain, if it has any.
    pub fn deepest(&self, target: Facility) -> Option<f64> {
        self.by_target.get(&target)?.iter().map(|&series| self.series[series].to).reduce(f64::min)
    }

    /// The series that derate a domain at some moment.
    pub fn derating(&self, target: Facility, now: Time) -> impl Iterator<Item = &Series> {
        self.by_target.get(&target).into_iter().flatten().map(|&series| &self.series[series]).filter(
            move |series| {
                let since =
                    now.saturating_sub(series.at).millis() % series.every.unwrap_or(Time::NEVER).millis();
                now >= series.at && series.length.is_none_or(|length| since < length.millis())
            },
        )
    }

    /// What some of the series leave of a domain. Derates multiply.
    pub fn left(&self, target: Facility, is_active: impl Fn(usize) -> bool) -> f64 {
        let active = self.by_target.get(&target).into_iter().flatten().filter(|&&series| is_active(series));
        active.map(|&series| self.series[series].to).product()
    }
}

fn read(name: &str, table: &EventTable, cluster: &Cluster) -> Result<Series> {
    let fault = |key, message: &str, help: &str| Err(Error::new(message).help(help).under(&[key]));
    let targets = match table.kind {
        EventKind::Derate => cluster.facilities(&table.target.0),
    };
    let targets = targets.map_err(|error| error.under(&["target"]))?;
    match (table.to, table.length, table.every) {
        (None, ..) => {
            Err(Error::new("the derate does not say what is left").help("add a share, as in to = 0.5"))
        }
        (_, Some(Time::ZERO), _) => {
            fault("for", "an event of no length does nothing", "remove this key for one that lasts")
        }
        (_, None, Some(_)) => {
            fault("every", "an event that never ends cannot repeat", "add its length, as in for = \"4h\"")
        }
        (_, Some(length), Some(every)) if every < length => fault(
            "every",
            &format!("an event that lasts for {length} cannot begin again after {every}"),
            "every is the time from one beginning to the next",
        ),
        (Some(Share(to)), length, every) => {
            Ok(Series { name: name.to_owned(), targets, at: table.at.unwrap_or_default(), length, every, to })
        }
    }
}
