//! The waiting jobs, in *classes*. What is true of one job of a class is true of all, but for its time limit.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::order::KeyMapping;
use super::treap::{Key, QueueHandle, Treap, Treaps};
use crate::base::growing::grown;
use crate::base::index::index_type;
use crate::base::units::{Gpus, Time};
use crate::cluster::{Facility, PartitionId, Restrictions};
use crate::fit::{NeedId, Needs, Reason};
use crate::scheduler::fit_cache::CachedFit;
use crate::state::{Version, WaitGroup};
use crate::workload::{JobId, TenantId};

/// Once there are so many classes, empty ones are used again.
const KEPT_CLASSES: usize = 1024;

index_type! {
    pub(super) struct ClassId;
}

/// A waiting job. These compare in queue order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PendingJob {
    /// The job's key in the present order.
    pub key: Key,
    pub class: ClassId,
    pub handle: QueueHandle,
}

impl PendingJob {
    pub fn job(self) -> JobId {
        self.key.job()
    }
}

/// What the jobs of a class have in common. Whatever makes no difference in a run is left at its default.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Kind {
    pub need: NeedId,
    pub tenant: TenantId,
    pub priority: i32,
    /// How many reservations and maintenance windows begin before the jobs would end.
    pub reach: u32,
    /// Whether the jobs are *parked*, as `pending.rs` explains.
    pub is_parked: bool,
    /// Whether the jobs hold nodes idle while they wait. They go first, and no backfill reservation holds them back.
    pub awaits_spares: bool,
}

/// Whether a backfill reservation can be made for a class's jobs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reservable {
    Always,
    /// Only if a job fits in time: before a reservation begins that never ends, or before the GPUs that it holds
    /// already are expected to be gone. Or else once maintenance is over.
    Sometimes,
    Never,
}

/// A stretch of time in which everything that backfill looks at stays the same.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BackfillEpoch {
    /// One round of a cycle.
    Round(u64),
    /// One head, known by its class's serial, with one reserved start, on one state. This can outlast a cycle.
    Reservation { version: Version, head: u64, time: Time },
}

/// The finding that a class's jobs which would end at `end` or later have no room beside the backfill reservations.
#[derive(Clone, Copy)]
pub(super) struct Cutoff {
    pub epoch: BackfillEpoch,
    pub end: Time,
    /// If it is not final, the policy's first answer for another job of the class might still do.
    pub is_final: bool,
}

/// The circumstances in which a search for jobs to preempt found none.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct FailedPreemption {
    pub version: Version,
    pub is_behind_head: bool,
}

/// The waiting jobs of one kind, with the answers that are cached for all of them.
#[derive(Clone)]
pub(super) struct Class {
    pub kind: Kind,
    /// Unlike the class's id, this is never another class's.
    pub serial: u64,
    pub partition: PartitionId,
    /// The need of the same shape that asks for no CPUs and no memory.
    pub lightest: NeedId,
    /// The least and the most GPUs that one of the jobs counts as.
    pub least: Gpus,
    pub most: Gpus,
    /// How many changes of the cluster there had been when `reservable` and `outage` were found.
    pub cluster_changes: Option<u32>,
    pub reservable: Reservable,
    /// Why the jobs would not fit even if no job ran.
    pub outage: Option<Reason>,
    /// Why the jobs do not fit. It holds at the version `refusal_version`.
    pub refusal: Option<Reason>,
    pub refusal_version: Option<Version>,
    /// The power or cooling domain that last refused the jobs.
    pub refused_by: Option<Facility>,
    /// The group under which the jobs' wait reason is reported, once it has been.
    pub group: Option<WaitGroup>,
    /// The reason that the group was last given.
    pub reported_reason: Reason,
    /// What the jobs have to keep off, which holds until `restrictions_until`.
    pub restrictions: Option<Arc<Restrictions>>,
    pub restrictions_until: Time,
    /// Whether the jobs have room in spite of their restrictions.
    pub restricted_fit: CachedFit,
    pub cutoff: Option<Cutoff>,
    pub failed_preemption: Option<FailedPreemption>,
    mapping: KeyMapping,
    treap: Treap,
    first: Option<PendingJob>,
    /// The class's indices in `Queue::active` and in `PartitionQueue::active`, while it has jobs.
    slot: usize,
    slot_in_partition: usize,
}

impl Class {
    pub fn new(kind: Kind, needs: &Needs) -> Self {
        let need = &needs[kind.need];
        Self {
            kind,
            lightest: needs.extremes(kind.need).lightest,
            serial: 0,
            partition: need.partition(),
            least: need.least(),
            most: need.most(),
            cluster_changes: None,
            reservable: Reservable::Never,
            outage: None,
            refusal: None,
            refusal_version: None,
            refused_by: None,
            group: None,
            reported_reason: Reason::Queue,
            restrictions: None,
            restrictions_until: Time::ZERO,
            restricted_fit: CachedFit::Unknown,
            cutoff: None,
            failed_preemption: None,
            mapping: KeyMapping::Plain,
            treap: Treap::default(),
            first: None,
            slot: 0,
            slot_in_partition: 0,
        }
    }

    pub fn first(&self) -> Option<PendingJob> {
        self.first
    }
}

/// The jobs that wait in one partition's queue.
#[derive(Clone, Default)]
struct PartitionQueue {
    /// The classes that have jobs, in no set order.
    active: Vec<ClassId>,
    len: u64,
    /// The last place that was counted. Every job ahead of it has no more jobs ahead of itself.
    counted: Option<CountedPlace>,
}

/// A place in a queue, with how many jobs wait ahead of it.
#[derive(Clone, Copy)]
struct CountedPlace {
    key: Key,
    ahead: u64,
}

/// All classes, each with its jobs in queue order.
#[derive(Clone)]
pub(super) struct Queue {
    classes: Vec<Class>,
    of_kind: FxHashMap<Kind, ClassId>,
    /// Indexed by need: the class that was last made for it, which in most runs is its only one. This saves a lookup in
    /// `of_kind`. The entry of a need that has no class is arbitrary.
    latest: Vec<ClassId>,
    /// The classes of each shape, in the order in which they come up for use again.
    of_shape: FxHashMap<usize, VecDeque<ClassId>>,
    serial: u64,
    /// The classes that have jobs, in no set order.
    active: Vec<ClassId>,
    /// Indexed by partition.
    partitions: Vec<PartitionQueue>,
    treaps: Treaps,
    /// Indexed by handle: the job's class, and its own need if that class is a stand-in's.
    class_of: Vec<Option<(ClassId, Option<NeedId>)>>,
    /// How many jobs wait in each stand-in's class with each need of their own.
    stand_in_users: FxHashMap<(ClassId, NeedId), u32>,
    /// How many classes would have jobs if there were no stand-ins.
    variety: usize,
    len: u64,
}

impl Queue {
    pub fn new(partitions: usize) -> Self {
        Self {
            partitions: vec![PartitionQueue::default(); partitions],
            classes: Vec::new(),
            of_kind: FxHashMap::default(),
            latest: Vec::new(),
            of_shape: FxHashMap::default(),
            serial: 0,
            active: Vec::new(),
            treaps: Treaps::new(),
            class_of: Vec::new(),
            stand_in_users: FxHashMap::default(),
            variety: 0,
            len: 0,
        }
    }

    pub fn find(&self, kind: Kind) -> Option<ClassId> {
        let latest = self.latest.get(kind.need.index()).filter(|&&class| self[class].kind == kind);
        latest.or_else(|| self.of_kind.get(&kind)).copied()
    }

    /// The new class may take over an empty class of the same `shape`, with its wait group, since jobs of one
    /// shape have the same GPUs and partition.
    pub fn add_class(&mut self, mut class: Class, shape: Option<usize>) -> ClassId {
        let mut id = ClassId::new(self.classes.len());
        if let Some(of_shape) = shape.map(|shape| self.of_shape.entry(shape).or_default()) {
            match of_shape.pop_front_if(|_| self.classes.len() >= KEPT_CLASSES) {
                Some(old) if self.classes[old.index()].first.is_none() => id = old,
                busy => of_shape.extend(busy),
            }
            of_shape.push_back(id);
        }
        self.serial += 1;
        class.serial = self.serial;
        self.of_kind.insert(class.kind, id);
        self.latest.resize(self.latest.len().max(class.kind.need.index() + 1), id);
        self.latest[class.kind.need.index()] = id;
        match self.classes.get_mut(id.index()) {
            Some(old) => {
                self.of_kind.remove(&old.kind);
                *old = Class { group: old.group, reported_reason: old.reported_reason, ..class };
            }
            None => self.classes.push(class),
        }
        id
    }

    pub fn set_mapping(&mut self, id: ClassId, mapping: KeyMapping) {
        self[id].mapping = mapping;
        let partition = self[id].partition;
        self.partitions[partition.index()].counted = None;
        self[id].first = self[id].first.map(|first| self.pending(id, first.handle));
    }

    /// A handle that has just been given up is the next to be handed out, so a job that changes class keeps its own.
    pub fn push(&mut self, id: ClassId, own: Option<NeedId>, key: Key, limit: Time) -> PendingJob {
        let class = &mut self.classes[id.index()];
        let pending = PendingJob {
            key: class.mapping.apply(key),
            class: id,
            handle: self.treaps.insert(&mut class.treap, key, limit),
        };
        self.variety += usize::from(match own {
            None => class.first.is_none(),
            Some(own) => {
                *self.stand_in_users.entry((id, own)).and_modify(|jobs| *jobs += 1).or_insert(1) == 1
            }
        });
        let partition = &mut self.partitions[class.partition.index()];
        partition.len += 1;
        if let Some(counted) = &mut partition.counted {
            counted.ahead += u64::from(pending.key < counted.key);
        }
        if class.first.is_none() {
            (class.slot, class.slot_in_partition) = (self.active.len(), partition.active.len());
            self.active.push(id);
            partition.active.push(id);
        }
        class.first = Some(class.first.map_or(pending, |first| first.min(pending)));
        *grown(&mut self.class_of, pending.handle.index()) = Some((id, own));
        self.len += 1;
        pending
    }

    pub fn remove(&mut self, PendingJob { class: id, handle, .. }: PendingJob) {
        let key = self.pending(id, handle).key;
        self.treaps.remove(&mut self.classes[id.index()].treap, handle);
        self.len -= 1;
        self[id].first = self.treaps.first(self[id].treap).map(|handle| self.pending(id, handle));
        let own = self.class_of[handle.index()].take().and_then(|(_, own)| own);
        self.variety -= usize::from(match own.map(|own| self.stand_in_users.entry((id, own))) {
            Some(Entry::Occupied(mut jobs)) => {
                *jobs.get_mut() -= 1;
                *jobs.get() == 0 && jobs.remove() == 0
            }
            _ => self.classes[id.index()].first.is_none(),
        });
        let Class { first, slot, slot_in_partition, partition, .. } = self[id];
        let partition = &mut self.partitions[partition.index()];
        partition.len -= 1;
        if let Some(counted) = &mut partition.counted {
            counted.ahead -= u64::from(key < counted.key);
        }
        if first.is_none() {
            self.active.swap_remove(slot);
            if let Some(moved) = self.active.get(slot) {
                self.classes[moved.index()].slot = slot;
            }
            partition.active.swap_remove(slot_in_partition);
            if let Some(moved) = partition.active.get(slot_in_partition) {
                self.classes[moved.index()].slot_in_partition = slot_in_partition;
            }
        }
    }

    pub fn active_in(&self, partition: PartitionId) -> &[ClassId] {
        &self.partitions[partition.index()].active
    }

    pub fn len_in(&self, partition: PartitionId) -> u64 {
        self.partitions[partition.index()].len
    }

    /// The first job of these classes.
    pub fn first_of(&self, classes: &[ClassId]) -> Option<PendingJob> {
        classes.iter().filter_map(|&class| self[class].first).min_by_key(|first| first.key)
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
            Some(own) => self.stand_in_users.contains_key(&(class, own)),
        })
    }

    /// The own need of a job that waits in the class of a stand-in.
    pub fn own_need(&self, handle: QueueHandle) -> Option<NeedId> {
        self.class_of[handle.index()]?.1
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// All waiting jobs, class by class.
    pub fn jobs(&self) -> impl Iterator<Item = PendingJob> {
        self.active.iter().flat_map(move |&class| {
            std::iter::successors(self[class].first, move |last| {
                self.next(class, Some(last.key), Time::NEVER)
            })
        })
    }

    /// The job, if it still waits on this handle.
    pub fn get(&self, handle: QueueHandle, job: JobId) -> Option<PendingJob> {
        self.class_of[handle.index()]
            .map(|(class, _)| self.pending(class, handle))
            .filter(|pending| pending.job() == job)
    }

    /// A class's first job behind `after` whose time limit is at most `longest`.
    #[inline]
    pub fn next(&self, id: ClassId, after: Option<Key>, longest: Time) -> Option<PendingJob> {
        let Class { ref mapping, treap, first, .. } = self[id];
        if longest == Time::NEVER && first.is_none_or(|first| Some(first.key) > after) {
            return first;
        }
        let next = match (mapping, after) {
            (KeyMapping::Plain, Some(after)) => self.treaps.next(treap, &|key| key > after, longest),
            _ => self.treaps.next(treap, &|key| Some(mapping.apply(key)) > after, longest),
        };
        next.map(|handle| self.pending(id, handle))
    }

    /// Whether fewer than `depth` jobs wait ahead of a job in its partition's queue.
    pub fn is_within(&mut self, depth: u64, job: PendingJob) -> bool {
        let partition = self[job.class].partition.index();
        if self.partitions[partition]
            .counted
            .is_some_and(|counted| job.key <= counted.key && counted.ahead < depth)
        {
            debug_assert!(self.count_ahead(depth, job, |_| true).is_some(), "the counted place is stale");
            return true;
        }
        let Some(ahead) = self.count_ahead(depth, job, |_| true) else { return false };
        self.partitions[partition].counted = Some(CountedPlace { key: job.key, ahead });
        true
    }

    /// How many jobs of the classes that count wait ahead of a job in its partition's queue, if fewer than `depth` do.
    pub fn count_ahead(&self, depth: u64, job: PendingJob, counts: impl Fn(&Class) -> bool) -> Option<u64> {
        let key = job.key;
        let mut classes = self
            .active_in(self[job.class].partition)
            .iter()
            .map(|&class| &self[class])
            .filter(|class| class.first.is_some_and(|first| first.key < key) && counts(class));
        let spend = |left: u64, class: &Class| {
            let ahead = self.treaps.count_while(class.treap, left, |own| class.mapping.apply(own) < key);
            (ahead < left).then(|| left - ahead)
        };
        classes.try_fold(depth, spend).map(|left| depth - left)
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
            let Reverse(pending) =
                std::iter::from_fn(|| next.pop()).find(|next| goes_on(&self[next.0.class]))?;
            next.extend(self.next(pending.class, Some(pending.key), Time::NEVER).map(Reverse));
            Some(pending.key)
        })
    }

    fn pending(&self, class: ClassId, handle: QueueHandle) -> PendingJob {
        PendingJob { key: self[class].mapping.apply(self.treaps.key(handle)), class, handle }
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
