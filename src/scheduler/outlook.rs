//! The cluster as it is expected to be at one head's promised start.
//!
//! It is a second occupancy, which holds only the jobs whose time limits reach past a *horizon*. The horizon moves
//! back and forth from one promise to the next, so a promise costs as much as the jobs that end in between.

use super::hold::Hold;
use super::{Floor, Run, RunId, Scene};
use crate::cluster::{Fence, Occupancy};
use crate::fit::{Fit, NeedId, Stages};
use crate::rules::Usage;
use crate::units::{Gpus, Time};
use crate::workload::TenantId;

/// All of a head that its promise depends on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Claim {
    pub need: NeedId,
    pub tenant: TenantId,
    /// Its time limit, if there are reservations to run into.
    pub limit: Option<Time>,
}

#[derive(Clone)]
pub(super) struct Outlook {
    /// Left as it is where any GPUs will do for every job, since `free` then says all.
    future: Occupancy,
    pub free: Gpus,
    usage: Usage,
    horizon: Time,
    /// Latest first, since jobs leave from the early end. Those before `staying` are beyond the horizon.
    ends: Vec<(Time, RunId)>,
    staying: usize,
    /// How many of the floor's returns have happened by the horizon.
    returned: usize,
    /// The last head, and what reservations keep from it at the horizon.
    claim: Option<Claim>,
    fence: Option<Fence>,
    /// Whether the horizon is known to be that head's earliest start.
    is_promised: bool,
    /// How many jobs have started since it was last asked.
    unused: usize,
}

impl Outlook {
    pub fn new(floor: &Floor<'_>) -> Self {
        let mut ends: Vec<_> = floor.running().map(|(id, run)| (run.expected_end, id)).collect();
        ends.sort_unstable_by(|a, b| b.cmp(a));
        let mut outlook = Self {
            future: floor.occupancy.clone(),
            free: floor.free,
            usage: floor.usage().clone(),
            horizon: Time::ZERO,
            staying: ends.len(),
            returned: 0,
            ends,
            claim: None,
            fence: None,
            is_promised: false,
            unused: 0,
        };
        outlook.move_to(floor, Time::ZERO);
        outlook
    }

    fn place_of(&self, end: (Time, RunId)) -> usize {
        self.ends.partition_point(|&other| other > end)
    }

    pub fn add(&mut self, floor: &Floor<'_>, id: RunId) -> &Self {
        let run = floor.run(id);
        self.ends.insert(self.place_of((run.expected_end, id)), (run.expected_end, id));
        if run.expected_end > self.horizon {
            self.staying += 1;
            self.apply::<true>(floor.scene, run);
            self.is_promised = false;
        }
        self.unused += 1;
        self
    }

    /// Whether keeping it up has cost more than building it again would.
    pub fn is_idle(&self) -> bool {
        self.unused > 32 + self.ends.len() + self.future.topology.node_count() / 16
    }

    /// An early end cannot bring the promise forward if the job was expected to be gone before it anyway, unless
    /// that opens a gap before a reservation.
    pub fn remove(&mut self, floor: &Floor<'_>, id: RunId) {
        let run = floor.run(id);
        self.ends.remove(self.place_of((run.expected_end, id)));
        if run.expected_end > self.horizon {
            self.staying -= 1;
            self.apply::<false>(floor.scene, run);
        }
        self.is_promised &=
            run.expected_end < self.horizon && self.claim.is_some_and(|claim| claim.limit.is_none());
    }

    /// Moves the horizon to the earliest time at which the head's whole shape fits. A job that has overrun its
    /// limit is expected to end now.
    pub fn promise(&mut self, floor: &Floor<'_>, claim: Claim, now: Time) -> Option<Time> {
        self.unused = 0;
        if self.claim.replace(claim) != Some(claim) || !self.is_promised || self.horizon < now {
            // Without reservations, what fits at one time fits at any later one, so the search can start anywhere.
            self.move_to(
                floor,
                if claim.limit.is_some() || !floor.returns.is_empty() { now } else { self.horizon.max(now) },
            );
            self.is_promised = match self.holds_at_horizon(floor, claim) {
                true => self.search_back(floor, claim, now),
                false => self.search_on(floor, claim),
            };
        }
        self.is_promised.then_some(self.horizon)
    }

    fn search_on(&mut self, floor: &Floor<'_>, claim: Claim) -> bool {
        loop {
            let end = self.ends[..self.staying].last().map(|&(end, _)| end);
            let back = floor.returns.get(self.returned).map(|&(time, _)| time);
            let Some(next) =
                end.into_iter().chain(back).chain(floor.reservations.next_boundary(self.horizon)).min()
            else {
                return false;
            };
            self.move_to(floor, next);
            if self.holds_at_horizon(floor, claim) {
                return true;
            }
        }
    }

    fn search_back(&mut self, floor: &Floor<'_>, claim: Claim, now: Time) -> bool {
        while let Some(&(end, _)) = self.ends.get(self.staying).filter(|&&(end, _)| end > now) {
            self.move_to(floor, end - Time::MILLISECOND);
            if !self.has_room(floor.scene, claim) {
                self.move_to(floor, end);
                return true;
            }
        }
        self.horizon = now;
        true
    }

    fn move_to(&mut self, floor: &Floor<'_>, horizon: Time) {
        while let Some(&(_, run)) = self.ends[..self.staying].last().filter(|&&(end, _)| end <= horizon) {
            self.apply::<false>(floor.scene, floor.run(run));
            self.staying -= 1;
        }
        while let Some(&(_, run)) = self.ends.get(self.staying).filter(|&&(end, _)| end > horizon) {
            self.apply::<true>(floor.scene, floor.run(run));
            self.staying += 1;
        }
        while let Some((_, nodes)) = floor.returns.get(self.returned).filter(|back| back.0 <= horizon) {
            self.future.release(nodes);
            (self.free, self.returned) = (self.free + nodes.charge, self.returned + 1);
        }
        while let Some((_, nodes)) = floor.returns[..self.returned].last().filter(|back| back.0 > horizon) {
            self.future.take(nodes);
            (self.free, self.returned) = (self.free - nodes.charge, self.returned - 1);
        }
        self.horizon = horizon;
    }

    fn apply<const TAKE: bool>(&mut self, scene: &Scene, run: &Run) {
        self.free = if TAKE { self.free - run.allocation.charge } else { self.free + run.allocation.charge };
        if !scene.is_fungible {
            self.future.apply::<TAKE>(&run.allocation);
        }
        self.usage.change::<TAKE>(&scene.rules.tenants, run.tenant, run.allocation.charge);
    }

    fn holds_at_horizon(&mut self, floor: &Floor<'_>, claim: Claim) -> bool {
        let scene = floor.scene;
        self.fence = claim
            .limit
            .and_then(|limit| floor.fence(&scene.needs[claim.need], claim.tenant, self.horizon, limit));
        self.has_room(scene, claim)
    }

    fn fit<'a>(&'a self, scene: &'a Scene, claim: Claim) -> Fit<'a> {
        Fit::new(&self.future, &scene.needs[claim.need]).fenced(self.fence.as_ref())
    }

    fn has_room(&self, scene: &Scene, claim: Claim) -> bool {
        scene.needs[claim.need].least() <= self.free
            && (scene.is_fungible || self.fit(scene, claim).passes(Stages::PROMISED))
    }

    /// Whether the head keeps its promise, and its quota, if this job is still running then.
    pub fn holds_beside(&mut self, scene: &Scene, run: &Run) -> bool {
        let Some(claim) = self.claim else { return true };
        let has_quota = |usage: &Usage| {
            usage.headroom(&scene.rules.tenants, claim.tenant) >= scene.needs[claim.need].most()
        };
        self.apply::<true>(scene, run);
        let holds = has_quota(&self.usage) && self.has_room(scene, claim);
        self.apply::<false>(scene, run);
        holds
    }

    /// Holds back the GPUs that `pack` would give the head at its promise.
    pub fn protect(&mut self, scene: &Scene, hold: &mut Hold<'_>, serial: u64) {
        let Some(promised) =
            self.claim.and_then(|claim| self.fit(scene, claim).packed(Stages::PROMISED, serial))
        else {
            return;
        };

        self.future.take(&promised);
        hold.protect(&promised, &self.future);
        self.future.release(&promised);
    }
}
