//! Whole milliseconds, for both moments and lengths of time.

use std::fmt;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

use super::number::{parse_number, split_amount};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::wording::quoted;

const SECOND: u64 = 1_000;
const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;
const YEAR: u64 = 365 * DAY;

/// A length of time, or a moment as the time since the start of the run, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Time(u64);

impl Time {
    pub const ZERO: Self = Self(0);
    pub const MILLISECOND: Self = Self(1);
    pub const HOUR: Self = Self(HOUR);
    pub const DAY: Self = Self(DAY);
    /// A twelfth of a year.
    pub const MONTH: Self = Self(YEAR / 12);
    pub const YEAR: Self = Self(YEAR);
    /// The last moment that a run may reach.
    pub const LIMIT: Self = Self(limits::YEARS.most * YEAR);
    /// Later than any real moment.
    pub const NEVER: Self = Self(u64::MAX);

    pub const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    /// Rounds up, but not for the error that a float brings: 1.1 × 1000 is 1100.0000000000002.
    pub fn rounded_up(millis: f64) -> Result<Self> {
        if !(0.0..=Self::LIMIT.0 as f64).contains(&millis) {
            return Err(limits::YEARS.exceeded());
        }
        let whole = millis as u64;
        Ok(Self(whole + u64::from(millis - whole as f64 > millis * 1e-15)))
    }

    /// Rounds up to a millisecond.
    pub fn from_duration(duration: std::time::Duration) -> Result<Self> {
        Self::rounded_up(duration.as_nanos().div_ceil(1_000_000) as f64)
    }

    pub fn from_seconds(seconds: f64) -> Result<Self> {
        Self::rounded_up(seconds * SECOND as f64)
    }

    pub const fn millis(self) -> u64 {
        self.0
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / SECOND as f64
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// Writes the time with every unit that it needs, as in `2d3h5s`, so that the text is read back the same.
    pub fn exact(self) -> String {
        let mut text = String::new();
        let mut left = self.0;
        for (length, unit) in [(DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s"), (1, "ms")] {
            if left >= length {
                text += &format!("{}{unit}", left / length);
            }
            left %= length;
        }
        if text.is_empty() { "0s".to_owned() } else { text }
    }
}

/// The length of a unit of time, in milliseconds.
pub(super) fn unit_length(unit: &str) -> Option<u64> {
    Some(match unit.to_ascii_lowercase().as_str() {
        "ms" => 1,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "m" | "min" | "mins" | "minute" | "minutes" => MINUTE,
        "h" | "hr" | "hrs" | "hour" | "hours" => HOUR,
        "d" | "day" | "days" => DAY,
        "w" | "week" | "weeks" => 7 * DAY,
        "mo" | "month" | "months" => YEAR / 12,
        "y" | "yr" | "year" | "years" => YEAR,
        _ => return None,
    })
}

/// Reads a time such as `1h30m`, as milliseconds.
fn parse_units(mut text: &str) -> Option<f64> {
    let mut millis = None;
    while !text.is_empty() {
        let (amount, rest) = split_amount(text)?;
        let (unit, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
        *millis.get_or_insert(0.0) += amount * unit_length(unit)? as f64;
        text = rest.trim_start();
    }
    millis
}

/// Reads `1:30:00` or Slurm's `2-01:30:00`, as milliseconds. Two fields are refused, since Slurm reads the first as
/// minutes and a spreadsheet as hours.
fn parse_clock(text: &str) -> Option<f64> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let (hours, rest) = clock.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':')?;
    let whole = |text: &str| text.parse::<u32>().ok().map(f64::from);
    let (minutes, seconds) = (whole(minutes)?, parse_number(seconds).ok()?);
    let total = ((whole(days)? * 24.0 + whole(hours)?) * 60.0 + minutes) * 60.0 + seconds;
    (minutes < 60.0 && seconds < 60.0).then_some(total * SECOND as f64)
}

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Ok(seconds) = text.parse::<u32>() {
            return Ok(Self(u64::from(seconds) * SECOND));
        }
        let text = text.trim();
        let unreadable = match parse_number(text) {
            Ok(seconds) => return Self::from_seconds(seconds),
            Err(error) => error,
        };
        match parse_units(text).or_else(|| parse_clock(text)) {
            Some(millis) => Self::rounded_up(millis),
            None if !text.contains(|c: char| c.is_alphabetic() || c == ':')
                && text.matches(['-', '/']).count() < 2 =>
            {
                Err(unreadable)
            }
            None => Err(Error::new(format!("{} is not a length of time", quoted(text)))
                .help("write seconds, or units as in \"90s\", \"1h30m\" and \"7d\", or \"01:30:00\"")),
        }
    }
}

/// Writes the two largest units, rounded to the smaller of them: `2d3h`, `1h30m`, `45s`, `0.25s`.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (large, small, [large_name, small_name]) in
            [(DAY, HOUR, ["d", "h"]), (HOUR, MINUTE, ["h", "m"]), (MINUTE, SECOND, ["m", "s"])]
        {
            // A time that rounds up to the large unit belongs to it: 59m59.7s is 1h.
            if self.0 >= large - if small == HOUR { MINUTE } else { SECOND } / 2 {
                let rounded = self.0.saturating_add(small / 2) / small * small;
                return f.pad(&match (rounded / large, rounded % large / small) {
                    (whole, 0) => format!("{whole}{large_name}"),
                    (whole, rest) => format!("{whole}{large_name}{rest}{small_name}"),
                });
            }
        }
        let seconds = match self.0 {
            ..SECOND => self.seconds(),
            millis if millis < 10 * SECOND => (self.seconds() * 10.0).round() / 10.0,
            _ => self.seconds().round(),
        };
        f.pad(&format!("{seconds}s"))
    }
}

impl From<Time> for std::time::Duration {
    fn from(time: Time) -> Self {
        Self::from_millis(time.0)
    }
}

impl Add for Time {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Time {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sub for Time {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_ninety_minutes_agrees() {
        for text in ["5400", "5400.0", "5.4e3", "1h30m", "1.5h", "90 min", "1H 30M", "01:30:00", "0-01:30:00"]
        {
            assert_eq!(text.parse::<Time>().unwrap().millis(), 5_400_000, "{text}");
        }
    }

    #[test]
    fn fractions_round_up_but_float_error_does_not() {
        for (text, millis) in
            [("1.1", 1100), ("0.0001", 1), ("1507147646.001", 1_507_147_646_001), ("0.07h", 252_000)]
        {
            assert_eq!(text.parse::<Time>().unwrap().millis(), millis, "{text}");
        }
    }

    #[test]
    fn what_is_not_a_time_is_refused() {
        for text in
            ["", "-5", "-5m", "1h30", "nan", "inf", "1,5", "10:30", "1:75:00", "5 parsecs", "1001y", "1e300"]
        {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }

    #[test]
    fn times_print_in_their_two_largest_units() {
        let shown = [0, 250, 45_400, 59_700, 90_000, 3_599_700, 5_400_000, 86_399_000, 183_600_000];
        let expected = ["0s", "0.25s", "45s", "1m", "1m30s", "1h", "1h30m", "1d", "2d3h"];
        assert_eq!(shown.map(|millis| Time(millis).to_string()), expected);
    }
}
