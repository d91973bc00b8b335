"""The Gymnasium environment."""

import subprocess
import sys
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rackwise
from rackwise.gym import SMALL_CLUSTER

ID = "rackwise/Schedule-v0"


def play(environment, choose, seed=3):
    """The sum of the rewards, and whether the episode was truncated."""
    (_, info), total = environment.reset(seed=seed), 0
    while True:
        observation, reward, terminated, truncated, info = environment.step(choose(info["action_mask"]))
        assert observation in environment.observation_space
        total += reward
        if terminated or truncated:
            return total, truncated


def test_it_passes_gymnasiums_checker():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gymnasium.make(ID).unwrapped)


def test_taking_the_first_job_that_fits_is_greedy_backfill():
    environment = gymnasium.make(ID, window=200)
    play(environment, np.argmax)
    greedy = rackwise.run(SMALL_CLUSTER, seed=3, set={"scheduler.backfill": "greedy"})
    assert environment.unwrapped.summary()["digest"] == greedy.summary["digest"]


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        ("completion", lambda summary: -200 * summary["completion"]["mean"] / 3600),
        ("wait", lambda summary: -200 * summary["wait"]["mean"] / 3600),
        ("slowdown", lambda summary: -200 * summary["slowdown"]["mean"]),
        ("utilization", lambda summary: summary["gpu_hours"]["productive"] / 32),
    ],
)
def test_the_rewards_add_up_to_the_summarys_figure_whatever_the_actions(reward, expected):
    environment = gymnasium.make(ID, reward=reward, window=4)
    environment.action_space.seed(1)
    total, truncated = play(environment, lambda mask: environment.action_space.sample())
    assert not truncated and total == pytest.approx(expected(environment.unwrapped.summary()))


def test_the_mask_and_the_observation_show_what_fits():
    jobs = {
        "a": {"gpus": 6, "duration": 100},
        "b": {"gpus": 4, "duration": 3600},
        "c": {"gpus": 2, "duration": 5, "time_limit": 3600},
    }
    scenario = {"nodes": {"n": {"count": 1, "gpu": "H100", "gpus": 8}}, "jobs": jobs, "until": 1000}
    environment = gymnasium.make(ID, scenario=scenario, window=3)
    assert list(environment.reset(seed=1)[1]["action_mask"]) == [1, 1, 1, 0]
    observation = environment.step(0)[0]
    assert list(environment.unwrapped.action_masks()) == [False, True, False, True]
    assert list(observation) == pytest.approx([1, 0, 0.5, 0, 0, 1, 1, 0.25, 0.5, 0, *[0] * 5, 0.25, 0.4, 0])
    assert play(environment, np.argmax)[1]


def test_the_example_beats_random_on_other_seeds(scenarios):
    command = [sys.executable, scenarios.parent / "examples/train_agent.py", "--generations=3"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-3:]
    hours = {line.split(" h  ")[1]: float(line.split()[0]) for line in lines}
    assert hours["trained"] < 0.9 * hours["random"]


def test_the_agent_is_the_only_scheduler():
    with pytest.raises(rackwise.RackwiseError, match="the agent is the scheduler"):
        gymnasium.make(ID, policy="srtf")
