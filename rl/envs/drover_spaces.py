"""Gymnasium's spaces as the plain arrays of spaces.h. gym_host.py imports it."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

with contextlib.suppress(ImportError):  # The host reports it.
    import numpy as np
    from gymnasium import spaces

SMALLEST_IMAGE = 20
SMALLEST_BOARD = 3
SMALLEST_BOARD_IN_DICT = 6  # Smaller arrays are seldom worth a convolution of their own.


class RefusalError(Exception):
    """The user asked for something that cannot work."""


def leaves(space: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """The spaces within any Dicts and Tuples, each with the keys that lead to it."""
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        named = isinstance(space, spaces.Dict)
        for key, part in space.spaces.items() if named else enumerate(space.spaces):
            yield from leaves(part, (*path, key))
    else:
        yield path, space


def follow(value: Any, path: tuple[Any, ...]) -> Any:
    return functools.reduce(operator.getitem, path, value)


def holds_bytes(space: Any) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.high.max() == 255


class Image:
    """A Box that a convolution can take. Its `shape` has the channels last."""

    def __init__(self, path: tuple[Any, ...], space: Any, channels_first: bool) -> None:
        self.path, self.space, self.channels_first = path, space, channels_first
        self.shape = (*space.shape[1:], space.shape[0]) if channels_first else (*space.shape, 1)[:3]

    @staticmethod
    def find(path: tuple[Any, ...], space: Any, smallest: int) -> Image | None:
        if not isinstance(space, (spaces.Box, spaces.MultiBinary)):
            return None
        shape = list(space.shape)
        if len(shape) not in (2, 3):
            return None
        if len(shape) == 2 or min(shape[:2]) >= SMALLEST_IMAGE:
            first = False
        else:  # The sides are the two extents that are equal, or else the longer two.
            first = shape[0] != shape[1] and (shape[1] == shape[2] or shape[0] < shape[2])
            first = first or min(shape[1:]) >= SMALLEST_IMAGE
        image = Image(path, space, first)
        return image if min(image.shape[:2]) >= smallest else None

    def write(self, observation: Any, into: Any) -> None:
        values = np.asarray(follow(observation, self.path))
        if values.size != math.prod(self.shape):
            raise ValueError(f"an observation of shape {values.shape} is not in {self.space}")
        values = (values.transpose(1, 2, 0) if self.channels_first else values).reshape(self.shape)
        if into.shape != self.shape:  # It takes the nearest pixels.
            y, x = (np.arange(new) * old // new for new, old in zip(into.shape, self.shape[:2]))
            values = values[y[:, None], x]
        into[...] = values


class Observer:
    """Writes observations as a main array, and the floats that come with it if it is an image.

    Several images become the channels of one, at the size of the largest.
    """

    def __init__(self, space: Any, flat: bool) -> None:
        try:
            self.shape: tuple[int, ...] = (spaces.flatdim(space),)
        except (ValueError, NotImplementedError):
            raise RefusalError(
                f"its observation space is {space}, which has no fixed size; wrap it as a Box"
            ) from None

        self.space, self.is_box = space, isinstance(space, spaces.Box)
        self.images: list[Image] = []
        self.others: list[tuple[tuple[Any, ...], Any]] = []
        for path, part in leaves(space) if self.is_box or not flat else ():
            smallest = SMALLEST_BOARD_IN_DICT if path else SMALLEST_BOARD
            if image := Image.find(path, part, SMALLEST_IMAGE if flat else smallest):
                self.images.append(image)
            else:
                self.others.append((path, part))

        self.bytes, self.extra = bool(holds_bytes(space)), 0
        if self.images:
            sides = max((image.shape[:2] for image in self.images), key=math.prod)
            self.shape = (*sides, sum(image.shape[2] for image in self.images))
            self.bytes = all(holds_bytes(image.space) for image in self.images)
            self.extra = sum(spaces.flatdim(part) for _, part in self.others)

    def write(self, observation: Any, main: Any, extra: Any) -> None:
        if not self.images:
            values = observation if self.is_box else spaces.flatten(self.space, observation)
            values = np.asarray(values)
            if values.size != main.size:
                raise ValueError(f"an observation of shape {values.shape} is not in {self.space}")
            main[...] = values.ravel()
            return
        channel = 0
        for image in self.images:
            image.write(observation, main[..., channel : (channel := channel + image.shape[2])])
        if self.others:
            parts = [spaces.flatten(part, follow(observation, path)) for path, part in self.others]
            np.concatenate(parts, out=extra, casting="unsafe")


class Actions:
    """Makes an environment's action from the actor's, which is its choices and then its numbers."""

    def __init__(self, space: Any) -> None:
        self.parts: list[int] = []
        self.low: list[float] = []
        self.high: list[float] = []
        self.decode = self.decoder(space)

    def decoder(self, space: Any) -> Callable[[list[float]], Any]:
        if isinstance(space, spaces.Dict):
            named = {key: self.decoder(part) for key, part in space.spaces.items()}
            return lambda action: {key: decode(action) for key, decode in named.items()}
        if isinstance(space, spaces.Tuple):
            ordered = [self.decoder(part) for part in space.spaces]
            return lambda action: tuple(decode(action) for decode in ordered)
        if isinstance(space, spaces.Box) and space.dtype.kind == "f":
            return self.numbers(space)

        first, start = len(self.parts), getattr(space, "start", 0)
        if isinstance(space, spaces.Discrete):
            self.parts.append(int(space.n))
            start = int(start)
            return lambda action: int(action[first]) + start
        if isinstance(space, spaces.MultiDiscrete):
            self.parts += space.nvec.ravel().tolist()
        elif isinstance(space, spaces.MultiBinary):
            self.parts += [2] * math.prod(space.shape)
        else:
            raise RefusalError(
                f"its action space has {space}; wrap that as a Discrete, a MultiDiscrete, a "
                "MultiBinary, or a Box of floats"
            )
        own = slice(first, len(self.parts))
        return lambda action: np.array(action[own], space.dtype).reshape(space.shape) + start

    def numbers(self, box: Any) -> Callable[[list[float]], Any]:
        first = len(self.low)
        self.low += box.low.ravel().tolist()
        self.high += box.high.ravel().tolist()
        end = len(self.low)

        def decode(action: list[float]) -> Any:
            own = action[len(self.parts) + first : len(self.parts) + end]
            values = np.array(own, box.dtype).reshape(box.shape)
            # The actor has clipped them, but to bounds in float32.
            return values if box.dtype == np.float32 else values.clip(box.low, box.high)

        return decode

    def write_mask(self, mask: Any, into: Any) -> bool:
        """Returns whether it allows something in every part."""
        flat = np.concatenate([np.ravel(x) for x in mask]) if isinstance(mask, tuple) else mask
        if np.size(flat) != into.size:
            raise RefusalError(
                f"its action mask has {np.size(flat)} entries, for {into.size} choices; give one "
                "for each choice, or add --action-masks off"
            )
        into[...] = np.ravel(flat)
        if len(self.parts) == 1:
            return bool(into.any())
        return bool(np.logical_or.reduceat(into, np.cumsum([0, *self.parts[:-1]])).all())


def find_mask(env: Any, observation: Any, info: Any) -> Callable[[Any, Any], Any] | None:
    """From what a reset returned: how to get the mask of an observation and its info."""
    if isinstance(observation, Mapping) and "action_mask" in observation:
        return lambda observation, _: observation["action_mask"]
    if "action_mask" in info:
        return lambda _, info: info.get("action_mask")
    with contextlib.suppress(AttributeError):
        method = env.get_wrapper_attr("action_masks")
        return lambda *_: method()
    return None


def numbers_in(info: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """The finite ones, under names that any file can hold."""
    scalars = (int, float, np.integer, np.floating, np.bool_)
    for key, value in info.items():
        name = prefix + re.sub(r"\W", "_", str(key), flags=re.ASCII)
        if isinstance(value, Mapping):
            yield from numbers_in(value, name + "_")
        elif name and isinstance(value, scalars) and math.isfinite(value):
            yield name, float(value)
