//! The work that a running job has done since it started or last saved a checkpoint, and whether that work is kept.

use super::time_losses::Losses;
use super::work::{self, Progress};
use crate::base::units::{Gpus, Time};
use crate::model::Model;
use crate::scenario::RecordedState;
use crate::sim::Stop;
use crate::state::RunningJob;
use crate::workload::JobId;

/// A running job's time since its start or its last checkpoint.
#[derive(Clone, Copy)]
pub(super) struct Unsaved {
    pub job: JobId,
    pub gpus: Gpus,
    /// Whether the job runs at full speed throughout, so that it has no losses.
    pub is_steady: bool,
    /// The job's progress per millisecond, as `work::rate` gives it.
    pub rate: f64,
    /// When the job started or last saved a checkpoint.
    pub saved_at: Time,
    /// When the job was last resized or copied a checkpoint, or `saved_at` if that is later.
    pub since: Time,
    /// The job's losses up to `since`.
    pub losses_before: Losses,
    /// What the job did from `saved_at` to `since`.
    pub carried: ActiveTime,
}

/// Time in which a job was neither slowed nor paused.
#[derive(Clone, Copy, Default)]
pub(super) struct ActiveTime {
    /// The GPU time inside the measurement window, in `Gpus::parts` times milliseconds.
    pub measured: u128,
    /// The GPU time inside the window or not, in GPU-milliseconds.
    pub all: f64,
    pub progress: Progress,
}

impl std::ops::AddAssign for ActiveTime {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            measured: self.measured + other.measured,
            all: self.all + other.all,
            progress: self.progress + other.progress,
        };
    }
}

impl std::ops::Sub for ActiveTime {
    type Output = Self;

    fn sub(self, part: Self) -> Self {
        let progress = Progress {
            all: self.progress.all - part.progress.all,
            measured: self.progress.measured - part.progress.measured,
        };
        Self { measured: self.measured - part.measured, all: self.all - part.all, progress }
    }
}

impl Unsaved {
    #[inline]
    pub fn new(model: &Model, running: &RunningJob, is_steady: bool) -> Self {
        Self {
            job: running.job,
            gpus: running.allocation.charge,
            is_steady,
            rate: work::rate(model, running),
            saved_at: running.start,
            since: running.start,
            losses_before: Losses::default(),
            carried: ActiveTime::default(),
        }
    }

    /// Begins again with nothing. `losses` are the job's losses since it started.
    pub fn renewed(self, losses: Losses, now: Time) -> Self {
        Self { saved_at: now, since: now, losses_before: losses, carried: ActiveTime::default(), ..self }
    }

    /// The milliseconds from `since` to `now` in which the job was neither slowed nor paused. `losses` are the job's
    /// losses since it started.
    #[inline]
    pub fn active_millis(&self, losses: &Losses, now: Time) -> f64 {
        let hindered =
            (losses.slowed - self.losses_before.slowed) + (losses.paused - self.losses_before.paused);
        ((now - self.since).millis() as f64 - hindered).max(0.0)
    }
}

/// Why unsaved work is thrown away.
#[derive(Clone, Copy)]
pub(super) enum Waste {
    Evicted,
    Killed,
    Failed,
    NodeFail,
    OutOfMemory,
}

impl Waste {
    pub const COUNT: usize = 5;

    /// Why a job that stops loses its unsaved work, if it does. A replica's work is never lost. A job that the trace
    /// records as timed out keeps its work, since people often let a job go on to its limit on purpose.
    #[inline]
    pub fn at_stop(model: &Model, job: JobId, stop: Stop) -> Option<Self> {
        let state = model.workload.state(model.workload.job(job));
        match stop {
            Stop::Evicted if !model.workload.is_replica(job) => Some(Self::Evicted),
            Stop::Evicted | Stop::Moved | Stop::Cancelled => None,
            Stop::Killed if state == Some(RecordedState::Timeout) => None,
            Stop::Killed => Self::from_state(state).or(Some(Self::Killed)),
            Stop::Finished => Self::from_state(state),
        }
    }

    /// Why a job that is still running when the run ends loses its unsaved work, if it does. A job that is recorded
    /// as failing, and takes no checkpoints, will keep nothing.
    pub fn at_end(model: &Model, job: JobId) -> Option<Self> {
        let job = model.workload.job(job);
        match model.cluster.profiles[model.profile(job)].checkpoint {
            Some(_) => None,
            None => Self::from_state(model.workload.state(job)),
        }
    }

    #[inline]
    fn from_state(state: Option<RecordedState>) -> Option<Self> {
        match state? {
            RecordedState::Failed => Some(Self::Failed),
            RecordedState::NodeFail => Some(Self::NodeFail),
            RecordedState::OutOfMemory => Some(Self::OutOfMemory),
            RecordedState::Completed | RecordedState::Timeout | RecordedState::Cancelled => None,
        }
    }
}
