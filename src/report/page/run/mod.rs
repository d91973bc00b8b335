//! The report of `rackwise run`. It opens with the findings, and its sections then give the evidence for them.

mod affected_jobs;
mod events;
pub(super) mod findings;
mod gpu_time;
mod jobs;
mod map;
mod recurring;
mod service_levels;
mod supplies;
mod time_axis;
mod timeline;
mod waits;

use events::Events;
use maud::{Markup, html};
use recurring::Recurring;
use time_axis::TimeAxis;

use super::components::{list, table};
use super::{Origin, Page, Section, checks, failover};
use crate::report::{periods, training};
use crate::study::{Recording, check_run};

/// Draws a run's events, GPUs, queue, power and cooling over time, for the page of `serve`.
pub(super) fn charts_over_time(recording: &Recording) -> Markup {
    let events = Events::new(recording);
    let time_axis = TimeAxis::new(recording, events.highlighted_spans().collect());
    time_axis.map(|time_axis| timeline::charts(&time_axis, &events)).unwrap_or_default()
}

pub(crate) fn build(recording: &Recording, origin: &Origin) -> Page {
    let summary = &recording.summary;
    let checks = check_run(summary, &recording.setup.requirements);
    let events = Events::new(recording);
    let time_axis = TimeAxis::new(recording, events.highlighted_spans().collect());
    // The map goes through every start of the run, so it is built in parallel with the other large sections.
    let ((waits, timeline, recurring), (map, jobs)) = rayon::join(
        || {
            let recurring = Recurring::new(recording);
            let accounts =
                affected_jobs::JobAccounts::new(recording, recurring.costliest().chain(events.costliest()));
            let timeline =
                time_axis.as_ref().map(|time_axis| timeline::section(time_axis, &events, &accounts));
            (waits::section(recording), timeline, recurring.section(&accounts))
        },
        || rayon::join(|| time_axis.as_ref().and_then(map::section), || jobs::section(recording)),
    );
    let assumed = (!summary.assumptions.is_empty()).then(|| Section {
        id: "assumed",
        title: "Assumed figures",
        body: html! {
            p { "The scenario did not give these, and they are not measurements of this cluster." }
            (list(&summary.assumptions))
        },
    });
    let sections = [
        (!checks.is_empty()).then(|| Section {
            id: "checks",
            title: "Checks",
            body: checks::of_run(&checks),
        }),
        (!summary.periods.is_empty()).then(|| Section {
            id: "periods",
            title: "Period by period",
            body: table(&periods::rows(&summary.periods), periods::ALIGNMENT),
        }),
        gpu_time::section(summary),
        summary.training.as_ref().map(|figures| Section {
            id: "training",
            title: "Training",
            body: html! {
                p { (training::sentence(figures)) }
                @if figures.jobs > 1 { (table(&training::rows(figures), "<>>>>")) }
            },
        }),
        time_axis.as_ref().and_then(service_levels::services),
        service_levels::contracts(recording),
        waits,
        waits::after_evictions(recording),
        jobs,
        summary.replay.as_ref().and_then(waits::replay),
        time_axis.as_ref().and_then(timeline::fragmentation),
        map,
        timeline,
        recurring,
        summary.failover.as_ref().zip(time_axis.as_ref()).map(|(figures, time_axis)| {
            failover::over_time(figures, time_axis.scale, &recording.setup, origin, |title, height, y| {
                time_axis.bare_chart(title, height, y)
            })
        }),
        assumed,
    ];
    Page {
        question: "How many of the GPUs did useful work, and what took the rest?",
        findings: findings::sentences(recording).into_iter().chain(checks::sentence(&checks)).collect(),
        warnings: summary.warnings.clone(),
        sections: sections.into_iter().flatten().collect(),
        seeds: vec![summary.seed],
    }
}
