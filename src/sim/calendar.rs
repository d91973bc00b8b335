//! Puts the calendar's effects on the agenda: when each is announced, begins and ends.

use super::agenda::{Agenda, CalendarAction, Task};
use crate::base::error::Result;
use crate::base::limits;
use crate::base::random::Stream;
use crate::base::units::Time;
use crate::rules::{Calendar, Effect, Timing};
use crate::workload::draw;

/// Only the next occurrence of each effect is on the agenda, and it is followed by the one after.
#[derive(Clone)]
pub(super) struct Recurrences {
    /// Indexed by hazard. Draws are made in order of time, which nothing in a run can change.
    streams: Vec<Stream>,
    /// How many effects have begun.
    count: u64,
}

impl Recurrences {
    pub fn new(calendar: &Calendar, seed: u64, agenda: &mut Agenda) -> Self {
        let streams = calendar.hazards.iter().map(|hazard| Stream::new(seed, &["failures", &hazard.name]));
        let mut recurrences = Self { streams: streams.collect(), count: 0 };
        for (id, effect) in (0..).zip(&calendar.effects) {
            match effect.timing {
                Timing::Fixed { at, .. } => {
                    schedule_notice(agenda, id, effect, at);
                    schedule_beginning(agenda, id, effect, at);
                }
                Timing::Random(hazard) => {
                    recurrences.schedule_failure(agenda, id, calendar, hazard, Time::ZERO)
                }
            }
        }
        recurrences
    }

    /// Schedules what follows from an action that is being taken now.
    pub fn follow_up(
        &mut self,
        agenda: &mut Agenda,
        calendar: &Calendar,
        id: u32,
        action: CalendarAction,
        now: Time,
    ) -> Result<()> {
        let effect = &calendar.effects[id as usize];
        match (action, effect.timing) {
            (CalendarAction::Announce { start }, Timing::Fixed { every: Some(every), .. }) => {
                schedule_notice(agenda, id, effect, start + every)
            }
            (CalendarAction::End, Timing::Random(hazard)) => {
                self.schedule_failure(agenda, id, calendar, hazard, now)
            }
            (CalendarAction::Begin { end }, timing) => {
                self.count += 1;
                limits::EVENTS
                    .check(self.count)
                    .map_err(|error| error.help("make them rarer, or set until"))?;
                if end != Time::NEVER {
                    agenda.schedule(end, Task::Calendar { effect: id, action: CalendarAction::End });
                }
                if let Timing::Fixed { every: Some(every), .. } = timing {
                    schedule_beginning(agenda, id, effect, now + every);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Draws the next failure of something that is up from `from` on. What lies beyond the longest run never happens.
    fn schedule_failure(
        &mut self,
        agenda: &mut Agenda,
        id: u32,
        calendar: &Calendar,
        hazard: usize,
        from: Time,
    ) {
        let (stream, hazard) = (&mut self.streams[hazard], &calendar.hazards[hazard]);
        let up = Time::rounded_up(hazard.mtbf.millis() as f64 * stream.exponential());
        let repair = draw(hazard.repair, stream).map(|repair| hazard.detection + repair);
        let after = |from: Time, length: Result<Time>| {
            length.ok().map(|length| from + length).filter(|&time| time <= Time::LIMIT)
        };
        if let Some(at) = after(from, up) {
            let end = after(at, repair).unwrap_or(Time::NEVER);
            agenda.schedule(at, Task::Calendar { effect: id, action: CalendarAction::Begin { end } });
        }
    }
}

fn schedule_notice(agenda: &mut Agenda, id: u32, effect: &Effect, start: Time) {
    if let Timing::Fixed { notice: Some(notice), .. } = effect.timing {
        let action = CalendarAction::Announce { start };
        agenda.schedule(start.saturating_sub(notice), Task::Calendar { effect: id, action });
    }
}

fn schedule_beginning(agenda: &mut Agenda, id: u32, effect: &Effect, start: Time) {
    let action = CalendarAction::Begin { end: end_of(effect, start) };
    agenda.schedule(start, Task::Calendar { effect: id, action });
}

/// When the occurrence of a planned effect that begins at `start` ends.
pub(super) fn end_of(effect: &Effect, start: Time) -> Time {
    if let Timing::Fixed { length: Some(length), .. } = effect.timing { start + length } else { Time::NEVER }
}
