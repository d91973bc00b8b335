//! Dates, growth, GPU speeds, orders and deals, in cases that can be worked out on paper.

mod dates;
mod deals;
mod exhaustive;
mod growth;
mod offers;
mod orders;
mod speeds;

use serde_json::Value;

use crate::harness::*;

const DAY: f64 = 86_400.0;
const MONTH: f64 = 365.0 * DAY / 12.0;

fn folder(scenario: &str) -> Folder {
    Folder::new().with("s.toml", scenario)
}

/// The number under a key in each element of a list.
fn column(list: &Value, key: &str) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|row| row[key].as_f64().unwrap()).collect()
}

/// Text with its line breaks and runs of spaces made single spaces.
fn unwrapped(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
