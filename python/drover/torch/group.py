"""Workers that average their gradients through torch.distributed, and push as one."""

from __future__ import annotations

import contextlib
import datetime
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import torch
import torch.distributed as dist

from drover.torch.tensors import as_real

_CRASHED = 70
_LOST = re.compile("connect|peer|remote|socket|transport|time(d )?out", re.IGNORECASE)
_FOREVER = datetime.timedelta(days=1000)


@contextlib.contextmanager
def _together() -> Iterator[None]:
    """A collective fails when another member has crashed. Then all must start again."""
    try:
        yield
    except RuntimeError as error:
        if not _LOST.search(str(error)):
            raise
        print(f"drover: lost the group: {str(error).splitlines()[0]}", file=sys.stderr)
        os._exit(_CRASHED)


class Group:
    """Its first member leads: it alone deals with the servers. Most groups have only that one."""

    def __init__(self, on_cuda: bool) -> None:
        self.member = int(os.environ["RANK"])
        self.size = int(os.environ["WORLD_SIZE"])
        if self.size == 1:
            return
        timeout = datetime.timedelta(seconds=float(os.environ["DROVER_STALL_TIMEOUT"]))
        backend = "nccl" if on_cuda and os.environ["DROVER_NCCL"] == "1" else "gloo"
        with _together():
            if not dist.is_initialized():
                dist.init_process_group("gloo", timeout=timeout)
            # Members wait here while their leader waits for the job, which has its own deadline.
            self._on_cpu = dist.new_group(backend="gloo", timeout=_FOREVER)
            self._on_device = dist.new_group(backend=backend, timeout=timeout)

    def _for(self, tensor: torch.Tensor) -> Any:
        return self._on_cpu if tensor.is_cpu else self._on_device

    def gather(self, doing: str, mine: Any) -> list[Any]:
        """Every member's. All must be `doing` the same, or the next collective would hang."""
        if self.size == 1:
            return [mine]
        gathered: list[Any] = [None] * self.size
        with _together():
            dist.all_gather_object(gathered, (doing, mine), self._on_cpu)
        if any(other != doing for other, _ in gathered):
            raise RuntimeError(
                f"the members of a group are at different points {[at for at, _ in gathered]}; "
                "give all the same steps and the same loader, or use --group-size 1"
            )
        return [value for _, value in gathered]

    def broadcast(self, tensors: Iterable[torch.Tensor]) -> None:
        """The leader's."""
        if self.size == 1:
            return
        with _together():
            copies = [(tensor.data, as_real(tensor.data).contiguous()) for tensor in tensors]
            for work in [dist.broadcast(c, 0, self._for(c), async_op=True) for _, c in copies]:
                work.wait()
        for tensor, copy in copies:
            if copy.data_ptr() != tensor.data_ptr():
                as_real(tensor).copy_(copy)

    def average(
        self, parameters: list[torch.Tensor], samples: int, loss: float
    ) -> tuple[int, float]:
        """Makes each gradient the mean over all members' samples. Returns those, and their loss."""
        if self.size == 1:
            return samples, loss
        used = [parameter.grad is not None for parameter in parameters]
        counts, losses, all_used = zip(*self.gather("average", (samples, loss, used)))
        total = sum(counts)
        gradients = []
        for parameter, by_member in zip(parameters, zip(*all_used)):
            if any(by_member):
                own = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
                parameter.grad = own.to_dense().contiguous().mul_(samples / max(total, 1))
                gradients.append(as_real(parameter.grad))
        with _together():
            for work in [dist.all_reduce(g, group=self._for(g), async_op=True) for g in gradients]:
                work.wait()
        return total, sum(n * each for n, each in zip(counts, losses)) / max(total, 1)
