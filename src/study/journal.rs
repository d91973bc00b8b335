//! Stores a sweep's finished runs on disk: a line of JSON for each run, in a *journal* file for each shard.
//!
//! A line is appended as soon as its run ends. A line without a newline was cut off by a crash, and is ignored.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::sample::Outcome;
use crate::base::error::{Error, Result};
use crate::measure::{Metrics, PeriodFigures, Requirement};

pub(super) const FORMAT: u32 = 1;

/// One line of a journal, which records one run.
#[derive(Deserialize, Serialize)]
pub(crate) struct Entry {
    pub format: u32,
    /// The version of rackwise that did the run.
    pub version: String,
    /// Each varied key, with its value in this run.
    pub settings: BTreeMap<String, String>,
    pub seed: u64,
    /// A hash of all else that the result depends on.
    pub inputs: String,
    /// A hash of each further file that the run's program uses, by its path from the program's folder.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub modules: BTreeMap<String, String>,
    pub error: Option<String>,
    pub outcome: Outcome,
    /// With `[checks] every`, the checked figures of each period.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub periods: Vec<CheckedPeriod>,
}

/// What the checks need of one period.
#[derive(Deserialize, Serialize)]
pub(crate) struct CheckedPeriod {
    index: usize,
    start: f64,
    label: String,
    metrics: Metrics,
}

impl CheckedPeriod {
    pub(super) fn new(period: &PeriodFigures, requirements: &[Requirement]) -> Self {
        let figures =
            requirements.iter().filter_map(|it| Some((it.path.clone(), *period.metrics.get(&it.path)?)));
        Self {
            index: period.index,
            start: period.start,
            label: period.label.clone(),
            metrics: figures.collect(),
        }
    }
}

impl Entry {
    /// The run's outcome, with those figures of its periods that were kept.
    pub(super) fn into_outcome(self) -> Outcome {
        let periods = self.periods.into_iter().map(|CheckedPeriod { index, start, label, metrics }| {
            PeriodFigures { index, start, label, metrics, ..PeriodFigures::default() }
        });
        Outcome { periods: periods.collect(), ..self.outcome }
    }
}

/// Where an entry lies in a folder's journals.
#[derive(Clone, Copy)]
pub(super) struct Position {
    /// An index into the paths of `Journals`.
    file: usize,
    /// In bytes.
    offset: u64,
}

/// All journals in a sweep's folder, for reading.
pub(super) struct Journals {
    paths: Vec<PathBuf>,
}

/// The journal that this process appends to.
pub(super) struct Journal {
    path: PathBuf,
    file: Mutex<File>,
}

impl Journals {
    pub fn find(folder: &Path) -> Result<Self> {
        let paths = match fs::read_dir(folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()),
        };
        let mut paths = paths.map_err(|cause| Error::file("read", folder, cause))?;
        paths.retain(|path| path.extension().is_some_and(|end| end == "jsonl"));
        paths.sort();
        Ok(Self { paths })
    }

    /// Calls `visit` with every entry of every journal.
    pub fn scan(&self, mut visit: impl FnMut(Entry, Position) -> Result<()>) -> Result<()> {
        for (index, path) in self.paths.iter().enumerate() {
            let (mut reader, mut offset) = (open(path, 0)?, 0);
            for number in 1.. {
                let Some(line) = next_line(&mut reader, path)? else { break };
                visit(
                    parse(&line).map_err(|error| error.at_line(path, number))?,
                    Position { file: index, offset },
                )?;
                offset += line.len() as u64;
            }
        }
        Ok(())
    }

    pub fn read(&self, Position { file, offset }: Position) -> Result<Entry> {
        let path = &self.paths[file];
        parse(&next_line(&mut open(path, offset)?, path)?.unwrap_or_default())
    }
}

fn open(path: &Path, offset: u64) -> Result<BufReader<File>> {
    let file = File::open(path).and_then(|mut file| file.seek(SeekFrom::Start(offset)).map(|_| file));
    file.map(BufReader::new).map_err(|cause| Error::file("read", path, cause))
}

/// Returns `None` at the end of the file, and for a last line that was cut off.
fn next_line(reader: &mut impl BufRead, path: &Path) -> Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line).map_err(|cause| Error::file("read", path, cause))?;
    Ok(line.ends_with(b"\n").then_some(line))
}

fn parse(line: &[u8]) -> Result<Entry> {
    #[derive(Deserialize)]
    struct Head {
        format: u32,
    }
    let entry = serde_json::from_slice::<Entry>(line);
    let format = entry
        .as_ref()
        .map(|it| it.format)
        .or_else(|_| serde_json::from_slice(line).map(|it: Head| it.format));
    if let Ok(format) = format
        && format != FORMAT
    {
        return Err(Error::new(format!(
            "this version of rackwise reads sweeps of format {FORMAT}, not {format}"
        ))
        .help("a newer format needs a newer rackwise"));
    }
    entry.map_err(|cause| {
        Error::new(format!("this is not a run of a sweep: {cause}"))
            .help("remove the line, and its run is done again")
    })
}

impl Journal {
    /// Opens or creates a journal, locks it, and removes a last line that was cut off.
    pub fn open(folder: &Path, name: &str) -> Result<Self> {
        let path = folder.join(format!("{name}.jsonl"));
        let failed = |cause| Error::file("write", &path, cause);
        let file = fs::create_dir_all(folder)
            .and_then(|()| File::options().create(true).append(true).open(&path))
            .map_err(failed)?;
        // Some cluster file systems have no locks, which is no reason to stop.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::new(format!("another sweep is writing {}", path.display()))
                .help("wait for it, or give each a --shard of its own"));
        }
        let (mut reader, mut length) = (open(&path, 0)?, 0);
        while let Some(line) = next_line(&mut reader, &path)? {
            length += line.len() as u64;
        }
        file.set_len(length).map_err(failed)?;
        Ok(Self { path, file: Mutex::new(file) })
    }

    pub fn append(&self, entry: &Entry) -> Result<()> {
        let line = serde_json::json!(entry).to_string() + "\n";
        let written = self.file.lock().unwrap_or_else(PoisonError::into_inner).write_all(line.as_bytes());
        written.map_err(|cause| Error::file("write", &self.path, cause))
    }
}
