//! The waiting jobs, in classes of equal need. What is true of one job of a class is true of all.

use std::ops::{Index, IndexMut};

use super::line::{Key, Line, Lines, Ticket};
use super::outlook::Epoch;
use crate::fit::{NeedId, Reason};
use crate::index::index_type;
use crate::units::Time;

index_type! {
    pub(crate) struct ClassId;
}

/// A waiting job. These compare in queue order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Waiter {
    pub key: Key,
    pub class: ClassId,
    pub ticket: Ticket,
}

#[derive(Clone)]
pub(super) struct Class {
    pub need: NeedId,
    /// As of the last review.
    pub reason: Reason,
    /// When its jobs that outlast the head's promise were last found to have no room beside the head.
    pub long_refusal: Option<Epoch>,
    line: Line,
    first: Option<Waiter>,
    /// Its place in `active`, while it has jobs.
    place: usize,
}

#[derive(Clone)]
pub(super) struct Queue {
    classes: Vec<Class>,
    /// The classes that have jobs, in no set order.
    active: Vec<ClassId>,
    lines: Lines,
    len: u64,
}

impl Queue {
    pub fn new(needs: usize) -> Self {
        let class = |need| Class {
            need,
            reason: Reason::Queue,
            long_refusal: None,
            line: Line::default(),
            first: None,
            place: 0,
        };
        Self {
            classes: (0..2 * needs).map(|class| NeedId::new(class / 2)).map(class).collect(),
            active: Vec::new(),
            lines: Lines::new(),
            len: 0,
        }
    }

    /// The class of the jobs that have this need, or else of those that are parked under it.
    pub fn class(&self, need: NeedId, is_parked: bool) -> ClassId {
        ClassId::new(2 * need.index() + usize::from(is_parked))
    }

    pub fn is_parked(&self, class: ClassId) -> bool {
        class.index() % 2 == 1
    }

    pub fn has_jobs(&self, class: ClassId) -> bool {
        self[class].first.is_some()
    }

    pub fn first_parked(&self) -> Option<Waiter> {
        self.active
            .iter()
            .filter(|&&class| self.is_parked(class))
            .filter_map(|&class| self[class].first)
            .min()
    }

    /// A ticket that has just been given up is the next to be handed out, so a job that changes class keeps its own.
    pub fn push(&mut self, id: ClassId, key: Key, limit: Time) -> Ticket {
        let class = &mut self.classes[id.index()];
        let waiter = Waiter { key, class: id, ticket: self.lines.insert(&mut class.line, key, limit) };
        if class.first.is_none() {
            class.place = self.active.len();
            self.active.push(id);
        }
        class.first = Some(class.first.map_or(waiter, |first| first.min(waiter)));
        self.len += 1;
        waiter.ticket
    }

    pub fn remove(&mut self, Waiter { class: id, ticket, .. }: Waiter) {
        self.lines.remove(&mut self.classes[id.index()].line, ticket);
        self.len -= 1;
        self[id].first = self.lines.first(self[id].line).map(|ticket| self.waiter(id, ticket));
        if self[id].first.is_none() {
            let place = self[id].place;
            self.active.swap_remove(place);
            if let Some(&moved) = self.active.get(place) {
                self[moved].place = place;
            }
        }
    }

    pub fn active(&self) -> &[ClassId] {
        &self.active
    }

    pub fn first(&self) -> Option<Waiter> {
        self.active.iter().filter_map(|&class| self[class].first).min_by_key(|waiter| waiter.key)
    }

    /// A class's first job behind `after` whose time limit is at most `longest`.
    pub fn next(&self, class: ClassId, after: Key, longest: Time) -> Option<Waiter> {
        self.lines.next(self[class].line, after, longest).map(|ticket| self.waiter(class, ticket))
    }

    /// Whether fewer than `depth` jobs wait ahead of this place.
    pub fn is_within(&self, depth: u64, key: Key) -> bool {
        let mut counts = self.active.iter().map(|&class| self.lines.count_before(self[class].line, key));
        self.len <= depth
            || counts.try_fold(0, |ahead, count| Some(ahead + count).filter(|&ahead| ahead < depth)).is_some()
    }

    fn waiter(&self, class: ClassId, ticket: Ticket) -> Waiter {
        Waiter { key: self.lines.key(ticket), class, ticket }
    }
}

impl Index<ClassId> for Queue {
    type Output = Class;

    fn index(&self, class: ClassId) -> &Class {
        &self.classes[class.index()]
    }
}

impl IndexMut<ClassId> for Queue {
    fn index_mut(&mut self, class: ClassId) -> &mut Class {
        &mut self.classes[class.index()]
    }
}
