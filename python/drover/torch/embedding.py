"""An embedding whose rows are a sparse table on the servers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from drover.link import Link

_STATES = {"sgd": 0, "adagrad": 1, "adam": 2}  # Arrays beside the weights.
_WIDEST = 1 << 16


class RemoteTable:
    """One of the servers' tables. Keys and rows pass through some of the window."""

    def __init__(self, link: Link, room: torch.Tensor, number: int, width: int) -> None:
        self._link, self._room, self._number, self._width = link, room, number, width

    def _pieces(self, ids: torch.Tensor) -> Iterator[tuple[slice, torch.Tensor]]:
        """Puts each piece's ids in the window, and gives the place of its rows there."""
        most = len(self._room) // (8 + 4 * self._width)
        for first in range(0, len(ids), most):
            count = min(most, len(ids) - first)
            self._room[: 8 * count].view(torch.int64).copy_(ids[first : first + count])
            rows = self._room[8 * count :][: 4 * count * self._width].view(torch.float32)
            yield slice(first, first + count), rows.view(count, self._width)

    def read(self, ids: torch.Tensor, training: bool) -> torch.Tensor:
        found = torch.empty(len(ids), self._width, dtype=torch.float32)
        for piece, rows in self._pieces(ids):
            self._link.ask({"look_up": self._number, "count": len(rows), "training": training})
            found[piece] = rows
        return found

    def update(self, ids: torch.Tensor, gradient: torch.Tensor) -> None:
        for piece, rows in self._pieces(ids):
            rows.copy_(gradient[piece])
            self._link.ask({"gradient": self._number, "count": len(rows)})


class LocalTable:
    """The same in this process, for a script that runs without Drover."""

    def __init__(self, width: int, optimizer: str, lr: float, init_range: float) -> None:
        self._optimizer, self._lr, self._init_range = optimizer, lr, init_range
        self._steps = 0
        self.places: dict[int, int] = {}
        # [row, weights and then state, width]. Row 0 is zeros, for any id that has none.
        self.rows = torch.zeros(1, 1 + _STATES[optimizer], width, dtype=torch.float32)

    def find(self, ids: torch.Tensor, add: bool) -> list[int]:
        if not add:
            return [self.places.get(each, 0) for each in ids.tolist()]
        places = [self.places.setdefault(each, len(self.places) + 1) for each in ids.tolist()]
        while len(self.places) >= len(self.rows):
            more = torch.zeros_like(self.rows)
            more[:, 0].uniform_(-self._init_range, self._init_range)
            self.rows = torch.cat([self.rows, more])
        return places

    def read(self, ids: torch.Tensor, training: bool) -> torch.Tensor:
        places = self.find(ids, training)
        return self.rows[places, 0]

    def update(self, ids: torch.Tensor, gradient: torch.Tensor) -> None:
        places = self.find(ids, add=True)
        rows, step = self.rows[places], gradient
        self._steps += 1
        if self._optimizer == "adagrad":
            step = gradient / (rows[:, 1].add_(gradient**2).sqrt() + 1e-10)
        elif self._optimizer == "adam":
            mean, square = rows[:, 1].lerp_(gradient, 0.1), rows[:, 2].lerp_(gradient**2, 0.001)
            correction = math.sqrt(1 - 0.999**self._steps) / (1 - 0.9**self._steps)
            step = correction * mean / (square.sqrt() + 1e-8)
        rows[:, 0] -= self._lr * step
        self.rows[places] = rows


class Embedding(nn.Module):
    """Like nn.Embedding, with a row for any int64 id. Under a Worker, the servers hold the rows.

    They are no parameters of the model. `worker.step()` steps them, with an optimizer of their own.
    An id that training never saw reads as zeros in evaluation mode.

    Args:
        optimizer: "adagrad", "adam" (as torch.optim.SparseAdam) or "sgd".
        lr: It stays constant.
        init_range: A new row is drawn uniformly from within this of 0.
    """

    def __init__(
        self,
        embedding_dim: int,
        *,
        optimizer: str = "adagrad",
        lr: float = 0.05,
        init_range: float = 0.02,
    ) -> None:
        super().__init__()
        if optimizer not in _STATES:
            raise ValueError(f"optimizer is {optimizer!r}; give one of {', '.join(_STATES)}")
        if not (
            1 <= embedding_dim <= _WIDEST and 0 <= lr < math.inf and 0 <= init_range < math.inf
        ):
            raise ValueError(
                f"give an embedding_dim from 1 to {_WIDEST}, and an lr and init_range from 0"
            )
        self.embedding_dim = embedding_dim
        self.settings: dict[str, Any] = {
            "width": embedding_dim,
            "optimizer": optimizer,
            "lr": lr,
            "init_range": init_range,
        }
        self._table: LocalTable | RemoteTable = LocalTable(**self.settings)
        self._loaded = False
        self._gradients: list[tuple[torch.Tensor, torch.Tensor]] = []

    def extra_repr(self) -> str:
        return str(self.embedding_dim)

    @torch.compiler.disable  # type: ignore[untyped-decorator, unused-ignore]
    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        if ids.is_floating_point():
            raise TypeError(f"ids must be integers, and these are {ids.dtype}")
        distinct, places = torch.unique(ids.long(), return_inverse=True)
        keys = distinct.cpu()
        rows = self._table.read(keys, self.training).to(ids.device)
        if self.training and torch.is_grad_enabled():
            rows.requires_grad_().register_hook(
                lambda grad: self._gradients.append((keys, grad.cpu()))
            )
        return nn.functional.embedding(places, rows)

    def attach(self, table: RemoteTable) -> None:
        """For Worker."""
        if self._loaded:
            raise RuntimeError(
                "an Embedding's rows cannot be loaded into a job; continue their run with --resume"
            )
        self._table = table
        self._gradients.clear()

    def step(self, scale: float) -> None:
        """For Worker. The gradients so far were made from a loss times `scale`."""
        gradients, self._gradients = self._gradients, []
        if not gradients:
            return
        ids, places = torch.unique(torch.cat([keys for keys, _ in gradients]), return_inverse=True)
        total = torch.zeros(len(ids), self.embedding_dim, dtype=torch.float32)
        total.index_add_(0, places, torch.cat([rows for _, rows in gradients]), alpha=1 / scale)
        # A scaled loss overflows now and then. In a job, the rank drops that whole push.
        if scale == 1 or isinstance(self._table, RemoteTable) or total.isfinite().all():
            self._table.update(ids, total)

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        if isinstance(self._table, LocalTable):  # Otherwise they are in the job's checkpoints.
            destination[prefix + "ids"] = torch.tensor(list(self._table.places), dtype=torch.int64)
            destination[prefix + "weight"] = self._table.rows[1 : len(self._table.places) + 1, 0]

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        if isinstance(self._table, RemoteTable):
            if prefix + "ids" in state_dict:
                error_msgs.append(
                    f"the rows of {prefix}weight are on the servers, and cannot be replaced"
                )
        elif prefix + "ids" not in state_dict:
            missing_keys.append(prefix + "ids")
        else:
            self._table, self._loaded = LocalTable(**self.settings), True
            places = self._table.find(state_dict[prefix + "ids"], add=True)
            self._table.rows[places, 0] = state_dict[prefix + "weight"].cpu()


def find_embeddings(model: nn.Module) -> dict[str, Embedding]:
    return {name: each for name, each in model.named_modules() if isinstance(each, Embedding)}
