//! What a baseline ranks, and the GPUs that it has to give.

use crate::scheduler::{ClusterView, JobAllocation};
use crate::workload::JobId;

/// A job's claim to GPUs.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub job: JobId,
    /// Default: those that the job has, or waits for.
    pub gpus: Option<u32>,
    /// An index into `Hardware::models`. Default: any.
    pub model: Option<usize>,
}

impl Claim {
    pub fn of(job: JobId) -> Self {
        Self { job, gpus: None, model: None }
    }

    pub fn model_name(self, cluster: ClusterView<'_>) -> Option<String> {
        cluster.hardware().models().nth(self.model?).map(str::to_owned)
    }

    pub fn is_on_model(self, cluster: ClusterView<'_>, held: JobAllocation<'_>) -> bool {
        self.model.is_none_or(|index| cluster.hardware().models().nth(index) == held.model())
    }
}

/// The claims of jobs in order of a key, the least first. Ties stay in order of arrival.
pub(super) fn by_key(jobs: Vec<JobId>, key: impl Fn(JobId) -> (f64, f64)) -> Vec<Claim> {
    let mut keyed = Vec::from_iter(jobs.into_iter().map(|job| (key(job), job)));
    keyed.sort_by(|(a, _), (b, _)| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    keyed.into_iter().map(|(_, job)| Claim::of(job)).collect()
}

/// The GPUs on which a job works now, if it does.
pub(super) fn at_work(cluster: ClusterView<'_>, job: JobId) -> Option<JobAllocation<'_>> {
    cluster.job(job).allocation().filter(|held| !held.is_idle())
}

/// The running jobs that may be suspended, in order of arrival. The replicas of services are left alone.
pub(super) fn suspendable(cluster: ClusterView<'_>) -> Vec<JobId> {
    let running = cluster.running().filter(|held| !held.is_idle() && !held.job().is_replica());
    let mut jobs = Vec::from_iter(running.map(|held| held.job().id()));
    jobs.sort_unstable();
    jobs
}

/// The GPUs that a baseline has to give, of one model or of all: the free ones, and those of the jobs that it may suspend.
pub(super) fn capacity(cluster: ClusterView<'_>, model: Option<&str>) -> f64 {
    let held = suspendable(cluster).into_iter().filter_map(|job| at_work(cluster, job));
    let free = model.map_or(cluster.free().all_gpus(), |model| cluster.free().gpus_of(model));
    free + held.filter(|held| model.is_none() || held.model() == model).map(JobAllocation::gpus).sum::<f64>()
}
