//! The key `growth`, as it is written.

use std::fmt;

use toml::Value;

use super::values::{entries, scalar, value_type};
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::wording::quoted;

/// Rates of growth in order of time, each with the moment from which it holds. Before the first, demand is flat.
#[derive(Clone, Debug)]
pub(crate) struct GrowthSchedule(pub Vec<(Time, GrowthRate)>);

/// A compound rate of growth, which may be known only to lie in a range.
#[derive(Clone, Debug)]
pub(crate) struct GrowthRate {
    /// The ends of the range, in percent. They are equal for a rate that is known.
    percent: [f64; 2],
    /// The time in which demand grows by that much.
    per: Time,
    /// `per` as it was written, such as `mo`.
    unit: String,
}

impl GrowthRate {
    /// Reads `8%/mo`, or a range: `5..10%/mo`, `5%..10%/mo` or `5%/mo..10%/mo`.
    fn parse(text: &str) -> Result<Self> {
        let read = || {
            let (range, unit) = if text.trim() == "0" { ("0%", "mo") } else { text.rsplit_once('/')? };
            let (range, unit) = (range.trim().strip_suffix('%')?, unit.trim());
            let per = format!("{}{unit}", if unit.starts_with(char::is_alphabetic) { "1" } else { "" });
            let per =
                per.parse().ok().filter(|&per| per > Time::ZERO && unit.ends_with(char::is_alphabetic))?;
            // "m" is a minute, and would be meant as a month.
            let per = Some(per).filter(|_| !unit.ends_with('m'))?;
            let (low, high) = range.split_once("..").unwrap_or((range, range));
            let low = low.trim().trim_end_matches(&format!("/{unit}")).trim_end_matches('%');
            let [low, high] = [low, high].map(|end| end.trim().parse::<f64>().ok());
            let is_valid = -100.0 < low? && low <= high && high?.is_finite();
            is_valid.then_some(Self { percent: [low?, high?], per, unit: unit.to_owned() })
        };
        read().ok_or_else(|| {
            Error::new(format!("{} is not a rate of growth", quoted(text))).help(
                "write it as in \"8%/mo\", \"20%/3mo\" or \"-10%/y\", or a range from low to high, as in \"5%..10%/mo\"",
            )
        })
    }

    pub fn is_range(&self) -> bool {
        self.percent[0] < self.percent[1]
    }

    /// The rate that lies the share `position` of the way up the range.
    pub fn at(&self, position: f64) -> Self {
        let [low, high] = self.percent;
        Self { percent: [low + position * (high - low); 2], ..self.clone() }
    }

    /// The k of e^(kt), with t in milliseconds, at the low end of the range.
    pub fn exponent(&self) -> f64 {
        libm::log1p(self.percent[0] / 100.0) / self.per.millis() as f64
    }
}

impl fmt::Display for GrowthRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [low, high] = self.percent.map(|percent| (percent * 100.0).round() / 100.0);
        if self.is_range() {
            write!(f, "{low}%..")?;
        }
        write!(f, "{high}%/{}", self.unit)
    }
}

fn read_schedule(value: &Value) -> Result<GrowthSchedule> {
    let malformed = |message| {
        Error::new(message)
            .help("write it as in [{ rate = \"8%/mo\" }, { from = \"12mo\", rate = \"3%/mo\" }]")
    };
    let read_entry =
        |entry: &Value| match entry.as_table().map(|it| entries(it, ["from", "rate"])).transpose()? {
            None => Ok((Time::ZERO, GrowthRate::parse(&scalar(entry)?)?)),
            Some([from, Some(rate)]) => {
                let from = from.map(|from| scalar(from)?.parse()).transpose()?;
                Ok((from.unwrap_or_default(), GrowthRate::parse(&scalar(rate)?)?))
            }
            Some(_) => Err(malformed("each part of a schedule needs a rate")),
        };
    let written = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let rates: Vec<_> = written.iter().map(read_entry).collect::<Result<_>>()?;
    if !rates.is_sorted_by(|earlier, later| earlier.0 < later.0) {
        return Err(malformed("each part of a schedule needs a later from than the one before it"));
    }
    Ok(GrowthSchedule(rates))
}

value_type! {
    GrowthSchedule, read_schedule, {
        "type": ["string", "array"],
        "examples": ["8%/mo", "5%..10%/mo"],
        "items": {
            "type": "object",
            "properties": { "from": { "type": ["string", "number"] }, "rate": { "type": "string" } },
            "required": ["rate"],
            "additionalProperties": false,
        },
    };
}
