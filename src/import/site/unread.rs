//! Finds the files that differ between two versions of a site, and that no import reads, such as job_submit.lua.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::input::Input;
use crate::base::limits;
use crate::base::wildcard;
use crate::import::slurm;
use crate::import::text_file::clean_text;
use crate::study::BatchRunner;
use crate::study::check::{Bearing, SettingChange};

/// Files with these names, in lower case, are notes, copies or the output of commands, or configure something that does
/// not schedule.
const HARMLESS: &str = "*.md *.rst *.html *.pdf *.png *.svg *.log *.csv *.xml *.gz *.zst *.toml *.patch *.diff *~ *.bak \
    *.old *.orig *.rej *.save *.swp *.example *.sample *.rpm* *.dpkg-* readme* license* codeowners makefile cgroup.conf \
    slurmdbd.conf acct_gather.conf mpi.conf oci.conf job_container.conf";
const EFFECT: &str = "This file is not read. Only Slurm's and Kubernetes' own files are, directly in the folder or by Include.";

/// Whether a text is a table or a dump of `sacctmgr`, or has commands for it. Any other is taken to be a note.
fn is_of_sacctmgr(path: &Path) -> bool {
    Input::open(path).is_ok_and(|input| {
        let head = clean_text(input.head());
        let is_dumped = |line: &str| {
            ["Cluster - ", "Parent - ", "QOS - ", "sacctmgr "].iter().any(|it| line.starts_with(it))
        };
        slurm::report_kind(&head).is_some() || head.lines().any(is_dumped)
    })
}

/// The files under a folder that may bear on scheduling, by their paths from it. Hidden ones are left out, and so is the
/// `other` folder, which may lie inside this one.
fn files(folder: &Path, other: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let (mut found, mut seen) = (BTreeMap::new(), 0);
    let mut to_visit = vec![(String::new(), folder.to_owned())];
    while let Some((prefix, inner)) = to_visit.pop() {
        let unreadable = |cause| Error::file("read", &inner, cause);
        for entry in inner.read_dir().map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
            seen += 1;
            limits::SITE_FILES.check(seen).map_err(|error| error.at(folder.display().to_string()))?;
            let is_harmless =
                HARMLESS.split_whitespace().any(|it| wildcard::matches(it, &name.to_lowercase()));
            if name.starts_with('.') || same_file::is_same_file(&path, other).unwrap_or(false) {
                continue;
            } else if entry.file_type().map_err(unreadable)?.is_dir() {
                to_visit.push((format!("{prefix}{name}/"), path));
            } else if path.is_file() && !is_harmless && (!name.ends_with(".txt") || is_of_sacctmgr(&path)) {
                found.insert(format!("{prefix}{name}"), path);
            }
        }
    }
    Ok(found)
}

/// `read` has the files of both versions that the imports have read.
pub(super) fn changes(
    batch: &BatchRunner,
    [base, head]: [&Path; 2],
    read: &[PathBuf],
) -> Result<Vec<SettingChange>> {
    let read = BTreeSet::from_iter(read.iter().filter_map(|path| path.canonicalize().ok()));
    let (before, after) = (files(base, head)?, files(head, base)?);
    let names = BTreeSet::from_iter(before.keys().chain(after.keys()));
    let changes = names.into_iter().filter_map(|name| {
        let paths = [before.get(name), after.get(name)];
        if paths.into_iter().flatten().all(|path| path.canonicalize().is_ok_and(|path| read.contains(&path)))
        {
            return None;
        }
        let values = match paths.map(|path| Some(batch.content_hash(&path?.to_string_lossy()))) {
            [before, after] if before == after => return None,
            [Some(_), Some(_)] => [Some("one text"), Some("another")],
            _ => paths.map(|path| path.map(|_| "")),
        };
        Some(SettingChange::new(
            format!("File {name}"),
            values,
            Bearing::NotSimulated(EFFECT.to_owned()),
            Vec::new(),
        ))
    });
    Ok(changes.collect())
}
