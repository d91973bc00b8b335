//! `scheduler.relocate`: decides which jobs move, and where to. It works beside any scheduler.

use super::agenda::Alarm;
use super::defragment::{self, Movable};
use super::events::{MoveCause, Observer};
use super::jobs::Jobs;
use super::listeners::Listeners;
use crate::base::units::Time;
use crate::cluster::Allocation;
use crate::fit::{Fit, Reason, Stages};
use crate::model::Model;
use crate::physics::{JobStart, SlowdownCause};
use crate::state::RunningId;
use crate::workload::JobId;

/// A search looks at every running job. Among more than so many, one that moves nothing is not repeated for a while.
const MANY_JOBS: usize = 100;
const PAUSE_BETWEEN_SEARCHES: Time = Time::from_millis(5 * 60 * 1000);

#[derive(Clone, Default)]
pub(super) struct Relocator {
    /// The earliest time of the next search.
    next_search: Time,
}

impl Relocator {
    /// Comes after the scheduler has had its turn. Returns whether any move has begun.
    #[inline]
    pub fn relocate(&mut self, jobs: &mut Jobs, listeners: &mut Listeners<'_, impl Observer>) -> bool {
        let config = &listeners.model.config;
        (config.moves_throttled || config.defragments) && self.search(jobs, listeners)
    }

    fn search(&mut self, jobs: &mut Jobs, listeners: &mut Listeners<'_, impl Observer>) -> bool {
        let degraded = jobs.throttled.iter().flat_map(|throttled| &throttled.degraded);
        let degraded = Vec::from_iter(degraded.map(|&index| RunningId::new(index)));
        let mut blocked = Vec::new();
        if listeners.model.config.defragments && !jobs.is_any_moving_for(MoveCause::Defragment) {
            let heads = jobs.wait_reasons.heads.iter();
            blocked.extend(heads.filter(|head| head.reason == Reason::Topology).map(|head| head.job));
        }
        let has_cause = !(degraded.is_empty() && blocked.is_empty());
        let is_deferred = has_cause && listeners.now < self.next_search;
        jobs.agenda.set(Alarm::DeferredRelocation, if is_deferred { self.next_search } else { Time::NEVER });
        if !has_cause || is_deferred {
            return false;
        }
        let has_moved_throttled = move_throttled(degraded, jobs, listeners);
        let has_moved = make_room(blocked, jobs, listeners) || has_moved_throttled;
        if has_moved {
            jobs.announce_cluster_change(false, listeners);
        } else if jobs.state.allocations().nth(MANY_JOBS).is_some() {
            self.next_search = listeners.now + PAUSE_BETWEEN_SEARCHES;
        }
        has_moved
    }
}

/// Moves jobs out of the way of the first of the `blocked` jobs for which that helps. Returns whether any move has begun.
fn make_room(blocked: Vec<JobId>, jobs: &mut Jobs, listeners: &mut Listeners<'_, impl Observer>) -> bool {
    let (model, now) = (listeners.model, listeners.now);
    let plan = blocked.into_iter().find_map(|job| {
        let movable = jobs.state.allocations().filter_map(|(id, running)| {
            let save = jobs.save_time_for_move(id, now)?;
            // A job whose time limit is up before its save would be makes room sooner by staying.
            (!(now..=now + save).contains(&running.expected_end)).then_some(Movable { id, save })
        });
        let movable = movable.collect();
        defragment::plan(model, &mut jobs.state, job, movable, now)
    });
    let Some(moves) = plan else { return false };
    for (id, destination) in moves {
        jobs.begin_move(id, destination, MoveCause::Defragment, listeners);
    }
    true
}

/// Moves each degraded job that would end sooner elsewhere. Returns whether any move has begun.
fn move_throttled(
    degraded: Vec<RunningId>,
    jobs: &mut Jobs,
    listeners: &mut Listeners<'_, impl Observer>,
) -> bool {
    let (model, now) = (listeners.model, listeners.now);
    let (mut without_room, mut has_moved) = (Vec::new(), false);
    for id in degraded {
        let Some(save) = jobs.save_time_for_move(id, now) else { continue };
        let (movable, running) = (Movable { id, save }, jobs.state.running_job(id));
        let (job, need) = (model.workload.job(running.job), jobs.state.need_to_move(running, now));
        let stay = save + job.time_limit();
        let request = (need, job.tenant, jobs.state.reservations.reach(now, stay));
        if without_room.contains(&request) || !ends_sooner(model, jobs, movable, None, now) {
            continue;
        }
        let (need, shared_gpu_id) = (&model.needs[need], jobs.state.next_shared_gpu_id());
        let restrictions = jobs.state.restrictions(need, jobs.state.model.reservation_holder(job), now, stay);
        let fit = Fit::new(jobs.state.occupancy(), need).restricted(restrictions.as_ref());
        match fit.packed(Stages::SUSTAINED, shared_gpu_id) {
            Some(to)
                if jobs.state.keeps_quota(id, &to) && ends_sooner(model, jobs, movable, Some(&to), now) =>
            {
                jobs.begin_move(id, to, MoveCause::Throttled, listeners);
                has_moved = true;
            }
            Some(_) => {}
            None => without_room.push(request),
        }
    }
    has_moved
}

/// Whether a job would end sooner at a destination, in spite of its save and its restart. With `None`, the question is
/// whether it would at a place where nothing slowed it.
fn ends_sooner(
    model: &Model,
    jobs: &Jobs,
    Movable { id, save }: Movable,
    destination: Option<&Allocation>,
    now: Time,
) -> bool {
    let running = jobs.state.running_job(id);
    let allocation = destination.unwrap_or(&running.allocation);
    let (pace, work_left) = (jobs.physics.pace(id.index()), jobs.physics.work_left(id.index(), now));
    let profile = &model.cluster.profiles[model.profile(model.workload.job(running.job))];
    let has_traffic = profile.uses_network() || profile.storage.share > 0.0;
    // The time that a unit of work would take there.
    let step = if destination.is_some() && has_traffic {
        // What the job gets of the links and stores there depends on all who use them.
        let start = jobs.describe_start(model, running.job, allocation, now);
        let mut physics = jobs.physics.clone();
        physics.stop(id.index(), now);
        physics.start(
            id.index(),
            JobStart { saved_work: Time::ZERO, restart: Time::ZERO, grows_at: Time::NEVER, ..start },
        );
        physics.settle(now, |_| {});
        physics.pace(id.index()).time_per_work
    } else {
        1.0 / model.normal_speed(model.workload.job(running.job), &allocation.placement).factor
    };
    let pauses = save + jobs.restart_time(running, allocation, now);
    let lost_to_sharing = pace.losses[SlowdownCause::Sharing as usize];
    pauses.millis() as f64 + work_left * step / (1.0 - lost_to_sharing) < work_left * pace.time_per_work
}
