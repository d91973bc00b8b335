//! Shows a run's events and failures on the timeline, and attributes lost GPU time to them.
//!
//! A *source* is a table of the scenario that causes disruptions. An *incident* is one occurrence of one of its
//! effects. A *span* is the start and end of a stretch of time in which a source was in force.

use indexmap::IndexMap;
use maud::{Markup, html};
use rustc_hash::FxHashMap;
use serde_json::json;

use super::affected_jobs::{CostliestJobs, JobAccounts, JobLoss, LossesByJob};
use super::time_axis::TimeAxis;
use crate::base::units::Time;
use crate::base::wording::{counted, listed};
use crate::cluster::{Condition, Facility};
use crate::measure::{EvictionRecord, Incident, Log, State};
use crate::report::page::chart::{category_axis, label, text};
use crate::report::page::components::{collapsible, summary_line};
use crate::report::phrases::{disruption_text, rounded};
use crate::rules::{Disruption, Effect, Place};
use crate::study::Recording;

/// The most sources that are shown, costliest first.
const MAX_SOURCES: usize = 12;
/// A source is shaded across all charts only if it has no more spans than this.
const MAX_HIGHLIGHTED_SPANS: usize = 3;
/// A span is shaded only if it lasts no longer than the run divided by this number.
const HIGHLIGHT_LENGTH_DIVISOR: u64 = 4;
/// If a source has more incidents than this, neighbouring incidents are drawn as one mark.
const MAX_MARKS: u64 = 300;

/// The incidents of one source, and the losses that are attributed to it.
#[derive(Default)]
struct Source<'a> {
    /// Sorted by start.
    incidents: Vec<&'a Incident>,
    /// The attributed loss in GPU-milliseconds.
    lost: f64,
    costliest: CostliestJobs,
}

/// The costliest sources of a run.
pub(super) struct Events<'a> {
    recording: &'a Recording,
    /// Keyed by name, costliest first.
    sources: IndexMap<&'a str, Source<'a>>,
    /// The number of cheaper sources that are not shown.
    left_out: usize,
}

/// Returns the place that an episode or eviction records if this effect caused it.
fn affected_place(effect: &Effect) -> Place {
    effect.slowed_facility().map_or(Place::Named(effect.place), Place::Facility)
}

/// Merges incidents that overlap or are at most `gap` apart. Yields each span with the incidents in it.
fn merged<'a, 'b>(
    mut incidents: &'b [&'a Incident],
    gap: Time,
) -> impl Iterator<Item = ([Time; 2], &'b [&'a Incident])> {
    std::iter::from_fn(move || {
        let (start, mut end) = incidents.first().map(|first| (first.start, first.end))?;
        let mut count = 0;
        while let Some(next) = incidents.get(count).filter(|next| next.start.saturating_sub(end) <= gap) {
            (end, count) = (end.max(next.end), count + 1);
        }
        Some(([start, end], incidents.split_off(..count)?))
    })
}

impl<'a> Events<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        let (calendar, log) = (&recording.setup.rules.calendar, &recording.log);
        let mut sources = IndexMap::<_, Source<'_>>::new();
        // The incidents, by place and then by the index of their source.
        let mut places = FxHashMap::<_, IndexMap<_, Vec<_>>>::default();
        let mut source_of_effect = FxHashMap::default();
        for incident in &log.incidents.all {
            let effect = &calendar.effects[incident.effect];
            let entry = sources.entry(&*calendar.names[effect.source as usize]);
            source_of_effect.insert(incident.effect, entry.index());
            places
                .entry(affected_place(effect))
                .or_default()
                .entry(entry.index())
                .or_default()
                .push(incident);
            entry.or_default().incidents.push(incident);
        }
        let spans_by_place = places.into_iter().map(|(place, by_source): (_, IndexMap<_, Vec<_>>)| {
            let spans = |incidents| Vec::from_iter(merged(incidents, Time::ZERO).map(|(span, _)| span));
            (place, Vec::from_iter(by_source.iter().map(|(&source, incidents)| (source, spans(incidents)))))
        });
        let spans_by_place = FxHashMap::from_iter(spans_by_place);
        let mut losses = vec![LossesByJob::default(); sources.len()];
        let listed_as = recording.setup.workload.listing();
        let mut add = |source: usize, loss: JobLoss| {
            sources[source].lost += loss.lost;
            losses[source].add(JobLoss { job: listed_as(loss.job), ..loss });
        };
        for loss in eviction_losses(log) {
            for (source, spans) in
                loss.place.and_then(|place| spans_by_place.get(&place)).into_iter().flatten()
            {
                let span = spans.get(spans.partition_point(|&[_, until]| until < loss.start));
                if span.is_some_and(|&[from, _]| from <= loss.start) {
                    add(*source, loss);
                }
            }
        }
        for (&(effect, job), loss) in &log.event_losses {
            let (place, at) = (Some(affected_place(&calendar.effects[effect])), loss.last);
            add(
                source_of_effect[&effect],
                JobLoss { job, start: at, end: at, lost: loss.gpu_millis, place, is_slowing: true },
            );
        }
        for (source, losses) in sources.values_mut().zip(losses) {
            source.costliest = losses.costliest();
        }
        sources.sort_by(|_, a, _, b| b.lost.total_cmp(&a.lost));
        let left_out = sources.split_off(MAX_SOURCES.min(sources.len())).len();
        Self { recording, sources, left_out }
    }

    pub fn costliest(&self) -> impl Iterator<Item = &CostliestJobs> {
        self.sources.values().map(|source| &source.costliest)
    }

    /// Returns the spans to shade across all charts: the brief spans of sources that seldom occur.
    pub fn highlighted_spans(&self) -> impl Iterator<Item = [Time; 2]> {
        let whole = self.recording.log.job_times.end;
        let spans = self
            .sources
            .values()
            .map(|it| Vec::from_iter(merged(&it.incidents, Time::ZERO).take(MAX_HIGHLIGHTED_SPANS + 1)));
        let spans = spans
            .filter(|spans| spans.len() <= MAX_HIGHLIGHTED_SPANS)
            .flatten()
            .map(move |([start, end], _)| [start, end.min(whole)]);
        spans.filter(move |&[start, end]| (end - start).millis() <= whole.millis() / HIGHLIGHT_LENGTH_DIVISOR)
    }

    fn effect(&self, incident: &Incident) -> &'a Effect {
        &self.recording.setup.rules.calendar.effects[incident.effect]
    }

    /// Chooses a source's colour by the kind of disruption in its first incident.
    fn colour(&self, source: &Source<'_>) -> &'static str {
        let effect = self.effect(source.incidents[0]);
        match (&effect.disruption, affected_place(effect)) {
            (Disruption::Gpus { .. } | Disruption::JobFault(_), _)
            | (Disruption::Out(_, Condition::Failed) | Disruption::StoreOut(_, Condition::Failed), _) => {
                "failure"
            }
            (Disruption::Out(_, Condition::Maintenance) | Disruption::StoreOut(..), _) => "maintenance",
            (_, Place::Facility(Facility::Supply(supply))) => {
                self.recording.setup.cluster.plant.supplies[supply as usize].kind()
            }
            (_, Place::Facility(Facility::Store(_))) => "storage",
            (_, Place::Facility(Facility::Node(_))) => "slow_gpu",
            (_, Place::Facility(_)) => "network",
            _ => "unqualified",
        }
    }

    fn place_of(&self, incident: &Incident) -> &'a str {
        &self.recording.setup.rules.calendar.names[self.effect(incident).place as usize]
    }

    /// Says what the incidents did and where, as in `cdu1 and cdu2 derated to 50.0%`.
    fn describe(&self, incidents: &[&Incident]) -> String {
        let places = indexmap::IndexSet::<_>::from_iter(incidents.iter().map(|it| self.place_of(it)));
        let effects = indexmap::IndexSet::<_>::from_iter(
            incidents.iter().take(100).map(|it| disruption_text(self.effect(it))),
        );
        let places = if places.len() > 3 { counted(places.len(), "place") } else { listed(places) };
        format!("{places} {}", Vec::from_iter(effects.into_iter().take(3)).join(" or "))
    }

    fn describe_span(&self, [start, end]: [Time; 2]) -> String {
        let from = self.recording.setup.start_date.moment(start);
        if end == Time::NEVER {
            format!("from {from} on")
        } else {
            format!("from {from} for {}", end - start)
        }
    }

    /// Renders a chart with a lane for each source, which marks when the source was in force.
    pub fn chart(&self, time_axis: &TimeAxis<'_>) -> Markup {
        let names = Vec::from_iter(self.sources.keys());
        let mut chart =
            time_axis.bare_chart("Events", 64 + 38 * names.len(), category_axis("", &names, usize::MAX));
        chart.layout["yaxis"]["range"] = json!([names.len() as f64 - 0.6, -0.9]);
        chart.layout["yaxis"]["showticklabels"] = false.into();
        chart.layout["yaxis"]["showgrid"] = true.into();
        let labels = names.iter().enumerate().map(|(lane, name)| {
            // The background keeps the line of the warm-up out of the text.
            json!({
                "text": label(name).replace("<br>", " "), "xref": "paper", "x": 0, "y": lane, "yshift": 15, "xanchor": "left",
                "showarrow": false, "bgcolor": "paper", "borderpad": 0,
            })
        });
        chart.layout["annotations"] = labels.collect();
        chart.layout["barmode"] = "overlay".into();
        for (lane, (name, source)) in self.sources.iter().enumerate() {
            let is_dense = source.incidents.len() as u64 > MAX_MARKS;
            let gap =
                Time::from_millis(if is_dense { time_axis.timeline.end.millis() / MAX_MARKS } else { 0 });
            let (mut starts, mut lengths, mut tips) = (Vec::new(), Vec::new(), Vec::new());
            for (span @ [start, end], incidents) in merged(&source.incidents, gap) {
                let more = (incidents.len() > 1 && is_dense)
                    .then(|| format!(", in {}", counted(incidents.len(), "spell")));
                let tip = text(&format!(
                    "{name}: {}, {}{}",
                    self.describe(incidents),
                    self.describe_span(span),
                    more.unwrap_or_default()
                ));
                starts.push(time_axis.at(start));
                lengths.push(time_axis.at(end) - time_axis.at(start));
                tips.push(tip);
            }
            let (colour, lanes, details) =
                (self.colour(source), vec![lane; starts.len()], format!("event-{lane}"));
            chart.add(json!({
                "type": "bar", "orientation": "h", "y": lanes, "base": starts, "x": lengths, "width": 0.3, "meta": details,
                "marker": { "color": colour }, "hovertext": tips, "hoverinfo": "text",
            }));
            // A brief event's bar is too thin to be seen or hit.
            chart.add(json!({
                "mode": "markers", "y": lanes, "x": starts, "meta": details, "hovertext": tips, "hoverinfo": "text",
                "marker": { "symbol": "line-ns", "size": 8, "line": { "color": colour, "width": 2 } },
            }));
        }
        html! { @if !names.is_empty() { (chart) } }
    }

    /// Renders the collapsible block of the source that the chart shows in `lane`.
    fn source_details(
        &self,
        lane: usize,
        name: &str,
        source: &Source<'_>,
        time_axis: &TimeAxis<'_>,
        accounts: &JobAccounts<'_>,
    ) -> Markup {
        let spans = Vec::from_iter(merged(&source.incidents, Time::ZERO));
        let when = match spans[..] {
            [(span @ [start, _], _)] if source.incidents.iter().all(|it| it.start == start) => {
                self.describe_span(span)
            }
            _ => counted(source.incidents.chunk_by(|a, b| a.start == b.start).count(), "time"),
        };
        let cost = match source.costliest.all {
            0 => "no job evicted or slowed".to_owned(),
            _ => format!("{} GPU-hours", rounded(source.lost / Time::HOUR.millis() as f64)),
        };
        let worst = source.costliest.worst();
        // The button zooms to the span in which the largest loss began, or else to the first span.
        let worst_span = worst.and_then(|loss| spans.iter().find(|([_, end], _)| *end >= loss.start));
        let (span, incidents) = *worst_span.unwrap_or(&spans[0]);
        let [from, to] = span.map(|time| time_axis.at(time));
        let margin = (to - from).max(3.0 * time_axis.at(time_axis.timeline.width));
        let setup = &self.recording.setup;
        let place = match worst.and_then(|loss| loss.place) {
            Some(place) => place.name(&setup.cluster, &setup.rules.calendar),
            None => self.place_of(incidents[0]),
        };
        let body = html! {
            p {
                button type="button" data-from=((from - margin).max(0.0)) data-to=((to + margin).min(time_axis.at(Time::NEVER)))
                    data-place=(place) { "Show it on the timeline" }
            }
            (accounts.details(&source.costliest))
        };
        let remark = format!("{}, {when}", self.describe(&source.incidents));
        collapsible(
            Some(&format!("event-{lane}")),
            summary_line(Some(self.colour(source)), name, &remark, &cost),
            body,
        )
    }

    /// Renders a collapsible block for each source, with the jobs that lost most to it.
    pub fn details(&self, time_axis: &TimeAxis<'_>, accounts: &JobAccounts<'_>) -> Markup {
        let blocks = self
            .sources
            .iter()
            .enumerate()
            .map(|(lane, (name, source))| self.source_details(lane, name, source, time_axis, accounts));
        html! {
                   @if !self.sources.is_empty() {
                       h3 { "What was lost during each event, and by which jobs" }
                       p.note {
                           "This is a guide to where to look, and includes the warm-up. An eviction's lost work, and the whole wait after it, "
                           "fall to the event that evicted. The time that a job lost to slowing at a place falls to every event that was "
                           "in force there, so a mild event at a place that is short anyway can be charged with much. To learn what an event really "
        "costs, compare the scenario with one that lacks it."
                           @if self.left_out > 0 { " This leaves out " (counted(self.left_out, "cheaper event")) "." }
                           @if self.recording.log.episodes.cut_short.contains(&State::Unavailable) {
                               " The run has more episodes than are kept, so these costs are too low."
                           }
                       }
                       @for block in blocks { (block) }
                   }
               }
    }
}

/// Yields a loss for each eviction: the work that it threw away, plus the GPU time until the job went on.
fn eviction_losses(Log { episodes, starts, .. }: &Log) -> impl Iterator<Item = JobLoss> {
    let mut waits = FxHashMap::default();
    if !starts.evictions.is_empty() {
        let own = episodes
            .episodes
            .iter()
            .filter(|it| episodes.kinds[it.kind as usize].state == State::Unavailable);
        waits.extend(own.map(|it| ((it.job, it.start), (it.end, it.lost))));
    }
    starts.evictions.iter().map(move |&EvictionRecord { job, time, place, lost, .. }| {
        let (end, waited) = waits.remove(&(job, time)).unwrap_or((time, 0.0));
        JobLoss { job, start: time, end, lost: lost + waited, place, is_slowing: false }
    })
}
