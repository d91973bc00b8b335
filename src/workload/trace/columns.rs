//! Which column of a table holds which job key.

use indexmap::IndexMap;

use super::header::position;
use crate::error::{Error, Result};
use crate::scenario::{JobKey, JobKeys, Text};
use crate::wording::{listed, nearest, quoted, suggestion};

const HOW_TO_MAP: &str = "for any other CSV, say which column holds each job key, with \
    --set 'workload.columns={ submit = \"COLUMN\", duration = \"COLUMN\", gpus = \"COLUMN\" }'";

/// The column in which a converted trace keeps the number of GPUs that its source gave for the machine.
pub(crate) const MACHINE_SIZE: &str = "machine_size";

#[derive(Default)]
pub(super) struct Columns {
    pub id: Option<usize>,
    pub machine_size: Option<usize>,
    pub keys: Vec<(JobKey, usize)>,
    /// Columns of a native trace that are not job keys.
    pub ignored: Vec<String>,
}

/// The names that a native trace's columns can have.
pub(super) fn native_names() -> Vec<&'static str> {
    std::iter::once("id").chain(JobKey::ALL.iter().map(|key| key.name())).collect()
}

/// Checks the keys of `columns`, which needs no file.
pub(super) fn check_mapping(mapping: &IndexMap<String, Text>) -> Result<()> {
    for key in mapping.keys().filter(|key| *key != "id") {
        JobKey::find(key, &["id"]).map_err(|error| error.under(&[key]))?;
    }
    if mapping.contains_key("duration") {
        return Ok(());
    }
    Err(Error::new("no column is given for duration").help("add duration = \"the column's name\""))
}

impl Columns {
    pub fn mapped(header: &[String], mapping: &IndexMap<String, Text>) -> Result<Self> {
        let mut columns = Self::default();
        for (key, Text(name)) in mapping {
            let column = position(header, name)?.ok_or_else(|| {
                let known: Vec<_> = header.iter().map(String::as_str).collect();
                Error::new(format!("the trace has no column {}, which is to give {key}", quoted(name)))
                    .help(suggestion(name, "columns", &known))
            })?;
            columns.assign(key, column);
        }
        Ok(columns)
    }

    pub fn native(header: &[String]) -> Result<Self> {
        let mut columns = Self { machine_size: position(header, MACHINE_SIZE)?, ..Self::default() };
        let mut absent = Vec::new();
        for name in native_names() {
            match position(header, name)? {
                Some(column) => columns.assign(name, column),
                None => absent.push(name),
            }
        }
        let is_read = |column| {
            [columns.id, columns.machine_size].contains(&Some(column))
                || columns.keys.iter().any(|key| key.1 == column)
        };
        let others = header.iter().enumerate().filter(|&(column, name)| !is_read(column) && !name.is_empty());
        let others: Vec<String> = others.map(|(_, name)| name.clone()).collect();
        // A default is no safe stand-in for a column that may be there under another name.
        let required = if others.is_empty() { &["duration"][..] } else { &["duration", "submit", "gpus"] };
        let is_slip = |name: &str| nearest(name, absent.iter().copied()).filter(|key| key.len() > 3);
        if let Some(key) = required.iter().find(|key| absent.contains(key)) {
            if !header.is_empty() && header.iter().any(|name| name.parse::<f64>().is_ok()) {
                return Err(Error::new("the trace has no header")
                    .help("add one, or name its columns in order, as in --set workload.header=id,submit,duration,gpus; for sacct, give its --format"));
            }
            let found = listed(header.iter().filter(|name| !name.is_empty()).map(|name| quoted(name)));
            return Err(
                Error::new(format!("the trace has no column \"{key}\"; it has {found}")).help(HOW_TO_MAP)
            );
        }
        for name in &others {
            if let Some(key) = is_slip(name) {
                return Err(Error::new(format!("the column {} is not a job key", quoted(name)))
                    .help(format!("did you mean \"{key}\"? If not, give it a name that is less alike")));
            }
        }
        Ok(Self { ignored: others, ..columns })
    }

    fn assign(&mut self, key: &str, column: usize) {
        match JobKey::named(key) {
            Some(key) => self.keys.push((key, column)),
            None => self.id = Some(column),
        }
    }

    /// The unit of each of `keys`, where one is given.
    pub fn units(&self, units: &IndexMap<String, Text>) -> Result<Vec<Option<String>>> {
        for (name, Text(unit)) in units {
            let check = || match JobKey::find(name, &[])? {
                key if !self.has(key) => Err(Error::new("the trace has no column for this key")),
                key @ (JobKey::Submit
                | JobKey::Duration
                | JobKey::TimeLimit
                | JobKey::RelaxAfter
                | JobKey::RecordedWait
                | JobKey::Memory
                | JobKey::GpuMemory)
                    if unit.starts_with(char::is_alphabetic) =>
                {
                    JobKeys::default().set(key, &format!("1{unit}"))
                }
                _ => Err(Error::new("only times and memory take a unit, such as \"min\" or \"MiB\"")),
            };
            check().map_err(|error| error.under(&["workload", "units", name]))?;
        }
        Ok(self.keys.iter().map(|(key, _)| units.get(key.name()).map(|unit| unit.0.clone())).collect())
    }

    pub fn has(&self, key: JobKey) -> bool {
        self.keys.iter().any(|column| column.0 == key)
    }
}
