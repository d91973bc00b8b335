//! The folder of a Kubernetes snapshot: its lock, and its files, each of which is a `List` that appears whole or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use itertools::Itertools;
use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use super::object::Object;
use crate::base::error::{Error, Result};
use crate::base::input::Input;
use crate::snapshot::files::{TAKEN_FILE, create_private, private_file, taken_line, write_new};

pub(super) const NODES_FILE: &str = "nodes.json";
/// Each file begins so, which tells it from a file of the same name that the user saved.
const OPENING: &str = r#"{"apiVersion":"v1","kind":"List","savedBy":"rackwise snapshot","#;
/// A file has this name until it is whole.
const PARTIAL_FILE: &str = ".partial";

#[derive(Default, Deserialize)]
pub(super) struct List {
    pub metadata: Notes,
    pub items: Vec<Object>,
}

/// What one run leaves for the next, as the `metadata` of a list.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Notes {
    /// The uid of `kube-system`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// What the last run could not read. The list has those objects as an earlier run saw them, if one did.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<String>,
    /// By resource, the uids of the finished objects that have been saved and that the cluster still has.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub finished: BTreeMap<String, BTreeSet<String>>,
    /// By resource, when its objects were last read.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub seen: BTreeMap<String, String>,
    /// The newest file of finished objects that `finished` accounts for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_up_to: Option<String>,
}

pub(crate) fn is_snapshot(folder: &Path) -> bool {
    let mut opening = [0; OPENING.len()];
    let read = File::open(folder.join(NODES_FILE)).and_then(|mut file| file.read_exact(&mut opening));
    read.is_ok() && opening == OPENING.as_bytes()
}

/// Refuses a folder with anything in it but a Kubernetes snapshot, or what a first run left before it saved the nodes.
pub(super) fn check_usable(folder: &Path) -> Result<()> {
    let mut entries = match fs::read_dir(folder) {
        Ok(entries) => entries.flatten(),
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
        Err(cause) => return Err(Error::file("use", folder, cause)),
    };
    let is_leftover = |entry: fs::DirEntry| {
        let is_empty = entry.metadata().is_ok_and(|file| file.len() == 0);
        entry.file_name() == PARTIAL_FILE || (entry.file_name() == TAKEN_FILE && is_empty)
    };
    if entries.all(is_leftover) || is_snapshot(folder) {
        return Ok(());
    }
    Err(Error::new(format!("{} is not empty, and is no snapshot of Kubernetes", folder.display()))
        .help("name a new folder"))
}

/// A folder that no other run can write to while this value lives.
pub(super) struct Folder<'a> {
    pub path: &'a Path,
    /// `TAKEN_FILE`, which is the lock. It is never replaced, since a lock belongs to a file and not to its name.
    taken: File,
}

impl<'a> Folder<'a> {
    pub fn lock(path: &'a Path) -> Result<Self> {
        create_private(path).map_err(|cause| Error::file("create", path, cause))?;
        let lock = path.join(TAKEN_FILE);
        let taken =
            private_file().create(true).open(&lock).map_err(|cause| Error::file("write", &lock, cause))?;
        match taken.try_lock() {
            Ok(()) => Ok(Self { path, taken }),
            Err(TryLockError::Error(cause)) => Err(Error::file("lock", &lock, cause)),
            Err(TryLockError::WouldBlock) => {
                Err(Error::new(format!("another rackwise snapshot is adding to {}", path.display()))
                    .help("try again when it has ended"))
            }
        }
    }

    pub fn file_names(&self) -> Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        let names = fs::read_dir(self.path).and_then(|entries| entries.map(name).collect());
        names.map_err(|cause| Error::file("read", self.path, cause))
    }

    /// Reads what an earlier run saved. A file that does not exist is an empty list.
    pub fn read(&self, name: &str) -> Result<List> {
        let path = self.path.join(name);
        if !path.try_exists().map_err(|cause| Error::file("read", &path, cause))? {
            return Ok(List::default());
        }
        serde_json::from_reader(BufReader::new(Input::open(&path)?.into_stream())).map_err(|cause| {
            Error::file("read", &path, cause).help("the file is damaged, so move it out of the folder")
        })
    }

    /// Writes a list with an object on each line, compressed if its name says so.
    pub fn write(&self, name: &str, notes: &Notes, objects: &[Object]) -> Result<()> {
        let (path, partial) = (self.path.join(name), self.path.join(PARTIAL_FILE));
        let write = || {
            let items = objects.iter().map(|object| &object.json).format(",\n");
            let metadata = serde_json::to_string(notes)?;
            let mut bytes =
                format!("{OPENING}\"metadata\":{metadata},\"items\":[\n{items}\n]}}\n").into_bytes();
            if name.ends_with(".gz") {
                let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
                encoder.write_all(&bytes)?;
                bytes = encoder.finish()?;
            }
            // A run that was killed may have left one.
            let _ = fs::remove_file(&partial);
            write_new(&partial, &bytes)?;
            fs::rename(&partial, &path)
        };
        write().map_err(|cause| {
            let _ = fs::remove_file(&partial);
            Error::file("write", &path, cause)
        })?;
        // Files must outlast a power cut in the order of their writing. Not every system can sync a folder.
        let _ = File::open(self.path).and_then(|folder| folder.sync_all());
        Ok(())
    }

    /// Says when the snapshot was taken, and gives up the lock. The line always has the same length.
    pub fn close(mut self, taken: DateTime) -> Result<()> {
        let written = self.taken.write_all(taken_line(taken).as_bytes());
        written.map_err(|cause| Error::file("write", &self.path.join(TAKEN_FILE), cause))
    }
}
