//! How much time each job lost to slowing at the place of an event, while that event was in force.
//!
//! As in `time_losses`, each speed group has clocks that its jobs read as they join and leave. Here there is one for each
//! effect of the calendar that has slowed the group.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::base::growing::grown;
use crate::base::units::Time;
use crate::cluster::Facility;
use crate::model::Model;
use crate::physics::{Pace, PhysicsEvent};
use crate::sim::{Observer, SimEvent};
use crate::workload::JobId;

/// What one job lost under one effect.
#[derive(Clone, Copy, Default)]
pub(crate) struct EventLoss {
    pub millis: f64,
    pub gpu_millis: f64,
    /// When the job was last slowed under the effect.
    pub last: Time,
}

/// Keyed by the index of the effect in the calendar, and by job.
pub(crate) type EventLossLog = IndexMap<(usize, JobId), EventLoss, FxBuildHasher>;

/// The time that a job which had always been in a speed group would have lost under one effect.
#[derive(Clone, Copy)]
struct Clock {
    effect: usize,
    millis: f64,
    last: Time,
}

#[derive(Clone, Default)]
struct Group {
    pace: Pace,
    /// The time up to which `clocks` has been advanced.
    since: Time,
    /// New clocks are added at the end.
    clocks: SmallVec<[Clock; 2]>,
    members: u32,
}

/// A running job that can be slowed.
#[derive(Clone)]
struct Member {
    job: JobId,
    gpus: f64,
    speed_group: Option<usize>,
    /// What the group's clocks read as the job joined.
    readings: SmallVec<[f64; 2]>,
}

/// The observer of the slowing that falls to events.
#[derive(Clone, Default)]
pub(super) struct EventLosses {
    /// The effects that are in force at each facility, each with how many of its occurrences are.
    in_force: FxHashMap<Facility, SmallVec<[(usize, u32); 2]>>,
    /// Indexed by speed group.
    groups: Vec<Group>,
    /// Indexed by running job.
    members: Vec<Option<Member>>,
    log: EventLossLog,
}

impl EventLosses {
    /// Returns `None` if no event of the calendar could slow a job.
    pub fn new(model: &Model) -> Option<Box<Self>> {
        model
            .rules
            .calendar
            .effects
            .iter()
            .any(|effect| effect.slowed_facility().is_some())
            .then(Box::default)
    }

    pub fn finish(mut self, end: Time) -> EventLossLog {
        (0..self.members.len()).for_each(|id| self.set_speed_group(id, None, end));
        self.log
    }

    fn advance(&mut self, speed_group: usize, now: Time) {
        let group = grown(&mut self.groups, speed_group);
        let millis = (now - std::mem::replace(&mut group.since, now)).millis() as f64;
        if millis == 0.0 || group.members == 0 || group.pace.pause.is_some() {
            return;
        }
        for (share, place) in
            group.pace.losses.into_iter().zip(group.pace.places).filter(|&(share, _)| share > 0.0)
        {
            for &(effect, _) in place.and_then(|place| self.in_force.get(&place)).into_iter().flatten() {
                match group.clocks.iter_mut().find(|clock| clock.effect == effect) {
                    Some(clock) => {
                        *clock = Clock { effect, millis: clock.millis + share * millis, last: now }
                    }
                    None => group.clocks.push(Clock { effect, millis: share * millis, last: now }),
                }
            }
        }
    }

    /// Logs what a running job has lost in its speed group, and moves the job to another group or to none.
    fn set_speed_group(&mut self, id: usize, speed_group: Option<usize>, now: Time) {
        let Some(mut member) = self.members.get_mut(id).and_then(Option::take) else { return };
        if let Some(old) = member.speed_group {
            self.advance(old, now);
            let group = &mut self.groups[old];
            for (index, clock) in group.clocks.iter().enumerate() {
                let millis = clock.millis - member.readings.get(index).unwrap_or(&0.0);
                if millis > 0.0 {
                    let loss = self.log.entry((clock.effect, member.job)).or_default();
                    loss.millis += millis;
                    loss.gpu_millis += millis * member.gpus;
                    loss.last = clock.last;
                }
            }
            group.members -= 1;
            if group.members == 0 {
                group.clocks.clear();
            }
        }
        if let Some(new) = speed_group {
            self.advance(new, now);
            self.groups[new].members += 1;
            member.readings = self.groups[new].clocks.iter().map(|clock| clock.millis).collect();
        }
        self.members[id] = Some(Member { speed_group, ..member });
    }

    fn set_in_force(&mut self, facility: Facility, effect: usize, begins: bool, now: Time) {
        for speed_group in 0..self.groups.len() {
            if self.groups[speed_group].pace.places.contains(&Some(facility)) {
                self.advance(speed_group, now);
            }
        }
        let effects = self.in_force.entry(facility).or_default();
        match effects.iter_mut().find(|(other, _)| *other == effect) {
            Some((_, count)) => *count = if begins { *count + 1 } else { *count - 1 },
            None => effects.extend(begins.then_some((effect, 1))),
        }
        effects.retain(|(_, count)| *count > 0);
    }
}

impl Observer for EventLosses {
    #[inline(never)]
    fn on_event(&mut self, model: &Model, now: Time, event: &SimEvent<'_>) {
        match *event {
            SimEvent::Started { id, running, .. } => {
                let gpus = running.allocation.charge.number();
                *grown(&mut self.members, id.index()) =
                    Some(Member { job: running.job, gpus, speed_group: None, readings: SmallVec::new() });
            }
            SimEvent::Physics(PhysicsEvent::Paced { speed_group, pace, .. }) => {
                self.advance(speed_group, now);
                self.groups[speed_group].pace = *pace;
            }
            SimEvent::Physics(PhysicsEvent::Joined { id, speed_group }) => {
                self.set_speed_group(id, Some(speed_group), now)
            }
            SimEvent::Resized { id, running, .. } => {
                let speed_group = self.members[id.index()].as_ref().and_then(|member| member.speed_group);
                self.set_speed_group(id.index(), speed_group, now);
                if let Some(member) = &mut self.members[id.index()] {
                    member.gpus = running.allocation.charge.number();
                }
            }
            SimEvent::Stopped { id, .. } => self.set_speed_group(id.index(), None, now),
            SimEvent::Effect { effect, begins } => {
                if let Some(facility) = model.rules.calendar.effects[effect].slowed_facility() {
                    self.set_in_force(facility, effect, begins, now);
                }
            }
            _ => {}
        }
    }
}
