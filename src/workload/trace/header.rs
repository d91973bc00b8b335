//! Finds a table's separator and its header, which may lie under a title.

use csv::{ReaderBuilder, Terminator};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down a header is looked for.
const MOST_ROWS: usize = 50;

pub(super) struct Header {
    pub separator: u8,
    pub terminator: u8,
    pub names: Vec<String>,
    /// Its place among the rows, or `None` where the scenario supplied it.
    pub row: Option<usize>,
}

impl Header {
    /// The row that has the most of the `wanted` names; failing that, the widest.
    pub fn find(head: &[u8], wanted: &[&str]) -> Option<Self> {
        let wanted: Vec<_> = wanted.iter().map(|name| folded(name)).collect();
        let score = |header: &Self| {
            let known = header.names.iter().filter(|name| wanted.contains(&folded(name))).count();
            (known, header.names.iter().filter(|name| !name.is_empty()).count())
        };
        // Reversed, because `max_by_key` keeps the last of equals.
        rows(head).into_iter().rev().max_by_key(score)
    }

    /// For a file that has no header: the separator that gives the most rows as wide as `names`.
    pub fn supplied(head: &[u8], names: &[String]) -> Option<Self> {
        let names: Vec<String> = match names {
            [line] => line.split(SEPARATORS.map(char::from)).map(|name| name.trim().to_owned()).collect(),
            names => names.to_vec(),
        };
        let rows = rows(head);
        let fitting = |separator| {
            rows.iter().filter(|row| row.separator == separator && row.names.len() >= names.len()).count()
        };
        let separator = SEPARATORS.into_iter().rev().max_by_key(|&separator| fitting(separator))?;
        Some(Self { separator, terminator: rows.first()?.terminator, names, row: None })
    }

    pub fn reader(&self) -> ReaderBuilder {
        reader(self.separator, self.terminator)
    }
}

/// The first rows as each separator would cut them.
fn rows(head: &[u8]) -> Vec<Header> {
    let terminator = if head.contains(&b'\r') && !head.contains(&b'\n') { b'\r' } else { b'\n' };
    let mut rows = Vec::new();
    for separator in SEPARATORS {
        let records =
            reader(separator, terminator).from_reader(head).into_byte_records().map_while(Result::ok);
        rows.extend(records.take(MOST_ROWS).enumerate().map(|(row, record)| {
            let names = record.iter().map(|name| String::from_utf8_lossy(name).trim().to_owned()).collect();
            Header { separator, terminator, names, row: Some(row) }
        }));
    }
    rows
}

/// The `\r` of a CRLF is left to be trimmed with its cell, because the crate's own handling of it makes line
/// numbers lag by one.
fn reader(separator: u8, terminator: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).terminator(Terminator::Any(terminator)).has_headers(false).flexible(true);
    builder
}

/// `Time Limit`, `time-limit` and `TimeLimit` all name the same column.
pub(super) fn folded(name: &str) -> String {
    name.chars()
        .filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-'))
        .flat_map(char::to_lowercase)
        .collect()
}
