//! Regression checks: holds a scenario, the *head*, to the conditions of its `[checks]`, and to the results of a *base*.
//! The base is another scenario, or a stored baseline.

pub(crate) mod baseline;
mod blame;
pub(crate) mod decision;
mod drift;
pub(super) mod guards;
pub(crate) mod lost_jobs;
mod settings;

use baseline::{Baseline, Measured};
use drift::Comparison;
pub(crate) use drift::{Base, Drift};
use serde::Serialize;
pub(crate) use settings::{Bearing, SettingChange};

use super::batch::{self, BatchRunner};
use super::sample::Sample;
use super::{CheckResult, Subject, replicates};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::warning::{self, Warning, WarningCode};
use crate::base::wording::{counted, listed};
use crate::measure::Checks;
use crate::scenario::Scenario;

/// With a condition of `require_every_seed`, this many seeds are run by default.
const EVERY_SEED: u64 = 10;

pub(crate) struct CheckRequest {
    pub head: Subject,
    pub base: Option<Base>,
    /// How many seeds the conditions are judged on. The default is a baseline's seeds, or else one.
    pub seeds: Option<u64>,
    /// At most how many replicates the guards are judged on.
    pub runs: Option<u64>,
    /// Patterns for settings that may change though they are not simulated, beside those of `[checks]`.
    pub waivers: Vec<String>,
    /// Whether a new baseline is wanted.
    pub saves: bool,
}

/// The result of `rackwise check`.
#[derive(Serialize)]
pub(crate) struct Findings {
    pub passed: bool,
    pub seeds: Vec<u64>,
    pub checks: Vec<CheckResult>,
    pub baseline: Option<Drift>,
    #[serde(flatten, with = "warning::as_lists")]
    pub warnings: Vec<Warning>,
}

/// Returns the findings, and the new baseline if one is wanted.
pub(crate) fn check(batch: &BatchRunner, request: CheckRequest) -> Result<(Findings, Option<Baseline>)> {
    let CheckRequest { mut head, base, seeds, runs, waivers, saves } = request;
    if let Some(base) = base.as_ref().and_then(Base::subject) {
        head.scenario = head.scenario.measured_like(&base.scenario);
    }
    let mut checks = Checks::from_scenario(&head.scenario)?;
    checks.waivers.extend(waivers);
    if checks.requirements.is_empty() && base.is_none() && !saves {
        return Err(Error::new("there is nothing to check")
            .help("add require = [\"wait.p95 <= 2h\"] under [checks], or give --against or --baseline"));
    }
    if base.is_none() && !checks.requirements.is_empty() {
        checks.forbid_rejections()?;
    }
    limits::RUNS.check(runs.unwrap_or(0)).map_err(|error| error.under(&["runs"]))?;
    let seeds = choose_seeds(&head.scenario, &checks, base.as_ref().and_then(Base::stored), seeds)?;
    let (mut warnings, mut drift, mut saved) = (Vec::new(), None, None);
    let sample = if base.is_none() && !saves {
        warnings.extend((!checks.tolerances.is_empty()).then(|| {
            WarningCode::NoEffect.with("checks.tolerance has no effect without --against or --baseline")
        }));
        batch.samples(std::slice::from_ref(&head.scenario), &seeds)?.remove(0)?
    } else {
        let subjects = Vec::from_iter([&head].into_iter().chain(base.as_ref().and_then(Base::subject)));
        let mut measured = Baseline::measure(batch, &subjects, &seeds).into_iter();
        let Measured { baseline: mut new, first_run } = measured.next().expect("the head comes first")?;
        let sample = new.sample(first_run.setup.workload.resampled_blocks);
        let runs = runs.map(|runs| runs as usize);
        if let Some(base) = base {
            let measured = measured.next().transpose().map_err(|error| error.during("the base"))?;
            let comparison =
                Comparison { batch, checks: &checks, head: &head, new: &new, first_run: &first_run, runs };
            drift = Some(comparison.against(base, measured, &mut warnings)?);
        }
        if saves {
            let most = runs.unwrap_or(replicates::affordable([&first_run; 2]).max(replicates::FEWEST));
            let count = if head.varies(batch)? { most } else { 0 };
            new.keep_replicates(&Sample::new(
                replicates::run(batch, &[&head], seeds[0], 0..count).remove(0)?,
                None,
            ));
            saved = Some(new);
        }
        sample
    };
    let results = Vec::from_iter(checks.requirements.iter().map(|requirement| sample.evaluate(requirement)));
    let passed = results.iter().all(|result| result.met) && drift.as_ref().is_none_or(Drift::passes);
    // The recorded waits are those of the base's settings, so a changed head need not fit them.
    let of_runs = sample.warnings().filter(|it| drift.is_none() || it.code != WarningCode::PoorReplay);
    warnings.extend(sample.survivorship_warning(&checks.requirements).into_iter().chain(of_runs));
    Ok((Findings { passed, seeds, checks: results, baseline: drift, warnings }, saved))
}

/// The seeds must be those of the baseline, if there is one. `seeds` is how many the user asked for.
fn choose_seeds(
    scenario: &Scenario,
    checks: &Checks,
    old: Option<&Baseline>,
    seeds: Option<u64>,
) -> Result<Vec<u64>> {
    let default = if checks.requirements.iter().any(|it| it.is_of_every_seed) { EVERY_SEED } else { 1 };
    let asked = batch::seeds(scenario, seeds.or(old.map(|old| old.seeds().len() as u64)).unwrap_or(default))?;
    match old.map(Baseline::seeds) {
        Some(old) if old != asked && (seeds.is_some() || scenario.is_overridden(&["seed"])) => {
            let help =
                "a comparison needs the same ones; leave out --seed and --seeds, or save a new baseline";
            Err(Error::new(format!(
                "the baseline has {}: {}",
                counted(old.len(), "seed"),
                listed(old.iter().map(u64::to_string))
            ))
            .help(help))
        }
        old => Ok(old.unwrap_or(asked)),
    }
}
