//! The one error type: a cause, where it lies, and how to fix it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::base::wording::printable;

/// A quoted line is cut after this many characters.
const EXCERPT_CHARS: usize = 160;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a scenario, a trace or a policy's answer cannot be used.
///
/// The error's text names the cause and, where they are known, the file, the line and the fix.
#[derive(Clone)]
pub struct Error(Box<Details>);

/// The contents of an `Error`, boxed so that a `Result` stays small.
#[derive(Clone, Default)]
struct Details {
    message: String,
    help: Option<String>,
    /// The scenario key or trace column at fault, outermost name first.
    key: Vec<String>,
    /// A file, a file and line, or a command-line argument.
    origin: Option<String>,
    excerpt: Option<Excerpt>,
    /// The end of what an outside program wrote to its standard error.
    output: String,
    /// The exception that a policy in Python raised.
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// The line of a file that an error quotes.
#[derive(Clone)]
struct Excerpt {
    /// The line's number, from 1.
    line: usize,
    /// The line, cut to `EXCERPT_CHARS` and with its control characters spelled out.
    text: String,
    /// The byte of `text` to point at, always on a character boundary. `None` if the fault is in the part cut off.
    caret: Option<usize>,
}

impl Excerpt {
    /// `column` counts characters from 1, and may lie past the end of `whole_line`.
    fn new(line: usize, column: usize, whole_line: &str) -> Self {
        let first = |count: usize| printable(&String::from_iter(whole_line.chars().take(count)));
        let caret = (column <= EXCERPT_CHARS).then(|| first(column - 1).len());
        Self { line, text: first(EXCERPT_CHARS), caret }
    }

    /// Draws the line with its number and a caret. The renderer is given no path, since it would then work out the
    /// column from `text`, whose columns differ from the file's.
    fn render(&self) -> String {
        let snippet = Snippet::source(&self.text)
            .line_start(self.line)
            .fold(false)
            .annotations(self.caret.map(|at| AnnotationKind::Primary.span(at..at)));
        // The line is cut already, so the width is one that even a line of escapes does not reach.
        let renderer = Renderer::plain().term_width(EXCERPT_CHARS * 16);
        renderer.render(&[Group::with_level(Level::ERROR).element(snippet)])
    }
}

impl Error {
    /// An error with this cause, as a policy returns for options that it cannot use.
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), ..Details::default() }))
    }

    /// An error of the form "cannot read PATH: CAUSE", for the verb "read".
    pub(crate) fn file(verb: &str, path: &Path, cause: impl fmt::Display) -> Self {
        Self::new(format!("cannot {verb} {}: {cause}", path.display()))
    }

    /// Adds a line on how to fix the error.
    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Puts these names in front of the key, so that each caller adds only the part that it knows.
    pub(crate) fn under(mut self, names: &[&str]) -> Self {
        if self.0.origin.is_none() {
            self.0.key.splice(0..0, names.iter().map(|name| (*name).to_owned()));
        }
        self
    }

    /// Says where the fault was written, unless the error has an origin already.
    pub(crate) fn at(mut self, origin: impl Into<String>) -> Self {
        self.0.origin.get_or_insert_with(|| origin.into());
        self
    }

    pub(crate) fn at_line(self, path: &Path, line: u64) -> Self {
        self.at(format!("{}:{line}", path.display()))
    }

    /// Points at a byte of a file's text, and quotes its line. An offset inside a character stands for that character,
    /// and one past the end for the end.
    pub(crate) fn in_text(mut self, file: &str, text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let start = before.rfind('\n').map_or(0, |at| at + 1);
        let line = before.matches('\n').count() + 1;
        let column = before[start..].chars().count() + 1;
        self.0.excerpt = Some(Excerpt::new(line, column, text[start..].lines().next().unwrap_or("")));
        self.at(format!("{file}:{line}:{column}"))
    }

    /// Attaches what an outside program wrote to its standard error.
    pub(crate) fn with_output(mut self, output: String) -> Self {
        self.0.output = output;
        self
    }

    #[cfg(feature = "python")]
    pub(crate) fn caused_by(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// Says which of several runs the error belongs to.
    pub(crate) fn during(mut self, run: &str) -> Self {
        self.0.message += &format!(" (in {run})");
        self
    }

    /// The error on one line, for reports. A place in a scenario file or a flag is left out, so that the text does not
    /// depend on where the scenario lies.
    pub(crate) fn one_line(&self) -> String {
        let Details { message, help, key, origin, excerpt, output, .. } = &*self.0;
        let origin = match origin {
            Some(origin) if excerpt.is_none() && !origin.starts_with("--") => origin.as_str(),
            _ => "",
        };
        let key = key.join(".");
        let cause = [origin, &key, message].into_iter().filter(|part| !part.is_empty());
        let cause = Vec::from_iter(cause).join(": ");
        let mut parts = vec![cause.as_str()];
        parts.extend(help.as_deref());
        parts.extend(output.lines().last());
        parts.join("; ")
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    /// The key at fault, if the error has yet to be traced to a file.
    pub(crate) fn unlocated_key(&self) -> Option<&[String]> {
        (self.0.origin.is_none() && !self.0.key.is_empty()).then_some(&self.0.key)
    }

    /// The cause and the fix on a line each, which is how they travel through serde.
    pub(crate) fn to_lines(&self) -> String {
        match &self.0.help {
            Some(help) => format!("{}\n{help}", self.0.message),
            None => self.0.message.clone(),
        }
    }

    /// Reads what `to_lines` wrote.
    pub(crate) fn from_lines(lines: &str) -> Self {
        match lines.trim_end().split_once('\n') {
            Some((message, help)) => Self::new(message).help(help),
            None => Self::new(lines.trim_end()),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, help, key, origin, excerpt, output, .. } = &*self.0;
        if !key.is_empty() {
            write!(f, "{}: ", printable(&key.join(".")))?;
        }
        f.write_str(&printable(message))?;
        // The other lines are indented to line up with the excerpt's bar, which follows the line number.
        let margin = excerpt.as_ref().map_or(1, |excerpt| excerpt.line.to_string().len());
        if let Some(origin) = origin {
            write!(f, "\n{:margin$}--> {}", "", printable(origin))?;
        }
        if let Some(excerpt) = excerpt {
            write!(f, "\n{}", excerpt.render())?;
        }
        for line in output.lines() {
            write!(f, "\n{:margin$} | {}", "", printable(line))?;
        }
        if let Some(help) = help {
            write!(f, "\n{:margin$} = {}", "", printable(help))?;
        }
        Ok(())
    }
}

/// Writes the same text as `Display`, so that a `main` that returns the error prints something readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn shown(text: &str, offset: usize) -> String {
        Error::new("bad").help("mend it").in_text("s.toml", text, offset).to_string()
    }

    #[test]
    fn an_error_quotes_its_line_and_points_at_its_column() {
        let expected = ["bad", " --> s.toml:2:5", "  |", "2 | b = ?", "  |     ^", "  = mend it"];
        assert_eq!(Vec::from_iter(shown("a = 1\nb = ?\n", 10).lines()), expected);
    }

    #[test]
    fn the_column_is_the_files_own_however_the_line_is_shown() {
        let escaped = shown("\u{1b}é", 2);
        assert!(escaped.contains("s.toml:1:2\n") && escaped.contains("\\u{1b}é"), "{escaped}");
        let cut = shown(&"x".repeat(500), 400);
        assert!(cut.contains("s.toml:1:401\n") && !cut.contains('^'), "{cut}");
        assert_eq!(cut.matches('x').count(), EXCERPT_CHARS);
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn any_offset_in_any_text_can_be_shown(
            text in "[ \t\u{a0}\u{3000}]{0,40}[aé界 \t\r\n\u{1b}\u{301}\u{200d}\u{202e}]{0,12}x{0,170}",
            offset in 0..300_usize,
        ) {
            let is_escaped = !shown(&text, offset).contains('\u{1b}');
            prop_assert!(is_escaped);
        }
    }
}
