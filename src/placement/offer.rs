//! What a policy sees when it places a job.

use std::time::Duration;

use super::{FreeResources, Policy};
use crate::base::units::Time;
use crate::cluster::{Allocation, Cluster, DomainId, Hardware, Level, NodeId, Placement, SharedGpu};
use crate::fit::{Fit, Need, Pick, Room, Stages};
use crate::workload::{JobId, Workload};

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
    /// `None` for the request of `capacity`, which is not a job of the workload.
    pub(crate) job: Option<(JobId, &'a Workload)>,
}

/// What one power or cooling domain has left, with every running job at its highest load.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Headroom {
    /// A small number that identifies the domain among all power and cooling domains. It is not a [`DomainId`].
    pub supply: usize,
    /// How much more the domain's nodes could draw before it is full, at its present derating. Below 0, the domain is
    /// bound to throttle.
    pub watts: f64,
}

impl<'a> Offer<'a> {
    /// Asks the policy for a placement, and checks it. Returns `None` if the policy declines, and the fault if its
    /// placement is not valid. A GPU that the job is the first to share gets the id `shared_gpu_id`.
    #[inline(always)]
    pub(crate) fn ask_policy(
        &self,
        policy: &mut dyn Policy,
        shared_gpu_id: u64,
    ) -> Result<Option<Allocation>, &'static str> {
        if self.fit.has_admission_limits() {
            return self.ask_until_admitted(policy, shared_gpu_id);
        }
        self.ask(policy).map(|placement| self.fit.check(placement, shared_gpu_id)).transpose()
    }

    /// Tasks that prefer one node are offered as a job of one node, whenever some node has room for them all.
    #[inline(always)]
    fn ask(&self, policy: &mut dyn Policy) -> Option<Placement> {
        if let Some(need) = &self.fit.need.on_one_node() {
            let fit = Fit { need, ..self.fit };
            if fit.has_room() {
                return policy.place(&Offer { fit, ..*self });
            }
        }
        policy.place(self)
    }

    /// Asks the policy again until power and cooling admit its placement. The policy's choices can use up the room that
    /// `pack` would have found. The job is known to fit, so it then goes where `pack` would put it.
    #[inline(never)]
    fn ask_until_admitted(
        &self,
        policy: &mut dyn Policy,
        shared_gpu_id: u64,
    ) -> Result<Option<Allocation>, &'static str> {
        let mut fault = None;
        let answer = self.fit.admit(Stages::ALL, |fit| {
            let placement = Offer { fit, ..*self }.ask(policy)?;
            fit.check(placement, shared_gpu_id).map_err(|found| fault = Some(found)).ok()
        });
        match fault {
            Some(fault) => Err(fault),
            None => Ok(answer.unwrap_or_else(|_| self.fit.packed(Stages::ALL, shared_gpu_id))),
        }
    }

    /// The job's [number](crate::Event::job). The request of `capacity` has none.
    pub fn job(&self) -> Option<usize> {
        self.job.map(|(job, _)| job.index())
    }

    /// The job's id in the trace or the scenario. It is empty for the request of `capacity`.
    pub(super) fn id(&self) -> &'a str {
        self.job.map_or("", |(job, workload)| workload.id(workload.job(job)))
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
    /// That level always has a room.
    pub fn level(&self) -> Level {
        self.fit.level()
    }

    /// The room that `pick` prefers among the [`merged_rooms`](Self::merged_rooms) of a level. This costs far less than
    /// going through them.
    pub fn room(&self, level: Level, pick: Pick) -> Option<Room<'a>> {
        self.fit.room(level, pick)
    }

    /// Like [`room`](Self::room), at the lowest level that has one. For a job on one node, that room is the whole
    /// cluster.
    pub fn lowest_room(&self, pick: Pick) -> Option<Room<'a>> {
        self.fit.lowest_room(pick)
    }

    /// Every room of a level, in file order. A domain has one for each site and model in it that holds the job.
    pub fn rooms(&self, level: Level) -> impl Iterator<Item = Room<'a>> + use<'a> {
        self.fit.rooms_by_pool(level)
    }

    /// Like [`rooms`](Self::rooms), but a job of one node gets a single room in each domain, with the nodes of all its
    /// sites and models. That suits a policy which compares nodes and not rooms.
    pub fn merged_rooms(&self, level: Level) -> impl Iterator<Item = Room<'a>> + use<'a> {
        self.fit.rooms(level)
    }

    /// Whether a placement would be a valid answer to this offer.
    pub fn accepts(&self, placement: &Placement) -> bool {
        self.fit.check(placement.clone(), 0).is_ok()
    }

    /// All that is free.
    pub(crate) fn free(&self) -> FreeResources<'a> {
        FreeResources { cluster: self.cluster, occupancy: self.fit.occupancy }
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

    /// The watts that one GPU of the job would add on this node, at its highest load. It is 0 if the scenario has no
    /// power or cooling domain.
    pub fn draw(&self, node: NodeId) -> f64 {
        self.cluster.plant.cell_of(node).range * self.fit.need.load()
    }

    /// Each of a node's power domains, smallest first.
    pub fn power(&self, node: NodeId) -> impl Iterator<Item = Headroom> + use<'a> {
        self.headrooms(node, false)
    }

    /// Each of a node's cooling domains, smallest first.
    pub fn cooling(&self, node: NodeId) -> impl Iterator<Item = Headroom> + use<'a> {
        self.headrooms(node, true)
    }

    /// Whether two nodes draw alike, and are in the same power and cooling domains.
    pub(super) fn are_supplied_alike(&self, a: NodeId, b: NodeId) -> bool {
        std::ptr::eq(self.cluster.plant.cell_of(a), self.cluster.plant.cell_of(b))
    }

    fn headrooms(&self, node: NodeId, is_cooling: bool) -> impl Iterator<Item = Headroom> + use<'a> {
        let (plant, budget) = (&self.cluster.plant, self.fit.occupancy.budget.as_deref());
        let supplies = plant.cell_of(node).supplies.iter().map(|&supply| supply as usize);
        supplies.filter(move |&supply| plant.supplies[supply].cooling.is_some() == is_cooling).filter_map(
            move |supply| {
                let microwatts = budget?.accounts[supply].headroom().peak;
                Some(Headroom { supply, watts: microwatts as f64 / 1e6 })
            },
        )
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
