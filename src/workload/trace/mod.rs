//! Readers of recorded workloads, a file for each format.

mod columns;
mod date;
pub(crate) mod faults;
mod header;
mod input;
mod openb;
mod points;
mod rows;
mod swf;
mod table;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use input::Input;

use super::{RequestId, Workload};
use crate::error::{Error, Result};
use crate::scenario::{Request, TraceFormat, WorkloadTable};
use crate::wording::{counted, grouped, listed};

#[derive(Clone)]
pub(crate) struct Trace {
    pub path: PathBuf,
    pub workload: Workload,
    /// The size of the machine, where the file states it.
    pub processors: Option<u64>,
    /// What was read in a way that the user should know of.
    pub warnings: Vec<String>,
    /// For each request, the line on which it first appears.
    first_lines: Vec<u64>,
    /// By cause: how many rows, and the line of the first.
    skipped: IndexMap<&'static str, (u64, u64)>,
}

impl Trace {
    fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            workload: Workload::new(),
            processors: None,
            warnings: Vec::new(),
            first_lines: Vec::new(),
            skipped: IndexMap::new(),
        }
    }

    pub fn read(path: &Path, settings: &WorkloadTable) -> Result<Self> {
        let input = Input::open(path).map_err(|error| error.under(&["workload", "trace"]))?;
        let mut trace = Self::new(path);
        let layout = [
            ("columns", settings.columns.is_some()),
            ("header", settings.header.is_some()),
            ("units", settings.units.is_some()),
        ];
        let layout = layout.into_iter().find(|(_, is_set)| *is_set);
        let format = match settings.trace_format {
            Some(format) => format,
            None if swf::recognises(path, input.head()) => TraceFormat::Swf,
            None if layout.is_none() && openb::recognises(input.head()) => TraceFormat::Openb,
            None => TraceFormat::Csv,
        };
        match (format, layout) {
            (TraceFormat::Csv, _) => table::read(input, settings, &mut trace)?,
            (TraceFormat::Swf, None) => swf::read(input, &mut trace)?,
            (TraceFormat::Openb, None) => openb::read(input, &mut trace)?,
            (_, Some((key, _))) => {
                return Err(Error::new(format!("{} is in a format whose fields are fixed", path.display()))
                    .help(format!("remove {key}, or set trace_format = \"csv\""))
                    .under(&["workload", key]));
            }
        }
        trace.report_skipped()?;
        Ok(trace)
    }

    /// Each distinct request, with the line on which it first appears.
    pub fn requests(&self) -> impl Iterator<Item = (&Request, u64)> {
        self.first_lines
            .iter()
            .enumerate()
            .map(|(id, &line)| (self.workload.request(RequestId::new(id)), line))
    }

    /// To be called after each job is added.
    fn note_line(&mut self, line: u64) {
        self.first_lines.resize(self.workload.request_count(), line);
    }

    fn skip(&mut self, cause: &'static str, line: u64) {
        self.skipped.entry(cause).or_insert((0, line)).0 += 1;
    }

    fn shift_to_zero(&mut self) {
        let jobs = &mut self.workload.jobs;
        let first = jobs.iter().map(|job| job.submit).min().unwrap_or_default();
        jobs.iter_mut().for_each(|job| job.submit = job.submit - first);
    }

    fn causes(&self) -> String {
        listed(self.skipped.iter().map(|(cause, &(count, line))| {
            format!("{} {cause} ({}line {line})", grouped(count), if count > 1 { "first on " } else { "" })
        }))
    }

    fn skipped_rows(&self, used: u64) -> Option<String> {
        let skipped: u64 = self.skipped.values().map(|(count, _)| count).sum();
        (skipped > 0).then(|| {
            format!(
                "{} of the trace's {} could not be used: {}",
                grouped(skipped),
                counted(skipped + used, "row"),
                self.causes()
            )
        })
    }

    fn report_skipped(&mut self) -> Result<()> {
        if self.workload.jobs.is_empty() {
            let help = if self.skipped.is_empty() {
                "it has no rows".into()
            } else {
                format!("every row was skipped: {}", self.causes())
            };
            return Err(Error::new("the trace holds no jobs").help(help).at(self.path.display().to_string()));
        }
        self.warnings.extend(self.skipped_rows(self.workload.jobs.len() as u64));
        Ok(())
    }
}
