//! Placement policies, which choose the nodes of a job that the scheduler wants to start. This module has the `Policy`
//! trait and the built-in policies, which see nothing that a user's policy cannot.

mod best_fit;
mod context;
mod coolest;
mod event;
mod fgd;
mod first_fit;
mod free;
mod keep_shapes;
mod kube;
mod kubernetes;
mod kueue;
mod node_resources;
mod offer;
mod pack;
pub(crate) mod program;
mod random;
mod registry;
mod slurm_block;
mod slurm_flat;
mod slurm_nodes;
mod slurm_tree;
mod spread;
pub(crate) mod tas;

use std::time::Duration;

pub(crate) use context::BuiltPolicy;
pub(crate) use context::Factory;
pub use context::PolicyContext;
pub use event::{Event, EventKind};
pub use free::FreeResources;
pub(crate) use kube::nodes_to_score;
pub use offer::{Headroom, Offer};
pub(crate) use program::Program;
pub(crate) use registry::{BUILT_IN, BUILT_IN_OPTIONS, DEFAULT, KUBERNETES_DEFAULT, SLURM_DEFAULT, built_in};
pub(crate) use slurm_flat::ConsecutiveNodes;

use crate::base::error::Error;
use crate::cluster::Placement;
use crate::fit::{Need, Tightening};

/// Chooses the nodes of jobs.
///
/// A policy sees neither a job's true run time nor the jobs still to come, and every answer is checked: one that
/// does not have the job's shape, or uses GPUs that are not free, ends the run with an error.
pub trait Policy {
    /// Places a job that is known to fit, or declines for now with `None`.
    ///
    /// An answer is a proposal. Backfill drops one that would delay the head of the queue, and may then ask again
    /// with the GPUs reserved for that job shown as taken. [`observe`](Self::observe) tells what really starts.
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement>;

    /// Adds the policy's own hard rules to a request, before the run. Rejection, wait reasons, backfill and `capacity`
    /// all see the tightened request, which they could not if the policy only declined.
    fn tighten(&self, _need: &Need) -> Tightening {
        Tightening::default()
    }

    /// Called for each job as it arrives, starts and stops.
    fn observe(&mut self, _event: &Event<'_>) {}

    /// Whether the policy's answer for one job may stand for all jobs that ask for the same, until something starts or
    /// stops.
    ///
    /// Once backfill has refused one such job, it then skips the rest, which is much faster on a long queue. That
    /// changes no result if the answer depends only on the need and on what is free.
    fn treats_equals_alike(&self) -> bool {
        false
    }

    /// Whether CPUs and memory matter to the policy only in that they decide which nodes have room.
    ///
    /// With [`treats_equals_alike`](Self::treats_equals_alike), one answer may then stand for jobs that differ in them.
    fn ignores_cpus_and_memory(&self) -> bool {
        false
    }

    /// Whether a scheduler that has rules of its own for choosing nodes, as `kubernetes` has, should follow those.
    fn defers_to_scheduler(&self) -> bool {
        false
    }

    /// Whether the policy orders the queue with [`rank`](Self::rank), in place of the scenario's `order`.
    fn ranks(&self) -> bool {
        false
    }

    /// Shows the policy what is free, just before each call of [`rank`](Self::rank).
    fn before_rank(&mut self, _free: FreeResources<'_>) {}

    /// Called before each scheduling cycle in which two or more jobs wait. Returns new ranks, each with its job's
    /// [number](Event::job).
    ///
    /// Among jobs of one priority the lowest rank goes first, and then the earliest job. A rank is 0 until it is given,
    /// and stays until it is given again.
    fn rank(&mut self, _now: Duration) -> Result<Vec<(usize, f64)>, Error> {
        Ok(Vec::new())
    }

    /// Called after the policy has declined a job, to tell an error of its own from a decision to wait. An error ends the run.
    fn failure(&mut self) -> Option<Error> {
        None
    }

    /// A copy of the policy as it is now, for a [fork](crate::Run::fork) of the run. With `None`, the fork gets a new
    /// policy, which is told of the jobs that run and wait.
    fn fork(&self) -> Option<Box<dyn Policy>> {
        None
    }

    /// Called last in a run that is played to its end. An error fails the run.
    fn finish(&mut self) -> Result<(), Error> {
        Ok(())
    }
}
