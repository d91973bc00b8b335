//! Puts each waiting job in its class, and moves it when that changes.
//!
//! Jobs that take whole nodes seldom fit any differently for their CPUs and memory, and then share the class of a
//! *stand-in*, which asks for neither. That changes no start and no reason.
//!
//! The number of classes has to stay bounded when nearly every job asks for its own CPUs or memory. So once there
//! are very many, a new job is *parked* with all others of its shape, as if it asked for neither. It gets a class of
//! its own when there is room for one, or when a pass is about to try it. It then starts when it would have anyway,
//! but while parked it waits for `queue` where its CPUs or memory would have made that `topology`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::line::Key;
use super::queue::{Class, Kind, Prospect, Waiter};
use super::verdicts::Verdict;
use super::{ClassId, Floor, Scheduler, Ticket};
use crate::fit::{Fit, Reason, Stages};
use crate::scenario::Order;
use crate::units::Time;
use crate::workload::{JobId, TenantId};

const MANY_CLASSES: usize = 256;

/// When jobs are due to change class. One that has started meanwhile is passed over.
pub(super) type Dues = BinaryHeap<Reverse<(Time, JobId, Ticket)>>;

impl Scheduler<'_> {
    /// An evicted job comes back to the place that it had.
    pub fn submit(&mut self, floor: &Floor<'_>, id: JobId) -> (ClassId, Ticket) {
        if self.scene.is_ranked {
            self.make_room_for_rank(id);
        }
        let Waiter { class, ticket, .. } = self.enter(floor, id, true);
        if self.scene.is_ranked {
            self.note_ticket(id, ticket);
        }
        if self.scene.has_timers {
            let later = floor.rungs(id).filter(|&(from, _)| from > self.now);
            self.relaxing.extend(later.map(|(from, _)| Reverse((from, id, ticket))));
            self.await_reach(floor, id, ticket);
        }
        (class, ticket)
    }

    fn await_reach(&mut self, floor: &Floor<'_>, id: JobId, ticket: Ticket) {
        let due = floor.reservations.next_reach(self.now, self.scene.workload.job(id).time_limit());
        self.reaching
            .extend(due.filter(|_| floor.growth_end(id).is_none()).map(|due| Reverse((due, id, ticket))));
    }

    fn enter(&mut self, floor: &Floor<'_>, id: JobId, may_park: bool) -> Waiter {
        let job = self.scene.workload.job(id);
        let (needs, mut kind) = (&self.scene.needs, self.kind(floor, id));
        let need = kind.need;
        let stand_in = self.scene.has_stand_ins.then(|| needs.stand_in(need)).flatten();
        let mut own = stand_in.map(|stand_in| std::mem::replace(&mut kind.need, stand_in));
        if may_park && self.is_crowded() && !self.queue.has(kind, own) && needs.extremes(need)[0] != need {
            (kind, own) = (Kind { need: needs.extremes(need)[0], is_parked: true, ..kind }, None);
            self.has_parked = true;
        }
        let class = self.queue.find(kind).unwrap_or_else(|| {
            let shape = (!needs.is_late(need)).then(|| needs[need].shape_number());
            self.queue.add_class(Class::new(kind, &needs[kind.need]), shape)
        });
        self.review_prospect(floor, class);
        if self.queue[class].first().is_none() && self.is_timed() {
            self.refresh(floor, class);
        }
        let key = if kind.is_urgent { Key::new(i32::MAX, 0, id) } else { self.ranking.key(id, job) };
        // What is left of a running job's limit shrinks as it waits, so it is always worth a try.
        self.queue.push(class, own, key, floor.growth_end(id).map_or(job.time_limit(), |_| Time::ZERO))
    }

    fn kind(&self, floor: &Floor<'_>, id: JobId) -> Kind {
        let (scene, job) = (self.scene, self.scene.workload.job(id));
        let minds_priority = scene.discipline.preempts || scene.discipline.order == Order::Multifactor;
        Kind {
            need: floor.need_of(id, self.now),
            tenant: if scene.is_distinct[job.tenant.index()] { job.tenant } else { TenantId::NONE },
            priority: if minds_priority { job.priority } else { 0 },
            reach: floor.reservations.reach(self.now, floor.limit_of(id, self.now)) as u32,
            is_parked: false,
            is_urgent: floor.is_replacing(id),
        }
    }

    #[inline]
    fn review_prospect(&mut self, floor: &Floor<'_>, id: ClassId) {
        let class = &mut self.queue[id];
        if class.era != self.era {
            (class.era, class.fence_until) = (self.era, Time::ZERO);
            class.outage = floor.outage_for(&self.scene.needs[class.kind.need]);
            class.prospect = prospect(floor, class.kind, class.outage);
        }
    }

    /// Follows a change of the cluster itself. With new holds, each waiting job may reach into more or fewer.
    pub(super) fn review_classes(&mut self, floor: &Floor<'_>, has_new_holds: bool) {
        if has_new_holds {
            self.reaching.clear();
            for waiter in self.queue.waiters().collect::<Vec<_>>() {
                if self.kind(floor, waiter.job()).reach != self.queue[waiter.class].kind.reach {
                    self.reenter(floor, waiter, true);
                }
                self.await_reach(floor, waiter.job(), waiter.ticket);
            }
        }
        for index in 0..self.queue.active().len() {
            self.review_prospect(floor, self.queue.active()[index]);
            self.refresh(floor, self.queue.active()[index]);
        }
    }

    #[inline]
    fn refresh(&mut self, floor: &Floor<'_>, id: ClassId) {
        let class = &mut self.queue[id];
        let kind = class.kind;
        if class.fence_until <= self.now {
            class.fence = floor
                .fence_within(&self.scene.needs[kind.need], kind.tenant, kind.reach as usize, self.now)
                .map(Arc::new);
            class.fence_until = floor.reservations.next_boundary(self.now).unwrap_or(Time::NEVER);
            class.refusal.0 = u64::MAX;
            (class.fenced, class.cutoff, class.futile) = (Verdict::Unknown, None, None);
        }
        if self.scene.discipline.is_dynamic() {
            self.queue.set_lens(id, self.ranking.lens(self.scene, kind, self.now));
        }
    }

    pub(super) fn refresh_classes(&mut self, floor: &Floor<'_>) {
        (0..self.queue.active().len()).for_each(|index| self.refresh(floor, self.queue.active()[index]));
        while let Some((job, ticket)) = pop_due(&mut self.relaxing, self.now) {
            self.reclassify(floor, job, ticket);
        }
        while let Some((job, ticket)) = pop_due(&mut self.reaching, self.now) {
            if self.reclassify(floor, job, ticket) {
                self.await_reach(floor, job, ticket);
            }
        }
    }

    /// Returns whether the job still waits.
    pub fn reclassify(&mut self, floor: &Floor<'_>, job: JobId, ticket: Ticket) -> bool {
        self.queue.holder(ticket, job).map(|waiter| self.reenter(floor, waiter, true)).is_some()
    }

    fn reenter(&mut self, floor: &Floor<'_>, waiter: Waiter, may_park: bool) -> Waiter {
        self.queue.remove(waiter);
        let moved = self.enter(floor, waiter.job(), may_park);
        self.moves.push((moved.job(), moved.ticket, moved.class));
        self.declined
            .iter_mut()
            .filter(|entry| entry.1 == moved.ticket)
            .for_each(|entry| entry.0 = moved.class);
        moved
    }

    pub(super) fn next_relaxation(&mut self) -> Option<Time> {
        while let Some(&Reverse((due, job, ticket))) = self.relaxing.peek() {
            if self.queue.holder(ticket, job).is_some() {
                return Some(due);
            }
            self.relaxing.pop();
        }
        None
    }

    /// The same job, in the class of its own need.
    pub(super) fn unpark(&mut self, floor: &Floor<'_>, waiter: Waiter) -> Waiter {
        if self.queue[waiter.class].kind.is_parked { self.reenter(floor, waiter, false) } else { waiter }
    }

    pub fn unpark_while_there_is_room(&mut self, floor: &Floor<'_>) {
        while self.has_parked && !self.is_crowded() {
            let parked = self
                .queue
                .active()
                .iter()
                .map(|&class| &self.queue[class])
                .filter(|class| class.kind.is_parked);
            let Some(first) = parked.filter_map(Class::first).min() else { return };
            self.unpark(floor, first);
        }
    }

    /// Whether anything about a class changes with time alone.
    pub(super) fn is_timed(&self) -> bool {
        self.scene.has_timers || self.scene.discipline.is_dynamic()
    }

    fn is_crowded(&self) -> bool {
        self.queue.variety() >= MANY_CLASSES.max(self.scene.discipline.depth as usize)
    }
}

/// A job that is held by `down` blocks nobody, even if its nodes are known to come.
fn prospect(floor: &Floor<'_>, kind: Kind, outage: Option<Reason>) -> Prospect {
    let need = &floor.scene.needs[kind.need];
    let fits_for_good = |occupancy, reach| {
        let lasting = floor.fence_within(need, kind.tenant, reach, Time::LIMIT + Time::LIMIT);
        Fit::new(occupancy, need).fenced(lasting.as_ref()).passes(Stages::PROMISED)
    };
    match outage {
        Some(Reason::Down) => Prospect::None,
        None if !floor.scene.needs.is_late(kind.need)
            && fits_for_good(&floor.vacant, floor.reservations.all.len()) =>
        {
            Prospect::Sure
        }
        _ if fits_for_good(&floor.sound, kind.reach as usize) => Prospect::Doubtful,
        _ => Prospect::None,
    }
}

fn pop_due(dues: &mut Dues, now: Time) -> Option<(JobId, Ticket)> {
    let &Reverse((_, job, ticket)) = dues.peek().filter(|Reverse((due, ..))| *due <= now)?;
    dues.pop();
    Some((job, ticket))
}
