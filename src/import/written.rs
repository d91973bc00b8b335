//! The settings of a site as its files write them, before they become a scenario. Two versions of a site are compared by
//! these, since a scenario has lost both the operator's words and all that it does not simulate.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use crate::study::check::Bearing;

/// What settings belong to, such as a partition or a ClusterQueue. Both names are empty for Slurm's cluster.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Owner {
    pub kind: String,
    pub name: String,
    pub is_of_kubernetes: bool,
}

#[derive(Clone)]
pub(super) struct Written {
    /// The setting's name, in the letter case of the file.
    pub name: String,
    pub value: String,
    pub file: Arc<Path>,
    /// The values that earlier files gave the setting, and that do not hold.
    pub overridden: Vec<String>,
}

/// The settings of one owner, by their names in lower case.
pub(super) type Settings = IndexMap<String, Written>;

#[derive(Default)]
pub(super) struct WrittenSettings {
    pub owners: IndexMap<Owner, Settings>,
    /// The files that have settings, included ones too.
    pub files: BTreeSet<Arc<Path>>,
    /// What an import works around and the real cluster would not, by the setting that is at fault.
    pub faults: IndexMap<String, Fault>,
    /// The files that have Kubernetes' jobs.
    pub job_files: BTreeSet<PathBuf>,
}

pub(super) struct Fault {
    pub effect: &'static str,
    /// The nodes or switches that it concerns, if any.
    pub subjects: BTreeSet<String>,
}

/// What a change of one setting means.
pub(super) struct Judgement {
    pub bearing: Bearing,
    /// The scenario's key that holds what the setting does, if one does.
    pub key: Vec<String>,
}

impl Owner {
    pub fn of_slurm(kind: &str, name: &str) -> Self {
        Self { kind: kind.to_owned(), name: name.to_owned(), is_of_kubernetes: false }
    }

    pub fn of_kubernetes(kind: &str, name: &str) -> Self {
        Self { is_of_kubernetes: true, ..Self::of_slurm(kind, name) }
    }
}

impl Judgement {
    pub fn simulated(key: &[&str]) -> Self {
        Self { bearing: Bearing::Simulated, key: key.iter().map(|&name| name.to_owned()).collect() }
    }

    pub fn harmless() -> Self {
        Self { bearing: Bearing::Harmless, key: Vec::new() }
    }

    pub fn not_simulated(effect: impl Into<String>) -> Self {
        Self { bearing: Bearing::NotSimulated(effect.into()), key: Vec::new() }
    }
}

impl WrittenSettings {
    /// Declares an owner, with some of its settings. A later value replaces an earlier one.
    pub fn add<'a>(
        &mut self,
        owner: Owner,
        pairs: impl IntoIterator<Item = (&'a str, &'a str)>,
        path: &Path,
    ) {
        let file = self.files.get(path).cloned().unwrap_or_else(|| path.into());
        self.files.insert(file.clone());
        let settings = self.owners.entry(owner).or_default();
        for (name, value) in pairs {
            let (name, value, file) = (name.to_owned(), value.to_owned(), file.clone());
            let key = name.to_ascii_lowercase();
            let overridden = settings.get(&key).map_or(Vec::new(), |earlier| {
                let own = (earlier.file != file).then_some(&earlier.value);
                earlier.overridden.iter().chain(own).cloned().collect()
            });
            settings.insert(key, Written { name, value, file, overridden });
        }
    }

    pub fn value(&self, owner: &Owner, name: &str) -> Option<&str> {
        Some(&self.owners.get(owner)?.get(&name.to_ascii_lowercase())?.value)
    }

    /// The owners of one kind, each with its name.
    pub fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = (&'a str, &'a Settings)> {
        self.owners.iter().filter(move |(owner, _)| owner.kind == kind).map(|(owner, it)| (&*owner.name, it))
    }
}
