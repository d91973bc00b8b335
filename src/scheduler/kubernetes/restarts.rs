//! Where Kubernetes lets a job restart that has lost a node. It keeps its quota, and so its flavor. Only in a flavor with
//! a Topology does Kueue see that the nodes are gone, and try the queue's other flavors.

use std::borrow::Cow;

use itertools::Itertools;

use super::classes::FlavorChoice;
use super::controller::Controller;
use super::placer::keep_to_flavors;
use super::queue::WorkloadId;
use super::quotas::{Charges, QuotaUsage};
use super::workloads::{Member, Workloads};
use crate::cluster::{Cluster, FlavorId, Restrictions};
use crate::fit::Need;
use crate::rules::kubernetes::Amount;
use crate::scenario::StopPolicy;
use crate::workload::JobId;

/// So many ways of giving the jobs of one workload unlike flavors are tried.
const MOST_MIXTURES: usize = 64;

#[derive(Clone)]
pub(crate) struct Restarts<'a> {
    workloads: &'a Workloads,
    usage: Cow<'a, QuotaUsage>,
    /// The jobs that have been evicted for their quota.
    pub victims: Vec<JobId>,
}

/// Flavors for each job of one workload, which are not all those that it has.
pub(crate) struct OtherFlavors {
    workload: WorkloadId,
    of_jobs: Vec<(JobId, FlavorChoice)>,
}

impl<'a> Restarts<'a> {
    pub(super) fn new(controller: &'a Controller) -> Self {
        Self {
            workloads: &controller.workloads,
            usage: Cow::Borrowed(&controller.kueue.usage),
            victims: Vec::new(),
        }
    }

    /// The jobs that stop and restart together with this one, which is among them.
    pub fn workload_of(&self, job: JobId) -> Vec<JobId> {
        let workloads = self.workloads;
        workloads.of_job(job).map_or(vec![job], |id| workloads[id].members.iter().map(|it| it.job).collect())
    }

    /// Adds to a job's restrictions that it stays in its flavors.
    pub fn restrict(
        &self,
        job: JobId,
        need: &Need,
        cluster: &Cluster,
        restrictions: &mut Option<Restrictions>,
    ) {
        let members = self.workloads.of_job(job).into_iter().flat_map(|id| &self.workloads[id].members);
        members
            .filter(|it| it.job == job)
            .for_each(|it| keep_to_flavors(restrictions, need, &it.flavors, cluster));
    }

    /// The other flavors that Kueue could give a job's workload, quotas apart. Those that move all jobs alike come first.
    pub fn other_flavors(&self, job: JobId, cluster: &Cluster) -> Vec<OtherFlavors> {
        let Some(id) = self.workloads.of_job(job) else { return Vec::new() };
        let (class, members) = (self.workloads.class(id), &self.workloads[id].members);
        let has_topology =
            |member: &Member| member.flavors.first().is_some_and(|&it| cluster.flavors[it].levels.is_some());
        let admits = |queue| self.workloads.rules(queue).stop_policy == StopPolicy::None;
        if !members.iter().any(has_topology) || !class.queue.is_some_and(admits) {
            return Vec::new();
        }
        let eligible = Vec::from_iter(class.pod_sets.iter().map(|pod_set| match pod_set.demands().first() {
            Some(demand) => Vec::from_iter(demand.eligible().map(|it| Some(it.flavor))),
            None => vec![None],
        }));
        let alike = eligible.iter().flatten().unique().filter_map(|wanted| {
            eligible
                .iter()
                .map(|own| own.iter().find(|it| *it == wanted).or(own.first()).copied())
                .collect::<Option<Vec<_>>>()
        });
        let mixed =
            eligible.iter().map(|own| own.iter().copied()).multi_cartesian_product().take(MOST_MIXTURES);
        let keeps_groups = |firsts: &Vec<Option<FlavorId>>| {
            let grouped =
                class.pod_sets.iter().zip(firsts).filter_map(|(it, first)| Some((it.group.as_ref()?, first)));
            grouped.unique().map(|(group, _)| group).all_unique()
        };
        let is_new = |firsts: &Vec<Option<FlavorId>>| {
            members.iter().zip(firsts).any(|(it, first)| it.flavors.first() != first.as_ref())
        };
        let choice = |firsts: Vec<Option<FlavorId>>| {
            let flavors = members.iter().zip(firsts).map(|(it, first)| {
                (it.job, first.into_iter().chain(it.flavors.iter().skip(1).copied()).collect())
            });
            OtherFlavors { workload: id, of_jobs: flavors.collect() }
        };
        alike.chain(mixed).unique().filter(keeps_groups).filter(is_new).map(choice).collect()
    }

    /// The quotas once a workload is charged in other flavors, or `None` if they have no room for it. To make room, the
    /// workloads of `evictable` jobs give theirs back, in order.
    pub fn with_change(&self, change: &OtherFlavors, evictable: &[JobId]) -> Option<Self> {
        let (workloads, mut changed) = (self.workloads, self.clone());
        let (queue, usage) = (workloads.queue(change.workload), changed.usage.to_mut());
        let mut charges = Charges::default();
        for (pod_set, (_, flavors)) in workloads.class(change.workload).pod_sets.iter().zip(&change.of_jobs) {
            charges.add(&pod_set.charges(flavors));
        }
        usage.refund(queue, &workloads.charges(change.workload));
        let shortfall = |usage: &QuotaUsage| -> Amount {
            charges.0.iter().map(|&(id, amount)| (amount - usage.available(queue, id)).max(0)).sum()
        };
        let candidates = evictable.iter().filter(|job| !self.victims.contains(job));
        for victim in candidates.filter_map(|&job| workloads.of_job(job)).unique() {
            let before = shortfall(usage);
            let Some(admission) = workloads[victim].admission.as_ref().filter(|_| before > 0) else {
                continue;
            };
            usage.refund(workloads.queue(victim), &admission.charges);
            match shortfall(usage) < before {
                true => changed.victims.extend(workloads[victim].members.iter().map(|it| it.job)),
                false => usage.charge(workloads.queue(victim), &admission.charges),
            }
        }
        let has_room = usage.has_room(queue, &charges);
        usage.charge(queue, &charges);
        has_room.then_some(changed)
    }
}

impl OtherFlavors {
    /// Adds to a job's restrictions that it goes to these flavors.
    pub fn restrict(
        &self,
        job: JobId,
        need: &Need,
        cluster: &Cluster,
        restrictions: &mut Option<Restrictions>,
    ) {
        let own = self.of_jobs.iter().filter(|(other, _)| *other == job);
        own.for_each(|(_, flavors)| keep_to_flavors(restrictions, need, flavors, cluster));
    }
}
