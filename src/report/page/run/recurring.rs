//! The section "Recurring episodes". An *episode* is a stretch of time in which one job waited, ran too slowly or
//! was evicted. A `Recurrence` sums up the episodes that share a state, a cause and a place.

use maud::html;
use rustc_hash::FxHashMap;

use super::affected_jobs::{CostliestJobs, JobAccounts, JobLoss, LossesByJob};
use crate::base::units::Time;
use crate::base::wording::counted;
use crate::fit::Reason;
use crate::measure::{Recurrence, State};
use crate::report::page::Section;
use crate::report::page::components::{collapsible, summary_line};
use crate::report::phrases::{duration, in_place, reason_label, rounded, slowdown_text};
use crate::study::Recording;

/// The most recurrences that are shown of each state, so that waits do not crowd out the others.
const MAX_PER_STATE: usize = 6;

/// The costliest recurrences of a run, each with the jobs that lost most to it.
pub(super) struct Recurring<'a> {
    recording: &'a Recording,
    shown: Vec<ShownRecurrence<'a>>,
}

/// A recurrence, and the jobs that lost most to it.
struct ShownRecurrence<'a> {
    recurrence: &'a Recurrence,
    costliest: CostliestJobs,
}

impl<'a> Recurring<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        let setup = &recording.setup;
        let log = &recording.log.episodes;
        let mut shown_by_state = [0; 4];
        let shown = recording.summary.recurring.iter().filter(|it| {
            shown_by_state[it.state as usize] += 1;
            shown_by_state[it.state as usize] <= MAX_PER_STATE
        });
        let shown = Vec::from_iter(shown);
        let mut losses = vec![LossesByJob::default(); shown.len()];
        let keys = shown.iter().map(|it| (it.state, it.cause.as_str(), it.place.as_deref()));
        let ranks = FxHashMap::from_iter(keys.zip(0_usize..));
        // For each kind of episode, the index in `shown` of its recurrence.
        let rank_by_kind = Vec::from_iter(log.kinds.iter().map(|kind| {
            let place = kind.place.map(|place| place.name(&setup.cluster, &setup.rules.calendar));
            ranks.get(&(kind.state, kind.cause, place)).copied()
        }));
        let warmup = setup.scope.warmup;
        for episode in log.episodes.iter().filter(|episode| episode.end > warmup) {
            if let Some(rank) = rank_by_kind[episode.kind as usize] {
                // As in the summary, what lies in the warm-up does not count.
                let millis_since = |from: Time| (episode.end - from).millis() as f64;
                let share = millis_since(episode.start.max(warmup)) / millis_since(episode.start);
                losses[rank].add(JobLoss {
                    job: episode.job,
                    start: episode.start.max(warmup),
                    end: episode.end,
                    lost: episode.lost * share,
                    place: None,
                    is_slowing: false,
                });
            }
        }
        let shown = shown.into_iter().zip(losses);
        Self {
            recording,
            shown: shown
                .map(|(recurrence, losses)| ShownRecurrence { recurrence, costliest: losses.costliest() })
                .collect(),
        }
    }

    pub fn costliest(&self) -> impl Iterator<Item = &CostliestJobs> {
        self.shown.iter().map(|shown| &shown.costliest)
    }

    pub fn section(&self, accounts: &JobAccounts<'_>) -> Option<Section> {
        let rest = self.recording.summary.recurring.len() - self.shown.len();
        let blocks = self.shown.iter().map(|ShownRecurrence { recurrence: it, costliest }| {
            let what = match Reason::of_cause(&it.cause) {
                Some(reason) if reason.name() != it.cause => format!("Waiting: {}", it.cause),
                Some(reason) if it.state == State::Constrained => {
                    format!("Waiting: {}", reason_label(reason))
                }
                _ if it.state == State::Degraded => format!("Degraded: {}", slowdown_text(&it.cause)),
                _ => format!("Unavailable: {}", it.cause),
            };
            let remark = format!("{}, up to {} long", counted(it.count, "episode"), duration(it.longest));
            let title = what + &in_place(it.place.as_deref());
            let cost = format!("{} GPU-hours", rounded(it.gpu_hours));
            collapsible(
                None,
                summary_line(Some(&it.cause), &title, &remark, &cost),
                accounts.details(costliest),
            )
        });
        let body = html! {
            p {
                "An episode is a stretch in which one job or service waited, ran too slowly or was evicted, for one cause. "
                "Its cost is the GPU time that the job asked for and did not get, without any work that an eviction threw away. "
                span.hint { "Open one to see its jobs." }
            }
            @for block in blocks { (block) }
            @if rest > 0 { p.note { "The summary has " (counted(rest, "more kind")) "." } }
            @for state in &self.recording.log.episodes.cut_short {
                p.note { "The run has more " (state.name()) " episodes than are kept, so their jobs are chosen from the earlier ones." }
            }
        };
        (!self.shown.is_empty()).then_some(Section { id: "episodes", title: "Recurring episodes", body })
    }
}
