//! A copy of the cluster after a loss, on which displaced jobs are placed and taken off again.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use crate::base::units::Gpus;
use crate::cluster::{Allocation, Cluster, NodeSet, Occupancy, Restrictions};
use crate::fit::{Fit, Need, Reason, Stages};
use crate::rules::{Tenants, Usage};
use crate::state::RunningJob;
use crate::workload::{JobId, TenantId};

/// What one displaced job needs in order to restart.
#[derive(Clone)]
pub(super) struct RestartRequest<'a> {
    pub need: &'a Need,
    pub tenant: TenantId,
    /// The GPUs that the job was charged for where it ran.
    pub gpus: Gpus,
    pub restrictions: Option<Restrictions>,
    /// The id that a shared GPU gets if this job is the first on it.
    pub serial: u64,
    /// The first job of its Kubernetes workload, if that has several. They restart all together or not at all.
    pub gang: Option<JobId>,
    pub podset_group: Option<Arc<str>>,
}

/// A copy of the cluster after a loss, with the surviving jobs on it.
#[derive(Clone)]
pub(super) struct DegradedCluster<'a> {
    pub cluster: &'a Cluster,
    pub tenants: &'a Tenants,
    pub occupancy: Occupancy,
    pub usage: Usage,
}

/// The indices of the requests of each workload that has several, the largest workload first.
pub(super) fn gangs(requests: &[RestartRequest<'_>]) -> Vec<Vec<usize>> {
    let members =
        requests.iter().enumerate().filter_map(|(index, request)| Some((request.gang?, index))).sorted();
    let gangs = members.chunk_by(|&(gang, _)| gang);
    let mut gangs =
        Vec::from_iter(gangs.into_iter().map(|(_, members)| Vec::from_iter(members.map(|(_, index)| index))));
    gangs.sort_by_key(|gang| Reverse(gang.iter().map(|&index| requests[index].gpus).sum::<Gpus>()));
    gangs
}

impl DegradedCluster<'_> {
    /// Takes an allocation and charges its tenant, or with `TAKE` false gives both back.
    pub fn change<const TAKE: bool>(&mut self, tenant: TenantId, allocation: &Allocation) {
        self.occupancy.apply::<TAKE>(allocation);
        self.usage.change::<TAKE>(self.tenants, tenant, allocation.charge);
    }

    /// Frees a running job's GPUs and its share of the quota.
    pub fn remove(&mut self, running: &RunningJob) {
        self.change::<false>(running.tenant, &running.allocation);
    }

    /// Returns `None` if the tenant's quota has no room for the request.
    pub fn fit<'a>(&'a self, request: &'a RestartRequest<'_>) -> Option<Fit<'a>> {
        let has_quota = request.need.most() <= self.usage.headroom(self.tenants, request.tenant);
        has_quota.then(|| Fit::new(&self.occupancy, request.need).restricted(request.restrictions.as_ref()))
    }

    /// Places one more job, or returns the reason why the job does not fit.
    pub fn add(&mut self, request: &RestartRequest<'_>) -> Result<Allocation, Reason> {
        let fit = self.fit(request).ok_or(Reason::Quota)?;
        let refusal = fit.refusal_given(|| fit.restricted(None).has_room(), || fit.has_room());
        if let Some(reason) = refusal {
            return Err(reason);
        }
        let Some(place) = fit.packed(Stages::SUSTAINED, request.serial) else {
            return Err(fit
                .admission_refusal(Stages::SUSTAINED)
                .map_or(Reason::Reserved, |cause| cause.reason));
        };
        self.change::<true>(request.tenant, &place);
        Ok(place)
    }

    /// Takes the allocations of a packing, and then places each remaining job that still fits.
    pub fn apply_packing(
        &mut self,
        requests: &[RestartRequest<'_>],
        mut places: Vec<Option<Allocation>>,
    ) -> Vec<Result<Allocation, Reason>> {
        self.change_all::<true>(requests, places.iter().map(Option::as_ref));
        for gang in gangs(requests) {
            if places[gang[0]].is_none() {
                self.add_gang(requests, &gang, Stages::SUSTAINED, &mut places);
            }
        }
        let place_of =
            |(place, request): (Option<Allocation>, &RestartRequest<'_>)| match (place, request.gang) {
                (Some(place), _) => Ok(place),
                (None, None) => self.add(request),
                (None, gang) => {
                    let refusals = requests
                        .iter()
                        .filter(|it| it.gang == gang)
                        .map(|it| self.fit(it).map_or(Some(Reason::Quota), Fit::refusal));
                    Err(refusals.flatten().next().unwrap_or(Reason::Topology))
                }
            };
        places.into_iter().zip(requests).map(place_of).collect()
    }

    /// How many times over all the requests fit, up to `most`. Each copy has the tenants' quotas to itself.
    pub fn count_places(&self, requests: &[RestartRequest<'_>], effort: u64, most: u32) -> u32 {
        let (mut cluster, mut requests) = (self.clone(), requests.to_vec());
        let all: Gpus = requests.iter().map(|request| request.gpus).sum();
        let fits_again = |_: &u32| {
            let packing = cluster.pack(&requests, Stages::SUSTAINED, effort);
            packing.places.iter().flatten().for_each(|place| cluster.occupancy.take(place));
            // The next copy must not take a shared GPU of this one for a new one of its own.
            requests.iter_mut().for_each(|request| request.serial -= 1 << 32);
            packing.gpus == all
        };
        (0..most).take_while(fits_again).count() as u32
    }

    /// Takes or gives back the allocation of each request that has one.
    pub fn change_all<'p, const TAKE: bool>(
        &mut self,
        requests: &[RestartRequest<'_>],
        places: impl Iterator<Item = Option<&'p Allocation>>,
    ) {
        for (place, request) in places.zip(requests) {
            if let Some(place) = place {
                self.change::<TAKE>(request.tenant, place);
            }
        }
    }

    /// Places all jobs of a gang and notes where in `places`, or else places none. Returns whether it has.
    pub fn add_gang(
        &mut self,
        requests: &[RestartRequest<'_>],
        gang: &[usize],
        stages: Stages,
        places: &mut [Option<Allocation>],
    ) -> bool {
        let mut rest = gang.to_vec();
        rest.sort_by_key(|&index| {
            Reverse(requests[index].gpus.parts() / u64::from(requests[index].need.pods().max(1)))
        });
        while let Some(&first) = rest.first() {
            let name = &requests[first].podset_group;
            let group = Vec::from_iter(rest.extract_if(.., |&mut it| {
                it == first || (name.is_some() && requests[it].podset_group == *name)
            }));
            let (cluster, all) = (self.cluster, NodeSet::from_iter(self.cluster.nodes.all()));
            let domains = match requests[first].need.topology_request().required {
                Some(level) if group.len() > 1 => cluster.levels.split(level, &all, &cluster.topology),
                _ => vec![all],
            };
            if !domains.iter().any(|nodes| self.add_within(requests, &group, nodes, stages, places)) {
                self.take_back(requests, gang, places);
                return false;
            }
        }
        true
    }

    fn add_within(
        &mut self,
        requests: &[RestartRequest<'_>],
        group: &[usize],
        nodes: &NodeSet,
        stages: Stages,
        places: &mut [Option<Allocation>],
    ) -> bool {
        for &index in group {
            let mut request = requests[index].clone();
            request.restrictions.get_or_insert_default().keep_to(nodes, request.need.matching_nodes());
            let Some(place) = self
                .fit(&request)
                .filter(|fit| fit.has_room())
                .and_then(|fit| fit.packed(stages, request.serial))
            else {
                self.take_back(requests, group, places);
                return false;
            };
            self.change::<true>(request.tenant, &place);
            places[index] = Some(place);
        }
        true
    }

    /// Frees the places that these requests have.
    pub fn take_back(
        &mut self,
        requests: &[RestartRequest<'_>],
        indices: &[usize],
        places: &mut [Option<Allocation>],
    ) {
        for &index in indices {
            if let Some(place) = places[index].take() {
                self.change::<false>(requests[index].tenant, &place);
            }
        }
    }
}
