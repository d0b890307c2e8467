"""CartPole with its two velocities left out, which only a policy with memory can balance."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np


def make(**arguments: Any) -> Any:
    env = gym.make("CartPole-v1", **arguments)
    space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    return gym.wrappers.TransformObservation(env, lambda seen: seen[::2], space)


gym.register("CartPoleNoVel-v1", make)
