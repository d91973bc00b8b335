//! Result files. Each is written under another name and then renamed, so that none is ever seen half written.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tempfile::NamedTempFile;

use super::page::{self, Origin};
use super::{json, tables};
use crate::error::{Error, Result};
use crate::study::Recording;

type Fill<'a> = &'a (dyn Fn(&mut dyn Write) -> io::Result<()> + Sync);

/// A folder that is known to take files, so that a long run does not fail only at its end.
pub(crate) struct OutputFolder(pub PathBuf);

impl OutputFolder {
    pub fn create(path: &Path) -> Result<Self> {
        let probe = std::fs::create_dir_all(path).and_then(|()| draft(path, |_| Ok(())));
        probe.map(|_| Self(path.to_owned())).map_err(|cause| Error::file("write to the folder", path, cause))
    }

    /// All files are complete before the first replaces an old one.
    pub fn write(&self, recording: &Recording, origin: &Origin) -> Result<()> {
        let files: [(_, Fill<'_>); 7] = [
            ("jobs.csv", &|file| tables::jobs(recording, file)),
            ("episodes.csv", &|file| tables::episodes(recording, file)),
            ("placements.csv", &|file| tables::placements(recording, file)),
            ("timeline.csv", &|file| tables::timeline(recording, file)),
            ("notices.csv", &|file| tables::notices(recording, file)),
            (page::FILE, &|file| page::run::of(recording).write(origin, file)),
            ("summary.json", &|file| file.write_all(json(recording.summary()).as_bytes())),
        ];
        let drafts: Vec<_> = files.into_par_iter().map(|(name, fill)| (name, draft(&self.0, fill))).collect();
        let failed = |name, cause| Error::file("write", &self.0.join(name), cause);
        let drafts =
            drafts.into_iter().map(|(name, draft)| Ok((name, draft.map_err(|cause| failed(name, cause))?)));
        for (name, draft) in drafts.collect::<Result<Vec<_>>>()? {
            draft.persist(self.0.join(name)).map_err(|error| failed(name, error.error))?;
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
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        let written = std::fs::File::create(path).and_then(|mut file| fill(&mut file));
        return written.map_err(|cause| Error::file("write", path, cause));
    }
    let folder = path.parent().unwrap_or(Path::new(""));
    let draft = std::fs::create_dir_all(folder).and_then(|()| draft(folder, fill));
    draft
        .and_then(|draft| draft.persist(path).map(drop).map_err(|error| error.error))
        .map_err(|cause| Error::file("write", path, cause))
}

fn draft(folder: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<NamedTempFile> {
    // Made by `File::create_new`, it has the permissions of any new file, and not a temporary file's private ones.
    let file = tempfile::Builder::new()
        .prefix(".rackwise-")
        .make_in(folder, |path| std::fs::File::create_new(path))?;
    let mut writer = BufWriter::with_capacity(1 << 16, file);
    fill(&mut writer)?;
    writer.into_inner().map_err(io::IntoInnerError::into_error)
}
