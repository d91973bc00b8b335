//! Finds nodes for the jobs of a workload: by Kueue's rules in a flavor with a Topology, and else by kube-scheduler's.

use std::cmp::Reverse;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::classes::PodSet;
use super::scoring::{Pods, Scorer};
use super::topology::FlavorTopology;
use crate::base::error::Result;
use crate::base::growing::grown;
use crate::base::units::Gpus;
use crate::cluster::{Cluster, FlavorId, NodeSet, Placement, Restrictions};
use crate::fit::{Fit, Need, NeedId, Room, Stages};
use crate::rules::kubernetes::SchedulerProfile;
use crate::scheduler::fit_cache::FitCache;
use crate::scheduler::{Assignment, Cycle};
use crate::workload::JobId;

/// A waiting job of a workload, in the flavors that it has or would get.
#[derive(Clone, Copy)]
pub(super) struct Applicant<'a> {
    pub job: JobId,
    pub pod_set: &'a PodSet,
    pub flavors: &'a [FlavorId],
    pub profile: &'a SchedulerProfile,
}

pub(super) type Applicants<'a> = SmallVec<[Applicant<'a>; 1]>;
pub(super) type Assignments = SmallVec<[Assignment; 1]>;

/// Chooses the nodes of one job that is known to fit.
type Choose<'a> =
    dyn FnMut(&mut Cycle<'_>, &Applicant<'_>, Option<&Restrictions>) -> Result<Option<Assignment>> + 'a;

#[derive(Clone)]
pub(super) struct Placer {
    pub scorer: Scorer,
    pub fits: FitCache,
    /// Indexed by flavor, and built when first needed.
    topologies: Vec<Option<Arc<FlavorTopology>>>,
}

/// The nodes that a need matches in a flavor.
pub(super) fn flavor_nodes<'a>(need: &'a Need, flavor: FlavorId, cluster: &'a Cluster) -> &'a NodeSet {
    let own = need.by_flavor().iter().find(|(own, _)| *own == flavor);
    own.map_or(&cluster.flavors[flavor].nodes, |(_, nodes)| nodes)
}

/// Adds to a need's restrictions that it keeps to the nodes of these flavors.
pub(super) fn keep_to_flavors(
    restrictions: &mut Option<Restrictions>,
    need: &Need,
    flavors: &[FlavorId],
    cluster: &Cluster,
) {
    for nodes in flavors.iter().map(|&flavor| flavor_nodes(need, flavor, cluster)) {
        let matching = need.matching_nodes();
        if matching.words().any(|word| matching.word(word) & !nodes.word(word) != 0) {
            restrictions.get_or_insert_default().keep_to(nodes, matching);
        }
    }
}

impl Applicant<'_> {
    /// Whether Kueue chooses the job's nodes.
    pub fn has_topology(&self, cluster: &Cluster) -> bool {
        self.flavors.first().is_some_and(|&flavor| cluster.flavors[flavor].levels.is_some())
    }

    pub fn need(&self, cycle: &Cycle<'_>) -> NeedId {
        cycle.state.need_of(self.job, cycle.now)
    }

    pub fn restrictions(&self, cycle: &Cycle<'_>) -> Option<Restrictions> {
        let need = &cycle.model.needs[self.need(cycle)];
        let mut restrictions =
            if cycle.state.has_restrictions() { cycle.cluster().restrictions(self.job, need) } else { None };
        keep_to_flavors(&mut restrictions, need, self.flavors, &cycle.model.cluster);
        restrictions
    }

    /// Whether the quota of `[tenants]` has room for the job.
    pub fn is_within_quota(&self, cycle: &Cycle<'_>) -> bool {
        cycle.model.needs[self.need(cycle)].most()
            <= cycle.state.headroom(cycle.model.workload.job(self.job).tenant)
    }

    fn fits(&self, cycle: &Cycle<'_>, restrictions: Option<&Restrictions>) -> bool {
        let fit =
            Fit::new(cycle.state.occupancy(), &cycle.model.needs[self.need(cycle)]).restricted(restrictions);
        self.is_within_quota(cycle) && fit.passes(Stages::ALL)
    }
}

/// Whether all the jobs fit side by side.
pub(super) fn could_place(cycle: &mut Cycle<'_>, applicants: &[Applicant<'_>]) -> bool {
    if let [only] = applicants {
        return only.fits(cycle, only.restrictions(cycle).as_ref());
    }
    let mut pack = |cycle: &mut Cycle<'_>, applicant: &Applicant<'_>, restrictions: Option<&Restrictions>| {
        let (need, shared_gpu_id) = (applicant.need(cycle), cycle.state.next_shared_gpu_id());
        let fit = Fit::new(cycle.state.occupancy(), &cycle.model.needs[need]).restricted(restrictions);
        let checked_on = (cycle.state.version(), cycle.now);
        Ok(fit.packed(Stages::ALL, shared_gpu_id).map(|allocation| Assignment {
            job: applicant.job,
            allocation,
            need,
            shared_gpu_id,
            checked_on,
        }))
    };
    place_together(cycle, applicants, &mut pack).is_ok_and(|found| found.is_some())
}

/// Places each group of PodSets, the largest pods first, and leaves the cluster as it was.
fn place_together(
    cycle: &mut Cycle<'_>,
    applicants: &[Applicant<'_>],
    choose: &mut Choose<'_>,
) -> Result<Option<Assignments>> {
    let mut rest = applicants.to_vec();
    rest.sort_by_key(|it| {
        let need = &cycle.model.needs[it.need(cycle)];
        Reverse((need.most().parts() / u64::from(need.pods().max(1)), need.most()))
    });
    let (savepoint, mut assignments) = (cycle.state.savepoint(), Assignments::new());
    cycle.state.new_version();
    while !rest.is_empty() {
        let mut group = vec![rest.remove(0)];
        let name = &group[0].pod_set.group;
        group.extend(rest.extract_if(.., |it| name.is_some() && it.pod_set.group == *name));
        let Some(placed) = place_group(cycle, &group, choose)? else { break };
        assignments.extend(placed);
    }
    cycle.state.roll_back_to(savepoint);
    Ok((assignments.len() == applicants.len()).then_some(assignments))
}

/// Places PodSets in one domain of the level that the first asks for, the tightest that holds them, and takes their nodes.
fn place_group(
    cycle: &mut Cycle<'_>,
    group: &[Applicant<'_>],
    choose: &mut Choose<'_>,
) -> Result<Option<Assignments>> {
    let (cluster, need) = (&cycle.model.cluster, &cycle.model.needs[group[0].pod_set.need]);
    let (request, mut domains) = (need.topology_request(), Vec::new());
    if group.len() > 1 {
        for level in [request.preferred, request.required].into_iter().flatten() {
            let mut of_level = cluster.levels.split(level, &cluster.nodes.all().collect(), &cluster.topology);
            of_level.sort_by_cached_key(|nodes| cycle.state.occupancy().free_gpus_in(nodes, Gpus::UNLIMITED));
            domains.extend(of_level.into_iter().map(Some));
        }
    }
    domains.extend((group.len() == 1 || request.required.is_none()).then_some(None));
    for domain in domains {
        let (savepoint, mut assignments) = (cycle.state.savepoint(), Assignments::new());
        for applicant in group {
            let mut restrictions = applicant.restrictions(cycle);
            if let Some(nodes) = &domain {
                restrictions
                    .get_or_insert_default()
                    .keep_to(nodes, cycle.model.needs[applicant.need(cycle)].matching_nodes());
            }
            let fits = applicant.fits(cycle, restrictions.as_ref());
            let Some(assignment) =
                (if fits { choose(cycle, applicant, restrictions.as_ref())? } else { None })
            else {
                break;
            };
            cycle.state.charge(cycle.model.workload.job(applicant.job).tenant, assignment.allocation.charge);
            cycle.state.take(Arc::new(assignment.allocation.clone()));
            assignments.push(assignment);
        }
        if assignments.len() == group.len() {
            return Ok(Some(assignments));
        }
        cycle.state.roll_back_to(savepoint);
    }
    Ok(None)
}

impl Placer {
    pub fn new(cluster: &Cluster, seed: u64) -> Self {
        Self { scorer: Scorer::new(cluster, seed), fits: FitCache::default(), topologies: Vec::new() }
    }

    /// Finds nodes for all pods of all the jobs, or for none.
    pub fn place_all(
        &mut self,
        cycle: &mut Cycle<'_>,
        applicants: &[Applicant<'_>],
    ) -> Result<Option<Assignments>> {
        let [only] = applicants else {
            return place_together(cycle, applicants, &mut |cycle, it, restrictions| {
                self.choose(cycle, it, restrictions)
            });
        };
        let restrictions = only.restrictions(cycle);
        let found = if only.fits(cycle, restrictions.as_ref()) {
            self.choose(cycle, only, restrictions.as_ref())?
        } else {
            None
        };
        Ok(found.map(|assignment| smallvec![assignment]))
    }

    /// Finds nodes for as many of a job's pods as fit, short of all.
    pub fn place_some(&mut self, cycle: &Cycle<'_>, applicant: &Applicant<'_>) -> Option<Placement> {
        let (need, restrictions) = (&cycle.model.needs[applicant.need(cycle)], applicant.restrictions(cycle));
        // What a half-started job still lacks may not divide into equal pods on nodes of another size.
        if !need.has_independent_pods() {
            return None;
        }
        let fit = Fit::new(cycle.state.occupancy(), need).restricted(restrictions.as_ref());
        let rooms =
            SmallVec::<[_; 1]>::from_iter(rooms_to_begin_in(cycle, fit).filter(|room| room.pods() > 1));
        self.by_scores(cycle, applicant, &rooms, 1)
    }

    fn by_scores(
        &mut self,
        cycle: &Cycle<'_>,
        applicant: &Applicant<'_>,
        rooms: &[Room<'_>],
        spared: u32,
    ) -> Option<Placement> {
        let (profile, likes) = (applicant.profile, applicant.pod_set.likes.as_ref());
        let pods =
            Pods { rooms, profile, likes, cluster: &cycle.model.cluster, occupancy: cycle.state.occupancy() };
        self.scorer.choose(&pods, spared).map(|(room, nodes)| room.place_on(nodes))
    }

    /// The placement policy takes over where the scenario names one, and where the scheduler's own rules do not apply or
    /// give nodes that power or cooling refuse.
    fn choose(
        &mut self,
        cycle: &mut Cycle<'_>,
        applicant: &Applicant<'_>,
        restrictions: Option<&Restrictions>,
    ) -> Result<Option<Assignment>> {
        let (cluster, job) = (&cycle.model.cluster, applicant.job);
        let candidate = cycle.candidate(job, applicant.need(cycle), restrictions);
        if !cycle.policy.defers_to_scheduler() {
            return cycle.ask_policy(&candidate);
        }
        let shared_gpu_id = cycle.state.next_shared_gpu_id();
        let fit_of =
            |need| Fit::new(cycle.state.occupancy(), &cycle.model.needs[need]).restricted(restrictions);
        let need = candidate
            .preferred
            .iter()
            .copied()
            .find(|&need| fit_of(need).passes(Stages::ALL))
            .unwrap_or(candidate.need);
        let fit = fit_of(need);
        let rooms = SmallVec::<[_; 1]>::from_iter(fit.partial_rooms().filter(Room::holds));
        let placement = if applicant.has_topology(cluster) {
            let flavor = applicant.flavors[0];
            let topology = grown(&mut self.topologies, flavor.index())
                .get_or_insert_with(|| Arc::new(FlavorTopology::new(&cluster.flavors[flavor], cluster)));
            let found = rooms.iter().filter_map(|room| topology.place(room, fit.need.topology_request()));
            found.min_by_key(|&(key, _)| key).map(|(_, placement)| placement)
        } else if fit.need.has_independent_pods() {
            self.by_scores(cycle, applicant, &rooms, 0)
        } else {
            None
        };
        drop(rooms);
        let checked =
            placement.filter(|it| !it.parts.is_empty()).and_then(|it| fit.check(it, shared_gpu_id).ok());
        match checked.filter(|allocation| fit.admits(Stages::ALL, allocation)) {
            Some(allocation) => Ok(Some(Assignment {
                job,
                allocation,
                need,
                shared_gpu_id,
                checked_on: (cycle.state.version(), cycle.now),
            })),
            None => cycle.ask_policy(&candidate),
        }
    }
}

/// The rooms to which a job's first pods may go: those in which the empty cluster would hold them all.
pub(super) fn rooms_to_begin_in<'a>(cycle: &'a Cycle<'_>, fit: Fit<'a>) -> impl Iterator<Item = Room<'a>> {
    let when_empty = Fit::new(&cycle.model.empty, fit.need).partial_rooms();
    fit.partial_rooms()
        .zip(when_empty)
        .filter(|(room, empty)| room.nodes().next().is_some() && empty.holds())
        .map(|(room, _)| room)
}
