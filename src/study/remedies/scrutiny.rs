//! Holds the remedies of a site to what they promise: on jobs that the search did not see, and against the guards of
//! `check`, which also show who loses.

use std::collections::BTreeSet;

use super::remedy::Remedy;
use super::search::{Search, Split};
use super::trial::guarded;
use crate::base::error::Result;
use crate::scenario::Scenario;
use crate::study::check::decision::Change;
use crate::study::check::lost_jobs::{LostJobs, never_run};
use crate::study::replicates::{self, FEWEST};
use crate::study::sample::Sample;
use crate::study::{Interval, Recording, Subject};

/// The probability that any remedy is confirmed though it gains nothing. Each remedy gets an equal part.
const FALSE_CONFIRMATION: f64 = 0.025;
/// A rise of less than this share of what its guard allows is too small to name as a loss.
const NOTABLE_LOSS: f64 = 0.2;

/// Fills in the confirmation and the losers of each remedy. `changed` has their scenarios, and `run` is of the unchanged
/// one. Returns the goal's mean in the unchanged scenario, on the data that were held out.
pub(super) fn scrutinise(
    search: &Search<'_>,
    run: &Recording,
    changed: &[Scenario],
    remedies: &mut [Remedy],
) -> Result<Option<f64>> {
    let scenarios = || [search.scenario].into_iter().chain(changed);
    let samples = |subjects: Vec<Subject>, numbers| {
        let all = replicates::run(search.batch, &Vec::from_iter(&subjects), search.first_seed, numbers);
        all.into_iter().map(|runs| Ok(Sample::new(runs?, None))).collect::<Result<Vec<_>>>()
    };
    // These are the replicates that `check` would run.
    let whole = samples(scenarios().map(|scenario| scenario.clone().into()).collect(), 0..search.replicates)?;
    // These follow those of the search, so generated jobs are new too.
    let later = search.replicates..search.replicates + (search.replicates / 2).max(FEWEST);
    let held_out = samples(scenarios().map(|scenario| search.split.held_out(scenario)).collect(), later)?;
    let idle = BTreeSet::from_iter(never_run(run).map(|job| job.id().to_owned()));
    let lost = search.batch.run_tasks(changed.len(), |index| -> Result<_> {
        Ok(LostJobs::new(
            &idle,
            &Subject::from(changed[index].clone()).record(search.batch, search.first_seed)?,
            &[],
        ))
    });
    let risk = FALSE_CONFIRMATION / remedies.len() as f64;
    for ((index, remedy), lost) in (1..).zip(remedies).zip(lost) {
        remedy.helps = search.goal.is_won(&held_out[0], &held_out[index], risk)
            && remedy.gain.is_some_and(|gain| gain.mean > 0.0);
        if !matches!(search.split, Split::None) {
            remedy.held_out_gain = search.goal.gain(&held_out[0], &held_out[index]);
            remedy.confirmed = Some(remedy.helps);
        }
        remedy.breaks.extend((!lost?.met).then(|| "every job still runs".to_owned()));
        for (change, is_default) in guarded(search.checks, &whole[0], &whole[index]) {
            remedy
                .breaks
                .extend((!change.met && !is_default).then(|| format!("the tolerance of {}", change.metric)));
            remedy.losers.extend(is_loss(&change).then_some(change));
        }
        remedy.harms = !remedy.breaks.is_empty() || remedy.losers.iter().any(|change| !change.met);
    }
    Ok(held_out[0].mean(&search.goal.path).filter(|_| !matches!(search.split, Split::None)))
}

/// The times in the queue say who loses. Other metrics are named only where they fail their guards.
fn is_loss(change: &Change) -> bool {
    let is_risen = |(difference, allowed): (Interval, f64)| {
        difference.low.unwrap_or(difference.mean) > 0.0 && difference.mean > NOTABLE_LOSS * allowed
    };
    match change.metric.split('.').next() {
        Some("queue_time" | "evictions") => change.difference.zip(change.allowed).is_some_and(is_risen),
        _ => !change.met,
    }
}
