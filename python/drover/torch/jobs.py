"""What a Worker takes part in: a job of `drover run`, or a plain run in one process."""

from __future__ import annotations

import math
import os
import time
import warnings
from collections import deque
from dataclasses import dataclass
from typing import Any

from torch import nn

from drover.checkpoints import dataset_name
from drover.link import Link, Message
from drover.torch.embedding import RemoteTable, find_embeddings
from drover.torch.group import Group
from drover.torch.optimizers import Stepper, describe_groups, find_obstacle
from drover.torch.order import BatchOrder
from drover.torch.tensors import list_entries
from drover.torch.window import Window


class StepsReached(BaseException):
    """Leaves the script's `with` block, once the run has made its --steps."""


def or_null(number: float) -> float | None:
    """JSON has no NaN."""
    return number if math.isfinite(number) else None


class PlainRun:
    """The same calls as a Job's, with no Drover around the script."""

    member = 0
    replaying = False

    def __init__(self, stepper: Stepper) -> None:
        self.steps = 0
        self._stepper = stepper
        self._left = range(0)

    def begin(self, order: BatchOrder, whole_run: bool) -> None:
        self._left = range(order.first, order.end)

    def has_batches(self) -> bool:
        return bool(self._left)

    def take(self) -> list[int]:
        taken, self._left = self._left[:1], self._left[1:]
        return list(taken)

    def use(self, batches: int) -> None:
        """There is nobody to tell."""

    def flush(self) -> None:
        """The model is up to date."""

    def rest(self) -> None:
        """Likewise."""

    def step(self, samples: int, loss: float) -> None:
        self._stepper.step()
        self.steps += 1
        self._stepper.schedule(self.steps)

    def leave(self) -> None:
        """Likewise."""


@dataclass
class _Push:
    """What has gone into the next one."""

    steps: int = 0
    samples: int = 0
    loss: float = 0
    squared_loss: float = 0


class Job:
    def __init__(self, link: Link, model: nn.Module, stepper: Stepper) -> None:
        self._link = link
        self._stepper = stepper
        self._entries = list_entries(model, stepper.optimizer)
        self._trained = [entry.found for entry in self._entries if entry.role == "trained"]
        self._local_steps = int(os.environ["DROVER_LOCAL_STEPS"])  # 0 if the servers step.
        self._embeddings = find_embeddings(model)
        self._window = self._attach(type(model).__name__)
        self._group = Group(on_cuda=self._trained[0].is_cuda)
        self.member = self._group.member
        self.steps = 0

        self._claimed: deque[int] = deque()
        self._loading = False  # Within a call of `batches`.
        self._taken = 0  # Batches since the last push: into the loader,
        self._used = 0  # and out of it.
        self._push = _Push()
        self._stop = False
        self._tuning: Message = {}
        self._schedule_steps = 0.0
        self._cpu_seconds = time.process_time()
        groups = stepper.optimizer.param_groups
        self._groups, self._had_momentum = len(groups), self._has_momentum()
        self._frozen = [p for group in groups for p in group["params"] if not p.requires_grad]

        self._ask("join", roles=("trained", "buffer", "frozen"))
        self._versions = self._count_changes()
        self._as_joined = True  # It has neither stepped nor begun a loader.
        self.replaying = self.steps > 0
        if self._window and not self._local_steps and self._group.size == 1 and not stepper.scaler:
            self._window.send_gradients_early()

    def _attach(self, name: str) -> Window | None:
        """Only a group's leader has a window."""
        optimizer = self._stepper.optimizer
        obstacle = find_obstacle(optimizer)
        module = {
            "model": name,
            "tensors": [entry.describe() for entry in self._entries],
            "embeddings": [
                {"name": dataset_name(name), **each.settings}
                for name, each in self._embeddings.items()
            ],
            "optimizer": type(optimizer).__name__,
            "obstacle": obstacle,
            "groups": [] if obstacle else describe_groups(optimizer),
            "clip_norm": self._stepper.clip_norm or 0,
        }
        self._link.send({"module": module})
        layout, descriptors = self._link.receive()
        window = Window(self._entries, layout, descriptors[0]) if descriptors else None
        if window and layout["fill"]:
            window.store("trained", "buffer", "frozen")
        if window:
            for number, each in enumerate(self._embeddings.values()):
                each.attach(
                    RemoteTable(self._link, window.embedding_room, number, each.embedding_dim)
                )
        self._link.send({"ready": True})
        return window

    def _ask(
        self,
        verb: str,
        wanted: int = 0,
        roles: tuple[str, ...] = ("trained", "buffer"),
        **fields: Any,
    ) -> None:
        """Makes a request, and then updates the model's tensors of these `roles`."""
        answer: Message = {}
        if self._window:
            used = 0 if verb == "claim" else self._used
            answer = self._link.ask({"request": verb, "wanted": wanted, "used": used, **fields})
            if roles:
                self._window.load(*roles)
        answer = self._group.gather(verb, answer)[0]
        self._claimed.extend(answer["batches"])
        if not roles:
            return
        self._group.broadcast(entry.tensor for entry in self._entries if entry.role in roles)
        self._push, self._taken, self._used = _Push(), 0, 0
        self.steps, self._stop = answer["steps"], answer["stop"]
        self._local_steps = self._local_steps and answer["local_steps"]
        self._schedule_steps = answer["schedule_steps"]
        self._stepper.schedule(self._schedule_steps)
        self._cpu_seconds = time.process_time()

    def begin(self, order: BatchOrder, whole_run: bool) -> None:
        if self._as_joined and self._count_changes() != self._versions:
            raise RuntimeError(
                "the script has changed parameters, and the servers' weights would overwrite "
                "that; load or initialize them before entering the Worker"
            )
        self._as_joined = False
        if self._loading or self._push.steps:
            self.rest()
        self._loading = True
        self._ask(
            "begin",
            self._batches_for_a_push(),
            first=order.first,
            end=order.end,
            batches_per_epoch=order.batches_per_epoch,
            rows=order.dataset_size,
            whole_run=whole_run,
        )
        self._versions = self._count_changes()  # Between loaders, a script may swap weights in.
        if self._stop:
            raise StepsReached

    def _batches_for_a_push(self) -> int:
        return self._group.size * max(1, self._local_steps - self._push.steps)

    def has_batches(self) -> bool:
        if len(self._claimed) < self._group.size:
            self._ask("claim", self._batches_for_a_push() - len(self._claimed), roles=())
        return bool(self._claimed)

    def take(self) -> list[int]:
        """A batch for each member, or as many as are left."""
        count = min(len(self._claimed), self._group.size) if self.has_batches() else 0
        self._taken += count
        return [self._claimed.popleft() for _ in range(count)]

    def use(self, batches: int) -> None:
        self._used += batches
        self.replaying = False

    def flush(self) -> None:
        """Pushes any local steps that have not been."""
        if self._push.steps:
            self._send_push()

    def rest(self, verb: str = "rest") -> None:
        """Gives back the batches that were not used, and reads the weights as they are."""
        self._loading = False
        self.flush()
        if self._window:
            self._window.store("frozen")  # The script may be changing them itself.
        self._ask(verb)
        self._claimed.clear()

    def leave(self) -> None:
        self.rest("leave")
        if self._window:
            self._window.close()
        self._link.send({"left": True})

    def step(self, samples: int, loss: float) -> None:
        self._check_optimizer()
        self._as_joined = self.replaying = False
        samples, loss = self._group.average(self._trained, samples, loss)
        self._push.steps += 1
        self._push.samples += samples
        self._push.loss += samples * loss
        self._push.squared_loss += samples * loss * loss
        if self._local_steps:
            self._stepper.step()
            self._stepper.schedule(self._schedule_steps + self._push.steps)
        if self._push.steps >= self._local_steps:
            self._send_push()
        if self._stop:
            raise StepsReached

    def _send_push(self) -> None:
        lr = float(self._stepper.optimizer.param_groups[0].get("lr") or math.nan)
        tuning = {} if self._local_steps else self._store_gradients()
        if self._window:
            self._window.store(*(("trained", "buffer") if self._local_steps else ("buffer",)))
        self._ask(
            "step",
            max(0, self._taken - len(self._claimed)) if self._loading else 0,
            samples=self._push.samples,
            loss=or_null(self._push.loss),
            squared_loss=or_null(self._push.squared_loss),
            local_steps=self._push.steps,
            lr=or_null(lr),
            cpu_seconds=time.process_time() - self._cpu_seconds,
            may_overflow=self._stepper.scaler is not None and not self._local_steps,
            **tuning,
        )

    def _store_gradients(self) -> Message:
        """Returns the optimizer's settings, unless the servers have had them."""
        if (versions := self._count_changes()) != self._versions:
            warnings.warn(
                "the script changes parameters itself, and the servers' weights overwrite that; "
                "leave out optimizer.step(), or use --local-steps to keep such changes",
                stacklevel=5,
            )
            self._versions = versions
        self._stepper.unscale()
        tuning = {
            "groups": describe_groups(self._stepper.optimizer),
            "has_gradient": self._window.store_gradients() if self._window else "",
        }
        self._stepper.clear()
        if self._window and "1" not in tuning["has_gradient"]:
            raise RuntimeError("no parameter has a gradient; call backward() before worker.step()")
        known, self._tuning = self._tuning, tuning
        return {} if tuning == known else tuning

    def _count_changes(self) -> int:
        return sum(parameter._version for parameter in self._trained)

    def _check_optimizer(self) -> None:
        """The servers have room only for what it had at first."""
        groups = self._stepper.optimizer.param_groups
        if len(groups) != self._groups or any(p.requires_grad for p in self._frozen):
            raise RuntimeError(
                "the optimizer has parameters to train that it lacked when the Worker was entered; "
                "have them in it then, requiring gradients, and freeze them afterwards"
            )
        if not (self._local_steps or self._had_momentum) and self._has_momentum():
            raise RuntimeError("the optimizer has gained momentum; give it some from the start")

    def _has_momentum(self) -> bool:
        return any(group.get("momentum") for group in self._stepper.optimizer.param_groups)
