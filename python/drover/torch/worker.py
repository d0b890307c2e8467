"""The class that a training script uses."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Iterator
from types import TracebackType
from typing import Any, SupportsFloat

import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset

from drover.link import connect
from drover.torch.embedding import find_embeddings
from drover.torch.jobs import Job, PlainRun, StepsReached, or_null
from drover.torch.optimizers import Stepper
from drover.torch.order import BatchOrder, Restartable

_link = connect()
_RESERVED = ("step", "seconds", "epoch", "merged", "", ".")


def _setting(name: str, usual: float) -> float:
    return float(os.environ[name]) if _link else usual


def _number(value: SupportsFloat) -> float:
    return float(value.detach() if isinstance(value, torch.Tensor) else value)


def count_steps(batches: int) -> int:
    """How often a Worker steps its scheduler, when the whole job trains on so many batches.

    Workers that step together, as under bsp, make one step of several batches.
    """
    return math.ceil(batches / _setting("DROVER_BATCHES_PER_STEP", 1))


class Worker:
    """Trains `model` together with the other workers of `drover run`, or alone without it.

    Move the model to its device first. On entering the `with` block, it gets the job's weights. On
    leaving, it waits for the other workers, and gets the final ones.

    Args:
        scheduler: Stepped for you, once for each update of the model.
        scaler: A GradScaler. Scale the loss with it, and leave the rest to `step`.
        clip_norm: The greatest norm of a gradient. Under bsp it applies to the workers' mean.

    Attributes:
        rank: This worker's number, from 0.
        count: The job's workers.
    """

    _has_joined = False

    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        *,
        scheduler: Any = None,
        scaler: Any = None,
        clip_norm: float | None = None,
    ) -> None:
        self.rank = int(_setting("DROVER_WORKER", 0))
        self.count = int(_setting("DROVER_WORKERS", 1))
        self._model: nn.Module = getattr(model, "_orig_mod", model)  # Within torch.compile's.
        if isinstance(self._model, nn.parallel.DistributedDataParallel):
            raise ValueError("Worker takes the place of DistributedDataParallel; leave that out")
        self._stepper = Stepper(optimizer, scheduler, scaler, clip_norm)
        self._embeddings = find_embeddings(self._model).values()
        self._job: Job | PlainRun | None = None
        self._inside = False
        self._order: BatchOrder | None = None
        self._rows: int | None = None  # From `batches`, since the last step.

    def __enter__(self) -> Worker:
        if _link and Worker._has_joined:
            raise RuntimeError("a job has one Worker, entered once; put the whole loop inside it")
        Worker._has_joined = True
        self._job = Job(_link, self._model, self._stepper) if _link else PlainRun(self._stepper)
        self._inside = True
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> bool:
        job, self._inside = self._training(), False
        is_done = isinstance(error, StepsReached) or (
            isinstance(error, SystemExit) and not error.code
        )
        if error is None or is_done:
            job.leave()
        elif _link:
            _link.report(error)
        return isinstance(error, StepsReached)

    def _training(self) -> Job | PlainRun:
        if self._job is None or not self._inside:
            raise RuntimeError("call this inside `with drover.torch.Worker(...) as worker`")
        return self._job

    @property
    def steps(self) -> int:
        """The updates of the model so far, by all workers and in all launches."""
        return self._job.steps if self._job else 0

    @property
    def replaying(self) -> bool:
        """After a resume or a crash: whether the script has met only batches that were done."""
        return self._job is not None and self._job.replaying

    def batches(
        self,
        dataset: Any,
        batch_size: int = 1,
        *,
        epochs: int | None = None,
        shuffle: bool = True,
        drop_last: bool = False,
        sampler: Any = None,
        batch_sampler: Any = None,
        **loader_options: Any,
    ) -> Iterator[Any]:
        """This worker's share of the batches in `epochs` passes over a map-style dataset.

        Every worker must give the whole dataset. Each batch goes to one of them, and a faster one
        gets more. After a resume or a crash, those that were trained on are left out. Without
        `epochs` it makes one pass, and can be called again for the next.

        The other arguments are DataLoader's. When it ends, the model holds the servers' weights.
        """
        job = self._training()
        if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__getitem__"):
            raise TypeError(
                "batches needs a map-style Dataset; for a stream or a DataLoader, loop over it "
                "yourself, and divide it by worker.rank and worker.count"
            )
        passes = 1 if epochs is None else epochs
        if not isinstance(passes, int) or passes < 0 or not batch_size or batch_size < 1:
            raise ValueError("epochs must be a whole number from 0, and batch_size one from 1")
        if not loader_options.get("in_order", True):
            raise ValueError("in_order=False would lose the place in the data; leave it out")

        before = self._order
        order = self._order = BatchOrder(
            first=before.end if before else 0,
            first_epoch=before.first_epoch + before.epochs if before else 0,
            epochs=passes,
            seed=int(_setting("DROVER_SEED", 1)),
            dataset_size=len(dataset),
            batch_size=batch_size,
            shuffle=shuffle,
            drop_last=drop_last,
            sampler=sampler,
            batch_sampler=batch_sampler,
        )
        loading: deque[tuple[int, int]] = deque()  # The group's batches, and our rows, of each.

        def take_rows() -> Iterator[list[int]]:
            while numbers := job.take():
                # A member that is left without a batch repeats the leader's, which counts for 0.
                has_own = job.member < len(numbers)
                rows = order.rows(numbers[job.member if has_own else 0])
                loading.append((len(numbers), len(rows) if has_own else 0))
                yield rows

        loader = DataLoader(dataset, batch_sampler=Restartable(take_rows), **loader_options)
        job.begin(order, whole_run=epochs is not None)
        while job.has_batches():  # Some may have been given back since the loader ran dry.
            for batch in loader:
                count, rows = loading.popleft()
                job.use(count)
                self._rows = (self._rows or 0) + rows
                yield batch
                if self._order is not order:
                    raise RuntimeError(
                        "two calls of batches overlap; for a second dataset, such as one to "
                        "evaluate on, use a plain DataLoader"
                    )
            job.flush()  # If that comes too late for its round, its batches are given back too.
        self._rows = None
        job.rest()

    def step(self, loss: SupportsFloat | None = None, samples: int | None = None) -> None:
        """In place of optimizer.step() and zero_grad(). The model then has fresh weights.

        Args:
            loss: The batch's mean, for the metrics and for Oort.
            samples: The rows behind the gradient, which weigh it against other workers'. By
                default, those that `batches` has given since the last step, or else 1.
        """
        job = self._training()
        if samples is not None and samples < 1:
            raise ValueError(f"samples is {samples}; give a count from 1")
        if samples is None or self._rows == 0:
            samples = 1 if self._rows is None else self._rows
        self._rows = None
        for embedding in self._embeddings:
            embedding.step(self._stepper.scaler.get_scale() if self._stepper.scaler else 1)
        job.step(int(samples), math.nan if loss is None else _number(loss))

    def log(self, **figures: SupportsFloat) -> None:
        """Adds numbers to the table `log` of metrics.h5, inside the `with` block or after it."""
        if reserved := [name for name in figures if name in _RESERVED]:
            raise ValueError(f"the table has a column {reserved[0]!r} of its own; use another name")
        numbers = {name.replace("/", "_"): or_null(_number(x)) for name, x in figures.items()}
        if _link and self._job:
            _link.send({"log": numbers})
