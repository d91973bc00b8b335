//! Keeps the number of classes bounded when nearly every job asks for its own CPUs or memory.
//!
//! Once there are very many classes, a new job is *parked* with all others of its shape, as if it asked for neither.
//! It gets a class of its own when there is room for one, or when a pass is about to try it. So it starts when it
//! would have anyway, but while parked it waits for `queue` where its CPUs or memory would have made that `topology`.

use super::queue::Waiter;
use super::{ClassId, Scheduler};
use crate::fit::NeedId;

const MANY_CLASSES: usize = 256;

impl Scheduler<'_> {
    pub(super) fn class_for(&mut self, need: NeedId) -> ClassId {
        let (own, [lightest, _]) = (self.queue.class(need, false), self.scene.needs.extremes(need));
        if need == lightest || !self.is_crowded() || self.queue.has_jobs(own) {
            return own;
        }
        self.has_parked = true;
        self.queue.class(lightest, true)
    }

    /// The same job, in the class of its own need.
    pub(super) fn unpark(&mut self, waiter: Waiter) -> Waiter {
        if !self.queue.is_parked(waiter.class) {
            return waiter;
        }
        let job = self.scene.workload.job(waiter.key.job());
        let class = self.queue.class(self.scene.needs.of(job), false);
        self.queue.remove(waiter);
        self.moves.push((self.queue.push(class, waiter.key, job.time_limit()), class));
        Waiter { class, ..waiter }
    }

    pub fn unpark_while_there_is_room(&mut self) {
        while self.has_parked
            && !self.is_crowded()
            && let Some(first) = self.queue.first_parked()
        {
            self.unpark(first);
        }
    }

    fn is_crowded(&self) -> bool {
        self.queue.active().len() >= MANY_CLASSES.max(self.scene.discipline.depth as usize)
    }
}
