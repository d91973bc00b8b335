//! Sorts the jobs that have arrived into workloads, and gives half-started jobs the nodes that they have at time 0.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::controller::{Controller, Order};
use crate::base::units::Time;
use crate::cluster::Placement;
use crate::fit::Fit;
use crate::model::Model;
use crate::scheduler::tally::Tally;
use crate::scheduler::{ClusterView, Cycle, check_quota};
use crate::workload::JobId;

#[derive(Clone)]
pub(super) struct Arrivals {
    /// The jobs that belong to no workload yet.
    pub new: Vec<JobId>,
    /// The jobs with `bound_on` that have yet to take those nodes, the first one last.
    half_started: Vec<JobId>,
    /// The names of the workloads with a job that could never fit.
    doomed: FxHashSet<(String, String)>,
    /// The jobs that are rejected with such a job.
    pub rejected: Tally,
    /// The jobs whose `bound_on` could not be kept.
    pub unbound: Tally,
}

impl Arrivals {
    pub fn new(model: &Model) -> Self {
        let has_parts = model.workload.distinct_terms().any(|terms| terms.part_of.is_some());
        let jobs = if has_parts { &model.workload.jobs[..] } else { &[] };
        let doomed = jobs
            .iter()
            .filter(|job| model.rejection(job).is_some())
            .filter_map(|job| model.workload.part_of(job));
        Self {
            new: Vec::new(),
            half_started: Vec::new(),
            doomed: doomed.map(|(name, copy)| (name.to_owned(), copy.to_owned())).collect(),
            rejected: Tally::default(),
            unbound: Tally::default(),
        }
    }

    /// Submits all new jobs, in order of arrival. Returns whether there were any.
    pub fn submit(&mut self, controller: &mut Controller, cluster: ClusterView<'_>) -> bool {
        if self.new.is_empty() {
            return false;
        }
        let (model, mut parts) = (&*cluster.state.model, IndexMap::<_, Vec<_>>::new());
        let name_of = |job| model.workload.part_of(model.workload.job(job));
        self.new.retain(|&job| cluster.state.waiting.slot(job).is_some() || cluster.state.is_at_work(job));
        self.new.sort_unstable();
        self.new.dedup();
        self.new
            .iter()
            .filter_map(|&job| Some((name_of(job)?, job)))
            .for_each(|(name, job)| parts.entry(name).or_default().push(job));
        for &job in &self.new {
            let Some(name @ (group, copy)) = name_of(job) else {
                controller.submit(&[job], cluster);
                continue;
            };
            let Some(jobs) = parts.swap_remove(&name) else { continue };
            if self.doomed.contains(&(group.to_owned(), copy.to_owned()))
                && !jobs.iter().any(|&it| cluster.state.is_at_work(it))
            {
                jobs.iter().for_each(|&job| self.rejected.add(model, job));
                controller.orders.extend(jobs.into_iter().map(Order::Reject));
            } else {
                controller.submit(&jobs, cluster);
            }
        }
        if cluster.now == Time::ZERO {
            let has_nodes = |&job: &JobId| model.workload.terms(model.workload.job(job)).bound_on.is_some();
            self.half_started.extend(self.new.iter().rev().copied().filter(has_nodes));
        }
        self.new.clear();
        true
    }

    /// Gives the next half-started job its nodes. Returns whether there was such a job.
    pub fn hold_next(&mut self, controller: &mut Controller, cycle: &Cycle<'_>) -> bool {
        let Some(job) = self.half_started.pop() else { return false };
        let (model, state) = (cycle.model, &cycle.state);
        if state.waiting.slot(job).is_none() {
            return true;
        }
        let need = &model.needs[state.need_of(job, cycle.now)];
        let nodes = model
            .cluster
            .nodes
            .listed(model.workload.terms(model.workload.job(job)).bound_on.as_deref().unwrap_or(""));
        let gpus_per_pod = need.whole() / need.pods().max(1);
        let placement = Placement::from_iter(
            nodes.sorted().dedup_with_count().map(|(pods, node)| (node, pods as u32 * gpus_per_pod)),
        );
        let restrictions = cycle.cluster().restrictions(job, need);
        let checked = Fit::new(state.occupancy(), need)
            .restricted(restrictions.as_ref())
            .check_some_pods(placement.clone());
        if state.can_hold_pods(job)
            && checked.is_ok_and(|(pods, _)| check_quota(state, job, pods.charge).is_ok())
        {
            controller.orders.push_back(Order::Hold(job, placement));
        } else {
            self.unbound.add(model, job);
        }
        true
    }
}
