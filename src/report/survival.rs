//! Sentences about what a failover case costs services, jobs and cooling, and about the headroom that would survive it.

use super::phrases::{duration, gpus, money_in, rounded};
use crate::base::wording::{counted, listed};
use crate::study::failover::{Case, Failover, Headroom, ServiceLoss, SpareUnits};

/// A sentence for each service that a loss harms.
pub(super) fn services(case: &Case) -> impl Iterator<Item = String> {
    case.services.iter().map(|service| {
        let ServiceLoss { name, replicas, lost_replicas, hold, .. } = service;
        let lost = format!("The service {name} loses {lost_replicas} of its {}", counted(*replicas, "replica"));
        let opening = if *lost_replicas > 0 { format!("{lost}, and") } else { format!("The service {name}") };
        let Some(hold) = hold.as_ref().filter(|hold| hold.without_slo > 0.0) else {
            return format!("{opening} {} its SLO.", if service.misses_slo() { "misses" } else { "keeps" });
        };
        let down = match hold.down {
            0.0 => String::new(),
            down if down == hold.without_slo => ", in which it is wholly down".to_owned(),
            down => format!(", and wholly down for {}", duration(down)),
        };
        let (at_least, still) = if hold.is_restored { ("", "") } else { ("at least ", " It has not recovered when the simulation ends.") };
        format!(
            "{opening} is without its SLO for {at_least}{}{down}. {} requests miss the SLO, and {} of them are more than its replicas can take at the time.{still}",
            duration(hold.without_slo),
            rounded(hold.requests_late),
            rounded(hold.requests_lost)
        )
    })
}

/// Says how much work the jobs that stop have not saved, with a space in front, if there is any.
pub(super) fn lost_work(case: &Case) -> String {
    let stopped = case.jobs.iter().filter(|job| job.hold.as_ref().map_or(job.moves, |hold| hold.stopped));
    match stopped.fold(0.0, |sum, job| sum + job.lost_work) {
        0.0 => String::new(),
        hours => format!(" They lose {} GPU-hours of unsaved work.", rounded(hours)),
    }
}

/// A sentence for each cooling domain that gets too hot.
pub(super) fn hold_outs(case: &Case) -> impl Iterator<Item = String> {
    case.holds_out.iter().map(|it| {
        let (domain, time) = (&it.domain, duration(it.seconds));
        match case.units {
            Some(_) => format!("{domain} holds out for {time}, and is then at its maximum temperature."),
            None => format!("With no cooling, {domain} would reach its maximum temperature after {time}; its jobs count as stopped at once."),
        }
    })
}

/// Says what would survive some number of `cases`, and what it costs.
pub(super) fn headroom_text(
    headroom: Option<&Headroom>,
    failover: &Failover,
    cases: usize,
) -> Option<String> {
    let (headroom, money) = (headroom?, |amount| money_in(amount, failover.currency.as_deref()));
    let losses = if cases > 1 { "each of these losses" } else { "this loss" };
    let spare =
        headroom.spare.as_ref().map(|SpareUnits { offer, units, gpus: count, capex, yearly_cost }| {
            let costs = [
                capex.map(|it| format!("{} to buy", money(it))),
                yearly_cost.map(|it| format!("{} a year", money(it))),
            ];
            let costs = Vec::from_iter(costs.into_iter().flatten());
            let costs = if costs.is_empty() { String::new() } else { format!(", at {}", listed(costs)) };
            format!(
                "For every job to restart after {losses}, keep {} of {offer} ({}) spare{costs}.",
                counted(*units, "unit"),
                gpus(*count as f64)
            )
        });
    let none = (!headroom.suffices).then(|| {
        format!("More nodes would not let every job restart after {losses}: those that were tried would be lost too, or lack the power, the labels, the data or the quota.")
    });
    let replicas = (headroom.replicas > 0).then(|| {
        let cost = headroom.replica_cost.map(|cost| format!(", which cost {} a year", money(cost)));
        format!(
            "To keep the SLO through {losses}, run {} outside what is lost, on {}{}.{}",
            counted(headroom.replicas, "more replica"),
            gpus(headroom.replica_gpus),
            cost.unwrap_or_default(),
            if spare.is_some() { " Those come on top of the spare ones." } else { "" }
        )
    });
    Some(Vec::from_iter(spare.into_iter().chain(none).chain(replicas)).join(" "))
}
