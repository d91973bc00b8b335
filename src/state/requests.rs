//! What a waiting job asks for now. That can change with its wait, its contract and the nodes that it holds already.

use smallvec::SmallVec;

use super::{ClusterState, RunningId, RunningJob};
use crate::base::units::Time;
use crate::fit::{NeedId, Relaxations};
use crate::physics::Physics;
use crate::workload::JobId;

/// A request for GPUs beside those that a job holds: to grow, or to replace nodes that it has lost.
#[derive(Clone)]
pub(crate) struct ResizeRequest {
    /// What the job holds. If those GPUs are only held, the job waits for spares.
    pub base: RunningId,
    pub relaxations: Relaxations,
}

impl ClusterState {
    /// The needs of the whole job at its first size, each with the time from which it will do.
    pub fn whole_job_relaxations(&self, job: JobId) -> Relaxations {
        self.model.needs.relaxations(self.model.workload.job(job), self.covered.get(&job).copied())
    }

    /// The needs of what the job waits for, each with the time from which it will do.
    pub fn relaxations(&self, job: JobId) -> Relaxations {
        match self.resize_requests.get(&job) {
            Some(request) => request.relaxations.clone(),
            None => self.whole_job_relaxations(job),
        }
    }

    /// The needs that will do for a waiting job by now. The last is the loosest.
    fn acceptable_needs(&self, job: JobId, now: Time) -> impl Iterator<Item = NeedId> {
        self.relaxations(job).into_iter().take_while(move |&(from, _)| from <= now).map(|(_, need)| need)
    }

    /// The loosest need that will do for a waiting job now.
    #[inline(always)]
    pub fn need_of(&self, job: JobId, now: Time) -> NeedId {
        if self.model.needs.can_change {
            self.acceptable_needs(job, now).last().expect("a job has a need from its arrival on")
        } else {
            self.model.needs.on_arrival(self.model.workload.job(job))
        }
    }

    /// The needs that a waiting job would rather have than `need_of`, the best first.
    #[inline]
    pub fn preferred_needs(&self, job: JobId, now: Time) -> SmallVec<[NeedId; 4]> {
        if !self.model.needs.can_change {
            return SmallVec::new();
        }
        let mut needs: SmallVec<_> = self.acceptable_needs(job, now).collect();
        needs.dedup();
        needs.pop();
        needs
    }

    /// What a running job would need elsewhere, at the size that it has now.
    pub fn need_to_move(&self, running: &RunningJob, now: Time) -> NeedId {
        let size = self.model.other_size(running.job, &running.allocation.placement);
        let need = self.model.need_at_size(running.job, self.first_size_need(running, now), size);
        need.expect("a running job has one of its sizes")
    }

    /// What a waiting job needs to start with so many GPUs, in place of those that it waits for.
    pub fn need_to_start(&self, job: JobId, gpus: Option<u32>, now: Time) -> Result<NeedId, &'static str> {
        let need = self.need_of(job, now);
        if self.resize_requests.contains_key(&job) {
            Ok(need)
        } else {
            self.model.need_at_size(job, need, gpus)
        }
    }

    /// How long a job that is not moving yet would take to save for a move, or `None` if it cannot move now. A job that
    /// has started at this instant stays where the policy has just put it, and so does one that is paused or waits to grow.
    pub fn save_time_for_move(&self, physics: &Physics, id: RunningId, now: Time) -> Option<Time> {
        let is_settled = self.is_running(id)
            && self.running_job(id).start < now
            && !self.resize_requests.contains_key(&self.running_job(id).job)
            && !physics.is_paused(id.index());
        if is_settled { physics.checkpoint_duration(id.index()) } else { None }
    }

    /// A running job's need at its first size. A job that runs on its contract's fallback may stay on it.
    pub fn first_size_need(&self, running: &RunningJob, now: Time) -> NeedId {
        let loosest = self.whole_job_relaxations(running.job).into_iter().rfind(|&(from, _)| from <= now);
        match loosest {
            Some((_, need)) if self.is_on_fallback(running, now) => need,
            _ => self.model.needs.own(self.model.workload.job(running.job), now),
        }
    }

    fn is_on_fallback(&self, running: &RunningJob, now: Time) -> bool {
        self.model.substitution(running.job, &running.allocation, now).is_some()
    }

    /// Restarts the time after which a covered job may take its contract's fallback. A job that has taken the
    /// fallback already does not have to wait for it again.
    pub fn restart_fallback_timer(&mut self, id: RunningId, now: Time) {
        let running = self.running_job(id);
        if self.covered.contains_key(&running.job) && !self.is_on_fallback(running, now) {
            self.covered.insert(running.job, now);
        }
    }

    /// For how long a waiting job is expected to hold what it waits for.
    #[inline]
    pub fn time_limit_of(&self, job: JobId, now: Time) -> Time {
        match self.growth_deadline(job) {
            Some(end) => end.saturating_sub(now),
            None => self.model.workload.job(job).time_limit(),
        }
    }

    /// When the time limit of a job that waits to grow is up. Any other job has `None`.
    #[inline]
    pub fn growth_deadline(&self, job: JobId) -> Option<Time> {
        let base = self.running_job(self.resize_requests.get(&job)?.base);
        (!base.is_held).then_some(base.expected_end)
    }

    /// Whether a job holds its surviving nodes, and waits for spares.
    #[inline]
    pub fn awaits_spares(&self, job: JobId) -> bool {
        self.resize_requests.get(&job).is_some_and(|request| self.running_job(request.base).is_held)
    }

    /// Whether a waiting job may take nodes for some of its pods. Power and cooling admit a job only as a whole.
    pub fn can_hold_pods(&self, job: JobId) -> bool {
        let (model, whole) = (&*self.model, self.whole_job_relaxations(job));
        !model.has_admission_limits
            && self.growth_deadline(job).is_none()
            && model.needs.are_resizable(&whole)
            && whole.iter().all(|&(_, need)| model.needs[need].can_be_half_started())
    }

    /// The loosest need that will do by now for the whole of a job, whatever it holds.
    pub fn whole_need(&self, job: JobId, now: Time) -> NeedId {
        let relaxations = self.whole_job_relaxations(job);
        relaxations.iter().rfind(|&&(from, _)| from <= now).unwrap_or(&relaxations[0]).1
    }

    /// The time from which more GPUs are of no use to a job, since those that it holds are expected to be gone.
    pub fn start_deadline(&self, job: JobId) -> Time {
        self.resize_requests
            .get(&job)
            .map_or(Time::NEVER, |request| self.running_job(request.base).expected_end)
    }
}
