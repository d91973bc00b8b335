//! Each running job's way through its work: its phases, its checkpoints and its restart.
//!
//! *Work* is measured as the time that it takes at full speed. Every `id` is the index of a running job.

use smallvec::SmallVec;

use super::bottlenecks::{JobBottlenecks, Resource};
use super::limit_map::weight_of_nodes;
use super::pace::{NormalSpeed, Pace, Pause, SlowGpu, SpeedKey};
use super::route::{Route, StoreNodes, TrainingLayout, readers};
use super::solver::ConsumerId;
use super::{Physics, mark_dirty};
use crate::base::growing::grown;
use crate::base::units::Time;
use crate::cluster::{Allocation, Placement};
use crate::profile::{CheckpointCost, Checkpointing, Profile, ProfileId};

/// What the physics needs to know of a job that starts.
pub(crate) struct JobStart<'a> {
    pub profile: ProfileId,
    /// The job's whole work.
    pub duration: Time,
    /// The work that the job has saved before, from which it goes on.
    pub saved_work: Time,
    /// The pause before the job begins to work.
    pub restart: Time,
    pub allocation: &'a Allocation,
    pub speed: NormalSpeed,
    /// The stores that hold the job's dataset.
    pub dataset_stores: &'a [usize],
    /// Whether the job's GPU is shared by time-slicing.
    pub is_time_sliced: bool,
    /// Whether the job's size may change while it runs.
    pub can_resize: bool,
    /// The work after which the job asks to grow.
    pub grows_at: Time,
}

/// A point in a job's progress that the simulation has to act on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Milestone {
    /// The job's restart is over.
    Resumed,
    /// A checkpoint is complete.
    Saved,
    /// An asynchronous checkpoint has been copied off the GPUs, and is now being written.
    Copied,
    /// That checkpoint has been written.
    Uploaded,
    /// The job should now ask to grow.
    GrowthDue,
    Finished,
}

/// Why a job with asynchronous checkpoints is paused for one. In neither case does the pause use a store.
#[derive(Clone, Copy, PartialEq)]
enum Stall {
    /// The checkpoint before is still being written.
    AwaitingUpload,
    Copying,
}

/// The state of a running job that is not steady.
#[derive(Clone)]
pub(super) struct JobProgress {
    /// All that decides the job's speed while it works. `present_speed_key` allows for pauses.
    pub speed_key: SpeedKey,
    pub pause: Option<Pause>,
    duration: Time,
    /// The work as of the last checkpoint that is complete.
    saved: Time,
    /// The work as of the last checkpoint, which may still be being written.
    copied: Time,
    stall: Option<Stall>,
    grows_at: Time,
    /// The work at which the job next changes phase, saves, asks to grow or ends. In a pause, the work done so far.
    milestone: Time,
    /// The milliseconds at full speed until the milestone, or the end of the pause. Once the job is in a speed group,
    /// the group keeps this count instead.
    pub left: f64,
    /// The cells that the job has nodes in, each with the microwatts from idle to TDP of the job's GPUs there. A cell
    /// is a set of nodes with the same GPU model and the same supplies.
    cells: SmallVec<[(u32, i64); 2]>,
    /// The solver's entry for the job's traffic on uplinks.
    network_flow: Option<ConsumerId>,
    /// The solver's entry for the job's traffic to stores.
    storage_flow: Option<ConsumerId>,
    /// The placement is kept only if the job uses the network or a store.
    pub placement: Option<Box<Placement>>,
    pub dataset_stores: SmallVec<[usize; 2]>,
    /// Whether the job is in `Physics::dirty`.
    pub is_dirty: bool,
}

impl JobProgress {
    /// The speed key that applies now. In a pause, only a store that the job writes to can hold it back.
    pub fn present_speed_key(&self) -> SpeedKey {
        let bottlenecks =
            JobBottlenecks { storage: self.speed_key.bottlenecks.storage, ..JobBottlenecks::default() };
        self.pause.map_or(self.speed_key, |pause| SpeedKey {
            pause: Some(pause),
            bottlenecks,
            ..SpeedKey::unhindered(self.speed_key.profile)
        })
    }
}

impl Physics {
    /// Whether nothing could ever change the job's speed or its draw, so that its end is known as it starts.
    #[inline]
    pub fn is_steady(&self, start: &JobStart<'_>) -> bool {
        // Every field is named, so that a new one cannot be forgotten here.
        let JobStart {
            profile,
            saved_work,
            restart,
            is_time_sliced,
            can_resize,
            // These matter only with a profile, or for a job that can be resized.
            dataset_stores: _,
            grows_at: _,
            duration: _,
            allocation: _,
            speed: _,
        } = *start;
        let has_limits = !self.cluster.plant.supplies.is_empty() || self.may_have_slow_gpus;
        profile == ProfileId::NONE
            && saved_work + restart == Time::ZERO
            && !(is_time_sliced || can_resize || has_limits)
    }

    /// Starts a job. The caller sees to the end of a steady job. Any other job reaches `Milestone::Finished`.
    #[inline(always)]
    pub fn start(&mut self, id: usize, start: JobStart<'_>) {
        if self.is_steady(&start) {
            self.steady.start(id, start.allocation, &self.cluster.plant)
        } else {
            self.track(id, start)
        }
    }

    /// Starts a job that is not steady.
    fn track(&mut self, id: usize, start: JobStart<'_>) {
        let JobStart {
            profile,
            duration,
            saved_work,
            restart,
            allocation,
            speed,
            dataset_stores,
            grows_at,
            ..
        } = start;
        let (load, _) = self.cluster.profiles[profile].phase_at(saved_work);
        *grown(&mut self.jobs, id) = Some(JobProgress {
            speed_key: SpeedKey { load: load.to_bits(), ..SpeedKey::unhindered(profile) },
            pause: None,
            duration,
            saved: saved_work,
            copied: saved_work,
            stall: None,
            grows_at,
            milestone: saved_work,
            left: 0.0,
            cells: SmallVec::new(),
            network_flow: None,
            storage_flow: None,
            placement: None,
            dataset_stores: dataset_stores.into(),
            is_dirty: false,
        });
        self.set_allocation(id, allocation, speed);
        match restart {
            Time::ZERO => self.resume_work(id),
            _ => self.begin_pause(id, Pause::Restart, restart.millis() as f64),
        }
    }

    /// Gives a job a larger or a smaller allocation. The job keeps its progress.
    pub fn resize(&mut self, id: usize, allocation: &Allocation, speed: NormalSpeed) {
        self.add_draw(id, -1);
        self.bottlenecks.remove(id, Resource::Power);
        self.set_allocation(id, allocation, speed);
        self.update_traffic(id);
    }

    /// Records a job's allocation, and puts its draw on the supplies of its nodes.
    fn set_allocation(&mut self, id: usize, allocation: &Allocation, speed: NormalSpeed) {
        let (plant, placement) = (&self.cluster.plant, &allocation.placement);
        let mut cells = SmallVec::new();
        for &part in placement.parts.iter().filter(|part| part.gpus > 0) {
            for (cell, nodes) in plant.split(part) {
                cells.push((cell, plant.cells[cell as usize].at_tdp(allocation.charge_on(part) * nodes)));
            }
        }
        let entries = cells.iter().flat_map(|&(cell, _)| &self.limit_map.entries[cell as usize]);
        let mut entries: SmallVec<[usize; 8]> =
            entries.copied().filter(|&entry| entry != self.limit_map.meter).collect();
        entries.sort_unstable();
        entries.dedup();
        self.bottlenecks.add(id, Resource::Power, entries.into_iter(), &self.solver);

        let progress = self.jobs[id].as_mut().expect("the job has started");
        let profile = &self.cluster.profiles[progress.speed_key.profile];
        let uses_network = profile.uses_network() && placement.nodes().nth(1).is_some();
        let uses_stores = (profile.storage.share > 0.0 && !progress.dataset_stores.is_empty())
            || matches!(profile.checkpoint, Some(Checkpointing { cost: CheckpointCost::Size(_), .. }));
        progress.cells = cells;
        progress.speed_key.gpu_model = speed.gpu_model.map(|index| index as u32);
        progress.speed_key.training = TrainingLayout::new(&self.cluster, profile, speed.gpu_model, placement);
        progress.speed_key.normal_speed = speed.factor.to_bits();
        progress.placement = (uses_network || uses_stores).then(|| Box::new(placement.clone()));
        self.add_draw(id, 1);
    }

    #[inline]
    pub fn stop(&mut self, id: usize, now: Time) {
        if self.tracked(id).is_some() { self.untrack(id, now) } else { self.steady.stop(id) }
    }

    fn untrack(&mut self, id: usize, now: Time) {
        self.speed_groups.leave(id, now);
        self.add_draw(id, -1);
        self.bottlenecks.remove(id, Resource::Power);
        self.remove_traffic(id);
        self.uploads.end(id, &mut self.solver);
        self.jobs[id] = None;
        self.reached.retain(|&(other, _)| other != id);
    }

    /// Sets the factor by which time-slicing lengthens a job's work from now on.
    pub fn set_time_slicing(&mut self, id: usize, times: f64) {
        self.progress_mut(id).speed_key.slicing = times.to_bits();
        self.invalidate(id);
    }

    /// Sets the faulty GPU that holds a job up from now on, if it has one.
    pub fn set_slow_gpu(&mut self, id: usize, slow_gpu: Option<SlowGpu>) {
        self.progress_mut(id).speed_key.slow_gpu = slow_gpu;
        self.invalidate(id);
    }

    /// The work that a job would keep, were it evicted now.
    pub fn saved(&self, id: usize) -> Time {
        self.tracked(id).map_or(Time::ZERO, |progress| progress.saved)
    }

    /// Whether a running job is not steady, so that its progress is kept here.
    pub fn is_tracked(&self, id: usize) -> bool {
        self.tracked(id).is_some()
    }

    pub fn is_paused(&self, id: usize) -> bool {
        self.tracked(id).is_some_and(|progress| progress.pause.is_some())
    }

    pub fn is_restarting(&self, id: usize) -> bool {
        self.tracked(id).is_some_and(|progress| progress.pause == Some(Pause::Restart))
    }

    /// A job's pace while it works, as of the last `settle`.
    pub fn pace(&self, id: usize) -> Pace {
        match self.tracked(id) {
            Some(progress) => progress.speed_key.pace(&self.cluster, &self.limit_map, &self.solver),
            None => Pace { time_per_work: 1.0, ..Pace::default() },
        }
    }

    /// The work that a job has yet to do, in milliseconds at full speed.
    pub fn work_left(&self, id: usize, now: Time) -> f64 {
        let progress = self.progress(id);
        (progress.duration - progress.milestone).millis() as f64
            + if progress.pause.is_some() { 0.0 } else { self.left_to_milestone(id, now) }
    }

    /// The work that a job has done, in milliseconds at full speed, unless it is steady.
    pub fn work_done(&self, id: usize, now: Time) -> Option<f64> {
        self.tracked(id).map(|progress| progress.duration.millis() as f64 - self.work_left(id, now))
    }

    /// The milliseconds until a job's restart is over.
    pub fn restart_left(&self, id: usize, now: Time) -> f64 {
        if self.is_restarting(id) { self.left_to_milestone(id, now) } else { 0.0 }
    }

    /// When a job will end if its pace holds, and each checkpoint has the stores to itself.
    pub fn expected_end(&self, id: usize, now: Time) -> Time {
        let progress = self.progress(id);
        let last =
            if progress.pause == Some(Pause::Checkpoint) { progress.milestone } else { progress.copied };
        let saves = self.profile(id).checkpoint.map_or(0, |checkpoint| {
            (progress.duration - last).millis().saturating_sub(1) / checkpoint.interval.millis()
        });
        let each = self.stall(id).or_else(|| self.checkpoint_duration(id)).unwrap_or_default();
        let paused = progress.pause.map_or(0.0, |_| self.left_to_milestone(id, now))
            + saves as f64 * each.millis() as f64;
        Time::rounded_up((paused + self.work_left(id, now) * self.pace(id).time_per_work - 1e-6).max(0.0))
            .map_or(Time::NEVER, |left| now + left)
    }

    /// How long it would take to write a checkpoint with the stores to itself, if the job makes any.
    pub fn checkpoint_duration(&self, id: usize) -> Option<Time> {
        self.tracked(id)?;
        Some(match self.profile(id).checkpoint?.cost {
            CheckpointCost::Duration(takes) => takes,
            CheckpointCost::Size(bytes) => {
                let nodes = self.node_count(id);
                let stores = self.stores_to_write(id);
                let slowest = stores.iter().map(|&(store, own)| {
                    f64::from(own) / nodes * bytes / self.cluster.fabric.stores[store].bandwidth
                });
                Time::from_seconds(slowest.fold(0.0, f64::max)).unwrap_or(Time::LIMIT)
            }
        })
    }

    /// Begins a checkpoint now, for all of which the job pauses. A checkpoint that is under way begins again, if its length
    /// is fixed or it is asynchronous.
    pub fn checkpoint_now(&mut self, id: usize, now: Time) {
        let is_timed = matches!(
            self.profile(id).checkpoint,
            Some(Checkpointing { cost: CheckpointCost::Duration(_), .. })
        );
        let left = self.left_to_milestone(id, now);
        match self.progress_mut(id) {
            progress @ JobProgress { pause: None, .. } => {
                progress.milestone = progress
                    .milestone
                    .saturating_sub(Time::from_millis((left - 1e-6).ceil() as u64))
                    .max(progress.copied)
            }
            JobProgress { pause: Some(Pause::Checkpoint), stall, .. } if is_timed || stall.is_some() => {
                *stall = None
            }
            _ => return,
        }
        self.speed_groups.leave(id, now);
        self.uploads.end(id, &mut self.solver);
        self.begin_checkpoint(id);
    }

    /// Moves a job that is due on to whatever follows its milestone.
    pub(super) fn pass_milestone(&mut self, id: usize, now: Time) {
        let beyond = self.speed_groups.leave(id, now).unwrap_or(0.0).min(0.0);
        let JobProgress { pause, milestone, duration, copied, stall, .. } = *self.progress(id);
        let checkpoint =
            self.profile(id).checkpoint.filter(|checkpoint| milestone == copied + checkpoint.interval);
        match (pause, checkpoint) {
            _ if stall.is_some() => self.begin_upload(id, now),
            (Some(pause), _) => self.end_pause(id, pause),
            _ if milestone == duration => self.reached.push((id, Milestone::Finished)),
            (_, Some(Checkpointing { stall: Some(_), .. })) => self.begin_stall(id, now),
            (_, Some(_)) => self.begin_checkpoint(id),
            _ => self.begin_phase(id, beyond),
        }
    }

    /// The milliseconds that it takes to write a checkpoint at full speed, which for one with a size is the highest rate.
    fn writing_time(&self, id: usize) -> f64 {
        match self.profile(id).checkpoint {
            Some(Checkpointing { cost: CheckpointCost::Size(bytes), .. })
                if self.checkpoint_duration(id) > Some(Time::ZERO) =>
            {
                bytes / self.node_count(id) / self.limit_map.top_rate * 1000.0
            }
            _ => self.checkpoint_duration(id).unwrap_or_default().millis() as f64,
        }
    }

    fn begin_checkpoint(&mut self, id: usize) {
        match self.writing_time(id) {
            0.0 => self.end_pause(id, Pause::Checkpoint),
            left => self.begin_pause(id, Pause::Checkpoint, left),
        }
    }

    fn stall(&self, id: usize) -> Option<Time> {
        self.profile(id).checkpoint?.stall
    }

    /// Pauses a job for an asynchronous checkpoint, which first has to wait for the one before.
    fn begin_stall(&mut self, id: usize, now: Time) {
        let (stall, left) = match self.stall(id).unwrap_or_default() {
            _ if self.uploads.has(id) => (Stall::AwaitingUpload, f64::INFINITY),
            Time::ZERO => return self.begin_upload(id, now),
            length => (Stall::Copying, length.millis() as f64),
        };
        self.progress_mut(id).stall = Some(stall);
        self.begin_pause(id, Pause::Checkpoint, left);
    }

    /// Lets a job work again, while the checkpoint that it has copied is written.
    fn begin_upload(&mut self, id: usize, now: Time) {
        let stores = if self.profile(id).checkpoint_size().is_some() {
            self.stores_to_write(id)
        } else {
            SmallVec::new()
        };
        let entries = self.store_entries(stores);
        let flow = (!entries.is_empty()).then(|| {
            let user =
                self.solver.add_user(0, self.limit_map.level_of_rate(self.limit_map.top_rate), &entries);
            (user, entries.iter().map(|&(limit, _)| limit).collect())
        });
        self.uploads.begin(id, self.writing_time(id), flow, now);
        let progress = self.progress_mut(id);
        (progress.copied, progress.stall) = (progress.milestone, None);
        self.reached.push((id, Milestone::Copied));
        self.resume_work(id);
    }

    pub(super) fn complete_upload(&mut self, id: usize, now: Time) {
        self.uploads.end(id, &mut self.solver);
        let progress = self.progress_mut(id);
        progress.saved = progress.copied;
        self.reached.push((id, Milestone::Uploaded));
        if self.progress(id).stall == Some(Stall::AwaitingUpload) {
            self.speed_groups.leave(id, now);
            self.begin_stall(id, now);
        }
    }

    /// Pauses a job for `left` milliseconds at full speed. The job keeps its draw, and has no traffic but the writing
    /// of a checkpoint.
    fn begin_pause(&mut self, id: usize, pause: Pause, left: f64) {
        let progress = self.progress_mut(id);
        progress.pause = Some(pause);
        progress.left = left;
        self.update_traffic(id);
    }

    fn end_pause(&mut self, id: usize, pause: Pause) {
        let progress = self.progress_mut(id);
        (progress.saved, progress.copied) = (progress.milestone, progress.milestone);
        self.reached.push((id, if pause == Pause::Restart { Milestone::Resumed } else { Milestone::Saved }));
        self.resume_work(id);
    }

    fn resume_work(&mut self, id: usize) {
        self.progress_mut(id).pause = None;
        self.begin_phase(id, 0.0);
        self.update_traffic(id);
    }

    /// Sets a job's load and its next milestone. `beyond` is 0 or less: minus the work that the job has already done
    /// past the last milestone.
    fn begin_phase(&mut self, id: usize, beyond: f64) {
        let profile = self.profile(id);
        let work = self.progress(id).milestone;
        let (load, end) = profile.phase_at(work);
        let interval = profile.checkpoint.map(|checkpoint| checkpoint.interval);
        if load.to_bits() != self.progress(id).speed_key.load {
            self.add_draw(id, -1);
            self.progress_mut(id).speed_key.load = load.to_bits();
            self.add_draw(id, 1);
        }
        if work >= self.progress(id).grows_at {
            self.progress_mut(id).grows_at = Time::NEVER;
            self.reached.push((id, Milestone::GrowthDue));
        }
        let progress = self.progress_mut(id);
        progress.milestone = end
            .min(progress.grows_at)
            .min(progress.duration)
            .min(interval.map_or(Time::NEVER, |every| progress.copied + every));
        progress.left = (progress.milestone - work).millis() as f64 + beyond;
        self.invalidate(id);
    }

    /// Puts a job's draw on the supplies, or with a sign of −1 takes the draw off.
    fn add_draw(&mut self, id: usize, sign: i64) {
        let JobProgress { speed_key, cells, .. } = self.jobs[id].as_ref().expect("the job has started");
        for &(cell, weight) in cells {
            self.supplies.load(
                cell,
                f64::from_bits(speed_key.load),
                sign * weight,
                &self.limit_map,
                &mut self.solver,
            );
        }
    }

    /// Puts a job's present traffic on the network and the stores, in place of its earlier traffic.
    pub(super) fn update_traffic(&mut self, id: usize) {
        self.invalidate(id);
        if self.progress(id).placement.is_none() {
            return;
        }
        self.remove_traffic(id);
        let (profile, progress) = (self.profile(id), self.progress(id));
        let (rate, stores) = match (progress.pause, profile.checkpoint) {
            (None, _) if profile.storage.share > 0.0 => (profile.storage.rate, self.stores_to_read(id)),
            (Some(Pause::Checkpoint), Some(Checkpointing { cost: CheckpointCost::Size(_), .. }))
                if progress.stall.is_none() =>
            {
                (self.limit_map.top_rate, self.stores_to_write(id))
            }
            _ => Default::default(),
        };
        let route = match (&progress.placement, progress.pause) {
            (Some(placement), None) => {
                let gpu_model = progress.speed_key.gpu_model.map(|index| index as usize);
                Some(Route::new(&self.cluster, profile, gpu_model, placement, &self.bandwidth_derates))
            }
            _ => None,
        };
        self.progress_mut(id).storage_flow =
            self.add_user(id, Resource::Storage, rate, self.store_entries(stores));
        let Some(route) = route else { return };
        let speed_key = &mut self.progress_mut(id).speed_key;
        (speed_key.network, speed_key.group) = (route.network, route.group);
        let uplinks = route
            .uplinks
            .iter()
            .map(|&(domain, load)| (self.limit_map.uplink(domain), weight_of_nodes(load)));
        let rate = route.network.map_or(route.rate, |cap| cap.rate());
        self.progress_mut(id).network_flow = self.add_user(id, Resource::Network, rate, uplinks.collect());
    }

    /// The solver's limit for each of some stores, with the weight of the nodes that use it.
    fn store_entries(&self, stores: StoreNodes) -> SmallVec<[(usize, i64); 4]> {
        stores
            .into_iter()
            .map(|(store, nodes)| (self.limit_map.store(store), weight_of_nodes(nodes.into())))
            .collect()
    }

    fn stores_to_read(&self, id: usize) -> StoreNodes {
        let JobProgress { dataset_stores, placement: Some(placement), .. } = self.progress(id) else {
            return SmallVec::new();
        };
        readers(
            &self.cluster,
            dataset_stores.iter().copied().filter(|&store| !self.is_store_lost[store]),
            placement,
        )
    }

    /// The stores that take a job's checkpoints, which are those of its dataset. A job without a dataset writes to
    /// the first live store that each node reaches, or else waits for one that is cut off.
    fn stores_to_write(&self, id: usize) -> StoreNodes {
        let JobProgress { dataset_stores, placement: Some(placement), .. } = self.progress(id) else {
            return SmallVec::new();
        };
        if dataset_stores.is_empty() {
            let with = |is_lost| {
                (0..self.is_store_lost.len()).filter(move |&store| self.is_store_lost[store] == is_lost)
            };
            readers(&self.cluster, with(false).chain(with(true)), placement)
        } else {
            self.stores_to_read(id)
        }
    }

    /// The number of nodes among which a job's checkpoint is divided. It is 0 if the job has no traffic.
    fn node_count(&self, id: usize) -> f64 {
        self.progress(id).placement.as_ref().map_or(0.0, |placement| placement.nodes().count() as f64)
    }

    /// Gives the solver traffic that wants `rate` through some limits, each with a weight. No limits need no user.
    fn add_user(
        &mut self,
        id: usize,
        resource: Resource,
        rate: f64,
        entries: SmallVec<[(usize, i64); 4]>,
    ) -> Option<ConsumerId> {
        if entries.is_empty() {
            return None;
        }
        let user = self.solver.add_user(0, self.limit_map.level_of_rate(rate), &entries);
        self.bottlenecks.add(id, resource, entries.iter().map(|&(limit, _)| limit), &self.solver);
        Some(user)
    }

    fn remove_traffic(&mut self, id: usize) {
        if let Some(user) = self.progress_mut(id).network_flow.take() {
            self.solver.remove_user(user);
            self.bottlenecks.remove(id, Resource::Network);
        }
        if let Some(user) = self.progress_mut(id).storage_flow.take() {
            self.solver.remove_user(user);
            self.bottlenecks.remove(id, Resource::Storage);
        }
    }

    fn left_to_milestone(&self, id: usize, now: Time) -> f64 {
        self.speed_groups.left(id, now).unwrap_or(self.progress(id).left).max(0.0)
    }

    fn profile(&self, id: usize) -> &Profile {
        &self.cluster.profiles[self.progress(id).speed_key.profile]
    }

    /// The progress of a running job, unless it is steady.
    #[inline]
    fn tracked(&self, id: usize) -> Option<&JobProgress> {
        self.jobs.get(id)?.as_ref()
    }

    fn progress(&self, id: usize) -> &JobProgress {
        self.jobs[id].as_ref().expect("the job has started")
    }

    fn progress_mut(&mut self, id: usize) -> &mut JobProgress {
        self.jobs[id].as_mut().expect("the job has started")
    }

    fn invalidate(&mut self, id: usize) {
        mark_dirty(&mut self.jobs, &mut self.dirty, id);
    }
}
