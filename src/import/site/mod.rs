//! A *site* is a folder of an operator's files, with a history. `check` compares two versions of one, and `remedies`
//! patches one.

mod advice;
mod comparison;
mod differences;
mod unread;

use std::path::{Path, PathBuf};

pub(crate) use advice::Adviser;
pub(crate) use comparison::compare_sites;

use super::kind::{Kind, Part};
use super::slurm::ReportKind;
use super::source::Source;
use super::{ImportedScenario, Options, folder, merge};
use crate::base::error::{Error, Result};
use crate::base::warning::{Warning, WarningCode};
use crate::scenario::Scenario;

/// A site's folder may have this scenario file, for `[checks]` and all else that no operator's file says.
pub(crate) const ADDITIONS: &str = "rackwise.toml";

#[derive(Clone)]
pub(crate) struct Site {
    folder: PathBuf,
    sources: Vec<Source>,
    timezone: Option<String>,
    /// Whether the history is that of `--trace`, or of another site.
    has_other_history: bool,
    warnings: Vec<Warning>,
}

fn is_history(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::Trace | Kind::SnapshotDate | Kind::Report(ReportKind::Events | ReportKind::Reservations)
    )
}

fn has_objects(kind: Kind) -> bool {
    matches!(kind, Kind::Documents | Kind::Objects)
}

impl Site {
    /// Opens a folder. `history` is a file or a folder whose jobs replace the site's own.
    pub fn open(folder: &Path, history: Option<&Path>, timezone: Option<&str>) -> Result<Self> {
        let mut warnings = Vec::new();
        let sources = folder::open_without(folder, ADDITIONS, &mut warnings)?;
        let timezone = timezone.map(str::to_owned);
        let site = Self { folder: folder.to_owned(), sources, timezone, has_other_history: false, warnings };
        Ok(match history {
            None => site,
            Some(path) if path.is_dir() => site.with_history(&folder::open(path, &mut Vec::new())?),
            Some(path) => site.with_history(&[Source::open(path)?]),
        })
    }

    /// The site's settings, with the jobs and the past events of other files.
    fn with_history(&self, other: &[Source]) -> Self {
        let own = self.sources.iter().filter(|source| !is_history(source.kind) && source.part != Part::Jobs);
        let other = other.iter().filter(|source| is_history(source.kind) || has_objects(source.kind));
        let sources = (own.map(|source| Source { part: Part::Settings, ..source.clone() }))
            .chain(other.map(|source| Source { part: Part::Jobs, ..source.clone() }));
        Self { sources: sources.collect(), has_other_history: true, ..self.clone() }
    }

    /// The files that are read.
    pub fn files(&self) -> Vec<PathBuf> {
        self.sources.iter().map(|source| source.file.path.clone()).chain(self.additions()).collect()
    }

    fn additions(&self) -> Option<PathBuf> {
        Some(self.folder.join(ADDITIONS)).filter(|path| path.is_file())
    }

    /// Imports the settings and the history, as `import --history` does.
    fn import(&self, options: Options) -> Result<ImportedScenario> {
        let history = self.sources.iter().all(|source| source.kind != Kind::Trace);
        let options = Options { history, timezone: self.timezone.clone(), lists_settings: true, ..options };
        let in_folder = |error: Error| error.at(self.folder.display().to_string());
        let mut imported = merge(self.sources.clone(), &options).map_err(in_folder)?;
        if imported.workload.is_empty() {
            let help = "put the output of sacct there, or finished Workloads, Jobs or Pods; or give them with --trace";
            return Err(in_folder(Error::new("this folder has no history of jobs").help(help)));
        }
        // A run repeats what is not simulated.
        imported.warnings.retain(|warning| warning.code != WarningCode::NotSimulated);
        imported.warnings.splice(0..0, self.warnings.iter().cloned());
        Ok(imported)
    }

    /// The scenario of an import of this site, with the site's additions.
    fn scenario_of(&self, imported: &ImportedScenario) -> Result<Scenario> {
        let origin = format!("the import of {}", self.folder.display());
        let scenario =
            Scenario::from_named_toml(&origin, &format!("{}{}", imported.cluster, imported.workload))?;
        self.additions().iter().try_fold(scenario, |scenario, path| scenario.extended_by(path))
    }

    /// Like `scenario`, but takes the cluster as it is now if the site has no history.
    pub fn past_or_present(&self) -> Result<(Scenario, Vec<Warning>)> {
        self.scenario().or_else(|_| {
            let imported = merge(
                self.sources.clone(),
                &Options { timezone: self.timezone.clone(), ..Options::default() },
            )?;
            let own = imported.warnings.iter().filter(|warning| warning.code != WarningCode::NotSimulated);
            Ok((self.scenario_of(&imported)?, self.warnings.iter().chain(own).cloned().collect()))
        })
    }

    /// The site's only file, if that is a trace.
    pub fn lone_trace(&self) -> Option<&Path> {
        match &self.sources[..] {
            [Source { kind: Kind::Trace, file, .. }] if self.additions().is_none() => Some(&file.path),
            _ => None,
        }
    }

    /// Imports the site, and returns its scenario with the import's warnings.
    pub fn scenario(&self) -> Result<(Scenario, Vec<Warning>)> {
        let imported = self.import(Options::default())?;
        Ok((self.scenario_of(&imported)?, imported.warnings))
    }
}
