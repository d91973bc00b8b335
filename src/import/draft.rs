//! A site's files as they are being patched, with their comments and layout kept.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use similar::TextDiff;

use super::kind::Kind;
use crate::base::confinement;

#[derive(Clone)]
pub(super) struct DraftFile {
    pub kind: Kind,
    /// `None` stands for a file that the patch adds.
    original: Option<String>,
    pub text: String,
}

#[derive(Clone)]
pub(super) struct Draft {
    pub folder: PathBuf,
    pub files: BTreeMap<PathBuf, DraftFile>,
}

impl Draft {
    /// A file that is not plain UTF-8 in the folder cannot be patched, and is left out.
    pub fn read<'a>(folder: &Path, files: impl Iterator<Item = (&'a Path, Kind)>) -> Self {
        let files = files.filter(|(path, _)| path.starts_with(folder)).filter_map(|(path, kind)| {
            let text = confinement::open(path).and_then(std::io::read_to_string).ok()?;
            Some((path.to_owned(), DraftFile { kind, original: Some(text.clone()), text }))
        });
        Self { folder: folder.to_owned(), files: files.collect() }
    }

    pub fn add(&mut self, name: &str, kind: Kind, text: &str) {
        let file = DraftFile { kind, original: None, text: text.to_owned() };
        self.files.entry(self.folder.join(name)).or_insert(file);
    }

    /// Gives `edit` the text of each file of some kinds. Returns whether it had a new text for any.
    pub fn edit(&mut self, kinds: &[Kind], mut edit: impl FnMut(&str) -> Option<String>) -> bool {
        let files = self.files.values_mut().filter(|file| kinds.contains(&file.kind));
        files.filter_map(|file| edit(&file.text).map(|text| file.text = text)).count() > 0
    }

    pub fn changed(&self) -> impl Iterator<Item = (&PathBuf, &DraftFile)> {
        self.files.iter().filter(|(_, file)| file.original.as_ref() != Some(&file.text))
    }

    /// A unified diff of the changed files of the kinds that `is_wanted` takes, for `patch -p1` in the folder.
    pub fn diff(&self, is_wanted: impl Fn(Kind) -> bool) -> String {
        let diffs = self.changed().filter(|(_, file)| is_wanted(file.kind)).map(|(path, file)| {
            let name = path.strip_prefix(&self.folder).unwrap_or(path).display();
            // A tab ends a name that has spaces.
            let end = if name.to_string().contains(' ') { "\t" } else { "" };
            let before = file.original.as_ref().map_or("/dev/null".to_owned(), |_| format!("a/{name}{end}"));
            let diff = TextDiff::from_lines(file.original.as_deref().unwrap_or_default(), &file.text);
            diff.unified_diff().context_radius(2).header(&before, &format!("b/{name}{end}")).to_string()
        });
        diffs.collect()
    }
}

/// The line ending that a text has.
pub(super) fn newline(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

/// Where the line begins that has the byte `at`.
pub(super) fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |end| end + 1)
}

/// A copy of a text with one stretch replaced.
pub(super) fn spliced(text: &str, range: std::ops::Range<usize>, new: &str) -> String {
    [&text[..range.start], new, &text[range.end..]].concat()
}
