//! Works out which column of a CSV trace holds which job key. A *native* trace names its columns after the keys, and
//! for any other the scenario maps keys to columns.

use indexmap::IndexMap;

use super::header::{find_column, listed_names};
use crate::base::error::{Error, Result};
use crate::base::growing::grown;
use crate::base::wording::{nearest, quoted, suggestion};
use crate::scenario::{JobKey, JobKeys, Text};

const HOW_TO_MAP: &str = "for any other CSV, say which column holds each job key, with \
    --set 'workload.columns={ submit = \"COLUMN\", duration = \"COLUMN\", gpus = \"COLUMN\" }'";

/// The column in which a converted trace keeps the number of GPUs that its source gave for the machine.
pub(crate) const MACHINE_SIZE: &str = "machine_size";

/// The columns that are read, and are not job keys.
const OTHER_NAMES: [&str; 3] = ["id", "start", "end"];

/// Ordinary words that are one letter away from a job key, and are not taken for typos.
const LOOK_ALIKES: [&str; 4] = ["notes", "codes", "modes", "seeds"];

/// The columns that are read, as indices into the header.
#[derive(Default)]
pub(super) struct Columns {
    pub id: Option<usize>,
    pub machine_size: Option<usize>,
    /// The columns of when a job really started and ended, from which its duration and its recorded wait follow.
    pub start: Option<usize>,
    pub end: Option<usize>,
    /// Each job key that the trace gives, with its column.
    pub keys: Vec<(JobKey, usize)>,
}

/// Returns the names that a native trace's columns can have.
pub(super) fn native_names() -> Vec<&'static str> {
    OTHER_NAMES.into_iter().chain(JobKey::ALL.iter().map(|key| key.name())).collect()
}

/// Checks the keys of the scenario's `workload.columns`, which can be done without the file.
pub(super) fn check_mapping(mapping: &IndexMap<String, Text>) -> Result<()> {
    for key in mapping.keys().filter(|key| !OTHER_NAMES.contains(&key.as_str())) {
        JobKey::find(key, &OTHER_NAMES).map_err(|error| error.under(&[key]))?;
    }
    if ["duration", "steps", "tokens"].iter().any(|&key| mapping.contains_key(key))
        || (mapping.contains_key("start") && mapping.contains_key("end"))
    {
        return Ok(());
    }
    Err(Error::new("no column is given for duration")
        .help("add duration = \"the column's name\", or the columns of both start and end"))
}

impl Columns {
    /// Finds the columns that the scenario's `workload.columns` names.
    pub fn mapped(header: &[String], mapping: &IndexMap<String, Text>) -> Result<Self> {
        let mut columns = Self::default();
        for (key, Text(name)) in mapping {
            let column = find_column(header, name)?.ok_or_else(|| {
                let known: Vec<_> = header.iter().map(String::as_str).collect();
                Error::new(format!("the trace has no column {}, which is to give {key}", quoted(name)))
                    .help(suggestion(name, "columns", &known))
            })?;
            columns.assign(key, column);
        }
        Ok(columns)
    }

    /// Finds the columns that are named after job keys.
    pub fn native(header: &[String], is_of_kubernetes: bool) -> Result<Self> {
        let mut columns = Self { machine_size: find_column(header, MACHINE_SIZE)?, ..Self::default() };
        let mut absent = Vec::new();
        let is_for_kubernetes = |name: &&str| JobKey::named(name).is_some_and(JobKey::is_of_kubernetes);
        for name in native_names().into_iter().filter(|name| is_of_kubernetes || !is_for_kubernetes(name)) {
            match find_column(header, name)? {
                Some(column) => columns.assign(name, column),
                None => absent.push(name),
            }
        }
        if !columns.has(JobKey::State) {
            columns.keys.extend(find_column(header, "status")?.map(|column| (JobKey::State, column)));
        }
        if columns.has(JobKey::Duration) {
            columns.end = None;
        } else if columns.start.is_some() && columns.end.is_some() {
            absent.retain(|&name| name != "duration");
        }
        if columns.has(JobKey::Steps) || columns.has(JobKey::Tokens) {
            absent.retain(|&name| name != "duration");
        }
        // Many unrelated columns have names like these, so a near miss is no sign of a typo.
        absent.retain(|name| {
            !["state", "start", "end", "min_gpus", "max_gpus", "steps", "tokens"].contains(name)
                && !is_for_kubernetes(name)
                && !JobKey::named(name).is_some_and(JobKey::is_term)
        });
        let others = Vec::from_iter(columns.others(header).map(|column| header[column].clone()));
        check_absent_keys(header, &absent, &others)?;
        Ok(columns)
    }

    /// The trace's own columns, which give no job key.
    pub fn others(&self, header: &[String]) -> impl Iterator<Item = usize> {
        let is_read = |column| {
            [self.id, self.machine_size, self.start, self.end].contains(&Some(column))
                || self.keys.iter().any(|&(_, used)| used == column)
        };
        (0..header.len()).filter(move |&column| !is_read(column) && !header[column].is_empty())
    }

    fn assign(&mut self, key: &str, column: usize) {
        match (JobKey::named(key), key) {
            (Some(key), _) => self.keys.push((key, column)),
            (_, "start") => self.start = Some(column),
            (_, "end") => self.end = Some(column),
            _ => self.id = Some(column),
        }
    }

    /// Returns the units indexed by column, up to the last column that has one. Start and end have the unit of submit,
    /// unless they are given their own.
    pub fn units(&self, units: &IndexMap<String, Text>) -> Result<Vec<Option<String>>> {
        let mut by_column = Vec::new();
        if let Some(Text(unit)) = units.get("submit") {
            for column in self.start.into_iter().chain(self.end) {
                *grown(&mut by_column, column) = Some(unit.clone());
            }
        }
        for (name, Text(unit)) in units {
            let column = self
                .column_with_unit(name, unit)
                .map_err(|error| error.under(&["workload", "units", name]))?;
            *grown(&mut by_column, column) = Some(unit.clone());
        }
        Ok(by_column)
    }

    /// Returns the column of the key called `name`, and fails if that key cannot have this unit.
    fn column_with_unit(&self, name: &str, unit: &str) -> Result<usize> {
        use JobKey::*;
        let (key, column) = match name {
            "start" => (Submit, self.start),
            "end" => (Submit, self.end),
            _ => JobKey::find(name, &["start", "end"]).map(|key| (key, self.column(key)))?,
        };
        let column = column.ok_or_else(|| Error::new("the trace has no column for this key"))?;
        let takes_unit =
            matches!(key, Submit | Duration | TimeLimit | RelaxAfter | RecordedWait | Memory | GpuMemory);
        if !takes_unit || !unit.starts_with(char::is_alphabetic) {
            return Err(Error::new("only times and memory take a unit, such as \"min\" or \"MiB\""));
        }
        JobKeys::default().set(key, &format!("1{unit}")).map(|()| column)
    }

    fn column(&self, key: JobKey) -> Option<usize> {
        self.keys.iter().find(|(own, _)| *own == key).map(|&(_, column)| column)
    }

    pub fn has(&self, key: JobKey) -> bool {
        self.column(key).is_some()
    }
}

/// Fails if a native trace lacks a key that it needs, or if one of the `others`, its unread columns, looks like a typo
/// for an `absent` key.
fn check_absent_keys(header: &[String], absent: &[&'static str], others: &[String]) -> Result<()> {
    // A default is no safe stand-in for a column that may be there under another name.
    let required = if others.is_empty() { &["duration"][..] } else { &["duration", "submit", "gpus"] };
    let misspelt_key = |name: &str| nearest(name, absent.iter().copied()).filter(|key| key.len() > 3);
    if let Some(key) = required.iter().find(|key| absent.contains(key)) {
        if !header.is_empty() && header.iter().any(|name| name.parse::<f64>().is_ok()) {
            return Err(Error::new("the trace has no header")
                    .help("add one, or name its columns in order, as in --set workload.header=id,submit,duration,gpus; for sacct, give its --format"));
        }
        let found = listed_names(header);
        return Err(Error::new(format!("the trace has no column \"{key}\"; it has {found}")).help(HOW_TO_MAP));
    }
    for name in others.iter().filter(|name| !LOOK_ALIKES.iter().any(|word| word.eq_ignore_ascii_case(name))) {
        if let Some(key) = misspelt_key(name) {
            return Err(Error::new(format!("the column {} is not a job key", quoted(name)))
                .help(format!("did you mean \"{key}\"? If not, give it a name that is less alike")));
        }
    }
    Ok(())
}
