//! Placement policies: the trait, and the built-in ones, which use nothing that an outside policy cannot.

mod best_fit;
mod first_fit;
mod offer;
mod pack;
mod random;
mod registry;
mod spread;

pub use offer::Offer;
pub(crate) use registry::{BUILT_IN, DEFAULT, Factory, built_in};

use crate::cluster::Placement;

/// Chooses the nodes of jobs.
///
/// A policy sees neither a job's true run time nor the jobs still to come, and every answer is checked: one that
/// does not have the job's shape, or uses GPUs that are not free, ends the run with an error.
pub trait Policy {
    /// Places a job that is known to fit, or declines for now with `None`.
    ///
    /// An answer is a proposal. Backfill drops one that would delay the head of the queue, and may then ask again
    /// with that job's promised GPUs shown as taken.
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement>;

    /// Whether its answer depends only on what a job asks for and on what is free, and never on chance, memory or
    /// the job's time limit, tenant, priority or wait. Backfill then asks about one of many equal jobs, and not
    /// about each, which is much faster on a long queue.
    fn treats_equals_alike(&self) -> bool {
        false
    }
}

/// What a policy is told as it is built for a run.
#[derive(Debug)]
pub struct PolicyContext {
    pub(crate) seed: u64,
}

impl PolicyContext {
    /// The scenario's seed. A policy that draws only from this gives the same run every time.
    pub fn seed(&self) -> u64 {
        self.seed
    }
}
