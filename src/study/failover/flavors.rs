//! Restarts displaced workloads in Kueue's other flavors, where their own have no room.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::degraded::{DegradedCluster, RestartRequest};
use super::search::Packing;
use crate::base::units::Gpus;
use crate::cluster::{Allocation, Cluster};
use crate::fit::{Reason, Stages};
use crate::scheduler::{OtherFlavors, Restarts};
use crate::workload::JobId;

/// A displaced workload that Kueue could admit again in other flavors.
struct Movable<'a> {
    /// The indices of its jobs' requests.
    indices: Vec<usize>,
    /// Each other choice of flavors, with those requests as they would be in it.
    choices: Vec<(OtherFlavors, Vec<RestartRequest<'a>>)>,
}

pub(super) struct FlavorChanges<'a> {
    restarts: Restarts<'a>,
    /// The largest first.
    movable: Vec<Movable<'a>>,
    /// The request of each displaced job, without regard to flavors.
    anywhere: Vec<RestartRequest<'a>>,
    evictable: Vec<JobId>,
}

impl<'a> FlavorChanges<'a> {
    pub fn new(
        restarts: Restarts<'a>,
        displaced: Vec<(JobId, RestartRequest<'a>)>,
        evictable: Vec<JobId>,
        cluster: &Cluster,
    ) -> Self {
        let index_of =
            FxHashMap::from_iter(displaced.iter().enumerate().map(|(index, (job, _))| (*job, index)));
        let movable_from = |&(job, _): &(JobId, _)| {
            let jobs = Some(restarts.workload_of(job)).filter(|jobs| jobs[0] == job)?;
            let indices: Vec<_> = jobs.iter().map(|job| index_of.get(job).copied()).collect::<Option<_>>()?;
            let with_requests = |flavors: OtherFlavors| {
                let requests = Vec::from_iter(indices.iter().map(|&index| {
                    let (job, mut request) = displaced[index].clone();
                    flavors.restrict(job, request.need, cluster, &mut request.restrictions);
                    request
                }));
                (flavors, requests)
            };
            let choices = Vec::from_iter(restarts.other_flavors(job, cluster).into_iter().map(with_requests));
            (!choices.is_empty()).then_some(Movable { indices, choices })
        };
        let mut movable = Vec::from_iter(displaced.iter().filter_map(movable_from));
        let anywhere = Vec::from_iter(displaced.into_iter().map(|(_, request)| request));
        movable.sort_by_key(|it| Reverse(it.indices.iter().map(|&index| anywhere[index].gpus).sum::<Gpus>()));
        Self { restarts, movable, anywhere, evictable }
    }

    /// Raises `alone` and `bound` of a packing in which each job has kept its flavors, by what others would allow.
    pub fn widen(
        &self,
        packing: &mut Packing,
        degraded: &mut DegradedCluster<'_>,
        requests: &[RestartRequest<'a>],
        effort: u64,
    ) {
        let (mut loosened, mut is_any_loose) = (requests.to_vec(), false);
        for Movable { indices, choices } in &self.movable {
            let mut alone =
                |requests: &[RestartRequest<'_>]| degraded.pack(requests, Stages::SUSTAINED, effort).alone;
            let with_quota = choices
                .iter()
                .filter(|(flavors, _)| self.restarts.with_change(flavors, &self.evictable).is_some());
            let Some(elsewhere) =
                with_quota.map(|(_, requests)| alone(requests)).find(|&gpus| gpus > Gpus::ZERO)
            else {
                continue;
            };
            if alone(&Vec::from_iter(indices.iter().map(|&index| requests[index].clone()))) == Gpus::ZERO {
                packing.alone += elsewhere;
            }
            indices.iter().for_each(|&index| loosened[index] = self.anywhere[index].clone());
            is_any_loose = true;
        }
        if is_any_loose {
            packing.bound = degraded.pack(&loosened, Stages::SUSTAINED, effort).bound.min(packing.alone);
        }
    }

    /// Gives each workload that has no places the first other flavors with quota and room. Returns the jobs that are
    /// evicted for that quota.
    pub fn apply(
        mut self,
        degraded: &mut DegradedCluster<'_>,
        requests: &mut [RestartRequest<'a>],
        places: &mut [Result<Allocation, Reason>],
    ) -> Vec<JobId> {
        for Movable { indices, choices } in self.movable {
            let all = Vec::from_iter(0..indices.len());
            for (flavors, moved) in choices {
                let mut found = vec![None; indices.len()];
                if places[indices[0]].is_ok()
                    || !degraded.add_gang(&moved, &all, Stages::SUSTAINED, &mut found)
                {
                    continue;
                }
                match self.restarts.with_change(&flavors, &self.evictable) {
                    Some(changed) => self.restarts = changed,
                    None => degraded.take_back(&moved, &all, &mut found),
                }
                for ((&index, request), place) in indices.iter().zip(moved).zip(found) {
                    (requests[index], places[index]) = (request, place.ok_or(Reason::Quota));
                }
            }
        }
        self.restarts.victims
    }
}
