//! Turns the trials of a search into its result. The chosen schedule is run once more, and on other seeds too.

use itertools::Itertools;

use super::cover::Cover;
use super::market::Market;
use super::result::{
    Alternative, Limit, LimitKind, Obstacle, Odds, Order, OrderPlan, PlannedPeriod, RatedDraw,
};
use super::schedule::Schedule;
use super::survey::{Survey, gpus_of};
use super::trials::Trials;
use crate::base::error::Result;
use crate::base::units::{StartDate, Time};
use crate::cluster::Cluster;
use crate::fit::Reason;
use crate::measure::{Cost, Requirement, Window, ratio};
use crate::study::BatchRunner;
use crate::study::rated_draw::{self, Load};
use crate::study::sample::{PeriodSample, Sample};

/// The most next-best schedules that are given.
const ALTERNATIVES: usize = 3;

/// `last` is what the search tried last with all offers, which stands in if no schedule meets the checks.
pub(super) fn describe(
    batch: &BatchRunner,
    survey: &Survey,
    trials: &Trials<'_>,
    last: &Cover,
    [seeds, other_seeds]: [&[u64]; 2],
) -> Result<OrderPlan> {
    let (market, requirements) = (&survey.market, trials.requirements);
    let best = trials.best().map(|(_, schedule)| schedule);
    let schedule = best.unwrap_or_else(|| nearest(trials, last));
    let simulation = batch.simulation(&market.scenario_with(schedule).0)?;
    let (cluster, dates) = (&simulation.setup.cluster, simulation.setup.start_date.clone());
    let sample = trials.sample(schedule, seeds)?;
    let others = (best.is_some() && simulation.is_seeded()?)
        .then(|| trials.sample(schedule, other_seeds))
        .transpose()?;
    let periods = periods(survey, cluster, requirements, &sample, others.as_ref());
    let odds = others.map(|others| {
        let shares = Vec::from_iter(periods.iter().filter_map(|period| period.odds));
        Odds {
            throughout: others.odds(requirements),
            of_a_period: (!shares.is_empty()).then(|| shares.iter().sum::<f64>() / shares.len() as f64),
            seeds: other_seeds.to_vec(),
        }
    });
    let own = alternative(trials, schedule);
    let is_mixed = periods.iter().any(|period| (period.capacity - period.gpus).abs() > 0.005 * period.gpus);
    Ok(OrderPlan {
        met: best.is_some(),
        proven: false,
        capex: best.map_or(0.0, |_| own.capex),
        orders: best.map_or(Vec::new(), |_| own.orders.clone()),
        obstacle: best.is_none().then(|| obstacle(trials, last, schedule, &sample)),
        nearest: best.is_none().then_some(own),
        cost: mean_cost(&sample, cluster),
        checks: requirements.iter().map(|requirement| sample.evaluate(requirement)).collect(),
        limits: rated_draws(market, schedule),
        alternatives: best.map_or(Vec::new(), |best| alternatives(trials, best)),
        odds,
        periods,
        seeds: seeds.to_vec(),
        tried: trials.all.len(),
        warnings: sample.warnings_about(requirements),
        toml: as_toml(market, schedule, &dates),
        counted_in: cluster.speeds.measured_on.as_deref().filter(|_| is_mixed).map(str::to_owned),
        dates,
        has_rent: market.has_rent(),
    })
}

fn alternative(trials: &Trials<'_>, schedule: &Schedule) -> Alternative {
    let market = trials.market;
    let orders = Vec::from_iter(market.orders(schedule).into_iter().map(|placed| {
        let offer = &market.offers[placed.offer];
        Order {
            offer: offer.name.clone(),
            units: placed.units,
            order_at: placed.at.seconds(),
            ready_at: placed.ready.seconds(),
            until: (placed.retired < market.end).then(|| placed.retired.seconds()),
            is_rented: offer.table.is_rented(),
            gpus: offer.table.gpus_in_unit() * u64::from(placed.units),
            capex: offer.table.capex.map_or(0.0, |each| each.0 * f64::from(placed.units)),
            cost: market.cost(&placed),
        }
    }));
    let capex = orders.iter().fold(0.0, |sum, order| sum + order.capex);
    Alternative { capex, tco: trials.all[schedule].tco, orders }
}

/// The cheapest schedule that meets the checks for each other set of offers, and then those with other numbers of units.
/// One that only adds units to the best is no alternative.
fn alternatives(trials: &Trials<'_>, best: &Schedule) -> Vec<Alternative> {
    let units = |schedule: &&Schedule| {
        Vec::from_iter(trials.market.offers.iter().enumerate().map(|(index, offer)| {
            let lots = schedule.of(index).map(|lot| lot.units);
            if offer.table.is_rented() { lots.max().unwrap_or(0) } else { lots.sum() }
        }))
    };
    let has_fewer =
        |schedule: &&Schedule| units(schedule).into_iter().zip(units(&best)).any(|(own, best)| own < best);
    let ranked = Vec::from_iter(trials.met().filter(has_fewer));
    let by_offers = ranked.iter().copied().unique_by(|schedule| schedule.offers());
    let distinct = by_offers.chain(ranked.iter().copied()).unique_by(units);
    let chosen = distinct.take(ALTERNATIVES).sorted_by_key(|&schedule| &trials.all[schedule].rank);
    chosen.map(|schedule| alternative(trials, schedule)).collect()
}

/// Of the schedules that are short in the fewest periods: the last, if some limit has stopped it, and else the cheapest.
fn nearest<'a>(trials: &'a Trials<'_>, last: &'a Cover) -> &'a Schedule {
    if last.stopped_by.iter().flatten().any(|limit| limit.kind < LimitKind::LeadTime) {
        return &last.schedule;
    }
    let simulated = trials.all.iter().filter(|(_, trial)| trial.is_simulated);
    let nearest =
        simulated.min_by_key(|(_, trial)| (trial.is_short.iter().filter(|&&it| it).count(), &trial.rank));
    nearest.map_or(&last.schedule, |(schedule, _)| schedule)
}

fn obstacle(
    trials: &Trials<'_>,
    Cover { stopped_by, .. }: &Cover,
    nearest: &Schedule,
    sample: &Sample,
) -> Obstacle {
    let is_short = &trials.all[nearest].is_short;
    let short = || (0..is_short.len()).filter(|&period| is_short[period]);
    let limit_in = |period: usize| stopped_by[period].clone().filter(|limit| !limit.is_other());
    let failed = trials.requirements.iter().map(|it| sample.evaluate(it)).find(|result| !result.met);
    let wait_reason = sample.main_reason().filter(|_| short().next().is_some());
    // Where jobs wait for their quota, a lead time is only the first thing that would have to change.
    let is_beyond_nodes = wait_reason == Some(Reason::Quota) && short().any(|it| limit_in(it).is_none());
    let limited = short().find_map(|period| Some((period, limit_in(period)?))).filter(|_| !is_beyond_nodes);
    let start = |period| trials.market.span_of(period).start.seconds();
    let (at, limit) = match limited {
        Some((period, limit)) => (start(period), limit),
        None => (
            failed.as_ref().and_then(|it| it.period).or(short().next().map(start)).unwrap_or(0.0),
            Limit { name: failed.map(|it| it.check).unwrap_or_default(), ..Limit::OTHER },
        ),
    };
    Obstacle { limit, at, wait_reason }
}

fn mean_cost(sample: &Sample, cluster: &Cluster) -> Cost {
    let mean = |name: &str| sample.mean(&format!("cost.{name}"));
    let [total, depreciation, running, energy, rent, credits, tco] =
        ["total", "depreciation", "running", "energy", "rent", "credits", "tco"]
            .map(|name| mean(name).unwrap_or(0.0));
    Cost {
        currency: cluster.currency().map(str::to_owned),
        per_work: mean("per_work"),
        per_productive_gpu_hour: mean("per_productive_gpu_hour"),
        total,
        depreciation,
        running,
        energy,
        rent,
        credits,
        tco,
        has_unpriced_nodes: Cost::leaves_out_nodes(cluster),
    }
}

fn periods(
    survey: &Survey,
    cluster: &Cluster,
    requirements: &[Requirement],
    sample: &Sample,
    others: Option<&Sample>,
) -> Vec<PlannedPeriod> {
    let groups = &cluster.nodes.groups;
    let loads = groups.iter().map(|group| Load {
        installed: group.installed..group.retired,
        amount: group.rated(&cluster.nodes) * group.nodes.len() as f64,
    });
    let periodic = Vec::from_iter(requirements.iter().filter(|requirement| requirement.is_of_each_period));
    let others = others.filter(|_| !periodic.is_empty()).map(Sample::periods).unwrap_or_default();
    let describe = |period: PeriodSample<'_>| {
        let (first, mean) = (period.0[0], |path| period.mean(path).unwrap_or(0.0));
        let span = survey.market.span_of(first.index);
        let [mut installed, mut worth] = [0.0; 2];
        for group in groups {
            let time = Window { start: span.start, end: span.end }.overlap(group.installed, group.retired);
            installed += gpus_of(group) * time.seconds();
            worth += gpus_of(group) * time.seconds() * survey.gpu_worth(group);
        }
        let gpus = period.mean_of(|it| Some(it.capacity)).unwrap_or(0.0);
        let on_others = others.iter().find(|other| other.0[0].index == first.index);
        PlannedPeriod {
            start: first.start,
            end: first.end,
            demand: period.mean_of(|it| Some(it.demand)).unwrap_or(0.0),
            capacity: gpus * ratio(worth, installed),
            gpus,
            rated_power: rated_draw::peak(loads.clone(), &span).0,
            peak_power: period.mean("peak_power"),
            wait_mean: mean("wait.mean"),
            wait_p95: mean("wait.p95"),
            cost: mean("cost.tco"),
            failed: periodic.iter().filter(|it| period.fails(it)).map(|it| it.text.clone()).collect(),
            odds: on_others.and_then(|other| other.mean_of(|it| Some(f64::from(it.failed.is_empty())))),
            label: first.label.clone(),
        }
    };
    sample.periods().into_iter().map(describe).collect()
}

fn rated_draws(market: &Market, schedule: &Schedule) -> Vec<RatedDraw> {
    let draws = market.quotas.iter().filter(|quota| quota.is_in_watts).map(|quota| {
        let (rated, at) = market.peak(quota, schedule, &(Time::ZERO..market.end));
        let mut units = quota.per_unit.iter().filter(|&&watts| watts > 0.0);
        RatedDraw {
            limit: quota.limit.clone(),
            rated: rated * ratio(quota.limit.limit.unwrap_or(0.0), quota.most),
            at: at.seconds(),
            is_full: !units.any(|watts| rated_draw::is_within(rated + watts, quota.most)),
        }
    });
    draws.collect()
}

/// Writes a schedule as `[orders]`, with dates where they are exact.
fn as_toml(market: &Market, schedule: &Schedule, dates: &StartDate) -> String {
    let moment = |time: Time| {
        let date = Some(dates.moment(time)).filter(|date| dates.read(date).is_ok_and(|read| read == time));
        date.unwrap_or_else(|| time.exact()).into()
    };
    let tables = market.tables(schedule, moment);
    let lines = tables.iter().map(|(name, keys)| format!("{} = {keys}\n", crate::scenario::dotted(&[name])));
    std::iter::once("[orders]\n".to_owned()).chain(lines).collect()
}
