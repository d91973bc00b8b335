//! What the world tells those who measure it.

use crate::cluster::Occupancy;
use crate::fit::Reason;
use crate::scheduler::{ClassId, Review, Run, Ticket};
use crate::units::Time;
use crate::workload::JobId;

pub(crate) enum Happening<'a> {
    Rejected {
        job: JobId,
    },
    Queued {
        job: JobId,
        class: ClassId,
        ticket: Ticket,
    },
    /// After an eviction.
    Requeued {
        job: JobId,
        class: ClassId,
        ticket: Ticket,
    },
    /// A waiting job has changed class.
    Moved {
        ticket: Ticket,
        class: ClassId,
    },
    Started {
        ticket: Ticket,
        run: &'a Run,
    },
    /// From now on a second of the job's work takes `step` seconds. It starts at 1.
    Paced {
        run: &'a Run,
        step: f64,
    },
    Stopped {
        run: &'a Run,
        stop: Stop,
    },
    /// From now on the jobs of this class wait for this reason. A class begins with `queue`.
    Blamed {
        class: ClassId,
        reason: Reason,
    },
    /// An instant is over, and things stay as they are until the next.
    Settled {
        occupancy: &'a Occupancy,
        review: Review<'a>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stop {
    Finished,
    /// At its time limit.
    Killed,
    Evicted,
}

/// It only watches, and cannot change a run.
pub(crate) trait Observer {
    fn see(&mut self, now: Time, happening: &Happening<'_>);
}

/// Sees nothing.
impl Observer for () {
    fn see(&mut self, _: Time, _: &Happening<'_>) {}
}
