//! Running jobs with the same speed key form a *speed group*, and share a clock of the work that each has done. A
//! change of their pace then moves one timer, however many they are.
//!
//! A member's *goal* is the reading of that clock at which the member reaches its next milestone.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::pace::SpeedKey;
use crate::base::growing::grown;
use crate::base::member_lists::{MemberLists, Membership};
use crate::base::timers::Timers;
use crate::base::units::Time;

/// An entry in a speed group's heap. It stays there for a while after its job has left the group.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Goal {
    /// The bits of the goal, which sort as the floats do because no goal is negative.
    bits: u64,
    id: u32,
    generation: u32,
}

/// The running jobs that have one speed key.
#[derive(Clone)]
struct SpeedGroup {
    speed_key: SpeedKey,
    /// The time that a unit of work takes. It may be infinite.
    time_per_work: f64,
    since: Time,
    /// The reading of the group's clock as of `since`, in milliseconds at full speed.
    work: f64,
    members: usize,
    /// The members' goals, earliest first. The first entry always belongs to a present member.
    goals: BinaryHeap<Reverse<Goal>>,
    /// The group's memberships in `SpeedGroups::by_bottleneck`.
    memberships: SmallVec<[Membership; 3]>,
}

/// A running job's place in a speed group.
#[derive(Clone, Copy, Default)]
struct Member {
    speed_group: Option<u32>,
    /// Goes up whenever the job leaves a group, which marks its old `Goal` as out of date.
    generation: u32,
    /// The reading of the group's clock at which the job is due.
    goal: f64,
}

/// All speed groups, each with a timer for its first goal.
#[derive(Clone, Default)]
pub(super) struct SpeedGroups {
    /// A group without members stays here to be reused, so that its heap keeps its memory.
    speed_groups: Vec<SpeedGroup>,
    /// The groups without members.
    vacant: Vec<usize>,
    by_speed_key: FxHashMap<SpeedKey, usize>,
    /// Indexed by running job.
    members: Vec<Member>,
    /// Indexed by limit: the speed groups that have it as a bottleneck.
    by_bottleneck: MemberLists,
    timers: Timers,
}

impl SpeedGroup {
    fn work_at(&self, now: Time) -> f64 {
        self.work + (now - self.since).millis() as f64 / self.time_per_work
    }

    /// When the clock reaches a goal. The time is rounded up, except for what is only floating-point error.
    fn time_of(&self, goal: f64) -> Time {
        if goal <= self.work {
            return self.since;
        }
        if self.time_per_work.is_infinite() || goal.is_infinite() {
            return Time::NEVER;
        }
        let millis = (goal - self.work - goal * 1e-14) * self.time_per_work - 1e-6;
        self.since + Time::from_millis((millis.ceil() as u64).min(Time::LIMIT.millis() + 1))
    }
}

impl SpeedGroups {
    pub fn next_time(&self) -> Time {
        self.timers.next_time()
    }

    /// A running job that has reached its goal. The job stays due until it leaves its group.
    pub fn due(&self, now: Time) -> Option<usize> {
        self.speed_groups[self.timers.due(now)?].goals.peek().map(|Reverse(goal)| goal.id as usize)
    }

    /// The work that a job has left to its goal, if it is in a group.
    pub fn left(&self, id: usize, now: Time) -> Option<f64> {
        let member = self.members.get(id)?;
        Some(member.goal - self.speed_groups[member.speed_group? as usize].work_at(now))
    }

    pub fn speed_key_of(&self, id: usize) -> Option<&SpeedKey> {
        Some(&self.speed_groups[self.members.get(id)?.speed_group? as usize].speed_key)
    }

    /// Puts a job with `left` work to its goal in the group of a speed key, and returns that group. `time_per_work` is
    /// called only if the group is new.
    pub fn join(
        &mut self,
        id: usize,
        speed_key: SpeedKey,
        left: f64,
        now: Time,
        time_per_work: impl FnOnce(usize) -> f64,
    ) -> usize {
        let group_id = *self.by_speed_key.entry(speed_key).or_insert_with(|| {
            let group_id = self.vacant.pop().unwrap_or(self.speed_groups.len());
            let memberships = speed_key
                .bottlenecks
                .limits()
                .map(|limit| self.by_bottleneck.add(limit as usize, group_id))
                .collect();
            let goals = self
                .speed_groups
                .get_mut(group_id)
                .map(|old| std::mem::take(&mut old.goals))
                .unwrap_or_default();
            let speed_group = SpeedGroup {
                speed_key,
                time_per_work: time_per_work(group_id),
                since: now,
                work: 0.0,
                members: 0,
                goals,
                memberships,
            };
            if group_id < self.speed_groups.len() {
                self.speed_groups[group_id] = speed_group
            } else {
                self.speed_groups.push(speed_group)
            }
            group_id
        });
        let speed_group = &mut self.speed_groups[group_id];
        let member = grown(&mut self.members, id);
        member.speed_group = Some(group_id as u32);
        member.goal = (speed_group.work_at(now) + left).max(0.0);
        speed_group.members += 1;
        speed_group.goals.push(Reverse(Goal {
            bits: member.goal.to_bits(),
            id: id as u32,
            generation: member.generation,
        }));
        self.set_timer(group_id);
        group_id
    }

    /// Takes a job out of its group. Returns the work that the job had left to its goal, which is negative if
    /// rounding let it work beyond the goal.
    pub fn leave(&mut self, id: usize, now: Time) -> Option<f64> {
        let member = self.members.get_mut(id)?;
        let group_id = member.speed_group.take()? as usize;
        member.generation = member.generation.wrapping_add(1);
        let speed_group = &mut self.speed_groups[group_id];
        let left = member.goal - speed_group.work_at(now);
        speed_group.members -= 1;
        let is_current =
            |Reverse(goal): &Reverse<Goal>| self.members[goal.id as usize].generation == goal.generation;
        if speed_group.goals.len() > 2 * speed_group.members {
            speed_group.goals.retain(is_current);
        }
        while speed_group.goals.peek().is_some_and(|goal| !is_current(goal)) {
            speed_group.goals.pop();
        }
        if speed_group.members == 0 {
            speed_group.memberships.drain(..).for_each(|membership| self.by_bottleneck.remove(membership));
            self.by_speed_key.remove(&speed_group.speed_key);
            self.vacant.push(group_id);
        }
        self.set_timer(group_id);
        Some(left)
    }

    /// Gives a new `time_per_work` to each speed group that has `limit` as a bottleneck.
    pub fn update_paces(
        &mut self,
        limit: usize,
        now: Time,
        mut time_per_work: impl FnMut(usize, &SpeedKey) -> f64,
    ) {
        for group_id in self.by_bottleneck.items(limit) {
            let speed_group = &mut self.speed_groups[group_id];
            let time_per_work = time_per_work(group_id, &speed_group.speed_key);
            if time_per_work != speed_group.time_per_work {
                speed_group.work = speed_group.work_at(now);
                speed_group.since = now;
                speed_group.time_per_work = time_per_work;
                self.timers.set(group_id, first_due(speed_group));
            }
        }
    }

    fn set_timer(&mut self, group_id: usize) {
        self.timers.set(group_id, first_due(&self.speed_groups[group_id]));
    }
}

fn first_due(speed_group: &SpeedGroup) -> Time {
    speed_group
        .goals
        .peek()
        .map_or(Time::NEVER, |Reverse(goal)| speed_group.time_of(f64::from_bits(goal.bits)))
}
