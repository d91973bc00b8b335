//! The date of time 0, by which moments are read and written as dates.

use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use super::Time;
use crate::base::error::{Error, Result};
use crate::base::wording::quoted;

/// A scenario's `start`. Without one, a moment is only the time since the run began.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StartDate(Option<ZonedDateTime>);

/// Whether a text is meant as a date, and not as a length of time.
pub(crate) fn is_date(text: &str) -> bool {
    let text = text.trim();
    text.split_once(['-', '/']).is_some_and(|(year, _)| year.len() == 4 && year.parse::<u16>().is_ok())
        && text.parse::<Time>().is_err()
}

/// Reads a date with its year first. A month stands for its first day, and a date without an offset is in `zone`.
fn parse_date(text: &str, zone: TimeZone) -> Result<ZonedDateTime> {
    let mut iso = text.trim().replace('/', "-");
    if iso.len() == "2027-03".len() {
        iso += "-01";
    }
    let date = match iso.parse::<Timestamp>() {
        Ok(instant) => Ok(instant.to_zoned_datetime(zone)),
        Err(_) => iso.parse::<DateTime>().and_then(|date| date.to_zoned_datetime(zone)),
    };
    date.ok().filter(|_| is_date(text)).ok_or_else(|| {
        Error::new(format!("{} is not a date", quoted(text)))
            .help("write the year first, as in 2027-03-01 or \"2027-03-01 14:30\"")
    })
}

impl StartDate {
    /// Dates are read and written in `zone`, or else at the offset that `text` has.
    pub fn parse(text: &str, zone: Option<TimeZone>) -> Result<Self> {
        let offset = || Some(TimeZone::fixed(Pieces::parse(text.trim()).ok()?.to_numeric_offset()?));
        parse_date(text, zone.or_else(offset).unwrap_or(TimeZone::UTC)).map(|date| Self(Some(date)))
    }

    pub fn date(&self) -> Option<&ZonedDateTime> {
        self.0.as_ref()
    }

    /// How long after midnight the run begins.
    pub fn time_of_day(&self) -> Time {
        let since_midnight = self.date().map(|date| date.time().duration_since(jiff::civil::Time::MIN));
        Time::from_millis(since_midnight.map_or(0, |time| time.as_millis() as u64))
    }

    /// Reads a moment: a date, or a time since the run began.
    pub fn read(&self, text: &str) -> Result<Time> {
        if !is_date(text) {
            return text.parse();
        }
        self.since_start(text)?.ok_or_else(|| {
            Error::new(format!("{} is before the start, which is {}", text.trim(), self.moment(Time::ZERO)))
                .help("give a later date, or an earlier start")
        })
    }

    /// The time from the start to a date, or `None` for a date before the start.
    pub fn since_start(&self, date: &str) -> Result<Option<Time>> {
        let start = self.date().ok_or_else(|| {
            Error::new(format!("{} is a date, and the scenario has no start", quoted(date)))
                .help("add the date of time 0 at the top of the file, as in start = 2027-01-01")
        })?;
        let elapsed = parse_date(date, start.time_zone().clone())?.duration_since(start);
        elapsed.try_into().ok().map(Time::from_duration).transpose()
    }

    fn at(&self, time: Time) -> Option<ZonedDateTime> {
        Some(self.date()?.saturating_add(SignedDuration::from_millis(time.min(Time::LIMIT).millis() as i64)))
    }

    /// Writes a moment as `2027-03-01 14:30`, with seconds only if it has any, and at midnight as the day alone.
    pub fn moment(&self, time: Time) -> String {
        let Some(date) = self.at(time) else { return time.to_string() };
        let format = match (date.hour(), date.minute(), date.second()) {
            (0, 0, 0) => "%F",
            (.., 0) => "%F %R",
            _ => "%F %T",
        };
        date.strftime(format).to_string()
    }

    /// Like `moment`, for the seconds of a result.
    pub fn moment_at(&self, seconds: f64) -> String {
        self.moment(Time::from_millis((seconds * 1000.0).round() as u64))
    }

    /// Like `moment_at`, but without rounding, so that `read` gives the same moment back.
    pub fn exact_moment_at(&self, seconds: f64) -> String {
        let time = Time::from_millis((seconds * 1000.0).round() as u64);
        let usual = self.moment(time);
        if self.read(&usual).is_ok_and(|read| read == time) { usual } else { time.exact() }
    }

    /// Writes a moment, given in seconds, to the day.
    pub fn day_at(&self, seconds: f64) -> String {
        let time = Time::from_millis((seconds * 1000.0).round() as u64);
        self.at(time).map_or_else(|| time.to_string(), |date| date.date().to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_the_first_of_march_agrees() {
        let start = StartDate::parse("2027-01-01", None).unwrap();
        for text in
            ["2027-03-01", "2027/03/01", "2027-03", "2027-03-01 00:00", "2027-03-01T01:00:00+01:00", "59d"]
        {
            assert_eq!(start.read(text).unwrap().millis(), 59 * 86_400_000, "{text}");
        }
        for text in ["2026-12-31", "2027-02-30", "01/03/2027", "2027-3"] {
            assert!(start.read(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_day_on_which_the_clocks_go_forward_has_23_hours() {
        let start = StartDate::parse("2027-03-28", TimeZone::get("Europe/Berlin").ok()).unwrap();
        let midnight = start.read("2027-03-29").unwrap();
        assert_eq!((midnight.seconds(), start.moment(midnight).as_str()), (23.0 * 3600.0, "2027-03-29"));
    }
}
