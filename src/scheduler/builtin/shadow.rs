//! The cluster as it is expected to be at the reserved start of one queue's head: EASY backfill's *shadow time*.
//!
//! A `ShadowState` is a second occupancy, which holds only the jobs whose time limits reach past a *horizon*. The
//! horizon moves back and forth from one reservation to the next, so each costs as much as the jobs that end in between.

use super::hold::Hold;
use crate::base::units::{Gpus, Time};
use crate::cluster::{Allocation, Occupancy, Restrictions};
use crate::fit::{Fit, NeedId, Stages};
use crate::model::Model;
use crate::rules::Usage;
use crate::state::{ClusterState, RunningId, RunningJob};
use crate::workload::TenantId;

/// All of a head that its reserved start depends on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct HeadRequest {
    pub need: NeedId,
    pub tenant: TenantId,
    /// The head's time limit, if there are reservations or maintenance windows to run into.
    pub limit: Option<Time>,
}

impl HeadRequest {
    /// Skips the time in which reservations and maintenance would keep the head off even an empty cluster. Restrictions
    /// loosen only at the boundary of a reservation.
    fn first_unrestricted(self, state: &ClusterState, now: Time) -> Time {
        let Some(limit) = self.limit else { return now };
        let (need, mut time) = (&state.model.needs[self.need], now);
        while let Some(restrictions) = state.restrictions(need, self.tenant, time, limit)
            && !Fit::new(&state.model.empty, need).restricted(Some(&restrictions)).has_room()
            && let Some(boundary) = state.reservations.next_boundary(time)
        {
            time = boundary;
        }
        time
    }
}

#[derive(Clone)]
pub(super) struct ShadowState {
    /// The occupancy at the horizon. It is not kept up if `is_fungible`, since `free` then says all.
    future: Occupancy,
    is_fungible: bool,
    /// The free GPUs, and each tenant's usage, at the horizon.
    pub free: Gpus,
    usage: Usage,
    horizon: Time,
    /// The running jobs' expected ends, the latest first, since jobs leave from the early end.
    ends: Vec<(Time, RunningId)>,
    /// How many of `ends`, from the first on, lie beyond the horizon.
    staying: usize,
    /// How many of the state's `returning_nodes` are back by the horizon.
    returned: usize,
    /// The head that was last asked about, and what it has to keep off at the horizon.
    head: Option<HeadRequest>,
    restrictions: Option<Restrictions>,
    /// Whether the horizon is known to be that head's earliest start.
    is_earliest_start: bool,
    /// Where `pack` would put that head, with the id for a shared GPU that this was found for. Any change forgets it.
    packed: Option<(u64, Option<Allocation>)>,
    /// How many jobs have started since a reservation was last asked for.
    starts_since_use: usize,
}

impl ShadowState {
    pub fn new(state: &ClusterState, is_fungible: bool) -> Self {
        let mut ends = Vec::from_iter(state.allocations().map(|(id, running)| (running.expected_end, id)));
        ends.sort_unstable_by(|a, b| b.cmp(a));
        let mut shadow = Self {
            future: state.occupancy().clone(),
            is_fungible,
            free: state.free(),
            usage: state.usage().clone(),
            horizon: Time::ZERO,
            staying: ends.len(),
            returned: 0,
            ends,
            head: None,
            restrictions: None,
            is_earliest_start: false,
            packed: None,
            starts_since_use: 0,
        };
        shadow.move_to(state, Time::ZERO);
        shadow
    }

    fn index_of(&self, end: (Time, RunningId)) -> usize {
        self.ends.partition_point(|&other| other > end)
    }

    pub fn add(&mut self, model: &Model, id: RunningId, running: &RunningJob) {
        self.ends.insert(self.index_of((running.expected_end, id)), (running.expected_end, id));
        if running.expected_end > self.horizon {
            self.staying += 1;
            self.apply::<true>(model, running.tenant, &running.allocation);
            self.is_earliest_start &= self.leaves_head_alone(model, &running.allocation);
            self.packed = None;
        }
        // A job that draws less than its reservation protected can let the head start sooner.
        self.is_earliest_start &=
            !model.has_admission_limits || self.head.is_some_and(|head| head.limit.is_none());
        self.starts_since_use += 1;
    }

    /// Whether keeping it up to date has cost more than building it again would.
    pub fn is_not_worth_keeping(&self) -> bool {
        self.starts_since_use > 32 + self.ends.len() + self.future.topology.node_count() / 16
    }

    pub fn remove(&mut self, model: &Model, id: RunningId, running: &RunningJob) {
        self.ends.remove(self.index_of((running.expected_end, id)));
        if running.expected_end > self.horizon {
            self.staying -= 1;
            self.apply::<false>(model, running.tenant, &running.allocation);
            self.packed = None;
        }
        // An early end cannot bring the reserved start forward if the job was expected to be gone before it anyway,
        // unless that opens a gap before a reservation of nodes.
        self.is_earliest_start &= self.head.is_some_and(|head| head.limit.is_none())
            && (running.expected_end < self.horizon || self.leaves_head_alone(model, &running.allocation));
    }

    /// Whether an allocation lies outside the head's partitions, and takes nothing else that the head could need.
    fn leaves_head_alone(&self, model: &Model, allocation: &Allocation) -> bool {
        self.head.is_some_and(|head| {
            let nodes = model.needs[head.need].partition_nodes();
            allocation.placement.parts.iter().all(|part| part.mask & nodes.word(part.word as usize) == 0)
                && !model.has_admission_limits
                && !self.future.has_exclusive()
        })
    }

    /// The free GPUs of the head's partitions at the horizon.
    pub fn free_in_partition(&self, model: &Model) -> Gpus {
        match self.head.filter(|_| !self.is_fungible) {
            Some(head) => self.future.free_gpus_in(model.needs[head.need].partition_nodes(), Gpus::UNLIMITED),
            None => self.free,
        }
    }

    /// Moves the horizon to the earliest time at which the head fits, and returns that time. A job that has overrun
    /// its limit is expected to end now.
    pub fn reserve(&mut self, state: &ClusterState, head: HeadRequest, now: Time) -> Option<Time> {
        self.starts_since_use = 0;
        if self.head.replace(head) != Some(head) || !self.is_earliest_start || self.horizon < now {
            self.packed = None;
            // Without restrictions, what fits at one time fits at any later one, so the search can start anywhere.
            let is_monotonic = head.limit.is_none() && state.returning_nodes.is_empty();
            let earliest = head.first_unrestricted(state, now);
            self.move_to(state, if is_monotonic { self.horizon.max(now) } else { earliest });
            self.is_earliest_start = if self.fits_at_horizon(state, head) {
                self.search_earlier(state, head, earliest);
                true
            } else {
                self.search_later(state, head)
            };
        }
        self.is_earliest_start.then_some(self.horizon)
    }

    /// Returns whether the head ever fits.
    fn search_later(&mut self, state: &ClusterState, head: HeadRequest) -> bool {
        loop {
            let next_end = self.ends[..self.staying].last().map(|&(end, _)| end);
            let next_return = state.returning_nodes.get(self.returned).map(|&(time, _)| time);
            let changes = [next_end, next_return, state.reservations.next_boundary(self.horizon)];
            let Some(next) = changes.into_iter().flatten().min() else { return false };
            self.move_to(state, next);
            if self.fits_at_horizon(state, head) {
                return true;
            }
        }
    }

    fn search_earlier(&mut self, state: &ClusterState, head: HeadRequest, earliest: Time) {
        while let Some(&(end, _)) = self.ends.get(self.staying)
            && end > earliest
        {
            self.move_to(state, end - Time::MILLISECOND);
            if !self.has_room(&state.model, head) {
                return self.move_to(state, end);
            }
        }
        self.horizon = earliest;
    }

    fn move_to(&mut self, state: &ClusterState, horizon: Time) {
        while let Some(&(end, id)) = self.ends[..self.staying].last()
            && end <= horizon
        {
            let running = state.running_job(id);
            self.apply::<false>(&state.model, running.tenant, &running.allocation);
            self.staying -= 1;
        }
        while let Some(&(end, id)) = self.ends.get(self.staying)
            && end > horizon
        {
            let running = state.running_job(id);
            self.apply::<true>(&state.model, running.tenant, &running.allocation);
            self.staying += 1;
        }
        while let Some((time, nodes)) = state.returning_nodes.get(self.returned)
            && *time <= horizon
        {
            self.future.release(nodes);
            self.free += nodes.charge;
            self.returned += 1;
        }
        while let Some((time, nodes)) = state.returning_nodes[..self.returned].last()
            && *time > horizon
        {
            self.future.take(nodes);
            self.free -= nodes.charge;
            self.returned -= 1;
        }
        self.horizon = horizon;
    }

    fn apply<const TAKE: bool>(&mut self, model: &Model, tenant: TenantId, allocation: &Allocation) {
        self.free = if TAKE { self.free - allocation.charge } else { self.free + allocation.charge };
        if !self.is_fungible {
            self.future.apply::<TAKE>(allocation);
        }
        self.usage.change::<TAKE>(&model.rules.tenants, tenant, allocation.charge);
    }

    fn fits_at_horizon(&mut self, state: &ClusterState, head: HeadRequest) -> bool {
        let need = &state.model.needs[head.need];
        self.restrictions =
            head.limit.and_then(|limit| state.restrictions(need, head.tenant, self.horizon, limit));
        self.has_room(&state.model, head)
    }

    fn fit<'a>(&'a self, model: &'a Model, head: HeadRequest) -> Fit<'a> {
        Fit::new(&self.future, &model.needs[head.need]).restricted(self.restrictions.as_ref())
    }

    fn has_room(&self, model: &Model, head: HeadRequest) -> bool {
        model.needs[head.need].least() <= self.free
            && (self.is_fungible || self.fit(model, head).passes(Stages::FUTURE_START))
    }

    /// Whether the head would still fit at its reserved start, and within its quota, beside this allocation.
    pub fn fits_beside(&mut self, model: &Model, tenant: TenantId, allocation: &Allocation) -> bool {
        let Some(head) = self.head else { return true };
        self.apply::<true>(model, tenant, allocation);
        let has_quota =
            self.usage.headroom(&model.rules.tenants, head.tenant) >= model.needs[head.need].most();
        let fits = has_quota && self.has_room(model, head);
        self.apply::<false>(model, tenant, allocation);
        fits
    }

    /// Adds to a hold the GPUs that `pack` would give the head at its reserved start.
    pub fn protect(&mut self, model: &Model, hold: &mut Hold<'_>, shared_gpu_id: u64) {
        let packed = self.packed.take().filter(|&(id, _)| id == shared_gpu_id).unwrap_or_else(|| {
            let pack = |head| self.fit(model, head).packed(Stages::FUTURE_START, shared_gpu_id);
            (shared_gpu_id, self.head.and_then(pack))
        });
        if let (_, Some(reserved)) = self.packed.insert(packed) {
            self.future.take(reserved);
            hold.protect(reserved, &self.future);
            self.future.release(reserved);
        }
    }
}
