//! Chooses which lower-priority jobs are evicted to make room for the displaced jobs of a failover test.

use super::degraded::{DegradedCluster, RestartRequest};
use crate::base::units::{Gpus, Time};
use crate::cluster::{Allocation, Placement};
use crate::fit::{Fit, Reason, Stages};
use crate::state::{ClusterState, RunningId, RunningJob};

/// Looks for placements of the displaced jobs that evict as few other jobs as possible.
pub(super) struct VictimSelector<'a> {
    state: &'a ClusterState,
    /// The running jobs that may be evicted, in eviction order.
    candidates: &'a [RunningId],
    now: Time,
    /// How many of the first candidates are currently removed from the degraded cluster.
    removed: usize,
}

/// The id of a shared GPU that a job is the first to use in a test. A run counts its own ids up from 0, so it never
/// reaches this one.
pub(super) fn fresh_serial(running: &RunningJob) -> u64 {
    u64::MAX - running.job.index() as u64
}

impl<'a> VictimSelector<'a> {
    pub fn new(state: &'a ClusterState, candidates: &'a [RunningId], now: Time) -> Self {
        Self { state, candidates, now, removed: candidates.len() }
    }

    /// Replaces `places` with placements of the same jobs that evict less, if any are found. Returns the evicted
    /// GPUs.
    ///
    /// `degraded` must already hold the allocations in `places`, and none of the candidates.
    pub fn minimise_evictions(
        mut self,
        degraded: &mut DegradedCluster<'_>,
        requests: &[RestartRequest<'_>],
        places: &mut [Result<Allocation, Reason>],
        effort: u64,
    ) -> Gpus {
        if self.candidates.is_empty() {
            return Gpus::ZERO;
        }
        let (requests, mut places): (Vec<_>, Vec<_>) = requests
            .iter()
            .zip(places)
            .filter_map(|(request, place)| Some((request.clone(), place.as_mut().ok()?)))
            .unzip();
        degraded.change_all::<false>(&requests, places.iter().map(|place| Some(&**place)));
        self.remove_first(0, degraded);
        let without_evictions = degraded.pack(&requests, Stages::SUSTAINED, effort).places;
        match self
            .evict_fewest(degraded, &requests, &without_evictions)
            .or_else(|| self.evict_fewest(degraded, &requests, &vec![None; requests.len()]))
        {
            Some(better) => {
                for (place, better) in places.iter_mut().zip(better) {
                    **place = better;
                }
            }
            None => self.remove_first(self.candidates.len(), degraded),
        }
        degraded.change_all::<true>(&requests, places.iter().map(|place| Some(&**place)));
        self.restore_candidates(degraded, places.into_iter().map(|place| &*place))
    }

    /// Removes or restores candidates until exactly the first `count` are removed.
    fn remove_first(&mut self, count: usize, degraded: &mut DegradedCluster<'_>) {
        for running in self.candidates[count.min(self.removed)..count.max(self.removed)]
            .iter()
            .map(|&id| self.state.running_job(id))
        {
            match count > self.removed {
                true => degraded.change::<false>(running.tenant, &running.allocation),
                false => degraded.change::<true>(running.tenant, &running.allocation),
            }
        }
        self.removed = count;
    }

    /// Finds by bisection the fewest candidates whose removal lets every request be placed, and returns the
    /// placements. A request that has an allocation in `fixed` keeps it.
    fn evict_fewest(
        &mut self,
        degraded: &mut DegradedCluster<'_>,
        requests: &[RestartRequest<'_>],
        fixed: &[Option<Allocation>],
    ) -> Option<Vec<Allocation>> {
        let rest: Vec<_> = requests
            .iter()
            .zip(fixed)
            .filter(|(_, place)| place.is_none())
            .map(|(request, _)| request.clone())
            .collect();
        let (mut low, mut high) = (0, self.candidates.len() + 1);
        let mut found = None;
        degraded.change_all::<true>(requests, fixed.iter().map(Option::as_ref));
        while low < high {
            let count = if rest.is_empty() { low } else { (low + high) / 2 };
            self.remove_first(count, degraded);
            let packed = degraded.pack(&rest, Stages::SUSTAINED, 0).places;
            let places = degraded.apply_packing(&rest, packed);
            degraded.change_all::<false>(&rest, places.iter().map(|place| place.as_ref().ok()));
            match places.into_iter().collect::<Result<Vec<_>, _>>() {
                Ok(places) => {
                    high = count;
                    found = Some(places.into_iter());
                }
                Err(_) => low = count + 1,
            }
        }
        degraded.change_all::<false>(requests, fixed.iter().map(Option::as_ref));
        let mut found = found?;
        self.remove_first(high, degraded);
        fixed.iter().map(|place| place.clone().or_else(|| found.next())).collect()
    }

    /// Puts back each removed candidate that the moved jobs leave room for, the last first. Returns the GPUs of the
    /// candidates that stay evicted.
    fn restore_candidates<'p>(
        &self,
        degraded: &mut DegradedCluster<'_>,
        moved: impl Iterator<Item = &'p Allocation>,
    ) -> Gpus {
        let (model, plant) = (&*self.state.model, &degraded.cluster.plant);
        let mut is_loaded = vec![false; plant.supplies.len()];
        for (supply, _) in moved.flat_map(|place| plant.draws(place)) {
            is_loaded[supply] = true;
        }
        let mut evicted = Gpus::ZERO;
        for running in self.candidates[..self.removed].iter().rev().map(|&id| self.state.running_job(id)) {
            let need = &model.needs[self.state.need_to_move(running, self.now)];
            let placement = Placement::from(&running.allocation.placement.parts[..]);
            let restored = match running.allocation.pieces {
                Some(_) => {
                    degraded.occupancy.has_free(&running.allocation).then(|| running.allocation.clone())
                }
                None => Fit::new(&degraded.occupancy, need).check(placement, fresh_serial(running)).ok(),
            };
            let restored = restored.filter(|restored| {
                restored.charge <= degraded.usage.headroom(degraded.tenants, running.tenant)
            });
            if let Some(restored) = &restored {
                degraded.change::<true>(running.tenant, restored);
            }
            let accounts = degraded.occupancy.budget.as_ref().map_or(&[][..], |budget| &budget.accounts);
            let overloads = |restored| {
                plant
                    .draws(restored)
                    .any(|(supply, _)| is_loaded[supply] && accounts[supply].headroom().peak < 0)
            };
            if restored.as_ref().is_none_or(overloads) {
                if let Some(restored) = &restored {
                    degraded.change::<false>(running.tenant, restored);
                }
                evicted += running.allocation.charge;
            }
        }
        evicted
    }
}
