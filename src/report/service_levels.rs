//! Sentences about services and their SLOs, tenants' contracts, and cost.

use super::phrases::{
    amount, duration, in_place, large_count, money_in, percent, precise_duration, reason_text, rounded,
    slowdown_text, three_digits, wrapped,
};
use crate::base::units::{StartDate, Time};
use crate::base::wording::{counted, grouped, listed, printable};
use crate::fit::Reason;
use crate::measure::{
    ContractFigures, Cost, Notice, ServiceFigures, SloMisses, State, Summary, Tier, Tiers, TokenFigures,
    Topic,
};
use crate::serving::{ModelServer, Server, Target};
use crate::study::Setup;
use crate::workload::Service;

/// The most services, and the most contracts, that the terminal summary describes.
const MAX_LISTED: usize = 6;

/// Returns this section of a run's terminal summary.
pub(super) fn lines(summary: &Summary, setup: &Setup) -> Vec<String> {
    let rest = summary.services.len().saturating_sub(MAX_LISTED)
        + summary.contracts.len().saturating_sub(MAX_LISTED);
    let sentences =
        services(summary, setup).take(MAX_LISTED).chain(contracts(summary, setup).take(MAX_LISTED));
    let rest = (rest > 0).then(|| format!("The JSON summary has {} more.", grouped(rest as u64)));
    let sentences =
        sentences.chain(rest).chain(summary.tiers.as_ref().map(tiers)).chain(summary.cost.as_ref().map(cost));
    sentences.map(|sentence| wrapped(&printable(&sentence))).collect()
}

/// Returns a sentence for each service, in the order of `summary.services`.
pub(super) fn services(summary: &Summary, setup: &Setup) -> impl Iterator<Item = String> {
    summary
        .services
        .iter()
        .zip(&setup.workload.services)
        .map(|(figures, config)| service(figures, config, setup))
}

/// Returns a sentence for each contract, in the order of `summary.contracts`.
pub(super) fn contracts(summary: &Summary, setup: &Setup) -> impl Iterator<Item = String> {
    summary
        .contracts
        .iter()
        .zip(&setup.rules.contracts.all)
        .map(|(figures, config)| contract(figures, config.target, setup.cluster.currency()))
}

/// Says how well a service met its SLO, and how much of the time it was not fully usable.
pub(super) fn service(figures: &ServiceFigures, service: &Service, setup: &Setup) -> String {
    let currency = setup.cluster.currency();
    let ServiceFigures { name, attainment, peak_replicas, requests, unanswered, states, .. } = figures;
    let outcome = match &*service.server {
        _ if *requests == 0.0 => "had no requests".to_owned(),
        Server::Queue { target, .. } if *attainment == 1.0 => {
            format!("met its SLO ({}) throughout", slo_text("", target))
        }
        Server::Queue { target, .. } => {
            format!(
                "missed its SLO ({}) for {} of its requests ({})",
                slo_text("", target),
                percent(1.0 - attainment),
                late_requests(figures)
            )
        }
        Server::Model(server) => model_outcome(figures, server),
    };
    let bad_states = [
        (states.degraded, "degraded"),
        (states.constrained, "constrained"),
        (states.unavailable, "unavailable"),
    ];
    let bad_states = Vec::from_iter(
        bad_states
            .iter()
            .filter(|(share, _)| *share > 0.0)
            .map(|(share, state)| format!("{state} for {}", percent(*share))),
    );
    let bad_states = (!bad_states.is_empty()).then(|| format!(" It was {} of the time.", listed(bad_states)));
    let unanswered = (*unanswered >= 0.5)
        .then(|| format!(" {} got no answer.", counted(unanswered.round() as u64, "request")));
    let tokens =
        figures.tokens.as_ref().filter(|_| *requests > 0.0).map(|tokens| token_sentences(tokens, currency));
    let has_slo = service.server.model().is_none_or(ModelServer::has_slo);
    let misses = has_slo.then(|| miss_sentences(&figures.misses, &setup.start_date));
    let rest = [misses, unanswered, bad_states, tokens].map(Option::unwrap_or_default).concat();
    format!("The service {name} {outcome}, with up to {}.{rest}", counted(*peak_replicas, "replica"))
}

/// Words one part of an SLO, as in `p99 TTFT under 2s`. `what` ends in a space, unless it is empty.
fn slo_text(what: &str, target: &Target) -> String {
    format!(
        "p{} {what}under {}",
        amount(100.0 * target.quantile),
        Time::from_millis(target.below as u64).exact()
    )
}

fn model_outcome(figures: &ServiceFigures, server: &ModelServer) -> String {
    let requests = large_count(figures.requests);
    if !server.has_slo() {
        return format!("had {requests} requests and no SLO");
    }
    let targets = server.targets.iter().zip(["TTFT ", "TPOT ", "latency "]);
    let slo = Vec::from_iter(targets.filter_map(|(target, what)| Some(slo_text(what, target.as_ref()?))))
        .join(", ");
    match figures.misses.spells {
        0 => format!(
            "met its SLO ({slo}) throughout, and answered {} of its {requests} requests within those limits",
            percent(figures.attainment)
        ),
        _ => format!(
            "missed its SLO ({slo}), and left {} of its requests outside those limits ({})",
            percent(1.0 - figures.attainment),
            late_requests(figures)
        ),
    }
}

/// Counts the requests that do not count as attained, as in `27,000 of 2.10 million`.
fn late_requests(&ServiceFigures { requests, attainment, .. }: &ServiceFigures) -> String {
    format!("{} of {}", large_count(requests * (1.0 - attainment)), large_count(requests))
}

/// Says when a service missed its SLO, and the main cause. Each sentence has a space in front.
fn miss_sentences(
    SloMisses { spells, length, worst, by_cause, .. }: &SloMisses,
    dates: &StartDate,
) -> String {
    let Some((main, &late)) = by_cause.iter().max_by(|(_, a), (_, b)| a.total_cmp(b)) else {
        return String::new();
    };
    let worst = format!("from {} for {}", dates.moment(worst.start), worst.end - worst.start);
    let when = match spells {
        1 => worst,
        _ => format!("{} times, for {length} in all, and worst {worst}", grouped(*spells)),
    };
    let why = match (main.state, main.cause, Reason::of_cause(main.cause)) {
        (State::Degraded, cause, _) | (_, cause @ ("demand" | "restart"), _) => {
            format!("it was {}", slowdown_text(cause))
        }
        (.., Some(reason)) => format!("it lacked replicas, since {}", reason_text(reason)),
        (_, "rejected", _) => "its replicas could never fit".to_owned(),
        (_, cause, _) => format!("its replicas had been evicted for {cause}"),
    };
    let share = match by_cause.len() {
        1 => "The cause".to_owned(),
        _ => format!("The main cause, of {} of the misses,", percent(late / by_cause.values().sum::<f64>())),
    };
    format!(" It missed the SLO {when}. {share} was that {why}{}.", in_place(main.place.as_deref()))
}

/// Gives a language model's latencies and tokens, and where its step times come from. Each sentence has a space in front.
fn token_sentences(tokens: &TokenFigures, currency: Option<&str>) -> String {
    let latencies =
        [("time to the first token (TTFT)", tokens.ttft), ("time per output token (TPOT)", tokens.tpot)];
    let latencies = Vec::from_iter(latencies.into_iter().filter_map(|(name, figures)| {
        figures
            .map(|it| format!("{name} was {} (p99 {})", precise_duration(it.mean), precise_duration(it.p99)))
    }));
    let latencies =
        (!latencies.is_empty()).then(|| format!(" Its mean {}.", latencies.join(", and its mean ")));
    let costs = [
        tokens.cost_per_million_tokens.map(|cost| money_in(cost, currency)),
        tokens.kwh_per_million_tokens.map(|kwh| format!("{} kWh", three_digits(kwh))),
    ];
    let costs = Vec::from_iter(costs.into_iter().flatten());
    let costs = (!costs.is_empty()).then(|| format!(", and a million of them took {}", listed(costs)));
    let made = format!(
        " It made {} output tokens a second{}.",
        rounded(tokens.tokens_per_second),
        costs.unwrap_or_default()
    );
    let source = match tokens.calibration {
        Some(it) => format!(
            " Its step times are fitted to {}, whose mean TTFT they miss by {:+.1}%, TPOT by {:+.1}% and latency by {:+.1}%.",
            counted(it.measured, "measured request"),
            100.0 * it.ttft_error,
            100.0 * it.tpot_error,
            100.0 * it.latency_error
        ),
        None => " Its step times come from the data sheet, and are not calibrated.".to_owned(),
    };
    latencies.unwrap_or_default() + &made + &source
}

/// Says how many requests a contract kept, against the `target` share, and what the breaches cost.
fn contract(figures: &ContractFigures, target: f64, currency: Option<&str>) -> String {
    let ContractFigures { name, all, substituted, breaches, missed_periods, periods, resilience, .. } =
        figures;
    let mut text = match all.requests {
        0 => format!("The contract {name} covered no request."),
        requests => {
            let kept = grouped(all.kept);
            let share = percent(all.attainment);
            let verdict = match (*missed_periods, periods.len()) {
                (0, _) => "met".to_owned(),
                (_, 1) => "missed".to_owned(),
                (missed, all) => format!("missed in {} of {}", grouped(missed), counted(all, "period")),
            };
            let (requests, target) = (counted(requests, "request"), amount(100.0 * target));
            format!(
                "The contract {name} kept {kept} of {requests} ({share}), and its target of {target}% was {verdict}."
            )
        }
    };
    let mut causes = Vec::from_iter(breaches.iter().filter(|(_, count)| **count > 0));
    causes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    if !causes.is_empty() {
        text += &format!(
            " Breaches: {}.",
            listed(causes.iter().map(|(cause, count)| format!("{} for {cause}", grouped(**count))))
        );
    }
    if *substituted > 0 {
        text += &format!(" {} took the fallback.", counted(*substituted, "request"));
    }
    if let Some(share) = resilience {
        text += &format!(" Its jobs could have survived each loss for {} of the time.", percent(*share));
    }
    if all.bill > 0.0 {
        let [bill, credit] = [all.bill, all.credit].map(|amount| money_in(amount, currency));
        text += &format!(" The bill is {bill}, less a credit of {credit}.");
    }
    text
}

/// Compares the tenants that have a contract with the best-effort ones.
pub(super) fn tiers(Tiers { guaranteed, best_effort }: &Tiers) -> String {
    let [with, without] = [guaranteed, best_effort].map(|&Tier { jobs, gpu_hours, wait }| {
        format!(
            "{}, a mean wait of {} and {} GPU-hours",
            counted(jobs, "job"),
            duration(wait.mean),
            rounded(gpu_hours)
        )
    });
    format!("Tenants with a contract had {with}; the others had {without}.")
}

/// Gives the TCO, and its parts if it has several.
pub(super) fn cost(cost: &Cost) -> String {
    let money = |amount| money_in(amount, cost.currency.as_deref());
    let each = cost.per_work.map(|each| money(each) + " for each GPU-hour of work");
    let parts = [
        (cost.depreciation, "depreciation"),
        (cost.running, "running cost"),
        (cost.energy, "energy"),
        (cost.rent, "rent"),
        (cost.credits, "SLA credits"),
    ];
    let parts = Vec::from_iter(parts.into_iter().filter(|&(amount, _)| amount > 0.0));
    if cost.tco == cost.rent {
        let each = each.map(|each| format!(", which is {each}"));
        return format!("The nodes cost {}{}.", money(cost.total), each.unwrap_or_default());
    }
    let parts = match parts[..] {
        [(_, name)] => format!(", all for {name}"),
        _ => format!(
            ": {}",
            listed(parts.iter().map(|&(amount, name)| format!("{} for {name}", money(amount))))
        ),
    };
    let credits = if cost.credits > 0.0 { "Without the credits, that" } else { "That" };
    let remark = match cost.has_unpriced_nodes {
        true => Some(" It leaves out what the nodes that have no price cost to own.".to_owned()),
        false => each.map(|each| format!(" {credits} is {each}.")),
    };
    format!("The TCO is {}{parts}.{}", money(cost.tco), remark.unwrap_or_default())
}

/// Words a notice to a tenant as a clause that can follow "should have been told that".
pub(super) fn notice(
    Notice { topic, cause: why, place, since, places, .. }: &Notice,
    dates: &StartDate,
) -> String {
    let since = dates.moment(*since);
    let at = in_place(place.as_deref());
    let nodes = place.as_deref().unwrap_or_default();
    match (topic, *why) {
        (Topic::Late, _) => match Reason::of_cause(why) {
            Some(reason) => {
                let at =
                    if reason == Reason::Topology && place.is_some() { format!(" ({nodes})") } else { at };
                format!(
                    "the contract is breached: the job has not started, mostly because {}{at}",
                    reason_text(reason)
                )
            }
            None => "the contract is breached: the job could never fit".to_owned(),
        },
        (Topic::Degraded, _) => {
            format!("the contract is breached: since {since} the job has been degraded by {why}{at}")
        }
        (Topic::Evicted, _) => {
            format!(
                "the contract is breached: the job was evicted at {since} for {why}{at}, and has not started again"
            )
        }
        (Topic::AtRisk, _) => format!("its jobs could no longer all restart if {nodes} were lost ({why})"),
        (Topic::FewerPlaces, _) => {
            format!(
                "if {nodes} were lost, its jobs would have only {} to fail over to",
                counted(places.unwrap_or(0), "place")
            )
        }
        (Topic::Substitution, "gpu") => format!("the job runs on another GPU model, on {nodes}"),
        (Topic::Substitution, _) => format!("the job is spread wider than it asked for, on {nodes}"),
        (Topic::Relocation, "throttled") => format!("the job is to move to {nodes}, away from throttling"),
        (Topic::Relocation, "defragment") => format!("the job is to move to {nodes}, to make room"),
        (Topic::Relocation, _) => format!("the job was evicted for {why}{at}, and has to start again"),
    }
}
