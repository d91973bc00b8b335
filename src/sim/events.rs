//! What a run tells the observers that measure it.

use crate::base::units::Time;
use crate::cluster::{Allocation, Condition, Facility, Occupancy, Transition};
use crate::fit::Reason;
use crate::model::Model;
use crate::physics::{Physics, PhysicsEvent};
use crate::rules::{Place, Reservations};
use crate::state::{QueueHead, QueueSlot, RunningId, RunningJob, WaitGroup};
use crate::workload::JobId;

pub(crate) enum SimEvent<'a> {
    /// Time has passed up to now, and nothing has changed yet.
    TimePassed {
        physics: &'a Physics,
    },
    /// A contract covers a job that is about to be queued or rejected.
    Covered {
        job: JobId,
    },
    /// A job is turned away on arrival.
    Rejected {
        job: JobId,
    },
    /// A job has arrived, and is held until it is eligible.
    Ineligible {
        job: JobId,
    },
    /// A job that has just been queued counts as having waited since then, for the reason that this group has had last.
    Backdated {
        job: JobId,
        since: Time,
        group: WaitGroup,
    },
    CancelledWhileIneligible {
        job: JobId,
    },
    /// A job has become eligible, as most are on arrival, and has joined the queue.
    Queued {
        job: JobId,
        slot: QueueSlot,
    },
    /// An evicted job has joined the queue again. `place` is where the cause of its eviction lay.
    Requeued {
        job: JobId,
        slot: QueueSlot,
        cause: Eviction,
        place: Option<Place>,
    },
    /// A running job has joined the queue for more GPUs.
    GrowthRequested {
        job: JobId,
        id: RunningId,
        slot: QueueSlot,
    },
    /// A job has left the queue with nothing.
    Withdrawn {
        job: JobId,
        slot: QueueSlot,
        why: Withdrawal,
    },
    /// A job has taken its GPUs, which `occupancy` shows. If it `is_steady`, nothing will ever change its speed.
    Started {
        id: RunningId,
        running: &'a RunningJob,
        origin: Origin,
        is_steady: bool,
        occupancy: &'a Occupancy,
        physics: &'a Physics,
    },
    /// A job begins to make progress: as it starts, or once its restart is over.
    Resumed {
        id: RunningId,
        running: &'a RunningJob,
    },
    /// A job has finished a checkpoint, so its work so far is safe.
    Saved {
        id: RunningId,
    },
    /// A job has copied an asynchronous checkpoint off its GPUs, and works again.
    Copied {
        id: RunningId,
    },
    /// That checkpoint has been written, so the job's work up to the copy is safe.
    Uploaded {
        id: RunningId,
    },
    /// A scheduler is about to stop a job, which goes on from here. No eviction loses its work so far, but a failure of the
    /// job itself does.
    Suspending {
        id: RunningId,
        job: JobId,
    },
    /// A running job has another size from now on, which `occupancy` shows. It no longer waits to grow.
    Resized {
        id: RunningId,
        running: &'a RunningJob,
        before: &'a Allocation,
        occupancy: &'a Occupancy,
        physics: &'a Physics,
    },
    /// A job has given up its GPUs.
    Stopped {
        id: RunningId,
        running: &'a RunningJob,
        stop: Stop,
    },
    /// GPUs are held idle for a job, or are let go.
    Held {
        job: JobId,
        purpose: HoldPurpose,
        allocation: &'a Allocation,
        begins: bool,
    },
    /// Nodes have gone out of service, or come back.
    ConditionChanged(&'a Transition),
    /// One of the calendar's effects begins or ends.
    Effect {
        effect: usize,
        begins: bool,
    },
    /// A domain has `remaining_share` of its rating from now on.
    Derated {
        facility: Facility,
        remaining_share: f64,
    },
    /// A reservation of a shape has other nodes from now on.
    ReservationMoved {
        reservations: &'a Reservations,
        occupancy: &'a Occupancy,
    },
    /// Speeds or draws have changed.
    Physics(PhysicsEvent<'a>),
    /// A waiting job is in this group from now on. One that starts as it arrives never has a group.
    Grouped {
        job: JobId,
        slot: QueueSlot,
        group: WaitGroup,
    },
    /// The jobs of a group wait for this reason from now on. A new group has the reason `queue`.
    GroupReason {
        group: WaitGroup,
        reason: Reason,
        place: Option<Facility>,
    },
    /// The reason `quota` of a new group stands for the limit of this name.
    GroupLimit {
        group: WaitGroup,
        name: &'static str,
    },
    /// The queue and the occupancy stay as they are until the next instant.
    Settled {
        occupancy: &'a Occupancy,
        /// Each partition's first waiting job, in queue order.
        heads: &'a [QueueHead],
        /// The jobs whose reason is `policy`, in place of their group's `queue`.
        declined: &'a [QueueSlot],
    },
}

/// Where a job that starts comes from.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Queue(QueueSlot),
    Move(MoveCause),
}

/// Why a job holds GPUs on which it does no work.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum HoldPurpose {
    /// The job is to move to them.
    Move(MoveCause),
    /// The job has lost its other nodes, and waits for spares.
    Spares,
    /// Some of the job's pods are bound to them, and the others have no node yet.
    HalfStarted,
}

/// Why a running job is moved.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MoveCause {
    Throttled,
    Defragment,
    /// `Decision::Move`.
    Scheduler,
}

/// Why a job leaves the queue with nothing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Withdrawal {
    /// A replica that its service no longer wants, or a request to grow that is of no more use.
    Unwanted,
    /// `Decision::Reject`.
    Rejected,
    Cancelled,
}

/// Why a job gives up its GPUs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stop {
    Finished,
    /// The job has reached its time limit.
    Killed,
    /// The job's user, or the caller of the run, has ended the job.
    Cancelled,
    Evicted,
    /// The job has saved its work, and starts elsewhere at once.
    Moved,
}

/// Why a job was evicted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Eviction {
    Preemption,
    Power,
    Cooling,
    Failure,
    Maintenance,
}

impl Eviction {
    pub const ALL: [Self; 5] =
        [Self::Preemption, Self::Power, Self::Cooling, Self::Failure, Self::Maintenance];

    /// The cause for a job whose nodes or store get this condition. Retiring a node counts as maintenance.
    pub(super) fn from_condition(condition: Condition) -> Self {
        if condition == Condition::Failed { Self::Failure } else { Self::Maintenance }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Preemption => "preemption",
            Self::Power => "power",
            Self::Cooling => "cooling",
            Self::Failure => "failure",
            Self::Maintenance => "maintenance",
        }
    }
}

/// An observer only watches, and cannot change a run.
pub(crate) trait Observer {
    fn on_event(&mut self, model: &Model, now: Time, event: &SimEvent<'_>);
}

/// For a run that nobody watches.
impl Observer for () {
    fn on_event(&mut self, _: &Model, _: Time, _: &SimEvent<'_>) {}
}

impl Stop {
    /// Whether the job will never run again.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Evicted | Self::Moved)
    }
}
