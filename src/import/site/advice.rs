//! Words a remedy for an operator: as a patch of the site's files, as lines for `sacctmgr`, or as pieces of YAML.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Site;
use crate::base::error::Result;
use crate::base::warning::Warning;
use crate::base::warning::WarningCode;
use crate::import::Options;
use crate::import::draft::Draft;
use crate::import::kind::{Kind, Part};
use crate::import::kubernetes::KubernetesEdit;
use crate::import::slurm::SlurmEdit;
use crate::import::source::Source;
use crate::import::text_file::{TextFile, clean_text};
use crate::import::written::WrittenSettings;
use crate::scenario::{MergedScenario, Scenario};
use crate::study::remedies::{Adjustment, Advice};

/// Knows a scenario, and the site that it was imported from if that is at hand.
pub(crate) struct Adviser {
    scenario: MergedScenario,
    written: WrittenSettings,
    site: Option<(Site, Draft)>,
}

impl Adviser {
    pub fn of_scenario(scenario: &Scenario) -> Self {
        Self { scenario: scenario.merged(), written: WrittenSettings::default(), site: None }
    }

    /// Imports a site. Also returns its scenario, and the import's warnings.
    pub fn of_site(site: Site) -> Result<(Self, Scenario, Vec<Warning>)> {
        let imported = site.import(Options::default())?;
        let scenario = site.scenario_of(&imported)?;
        let kinds = BTreeMap::from_iter(site.sources.iter().map(|source| (&*source.file.path, source.kind)));
        // A file that is no source was included by slurm.conf.
        let files = imported
            .written
            .files
            .iter()
            .map(|path| (&**path, *kinds.get(&**path).unwrap_or(&Kind::Configuration)));
        let draft = Draft::read(&site.folder, files);
        let adviser =
            Self { scenario: scenario.merged(), written: imported.written, site: Some((site, draft)) };
        Ok((adviser, scenario, imported.warnings))
    }

    /// The files that have settings, included ones too.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.written.files.iter().map(|path| path.to_path_buf())
    }

    /// Returns `None` if some adjustment is of no operator's setting.
    pub fn advise(&self, adjustments: &[Adjustment]) -> Result<Option<Advice>> {
        let slurm = Vec::from_iter(adjustments.iter().filter_map(|it| SlurmEdit::new(it, &self.scenario)));
        let kubernetes = Vec::from_iter(
            adjustments.iter().filter_map(|it| KubernetesEdit::new(it, &self.scenario, &self.written)),
        );
        if adjustments.is_empty() || slurm.len() + kubernetes.len() < adjustments.len() {
            return Ok(None);
        }
        // A line for an inherited limit would pin it.
        let line = |edit: &SlurmEdit| {
            if edit.is_inherited(&self.scenario) { String::new() } else { edit.line(&self.written) + "\n" }
        };
        let unpatched = Advice {
            paste: slurm.iter().map(line).chain([KubernetesEdit::fragments(&kubernetes)]).collect(),
            ..Advice::default()
        };
        let Some((site, draft)) = &self.site else { return Ok(Some(unpatched)) };
        let (mut draft, mut lines) = (draft.clone(), String::new());
        let mut is_whole = SlurmEdit::apply_limits(&slurm, &mut draft, &self.written);
        for edit in &slurm {
            let is_reported = matches!(edit, SlurmEdit::Limit { .. }) || edit.apply_to_reports(&mut draft);
            if !edit.apply_to_configuration(&mut draft) {
                is_whole &= is_reported;
                lines += &line(edit);
            }
        }
        is_whole &= kubernetes.iter().all(|edit| edit.apply(&mut draft, &self.written));
        if !is_whole {
            let message = "some remedies have no patch, since a file is compressed, has columns of fixed width, or shares \
                the setting through an alias or a default; make those changes by hand";
            return Ok(Some(Advice {
                warning: Some(WarningCode::IncompleteOutput.with(message)),
                ..unpatched
            }));
        }
        // JSON is what kubectl printed, and no file that an operator keeps.
        if draft.changed().any(|(_, file)| file.kind == Kind::Objects) {
            lines += &KubernetesEdit::fragments(&kubernetes);
        }
        Ok(Some(Advice {
            paste: draft.diff(|kind| matches!(kind, Kind::Configuration | Kind::Documents)) + &lines,
            patch: Some(draft.diff(|_| true)),
            scenario: Some(site.import_patched(&draft)?),
            warning: None,
        }))
    }
}

impl Site {
    /// The scenario that the site's files give once they are patched.
    fn import_patched(&self, draft: &Draft) -> Result<Scenario> {
        let mut site = self.clone();
        for (path, file) in draft.changed() {
            // A file of JSON would be read again from the disk.
            let kind = if file.kind == Kind::Objects { Kind::Documents } else { file.kind };
            let text = clean_text(file.text.trim_start_matches('\u{feff}').as_bytes());
            let file = TextFile { path: path.clone(), text };
            let mut own = site.sources.iter_mut().filter(|source| source.file.path == *path).peekable();
            if own.peek().is_some() {
                own.for_each(|source| *source = Source { kind, file: file.clone(), ..*source });
            } else if kind == Kind::Documents {
                site.sources.push(Source { part: Part::Settings, kind, file });
            }
        }
        let patched = draft.changed().map(|(path, file)| (path.clone(), file.text.clone())).collect();
        site.scenario_of(&site.import(Options { patched, ..Options::default() })?)
    }
}
