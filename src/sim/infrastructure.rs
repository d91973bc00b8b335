//! Carries out outages, maintenance and derates, and evicts the jobs that they hit.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::agenda::{Agenda, CalendarAction, Step, Task};
use super::calendar::{Recurrences, end_of};
use super::events::{Eviction, Observer, SimEvent};
use super::jobs::{Jobs, faults};
use super::listeners::Listeners;
use crate::base::error::Result;
use crate::base::units::Time;
use crate::cluster::{Condition, Conditions, Facility, NodeId, NodeSet};
use crate::model::Model;
use crate::rules::{Disruption, Effect, Place, Timing};
use crate::state::RunningId;

/// What is left of a power domain, a cooling domain, an uplink or a store.
#[derive(Clone, Copy)]
pub(crate) struct Remaining {
    /// The share of its rating.
    pub share: f64,
    /// Whether it has lost all its redundant units, so that its nodes are down.
    pub has_no_units: bool,
}

/// The condition of the nodes, and of all that serves them.
#[derive(Clone)]
pub(crate) struct Infrastructure {
    recurrences: Recurrences,
    conditions: Conditions,
    /// The effects that derate each facility now, each with its index in the calendar.
    derates: BTreeMap<Facility, Vec<(usize, Effect)>>,
    /// The power and cooling domains that may be too small for their jobs, even at the lowest power cap.
    maybe_overloaded: Vec<usize>,
    /// Whether the scheduler has to be told of a change, and whether that includes new maintenance windows.
    has_changed: bool,
    has_new_maintenance: bool,
}

impl Infrastructure {
    pub(super) fn new(model: &Model, agenda: &mut Agenda) -> Self {
        Self {
            recurrences: Recurrences::new(&model.rules.calendar, model.rules.seed, agenda),
            conditions: Conditions::default(),
            derates: BTreeMap::new(),
            maybe_overloaded: Vec::new(),
            // A reservation of a shape has yet to be given its nodes.
            has_changed: !model.rules.reservations.shapes.is_empty(),
            has_new_maintenance: false,
        }
    }

    /// Each derate of a facility now: the name of its table, and the share that it alone would leave.
    pub fn derates<'a>(
        &'a self,
        model: &'a Model,
        facility: Facility,
    ) -> impl Iterator<Item = (&'a str, f64)> {
        self.derates.get(&facility).into_iter().flatten().map(|(_, effect)| {
            let left = match effect.disruption {
                Disruption::Derate(_, to) => to,
                Disruption::Units(supply, lost) => model.cluster.plant.supplies[supply].remaining_share(lost),
                _ => 0.0,
            };
            (&*model.rules.calendar.names[effect.source as usize], left)
        })
    }

    /// What would be left of a facility, if it lost `more_units` beyond its present derates.
    pub fn remaining(&self, model: &Model, facility: Facility, more_units: u32) -> Remaining {
        let (mut share, mut lost_units) = (1.0, more_units);
        for (_, effect) in self.derates.get(&facility).into_iter().flatten() {
            match effect.disruption {
                Disruption::Derate(_, to) => share *= to,
                Disruption::Units(_, units) => lost_units += units,
                _ => share = 0.0,
            }
        }
        let Facility::Supply(supply) = facility else { return Remaining { share, has_no_units: false } };
        let of_units = model.cluster.plant.supplies[supply as usize].remaining_share(lost_units);
        Remaining { share: share * of_units, has_no_units: of_units == 0.0 }
    }

    /// When a node that is out of service will be back.
    pub fn back_at(&self, node: NodeId) -> Option<Time> {
        self.conditions.back_at(node)
    }

    /// Whether `apply_calendar` has work to do, though the calendar may have nothing due.
    #[inline]
    pub(super) fn needs_attention(&mut self, jobs: &mut Jobs, now: Time) -> bool {
        self.has_changed || self.overloaded_supply(jobs, now).is_some()
    }

    /// Takes the calendar's actions that are due, and follows them up.
    #[inline]
    pub(super) fn apply_calendar(
        &mut self,
        jobs: &mut Jobs,
        listeners: &mut Listeners<'_, impl Observer>,
    ) -> Result<()> {
        let (calendar, mut has_acted) = (&listeners.model.rules.calendar, false);
        while let Some(task) = jobs.agenda.pop(Step::Calendar, &jobs.state) {
            match task {
                Task::Calendar { effect, action } => {
                    self.recurrences.follow_up(&mut jobs.agenda, calendar, effect, action, listeners.now)?;
                    self.act(effect as usize, &calendar.effects[effect as usize], action, jobs, listeners);
                }
                Task::Fault { id, table, .. } => faults::crash(jobs, id, Place::Named(table), listeners),
                _ => unreachable!("no other task belongs to this step"),
            }
            has_acted = true;
        }
        if has_acted || self.has_changed || !self.maybe_overloaded.is_empty() {
            self.follow_up(jobs, listeners);
        }
        Ok(())
    }

    /// Applies disruptions that the calendar does not have, for good, and keeps all jobs off the `barred` nodes.
    pub(super) fn disrupt(
        &mut self,
        disruptions: Vec<Disruption>,
        barred: &NodeSet,
        jobs: &mut Jobs,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        for (index, disruption) in disruptions.into_iter().enumerate() {
            let effect =
                Effect { disruption, timing: Timing::once(listeners.now, None), source: 0, place: 0 };
            // No effect of the calendar has such an index.
            self.apply(usize::MAX - index, &effect, Some(Time::NEVER), jobs, listeners);
        }
        self.drain(Arc::new(barred.clone()), Time::ZERO..Time::NEVER, jobs, listeners.now);
        self.follow_up(jobs, listeners);
    }

    fn act(
        &mut self,
        id: usize,
        effect: &Effect,
        action: CalendarAction,
        jobs: &mut Jobs,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        let until = match action {
            CalendarAction::Announce { start } => return self.announce(effect, start, jobs, listeners.now),
            CalendarAction::Detect { end } => return self.replace_slow_gpu(id, effect, end, jobs, listeners),
            CalendarAction::Begin { end } => Some(end),
            CalendarAction::End => None,
        };
        listeners.notify_observer(SimEvent::Effect { effect: id, begins: until.is_some() });
        self.apply(id, effect, until, jobs, listeners);
    }

    /// Takes the node of a slow GPU out of service, until the `end` of the effect.
    fn replace_slow_gpu(
        &mut self,
        id: usize,
        effect: &Effect,
        end: Time,
        jobs: &mut Jobs,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        if let Disruption::Slow(fault) = effect.disruption
            && jobs.slow_gpus.end(id, &mut jobs.physics)
        {
            let (nodes, place) =
                (NodeSet::from_iter([fault.node]), Place::Facility(Facility::Node(fault.node)));
            self.take_out(&nodes, Condition::Failed, end, place, jobs, listeners);
        }
    }

    /// Gives notice of maintenance that begins at `start`.
    fn announce(&mut self, effect: &Effect, start: Time, jobs: &mut Jobs, now: Time) {
        let end = end_of(effect, start);
        match effect.disruption {
            Disruption::Out(ref nodes, _) => {
                let is_cordoned = matches!(effect.timing, Timing::Fixed { cordons: true, .. });
                self.drain(nodes.clone(), if is_cordoned { now..end } else { start..end }, jobs, now);
                jobs.save_before_maintenance(nodes, start, now);
            }
            Disruption::StoreOut(store, _) => jobs.save_before_store_maintenance(store, start..end, now),
            Disruption::Derate(..)
            | Disruption::Units(..)
            | Disruption::Gpus { .. }
            | Disruption::Slow(_)
            | Disruption::JobFault(_) => {}
        }
    }

    /// Keeps the jobs that would run into a window off some nodes.
    fn drain(&mut self, nodes: Arc<NodeSet>, window: Range<Time>, jobs: &mut Jobs, now: Time) {
        jobs.state.reservations.add_window(nodes, [window.start, window.end], now);
        (self.has_changed, self.has_new_maintenance) = (true, true);
    }

    /// Begins an effect that lasts `until` some time, or with `None` ends it.
    fn apply(
        &mut self,
        id: usize,
        effect: &Effect,
        until: Option<Time>,
        jobs: &mut Jobs,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        let (model, begins) = (listeners.model, until.is_some());
        match effect.disruption {
            Disruption::Out(ref nodes, condition) => match until {
                Some(until) => {
                    self.take_out(nodes, condition, until, Place::Named(effect.place), jobs, listeners)
                }
                None => self.conditions.change::<false>(nodes, condition, Time::NEVER),
            },
            Disruption::Gpus { node, ref numbers, takes_busy_first } => {
                for gpu in numbers.clone().map(|number| number % model.cluster.topology.gpus(node)) {
                    if let Some(rank) = self.conditions.change_gpu(node, gpu, begins) {
                        faults::lose_gpu(
                            jobs,
                            node,
                            if takes_busy_first { 0 } else { rank },
                            Place::Named(effect.place),
                            listeners,
                        );
                    }
                }
            }
            Disruption::Slow(fault) => match until {
                Some(end) => {
                    jobs.slow_gpus.begin(id, fault, &jobs.state, &mut jobs.physics);
                    if let Some(found) =
                        fault.found_after.map(|delay| listeners.now + delay).filter(|&found| found < end)
                    {
                        let action = CalendarAction::Detect { end };
                        jobs.agenda.schedule(found, Task::Calendar { effect: id as u32, action });
                    }
                }
                None if jobs.slow_gpus.end(id, &mut jobs.physics) => {}
                None => self.conditions.change::<false>(
                    &NodeSet::from_iter([fault.node]),
                    Condition::Failed,
                    Time::NEVER,
                ),
            },
            Disruption::JobFault(ref name) => {
                let is_named = |job| model.workload.id(model.workload.job(job)) == &**name;
                let struck = jobs
                    .state
                    .running_jobs()
                    .find(|(_, running)| begins && is_named(running.job))
                    .map(|it| it.0);
                if let Some(id) = struck {
                    faults::crash(jobs, id, Place::Named(effect.source), listeners);
                }
            }
            Disruption::Derate(facility, _) => self.derate(facility, (id, effect), begins, jobs, listeners),
            Disruption::StoreOut(store, condition) => {
                let facility = Facility::Store(store as u32);
                self.derate(facility, (id, effect), begins, jobs, listeners);
                let is_lost = self.derates[&facility]
                    .iter()
                    .any(|(_, it)| matches!(it.disruption, Disruption::StoreOut(..)));
                jobs.state.set_store_lost(store, is_lost);
                jobs.physics.set_store_lost(store, is_lost);
                self.has_changed = true;
                for id in jobs.state.jobs_without_data() {
                    evict_and_requeue(id, Eviction::from_condition(condition), facility, jobs, listeners);
                }
            }
            Disruption::Units(supply, _) => {
                let (facility, nodes) =
                    (Facility::Supply(supply as u32), &model.cluster.plant.supplies[supply].nodes);
                let was_down = self.remaining(model, facility, 0).has_no_units;
                self.derate(facility, (id, effect), begins, jobs, listeners);
                let is_down = self.remaining(model, facility, 0).has_no_units;
                if is_down && !was_down {
                    let until = until.unwrap_or(Time::NEVER);
                    self.take_out(
                        nodes,
                        Condition::Failed,
                        until,
                        Place::Facility(facility),
                        jobs,
                        listeners,
                    );
                } else if was_down && !is_down {
                    self.conditions.change::<false>(nodes, Condition::Failed, Time::NEVER);
                }
            }
        }
    }

    /// Takes nodes out of service, and evicts their jobs.
    fn take_out(
        &mut self,
        nodes: &NodeSet,
        condition: Condition,
        until: Time,
        place: Place,
        jobs: &mut Jobs,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        jobs.release_held(nodes, listeners);
        jobs.evict_for_outage(
            jobs.state.jobs_on(nodes, 0),
            nodes,
            Eviction::from_condition(condition),
            place,
            listeners,
        );
        self.conditions.change::<true>(nodes, condition, until);
    }

    fn derate(
        &mut self,
        facility: Facility,
        (id, effect): (usize, &Effect),
        begins: bool,
        jobs: &mut Jobs,
        listeners: &mut Listeners<'_, impl Observer>,
    ) {
        let active = self.derates.entry(facility).or_default();
        if begins {
            active.push((id, effect.clone()))
        } else {
            active.retain(|&(other, _)| other != id)
        }
        let left = self.remaining(listeners.model, facility, 0).share;
        listeners.notify_observer(SimEvent::Derated { facility, remaining_share: left });
        jobs.physics.derate(facility, left, listeners.now);
        if let Facility::Supply(supply) = facility {
            jobs.state.derate(supply as usize, left);
            self.maybe_overloaded.push(supply as usize);
            self.has_changed |= listeners.model.has_admission_limits;
        }
    }

    /// Follows up all the changes of an instant together.
    fn follow_up(&mut self, jobs: &mut Jobs, listeners: &mut Listeners<'_, impl Observer>) {
        let cluster = &listeners.model.cluster;
        for transition in self.conditions.take_transitions(&cluster.topology) {
            jobs.state.change_condition(&transition);
            if transition.nodes.is_outage
                && (transition.from == Condition::Up || transition.to == Condition::Up)
            {
                jobs.physics.set_powered(&transition.nodes.placement, transition.to == Condition::Up);
            }
            if transition.to == Condition::Up {
                // Nodes that come back add their idle draw.
                self.maybe_overloaded
                    .extend(cluster.plant.draws(&transition.nodes).map(|(supply, _)| supply));
            }
            listeners.notify_observer(SimEvent::ConditionChanged(&transition));
            self.has_changed = true;
        }
        if std::mem::take(&mut self.has_changed) {
            jobs.state.returning_nodes = self.conditions.returns(&cluster.topology);
            self.move_reservations(jobs, listeners);
            jobs.announce_cluster_change(std::mem::take(&mut self.has_new_maintenance), listeners);
        }
        while let Some(supply) = self.overloaded_supply(jobs, listeners.now) {
            shed_load(supply, jobs, listeners);
            self.maybe_overloaded.retain(|&other| other != supply);
        }
    }

    /// Gives reservations of a shape other nodes, where they need them. Returns whether any has moved, which the
    /// caller then has to announce to the scheduler.
    pub(super) fn move_reservations(
        &self,
        jobs: &mut Jobs,
        listeners: &mut Listeners<'_, impl Observer>,
    ) -> bool {
        let has_moved = jobs.state.move_reservations(listeners.now, |node| self.back_at(node));
        if has_moved {
            let (reservations, occupancy) = (&jobs.state.reservations, jobs.state.occupancy());
            listeners.notify_observer(SimEvent::ReservationMoved { reservations, occupancy });
        }
        has_moved
    }

    /// A domain that cannot carry its jobs at the lowest power cap, and that has to now. A cooling domain has until
    /// it reaches its maximum temperature.
    #[inline]
    fn overloaded_supply(&mut self, jobs: &mut Jobs, now: Time) -> Option<usize> {
        if self.maybe_overloaded.is_empty() {
            return None;
        }
        self.maybe_overloaded.retain(|&supply| jobs.state.is_overloaded(supply));
        self.maybe_overloaded.sort_unstable();
        self.maybe_overloaded.dedup();
        self.maybe_overloaded.iter().copied().find(|&supply| jobs.physics.is_enforced(supply, now))
    }
}

/// Evicts jobs from an overloaded power or cooling domain, until it can carry the rest.
fn shed_load(supply: usize, jobs: &mut Jobs, listeners: &mut Listeners<'_, impl Observer>) {
    let domain = &listeners.model.cluster.plant.supplies[supply];
    let cause = if domain.cooling.is_some() { Eviction::Cooling } else { Eviction::Power };
    jobs.call_off_moves_to(&domain.nodes, listeners);
    for job in jobs.awaiting_spares(|survivors| survivors.meets(&domain.nodes)) {
        if jobs.state.is_overloaded(supply) {
            jobs.shrink_survivors(job, None, listeners);
        }
    }
    for id in jobs.state.jobs_on(&domain.nodes, 1) {
        if jobs.state.is_overloaded(supply) {
            evict_and_requeue(id, cause, Facility::Supply(supply as u32), jobs, listeners);
        }
    }
}

fn evict_and_requeue(
    id: RunningId,
    cause: Eviction,
    facility: Facility,
    jobs: &mut Jobs,
    listeners: &mut Listeners<'_, impl Observer>,
) {
    let job = jobs.evict(id, listeners).job;
    jobs.requeue(job, cause, Some(Place::Facility(facility)), listeners);
}
