//! Compares the head with its base: their settings, their jobs one by one, and each guarded metric.

use serde::Serialize;

use super::baseline::{Baseline, Divergence, Measured};
use super::blame::Blame;
use super::decision::{Change, Pairs};
use super::guards::{Guard, Guards};
use super::lost_jobs::LostJobs;
use super::settings::{Bearing, SettingChange};
use crate::base::error::Result;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, listed, quoted};
use crate::measure::Checks;
use crate::study::batch::BatchRunner;
use crate::study::replicates::{self, FEWEST};
use crate::study::sample::{Outcome, Sample};
use crate::study::{Recording, Subject};

/// What the head is compared with.
pub(crate) enum Base {
    Stored(Box<Baseline>),
    Scenario { subject: Subject, settings: Vec<SettingChange> },
}

impl Base {
    pub(super) fn stored(&self) -> Option<&Baseline> {
        match self {
            Self::Stored(baseline) => Some(baseline),
            Self::Scenario { .. } => None,
        }
    }

    pub(super) fn subject(&self) -> Option<&Subject> {
        match self {
            Self::Stored(_) => None,
            Self::Scenario { subject, .. } => Some(subject),
        }
    }
}

/// How the head differs from its base.
#[derive(Serialize)]
pub(crate) struct Drift {
    /// Whether the base is a baseline file.
    #[serde(skip)]
    pub is_stored: bool,
    pub settings: Vec<SettingChange>,
    /// The top-level keys that make the scenario another than a stored baseline's.
    pub mismatches: Vec<String>,
    /// Whether every job was treated exactly as in the base, on each seed.
    pub identical: bool,
    /// How many jobs the head has on its first seed.
    pub jobs: u64,
    /// How many replicates of each side the guards were judged on. With none, they were judged on the seeds.
    pub runs: usize,
    pub changes: Vec<Change>,
    /// `None` for a baseline that is too old to say which jobs ran.
    pub lost: Option<LostJobs>,
    pub first_difference: Option<Divergence>,
}

impl Drift {
    pub(super) fn passes(&self) -> bool {
        self.mismatches.is_empty()
            && self.changes.iter().all(|change| change.met)
            && self.lost.as_ref().is_none_or(|lost| lost.met)
            && !self.settings.iter().any(SettingChange::cannot_be_judged)
    }
}

/// The head, as it has been measured on its seeds.
pub(super) struct Comparison<'a> {
    pub batch: &'a BatchRunner,
    pub checks: &'a Checks,
    pub head: &'a Subject,
    pub new: &'a Baseline,
    pub first_run: &'a Recording,
    /// At most how many replicates the user wants.
    pub runs: Option<usize>,
}

/// A base of either kind, ready to be compared.
struct Reference {
    old: Box<Baseline>,
    /// The run of the base's first seed, unless the base is a stored baseline.
    first_run: Option<Recording>,
    /// The base's scenario. That of a stored baseline serves only to undo single settings.
    subject: Option<Subject>,
    settings: Vec<SettingChange>,
    mismatches: Vec<String>,
}

impl Reference {
    /// The base's scenario, if its replicates are yet to be run.
    fn live(&self) -> Option<&Subject> {
        self.first_run.as_ref().and(self.subject.as_ref())
    }
}

/// Whether the mean time in the queue has more than doubled, and risen by over ten minutes. Chaos does not do that to a
/// history of thousands of jobs.
fn is_far_worse(before: &Sample, after: &Sample) -> bool {
    let [before, after] = [before, after].map(|sample| sample.mean("queue_time.mean"));
    before.zip(after).is_some_and(|(before, after)| after > before + before.max(600.0))
}

/// Whether a run did all that an `earlier` one did, which may have had fewer metrics.
fn repeats(earlier: &Outcome, later: &Outcome) -> bool {
    earlier.digest == later.digest
        && earlier.metrics.iter().all(|(path, it)| later.metrics.get(path) == Some(it))
}

impl Comparison<'_> {
    /// `measured` has the runs of a base that is a scenario.
    pub fn against(
        &self,
        base: Base,
        measured: Option<Measured>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Drift> {
        let mut reference = match base {
            Base::Stored(old) => self.stored_reference(old),
            Base::Scenario { subject, settings } => {
                let Measured { baseline, first_run } =
                    measured.expect("a base that is a scenario has been run");
                let (old, first_run) = (Box::new(baseline), Some(first_run));
                Reference { old, first_run, subject: Some(subject), settings, mismatches: Vec::new() }
            }
        };
        for setting in reference.settings.iter_mut().filter(|it| it.cannot_be_judged()) {
            setting.waived = self.checks.waivers.iter().any(|waiver| setting.is_named_by(waiver));
        }
        let old = &reference.old;
        let [before, after] = [&**old, self.new].map(|baseline| baseline.sample(self.resampled_blocks()));
        let guards = Guards::new(self.checks, &before, &after, self.first_run.setup.scope.warmup.seconds());
        let mut lost = old.never_run.as_ref().map(|ids| LostJobs::new(ids, self.first_run, &guards.excused));
        let has_failed = !reference.mismatches.is_empty() || lost.as_ref().is_some_and(|lost| !lost.met);
        let most = self.most_replicates(&reference, has_failed || is_far_worse(&before, &after))?;
        let most = if has_failed { most.min(FEWEST) } else { most };
        let [base_runs, head_runs] = self.replicate(&reference, &guards.all, most)?;

        let judge = |guard: &Guard| {
            let (before, after) = if base_runs.mean(&guard.metric).is_some() && !head_runs.outcomes.is_empty()
            {
                (&base_runs, &head_runs)
            } else {
                (&before, &after)
            };
            Pairs { before, after, guards: guards.all.len() }.judge(guard)
        };
        let mut changes = Vec::from_iter(guards.all.iter().map(judge));
        let runs = head_runs.outcomes.len();
        let blame = Blame {
            batch: self.batch,
            base: reference.subject.as_ref(),
            head: self.head,
            settings: &reference.settings,
            first_seed: self.first_run.setup.seed,
            runs: if runs > 0 { &head_runs } else { &after },
            has_replicates: runs > 0,
        };
        blame.assign(&mut changes, lost.as_mut().zip(old.never_run.as_ref()));
        let mut drift = Drift {
            is_stored: reference.first_run.is_none(),
            identical: old.agrees(self.new, |old, new| old.digest == new.digest),
            first_difference: old.divergence(self.new),
            settings: reference.settings,
            mismatches: reference.mismatches,
            jobs: self.first_run.summary.jobs.submitted,
            runs,
            changes,
            lost,
        };
        warnings.extend(guards.warnings.iter().cloned());
        warnings.extend(before.warnings().any(|it| it.code == WarningCode::PoorReplay).then(|| {
            WarningCode::PoorReplay.with(
                "the base's waits fit the recorded ones poorly, overall or for some size of job, so the real harm may be \
                 larger or smaller; `rackwise run` of its import shows where",
            )
        }));
        if drift.settings.iter().any(SettingChange::cannot_be_judged) {
            let idle = self
                .checks
                .waivers
                .iter()
                .filter(|waiver| !drift.settings.iter().any(|it| it.is_named_by(waiver)));
            warnings.extend(idle.map(|waiver| {
                WarningCode::NoEffect.with(format!("the waiver {} names no changed setting", quoted(waiver)))
            }));
        }
        if drift.passes() {
            if drift.is_stored && drift.identical {
                drift.settings.retain(|setting| setting.bearing != Bearing::Simulated);
            }
            warnings.extend(doubts(&drift, guards.unwatched.iter().map(judge)));
        } else {
            warnings.extend(reference.old.version_warning(self.new));
        }
        Ok(drift)
    }

    fn resampled_blocks(&self) -> Option<u64> {
        self.first_run.setup.workload.resampled_blocks
    }

    /// Keys that differ from a baseline's are no difference if they change no result, as a default that is newly
    /// written out does not.
    fn stored_reference(&self, old: Box<Baseline>) -> Reference {
        let mut mismatches = old.mismatches(self.new);
        let stored = old.settings.as_ref().zip(self.new.settings.as_ref());
        let mut settings = stored.map(|(old, new)| SettingChange::between(old, new)).unwrap_or_default();
        if stored.is_some() {
            // The settings name what is not simulated, and a waiver lets it pass.
            mismatches.retain(|key| key != "not_simulated");
        }
        let undone = |tables: &dyn Fn(&String) -> bool| {
            let keys = settings.iter().map(|it| &it.key).filter(|key| tables(&key[0]));
            stored.map(|(old, _)| self.head.with_keys_of(old, keys))
        };
        let subject = undone(&|_| true);
        if old.agrees(self.new, repeats) {
            settings.retain(|setting| !mismatches.contains(&setting.key[0]));
            mismatches.retain(|key| key == "not_simulated");
        } else if !mismatches.is_empty()
            && let Some(undone) = undone(&|table| mismatches.contains(table))
            && let Some(Ok(Measured { baseline: again, .. })) =
                Baseline::measure(self.batch, &[&undone], &self.new.seeds()).pop()
            && old.mismatches(&again).iter().all(|key| key == "not_simulated")
            && again.agrees(self.new, repeats)
        {
            settings.retain(|setting| !mismatches.contains(&setting.key[0]));
            mismatches.clear();
        }
        Reference { old, first_run: None, subject, settings, mismatches }
    }

    /// At most how many replicates to run. Where the head `is_plainly_worse`, and its long queue makes even the fewest
    /// too costly, the seeds alone decide.
    fn most_replicates(&self, reference: &Reference, is_plainly_worse: bool) -> Result<usize> {
        let available = match reference.live() {
            None => reference.old.replicates()?.len(),
            Some(base)
                if self.is_head(base) || !(self.head.varies(self.batch)? || base.varies(self.batch)?) =>
            {
                0
            }
            Some(_) => usize::MAX,
        };
        let affordable =
            replicates::affordable([self.first_run, reference.first_run.as_ref().unwrap_or(self.first_run)]);
        let wanted = if affordable < FEWEST && is_plainly_worse { 0 } else { affordable.max(FEWEST) };
        Ok(self.runs.unwrap_or(wanted).min(available))
    }

    /// Runs the replicates of the base and the head, in rounds of doubling size, until the verdict is known.
    fn replicate(&self, reference: &Reference, guards: &[Guard], most: usize) -> Result<[Sample; 2]> {
        let (mut before, mut after) = (reference.old.replicates()?, Vec::new());
        loop {
            let count = (2 * after.len()).max(FEWEST).min(most);
            let subjects = Vec::from_iter([self.head].into_iter().chain(reference.live()));
            let more = replicates::run(self.batch, &subjects, self.first_run.setup.seed, after.len()..count);
            for (runs, more) in [&mut after, &mut before].into_iter().zip(more) {
                runs.extend(more?);
            }
            let samples =
                [&before, &after].map(|runs| Sample::new(runs[..count].to_vec(), self.resampled_blocks()));
            let pairs = Pairs { before: &samples[0], after: &samples[1], guards: guards.len() };
            if count == most || pairs.are_enough(guards, most) {
                return Ok(samples);
            }
        }
    }

    /// Whether a base is the very scenario of the head, as when only harmless settings differ.
    fn is_head(&self, base: &Subject) -> bool {
        let [head, other] = [self.head, base].map(|it| self.batch.by_content(&it.scenario).to_toml());
        head == other && self.head.refusals == base.refusals
    }
}

/// Warns of what a check has let pass: guards that may have failed by chance alone, and `unwatched` metrics.
fn doubts(drift: &Drift, unwatched: impl Iterator<Item = Change>) -> Vec<Warning> {
    let undecided = Vec::from_iter(drift.changes.iter().filter(|it| it.undecided).map(|it| &it.metric));
    let worse = Vec::from_iter(unwatched.filter(|it| !it.met && it.difference.is_some()).map(|it| it.metric));
    let runs = drift.changes.iter().filter_map(|it| Some(it.difference?.seeds)).max().unwrap_or(0);
    let undecided = (!undecided.is_empty()).then(|| {
        WarningCode::Inconclusive.with(format!(
            "the mean of {} is beyond its tolerance, but in {} that may be chance; more --runs would tell",
            listed(undecided),
            counted(runs, "run")
        ))
    });
    let worse = (!worse.is_empty()).then(|| {
        WarningCode::UnwatchedChange.with(format!(
            "{} would have failed by default, and checks.tolerance replaces the defaults; to keep them, set \
             checks.keep_defaults = true",
            listed(worse)
        ))
    });
    undecided.into_iter().chain(worse).collect()
}
