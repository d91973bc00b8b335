//! Finds out which of several changed settings made a check fail, by undoing them one at a time.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::decision::Change;
use super::lost_jobs::LostJobs;
use super::settings::{Bearing, SettingChange};
use crate::study::batch::BatchRunner;
use crate::study::replicates::{self, Subject};
use crate::study::sample::{Outcome, Sample};

/// With more suspects than this, those that lie in one table of the scenario are undone together.
const MAX_SUSPECTS: usize = 8;
/// A setting is blamed if undoing it takes away this share of the harm.
const BLAMED_SHARE: f64 = 1.0 / 3.0;
/// Each suspect is undone in at most so many replicates.
const REPLICATES: usize = 4;

/// The names of changed settings, by the key of the scenario that undoes them. The empty key undoes all that no other
/// key does.
type Suspects = IndexMap<Vec<String>, Vec<String>>;

/// A change that has failed its check.
pub(super) struct Blame<'a> {
    pub batch: &'a BatchRunner,
    /// The scenario before the change, if it is known.
    pub base: Option<&'a Subject>,
    pub head: &'a Subject,
    pub settings: &'a [SettingChange],
    pub first_seed: u64,
    /// The head's replicates, or its one run if it has none.
    pub runs: &'a Sample,
    pub has_replicates: bool,
}

fn suspects(settings: &[SettingChange]) -> Suspects {
    let at_depth = |depth: usize| {
        let mut suspects = Suspects::new();
        for setting in settings.iter().filter(|it| it.bearing == Bearing::Simulated) {
            let key = setting.key.iter().take(depth).cloned().collect();
            suspects.entry(key).or_default().push(setting.setting.clone());
        }
        suspects
    };
    let deepest = settings.iter().map(|it| it.key.len()).max().unwrap_or(0);
    (0..=deepest).rev().map(at_depth).find(|suspects| suspects.len() <= MAX_SUSPECTS).unwrap_or_default()
}

/// The settings whose undoing took away enough of the harm. If none did, they do the harm together.
fn culprits(suspects: &Suspects, shares: impl Iterator<Item = Option<f64>>) -> Vec<String> {
    let blamed =
        suspects.values().zip(shares).filter(|(_, share)| share.is_some_and(|it| it >= BLAMED_SHARE));
    let names = Vec::from_iter(blamed.flat_map(|(names, _)| names).cloned());
    if names.is_empty() { suspects.values().flatten().cloned().collect() } else { names }
}

impl Blame<'_> {
    /// Gives each failure its causes. `lost` comes with the ids of the jobs that did not run before either.
    pub fn assign(&self, changes: &mut [Change], lost: Option<(&mut LostJobs, &BTreeSet<String>)>) {
        let suspects = suspects(self.settings);
        let undone = Vec::from_iter(self.base.filter(|_| suspects.len() > 1).into_iter().flat_map(|base| {
            suspects.keys().map(|key| match key.is_empty() {
                true => base.with_keys_of(&self.head.scenario.merged(), suspects.keys()),
                false => self.head.with_keys_of(&base.scenario.merged(), [key]),
            })
        }));
        if let Some((lost, before)) = lost.filter(|(lost, _)| !lost.met) {
            let left = self.batch.run_tasks(undone.len(), |index| {
                let recording = undone[index].record(self.batch, self.first_seed).ok()?;
                Some(LostJobs::new(before, &recording, &[]).jobs as f64)
            });
            lost.causes =
                culprits(&suspects, left.into_iter().map(|left| Some(1.0 - left? / lost.jobs as f64)));
        }
        if changes.iter().all(|change| change.met) {
            return;
        }
        let samples = self.samples(&undone);
        for change in changes.iter_mut().filter(|change| change.shows_harm()) {
            let shares = samples.iter().map(|sample| {
                Some(self.runs.minus(sample.as_ref()?, &change.metric)?.mean / change.difference?.mean)
            });
            change.causes = culprits(&suspects, shares);
        }
    }

    /// A scenario that is not valid with one setting undone has no sample.
    fn samples(&self, subjects: &[Subject]) -> Vec<Option<Sample>> {
        let runs = if self.has_replicates {
            let count = REPLICATES.min(self.runs.outcomes.len());
            replicates::run(self.batch, &Vec::from_iter(subjects), self.first_seed, 0..count)
        } else {
            self.batch.run_tasks(subjects.len(), |index| {
                Ok(vec![Outcome::simulate(&subjects[index].simulation(self.batch, self.first_seed)?)?])
            })
        };
        runs.into_iter().map(|runs| Some(Sample::new(runs.ok()?, None))).collect()
    }
}
