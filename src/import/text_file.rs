//! The text of a file to import, cleaned of what a terminal adds to the output of a command.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::input::Input;
use crate::base::limits;

/// The commands that may follow a shell prompt in a file that was copied from a terminal.
const COMMANDS: [&str; 8] = ["kubectl", "oc", "sinfo", "squeue", "scontrol", "sacctmgr", "sshare", "cat"];

#[derive(Clone)]
pub(super) struct TextFile {
    pub path: PathBuf,
    /// Every line ends in a line feed, whatever the file used.
    pub text: String,
}

impl TextFile {
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(path, Input::open(path)?)
    }

    pub fn read(path: &Path, input: Input) -> Result<Self> {
        let mut bytes = Vec::new();
        input
            .into_stream()
            .take(limits::IMPORT_BYTES.most + 1)
            .read_to_end(&mut bytes)
            .map_err(|cause| Error::file("read", path, cause))?;
        limits::IMPORT_BYTES.check(bytes.len() as u64).map_err(|error| {
            error
                .help("split it into several files, such as one for each namespace")
                .at(path.display().to_string())
        })?;
        Ok(Self { path: path.to_owned(), text: clean_text(&bytes) })
    }

    /// Returns the file's name without its folder, so that a scenario does not depend on where it was made.
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Gives an error this file as its place, unless it has one.
    pub fn locate(&self, error: Error) -> Error {
        error.at(self.path.display().to_string())
    }

    /// Returns each line after its number, which counts from 1.
    pub fn lines(&self) -> impl Iterator<Item = (u64, &str)> + Clone {
        (1..).zip(self.text.lines())
    }
}

/// Decodes a file, and empties the lines that a terminal added, which keeps the line numbers right.
///
/// Names are ASCII in all these formats, so an encoding other than UTF-8 can only spoil a comment.
pub(super) fn clean_text(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n").replace('\r', "\n");
    text.lines().flat_map(|line| [if is_terminal_noise(line) { "" } else { line }, "\n"]).collect()
}

/// Whether a line is one of `kubectl`'s warnings, which a terminal gets in colour, or of its log, as in
/// `W0302 10:00:00.000000 7 warnings.go:70] …`.
fn is_kubectl_message(line: &str) -> bool {
    let is_log = line.starts_with(['I', 'W', 'E'])
        && line.get(1..5).is_some_and(|day| day.bytes().all(|byte| byte.is_ascii_digit()))
        && line.contains(".go:");
    is_log || line.starts_with("Warning: ") || (line.starts_with('\x1b') && line.contains("Warning:"))
}

/// Whether a line is a shell prompt, with or without a command, or a message that `kubectl` printed.
pub(super) fn is_terminal_noise(line: &str) -> bool {
    if line.starts_with([' ', '\t', '{', '"', '-']) {
        return false;
    }
    if is_kubectl_message(line) {
        return true;
    }
    let Some((prompt, typed)) = line.split_once(['$', '#', '%', '>']) else { return false };
    if prompt.contains(['=', '|']) {
        return false;
    }
    match typed.split_whitespace().next() {
        Some(command) => COMMANDS.contains(&command),
        None => prompt.is_empty() || prompt.contains(['@', '~', '\\']),
    }
}
