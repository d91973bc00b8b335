//! Notices a run whose jobs are evicted for ever, and so would never end.

use crate::scheduler::Floor;
use crate::units::Time;

/// So many evictions with nothing gained, and ten more for each job that is left, are taken to mean for ever.
const PATIENCE: usize = 10_000;

#[derive(Clone, Default)]
pub(super) struct Futility {
    /// Since a job last ended or saved.
    evictions: usize,
    since: Time,
    pub is_plain: bool,
}

impl Futility {
    #[inline]
    pub fn note_gain(&mut self, now: Time) {
        (self.evictions, self.since) = (0, now);
    }

    pub fn note_eviction(&mut self, floor: &Floor<'_>, jobs_left: usize, now: Time) {
        self.evictions += 1;
        if self.evictions > PATIENCE + 10 * jobs_left {
            // A job that has been left alone all this time may yet finish.
            self.is_plain = floor.running().all(|(_, run)| run.start > self.since);
            self.note_gain(now);
        }
    }
}
