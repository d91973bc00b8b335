//! Conservative backfill's timetable: the running jobs' expected ends, and the waiting jobs' reserved starts.
//!
//! A reservation names its nodes, as `pack` would choose them. Where any GPUs will do for every job, it is only a count.
//! To see the cluster at a later time, the timetable's steps are played in a transaction, unless `NodeTimelines` can
//! tell faster.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use slab::Slab;

use super::hold::Hold;
use super::node_timelines::{NodeTimelines, Request};
use super::shortcuts::Shortcuts;
use super::treap::Key;
use crate::base::units::{Gpus, Time};
use crate::cluster::Allocation;
use crate::fit::{Fit, Need, NeedId, Stages};
use crate::model::Model;
use crate::state::{ClusterState, RunningId, RunningJob, Transaction};
use crate::workload::{Job, JobId, TenantId};

/// With more nodes than this for each step, playing the steps is the faster way, since a step changes 64 nodes at once.
const MOST_NODES_PER_STEP: usize = 4;

/// GPUs that are taken or freed at some step.
#[derive(Clone)]
struct Booking {
    /// `None` if the timetable is only of counts.
    allocation: Option<Arc<Allocation>>,
    /// The job that has the GPUs already.
    running: Option<RunningId>,
}

/// One change of what is free. At one time, ends come before starts.
#[derive(Clone, Copy)]
struct Step {
    time: Time,
    is_start: bool,
    /// A key of `bookings`. `None` marks the beginning or the end of a reservation of nodes.
    booking: Option<usize>,
    tenant: TenantId,
    charge: Gpus,
}

#[derive(Clone, Copy)]
pub(super) struct ReservedStart {
    pub time: Time,
    end: Time,
    pub booking: usize,
}

/// When and where a job could start.
struct Slot {
    time: Time,
    /// `None` if the timetable is only of counts.
    allocation: Option<Allocation>,
}

/// One waiting job in the timetable.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub key: Key,
    pub need: NeedId,
    /// `None` if the job would never fit.
    pub start: Option<ReservedStart>,
}

#[derive(Clone, Default)]
pub(super) struct Timetable {
    /// The first jobs of the queue, in order. The rest are added only when a job behind them could start.
    pub entries: Vec<Entry>,
    /// Whether the timetable is up to date. Only then is it told of starts and ends.
    pub is_built: bool,
    is_fungible: bool,
    /// In order of time, except while `extend` books on `timelines`.
    steps: Vec<Step>,
    bookings: Slab<Booking>,
    /// How many steps have been played in the transaction that is open.
    played: usize,
    /// The same bookings, node by node.
    timelines: Option<Box<NodeTimelines>>,
}

/// A job of no length still needs its GPUs for an instant.
fn length(job: &Job) -> Time {
    job.time_limit().max(Time::MILLISECOND)
}

impl Timetable {
    /// Builds the timetable afresh if a job has ended early, or if anything that was due has not happened.
    pub fn bring_up_to(&mut self, state: &ClusterState, now: Time, shortcuts: &Shortcuts) {
        self.steps.retain(|step| step.booking.is_some() || step.time > now);
        if self.is_built && self.steps.first().is_none_or(|step| step.time >= now) {
            if let Some(timelines) = &mut self.timelines {
                timelines.now = now;
            }
            return;
        }
        let old_timelines = self.timelines.take();
        *self = Self { is_built: true, is_fungible: shortcuts.is_fungible, ..Self::default() };
        let end =
            |time, booking, charge| Step { time, is_start: false, booking, tenant: TenantId::NONE, charge };
        let boundaries = state.reservations.boundaries.iter().filter(|&&time| time > now);
        self.steps.extend(boundaries.map(|&time| end(time, None, Gpus::ZERO)));
        for (id, running) in state.allocations() {
            let step = self.end_of(id, running, now);
            self.steps.push(step);
        }
        for (time, nodes) in &state.returning_nodes {
            let booking =
                self.bookings.insert(Booking { allocation: Some(Arc::new(nodes.clone())), running: None });
            self.steps.push(end(*time, Some(booking), nodes.charge));
        }
        self.sort_steps();
        if shortcuts.suits_node_timelines
            && !self.is_fungible
            && !state.has_restrictions_from(now)
            && state.occupancy().topology.node_count() <= MOST_NODES_PER_STEP * self.steps.len()
        {
            let mut timelines = old_timelines.unwrap_or_else(|| Box::new(NodeTimelines::new(&state.model)));
            timelines.reset(state.occupancy(), now);
            for &step in &self.steps {
                if let Some(allocation) = self.allocation_of(step, None) {
                    timelines.change::<false>(allocation, step.time, Time::NEVER);
                }
            }
            self.timelines = Some(timelines);
        }
    }

    /// For a workload that the timelines no longer suit. The reservations stay.
    pub fn drop_node_timelines(&mut self) {
        self.timelines = None;
    }

    fn sort_steps(&mut self) {
        self.steps.sort_by_key(|step| (step.time, step.is_start));
    }

    /// Takes a reservation's allocation on the timelines, or frees it.
    fn change_timelines<const TAKE: bool>(&mut self, ReservedStart { time, end, booking }: ReservedStart) {
        if let (Some(timelines), Some(allocation)) = (&mut self.timelines, &self.bookings[booking].allocation)
        {
            timelines.change::<TAKE>(allocation, time, end);
        }
    }

    fn end_of(&mut self, id: RunningId, running: &RunningJob, now: Time) -> Step {
        let allocation = (!self.is_fungible).then(|| Arc::new(running.allocation.clone()));
        let booking = Some(self.bookings.insert(Booking { allocation, running: Some(id) }));
        let time = running.expected_end.max(running.start + Time::MILLISECOND).max(now);
        Step { time, is_start: false, booking, tenant: running.tenant, charge: running.allocation.charge }
    }

    /// The job's reservation, if it had one, gives way to where it really is.
    pub fn add_running(&mut self, id: RunningId, running: &RunningJob, now: Time) {
        if let Some(index) = self.entries.iter().position(|entry| entry.key.job() == running.job) {
            self.withdraw(index..index + 1);
        }
        let end = self.end_of(id, running, now);
        self.insert(end);
        if let Some(timelines) = &mut self.timelines {
            timelines.change::<true>(&running.allocation, now, end.time);
        }
    }

    /// A job that ends early puts the whole timetable out of date.
    pub fn remove_running(&mut self, id: RunningId, now: Time) {
        let is_own =
            |step: &Step| step.booking.is_some_and(|booking| self.bookings[booking].running == Some(id));
        let mut due = self.steps.iter().take_while(|step| step.time <= now);
        let Some(index) = due.position(|step| step.time == now && is_own(step)) else {
            return self.discard();
        };
        if let Some(booking) = self.steps.remove(index).booking {
            self.bookings.remove(booking);
        }
    }

    /// The allocation of a booking, if it starts now and every job that was to end by now has.
    pub fn due(&self, booking: usize, now: Time) -> Option<&Allocation> {
        let mut due = self.steps.iter().take_while(|step| step.time == now && step.is_start);
        if due.any(|step| step.booking == Some(booking)) {
            self.bookings[booking].allocation.as_deref()
        } else {
            None
        }
    }

    pub fn discard(&mut self) {
        self.is_built = false;
    }

    pub fn is_empty(&self) -> bool {
        !self.is_built || self.entries.is_empty()
    }

    /// Takes these entries out, with their reservations.
    pub fn withdraw(&mut self, entries: Range<usize>) {
        let gone = Vec::from_iter(self.entries.drain(entries).filter_map(|entry| entry.start));
        for &start in &gone {
            self.change_timelines::<false>(start);
            self.bookings.remove(start.booking);
        }
        if !gone.is_empty() {
            self.steps.retain(|step| step.booking.is_none_or(|booking| self.bookings.contains(booking)));
        }
    }

    fn insert(&mut self, step: Step) {
        let index =
            self.steps.partition_point(|other| (other.time, other.is_start) <= (step.time, step.is_start));
        self.steps.insert(index, step);
    }

    /// Reserves for each of these jobs its earliest start that breaks no reservation before it.
    pub fn extend(&mut self, model: &Model, state: &mut Transaction<'_>, keys: Vec<Key>, now: Time) {
        state.scoped(|state| {
            for key in keys {
                let (job, need_id) = (model.workload.job(key.job()), state.need_of(key.job(), now));
                let need = &model.needs[need_id];
                let slot = match self.timelines {
                    Some(_) => self.search_timelines(state, job, need_id, now),
                    None => self.search_steps(state, job, need, now),
                };
                debug_assert!(
                    self.timelines.is_none() || self.do_steps_agree(state, job, need, now, slot.as_ref()),
                    "the timelines and the steps give different reservations"
                );
                let start = slot.map(|slot| self.book(state, job, need, slot));
                self.entries.push(Entry { key, need: need_id, start });
            }
        });
        self.played = 0;
        self.sort_steps();
    }

    fn search_steps(
        &mut self,
        state: &mut Transaction<'_>,
        job: &Job,
        need: &Need,
        now: Time,
    ) -> Option<Slot> {
        self.openings(state, job, need, now).into_iter().find_map(|time| {
            let allocation =
                if self.is_fungible { None } else { Some(self.find_room(state, job, need, time)?) };
            Some(Slot { time, allocation })
        })
    }

    fn search_timelines(&mut self, state: &ClusterState, job: &Job, id: NeedId, now: Time) -> Option<Slot> {
        let (model, need) = (&*state.model, &state.model.needs[id]);
        let has_quotas = model.rules.tenants.has_quotas;
        let request = Request {
            need: model.needs.stand_in(id).unwrap_or(id),
            length: length(job),
            tenant: if has_quotas { job.tenant } else { TenantId::NONE },
        };
        let timelines = self.timelines.as_mut()?;
        let mut time = timelines.first_chance(model, request, now);
        if time != Time::NEVER
            && !has_quotas
            && let Some(allocation) = timelines.packed(request, need, time)
        {
            return Some(Slot { time, allocation: Some(allocation) });
        }
        // The timelines know nothing of quotas, and of some shapes only the largest pods.
        self.sort_steps();
        let openings = self.openings(state, job, need, now);
        let timelines = self.timelines.as_mut()?;
        openings.into_iter().find_map(|opening| {
            if opening > time {
                time = timelines.first_chance(model, request, opening);
            }
            let allocation = (time == opening).then(|| timelines.packed(request, need, time))??;
            Some(Slot { time, allocation: Some(allocation) })
        })
    }

    fn do_steps_agree(
        &mut self,
        state: &mut Transaction<'_>,
        job: &Job,
        need: &Need,
        now: Time,
        slot: Option<&Slot>,
    ) -> bool {
        self.sort_steps();
        let by_steps = state.scoped(|state| self.search_steps(state, job, need, now));
        self.played = 0;
        let time_and_nodes = |slot: &Slot| {
            (slot.time, Vec::from_iter(slot.allocation.iter().flat_map(|it| it.placement.nodes()).sorted()))
        };
        by_steps.as_ref().map(time_and_nodes) == slot.map(time_and_nodes)
    }

    /// Where `pack` would put a job at this time, without taking what later reservations need.
    fn find_room(
        &mut self,
        state: &mut Transaction<'_>,
        job: &Job,
        need: &Need,
        time: Time,
    ) -> Option<Allocation> {
        self.play_to(state, self.steps.partition_point(|step| step.time <= time), None);
        let restrictions = state.restrictions(need, job.tenant, time, job.time_limit());
        if !Fit::new(state.occupancy(), need).restricted(restrictions.as_ref()).has_room() {
            return None;
        }
        let (mut hold, shared_gpu_id) =
            (Hold::new(state.occupancy(), need, restrictions), state.next_shared_gpu_id());
        self.protect(state, &mut hold, time + length(job), None);
        hold.look(state, |fit| fit.packed(Stages::FUTURE_START, shared_gpu_id))
    }

    fn book(&mut self, state: &mut Transaction<'_>, job: &Job, need: &Need, slot: Slot) -> ReservedStart {
        let Slot { time, allocation } = slot;
        let charge = allocation.as_ref().map_or(need.least(), |allocation| allocation.charge);
        let booking = self.bookings.insert(Booking { allocation: allocation.map(Arc::new), running: None });
        let reserved = ReservedStart { time, end: time + length(job), booking };
        let start = Step { time, is_start: true, booking: Some(booking), tenant: job.tenant, charge };
        let end = Step { time: reserved.end, is_start: false, ..start };
        if self.timelines.is_some() {
            self.steps.extend([start, end]);
            self.change_timelines::<true>(reserved);
            return reserved;
        }
        self.insert(start);
        self.insert(end);
        // The job's start comes right after the steps that have been played, so it is played too.
        if !self.is_fungible {
            self.play_to(state, self.played + 1, None);
        }
        reserved
    }

    /// Returns `hold` with all added that a job which starts now has to leave to the reservations, other than its `own`.
    /// It is `None` if even the counts of GPUs do not allow the start.
    pub fn hold_for_start<'a>(
        &mut self,
        state: &mut Transaction<'_>,
        id: JobId,
        mut hold: Hold<'a>,
        own: Option<ReservedStart>,
        now: Time,
    ) -> Option<Hold<'a>> {
        let except = own.map(|own| own.booking);
        let (job, need) = (state.model.workload.job(id), &state.model.needs[state.need_of(id, now)]);
        let end = now + state.time_limit_of(id, now).max(Time::MILLISECOND);
        if !self
            .counts(state, job, need, except, now)
            .take_while(|&(time, _)| time < end)
            .all(|(_, suffices)| suffices)
        {
            return None;
        }
        if let Some(timelines) = &mut self.timelines {
            let own = own
                .and_then(|own| Some((self.bookings[own.booking].allocation.as_deref()?, own.time..own.end)));
            timelines.protect(&mut hold, state.occupancy(), end, own);
        } else if !self.is_fungible {
            self.protect(state, &mut hold, end, except);
        }
        Some(hold)
    }

    /// Adds to a hold every start from the played steps up to `end`, but for the booking `except`.
    fn protect(
        &mut self,
        state: &mut Transaction<'_>,
        hold: &mut Hold<'_>,
        end: Time,
        except: Option<usize>,
    ) {
        let (from, to) = (self.played, self.steps.partition_point(|step| step.time < end));
        state.scoped(|state| {
            for index in from..to {
                if self.steps[index].is_start && self.steps[index].booking != except {
                    self.play_to(state, index + 1, except);
                    if let Some(reserved) = self.allocation_of(self.steps[index], except) {
                        hold.protect(reserved, state.occupancy());
                    }
                }
            }
        });
        self.played = from;
    }

    fn allocation_of(&self, step: Step, except: Option<usize>) -> Option<&Arc<Allocation>> {
        if step.booking == except { None } else { self.bookings[step.booking?].allocation.as_ref() }
    }

    /// Plays steps, or takes them back, until so many have been played.
    fn play_to(&mut self, state: &mut Transaction<'_>, played: usize, except: Option<usize>) {
        while self.played < played {
            let step = self.steps[self.played];
            match self.allocation_of(step, except) {
                Some(allocation) if step.is_start => state.take(allocation.clone()),
                Some(allocation) => state.release(allocation.clone()),
                None => {}
            }
            self.played += 1;
        }
        while self.played > played {
            self.played -= 1;
            if self.allocation_of(self.steps[self.played], except).is_some() {
                state.undo_last();
            }
        }
    }

    /// The times from which enough GPUs, and enough of its quota, stay free for as long as the job would run.
    fn openings(&self, state: &ClusterState, job: &Job, need: &Need, now: Time) -> Vec<Time> {
        // The first `settled` openings are known to last for long enough.
        let (mut openings, mut settled) = (Vec::new(), 0);
        for (time, suffices) in self.counts(state, job, need, None, now) {
            if suffices {
                openings.push(time);
                continue;
            }
            settled += openings[settled..].partition_point(|&opening| opening + length(job) <= time);
            openings.truncate(settled);
            if settled > 0 && self.is_fungible {
                break;
            }
        }
        openings
    }

    /// Now and each later time of a step, with whether the free GPUs and the quotas suffice for the job until the next.
    fn counts(
        &self,
        state: &ClusterState,
        job: &Job,
        need: &Need,
        except: Option<usize>,
        now: Time,
    ) -> impl Iterator<Item = (Time, bool)> {
        let tenants = &state.model.rules.tenants;
        let signed = |gpus: Gpus| i128::from(gpus.parts());
        let mut spare = signed(state.free()) - signed(need.least());
        let caps = tenants.chain(job.tenant).filter_map(|tenant| Some((tenant, tenants[tenant].cap?)));
        let mut spare_quotas = Vec::from_iter(caps.map(|(tenant, cap)| {
            (tenant, signed(cap) - signed(state.usage().held(tenant)) - signed(need.most()))
        }));
        let at_now = self.steps.first().is_none_or(|step| step.time > now).then_some((now, &[][..]));
        let later = self.steps.chunk_by(|a, b| a.time == b.time).map(|steps| (steps[0].time, steps));
        at_now.into_iter().chain(later).map(move |(time, steps)| {
            for step in steps.iter().filter(|step| step.booking != except) {
                let change = if step.is_start { -signed(step.charge) } else { signed(step.charge) };
                spare += change;
                for (tenant, spare_quota) in &mut spare_quotas {
                    if tenants.is_under(step.tenant, *tenant) {
                        *spare_quota += change;
                    }
                }
            }
            (time, spare >= 0 && spare_quotas.iter().all(|&(_, spare_quota)| spare_quota >= 0))
        })
    }
}
