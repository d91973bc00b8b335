//! Confines the threads that work for `rackwise serve`: they read only under some folders, and have lower limits.

use std::cell::OnceCell;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

thread_local! {
    /// The canonical paths of the folders that this thread may read under.
    static FOLDERS: OnceCell<Arc<[PathBuf]>> = const { OnceCell::new() };
}

/// Lets this thread read only under some folders, for the rest of its life. Their paths must be canonical.
pub(crate) fn confine(folders: Arc<[PathBuf]>) {
    FOLDERS.with(|own| drop(own.set(folders)));
}

pub(crate) fn is_confined() -> bool {
    FOLDERS.with(|folders| folders.get().is_some())
}

/// Returns `None` if the thread is not confined, and else the canonical path if it is that of a file in the thread's folders.
fn resolve(path: &Path) -> Option<Option<PathBuf>> {
    let folders = FOLDERS.with(|folders| folders.get().cloned())?;
    Some(
        path.canonicalize()
            .ok()
            .filter(|real| real.is_file() && folders.iter().any(|folder| real.starts_with(folder))),
    )
}

/// A confined thread does not learn whether a file outside its folders exists.
pub(crate) fn is_file(path: &Path) -> bool {
    resolve(path).map_or_else(|| path.is_file(), |real| real.is_some())
}

/// Opens a file that a scenario or an import reads. A confined thread follows no link out of its folders, and opens no pipe
/// or device.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    match resolve(path) {
        None => File::open(path),
        Some(Some(real)) => File::open(real),
        Some(None) => Err(io::Error::other(
            "no such file is under the folder that is served, or among those that were dropped; give `rackwise serve` a folder \
             that holds all the scenario's files",
        )),
    }
}
