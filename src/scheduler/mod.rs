//! The `Scheduler` trait, what a scheduler sees and decides, and the schedulers that come with rackwise.

#[cfg(feature = "python")]
mod agent;
mod arrival_queue;
mod builtin;
mod cycle;
mod decision;
mod event;
mod fair_tree;
mod first_that_fits;
mod fit_cache;
mod kubernetes;
mod program;
mod recorded;
mod research;
mod slurm;
mod tally;
mod usage_history;
mod view;
mod wait_groups;
mod wait_reasons;

use std::any::Any;
use std::sync::Arc;

#[cfg(feature = "python")]
pub(crate) use agent::Agent;
pub(crate) use builtin::Builtin;
pub use cycle::Cycle;
pub(crate) use cycle::{check_placement, check_quota, invalid_decision};
pub use decision::{Allotment, Assignment, Decision};
pub use event::SchedulerEvent;
pub(crate) use first_that_fits::FirstThatFits;
pub(crate) use kubernetes::{Allowance, Kubernetes, OtherFlavors, Preview, Restarts};
#[cfg(feature = "python")]
pub(crate) use program::Mirror;
pub(crate) use program::ProgramScheduler;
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
    match (&model.rules.slurm, model.config.kind) {
        (Some(config), _) => Box::new(slurm::Slurm::new(model, config.clone())),
        (None, SchedulerKind::Recorded) => Box::new(recorded::Recorded::new(model)),
        (None, kind) => {
            research::of_kind(kind, model.config.research).unwrap_or_else(|| Box::new(Builtin::new(model)))
        }
    }
}

/// Kueue's quotas are known only to the scheduler, so a study that needs them asks it.
pub(crate) fn as_kubernetes(scheduler: &dyn Scheduler) -> Option<&Kubernetes> {
    (scheduler as &dyn Any).downcast_ref()
}

/// Decides which jobs start, and which are suspended, preempted, moved, resized or rejected.
///
/// A scheduler changes nothing itself. It returns decisions one at a time, and the simulator checks each and carries it
/// out. A decision that is not valid ends the run with an error. It never sees the jobs still to come, and sees true
/// durations only if it [is an oracle](Self::is_oracle).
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

    /// Whether the scheduler may know [true durations](Cycle::duration). The summary lists that among its assumptions.
    fn is_oracle(&self) -> bool {
        false
    }

    /// Hears that its last decision was not valid, and returns the error with which the run ends.
    fn on_refusal(&mut self, error: Error) -> Error {
        error
    }

    /// Called last in a run that is played to its end. An error fails the run.
    fn finish(&mut self, _cluster: ClusterView<'_>) -> Result<(), Error> {
        Ok(())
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
