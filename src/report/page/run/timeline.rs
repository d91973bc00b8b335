//! The charts that follow a run through time.

use maud::html;

use super::clock::Clock;
use super::drill::Stories;
use super::events::Events;
use super::supplies;
use crate::measure::{Gauge, Row, State};
use crate::report::page::Section;
use crate::report::page::parts::{headed, table};
use crate::report::page::scale::Scale;
use crate::report::phrases::percent;
use crate::report::run;

/// In pixels.
pub(super) const PANEL: usize = 170;
/// A line for each of so many shapes. The table has them all.
const SHAPES: [(&str, &str); 6] = [
    ("ramp2", "line"),
    ("ramp4", "line"),
    ("worse", "line"),
    ("ramp2", "dot"),
    ("ramp4", "dot"),
    ("worse", "dot"),
];

pub(super) fn section(clock: &Clock<'_>, events: &Events<'_>, stories: &Stories<'_>) -> Section {
    let (summary, gpus) = (&clock.run.summary, Scale::plain("GPUs"));
    let gauge = |gauge| clock.means(|row| row.sum(gauge));
    let mut uses = clock.chart("The installed GPUs", PANEL, gpus.unit);
    let areas = [
        ("productive", "productive", clock.means(Row::productive)),
        ("application's waste", "application", gauge(Gauge::Application)),
        ("slowed", "slowed", gauge(Gauge::Slowed)),
        ("overhead", "overhead", gauge(Gauge::Overhead)),
        ("idle", "idle", gauge(Gauge::Free)),
        ("down", "out", clock.means(Row::down)),
    ];
    areas.iter().for_each(|(name, colour, values)| clock.area(&mut uses, name, colour, values, gpus));
    let (mut queue, waiting) = (clock.chart("The queue", PANEL, "jobs"), gauge(Gauge::WaitingJobs));
    clock.area(&mut queue, "waiting", "constrained", &waiting, Scale::plain("jobs"));
    let mut states = clock.chart("The GPUs that jobs asked for", PANEL, gpus.unit);
    let meanings = [
        (State::Usable, "running well"),
        (State::Degraded, "too slow"),
        (State::Unavailable, "evicted"),
        (State::Constrained, "waiting"),
    ];
    for (state, meaning) in meanings {
        let values = clock.means(|row| row.states()[state as usize]);
        clock.area(&mut states, &format!("{} ({meaning})", state.name()), state.name(), &values, gpus);
    }
    let body = html! {
        p {
            @if summary.jobs.submitted > summary.jobs.rejected { (run::states(summary.states)) " " }
            "Each step is the mean over " (clock.timeline.width.to_string()) "."
        }
        (clock.hint())
        (events.chart(clock))
        (uses)
        @if waiting.iter().any(|&jobs| jobs > 0.0) { (queue) }
        @if gauge(Gauge::Present).iter().any(|&gpus| gpus > 0.0) { (states) }
        (supplies::power(clock))
        (supplies::cooling(clock))
        (events.folds(clock, stories))
    };
    Section { id: "timeline", title: "Timeline", body }
}

pub(super) fn fragmentation(clock: &Clock<'_>) -> Option<Section> {
    let (shapes, gpus) = (&clock.run.summary.shapes, Scale::plain("GPUs"));
    shapes.iter().find(|shape| shape.fragmentation > 0.0)?;
    let prefix = if clock.run.setup.scope.shapes.is_empty() { "a whole " } else { "" };
    let mut chart = clock.chart("Free GPUs, and those that each shape could use", 260, gpus.unit);
    clock.area(&mut chart, "free", "idle", &clock.means(|row| row.sum(Gauge::Free)), gpus);
    for (index, (shape, stroke)) in shapes.iter().zip(SHAPES).enumerate() {
        let values = clock.means(|row| row.sums[Gauge::Shaped as usize + index]);
        clock.line(&mut chart, &format!("{prefix}{}", shape.name), stroke, &values, gpus);
    }
    let rows = shapes
        .iter()
        .map(|it| vec![format!("{prefix}{}", it.name), percent(it.fragmentation), percent(it.placeable)]);
    let body = html! {
        p { "Free GPUs are of use to a job only if they lie together in its shape. The gap between the area and a line is what is too scattered." }
        (clock.hint())
        (chart)
        (table(&headed(&["Shape", "Free GPU time of no use to it", "Time in which one fitted"], rows), "<>>"))
    };
    Some(Section { id: "fragmentation", title: "Fragmentation", body })
}
