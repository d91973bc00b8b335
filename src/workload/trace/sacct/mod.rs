//! The output of Slurm's `sacct`. Each allocation that has ended is a job, so an array gives one for each task, and a
//! requeued job one for each run.

mod fields;
mod layout;
mod records;

use fields::{Columns, Field, Fields};
use layout::Layout;
use records::{Record, Records};
use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::date::Moments;
use super::{FEWER_NODES, Outcome, Trace};
use crate::error::{Error, Result};
use crate::input::Input;
use crate::scenario::{JobKeys, Request, WorkloadTable};
use crate::slurm::{self, Gres, Tres};
use crate::units::{Cpus, Gpus, Time};
use crate::workload::RequestId;

const HOW_TO_SAVE: &str = "save it with sacct -aXDP --noconvert -S FIRST-DAY -E now \
    -o JobID,Account,Partition,Submit,Eligible,Start,End,ElapsedRaw,Timelimit,ReqTRES,AllocTRES";
const UNFINISHED: [&str; 3] = ["running", "suspended", "pending"];
/// The fields that make a request.
const SIZES: [Field; 6] =
    [Field::Tres, Field::Asked, Field::Partition, Field::Gres, Field::Cpus, Field::Nodes];

pub(super) fn recognises(head: &[u8]) -> bool {
    Layout::find(head).is_some()
}

pub(super) fn read(input: Input, settings: &WorkloadTable, trace: &mut Trace) -> Result<()> {
    let layout = match &settings.header {
        Some(names) => Layout::supplied(input.head(), &names.0),
        None => Layout::find(input.head()).ok_or_else(|| {
            Error::new("this sacct output has no header")
                .help("give its --format, as in --set workload.header=JobID,Submit,Start,End,AllocTRES")
        })?,
    };
    let fields = Fields::new(&layout)?;
    let (mut records, mut record) =
        (Records::new(input, &layout, !fields.free_text.is_empty()), Record::default());
    let (mut jobs, width) = (Jobs::default(), layout.width());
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
                jobs.add(&Row { record: &record, columns: &fields.columns, fields: &fields }, trace)
            }
            _ => fields.realigned(&record).and_then(|columns| {
                jobs.add(&Row { record: &record, columns: &columns, fields: &fields }, trace)
            }),
        };
        trace.count(outcome, record.line)?;
    }
    jobs.drop_repeats(trace);
    if trace.workload.requests().all(|request| request.gpus() == Gpus::ZERO) {
        trace.warnings.push(match fields.has(Field::Tres) || fields.has(Field::Gres) {
            true => {
                "no job of the trace has a GPU; Slurm records them only if AccountingStorageTRES has gres/gpu"
                    .to_owned()
            }
            false => {
                "the trace has no column for GPUs, so every job has 0; add AllocTRES to sacct's --format"
                    .to_owned()
            }
        });
    }
    Ok(())
}

fn is_unknown(cell: &[u8]) -> bool {
    cell.is_empty()
        || [&b"unknown"[..], b"none", b"invalid", b"partition_limit"]
            .iter()
            .any(|word| cell.eq_ignore_ascii_case(word))
}

struct Row<'a> {
    record: &'a Record,
    columns: &'a Columns,
    fields: &'a Fields<'a>,
}

impl Row<'_> {
    /// Empty where there is no such column.
    #[inline]
    fn cell(&self, field: Field) -> &[u8] {
        self.columns[field as usize].map_or(&[], |column| self.record.get(column))
    }

    #[inline]
    fn text(&self, field: Field) -> Result<&str> {
        str::from_utf8(self.cell(field))
            .map_err(|_| Error::new("this cell is not UTF-8 text").under(&[self.fields.name(field)]))
    }

    /// In fixed widths, a cell that does not fit ends in a plus.
    #[inline]
    fn parse<T>(&self, field: Field, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        if is_unknown(self.cell(field)) {
            return Ok(None);
        }
        let text = self.text(field)?;
        let value = if text.ends_with('+') { Err(slurm::cut_short(text)) } else { parse(text) };
        value.map(Some).map_err(|error| error.under(&[self.fields.name(field)]))
    }

    /// Also returns whether it has more nodes than GPUs.
    fn request(&self) -> Result<(Request, bool)> {
        let tres = self.parse(Field::Tres, Tres::parse)?.unwrap_or_default();
        let nodes = tres.nodes.or(self.parse(Field::Nodes, slurm::parse_count)?);
        let mut gpus = tres.gpus.count;
        if gpus == 0
            && let Some(gres) = self.parse(Field::Gres, Gres::parse)?
        {
            // What was asked for is given for each node.
            let is_each = self.fields.name(Field::Gres).eq_ignore_ascii_case("ReqGRES");
            gpus = gres.count.saturating_mul(nodes.filter(|_| is_each).unwrap_or(1));
        }
        // The type that it was given is no constraint, unless it asked for it.
        let types = self
            .parse(Field::Asked, Tres::parse)?
            .map(|asked| asked.gpus.types)
            .filter(|types| !types.is_empty());
        let partition = self.text(Field::Partition)?.split(',').next().filter(|name| !name.is_empty());
        let request = Request {
            cpus: tres.cpus.or(self.parse(Field::Cpus, |text| Cpus::whole(slurm::parse_count(text)?))?),
            memory: tres.memory,
            gpu: types.filter(|_| gpus > 0).map(|types| types.join("|").into()),
            partition: partition.map(Into::into),
            ..Request::spread(gpus, nodes)?
        };
        Ok((request, gpus > 0 && nodes > Some(gpus)))
    }
}

#[derive(Default)]
struct Jobs {
    moments: Moments,
    /// By the cells that made them, since a log repeats few requests and limits very often.
    requests: FxHashMap<Box<[u8]>, (RequestId, bool)>,
    limits: FxHashMap<Box<[u8]>, Option<Time>>,
    key: Vec<u8>,
    /// For each job: a hash of its id and its times, and its line.
    marks: Vec<u64>,
    lines: Vec<u64>,
}

impl Jobs {
    fn add(&mut self, row: &Row<'_>, trace: &mut Trace) -> Outcome {
        if row.cell(Field::Id).contains(&b'.') {
            return Ok(Some("for a step of a job"));
        }
        let id = row.text(Field::Id)?;
        if id.ends_with('+') && !id.contains('[') {
            return Err(slurm::cut_short(id).under(&[row.fields.name(Field::Id)]));
        }
        let mut keys = match self.times(row, trace)? {
            Ok(keys) => keys,
            Err(cause) => return Ok(Some(cause)),
        };
        if id.is_empty() || (row.fields.has(Field::Tres) && row.cell(Field::Tres).is_empty()) {
            return Ok(Some("with no id or no allocation"));
        }
        keys.time_limit = self.limit(row)?;
        let (request, is_narrowed) = self.request(row, trace)?;
        let remarks = [
            (is_narrowed, FEWER_NODES),
            (
                keys.time_limit.is_none() && row.fields.has(Field::Limit),
                "no time limit is given, so the run time stands for it",
            ),
            (
                [Field::Tenant, Field::Partition].iter().any(|&field| row.cell(field).ends_with(b"+")),
                "a name has been cut short, and may stand for several",
            ),
        ];
        remarks
            .into_iter()
            .filter(|remark| remark.0)
            .for_each(|(_, remark)| trace.remarks.add(remark, row.record.line));
        let tenant = trace.workload.tenant_id(row.text(Field::Tenant)?);
        let times =
            [keys.submit, keys.recorded_wait, keys.duration].map(|time| time.map_or(u64::MAX, Time::millis));
        let seed = xxh3_64_with_seed(times.map(u64::to_le_bytes).as_flattened(), 0);
        self.marks.push(xxh3_64_with_seed(id.as_bytes(), seed));
        self.lines.push(row.record.line);
        trace.workload.push(id, &keys, request, tenant).map(|()| None)
    }

    #[inline]
    fn moment(&mut self, row: &Row<'_>, field: Field) -> Result<Option<Time>> {
        match self.moments.read_plain(row.cell(field)) {
            Some(time) => Ok(Some(time)),
            None => row.parse(field, |text| self.moments.read(text)),
        }
    }

    /// A job arrives once it is eligible, since until then it waits for another job or a date, and not for the cluster.
    /// Its elapsed time leaves out suspensions, and is not thrown by a change of the clocks.
    fn times(&mut self, row: &Row<'_>, trace: &mut Trace) -> Result<Result<JobKeys, &'static str>> {
        let Some(start) = self.moment(row, Field::Start)? else { return Ok(Err("that never started")) };
        let is_in_seconds = row.fields.name(Field::Elapsed).len() == "ElapsedRaw".len();
        let elapsed =
            row.parse(
                Field::Elapsed,
                |text| if is_in_seconds { text.parse() } else { slurm::parse_time(text) },
            )?;
        let has_ended = match row.fields.has(Field::End) {
            true => !is_unknown(row.cell(Field::End)),
            false => {
                !UNFINISHED.iter().any(|state| row.cell(Field::State).eq_ignore_ascii_case(state.as_bytes()))
            }
        };
        if !has_ended {
            return Ok(Err("that had not ended"));
        }
        let duration = match elapsed {
            None => self.moment(row, Field::End)?.filter(|&end| end >= start).map(|end| end - start),
            elapsed => elapsed,
        };
        let mut submit = self.moment(row, Field::Submit)?;
        if row.cell(Field::Eligible) != row.cell(Field::Submit)
            && let Some(eligible) = self
                .moment(row, Field::Eligible)?
                .filter(|&eligible| Some(eligible) > submit && eligible <= start)
            && submit.replace(eligible).is_some()
        {
            trace.remarks.add(
                "the job was held or waited for another, so it arrives when it became eligible",
                row.record.line,
            );
        }
        Ok(match (submit, duration) {
            (None, _) => Err("with no submit time"),
            (_, None) => Err("ending before the start"),
            (Some(time), _) => Ok(JobKeys {
                submit,
                duration,
                recorded_wait: (start >= time).then(|| start - time),
                ..JobKeys::default()
            }),
        })
    }

    fn limit(&mut self, row: &Row<'_>) -> Result<Option<Time>> {
        let cell = row.cell(Field::Limit);
        if let Some(&limit) = self.limits.get(cell) {
            return Ok(limit);
        }
        // The usual width cuts Partition_Limit short.
        let limit =
            if cell.starts_with(b"Partition") { None } else { row.parse(Field::Limit, slurm::parse_time)? };
        Ok(*self.limits.entry(cell.into()).or_insert(limit.filter(|&limit| limit > Time::ZERO)))
    }

    fn request(&mut self, row: &Row<'_>, trace: &mut Trace) -> Result<(RequestId, bool)> {
        self.key.clear();
        for field in SIZES {
            self.key.extend_from_slice(row.cell(field));
            self.key.push(b'\n');
        }
        if let Some(&known) = self.requests.get(&self.key[..]) {
            return Ok(known);
        }
        let (request, is_narrowed) = row.request()?;
        Ok(*self
            .requests
            .entry(self.key[..].into())
            .or_insert((trace.workload.request_id(request), is_narrowed)))
    }

    /// Exports of neighbouring months both have the jobs that ran across the turn of the month.
    fn drop_repeats(self, trace: &mut Trace) {
        let mut sorted = self.marks.clone();
        sorted.sort_unstable();
        if sorted.windows(2).all(|pair| pair[0] != pair[1]) {
            return;
        }
        let emptied = trace.workload.emptied();
        let (all, mut seen) = (std::mem::replace(&mut trace.workload, emptied), FxHashSet::default());
        for ((job, mark), line) in all.jobs.iter().zip(self.marks).zip(self.lines) {
            match seen.insert(mark) {
                true => trace.workload.push_copy(all.id(job), *job, &all),
                false => trace.skipped.add("repeating an earlier job's id and times", line),
            }
        }
    }
}
