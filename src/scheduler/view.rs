//! What a scheduler can read: the jobs that run and wait, and what is free.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::base::units::Time;
use crate::cluster::{Hardware, Placement, Restrictions};
use crate::fit::{Fit, Need, Reason};
use crate::placement::FreeResources;
use crate::scenario::Request;
use crate::state::{ClusterState, RunningId, RunningJob};
use crate::workload::{Job, JobId};

/// A read-only view of the cluster at the present moment.
#[derive(Clone, Copy)]
pub struct ClusterView<'a> {
    pub(crate) state: &'a ClusterState,
    pub(crate) now: Time,
}

/// What a scheduler may know of a job that has arrived.
#[derive(Clone, Copy)]
pub struct JobView<'a> {
    pub(crate) cluster: ClusterView<'a>,
    id: JobId,
}

/// The GPUs that one job holds.
#[derive(Clone, Copy)]
pub struct JobAllocation<'a> {
    pub(crate) cluster: ClusterView<'a>,
    pub(crate) id: RunningId,
    pub(crate) running: &'a RunningJob,
}

impl<'a> ClusterView<'a> {
    /// The time since the run began.
    pub fn now(self) -> Duration {
        self.now.into()
    }

    /// The nodes and their domains.
    pub fn hardware(self) -> Hardware<'a> {
        Hardware(&self.state.model.cluster)
    }

    /// The GPUs, CPUs and memory that are free.
    pub fn free(self) -> FreeResources<'a> {
        FreeResources { cluster: &self.state.model.cluster, occupancy: self.state.occupancy() }
    }

    /// The job with this id.
    pub fn job(self, id: JobId) -> JobView<'a> {
        JobView { cluster: self, id }
    }

    /// The waiting jobs, in order of arrival. A running job that has asked to grow is among them.
    pub fn waiting(self) -> Vec<JobView<'a>> {
        self.state.waiting.in_order_of_arrival().into_iter().map(|id| self.job(id)).collect()
    }

    /// Whether any job waits.
    pub fn has_waiting(self) -> bool {
        !self.state.waiting.is_empty()
    }

    /// The running jobs, and those that hold their surviving nodes while they wait for spares. Their order is the same
    /// in every run of a scenario, but has no meaning.
    pub fn running(self) -> impl Iterator<Item = JobAllocation<'a>> {
        let own = self.state.allocations().filter(move |&(id, it)| self.state.running_id(it.job) == Some(id));
        own.map(move |(id, running)| JobAllocation { cluster: self, id, running })
    }

    /// Why a waiting job could not start now, or `None` if it fits.
    pub fn refusal(self, job: JobId) -> Option<Reason> {
        let need = self.job(job).need();
        self.state.refusal(need, self.job(job).record().tenant, self.restrictions(job, need).as_ref())
    }

    /// What a job with this need has to keep off, if it starts now.
    pub(crate) fn restrictions(self, job: JobId, need: &Need) -> Option<Restrictions> {
        let limit = self.state.time_limit_of(job, self.now);
        self.state.restrictions(
            need,
            self.state.model.reservation_holder(self.job(job).record()),
            self.now,
            limit,
        )
    }
}

impl<'a> JobView<'a> {
    /// The id by which decisions name the job.
    pub fn id(self) -> JobId {
        self.id
    }

    /// The job's id in the trace or the scenario.
    pub fn name(self) -> &'a str {
        self.cluster.state.model.workload.id(self.record())
    }

    /// When the job arrived.
    pub fn submit(self) -> Duration {
        self.record().submit.into()
    }

    /// The run time that the scheduler was told.
    pub fn time_limit(self) -> Duration {
        self.record().time_limit().into()
    }

    /// The job's time limit, if it has one. Without one, [`time_limit`](Self::time_limit) gives the true duration away.
    pub fn stated_time_limit(self) -> Option<Duration> {
        self.record().has_stated_limit().then(|| self.time_limit())
    }

    /// The GPUs that the job asks for, as a whole.
    pub fn gpus(self) -> f64 {
        self.request().gpus().number()
    }

    /// The numbers of GPUs that an elastic job may have, up to all that the cluster has.
    pub fn sizes(self) -> Option<RangeInclusive<u32>> {
        let all = self.cluster.state.model.empty.total_free_gpus().floor();
        self.request().elastic_sizes().map(|sizes| *sizes.start()..=all.min(*sizes.end()))
    }

    /// The GPU models on which the job would fit the empty cluster.
    pub fn models(self) -> Vec<&'a str> {
        let ClusterView { state, now } = self.cluster;
        let (cluster, need) = (&state.model.cluster, &state.model.needs[state.whole_need(self.id, now)]);
        let has_room = |name: &&str| {
            let mut restrictions = Restrictions::default();
            restrictions
                .keep_to(cluster.nodes_with_model(name).expect("a node has it"), need.matching_nodes());
            Fit::new(&state.model.empty, need).restricted(Some(&restrictions)).has_room()
        };
        let all = cluster.nodes.gpu_models.iter().map(|model| model.name.as_str());
        all.filter(|name| cluster.nodes.gpu_models.len() == 1 || has_room(name)).collect()
    }

    /// The seconds of its duration that the job would do in a second on so many GPUs of one model, if they were on as few
    /// nodes as hold them and nothing slowed it. It is 0 for a model that no node has.
    pub fn speed(self, model: &str, gpus: f64) -> f64 {
        let all = &self.cluster.state.model;
        all.cluster.gpu_model_index(model).map_or(0.0, |index| match &all.speeds(self.record())[index] {
            speed if gpus == self.gpus() || self.gpus() < 1.0 => speed.factor,
            speed => speed.with_gpus(gpus, self.gpus(), true),
        })
    }

    /// The job's [speed](Self::speed) at its own size, on the fastest GPU model of the nodes that it may use.
    pub fn best_speed(self) -> f64 {
        self.cluster.state.model.best_speed(self.record())
    }

    /// The name of the job's profile, if it has one.
    pub fn profile(self) -> Option<&'a str> {
        self.request().profile.as_deref()
    }

    /// Who submitted the job, if that is known.
    pub fn user(self) -> Option<&'a str> {
        self.cluster.state.model.workload.terms(self.record()).user.as_deref()
    }

    /// The trace's own columns, each with the job's cell, if the scenario has `workload.keep_columns`.
    pub fn columns(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.cluster.state.model.workload.own_columns.of(self.record().position)
    }

    /// Whether the job is a replica of a service, which ends only when the service no longer wants it.
    pub fn is_replica(self) -> bool {
        self.cluster.state.model.workload.is_replica(self.id)
    }

    /// Whether the job is in the queue: to start, or for more GPUs than it holds.
    pub fn is_waiting(self) -> bool {
        self.cluster.state.waiting.slot(self.id).is_some()
    }

    /// The GPUs that the job holds, if any.
    pub fn allocation(self) -> Option<JobAllocation<'a>> {
        let (cluster, id) = (self.cluster, self.cluster.state.running_id(self.id)?);
        Some(JobAllocation { cluster, id, running: cluster.state.running_job(id) })
    }

    /// The job's priority; higher goes first.
    pub fn priority(self) -> i32 {
        self.record().priority
    }

    /// The job's tenant, if it has one.
    pub fn tenant(self) -> Option<&'a str> {
        let name = self.cluster.state.model.workload.tenant(self.record().tenant);
        (!name.is_empty()).then_some(name)
    }

    /// What the job asks for now. For a job that waits to grow, or for spares, that is only the missing part.
    pub fn need(self) -> &'a Need {
        let ClusterView { state, now } = self.cluster;
        &state.model.needs[state.need_of(self.id, now)]
    }

    fn request(self) -> &'a Request {
        self.cluster.state.model.workload.base_request(self.record())
    }

    fn record(self) -> &'a Job {
        self.cluster.state.model.workload.job(self.id)
    }
}

impl<'a> JobAllocation<'a> {
    /// The job that holds these GPUs.
    pub fn job(self) -> JobView<'a> {
        self.cluster.job(self.running.job)
    }

    /// The nodes, each with its number of GPUs.
    pub fn placement(self) -> &'a Placement {
        &self.running.allocation.placement
    }

    /// How many GPUs the allocation counts as.
    pub fn gpus(self) -> f64 {
        self.running.allocation.charge.number()
    }

    /// The GPU model of the first node, if it has one.
    pub fn model(self) -> Option<&'a str> {
        self.cluster.hardware().model(self.placement().nodes().next()?.0)
    }

    /// When the job last started.
    pub fn start(self) -> Duration {
        self.running.start.into()
    }

    /// When the job's time limit is up. A job that overruns its limit is still running after that.
    pub fn expected_end(self) -> Duration {
        self.running.expected_end.into()
    }

    /// Whether the job is saving its work to move to other GPUs. It can then be neither moved nor resized.
    pub fn is_moving(self) -> bool {
        let mut allocations = self.cluster.state.allocations();
        allocations.any(|(id, other)| other.job == self.running.job && other.is_held && id != self.id)
    }

    /// Whether the job does no work, but holds these GPUs while it waits for spares.
    pub fn is_idle(self) -> bool {
        self.running.is_held
    }
}
