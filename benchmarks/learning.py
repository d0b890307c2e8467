"""How soon drover rl learns the standard tasks, beside Stable-Baselines3."""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Sequence

from common import PEERS, Trained, heading, last_json_line, row, spread, train

MEMORY = "--model dense:64,tanh,lstm:32"
# The environment, its threshold, the steps that a published run took, and any flags.
TASKS = [
    ("CartPole-v1", 475, "67", ""),
    ("Acrobot-v1", -100, "64", ""),
    ("Pendulum-v1", -250, "67", ""),
    ("CartPoleNoVel-v1", 475, "", MEMORY),
    ("CartPoleNoVel-v1", 500, "100", f"{MEMORY} --env-steps 300000"),
    ("MountainCar-v0", -130, "100", ""),
    ("FrozenLake-v1", 0.7, "", ""),
    ("Taxi-v4", 7, "", ""),
]


def learn(name: str, flags: str, seed: int, ranks: int = 3) -> Trained:
    module = f"{PEERS}/hidden_velocities.py:" if "NoVel" in name else ""
    return train(ranks, f"--env gym:{module}{name} {flags} --seed {seed}", job="rl")


def until_target(runs: Sequence[Trained], key: str, unit: float = 1) -> list[float]:
    return [run[key] / unit if run["status"] == "target_reached" else math.inf for run in runs]


def thresholds(seeds: range) -> None:
    heading("Environment", "Threshold", "Flags", "Thousand steps", "Published", "Seconds")
    for name, target, published, flags in TASKS:
        runs = [learn(name, f"--target-return {target} {flags}", seed) for seed in seeds]
        steps = spread(until_target(runs, "env_steps", 1000), ".0f")
        seconds = spread(until_target(runs, "train_seconds"), ".1f")
        row(name, target, flags and f"`{flags}`", steps, published, seconds)


def algorithms(seeds: range) -> None:
    heading("Algorithm", "Ranks", "Thousand steps to 475", "Seconds")
    layouts = [(name, 3) for name in ("ppo", "appo", "impala", "a3c", "dqn", "es")]
    for name, ranks in [*layouts, ("a3c", 16), ("es", 16)]:
        flags = f"--env cartpole --algorithm {name} --target-return 475"
        runs = [train(ranks, f"{flags} --seed {seed}", job="rl") for seed in seeds]
        steps = spread(until_target(runs, "env_steps", 1000), ",.0f")
        row(f"`{name}`", ranks, steps, spread(until_target(runs, "train_seconds"), ".1f"))


def mujoco(seeds: range) -> None:
    heading("Environment", "Return at a million steps", "CleanRL's, as published")
    for name, published in (("Hopper-v5", "2,383"), ("HalfCheetah-v5", "1,443")):
        runs = [learn(name, "", seed) for seed in seeds]
        row(name, spread((run["mean_return"] for run in runs), ",.0f"), published)


def against_sb3(seeds: range) -> None:
    heading("Environment", "Its thousand steps", "Its seconds", "Drover's", "Ratio")
    for name, target, _, flags in (*TASKS[:3], TASKS[5]):
        peer = [os.environ["SB3_PYTHON"], PEERS / "sb3.py", name, target, "--seed"]
        theirs, ours = [], []
        for seed in seeds:
            theirs.append(last_json_line([*peer, seed]))
            run = learn(name, f"--target-return {target} {flags}", seed)
            ours += until_target([run], "train_seconds")
        steps = (each["steps"] / 1000 if each["reached"] else math.inf for each in theirs)
        seconds = [each["seconds"] for each in theirs]
        ratios = spread(mine / its for mine, its in zip(ours, seconds))
        row(name, spread(steps, ".0f"), spread(seconds, ".1f"), spread(ours, ".1f"), ratios)


def main() -> None:
    parts = {"thresholds": thresholds, "algorithms": algorithms, "mujoco": mujoco}
    parts["sb3"] = against_sb3
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    parts[args.part](range(1, args.seeds + 1))


if __name__ == "__main__":
    main()
