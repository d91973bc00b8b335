//! Submit times, which a trace may give as times from its start or as dates.

use jiff::civil::DateTime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::{SignedDuration, Timestamp};

use crate::error::{Error, Result};
use crate::units::Time;
use crate::wording::quoted;

#[derive(Clone, Copy, PartialEq)]
enum Clock {
    Relative,
    /// Dates with no offset, taken as they stand.
    Local,
    Zoned,
}

/// Spellings other than ISO 8601 that have one meaning. `6/9/2020` has two.
const DATES: [&str; 7] =
    ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"];
const TIMES: [&str; 4] = [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", ""];

/// Reads the moments of one file, which must all be written in one way.
#[derive(Default)]
pub(super) struct Moments(Option<Clock>);

impl Moments {
    pub fn read(&mut self, text: &str) -> Result<Time> {
        if let Some(time) = self.read_plain(text.as_bytes()) {
            return Ok(time);
        }
        let (clock, time) = parse_submit(text, self.0)?;
        self.0 = Some(clock);
        Ok(time)
    }

    /// Nearly every log has dates such as `2020-06-09 18:41:01`, which need no look at any other spelling.
    #[inline]
    pub fn read_plain(&self, text: &[u8]) -> Option<Time> {
        let is_plain = self.0 == Some(Clock::Local)
            && text.len() == 19
            && text[13] == b':'
            && text[16] == b':'
            && text[4] == b'-';
        let date = DateTimeParser::new().parse_datetime(is_plain.then_some(text)?).ok()?;
        Some(Time::from_millis(1000 * date.duration_since(DateTime::MIN).as_secs() as u64))
    }

    pub fn is_relative(&self) -> bool {
        self.0 == Some(Clock::Relative)
    }
}

/// A date comes back as the time since the earliest date that there is, ready to be shifted.
/// `before` is how the rows so far were written, which this one has to match.
fn parse_submit(text: &str, before: Option<Clock>) -> Result<(Clock, Time)> {
    let date = if before.is_some_and(|clock| clock != Clock::Relative) { parse_date(text) } else { None };
    let (clock, time) = match date.ok_or(()).or_else(|()| text.parse().map(|time| (Clock::Relative, time))) {
        Ok(read) => read,
        Err(error) => parse_date(text).ok_or_else(|| explain(text, error))?,
    };
    match before {
        Some(before) if before != clock => {
            let [this, others] = [clock, before].map(|clock| match clock {
                Clock::Relative => "a time from the start",
                Clock::Local => "a date with no offset",
                Clock::Zoned => "a date with an offset",
            });
            Err(Error::new(format!("{} is {this}, but the first row has {others}", quoted(text)))
                .help("write every time in the same way"))
        }
        _ => Ok((clock, time)),
    }
}

fn parse_date(text: &str) -> Option<(Clock, Time)> {
    // ISO 8601 lets 20200609 be a date, but here it is a number of seconds.
    if text.parse::<f64>().is_ok() {
        return None;
    }
    let epoch = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
    let spelled = |text: &str| {
        let mut formats = DATES.iter().flat_map(|date| TIMES.iter().map(move |time| format!("{date}{time}")));
        // A year of two digits would be read as antiquity, and could be a day.
        formats.find_map(|format| DateTime::strptime(format, text).ok().filter(|date| date.year() >= 1000))
    };
    let civil = |text: &str| text.parse::<DateTime>().ok().or_else(|| spelled(text));
    let (clock, since_epoch) = match (text.parse::<Timestamp>(), text.strip_suffix(" UTC")) {
        (Ok(instant), _) => (Clock::Zoned, instant.as_duration()),
        (_, Some(text)) => (Clock::Zoned, civil(text)?.duration_since(epoch)),
        (_, None) => (Clock::Local, civil(text)?.duration_since(epoch)),
    };
    let since_earliest: SignedDuration = since_epoch + epoch.duration_since(DateTime::MIN);
    Some((clock, Time::from_millis((since_earliest.as_nanos() as u128).div_ceil(1_000_000) as u64)))
}

fn explain(text: &str, error: Error) -> Error {
    let iso = "write dates year first, as in 2020-06-09 18:41:01";
    if text.matches('/').count() == 2 && text.find('/') != Some(4) {
        Error::new(format!("{} could have its day or its month first", quoted(text))).help(iso)
    } else if text.parse::<f64>().is_ok_and(|number| number > 1e11) {
        error.help("a bare number is seconds; if these are milliseconds, divide them by 1000")
    } else if text.contains(|c: char| c.is_alphabetic() || c == ':')
        || text.matches(['-', '/', '.']).count() > 1
    {
        Error::new(format!("{} is neither a time nor a date", quoted(text))).help(iso)
    } else {
        error
    }
}

/// Whether all are among the numbers that a spreadsheet saves for the years 2000 to 2049.
pub(super) fn are_days(mut times: impl ExactSizeIterator<Item = Time>) -> bool {
    times.len() > 0 && times.all(|time| (36_526.0..54_789.0).contains(&time.seconds()))
}

pub(super) fn doubt_of_days(what: &str, times: impl ExactSizeIterator<Item = Time>) -> Option<String> {
    are_days(times).then(|| {
        format!(
            "{what} were read as seconds, but look like a spreadsheet's day numbers; if they are, \
             save them as dates"
        )
    })
}
