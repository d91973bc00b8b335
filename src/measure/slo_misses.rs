//! When a service missed its SLO, and why. A *spell* is an unbroken time in which it did.

use indexmap::IndexMap;

use super::states::{Kind, State};
use crate::base::units::Time;
use crate::cluster::Cluster;
use crate::rules::Calendar;
use crate::serving::Verdict;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Spell {
    pub start: Time,
    pub end: Time,
    /// The requests that missed the SLO.
    pub late: f64,
}

/// The state that a service was in while it missed its SLO, with the cause of that state.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MissCause {
    pub state: State,
    pub cause: &'static str,
    pub place: Option<String>,
}

/// The spells of one service after the warm-up.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SloMisses {
    pub spells: u64,
    /// The length of all spells together.
    pub length: Time,
    /// The spell with the most late requests.
    pub worst: Spell,
    /// The late requests of all spells.
    pub by_cause: IndexMap<MissCause, f64>,
    latest: Spell,
}

impl SloMisses {
    /// Adds a time in which the SLO was missed. Verdicts must come in order of time.
    pub(super) fn add(
        &mut self,
        verdict: &Verdict,
        kind: Option<Kind>,
        cluster: &Cluster,
        calendar: &Calendar,
    ) {
        let length = verdict.end - verdict.start;
        let late = verdict.late * length.millis() as f64;
        if self.spells == 0 || self.latest.end < verdict.start {
            self.spells += 1;
            self.latest = Spell { start: verdict.start, ..Spell::default() };
        }
        self.latest.end = verdict.end;
        self.latest.late += late;
        self.length += length;
        if self.spells == 1 || self.latest.late > self.worst.late * (1.0 + 1e-9) {
            self.worst = self.latest;
        }
        let Kind { state, cause, place } =
            kind.unwrap_or(Kind { state: State::Degraded, cause: "demand", place: None });
        let place = place.map(|place| place.name(cluster, calendar).to_owned());
        *self.by_cause.entry(MissCause { state, cause, place }).or_default() += late;
    }
}
