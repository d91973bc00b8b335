//! The columns of a CSV trace that are not job keys, kept as text for schedulers and for the table of speeds.

use std::borrow::Cow;
use std::sync::Arc;

use itertools::Itertools;

use crate::base::growing::grown;

/// Separates the cells of a job, which are stored as one string to save memory.
const SEPARATOR: &str = "\0";

#[derive(Clone, Default)]
pub(crate) struct OwnColumns {
    pub names: Arc<[String]>,
    /// Indexed by a job's position, up to the last job that has any cells.
    rows: Vec<Option<Arc<str>>>,
}

impl OwnColumns {
    pub(super) fn new(names: impl Into<Arc<[String]>>) -> Self {
        Self { names: names.into(), rows: Vec::new() }
    }

    /// Stores a job's cells, in the order of `names`.
    pub(super) fn set<'a>(&mut self, position: usize, cells: impl Iterator<Item = Cow<'a, str>>) {
        let row = cells.map(|cell| cell.replace(SEPARATOR, "")).join(SEPARATOR);
        *grown(&mut self.rows, position) = Some(row.into());
    }

    /// Gives the job at `position` the cells of the job at `original` in `from`.
    pub(super) fn copy(&mut self, position: usize, from: &Self, original: u32) {
        if let Some(row @ Some(_)) = from.rows.get(original as usize) {
            *grown(&mut self.rows, position) = row.clone();
        }
    }

    /// The name of each column with the job's cell, unless that is empty.
    pub fn of(&self, position: u32) -> impl Iterator<Item = (&str, &str)> {
        let row = self.rows.get(position as usize).and_then(Option::as_deref).unwrap_or_default();
        self.names.iter().map(String::as_str).zip(row.split(SEPARATOR)).filter(|(_, cell)| !cell.is_empty())
    }
}
