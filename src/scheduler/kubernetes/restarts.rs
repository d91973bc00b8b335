//! Where Kubernetes lets a job restart that has lost a node. It keeps its quota, and so its flavor. Only in a flavor with
//! a Topology does Kueue see that the nodes are gone, and try the queue's other flavors.

use std::borrow::Cow;

use super::controller::Controller;
use super::placer::keep_to_flavors;
use super::quotas::QuotaUsage;
use super::workloads::Workloads;
use crate::cluster::{Cluster, Restrictions};
use crate::fit::Need;
use crate::scenario::StopPolicy;
use crate::workload::JobId;

pub(crate) struct Restarts<'a> {
    workloads: &'a Workloads,
    usage: Cow<'a, QuotaUsage>,
}

impl<'a> Restarts<'a> {
    pub(super) fn new(controller: &'a Controller) -> Self {
        Self { workloads: &controller.workloads, usage: Cow::Borrowed(&controller.kueue.usage) }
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

    /// Offers `place` the restrictions of each other flavor in which a job would be admitted again, until it returns
    /// true. The job is then charged there. Only a workload of one job is tried.
    pub fn change_flavor(
        &mut self,
        job: JobId,
        need: &Need,
        cluster: &Cluster,
        own: &Option<Restrictions>,
        mut place: impl FnMut(Option<Restrictions>) -> bool,
    ) {
        let Some(id) = self.workloads.of_job(job) else { return };
        let class = self.workloads.class(id);
        let (Some(queue), [member], [pod_set]) =
            (class.queue, &self.workloads[id].members[..], &class.pod_sets[..])
        else {
            return;
        };
        let has_topology = member.flavors.first().is_some_and(|&it| cluster.flavors[it].levels.is_some());
        if !has_topology || self.workloads.rules(queue).stop_policy != StopPolicy::None {
            return;
        }
        for option in pod_set.demands()[0].eligible().filter(|it| it.flavor != member.flavors[0]) {
            let (mut flavors, mut restrictions) = (member.flavors.clone(), own.clone());
            flavors[0] = option.flavor;
            keep_to_flavors(&mut restrictions, need, &flavors, cluster);
            if self.usage.has_room(queue, &option.charges) && place(restrictions) {
                self.usage.to_mut().refund(queue, &pod_set.charges(&member.flavors[..1]));
                return self.usage.to_mut().charge(queue, &option.charges);
            }
        }
    }
}
