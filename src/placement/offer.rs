//! What a policy sees.

use std::time::Duration;

use super::Policy;
use crate::cluster::{Cluster, Host, Level, NodeId, Placement};
use crate::fit::{Fit, Pick, Room};
use crate::units::Time;

/// A job that fits, and a read-only view of the cluster.
///
/// Most policies pick a [`Room`] and fill it, which always gives a placement of the right shape.
pub struct Offer<'a> {
    pub(crate) fit: Fit<'a>,
    pub(crate) cluster: &'a Cluster,
    pub(crate) time_limit: Time,
    pub(crate) tenant: &'a str,
    pub(crate) priority: i32,
    pub(crate) waited: Time,
}

impl<'a> Offer<'a> {
    /// The policy's placement with what it takes of each node's CPUs and memory, or else what is wrong with it.
    pub(crate) fn put_to(&self, policy: &mut dyn Policy) -> Result<Option<(Placement, Host)>, &'static str> {
        let Some(mut placement) = policy.place(self) else { return Ok(None) };
        let host = self.fit.check(&mut placement)?;
        Ok(Some((placement, host)))
    }

    /// The GPUs that the job asks for, in total.
    pub fn gpus(&self) -> f64 {
        self.fit.need.gpus().into()
    }

    /// The run time that the scheduler was told.
    pub fn time_limit(&self) -> Duration {
        Duration::from_millis(self.time_limit.millis())
    }

    /// How long the job has waited.
    pub fn waited(&self) -> Duration {
        Duration::from_millis(self.waited.millis())
    }

    /// The job's tenant, if it has one.
    pub fn tenant(&self) -> Option<&'a str> {
        (!self.tenant.is_empty()).then_some(self.tenant)
    }

    /// The job's priority; higher goes first.
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// The level to look at: the job's `within`, or its `prefer` widened until there is room, or the whole cluster.
    /// It always has a room.
    pub fn level(&self) -> Level {
        self.fit.level()
    }

    /// The declared levels from the lowest up, and last the whole cluster.
    pub fn levels(&self) -> impl DoubleEndedIterator<Item = Level> + use<> {
        (0..=self.cluster.topology.top().index()).map(Level::new)
    }

    /// The room of a level that `pick` prefers. It costs far less than going through [`rooms`](Self::rooms).
    pub fn room(&self, level: Level, pick: Pick) -> Option<Room<'a>> {
        self.fit.room(level, pick)
    }

    /// The same at the lowest level that has a room. For a job on one node, that room is the whole cluster.
    pub fn lowest_room(&self, pick: Pick) -> Option<Room<'a>> {
        self.fit.lowest_room(pick)
    }

    /// Every room of a level, in file order. A domain has one for each site and model in it that holds the job.
    pub fn rooms(&self, level: Level) -> impl Iterator<Item = Room<'a>> + use<'a> {
        self.fit.rooms(level)
    }

    /// A node's wholly free GPUs.
    pub fn free_gpus(&self, node: NodeId) -> u32 {
        self.fit.occupancy.free_on(node)
    }

    /// All of a node's GPUs.
    pub fn installed_gpus(&self, node: NodeId) -> u32 {
        self.cluster.topology.gpus(node)
    }

    /// A node's name in the scenario.
    pub fn name(&self, node: NodeId) -> &'a str {
        self.cluster.nodes.name(node)
    }
}
