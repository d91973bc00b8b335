//! Reads the output of Slurm's `sacct`. Each allocation is a job, so an array gives one job for each task. A requeued
//! job is one job, however often it ran.
//!
//! `layout` finds the header, `records` splits the text into cells, `fields` says which cell means what, and `row` looks
//! the cells up. `entries` keeps what each row says, with the help of `timing`, `request` and `submit_line`. When all
//! rows are read, `histories` finds those of one job, `eligibility` checks what jobs waited for, and `jobs` adds the
//! jobs to the trace. For a forecast, `log` takes the place of the last two.

mod eligibility;
mod entries;
mod fields;
mod histories;
mod jobs;
mod layout;
mod log;
mod records;
mod request;
mod row;
mod submit_line;
mod timing;

use entries::{Entries, EntryReader};
use fields::{Field, Fields};
use layout::Layout;
use records::{Record, Records};
use row::Row;

use super::Trace;
use super::date::TimestampParser;
use crate::base::error::{Error, Result};
use crate::base::input::Input;
use crate::base::units::{Gpus, Time};
use crate::base::warning::WarningCode;
use crate::scenario::{Count, WorkloadTable};
use crate::workload::log::Log;

const HOW_TO_SAVE: &str = "save it with sacct -aXDP --noconvert -S FIRST-DAY -E now \
    -o JobID,Account,Partition,State,Submit,Eligible,Start,End,ElapsedRaw,Timelimit,ReqTRES,AllocTRES,\
    User,QOS,NodeList,Reason,Reservation,Constraints,SubmitLine";

const MOST_SHARDS: u32 = 1000;

pub(super) fn recognises(head: &[u8]) -> bool {
    Layout::find(head).is_some()
}

/// Refuses the output of `sacct --json`, which would otherwise be taken for a table with strange columns.
pub(super) fn check_not_json(head: &[u8]) -> Result<()> {
    let has = |key: &str| memchr::memmem::find(head, key.as_bytes()).is_some();
    if head.trim_ascii_start().starts_with(b"{") && (has("\"jobs\"") || has("\"meta\"")) {
        return Err(Error::new("this is JSON as sacct --json prints it, and a trace must be sacct's table")
            .help(HOW_TO_SAVE));
    }
    Ok(())
}

fn shards_per_gpu(settings: &WorkloadTable) -> Result<Option<u32>> {
    let checked = |Count(count)| {
        u32::try_from(count).ok().filter(|count| (1..=MOST_SHARDS).contains(count)).ok_or_else(|| {
            Error::new(format!("a GPU has from 1 to {MOST_SHARDS} shards"))
                .help("divide a node's shards in gres.conf by its GPUs")
                .under(&["workload", "shards"])
        })
    };
    settings.shards.map(checked).transpose()
}

fn find_layout(input: &Input, settings: &WorkloadTable) -> Result<Layout> {
    match &settings.header {
        Some(names) => Ok(Layout::supplied(input.head(), &names.0)),
        None => Layout::find(input.head()).ok_or_else(|| {
            Error::new("this sacct output has no header")
                .help("give its --format, as in --set workload.header=JobID,Submit,Start,End,AllocTRES")
        }),
    }
}

fn read_entries(
    input: Input,
    layout: &Layout,
    fields: &Fields<'_>,
    mut entries: EntryReader<'_>,
    trace: &mut Trace,
) -> Result<Entries> {
    let mut records = Records::new(input, layout, !fields.free_text.is_empty());
    let mut record = Record::default();
    let width = layout.width();
    while records.next(&mut record).map_err(|cause| Error::file("read", &trace.path, cause))? {
        let is_header = || {
            (0..width).all(|column| record.get(column).eq_ignore_ascii_case(layout.names[column].as_bytes()))
        };
        let outcome = match record.len() {
            _ if record.line == layout.line || record.is_blank() => Ok(None),
            cells if record.line < layout.line => {
                Ok((cells >= width && !record.get(width - 1).is_empty()).then_some("above the header"))
            }
            cells if cells < width => Ok(Some("with too few cells")),
            _ if is_header() => Ok(Some("repeating the header")),
            // With -p each row ends in a separator, which a supplied header need not have.
            cells
                if cells <= layout.names.len()
                    || (layout.line == 0 && cells == width + 1 && record.get(width).is_empty()) =>
            {
                entries.add(&Row::new(&record, &fields.columns, fields), trace)
            }
            _ => Row::realigned(&record, fields).and_then(|row| entries.add(&row, trace)),
        };
        trace.record_outcome(outcome, record.line)?;
    }
    Ok(entries.finish())
}

/// Reads what the rows knew at `now`, which counts as the time of a `Date` does. `trace` is only a scratch pad.
pub(super) fn read_log(
    input: Input,
    settings: &WorkloadTable,
    timestamps: &mut TimestampParser,
    now: Time,
    trace: &mut Trace,
) -> Result<Log> {
    let layout = find_layout(&input, settings)?;
    let reader = EntryReader::new(timestamps, shards_per_gpu(settings)?, Some(now));
    let entries = read_entries(input, &layout, &Fields::new(&layout)?, reader, trace)?;
    let first = entries.list.first().map_or(Time::ZERO, |entry| entry.times.submit);
    let (warnings, now) = (log::warnings(trace), timestamps.moment_at(now, first));
    Ok(Log { jobs: log::jobs(entries, now, trace), is_dated: timestamps.date_of(first).is_some(), warnings })
}

pub(super) fn read(
    input: Input,
    settings: &WorkloadTable,
    timestamps: &mut TimestampParser,
    trace: &mut Trace,
) -> Result<()> {
    let layout = find_layout(&input, settings)?;
    let fields = Fields::new(&layout)?;
    let reader = EntryReader::new(timestamps, shards_per_gpu(settings)?, None);
    let entries = read_entries(input, &layout, &fields, reader, trace)?;
    jobs::add_all(entries, fields.has(Field::Eligible), trace)?;
    if !fields.has(Field::Id) {
        trace.warnings.push(WarningCode::AssumedValue.with("the trace has no JobID, so its rows are numbered, and a step is known only by having no partition; save it with -X"));
    }
    if !fields.has(Field::State) {
        trace.warnings.push(WarningCode::AssumedValue.with(
            "the trace has no State, so jobs that failed count as useful work; add it to sacct's --format",
        ));
    }
    if trace.workload.requests.base_requests().all(|request| request.gpus() == Gpus::ZERO) {
        trace.warnings.push(match [Field::Tres, Field::Gres, Field::AskedGres].into_iter().any(|field| fields.has(field)) {
            true => {
                WarningCode::SuspiciousInput.with("no job of the trace has a GPU; Slurm records them only if AccountingStorageTRES has gres/gpu")
            }
            false => {
                WarningCode::AssumedValue.with("the trace has no column for GPUs, so every job has 0; add AllocTRES to sacct's --format")
            }
        });
    }
    Ok(())
}
