//! What a scheduler can decide.

use std::time::Duration;

use crate::base::units::Time;
use crate::cluster::{Allocation, Placement};
use crate::fit::NeedId;
use crate::state::Version;
use crate::workload::JobId;

/// One decision of a [`Scheduler`](crate::Scheduler).
#[non_exhaustive]
pub enum Decision {
    /// Starts a waiting job, or gives it the GPUs that it waits for beside those that it holds.
    Start {
        /// The job, and where it goes.
        assignment: Assignment,
        /// The running jobs to evict first. They join the queue again once the job has started.
        preempt: Vec<JobId>,
    },
    /// Binds some of a waiting job's pods, and not all. They hold their GPUs idle, and the job goes on waiting for the
    /// rest. This is for scenarios with `scheduler.kind = "kubernetes"`.
    Hold {
        /// The job.
        job: JobId,
        /// Free GPUs for those pods.
        on: Placement,
    },
    /// Evicts a running job. It falls back to its last checkpoint, and joins the queue again.
    Preempt(JobId),
    /// Stops a running job, which keeps all its work and joins the queue again. That counts as an eviction.
    Suspend {
        /// The job.
        job: JobId,
        /// The pause with which its next start begins, beside its profile's `restart`. The ledger books it as
        /// `overhead.restart`.
        cost: Duration,
    },
    /// Gives a running job other GPUs at once, at any of its sizes. It keeps all its work, and does not queue.
    Reallocate {
        /// The job.
        job: JobId,
        /// All that the job is to have: GPUs that are free, or its own.
        to: Placement,
        /// The pause with which it goes on there, as for [`Suspend`](Self::Suspend).
        cost: Duration,
    },
    /// Moves a running job whose profile has checkpoints. The new GPUs are held while it saves, and it then restarts
    /// on them.
    Move {
        /// The job.
        job: JobId,
        /// Free GPUs that suit its request.
        to: Placement,
    },
    /// Changes a running job that has `grow_by` to its grown size, or back to its first size. It goes on at once.
    Resize {
        /// The job.
        job: JobId,
        /// All that the job is to have. It must include what the job has now, or be a part of that.
        to: Placement,
    },
    /// Turns away a waiting job that has never started.
    Reject(JobId),
    /// Ends a job that runs or waits. A job that runs is evicted first, and so loses its unsaved work.
    Cancel(JobId),
    /// Ends the cycle. A time that an earlier cycle asked to be woken at still stands.
    Done,
    /// Ends the cycle, and asks for another at this time since the run began, which must be later than now. It replaces
    /// any time that was asked for before.
    DoneUntil(Duration),
}

/// The number and the model of the GPUs that a job is to have, for [`Cycle::propose_with`](crate::Cycle::propose_with).
#[derive(Clone, Copy, Debug, Default)]
pub struct Allotment<'a> {
    /// One of the job's [sizes](crate::JobView::sizes). Default: what a running job has, or what a waiting one asks for.
    pub gpus: Option<u32>,
    /// Default: any GPU model that the job accepts.
    pub model: Option<&'a str>,
}

/// A place for one job, which was valid when [`Cycle::propose`](crate::Cycle::propose) or
/// [`Cycle::assign`](crate::Cycle::assign) made it.
#[derive(Clone)]
pub struct Assignment {
    pub(crate) job: JobId,
    pub(crate) allocation: Allocation,
    /// The need that the allocation was checked against.
    pub(crate) need: NeedId,
    /// The id that a GPU gets if this job is the first to share it.
    pub(crate) shared_gpu_id: u64,
    /// The state and the moment for which the check holds. At any other, the simulator checks the place again.
    pub(crate) checked_on: (Version, Time),
}

impl Assignment {
    /// The job that it is for.
    pub fn job(&self) -> JobId {
        self.job
    }

    /// The nodes, each with its number of GPUs.
    pub fn placement(&self) -> &Placement {
        &self.allocation.placement
    }
}
