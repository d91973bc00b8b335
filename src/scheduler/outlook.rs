//! The cluster as it is expected to be at the head's promised start.
//!
//! It is a second occupancy, which holds only the jobs whose time limits reach past a *horizon*. The horizon moves
//! back and forth from one promise to the next, so a promise costs as much as the jobs that end in between.

use std::collections::BTreeSet;

use super::{Floor, Run, RunId};
use crate::cluster::{Host, Occupancy, Part, Placement};
use crate::fit::{Fit, Need, NeedId, Pick};
use crate::units::Time;

const MILLISECOND: Time = Time::from_millis(1);

/// While this stays the same, so does everything that backfill looks at.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Epoch {
    taken: u64,
    freed: u64,
    head: NeedId,
    pub promise: Time,
}

#[derive(Clone)]
pub(super) struct Outlook {
    future: Occupancy,
    horizon: Time,
    /// The need whose earliest start is known to be the horizon.
    promised: Option<NeedId>,
    ends: BTreeSet<(Time, RunId)>,
}

impl Outlook {
    pub fn new(empty: &Occupancy) -> Self {
        Self { future: empty.clone(), horizon: Time::ZERO, promised: None, ends: BTreeSet::new() }
    }

    pub fn add(&mut self, id: RunId, run: &Run) {
        self.ends.insert((run.expected_end, id));
        if run.expected_end > self.horizon {
            self.future.take(&run.placement, run.host);
            self.promised = None;
        }
    }

    /// An early end cannot bring the promise forward if the job was expected to be gone before it anyway.
    pub fn remove(&mut self, id: RunId, run: &Run) {
        self.ends.remove(&(run.expected_end, id));
        if run.expected_end > self.horizon {
            self.future.release(&run.placement, run.host);
        }
        self.promised = self.promised.filter(|_| run.expected_end < self.horizon);
    }

    /// Moves the horizon to the earliest time at which the head's whole shape fits. A job that has overrun its
    /// limit is expected to end now.
    pub fn promise(&mut self, floor: &Floor, head: NeedId, need: &Need, now: Time) -> Epoch {
        if self.promised != Some(head) || self.horizon < now {
            self.move_to(floor, self.horizon.max(now));
            if self.holds(need) {
                self.search_back(floor, need, now)
            } else {
                self.search_on(floor, need)
            }
            self.promised = Some(head);
        }
        Epoch { taken: floor.taken, freed: floor.freed, head, promise: self.horizon }
    }

    fn search_on(&mut self, floor: &Floor, need: &Need) {
        while let Some(&(end, _)) = self.ends.range(after(self.horizon)..).next() {
            self.move_to(floor, end);
            if self.holds(need) {
                return;
            }
        }
    }

    fn search_back(&mut self, floor: &Floor, need: &Need, now: Time) {
        while let Some(&(end, _)) = self.ends.range(after(now)..after(self.horizon)).next_back() {
            self.move_to(floor, end - MILLISECOND);
            if !self.holds(need) {
                return self.move_to(floor, end);
            }
        }
        self.horizon = now;
    }

    fn move_to(&mut self, floor: &Floor, horizon: Time) {
        let between = after(horizon.min(self.horizon))..after(horizon.max(self.horizon));
        for run in self.ends.range(between).map(|&(_, run)| floor.run(run)) {
            match horizon > self.horizon {
                true => self.future.release(&run.placement, run.host),
                false => self.future.take(&run.placement, run.host),
            }
        }
        self.horizon = horizon;
    }

    fn holds(&self, need: &Need) -> bool {
        Fit::new(&self.future, need).has_room()
    }

    /// The GPUs that are left over at the promise, once the head has its own.
    pub fn spare(&self, head: &Need) -> u32 {
        self.future.free_total() - head.gpus()
    }

    /// Whether the head keeps its promise if this placement is still in use then.
    pub fn holds_beside(&mut self, head: &Need, placement: &Placement, host: Host) -> bool {
        self.future.take(placement, host);
        let holds = self.holds(head);
        self.future.release(placement, host);
        holds
    }

    /// What to keep from long jobs now so that the head finds its nodes, as `pack` would choose them, at its promise.
    pub fn held_back(&self, head: &Need, now: &Occupancy) -> Vec<(Part, Host)> {
        let room =
            Fit::new(&self.future, head).lowest_room(Pick::Packed).expect("the head fits at its promise");
        let (placement, host) = (room.fill(Pick::Packed), room.host());
        let held = placement.nodes().map(|(node, gpus)| {
            let gpus = now.free_on(node).saturating_sub(self.future.free_on(node) - gpus);
            let spare = self.future.host(node).changed(host, u64::saturating_sub);
            (Part { word: node.word() as u32, gpus, mask: node.bit() }, now.host(node).beyond(spare))
        });
        held.filter(|(part, host)| part.gpus > 0 || *host != Host::default()).collect()
    }
}

/// The least entry of `ends` that is later than this.
fn after(time: Time) -> (Time, RunId) {
    (time + MILLISECOND, RunId(0))
}
