//! Packs as many GPUs of displaced jobs as possible onto a cluster that has suffered a loss. The search tries a few
//! greedy orders first, and then backtracks for a bounded number of steps.

use std::cmp::Reverse;

use super::degraded::{DegradedCluster, RestartRequest, gangs};
use crate::base::units::Gpus;
use crate::cluster::{Allocation, NodeId};
use crate::fit::{Pick, Stages};

/// Backtracking recurses once for each job, so more jobs than this could overflow the stack.
const MAX_BACKTRACKED_JOBS: usize = 500;

/// The best assignment of displaced jobs to nodes that a search has found.
pub(super) struct Packing {
    /// Indexed by request. `None` is a job that is left out.
    pub places: Vec<Option<Allocation>>,
    /// The GPUs of the jobs that are placed.
    pub gpus: Gpus,
    /// The GPUs of the jobs that would fit if each were the only one to restart.
    pub alone: Gpus,
    /// No packing places more GPUs than this.
    pub bound: Gpus,
}

/// The state of one branch-and-bound search for a packing.
struct Search<'a, 'g> {
    degraded: &'a mut DegradedCluster<'g>,
    requests: &'a [RestartRequest<'a>],
    /// The admission checks that a placement must pass.
    stages: Stages,
    /// The indices of the requests that might fit, largest first, with equivalent ones next to each other.
    order: Vec<usize>,
    /// The partial packing that is being tried, indexed by request.
    places: Vec<Option<Allocation>>,
    best: Packing,
    /// The steps that the search has left.
    steps: u64,
    /// Whether every layout has been tried so far, which makes the best packing optimal.
    is_complete: bool,
}

/// Requests that are interchangeable in a packing.
struct EqualRequests {
    indices: Vec<usize>,
    /// Whether one of them fits if it is the only job to restart, or `None` if the search could not tell.
    fits_alone: Option<bool>,
}

impl DegradedCluster<'_> {
    /// Searches for the best packing, and leaves the cluster as it was. Gangs are placed greedily, before or after the
    /// other jobs, whichever places more.
    pub fn pack(&mut self, requests: &[RestartRequest<'_>], stages: Stages, effort: u64) -> Packing {
        let (gangs, ungrouped) = (gangs(requests), self.pack_singly(requests, stages, effort));
        if gangs.is_empty() {
            return ungrouped;
        }
        let everyone = Vec::from_iter(0..requests.len());
        let others = Vec::from_iter(requests.iter().map(|it| RestartRequest {
            gpus: if it.gang.is_some() { Gpus::ZERO } else { it.gpus },
            ..it.clone()
        }));
        let gpus_of = |places: &[Option<Allocation>]| {
            places.iter().zip(requests).filter(|(place, _)| place.is_some()).map(|(_, it)| it.gpus).sum()
        };
        let mut gangs_last = self.pack_singly(&others, stages, effort);
        let (mut gangs_first, mut alone) = (vec![None; requests.len()], gangs_last.alone);
        for gang in &gangs {
            self.add_gang(requests, gang, stages, &mut gangs_first);
            alone += gpus_of(&gangs_first);
            self.take_back(requests, gang, &mut gangs_first);
        }
        self.change_all::<true>(requests, gangs_last.places.iter().map(Option::as_ref));
        for gang in &gangs {
            self.add_gang(requests, gang, stages, &mut gangs_last.places);
        }
        self.take_back(requests, &everyone, &mut gangs_last.places.clone());
        for gang in &gangs {
            self.add_gang(requests, gang, stages, &mut gangs_first);
        }
        let rest = self.pack_singly(&others, stages, effort).places;
        self.take_back(requests, &everyone, &mut gangs_first.clone());
        let gangs_first =
            Vec::from_iter(gangs_first.into_iter().zip(rest).map(|(place, other)| place.or(other)));
        let places =
            std::cmp::max_by_key(gangs_last.places, gangs_first, |places| -> Gpus { gpus_of(places) });
        Packing { gpus: gpus_of(&places), places, alone, bound: ungrouped.bound.min(alone) }
    }

    /// Like `pack`, as if no job were in a gang. Jobs without GPUs are left out.
    fn pack_singly(&mut self, requests: &[RestartRequest<'_>], stages: Stages, effort: u64) -> Packing {
        let best = Packing {
            places: vec![None; requests.len()],
            gpus: Gpus::ZERO,
            alone: Gpus::ZERO,
            bound: Gpus::ZERO,
        };
        let mut search = Search {
            degraded: self,
            requests,
            stages,
            order: Vec::new(),
            places: best.places.clone(),
            best,
            steps: effort,
            is_complete: true,
        };
        search.try_each_alone();
        search.try_greedy_orders();
        if search.best.gpus < search.best.bound {
            search.tighten_bound();
        }
        if search.best.gpus < search.best.bound && search.order.len() <= MAX_BACKTRACKED_JOBS {
            search.steps = effort;
            search.is_complete = true;
            search.backtrack(0, Gpus::ZERO, search.order.iter().map(|&index| requests[index].gpus).sum());
            if search.is_complete {
                search.best.bound = search.best.gpus;
            }
        }
        search.best
    }
}

impl RestartRequest<'_> {
    fn is_equivalent(&self, other: &Self) -> bool {
        (self.need, self.tenant, self.gpus) == (other.need, other.tenant, other.gpus)
            && self.restrictions == other.restrictions
    }
}

impl Search<'_, '_> {
    /// Drops the requests that cannot fit even alone, orders the rest, and sets the first upper bound.
    fn try_each_alone(&mut self) {
        let requests = self.requests;
        let mut groups = Vec::<EqualRequests>::new();
        for (index, request) in requests.iter().enumerate().filter(|(_, request)| request.gpus > Gpus::ZERO) {
            match groups.iter_mut().find(|group| requests[group.indices[0]].is_equivalent(request)) {
                Some(group) => group.indices.push(index),
                None => {
                    groups.push(EqualRequests { indices: vec![index], fits_alone: self.fits_alone(index) })
                }
            }
        }
        groups.sort_by_key(|group| Reverse(requests[group.indices[0]].gpus));
        for group in groups.into_iter().filter(|group| group.fits_alone != Some(false)) {
            let gpus = group.indices.iter().map(|&index| requests[index].gpus).sum();
            self.best.bound += gpus;
            if group.fits_alone.is_some() {
                self.best.alone += gpus;
            }
            self.order.extend(group.indices);
        }
    }

    /// Returns `None` if the search ran out of steps before it could tell.
    fn fits_alone(&mut self, index: usize) -> Option<bool> {
        let Some(fit) = self.degraded.fit(&self.requests[index]).filter(|fit| fit.has_room()) else {
            return Some(false);
        };
        match fit.pack_admitted(self.stages, 0) {
            Err(refused) if !refused.is_certain => {
                self.is_complete = true;
                if self.layouts(index).is_empty() { self.is_complete.then_some(false) } else { Some(true) }
            }
            answer => Some(answer.is_ok()),
        }
    }

    fn try_greedy_orders(&mut self) {
        let (requests, largest_first) = (self.requests, self.order.clone());
        let mut most_constrained_first = largest_first.clone();
        most_constrained_first
            .sort_by_key(|&index| (requests[index].need.choices(), requests[index].need.within().is_none()));
        let smallest_first: Vec<_> = largest_first.iter().rev().copied().collect();
        for (order, pick) in [Pick::Packed, Pick::Tightest, Pick::Emptiest].into_iter().flat_map(|pick| {
            [&largest_first, &most_constrained_first, &smallest_first].map(|order| (order, pick))
        }) {
            if self.best.gpus == self.best.bound {
                return;
            }
            let mut failed: Option<usize> = None;
            for &index in order {
                if failed.is_some_and(|failed| requests[failed].is_equivalent(&requests[index])) {
                    continue;
                }
                let fit = self.degraded.fit(&requests[index]);
                match fit.and_then(|fit| {
                    fit.admit(self.stages, |fit| fit.picked(pick, requests[index].serial)).ok().flatten()
                }) {
                    Some(place) => self.place(index, place),
                    None => failed = Some(index),
                }
            }
            self.keep_if_best(
                order
                    .iter()
                    .filter(|&&index| self.places[index].is_some())
                    .map(|&index| requests[index].gpus)
                    .sum(),
            );
            for &index in order {
                self.unplace(index);
            }
        }
    }

    /// Lowers the bound to the copies of each request that fit side by side, and to the free GPUs.
    fn tighten_bound(&mut self) {
        let requests = self.requests;
        let gpus_by_group =
            self.order.chunk_by(|&a, &b| requests[a].is_equivalent(&requests[b])).map(|alike| {
                let copies =
                    self.degraded.fit(&requests[alike[0]]).map_or(0, |fit| fit.most_copies(self.stages));
                requests[alike[0]].gpus * copies.min(alike.len() as u64) as u32
            });
        self.best.bound = self.best.bound.min(gpus_by_group.sum());
        // A share of a GPU may be charged less on its new node, so the free GPUs are no bound for shares.
        if self.order.iter().all(|&index| !requests[index].need.is_share()) {
            self.best.bound = self.best.bound.min(self.degraded.occupancy.total_free_gpus());
        }
    }

    /// Tries each way to place or skip the requests from `order[depth]` on. `gpus` are placed already, and `rest`
    /// are still to be decided.
    fn backtrack(&mut self, depth: usize, gpus: Gpus, rest: Gpus) {
        self.keep_if_best(gpus);
        let can_improve =
            |search: &Self| gpus + rest > search.best.gpus && search.best.gpus < search.best.bound;
        if !can_improve(self) {
            return;
        }
        let Some(&index) = self.order.get(depth) else { return };
        let request = &self.requests[index];
        for place in self.layouts(index) {
            if can_improve(self) {
                self.place(index, place);
                self.backtrack(depth + 1, gpus + request.gpus, rest - request.gpus);
                self.unplace(index);
            }
        }
        // If this request is left out, so are the equal ones after it: any other choice only swaps equal jobs.
        let alike = self.order[depth..]
            .iter()
            .take_while(|&&other| self.requests[other].is_equivalent(request))
            .count();
        self.backtrack(depth + alike, gpus, rest - request.gpus * alike as u32);
    }

    /// The distinct allocations that one request could have now.
    fn layouts(&mut self, index: usize) -> Vec<Allocation> {
        let (DegradedCluster { cluster, occupancy, .. }, requests) = (&*self.degraded, self.requests);
        let Some(fit) = self.degraded.fit(&requests[index]).filter(|fit| fit.has_room()) else {
            return Vec::new();
        };
        // Nodes with the same key are interchangeable for every request, so only one of them is tried.
        let key = |node: NodeId| {
            let is_open = |request: &RestartRequest<'_>| {
                request.need.matches(node)
                    && request
                        .restrictions
                        .as_ref()
                        .is_none_or(|restrictions| restrictions.barred(node.word(), 0) & node.bit() == 0)
            };
            let is_unique =
                requests.len() > 128 || occupancy.has_exclusive() || !occupancy.open_on(node).is_empty();
            let eligibility = if is_unique {
                node.index() as u128
            } else {
                requests.iter().fold(0, |bits, request| bits << 1 | u128::from(is_open(request)))
            };
            let host = occupancy.host(node);
            let location = (cluster.topology.home(node), cluster.topology.group(node), cluster.site(node));
            (
                occupancy.free_on(node),
                location,
                &cluster.plant.cell_of(node).supplies,
                host.cpus,
                host.memory,
                is_unique,
                eligibility,
            )
        };
        let layouts = fit.layouts(self.stages, requests[index].serial, key, &mut self.steps);
        self.is_complete &= layouts.is_complete;
        layouts.found
    }

    fn place(&mut self, index: usize, place: Allocation) {
        self.degraded.change::<true>(self.requests[index].tenant, &place);
        self.places[index] = Some(place);
    }

    fn unplace(&mut self, index: usize) {
        if let Some(place) = self.places[index].take() {
            self.degraded.change::<false>(self.requests[index].tenant, &place);
        }
    }

    fn keep_if_best(&mut self, gpus: Gpus) {
        if gpus > self.best.gpus {
            self.best.gpus = gpus;
            self.best.places = self.places.clone();
        }
    }
}
