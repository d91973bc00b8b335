//! Looks at a scenario before any run: what its offers are worth to its workload, which limits they meet, and how much
//! capacity each period's demand lacks.

use rustc_hash::FxHashMap;

use super::market::{Market, Offer, Quota};
use super::result::{Limit, LimitKind};
use super::schedule::{Lot, Schedule};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::quoted;
use crate::cluster::{Cluster, Group, NodeId, Supply};
use crate::fit::Compiler;
use crate::measure::{Window, demand_by_period, ratio};
use crate::scenario::{Document, Scenario};
use crate::study::rated_draw::{self, loads_on};
use crate::study::{BatchRunner, Setup};
use crate::workload::Workload;

/// Capacities are in GPUs of the model that durations are measured on.
pub(super) struct Survey {
    pub market: Market,
    /// Indexed by period: the capacity of the scenario's own nodes, and the highest mean demand of any seed.
    pub own: Vec<f64>,
    pub demand: Vec<f64>,
    /// What one GPU is worth to the jobs that can run on it, by `kind_of` its group.
    gpu_worth: FxHashMap<String, f64>,
    /// About how long one trial takes, in jobs that are simulated.
    pub effort: u64,
    pub warnings: Vec<Warning>,
}

impl Survey {
    pub fn gpu_worth(&self, group: &Group) -> f64 {
        self.gpu_worth.get(&kind_of(group)).copied().unwrap_or(0.0)
    }
}

/// A name that the orders of one offer share.
fn kind_of(group: &Group) -> String {
    group.order.as_ref().map_or_else(|| group.name.clone(), |order| format!("offers:{}", order.offer))
}

/// The longest of some lengths, which are in descending order, that fits so many times into a run; or else the last.
fn longest_fitting(lengths: &[Time], times: u64, end: Time) -> Time {
    lengths
        .iter()
        .copied()
        .find(|length| length.millis() * times <= end.millis())
        .unwrap_or(lengths[lengths.len() - 1])
}

pub(super) fn survey(batch: &BatchRunner, scenario: &Scenario, seeds: &[u64]) -> Result<Survey> {
    let Document { offers, checks, .. } = scenario.document()?;
    if offers.is_empty() {
        return Err(Error::new("there is nothing to plan")
            .help("add [offers] to choose among, or name a key and its range with --vary"));
    }
    let mut warnings = Vec::new();
    let (scenario, base) = with_an_end(batch, &scenario.measured_like(scenario), &mut warnings)?;
    let end = base.until.unwrap_or_default();
    let [second, minute, week] = [1_000, 60_000, 7 * Time::DAY.millis()].map(Time::from_millis);
    let mut market = Market {
        scenario,
        offers: offers.into_iter().map(|(name, table)| Offer { name, table, worth: 0.0 }).collect(),
        quotas: Vec::new(),
        step: longest_fitting(&[Time::DAY, Time::HOUR, minute, second], 8, end),
        period: checks.every.unwrap_or_else(|| longest_fitting(&[Time::MONTH, week, Time::DAY, end], 2, end)),
        end,
    };
    limits::PLANNED_PERIODS
        .check(market.periods() as u64)
        .map_err(|error| market.scenario.locate(error.under(&["checks", "every"])))?;
    warnings.extend(market.offers.iter().filter(|_| market.step == Time::DAY).filter_map(unlikely_time));
    let gpu_worth = appraise(batch, &mut market, &mut warnings)?;
    let workloads = batch.run_tasks(seeds.len(), |index| {
        let workload = batch.simulation(&market.scenario.seeded(seeds[index]))?.setup.workload.clone();
        let demand = demand_by_period(&workload, market.period, Window { start: Time::ZERO, end });
        Ok((demand, highest_demand(&workload), workload.jobs.len()))
    });
    let workloads: Vec<_> = workloads.into_iter().collect::<Result<_>>()?;
    let largest_unit = market.offers.iter().map(|offer| offer.worth).fold(0.0, f64::max);
    // More than twice what all jobs would hold at once, if none waited, is taken to be of no use.
    let enough = 2.0 * workloads.iter().map(|it| it.1).fold(largest_unit, f64::max);
    for offer in 0..market.offers.len() {
        add_quotas(&mut market, offer, enough)?;
    }
    let spans = || (0..market.periods()).map(|period| market.span_of(period));
    let demand = spans().enumerate().map(|(period, span)| {
        let highest = workloads.iter().filter_map(|it| it.0.get(period).copied()).fold(0.0, f64::max);
        highest / (span.end - span.start).millis() as f64
    });
    let own = spans().map(|span| {
        let groups = base
            .cluster
            .nodes
            .groups
            .iter()
            .filter(|it| it.installed <= span.start && it.retired >= span.end);
        groups.fold(0.0, |sum, group| sum + gpu_worth[&kind_of(group)] * gpus_of(group))
    });
    let periods = if checks.every.is_some() || market.has_rent() { market.periods() } else { 0 };
    let runs = if batch.simulation(&market.scenario)?.is_seeded()? { seeds.len() } else { 1 };
    Ok(Survey {
        own: own.collect(),
        demand: demand.collect(),
        effort: (runs * (workloads[0].2 + 10 * base.cluster.nodes.len() + 50 * periods + 100)) as u64,
        gpu_worth,
        warnings,
        market,
    })
}

/// Warns of a time that was probably meant in months or years, in a plan that goes by days.
fn unlikely_time(Offer { name, table, .. }: &Offer) -> Option<Warning> {
    let times = [("lead_time", table.lead_time), ("life", table.life)];
    let (key, time) = times
        .into_iter()
        .find_map(|(key, time)| Some((key, time.filter(|&it| Time::ZERO < it && it <= Time::HOUR)?)))?;
    Some(WarningCode::SuspiciousInput.with(format!(
        "the {key} of the offer {} is only {time}; write months as in \"4mo\", and years as in \"5y\"",
        quoted(name)
    )))
}

pub(super) fn gpus_of(group: &Group) -> f64 {
    f64::from(group.gpus) * group.nodes.len() as f64
}

/// Gives a scenario that has no `until` one: when its last job would end if none waited.
fn with_an_end(
    batch: &BatchRunner,
    scenario: &Scenario,
    warnings: &mut Vec<Warning>,
) -> Result<(Scenario, Setup)> {
    let setup = Setup::clone(&batch.simulation(scenario)?.setup);
    if setup.until.is_some() {
        return Ok((scenario.clone(), setup));
    }
    let end =
        setup.workload.demand().map(|(times, _)| times.end).max().unwrap_or_default() + Time::MILLISECOND;
    warnings.push(WarningCode::AssumedValue.with(format!(
        "the scenario has no until, so the plan ends at {}, when the last job would if none waited",
        setup.start_date.moment(end)
    )));
    with_an_end(batch, &scenario.clone().set_text("until", &["until"], &end.exact()), warnings)
}

/// The most GPUs that would be held at once, if no job waited.
fn highest_demand(workload: &Workload) -> f64 {
    let mut changes =
        Vec::from_iter(workload.demand().flat_map(|(times, gpus)| [(times.start, gpus), (times.end, -gpus)]));
    changes.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let held = changes.iter().scan(0.0, |held, (_, change)| {
        *held += change;
        Some(*held)
    });
    held.fold(0.0, f64::max)
}

/// The first units of an offer that can be ordered.
fn first_lot(market: &Market, offer: usize, units: u32) -> Lot {
    let steps = market.steps(offer);
    Lot { offer, step: steps.start, units: if steps.is_empty() { 0 } else { units } }
}

/// Sets each offer's worth from a cluster with one unit of each. Returns the worth of one GPU, by `kind_of`
/// its group.
fn appraise(
    batch: &BatchRunner,
    market: &mut Market,
    warnings: &mut Vec<Warning>,
) -> Result<FxHashMap<String, f64>> {
    let (scenario, orders) =
        market.scenario_with(&(0..market.offers.len()).map(|it| first_lot(market, it, 1)).collect());
    let simulation = batch.simulation(&scenario)?;
    let Setup { cluster, workload, .. } = &*simulation.setup;
    let mut work = vec![0.0; workload.requests.base_requests().len()];
    for job in &workload.jobs {
        let is_replica = workload.service_of(job).is_some();
        let seconds = if is_replica { 0.0 } else { job.duration.min(market.end).seconds() };
        work[workload.requests.base_request_index(job.request)] += workload.gpus(job).number() * seconds;
    }
    for (pool, time) in workload.services.iter().flat_map(|service| service.replica_times()) {
        work[workload.requests.base_request_index(pool.request)] += pool.gpus.number() * time / 1000.0;
    }
    let groups = &cluster.nodes.groups;
    let (mut compiler, mut speeds, mut shares) =
        (Compiler::new(cluster), vec![0.0; groups.len()], vec![0.0; groups.len()]);
    let all: f64 = work.iter().sum();
    for (request, work) in workload.requests.base_requests().zip(work).filter(|&(_, work)| work > 0.0) {
        let (need, on_models) = (compiler.need(request)?, cluster.speeds_of(request)?);
        for (index, group) in groups.iter().enumerate() {
            if let Some(model) = group.gpu_model
                && group.nodes.clone().any(|node| need.matching_nodes().contains(NodeId::new(node)))
            {
                speeds[index] += work / all * on_models[model].factor;
                shares[index] += work / all;
            }
        }
    }
    let mut gpu_worth = FxHashMap::default();
    for ((group, speed), share) in groups.iter().zip(speeds).zip(shares) {
        gpu_worth.insert(kind_of(group), ratio(speed, share));
        let ordered = group.order.as_ref().filter(|_| orders.contains_key(&group.name));
        if let Some(offer) =
            market.offers.iter_mut().find(|offer| ordered.is_some_and(|it| it.offer == offer.name))
        {
            offer.worth = speed * gpus_of(group);
            warnings.extend((share == 0.0 && group.gpus > 0 && all > 0.0).then(|| {
                WarningCode::NoEffect.with(format!(
                    "no job can run on the nodes of the offer {}; check its gpu, its labels and the partitions in its joins",
                    quoted(&offer.name)
                ))
            }));
        }
    }
    let late = (0..market.offers.len()).filter(|&offer| market.steps(offer).is_empty());
    warnings.extend(late.map(|offer| {
        let name = quoted(&market.offers[offer].name);
        WarningCode::NoEffect.with(format!("the offer {name} cannot be ready before the run ends"))
    }));
    Ok(gpu_worth)
}

fn limit_of(supply: &Supply) -> Limit {
    let kind = if supply.cooling.is_some() { LimitKind::Cooling } else { LimitKind::Power };
    Limit { kind, name: supply.name.clone(), limit: Some(supply.counted_share(supply.limit)) }
}

/// Adds an offer to the quotas of the domains that take all of its units. Where units fill one domain after another,
/// and would overload one, the offer gets a quota of as many units as do not.
fn add_quotas(market: &mut Market, offer: usize, enough: f64) -> Result<()> {
    let Offer { name, table, worth } = &market.offers[offer];
    let (name, in_unit) = (name.clone(), table.nodes_in_unit());
    let useful = if *worth > 0.0 { (enough / worth).ceil() as u64 } else { (enough as u64).max(1) };
    let most = useful.min(limits::NODES.most / 2 / market.offers.len() as u64 / in_unit).max(1) as u32;
    let stated = table.most.map(|most| most.0 as f64);
    let cluster_with = |market: &Market, units| -> Result<_> {
        let (scenario, orders) =
            market.scenario_with(&Schedule::default().with(first_lot(market, offer, units)));
        let cluster = Cluster::new(&scenario.document()?).map_err(|error| scenario.locate(error))?;
        Ok((cluster, orders))
    };
    let (cluster, orders) = cluster_with(market, most.max(2))?;
    let is_ordered = |group: usize| orders.contains_key(&cluster.nodes.groups[group].name);
    let ordered = cluster.nodes.groups.iter().find(|group| orders.contains_key(&group.name));
    let unit_watts = ordered.map_or(0.0, |group| in_unit as f64 * group.rated(&cluster.nodes));
    let mut shared = Vec::new();
    for supply in &cluster.plant.supplies {
        let (own, others): (Vec<_>, Vec<_>) =
            loads_on(&cluster, supply).into_iter().partition(|it| is_ordered(it.0));
        if own
            .first()
            .is_some_and(|(_, load)| rated_draw::is_within(f64::from(most.max(2)) * unit_watts, load.amount))
        {
            let (limit, taken) = (limit_of(supply), others.into_iter().map(|(_, load)| load).collect());
            shared.push(limit.clone());
            quota(market, limit, supply.limit, taken).per_unit[offer] = unit_watts;
        }
    }
    let overloaded = |market: &Market, units| -> Result<_> {
        let (cluster, orders) = cluster_with(market, units)?;
        let others = cluster.plant.supplies.iter().filter(|supply| !shared.contains(&limit_of(supply)));
        Ok(rated_draw::overloaded(&cluster, others, market.end, |group| orders.contains_key(group))
            .map(limit_of))
    };
    if let Some(mut limit) = overloaded(market, most)? {
        let (mut fits, mut fails) = (0, most);
        while fails - fits > 1 {
            match overloaded(market, fits.midpoint(fails))? {
                Some(tighter) => (limit, fails) = (tighter, fits.midpoint(fails)),
                None => fits = fits.midpoint(fails),
            }
        }
        own_quota(market, offer, limit, fits.into());
    }
    let by_kind = [(LimitKind::Most, stated), (LimitKind::Other, Some(most.into()))];
    for (kind, units) in by_kind.into_iter().filter_map(|(kind, units)| Some((kind, units?))) {
        own_quota(market, offer, Limit { kind, name: name.clone(), limit: Some(units) }, units);
    }
    Ok(())
}

/// The quota in watts of a domain, which is added if it is new.
fn quota(market: &mut Market, limit: Limit, most: f64, taken: Vec<rated_draw::Load>) -> &mut Quota {
    let known = market.quotas.iter().position(|quota| quota.is_in_watts && quota.limit == limit);
    let index = known.unwrap_or_else(|| {
        market.quotas.push(Quota {
            limit,
            per_unit: vec![0.0; market.offers.len()],
            taken,
            most,
            is_in_watts: true,
        });
        market.quotas.len() - 1
    });
    &mut market.quotas[index]
}

/// Adds a quota on the number of one offer's units.
fn own_quota(market: &mut Market, offer: usize, limit: Limit, most: f64) {
    let per_unit = (0..market.offers.len()).map(|other| f64::from(other == offer)).collect();
    market.quotas.push(Quota { limit, per_unit, taken: Vec::new(), most, is_in_watts: false });
}
