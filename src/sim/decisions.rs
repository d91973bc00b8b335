//! Asks the scheduler for its decisions, checks each, and carries it out.

use std::collections::BTreeMap;
use std::time::Duration;

use super::agenda::Alarm;
use super::events::{Eviction, MoveCause, Observer, Withdrawal};
use super::jobs::Jobs;
use super::listeners::Listeners;
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::wording::grouped;
use crate::cluster::{Allocation, Placement};
use crate::fit::Fit;
use crate::scheduler::{
    Assignment, ClusterView, Cycle, Decision, SchedulerEvent, check_placement, check_quota, invalid_decision,
};
use crate::state::{ClusterState, RunningId, Transaction};
use crate::workload::JobId;

/// A cycle with more decisions than this, and ten for each job that runs or waits, is taken to go on for ever.
const MOST_DECISIONS: usize = 100_000;

/// What is wrong with a decision, as the end of a sentence.
type Fault = &'static str;

/// Plays one scheduling cycle.
#[inline]
pub(super) fn run_cycle(jobs: &mut Jobs, listeners: &mut Listeners<'_, impl Observer>) -> Result<()> {
    let (model, now, is_oracle) = (listeners.model, listeners.now, listeners.scheduler.is_oracle());
    let most = MOST_DECISIONS + 10 * (jobs.arrived - jobs.done);
    for count in 0..most {
        let (state, policy) = (Transaction::new(&mut jobs.state), &mut *listeners.policy);
        let decision = listeners.scheduler.decide(&mut Cycle {
            model,
            state,
            physics: &jobs.physics,
            policy,
            now,
            is_first_decision: count == 0,
            is_oracle,
            tentative_starts: 0,
        });
        // A decision is large, and `?` would copy it.
        let (verb, job, outcome) = match decision {
            Err(error) => return Err(error),
            Ok(Decision::Done) => return Ok(()),
            Ok(Decision::DoneUntil(time)) => return set_wake_up(time, jobs, now),
            Ok(Decision::Start { assignment, preempt }) => {
                ("start", assignment.job, start(assignment, &preempt, jobs, listeners))
            }
            Ok(Decision::Hold { job, on }) => ("hold nodes for", job, hold(job, on, jobs, listeners)),
            Ok(Decision::Preempt(job)) => ("preempt", job, preempt(job, jobs, listeners)),
            Ok(Decision::Suspend { job, cost }) => ("suspend", job, suspend(job, cost, jobs, listeners)),
            Ok(Decision::Move { job, to }) => ("move", job, begin_move(job, to, jobs, listeners)),
            Ok(Decision::Reallocate { job, to, cost }) => {
                ("reallocate", job, reallocate(job, to, cost, jobs, listeners))
            }
            Ok(Decision::Resize { job, to }) => ("resize", job, resize(job, to, jobs, listeners)),
            Ok(Decision::Cancel(job)) => ("cancel", job, cancel(job, jobs, listeners)),
            Ok(Decision::Reject(job)) => ("reject", job, reject(job, jobs, listeners)),
        };
        if let Err(fault) = outcome {
            let cluster = ClusterView { state: &jobs.state, now };
            return Err(listeners.scheduler.on_refusal(invalid_decision(cluster, verb, job, fault)));
        }
    }
    Err(Error::new(format!(
        "at {} s, the scheduler made {} decisions in one cycle",
        now.seconds(),
        grouped(most as u64)
    ))
    .help("end each cycle with Decision::Done, and do not preempt and start the same jobs in turn"))
}

fn set_wake_up(time: Duration, jobs: &mut Jobs, now: Time) -> Result<()> {
    let time = Time::from_duration(time)?;
    if time <= now {
        let (now, time) = (now.seconds(), time.seconds());
        return Err(Error::new(format!(
            "at {now} s, the scheduler asked to be woken at {time} s, which is not later"
        ))
        .help("Decision::DoneUntil takes a time since the run began"));
    }
    jobs.agenda.set(Alarm::WakeUp, time);
    Ok(())
}

#[inline(always)]
fn start(
    mut assignment: Assignment,
    preempt: &[JobId],
    jobs: &mut Jobs,
    listeners: &mut Listeners<'_, impl Observer>,
) -> Result<(), Fault> {
    let (job, state) = (assignment.job, &mut jobs.state);
    let slot = state.waiting.slot(job).ok_or("it does not wait")?;
    if preempt.is_empty() && assignment.checked_on == (state.version(), listeners.now) {
        debug_assert!(
            Fit::new(state.occupancy(), &state.model.needs[assignment.need])
                .check(assignment.placement().clone(), 0)
                .is_ok()
        );
        check_quota(state, job, assignment.allocation.charge)?;
    } else {
        assignment.allocation = check_again(&assignment, preempt, state, listeners.now)?;
    }
    jobs.dequeue(slot);
    let mut evicted = Vec::new();
    for &victim in preempt {
        evicted.extend(take_gpus_from(victim, jobs, listeners));
    }
    jobs.allocate(job, slot, assignment.allocation, listeners);
    for victim in evicted {
        jobs.requeue(victim, Eviction::Preemption, None, listeners);
    }
    Ok(())
}

/// Checks an assignment that was made on another state than the present one. Returns all that the job takes, once its
/// victims have gone.
fn check_again(
    &Assignment { job, ref allocation, need, shared_gpu_id, .. }: &Assignment,
    preempt: &[JobId],
    state: &mut ClusterState,
    now: Time,
) -> Result<Allocation, Fault> {
    let mut state = Transaction::new(state);
    for (index, &victim) in preempt.iter().enumerate() {
        if victim == job || preempt[..index].contains(&victim) {
            return Err("it is to preempt itself, or one job twice");
        }
        let id = state.running_id(victim).ok_or("a job that it is to preempt does not run")?;
        state.lift(id);
    }
    // What a job asks for changes when it loses the nodes that it held.
    let needs = &state.model.needs;
    let size = state.model.other_size(job, &allocation.placement);
    if need != state.need_to_start(job, size, now)? && !state.preferred_needs(job, now).contains(&need) {
        return Err("it no longer asks for what the assignment was made for");
    }
    let checked =
        check_placement(&state, now, job, &needs[need], allocation.placement.clone(), shared_gpu_id)?;
    check_quota(&state, job, checked.charge)
        .map(|()| Allocation { placement: allocation.placement.clone(), ..checked })
}

fn hold(
    job: JobId,
    on: Placement,
    jobs: &mut Jobs,
    listeners: &mut Listeners<'_, impl Observer>,
) -> Result<(), Fault> {
    let (model, state, now) = (listeners.model, &jobs.state, listeners.now);
    state.waiting.slot(job).ok_or("it does not wait")?;
    if !state.can_hold_pods(job) {
        return Err(
            "only a job of several independent pods can be half-started, under scheduler.kind = \"kubernetes\"",
        );
    }
    let need = &model.needs[state.need_of(job, now)];
    let restrictions = ClusterView { state, now }.restrictions(job, need);
    let (pods, pods_left) =
        Fit::new(state.occupancy(), need).restricted(restrictions.as_ref()).check_some_pods(on)?;
    check_quota(state, job, pods.charge)?;
    jobs.hold_pods(job, pods, pods_left, listeners);
    Ok(())
}

/// Frees a victim's GPUs. Returns the victim if it has to be requeued: a job that waits for spares is queued already.
fn take_gpus_from(
    victim: JobId,
    jobs: &mut Jobs,
    listeners: &mut Listeners<'_, impl Observer>,
) -> Option<JobId> {
    match jobs.working_id(victim) {
        Some(id) => Some(jobs.evict(id, listeners).job),
        None => {
            jobs.shrink_survivors(victim, None, listeners);
            None
        }
    }
}

fn preempt(job: JobId, jobs: &mut Jobs, listeners: &mut Listeners<'_, impl Observer>) -> Result<(), Fault> {
    jobs.state.running_id(job).ok_or("it does not run")?;
    if let Some(job) = take_gpus_from(job, jobs, listeners) {
        jobs.requeue(job, Eviction::Preemption, None, listeners);
    }
    Ok(())
}

fn checked_cost(cost: Duration) -> Result<Time, Fault> {
    Time::from_duration(cost).map_err(|_| "its cost is beyond the limit on time")
}

/// A job that only holds nodes, while it waits for spares, has no work to keep.
fn suspend(
    job: JobId,
    cost: Duration,
    jobs: &mut Jobs,
    listeners: &mut Listeners<'_, impl Observer>,
) -> Result<(), Fault> {
    let Some(id) = jobs.working_id(job) else { return preempt(job, jobs, listeners) };
    jobs.suspend(id, checked_cost(cost)?, listeners);
    jobs.requeue(job, Eviction::Preemption, None, listeners);
    Ok(())
}

fn reallocate(
    job: JobId,
    to: Placement,
    cost: Duration,
    jobs: &mut Jobs,
    listeners: &mut Listeners<'_, impl Observer>,
) -> Result<(), Fault> {
    let (id, now) = (jobs.working_id(job).ok_or("it does not run")?, listeners.now);
    let mut state = Transaction::new(&mut jobs.state);
    let first_size = state.first_size_need(state.running_job(id), now);
    let need = listeners.model.need_at_size(job, first_size, listeners.model.other_size(job, &to))?;
    let shared_gpu_id = state.next_shared_gpu_id();
    state.lift(id);
    let allocation = check_placement(&state, now, job, &listeners.model.needs[need], to, shared_gpu_id)?;
    check_quota(&state, job, allocation.charge)?;
    drop(state);
    jobs.reallocate(id, allocation, checked_cost(cost)?, listeners);
    listeners.notify_scheduler(&jobs.state, SchedulerEvent::ForecastChanged);
    Ok(())
}

fn begin_move(
    job: JobId,
    to: Placement,
    jobs: &mut Jobs,
    listeners: &mut Listeners<'_, impl Observer>,
) -> Result<(), Fault> {
    let (id, now) = (jobs.working_id(job).ok_or("it does not run")?, listeners.now);
    jobs.physics
        .checkpoint_duration(id.index())
        .ok_or("its profile has no checkpoint, so preempt it and start it again")?;
    jobs.save_time_for_move(id, now)
        .ok_or("it has just started, is saving, restarting or moving, or waits to grow")?;
    let need = &listeners.model.needs[jobs.state.need_to_move(jobs.state.running_job(id), now)];
    let shared_gpu_id = jobs.state.next_shared_gpu_id();
    let destination = check_placement(&jobs.state, now, job, need, to, shared_gpu_id)?;
    if !jobs.state.keeps_quota(id, &destination) {
        return Err("it would count as more against its tenant's quota there");
    }
    jobs.begin_move(id, destination, MoveCause::Scheduler, listeners);
    jobs.announce_cluster_change(false, listeners);
    Ok(())
}

fn resize(
    job: JobId,
    to: Placement,
    jobs: &mut Jobs,
    listeners: &mut Listeners<'_, impl Observer>,
) -> Result<(), Fault> {
    let (model, id) = (listeners.model, jobs.working_id(job).ok_or("it does not run")?);
    let request = model.workload.base_request(model.workload.job(job));
    let more = request.grow_by.ok_or("it has no grow_by, so it has only one size")?;
    if jobs.is_moving(id) {
        return Err("it is moving");
    }
    let allocation = check_resize(id, to, request.gpus().floor() + more, &mut jobs.state, listeners.now)?;
    jobs.withdraw_growth_request(job, listeners);
    jobs.resize(id, allocation, listeners);
    listeners.notify_scheduler(&jobs.state, SchedulerEvent::ForecastChanged);
    Ok(())
}

/// Returns all that the job takes at its other size.
fn check_resize(
    id: RunningId,
    mut to: Placement,
    grown_size: u32,
    state: &mut ClusterState,
    now: Time,
) -> Result<Allocation, Fault> {
    let (model, running) = (state.model.clone(), state.running_job(id).clone());
    let first_size = state.first_size_need(&running, now);
    let grows = model.other_size(running.job, &running.allocation.placement).is_none();
    if !to.normalise() {
        return Err("it names a node twice");
    }
    let (smaller, larger) =
        if grows { (&running.allocation.placement, &to) } else { (&to, &running.allocation.placement) };
    let larger = BTreeMap::from_iter(larger.nodes());
    if !smaller.nodes().all(|(node, gpus)| larger.get(&node).is_some_and(|&more| more >= gpus)) {
        return Err("a job grows from the GPUs that it has, and shrinks to a part of them");
    }
    let need = &model.needs[model.need_at_size(running.job, first_size, grows.then_some(grown_size))?];
    let mut state = Transaction::new(state);
    state.lift(id);
    let allocation = check_placement(&state, now, running.job, need, to, 0)?;
    if grows {
        check_quota(&state, running.job, allocation.charge)?;
    }
    Ok(allocation)
}

fn reject(job: JobId, jobs: &mut Jobs, listeners: &mut Listeners<'_, impl Observer>) -> Result<(), Fault> {
    jobs.state.waiting.slot(job).ok_or("it does not wait")?;
    if listeners.model.workload.is_replica(job) {
        return Err("it is a replica of a service");
    } else if jobs.has_started(job) {
        return Err("it has started before");
    }
    jobs.drop_waiting(job, Withdrawal::Rejected, listeners);
    Ok(())
}

fn cancel(job: JobId, jobs: &mut Jobs, listeners: &mut Listeners<'_, impl Observer>) -> Result<(), Fault> {
    if listeners.model.workload.is_replica(job) {
        return Err("it is a replica of a service");
    } else if jobs.working_id(job).is_some() {
        preempt(job, jobs, listeners)?;
    }
    jobs.state.waiting.slot(job).ok_or("it neither runs nor waits")?;
    jobs.drop_waiting(job, Withdrawal::Cancelled, listeners);
    Ok(())
}
