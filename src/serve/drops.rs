//! Keeps the files that are dropped on the page, in a private folder that ends with the server. The files of one *drop* lie
//! together in a folder that has its number.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use axum::body::Body;
use futures_util::StreamExt;
use serde::Deserialize;
use tempfile::TempDir;

use crate::base::error::{Error, Result};
use crate::base::interrupt;
use crate::base::limits::{self, Limit};
use crate::base::wording::quoted;

pub(super) struct Drops {
    /// Deletes the folder when the server fails. After a signal, `interrupt` does that.
    _owner: TempDir,
    /// The folder's canonical path.
    folder: PathBuf,
    bytes: AtomicU64,
    files: AtomicU64,
}

#[derive(Deserialize)]
pub(super) struct DroppedFile {
    drop: u32,
    name: String,
}

/// Adds to a total, unless that would pass its limit.
fn spend(total: &AtomicU64, amount: u64, limit: Limit) -> Result<()> {
    let add = |sum: u64| sum.checked_add(amount).filter(|&sum| sum <= limit.most);
    let spent = total.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
    spent
        .map(drop)
        .map_err(|_| limit.exceeded().help("start `rackwise serve` with the files' folder instead"))
}

impl Drops {
    pub fn new() -> Result<Self> {
        let create = || {
            let mut cleanup = interrupt::armed_cleanup()?;
            let mut builder = tempfile::Builder::new();
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
            let owner = builder.prefix("rackwise-").tempdir()?;
            let folder = owner.path().canonicalize()?;
            cleanup.folders.push(folder.clone());
            std::io::Result::Ok(Self {
                _owner: owner,
                folder,
                bytes: AtomicU64::new(0),
                files: AtomicU64::new(0),
            })
        };
        create().map_err(|cause| Error::file("write to the folder", &std::env::temp_dir(), cause))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Saves a file of `length` bytes. The HTTP library holds the body to that length.
    pub async fn save(
        &self,
        DroppedFile { drop, name }: &DroppedFile,
        length: u64,
        body: Body,
    ) -> Result<()> {
        limits::NAME_BYTES.check(name.len() as u64)?;
        if Path::new(name).file_name() != Some(name.as_ref())
            || name.contains(['\\', ':'])
            || name.contains(char::is_control)
        {
            return Err(
                Error::new(format!("{} is no plain name of a file", quoted(name))).help("rename the file")
            );
        }
        spend(&self.bytes, length, limits::DROPPED_BYTES)?;
        spend(&self.files, 1, limits::DROPPED_FILES)?;
        let folder = self.folder.join(drop.to_string());
        let failure = |cause: &dyn std::fmt::Display| Error::file("keep", Path::new(name), cause);
        let file = std::fs::create_dir_all(&folder).and_then(|()| File::create_new(folder.join(name)));
        let (mut file, mut chunks) = (file.map_err(|cause| failure(&cause))?, body.into_data_stream());
        while let Some(chunk) = chunks.next().await {
            file.write_all(&chunk.map_err(|cause| failure(&cause))?).map_err(|cause| failure(&cause))?;
        }
        Ok(())
    }
}
