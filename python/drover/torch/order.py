"""Which rows make each batch. Every worker works that out alike, from the seed."""

from __future__ import annotations

import contextlib
import functools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch


@contextlib.contextmanager
def _seeded(seed: int, generators: list[torch.Generator]) -> Iterator[None]:
    """Seeds all that a sampler is likely to draw from, and then puts it back as it was."""
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(divmod(seed, 1 << 32))
        for generator in [torch.default_generator, *generators]:
            stack.callback(generator.set_state, generator.get_state())
            generator.manual_seed(seed)
        yield


@dataclass
class BatchOrder:
    """One call of `Worker.batches`. Its batches and epochs are numbered on from the call before."""

    first: int
    first_epoch: int
    epochs: int
    seed: int
    dataset_size: int
    batch_size: int
    shuffle: bool
    drop_last: bool
    sampler: Any = None
    batch_sampler: Any = None

    def __post_init__(self) -> None:
        given = (self.sampler, self.batch_sampler, getattr(self.batch_sampler, "sampler", None))
        self._samplers = [sampler for sampler in given if sampler is not None]
        if any(getattr(sampler, "num_replicas", 1) > 1 for sampler in self._samplers):
            raise ValueError("batches divides the data itself; leave out the DistributedSampler")
        if self.batch_sampler is not None:
            self.batches_per_epoch = len(self.batch_sampler)
        else:
            rows = self.dataset_size if self.sampler is None else len(self.sampler)
            whole, rest = divmod(rows, self.batch_size)
            self.batches_per_epoch = whole + (rest > 0 and not self.drop_last)
        self.end = self.first + self.epochs * self.batches_per_epoch
        self._epoch = functools.lru_cache(maxsize=2)(self._draw)

    def rows(self, batch: int) -> list[int]:
        epoch, place = divmod(batch - self.first, self.batches_per_epoch)
        order = self._epoch(self.first_epoch + epoch)
        if self.batch_sampler is not None:
            return list(order[place])
        rows = order[place * self.batch_size : (place + 1) * self.batch_size]
        return rows.tolist() if isinstance(rows, np.ndarray) else list(rows)

    def _draw(self, epoch: int) -> Sequence[Any] | np.typing.NDArray[np.int64]:
        rng = np.random.default_rng([self.seed, epoch])
        if not self._samplers:
            return rng.permutation(self.dataset_size) if self.shuffle else range(self.dataset_size)
        generators = []
        for sampler in self._samplers:
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)
            if isinstance(getattr(sampler, "generator", None), torch.Generator):
                generators.append(sampler.generator)
        with _seeded(int(rng.integers(1 << 62)), generators):
            return list(self.sampler if self.batch_sampler is None else self.batch_sampler)


@dataclass
class Restartable:
    """A batch sampler that calls a generator function afresh each time that it is iterated."""

    start: Callable[[], Iterator[list[int]]]

    def __iter__(self) -> Iterator[list[int]]:
        return self.start()
