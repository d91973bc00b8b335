//! What a user can begin from: a scenario under the served folder, that folder as an operator's files, a drop, or an example.

use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::base::error::{Error, Result};
use crate::base::warning::Warning;
use crate::base::wording::listed;
use crate::import::{ADDITIONS, Site};
use crate::scenario::{Example, Scenario};
use crate::study::scenario_around;

/// Scenarios are looked for down to this depth, among at most so many entries.
const MAX_DEPTH: usize = 3;
const MAX_ENTRIES: usize = 10_000;
/// The TOML files of other programs, which lie in many a folder.
const OTHER_TOML: [&str; 5] = ["Cargo.toml", "pyproject.toml", "rustfmt.toml", "ruff.toml", ADDITIONS];

#[derive(Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Start {
    /// A path under the served folder.
    File(PathBuf),
    Folder,
    Drop(u32),
    Example(String),
}

/// A start, as the page's menu lists it.
pub(super) struct Listed {
    pub start: Start,
    pub heading: &'static str,
    pub label: String,
}

/// The scenario of a start.
pub(super) struct Loaded {
    pub scenario: Scenario,
    /// The user's own file, if the scenario is one.
    pub path: Option<PathBuf>,
    /// The question of an example.
    pub question: Option<&'static str>,
    pub warnings: Vec<Warning>,
}

pub(super) struct Starts {
    served: Option<Served>,
    drops: PathBuf,
    timezone: Option<String>,
}

struct Served {
    /// As the command line has it, so that commands which the page prints work where the server was started.
    folder: PathBuf,
    canonical: PathBuf,
    /// The name of the scenario that the command line gives, if it gives one.
    first: Option<PathBuf>,
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml"))
}

fn is_scenario(path: &Path) -> bool {
    is_toml(path) && !OTHER_TOML.iter().any(|other| path.ends_with(other))
}

/// The files under a folder, by their paths from there. Hidden ones are left out, and links to folders are not followed.
fn files_under(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).min_depth(1).max_depth(depth).into_iter();
    let entries = entries.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let files = entries.take(MAX_ENTRIES).flatten().filter(|entry| entry.path().is_file());
    let paths =
        files.filter_map(|entry| Some(PathBuf::from(entry.path().strip_prefix(folder).ok()?.to_str()?)));
    paths.sorted_by_key(|path| (path.components().count(), path.clone())).collect()
}

impl Starts {
    pub fn new(path: Option<PathBuf>, drops: PathBuf, timezone: Option<String>) -> Result<Self> {
        let served = path.map(|path| {
            let first = path.file_name().filter(|_| !path.is_dir()).map(PathBuf::from);
            let folder = if first.is_some() { path.with_file_name("") } else { path.clone() };
            if first.is_some() {
                Scenario::load(&path).map_err(|error| match is_toml(&path) || !path.exists() {
                    true => error,
                    false => Error::new(format!("{} is no scenario", path.display()))
                        .help("give its folder, or drop it on the page"),
                })?;
            }
            let canonical = Path::new(".")
                .join(&folder)
                .canonicalize()
                .map_err(|cause| Error::file("read", &folder, cause))?;
            Ok(Served { folder, canonical, first })
        });
        Ok(Self { served: served.transpose()?, drops, timezone })
    }

    pub fn readable_folders(&self) -> Arc<[PathBuf]> {
        self.served.iter().map(|served| served.canonical.clone()).chain([self.drops.clone()]).collect()
    }

    /// What stands before the name of each of a start's files, if they were dropped.
    pub fn prefix_of_dropped_files(&self, start: &Start) -> Option<String> {
        let Start::Drop(number) = start else { return None };
        Some(format!("{}{MAIN_SEPARATOR}", self.drops.join(number.to_string()).display()))
    }

    /// All starts but drops. The page opens the first.
    pub fn list(&self) -> Vec<Listed> {
        let mut all = Vec::new();
        if let Some(Served { canonical, first, .. }) = &self.served {
            let (heading, beside) = ("Your files", files_under(canonical, 1));
            let below = files_under(canonical, MAX_DEPTH);
            let scenarios =
                first.iter().chain(beside.iter().chain(&below).filter(|path| is_scenario(path))).unique();
            all.extend(scenarios.map(|path| Listed {
                start: Start::File(path.clone()),
                heading,
                label: path.display().to_string(),
            }));
            if !beside.iter().all(|path| is_toml(path)) {
                let has_scenario = first.is_some() || beside.iter().any(|path| is_scenario(path));
                let label = "Slurm's or Kubernetes' files in the folder".to_owned();
                all.insert(
                    if has_scenario { all.len() } else { 0 },
                    Listed { start: Start::Folder, heading, label },
                );
            }
        }
        let examples = Example::served().iter().map(|Example { name, .. }| name.to_string());
        all.extend(examples.map(|name| Listed {
            start: Start::Example(name.clone()),
            heading: "Examples",
            label: name,
        }));
        all
    }

    pub fn load(&self, start: &Start) -> Result<Loaded> {
        let plain = |scenario| Loaded { scenario, path: None, question: None, warnings: Vec::new() };
        let served = || {
            self.served
                .as_ref()
                .ok_or_else(|| Error::new("no folder is served").help("give `rackwise serve` one"))
        };
        match start {
            Start::File(path) => {
                let path = served()?.folder.join(path);
                Ok(Loaded { path: Some(path.clone()), ..plain(Scenario::load(&path)?) })
            }
            Start::Folder => self.import(&Path::new(".").join(&served()?.folder)),
            Start::Drop(number) => {
                let folder = self.drops.join(number.to_string());
                if !folder.is_dir() {
                    return Err(Error::new("the server does not have these files").help("drop them again"));
                }
                dropped_scenario(&folder)?
                    .map_or_else(|| self.import(&folder), |scenario| Ok(plain(scenario)))
            }
            Start::Example(name) => {
                let example = Example::named(name)?;
                Ok(Loaded { question: Some(example.question()), ..plain(example.scenario()?) })
            }
        }
    }

    fn import(&self, folder: &Path) -> Result<Loaded> {
        // The closing separator makes a message that names a drop's folder lose that name, as one that names its files does.
        let site = Site::open(&folder.join(""), None, self.timezone.as_deref())?;
        let (scenario, warnings) =
            site.lone_trace().map_or_else(|| site.past_or_present(), scenario_around)?;
        Ok(Loaded { scenario, path: None, question: None, warnings })
    }
}

/// Returns the scenario of a drop that extends all its others, or `None` if the drop has no scenario.
fn dropped_scenario(folder: &Path) -> Result<Option<Scenario>> {
    let mut names = files_under(folder, 1);
    let is_alone = names.len() == 1;
    names.retain(|name| is_scenario(name) || is_alone && is_toml(name));
    for name in &names {
        let scenario = Scenario::load(folder.join(name))?;
        let files = scenario.files();
        if names.iter().all(|other| files.contains(&folder.join(other))) {
            return Ok(Some(scenario));
        }
    }
    match names.is_empty() {
        true => Ok(None),
        false => Err(Error::new(format!(
            "{} are separate scenarios",
            listed(names.iter().map(|name| name.to_string_lossy()))
        ))
        .help("drop one, with the files that it names")),
    }
}
