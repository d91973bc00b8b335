//! Parses one line of `Key=Value` pairs, or one record of `scontrol`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::base::error::{Error, Result};
use crate::import::cluster::ImportedCluster;
use crate::import::text_file::TextFile;
use crate::import::written::Owner;

/// The two ways in which Slurm writes `Key=Value`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    /// Spaces may stand around the equals sign.
    Configuration,
    /// A value may be empty, so a space after the equals sign ends it.
    Scontrol,
}

#[derive(Clone)]
pub(super) struct Pair {
    /// The key keeps the case in which it was written, though Slurm ignores case.
    pub key: String,
    pub value: String,
}

/// The pairs of one line or record, with the place that errors should name.
#[derive(Clone, Default)]
pub(super) struct Entry {
    pub path: PathBuf,
    pub line: u64,
    pub pairs: Vec<Pair>,
    /// The first word that is not part of a pair, which is an error on some kinds of line.
    pub stray_word: Option<String>,
}

impl Entry {
    /// Splits a line into pairs. A value may be in double quotes.
    pub fn parse(text: &str, syntax: Syntax, file: &TextFile, line: u64) -> Self {
        let is_tight = syntax == Syntax::Scontrol;
        let mut entry = Self { path: file.path.clone(), line, ..Self::default() };
        let mut rest = text.trim();
        while !rest.is_empty() {
            let (key, after) =
                rest.split_at(rest.find(|c: char| c == '=' || c.is_whitespace()).unwrap_or(rest.len()));
            let Some(after) = (if is_tight { after } else { after.trim_start() }).strip_prefix('=') else {
                entry.stray_word.get_or_insert_with(|| key.to_owned());
                rest = after.trim_start();
                continue;
            };
            let is_pair = |text: &str| text.split_whitespace().next().is_some_and(|word| word.contains('='));
            let after = if is_tight || is_pair(after) { after } else { after.trim_start() };
            let quoted = after.strip_prefix('"').and_then(|inside| inside.split_once('"'));
            let (value, after) = quoted
                .unwrap_or_else(|| after.split_at(after.find(char::is_whitespace).unwrap_or(after.len())));
            entry.pairs.push(Pair { key: key.to_owned(), value: value.to_owned() });
            rest = after.trim_start();
        }
        entry
    }

    /// Returns the first key in lower case, which says what the line declares.
    pub fn kind(&self) -> String {
        self.pairs.first().map(|pair| pair.key.to_ascii_lowercase()).unwrap_or_default()
    }

    /// Returns the first value, which names what the line declares.
    pub fn name(&self) -> &str {
        self.pairs.first().map_or("", |pair| &pair.value)
    }

    /// Returns the value of the first of `keys` that has one.
    pub fn get(&self, keys: &[&str]) -> Option<&str> {
        let pairs = keys.iter().filter_map(|key| self.pair(key));
        pairs.map(|pair| pair.value.as_str()).find(|value| !is_empty(value))
    }

    /// Returns the pair with this key, even if its value is empty. Of several, Slurm takes the last.
    pub fn pair(&self, key: &str) -> Option<&Pair> {
        self.pairs.iter().rfind(|pair| pair.key.eq_ignore_ascii_case(key))
    }

    /// Parses the value that `get` returns. An error names the line and the first of `keys`.
    pub fn read<T>(&self, keys: &[&str], parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.get(keys).map(parse).transpose().map_err(|error| self.locate(error.under(&keys[..1])))
    }

    /// Expands the hostlist under `key`. A missing key gives an empty list.
    pub fn hosts(&self, key: &str, cluster: &mut ImportedCluster) -> Result<Vec<String>> {
        self.read(&[key], |list| cluster.expand_hostlist(list)).map(Option::unwrap_or_default)
    }

    /// Adds each pair of `defaults` whose key the entry lacks.
    pub fn with_defaults(mut self, defaults: &Self) -> Self {
        let inherited =
            Vec::from_iter(defaults.pairs.iter().filter(|pair| self.pair(&pair.key).is_none()).cloned());
        self.pairs.extend(inherited);
        self
    }

    /// Lists the entry's pairs as written settings, if those are wanted. The first pair names their owner, unless that is
    /// the cluster, whose `kind` is empty.
    pub fn list_under(&self, kind: &str, owner: &str, cluster: &mut ImportedCluster) {
        if let Some(written) = &mut cluster.written {
            let pairs = self.pairs.iter().skip(usize::from(!kind.is_empty()));
            written.add(Owner::of_slurm(kind, owner), pairs.map(|it| (&*it.key, &*it.value)), &self.path);
        }
    }

    /// A copy with these pairs after the first.
    pub fn with_pairs(&self, pairs: impl IntoIterator<Item = Pair>) -> Self {
        Self { pairs: self.pairs.iter().take(1).cloned().chain(pairs).collect(), ..self.clone() }
    }

    /// Gives an error the entry's file and line.
    pub fn locate(&self, error: Error) -> Error {
        error.at_line(&self.path, self.line)
    }
}

/// Whether a value is one of the ways in which Slurm's commands print that there is no value.
pub(super) fn is_empty(value: &str) -> bool {
    ["", "(null)", "n/a"].iter().any(|nothing| value.eq_ignore_ascii_case(nothing))
}

/// Turns a list of Slurm features into node labels, so that the feature `ib` becomes `ib=true`.
pub(super) fn labels(features: Option<&str>) -> BTreeMap<String, String> {
    let features =
        features.unwrap_or_default().split(',').map(str::trim).filter(|feature| !feature.is_empty());
    features.map(|feature| (feature.to_owned(), "true".to_owned())).collect()
}
