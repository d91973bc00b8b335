"""Runs the rackwise simulator, and returns its results as pandas frames.

A policy's process imports this package for each run, so pandas is imported only once it is needed.
"""

from ._command import RackwiseError, RackwiseWarning
from ._forecast import forecast
from ._runs import Run, run
from ._studies import compare, sweep
from .cluster import Domain, Fill, Job, Node, Room, Supply
from .policy import Event, Offer, Placement, Policy

__all__ = [
    "Domain",
    "Event",
    "Fill",
    "Job",
    "Node",
    "Offer",
    "Placement",
    "Policy",
    "RackwiseError",
    "RackwiseWarning",
    "Room",
    "Run",
    "Supply",
    "compare",
    "forecast",
    "run",
    "sweep",
]
