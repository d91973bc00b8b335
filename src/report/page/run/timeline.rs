//! The sections "Timeline" and "Fragmentation", whose charts follow a run through time.

use maud::{Markup, html};

use super::affected_jobs::JobAccounts;
use super::events::Events;
use super::supplies;
use super::time_axis::{CHART_HEIGHT, TimeAxis};
use crate::measure::{Gauge, Row, State};
use crate::report::page::Section;
use crate::report::page::chart::Style;
use crate::report::page::components::{table, with_header};
use crate::report::page::scale::Scale;
use crate::report::phrases::percent;
use crate::report::run;

/// The styles of the lines of the first request shapes. Further shapes appear only in the table.
const SHAPE_STYLES: [Style<'static>; 6] = [
    Style::new("ramp2", "line"),
    Style::new("ramp4", "line"),
    Style::new("worse", "line"),
    Style::new("ramp2", "dot"),
    Style::new("ramp4", "dot"),
    Style::new("worse", "dot"),
];

/// Builds the section with the events, the use of the GPUs, the queue, and power and cooling.
pub(super) fn section(time_axis: &TimeAxis<'_>, events: &Events<'_>, accounts: &JobAccounts<'_>) -> Section {
    let body = html! { (charts(time_axis, events)) (events.details(time_axis, accounts)) };
    Section { id: "timeline", title: "Timeline", body }
}

pub(super) fn charts(time_axis: &TimeAxis<'_>, events: &Events<'_>) -> Markup {
    let summary = &time_axis.recording.summary;
    let gpus = Scale::plain("GPUs");
    let gauge = |gauge| time_axis.means(|row| row.sum(gauge));
    let mut usage = time_axis.chart("The installed GPUs", CHART_HEIGHT, gpus.unit);
    let areas = [
        ("productive", "productive", time_axis.means(Row::productive)),
        ("application's waste", "application", gauge(Gauge::Application)),
        ("slowed", "slowed", gauge(Gauge::Slowed)),
        ("overhead", "overhead", gauge(Gauge::Overhead)),
        ("idle", "idle", gauge(Gauge::Free)),
        ("down", "out", time_axis.means(Row::down)),
    ];
    for (name, colour, values) in &areas {
        time_axis.area(&mut usage, name, colour, values, gpus);
    }
    let mut queue = time_axis.chart("The queue", CHART_HEIGHT, "jobs");
    let waiting = gauge(Gauge::WaitingJobs);
    time_axis.area(&mut queue, "waiting", "constrained", &waiting, Scale::plain("jobs"));
    let mut states = time_axis.chart("The GPUs that jobs asked for", CHART_HEIGHT, gpus.unit);
    let meanings = [
        (State::Usable, "running well"),
        (State::Degraded, "too slow"),
        (State::Unavailable, "evicted"),
        (State::Constrained, "waiting"),
    ];
    for (state, meaning) in meanings {
        let values = time_axis.means(|row| row.states()[state as usize]);
        time_axis.area(&mut states, &format!("{} ({meaning})", state.name()), state.name(), &values, gpus);
    }
    html! {
        p {
            @if summary.jobs.submitted > summary.jobs.rejected { (run::states(summary.states)) " " }
            "Each step is the mean over " (time_axis.timeline.width.to_string()) "."
        }
        (time_axis.hint())
        (events.chart(time_axis))
        (usage)
        @if waiting.iter().any(|&jobs| jobs > 0.0) { (queue) }
        @if gauge(Gauge::RequestedGpus).iter().any(|&gpus| gpus > 0.0) { (states) }
        (supplies::power(time_axis))
        (supplies::cooling(time_axis))
    }
}

/// Builds the section that sets the free GPUs against those that each request shape could use.
/// Returns `None` if no shape met any fragmentation.
pub(super) fn fragmentation(time_axis: &TimeAxis<'_>) -> Option<Section> {
    let shapes = &time_axis.recording.summary.shapes;
    if !shapes.iter().any(|shape| shape.fragmentation > 0.0) {
        return None;
    }
    let gpus = Scale::plain("GPUs");
    let prefix = if time_axis.recording.setup.scope.shapes.is_empty() { "a whole " } else { "" };
    let mut chart = time_axis.chart("Free GPUs, and those that each shape could use", 260, gpus.unit);
    time_axis.area(&mut chart, "free", "idle", &time_axis.means(|row| row.sum(Gauge::Free)), gpus);
    for (index, (shape, style)) in shapes.iter().zip(SHAPE_STYLES).enumerate() {
        let values = time_axis.means(|row| row.sums[Gauge::Shaped as usize + index]);
        time_axis.line(&mut chart, &format!("{prefix}{}", shape.name), style, &values, gpus);
    }
    let rows = shapes
        .iter()
        .map(|it| vec![format!("{prefix}{}", it.name), percent(it.fragmentation), percent(it.placeable)]);
    let body = html! {
        p { "Free GPUs are of use to a job only if they lie together in its shape. The gap between the area and a line is what is too scattered." }
        (time_axis.hint())
        (chart)
        (table(&with_header(&["Shape", "Free GPU time of no use to it", "Time in which one fitted"], rows), "<>>"))
    };
    Some(Section { id: "fragmentation", title: "Fragmentation", body })
}
