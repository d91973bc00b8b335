//! `jobs.csv`: a row for each job, in input order.

use std::io::{self, Write};

use crate::fit::Reason;
use crate::hostlist;
use crate::study::Recording;
use crate::units::Time;

const COLUMNS: [&str; 10] =
    ["id", "tenant", "gpus", "submit", "start", "end", "wait", "status", "hosts", "restarts"];

pub(super) fn write(recording: &Recording, file: &mut dyn Write) -> io::Result<()> {
    let mut cells = Cells { writer: csv::Writer::from_writer(file), buffer: String::new() };
    let reasons = Reason::ALL.map(|reason| format!("wait_{}", reason.name()));
    cells.writer.write_record(COLUMNS.into_iter().chain(reasons.iter().map(String::as_str)))?;
    let mut hosts = String::new();
    for job in recording.jobs() {
        cells.text(job.id())?;
        cells.text(job.tenant().unwrap_or(""))?;
        cells.writer.write_field(job.gpus().to_string())?;
        job.times().into_iter().try_for_each(|time| cells.seconds(time))?;
        cells.text(job.status().name())?;
        hosts.clear();
        hostlist::compress(job.hosts().map(|(name, _)| name), &mut hosts);
        cells.text(&hosts)?;
        cells.writer.write_field(itoa::Buffer::new().format(job.restarts()))?;
        job.waits().into_iter().try_for_each(|wait| cells.seconds(Some(wait)))?;
        cells.writer.write_record(None::<&str>)?;
    }
    cells.writer.flush()
}

struct Cells<W: Write> {
    writer: csv::Writer<W>,
    buffer: String,
}

impl<W: Write> Cells<W> {
    /// A spreadsheet runs a cell that begins with one of these signs, and shows one that begins with an apostrophe.
    /// Text that has an apostrophe of its own in front gets one too, so that dropping the first always undoes this.
    fn text(&mut self, text: &str) -> csv::Result<()> {
        match text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r', '\'']) {
            true => self.writer.write_field(format!("'{text}")),
            false => self.writer.write_field(text),
        }
    }

    /// Exact, and without closing zeros.
    fn seconds(&mut self, time: Option<Time>) -> csv::Result<()> {
        self.buffer.clear();
        if let Some(millis) = time.map(Time::millis) {
            let mut digits = itoa::Buffer::new();
            self.buffer.push_str(digits.format(millis / 1000));
            if millis % 1000 > 0 {
                self.buffer.push('.');
                self.buffer.push_str(digits.format(1000 + millis % 1000)[1..].trim_end_matches('0'));
            }
        }
        self.writer.write_field(&self.buffer)
    }
}
