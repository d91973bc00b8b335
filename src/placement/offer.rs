//! What a policy sees when it places a job.

use std::time::Duration;

use super::Policy;
use crate::cluster::{Allocation, Cluster, DomainId, Hardware, Level, NodeId, Placement, SharedGpu};
use crate::fit::{Fit, Need, Pick, Room};
use crate::units::Time;

/// A job that fits, and a read-only view of the cluster.
///
/// Most policies pick a [`Room`] and fill it, which always gives a placement of the right shape.
pub struct Offer<'a> {
    pub(crate) fit: Fit<'a>,
    pub(crate) cluster: &'a Cluster,
    pub(crate) now: Time,
    pub(crate) time_limit: Time,
    pub(crate) tenant: &'a str,
    pub(crate) priority: i32,
    pub(crate) waited: Time,
}

impl<'a> Offer<'a> {
    /// All that the policy's placement takes, or else what is wrong with it.
    #[inline(always)]
    pub(crate) fn put_to(
        &self,
        policy: &mut dyn Policy,
        serial: u64,
    ) -> Result<Option<Allocation>, &'static str> {
        policy.place(self).map(|placement| self.fit.check(placement, serial)).transpose()
    }

    /// What the job asks for, with what [`Policy::tighten`] has added.
    pub fn need(&self) -> &'a Need {
        self.fit.need
    }

    /// The nodes and their domains.
    pub fn hardware(&self) -> Hardware<'a> {
        Hardware(self.cluster)
    }

    /// The time since the run began.
    pub fn now(&self) -> Duration {
        self.now.into()
    }

    /// The run time that the scheduler was told.
    pub fn time_limit(&self) -> Duration {
        self.time_limit.into()
    }

    /// The time since the job arrived.
    pub fn waited(&self) -> Duration {
        self.waited.into()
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

    /// Whether this would be a valid answer.
    pub fn accepts(&self, placement: &Placement) -> bool {
        self.fit.check(placement.clone(), 0).is_ok()
    }

    /// A node's wholly free GPUs.
    pub fn free_gpus(&self, node: NodeId) -> u32 {
        self.fit.occupancy.free_on(node)
    }

    /// A domain's wholly free GPUs.
    pub fn free_gpus_in(&self, domain: DomainId) -> u32 {
        self.fit.occupancy.free(domain)
    }

    /// A node's GPUs that jobs have shares of, in the order in which they came into use.
    pub fn shared_gpus(&self, node: NodeId) -> &'a [SharedGpu] {
        self.fit.occupancy.open_on(node)
    }

    /// A node's free CPUs; infinite if it has no limit.
    pub fn free_cpus(&self, node: NodeId) -> f64 {
        self.fit.occupancy.host(node).cpu_count()
    }

    /// A node's free memory in bytes; infinite if it has no limit.
    pub fn free_memory(&self, node: NodeId) -> f64 {
        self.fit.occupancy.host(node).bytes()
    }
}
