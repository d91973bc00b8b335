//! How a later layer overrides an earlier one.

use toml::{Table, Value};

use super::layer::Layer;
use super::services::{pin_calibrated_gpus, pin_calibrated_server};

/// Pairs of keys that exclude each other, with the kind of table that has them. A layer that uses one key drops the
/// other from the layers before it.
const ALTERNATIVE_KEYS: [(&str, [&str; 2]); 17] = [
    ("services", ["model", "throughput"]),
    ("input_tokens", ["exponential", "median"]),
    ("output_tokens", ["exponential", "median"]),
    ("offers", ["capex", "price"]),
    ("repair", ["exponential", "median"]),
    ("checkpoint", ["takes", "size"]),
    ("events", ["to", "units"]),
    ("reservations", ["nodes", "gpus"]),
    ("nodes", ["count", "names"]),
    ("network", ["size", "domains"]),
    ("power", ["size", "domains"]),
    ("cooling", ["size", "domains"]),
    ("storage", ["size", "domains"]),
    ("profiles", ["load", "phases"]),
    ("site", ["size", "domains"]),
    ("partition", ["size", "domains"]),
    ("duration", ["exponential", "median"]),
];

/// Merges the layers into one table. Later layers win.
pub(super) fn merged(layers: &[Layer]) -> Table {
    let mut merged = Table::new();
    // Changing `placement` drops `options`, and changing `sharing` drops `replicas`. Overrides of those two dependent
    // keys are merged last, since they are meant for whichever choice stands in the end.
    let (dependent, others): (Vec<_>, Vec<_>) = layers.iter().partition(|layer| {
        let key = Vec::from_iter(layer.key.iter().map(String::as_str));
        matches!(
            key[..],
            ["scheduler", "options", ..] | ["policies", _, "options", ..] | ["nodes", _, "replicas"]
        )
    });
    for layer in others.into_iter().chain(dependent) {
        merge(&mut merged, &layer.table, &mut Vec::new(), layer.key.len());
    }
    merged
}

/// Merges `over` into `base`, as a file overrides the one that it extends.
pub(crate) fn merge_tables(base: &mut Table, over: &Table) {
    merge(base, over, &mut Vec::new(), 0);
}

/// Merges the table at `path`. `key_length` is the number of names in an override's dotted key, and 0 for a file.
fn merge<'a>(base: &mut Table, over: &'a Table, path: &mut Vec<&'a str>, key_length: usize) {
    drop_superseded(base, over, path);
    match path[..] {
        [] => pin_calibrated_gpus(base, over),
        ["services", _] => pin_calibrated_server(base, over),
        _ => {}
    }
    for (name, value) in over {
        path.push(name);
        // A mix of sizes is one value: merged, it would keep sizes that the new mix leaves out.
        let is_whole =
            matches!(path[..], ["generate", _, "gpus"] | ["measured_on"]) && key_length <= path.len();
        match (base.get_mut(name), value) {
            (Some(Value::Table(base)), Value::Table(over)) if !is_whole => {
                merge(base, over, path, key_length)
            }
            _ => drop(base.insert(name.clone(), value.clone())),
        }
        path.pop();
    }
}

/// Removes the keys of `base` that would contradict what `over` sets in the table at `path`.
fn drop_superseded(base: &mut Table, over: &Table, path: &[&str]) {
    let changes =
        |key| over.get(key).is_some_and(|value| base.get(key).is_some_and(|before| before != value));
    // The settings of one sharing mode or placement policy do not carry over to another.
    match *path {
        ["nodes", _] if changes("sharing") => base.retain(|name, _| name != "replicas"),
        ["scheduler"] | ["policies", _] if changes("placement") => base.retain(|name, _| name != "options"),
        _ => {}
    }
    if let ["jobs" | "generate" | "amend", _] = path {
        let lengths = ["duration", "steps", "tokens"];
        if let Some(kept) = lengths.into_iter().find(|&key| over.contains_key(key)) {
            base.retain(|name, _| name == kept || !lengths.contains(&name));
        }
    }
    let ([kind, _] | ["generate" | "failures" | "profiles" | "services", _, kind]) = *path else { return };
    for (_, [one, other]) in ALTERNATIVE_KEYS.into_iter().filter(|(table, _)| *table == kind) {
        if over.contains_key(one) {
            base.retain(|name, _| name != other && (other, name) != ("median", "p95"));
        } else if over.contains_key(other) {
            base.retain(|name, _| name != one);
        }
    }
}
