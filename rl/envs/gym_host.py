"""Runs a batch of Gymnasium environments for one of Drover's actors.

The program carries this file within it, and starts it with a socket on descriptor 3 and shared
memory on 4. It sends one line of JSON, and is answered with the spaces and the memory's layout.
Then each command is a byte: r to reset, s to step, p for a picture. Every answer is a verdict and
a length, as two 32-bit numbers, and then that much text. That of a step is a line of JSON for each
episode that ended, with the numbers in its last `info`.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import json
import math
import mmap
import os
import signal
import socket
import struct
import sys
import traceback
from pathlib import Path
from typing import Any, NamedTuple

from drover_spaces import Actions, Observer, RefusalError, find_mask, numbers_in

try:
    import gymnasium as gym
    import numpy as np

    MISSING = None
except ImportError as error:
    MISSING = error

MEMORY, LIFELINE = 4, 5
OK, BAD_INPUT, FAILED = range(3)
GOES_ON, TERMINATED, TRUNCATED, LIFE_LOST = range(4)  # As in ending.h.


class Frame(NamedTuple):
    """Views of one environment's frame in the shared memory."""

    main: Any
    extra: Any
    mask: Any


class Game:
    """One environment, with its observations as plain arrays."""

    def __init__(self, env: Any, request: dict[str, Any], atari: bool = False) -> None:
        self.env, self.number, self.age = env, request["number"], 0
        self.rate = float(env.metadata.get("render_fps") or 30)
        self.actions = Actions(env.action_space)
        self.observer = Observer(env.observation_space, request["flat"])
        self.shape = self.observer.shape
        self.atari_screen = atari and self.observer.bytes and self.shape[2:] in ((1,), (3,))
        self.info: Any = {}
        self.mask_of = None
        if request["masks"] and self.actions.parts and not atari:
            self.mask_of = find_mask(env, *env.reset(seed=request["seed"] % 2**31))

    def write(self, observation: Any, frame: Frame, last: bool = False) -> None:
        self.observer.write(observation, frame.main, frame.extra)
        if self.mask_of is None:
            return
        mask = self.mask_of(observation, self.info)
        if mask is not None and self.actions.write_mask(mask, frame.mask):
            return
        if not last:
            raise RefusalError(
                f"the action mask of environment {self.number} "
                f"{'is missing' if mask is None else 'allows nothing'} at step {self.age} of its "
                "episode; end the episode there, or allow an action"
            )
        frame.mask[...] = True  # No action follows.

    def reset(self, frame: Frame, seed: int | None = None) -> None:
        self.age = 0
        observation, self.info = self.env.reset(seed=seed)
        self.write(observation, frame)

    def step(self, action: list[float], frame: Frame) -> tuple[float, int]:
        self.age += 1
        observation, reward, terminated, truncated, self.info = self.env.step(
            self.actions.decode(action)
        )
        self.write(observation, frame, terminated or truncated)
        return reward if isinstance(reward, float) else float(np.asarray(reward).item()), (
            TERMINATED if terminated else TRUNCATED if truncated else GOES_ON
        )

    def picture(self) -> Any:
        return self.env.render()


class AtariGame(Game):
    """The usual preprocessing (Mnih et al., 2015), but for the resizing, which the actor does.

    It drives the emulator itself, past any wrapper, so it is only for the games as ALE has them.
    The emulator takes nine tenths of the time, and ale-py's vector environment is no faster.
    """

    REPEATS = 4
    MOST_NOOPS = 30

    def __init__(self, env: Any, request: dict[str, Any]) -> None:
        super().__init__(env, request, atari=True)
        self.ale = env.unwrapped.ale
        self.buttons = env.unwrapped._action_set
        self.shape = (*self.ale.getScreenDims(), 1)
        self.earlier = np.zeros(self.shape[:2], np.uint8)
        self.rate = 60 / self.REPEATS

    def reset(self, frame: Frame, seed: int | None = None) -> None:
        self.env.reset(seed=seed)
        for _ in range(self.env.np_random.integers(1, self.MOST_NOOPS + 1)):
            self.ale.act(0)
            if self.ale.game_over():
                self.env.reset()
        self.ale.getScreenGrayscale(frame.main[..., 0])

    def step(self, action: list[float], frame: Frame) -> tuple[float, int]:
        ale, button, screen = self.ale, self.buttons[int(action[0])], frame.main[..., 0]
        lives, reward = ale.lives(), 0
        for _ in range(self.REPEATS - 1):
            reward += ale.act(button)
        ale.getScreenGrayscale(self.earlier)
        reward += ale.act(button)
        ale.getScreenGrayscale(screen)
        np.maximum(screen, self.earlier, out=screen)  # Some sprites show only on every other frame.

        life_lost = ale.lives() < lives
        if ale.game_truncated() and not life_lost and not ale.game_over(with_truncation=False):
            return reward, TRUNCATED
        return reward, TERMINATED if ale.game_over() else LIFE_LOST if life_lost else GOES_ON

    def picture(self) -> Any:
        return self.ale.getScreenRGB()


def import_file(path: Path) -> None:
    """As `python FILE` would find its neighbours, but under its own name."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if not (path.is_file() and spec and spec.loader):
        raise RefusalError(f"there is no Python file {path}; check the path, on every host")
    sys.path.insert(0, str(path.parent))
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    spec.loader.exec_module(module)


def register(name: str) -> str:
    """Has the module or the file that defines the environment register it, and returns its ID."""
    source, _, name = name.rpartition(":")
    if source.endswith(".py") or "/" in source:
        import_file(Path(source))
    elif source:
        importlib.import_module(source)
    if name not in gym.registry:
        try:
            ale = importlib.import_module("ale_py")
            ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
        except ModuleNotFoundError:
            if name.startswith("ALE/") or "NoFrameskip" in name:
                raise
    return name


def atari_spec(name: str) -> Any:
    """Its registration, if it is an Atari game. With no version, that is the latest."""
    specs = [s for known, s in gym.registry.items() if name in (known, known.rpartition("-v")[0])]
    spec = max(specs, key=lambda s: s.version or 0, default=None)
    return spec if spec and str(spec.entry_point).startswith("ale_py") else None


def is_stock_game(spec: Any, arguments: dict[str, Any]) -> bool:
    """Whether the usual preprocessing would leave out nothing that was asked for."""
    asked = {**spec.kwargs, **arguments}
    return (
        asked.get("obs_type") != "ram"
        and not asked.get("continuous")
        and spec.kwargs.get("frameskip", 4) in (1, 4, (2, 5))
        and spec.max_episode_steps is None
        and not getattr(spec, "additional_wrappers", ())
    )


def make_game(name: str, request: dict[str, Any]) -> Game:
    arguments = json.loads(request["arguments"] or "{}")
    atari = atari_spec(name)
    if atari and is_stock_game(atari, arguments):
        if arguments.keys() & {"frameskip", "max_episode_steps"}:
            raise RefusalError(
                "Atari's preprocessing takes the place of frameskip and max_episode_steps; leave "
                "them out of --env-args, or give max_num_frames_per_episode"
            )
        return AtariGame(gym.make(name, frameskip=1, **arguments), request)
    if request["watched"]:
        arguments["render_mode"] = "rgb_array"
    env = gym.make(name, **arguments)
    return Game(env, request, bool(atari) and not arguments.get("continuous"))


class Host:
    def __init__(self, link: socket.socket) -> None:
        self.link = link
        self.games: list[Game] = []

    def answer(self, text: str = "", verdict: int = OK) -> None:
        body = text.encode(errors="replace")
        self.link.sendall(struct.pack("=II", verdict, len(body)) + body)

    def serve(self) -> None:
        request = json.loads(self.link.makefile("rb").readline())
        if MISSING:
            raise MISSING
        try:
            name = register(request["id"])
            for number in range(request["count"]):
                self.games.append(make_game(name, request | {"number": number}))
        except (gym.error.UnregisteredEnv, gym.error.DeprecatedEnv) as error:
            raise RefusalError(
                f"{error} For one of your own, write gym:FILE.py:ID or gym:MODULE:ID; "
                "Atari needs ale-py. "
                "Gymnasium knows " + ", ".join(list(gym.registry)[:60])
            ) from None

        layout = self.offer()
        command = self.link.recv(1)  # By now the memory has its size.
        if command:
            self.map(layout)
        while command:
            if command == b"s":
                self.step()
            elif command == b"r":
                for index, (game, frame) in enumerate(zip(self.games, self.frames)):
                    game.reset(frame, (request["seed"] + index) % 2**31)
                self.answer()
            else:
                self.send_picture()
            command = self.link.recv(1)

    def frame_type(self) -> Any:
        """As Spaces lays a frame out."""
        game = self.games[0]
        fields = [
            ("main", np.uint8 if game.observer.bytes else np.float32, game.shape),
            ("extra", np.float32, (game.observer.extra,)),
            ("mask", np.bool_, (sum(game.actions.parts) if game.mask_of else 0,)),
        ]
        return np.dtype(fields, align=bool(game.observer.extra or game.mask_of))

    def offer(self) -> dict[str, tuple[int, tuple[int, ...], Any]]:
        """Describes the spaces, and returns each array's offset, shape and type."""
        game, count = self.games[0], len(self.games)
        parts, low, high = game.actions.parts, game.actions.low, game.actions.high
        arrays = {
            "actions": ((count, len(parts) + len(low)), np.float32),
            "rewards": ((count,), np.float32),
            "endings": ((count,), np.uint8),
            "frames": ((count,), self.frame_type()),
            "final_frames": ((count,), self.frame_type()),
        }
        layout, size = {}, 0
        for name, (shape, kind) in arrays.items():
            layout[name] = (size, shape, kind)
            size += -(-math.prod(shape) * np.dtype(kind).itemsize // 64) * 64
        single = len(parts) == 1 and not low
        offer = {
            "shape": [int(extent) for extent in game.shape],
            "bytes": game.observer.bytes,
            "extra": int(game.observer.extra),
            "masked": game.mask_of is not None,
            "tabular": isinstance(game.observer.space, gym.spaces.Discrete),
            "choices": parts[0] if single else 0,
            "parts": [] if single else parts,
            "low": [repr(bound) for bound in low],
            "high": [repr(bound) for bound in high],
            "atari": game.atari_screen,
            "rate": game.rate,
            "size": size,
            "offsets": {name: place[0] for name, place in layout.items()},
        }
        self.answer(json.dumps(offer))
        return layout

    def map(self, layout: dict[str, tuple[int, tuple[int, ...], Any]]) -> None:
        memory = mmap.mmap(MEMORY, 0)
        self.arrays: dict[str, Any] = {
            name: np.ndarray(shape, kind, memory, at) for name, (at, shape, kind) in layout.items()
        }
        fields = [self.arrays["frames"][name] for name in Frame._fields]
        self.frames = [Frame(*views) for views in zip(*fields)]

    def step(self) -> None:
        arrays, told = self.arrays, ""
        rewards, endings = arrays["rewards"], arrays["endings"]
        for game, action, frame in zip(self.games, arrays["actions"].tolist(), self.frames):
            index = game.number
            rewards[index], ending = game.step(action, frame)
            endings[index] = ending
            if ending == TRUNCATED:
                arrays["final_frames"][index] = arrays["frames"][index]
            if ending in (TERMINATED, TRUNCATED):
                if game.info and (numbers := dict(numbers_in(game.info))):
                    told += json.dumps(numbers) + "\n"
                game.reset(frame)
        self.answer(told)

    def send_picture(self) -> None:
        pixels = np.asarray(self.games[0].picture())
        if pixels.ndim != 3 or pixels.shape[2] < 3:
            raise RefusalError("its render() gives no rgb_array, so it cannot be recorded")
        self.answer(json.dumps(pixels.shape[:2]))
        self.link.sendall(pixels[..., :3].astype(np.uint8).tobytes())


def explain(error: BaseException) -> tuple[str, int]:
    """A message for the user, and its verdict."""
    if isinstance(error, RefusalError):
        return str(error), BAD_INPUT
    if isinstance(error, ModuleNotFoundError) or type(error).__name__ == "DependencyNotInstalled":
        package = getattr(error.__cause__ or error, "name", None) or "it"
        return (
            f"{sys.executable} lacks a package ({error}); install {package} there with pip, add "
            "its folder to PYTHONPATH, or give --python one that has it"
        ), BAD_INPUT
    trace = traceback.TracebackException.from_exception(error)
    where = f"{trace.stack[-1].filename}:{trace.stack[-1].lineno}"
    whole = "".join(trace.format()).rstrip()
    return f"{type(error).__name__}: {error} (at {where})\n{whole}", FAILED


def main(link: socket.socket) -> None:
    os.closerange(LIFELINE + 1, 4096)  # MPI's own, which it does not close on exec.
    os.set_inheritable(link.fileno(), False)
    # A batch system sends these to every process, and the job needs this one while it saves.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
        signal.signal(number, lambda *_: None)

    host = Host(link)
    try:
        host.serve()
    except BaseException as error:  # Whatever a user's code raises, sys.exit() included.
        with contextlib.suppress(OSError):
            host.answer(*explain(error))
    for game in host.games:
        with contextlib.suppress(Exception):
            game.env.close()


if __name__ == "__main__":
    main(globals()["link"])
