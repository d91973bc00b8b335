//! What the user's own scheduler has been told of the jobs and of what is free, so that it is sent only what has changed.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use serde_json::{Map, Value, json};

use crate::base::error::{Error, Result};
use crate::cluster::Cluster;
use crate::physics::Physics;
use crate::placement::program::messages::{self, JobDescription};
use crate::placement::program::view::ShownFree;
use crate::scheduler::{ClusterView, JobView, SchedulerEvent};
use crate::state::Progress;
use crate::workload::JobId;

#[derive(Clone)]
pub(crate) struct Mirror {
    pub shows_durations: bool,
    pub keeps_events: bool,
    free: ShownFree,
    /// The jobs that have been described, and have not been said to have ended.
    known: FxHashSet<JobId>,
    /// The descriptions and the events that have yet to be sent.
    arrivals: Vec<Value>,
    events: Vec<Value>,
    /// The jobs whose state has changed since it was last sent.
    changed: BTreeSet<JobId>,
}

impl Mirror {
    pub fn new(cluster: &Cluster) -> Self {
        let (known, arrivals, events, changed) = Default::default();
        let free = ShownFree::new(cluster);
        Self { shows_durations: false, keeps_events: false, free, known, arrivals, events, changed }
    }

    pub(super) fn job_count(&self) -> usize {
        self.known.len()
    }

    /// The job with a number that the scheduler has given.
    pub(super) fn job(&self, number: usize) -> Result<JobId> {
        let id = u32::try_from(number).ok().map(|_| JobId::new(number));
        id.filter(|id| self.known.contains(id)).ok_or_else(|| {
            Error::new(format!("the scheduler names job number {number}, which neither runs nor waits"))
        })
    }

    pub(super) fn on_event(&mut self, event: SchedulerEvent<'_>, cluster: ClusterView<'_>) {
        let (kind, job) = match event {
            SchedulerEvent::Queued(job) if self.known.contains(&job) => ("requeued", job),
            SchedulerEvent::Queued(job) => ("arrived", job),
            SchedulerEvent::Withdrawn(job) => ("withdrawn", job),
            SchedulerEvent::Allocated(allocation) => ("started", allocation.job().id()),
            SchedulerEvent::Released(allocation) => ("stopped", allocation.job().id()),
            SchedulerEvent::RequestChanged(job) => return self.note_change(cluster.job(job)),
            _ => return,
        };
        self.note_change(cluster.job(job));
        if self.keeps_events {
            let mut message = json!({ "kind": kind, "time": cluster.now.seconds(), "number": job.index() });
            if let SchedulerEvent::Allocated(allocation) | SchedulerEvent::Released(allocation) = event {
                message["nodes"] = messages::nodes(allocation.placement());
            }
            self.events.push(message);
        }
    }

    pub fn note_change(&mut self, job: JobView<'_>) {
        if self.known.insert(job.id()) {
            self.arrivals.push(self.describe(job));
        }
        self.changed.insert(job.id());
    }

    /// All that has changed since the last call. If `has_time_passed`, that includes the progress of each running job.
    pub fn changes(
        &mut self,
        cluster: ClusterView<'_>,
        physics: Option<&Physics>,
        has_time_passed: bool,
    ) -> Value {
        let mut message = json!({ "now": cluster.now.seconds() });
        if self.changed.is_empty() && !has_time_passed {
            return message;
        }
        let mut changed = std::mem::take(&mut self.changed);
        let states = Vec::from_iter(changed.iter().map(|&job| state(cluster.job(job))));
        changed.retain(|&job| {
            let is_present = cluster.job(job).is_waiting() || cluster.job(job).allocation().is_some();
            is_present || !self.known.remove(&job)
        });
        if has_time_passed {
            changed.extend(cluster.running().map(|running| running.job().id()));
        }
        let progress = physics.into_iter().flat_map(|physics| {
            changed.iter().map(move |&job| {
                let Progress { attained, run_time, work_done, restart_left, speed } =
                    cluster.state.progress(physics, job, cluster.now);
                json!([job.index(), attained, run_time, work_done, restart_left, speed])
            })
        });
        let lists = [
            ("jobs", std::mem::take(&mut self.arrivals)),
            ("states", states),
            ("progress", progress.collect()),
            ("events", std::mem::take(&mut self.events)),
        ];
        for (key, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
            message[key] = list.into();
        }
        message["free"] = json!(self.free.changes(cluster.free()));
        message
    }

    /// What never changes of a job.
    fn describe(&self, job: JobView<'_>) -> Value {
        let model = &*job.cluster.state.model;
        let record = model.workload.job(job.id());
        let need = &model.needs[model.needs.on_arrival(record)];
        let mut description = json!(JobDescription::new(&model.cluster, &model.workload, job.id(), need));
        let (models, sizes) = (job.models(), job.sizes());
        let by_model =
            |value: &dyn Fn(&str) -> Value| Map::from_iter(models.iter().map(|&it| (it.into(), value(it))));
        description["time_limit"] = job.stated_time_limit().map(|_| record.time_limit().seconds()).into();
        description["duration"] = self.shows_durations.then(|| record.duration.seconds()).into();
        description["is_replica"] = job.is_replica().into();
        description["speeds"] = by_model(&|model| job.speed(model, job.gpus()).into()).into();
        if let Some(sizes) = sizes {
            (description["min_gpus"], description["max_gpus"]) =
                ((*sizes.start()).into(), (*sizes.end()).into());
            let scaling =
                by_model(&|model| sizes.clone().map(|gpus| job.speed(model, gpus.into())).collect());
            description["scaling"] = scaling.into();
        }
        description
    }
}

/// Whether a job waits and runs, and with how many GPUs.
fn state(job: JobView<'_>) -> Value {
    let (held, is_waiting) = (job.allocation(), job.is_waiting());
    let at_work = held.filter(|held| !held.is_idle());
    let gpus = at_work.map_or_else(|| if is_waiting { job.need().gpus() } else { 0.0 }, |held| held.gpus());
    let nodes = held.map_or_else(|| json!([]), |held| messages::nodes(held.placement()));
    json!([job.id().index(), is_waiting, at_work.is_some(), gpus, nodes])
}
