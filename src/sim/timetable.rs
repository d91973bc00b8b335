//! When each effect of the calendar is announced, begins and ends.

use crate::engine::{Agenda, Stream};
use crate::error::Result;
use crate::limits;
use crate::rules::{Calendar, Effect, Timing};
use crate::units::Time;
use crate::workload::draw;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Action {
    /// Of a window from one time to another.
    Announce(Time, Time),
    /// It is to last until this time.
    Begin(Time),
    End,
}

#[derive(Clone)]
pub(super) struct Timetable {
    agenda: Agenda<(usize, Action)>,
    /// By hazard. Draws are made in order of time, which nothing in a run can change.
    streams: Vec<Stream>,
    events: u64,
}

impl Timetable {
    pub fn new(calendar: &Calendar, seed: u64) -> Self {
        let streams = calendar.hazards.iter().map(|hazard| Stream::new(seed, &["failures", &hazard.name]));
        let mut timetable = Self { agenda: Agenda::new(), streams: streams.collect(), events: 0 };
        for (id, effect) in calendar.effects.iter().enumerate() {
            match effect.timing {
                Timing::Fixed { at, .. } => {
                    timetable.announce(id, effect, at);
                    timetable.begin(id, effect, at);
                }
                Timing::Random(hazard) => timetable.fail(id, calendar, hazard, Time::ZERO),
            }
        }
        timetable
    }

    #[inline]
    pub fn next_time(&self) -> Option<Time> {
        self.agenda.peek().map(|(time, _)| time)
    }

    #[inline]
    pub fn pop_due(&mut self, calendar: &Calendar, now: Time) -> Result<Option<(usize, Action)>> {
        let Some((id, action)) = self.next_time().filter(|&time| time <= now).and_then(|_| self.agenda.pop())
        else {
            return Ok(None);
        };
        let effect = &calendar.effects[id];
        match (action, effect.timing) {
            (Action::Announce(at, _), Timing::Fixed { every: Some(every), .. }) => {
                self.announce(id, effect, at + every)
            }
            (Action::End, Timing::Random(hazard)) => self.fail(id, calendar, hazard, now),
            (Action::Begin(end), timing) => {
                self.events += 1;
                limits::EVENTS
                    .check(self.events)
                    .map_err(|error| error.help("make them rarer, or set until"))?;
                if end != Time::NEVER {
                    self.agenda.schedule(end, (id, Action::End));
                }
                if let Timing::Fixed { every: Some(every), .. } = timing {
                    self.begin(id, effect, now + every);
                }
            }
            _ => {}
        }
        Ok(Some((id, action)))
    }

    fn announce(&mut self, id: usize, effect: &Effect, at: Time) {
        if let Timing::Fixed { notice: Some(notice), .. } = effect.timing {
            self.agenda.schedule(at.saturating_sub(notice), (id, Action::Announce(at, end_of(effect, at))));
        }
    }

    fn begin(&mut self, id: usize, effect: &Effect, at: Time) {
        self.agenda.schedule(at, (id, Action::Begin(end_of(effect, at))));
    }

    /// What lies beyond the longest run never happens.
    fn fail(&mut self, id: usize, calendar: &Calendar, hazard: usize, from: Time) {
        let (stream, hazard) = (&mut self.streams[hazard], &calendar.hazards[hazard]);
        let (up, repair) = (
            Time::rounded_up(hazard.mtbf.millis() as f64 * stream.exponential()),
            draw(hazard.repair, stream),
        );
        let within = |from: Time, length: Result<Time>| {
            length.ok().map(|length| from + length).filter(|&time| time <= Time::LIMIT)
        };
        if let Some(at) = within(from, up) {
            self.agenda.schedule(at, (id, Action::Begin(within(at, repair).unwrap_or(Time::NEVER))));
        }
    }
}

fn end_of(effect: &Effect, at: Time) -> Time {
    if let Timing::Fixed { length: Some(length), .. } = effect.timing { at + length } else { Time::NEVER }
}
