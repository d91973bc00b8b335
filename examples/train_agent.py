"""Trains an agent for rackwise/Schedule-v0, and tries it on seeds that it has not seen.

The agent scores each job that fits by a weighted sum of its features, and starts the best. The cross-entropy method
finds the weights. It needs only NumPy and Gymnasium: python3 examples/train_agent.py
"""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from numpy.typing import NDArray

from rackwise.gym import JOB_FEATURES, SMALL_CLUSTER

# From an observation and the action mask to an action.
Agent: TypeAlias = Callable[[NDArray[np.float32], NDArray[np.int8]], int]
Environment: TypeAlias = gymnasium.Env[Any, Any]

TRAINING_SEEDS, TEST_SEEDS = range(1000), range(10_000, 10_050)


def linear(weights: NDArray[np.float64]) -> Agent:
    """Waiting has the score 0, so the weight of `is_present` says how eager the agent is."""

    def act(observation: NDArray[np.float32], mask: NDArray[np.int8]) -> int:
        jobs = observation[: (len(mask) - 1) * len(weights)].reshape(-1, len(weights))
        return int(np.where(mask, np.append(jobs @ weights, 0), -np.inf).argmax())

    return act


def mean_completion(environment: Environment, agent: Agent, seeds: Sequence[int]) -> float:
    """The mean job completion time in hours. The rewards of an episode add up to minus the sum of those times."""
    total = 0.0
    for seed in seeds:
        (observation, info), is_over = environment.reset(seed=seed), False
        while not is_over:
            observation, reward, terminated, truncated, info = environment.step(
                agent(observation, info["action_mask"])
            )
            total, is_over = total - float(reward), terminated or truncated
    return total / len(seeds) / int(SMALL_CLUSTER["generate"]["jobs"]["count"])


def train(environment: Environment, generations: int, random: np.random.Generator) -> NDArray[np.float64]:
    mean, deviation = np.zeros(len(JOB_FEATURES)), np.ones(len(JOB_FEATURES))
    for generation in range(generations):
        candidates = random.normal(mean, deviation, (40, len(mean)))
        seeds = random.choice(TRAINING_SEEDS, 8, replace=False).tolist()
        hours = np.array([mean_completion(environment, linear(weights), seeds) for weights in candidates])
        best = candidates[hours.argsort()[:8]]
        mean, deviation = best.mean(axis=0), best.std(axis=0) + 0.1
        print(f"generation {generation + 1}: {np.median(hours):.2f} h")
    return mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generations", type=int, default=15)
    environment, random = gymnasium.make("rackwise/Schedule-v0"), np.random.default_rng(1)
    agents: dict[str, Agent] = {
        "trained": linear(train(environment, parser.parse_args().generations, random)),
        "first that fits": lambda observation, mask: int(mask.argmax()),
        "random": lambda observation, mask: int(random.choice(np.flatnonzero(mask))),
    }
    print(f"Mean job completion time on {len(TEST_SEEDS)} other seeds:")
    for name, agent in agents.items():
        print(f"{mean_completion(environment, agent, TEST_SEEDS):6.2f} h  {name}")


if __name__ == "__main__":
    main()
