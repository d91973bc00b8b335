//! Turns results into what users read: text for the terminal, CSV and JSON files, and `report.html`.
//!
//! Most modules here write the output of the command that they are named after. `page` writes the HTML reports,
//! and reuses their sentences.

pub(crate) mod capacity;
pub(crate) mod check;
mod cluster_map;
mod columns;
pub(crate) mod compare;
mod csv_writer;
mod deal;
mod draft;
pub(crate) mod explanation;
pub(crate) mod failover;
mod files;
pub(crate) mod forecast;
pub(crate) mod inventory;
mod job_search;
mod losses;
mod metrics;
pub(crate) mod native;
pub(crate) mod orders;
pub(crate) mod page;
pub(crate) mod perfetto;
mod periods;
mod phrases;
pub(crate) mod plan;
pub(crate) mod remedies;
mod replay;
pub(crate) mod run;
mod service_levels;
mod survival;
pub(crate) mod sweep;
mod tables;
pub(crate) mod trace;
mod training;

pub(crate) use files::{OutputFolder, OutputKind, discard, write_new, write_over};
pub(crate) use phrases::shell_words;
use serde::Serialize;
#[cfg(feature = "python")]
pub(crate) use tables::in_memory as tables_in_memory;
pub(crate) use tables::warn_of_truncation;

/// Formats a result as `--json` prints it: indented, with a final newline.
pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("results have only text for keys") + "\n"
}
