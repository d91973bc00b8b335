//! CSV traces: the native one, whose columns are the job keys, and any other by way of `columns`.
//!
//! A row that lacks what a job needs is skipped and counted. A cell that is there but cannot be read is an error,
//! since the rest of its column may then have been misread.

use super::Trace;
use super::columns::{Columns, check_mapping, native_names};
use super::date::{Moments, doubt_of_days};
use super::header::Header;

use super::rows::{self, Row, is_marker, is_total};
use crate::error::{Error, Result};
use crate::input::Input;
use crate::scenario::{JobKey, JobKeys, WorkloadTable};
use crate::slurm;
use crate::units::parse_whole;
use crate::wording::{counted, listed, quoted};

pub(super) fn read(input: Input, settings: &WorkloadTable, trace: &mut Trace) -> Result<()> {
    let (header, mut jobs) = Jobs::new(&input, settings, trace)?;
    rows::read(input, &header, trace, |row, trace| jobs.add(row, trace))?;
    jobs.finish(trace)
}

struct Jobs {
    columns: Columns,
    is_native: bool,
    moments: Moments,
    /// Rows of a native trace that left `gpus` to its default.
    defaulted: u64,
    /// For each of `columns.keys`.
    units: Vec<Option<String>>,
}

impl Jobs {
    fn new(input: &Input, settings: &WorkloadTable, trace: &Trace) -> Result<(Header, Self)> {
        let file = trace.path.display().to_string();
        let wanted = match &settings.columns {
            Some(mapping) => {
                check_mapping(mapping).map_err(|error| error.under(&["workload", "columns"]))?;
                mapping.values().map(|name| name.0.as_str()).collect()
            }
            None => native_names(),
        };
        let header = match &settings.header {
            Some(names) => Header::supplied(input.head(), &names.0),
            None => Header::find(input.head(), &wanted),
        };
        let header = header.ok_or_else(|| Error::new("the trace is empty").at(&file))?;
        let columns = match &settings.columns {
            Some(mapping) => Columns::mapped(&header.names, mapping),
            None => Columns::native(&header.names),
        };
        let columns = columns.map_err(|error| match str::from_utf8(input.head()) {
            Err(fault) if fault.error_len().is_some() && input.head().contains(&0) => {
                Error::new("the trace is not text")
                    .help("save it as text: plain, or compressed with gzip or zstd")
                    .at(file)
            }
            _ => error.at(file),
        })?;
        let units = columns.units(&settings.units.clone().unwrap_or_default())?;
        Ok((
            header,
            Self {
                columns,
                is_native: settings.columns.is_none(),
                moments: Moments::default(),
                defaulted: 0,
                units,
            },
        ))
    }

    /// Adds the row's job, or returns why it has none.
    fn add(&mut self, row: &Row<'_>, trace: &mut Trace) -> Result<Option<&'static str>> {
        let mut keys = JobKeys::default();
        let mut is_defaulted = false;
        for (index, &(key, column)) in self.columns.keys.iter().enumerate() {
            let text = if key.is_text() { row.text(column).map(unguarded) } else { row.number(column) }?;
            let is_absent = is_absent(key, text);
            let with_unit = self.units[index]
                .as_ref()
                .and_then(|unit| Some(format!("{}{unit}", text.parse::<f64>().ok()?)));
            let text = with_unit.as_deref().unwrap_or(text);
            let outcome = match (key, is_absent) {
                (JobKey::Gpus, true) if self.is_native && text.is_empty() => {
                    is_defaulted = true;
                    Ok(())
                }
                (JobKey::Gpus, true) => return Ok(Some("with no GPU count")),
                (JobKey::Submit, true) => return Ok(Some("with no submit time")),
                (JobKey::Duration, true) => return Ok(Some("with no duration")),
                (_, true) => Ok(()),
                (JobKey::Submit, false) => self.moments.read(text).map(|time| keys.submit = Some(time)),
                (JobKey::TimeLimit, false) if slurm::is_unlimited(text) => {
                    keys.time_limit = Some(slurm::UNLIMITED);
                    Ok(())
                }
                (JobKey::Memory, false) if text.parse::<f64>().is_ok() => {
                    keys.set(key, text).map_err(|error| {
                        error.help("give the column a unit, as in --set workload.units.memory=MiB")
                    })
                }
                (_, false) => keys.set(key, text),
            };
            outcome.map_err(|error| row.blame(column, error))?;
        }
        trace.processors = trace.processors.or(row.parse(self.columns.machine_size, parse_whole)?);
        self.defaulted += u64::from(is_defaulted && keys.request.mig.is_none());
        trace.add(row.name(self.columns.id)?.map(unguarded), keys)
    }

    fn finish(self, trace: &mut Trace) -> Result<()> {
        trace
            .warnings
            .extend(doubt_of_days("the submit times", trace.workload.jobs.iter().map(|job| job.submit)));
        if !self.is_native || !self.moments.is_relative() {
            trace.shift_to_zero();
        }
        if !self.columns.ignored.is_empty() {
            let names = listed(self.columns.ignored.iter().map(|name| quoted(name)));
            trace
                .warnings
                .push(format!("the trace has columns that are not job keys, and were not read: {names}"));
        }
        if self.defaulted > 0 {
            let rows = counted(self.defaulted, "row");
            trace.warnings.push(format!("gpus is empty in {rows} of the trace, and is taken as 1 there"));
        }
        for (key, default) in [(JobKey::Submit, "arrives at 0"), (JobKey::Gpus, "asks for 1 GPU")] {
            if !self.columns.has(key) {
                trace
                    .warnings
                    .push(format!("the trace has no column for {}, so every job {default}", key.name()));
            }
        }
        Ok(())
    }
}

/// Drops the apostrophe that keeps a spreadsheet from running a cell, or from taking it for a total.
fn unguarded(text: &str) -> &str {
    text.strip_prefix('\'')
        .filter(|rest| rest.starts_with(['=', '+', '-', '@', '\'']) || is_total(rest.as_bytes()))
        .unwrap_or(text)
}

fn is_absent(key: JobKey, text: &str) -> bool {
    // Logs write -1 for unknown, and a clock that was set back leaves other negative numbers.
    let is_negative = || text.starts_with('-') && text.parse::<f64>().is_ok();
    match key {
        _ if text.is_empty() => true,
        JobKey::Tenant | JobKey::Partition => false,
        JobKey::Priority => is_marker(text),
        _ => is_marker(text) || is_negative(),
    }
}
