//! Asynchronous checkpoints that are being written, while their jobs go on working.

use smallvec::SmallVec;

use super::curve::TOP;
use super::limit_map::share_of_level;
use super::solver::{ConsumerId, Solver};
use crate::base::units::Time;

/// One checkpoint on its way to the stores.
#[derive(Clone)]
struct Upload {
    /// The index of the running job.
    id: usize,
    /// The milliseconds that are left as of `since`, at full speed.
    left: f64,
    since: Time,
    /// The share of full speed that the stores allow.
    speed: f64,
    /// The solver's entry, with the limits of the stores. A write of fixed length has none.
    flow: Option<(ConsumerId, SmallVec<[usize; 2]>)>,
}

/// All uploads. They are few, so each is looked at whenever the solver has run.
#[derive(Clone, Default)]
pub(super) struct Uploads(Vec<Upload>);

impl Upload {
    fn end(&self) -> Time {
        match self.left {
            ..=1e-6 => self.since,
            left => Time::rounded_up(left / self.speed - 1e-6).map_or(Time::NEVER, |left| self.since + left),
        }
    }
}

impl Uploads {
    pub fn begin(
        &mut self,
        id: usize,
        left: f64,
        flow: Option<(ConsumerId, SmallVec<[usize; 2]>)>,
        now: Time,
    ) {
        self.0.push(Upload { id, left, since: now, speed: 1.0, flow });
    }

    pub fn has(&self, id: usize) -> bool {
        self.0.iter().any(|upload| upload.id == id)
    }

    /// Ends a job's upload, if it has one, whether or not that is complete.
    pub fn end(&mut self, id: usize, solver: &mut Solver) {
        if let Some(index) = self.0.iter().position(|upload| upload.id == id)
            && let Some((user, _)) = self.0.remove(index).flow
        {
            solver.remove_user(user);
        }
    }

    #[inline]
    pub fn next_time(&self) -> Time {
        self.0.iter().map(Upload::end).min().unwrap_or(Time::NEVER)
    }

    /// A running job whose upload is complete.
    #[inline]
    pub fn due(&self, now: Time) -> Option<usize> {
        self.0.iter().find(|upload| upload.end() <= now).map(|upload| upload.id)
    }

    /// Gives each upload the speed that the solver's present levels allow.
    pub fn update_speeds(&mut self, solver: &Solver, now: Time) {
        for upload in &mut self.0 {
            let level =
                upload.flow.iter().flat_map(|(_, limits)| limits).map(|&limit| solver.level(limit)).min();
            let speed = level.filter(|&level| level < TOP).map_or(1.0, share_of_level);
            if speed != upload.speed {
                upload.left -= (now - upload.since).millis() as f64 * upload.speed;
                (upload.since, upload.speed) = (now, speed);
            }
        }
    }
}
