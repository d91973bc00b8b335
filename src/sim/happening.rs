//! What the world tells those who measure it.

use crate::cluster::Occupancy;
use crate::fit::Reason;
use crate::scheduler::{ClassId, Run, Ticket};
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
    /// A waiting job has changed class.
    Moved {
        ticket: Ticket,
        class: ClassId,
    },
    Started {
        ticket: Ticket,
        run: &'a Run,
    },
    Finished {
        run: &'a Run,
    },
    /// From now on the jobs of this class wait for this reason. A class begins with `queue`.
    Blamed {
        class: ClassId,
        reason: Reason,
    },
    /// A pass is over, and things stay as they are until the next. `first` is the first waiting job's reason.
    Settled {
        occupancy: &'a Occupancy,
        first: Option<Reason>,
        declined: &'a [(ClassId, Ticket)],
    },
}

/// It only watches, and cannot change a run.
pub(crate) trait Observer {
    fn see(&mut self, now: Time, happening: &Happening<'_>);
}

/// Sees nothing.
impl Observer for () {
    fn see(&mut self, _: Time, _: &Happening<'_>) {}
}
