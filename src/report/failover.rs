//! The output of `rackwise failover`. A *case* is the loss of some domains. Its *funnel* starts from the count of
//! free GPUs, which is all that a spreadsheet would look at, and narrows to the GPUs whose jobs could keep running.

use super::phrases::{amount, duration, gpus, percent, reason_text, rounded, wrapped};
use super::survival::{headroom_text, hold_outs, lost_work, services};
use crate::base::wording::{counted, listed, printable};
use crate::measure::FailoverSample;
use crate::study::failover::{Case, Displaced, Failover, JobRecovery};

/// The most cases, and the most jobs of the worst case, that are shown. The JSON has them all.
const MAX_CASES: usize = 8;
const MAX_JOBS: usize = 10;

/// One line of a funnel.
pub(super) struct FunnelStep {
    pub gpus: f64,
    pub name: &'static str,
    /// Says what is true of these GPUs, in words that follow their count.
    pub meaning: String,
}

impl FunnelStep {
    pub fn new(gpus: f64, name: &'static str, meaning: &str) -> Self {
        Self { gpus, name, meaning: meaning.to_owned() }
    }
}

/// The GPU counts of a funnel. `FailoverSample` defines each field.
pub(super) struct Funnel {
    free: f64,
    evictable: f64,
    alone: f64,
    placed: f64,
    sustained: f64,
    bound: f64,
}

impl Funnel {
    pub fn from_case(&Case { free, evictable, alone, placed, sustained, bound, .. }: &Case) -> Self {
        Self { free, evictable, alone, placed, sustained, bound }
    }

    pub fn from_sample(
        &FailoverSample { free, evictable, alone, placed, sustained, bound, .. }: &FailoverSample,
    ) -> Self {
        Self { free, evictable, alone, placed, sustained, bound }
    }

    /// Returns the steps to show, in order. The step `evictable` is left out if nothing can be evicted.
    pub fn steps(&self) -> Vec<FunnelStep> {
        let mut steps =
            vec![FunnelStep::new(self.free, "free", "on the remaining nodes: the spreadsheet's answer")];
        if self.evictable != 0.0 {
            steps.push(FunnelStep::new(
                self.evictable,
                "evictable",
                "could be taken there from lower jobs; from here on they count as free",
            ));
        }
        let optimality = optimality(self.sustained, self.bound);
        steps.extend([
            FunnelStep::new(self.alone, "alone", "could restart, if each job were the only one to move"),
            FunnelStep::new(
                self.placed,
                "placed",
                "fit all together, by shape, configuration, data, quota and reservations",
            ),
            FunnelStep::new(
                self.sustained,
                "sustained",
                &format!("also have the power and the cooling; {optimality}"),
            ),
        ]);
        steps
    }
}

/// Says which jobs count, if a minimum priority was given.
pub(super) fn priority_note(min_priority: Option<i32>, preempt: bool) -> Option<String> {
    let evicting = if preempt { ", and they may evict the others" } else { "" };
    min_priority.map(|least| format!("Only jobs of priority {least} or more count{evicting}."))
}

/// Says in how many cases some job could not restart.
pub(super) fn overview(Failover { at, cases, dates, .. }: &Failover) -> String {
    let (at, tried) = (dates.moment_at(*at), counted(cases.len(), "case"));
    let without_slo = cases.iter().filter(|case| case.breaks_an_slo()).count();
    let short = cases.iter().filter(|case| case.is_short()).count();
    let services = format!("At {at}, a service misses its SLO in {} of {tried}", amount(without_slo as f64));
    match (without_slo, short) {
        (0, 0) => format!("At {at}, every displaced job could restart in all {tried}."),
        (0, _) => format!("At {at}, some jobs could not restart in {} of {tried}.", amount(short as f64)),
        (_, 0) => format!("{services}, though every displaced job could restart."),
        _ => format!("{services}, and some jobs could not restart in {}.", amount(short as f64)),
    }
}

pub(crate) fn text(failover @ Failover { cases, .. }: &Failover) -> String {
    let Some(worst) = cases.first() else { return "There is nothing to lose.\n".to_owned() };
    let mut lines = Vec::from_iter(priority_note(failover.min_priority, failover.preempt));
    if cases.len() > 1 {
        let which = if worst.headroom.is_some() { "worst" } else { "largest" };
        lines.push(wrapped(&format!("{} The {which}:", overview(failover))));
        lines.push("  capacity  displaced       free  sustained    evicted  what is lost".to_owned());
        lines.extend(cases.iter().take(MAX_CASES).map(|case| {
            let [displaced, free, sustained, evicted] =
                [case.displaced, case.free, case.sustained, case.evicted].map(amount);
            format!(
                "{:>10} {displaced:>10} {free:>10} {sustained:>10} {evicted:>10}  {}",
                percent(case.capacity),
                lost_domains(case)
            )
        }));
        lines.push(
            "  Counts are of GPUs. The capacity is the share of the displaced ones that could restart."
                .to_owned(),
        );
        lines.push(String::new());
    }
    lines.extend(case_lines(worst, failover));
    lines.extend((!worst.jobs.is_empty()).then(String::new));
    lines.extend(job_outcomes(worst, MAX_JOBS).map(|outcome| wrapped(&printable(&format!("  {outcome}")))));
    let headroom = headroom_text(failover.headroom.as_ref(), failover, cases.len());
    lines.extend(
        services_elsewhere(cases).into_iter().chain(headroom).map(|text| format!("\n{}", wrapped(&text))),
    );
    let unproven = cases[1..].iter().filter(|case| case.bound > case.sustained).count();
    lines.extend((unproven > 0).then(|| {
        format!(
            "\nIn {} a better packing may exist; raise --effort to search further.",
            counted(unproven, "other case")
        )
    }));
    lines.iter().map(|line| line.split('\n').map(printable).collect::<Vec<_>>().join("\n") + "\n").collect()
}

/// Names the domains, or the units of a domain, that a case loses.
pub(super) fn lost_domains(case: &Case) -> String {
    let names = printable(&listed(&case.lost));
    case.units.map_or(names.clone(), |units| format!("{} of {names}", counted(units, "unit")))
}

/// Says how many GPUs a loss displaces, how many of them could restart, and what that costs services and jobs.
pub(super) fn opening(case: &Case, failover: &Failover) -> Vec<String> {
    let losing = format!("Losing {} at {}", lost_domains(case), failover.dates.moment_at(failover.at));
    let others = (case.uncounted > 0.0)
        .then(|| format!(" The loss stops {} of jobs of lower priority.", gpus(case.uncounted)));
    let (displaced, sustained) = (gpus(case.displaced), amount(case.sustained));
    let sentence = match case.jobs.len() {
        0 if others.is_some() => format!("{losing} displaces no job that counts."),
        0 => format!("{losing} displaces no job."),
        jobs => format!(
            "{losing} displaces {displaced} in {}, of which {sustained} ({}) could restart.",
            counted(jobs, "job"),
            percent(case.capacity)
        ),
    };
    let restarts = sentence + &lost_work(case) + &others.unwrap_or_default();
    [restarts].into_iter().chain(services(case)).chain(hold_outs(case)).collect()
}

/// Says what the next loss that breaks an SLO does to the services, if the worst case breaks none.
pub(super) fn services_elsewhere(cases: &[Case]) -> Option<String> {
    let case = &cases[cases.iter().position(Case::breaks_an_slo).filter(|&index| index > 0)?];
    Some(format!("Losing {} breaks an SLO. {}", lost_domains(case), Vec::from_iter(services(case)).join(" ")))
}

/// Says whether a better packing may exist. No packing sustains more than `bound` GPUs.
fn optimality(sustained: f64, bound: f64) -> String {
    match bound > sustained {
        true => format!("a better packing might reach {}", amount(bound)),
        false => "no packing does better".to_owned(),
    }
}

/// Says how the displaced jobs fared when the simulation was continued after the loss, if it was.
pub(super) fn recovery_text(case: &Case) -> Option<String> {
    let hold = case.hold.as_ref().filter(|_| !case.jobs.is_empty())?;
    let last = hold
        .all_resumed_after
        .filter(|&after| after > 0.0)
        .map(|after| format!(", the last after {}", duration(after)))
        .unwrap_or_default();
    let (time, resumed, throttled) = (duration(hold.seconds), amount(hold.resumed), amount(hold.throttled));
    let throttled = (hold.throttled > 0.0).then(|| format!(", and is throttled on {throttled}"));
    Some(format!(
        "In a simulated failover of {time}, under the scenario's scheduler, work goes on with {resumed} of those \
         GPUs{last}{}.",
        throttled.unwrap_or_default()
    ))
}

/// Returns the lines that describe one case, with its funnel.
fn case_lines(case: &Case, failover: &Failover) -> Vec<String> {
    let mut lines = Vec::from_iter(opening(case, failover).iter().map(|sentence| wrapped(sentence)));
    if case.jobs.is_empty() {
        return lines;
    }
    let mut steps = Funnel::from_case(case).steps();
    if case.evicted > 0.0 {
        steps.push(FunnelStep::new(case.evicted, "evicted", "of jobs of lower priority, to make room"));
    }
    for FunnelStep { gpus, name, meaning } in steps {
        lines.push(format!("{:>10}  {name:<10} {meaning}", amount(gpus)));
    }
    lines.extend(recovery_text(case).map(|line| format!("\n{}", wrapped(&line))));
    lines
}

/// Describes up to `most` displaced jobs: first those that could not restart, and then the largest.
pub(super) fn job_outcomes(case: &Case, most: usize) -> impl Iterator<Item = String> {
    let mut jobs: Vec<_> = case.jobs.iter().collect();
    jobs.sort_by(|a, b| b.reason.is_some().cmp(&a.reason.is_some()).then(b.gpus.total_cmp(&a.gpus)));
    let rest = (jobs.len() > most)
        .then(|| format!("and {} more, which --json lists", amount((jobs.len() - most) as f64)));
    jobs.into_iter().take(most).map(job_outcome).chain(rest)
}

/// Says where a displaced job would restart, or why it could not.
fn job_outcome(job: &Displaced) -> String {
    let Displaced { id, gpus, from, hosts, reason, shares, moves, is_drained, .. } = job;
    let hosts = hosts.as_deref().unwrap_or("");
    let outcome = match reason {
        _ if job.hold.as_ref().is_some_and(|recovery| !recovery.stopped) => "does not move".to_owned(),
        _ if *is_drained => {
            "is left out: the nodes that it fits on are draining for maintenance (reserved)".to_owned()
        }
        Some(reason) => format!("is left out: {} ({})", reason_text(*reason), reason.name()),
        _ if !moves => "could stay where it is".to_owned(),
        _ if shares.is_empty() => format!("could restart on {hosts}"),
        _ => format!("could restart on {hosts}, still in {}", listed(shares)),
    };
    let simulated = job.hold.as_ref().map(|recovery| simulated_outcome(recovery, job.lost_work));
    format!("{id} ({} on {from}) {outcome}.{}", amount(*gpus), simulated.unwrap_or_default())
}

/// Says how a job fared in the simulated failover. `lost_work` is in GPU-hours.
fn simulated_outcome(recovery: &JobRecovery, lost_work: f64) -> String {
    let lost = format!("{} GPU-hours of lost work", rounded(lost_work));
    let outcome = match (recovery.resumed_after, recovery.recovered_after) {
        _ if !recovery.stopped => "keeps running".to_owned(),
        (None, _) if lost_work > 0.0 => format!("does not resume, and has {lost}"),
        (None, _) => "does not resume".to_owned(),
        (Some(resumed), recovered) => {
            let when =
                if resumed > 0.0 { format!("after {}", duration(resumed)) } else { "at once".to_owned() };
            let again = recovered
                .filter(|_| lost_work > 0.0)
                .map(|it| format!(", and has made up {lost} after {}", duration(it)));
            format!("resumes {when}{}", again.unwrap_or_default())
        }
    };
    let throttled = recovery.throttled_after.zip(recovery.throttled_in.as_ref());
    let throttled =
        throttled.map(|(after, place)| format!(" It is throttled in {place} after {}.", duration(after)));
    format!(" In the simulation it {outcome}.{}", throttled.unwrap_or_default())
}
