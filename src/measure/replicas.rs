//! Tracks the replicas of each inference service: how many run, how fast, and why the others do not.

use std::collections::{BTreeMap, BTreeSet};

use super::cost::NodeCosts;
use super::current_reasons::CurrentReasons;
use super::states::{Kind, State};
use super::time_losses::TimeLosses;
use crate::base::growing::grown;
use crate::base::units::Time;
use crate::cluster::Facility;
use crate::model::Model;
use crate::physics::{Pause, PhysicsEvent, SlowdownCause};
use crate::rules::Place;
use crate::serving::{Capacity, POOLS, ReplicaGroup};
use crate::sim::{SimEvent, Stop};
use crate::state::RunningJob;
use crate::workload::{JobId, PoolId};

/// The capacity of one pool's replicas at one moment, regardless of demand.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct ReplicaStatus {
    /// The replicas that hold GPUs.
    pub placed: u32,
    /// The placed replicas that are not restarting.
    pub serving: Capacity,
    /// How many replicas' worth of capacity is lost to slowdowns and pauses.
    pub lost: f64,
    /// The largest cause of `lost`.
    pub slowdown: Option<Kind>,
    /// Why the oldest waiting replica waits.
    pub wait: Option<Kind>,
    /// What evicted the newest replica that has not resumed.
    pub eviction: Option<Kind>,
    /// What the placed replicas draw, with their share of their nodes' base power.
    pub watts: f64,
    /// What their GPUs cost for an hour, without energy.
    pub hourly_cost: f64,
}

/// What some replicas of a language model draw and cost.
#[derive(Clone, Copy, Default)]
struct Expense {
    idle_watts: f64,
    /// The watts above idle, if nothing throttles them.
    load_watts: f64,
    hourly_cost: f64,
}

/// The replicas of one pool.
#[derive(Clone, Default)]
struct ReplicaSet {
    /// The number of replicas in each speed group, on each GPU model.
    speed_groups: BTreeMap<(usize, u32), u32>,
    /// The replicas that always run at full speed, and so are in no speed group.
    steady: BTreeMap<JobId, ReplicaGroup>,
    waiting: BTreeSet<JobId>,
    /// The evicted replicas that have not resumed, each with the cause.
    evicted: BTreeMap<JobId, Kind>,
    evictions: u32,
    expense: Expense,
    /// Whether anything has changed since the status was last computed.
    has_changed: bool,
}

/// The observer of all services' replicas.
#[derive(Clone)]
pub(super) struct Replicas {
    /// Indexed by `PoolId::index`.
    sets: Vec<ReplicaSet>,
    /// Indexed by running job. `None` for a job that is not a replica.
    running: Vec<Option<RunningReplica>>,
}

#[derive(Clone)]
struct RunningReplica {
    /// An index into `Replicas::sets`.
    set: usize,
    gpu_model: u32,
    speed_group: Option<usize>,
    has_resumed: bool,
    expense: Expense,
}

/// The index of the GPU model that sets a replica's speed.
fn gpu_model(model: &Model, running: &RunningJob) -> u32 {
    model.normal_speed(model.workload.job(running.job), &running.allocation.placement).gpu_model.unwrap_or(0)
        as u32
}

impl Expense {
    /// Nothing for a replica without a language model, since that has no tokens to divide it by.
    fn new(model: &Model, pool: PoolId, running: &RunningJob) -> Self {
        let (cluster, service) = (&model.cluster, &model.workload.services[pool.service as usize]);
        let load = cluster.profiles[model.profile(model.workload.job(running.job))].mean_load();
        let mut expense = Self::default();
        for (node, gpus) in running.allocation.placement.nodes().filter(|_| service.server.model().is_some())
        {
            let (group, end) =
                (&cluster.nodes.groups[cluster.topology.group(node)], service.step_at(Time::NEVER).end);
            let of_gpu = Self {
                idle_watts: super::ratio(group.idle(&cluster.nodes), group.gpus.into()),
                load_watts: load * group.range(&cluster.nodes).unwrap_or(0.0),
                hourly_cost: NodeCosts::of_gpu_hour(group, end),
            };
            expense.add(of_gpu, gpus.into());
        }
        expense
    }

    fn add(&mut self, other: Self, times: f64) {
        self.idle_watts += times * other.idle_watts;
        self.load_watts += times * other.load_watts;
        self.hourly_cost += times * other.hourly_cost;
    }
}

impl Replicas {
    pub fn new(model: &Model) -> Self {
        Self { sets: vec![ReplicaSet::default(); model.workload.services.len() * POOLS], running: Vec::new() }
    }

    /// Marks the set of a replica as changed, and returns the set. Returns `None` if the job is not a replica.
    fn touch(&mut self, model: &Model, job: JobId) -> Option<&mut ReplicaSet> {
        let set = &mut self.sets[model.workload.pool_of(model.workload.job(job))?.index()];
        set.has_changed = true;
        Some(set)
    }

    fn set_speed_group(&mut self, id: usize, speed_group: Option<usize>) {
        let Some(Some(replica)) = self.running.get_mut(id) else { return };
        let set = &mut self.sets[replica.set];
        if let Some(old) = std::mem::replace(&mut replica.speed_group, speed_group) {
            *set.speed_groups.entry((old, replica.gpu_model)).or_default() -= 1;
        }
        if let Some(new) = speed_group {
            *set.speed_groups.entry((new, replica.gpu_model)).or_default() += 1;
        }
        set.has_changed = true;
    }

    pub fn on_event(&mut self, model: &Model, event: &SimEvent<'_>, reasons: &mut CurrentReasons) {
        match *event {
            SimEvent::Queued { job, slot } | SimEvent::Requeued { job, slot, .. } => {
                let Some(set) = self.touch(model, job) else { return };
                set.waiting.insert(job);
                reasons.follow(job, slot);
                if let SimEvent::Requeued { cause, place, .. } = *event {
                    set.evicted.insert(job, Kind { state: State::Unavailable, cause: cause.name(), place });
                }
            }
            SimEvent::Started { id, running, is_steady, .. } => {
                let replica =
                    model.workload.pool_of(model.workload.job(running.job)).map(|pool| RunningReplica {
                        set: pool.index(),
                        gpu_model: gpu_model(model, running),
                        speed_group: None,
                        has_resumed: false,
                        expense: Expense::new(model, pool, running),
                    });
                let expense = replica.as_ref().map(|replica| replica.expense).unwrap_or_default();
                *grown(&mut self.running, id.index()) = replica;
                if let Some(set) = self.touch(model, running.job) {
                    set.expense.add(expense, 1.0);
                    set.waiting.remove(&running.job);
                    if is_steady {
                        let (gpu_model, speed) =
                            (gpu_model(model, running), super::work::rate(model, running));
                        set.steady.insert(running.job, ReplicaGroup { replicas: 1, gpu_model, speed });
                    }
                }
            }
            SimEvent::Resumed { id, running } => {
                if let Some(Some(replica)) = self.running.get_mut(id.index()) {
                    replica.has_resumed = true;
                }
                if let Some(set) = self.touch(model, running.job) {
                    set.evicted.remove(&running.job);
                }
            }
            SimEvent::Stopped { id, running, stop } => {
                self.set_speed_group(id.index(), None);
                if let Some(replica) = self.running[id.index()].take()
                    && let Some(set) = self.touch(model, running.job)
                {
                    set.expense.add(replica.expense, -1.0);
                    set.evictions += u32::from(replica.has_resumed && stop != Stop::Finished);
                    set.evicted.remove(&running.job);
                    set.steady.remove(&running.job);
                }
            }
            SimEvent::Withdrawn { job, .. } => {
                if let Some(set) = self.touch(model, job) {
                    set.waiting.remove(&job);
                    set.evicted.remove(&job);
                }
            }
            SimEvent::Physics(PhysicsEvent::Joined { id, speed_group }) => {
                self.set_speed_group(id, Some(speed_group))
            }
            SimEvent::Physics(PhysicsEvent::Paced { speed_group, .. }) => {
                for set in &mut self.sets {
                    set.has_changed |=
                        set.speed_groups.range((speed_group, 0)..(speed_group + 1, 0)).next().is_some();
                }
            }
            _ => {}
        }
    }

    /// Computes the status of a pool's replicas, or returns `None` if it cannot have changed since the last call.
    pub fn status_if_changed(
        &mut self,
        model: &Model,
        pool: PoolId,
        time_losses: &TimeLosses,
        reasons: &CurrentReasons,
    ) -> Option<ReplicaStatus> {
        let set = &mut self.sets[pool.index()];
        if !std::mem::take(&mut set.has_changed) && set.waiting.is_empty() {
            return None;
        }
        set.speed_groups.retain(|_, count| *count > 0);
        let mut status = ReplicaStatus { placed: set.steady.len() as u32, ..ReplicaStatus::default() };
        let paced = set.speed_groups.iter().filter_map(|(&(speed_group, gpu_model), &replicas)| {
            let pace = time_losses.group_pace(speed_group);
            let speed = if pace.pause.is_some() { 0.0 } else { 1.0 / pace.time_per_work };
            (pace.pause != Some(Pause::Restart)).then_some(ReplicaGroup { replicas, gpu_model, speed })
        });
        status.serving = Capacity::new(set.steady.values().copied().chain(paced));
        status.serving.evictions = set.evictions;
        let mut power_cuts = 0.0;
        let mut losses = BTreeMap::<_, BTreeMap<Option<Facility>, f64>>::new();
        for (&(speed_group, _), &count) in &set.speed_groups {
            let pace = time_losses.group_pace(speed_group);
            status.placed += count;
            power_cuts += f64::from(count) * pace.power_cut;
            let slowdowns = SlowdownCause::ALL
                .map(|cause| (cause.name(), pace.places[cause as usize], pace.losses[cause as usize]));
            let pause = pace.pause.map(|pause| (["checkpoint", "restart"][pause as usize], None, 1.0));
            for (cause, place, share) in
                slowdowns.into_iter().chain(pause).filter(|&(_, _, share)| share > 0.0)
            {
                *losses.entry(cause).or_default().entry(place).or_default() += f64::from(count) * share;
                status.lost += f64::from(count) * share;
            }
        }
        let Expense { idle_watts, load_watts, hourly_cost } = set.expense;
        Some(ReplicaStatus {
            watts: idle_watts + load_watts * (1.0 - super::ratio(power_cuts, status.placed.into())),
            hourly_cost,
            slowdown: largest_loss(&losses),
            wait: set.waiting.first().and_then(|&job| reasons.kind(model, job)),
            eviction: set.evicted.values().next_back().copied(),
            ..status
        })
    }
}

/// Picks the cause that loses the most capacity, and the place where that cause loses the most.
fn largest_loss(losses: &BTreeMap<&'static str, BTreeMap<Option<Facility>, f64>>) -> Option<Kind> {
    let totals = losses.iter().map(|(&cause, places)| (places.values().sum::<f64>(), cause, places));
    let (_, cause, places) = totals.max_by(|(a, ..), (b, ..)| a.total_cmp(b))?;
    let place = places.iter().rev().max_by(|(_, a), (_, b)| a.total_cmp(b)).and_then(|(&place, _)| place);
    Some(Kind { state: State::Degraded, cause, place: place.map(Place::Facility) })
}
