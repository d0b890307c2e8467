"""A user's module, for test_gymnasium.py."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import WrapperSpec

SPACES = {
    "box": spaces.Box(-1, 1, (1,)),
    "torque": spaces.Box(10, 30, (1,)),
    "fine": spaces.Box(-0.1, 0.1, (2,), np.float64),
    "offset": spaces.Discrete(2, start=5),
    "colour": spaces.Box(0, 255, (30, 40, 3), np.uint8),
    "planes": spaces.Box(0, 1, (2, 24, 20)),
    "dict": spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(0, 1, (2, 2))),
    "sequence": spaces.Sequence(spaces.Discrete(2)),
}


class Probe(gym.Env):
    """Pays 1 a step for 5 steps, less the miss if it is to aim. It may misbehave at step `at`.

    `naps` are pairs of a step and the seconds that it takes.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(
        self, sees="box", does="offset", fault=None, at=0, ends=False, naps=(), render_mode=None
    ):
        self.observation_space, self.action_space = SPACES[sees], SPACES[does]
        self.fault, self.at, self.ends, self.render_mode = fault, at, ends, render_mode
        self.steps, self.naps = 0, dict(naps)
        print("this must not reach standard output")
        assert not [name for name in os.environ if name.startswith(("OMPI_", "PMIX_"))]
        if folder := os.environ.get("PROBE_PIDS"):
            helper = subprocess.Popen(["sleep", "600"])
            for pid in (os.getpid(), helper.pid):
                (Path(folder) / str(pid)).touch()

    def observe(self):
        self.seen = self.observation_space.sample()
        return self.seen

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return self.observe(), {}

    def step(self, action):
        assert action in self.action_space
        self.steps, self.age = self.steps + 1, self.age + 1
        if self.steps in self.naps:
            time.sleep(self.naps[self.steps])
        aims = self.action_space is SPACES["torque"]
        reward = 1 - abs(action[0] - 20 - 5 * self.seen[0]) / 5 if aims else 1
        if self.fault and self.steps == self.at:
            reward = self.misbehave()
        return self.observe(), reward, self.ends and self.age == 5, self.age == 5, {}

    def misbehave(self):
        if self.fault == "raise":
            raise KeyError("the \x1b[31mlever")
        if self.fault == "cause":
            try:
                {}["joint"]
            except KeyError as error:
                raise RuntimeError("it blew up") from error
        if self.fault == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        if self.fault == "exit":
            os._exit(3)
        if self.fault == "quit":
            sys.exit("enough")
        if self.fault == "nan":
            return np.nan
        time.sleep(self.fault)
        return 1

    def render(self):
        return np.full((4, 6, 3), self.age, np.uint8)


class PayOne(gym.RewardWrapper):
    def reward(self, reward):
        return 1


gym.register("Probe-v0", Probe, disable_env_checker=True)
PONG = {"entry_point": "ale_py.env:AtariEnv", "kwargs": {"game": "pong"}}
gym.register("ShortPong-v0", **PONG, max_episode_steps=20)
gym.register(
    "PaidPong-v0",
    **PONG,
    max_episode_steps=20,
    additional_wrappers=(WrapperSpec("PayOne", "own_environments:PayOne", {}),),
)
gym.register("RamPong-v0", "ale_py.env:AtariEnv", kwargs={"game": "pong", "obs_type": "ram"})
