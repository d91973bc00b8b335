//! Reads traces, which are recorded workloads. Each format has its own file, and this one chooses among them.
//!
//! A reader turns each row into a job, or skips it for a reason that the user is told. A *remark* tells the user of an
//! assumption that was made about a row that did give a job. The *native* format is a CSV file whose columns are the
//! job keys.

mod alibaba;
mod as_of;
mod columns;
mod date;
pub(crate) mod demand;
pub(crate) mod faults;
pub(crate) mod header;
mod helios;
mod numbers;
mod openb;
mod philly;
pub(crate) mod requests;
pub(crate) mod rows;
mod sacct;
pub(crate) mod speeds;
mod swf;
mod table;
mod tally;
mod unmet;
mod zone;

use std::io::Cursor;
use std::path::{Path, PathBuf};

pub(crate) use as_of::read_log;
pub(crate) use columns::MACHINE_SIZE;
use date::TimestampParser;
pub(crate) use date::{Date, Period};
use header::Header;
use tally::Tally;
pub(crate) use unmet::{drop_unmet, without_unmet};
use zone::Zone;

use super::{RequestId, Workload};
use crate::base::error::{Error, Result};
use crate::base::input::Input;
use crate::base::limits;
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, grouped, listed};
use crate::scenario::{JobKeys, RecordedState, Request, TraceFormat, WorkloadTable};

/// The remark for a job whose number of nodes had to be reduced.
const FEWER_NODES: &str = "the job has more nodes than GPUs, and is given a node for each GPU";

/// Why a row gave no job, worded to follow a count of rows, as in "3 with no duration".
type SkipReason = &'static str;

/// The result of reading a row: the reason if the row counts as skipped, and `None` otherwise.
type Outcome = Result<Option<SkipReason>>;

/// The jobs of a trace file, and what the user should know of how they were read.
#[derive(Clone)]
pub(crate) struct Trace {
    pub path: PathBuf,
    pub format: TraceFormat,
    pub workload: Workload,
    /// The size of the machine, where the file states it.
    pub processors: Option<u64>,
    /// What was read in a way that the user should know of.
    pub warnings: Vec<Warning>,
    /// The line on which each request first appears, indexed by `RequestId`.
    first_lines: Vec<u64>,
    /// The rows that gave no job, by reason.
    pub skipped: Tally,
    /// The rows that gave a job only under some assumption, by remark.
    remarks: Tally,
}

/// Tells a file's format from its name and its first bytes. Returns `None` for any other table, which may still be a
/// native trace.
pub(crate) fn recognise(path: &Path, head: &[u8]) -> Option<TraceFormat> {
    let has = |columns| Header::having(head, columns).is_some();
    Some(match () {
        () if swf::recognises(path, head) => TraceFormat::Swf,
        () if philly::recognises(head) => TraceFormat::Philly,
        () if has(&openb::SIZES) => TraceFormat::Openb,
        () if has(&alibaba::INSTANCES) => TraceFormat::Alibaba2025,
        () if has(&alibaba::JOBS) => TraceFormat::Alibaba2026,
        () if sacct::recognises(head) => TraceFormat::Sacct,
        () => helios::recognise(head)?,
    })
}

impl Trace {
    /// Makes a trace that has no jobs yet.
    pub fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            format: TraceFormat::Csv,
            workload: Workload::new(),
            processors: None,
            warnings: Vec::new(),
            first_lines: Vec::new(),
            skipped: Tally::default(),
            remarks: Tally::default(),
        }
    }

    pub fn read(path: &Path, settings: &WorkloadTable) -> Result<Self> {
        Self::from_input(
            Input::open(path).map_err(|error| error.under(&["workload", "trace"]))?,
            path,
            settings,
        )
    }

    /// Reads the trace of `workload.inline`, if the scenario has one.
    pub fn inline(settings: &WorkloadTable) -> Result<Option<Self>> {
        let read = |text| Self::from_text(text, Path::new("workload.inline"), settings);
        settings.inline.as_deref().map(read).transpose()
    }

    /// Reads a trace that is in memory. `path` is for messages.
    pub fn from_text(text: &str, path: &Path, settings: &WorkloadTable) -> Result<Self> {
        let input =
            Input::new(Cursor::new(text.to_owned())).map_err(|cause| Error::file("read", path, cause))?;
        Self::from_input(input, path, settings)
    }

    /// Reads a trace that is already open. `path` is for messages, and for opening the file again if its dates need a
    /// second reading.
    pub fn from_input(input: Input, path: &Path, settings: &WorkloadTable) -> Result<Self> {
        let format = choose_format(&input, path, settings)?;
        date::with_day_or_month_first(input, path, named_zone(settings)?, |input, timestamps| {
            Self::read_as(format, input, path, settings, timestamps)
        })
    }

    fn read_as(
        format: TraceFormat,
        input: Input,
        path: &Path,
        settings: &WorkloadTable,
        timestamps: &mut TimestampParser,
    ) -> Result<Self> {
        let mut trace = Self { format, ..Self::new(path) };
        let read = match format {
            TraceFormat::Csv => table::read(input, settings, timestamps, &mut trace),
            TraceFormat::Sacct => sacct::read(input, settings, timestamps, &mut trace),
            TraceFormat::Swf => swf::read(input, &mut trace),
            TraceFormat::Openb => openb::read(input, &mut trace),
            TraceFormat::Helios | TraceFormat::Acme => helios::read(input, timestamps, &mut trace),
            TraceFormat::Philly => philly::read(input, timestamps, &mut trace),
            TraceFormat::Alibaba2025 => alibaba::read_instances(input, &mut trace),
            TraceFormat::Alibaba2026 => alibaba::read_jobs(input, &mut trace),
        };
        // An error that has a key and no place belongs to the scenario.
        let in_file = |error: Error| {
            if error.unlocated_key().is_some() { error } else { error.at(path.display().to_string()) }
        };
        read.and_then(|()| trace.finish(timestamps)).map_err(in_file)?;
        Ok(trace)
    }

    /// Returns each distinct request, with the line on which it first appears.
    pub fn requests(&self) -> impl Iterator<Item = (Request, u64)> {
        self.first_lines
            .iter()
            .enumerate()
            .map(|(id, &line)| (self.workload.requests.whole(RequestId::new(id)), line))
    }

    /// Adds a job. A job without an id is named by its number, counting from 1.
    fn add(&mut self, id: Option<&str>, keys: JobKeys) -> Outcome {
        let mut number = itoa::Buffer::new();
        self.workload
            .add(id.unwrap_or_else(|| number.format(self.workload.jobs.len() + 1)), keys)
            .map(|()| None)
    }

    /// Parses a log's word for how a job ended. An unknown word gets a remark, and stands for no failure.
    fn parse_state(&mut self, text: Option<&str>, line: u64) -> Option<RecordedState> {
        let state = RecordedState::parse(text.filter(|text| !text.is_empty() && !rows::is_marker(text))?);
        if state.is_err() {
            self.remarks
                .add("the state is not one that rackwise knows, so the job counts as completed", line);
        }
        state.ok()
    }

    /// Makes a request for `gpus` over `nodes`, with a remark if there are more nodes than GPUs.
    fn spread_request(&mut self, gpus: u64, nodes: Option<u64>, line: u64) -> Result<Request> {
        if gpus > 0 && nodes > Some(gpus) {
            self.remarks.add(FEWER_NODES, line);
        }
        Request::spread(gpus, nodes)
    }

    /// Counts a skipped row, notes the line of a new request, or gives an error its line. Readers call this after each
    /// row.
    fn record_outcome(&mut self, outcome: Outcome, line: u64) -> Result<()> {
        match outcome.map_err(|error| error.at_line(&self.path, line))? {
            Some(reason) => self.skipped.add(reason, line),
            None => self.first_lines.resize(self.workload.requests.len(), line),
        }
        Ok(())
    }

    /// Shifts all arrivals so that the first is at time 0, and keeps its date as the workload's origin.
    fn shift_to_zero(&mut self, timestamps: &TimestampParser) {
        let jobs = &mut self.workload.jobs;
        let first = jobs.iter().map(|job| job.submit).min().unwrap_or_default();
        for job in jobs {
            job.submit = job.submit - first;
        }
        self.workload.origin = timestamps.date_of(first);
    }

    fn skipped_rows(&self, used: u64) -> Option<Warning> {
        let skipped = self.skipped.total();
        (skipped > 0).then(|| {
            let rows = counted(skipped + used, "row");
            WarningCode::SkippedInput.with(format!(
                "{} of the trace's {rows} gave no job: {}",
                grouped(skipped),
                listed(self.skipped.phrases())
            ))
        })
    }

    /// Words the warning about skipped rows for a file whose rows are not jobs, such as a file of faults.
    fn skipped_in_file(&self) -> Option<Warning> {
        let (count, file) = (self.skipped.total(), self.path.display());
        (count > 0).then(|| {
            WarningCode::SkippedInput.with(format!(
                "in {file}, {} could not be used: {}",
                counted(count, "row"),
                listed(self.skipped.phrases())
            ))
        })
    }

    /// Checks the trace as a whole, and turns its skipped rows and remarks into warnings.
    fn finish(&mut self, timestamps: &TimestampParser) -> Result<()> {
        if self.workload.jobs.is_empty() {
            return Err(Error::new("the trace holds no jobs").help(match self.skipped.total() {
                0 => "it has no rows".into(),
                _ => format!("every row was skipped: {}", listed(self.skipped.phrases())),
            }));
        }
        if matches!(self.format, TraceFormat::Sacct | TraceFormat::Helios | TraceFormat::Acme)
            && date::are_days(self.workload.jobs.iter().map(|job| job.submit))
        {
            return Err(Error::new("the submit times look like a spreadsheet's day numbers")
                .help("save them as dates"));
        }
        if self.format != TraceFormat::Csv {
            self.shift_to_zero(timestamps);
        }
        let workload = &self.workload;
        if workload.jobs.iter().any(|job| {
            job.submit.max(job.duration).max(workload.recorded_wait(job).unwrap_or_default()) > Time::LIMIT
        }) {
            return Err(limits::YEARS.exceeded().help("check its earliest and its latest date"));
        }
        self.warnings.extend(self.skipped_rows(self.workload.jobs.len() as u64));
        let remarks = self.remarks.entries();
        self.warnings.extend(remarks.map(|(remark, count, place)| {
            WarningCode::AssumedValue
                .with(format!("in {} of the trace ({place}), {remark}", counted(count, "row")))
        }));
        Ok(())
    }
}

fn named_zone(settings: &WorkloadTable) -> Result<Option<Zone>> {
    let zone = settings.timezone.as_ref().map(|name| Zone::named(&name.0)).transpose();
    zone.map_err(|error| error.under(&["workload", "timezone"]))
}

/// Chooses the format from the scenario's settings and the file's looks, and refuses settings that the format cannot
/// take.
fn choose_format(input: &Input, path: &Path, settings: &WorkloadTable) -> Result<TraceFormat> {
    sacct::check_not_json(input.head()).map_err(|error| error.at(path.display().to_string()))?;
    let format = match (settings.trace_format, recognise(path, input.head()), &settings.header) {
        (Some(format), ..) | (None, Some(format @ TraceFormat::Swf), _) => format,
        _ if settings.columns.is_some() || settings.units.is_some() => TraceFormat::Csv,
        (.., Some(names)) if sacct::recognises(names.0.join("|").as_bytes()) => TraceFormat::Sacct,
        (_, Some(format), None) => format,
        _ => TraceFormat::Csv,
    };
    let csv_settings = [
        ("columns", settings.columns.is_some()),
        ("header", settings.header.is_some() && format != TraceFormat::Sacct),
        ("units", settings.units.is_some()),
    ];
    match csv_settings.into_iter().find(|(_, is_set)| *is_set && format != TraceFormat::Csv) {
        Some((key, _)) => {
            Err(Error::new(format!("{} is in a format whose fields are fixed", path.display()))
                .help(format!("remove {key}, or set trace_format = \"csv\""))
                .under(&["workload", key]))
        }
        None => Ok(format),
    }
}

/// Finds the header of a trace whose format is known to have these columns.
fn trace_header(input: &Input, columns: &[&str]) -> Result<Header> {
    Header::find(input.head(), columns).ok_or_else(|| Error::new("the trace is empty"))
}

/// Works out a job's duration and recorded wait from its submit, start and end. A job that seems to start before its
/// submit has no recorded wait.
fn job_times([submit, start, end]: [Option<Time>; 3]) -> Result<JobKeys, SkipReason> {
    let submit = submit.ok_or("with no submit time")?;
    let start = start.ok_or("that never started")?;
    // A database marks a job that never started with a start of 0, or of 1970.
    if submit.saturating_sub(start).millis() > 365 * Time::DAY.millis() {
        return Err("that never started");
    }
    let end = end.ok_or("that had not ended")?;
    if end < start {
        return Err("ending before the start");
    }
    let duration = end - start;
    let recorded_wait = (start >= submit).then(|| start - submit);
    Ok(JobKeys { submit: Some(submit), duration: Some(duration), recorded_wait, ..JobKeys::default() })
}
