//! What the folders of all snapshots share: they are private to their owner, and say when they were taken.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use jiff::civil::DateTime;

pub(super) const TAKEN_FILE: &str = "taken.txt";
pub(super) const TIME_FORMAT: &str = "%Y-%m-%dT%H:%M:%S";

/// The text of `TAKEN_FILE`, for a time in UTC.
pub(super) fn taken_line(taken: DateTime) -> String {
    format!("rackwise snapshot taken at {}Z\n", taken.strftime(TIME_FORMAT))
}

pub(super) fn create_private(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    #[cfg(unix)]
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    Ok(())
}

/// Options to write a file that, if it is new, only its owner can read.
pub(super) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

pub(super) fn write_new(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = private_file().create_new(true).open(path)?;
    file.write_all(bytes)?;
    file.sync_all()
}
