//! Jobs of one gait form a *cohort*, and share a clock of the work that each has done. A change of their pace then
//! moves one timer, however many they are.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::pace::Gait;
use crate::engine::Timers;
use crate::rosters::{Rosters, Seat};
use crate::slab::grown;
use crate::units::Time;

#[derive(Clone)]
struct Cohort {
    gait: Gait,
    step: f64,
    since: Time,
    /// In milliseconds at full speed, as of `since`.
    work: f64,
    members: usize,
    /// The bits of each member's goal, which sort as the floats do, with its run and its generation.
    goals: BinaryHeap<Reverse<(u64, u32, u32)>>,
    seats: SmallVec<[Seat; 3]>,
}

#[derive(Clone, Copy, Default)]
struct Member {
    cohort: Option<u32>,
    generation: u32,
    /// The reading of its cohort's clock at which it is due.
    goal: f64,
}

#[derive(Clone, Default)]
pub(super) struct Cohorts {
    /// Those without members are used again, with the room that their heaps have.
    cohorts: Vec<Cohort>,
    vacant: Vec<usize>,
    of_gait: FxHashMap<Gait, usize>,
    /// By run.
    members: Vec<Member>,
    /// By limit: the cohorts that it holds.
    held: Rosters,
    timers: Timers,
}

impl Cohort {
    fn work_at(&self, now: Time) -> f64 {
        self.work + (now - self.since).millis() as f64 / self.step
    }

    /// It rounds up, but not for the error that floats bring.
    fn time_of(&self, goal: f64) -> Time {
        if goal <= self.work {
            return self.since;
        }
        if self.step.is_infinite() {
            return Time::NEVER;
        }
        let millis = (goal - self.work - goal * 1e-14) * self.step - 1e-6;
        self.since + Time::from_millis((millis.ceil() as u64).min(Time::LIMIT.millis() + 1))
    }
}

impl Cohorts {
    pub fn next_time(&self) -> Time {
        self.timers.next_time()
    }

    /// A run that has reached its goal. It stays due until it leaves.
    pub fn due(&self, now: Time) -> Option<usize> {
        self.cohorts[self.timers.due(now)?].goals.peek().map(|&Reverse((_, run, _))| run as usize)
    }

    /// The work that a run has left to its goal.
    pub fn left(&self, run: usize, now: Time) -> Option<f64> {
        let member = self.members.get(run)?;
        Some(member.goal - self.cohorts[member.cohort? as usize].work_at(now))
    }

    pub fn gait_of(&self, run: usize) -> Option<&Gait> {
        Some(&self.cohorts[self.members.get(run)?.cohort? as usize].gait)
    }

    /// Returns its cohort. `step` is asked only for a new one.
    pub fn join(
        &mut self,
        run: usize,
        gait: Gait,
        left: f64,
        now: Time,
        step: impl FnOnce(usize) -> f64,
    ) -> usize {
        let id = *self.of_gait.entry(gait).or_insert_with(|| {
            let id = self.vacant.pop().unwrap_or(self.cohorts.len());
            let seats =
                gait.bottlenecks.iter().flatten().map(|&limit| self.held.add(limit as usize, id)).collect();
            let goals =
                self.cohorts.get_mut(id).map(|old| std::mem::take(&mut old.goals)).unwrap_or_default();
            let cohort = Cohort { gait, step: step(id), since: now, work: 0.0, members: 0, goals, seats };
            if id < self.cohorts.len() {
                self.cohorts[id] = cohort
            } else {
                self.cohorts.push(cohort)
            }
            id
        });
        let (cohort, member) = (&mut self.cohorts[id], grown(&mut self.members, run));
        (member.cohort, member.goal) = (Some(id as u32), (cohort.work_at(now) + left).max(0.0));
        cohort.members += 1;
        cohort.goals.push(Reverse((member.goal.to_bits(), run as u32, member.generation)));
        self.set_timer(id);
        id
    }

    /// Returns the work that it had left to its goal, which is below 0 by what rounding let it do beyond.
    pub fn leave(&mut self, run: usize, now: Time) -> Option<f64> {
        let member = self.members.get_mut(run)?;
        let id = member.cohort.take()? as usize;
        member.generation = member.generation.wrapping_add(1);
        let cohort = &mut self.cohorts[id];
        let left = member.goal - cohort.work_at(now);
        cohort.members -= 1;
        let is_current =
            |&Reverse((_, run, generation)): &_| self.members[run as usize].generation == generation;
        if cohort.goals.len() > 2 * cohort.members {
            cohort.goals.retain(is_current);
        }
        while cohort.goals.peek().is_some_and(|goal| !is_current(goal)) {
            cohort.goals.pop();
        }
        if cohort.members == 0 {
            cohort.seats.drain(..).for_each(|seat| self.held.remove(seat));
            self.of_gait.remove(&cohort.gait);
            self.vacant.push(id);
        }
        self.set_timer(id);
        Some(left)
    }

    /// Gives each cohort that a limit holds its new step.
    pub fn repace(&mut self, limit: usize, now: Time, mut step: impl FnMut(usize, &Gait) -> f64) {
        for id in self.held.of(limit) {
            let cohort = &mut self.cohorts[id];
            let step = step(id, &cohort.gait);
            if step != cohort.step {
                (cohort.work, cohort.since, cohort.step) = (cohort.work_at(now), now, step);
                self.timers.set(id, first_due(cohort));
            }
        }
    }

    fn set_timer(&mut self, id: usize) {
        self.timers.set(id, first_due(&self.cohorts[id]));
    }
}

fn first_due(cohort: &Cohort) -> Time {
    cohort.goals.peek().map_or(Time::NEVER, |&Reverse((goal, ..))| cohort.time_of(f64::from_bits(goal)))
}
