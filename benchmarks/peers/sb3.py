"""Stable-Baselines3 until the mean of 100 episodes reaches a target. It prints one line of JSON.

The settings are the tuned ones of RL Baselines3 Zoo.
"""

from __future__ import annotations

import argparse
import json
import time
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

POLE: dict[str, Any] = {
    "n_steps": 32,
    "batch_size": 256,
    "gae_lambda": 0.8,
    "gamma": 0.98,
    "n_epochs": 20,
    "learning_rate": lambda left: 0.001 * left,
    "clip_range": lambda left: 0.2 * left,
}
PENDULUM = {"n_steps": 1024, "gamma": 0.9, "learning_rate": 0.001}
# The environments, the steps, whether it normalises, and PPO's arguments.
TUNED: dict[str, tuple[int, int, bool, dict[str, Any]]] = {
    "CartPole-v1": (8, 100_000, False, POLE),
    "Acrobot-v1": (16, 1_000_000, True, {"n_steps": 256, "gae_lambda": 0.94, "n_epochs": 4}),
    "Pendulum-v1": (4, 100_000, False, PENDULUM | {"use_sde": True, "sde_sample_freq": 4}),
    "MountainCar-v0": (16, 1_000_000, True, {"n_steps": 16, "gae_lambda": 0.98, "n_epochs": 4}),
}


class StopAtTarget(BaseCallback):
    def __init__(self, target: float) -> None:
        super().__init__()
        self.target, self.reached = target, False

    def _on_step(self) -> bool:
        if any(self.locals["dones"]):
            returns = [episode["r"] for episode in self.model.ep_info_buffer]
            self.reached = len(returns) == 100 and bool(np.mean(returns) >= self.target)
        return not self.reached


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env", choices=TUNED)
    parser.add_argument("target", type=float)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    torch.set_num_threads(1)  # A second thread slows networks that are so small.
    count, steps, normalises, settings = TUNED[args.env]
    envs = make_vec_env(args.env, count, args.seed)
    if normalises:
        envs = VecNormalize(envs, gamma=settings.get("gamma", 0.99))
    model = PPO("MlpPolicy", envs, seed=args.seed, **settings)
    stop, start = StopAtTarget(args.target), time.perf_counter()
    model.learn(steps, stop)
    seconds = time.perf_counter() - start
    print(json.dumps({"reached": stop.reached, "steps": model.num_timesteps, "seconds": seconds}))


if __name__ == "__main__":
    main()
