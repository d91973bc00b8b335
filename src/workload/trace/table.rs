//! CSV traces: the native one, whose columns are the job keys, and any other by way of `columns`.
//!
//! A row that lacks what a job needs is skipped and counted. A cell that is there but cannot be read is an error,
//! since the rest of its column may then have been misread.

use std::io::Read;

use csv::ByteRecord;

use super::Trace;
use super::columns::{Columns, check_mapping, native_names};
use super::date::{Clock, parse_submit};
use super::header::Header;
use super::input::Input;
use super::points::Points;
use crate::error::{Error, Result};
use crate::limits;
use crate::scenario::{JobKey, JobKeys, WorkloadTable};
use crate::units::Time;
use crate::wording::{counted, listed, quoted};

/// How data frames, databases and spreadsheets write that they have no value.
const ABSENT: [&str; 7] = ["na", "n/a", "#n/a", "nan", "null", "none", "-"];
/// The years 2000 to 2049, as a spreadsheet saves dates that have lost their format.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 36_526.0..54_789.0;
const UNLIMITED: [&str; 2] = ["unlimited", "infinite"];
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];

pub(super) fn read(input: Input, settings: &WorkloadTable, trace: &mut Trace) -> Result<()> {
    let mut rows = Rows::new(&input, settings, trace)?;
    let terminator = rows.header.terminator;
    // The reader accepts a quote that is never closed. A last row of our own gives that away, by ending up in its cell.
    let closing = [terminator, 0, terminator];
    let mut reader = rows.header.reader().from_reader(input.into_reader().chain(&closing[..]));
    let mut record = ByteRecord::new();
    let mut row = 0;
    while reader.read_byte_record(&mut record).map_err(|cause| Error::file("read", &trace.path, cause))? {
        let is_unclosed = record.as_slice().ends_with(&closing);
        let breaks = record.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
        let line = match terminator {
            b'\n' => reader.position().line() - breaks - u64::from(!is_unclosed),
            _ => row as u64 + 1,
        };
        let outcome = match record.as_slice() {
            [0] => Ok(()),
            _ if is_unclosed => Err(unclosed_quote()),
            _ => rows.read(&record, row, line, trace),
        };
        outcome.map_err(|error| error.at_line(&trace.path, line))?;
        row += 1;
    }
    rows.finish(trace)
}

fn unclosed_quote() -> Error {
    Error::new("a quote that opens in this row is not closed in it").help("close it, or remove it")
}

struct Rows {
    header: Header,
    columns: Columns,
    is_native: bool,
    clock: Option<Clock>,
    /// Rows of a native trace that left `gpus` to its default.
    defaulted: u64,
    /// For each of `columns.keys`. Empty unless semicolons part the cells.
    points: Vec<Points>,
    /// For each of `columns.keys`.
    units: Vec<Option<String>>,
}

impl Rows {
    fn new(input: &Input, settings: &WorkloadTable, trace: &Trace) -> Result<Self> {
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
                Error::new("the trace is not text").help("save it as CSV or SWF, plain or gzipped").at(file)
            }
            _ => error.at(file),
        })?;
        let units = columns.units(&settings.units.clone().unwrap_or_default())?;
        let points = vec![Points::default(); if header.separator == b';' { columns.keys.len() } else { 0 }];
        Ok(Self {
            header,
            columns,
            is_native: settings.columns.is_none(),
            clock: None,
            defaulted: 0,
            points,
            units,
        })
    }

    fn read(&mut self, record: &ByteRecord, row: usize, line: u64, trace: &mut Trace) -> Result<()> {
        let is_blank = |cell: &[u8]| cell.trim_ascii().is_empty();
        let names = &self.header.names;
        let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let first = record.get(0).unwrap_or_default().trim_ascii();
        let cause = if Some(row) == self.header.row || record.iter().all(is_blank) {
            None
        } else if Some(row) < self.header.row {
            // A title is no loss, but a row as full as the header may be a job.
            (width > 2 && record.iter().filter(|cell| !is_blank(cell)).count() >= width)
                .then_some("above the header")
        } else if record.len() < width {
            Some("with too few cells")
        } else if !record.iter().skip(width).all(is_blank) {
            return Err(Error::new(format!("this row has {} cells, and the header {width}", record.len()))
                .help("put quotes around a cell that holds the separator"));
        } else if record.iter().zip(names).all(|(cell, name)| cell.trim_ascii() == name.as_bytes()) {
            Some("repeating the header")
        } else if TOTALS.iter().any(|word| first.eq_ignore_ascii_case(word.as_bytes())) {
            Some("of totals")
        } else {
            self.add(record, line, trace)?
        };
        match cause {
            Some(cause) => trace.skip(cause, line),
            None => trace.note_line(line),
        }
        Ok(())
    }

    /// Adds the row's job, or returns why it has none.
    fn add(&mut self, record: &ByteRecord, line: u64, trace: &mut Trace) -> Result<Option<&'static str>> {
        let names = &self.header.names;
        let cell = |column: usize| match str::from_utf8(&record[column]).map(str::trim) {
            // No job key runs over two lines, so a stray quote has swallowed the rows up to the next one.
            Ok(text) if text.bytes().any(|byte| byte == self.header.terminator) => Err(unclosed_quote()),
            Ok(text) => Ok(text),
            Err(_) => Err(Error::new("this cell is not UTF-8 text")
                .help("save the file as UTF-8")
                .under(&[&names[column]])),
        };
        let mut keys = JobKeys::default();
        let mut is_defaulted = false;
        for (index, &(key, column)) in self.columns.keys.iter().enumerate() {
            let text = cell(column)?;
            if let Some(points) = self.points.get_mut(index).filter(|_| !key.is_text()) {
                points.see(text, line);
            }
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
                (JobKey::Submit, false) => parse_submit(text, self.clock).map(|(clock, time)| {
                    (self.clock, keys.submit) = (Some(clock), Some(time));
                }),
                // Slurm plans such a job as a year long.
                (JobKey::TimeLimit, false)
                    if UNLIMITED.iter().any(|word| text.eq_ignore_ascii_case(word)) =>
                {
                    keys.set(key, "1y")
                }
                (JobKey::Memory, false) if text.parse::<f64>().is_ok() => {
                    keys.set(key, text).map_err(|error| {
                        error.help("give the column a unit, as in --set workload.units.memory=MiB")
                    })
                }
                (_, false) => keys.set(key, text),
            };
            outcome.map_err(|error| error.under(&[&names[column]]))?;
        }
        let mut number = itoa::Buffer::new();
        let id = match self.columns.id.map(cell).transpose()? {
            Some(id) if !id.is_empty() => id,
            _ => number.format(trace.workload.jobs.len() + 1),
        };
        self.defaulted += u64::from(is_defaulted);
        trace.workload.add(id, keys).map(|()| None)
    }

    fn finish(self, trace: &mut Trace) -> Result<()> {
        for (points, &(_, column)) in self.points.iter().zip(&self.columns.keys) {
            if let Some((error, line)) = points.doubt() {
                return Err(error.under(&[&self.header.names[column]]).at_line(&trace.path, line));
            }
        }
        if trace.workload.jobs.iter().all(|job| SPREADSHEET_DAYS.contains(&job.submit.seconds())) {
            let doubt = "the submit times were read as seconds, but look like a spreadsheet's day numbers; if they are, save them as dates";
            trace.warnings.push(doubt.to_owned());
        }
        if !self.is_native || self.clock != Some(Clock::Relative) {
            trace.shift_to_zero();
        }
        if trace.workload.jobs.iter().any(|job| job.submit > Time::LIMIT) {
            return Err(limits::YEARS
                .passed()
                .help("check its earliest date")
                .at(trace.path.display().to_string()));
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

fn is_absent(key: JobKey, text: &str) -> bool {
    let is_marker = || ABSENT.iter().any(|marker| text.eq_ignore_ascii_case(marker));
    // Logs write -1 for unknown, and a clock that was set back leaves other negative numbers.
    let is_negative = || text.starts_with('-') && text.parse::<f64>().is_ok();
    match key {
        _ if text.is_empty() => true,
        JobKey::Tenant => false,
        JobKey::Priority => is_marker(),
        _ => is_marker() || is_negative(),
    }
}
