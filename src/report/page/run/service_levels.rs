//! The sections of a run's report on services and their SLOs, and on tenants' contracts.

use maud::{Markup, html};

use super::time_axis::{CHART_HEIGHT, TimeAxis};
use crate::base::units::StartDate;
use crate::base::wording::{counted, grouped};
use crate::measure::{ContractFigures, Keeping, Series, Summary};
use crate::report::page::Section;
use crate::report::page::chart::{Chart, Segment, Style};
use crate::report::page::components::{collapsible, list, table, views, with_header};
use crate::report::page::scale::Scale;
use crate::report::phrases::{duration, money, percent, precise_duration};
use crate::report::service_levels;
use crate::study::Recording;

/// The most services, and the most contracts, that are drawn.
const MAX_CHARTED: usize = 12;
/// The most periods of a contract, and the most notices, that are listed.
const MAX_LISTED: usize = 50;

/// Builds the section with each service's demand and replicas over time, if the run has services.
pub(super) fn services(time_axis: &TimeAxis<'_>) -> Option<Section> {
    let Recording { summary, setup, .. } = time_axis.recording;
    let charts = summary.services.iter().enumerate().take(MAX_CHARTED).map(|(index, service)| {
        let series = |series: Series| {
            time_axis.means(|row| row.services[Series::NAMES.len() * index + series as usize])
        };
        let (rate, count) = (Scale::plain("requests a second"), Scale::plain("replicas"));
        let mut demand = time_axis.chart(&format!("Demand on {}", service.name), CHART_HEIGHT, "requests/s");
        let late = series(Series::Late);
        let met =
            Vec::from_iter(series(Series::Demand).iter().zip(&late).map(|(all, late)| (all - late).max(0.0)));
        time_axis.area(&mut demand, "within its SLO", "usable", &met, rate);
        time_axis.area(&mut demand, "outside its SLO", "degraded", &late, rate);
        let mut replicas =
            time_axis.chart(&format!("Replicas of {}", service.name), CHART_HEIGHT, count.unit);
        time_axis.area(&mut replicas, "serving", "total", &series(Series::Serving), count);
        time_axis.line(&mut replicas, "wanted", Style::new("ink", "dot"), &series(Series::Wanted), count);
        (service.name.clone(), html! { (demand) (replicas) })
    });
    let body = html! {
        @for sentence in service_levels::services(summary, setup) { p { (sentence) } }
        @if summary.services.iter().any(|service| service.tokens.is_some()) { (latency_table(summary)) }
        (time_axis.hint())
        (views("Service", charts.collect()))
    };
    (!summary.services.is_empty()).then_some(Section { id: "services", title: "Services", body })
}

/// Renders the latencies of the services that run a language model.
fn latency_table(summary: &Summary) -> Markup {
    let services =
        summary.services.iter().filter_map(|it| Some((&it.name, it.tokens.as_ref()?))).take(MAX_LISTED);
    let rows = services.flat_map(|(name, tokens)| {
        [("TTFT", tokens.ttft), ("TPOT", tokens.tpot), ("Latency", tokens.latency)].into_iter().filter_map(
            move |(what, figures)| {
                let times = figures.map(|it| [it.mean, it.p50, it.p95, it.p99].map(precise_duration))?;
                Some([name.clone(), what.to_owned()].into_iter().chain(times).collect())
            },
        )
    });
    table(&with_header(&["Service", "", "Mean", "Median", "p95", "p99"], rows), "<<>>>>")
}

/// Renders a collapsible table of a contract's billing periods.
fn periods(ContractFigures { name, periods, .. }: &ContractFigures, dates: &StartDate) -> Markup {
    let rows = periods.iter().take(MAX_LISTED).map(|period| {
        let Keeping { requests, kept, attainment, bill, credit } = period.keeping;
        let times = format!("{} to {}", dates.moment_at(period.start), dates.moment_at(period.end));
        let share = percent(attainment);
        vec![
            times,
            grouped(requests),
            grouped(kept),
            if requests > 0 { share } else { String::new() },
            money(bill),
            money(credit),
        ]
    });
    collapsible(
        None,
        html! { "The " (counted(periods.len(), "period")) " of " (name) },
        html! {
            (table(&with_header(&["", "Requests", "Kept", "Attainment", "Bill", "Credit"], rows), "<>>>>>"))
            @if periods.len() > MAX_LISTED { p.note { "The summary has the rest." } }
        },
    )
}

/// Builds the section on breaches, bills and notices, if the run has contracts.
pub(super) fn contracts(recording @ Recording { summary, setup, log, .. }: &Recording) -> Option<Section> {
    let tiers = summary.tiers.as_ref()?;
    let shown = &summary.contracts[..MAX_CHARTED.min(summary.contracts.len())];
    let mut breaches =
        Chart::with_rows("Breaches, by cause", &Vec::from_iter(shown.iter().map(|it| &it.name)), "requests");
    for cause in shown[0].breaches.keys() {
        let counts = shown.iter().map(|it| Segment {
            value: it.breaches[cause] as f64,
            tip: counted(it.breaches[cause], "request"),
        });
        breaches.stack(cause, cause, Scale::plain("requests"), counts.collect());
    }
    let rows =
        [("With a contract", &tiers.guaranteed), ("Best effort", &tiers.best_effort)].map(|(name, tier)| {
            let waits = [tier.wait.mean, tier.wait.p95, tier.wait.max].map(|wait| duration(wait).to_string());
            [name.to_owned(), grouped(tier.jobs), grouped(tier.gpu_hours.round() as u64)]
                .into_iter()
                .chain(waits)
                .collect()
        });
    let notices = log.notices.iter().take(MAX_LISTED).map(|it| {
        format!(
            "At {}, of {}: {}.",
            setup.start_date.moment(it.time),
            recording.job(it.job).id(),
            service_levels::notice(it, &setup.start_date)
        )
    });
    let body = html! {
        @for sentence in service_levels::contracts(summary, setup) { p { (sentence) } }
        @if shown.iter().any(|it| it.all.kept < it.all.requests) { (breaches) }
        (table(&with_header(&["Tenants", "Jobs", "GPU-hours", "Mean wait", "p95", "Longest"], rows), "<>>>>>"))
        @for contract in shown { (periods(contract, &setup.start_date)) }
        @if !log.notices.is_empty() {
            (collapsible(Some("notices"), html! { (counted(log.notices.len(), "notice")) " that customers should have had" }, html! {
                (list(notices))
                @if log.notices.len() > MAX_LISTED { p.note { code { "notices.csv" } " has the rest." } }
            }))
        }
    };
    Some(Section { id: "contracts", title: "Contracts", body })
}
