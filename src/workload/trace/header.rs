//! The header of a CSV file, and the look-up of its columns by name.

use csv::ReaderBuilder;

use crate::base::error::{Error, Result};
use crate::base::input::terminator;
use crate::base::table::{CSV_SEPARATORS, Dialect, csv_reader, find_header, guess_separator};
use crate::base::wording::{listed, quoted};

/// The column names of a CSV file, and the bytes that end its cells and its rows.
pub(crate) struct Header {
    pub separator: u8,
    pub terminator: u8,
    pub names: Vec<String>,
    /// The index of the header among the file's rows, or `None` if the scenario supplied the names.
    pub row: Option<usize>,
}

impl Header {
    /// Finds the row that has the most of the `wanted` names. Among equals, the row with the most names wins.
    pub fn find(head: &[u8], wanted: &[&str]) -> Option<Self> {
        let wanted: Vec<_> = wanted.iter().map(|name| normalised(name)).collect();
        let found = find_header(head, Dialect::Csv, |names| {
            let wanted_count = names.iter().filter(|name| wanted.contains(&normalised(name))).count();
            Some((wanted_count, names.iter().filter(|name| !name.is_empty()).count()))
        })?;
        let separator = found.separator.as_byte()?;
        Some(Self { separator, terminator: terminator(head), names: found.names, row: Some(found.index) })
    }

    /// Makes a header for a file that has none, from the scenario's names. A single name is split as a header line.
    pub fn supplied(head: &[u8], names: &[String]) -> Option<Self> {
        let names: Vec<String> = match names {
            [line] => line.split(CSV_SEPARATORS.map(char::from)).map(|name| name.trim().to_owned()).collect(),
            names => names.to_vec(),
        };
        let separator = guess_separator(head, Dialect::Csv, names.len())?.as_byte()?;
        Some(Self { separator, terminator: terminator(head), names, row: None })
    }

    /// Finds the header only if it has all of the `wanted` columns, which is how formats are recognised.
    pub fn having(head: &[u8], wanted: &[&str]) -> Option<Self> {
        Self::find(head, wanted).filter(|header| wanted.iter().all(|name| header.has(name)))
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|other| normalised(other) == normalised(name))
    }

    /// Returns the column of each name, or `None` where the file lacks it.
    pub fn optional<const N: usize>(&self, names: [&str; N]) -> Result<[Option<usize>; N]> {
        let mut columns = [None; N];
        for (column, name) in columns.iter_mut().zip(names) {
            *column = find_column(&self.names, name)?;
        }
        Ok(columns)
    }

    /// Returns the column of each name, and fails if the file lacks one.
    pub fn required<const N: usize>(&self, names: [&str; N]) -> Result<[usize; N]> {
        let columns = self.optional(names)?;
        match names.iter().zip(columns).find(|(_, column)| column.is_none()) {
            Some((name, _)) => {
                let found = listed_names(&self.names);
                Err(Error::new(format!("the file has no column \"{name}\"; it has {found}")))
            }
            None => Ok(columns.map(Option::unwrap_or_default)),
        }
    }

    /// Returns every column that has one of the `aliases`, which must be normalised already.
    pub fn columns_named(&self, aliases: &[&str]) -> Vec<usize> {
        (0..self.names.len()).filter(|&column| aliases.contains(&&*normalised(&self.names[column]))).collect()
    }

    pub fn reader(&self) -> ReaderBuilder {
        csv_reader(self.separator, self.terminator)
    }
}

/// Lists the columns that a file has, for an error message.
pub(super) fn listed_names(names: &[String]) -> String {
    listed(names.iter().filter(|name| !name.is_empty()).map(|name| quoted(name)))
}

/// Drops case, spaces, `-` and `_`, so that `Time Limit`, `time-limit` and `TimeLimit` all name the same column.
pub(super) fn normalised(name: &str) -> String {
    name.chars()
        .filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-'))
        .flat_map(char::to_lowercase)
        .collect()
}

/// Returns the column that has this name, and fails if two have it.
pub(super) fn find_column(header: &[String], name: &str) -> Result<Option<usize>> {
    let wanted = normalised(name);
    let mut found = (0..header.len()).filter(|&column| normalised(&header[column]) == wanted);
    match (found.next(), found.next()) {
        (Some(_), Some(_)) => Err(Error::new(format!("two columns are called {}", quoted(name)))
            .help("rename or remove one of them")),
        (column, _) => Ok(column),
    }
}
