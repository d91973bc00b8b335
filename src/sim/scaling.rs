//! Takes replicas away when their service wants fewer.

use std::collections::BTreeMap;

use super::{Audience, Observer, Stop, World};
use crate::placement::EventKind;
use crate::scheduler::{RunId, Ticket};
use crate::units::Time;
use crate::workload::{JobId, Workload};

#[derive(Clone)]
pub(super) struct Scaling {
    /// When, which service, and how many it then wants. The next comes last.
    cuts: std::sync::Arc<[(Time, usize, u32)]>,
    left: usize,
    /// By service: its replicas, running or waiting.
    replicas: Vec<BTreeMap<JobId, Result<RunId, Ticket>>>,
}

impl Scaling {
    pub fn new(Workload { services, .. }: &Workload) -> Self {
        let cuts = services
            .iter()
            .enumerate()
            .flat_map(|(index, it)| it.cuts().map(move |(time, wanted)| (time, index, wanted)));
        let mut cuts = Vec::from_iter(cuts);
        cuts.sort_unstable_by(|a, b| b.cmp(a));
        Self { left: cuts.len(), cuts: cuts.into(), replicas: vec![BTreeMap::new(); services.len()] }
    }

    #[inline]
    pub fn next_time(&self) -> Option<Time> {
        Some(self.cuts[self.left.checked_sub(1)?].0)
    }

    #[inline]
    pub fn note(&mut self, workload: &Workload, job: JobId, whereabouts: Result<RunId, Ticket>) {
        if let Some(service) = workload.service_of(workload.job(job)) {
            self.replicas[service].insert(job, whereabouts);
        }
    }
}

impl World<'_> {
    /// Those that wait go first, then those in a restart, and then the newest.
    #[inline]
    pub(super) fn scale_down(&mut self, audience: &mut Audience<'_, impl Observer>) {
        while self.scaling.next_time().is_some_and(|time| time <= self.now) {
            self.scaling.left -= 1;
            let (_, service, wanted) = self.scaling.cuts[self.scaling.left];
            let mut replicas = Vec::from_iter(std::mem::take(&mut self.scaling.replicas[service]));
            let is_restarting =
                |id: RunId| self.physics.as_ref().is_some_and(|physics| physics.is_restarting(id.index()));
            replicas.sort_by_key(|(_, whereabouts)| whereabouts.map(is_restarting).map_err(drop));
            for (job, whereabouts) in replicas.split_off(replicas.len().min(wanted as usize)) {
                match whereabouts {
                    Ok(id) => {
                        self.ends.cancel(id);
                        self.finish(id, Stop::Finished, audience);
                    }
                    Err(ticket) => {
                        self.release_survivors(job, audience.observer);
                        self.withdraw(job, ticket, audience.observer);
                        self.tell(audience.policy, EventKind::Withdrawn, job, None);
                        self.forget_work(job);
                        self.done += 1;
                    }
                }
            }
            self.scaling.replicas[service] = replicas.into_iter().collect();
        }
    }
}
