//! The scenario's `[checks]` table: conditions that a summary must meet, and how far it may differ from a baseline.

use std::cmp::Ordering;

use toml::{Table, Value};

use super::metrics::is_of_each_period;
use super::{Metric, Summary, Unit};
use crate::base::error::{Error, Result};
use crate::base::units::{StartDate, Time, parse_number};
use crate::base::wording::quoted;
use crate::scenario::{ChecksTable, Scenario};
use crate::workload::split_comparison;

/// The parsed `[checks]` table.
pub(crate) struct Checks {
    pub requirements: Vec<Requirement>,
    /// Each tolerance, with the dotted path of its metric, which may have wildcards.
    pub tolerances: Vec<(String, Tolerance)>,
    /// Whether the default tolerances hold beside `tolerances`.
    pub keeps_defaults: bool,
    /// Patterns for the settings that may change though they are not simulated.
    pub waivers: Vec<String>,
}

/// A condition on one metric, such as `wait.p95 <= 2h`.
#[derive(Clone)]
pub(crate) struct Requirement {
    /// The condition as the user wrote it.
    pub text: String,
    /// The dotted path of the metric.
    pub path: String,
    /// The operator, as a test of how a value compares with `bound`.
    holds: fn(Ordering) -> bool,
    pub bound: f64,
    /// Whether each seed must meet the condition, and not only their mean.
    pub is_of_every_seed: bool,
    /// Whether each period must meet the condition, and not the run as a whole.
    pub is_of_each_period: bool,
}

/// How much worse than in a baseline a metric may be.
#[derive(Clone, Copy)]
pub(crate) enum Tolerance {
    /// A share of the baseline's value.
    Share(f64),
    /// An amount in the metric's own unit.
    Amount(f64, Unit),
}

impl Checks {
    /// Parses a scenario's checks. An error points to the place in the scenario.
    pub fn from_scenario(scenario: &Scenario) -> Result<Self> {
        Self::new(&scenario.checks()?).map_err(|error| scenario.locate(error))
    }

    pub fn new(table: &ChecksTable) -> Result<Self> {
        if table.every == Some(Time::ZERO) {
            return Err(Error::new("this must be above 0").under(&["checks", "every"]));
        }
        let mut checks = Self {
            requirements: Vec::new(),
            tolerances: Vec::new(),
            keeps_defaults: table.keep_defaults || table.tolerance.is_empty(),
            waivers: table.waive.0.iter().map(|name| name.trim().to_owned()).collect(),
        };
        for (key, texts, is_of_every_seed) in
            [("require", &table.require, false), ("require_every_seed", &table.require_every_seed, true)]
        {
            for text in &texts.0 {
                let requirement = Requirement::parse(text).map_err(|error| error.under(&["checks", key]))?;
                let is_of_each_period = table.every.is_some() && is_of_each_period(&requirement.path);
                checks.requirements.push(Requirement { is_of_every_seed, is_of_each_period, ..requirement });
            }
        }
        checks.add_tolerances("", &table.tolerance).map_err(|error| error.under(&["checks", "tolerance"]))?;
        Ok(checks)
    }

    /// Also requires that no job is rejected, unless a condition names `jobs.rejected`. A rejected job has no wait,
    /// so any condition on waits could otherwise be met by rejecting the jobs that waited.
    pub fn forbid_rejections(&mut self) -> Result<()> {
        if self.requirements.iter().all(|requirement| requirement.path != "jobs.rejected") {
            self.requirements.push(Requirement::parse("jobs.rejected == 0")?);
        }
        Ok(())
    }

    /// Flattens nested tables into dotted paths, since TOML reads an unquoted path as nested tables. A later
    /// tolerance for the same path replaces an earlier one.
    fn add_tolerances(&mut self, stem: &str, table: &Table) -> Result<()> {
        for (key, value) in table {
            let path = format!("{stem}{key}");
            let outcome = match value {
                Value::Table(inner) => self.add_tolerances(&format!("{path}."), inner),
                _ => Tolerance::parse(&path, value).map(|tolerance| {
                    self.tolerances.retain(|(other, _)| *other != path);
                    self.tolerances.push((path, tolerance))
                }),
            };
            outcome.map_err(|error| error.under(&[key]))?;
        }
        Ok(())
    }
}

impl Requirement {
    pub fn parse(text: &str) -> Result<Self> {
        let (path, _, holds, bound) = split_comparison(text).ok_or_else(|| {
            Error::new(format!("{} is not a condition", quoted(text)))
                .help("write a number of the summary, one of == != < <= > >=, and a value, as in \"wait.p95 <= 2h\"")
        })?;
        Ok(Self {
            text: text.trim().to_owned(),
            path: path.to_owned(),
            holds,
            bound: Metric::at(path)?.parse(bound)?,
            is_of_every_seed: false,
            is_of_each_period: false,
        })
    }

    /// Whether the condition is on a level, such as a wait or an attainment, and not on a sum that grows with the run.
    pub fn is_of_a_level(&self) -> bool {
        let is_level = Metric::at(&self.path).is_ok_and(|it| matches!(it.unit, Unit::Seconds | Unit::Share));
        is_level && !self.is_harmed_by_capacity()
    }

    pub fn is_of_failover(&self) -> bool {
        self.path.starts_with("failover.")
    }

    /// Whether a miss is one that more nodes would make worse, as they do a low utilization or a high cost.
    pub fn is_harmed_by_capacity(&self) -> bool {
        let is_upper_bound = (self.holds)(Ordering::Less);
        let stems: &[&str] = match is_upper_bound {
            true => &[
                "cost.",
                "energy_kwh",
                "peak_power",
                "domains.",
                "gpu_hours.idle.no_demand",
                "gpu_hours.installed",
            ],
            false => &["utilization", "goodput"],
        };
        self.path != "cost.credits" && stems.iter().any(|stem| self.path.starts_with(stem))
    }

    /// A value within rounding error of the bound counts as equal to the bound.
    pub fn is_met_by(&self, value: f64) -> bool {
        let is_equal = (value - self.bound).abs() <= 1e-12 * self.bound;
        (self.holds)(if is_equal { Ordering::Equal } else { value.total_cmp(&self.bound) })
    }
}

impl Tolerance {
    fn parse(path: &str, value: &Value) -> Result<Self> {
        let metrics = if path.contains('*') { Metric::matching(path)? } else { vec![Metric::at(path)?] };
        let with_units =
            metrics.into_iter().filter(|metric| matches!(metric.unit, Unit::Seconds | Unit::Watts));
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let amounts =
            with_units.map(|metric| metric.parse(&text).map(|amount| Self::Amount(amount, metric.unit)));
        match (text.strip_suffix('%'), parse_number(&text)) {
            (Some(percent), _) => parse_number(percent).map(|percent| Self::Share(percent / 100.0)),
            (_, Err(error)) => amounts.reduce(Result::or).unwrap_or(Err(error)),
            (_, Ok(share)) if share > 1.0 => {
                Err(Error::new(format!("{share} would allow {}% more", share * 100.0)).help(
                    "write a share such as 0.05, a percentage such as \"150%\", or a time such as \"5m\"",
                ))
            }
            (_, Ok(share)) => Ok(Self::Share(share)),
        }
    }

    /// The difference from `baseline` that is tolerated.
    pub fn allowance(self, baseline: f64) -> f64 {
        match self {
            Self::Share(share) => share * baseline.abs(),
            Self::Amount(amount, _) => amount,
        }
    }
}

impl Summary {
    /// Dates the summary, and holds each of its periods to the requirements.
    pub(crate) fn judge_periods(&mut self, requirements: &[Requirement], start_date: &StartDate) {
        self.start = start_date.date().map(|_| start_date.moment(Time::ZERO));
        let (mut first_failure, is_daily) =
            (None, self.periods.iter().any(|it| it.end - it.start >= 86_400.0));
        for period in &mut self.periods {
            let samples = self.failover.iter().flat_map(|failover| &failover.samples);
            let own = samples.filter(|sample| (period.start..period.end).contains(&sample.at));
            let worst = own.map(|sample| sample.capacity).reduce(f64::min);
            period.metrics.extend(worst.map(|worst| ("failover.worst".to_owned(), worst)));
            let fails = |it: &&Requirement| {
                it.is_of_each_period
                    && period.metrics.get(&it.path).is_some_and(|&value| !it.is_met_by(value))
            };
            let failed = Vec::from_iter(requirements.iter().filter(fails));
            if failed.iter().any(|requirement| !requirement.is_harmed_by_capacity()) {
                first_failure.get_or_insert(period.start);
            }
            period.failed = failed.iter().map(|requirement| requirement.text.clone()).collect();
            period.label =
                if is_daily { start_date.day_at(period.start) } else { start_date.moment_at(period.start) };
        }
        self.runs_out = first_failure;
    }
}
