//! Writes result files atomically, and checks the folders that hold them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::draft::{draft, remove_abandoned};
use super::page::{self, Origin};
use super::{json, tables};
use crate::base::error::{Error, Result};
use crate::base::interrupt;
use crate::study::Recording;

/// A function that writes the contents of one file.
type WriteContents<'a> = &'a (dyn Fn(&mut dyn Write) -> io::Result<()> + Sync);

/// The files of a run, in the order in which `OutputFolder::write` lists their writers.
const RUN_FILES: [&str; 8] = [
    "jobs.csv",
    "episodes.csv",
    "placements.csv",
    "timeline.csv",
    "notices.csv",
    "served.csv",
    page::FILE,
    "summary.json",
];

/// What a command writes to its folder.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OutputKind {
    Report,
    Run,
    Sweep,
}

impl OutputKind {
    pub fn files(self) -> &'static [&'static str] {
        match self {
            Self::Report => &[page::FILE],
            Self::Run => &RUN_FILES,
            Self::Sweep => &[page::FILE, "results.csv"],
        }
    }

    /// Fails if the folder holds the results of another kind of command. A new report would not match those
    /// results, and rackwise must not delete them.
    fn refuse_other_results(self, folder: &Path) -> Result<()> {
        let others = [
            (Self::Run, "a run", ["summary.json", "timeline.csv"]),
            (Self::Sweep, "a sweep", ["results.csv", "runs"]),
        ];
        for (kind, owner, files) in others {
            if kind != self && files.iter().all(|file| folder.join(file).exists()) {
                let (folder, file) = (folder.display(), files[0]);
                return Err(Error::new(format!(
                    "{folder} holds the results of {owner}, and its {file} would not match the new report"
                ))
                .help("give another --out, or remove those results first"));
            }
        }
        Ok(())
    }
}

/// A folder that has been checked to be writable, so that a long run does not fail only at its end.
pub(crate) struct OutputFolder {
    pub path: PathBuf,
}

impl OutputFolder {
    pub fn create(path: &Path, kind: OutputKind) -> Result<Self> {
        kind.refuse_other_results(path)?;
        std::fs::create_dir_all(path)
            .and_then(|()| tempfile::tempfile_in(path))
            .map_err(|cause| Error::file("write to the folder", path, cause))?;
        remove_abandoned(path);
        Ok(Self { path: path.to_owned() })
    }

    /// Writes all files of a run. Every file is complete before the first one replaces an old file.
    pub fn write(&self, recording: &Recording, origin: &Origin) -> Result<()> {
        let writers: [WriteContents<'_>; RUN_FILES.len()] = [
            &|file| tables::jobs(recording, file),
            &|file| tables::episodes(recording, file),
            &|file| tables::placements(recording, file),
            &|file| tables::timeline(recording, file),
            &|file| tables::notices(recording, file),
            &|file| tables::served(recording, file),
            &|file| page::run::build(recording, origin).write(origin, file),
            &|file| file.write_all(json(recording.summary()).as_bytes()),
        ];
        let drafts: Vec<_> = writers.into_par_iter().map(|fill| draft(&self.path, fill)).collect();
        let failed = |name, cause| Error::file("write", &self.path.join(name), cause);
        let drafts =
            RUN_FILES.into_iter().zip(drafts).map(|(name, draft)| draft.map_err(|cause| failed(name, cause)));
        let drafts = drafts.collect::<Result<Vec<_>>>()?;
        // An interrupt between two renames would leave files of two runs.
        let _uninterrupted = interrupt::cleanup();
        for (name, draft) in RUN_FILES.into_iter().zip(drafts) {
            draft.persist(self.path.join(name)).map_err(|error| failed(name, error.error))?;
        }
        Ok(())
    }
}

/// Writes a file that does not exist yet.
pub(crate) fn write_new(path: &Path, text: &str) -> Result<()> {
    let draft = draft(path.parent().unwrap_or(Path::new("")), |file| file.write_all(text.as_bytes()));
    match draft.and_then(|draft| draft.persist_noclobber(path).map_err(|error| error.error)) {
        Ok(_) => Ok(()),
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
            Err(Error::new(format!("{} exists already", path.display()))
                .help("give another name, or remove it first"))
        }
        Err(cause) => Err(Error::file("write", path, cause.kind())),
    }
}

/// Writes a file, and its folder if need be. A link or a device, such as `/dev/stdout`, is written to and not replaced.
pub(crate) fn write_over(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
        let written = std::fs::File::create(path).and_then(|mut file| fill(&mut file));
        return written.map_err(|cause| Error::file("write", path, cause));
    }
    let folder = path.parent().unwrap_or(Path::new(""));
    remove_abandoned(folder);
    let draft = std::fs::create_dir_all(folder).and_then(|()| draft(folder, fill));
    draft
        .and_then(|draft| draft.persist(path).map(drop).map_err(|error| error.error))
        .map_err(|cause| Error::file("write", path, cause))
}

/// Deletes a file, or empties the one that a link leads to. Neither needs room on the disk.
pub(crate) fn discard(path: &Path) -> Result<()> {
    let discarded = match path.is_file() {
        true if path.is_symlink() => std::fs::File::create(path).map(drop),
        true => std::fs::remove_file(path),
        false => Ok(()),
    };
    discarded.map_err(|cause| Error::file("replace", path, cause))
}
