//! Plays the calendar, and evicts the jobs that a supply can no longer carry.

use super::{Audience, Eviction, Observer, World};
use crate::cluster::Facility;
use crate::engine::Agenda;
use crate::error::Result;
use crate::limits;
use crate::rules::Calendar;
use crate::units::Time;

#[derive(Clone)]
pub(super) struct Infrastructure {
    /// A series, and whether it begins.
    agenda: Agenda<(usize, bool)>,
    /// By series.
    is_active: Vec<bool>,
    events: u64,
    /// The supplies that a derate has left too small for their jobs, even at the lowest cap.
    strained: Vec<usize>,
}

impl Infrastructure {
    pub fn new(calendar: &Calendar) -> Self {
        let mut agenda = Agenda::new();
        calendar
            .series
            .iter()
            .enumerate()
            .for_each(|(index, series)| agenda.schedule(series.at, (index, true)));
        Self { agenda, is_active: vec![false; calendar.series.len()], events: 0, strained: Vec::new() }
    }

    #[inline]
    pub fn next_time(&self) -> Option<Time> {
        self.agenda.peek().map(|(time, _)| time)
    }

    /// The domains whose derates change now.
    fn pop_due(&mut self, calendar: &Calendar, now: Time) -> Result<Vec<Facility>> {
        let mut changed = Vec::new();
        while let Some((index, begins)) =
            self.next_time().filter(|&time| time <= now).and_then(|_| self.agenda.pop())
        {
            let series = &calendar.series[index];
            self.is_active[index] = begins;
            changed.extend(&series.targets);
            if begins {
                self.events += series.targets.len() as u64;
                limits::EVENTS
                    .check(self.events)
                    .map_err(|error| error.help("repeat them less often, or set until"))?;
                series
                    .length
                    .into_iter()
                    .for_each(|length| self.agenda.schedule(now + length, (index, false)));
                series.every.into_iter().for_each(|every| self.agenda.schedule(now + every, (index, true)));
            }
        }
        changed.sort();
        changed.dedup();
        Ok(changed)
    }
}

impl World<'_> {
    pub(super) fn change_infrastructure(&mut self, audience: &mut Audience<'_, impl Observer>) -> Result<()> {
        let (calendar, Some(physics)) = (&self.scene.rules.calendar, &mut self.physics) else {
            return Ok(());
        };
        let mut has_changed_supply = false;
        for facility in self.infrastructure.pop_due(calendar, self.now)? {
            let left = calendar.left(facility, |series| self.infrastructure.is_active[series]);
            physics.derate(facility, left, self.now);
            if let Facility::Supply(supply) = facility {
                self.floor.derate(supply as usize, left);
                self.infrastructure.strained.push(supply as usize);
                has_changed_supply = true;
            }
        }
        if has_changed_supply && self.scene.is_gated {
            self.scheduler.reconsider(&self.floor);
        }
        while let Some(supply) = self.overloaded_supply() {
            let cause = match self.scene.cluster.plant.supplies[supply].cooling {
                Some(_) => Eviction::Cooling,
                None => Eviction::Power,
            };
            for victim in self.floor.drawing_on(supply) {
                if self.floor.is_overloaded(supply) {
                    let job = self.evict(victim, audience);
                    self.requeue(job, cause, Some(Facility::Supply(supply as u32)), audience.observer);
                }
            }
            self.infrastructure.strained.retain(|&other| other != supply);
        }
        Ok(())
    }

    /// One that cannot carry its jobs at the lowest cap, and that has to now. A cooling domain has until it is hot.
    pub(super) fn overloaded_supply(&mut self) -> Option<usize> {
        let (strained, physics) = (&mut self.infrastructure.strained, self.physics.as_mut()?);
        strained.retain(|&supply| self.floor.is_overloaded(supply));
        strained.sort_unstable();
        strained.dedup();
        strained.iter().copied().find(|&supply| physics.is_enforced(supply, self.now))
    }
}
