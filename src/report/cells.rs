//! The cells of a CSV file, written so that a spreadsheet shows them as they are.

use std::fmt::Write as _;
use std::io::{self, Write};

use crate::cluster::{Nodes, Placement};
use crate::units::Time;

pub(super) struct Cells<'a> {
    writer: csv::Writer<&'a mut dyn Write>,
    buffer: String,
}

impl<'a> Cells<'a> {
    pub fn new<T: AsRef<str>>(
        file: &'a mut dyn Write,
        columns: impl IntoIterator<Item = T>,
    ) -> csv::Result<Self> {
        let mut cells = Self { writer: csv::Writer::from_writer(file), buffer: String::new() };
        columns.into_iter().try_for_each(|column| cells.text(column.as_ref()))?;
        cells.end_row().map(|()| cells)
    }

    /// A spreadsheet runs a cell that begins with one of these signs, and shows one that begins with an apostrophe.
    /// Text that has an apostrophe of its own in front gets one too, so that dropping the first always undoes this.
    pub fn text(&mut self, text: &str) -> csv::Result<()> {
        match text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r', '\'']) {
            true => self.writer.write_field(format!("'{text}")),
            false => self.writer.write_field(text),
        }
    }

    pub fn hosts(&mut self, placement: &Placement, nodes: &Nodes) -> csv::Result<()> {
        let mut list = std::mem::take(&mut self.buffer);
        list.clear();
        nodes.write_hostlist(placement, &mut list);
        self.text(&list).map(|()| self.buffer = list)
    }

    /// Exact, and without closing zeros.
    pub fn seconds(&mut self, time: Option<Time>) -> csv::Result<()> {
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

    /// To so many decimals at most.
    pub fn number(&mut self, number: Option<f64>, decimals: u32) -> csv::Result<()> {
        let scale = 10_u64.pow(decimals) as f64;
        self.buffer.clear();
        // Adding 0 turns −0 into 0.
        number
            .into_iter()
            .for_each(|number| _ = write!(self.buffer, "{}", (number * scale).round() / scale + 0.0));
        self.writer.write_field(&self.buffer)
    }

    /// A number stays one, even with a sign in front.
    pub fn value(&mut self, text: &str) -> csv::Result<()> {
        if text.parse().is_ok_and(f64::is_finite) { self.writer.write_field(text) } else { self.text(text) }
    }

    pub fn value_as_written(&mut self, text: &str) -> csv::Result<()> {
        self.writer.write_field(text)
    }

    pub fn whole(&mut self, number: u32) -> csv::Result<()> {
        self.writer.write_field(itoa::Buffer::new().format(number))
    }

    pub fn end_row(&mut self) -> csv::Result<()> {
        self.writer.write_record(None::<&str>)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
