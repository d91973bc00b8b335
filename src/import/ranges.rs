//! Counts the names in the ranges of Slurm's files, such as `gb[1-999999]`, before any range is expanded. A few lines
//! can stand for more names than fit in memory.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::text_file::TextFile;
use crate::base::error::Result;
use crate::base::{hostlist, limits};

#[derive(Default)]
pub(super) struct RangeCounter {
    names: u64,
    /// A file may be both named and included, and counts once.
    counted: BTreeSet<PathBuf>,
}

impl RangeCounter {
    /// Fails at the line with which the files so far pass the limit on names.
    pub fn add(&mut self, file: &TextFile) -> Result<()> {
        if !self.counted.insert(file.path.canonicalize().unwrap_or_else(|_| file.path.clone())) {
            return Ok(());
        }
        for (number, line) in file.lines().filter(|(_, line)| !line.trim_start().starts_with('#')) {
            let words = line.split([' ', '\t', '=', '|', '"']).filter(|word| word.contains('['));
            self.names += words.map(hostlist::count).sum::<u64>();
            limits::MENTIONS.check(self.names).map_err(|error| error.at_line(&file.path, number))?;
        }
        Ok(())
    }
}
