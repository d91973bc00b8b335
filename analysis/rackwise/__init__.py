"""The rackwise simulator, in this process, with its results as pandas frames.

The `rackwise` command imports this package too, so pandas is imported only once it is needed.
"""

from ._bundle import bundle
from ._errors import RackwiseError, RackwiseWarning
from ._forecast import forecast
from ._questions import capacity, check, explain, failover, plan, remedies, validate
from ._runs import Run
from ._studies import compare, sweep
from .cluster import Cluster, Domain, Fill, Job, JobState, Node, Room, Supply
from .decisions import (
    Cancel,
    Explain,
    Move,
    Preempt,
    Propose,
    Refusal,
    Reject,
    Resize,
    Start,
    Suspend,
    WakeAt,
)
from .policy import Event, Offer, Placement, Policy
from .scheduler import Decisions, Scheduler, SchedulerEvent
from .simulation import Simulation, run

__all__ = [
    "Cancel",
    "Cluster",
    "Decisions",
    "Domain",
    "Event",
    "Explain",
    "Fill",
    "Job",
    "JobState",
    "Move",
    "Node",
    "Offer",
    "Placement",
    "Policy",
    "Preempt",
    "Propose",
    "RackwiseError",
    "RackwiseWarning",
    "Refusal",
    "Reject",
    "Resize",
    "Room",
    "Run",
    "Scheduler",
    "SchedulerEvent",
    "Simulation",
    "Start",
    "Supply",
    "Suspend",
    "WakeAt",
    "bundle",
    "capacity",
    "check",
    "compare",
    "explain",
    "failover",
    "forecast",
    "plan",
    "remedies",
    "run",
    "sweep",
    "validate",
]
