//! The waiting jobs, in classes. What is true of one job of a class is true of all, but for its time limit.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::line::{Key, Line, Lines, Ticket};
use super::order::Lens;
use super::trial::Cutoff;
use super::verdicts::Verdict;
use crate::cluster::{Facility, Fence, PartitionId};
use crate::fit::{Need, NeedId, Reason};
use crate::index::index_type;
use crate::slab::grown;
use crate::units::{Gpus, Time};
use crate::workload::{JobId, TenantId};

/// Once there are so many classes, empty ones are used again.
const KEPT_CLASSES: usize = 1024;

index_type! {
    pub(crate) struct ClassId;
}

/// A waiting job. These compare in queue order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Waiter {
    /// Its key, as its class's lens shows it now.
    pub place: Key,
    pub class: ClassId,
    pub ticket: Ticket,
}

impl Waiter {
    pub fn job(self) -> JobId {
        self.place.job()
    }
}

/// What the jobs of a class have in common. Whatever makes no difference in a run is left at its default.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Kind {
    pub need: NeedId,
    pub tenant: TenantId,
    pub priority: i32,
    /// How many reservations begin before its jobs would end.
    pub reach: u32,
    pub is_parked: bool,
    /// Whether its jobs hold nodes idle while they wait. They go first, and no promise holds them back.
    pub is_urgent: bool,
}

/// Whether a class's jobs can be promised a start.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Prospect {
    Sure,
    /// Only if one fits before a reservation begins that never ends, or once maintenance is over; or before the job
    /// that it is a supplement of ends.
    Doubtful,
    None,
}

#[derive(Clone)]
pub(super) struct Class {
    pub kind: Kind,
    /// Unlike its id, this is never another's.
    pub serial: u64,
    pub partition: PartitionId,
    /// The least and the most that one of its jobs counts as.
    pub least: Gpus,
    pub most: Gpus,
    /// When the next two were found.
    pub era: u32,
    pub prospect: Prospect,
    /// Why it would not fit even if no job ran.
    pub outage: Option<Reason>,
    /// Why it does not fit, as of when the floor had seen so many changes.
    pub refusal: (u64, Option<Reason>),
    /// The supply that last refused it.
    pub obstacle: Option<Facility>,
    /// As of the last review.
    pub reason: Reason,
    pub place: Option<Facility>,
    /// What reservations keep from it, which holds until `fence_until`; and whether it has room in spite of that.
    pub fence: Option<Arc<Fence>>,
    pub fence_until: Time,
    pub fenced: Verdict,
    pub cutoff: Option<Cutoff>,
    /// The counters of the floor when evicting was last found to be of no use, and whether it was behind a head.
    pub futile: Option<(u64, u64, bool)>,
    lens: Lens,
    line: Line,
    first: Option<Waiter>,
    /// Its index in `active`, while it has jobs.
    slot: usize,
}

impl Class {
    pub fn new(kind: Kind, need: &Need) -> Self {
        Self {
            kind,
            serial: 0,
            partition: need.partition(),
            least: need.least(),
            most: need.most(),
            era: u32::MAX,
            prospect: Prospect::None,
            outage: None,
            refusal: (u64::MAX, None),
            obstacle: None,
            reason: Reason::Queue,
            place: None,
            fence: None,
            fence_until: Time::ZERO,
            fenced: Verdict::Unknown,
            cutoff: None,
            futile: None,
            lens: Lens::Plain,
            line: Line::default(),
            first: None,
            slot: 0,
        }
    }

    pub fn first(&self) -> Option<Waiter> {
        self.first
    }
}

#[derive(Clone)]
pub(super) struct Queue {
    classes: Vec<Class>,
    of_kind: FxHashMap<Kind, ClassId>,
    /// By need: the class that was last made for it, which in most runs is its only one. Others hold any class.
    latest: Vec<ClassId>,
    /// By shape: its classes, in the order in which they come up for use again.
    turns: FxHashMap<usize, VecDeque<ClassId>>,
    serial: u64,
    /// The classes that have jobs, in no set order.
    active: Vec<ClassId>,
    lines: Lines,
    /// By ticket: its class, and its own need if that class is a stand-in's.
    class_of: Vec<Option<(ClassId, Option<NeedId>)>>,
    /// How many jobs have each such pair.
    guests: FxHashMap<(ClassId, NeedId), u32>,
    /// How many classes would have jobs if there were no stand-ins.
    variety: usize,
    len: u64,
}

impl Queue {
    pub fn new() -> Self {
        Self {
            classes: Vec::new(),
            of_kind: FxHashMap::default(),
            latest: Vec::new(),
            turns: FxHashMap::default(),
            serial: 0,
            active: Vec::new(),
            lines: Lines::new(),
            class_of: Vec::new(),
            guests: FxHashMap::default(),
            variety: 0,
            len: 0,
        }
    }

    pub fn find(&self, kind: Kind) -> Option<ClassId> {
        let latest = self.latest.get(kind.need.index()).filter(|&&class| self[class].kind == kind);
        latest.or_else(|| self.of_kind.get(&kind)).copied()
    }

    /// It may take over an empty class of the same `shape`, with its last reason. Observers, who know a class by its
    /// id, size and partition, then see no difference.
    pub fn add_class(&mut self, mut class: Class, shape: Option<usize>) -> ClassId {
        let mut id = ClassId::new(self.classes.len());
        if let Some(turns) = shape.map(|shape| self.turns.entry(shape).or_default()) {
            match turns.pop_front_if(|_| self.classes.len() >= KEPT_CLASSES) {
                Some(old) if self.classes[old.index()].first.is_none() => id = old,
                busy => turns.extend(busy),
            }
            turns.push_back(id);
        }
        self.serial += 1;
        class.serial = self.serial;
        self.of_kind.insert(class.kind, id);
        self.latest.resize(self.latest.len().max(class.kind.need.index() + 1), id);
        self.latest[class.kind.need.index()] = id;
        match self.classes.get_mut(id.index()) {
            Some(old) => {
                self.of_kind.remove(&old.kind);
                *old = Class { reason: old.reason, place: old.place, ..class };
            }
            None => self.classes.push(class),
        }
        id
    }

    pub fn set_lens(&mut self, id: ClassId, lens: Lens) {
        self[id].lens = lens;
        self[id].first = self[id].first.map(|first| self.waiter(id, first.ticket));
    }

    /// A ticket that has just been given up is the next to be handed out, so a job that changes class keeps its own.
    pub fn push(&mut self, id: ClassId, own: Option<NeedId>, key: Key, limit: Time) -> Waiter {
        let class = &mut self.classes[id.index()];
        let waiter = Waiter {
            place: class.lens.place(key),
            class: id,
            ticket: self.lines.insert(&mut class.line, key, limit),
        };
        self.variety += usize::from(match own {
            None => class.first.is_none(),
            Some(own) => *self.guests.entry((id, own)).and_modify(|jobs| *jobs += 1).or_insert(1) == 1,
        });
        if class.first.is_none() {
            class.slot = self.active.len();
            self.active.push(id);
        }
        class.first = Some(class.first.map_or(waiter, |first| first.min(waiter)));
        *grown(&mut self.class_of, waiter.ticket.index()) = Some((id, own));
        self.len += 1;
        waiter
    }

    pub fn remove(&mut self, Waiter { class: id, ticket, .. }: Waiter) {
        self.lines.remove(&mut self.classes[id.index()].line, ticket);
        self.len -= 1;
        self[id].first = self.lines.first(self[id].line).map(|ticket| self.waiter(id, ticket));
        let own = self.class_of[ticket.index()].take().and_then(|(_, own)| own);
        self.variety -= usize::from(match own.map(|own| self.guests.entry((id, own))) {
            Some(Entry::Occupied(mut jobs)) => {
                *jobs.get_mut() -= 1;
                *jobs.get() == 0 && jobs.remove() == 0
            }
            _ => self.classes[id.index()].first.is_none(),
        });
        if self[id].first.is_none() {
            let slot = self[id].slot;
            self.active.swap_remove(slot);
            if let Some(&moved) = self.active.get(slot) {
                self[moved].slot = slot;
            }
        }
    }

    pub fn active(&self) -> &[ClassId] {
        &self.active
    }

    pub fn variety(&self) -> usize {
        self.variety
    }

    /// Whether a job of this kind waits, with this need of its own if the kind is a stand-in's.
    pub fn has(&self, kind: Kind, own: Option<NeedId>) -> bool {
        self.find(kind).is_some_and(|class| match own {
            None => self[class].first.is_some(),
            Some(own) => self.guests.contains_key(&(class, own)),
        })
    }

    /// Of a job that waits in the class of a stand-in.
    pub fn own_need(&self, ticket: Ticket) -> Option<NeedId> {
        self.class_of[ticket.index()]?.1
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Class by class.
    pub fn waiters(&self) -> impl Iterator<Item = Waiter> {
        self.active.iter().flat_map(move |&class| {
            std::iter::successors(self[class].first, move |last| {
                self.next(class, Some(last.place), Time::NEVER)
            })
        })
    }

    /// The job, if it still waits on this ticket.
    pub fn holder(&self, ticket: Ticket, job: JobId) -> Option<Waiter> {
        self.class_of[ticket.index()]
            .map(|(class, _)| self.waiter(class, ticket))
            .filter(|waiter| waiter.job() == job)
    }

    /// A class's first job behind `after` whose time limit is at most `longest`.
    #[inline]
    pub fn next(&self, id: ClassId, after: Option<Key>, longest: Time) -> Option<Waiter> {
        let Class { ref lens, line, first, .. } = self[id];
        if longest == Time::NEVER && first.is_none_or(|first| Some(first.place) > after) {
            return first;
        }
        let next = match (lens, after) {
            (Lens::Plain, Some(after)) => self.lines.next(line, &|key| key > after, longest),
            _ => self.lines.next(line, &|key| Some(lens.place(key)) > after, longest),
        };
        next.map(|ticket| self.waiter(id, ticket))
    }

    /// Whether fewer than `depth` jobs of the classes that count wait ahead of this place.
    pub fn is_within(&self, depth: u64, place: Key, counts: impl Fn(&Class) -> bool) -> bool {
        let mut classes = self
            .active
            .iter()
            .map(|&class| &self[class])
            .filter(|class| class.first.is_some_and(|first| first.place < place) && counts(class));
        let spend = |left: u64, class: &Class| {
            let ahead = self.lines.count_while(class.line, left, |key| class.lens.place(key) < place);
            (ahead < left).then(|| left - ahead)
        };
        self.len <= depth || classes.try_fold(depth, spend).is_some()
    }

    /// The jobs of the classes that count, in queue order. A class is left once `goes_on` says so of one of its jobs.
    pub fn in_order(
        &self,
        counts: impl Fn(&Class) -> bool,
        mut goes_on: impl FnMut(&Class) -> bool,
    ) -> impl Iterator<Item = Key> {
        let classes = self.active.iter().map(|&class| &self[class]).filter(|class| counts(class));
        let mut next: BinaryHeap<_> = classes.filter_map(Class::first).map(Reverse).collect();
        std::iter::from_fn(move || {
            let Reverse(waiter) =
                std::iter::from_fn(|| next.pop()).find(|next| goes_on(&self[next.0.class]))?;
            next.extend(self.next(waiter.class, Some(waiter.place), Time::NEVER).map(Reverse));
            Some(waiter.place)
        })
    }

    fn waiter(&self, class: ClassId, ticket: Ticket) -> Waiter {
        Waiter { place: self[class].lens.place(self.lines.key(ticket)), class, ticket }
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
