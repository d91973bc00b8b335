"""A Gymnasium environment in which an agent chooses the jobs to start. Importing this registers `rackwise/Schedule-v0`."""

from __future__ import annotations

import json
from typing import Any, Literal, Unpack

import gymnasium
import numpy as np
from numpy.typing import NDArray

from . import _native
from ._call import Call, Choice, Overrides, Scenario
from .warnings import _raise_all

__all__ = ["JOB_FEATURES", "SMALL_CLUSTER", "ScheduleEnv"]

JOB_FEATURES = ("is_present", "fits", "size", "time_limit", "waited")
"""An observation has these for each job of the window. Then come the free GPUs, the queue's length and the time of day."""

SMALL_CLUSTER: dict[str, Any] = {
    "nodes": {"n": {"count": 4, "gpu": "H100", "gpus": 8}},
    "workload": {"estimate": 2},
    "generate": {
        "jobs": {
            "count": 200,
            "rate": "9/h",
            "gpus": {1: 4, 2: 3, 4: 2, 8: 2, 16: 1},
            "duration": {"median": "30m", "p95": "4h"},
        }
    },
}
"""The default scenario: 200 jobs that ask for a little more than 32 GPUs can do."""


class ScheduleEnv(gymnasium.Env[NDArray[np.float32], np.int64]):
    """Stops at each moment at which one of the first `window` waiting jobs fits.

    Action i starts the ith of them, on the nodes that the placement policy chooses. The last action waits for the next
    event. An action that is masked waits too, or starts the first job that fits if nothing runs.
    """

    def __init__(
        self,
        scenario: Scenario | None = None,
        *,
        window: int = 16,
        reward: Literal["completion", "wait", "slowdown", "utilization"] = "completion",
        oracle: bool = False,
        policy: Choice | None = None,
        render_mode: None = None,
        **overrides: Unpack[Overrides],
    ) -> None:
        """`policy` is the placement policy. An `oracle` sees true durations in place of time limits."""
        is_default = scenario is None and overrides.get("trace") is None
        self._call = (
            Call().options(policy=policy).about(SMALL_CLUSTER if is_default else scenario, **overrides)
        )
        self._call.threads = 1
        self._core = _native.Environment(self._call, window, reward, oracle)
        self._mask = np.zeros(window + 1, np.int8)
        self.observation_space = gymnasium.spaces.Box(0, 1, (self._core.features(),), np.float32)
        self.action_space = gymnasium.spaces.Discrete(window + 1)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.float32], dict[str, Any]]:
        """`seed` is the scenario's, so `rackwise.run` with it has the same jobs. Without one, the next is drawn."""
        super().reset(seed=seed)
        observation, mask = self._core.reset(
            int(self.np_random.integers(2**32, 2**53)) if seed is None else seed
        )
        self._mask = np.frombuffer(mask, np.int8)
        return np.frombuffer(observation, np.float32), {"action_mask": self._mask}

    def step(self, action: np.int64 | int) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        (observation, mask), reward, terminated, truncated = self._core.step(int(action))
        self._mask = np.frombuffer(mask, np.int8)
        return (
            np.frombuffer(observation, np.float32),
            reward,
            terminated,
            truncated,
            {"action_mask": self._mask},
        )

    def action_masks(self) -> NDArray[np.bool_]:
        """Whether each action is allowed, as Stable-Baselines3's MaskablePPO asks for it."""
        return self._mask.astype(bool)

    def summary(self) -> dict[str, Any]:
        """The summary of the episode so far."""
        summary: dict[str, Any] = json.loads(self._core.summary())
        _raise_all(summary)
        return summary


# The core refuses a step before a reset, so the two wrappers that `gymnasium.make` would add only cost time.
gymnasium.register(
    "rackwise/Schedule-v0",
    entry_point="rackwise.gym:ScheduleEnv",
    order_enforce=False,
    disable_env_checker=True,
)
