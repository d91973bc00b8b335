//! A *layer* is one source of a scenario's settings: a file, or an override such as `--set`.

use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use toml::de::DeTable;
use toml::{Table, Value};

use super::FORMAT;
use super::merged_scenario::paths;
use crate::base::error::{Error, Result};
use crate::base::wording::quoted;
use crate::base::{confinement, limits};

/// The keys of one file or override, with enough of its source to point an error at a key.
#[derive(Clone, Debug)]
pub(super) struct Layer {
    pub table: Table,
    /// The key that an override sets. Empty for a file.
    pub key: Vec<String>,
    /// What errors call the layer: a file's path, or a flag with its argument.
    origin: String,
    /// The TOML source. Empty for an override.
    text: String,
    path: Option<PathBuf>,
}

impl Layer {
    /// Reads a file, and resolves the paths in it against the file's folder.
    pub fn from_file(path: &Path) -> Result<Self> {
        let mut text = String::new();
        confinement::open(path)
            .map(|file| DecodeReaderBytesBuilder::new().build(file).take(limits::SCENARIO_BYTES.most + 1))
            .and_then(|mut reader| reader.read_to_string(&mut text))
            .map_err(|cause| Error::file("read the scenario", path, cause))?;
        let origin = path.display().to_string();
        limits::SCENARIO_BYTES.check(text.len() as u64).map_err(|error| error.at(&origin))?;
        let mut layer = Self { path: Some(path.to_owned()), ..Self::from_text(&origin, &text)? };
        let folder = layer.folder().to_owned();
        for path in paths(&mut layer.table) {
            *path = folder.join(&path).to_string_lossy().into_owned();
        }
        Ok(layer)
    }

    pub fn from_text(origin: &str, text: &str) -> Result<Self> {
        let table = text.parse().map_err(|error: toml::de::Error| {
            Error::new(format!("this is not valid TOML: {}", error.message()))
                .help("a scenario is made of [tables] and key = value lines; text and units go in quotes, as in \"7d\"")
                .in_text(origin, text, error.span().map_or(0, |span| span.start))
        })?;
        Self { text: text.to_owned(), ..Self::from_table(origin, table) }.check_format()
    }

    pub fn from_table(origin: &str, table: Table) -> Self {
        Self { table, key: Vec::new(), origin: origin.to_owned(), text: String::new(), path: None }
    }

    /// The override `flag key=value`. The value is read as TOML, or else as plain text.
    pub fn from_assignment(flag: &str, key: &str, value: &str) -> Result<Self> {
        let origin = format!("{flag} {key}={value}");
        let names = split_dotted_key(key).ok_or_else(|| {
            Error::new(format!("{} is not a dotted key", quoted(key)))
                .help("write it as in scheduler.backfill=none")
                .at(&origin)
        })?;
        if names == ["extends"] {
            return Err(Error::new("extends cannot be overridden")
                .help("write it in a scenario file")
                .at(origin));
        }
        let value = value.trim();
        Self::from_value(origin, names, value.parse().unwrap_or_else(|_| value.into())).check_format()
    }

    /// An override that sets one key, given as its names from the outermost on. `key` must not be empty.
    pub fn from_value(origin: String, key: Vec<String>, value: Value) -> Self {
        let nest = |value, name: &String| Value::Table(Table::from_iter([(name.clone(), value)]));
        let table = Table::from_iter([(key[0].clone(), key[1..].iter().rev().fold(value, nest))]);
        Self { table, key, origin, text: String::new(), path: None }
    }

    /// Refuses an unknown `format`. Done first, or a newer format's keys would be reported as unknown.
    fn check_format(self) -> Result<Self> {
        match self.table.get("format") {
            None | Some(Value::Integer(1..=FORMAT)) => Ok(self),
            Some(other) => Err(self.point_at(
                Error::new(format!("this version of rackwise reads format {FORMAT}, not {other}"))
                    .help("a newer format needs a newer rackwise")
                    .under(&["format"]),
            )),
        }
    }

    /// Whether `Scenario::policy` made this layer.
    pub fn is_policy(&self) -> bool {
        !self.key.is_empty() && ["--policy ", "[policies."].iter().any(|start| self.origin.starts_with(start))
    }

    /// The layer's own file, and the files that its keys name.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut table = self.table.clone();
        paths(&mut table).map(|path| PathBuf::from(&*path)).chain(self.path.clone()).collect()
    }

    fn folder(&self) -> &Path {
        self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""))
    }

    /// The chain of `extends`, from its base down to this layer.
    pub fn with_ancestors(self) -> Result<Vec<Self>> {
        let mut chain = vec![self];
        while let Some(parent) = chain[chain.len() - 1].parent(&chain)? {
            chain.push(parent);
        }
        chain.reverse();
        Ok(chain)
    }

    /// Reads the file that this layer extends, if any. `chain` holds the layers read so far, to detect a cycle.
    fn parent(&self, chain: &[Self]) -> Result<Option<Self>> {
        let Some(extends) = self.table.get("extends") else { return Ok(None) };
        let read = || {
            let name =
                extends.as_str().ok_or_else(|| Error::new("this must be the path of one scenario file"))?;
            let path = self.folder().join(name);
            let real = |path: &Path| path.canonicalize().ok();
            if chain
                .iter()
                .filter_map(|layer| real(layer.path.as_deref()?))
                .any(|seen| Some(seen) == real(&path))
            {
                return Err(Error::new(format!("{} extends itself, in a cycle", path.display()))
                    .help("remove extends from the base file"));
            }
            limits::EXTENDS.check(chain.len() as u64 + 1)?;
            Self::from_file(&path)
        };
        read().map(Some).map_err(|error| self.point_at(error.under(&["extends"])))
    }

    /// How many names of this key the layer has, from the outermost on.
    pub fn depth_of(&self, key: &[String]) -> usize {
        let mut table = Some(&self.table);
        key.iter().map_while(|name| table?.get(name).map(|value| table = value.as_table())).count()
    }

    /// Points an error that names a key at the place in this layer where the key was written.
    pub fn point_at(&self, error: Error) -> Error {
        let Some(key) = error.unlocated_key() else { return error };
        match self.offset_of(key) {
            Some(offset) => error.in_text(&self.origin, &self.text, offset),
            None => error.at(&self.origin),
        }
    }

    /// The byte offset of the innermost name of `key` that the source has. The source is parsed again, which costs
    /// little on the way to an error and keeps positions out of the tables.
    fn offset_of(&self, key: &[String]) -> Option<usize> {
        let document = DeTable::parse(&self.text).ok()?;
        let mut table = Some(document.get_ref());
        let offsets = key.iter().map_while(|name| {
            let (written, value) = table?.iter().find(|(written, _)| written.get_ref() == name)?;
            table = value.get_ref().as_table();
            Some(written.span().start)
        });
        offsets.last()
    }
}

/// Splits a dotted key by TOML's own rules, so that `jobs."a.b".gpus` works.
pub(super) fn split_dotted_key(key: &str) -> Option<Vec<String>> {
    if key.contains('\n') {
        return None;
    }
    let mut value = Value::Table(format!("{key} = 0").parse().ok()?);
    let mut names = Vec::new();
    while let Value::Table(table) = value {
        let (name, inner) = table.into_iter().next()?;
        names.push(name);
        value = inner;
    }
    Some(names)
}
