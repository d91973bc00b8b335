//! Tracks the replicas of each inference service: how many run, how fast, and why the others do not.

use std::collections::{BTreeMap, BTreeSet};

use super::current_reasons::CurrentReasons;
use super::states::{Kind, State};
use super::time_losses::TimeLosses;
use crate::base::growing::grown;
use crate::cluster::Facility;
use crate::model::Model;
use crate::physics::{Pause, PhysicsEvent, SlowdownCause};
use crate::rules::Place;
use crate::sim::SimEvent;
use crate::workload::JobId;

/// The capacity of one service's replicas at one moment, regardless of demand.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct ReplicaStatus {
    /// The replicas that hold GPUs.
    pub placed: u32,
    /// The placed replicas that are not restarting.
    pub serving: u32,
    /// The mean speed of the serving replicas, as a share of full speed.
    pub speed: f64,
    /// How many replicas' worth of capacity is lost to slowdowns and pauses.
    pub lost: f64,
    /// The largest cause of `lost`.
    pub slowdown: Option<Kind>,
    /// Why the oldest waiting replica waits.
    pub wait: Option<Kind>,
    /// What evicted the newest replica that has not resumed.
    pub eviction: Option<Kind>,
}

/// The replicas of one service.
#[derive(Clone, Default)]
struct ReplicaSet {
    /// The number of replicas in each speed group.
    speed_groups: BTreeMap<usize, u32>,
    /// The replicas that always run at full speed, and so are in no speed group, each with that speed.
    steady: BTreeMap<JobId, f64>,
    waiting: BTreeSet<JobId>,
    /// The evicted replicas that have not resumed, each with the cause.
    evicted: BTreeMap<JobId, Kind>,
    /// Whether anything has changed since the status was last computed.
    has_changed: bool,
}

/// The observer of all services' replicas.
#[derive(Clone)]
pub(super) struct Replicas {
    /// Indexed by service.
    sets: Vec<ReplicaSet>,
    /// Indexed by running job. `None` for a job that is not a replica.
    running: Vec<Option<RunningReplica>>,
}

#[derive(Clone)]
struct RunningReplica {
    service: usize,
    speed_group: Option<usize>,
}

impl Replicas {
    pub fn new(model: &Model) -> Self {
        Self {
            sets: model.workload.services.iter().map(|_| ReplicaSet::default()).collect(),
            running: Vec::new(),
        }
    }

    /// Marks the set of a replica as changed, and returns the set. Returns `None` if the job is not a replica.
    fn touch(&mut self, model: &Model, job: JobId) -> Option<&mut ReplicaSet> {
        let set = &mut self.sets[model.workload.service_of(model.workload.job(job))?];
        set.has_changed = true;
        Some(set)
    }

    fn set_speed_group(&mut self, id: usize, speed_group: Option<usize>) {
        let Some(Some(replica)) = self.running.get_mut(id) else { return };
        let set = &mut self.sets[replica.service];
        if let Some(old) = std::mem::replace(&mut replica.speed_group, speed_group) {
            *set.speed_groups.entry(old).or_default() -= 1;
        }
        if let Some(new) = speed_group {
            *set.speed_groups.entry(new).or_default() += 1;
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
                let service = model.workload.service_of(model.workload.job(running.job));
                *grown(&mut self.running, id.index()) =
                    service.map(|service| RunningReplica { service, speed_group: None });
                if let Some(set) = self.touch(model, running.job) {
                    set.waiting.remove(&running.job);
                    if is_steady {
                        set.steady.insert(running.job, super::work::rate(model, running));
                    }
                }
            }
            SimEvent::Resumed { running, .. } => {
                if let Some(set) = self.touch(model, running.job) {
                    set.evicted.remove(&running.job);
                }
            }
            SimEvent::Stopped { id, running, .. } => {
                self.set_speed_group(id.index(), None);
                if let Some(set) = self.touch(model, running.job) {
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
                    set.has_changed |= set.speed_groups.contains_key(&speed_group);
                }
            }
            _ => {}
        }
    }

    /// Computes the status of a service's replicas, or returns `None` if it cannot have changed since the last call.
    pub fn status_if_changed(
        &mut self,
        model: &Model,
        service: usize,
        time_losses: &TimeLosses,
        reasons: &CurrentReasons,
    ) -> Option<ReplicaStatus> {
        let set = &mut self.sets[service];
        if !std::mem::take(&mut set.has_changed) && set.waiting.is_empty() {
            return None;
        }
        set.speed_groups.retain(|_, count| *count > 0);
        let steady = set.steady.len() as u32;
        let mut status = ReplicaStatus {
            placed: steady,
            serving: steady,
            speed: set.steady.values().fold(0.0, |sum, speed| sum + speed),
            ..ReplicaStatus::default()
        };
        let mut losses = BTreeMap::<_, BTreeMap<Option<Facility>, f64>>::new();
        for (&speed_group, &count) in &set.speed_groups {
            let pace = time_losses.group_pace(speed_group);
            status.placed += count;
            status.serving += if pace.pause == Some(Pause::Restart) { 0 } else { count };
            status.speed += if pace.pause.is_some() { 0.0 } else { f64::from(count) / pace.time_per_work };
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
        Some(ReplicaStatus {
            speed: super::ratio(status.speed, status.serving.into()),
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
