//! Parses *moments*: the points in time at which jobs are submitted, start and end. A file may give them as times from
//! its own start, as Unix times, or as dates.

use std::path::Path;

use jiff::civil::DateTime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::{SignedDuration, Timestamp};

use super::zone::{Instants, Zone};
use crate::base::error::{Error, Result};
use crate::base::input::Input;
use crate::base::units::{StartDate, Time};
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::quoted;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
/// A bare number of seconds that is at least this large, which is September 2001, is taken for a Unix time.
const LEAST_UNIX_TIME: Time = Time::from_millis(1_000_000_000_000);
const WRITE_ISO: &str = "write dates year first, as in 2020-06-09 18:41:01";

/// The spellings of a date, other than ISO 8601, that have only one meaning.
const DATE_FORMATS: [&str; 7] =
    ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"];
/// The spellings of a time of day that may follow a date.
const TIME_FORMATS: [&str; 5] = [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ""];

/// A date and time of day.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Date {
    /// The time since `DateTime::MIN`, which is never negative. It is in UTC if the date has an offset or a zone.
    pub time: Time,
    /// The zone that the date was read in. Other files of the scenario are read in the zone of its origin.
    zone: Option<Zone>,
}

impl Date {
    /// The date of a scenario's `start`, if it has one.
    pub fn of_start(start: &StartDate) -> Option<Self> {
        let date = start.date()?;
        let zone = date
            .time_zone()
            .iana_name()
            .filter(|&name| name != "UTC")
            .and_then(|name| Zone::named(name).ok());
        Some(Self { time: since_earliest(date.timestamp().as_duration()), zone })
    }

    pub(super) fn zone(self) -> Option<Zone> {
        self.zone
    }
}

/// How a file writes its moments.
#[derive(Clone, Copy, PartialEq)]
enum Notation {
    /// Times from the start of the file, or Unix times.
    Relative,
    /// Dates with no offset, taken as they stand unless a zone is given.
    Local,
    /// Dates with an offset from UTC.
    Zoned,
}

/// How a date such as `6/9/2020` is read.
#[derive(Clone, Copy, Default, PartialEq)]
enum DateOrder {
    #[default]
    DayFirst,
    MonthFirst,
    /// A date with two meanings is an error.
    Unknown,
}

/// Reads the moments of one file, which must all be written in one way.
#[derive(Default)]
pub(super) struct TimestampParser {
    notation: Option<Notation>,
    order: DateOrder,
    /// The zone of dates that have no offset.
    zone: Option<Zone>,
    /// Whether some date could only be read in the assumed `order`.
    is_order_proven: bool,
    /// Whether some date could only be read in the other order.
    pub is_order_contradicted: bool,
    /// The first date whose meaning depended on the order, or that contradicted the order.
    first_order_dependent: Option<String>,
}

/// Reads a file whose dates may have their day or their month first. Only a later row may show which, so a file
/// with the month first is read twice.
pub(super) fn with_day_or_month_first<T>(
    input: Input,
    path: &Path,
    zone: Option<Zone>,
    mut read: impl FnMut(Input, &mut TimestampParser) -> Result<T>,
) -> Result<T> {
    let parser = |order| TimestampParser { order, zone, ..TimestampParser::default() };
    let mut timestamps = parser(DateOrder::DayFirst);
    let day_first = read(input, &mut timestamps);
    if timestamps.is_order_proven {
        return day_first;
    }
    let Some(date) = timestamps.first_order_dependent else { return day_first };
    let is_read_through = day_first.map(drop).is_ok();
    if path.is_file() {
        if !is_read_through {
            let mut timestamps = parser(DateOrder::MonthFirst);
            let month_first = read(Input::open(path)?, &mut timestamps);
            if timestamps.is_order_proven || month_first.is_err() {
                return month_first;
            }
        }
        // Reading with no order fails at the first ambiguous date, which gives the error its line.
        read(Input::open(path)?, &mut parser(DateOrder::Unknown))?;
    }
    let error = match is_read_through {
        true => ambiguous_date(&date),
        false => Error::new(format!("dates such as {} cannot be read from a pipe", quoted(&date)))
            .help(format!("save the text as a file, or {WRITE_ISO}")),
    };
    Err(error.at(path.display().to_string()))
}

fn ambiguous_date(text: &str) -> Error {
    Error::new(format!("{} could have its day or its month first, and no row shows which", quoted(text)))
        .help(WRITE_ISO)
}

impl TimestampParser {
    /// Parses a moment. A date is returned as the `Time` inside its `Date`, for the caller to shift.
    pub fn read(&mut self, text: &str) -> Result<Time> {
        self.read_after(text, None)
    }

    /// Parses a moment that is known not to precede `previous`, which settles a date in an hour that comes twice.
    pub fn read_after(&mut self, text: &str, previous: Option<Time>) -> Result<Time> {
        Ok(self.read_instants(text)?.not_before(previous))
    }

    /// Returns a function that parses the moments of one job, which must be given to it in order of time.
    pub fn in_order(&mut self) -> impl FnMut(&str) -> Result<Time> {
        let mut previous = None;
        move |text| self.read_after(text, previous).inspect(|&time| previous = Some(time))
    }

    pub fn read_instants(&mut self, text: &str) -> Result<Instants> {
        match self.read_plain(text.as_bytes()) {
            Some(instants) => Ok(instants),
            None => self.read_as_written(text).map(|time| self.in_zone(time)),
        }
    }

    #[inline]
    fn in_zone(&self, time: Time) -> Instants {
        match self.zone {
            Some(zone) if self.notation == Some(Notation::Local) => zone.instants(time),
            _ => Instants::exactly(time),
        }
    }

    fn read_as_written(&mut self, text: &str) -> Result<Time> {
        if let Some(readings) = parse_year_last(text) {
            self.require_notation(Notation::Local, text)?;
            return self
                .choose_reading(readings, text)
                .map(|date| since_earliest(date.duration_since(EPOCH)));
        }
        let date = if self.has_dates() { parse_date(text) } else { None };
        let (notation, time) =
            match date.map_or_else(|| text.parse().map(|time| (Notation::Relative, time)), Ok) {
                Ok(read) => read,
                Err(error) => parse_date(text).ok_or_else(|| explain_failure(text, error))?,
            };
        self.require_notation(notation, text).map(|()| time)
    }

    /// The fast path for dates such as `2020-06-09 18:41:01`, which nearly every log has. Returns `None` for any other
    /// spelling.
    #[inline]
    pub fn read_plain(&self, text: &[u8]) -> Option<Instants> {
        let is_plain = self.notation == Some(Notation::Local)
            && text.len() == 19
            && text[13] == b':'
            && text[16] == b':'
            && text[4] == b'-';
        if !is_plain {
            return None;
        }
        let date = DateTimeParser::new().parse_datetime(text).ok()?;
        Some(self.in_zone(Time::from_millis(1000 * date.duration_since(DateTime::MIN).as_secs() as u64)))
    }

    pub fn has_dates(&self) -> bool {
        self.notation.is_some_and(|notation| notation != Notation::Relative)
    }

    /// Returns the date of a moment that `read` gave, if the file has dates or Unix times.
    pub fn date_of(&self, moment: Time) -> Option<Date> {
        let time = match self.notation? {
            Notation::Relative if moment < LEAST_UNIX_TIME => return None,
            Notation::Relative => since_earliest(SignedDuration::ZERO) + moment,
            Notation::Local | Notation::Zoned => moment,
        };
        Some(Date { time, zone: self.zone })
    }

    /// Returns the moment of this file at the time of a `Date`. `example` is any moment that `read` gave. In a file
    /// without dates, the result lies long after all others.
    pub fn moment_at(&self, date: Time, example: Time) -> Time {
        self.date_of(example).map_or(date, |of_example| (date + example).saturating_sub(of_example.time))
    }

    /// Returns the moment of this file that is time 0 of the run, if the file's moments, from `first` to `last`,
    /// overlap the run's `period`.
    pub fn aligned_origin(&self, [first, last]: [Time; 2], period: Option<Period>) -> Option<Time> {
        let date = self.date_of(first)?.time;
        let Period { origin: Date { time: origin, .. }, length } = period?;
        let overlaps = date <= origin + length && origin <= date + (last - first);
        overlaps.then(|| (first + origin).saturating_sub(date))
    }

    /// Fails if an earlier moment of the file had another notation.
    fn require_notation(&mut self, notation: Notation, text: &str) -> Result<()> {
        let before = *self.notation.get_or_insert(notation);
        if before == notation {
            return Ok(());
        }
        let [this, others] = [notation, before].map(|notation| match notation {
            Notation::Relative => "a time from the start",
            Notation::Local => "a date with no offset",
            Notation::Zoned => "a date with an offset",
        });
        Err(Error::new(format!("{} is {this}, but the first row has {others}", quoted(text)))
            .help("write every time in the same way"))
    }

    /// Picks the reading that has the assumed order, and notes what the date shows about that order.
    fn choose_reading(
        &mut self,
        Readings { day_first, month_first }: Readings,
        text: &str,
    ) -> Result<DateTime> {
        let (assumed, other) = if self.order == DateOrder::MonthFirst {
            (month_first, day_first)
        } else {
            (day_first, month_first)
        };
        if assumed != other {
            self.first_order_dependent.get_or_insert_with(|| text.to_owned());
        }
        match (assumed, other) {
            (Some(date), None) => {
                self.is_order_proven = true;
                Ok(date)
            }
            _ if self.order == DateOrder::Unknown && assumed != other => Err(ambiguous_date(text)),
            (Some(date), _) => Ok(date),
            (None, _) => {
                self.is_order_contradicted = true;
                let [this, others] = if month_first.is_some() { ["month", "day"] } else { ["day", "month"] };
                Err(Error::new(format!(
                    "{} has its {this} first, and other rows their {others}",
                    quoted(text)
                ))
                .help(WRITE_ISO))
            }
        }
    }
}

/// The stretch of the calendar that a run covers, if its trace has dates.
#[derive(Clone, Copy)]
pub(crate) struct Period {
    /// The date of time 0.
    pub origin: Date,
    pub length: Time,
}

/// What a date such as `6/9/2020` may mean.
struct Readings {
    day_first: Option<DateTime>,
    month_first: Option<DateTime>,
}

/// Parses a date such as `6/9/2020` or `6-9-2020` in both orders.
fn parse_year_last(text: &str) -> Option<Readings> {
    let separator = char::from(*text.as_bytes().iter().take(3).find(|byte| matches!(byte, b'/' | b'-'))?);
    let day_first = parse_formats(text, &[&format!("%d{separator}%m{separator}%Y")]);
    let month_first = parse_formats(text, &[&format!("%m{separator}%d{separator}%Y")]);
    day_first.or(month_first).map(|_| Readings { day_first, month_first })
}

/// Tries each of the formats in `dates`, with each format of a time of day. A year of two digits is refused, since it
/// could be a day.
fn parse_formats(text: &str, dates: &[&str]) -> Option<DateTime> {
    let mut formats =
        dates.iter().flat_map(|date| TIME_FORMATS.iter().map(move |time| format!("{date}{time}")));
    formats.find_map(|format| DateTime::strptime(format, text).ok().filter(|date| date.year() >= 1000))
}

fn parse_date(text: &str) -> Option<(Notation, Time)> {
    // ISO 8601 lets 20200609 be a date, but here it is a number of seconds.
    if text.parse::<f64>().is_ok() {
        return None;
    }
    let civil = |text: &str| text.parse::<DateTime>().ok().or_else(|| parse_formats(text, &DATE_FORMATS));
    let (notation, since_epoch) = match (text.parse::<Timestamp>(), text.strip_suffix(" UTC")) {
        (Ok(instant), _) => (Notation::Zoned, instant.as_duration()),
        (_, Some(text)) => (Notation::Zoned, civil(text)?.duration_since(EPOCH)),
        (_, None) => (Notation::Local, civil(text)?.duration_since(EPOCH)),
    };
    Some((notation, since_earliest(since_epoch)))
}

/// Converts a time since 1970 to a time since `DateTime::MIN`.
pub(super) fn since_earliest(since_epoch: SignedDuration) -> Time {
    let since_earliest = since_epoch + EPOCH.duration_since(DateTime::MIN);
    Time::from_millis((since_earliest.as_nanos() as u128).div_ceil(1_000_000) as u64)
}

/// Replaces the error of a moment that could not be parsed with a more helpful one, if its text suggests a cause.
fn explain_failure(text: &str, error: Error) -> Error {
    let year = text.split(' ').next().and_then(|date| date.splitn(3, '/').nth(2));
    if year.is_some_and(|year| year.len() == 2) && text.find('/') != Some(4) {
        Error::new(format!("{} could have its day, its month or its year first", quoted(text)))
            .help(WRITE_ISO)
    } else if text.parse::<f64>().is_ok_and(|number| number > 1e11) {
        error.help("a bare number is seconds; if these are milliseconds, divide them by 1000")
    } else if text.contains(|c: char| c.is_alphabetic() || c == ':')
        || text.matches(['-', '/', '.']).count() > 1
    {
        Error::new(format!("{} is neither a time nor a date", quoted(text))).help(WRITE_ISO)
    } else {
        error
    }
}

/// Whether all the times, in seconds, look like the day numbers that a spreadsheet saves for the years 2000 to 2049.
pub(super) fn are_days(mut times: impl ExactSizeIterator<Item = Time>) -> bool {
    times.len() > 0 && times.all(|time| (36_526.0..54_789.0).contains(&time.seconds()))
}

pub(super) fn day_numbers_warning(what: &str, times: impl ExactSizeIterator<Item = Time>) -> Option<Warning> {
    are_days(times).then(|| {
        WarningCode::SuspiciousInput.with(format!(
            "{what} were read as seconds, but look like a spreadsheet's day numbers; if they are, \
             save them as dates"
        ))
    })
}
