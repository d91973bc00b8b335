//! Makes two scenarios of two versions of a site, such that one history is submitted to each.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use toml::{Table, Value};

use super::differences::Differences;
use super::{Site, unread};
use crate::base::error::Result;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{listed, quoted};
use crate::base::{hostlist, wildcard};
use crate::import::cluster::Refusals;
use crate::import::kind::Kind;
use crate::import::source::Source;
use crate::import::written::{Owner, WrittenSettings};
use crate::import::{ImportedScenario, Options, slurm};
use crate::scenario::Scenario;
use crate::study::check::{Bearing, SettingChange};
use crate::study::{BatchRunner, Subject};
use crate::workload::Workload;

/// These entries of `[not_simulated]` come and go with changes that are judged by their written settings, or by the jobs
/// that they turn away.
const JUDGED_ALREADY: [&str; 11] = [
    "Partition *",
    "QOS *",
    "Association *",
    "PreemptMode *",
    "Undeclared partitions",
    "Undescribed QOS",
    "Queues that no file gives",
    "PriorityClasses that no file gives",
    "KubeSchedulerConfiguration",
    "Kueue's Configuration",
    "Kueue's version",
];

/// Two versions of a site.
pub(crate) struct SiteChange {
    pub base: Subject,
    pub head: Subject,
    pub settings: Vec<SettingChange>,
    pub warnings: Vec<Warning>,
}

/// One version of the site, imported.
struct Version {
    site: Site,
    imported: ImportedScenario,
    scenario: Scenario,
}

impl Version {
    fn new(site: Site) -> Result<Self> {
        let imported = site.import(Options { resubmits: true, ..Options::default() })?;
        Ok(Self { scenario: site.scenario_of(&imported)?, site, imported })
    }

    /// Why this version would turn away jobs of the history.
    fn refusals(&self, batch: &BatchRunner) -> Result<Refusals> {
        let ImportedScenario { written, refusals, trace, .. } = &self.imported;
        let Some(history) = trace.as_ref().map(|trace| &trace.workload) else { return Ok(refusals.clone()) };
        let mut refusals = slurm::refusals(written, history);
        // A replay drops the constraints that its nodes cannot meet, where Slurm refuses the job.
        let replayed = &batch.simulation(&self.scenario)?.setup.workload;
        let wishes = |workload: &Workload, job| {
            [&workload.base_request(job).needs, &workload.base_request(job).on].map(Option::is_some)
        };
        let kept = BTreeMap::from_iter(
            replayed.jobs.iter().map(|job| (replayed.id_and_copy(job).0, wishes(replayed, job))),
        );
        for job in &history.jobs {
            let mut refuse =
                |reason: String| refusals.entry(reason).or_default().push(history.id(job).to_owned());
            let (request, tenant) = (history.base_request(job), history.tenant(job.tenant));
            if kept.get(history.id(job)).is_some_and(|kept| *kept != wishes(history, job)) {
                let wish = request.needs.as_deref().or(request.on.as_deref()).unwrap_or_default();
                refuse(format!("too few nodes meet the constraint {}", quoted(wish)));
            }
            if !written.owners.contains_key(&Owner::of_kubernetes("ClusterQueue", tenant)) {
                refuse(format!("there is no ClusterQueue {}", quoted(tenant)));
            }
        }
        Ok(refusals)
    }

    /// The scenario, with the states that this version has and `other` has not. An import leaves today's states out of
    /// a history, but to close a partition, stop a queue or drain a node is a change like any other.
    fn with_own_states(&self, other: &WrittenSettings) -> Scenario {
        let (mut merged, mut out_of_service) = (self.scenario.merged(), Vec::new());
        let mut has_states = false;
        for (owner, settings) in &self.imported.written.owners {
            for (field, key) in
                [("state", "State"), ("spec.stoppolicy", "stopPolicy"), ("spec.unschedulable", "")]
            {
                let Some(state) = settings.get(field).map(|it| &*it.value) else { continue };
                let table = match &*owner.kind {
                    _ if other.value(owner, field) == Some(state) => continue,
                    "Partition" => ["slurm", "partitions"],
                    "ClusterQueue" => ["kueue", "queues"],
                    "Node" if owner.is_of_kubernetes || slurm::is_out_of_service(state) => {
                        out_of_service.push(&owner.name);
                        continue;
                    }
                    _ => continue,
                };
                let is_open = ["up", "none"].contains(&&*state.to_lowercase());
                // A partition with no nodes is not in the scenario.
                if !is_open && (owner.is_of_kubernetes || merged.get(&["partition", &owner.name]).is_some()) {
                    merged.replace(&[table[0], table[1], &owner.name, key], Some(state.into()));
                    has_states = true;
                }
            }
        }
        if !out_of_service.is_empty() {
            let keys = [("kind", "outage".to_owned()), ("target", hostlist::from_names(&out_of_service))];
            let event = Table::from_iter(keys.map(|(key, value)| (key.to_owned(), Value::from(value))));
            merged.replace(&["events", "out-of-service"], Some(event.into()));
        }
        if has_states || !out_of_service.is_empty() {
            self.scenario.with_keys(merged)
        } else {
            self.scenario.clone()
        }
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.site.files().into_iter().chain(self.imported.written.files.iter().map(|path| path.to_path_buf()))
    }
}

fn is_report(source: &Source) -> bool {
    matches!(source.kind, Kind::ShownConfiguration | Kind::Scontrol | Kind::Sinfo)
}

impl Site {
    fn reports(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().filter(|source| is_report(source)).map(|source| source.file.text.as_str())
    }

    fn without_reports(&self) -> Self {
        Self {
            sources: self.sources.iter().filter(|source| !is_report(source)).cloned().collect(),
            ..self.clone()
        }
    }
}

/// In an import, what the running cluster reports wins over slurm.conf, and would hide an edit of that. So beside
/// slurm.conf the reports are read only if they are all that has changed.
pub(crate) fn compare_sites(batch: &BatchRunner, base: &Site, head: &Site) -> Result<SiteChange> {
    let has_conf = |site: &Site| {
        site.sources
            .iter()
            .any(|source| source.kind == Kind::Configuration && slurm::is_slurm_conf(&source.file))
    };
    let with_reports = [base, head].into_iter().filter(|site| site.reports().next().is_some()).count();
    if with_reports > 0 && has_conf(base) && has_conf(head) {
        let mut change = compare(batch, [base, head].map(Site::without_reports), [base, head])?;
        let is_judged = change.settings.iter().any(|setting| setting.bearing != Bearing::Harmless);
        if is_judged || with_reports == 1 || base.reports().eq(head.reports()) {
            let message =
                "the output of scontrol and sinfo is not read, since it would hide the edits of slurm.conf";
            change.warnings.push(WarningCode::SkippedInput.with(message));
            return Ok(change);
        }
    }
    compare(batch, [base, head].map(Site::clone), [base, head])
}

/// Imports both versions with one history: that of the base, so that no edit can thin it out, or if the base has none,
/// that of the head.
fn with_one_history(base: Site, head: Site) -> Result<[Version; 2]> {
    if head.has_other_history {
        return Ok([Version::new(base)?, Version::new(head)?]);
    }
    match Version::new(base.clone()) {
        Ok(version) => Ok([version, Version::new(head.with_history(&base.sources))?]),
        Err(_) => {
            let version = Version::new(head.clone())?;
            Ok([Version::new(base.with_history(&head.sources))?, version])
        }
    }
}

/// `whole` has the sites with all their files.
fn compare(batch: &BatchRunner, [base, head]: [Site; 2], whole: [&Site; 2]) -> Result<SiteChange> {
    let [base, head] = with_one_history(base, head)?;
    let written = [&base, &head].map(|version| &version.imported.written);
    let scenarios = [base.with_own_states(written[1]), head.with_own_states(written[0])];
    let no_trace = Workload::new();
    let history = head.imported.trace.as_ref().map_or(&no_trace, |trace| &trace.workload);
    let mut settings = Differences::list(written, history, head.imported.trace.is_none());
    add_unlisted(&mut settings, batch, [&base, &head])?;
    let read =
        Vec::from_iter(base.files().chain(head.files()).chain(whole.into_iter().flat_map(Site::files)));
    settings.extend(unread::changes(batch, whole.map(|site| &*site.folder), &read)?);

    // The base ran the history, so what both versions seem to lack is only missing from the files.
    let before = base.refusals(batch)?;
    let mut refusals = BTreeMap::new();
    for (reason, ids) in head.refusals(batch)? {
        let known = BTreeSet::from_iter(before.get(&reason).into_iter().flatten());
        let reason = Arc::<str>::from(reason);
        refusals.extend(ids.into_iter().filter(|id| !known.contains(id)).map(|id| (id, reason.clone())));
    }
    let mut warnings = head.imported.warnings.clone();
    warnings.extend(other_history_warning(batch, whole, &head));
    let [base, mut head] = scenarios;
    // The history ran on the base's GPUs, whatever the head puts in their place.
    if let Some(models) = base.merged().get(&["measured_on"]) {
        head = head.set_value("the base".to_owned(), &["measured_on"], models.clone());
    }
    Ok(SiteChange { base: base.into(), head: Subject { scenario: head, refusals }, settings, warnings })
}

/// Adds the differences of the two scenarios that no written setting accounts for: those of the sites' additions, of
/// files such as topology.yaml, and of what is not simulated.
fn add_unlisted(
    settings: &mut Vec<SettingChange>,
    batch: &BatchRunner,
    versions: [&Version; 2],
) -> Result<()> {
    let [before, after] = versions.map(|version| batch.by_content(&version.scenario));
    let mut additions = Vec::new();
    for version in versions {
        additions.extend(version.site.additions().map(Scenario::load).transpose()?.map(|it| it.merged()));
    }
    let is_unlisted = |change: &SettingChange| match &change.bearing {
        // An entry that only names other owners goes with a change of those owners.
        Bearing::NotSimulated(effect) => {
            let is_listed = |other: &SettingChange| matches!(&other.bearing, Bearing::NotSimulated(own) if effect.starts_with(own));
            // No job of the history can have asked for a resource that is new.
            let is_new_resource = change.before.is_none() && change.setting.starts_with("Gres ");
            change.before.is_some() != change.after.is_some()
                && !is_new_resource
                && !JUDGED_ALREADY.iter().any(|pattern| wildcard::matches(pattern, &change.setting))
                && !settings.iter().any(is_listed)
        }
        _ if additions.iter().any(|added| added.get(&change.key).is_some()) => true,
        _ => !settings.iter().any(|other| other.bearing != Bearing::Harmless),
    };
    let unlisted = Vec::from_iter(SettingChange::between(&before, &after).into_iter().filter(is_unlisted));
    settings.extend(unlisted);
    if before.get(&["reservations"]) == after.get(&["reservations"]) {
        let is_reservation = |it: &&mut SettingChange| {
            it.bearing == Bearing::Simulated && it.setting.starts_with("Reservation ")
        };
        for setting in settings.iter_mut().filter(is_reservation) {
            setting.bearing =
                Bearing::NotSimulated("The change lies outside the time of the history.".to_owned());
        }
    }
    Ok(())
}

/// Warns if the head has a history of its own, which is another than the base's.
fn other_history_warning(
    batch: &BatchRunner,
    [base, head]: [&Site; 2],
    imported: &Version,
) -> Option<Warning> {
    let job_files = &imported.imported.written.job_files;
    let histories = |site: &Site| {
        let files =
            site.sources.iter().filter(|it| it.kind == Kind::Trace || job_files.contains(&it.file.path));
        BTreeMap::from_iter(
            files.map(|it| (batch.content_hash(&it.file.path.to_string_lossy()), it.file.name())),
        )
    };
    let (own, used) = (histories(head), histories(base));
    (!own.is_empty() && !used.is_empty() && own.keys().ne(used.keys())).then(|| {
        WarningCode::SkippedInput.with(format!(
            "the two folders have different histories, and both run that of the base: {}",
            listed(used.values())
        ))
    })
}
