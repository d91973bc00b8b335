//! The output of `rackwise plan` for a scenario with offers: what to order and when, each period, and what binds.

use indexmap::IndexMap;

use super::columns::aligned;
use super::metrics::check_result_text;
use super::phrases::{duration, money, money_in, reason_text, rounded, wrapped};
use super::service_levels;
use crate::base::units::Power;
use crate::base::wording::{counted, grouped, listed, printable};
use crate::fit::Reason;
use crate::study::orders::{Alternative, Limit, LimitKind, Obstacle, Order, OrderPlan};

/// A table with its header, and the alignment of its columns.
pub(super) type Table = (Vec<Vec<String>>, &'static str);

pub(crate) fn text(plan: &OrderPlan) -> String {
    let paragraph = |sentences: Vec<String>| wrapped(&printable(&sentences.join(" "))) + "\n";
    let table =
        |(rows, alignment): Table| if rows.len() > 1 { aligned(&rows, alignment) } else { String::new() };
    let binds = binds(plan).into_iter().map(|sentence| wrapped(&printable(&format!("  {sentence}"))) + "\n");
    let alternatives = table(alternative_rows(plan));
    let sections = [
        paragraph(answer(plan)) + &table(order_rows(plan)),
        table(period_rows(plan)) + &units_note(plan).map(|note| paragraph(vec![note])).unwrap_or_default(),
        format!("What binds:\n{}", binds.collect::<String>()),
        if alternatives.is_empty() { alternatives } else { format!("The next-best plans:\n{alternatives}") },
        paragraph(reliability(plan)),
    ];
    Vec::from_iter(sections.into_iter().filter(|section| !section.is_empty())).join("\n")
}

/// The orders of the plan, or else of the schedule that comes nearest.
pub(super) fn shown_orders(plan: &OrderPlan) -> &[Order] {
    plan.nearest.as_ref().map_or(&plan.orders, |nearest| &nearest.orders)
}

/// Sums up orders by offer, as in `buy 6 units of rack, and rent up to 2 units of cloud`.
fn purchases(orders: &[Order]) -> String {
    let mut by_offer = IndexMap::<_, Vec<_>>::new();
    orders.iter().for_each(|order| by_offer.entry(&order.offer).or_default().push(order));
    let parts = by_offer.into_iter().map(|(offer, own)| {
        let held_at =
            |time| own.iter().filter(move |it| it.ready_at <= time && it.until.is_none_or(|end| time < end));
        let at_once = own.iter().map(|order| held_at(order.ready_at).map(|it| it.units).sum::<u32>()).max();
        match own[0].is_rented {
            true => format!("rent up to {} of {offer}", counted(at_once.unwrap_or(0), "unit")),
            false => {
                format!("buy {} of {offer}", counted(own.iter().map(|it| it.units).sum::<u32>(), "unit"))
            }
        }
    });
    if orders.is_empty() { "order nothing".to_owned() } else { listed(parts) }
}

/// The answer in a few sentences: what to order and what it costs, or else what stops every plan.
pub(super) fn answer(plan: &OrderPlan) -> Vec<String> {
    let (orders, dates) = (shown_orders(plan), &plan.dates);
    let capex = orders.iter().fold(0.0, |sum, order| sum + order.capex);
    let capex =
        (capex > 0.0).then(|| format!(", for a capex of {}", money_in(capex, plan.cost.currency.as_deref())));
    let capex = capex.unwrap_or_default();
    let end = dates.day_at(plan.periods.last().map_or(0.0, |period| period.end));
    let first = orders.iter().map(|order| order.order_at).reduce(f64::min);
    let mut sentences = match (&plan.obstacle, first) {
        (Some(obstacle), _) => vec![
            format!("No plan meets the checks. {}", obstacle_text(obstacle, plan)),
            format!("The one that comes nearest is to {}{capex}.", purchases(orders)),
        ],
        (None, None) => vec![format!("Order nothing: the cluster meets the checks as it is, until {end}.")],
        (None, Some(first)) => vec![
            format!("To meet the checks until {end}, {}{capex}.", purchases(orders)),
            format!("The first order is due by {}.", dates.moment_at(first)),
        ],
    };
    sentences.extend(plan.odds.as_ref().map(|odds| {
        let periods = odds.of_a_period.map(|share| format!("{:.0}% in any one period, and ", 100.0 * share));
        format!(
            "The odds that the checks hold are {}{:.0}% throughout.",
            periods.unwrap_or_default(),
            100.0 * odds.throughout
        )
    }));
    sentences.extend((plan.cost.tco > 0.0).then(|| service_levels::cost(&plan.cost)));
    sentences
}

fn obstacle_text(Obstacle { limit, at, wait_reason }: &Obstacle, plan: &OrderPlan) -> String {
    let (name, size) = (&limit.name, limit.limit.unwrap_or(0.0));
    let cause = match limit.kind {
        LimitKind::Power | LimitKind::Cooling => format!("{} allows no more nodes", limit_text(limit)),
        LimitKind::Most => format!("{name} has no more than {} to offer", counted(size as u64, "unit")),
        LimitKind::LeadTime => {
            format!("nothing can have come, since the quickest offer, {name}, takes {}", duration(size))
        }
        LimitKind::Other => {
            let reason = wait_reason.filter(|&reason| reason != Reason::Busy);
            let reason =
                reason.map(|reason| format!(": a job waited mostly because {}", reason_text(reason)));
            format!("{name} fails, and more nodes do not help{}", reason.unwrap_or_default())
        }
    };
    format!("In the period from {}, {cause}.", plan.dates.day_at(*at))
}

fn limit_text(Limit { kind, name, limit }: &Limit) -> String {
    let what = if *kind == LimitKind::Power { "power limit" } else { "cooling capacity" };
    format!("the {what} of {name}, {},", Power(limit.unwrap_or(0.0)))
}

/// Says which checks fail or come nearest their bounds, how full power and cooling get, and whether time is short.
pub(super) fn binds(plan: &OrderPlan) -> Vec<String> {
    // Every plan checks that no job is rejected, which is worth a word only if one is.
    let checks =
        plan.checks.iter().filter(|check| !check.met || check.metric != "jobs.rejected").map(|check| {
            let verdict = if check.met { "holds in the mean: at worst" } else { "fails:" };
            format!("{} {verdict} {}.", check.check, check_result_text(check, plan.seeds.len()))
        });
    let limits = plan.limits.iter().map(|draw| {
        let room = if draw.is_full { ", which is too little for another unit" } else { "" };
        let (left, from) = (draw.limit.limit.unwrap_or(0.0) - draw.rated, plan.dates.day_at(draw.at));
        let limit = limit_text(&draw.limit);
        match left < -1.0 {
            true => format!("From {from} {limit} is {} short of the nodes' rated draw.", Power(-left)),
            false => {
                format!("Of {limit} the nodes' rated draw leaves {} from {from}{room}.", Power(left.max(0.0)))
            }
        }
    });
    let urgent = shown_orders(plan).iter().find(|order| order.order_at == 0.0 && order.ready_at > 0.0);
    let urgent =
        urgent.map(|order| format!("The lead time of {}: it has to be ordered at once.", order.offer));
    checks.chain(limits).chain(urgent).collect()
}

/// Says how far the plan is known to be the cheapest, and its odds.
pub(super) fn reliability(plan: &OrderPlan) -> Vec<String> {
    let tried = counted(plan.tried, "schedule");
    let search = match (plan.proven, plan.met) {
        (true, true) if plan.has_rent => {
            "No other schedule is cheaper, with rent by whole periods.".to_owned()
        }
        (true, true) => "No other schedule is cheaper.".to_owned(),
        (true, false) => "The search has ruled out every schedule.".to_owned(),
        (false, true) => {
            format!("It is the cheapest of {tried} that were simulated; a cheaper one may exist.")
        }
        (false, false) => format!("The search simulated {tried}."),
    };
    let odds = plan.odds.as_ref().map(|odds| {
        let (chosen, others) = (counted(plan.seeds.len(), "seed"), odds.seeds.len());
        let advice = (odds.throughout < 1.0)
            .then_some(" For better odds, put the checks under require_every_seed, and raise --seeds.");
        format!(
            "The plan was chosen on {chosen}, and its odds are from {others} others.{}",
            advice.unwrap_or_default()
        )
    });
    [search].into_iter().chain(odds).collect()
}

pub(super) fn units_note(plan: &OrderPlan) -> Option<String> {
    plan.counted_in.as_ref().map(|model| format!("Demand and capacity are in GPUs as fast as {model}."))
}

/// A title with the plan's currency.
pub(super) fn priced(title: &str, plan: &OrderPlan) -> String {
    plan.cost.currency.as_ref().map_or(title.to_owned(), |currency| format!("{title}, {currency}"))
}

/// Puts a header above some rows, and empties the title of a column that has no cell.
fn with_titles<const N: usize>(titles: [&str; N], rows: Vec<[String; N]>) -> Vec<Vec<String>> {
    let title =
        |column: usize| if rows.iter().any(|row| !row[column].is_empty()) { titles[column] } else { "" };
    let header = Vec::from_iter((0..N).map(|column| title(column).to_owned()));
    [header].into_iter().chain(rows.iter().map(|row| row.to_vec())).collect()
}

pub(super) fn order_rows(plan: &OrderPlan) -> Table {
    let day = |seconds| plan.dates.day_at(seconds);
    let rows = shown_orders(plan).iter().map(|order| {
        let [capex, rent] = [!order.is_rented, order.is_rented];
        [
            day(order.order_at),
            order.offer.clone(),
            grouped(order.units.into()),
            grouped(order.gpus),
            day(order.ready_at),
            order.until.map(day).unwrap_or_default(),
            if capex { money(order.capex) } else { String::new() },
            if rent { money(order.cost) } else { String::new() },
        ]
    });
    let (capex, rent) = (priced("Capex", plan), priced("Rent", plan));
    (
        with_titles(["Order by", "Offer", "Units", "GPUs", "Ready", "Until", &capex, &rent], rows.collect()),
        "<<>><<>>",
    )
}

pub(super) fn period_rows(plan: &OrderPlan) -> Table {
    let digits = if plan.periods.iter().all(|period| period.rated_power < 1e6) { 3 } else { 2 };
    let megawatts = |watts: f64| format!("{:.digits$}", watts / 1e6);
    let rows = plan.periods.iter().map(|period| {
        [
            period.label.clone(),
            rounded(period.demand),
            rounded(period.capacity),
            if period.rated_power > 0.0 { megawatts(period.rated_power) } else { String::new() },
            period.peak_power.map(megawatts).unwrap_or_default(),
            duration(period.wait_mean).to_string(),
            duration(period.wait_p95).to_string(),
            if plan.cost.tco > 0.0 { grouped(period.cost.round() as u64) } else { String::new() },
            period.odds.map(|odds| format!("{:.0}%", 100.0 * odds)).unwrap_or_default(),
            if period.failed.is_empty() {
                String::new()
            } else {
                format!("fails {}", period.failed.join("; "))
            },
        ]
    });
    let cost = priced("TCO", plan);
    let titles = ["From", "Demand", "Capacity", "Rated MW", "Peak MW", "Mean wait", "p95", &cost, "Odds", ""];
    (with_titles(titles, rows.collect()), "<>>>>>>>><")
}

pub(super) fn alternative_rows(plan: &OrderPlan) -> Table {
    let rows = plan.alternatives.iter().map(|Alternative { capex, tco, orders }| {
        let more = tco - plan.cost.tco;
        [
            money(*tco),
            format!("{}{}", if more < 0.0 { "-" } else { "+" }, money(more.abs())),
            money(*capex),
            purchases(orders),
        ]
    });
    (with_titles([&priced("TCO", plan), "More", &priced("Capex", plan), ""], rows.collect()), ">>><")
}
