//! CSV traces: the native one, whose columns are the job keys, and any other by way of `columns`.
//!
//! A row that lacks what a job needs is skipped and counted. A cell that is there but cannot be read is an error,
//! since the rest of its column may then have been misread.

use std::borrow::Cow;

use super::columns::{Columns, check_mapping, native_names};
use super::date::{TimestampParser, day_numbers_warning};
use super::header::Header;
use super::rows::{self, Row, is_marker, is_total};
use super::{Outcome, SkipReason, Trace, job_times};
use crate::base::error::{Error, Result};
use crate::base::input::Input;
use crate::base::slurm;
use crate::base::units::{Time, parse_whole};
use crate::base::warning::WarningCode;
use crate::base::wording::{counted, listed, quoted};
use crate::scenario::{JobKey, JobKeys, WorkloadTable};
use crate::workload::own_columns::OwnColumns;

pub(super) fn read(
    input: Input,
    settings: &WorkloadTable,
    timestamps: &mut TimestampParser,
    trace: &mut Trace,
) -> Result<()> {
    let (header, mut jobs) = JobReader::new(&input, settings, timestamps, trace)?;
    rows::read(input, &header, trace, |row, trace| jobs.add(row, trace))?;
    jobs.finish(trace)
}

/// Turns the rows of a CSV trace into jobs.
struct JobReader<'a> {
    columns: Columns,
    /// Whether the columns are named after the job keys, and not mapped by the scenario.
    is_native: bool,
    timestamps: &'a mut TimestampParser,
    /// How many rows of a native trace left `gpus` to its default.
    defaulted: u64,
    /// The trace's own columns, if they are kept.
    kept: Vec<usize>,
    /// The names of the columns of a native trace that are neither job keys nor kept.
    ignored: Vec<String>,
    /// The unit of bare numbers, indexed by column.
    units: Vec<Option<String>>,
}

impl<'a> JobReader<'a> {
    /// Finds the header, and works out which column gives which job key.
    fn new(
        input: &Input,
        settings: &WorkloadTable,
        timestamps: &'a mut TimestampParser,
        trace: &mut Trace,
    ) -> Result<(Header, Self)> {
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
            None => Columns::native(&header.names, settings.is_of_kubernetes),
        };
        let columns = columns.map_err(|error| match str::from_utf8(input.head()) {
            Err(cause) if cause.error_len().is_some() && input.head().contains(&0) => {
                Error::new("the trace is not text")
                    .help("save it as text: plain, or compressed with gzip or zstd")
                    .at(file)
            }
            _ => error.at(file),
        })?;
        let units = columns.units(&settings.units.clone().unwrap_or_default())?;
        let (is_native, keeps) = (settings.columns.is_none(), settings.keep_columns == Some(true));
        let (kept, ignored): (Vec<_>, Vec<_>) = columns.others(&header.names).partition(|_| keeps);
        let names =
            |columns: &[usize]| Vec::from_iter(columns.iter().map(|&column| header.names[column].clone()));
        trace.workload.own_columns = OwnColumns::new(names(&kept));
        let ignored = if is_native { names(&ignored) } else { Vec::new() };
        Ok((header, Self { columns, is_native, timestamps, defaulted: 0, kept, ignored, units }))
    }

    /// Adds the row's job, or returns why it has none.
    fn add(&mut self, row: &Row<'_>, trace: &mut Trace) -> Outcome {
        let mut keys = JobKeys::default();
        let (mut is_defaulted, length) = (false, self.training_length(row)?);
        for &(key, column) in &self.columns.keys {
            if matches!(key, JobKey::Steps | JobKey::Tokens) && length != Some(key) {
                continue;
            }
            let text = if key.is_text() {
                without_apostrophe(row.text(column)?).into()
            } else {
                row.number(column)?
            };
            let is_absent = is_absent(key, &text);
            let text = &*with_unit(text, self.units.get(column));
            let outcome = match (key, is_absent) {
                (JobKey::Gpus, true) if self.is_native && text.is_empty() => {
                    is_defaulted = true;
                    Ok(())
                }
                (JobKey::Gpus, true) => return Ok(Some("with no GPU count")),
                (JobKey::Submit, true) => return Ok(Some("with no submit time")),
                (JobKey::Duration, true) if length.is_none() => return Ok(Some("with no duration")),
                (_, true) => Ok(()),
                (JobKey::Submit, false) => self.timestamps.read(text).map(|time| keys.submit = Some(time)),
                (JobKey::State, false) => {
                    keys.state = trace.parse_state(Some(text), row.line);
                    Ok(())
                }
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
        if let Some(reason) = self.add_start_and_end(row, &mut keys, trace)? {
            return Ok(Some(reason));
        }
        trace.processors = trace.processors.or(row.parse(self.columns.machine_size, parse_whole)?);
        self.defaulted += u64::from(is_defaulted && keys.request.mig.is_none());
        if !self.kept.is_empty() {
            let cells = self.kept.iter().map(|&column| row.any_text(column));
            trace.workload.own_columns.set(trace.workload.jobs.len(), cells);
        }
        trace.add(row.name(self.columns.id)?.map(without_apostrophe), keys)
    }

    /// Which of `steps` and `tokens` says how long a row's job is. Logs often count those beside a run time, which then stands.
    fn training_length(&self, row: &Row<'_>) -> Result<Option<JobKey>> {
        let columns = &self.columns;
        let is_given = |key, column| row.text(column).map(|text| !is_absent(key, text));
        let has =
            |key| columns.keys.iter().find(|it| it.0 == key).map_or(Ok(false), |it| is_given(key, it.1));
        if !columns.has(JobKey::Steps) && !columns.has(JobKey::Tokens) {
            return Ok(None);
        }
        // A job that has no profile cannot train, so its row only lacks its run time.
        let has_run_times = columns.has(JobKey::Duration) || columns.start.and(columns.end).is_some();
        let has_end = columns.end.map_or(Ok(false), |column| is_given(JobKey::Submit, column))?;
        match (has(JobKey::Steps)?, has(JobKey::Tokens)?) {
            _ if has_run_times && (has(JobKey::Duration)? || has_end || !has(JobKey::Profile)?) => Ok(None),
            (true, true) => {
                Err(Error::new("steps and tokens both say how long this job is").help("keep one"))
            }
            (has_steps, has_tokens) => {
                Ok(has_steps.then_some(JobKey::Steps).or(has_tokens.then_some(JobKey::Tokens)))
            }
        }
    }

    /// Works out the duration and the recorded wait where the row does not state them, or returns why it cannot.
    fn add_start_and_end(
        &mut self,
        row: &Row<'_>,
        keys: &mut JobKeys,
        trace: &mut Trace,
    ) -> Result<Option<SkipReason>> {
        let start = match self.moment(row, self.columns.start, keys.submit) {
            // A native trace that has a duration may use a column called "start" for something else.
            Err(_) if self.is_native && keys.duration.is_some() && !self.timestamps.is_order_contradicted => {
                trace
                    .remarks
                    .add("start cannot be read as a time like submit, and gives no recorded wait", row.line);
                None
            }
            start => start?,
        };
        if keys.request.length.is_some() {
            keys.duration = keys.duration.or(Some(Time::ZERO));
        }
        if keys.duration.is_none() {
            let end = self.moment(row, self.columns.end, start)?;
            keys.submit = keys.submit.or(start);
            match job_times([keys.submit.or(Some(Time::ZERO)), start, end]) {
                Ok(times) => keys.duration = times.duration,
                Err(reason) => return Ok(Some(reason)),
            }
        }
        if let (Some(submit), Some(start)) = (keys.submit, start)
            && self.columns.has(JobKey::Submit)
        {
            keys.recorded_wait = keys.recorded_wait.or((start >= submit).then(|| start - submit));
        }
        Ok(None)
    }

    /// Reads a cell that holds a start or an end, if the row has one. `previous` is the job's moment before it.
    fn moment(
        &mut self,
        row: &Row<'_>,
        column: Option<usize>,
        previous: Option<Time>,
    ) -> Result<Option<Time>> {
        let Some(column) = column else { return Ok(None) };
        let text = row.number(column)?;
        if is_absent(JobKey::Submit, &text) || text.eq_ignore_ascii_case("unknown") {
            return Ok(None);
        }
        let text = with_unit(text, self.units.get(column));
        self.timestamps.read_after(&text, previous).map(Some).map_err(|error| row.blame(column, error))
    }

    fn finish(self, trace: &mut Trace) -> Result<()> {
        trace.warnings.extend(day_numbers_warning(
            "the submit times",
            trace.workload.jobs.iter().map(|job| job.submit),
        ));
        let first = trace.workload.jobs.iter().map(|job| job.submit).min().unwrap_or_default();
        if !self.is_native || self.timestamps.date_of(first).is_some() {
            trace.shift_to_zero(self.timestamps);
        }
        if !self.ignored.is_empty() {
            let names = listed(self.ignored.iter().map(|name| quoted(name)));
            trace
                .warnings
                .push(WarningCode::SkippedInput.with(format!(
                    "the trace has columns that are not job keys, and were not read: {names}"
                )));
        }
        if self.defaulted > 0 {
            let rows = counted(self.defaulted, "row");
            trace.warnings.push(
                WarningCode::AssumedValue
                    .with(format!("gpus is empty in {rows} of the trace, and is taken as 1 there")),
            );
        }
        let arrival =
            if self.columns.has(JobKey::Duration) { "arrives at 0" } else { "arrives at its start" };
        for (key, default) in [(JobKey::Submit, arrival), (JobKey::Gpus, "asks for 1 GPU")] {
            if !self.columns.has(key) {
                trace.warnings.push(
                    WarningCode::AssumedValue
                        .with(format!("the trace has no column for {}, so every job {default}", key.name())),
                );
            }
        }
        Ok(())
    }
}

/// Gives a bare number the unit of its column.
fn with_unit<'t>(text: Cow<'t, str>, unit: Option<&Option<String>>) -> Cow<'t, str> {
    let Some(Some(unit)) = unit else { return text };
    text.parse::<f64>().map_or(text, |number| format!("{number}{unit}").into())
}

/// Drops the apostrophe that keeps a spreadsheet from running a cell, or from taking it for a total.
fn without_apostrophe(text: &str) -> &str {
    text.strip_prefix('\'')
        .filter(|rest| rest.starts_with(['=', '+', '-', '@', '\'']) || is_total(rest.as_bytes()))
        .unwrap_or(text)
}

/// Whether a cell says that it has no value for this key.
fn is_absent(key: JobKey, text: &str) -> bool {
    // Logs write -1 for unknown, and a clock that was set back leaves other negative numbers.
    let is_negative = || text.starts_with('-') && text.parse::<f64>().is_ok();
    match key {
        _ if text.is_empty() => true,
        JobKey::Tenant | JobKey::Partition | JobKey::User | JobKey::Qos => false,
        JobKey::Priority | JobKey::PodPriority | JobKey::Nice => is_marker(text),
        _ => is_marker(text) || is_negative(),
    }
}
