//! The report of `rackwise failover`, and the failover section of a run's report.
//!
//! A *case* is the loss of some domains. Its *funnel* narrows from the free GPUs to those whose jobs could keep running.

use maud::{Markup, html};
use serde_json::{Value, json};

use super::chart::{Bar, Chart, Segment, Style, axis, numbers, text};
use super::components::{collapsible, list, summary_line, table, with_header};
use super::scale::Scale;
use super::{Origin, Page, Section};
use crate::base::wording::{counted, grouped, listed};
use crate::measure::{FailoverFigures, FailoverSample, StrandedJob};
use crate::report::failover::{
    Funnel, FunnelStep, job_outcomes, lost_domains, opening, overview, priority_note, recovery_text,
    services_elsewhere,
};
use crate::report::phrases::{amount, gpus, percent, reason_text};
use crate::report::run;
use crate::report::survival::headroom_text;
use crate::scenario::FailoverTable;
use crate::study::Setup;
use crate::study::failover::{Case, Failover};

/// The most cases, and the most jobs of each case, that are shown.
const MAX_CASES: usize = 24;
const MAX_JOBS: usize = 30;

/// Renders a funnel as a chart beside a table, below a first row for the `displaced` GPUs.
fn funnel_chart(title: String, displaced: f64, funnel: &Funnel) -> Markup {
    let mut steps =
        vec![FunnelStep::new(displaced, "displaced", "belong to the jobs that were on what is lost")];
    steps.extend(funnel.steps());
    let mut chart = Chart::with_rows(title, &Vec::from_iter(steps.iter().map(|step| step.name)), "GPUs");
    let colour = |name| match name {
        "displaced" => "unavailable",
        "free" | "evictable" => "idle",
        "sustained" => "productive",
        _ => "total",
    };
    let bars = steps.iter().map(|step| Bar {
        from: 0.0,
        to: step.gpus,
        colour: colour(step.name),
        label: amount(step.gpus),
        tip: format!("{} {}", gpus(step.gpus), step.meaning),
    });
    chart.bars(&Vec::from_iter(bars));
    let rows = steps.into_iter().map(|step| vec![step.name.to_owned(), amount(step.gpus), step.meaning]);
    html! { div.grid { (chart) (table(&with_header(&["", "GPUs", ""], rows), "<><")) } }
}

/// Builds the failover section of a run's report. `new_chart` takes a title, a height and a y axis, and starts
/// a chart on the run's time axis, whose unit is `scale`.
pub(super) fn over_time(
    figures: &FailoverFigures,
    scale: Scale,
    setup: &Setup,
    origin: &Origin,
    new_chart: impl FnOnce(&str, usize, Value) -> Chart,
) -> Section {
    let (samples, dates) = (|| figures.samples.iter(), &setup.start_date);
    let mut chart = new_chart(
        "What could restart, in the worst case of each moment",
        240,
        axis("% of the displaced GPUs"),
    );
    chart.layout["yaxis"]["range"] = json!([-4, 104]);
    let by_free_gpus =
        |it: &FailoverSample| if it.displaced > 0.0 { (it.free / it.displaced).min(1.0) } else { 1.0 };
    let tips = samples().map(|it| {
        let [displaced, free, sustained] = [it.displaced, it.free, it.sustained].map(amount);
        text(&format!(
            "Losing {} at {}: {displaced} displaced, {free} free, {sustained} sustained",
            it.place,
            dates.moment_at(it.at)
        ))
    });
    let tips = Vec::from_iter(tips);
    let lines = [
        ("by the count of free GPUs", ("total", "dot"), Vec::from_iter(samples().map(by_free_gpus))),
        ("really", ("productive", "line"), samples().map(|it| it.capacity).collect()),
    ];
    for (name, (colour, mark), shares) in lines {
        let trace = json!({
            "mode": "lines+markers", "x": numbers(samples().map(|it| it.at), scale), "y": numbers(shares, Scale::PERCENT),
            "line": { "color": colour, "dash": if mark == "dot" { mark } else { "solid" } },
            "hovertext": tips, "hoverinfo": "text",
        });
        chart.add_named(name, Style::new(colour, mark), trace);
    }
    let worst = samples().find(|it| it.at == figures.at && it.displaced > 0.0).map(|it| {
        let title = format!("Losing {} at {}", run::worst_loss(figures), dates.exact_moment_at(it.at));
        funnel_chart(title, it.displaced, &Funnel::from_sample(it))
    });
    let sentence = run::failover(figures, dates);
    let stranded = figures.stranded.iter().take(MAX_JOBS).map(|StrandedJob { id, gpus: count, reason }| {
        format!("{id} ({}): {} ({})", gpus(*count), reason_text(*reason), reason.name())
    });
    let rest = figures.stranded.len().saturating_sub(MAX_JOBS);
    let body = html! {
        p.sentence { (sentence.trim_start_matches("Failover: ")) }
        @if let Some((table, _)) = setup.failover.as_deref() { p { (terms(table)) } }
        (worst.unwrap_or_default())
        @if !figures.stranded.is_empty() {
            p { "These jobs could not have restarted:" }
            (list(stranded.chain((rest > 0).then(|| format!("and {} more", grouped(rest as u64))))))
        }
        p { "For where each job would go at that moment, and what headroom would cost:" }
        pre { (origin.other_command("failover", &["--at", &dates.exact_moment_at(figures.at)])) }
        (chart)
    };
    Section { id: "failover", title: "Failover", body }
}

/// Says what a `[failover]` table loses, and which jobs count.
fn terms(FailoverTable { each, min_priority, preempt, .. }: &FailoverTable) -> String {
    let jobs = priority_note(*min_priority, *preempt == Some(true));
    format!(
        "Each {} is lost in turn, or one unit of a domain that has several. {}",
        listed(&each.0),
        jobs.as_deref().unwrap_or("All jobs count, and none may evict another.")
    )
}

/// Builds the section that lists the cases, worst first.
fn cases_section(failover @ Failover { cases: all, .. }: &Failover) -> Section {
    let cases = &all[..MAX_CASES.min(all.len())];
    let mut chart =
        Chart::with_rows("The displaced GPUs", &Vec::from_iter(cases.iter().map(lost_domains)), "GPUs");
    for (name, colour, is_sustained) in
        [("could restart", "productive", true), ("left out", "unavailable", false)]
    {
        let parts =
            cases.iter().map(|it| if is_sustained { it.sustained } else { it.displaced - it.sustained });
        chart.stack(
            name,
            colour,
            Scale::plain("GPUs"),
            parts.map(|count| Segment { value: count, tip: gpus(count) }).collect(),
        );
    }
    let blocks = cases.iter().map(|case| {
        let steps = Funnel::from_case(case).steps();
        let counts = Vec::from_iter(steps.iter().map(|step| format!("{} {}", amount(step.gpus), step.name)));
        let remark = format!("{} displaced; {}", gpus(case.displaced), counts.join(", "));
        let sentences = opening(case, failover).into_iter().chain(recovery_text(case)).chain(headroom_text(
            case.headroom.as_ref(),
            failover,
            1,
        ));
        let body =
            html! { @for sentence in sentences { p { (sentence) } } (list(job_outcomes(case, MAX_JOBS))) };
        let remark = if case.breaks_an_slo() { format!("an SLO is missed; {remark}") } else { remark };
        collapsible(None, summary_line(None, &lost_domains(case), &remark, &percent(case.capacity)), body)
    });
    let body = html! {
        @if all.len() > MAX_CASES { p { "The " (MAX_CASES) " worst of " (grouped(all.len() as u64)) " cases. " code { "--json" } " has them all." } }
        @if cases.iter().any(|case| case.displaced > 0.0) { (chart) }
        @for block in blocks { (block) }
    };
    Section { id: "cases", title: "Each case", body }
}

/// Builds the section with the funnel of the worst case.
fn worst_case_section(case: &Case) -> Section {
    let body = html! {
        (funnel_chart(format!("Losing {}", lost_domains(case)), case.displaced, &Funnel::from_case(case)))
        @if case.evicted > 0.0 { p { "That evicts " (gpus(case.evicted)) " of jobs of lower priority." } }
        (collapsible(None, html! { "Where its " (counted(case.jobs.len(), "job")) " would go" }, list(job_outcomes(case, MAX_JOBS))))
    };
    Section { id: "worst", title: "From free to sustained", body }
}

pub(crate) fn build(failover: &Failover, seed: u64) -> Page {
    let (first, is_several) = (failover.cases.first(), failover.cases.len() > 1);
    let opening = first.map_or(vec!["There is nothing to lose.".to_owned()], |case| opening(case, failover));
    let findings = [
        headroom_text(failover.headroom.as_ref(), failover, failover.cases.len()),
        first.filter(|case| case.free >= case.displaced && case.is_short()).map(|case| {
            format!(
                "A count of the free GPUs, which is {}, would have promised room for all.",
                amount(case.free)
            )
        }),
        first.and_then(recovery_text),
        priority_note(failover.min_priority, failover.preempt),
    ];
    let sections = [
        first.filter(|case| !case.jobs.is_empty()).map(worst_case_section),
        is_several.then(|| cases_section(failover)),
    ];
    Page {
        question: "What would survive a loss, and what does headroom cost?",
        findings: is_several
            .then(|| overview(failover))
            .into_iter()
            .chain(opening)
            .chain(services_elsewhere(&failover.cases))
            .chain(findings.into_iter().flatten())
            .collect(),
        warnings: failover.warnings.clone(),
        sections: sections.into_iter().flatten().collect(),
        seeds: vec![seed],
    }
}
