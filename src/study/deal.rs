//! Whether to sign: what a contract that one variant of a comparison adds would bring, and what it would do to the rest.

use serde::Serialize;

use super::sample::Sample;
use super::{CheckResult, Interval, Setup, Verdict};
use crate::measure::{Cost, Metric, ratio};

/// A contract that a variant has, and the first variant lacks. Amounts are means over the seeds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Deal {
    /// The contract's name.
    pub contract: String,
    /// How many requests it covers.
    pub requests: f64,
    /// The share of the seeds on which it covers some request, and meets its target in every period.
    pub odds_kept: f64,
    /// The share of its requests that start within the window.
    pub odds_on_time: f64,
    /// The GPU-hours that its requests ask for.
    pub promised: f64,
    /// The part of `promised` that they get by when they are due.
    pub delivered: f64,
    /// The GPU-hours that they ask for after the end of the run, which are not in `promised`.
    pub beyond_run: f64,
    /// The main cause of its breaches, if it has any.
    pub cause: Option<String>,
    /// The currency of `[cost]`.
    pub currency: Option<String>,
    /// What its tenant is billed.
    pub revenue: f64,
    /// What is refunded of that.
    pub credits: f64,
    /// The GPU-hours that its tenant holds, at the mean cost of an installed one. `None` if some nodes have no price.
    pub cost: Option<f64>,
    /// `revenue` less `credits` and `cost`.
    pub margin: Option<f64>,
    /// The change in what all contracts bring after credits, less the change in the cluster's cost.
    pub net_change: f64,
    /// What changes for each other tenant, contract and service, the clearest harm first.
    pub others: Vec<SideEffect>,
    /// The checks that hold in the first variant, and fail in this one.
    pub broken_checks: Vec<CheckResult>,
}

/// How one figure of somebody else changes with a deal.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SideEffect {
    /// Whose figure it is, as in `tenant lab` or `service chat`.
    pub of: String,
    /// The figure's path in the summary of the variant with the deal.
    pub metric: String,
    /// Its mean without the deal.
    pub before: f64,
    /// Its mean with the deal.
    pub after: f64,
    /// The difference, seed by seed.
    pub difference: Interval,
    /// Whether that is better or worse. Where the seeds change nothing, any difference counts.
    pub verdict: Verdict,
}

/// One variant of a comparison.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub setup: &'a Setup,
    pub sample: &'a Sample,
}

impl Side<'_> {
    fn has_contract(self, name: &str) -> bool {
        self.setup.rules.contracts.all.iter().any(|contract| contract.name == name)
    }

    fn of_contract(self, name: &str, figure: &str) -> f64 {
        self.sample.mean(&format!("contracts.{name}.{figure}")).unwrap_or(0.0)
    }

    /// What all contracts bring after credits, less what the cluster costs.
    fn result(self) -> f64 {
        let contracts = self.setup.rules.contracts.all.iter().map(|contract| contract.name.as_str());
        let cost = self.sample.mean("cost.total").unwrap_or(0.0);
        contracts
            .fold(-cost, |sum, name| sum + self.of_contract(name, "bill") - self.of_contract(name, "credit"))
    }
}

/// The contracts that `with` has and `without` lacks.
pub(super) fn deals(without: Side<'_>, with: Side<'_>) -> Vec<Deal> {
    let added =
        with.setup.rules.contracts.all.iter().filter(|contract| !without.has_contract(&contract.name));
    added.map(|contract| deal(&contract.name, without, with)).collect()
}

fn deal(name: &str, without: Side<'_>, with: Side<'_>) -> Deal {
    let (sample, own) = (with.sample, |figure| with.of_contract(name, figure));
    let kept = sample.outcomes.iter().filter(|outcome| {
        let figure = |figure| outcome.metrics.get(&format!("contracts.{name}.{figure}")).copied();
        figure("requests") > Some(0.0) && figure("missed_periods") == Some(0.0)
    });
    let stem = format!("contracts.{name}.breaches.");
    let causes =
        sample.paths().into_iter().filter_map(|path| Some((path.strip_prefix(&stem)?, sample.mean(path)?)));
    let cause = causes.filter(|&(_, count)| count > 0.0).max_by(|a, b| a.1.total_cmp(&b.1));
    let hourly = sample
        .mean("cost.total")
        .zip(sample.mean("gpu_hours.installed"))
        .map(|(cost, hours)| ratio(cost, hours));
    let cost = hourly
        .filter(|_| !Cost::leaves_out_nodes(&with.setup.cluster))
        .map(|hourly| hourly * own("gpu_hours"));
    let held_before =
        with.setup.requirements.iter().filter(|requirement| without.sample.evaluate(requirement).met);
    Deal {
        contract: name.to_owned(),
        requests: own("requests"),
        odds_kept: kept.count() as f64 / sample.outcomes.len() as f64,
        odds_on_time: ratio(own("started_on_time"), own("requests")),
        promised: own("promised"),
        delivered: own("delivered"),
        beyond_run: own("beyond_run"),
        cause: cause.map(|(cause, _)| cause.to_owned()),
        currency: with.setup.cluster.currency().map(str::to_owned),
        revenue: own("bill"),
        credits: own("credit"),
        cost,
        margin: cost.map(|cost| own("bill") - own("credit") - cost),
        net_change: with.result() - without.result(),
        others: side_effects(name, without, with),
        broken_checks: held_before.map(|it| sample.evaluate(it)).filter(|result| !result.met).collect(),
    }
}

fn side_effects(contract: &str, without: Side<'_>, with: Side<'_>) -> Vec<SideEffect> {
    let (contracts, workload) = (&with.setup.rules.contracts, &with.setup.workload);
    let contract_of =
        |tenant| Some(contracts.all[contracts.index_for(workload.find_tenant(tenant)?)?].name.as_str());
    let mut figures = Vec::from_iter(without.sample.paths().into_iter().filter_map(|path| {
        let name_in = |stem, leaf| path.strip_prefix(stem)?.strip_suffix(leaf);
        let tenant =
            name_in("queue_time.by_tenant.", ".mean").filter(|&name| contract_of(name) != Some(contract));
        let named = [
            ("tenant", tenant),
            ("contract", name_in("contracts.", ".attainment")),
            ("service", name_in("services.", ".attainment")),
        ];
        named.into_iter().find_map(|(kind, name)| Some((format!("{kind} {}", name?), path, path)))
    }));
    let workload_before = &without.setup.workload;
    if workload_before.arrivals().any(|(_, job)| workload_before.tenant(job.tenant).is_empty()) {
        let best_effort = "tiers.best_effort.wait.mean";
        let before = if without.setup.rules.contracts.all.is_empty() { "wait.mean" } else { best_effort };
        figures.push(("all jobs without a contract".to_owned(), before, best_effort));
    }
    let mut effects = Vec::from_iter(figures.into_iter().filter_map(|(of, before, after)| {
        let difference = with.sample.minus_other_metric(after, without.sample, before)?;
        let metric = Metric::at(after).ok()?;
        let verdict = match (difference.high, metric.worsening(difference.mean)) {
            (None, worse) if worse != 0.0 && with.sample.outcomes.len() > 1 => {
                if worse > 0.0 {
                    Verdict::Worse
                } else {
                    Verdict::Better
                }
            }
            _ => difference.verdict(metric.sense)?,
        };
        let (before, after_mean) = (without.sample.mean(before)?, with.sample.mean(after)?);
        Some(SideEffect { of, metric: after.to_owned(), before, after: after_mean, difference, verdict })
    }));
    effects.sort_by_key(|effect| effect.verdict != Verdict::Worse);
    effects
}
