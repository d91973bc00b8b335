//! From the spreadsheet's answer down to the true one.

use super::phrases::{amount, gpus, length, obstacle, percent, wrapped};
use crate::study::failover::{Case, Displaced, Failover};
use crate::wording::{counted, listed, printable};

/// So many cases and jobs are shown. The JSON has them all.
const CASES: usize = 8;
const JOBS: usize = 10;

pub(crate) fn text(Failover { at, cases, min_priority, preempt, .. }: &Failover) -> String {
    let Some(worst) = cases.first() else { return "There is nothing to lose.\n".to_owned() };
    let short = cases.iter().filter(|case| case.sustained < case.displaced).count();
    let evicting = if *preempt { ", and they may evict the others" } else { "" };
    let mut lines = Vec::from_iter(
        min_priority.map(|least| format!("Only jobs of priority {least} or more count{evicting}.")),
    );
    if cases.len() > 1 {
        let tried = counted(cases.len(), "case");
        lines.push(match short {
            0 => {
                format!("At {}, every displaced job could restart in all {tried}. The largest:", length(*at))
            }
            _ => format!(
                "At {}, some jobs could not restart in {} of {tried}. The worst:",
                length(*at),
                amount(short as f64)
            ),
        });
        lines.push("  capacity  displaced       free  sustained    evicted  lost".to_owned());
        lines.extend(cases.iter().take(CASES).map(|case| {
            let [displaced, free, sustained, evicted] =
                [case.displaced, case.free, case.sustained, case.evicted].map(amount);
            format!(
                "{:>10} {displaced:>10} {free:>10} {sustained:>10} {evicted:>10}  {}",
                percent(case.capacity),
                lost(case)
            )
        }));
        lines.push(String::new());
    }
    lines.extend(figures(worst, *at));
    lines.extend(jobs(worst));
    let unproven = cases[1..].iter().filter(|case| case.bound > case.sustained).count();
    lines.extend((unproven > 0).then(|| {
        format!(
            "\nIn {} a better packing may exist; raise --effort to search further.",
            counted(unproven, "other case")
        )
    }));
    lines.iter().map(|line| line.split('\n').map(printable).collect::<Vec<_>>().join("\n") + "\n").collect()
}

fn lost(case: &Case) -> String {
    let names = printable(&listed(&case.lost));
    case.units.map_or(names.clone(), |units| format!("{} of {names}", counted(units, "unit")))
}

fn figures(case: &Case, at: f64) -> Vec<String> {
    let losing = format!("Losing {} at {}", lost(case), length(at));
    if case.jobs.is_empty() {
        return vec![format!("{losing} displaces no job.")];
    }
    let (displaced, sustained) = (gpus(case.displaced), amount(case.sustained));
    let opening = format!(
        "{losing} displaces {displaced} in {}, of which {sustained} ({}) could restart and keep going.",
        counted(case.jobs.len(), "job"),
        percent(case.capacity)
    );
    let proof = if case.bound > case.sustained {
        format!("a better packing might reach {}", amount(case.bound))
    } else {
        "no packing does better".to_owned()
    };
    let rows = [
        (case.free, "free", "on the remaining nodes: the spreadsheet's answer".to_owned()),
        (case.alone, "alone", "could restart, if each job were the only one to move".to_owned()),
        (
            case.placed,
            "placed",
            "fit all together, by shape, configuration, data, quota and reservations".to_owned(),
        ),
        (case.sustained, "sustained", format!("also have the power and the cooling; {proof}")),
    ];
    let evicted = (case.evicted > 0.0)
        .then(|| (case.evicted, "evicted", "of jobs of lower priority, to make room".to_owned()));
    let mut lines = vec![wrapped(&opening)];
    lines.extend(
        rows.into_iter()
            .chain(evicted)
            .map(|(gpus, name, meaning)| format!("{:>10}  {name:<10} {meaning}", amount(gpus))),
    );
    lines.extend(case.hold.as_ref().map(|hold| {
        let last = hold.all_resumed_after.map(|after| format!(", the last after {}", length(after))).unwrap_or_default();
        let (resumed, throttled) = (amount(hold.resumed), amount(hold.throttled));
        format!("\n{}", wrapped(&format!("Played on for {} under the scenario's scheduler, work resumes on {resumed} of those GPUs{last}, and is throttled on {throttled}.", length(hold.seconds))))
    }));
    lines
}

/// Those that are left out come first, and then the largest.
fn jobs(case: &Case) -> Vec<String> {
    let mut jobs: Vec<_> = case.jobs.iter().collect();
    jobs.sort_by(|a, b| b.reason.is_some().cmp(&a.reason.is_some()).then(b.gpus.total_cmp(&a.gpus)));
    let rest = (jobs.len() > JOBS)
        .then(|| format!("  and {} more, which --json lists", amount((jobs.len() - JOBS) as f64)));
    (!jobs.is_empty())
        .then(String::new)
        .into_iter()
        .chain(jobs.into_iter().take(JOBS).map(job))
        .chain(rest)
        .collect()
}

fn job(Displaced { id, gpus, from, hosts, reason, shares, hold, is_drained, .. }: &Displaced) -> String {
    let fate = match (reason, hosts) {
        _ if *is_drained => {
            "is left out: the nodes that it fits on are draining for maintenance (reserved)".to_owned()
        }
        (Some(reason), _) => format!("is left out: {} ({})", obstacle(*reason), reason.name()),
        (_, hosts) if shares.is_empty() => format!("goes to {}", hosts.as_deref().unwrap_or("")),
        (_, hosts) => format!("goes to {}, still in {}", hosts.as_deref().unwrap_or(""), listed(shares)),
    };
    let sequel = hold.as_ref().map(|sequel| {
        match (sequel.resumed_after, sequel.throttled_after.zip(sequel.throttled_in.as_ref())) {
            (None, _) => " Played on, it does not resume.".to_owned(),
            (Some(after), None) => format!(" Played on, it works after {}.", length(after)),
            (Some(after), Some((throttled, place))) => format!(
                " Played on, it works after {}, and is throttled in {place} after {}.",
                length(after),
                length(throttled)
            ),
        }
    });
    wrapped(&printable(&format!(
        "  {id} ({} on {from}) {fate}.{}",
        amount(*gpus),
        sequel.unwrap_or_default()
    )))
}
