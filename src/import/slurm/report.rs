//! Reads the tables that `sacctmgr` and `sshare` print: with `-P` or `-p`, or in columns of fixed width over a line of
//! dashes.

use std::ops::Range;
use std::path::PathBuf;

use crate::base::error::{Error, Result};
use crate::base::slurm::cut_short;
use crate::base::table::word_ranges;
use crate::base::wording::{listed, quoted};
use crate::import::names::is_listed;
use crate::import::text_file::TextFile;

/// The header is among this many lines at the start of a file.
const HEADER_LINES: usize = 10;

/// What a table lists.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::import) enum ReportKind {
    Qos,
    /// The output of `sshare`.
    Shares,
    Associations,
    Reservations,
    Events,
}

/// The titles of a table, and how its rows are split.
struct Layout {
    line: u64,
    /// The titles have no spaces, so that `Def QOS` is `DefQOS`.
    titles: Vec<String>,
    /// `None` stands for cells between bars.
    columns: Option<Vec<Range<usize>>>,
}

/// One row of a table.
pub(super) struct Record {
    pub path: PathBuf,
    pub line: u64,
    /// Each cell follows its title, and keeps its leading spaces.
    cells: Vec<(String, String)>,
    pub has_fixed_widths: bool,
}

impl Layout {
    fn find(text: &str) -> Option<(Self, ReportKind)> {
        let lines = Vec::from_iter(text.lines().take(HEADER_LINES + 1));
        lines.iter().enumerate().find_map(|(index, line)| {
            let rule = lines.get(index + 1).filter(|next| {
                next.starts_with('-') && next.bytes().all(|byte| byte == b'-' || byte == b' ')
            });
            let columns = rule.map(|rule| Vec::from_iter(word_ranges(rule.as_bytes())));
            let mut layout = Self { line: index as u64 + 1, titles: Vec::new(), columns };
            layout.titles = layout.split(line).iter().map(|title| title.replace(' ', "")).collect();
            layout.titles.pop_if(|title| title.is_empty());
            layout.kind().map(|kind| (layout, kind))
        })
    }

    fn kind(&self) -> Option<ReportKind> {
        let has = |names: &str| self.titles.iter().any(|title| is_listed(names, title));
        Some(match () {
            () if has("JobID* JobName Submit") => return None,
            () if has("Account") && has("RawShares RawUsage") => ReportKind::Shares,
            () if has("Name") && has("TimeStart Start") && has("TimeEnd End") => ReportKind::Reservations,
            () if has("NodeName") && has("TimeStart Start") && has("TimeEnd End") => ReportKind::Events,
            () if has("Account") && has("Share FairShare Par* Grp* Max* QOS") && !has("Start End State") => {
                ReportKind::Associations
            }
            () if has("Name") && has("Priority Preempt* GraceTime UsageFactor Grp* Max*") => ReportKind::Qos,
            () => return None,
        })
    }

    /// Whether a row has text between two columns of fixed width. Slurm cuts a name to fit, but not a number.
    fn overflows(&self, line: &str) -> bool {
        let mut gaps = self.columns.iter().flatten().filter_map(|column| line.as_bytes().get(column.end));
        gaps.any(|&byte| byte != b' ')
    }

    fn split(&self, line: &str) -> Vec<String> {
        let Some(columns) = &self.columns else {
            return line.split('|').map(|cell| cell.trim_end().to_owned()).collect();
        };
        let bytes = |column: &Range<usize>| {
            &line.as_bytes()[column.start.min(line.len())..column.end.min(line.len())]
        };
        columns.iter().map(|column| String::from_utf8_lossy(bytes(column)).trim_end().to_owned()).collect()
    }
}

pub(in crate::import) fn report_kind(text: &str) -> Option<ReportKind> {
    Layout::find(text).map(|(_, kind)| kind)
}

/// Returns the rows of a table. The database may serve several clusters, and only the rows of `cluster_name` are kept.
pub(super) fn records(file: &TextFile, cluster_name: Option<&str>) -> Result<Vec<Record>> {
    let (layout, _) = Layout::find(&file.text).ok_or_else(|| Error::new("this table has no header"))?;
    let (width, has_fixed_widths) = (layout.titles.len(), layout.columns.is_some());
    let first = layout.line + 1 + u64::from(has_fixed_widths);
    let reason = layout.titles.iter().position(|title| title == "Reason");
    let mut records = Vec::new();
    for (line, text) in file.lines().filter(|(line, text)| *line >= first && !text.trim().is_empty()) {
        if layout.overflows(text) {
            return Err(Error::new("a cell of this row is wider than its column")
                .help("save it again with -P")
                .at_line(&file.path, line));
        }
        let mut cells = layout.split(text);
        if cells.len() > width {
            cells.pop_if(|cell| cell.is_empty());
        }
        // What an operator typed as a reason may have bars.
        if let Some(reason) = reason
            && cells.len() > width
        {
            cells.drain(reason..reason + cells.len() - width);
        }
        if cells.len() != width {
            return Err(Error::new(format!("this row has {} cells, and the header {width}", cells.len()))
                .help("save the whole output again, with -P")
                .at_line(&file.path, line));
        }
        let cells = layout.titles.iter().cloned().zip(cells).collect();
        records.push(Record { path: file.path.clone(), line, cells, has_fixed_widths });
    }
    of_one_cluster(records, cluster_name)
}

fn of_one_cluster(mut records: Vec<Record>, wanted: Option<&str>) -> Result<Vec<Record>> {
    let cluster = |record: &Record| record.raw("Cluster").unwrap_or_default().trim().to_ascii_lowercase();
    let names =
        indexmap::IndexSet::<_>::from_iter(records.iter().map(cluster).filter(|name| !name.is_empty()));
    let is_wanted = |name: &str| {
        wanted.map(str::to_ascii_lowercase).is_some_and(|wanted| {
            name.strip_suffix('+').map_or(wanted == name, |start| wanted.starts_with(start))
        })
    };
    match Vec::from_iter(names.iter().filter(|name| is_wanted(name)))[..] {
        [name] => records.retain(|record| cluster(record) == *name),
        _ if names.is_empty() || (names.len() == 1 && wanted.is_none()) => {}
        _ => {
            let wanted = wanted.map_or("no ClusterName says which to take".to_owned(), |name| {
                format!("ClusterName is {}", quoted(name))
            });
            return Err(Error::new(format!(
                "these rows are of {}, and {wanted}",
                listed(names.iter().map(|name| quoted(name)))
            ))
            .help("save them again with `where cluster=NAME`"));
        }
    }
    Ok(records)
}

impl Record {
    /// Returns the cell under one of the space-separated `titles` as it was printed, if the table has such a column.
    pub fn raw(&self, titles: &str) -> Option<&str> {
        self.cells.iter().find(|(title, _)| is_listed(titles, title)).map(|(_, cell)| cell.as_str())
    }

    /// Returns the cell under one of the space-separated `titles`. A missing column gives an empty cell, and a cell that
    /// was cut to its column's width an error.
    pub fn get(&self, titles: &str) -> Result<&str> {
        match self.raw(titles).unwrap_or_default().trim() {
            cell if self.has_fixed_widths && cell.ends_with('+') => {
                Err(self.locate(cut_short(cell).help("save it again with -P")))
            }
            cell => Ok(cell),
        }
    }

    pub fn titles(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|(title, _)| title.as_str())
    }

    /// Gives an error the row's file and line.
    pub fn locate(&self, error: Error) -> Error {
        error.at_line(&self.path, self.line)
    }
}
