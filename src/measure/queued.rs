//! Why each of a few chosen waiters waits right now.

use std::collections::BTreeMap;

use super::episodes::{Kind, State};
use crate::cluster::{Facility, PartitionId};
use crate::fit::Reason;
use crate::rules::Place;
use crate::scheduler::{ClassId, Scene, Ticket};
use crate::sim::Happening;
use crate::slab::grown;
use crate::workload::JobId;

#[derive(Default)]
pub(super) struct Queued {
    /// By class, once it has been blamed.
    reasons: Vec<Option<(Reason, Option<Facility>)>>,
    waiters: BTreeMap<JobId, (ClassId, Ticket)>,
    declined: Vec<(ClassId, Ticket)>,
}

impl Queued {
    pub fn join(&mut self, job: JobId, class: ClassId, ticket: Ticket) {
        self.waiters.insert(job, (class, ticket));
    }

    pub fn see(&mut self, happening: &Happening<'_>) {
        match *happening {
            Happening::Blamed { class, reason, place } => {
                *grown(&mut self.reasons, class.index()) = Some((reason, place))
            }
            Happening::Moved { job, class, .. } => {
                self.waiters.get_mut(&job).into_iter().for_each(|it| it.0 = class)
            }
            Happening::Settled { review, .. } => review.declined.clone_into(&mut self.declined),
            Happening::Started { run, .. } | Happening::Grown { run, .. } => {
                _ = self.waiters.remove(&run.job)
            }
            Happening::Withdrawn { job, .. } => _ = self.waiters.remove(&job),
            _ => {}
        }
    }

    pub fn all(&self, scene: &Scene) -> impl Iterator<Item = (JobId, Kind)> {
        self.waiters.keys().filter_map(|&job| Some((job, self.kind(scene, job)?)))
    }

    /// Of the episode that the job is in, if it waits.
    pub fn kind(&self, scene: &Scene, job: JobId) -> Option<Kind> {
        let waiter = self.waiters.get(&job)?;
        let blamed = self.reasons.get(waiter.0.index()).copied().flatten().unwrap_or((Reason::Queue, None));
        let (reason, facility) = if self.declined.contains(waiter) { (Reason::Policy, None) } else { blamed };
        let partition = scene.needs[scene.needs.of(scene.workload.job(job))].partition();
        let place = facility
            .map(Place::Facility)
            .or((partition != PartitionId::NONE).then_some(Place::Partition(partition)));
        Some(Kind { state: State::Constrained, cause: reason.name(), place })
    }
}
