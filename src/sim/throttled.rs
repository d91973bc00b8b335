//! Which of the jobs that could be moved are degraded by power or cooling.

use std::collections::BTreeSet;

use crate::engine::Timers;
use crate::physics::{Drag, News};
use crate::profile::Profiles;
use crate::rosters::{Rosters, Seat};
use crate::slab::grown;
use crate::units::Time;

#[derive(Clone, Copy, Default, PartialEq)]
enum Standing {
    #[default]
    Well,
    /// It is degraded once this has lasted for so long.
    Slow(Time),
    /// It stays as it was.
    Paused,
}

#[derive(Clone, Default)]
pub(super) struct Throttled {
    /// By cohort.
    standings: Vec<Standing>,
    members: Rosters,
    /// By run, with whether it is slow.
    seats: Vec<(Option<Seat>, bool)>,
    timers: Timers,
    pub degraded: BTreeSet<usize>,
}

impl Throttled {
    pub fn next_time(&self) -> Time {
        self.timers.next_time()
    }

    pub fn advance(&mut self, now: Time) {
        while let Some(run) = self.timers.due(now) {
            self.timers.set(run, Time::NEVER);
            self.degraded.insert(run);
        }
    }

    pub fn hear(&mut self, now: Time, news: News<'_>, profiles: &Profiles) {
        match news {
            News::Paced { cohort, profile, pace } => {
                let (profile, is_throttled) =
                    (&profiles[profile], matches!(pace.worst().0, Drag::Power | Drag::Cooling));
                let standing = match profile.checkpoint {
                    _ if pace.pause.is_some() => Standing::Paused,
                    Some(_) if is_throttled && profile.is_slow(pace.speed()) => {
                        Standing::Slow(profile.degraded_after)
                    }
                    _ => Standing::Well,
                };
                if std::mem::replace(grown(&mut self.standings, cohort), standing) != standing {
                    Vec::from_iter(self.members.of(cohort))
                        .into_iter()
                        .for_each(|run| self.turn(run, standing, now));
                }
            }
            News::Joined { run, cohort } => {
                let seat = self.members.add(cohort, run);
                grown(&mut self.seats, run)
                    .0
                    .replace(seat)
                    .into_iter()
                    .for_each(|old| self.members.remove(old));
                self.turn(run, self.standings[cohort], now);
            }
            _ => {}
        }
    }

    pub fn stop(&mut self, run: usize, now: Time) {
        grown(&mut self.seats, run).0.take().into_iter().for_each(|seat| self.members.remove(seat));
        self.turn(run, Standing::Well, now);
    }

    fn turn(&mut self, run: usize, standing: Standing, now: Time) {
        match (standing, self.seats[run].1) {
            (Standing::Slow(lasting), false) => self.timers.set(run, now + lasting),
            (Standing::Well, true) => {
                self.timers.set(run, Time::NEVER);
                self.degraded.remove(&run);
            }
            _ => return,
        }
        self.seats[run].1 ^= true;
    }
}
