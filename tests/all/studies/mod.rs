//! The commands that take many runs.

mod check;
mod compare;
mod gate;
mod library;
mod plan;
mod remedies;
mod site_remedies;
pub mod sites;
mod sweep;

use serde_json::Value;

use crate::harness::*;

/// Under `spread`, the last job waits for 990 s.
fn scattered() -> String {
    nodes(2, 8)
        + "jobs.a = { gpus = 4, duration = 1000 }\njobs.b = { gpus = 4, duration = 1000 }
        jobs.whole = { gpus = 8, duration = 100, submit = 10 }\n"
}

fn busy() -> String {
    nodes(8, 8)
        + "generate.g = { rate = \"20/h\", count = 600, gpus = { 1 = 6, 2 = 2, 8 = 2 }, duration = { exponential = \"1h\" } }\n"
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

/// The exit status and the JSON of a command that may not be met.
fn verdict(folder: &Folder, arguments: &str) -> (i32, Value) {
    let outcome = folder.run(&format!("{arguments} --json"));
    (outcome.status.unwrap(), serde_json::from_str(&outcome.stdout).expect(&outcome.stderr))
}

/// The guard of a metric in the findings of `check`, which must have failed.
#[track_caller]
fn failure<'a>(findings: &'a Value, metric: &str) -> &'a Value {
    let changes = findings["baseline"]["changes"].as_array().unwrap();
    changes.iter().find(|it| it["metric"] == metric && it["met"] == false).expect("the guard has failed")
}
