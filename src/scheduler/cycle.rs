//! What a scheduler can try out before it decides.

use std::sync::Arc;

use smallvec::SmallVec;

use super::decision::{Allotment, Assignment};
use super::view::{ClusterView, JobAllocation};
use crate::base::error::{Error, Result};
use crate::base::units::{Gpus, Time};
use crate::base::wording::quoted;
use crate::cluster::{Allocation, Placement, Restrictions};
use crate::fit::{Fit, Need, NeedId, Reason, Stages};
use crate::model::Model;
use crate::physics::Physics;
use crate::placement::{Offer, Policy};
use crate::state::{ClusterState, Progress, Transaction};
use crate::workload::JobId;

/// The cluster during a scheduling cycle. Whatever a scheduler tries out on it is undone before its decision is checked.
pub struct Cycle<'a> {
    pub(crate) model: &'a Model,
    pub(crate) state: Transaction<'a>,
    pub(crate) physics: &'a Physics,
    pub(crate) policy: &'a mut dyn Policy,
    pub(crate) now: Time,
    pub(crate) is_first_decision: bool,
    pub(crate) is_oracle: bool,
    /// How many jobs are booked.
    pub(crate) tentative_starts: u32,
}

/// What the placement policy is asked to place.
pub(super) struct Candidate<'a> {
    pub job: JobId,
    /// The loosest need that will do.
    pub need: NeedId,
    /// The needs that the job would rather have, the best first. The first that fits is offered.
    pub preferred: SmallVec<[NeedId; 4]>,
    pub restrictions: Option<&'a Restrictions>,
}

impl Cycle<'_> {
    /// The cluster as it is now, with whatever [`without`](Self::without) and [`with`](Self::with) have changed.
    pub fn cluster(&self) -> ClusterView<'_> {
        ClusterView { state: &self.state, now: self.now }
    }

    /// Whether the cycle has just begun, so that no decision has been made in it yet.
    pub fn is_first_decision(&self) -> bool {
        self.is_first_decision
    }

    /// How far a job has come, and how much service it has had.
    pub fn progress(&self, job: JobId) -> Progress {
        self.state.progress(self.physics, job, self.now)
    }

    /// A job's true duration in seconds, if the scheduler is an [oracle](crate::Scheduler::is_oracle).
    pub fn duration(&self, job: JobId) -> Option<f64> {
        self.is_oracle.then(|| self.model.workload.job(job).duration.seconds())
    }

    /// The seconds of its duration that a job has yet to do, if the scheduler is an oracle.
    pub fn work_left(&self, job: JobId) -> Option<f64> {
        Some(self.duration(job)? - self.progress(job).work_done)
    }

    /// Whether a [`Move`](crate::Decision::Move) of this job is allowed now. The job must run and have checkpoints. It may
    /// not have started at this very moment, be saving, restarting or moving, or wait to grow.
    pub fn can_move(&self, job: JobId) -> bool {
        self.state.running_id(job).is_some_and(|id| {
            let allocation =
                JobAllocation { cluster: self.cluster(), id, running: self.state.running_job(id) };
            self.state.save_time_for_move(self.physics, id, self.now).is_some() && !allocation.is_moving()
        })
    }

    /// Asks the placement policy where a waiting job should go, or where a running one should move.
    ///
    /// The answer is `None` if the job does not fit, if it runs and [cannot move](Self::can_move), or if the policy
    /// declines.
    pub fn propose(&mut self, job: JobId) -> Result<Option<Assignment>, Error> {
        let running = if self.state.waiting.slot(job).is_none() { self.state.running_id(job) } else { None };
        let (need, preferred) = match running {
            Some(_) if !self.can_move(job) => return Ok(None),
            Some(id) => (self.state.need_to_move(self.state.running_job(id), self.now), SmallVec::new()),
            None if self.cluster().refusal(job).is_some() => return Ok(None),
            None => (self.state.need_of(job, self.now), self.state.preferred_needs(job, self.now)),
        };
        let restrictions = self.cluster().restrictions(job, &self.model.needs[need]);
        let candidate = Candidate { job, need, preferred, restrictions: restrictions.as_ref() };
        if !self.fit(&candidate).passes(Stages::ALL) {
            return Ok(None);
        }
        let assignment = self.ask_policy(&candidate)?;
        Ok(assignment.filter(|it| running.is_none_or(|id| self.state.keeps_quota(id, &it.allocation))))
    }

    /// Like [`propose`](Self::propose), for so many GPUs of one model. The own GPUs of a running job count as free, so
    /// the answer for it is the placement of a [`Reallocate`](crate::Decision::Reallocate).
    ///
    /// The answer is `None` if the job does not fit so, or if the policy declines. A size that the job may not have, or
    /// a GPU model that no node has, is an error.
    pub fn propose_with(
        &mut self,
        job: JobId,
        allotment: Allotment<'_>,
    ) -> Result<Option<Assignment>, Error> {
        self.try_allotment(job, allotment, |cycle, candidate, refusal| match refusal {
            Some(_) => Ok(None),
            None => cycle.ask_policy(candidate),
        })
    }

    /// Why [`propose_with`](Self::propose_with) finds no room, or `None` if there is some. [`Reason::Topology`] here
    /// means that the GPUs are scattered. If only CPUs or memory are lacking, the reason is [`Reason::Config`].
    pub fn refusal_with(&mut self, job: JobId, allotment: Allotment<'_>) -> Result<Option<Reason>, Error> {
        self.try_allotment(job, allotment, |cycle, candidate, refusal| {
            let bare = cycle.model.needs[candidate.need]
                .of_gpus_alone()
                .filter(|_| refusal == Some(Reason::Topology));
            let has_gpus = |need: Need| Fit::new(cycle.state.occupancy(), &need).has_room();
            Ok(if bare.is_some_and(has_gpus) { Some(Reason::Config) } else { refusal })
        })
    }

    /// Calls `look` with what the job would ask for and why that does not fit, while its own GPUs are free.
    fn try_allotment<T>(
        &mut self,
        job: JobId,
        allotment: Allotment<'_>,
        look: impl FnOnce(&mut Self, &Candidate<'_>, Option<Reason>) -> Result<T>,
    ) -> Result<T> {
        let (model, now) = (self.model, self.now);
        let (need, preferred, leaving) = match self.state.running_id(job).map(|id| self.state.running_job(id))
        {
            Some(running) if !running.is_held => {
                let gpus = allotment.gpus.or_else(|| model.other_size(job, &running.allocation.placement));
                (model.need_at_size(job, self.state.first_size_need(running, now), gpus), None, Some(job))
            }
            _ if self.state.waiting.slot(job).is_none() => (Err("it neither runs nor waits"), None, None),
            _ => {
                let need = self.state.need_to_start(job, allotment.gpus, now);
                let has_own_size = need == Ok(self.state.need_of(job, now));
                (need, has_own_size.then(|| self.state.preferred_needs(job, now)), None)
            }
        };
        let refuse = |fault: &str| invalid_decision(self.cluster(), "place", job, fault);
        let need = need.map_err(refuse)?;
        let nodes = allotment.model.map(|name| {
            model
                .cluster
                .nodes_with_model(name)
                .ok_or_else(|| refuse(&format!("no node has the GPU model {}", quoted(name))))
        });
        let nodes = nodes.transpose()?;
        self.without(leaving.as_slice(), |cycle| {
            let mut restrictions = cycle.cluster().restrictions(job, &model.needs[need]);
            if let Some(nodes) = nodes {
                restrictions.get_or_insert_default().keep_to(nodes, model.needs[need].matching_nodes());
            }
            let (tenant, restrictions) = (model.workload.job(job).tenant, restrictions.as_ref());
            let refusal = cycle.state.refusal(&model.needs[need], tenant, restrictions);
            look(
                cycle,
                &Candidate { job, need, preferred: preferred.unwrap_or_default(), restrictions },
                refusal,
            )
        })
    }

    /// Gives a waiting job nodes of the scheduler's own choice, at any of its sizes. The error says why they will not do.
    pub fn assign(&mut self, job: JobId, placement: Placement) -> Result<Assignment, Error> {
        self.state.waiting.slot(job).ok_or_else(|| Error::new("it does not wait"))?;
        let size = self.model.other_size(job, &placement);
        let need = self.state.need_to_start(job, size, self.now).map_err(Error::new)?;
        let shared_gpu_id = self.state.next_shared_gpu_id();
        let allocation =
            check_placement(&self.state, self.now, job, &self.model.needs[need], placement, shared_gpu_id)
                .map_err(Error::new)?;
        check_quota(&self.state, job, allocation.charge).map_err(Error::new)?;
        Ok(Assignment { job, allocation, need, shared_gpu_id, checked_on: (self.state.version(), self.now) })
    }

    /// Calls `look` on the cluster as it would be if these running jobs had gone. Jobs that do not run are passed over.
    pub fn without<T>(&mut self, jobs: &[JobId], look: impl FnOnce(&mut Self) -> T) -> T {
        let (savepoint, tentative_starts) = (self.state.savepoint(), self.tentative_starts);
        for &job in jobs {
            if let Some(id) = self.state.running_id(job) {
                self.state.lift(id);
            }
        }
        self.state.new_version();
        let seen = look(self);
        self.tentative_starts = tentative_starts;
        self.state.roll_back_to(savepoint);
        seen
    }

    /// Inside [`without`](Self::without), lets one of the jobs that had gone run on after all. Inside
    /// [`with`](Self::with) or after [`book`](Self::book), which may have given its GPUs away, that is an error.
    pub fn keep(&mut self, job: JobId) -> Result<(), Error> {
        let Some(id) = self.state.running_id(job) else { return Ok(()) };
        if self.tentative_starts > 0 {
            return Err(Error::new("Cycle::keep cannot be called inside Cycle::with, or after Cycle::book"));
        }
        self.state.put_back(id);
        self.state.new_version();
        Ok(())
    }

    /// Calls `look` on the cluster as it would be if this job had taken its GPUs. Only what is free and the quotas
    /// change: the job still counts as waiting. The error says why it could not take them.
    pub fn with<T>(
        &mut self,
        assignment: &Assignment,
        look: impl FnOnce(&mut Self) -> T,
    ) -> Result<T, Error> {
        self.without(&[], |cycle| cycle.book(assignment).map(|()| look(cycle)))
    }

    /// Like [`with`](Self::with), up to the end of the enclosing [`without`](Self::without). It suits many jobs in a row.
    pub fn book(&mut self, assignment: &Assignment) -> Result<(), Error> {
        let Assignment { job, need, shared_gpu_id, .. } = *assignment;
        let (need, placement) = (&self.model.needs[need], assignment.placement().clone());
        let allocation = check_placement(&self.state, self.now, job, need, placement, shared_gpu_id)
            .map_err(Error::new)?;
        check_quota(&self.state, job, allocation.charge).map_err(Error::new)?;
        self.state.charge(self.model.workload.job(job).tenant, allocation.charge);
        self.state.take(Arc::new(allocation));
        self.state.new_version();
        self.tentative_starts += 1;
        Ok(())
    }

    /// A waiting job, with the needs that it would rather have than `need`.
    pub(super) fn candidate<'a>(
        &self,
        job: JobId,
        need: NeedId,
        restrictions: Option<&'a Restrictions>,
    ) -> Candidate<'a> {
        Candidate { job, need, preferred: self.state.preferred_needs(job, self.now), restrictions }
    }

    pub(super) fn fit<'a>(&'a self, candidate: &Candidate<'a>) -> Fit<'a> {
        Fit::new(self.state.occupancy(), &self.model.needs[candidate.need]).restricted(candidate.restrictions)
    }

    /// Offers a job that is known to fit to the placement policy, and checks the answer.
    #[inline(always)]
    pub(super) fn ask_policy(&mut self, candidate: &Candidate<'_>) -> Result<Option<Assignment>> {
        let (model, now, shared_gpu_id) = (self.model, self.now, self.state.next_shared_gpu_id());
        let fit_of =
            |need| Fit::new(self.state.occupancy(), &model.needs[need]).restricted(candidate.restrictions);
        let mut preferred = candidate.preferred.iter().copied();
        let need = preferred.find(|&need| fit_of(need).passes(Stages::ALL)).unwrap_or(candidate.need);
        let offer = offer(&self.state, now, candidate.job, fit_of(need));
        let answer = offer.ask_policy(self.policy, shared_gpu_id).map_err(|fault| {
            let name = quoted(model.workload.id(model.workload.job(candidate.job)));
            Error::new(format!(
                "the policy's placement of job {name} at {} s is not valid: {fault}",
                now.seconds()
            ))
            .help("a placement from Room::fill or Room::fill_by_key is always valid")
        })?;
        let Some(allocation) = answer else { return self.policy.failure().map_or(Ok(None), Err) };
        let checked_on = (self.state.version(), now);
        Ok(Some(Assignment { job: candidate.job, allocation, need, shared_gpu_id, checked_on }))
    }
}

/// The error for a decision about a job. `fault` says what is wrong, as the end of a sentence.
pub(crate) fn invalid_decision(cluster: ClusterView<'_>, verb: &str, job: JobId, fault: &str) -> Error {
    let (now, name) = (cluster.now.seconds(), quoted(cluster.job(job).name()));
    Error::new(format!("at {now} s, the scheduler's decision to {verb} job {name} is not valid: {fault}"))
}

/// What the placement policy sees of a job that has this fit.
#[inline(always)]
pub(super) fn offer<'a>(state: &'a ClusterState, now: Time, id: JobId, fit: Fit<'a>) -> Offer<'a> {
    let (model, job) = (&*state.model, state.model.workload.job(id));
    Offer {
        fit,
        cluster: &model.cluster,
        now,
        time_limit: state.time_limit_of(id, now),
        tenant: model.workload.tenant(job.tenant),
        priority: job.priority,
        waited: now - job.submit,
        job: Some((id, &model.workload)),
    }
}

/// All that a job would take with this placement, or else why it may not have it now. The quota is not looked at.
pub(crate) fn check_placement(
    state: &ClusterState,
    now: Time,
    job: JobId,
    need: &Need,
    placement: Placement,
    shared_gpu_id: u64,
) -> Result<Allocation, &'static str> {
    let restrictions = ClusterView { state, now }.restrictions(job, need);
    let fit = Fit::new(state.occupancy(), need).restricted(restrictions.as_ref());
    let allocation = fit.check(placement, shared_gpu_id)?;
    if !fit.admits(Stages::ALL, &allocation) {
        return Err("power or cooling admission refuses it there");
    }
    Ok(allocation)
}

/// Fails if so many more GPUs would take a job's tenant over its quota.
#[inline]
pub(crate) fn check_quota(state: &ClusterState, job: JobId, gpus: Gpus) -> Result<(), &'static str> {
    if state.model.rules.tenants.has_quotas && gpus > state.headroom(state.model.workload.job(job).tenant) {
        return Err("it would take its tenant over quota");
    }
    Ok(())
}
