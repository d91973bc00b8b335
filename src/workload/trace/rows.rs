//! Reads the rows of any CSV file, and passes over those that hold no data: titles, blank rows, repeated headers and
//! totals.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::Read;

use csv::ByteRecord;

use super::header::Header;
use super::numbers::DecimalMarks;
use super::{Outcome, Trace};
use crate::base::error::{Error, Result};
use crate::base::input::Input;
use crate::base::table::column_count;

/// How data frames, databases and spreadsheets write that they have no value.
const NULL_MARKERS: [&str; 8] = ["na", "n/a", "#n/a", "nan", "null", "none", "nat", "-"];
/// The words with which a spreadsheet's row of sums begins.
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];

/// A row that has a cell for each column.
pub(crate) struct Row<'a> {
    record: &'a ByteRecord,
    header: &'a Header,
    pub line: u64,
    /// The decimal marks seen so far, indexed by column. Empty if commas separate the cells, since no number then has a
    /// decimal comma.
    marks: &'a [RefCell<DecimalMarks>],
}

/// Calls `add` for each row of data, and counts the skipped rows in `trace`. `add` returns a reason if it skips its
/// row.
pub(crate) fn read(
    input: Input,
    header: &Header,
    trace: &mut Trace,
    mut add: impl FnMut(&Row<'_>, &mut Trace) -> Outcome,
) -> Result<()> {
    // The reader accepts a quote that is never closed. A sentinel row at the end gives that away, by ending
    // up in the open cell.
    let sentinel = [header.terminator, 0, header.terminator];
    let mut reader = header.reader().from_reader(input.into_reader().chain(&sentinel[..]));
    let marks = vec![RefCell::default(); if header.separator == b',' { 0 } else { header.names.len() }];
    let mut record = ByteRecord::new();
    let mut index = 0;
    while reader.read_byte_record(&mut record).map_err(|cause| Error::file("read", &trace.path, cause))? {
        let is_unclosed = record.as_slice().ends_with(&sentinel);
        let line_breaks = record.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
        let line = match header.terminator {
            b'\n' => reader.position().line() - line_breaks - u64::from(!is_unclosed),
            _ => index as u64 + 1,
        };
        let row = Row { record: &record, header, line, marks: &marks };
        let outcome = match record.as_slice() {
            [0] => Ok(None),
            _ if is_unclosed || (Some(index) > header.row && row.has_swallowed_rows()) => {
                Err(unclosed_quote())
            }
            _ => row.skip_if_not_data(index).unwrap_or_else(|| add(&row, trace)),
        };
        trace.record_outcome(outcome, line)?;
        index += 1;
    }
    let marks = Vec::from_iter(marks.into_iter().map(RefCell::into_inner));
    for (column, name) in marks.iter().zip(&header.names) {
        if let Some(number) = column.unsettled_number(&marks, header.separator == b';') {
            return Err(number.error().under(&[name]).at_line(&trace.path, number.line));
        }
    }
    Ok(())
}

fn unclosed_quote() -> Error {
    Error::new("a quote that opens in this row is not closed in it").help("close it, or remove it")
}

/// Whether a row that begins with this cell is a spreadsheet's sum of the others.
pub(crate) fn is_total(first: &[u8]) -> bool {
    TOTALS.iter().any(|word| first.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether a cell is a word for "no value", such as `NULL`.
pub(super) fn is_marker(text: &str) -> bool {
    NULL_MARKERS.iter().any(|marker| text.eq_ignore_ascii_case(marker))
}

impl Row<'_> {
    /// Whether two stray quotes have made one cell of several rows.
    ///
    /// A quoted cell may rightly hold line breaks. It is taken for swallowed rows if it also holds separators, and
    /// either leaves the row with the wrong number of cells, or has a first line that would complete this row and a
    /// last line that would begin another up to the same column.
    fn has_swallowed_rows(&self) -> bool {
        let Header { separator, terminator, names, .. } = self.header;
        let separators = |line: &[u8]| line.iter().filter(|&byte| byte == separator).count();
        let holds_rows = |(column, cell): (usize, &[u8])| {
            let mut lines = cell.split(|byte| byte == terminator);
            let (Some(first), Some(last)) = (lines.next(), lines.next_back()) else { return false };
            let are_ends_of_rows =
                column + separators(first) + 1 == names.len() && separators(last) == column;
            separators(cell) > 0 && (are_ends_of_rows || self.record.len() != names.len())
        };
        self.record.as_slice().contains(terminator) && self.record.iter().enumerate().any(holds_rows)
    }

    /// Returns the outcome of a row that holds no data, or `None` for a row that should be read.
    fn skip_if_not_data(&self, index: usize) -> Option<Outcome> {
        let (record, names) = (self.record, &self.header.names);
        let is_blank = |cell: &[u8]| cell.trim_ascii().is_empty();
        let width = column_count(names);
        let first = record.get(0).unwrap_or_default().trim_ascii();
        Some(Ok(if Some(index) == self.header.row || record.iter().all(is_blank) {
            None
        } else if Some(index) < self.header.row {
            // A title is no loss, but a row as full as the header may be a job.
            (width > 2 && record.iter().filter(|cell| !is_blank(cell)).count() >= width)
                .then_some("above the header")
        } else if record.len() < width {
            Some("with too few cells")
        } else if !record.iter().skip(width).all(is_blank) {
            let error = Error::new(format!("this row has {} cells, and the header {width}", record.len()));
            return Some(Err(error.help("put quotes around a cell that holds the separator")));
        } else if record.iter().zip(names).all(|(cell, name)| cell.trim_ascii() == name.as_bytes()) {
            Some("repeating the header")
        } else if is_total(first) {
            Some("of totals")
        } else {
            return None;
        }))
    }

    pub fn text(&self, column: usize) -> Result<&str> {
        str::from_utf8(&self.record[column]).map(str::trim).map_err(|_| {
            self.blame(column, Error::new("this cell is not UTF-8 text").help("save the file as UTF-8"))
        })
    }

    /// Returns a cell that is only passed on, so that bytes which are not UTF-8 are no reason to refuse the file.
    pub fn any_text(&self, column: usize) -> Cow<'_, str> {
        String::from_utf8_lossy(self.record[column].trim_ascii())
    }

    /// Returns the text of a cell that may hold a number, with a decimal point in place of a decimal comma.
    pub fn number(&self, column: usize) -> Result<Cow<'_, str>> {
        let text = self.text(column)?;
        Ok(self.marks.get(column).map_or(text.into(), |marks| marks.borrow_mut().read(text, self.line)))
    }

    /// Parses a cell. Returns `None` if the file lacks the column or the cell has no value.
    pub fn parse<T>(
        &self,
        column: impl Into<Option<usize>>,
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(column) = column.into() else { return Ok(None) };
        let text = Some(self.number(column)?).filter(|text| !text.is_empty() && !is_marker(text));
        text.as_deref().map(parse).transpose().map_err(|error| self.blame(column, error))
    }

    pub fn parse_each<T: Copy, const N: usize>(
        &self,
        columns: [impl Into<Option<usize>>; N],
        mut parse: impl FnMut(&str) -> Result<T>,
    ) -> Result<[Option<T>; N]> {
        let mut values = [None; N];
        for (value, column) in values.iter_mut().zip(columns) {
            *value = self.parse(column, &mut parse)?;
        }
        Ok(values)
    }

    /// Returns a cell as a name, or `None` if it is empty. Words such as `none` are valid names.
    pub fn name(&self, column: impl Into<Option<usize>>) -> Result<Option<&str>> {
        Ok(column.into().map(|column| self.text(column)).transpose()?.filter(|text| !text.is_empty()))
    }

    /// Adds the column's name to an error.
    pub fn blame(&self, column: usize, error: Error) -> Error {
        error.under(&[&self.header.names[column]])
    }
}
