//! A scenario with its layers merged, to be fingerprinted, compared or written as one file.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::values::{is_file, scalar};
use crate::base::units::readings;

/// The merged keys of a scenario, as plain TOML that has not been checked.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct MergedScenario(pub(super) Table);

/// A key in which two scenarios differ. A table that only one of them has is one difference.
pub(crate) struct KeyDifference {
    pub key: Vec<String>,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// The values of a scenario that name other files: traces of jobs, of faults and of demand, and the table of speeds.
pub(super) fn paths(table: &mut Table) -> impl Iterator<Item = &mut String> {
    let values = table.iter_mut().flat_map(|(name, table)| match (name.as_str(), table) {
        ("workload", Value::Table(table)) => {
            let files = table.iter_mut().filter(|(key, _)| ["trace", "speeds"].contains(&key.as_str()));
            files.map(|(_, value)| Some(value)).collect()
        }
        ("failures", Value::Table(tables)) => {
            tables.iter_mut().map(|(_, table)| table.get_mut("trace")).collect()
        }
        ("models", Value::Table(tables)) => {
            tables.iter_mut().map(|(_, table)| table.get_mut("config")).collect()
        }
        ("services", Value::Table(tables)) => {
            let keys = tables.iter_mut().filter_map(|(_, table)| table.as_table_mut()).flatten();
            let files = keys.filter(|(key, value)| match key.as_str() {
                "demand" => value.as_str().is_some_and(is_file),
                key => ["requests", "calibration"].contains(&key),
            });
            files.map(|(_, value)| Some(value)).collect()
        }
        _ => Vec::new(),
    });
    values.filter_map(|value| if let Value::String(path) = value? { Some(path) } else { None })
}

impl MergedScenario {
    pub(super) fn new(mut table: Table) -> Self {
        table.retain(|name, _| name != "extends");
        Self(table)
    }

    pub fn paths(&mut self) -> impl Iterator<Item = &mut String> {
        paths(&mut self.0)
    }

    /// The `placement` or the `kind` of `[scheduler]`, if the scenario gives it.
    pub fn scheduler_key(&self, key: &str) -> Option<&str> {
        self.0.get("scheduler")?.get(key)?.as_str()
    }

    pub fn to_toml(&self) -> String {
        self.0.to_string()
    }

    pub fn get(&self, key: &[impl AsRef<str>]) -> Option<&Value> {
        let (first, rest) = key.split_first()?;
        rest.iter().try_fold(self.0.get(first.as_ref())?, |value, name| value.get(name.as_ref()))
    }

    /// The value of a key as text, unless it is a table or a list.
    pub fn text(&self, key: &[impl AsRef<str>]) -> Option<String> {
        scalar(self.get(key)?).ok().map(String::from)
    }

    /// The names and the tables under a key.
    pub fn tables(&self, key: &[&str]) -> impl Iterator<Item = (&str, &Table)> + Clone + use<'_> {
        let entries = self.get(key).and_then(Value::as_table).into_iter().flatten();
        Vec::from_iter(entries.filter_map(|(name, value)| Some((name.as_str(), value.as_table()?))))
            .into_iter()
    }

    /// Sets a key to a value, whole, or removes the key.
    pub fn replace(&mut self, key: &[impl AsRef<str>], value: Option<Value>) {
        let Some((last, parents)) = key.split_last() else { return };
        let mut table = &mut self.0;
        for name in parents.iter().map(AsRef::as_ref) {
            if value.is_some() {
                table.entry(name).or_insert(Table::new().into());
            }
            let Some(Value::Table(inner)) = table.get_mut(name) else { return };
            table = inner;
        }
        match value {
            Some(value) => drop(table.insert(last.as_ref().to_owned(), value)),
            None => table.retain(|name, _| name != last.as_ref()),
        }
        if !parents.is_empty() {
            self.0.retain(|name, value| {
                name != key[0].as_ref() || value.as_table().is_none_or(|it| !it.is_empty())
            });
        }
    }

    /// The keys that `later` sets otherwise. Another spelling of a value is no difference.
    pub fn differences(&self, later: &Self) -> Vec<KeyDifference> {
        let mut found = Vec::new();
        add_differences(&self.0, &later.0, &[], &mut found);
        found
    }

    /// A hash of each top-level key. Baselines and sweeps store these, so the hash of a value must never change.
    pub fn fingerprints(&self) -> BTreeMap<String, String> {
        let hashes = self.0.iter().map(|(name, value)| {
            let mut text = String::new();
            let has_named_tables = !["workload", "scheduler", "checks"].contains(&name.as_str());
            write_canonical(value, has_named_tables, &mut text);
            (name.clone(), format!("{:016x}", xxh3_64(text.as_bytes())))
        });
        hashes.collect()
    }
}

fn add_differences(before: &Table, after: &Table, path: &[String], found: &mut Vec<KeyDifference>) {
    let spelled = |value: &Value| {
        let mut text = String::new();
        write_canonical(value, false, &mut text);
        text
    };
    let empty = Table::new();
    for name in after.keys().chain(before.keys()).unique() {
        let key = [path, std::slice::from_ref(name)].concat();
        match (before.get(name), after.get(name)) {
            (Some(Value::Table(before)), Some(Value::Table(after))) => {
                add_differences(before, after, &key, found)
            }
            (Some(Value::Table(before)), None) if path.is_empty() => {
                add_differences(before, &empty, &key, found)
            }
            (None, Some(Value::Table(after))) if path.is_empty() => {
                add_differences(&empty, after, &key, found)
            }
            (before, after) if before.map(spelled) == after.map(spelled) => {}
            (before, after) => {
                found.push(KeyDifference { key, before: before.cloned(), after: after.cloned() })
            }
        }
    }
}

/// One spelling for each quantity, so that 2 is 2.0, and "10d" is "240h" and 864000. A bare number in quotes may be a
/// label, so it gives `None`, like any other text. `kind` is a position in `readings`, and numbers count as seconds.
fn canonical_amount(value: &Value) -> Option<String> {
    let (kind, amount) = match value {
        Value::Integer(number) => (1, *number as f64),
        Value::Float(number) => (1, *number),
        other => readings(other.as_str()?)
            .into_iter()
            .enumerate()
            .skip(1)
            .find_map(|(kind, amount)| Some((kind, amount?)))?,
    };
    Some(format!("{kind}:{amount:.14e};"))
}

/// Appends a spelling of `value` that is the same for values that mean the same. Keys are sorted, except where their
/// order matters: among named tables, and among listed domains.
fn write_canonical(value: &Value, has_named_tables: bool, text: &mut String) {
    let entries: Vec<_> = match value {
        Value::Table(table) => {
            let mut entries: Vec<_> = table.iter().map(|(key, value)| (key.as_str(), value)).collect();
            if !text.ends_with("\"domains\"") {
                entries.sort_by_key(|&(key, value)| {
                    if has_named_tables && value.is_table() { (true, "") } else { (false, key) }
                });
            }
            entries
        }
        Value::Array(values) => values.iter().map(|value| ("", value)).collect(),
        scalar => {
            return *text +=
                &canonical_amount(scalar).unwrap_or_else(|| serde_json::json!(scalar).to_string());
        }
    };
    text.push('{');
    for (key, value) in entries {
        *text += &serde_json::json!(key).to_string();
        write_canonical(value, false, text);
    }
    text.push('}');
}
