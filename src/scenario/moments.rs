//! Turns the dates in a scenario into times since its `start`.

use jiff::tz::TimeZone;
use toml::{Table, Value};

use super::values::scalar;
use crate::base::error::Result;
use crate::base::units::{StartDate, Time, is_date};

/// The keys that hold a moment, and not a length of time. A `*` stands for each table or each entry of a list.
const MOMENTS: [&str; 17] = [
    "until",
    "warmup",
    "jobs.*.submit",
    "generate.*.submit",
    "amend.*.submit",
    "events.*.at",
    "reservations.*.at",
    "nodes.*.installed",
    "nodes.*.qualified",
    "nodes.*.retired",
    "orders.*.at",
    "orders.*.until",
    "workload.growth.*.from",
    "tenants.*.growth.*.from",
    "generate.*.growth.*.from",
    "services.*.growth.*.from",
    "amend.*.where",
];

/// Takes `start` out of a merged scenario, and replaces each date with the time since then.
pub(super) fn resolve_dates(scenario: &mut Table) -> Result<StartDate> {
    // An unknown zone is reported when the trace is read.
    let zone = || TimeZone::get(scenario.get("workload")?.get("timezone")?.as_str()?.trim()).ok();
    let start = match scenario.get("start") {
        Some(date) => scalar(date)
            .and_then(|date| StartDate::parse(&date, zone()))
            .map_err(|error| error.under(&["start"]))?,
        None => StartDate::default(),
    };
    scenario.retain(|name, _| name != "start");
    for key in MOMENTS {
        let path = Vec::from_iter(key.split('.'));
        if let Some(value) = scenario.get_mut(path[0]) {
            let replace = |value: &mut Value| replace_date(value, path[path.len() - 1], &start);
            visit(value, &path[1..], &replace).map_err(|error| error.under(&path[..1]))?;
        }
    }
    Ok(start)
}

/// Calls `change` on each value at `path` below `value`.
fn visit(value: &mut Value, path: &[&str], change: &impl Fn(&mut Value) -> Result<()>) -> Result<()> {
    match (value, path) {
        (Value::Array(entries), ["*", rest @ ..]) | (Value::Array(entries), rest @ []) => {
            entries.iter_mut().try_for_each(|entry| visit(entry, rest, change))
        }
        (Value::Table(table), [first, rest @ ..]) => table
            .iter_mut()
            .filter(|(name, _)| name == first || *first == "*")
            .try_for_each(|(name, value)| visit(value, rest, change).map_err(|error| error.under(&[name]))),
        (value, []) => change(value),
        _ => Ok(()),
    }
}

/// Replaces the date that the value of `key` is, or that a condition on `submit` ends in.
fn replace_date(value: &mut Value, key: &str, start: &StartDate) -> Result<()> {
    let Ok(text) = scalar(value) else { return Ok(()) };
    let (condition, date) = match text.rfind(['<', '>', '=']) {
        _ if key != "where" => ("", &*text),
        Some(operator) if text.trim_start().starts_with("submit") => text.split_at(operator + 1),
        _ => return Ok(()),
    };
    if is_date(date) {
        // Nodes that came before the start are there from time 0.
        let time = match key {
            "installed" | "qualified" => start.since_start(date)?.unwrap_or(Time::ZERO),
            _ => start.read(date)?,
        };
        *value = format!("{condition}{}", time.exact()).into();
    }
    Ok(())
}
