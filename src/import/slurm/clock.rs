//! Turns the dates in Slurm's output into times since the scenario's time 0.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::wording::quoted;
use crate::import::cluster::Window;
use crate::import::names::is_listed;
use crate::import::text_file::TextFile;

const TAKEN: &str = "rackwise snapshot taken at";
/// A scenario without a trace looks this far ahead.
const SNAPSHOT_SPAN: Time = Time::from_millis(28 * Time::DAY.millis());

/// Returns the date in the line that `rackwise snapshot` leaves beside its files.
pub(in crate::import) fn taken_date(text: &str) -> Option<&str> {
    let line = text.trim();
    line.strip_prefix(TAKEN).map(str::trim).or_else(|| line.parse::<Timestamp>().is_ok().then_some(line))
}

pub(in crate::import) fn named_zone(name: &str) -> Result<TimeZone> {
    TimeZone::get(name).map_err(|_| {
        Error::new(format!("{} is not a time zone", quoted(name)))
            .help("write it as in --timezone Europe/Berlin")
    })
}

/// Whether a trace has dates with no offset, which are then in the same zone as those of Slurm's other commands.
pub(super) fn has_local_dates(trace: &TextFile) -> bool {
    let mut words = trace.text.lines().take(20).flat_map(|line| line.split(['|', ',', ';', '\t', ' ', '"']));
    words.any(|word| {
        word.contains('-') && word.parse::<DateTime>().is_ok() && word.parse::<Timestamp>().is_err()
    })
}

/// The date of time 0, and the zone in which Slurm printed its dates.
#[derive(Clone)]
pub(in crate::import) struct Clock {
    pub zone: TimeZone,
    /// `None` means that no file gives the date of time 0.
    pub origin: Option<Timestamp>,
    /// The jobs of the scenario are expected to have ended this long after time 0.
    pub span: Time,
    /// Whether time 0 is the start of a trace, and not the moment at which the files were saved.
    pub is_history: bool,
}

impl Clock {
    /// Makes the clock of a snapshot whose date is not known. Without a zone, dates are read as UTC.
    pub fn in_zone(zone: Option<TimeZone>) -> Self {
        Self { zone: zone.unwrap_or(TimeZone::UTC), origin: None, span: SNAPSHOT_SPAN, is_history: false }
    }

    /// Parses a date or a Unix time. Returns `None` for one of Slurm's words for no date.
    pub fn parse(&self, text: &str) -> Result<Option<Timestamp>> {
        if text.is_empty() || is_listed("Unknown None N/A (null) Unlimited", text) {
            return Ok(None);
        }
        let unix = || Timestamp::from_second(text.parse().ok()?).ok();
        let local = || self.zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        text.parse().ok().or_else(unix).or_else(local).map(Some).ok_or_else(|| {
            Error::new(format!("{} is not a date", quoted(text)))
                .help("save it again with SLURM_TIME_FORMAT=standard, which gives 2025-03-03T05:00:00")
        })
    }

    /// Returns the time of a date, which is 0 for an earlier date, and `None` if time 0 has no known date.
    pub fn time_of(&self, date: Timestamp) -> Option<Time> {
        let seconds = date.as_second() - self.origin?.as_second();
        Some(Time::from_millis(1000 * seconds.max(0) as u64))
    }

    /// Returns how long before time 0 a date was, which is 0 for a later date.
    pub fn time_since(&self, date: Timestamp) -> Option<Time> {
        let seconds = self.origin?.as_second() - date.as_second();
        Some(Time::from_millis(1000 * seconds.max(0) as u64))
    }

    /// Returns the part of a stretch between two dates that lies after time 0, if there is any.
    pub fn window(&self, start: Timestamp, end: Option<Timestamp>) -> Option<Window> {
        let window = Window { start: self.time_of(start)?, end: end.and_then(|end| self.time_of(end)) };
        window.end.is_none_or(|end| end > window.start).then_some(window)
    }
}
