//! What evicted jobs keep, and the saves that they make ahead of maintenance.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::World;
use crate::cluster::{Allocation, NodeSet};
use crate::engine::Agenda;
use crate::scheduler::{Run, RunId};
use crate::units::Time;
use crate::workload::JobId;

#[derive(Clone)]
pub(super) struct Saves {
    /// For each job that is to start again: the work that it has saved, and the site that it was in.
    kept: FxHashMap<JobId, (Time, u32)>,
    /// A run, with its job and its start in case its id has been used again; and when the window opens.
    agenda: Agenda<(RunId, JobId, Time, Time)>,
    /// Stores whose maintenance has been announced, with its window.
    cuts: Vec<(usize, [Time; 2])>,
}

impl Saves {
    pub fn new() -> Self {
        Self { kept: FxHashMap::default(), agenda: Agenda::new(), cuts: Vec::new() }
    }

    #[inline]
    pub fn next_time(&self) -> Time {
        self.agenda.peek().map_or(Time::NEVER, |(time, _)| time)
    }
}

impl World<'_> {
    pub(super) fn site_of(&self, allocation: &Allocation) -> u32 {
        allocation.placement.nodes().next().map_or(0, |(node, _)| self.scene.cluster.site(node))
    }

    /// A first start that is taken back within its own instant was none.
    pub(super) fn keep_work(&mut self, id: RunId) {
        let (run, Some(physics)) = (self.floor.run(id), &self.physics) else { return };
        if run.start < self.now {
            self.saves.kept.insert(run.job, (physics.saved(id.index()), self.site_of(&run.allocation)));
        }
    }

    /// The work that a run begins from, and its pause before it does.
    pub(super) fn restart_of(&self, run: &Run) -> (Time, Time) {
        self.saves.kept.get(&run.job).map_or((Time::ZERO, Time::ZERO), |&(work, site)| {
            (work, self.pause_to(run.job, &run.allocation, site))
        })
    }

    /// The pause of a job that starts there, and was last in this site.
    pub(super) fn pause_to(&self, job: JobId, allocation: &Allocation, from: u32) -> Time {
        let (cluster, site) = (&self.scene.cluster, self.site_of(allocation));
        let restart = cluster.profiles[self.scene.profile(self.scene.workload.job(job))].restart;
        restart + if site == from { Time::ZERO } else { cluster.transfer(site) }
    }

    pub(super) fn forget_work(&mut self, job: JobId) {
        if !self.saves.kept.is_empty() {
            self.saves.kept.remove(&job);
        }
    }

    pub(super) fn announce(&mut self, nodes: &Arc<NodeSet>, window: [Time; 2], cordons: bool) {
        self.floor.reservations.add_window(
            nodes.clone(),
            [if cordons { self.now } else { window[0] }, window[1]],
            self.now,
        );
        (self.infrastructure.has_changed, self.infrastructure.has_new_holds) = (true, true);
        self.floor.touching(nodes, 0).into_iter().for_each(|id| self.plan_save(id, window[0]));
    }

    /// Nothing drains for a store.
    pub(super) fn announce_cut(&mut self, store: usize, window: [Time; 2]) {
        self.saves.cuts.retain(|cut| cut.1[1] > self.now);
        self.saves.cuts.push((store, window));
        self.floor
            .in_order_of_eviction(|run| self.is_starved_at(run, window[0]))
            .into_iter()
            .for_each(|id| self.plan_save(id, window[0]));
    }

    fn is_starved_at(&self, run: &Run, time: Time) -> bool {
        let cuts = self.saves.cuts.iter().filter(|(_, [start, end])| (*start..*end).contains(&time));
        self.floor.is_starved(run, &cuts.map(|cut| cut.0).collect::<Vec<_>>())
    }

    /// A job that starts on draining nodes may yet overrun its limit.
    pub(super) fn plan_saves(&mut self, id: RunId) {
        let placement = &self.floor.run(id).allocation.placement;
        let windows = self
            .floor
            .reservations
            .all
            .iter()
            .filter(|it| it.is_window() && it.start > self.now && placement.meets(&it.nodes));
        let cuts = self
            .saves
            .cuts
            .iter()
            .map(|cut| cut.1[0])
            .filter(|&opens| opens > self.now && self.is_starved_at(self.floor.run(id), opens));
        let opens: Vec<_> = windows.map(|window| window.start).chain(cuts).collect();
        opens.into_iter().for_each(|opens| self.plan_save(id, opens));
    }

    fn plan_save(&mut self, id: RunId, opens: Time) {
        let (run, takes) =
            (self.floor.run(id), self.physics.as_ref().and_then(|physics| physics.save_takes(id.index())));
        if let Some(takes) = takes.filter(|&takes| self.now + takes <= opens) {
            self.saves.agenda.schedule(opens - takes, (id, run.job, run.start, opens));
        }
    }

    /// A job that would finish in time does not save.
    pub(super) fn begin_saves(&mut self) {
        while let Some((id, job, start, opens)) =
            (self.saves.next_time() <= self.now).then(|| self.saves.agenda.pop()).flatten()
        {
            let is_same = self.floor.is_running(id)
                && (self.floor.run(id).job, self.floor.run(id).start) == (job, start);
            if let Some(physics) = self.physics.as_mut().filter(|_| is_same)
                && physics.expected_end(id.index(), self.now) > opens
            {
                physics.save(id.index(), self.now);
            }
        }
    }
}
