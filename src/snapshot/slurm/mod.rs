//! Saves a Slurm cluster's settings, state and history, by running Slurm's own read-only commands.
//!
//! All output is held in memory until it is saved, so an anonymised snapshot never puts the raw text on a disk.

mod anonymise;
mod listing;
mod query;

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::files::{TAKEN_FILE, TIME_FORMAT, create_private, taken_line, write_new};
use crate::base::error::{Error, Result};
use crate::base::wording::listed;
use listing::{Listing, Scope};

const DEFAULT_HISTORY: SignedDuration = SignedDuration::from_hours(30 * 24);

/// What Slurm's commands printed at one time.
pub(crate) struct Snapshot {
    taken: DateTime,
    outputs: Vec<(Listing, Vec<u8>)>,
    /// What the snapshot lacks, and why.
    pub warnings: Vec<String>,
}

impl Snapshot {
    /// Runs the commands. Only the configuration is essential, since it names the cluster for the others.
    pub fn take(since: Option<DateTime>) -> Result<Self> {
        let taken = Offset::UTC.to_datetime(Timestamp::now());
        let since = since.unwrap_or(taken.saturating_sub(DEFAULT_HISTORY));
        if since > taken {
            return Err(
                Error::new(format!("--since {since} is in the future")).help("give a past date, in UTC")
            );
        }
        let mut scope = Scope { cluster: None, since: since.strftime(TIME_FORMAT).to_string() };
        let config = Listing::Config.query(&scope).run().map_err(|cause| {
            Error::new(format!("cannot read Slurm's configuration: {cause}"))
                .help("run this where `scontrol show config` works, such as on a login node")
        })?;
        let text = String::from_utf8_lossy(&config.text);
        scope.cluster = setting(&text, "ClusterName").map(str::to_owned);
        let mut warnings = Vec::new();
        if let Some(private) = setting(&text, "PrivateData").filter(|&value| value != "none") {
            warnings.push(format!(
                "the cluster has PrivateData={private}, so only an operator's snapshot shows other people's work"
            ));
        }
        let mut outputs = vec![(Listing::Config, config.text)];
        for listing in Listing::AFTER_CONFIG {
            let name = listing.file_name();
            match listing.query(&scope).run() {
                Ok(output) => {
                    if !output.unknown_fields.is_empty() {
                        let fields = listed(output.unknown_fields);
                        warnings.push(format!("{name} lacks {fields}, which this Slurm does not know"));
                    }
                    if let Some(complaint) = output.complaint {
                        warnings.push(format!("{name} may be incomplete: {complaint}"));
                    }
                    outputs.push((listing, output.text));
                }
                Err(cause) => warnings.push(format!("{name} was not saved: {cause}")),
            }
        }
        Ok(Self { taken, outputs, warnings })
    }

    pub fn anonymise(&mut self) {
        self.warnings.extend(anonymise::anonymise(&mut self.outputs));
    }

    /// Writes the files into a folder that only its owner can read, and returns their names.
    pub fn save(&self, folder: &Path) -> Result<Vec<&'static str>> {
        check_unused(folder)?;
        create_private(folder).map_err(|cause| Error::file("create", folder, cause))?;
        let taken = taken_line(self.taken);
        let outputs = self.outputs.iter().map(|(listing, text)| (listing.file_name(), text.as_slice()));
        let mut names = Vec::new();
        for (name, text) in outputs.chain([(TAKEN_FILE, taken.as_bytes())]) {
            let path = folder.join(name);
            if let Err(cause) = write_new(&path, text) {
                // A history that is cut short would look whole, so nothing of a failed snapshot stays.
                names.extend((cause.kind() != ErrorKind::AlreadyExists).then_some(name));
                for name in names {
                    let _ = fs::remove_file(folder.join(name));
                }
                return Err(Error::file("write", &path, cause));
            }
            names.push(name);
        }
        Ok(names)
    }
}

/// Refuses a folder that has anything in it.
pub(crate) fn check_unused(folder: &Path) -> Result<()> {
    match fs::read_dir(folder).map(|mut entries| entries.next()) {
        Ok(Some(_)) => Err(Error::new(format!("{} is not empty", folder.display()))
            .help("a snapshot replaces nothing, so name a new folder")),
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::file("use", folder, cause)),
        _ => Ok(()),
    }
}

/// A value of `scontrol show config`.
fn setting<'a>(config: &'a str, key: &str) -> Option<&'a str> {
    let mut settings = config.lines().filter_map(|line| line.split_once('='));
    settings.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}
