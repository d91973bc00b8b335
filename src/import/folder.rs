//! Chooses the files to import from a folder, which may also hold notes, backups and the output of other commands.

use std::path::{Path, PathBuf};

use super::kind::Kind;
use super::slurm;
use super::source::Source;
use crate::base::error::{Error, Result};
use crate::base::input::Input;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::listed;
use crate::scenario::TraceFormat;
use crate::workload::trace;

/// A file with one of these endings may look like a setting, but is a copy, a note, a script, a scenario, or a file of
/// Kustomize or Helm.
const SKIPPED_ENDINGS: &str = "~ .bak .old .orig .save .swp .example .sample .template .j2 .rpmnew .rpmsave \
    .dpkg-dist .dpkg-old .md .html .log .py .sh .lua .toml kustomization.yaml kustomization.yml Chart.yaml";

/// Opens the files that lie directly in a folder. One warning names those that are skipped.
pub(super) fn open(folder: &Path, warnings: &mut Vec<Warning>) -> Result<Vec<Source>> {
    open_without(folder, "", warnings)
}

/// Like `open`, for a caller that reads the file called `own` itself.
pub(super) fn open_without(folder: &Path, own: &str, warnings: &mut Vec<Warning>) -> Result<Vec<Source>> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|cause| Error::file("read", folder, cause))?;
    paths.sort();
    let (mut sources, mut traces, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
    for path in paths.iter().filter(|path| path.is_file() && path.file_name() != Some(own.as_ref())) {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if name.starts_with('.') || SKIPPED_ENDINGS.split_whitespace().any(|ending| name.ends_with(ending)) {
            skipped.push(name);
            continue;
        }
        // Only root may read some of the files beside slurm.conf.
        let Ok(input) = Input::open(path) else {
            skipped.push(format!("{name} (unreadable)"));
            continue;
        };
        let head = input.head().to_vec();
        match Source::recognise(path, &head) {
            // A command that has nothing to list may print nothing.
            _ if head.trim_ascii().is_empty() => {}
            Ok(Kind::Trace) => traces.push(TraceFile { source: Source::new(path, input)?, head }),
            Ok(Kind::Squeue) if !slurm::gives_gpus(&String::from_utf8_lossy(&head)) => skipped.push(name),
            Ok(_) => sources.push(Source::new(path, input)?),
            Err(error) if slurm::is_sacct_json(&head) => return Err(error),
            Err(_) => skipped.push(name),
        }
    }
    if traces.iter().any(TraceFile::is_sacct) {
        skipped
            .extend(traces.extract_if(.., |trace| !trace.is_sacct()).map(|trace| trace.source.file.name()));
    }
    skipped.retain(|name| {
        !sources.iter().any(|it| it.kind == Kind::Configuration && slurm::includes(&it.file, name))
    });
    if !skipped.is_empty() {
        let message = format!("these files of the folder are not read: {}", listed(&skipped));
        warnings.push(WarningCode::SkippedInput.with(message));
    }
    sources.extend(choose_trace(traces, warnings).map_err(|error| error.at(folder.display().to_string()))?);
    if sources.is_empty() {
        return Err(Error::new("this folder has no file that can be imported")
            .help("fill one with `rackwise snapshot DIR`")
            .at(folder.display().to_string()));
    }
    Ok(sources)
}

/// A trace, with the beginning of its text.
struct TraceFile {
    source: Source,
    head: Vec<u8>,
}

impl TraceFile {
    fn is_sacct(&self) -> bool {
        trace::recognise(&self.source.file.path, &self.head) == Some(TraceFormat::Sacct)
    }

    fn line(&self, index: usize) -> impl Iterator<Item = &[u8]> {
        self.head.split(|&byte| byte == b'\n').nth(index).unwrap_or_default().split(|&byte| byte == b'|')
    }

    /// Returns the id of the first job, if the trace has bars between its columns.
    fn first_id(&self) -> Option<&[u8]> {
        self.line(1).nth(self.line(0).position(|title| title.eq_ignore_ascii_case(b"JobID"))?)
    }
}

/// Of several traces that begin with the same job, returns the one that has the most columns.
fn choose_trace(mut traces: Vec<TraceFile>, warnings: &mut Vec<Warning>) -> Result<Option<Source>> {
    if let [first, _, ..] = &traces[..] {
        let names = listed(traces.iter().map(|trace| trace.source.file.name()));
        if first.first_id().is_none() || traces.iter().any(|trace| trace.first_id() != first.first_id()) {
            return Err(Error::new(format!("a scenario has one trace, and this folder has {names}"))
                .help("join them into one file, or name the files to import"));
        }
        traces.sort_by_key(|trace| trace.line(0).count());
        let widest = traces[traces.len() - 1].source.file.name();
        warnings.push(WarningCode::SkippedInput.with(format!(
            "{names} begin with the same job, and only {widest}, which has the most columns, is read"
        )));
    }
    Ok(traces.pop().map(|trace| trace.source))
}
