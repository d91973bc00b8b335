//! Parses a range of values, written `LO..HI[:STEP]` with or without units, as in `100kW..400kW:25kW`.

use jiff::SignedDuration;
use jiff::civil::Date;

use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::{Time, is_date, readings};
use crate::base::wording::quoted;

/// Evenly spaced values, in the finest unit that the range was written with.
pub(super) struct Range {
    /// The first value. Like `step`, it is counted in `unit`.
    low: f64,
    step: f64,
    pub count: usize,
    unit: String,
    /// The size of `unit` in seconds, watts or bytes, or in a rate per second.
    scale: f64,
    /// Set for a range of dates, whose values are days since this one.
    first_day: Option<Date>,
}

fn is_amount(text: &str) -> bool {
    readings(text).iter().any(Option::is_some)
}

/// Rounds to 13 significant digits, since sums of tenths are not exact, and turns -0 into 0.
fn rounded(number: f64) -> f64 {
    format!("{number:.12e}").parse().unwrap_or(number) + 0.0
}

impl Range {
    /// Returns `None` if the text is not meant as a range, such as a path that contains `..`.
    pub fn parse(text: &str) -> Option<Result<Self>> {
        if let Some((low, rest)) = text.split_once("..").filter(|(low, _)| is_date(low)) {
            return Some(Self::of_dates(low, rest).ok_or_else(|| {
                Error::new(format!("{} is not a range of dates", quoted(text))).help(
                    "write it from early to late, in steps of whole days, as in 2027-02-01..2027-06-01:7d",
                )
            }));
        }
        let (low, rest) = text.split_once("..").filter(|(low, _)| is_amount(low.trim()))?;
        Some(
            Self::read(&Vec::from_iter([low].into_iter().chain(rest.splitn(2, ':')).map(str::trim))).map_err(
                |error| error.help("write it as in 4..20, 4..20:4 or 100kW..400kW:25kW").at(quoted(text)),
            ),
        )
    }

    fn of_dates(low: &str, rest: &str) -> Option<Self> {
        let (high, step) = rest.split_once(':').unwrap_or((rest, "1d"));
        let [low, high] = [low, high].map(|date| date.trim().parse::<Date>().ok());
        let (scale, step) = (Time::DAY.seconds(), step.parse::<Time>().ok()?.seconds());
        let span = high?.duration_since(low?).as_secs_f64();
        (span >= 0.0 && step >= scale && step % scale == 0.0).then(|| {
            let count = (span / step) as usize + 1;
            Self { low: 0.0, step: step / scale, count, unit: String::new(), scale, first_day: low }
        })
    }

    /// `parts` are the low end, the high end and perhaps the step. The default step is 1 in the last digit that was
    /// written, in the finest unit.
    fn read(parts: &[&str]) -> Result<Self> {
        if let Some(part) = parts.iter().find(|part| !is_amount(part)) {
            return Err(Error::new(format!("{} is not an amount", quoted(part))));
        }
        let all_as = |kind: usize| parts.iter().map(|part| readings(part)[kind]).collect::<Option<Vec<_>>>();
        let (kind, amounts) = (0..6)
            .find_map(|kind| Some((kind, all_as(kind)?)))
            .ok_or_else(|| Error::new("the parts of a range must all have units of one kind, or none"))?;
        // Kind 0 is a plain number, which has no unit.
        let with_units = if kind > 0 { parts } else { &[] };
        let units = with_units.iter().filter_map(|part| {
            let unit = part.rsplit(|c: char| c.is_ascii_digit()).next()?.trim();
            Some((unit, readings(&format!("1{unit}"))[kind]?))
        });
        let (unit, scale) = units.min_by(|(_, a), (_, b)| a.total_cmp(b)).unwrap_or(("", 1.0));
        let [low, high] = [0, 1].map(|end| rounded(amounts[end] / scale));
        let written =
            parts.iter().filter_map(|part| part.strip_suffix(unit)).map(|part| part.trim().to_owned());
        let numbers = written.chain([low, high].map(|end| end.to_string()));
        let decimals = numbers.filter_map(|text| {
            text.split_once('.')
                .map(|(_, fraction)| fraction)
                .filter(|it| it.bytes().all(|c| c.is_ascii_digit()))
                .map(str::len)
        });
        let decimals = decimals.max().unwrap_or(0);
        let step = rounded(amounts.get(2).map_or(libm::pow(0.1, decimals as f64), |step| step / scale));
        if low > high || step <= 0.0 {
            return Err(Error::new("a range goes from low to high, in steps above 0"));
        }
        let steps = ((high - low) / step + 1e-6).floor();
        limits::VALUES.check((steps as u64).saturating_add(1))?;
        Ok(Self { low, step, count: steps as usize + 1, unit: unit.to_owned(), scale, first_day: None })
    }

    fn number(&self, index: usize) -> f64 {
        let number = rounded(self.low + index as f64 * self.step);
        if number.abs() < self.step * 1e-9 { 0.0 } else { number }
    }

    /// The value at `index` with its unit, as a scenario would have it.
    pub fn text(&self, index: usize) -> String {
        match self.first_day {
            Some(day) => day.saturating_add(SignedDuration::from_secs_f64(self.amount(index))).to_string(),
            None => format!("{}{}", self.number(index), self.unit),
        }
    }

    /// The value at `index` in seconds, watts or bytes, as results have it. Dates count from the first.
    pub fn amount(&self, index: usize) -> f64 {
        rounded(self.number(index) * self.scale)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str) -> String {
        let range = Range::parse(text).unwrap().unwrap();
        Vec::from_iter((0..range.count).map(|index| range.text(index))).join(" ")
    }

    #[test]
    fn a_range_keeps_its_finest_unit_and_no_rounding_errors() {
        assert_eq!(values("4..14:4"), "4 8 12");
        assert_eq!(values("1.00..1.02"), "1 1.01 1.02");
        assert_eq!(values("1.0kW..2kW").split(' ').count(), 11);
        assert_eq!(values("-0.3..0.1"), "-0.3 -0.2 -0.1 0 0.1");
        assert_eq!(values("0..1MW:500kW"), "0kW 500kW 1000kW");
        assert_eq!(values("1h..1h30m:15m"), "60m 75m 90m");
        assert_eq!(values("10/h..11/h"), "10/h 11/h");
        assert_eq!(values("2027-02-20..2027-03-08:1w"), "2027-02-20 2027-02-27 2027-03-06");
    }

    #[test]
    fn watts_are_not_weeks() {
        let second = |text| Range::parse(text).unwrap().unwrap().amount(1);
        assert_eq!(second("2kW..1MW:100W"), 2100.0);
        assert_eq!(second("100W..300W"), 101.0);
        assert_eq!(second("100w..2kw"), 101.0);
        assert_eq!(second("1w..2w"), 14.0 * 86400.0);
    }

    #[test]
    fn a_muddled_range_is_refused_and_a_path_is_none() {
        assert!(
            ["5..1", "1..5:0", "1kW..5kW:1", "1h..2kW", "1..x", "1..1e12"].iter().all(|text| Range::parse(
                text
            )
            .unwrap()
            .is_err())
        );
        assert!(Range::parse("../jobs.csv").is_none());
    }
}
