//! Capacity planning: searches a range for the least or the greatest value of one key that meets the scenario's
//! checks.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Serialize;

use super::batch::{self, BatchRunner};
use super::range::Range;
use super::sample::{CheckResult, Sample};
use super::vary;
use crate::base::error::{Error, Result};
use crate::base::units::is_date;
use crate::base::warning::{self, Warning, WarningCode};
use crate::base::wording::{counted, quoted};
use crate::cluster::Cluster;
use crate::fit::Reason;
use crate::measure::{Checks, Requirement};
use crate::scenario::Scenario;
use crate::workload::Growths;

/// If the most generous value fails, this many others are tried before the search gives up.
const PROBES: usize = 32;
/// This many values on each side of the answer are tried, to notice results that are not monotonic.
const NEIGHBOURS: usize = 2;

/// The result of a search, as `rackwise plan --json` prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The scenario key that was varied.
    pub key: String,
    /// Whether the search was for the greatest value that meets the checks, and not the least.
    pub most: bool,
    /// The answer, in seconds, watts or bytes if it has a unit. `None` if no value that was tried meets the checks.
    pub value: Option<f64>,
    /// The answer with its unit, as [`Scenario::set`] takes it.
    pub setting: Option<String>,
    /// Whether every value that was tried on the generous side of the answer also meets the checks.
    pub monotonic: bool,
    /// If growth is a range: the share of the seeds on which the answer meets every check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub odds: Option<f64>,
    /// The cluster as the scenario has it, unless that is incomplete without the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub today: Option<Today>,
    /// The lowest network level, if the key is a number of nodes and each value that was tried fills whole domains of it.
    #[serde(skip)]
    pub(crate) counts_in: Option<String>,
    /// The seeds that each value was run on.
    pub seeds: Vec<u64>,
    /// The values that were tried, in ascending order.
    pub tried: Vec<TriedValue>,
    /// Why the result may mislead.
    #[serde(flatten, with = "warning::as_lists")]
    pub warnings: Vec<Warning>,
}

/// The cluster before a plan changes it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Today {
    /// The scenario's own value of the key, if it gives one.
    pub setting: Option<String>,
    /// The cluster's GPUs.
    pub gpus: u32,
    /// How many domains each table of the scenario has.
    pub domains: IndexMap<String, usize>,
}

impl Today {
    pub(crate) fn of(scenario: &Scenario, key: &str) -> Option<Self> {
        let cluster = Cluster::new(&scenario.document().ok()?).ok()?;
        Some(Self {
            setting: scenario.written_value(key),
            gpus: cluster.topology.installed(),
            domains: cluster.domain_counts(),
        })
    }
}

/// One value that a plan tried.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TriedValue {
    /// The value, in seconds, watts or bytes if it has a unit.
    pub value: f64,
    /// The value with its unit, as [`Scenario::set`] takes it.
    pub setting: String,
    /// Whether the means over the seeds meet every check.
    pub met: bool,
    /// The cluster's nodes with this value, unless the scenario could not be run.
    pub nodes: Option<usize>,
    /// The cluster's GPUs with this value, unless the scenario could not be run.
    pub gpus: Option<u32>,
    /// How many domains each table of the scenario has with this value.
    pub domains: IndexMap<String, usize>,
    /// The result of each check.
    pub checks: Vec<CheckResult>,
    /// The share of the seeds on which every check holds.
    pub odds: f64,
    /// The power or cooling domain that throttled GPUs for longest, if any did.
    pub throttled_in: Option<String>,
    /// The mean seconds for which it did.
    pub throttled: f64,
    /// Why the scenario could not be run with this value.
    pub error: Option<String>,
    /// The reason that jobs waited for most.
    #[serde(skip)]
    pub(crate) obstacle: Option<Reason>,
    #[serde(skip)]
    warnings: Vec<Warning>,
}

/// A bisection over the values of a range. A value's *rank* is its position from the least generous end, so the
/// answer is always the lowest rank that meets the checks, whichever way the range is searched.
struct Search<'a> {
    batch: &'a BatchRunner,
    scenario: &'a Scenario,
    key: &'a str,
    range: Range,
    most: bool,
    seeds: Vec<u64>,
    requirements: Vec<Requirement>,
    /// The results so far, by rank.
    tried: BTreeMap<usize, TriedValue>,
    first_error: Option<Error>,
}

/// What a plan has to meet: the scenario's conditions, and that no job is rejected. Warns if there is only that.
pub(super) fn requirements(scenario: &Scenario) -> Result<(Vec<Requirement>, Option<Warning>)> {
    let mut checks = Checks::from_scenario(scenario)?;
    let unchecked = checks.requirements.is_empty().then(|| {
        WarningCode::AssumedValue
            .with("the scenario has no [checks] require, so the plan asks only that no job is rejected")
    });
    checks.forbid_rejections()?;
    Ok((checks.requirements, unchecked))
}

/// `vary` is written as `KEY=LO..HI[:STEP]`.
pub(crate) fn plan(
    batch: &BatchRunner,
    scenario: &Scenario,
    vary: &str,
    most: bool,
    seeds: u64,
) -> Result<Plan> {
    let (key, range) = vary::split(vary)?;
    let range = Range::parse(range).ok_or_else(|| {
        Error::new(format!("--vary {} has no range", quoted(vary)))
            .help("write it as in --vary nodes.gb.count=72..144:18; sweep takes lists")
    })??;
    let (requirements, unchecked) = requirements(scenario)?;
    let seeds = batch::seeds(scenario, seeds)?;
    let mut search = Search {
        batch,
        scenario,
        key,
        range,
        most,
        seeds,
        requirements,
        tried: BTreeMap::new(),
        first_error: None,
    };
    search.explore()?;
    if search.tried.values().all(|tried_value| tried_value.error.is_some())
        && let Some(error) = search.first_error.take()
    {
        return Err(error);
    }
    let (answer, warnings) = (search.best().map(|rank| &search.tried[&rank]), search.warnings());
    let (value, setting) = answer.map(|tried_value| (tried_value.value, tried_value.setting.clone())).unzip();
    let has_range = scenario.document().is_ok_and(|document| Growths::new(&document, 1).has_range());
    let odds = answer.filter(|_| has_range).map(|tried_value| tried_value.odds);
    let monotonic = search.tried.values().is_sorted_by_key(|tried_value| tried_value.met);
    let mut tried: Vec<_> = search.tried.into_values().collect();
    tried.sort_by(|a, b| a.value.total_cmp(&b.value));
    Ok(Plan {
        today: Today::of(scenario, key),
        counts_in: level_of_whole_domains(scenario, key, &tried),
        key: key.to_owned(),
        most,
        value,
        setting,
        monotonic,
        odds,
        seeds: search.seeds,
        tried,
        warnings: unchecked.into_iter().chain(warnings).collect(),
    })
}

/// The lowest network level, if `key` counts the nodes of a group and each value fills whole domains of that level.
fn level_of_whole_domains(scenario: &Scenario, key: &str, tried: &[TriedValue]) -> Option<String> {
    (key.starts_with("nodes.") && key.ends_with(".count")).then_some(())?;
    let tried = Vec::from_iter(tried.iter().filter(|tried_value| tried_value.error.is_none()));
    let document = vary::apply(scenario.clone(), key, &tried.first()?.setting).ok()?.document().ok()?;
    let level = Cluster::new(&document).ok()?.level_names().next()?.to_owned();
    let size = document.network.get(&level)?.layout().size?.0 as f64;
    let is_whole = tried.iter().all(|it| it.value % size == 0.0);
    (is_whole && tried.is_sorted_by(|a, b| a.domains[&level] < b.domains[&level])).then_some(level)
}

impl Search<'_> {
    /// The lowest rank that is known to meet the checks.
    fn best(&self) -> Option<usize> {
        self.tried.iter().find(|(_, tried_value)| tried_value.met).map(|(&rank, _)| rank)
    }

    /// Finds some value that meets the checks, and then bisects. The values that are tried never depend on the
    /// number of threads.
    fn explore(&mut self) -> Result<()> {
        let last = self.range.count - 1;
        self.try_all([last])?;
        for parts in (0..=PROBES.ilog2()).map(|power| 1 << power) {
            if self.best().is_none() {
                self.try_all((0..parts).map(|part| part * last / parts))?;
            }
        }
        while let Some(best) = self.best() {
            let first_untried = self.tried.range(..best).next_back().map_or(0, |(rank, _)| rank + 1);
            if first_untried < best {
                self.try_all([(first_untried + best) / 2])?;
                continue;
            }
            self.try_all(best.saturating_sub(NEIGHBOURS)..=last.min(best + NEIGHBOURS))?;
            if self.best() == Some(best) {
                break;
            }
        }
        Ok(())
    }

    fn try_all(&mut self, ranks: impl IntoIterator<Item = usize>) -> Result<()> {
        let mut ranks: Vec<_> = ranks.into_iter().filter(|rank| !self.tried.contains_key(rank)).collect();
        ranks.dedup();
        let scenarios = ranks
            .iter()
            .map(|&rank| vary::apply(self.scenario.clone(), self.key, &self.range.text(self.index(rank))));
        let scenarios: Vec<_> = scenarios.collect::<Result<_>>()?;
        for ((rank, scenario), sample) in ranks.into_iter().zip(&scenarios).zip(self.batch.samples_with(
            &scenarios,
            &self.seeds,
            |_, it| it.with_months_if_growing(),
        )?) {
            self.tried.insert(rank, self.judge(self.index(rank), scenario, &sample));
            self.first_error = self.first_error.take().or(sample.err());
        }
        Ok(())
    }

    /// The position in the range of the value with this rank.
    fn index(&self, rank: usize) -> usize {
        if self.most { self.range.count - 1 - rank } else { rank }
    }

    fn judge(&self, index: usize, scenario: &Scenario, sample: &Result<Sample>) -> TriedValue {
        let checks: Vec<_> = sample
            .iter()
            .flat_map(|sample| self.requirements.iter().map(|requirement| sample.evaluate(requirement)))
            .collect();
        let cluster = sample
            .as_ref()
            .ok()
            .and_then(|_| self.batch.simulation(scenario).ok())
            .map(|simulation| simulation.setup.cluster.clone());
        let setting = self.range.text(index);
        let date = is_date(&setting).then(|| scenario.start_date().ok()?.read(&setting).ok()).flatten();
        let (throttled_in, throttled) = sample.as_ref().ok().and_then(Sample::longest_throttling).unzip();
        TriedValue {
            value: date.map_or(self.range.amount(index), |time| time.seconds()),
            setting,
            odds: sample.as_ref().map_or(0.0, |sample| sample.odds(&self.requirements)),
            throttled_in,
            throttled: throttled.unwrap_or(0.0),
            met: sample.is_ok() && checks.iter().all(|result| result.met),
            nodes: cluster.as_ref().map(|cluster| cluster.nodes.len()),
            gpus: cluster.as_ref().map(|cluster| cluster.topology.installed()),
            domains: cluster.map(|cluster| cluster.domain_counts()).unwrap_or_default(),
            checks,
            obstacle: sample.as_ref().ok().and_then(Sample::main_reason),
            error: sample.as_ref().err().map(Error::one_line),
            warnings: sample.iter().flat_map(|it| it.warnings_about(&self.requirements)).collect(),
        }
    }

    fn warnings(&self) -> Vec<Warning> {
        let Some((best, answer)) = self.best().map(|best| (best, &self.tried[&best])) else {
            let (tried, all) = (self.tried.len(), counted(self.range.count, "value"));
            return Vec::from_iter((tried < self.range.count).then(|| {
                WarningCode::Inconclusive.with(format!("only {tried} of the {all} were tried, evenly spread"))
            }));
        };
        let [beyond, generous] = if self.most { ["higher", "lower"] } else { ["lower", "higher"] };
        let later_failure =
            self.tried.range(best..).map(|(_, tried_value)| tried_value).find(|tried_value| !tried_value.met);
        let unrun = self
            .tried
            .range(..best)
            .next_back()
            .map(|(_, tried_value)| tried_value)
            .filter(|tried_value| tried_value.error.is_some());
        let is_reversed = best == 0
            && later_failure.is_some()
            && self.tried.values().is_sorted_by_key(|tried_value| !tried_value.met);
        let flag = if self.most { "leave out --most" } else { "add --most" };
        let mut warnings = Vec::new();
        if is_reversed {
            warnings
                .push(WarningCode::Inconclusive.with(format!(
                    "it is the {generous} values that fail; to find where they begin, {flag}"
                )));
        } else if let Some(TriedValue { setting, .. }) = later_failure {
            warnings.push(WarningCode::Inconclusive.with(format!(
                "the results are not monotonic: {} meets the checks and the {generous} {setting} does not, \
                 so a {beyond} value that was not tried may meet them too",
                answer.setting
            )));
        }
        if best == 0 && self.range.count > 1 {
            warnings.push(
                WarningCode::Inconclusive
                    .with(format!("the answer is the end of the range, so a {beyond} value may do as well")),
            );
        }
        if let Some(TriedValue { setting, .. }) = unrun {
            warnings.push(WarningCode::FailedRuns.with(format!(
                "{setting} could not be run, so it is that and not a check which bounds the answer"
            )));
        }
        warnings.extend(
            answer.warnings.iter().map(|warning| warning.prefixed(format!("with {}, ", answer.setting))),
        );
        warnings
    }
}
