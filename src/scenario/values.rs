//! Single values of a scenario: how each is read from TOML, and how the JSON Schema describes it.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use toml::{Table, Value};

use super::scaling::Scaling;
use super::unknown::unknown;
use crate::base::error::{Error, Result};
use crate::base::units::{Bytes, Cpus, Frequency, Gpus, Power, Rate, Time, parse_number, parse_whole};
use crate::base::wording::quoted;

/// A whole number that is not negative.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Count(pub u64);

/// A whole number from 1 to a billion.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Size(pub u32);

/// True or false, which may be written as 1 or 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Truth(pub bool);

/// Any amount of GPUs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Amount(pub Gpus);

/// A number above 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Factor(pub f64);

/// A number from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share(pub f64);

/// An amount of money.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Price(pub f64);

/// A temperature, in degrees Celsius.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Celsius(pub f64);

/// How a GPU's share of full speed follows its share of the power that it wants.
#[derive(Clone, Debug)]
pub(crate) enum Sensitivity {
    /// The speed is the share of power raised to this exponent.
    Exponent(f64),
    /// Measured points, in order of rising power.
    Points(Vec<SensitivityPoint>),
}

/// One measurement of speed under a power cap. Both numbers run from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SensitivityPoint {
    /// The share of the wanted draw above idle.
    pub power: f64,
    pub speed: f64,
}

/// Text, which may be written as a whole number or a boolean.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Text(pub String);

/// A number, or a quantity with its unit, which is read once it is known what it measures.
#[derive(Clone, Debug)]
pub(crate) struct Scalar(pub String);

/// One piece of text, or a list of them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Texts(pub Vec<String>);

/// A length of time as Slurm writes one, where a bare number is minutes; or with a unit, as in `7d`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SlurmTime(pub Time);

/// A number that is not negative.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number(pub f64);

/// When a run ends.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Until {
    At(Time),
    /// When the last job arrives.
    LastSubmit,
}

/// The time since midnight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TimeOfDay(pub Time);

/// Job sizes in GPUs, each with its weight.
#[derive(Clone, Debug)]
pub(crate) struct Sizes(pub Vec<(Gpus, f64)>);

/// A length of time, or a distribution of them.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Length {
    Fixed(Time),
    Exponential { mean: Time },
    LogNormal { median: Time, p95: Time },
}

/// The bounds on the number of a service's replicas.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Replicas {
    pub min: u64,
    pub max: Option<u64>,
}

/// The rate at which requests arrive at a service.
#[derive(Clone, Debug)]
pub(crate) enum Demand {
    Steady(Frequency),
    /// Lengths of time, each with its rate, which repeat in order.
    Cycle(Vec<(Time, Frequency)>),
    /// A CSV file of times and rates.
    File(PathBuf),
}

/// The hardware on which jobs' durations were measured.
#[derive(Clone, Debug)]
pub(crate) struct MeasuredOn {
    /// The GPU models for a job of which it is not known where it ran, as in `H100|A100`.
    pub default: Option<Arc<str>>,
    /// Each GPU model, with a hostlist of the nodes that had it.
    pub hosts: Vec<(String, String)>,
}

/// A single value as text. Numbers and text thus go through the same parsers, which traces and flags use too.
pub(super) fn scalar(value: &Value) -> Result<Cow<'_, str>> {
    match value {
        Value::String(text) => Ok(text.into()),
        Value::Array(_) | Value::Table(_) => {
            Err(Error::new(format!("this must be a single value, not a whole {}", value.type_str())).help(
                "several go in one piece of text, as in \"H100|H200\", \"driver=570,nic=cx7\" or \"n[1-4],rack3\"; a generator's sizes are written { 1 = 3, 8 = 1 }"))
        }
        other => Ok(other.to_string().into()),
    }
}

/// Like `scalar`, for a name. TOML would turn the version 12.10 into 12.1, so a name may not be a float.
pub(super) fn name(value: &Value) -> Result<Cow<'_, str>> {
    match value {
        Value::Float(_) => Err(Error::new(format!("{value} is a number, which loses any closing zeros"))
            .help("put it in quotes to make it text")),
        other => scalar(other),
    }
}

fn parsed<T: FromStr<Err = Error>>(value: &Value) -> Result<T> {
    scalar(value)?.parse()
}

/// Reads a number that is not negative and for which `holds` is true. `rule` says the same in words, for the error.
fn number_where(value: &Value, holds: impl Fn(f64) -> bool, rule: &str) -> Result<f64> {
    match parse_number(&scalar(value)?)? {
        number if holds(number) => Ok(number),
        number => Err(Error::new(format!("this must be {rule}, not {number}"))),
    }
}

fn read_size(value: &Value) -> Result<Size> {
    match parse_whole(&scalar(value)?)? {
        size @ 1..=1_000_000_000 => Ok(Size(size as u32)),
        size => Err(Error::new(format!("this must be from 1 to 1,000,000,000, not {size}"))),
    }
}

/// Reads true or false, in the spellings that spreadsheets and scripts save.
pub(crate) fn parse_truth(text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "1" => Ok(true),
        "false" | "no" | "0" => Ok(false),
        _ => Err(Error::new(format!("{} is neither true nor false", quoted(text)))),
    }
}

fn read_texts(value: &Value) -> Result<Texts> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().map(|value| Ok(name(value)?.into_owned())).collect::<Result<_>>().map(Texts)
}

fn read_until(value: &Value) -> Result<Until> {
    if value.as_str() == Some("last-submit") {
        return Ok(Until::LastSubmit);
    }
    parsed(value)
        .map(Until::At)
        .map_err(|error| error.help("write a time such as \"30d\", or \"last-submit\""))
}

pub(super) fn read_slurm_time(value: &Value) -> Result<SlurmTime> {
    let text = scalar(value)?;
    crate::base::slurm::parse_time(&text).or_else(|error| text.parse().map_err(|_| error)).map(SlurmTime)
}

/// A bare 14 would be 14 seconds, which nobody means.
fn read_time_of_day(value: &Value) -> Result<TimeOfDay> {
    let text = scalar(value)?;
    let clock = if text.matches(':').count() == 1 { format!("{text}:00") } else { text.to_string() };
    let time = clock
        .parse()
        .ok()
        .filter(|&time| time <= Time::DAY && (time == Time::ZERO || parse_number(&text).is_err()));
    time.map(TimeOfDay).ok_or_else(|| {
        Error::new(format!("{} is not a time of day", quoted(&text)))
            .help("write it as in \"14h\" or \"14:30\"")
    })
}

fn read_sizes(value: &Value) -> Result<Sizes> {
    let Value::Table(weights) = value else { return Ok(Sizes(vec![(parsed(value)?, 1.0)])) };
    let mut sizes = Vec::new();
    for (gpus, weight) in weights {
        // To TOML, the key of `0.5 = 3` is a key 5 in a table 0.
        let entries = match weight {
            Value::Table(shares) => {
                shares.iter().map(|(digits, weight)| (format!("{gpus}.{digits}"), weight)).collect()
            }
            weight => vec![(gpus.clone(), weight)],
        };
        for (gpus, weight) in entries {
            let gpus = gpus.parse::<Gpus>()?;
            let weight = parse_number(&scalar(weight)?)?;
            if weight > 0.0 {
                sizes.push((gpus, weight));
            }
        }
    }
    if !sizes.iter().map(|&(_, weight)| weight).sum::<f64>().is_normal() {
        return Err(
            Error::new("the weights must add up to more than 0").help("write them as in { 8 = 3, 64 = 1 }")
        );
    }
    // Sorting keeps the order in which the sizes were written from changing the draws.
    sizes.sort_by_key(|&(gpus, _)| gpus);
    Ok(Sizes(sizes))
}

fn read_distribution(table: &Table) -> Result<Length> {
    const KEYS: [&str; 3] = ["exponential", "median", "p95"];
    if let Some(other) = table.keys().find(|key| !KEYS.contains(&key.as_str())) {
        return Err(unknown("key", other, &KEYS));
    }
    let [mean, median, p95] = KEYS.map(|key| table.get(key).map(parsed::<Time>).transpose());
    match (mean?, median?, p95?) {
        (Some(mean), None, None) => Ok(Length::Exponential { mean }),
        (None, Some(median), Some(p95)) if Time::ZERO < median && median <= p95 => {
            Ok(Length::LogNormal { median, p95 })
        }
        (None, Some(_), Some(_)) => {
            Err(Error::new("the median must be above 0, and p95 at least the median"))
        }
        _ => Err(Error::new(format!(
            "{} is not a distribution",
            quoted(&Value::from(table.clone()).to_string())
        ))
        .help("write { exponential = \"2h\" } or { median = \"1h\", p95 = \"20h\" }")),
    }
}

fn read_celsius(value: &Value) -> Result<Celsius> {
    let text = scalar(value)?;
    let degrees = text.trim().trim_end_matches(['C', '°', ' ']).parse().ok();
    degrees.filter(|degrees| (-273.15..=1000.0).contains(degrees)).map(Celsius).ok_or_else(|| {
        Error::new(format!("{} is not a temperature", quoted(&text))).help("write degrees Celsius, as in 45")
    })
}

fn read_scaling(value: &Value) -> Result<Scaling> {
    let Value::Table(written) = value else {
        return number_where(value, |exponent| exponent <= 2.0, "from 0 to 2").map(Scaling::Exponent);
    };
    let point = |(gpus, throughput): (&String, &Value)| {
        let gpus = number_where(&gpus.as_str().into(), |gpus| gpus >= 1.0, "1 GPU or more")?;
        Ok((gpus, number_where(throughput, |it| (1e-12..=1e12).contains(&it), "from 1e-12 to 1e12")?))
    };
    let mut points: Vec<_> = written.iter().map(point).collect::<Result<_>>()?;
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    if points.is_empty() || points.array_windows().any(|[a, b]| a.0 == b.0) {
        return Err(Error::new("each number of GPUs must come once, and there must be one")
            .help("write GPUs = throughput, as in { 1 = 1, 8 = 6.5 }"));
    }
    Ok(Scaling::Points(points.into()))
}

fn read_sensitivity(value: &Value) -> Result<Sensitivity> {
    let Value::Array(written) = value else {
        return parse_number(&scalar(value)?).map(Sensitivity::Exponent);
    };
    let form = "write [share of the draw above idle, speed] pairs, as in [[0.4, 0.6], [0.8, 0.95]]";
    let point = |point: &Value| match point.as_array().map(Vec::as_slice) {
        Some([share, speed]) => {
            let fraction = |value| number_where(value, |x| x <= 1.0, "from 0 to 1");
            Ok(SensitivityPoint { power: fraction(share)?, speed: fraction(speed)? })
        }
        _ => Err(Error::new(format!("{} is not a pair of numbers", quoted(&point.to_string())))),
    };
    let mut points =
        written.iter().map(point).collect::<Result<Vec<_>>>().map_err(|error| error.help(form))?;
    points.sort_by(|a, b| a.power.total_cmp(&b.power));
    match points.last() {
        None => Err(Error::new("there are no points").help(form)),
        Some(&SensitivityPoint { power: 1.0, speed }) if speed < 1.0 => {
            Err(Error::new(format!("at full power the speed is 1, not {speed}"))
                .help("divide each speed by the one that was measured with no cap"))
        }
        _ if points
            .windows(2)
            .any(|pair| pair[0].power == pair[1].power || pair[0].speed > pair[1].speed) =>
        {
            Err(Error::new("each share must come once, and more power may not be slower").help(form))
        }
        _ => Ok(Sensitivity::Points(points)),
    }
}

fn read_length(value: &Value) -> Result<Length> {
    value.as_table().map_or_else(|| parsed(value).map(Length::Fixed), read_distribution)
}

/// Whether a service's `demand` names a file. No rate ends in a point and letters, as a file's extension does.
pub(super) fn is_file(demand: &str) -> bool {
    Path::new(demand)
        .extension()
        .is_some_and(|ending| ending.as_encoded_bytes().iter().all(u8::is_ascii_alphabetic))
}

/// The value of each of `keys` in a table. Any other key is an error.
pub(super) fn entries<'a, const N: usize>(
    table: &'a toml::Table,
    keys: [&str; N],
) -> Result<[Option<&'a Value>; N]> {
    match table.keys().find(|key| !keys.contains(&key.as_str())) {
        Some(key) => Err(unknown("key", key, &keys)),
        None => Ok(keys.map(|key| table.get(key))),
    }
}

/// Reads a fixed number, or a table of `min` and `max`. The default for `min` is 1, or 0 if `max` is 0.
fn read_replicas(value: &Value) -> Result<Replicas> {
    let count = |value| parse_whole(&scalar(value)?);
    let [min, max] = value.as_table().map_or(Ok([Some(value); 2]), |table| entries(table, ["min", "max"]))?;
    let max = max.map(count).transpose()?;
    match min.map_or(Ok(max.map_or(1, |max| max.min(1))), count)? {
        min if max.is_some_and(|max| max < min) => Err(Error::new("min is above max")),
        min => Ok(Replicas { min, max }),
    }
}

fn read_demand(value: &Value) -> Result<Demand> {
    let form = |message| Error::new(message).help("write it as in [{ for = \"8h\", rate = \"50/s\" }, …]");
    let phase =
        |phase: &Value| match phase.as_table().map(|table| entries(table, ["for", "rate"])).transpose()? {
            Some([Some(length), Some(rate)]) => match scalar(length)?.parse()? {
                Time::ZERO => Err(form("each part of a cycle must last for some time")),
                length => Ok((length, Frequency::or_zero(&scalar(rate)?)?)),
            },
            _ => Err(form("each part of a cycle needs for and rate")),
        };
    match value {
        Value::String(path) if is_file(path) => Ok(Demand::File(path.into())),
        Value::Array(phases) if phases.is_empty() => Err(form("the cycle is empty")),
        Value::Array(phases) => phases.iter().map(phase).collect::<Result<_>>().map(Demand::Cycle),
        Value::Table(_) => Err(form("this must be a rate, a list or the name of a CSV file")),
        _ => Frequency::or_zero(&scalar(value)?).map(Demand::Steady),
    }
}

fn read_measured_on(value: &Value) -> Result<MeasuredOn> {
    let Value::Table(models) = value else {
        return Ok(MeasuredOn { default: Some(name(value)?.into()), hosts: Vec::new() });
    };
    let hosts = models.iter().map(|(model, nodes)| Ok((model.clone(), name(nodes)?.into_owned())));
    let all = Vec::from_iter(models.keys().map(String::as_str)).join("|");
    Ok(MeasuredOn { default: (!all.is_empty()).then(|| all.into()), hosts: hosts.collect::<Result<_>>()? })
}

/// Implements `Deserialize` and `JsonSchema`. Each entry is a type, the function that reads it, and its schema.
macro_rules! value_type {
    ($($name:ident, $read:expr, $schema:tt;)*) => {$(
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let read: fn(&Value) -> Result<Self> = $read;
                read(&serde::Deserialize::deserialize(deserializer)?).map_err(|error| serde::de::Error::custom(error.to_lines()))
            }
        }

        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    )*};
}
pub(super) use value_type;

value_type! {
    Time, parsed, { "type": ["string", "number"], "examples": ["90s", "1h30m", "7d"] };
    Bytes, parsed, { "type": "string", "examples": ["80GB", "512GiB"] };
    Cpus, parsed, { "type": "number", "minimum": 0 };
    Power, parsed, { "type": "string", "examples": ["700W"] };
    Rate, parsed, { "type": "string", "examples": ["400Gb/s", "50GB/s"] };
    Celsius, read_celsius, { "type": ["number", "string"] };
    Scaling, read_scaling, { "type": ["number", "object"], "additionalProperties": { "type": "number" } };
    Sensitivity, read_sensitivity, { "type": ["number", "array"], "items": { "type": "array", "items": { "type": "number" } } };
    Frequency, parsed, { "type": "string", "examples": ["12/h"] };
    Count, |value| parse_whole(&scalar(value)?).map(Count), { "type": "integer", "minimum": 0 };
    Size, read_size, { "type": "integer", "minimum": 1 };
    Truth, |value| parse_truth(&scalar(value)?).map(Truth), { "type": "boolean" };
    Amount, |value| Gpus::parse_amount(&scalar(value)?).map(Amount), { "type": "number", "minimum": 0 };
    Factor, |value| number_where(value, |x| x > 0.0, "above 0").map(Factor), { "type": "number", "exclusiveMinimum": 0 };
    Share, |value| number_where(value, |x| x <= 1.0, "from 0 to 1").map(Share), { "type": "number", "minimum": 0, "maximum": 1 };
    Price, |value| number_where(value, |x| x <= 1e12, "at most 1e12").map(Price), { "type": "number", "minimum": 0 };
    Replicas, read_replicas, {
        "type": ["integer", "object"],
        "properties": { "min": { "type": "integer", "minimum": 0 }, "max": { "type": "integer", "minimum": 0 } },
        "additionalProperties": false,
    };
    Demand, read_demand, {
        "type": ["string", "array"],
        "examples": ["50/s", "demand.csv"],
        "items": {
            "type": "object",
            "properties": { "for": { "type": ["string", "number"] }, "rate": { "type": "string" } },
            "required": ["for", "rate"],
            "additionalProperties": false,
        },
    };
    MeasuredOn, read_measured_on, { "type": ["string", "object"], "additionalProperties": { "type": "string" } };
    Text, |value| Ok(Text(name(value)?.into_owned())), { "type": ["string", "integer", "boolean"] };
    Scalar, |value| Ok(Scalar(scalar(value)?.into_owned())), { "type": ["string", "number"] };
    Texts, read_texts, { "type": ["string", "array"], "items": { "type": "string" } };
    TimeOfDay, read_time_of_day, { "type": "string", "examples": ["14h", "14:30"] };
    SlurmTime, read_slurm_time, { "type": ["string", "number"], "examples": ["30", "2-00:00:00", "7d"] };
    Number, |value| number_where(value, |x| x <= 1e18, "at most 1e18").map(Number), { "type": "number", "minimum": 0 };
    Until, read_until, { "type": ["string", "number"], "examples": ["30d", "last-submit"] };
    Sizes, read_sizes, { "type": ["number", "object"], "additionalProperties": { "type": ["number", "object"], "minimum": 0 } };
    Length, read_length, {
        "type": ["string", "number", "object"],
        "properties": {
            "exponential": { "type": ["string", "number"], "description": "The mean of an exponential distribution." },
            "median": { "type": ["string", "number"], "description": "The median of a log-normal distribution." },
            "p95": { "type": ["string", "number"], "description": "Its 95th percentile." },
        },
        "additionalProperties": false,
    };
}
