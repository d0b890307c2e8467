"""Small tasks with known answers, for test_rl.py and test_rl_updates.py."""

import itertools
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

FREE = spaces.Box(-np.inf, np.inf, (2,))


class Cue(gym.Env):
    """It shows one of four cues, and pays 1 for naming it, ten times over."""

    SEES = {  # noqa: RUF012
        "box": spaces.Box(-np.inf, np.inf, (4,)),
        "grey": spaces.Box(0, 255, (24, 24, 1), np.uint8),
        "board": spaces.Box(0, 1, (2, 6, 7)),
        "dict": spaces.Dict(
            eye=spaces.Box(0, 255, (21, 21, 3), np.uint8),
            depth=spaces.Box(0, 9, (10, 10)),
            hand=spaces.Discrete(2),
        ),
    }
    DOES = {  # noqa: RUF012
        "one": spaces.Discrete(4),
        "multi": spaces.MultiDiscrete([2, 2], start=[1, 5]),
        "binary": spaces.MultiBinary(2),
        "nested": spaces.Dict(a=spaces.Box(2, 4, (1,)), b=spaces.Tuple([spaces.Discrete(2)])),
    }

    def __init__(self, sees="box", does="one", pays=1):
        self.sees, self.does, self.pays = sees, does, pays
        self.observation_space, self.action_space = self.SEES[sees], self.DOES[does]

    def observe(self):
        self.cue = cue = int(self.np_random.integers(4))
        if self.sees == "box":
            return ((5000 + 300 * np.eye(4)[cue]) * [1, 1e-9, 1e-9, 1e3]).astype(np.float32)
        if self.sees == "dict":  # Half of the cue is in an image, and half beside it.
            depth = np.full((10, 10), 5, np.float32)
            depth[4, 3 * (cue // 2)] = 9
            return {"eye": np.zeros((21, 21, 3), np.uint8), "depth": depth, "hand": cue % 2}
        seen = np.zeros(self.observation_space.shape, self.observation_space.dtype)
        if self.sees == "board":
            seen[1, cue, self.np_random.integers(7)] = 1
        else:  # A faint ball.
            seen += 87
            seen[6 * cue + 2, self.np_random.integers(2, 22)] += 30
        return seen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.observe(), {}

    def step(self, action):
        assert action in self.action_space
        if self.does == "nested":
            action = 2 * (action["a"][0] > 3) + action["b"][0]
        elif self.does != "one":
            action = (action - getattr(self.action_space, "start", 0)) @ [2, 1]
        right, self.age = bool(action == self.cue), self.age + 1
        info = {"is_success": right, "a/b": {"c": np.float32(2)}, "step": 7, "text": "x"}
        return self.observe(), self.pays * float(right), self.age == 10, False, info


class Masked(gym.Env):
    """Three of its 20 actions are allowed at each step, and any other is an error."""

    action_space = spaces.Discrete(20)

    def __init__(self, source, empty_at=None):
        self.source, self.empty_at = source, empty_at
        parts = {"action_mask": spaces.MultiBinary(20)} if source == "observation" else {}
        self.observation_space = spaces.Dict(age=spaces.Discrete(6), **parts)
        if source == "method":
            self.action_masks = lambda: self.mask.astype(bool).tolist()

    def observe(self):
        self.mask = (self.np_random.permutation(20) < 3).astype(np.int8)
        self.mask *= self.age not in (self.empty_at, 5)
        told = {"action_mask": self.mask}
        seen = {"age": self.age} | (told if self.source == "observation" else {})
        return seen, told if self.source == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.observe()

    def step(self, action):
        assert self.mask[action], "a forbidden action"
        self.age += 1
        seen, info = self.observe()
        return seen, 1.0, False, self.age == 5, info


class Recall(gym.Env):
    """It shows a cue, and three steps later pays 1 for naming it."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.cue = 0, int(self.np_random.integers(2))
        return np.float32([2 * self.cue - 1]), {}

    def step(self, action):
        self.age += 1
        return (
            np.float32([0]),
            float(self.age == 4 and action == self.cue),
            self.age == 4,
            False,
            {},
        )


class Recorded(gym.Env):
    """Random episodes, of which each instance writes every step to a file of its own.

    With `units`, it shows the unit vectors in turn, so a linear policy acts out its weights.
    """

    numbers = itertools.count()

    def __init__(self, folder, image=False, joint=False, units=False):
        self.path = Path(folder, f"{next(self.numbers)}.jsonl")
        self.path.write_text("")
        self.image, self.joint, self.units = image, joint, units
        self.observation_space = vector = spaces.Box(-np.inf, np.inf, (3,))
        if image:
            pixels = spaces.Box(0, 255, (7, 6, 2), np.uint8)
            self.observation_space = spaces.Dict(pixels=pixels, vector=vector)
        both = spaces.Tuple([FREE, spaces.MultiDiscrete([2, 3])])
        self.action_space = FREE if units else both if joint else spaces.Discrete(5)

    def observe(self):
        random = self.np_random
        seen = np.eye(4, 3)[self.age] if self.units else random.normal(3, 2, 3)
        seen, self.inputs = seen.astype(np.float32), seen.tolist()
        if self.image:
            seen = {"pixels": random.integers(256, size=(7, 6, 2), dtype=np.uint8), "vector": seen}
            self.inputs = (seen["pixels"].ravel() / 255).tolist() + self.inputs
        self.mask = [True, *(random.random(3) < 0.7).tolist(), True]
        return seen, {"action_mask": np.array(self.mask)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.observe()

    def step(self, action):
        flat = [*action[1], *action[0]] if self.joint else np.ravel(action)
        step = {"inputs": self.inputs, "mask": self.mask, "action": [float(x) for x in flat]}
        self.age += 1
        seen, info = self.observe()
        draw = (self.age != 3) if self.units else self.np_random.random()
        step |= {"terminated": draw < 0.12, "truncated": 0.12 <= draw < 0.3}
        step |= {"reward": self.np_random.normal(), "next": self.inputs, "next_mask": self.mask}
        with self.path.open("a") as file:
            print(json.dumps(step), file=file)
        return seen, step["reward"], step["terminated"], step["truncated"], info


for task in (Cue, Masked, Recall, Recorded):
    gym.register(f"{task.__name__}-v0", task, disable_env_checker=True)
