//! The work that evicted jobs keep, and the checkpoints that jobs save ahead of maintenance.

use std::ops::Range;

use super::Jobs;
use super::transfers::{Transfer, Transfers};
use crate::base::units::Time;
use crate::cluster::{Allocation, NodeSet};
use crate::model::Model;
use crate::sim::agenda::{Step, Task};
use crate::state::{ClusterState, EarlierRuns, RunningId, RunningJob};
use crate::workload::JobId;

#[derive(Clone, Default)]
pub(super) struct Checkpoints {
    /// The stores whose maintenance has been announced, each with its window.
    store_windows: Vec<(usize, Range<Time>)>,
    transfers: Transfers,
}

impl Checkpoints {
    /// The work that a job goes on from with this allocation, and its pause before it does.
    #[inline]
    pub fn resumption(
        &self,
        state: &ClusterState,
        job: JobId,
        allocation: &Allocation,
        now: Time,
    ) -> (Time, Time) {
        match state.earlier_runs.get(&job) {
            Some(&EarlierRuns { work, site, cost, .. }) => {
                let transfer = transfer(&state.model, job, (work, site), allocation);
                (work, cost + self.restart_time(&state.model, transfer, now))
            }
            None if state.model.workload.services.is_empty() => (Time::ZERO, Time::ZERO),
            None => {
                let (workload, job) = (&state.model.workload, state.model.workload.job(job));
                (Time::ZERO, workload.startup_of(job).filter(|_| job.submit > Time::ZERO).unwrap_or_default())
            }
        }
    }

    /// How long a job takes to start again, with what it has to bring from the site that it last ran in.
    fn restart_time(&self, model: &Model, transfer: Transfer, now: Time) -> Time {
        let (cluster, Transfer { job, from, to, .. }) = (&model.cluster, transfer);
        let moving = if to == from { Time::ZERO } else { cluster.site_access[to as usize].transfer };
        let job = model.workload.job(job);
        model.workload.startup_of(job).unwrap_or(cluster.profiles[model.profile(job)].restart)
            + moving
            + self.transfers.time_for(cluster, transfer, now)
    }

    /// Sends the checkpoint of a job that has just started after it.
    #[inline]
    pub fn note_start(&mut self, state: &ClusterState, job: JobId, allocation: &Allocation, now: Time) {
        if let Some(&EarlierRuns { work, site, .. }) = state.earlier_runs.get(&job) {
            self.transfers.begin(
                &state.model.cluster,
                transfer(&state.model, job, (work, site), allocation),
                now,
            );
        }
    }

    /// Leaves a checkpoint where it was, if its job stops before it has arrived.
    #[inline]
    pub fn note_stop(&mut self, state: &mut ClusterState, job: JobId, now: Time) {
        if let Some(site) = self.transfers.call_off(job, now) {
            state.earlier_runs.entry(job).and_modify(|earlier| earlier.site = site);
        }
    }
}

/// What has to cross between sites, for a job that has saved so much work in a site to go on with this allocation.
fn transfer(model: &Model, job: JobId, (work, site): (Time, u32), allocation: &Allocation) -> Transfer {
    let size = model.cluster.profiles[model.profile(model.workload.job(job))].checkpoint_size();
    let bytes = size.filter(|_| work > Time::ZERO).unwrap_or(0.0);
    Transfer { job, from: site, to: model.cluster.site_of(&allocation.placement), bytes }
}

impl Jobs {
    /// Notes that a job which is about to stop has only the work of its last checkpoint.
    pub(super) fn keep_saved_work(&mut self, id: RunningId, now: Time) {
        self.state.note_stop(id, self.physics.saved(id.index()), None, now);
    }

    /// Notes that a job which is about to stop keeps all its work, and is to pause for `cost` as it starts again. Returns
    /// whether that is more than it had saved.
    pub(super) fn keep_all_work(&mut self, id: RunningId, cost: Time, now: Time) -> bool {
        let saved = self.physics.saved(id.index());
        let done = Time::from_millis((self.state.work_done(&self.physics, id, now) + 1e-6) as u64);
        self.state.note_stop(id, done.max(saved), Some(cost), now);
        done > saved
    }

    /// Makes the starts of the present instant count, so that a job which is then evicted in it has to restart.
    pub fn confirm_starts(&mut self, now: Time) {
        let started = self.state.running_jobs().filter(|(_, running)| running.start == now);
        for id in Vec::from_iter(started.map(|(id, _)| id)) {
            self.keep_saved_work(id, now);
        }
    }

    /// Whether a job that has not ended runs, or has run before.
    pub fn has_started(&self, job: JobId) -> bool {
        self.state.running_id(job).is_some() || self.state.earlier_runs.contains_key(&job)
    }

    /// How long a running job would take to start again with this allocation, once it has saved some work.
    pub fn restart_time(&self, running: &RunningJob, allocation: &Allocation, now: Time) -> Time {
        let model = &self.state.model;
        let saved = (Time::MILLISECOND, model.cluster.site_of(&running.allocation.placement));
        self.checkpoints.restart_time(model, transfer(model, running.job, saved, allocation), now)
    }

    /// Has the jobs on some nodes save before their maintenance begins.
    pub fn save_before_maintenance(&mut self, nodes: &NodeSet, start: Time, now: Time) {
        for id in self.state.jobs_on(nodes, 0) {
            self.plan_save(id, start, now);
        }
    }

    /// Has the jobs that depend on a store save before its maintenance begins. No node drains for a store.
    pub fn save_before_store_maintenance(&mut self, store: usize, window: Range<Time>, now: Time) {
        let start = window.start;
        self.checkpoints.store_windows.retain(|(_, window)| window.end > now);
        self.checkpoints.store_windows.push((store, window));
        for id in self.state.in_eviction_order(|running| self.lacks_data_at(running, start)) {
            self.plan_save(id, start, now);
        }
    }

    fn lacks_data_at(&self, running: &RunningJob, time: Time) -> bool {
        let in_maintenance =
            self.checkpoints.store_windows.iter().filter(|(_, window)| window.contains(&time));
        self.state.lacks_data(running, &Vec::from_iter(in_maintenance.map(|&(store, _)| store)))
    }

    /// Plans the saves of a job that has just got its nodes. One that starts on draining nodes may yet overrun its limit.
    #[inline]
    pub(super) fn plan_saves(&mut self, id: RunningId, now: Time) {
        if self.state.reservations.all.is_empty() && self.checkpoints.store_windows.is_empty() {
            return;
        }
        let running = self.state.running_job(id);
        let node_windows = self.state.reservations.all.iter().filter(|window| {
            window.is_maintenance() && window.start > now && running.allocation.placement.meets(&window.nodes)
        });
        let store_windows = self.checkpoints.store_windows.iter().map(|(_, window)| window.start);
        let store_windows = store_windows.filter(|&start| start > now && self.lacks_data_at(running, start));
        for deadline in Vec::from_iter(node_windows.map(|window| window.start).chain(store_windows)) {
            self.plan_save(id, deadline, now);
        }
    }

    /// Plans a save that ends at `deadline`, if the job has checkpoints and there is still time.
    fn plan_save(&mut self, id: RunningId, deadline: Time, now: Time) {
        let &RunningJob { job, start, .. } = self.state.running_job(id);
        if let Some(takes) = self.physics.checkpoint_duration(id.index())
            && now + takes <= deadline
        {
            self.agenda.schedule(deadline - takes, Task::Save { id, job, start, deadline });
        }
    }

    /// A job that would finish before the maintenance does not save.
    pub(super) fn begin_due_saves(&mut self, now: Time) {
        while let Some(Task::Save { id, job, start, deadline }) = self.agenda.pop(Step::Save, &self.state) {
            let is_still_running =
                self.working_id(job) == Some(id) && self.state.running_job(id).start == start;
            if is_still_running && self.physics.expected_end(id.index(), now) > deadline {
                self.physics.checkpoint_now(id.index(), now);
            }
        }
    }
}
