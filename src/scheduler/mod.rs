//! The `Scheduler` trait, what a scheduler sees and decides, and the schedulers that come with rackwise.

mod builtin;
mod cycle;
mod decision;
mod event;
mod fair_tree;
mod fit_cache;
mod kubernetes;
mod recorded;
mod slurm;
mod tally;
mod usage_history;
mod view;
mod wait_groups;
mod wait_reasons;

use std::any::Any;
use std::sync::Arc;

pub(crate) use builtin::Builtin;
pub use cycle::Cycle;
pub(crate) use cycle::{check_placement, check_quota};
pub use decision::{Assignment, Decision};
pub use event::SchedulerEvent;
pub(crate) use kubernetes::{Allowance, Kubernetes, OtherFlavors, Preview, Restarts};
pub(crate) use slurm::{REQUEUE_DELAY, initial_priorities};
pub use view::{ClusterView, JobAllocation, JobView};
pub use wait_reasons::WaitReasons;

use crate::base::error::Error;
use crate::base::warning::Warning;
use crate::fit::Reason;
use crate::model::Model;
use crate::scenario::SchedulerKind;

/// Builds the scheduler of one run.
pub(crate) type Factory = Arc<dyn Fn(&Model) -> Box<dyn Scheduler> + Send + Sync>;

/// Builds the scheduler that the scenario's `scheduler.kind` names.
pub(crate) fn of_scenario(model: &Model) -> Box<dyn Scheduler> {
    if let Some(config) = &model.rules.kubernetes {
        return Box::new(Kubernetes::new(model, config.clone()));
    }
    match &model.rules.slurm {
        Some(config) => Box::new(slurm::Slurm::new(model, config.clone())),
        None if model.config.kind == SchedulerKind::Recorded => Box::new(recorded::Recorded::new(model)),
        None => Box::new(Builtin::new(model)),
    }
}

/// Kueue's quotas are known only to the scheduler, so a study that needs them asks it.
pub(crate) fn as_kubernetes(scheduler: &dyn Scheduler) -> Option<&Kubernetes> {
    (scheduler as &dyn Any).downcast_ref()
}

/// Decides which jobs start, and which are preempted, moved, resized or rejected.
///
/// A scheduler changes nothing itself. It returns decisions one at a time, and the simulator checks each and carries it
/// out. A decision that is not valid ends the run with an error. It sees neither a job's true run time nor the jobs
/// still to come.
///
/// Give one to [`Simulation::with_scheduler`](crate::Simulation::with_scheduler). `examples/shortest_first.rs` is a
/// whole scheduler, with preemption:
///
/// ```
#[doc = include_str!("../../examples/shortest_first.rs")]
/// ```
pub trait Scheduler: Any + Send + Sync {
    /// Returns the next decision of a scheduling cycle. It is asked again after each, until it returns
    /// [`Decision::Done`] or [`Decision::DoneUntil`].
    ///
    /// A cycle follows each moment at which a job ends, at which the scheduler asked to be woken, or at which anything
    /// changes while a job waits. `scheduler.interval` is the least time between two cycles.
    fn decide(&mut self, cycle: &mut Cycle<'_>) -> Result<Decision, Error>;

    /// Hears each change as it happens, for a scheduler that keeps a queue or an index of its own.
    fn on_event(&mut self, _event: SchedulerEvent<'_>, _cluster: ClusterView<'_>) {}

    /// Says why each job that is left waits. It comes last at each moment at which anything has changed.
    ///
    /// By default a job that does not fit gets the [reason for that](ClusterView::refusal), any other gets
    /// [`Reason::Queue`], and the job that arrived first counts as the head of its queue.
    fn explain_waits(&mut self, reasons: &mut WaitReasons<'_>) {
        let cluster = reasons.cluster();
        for job in cluster.waiting() {
            reasons.set(job.id(), cluster.refusal(job.id()).unwrap_or(Reason::Queue));
        }
    }

    /// Says why the figures of this run may mislead. The warnings go into the summary.
    fn warnings(&self) -> Vec<Warning> {
        Vec::new()
    }

    /// A copy of the scheduler as it is now, for a [fork](crate::Run::fork) of the run. With `None`, the fork gets a new
    /// scheduler, which hears of the jobs that run and wait.
    fn fork(&self) -> Option<Box<dyn Scheduler>> {
        None
    }
}
