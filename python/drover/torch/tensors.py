"""A model's state_dict, as Drover describes and stores it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from drover.checkpoints import dataset_name
from drover.torch.embedding import Embedding


def as_real(tensor: torch.Tensor) -> torch.Tensor:
    """A complex number is stored as two real ones, and PyTorch's optimizers step it so too."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def from_stored(stored: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return (torch.view_as_complex(stored) if dtype.is_complex else stored).to(dtype)


@dataclass
class Entry:
    """One tensor of a state_dict, under all its names."""

    names: list[str]
    role: str  # trained, buffer or frozen
    group: int
    found: torch.Tensor
    owner: nn.Module | None = None  # Of a buffer, which a forward pass may replace.
    view: torch.Tensor = field(init=False)  # Its place in the window.

    @property
    def tensor(self) -> torch.Tensor:
        if self.owner is None:
            return self.found
        return self.owner.get_buffer(self.names[0].rpartition(".")[2])

    @property
    def stored_type(self) -> torch.dtype:
        real = as_real(self.found.detach())
        if not real.is_floating_point():
            return torch.int64
        return torch.float64 if real.dtype == torch.float64 else torch.float32

    def describe(self) -> dict[str, Any]:
        name, *aliases = map(dataset_name, self.names)
        return {
            "name": name,
            "aliases": aliases,
            "shape": as_real(self.found.detach()).shape,
            "dtype": str(self.found.dtype).removeprefix("torch."),
            "type": str(self.stored_type).removeprefix("torch."),
            "role": self.role,
            "group": self.group,
        }


def list_entries(model: nn.Module, optimizer: torch.optim.Optimizer) -> list[Entry]:
    """Refuses a model that could not be trained or saved faithfully."""
    groups = {id(p): i for i, group in enumerate(optimizer.param_groups) for p in group["params"]}
    buffers = {name for name, _ in model.named_buffers(remove_duplicate=False)}
    entries: dict[int, Entry] = {}
    tables = {
        name
        for name, each in model.named_modules(remove_duplicate=False)
        if isinstance(each, Embedding)
    }
    for name, tensor in model.state_dict(keep_vars=True).items():
        if name.rpartition(".")[0] in tables:
            continue
        if nn.parameter.is_lazy(tensor):
            raise ValueError(f"{name} has no shape yet; run one batch before making the Worker")
        if not isinstance(tensor, torch.Tensor) or tensor.is_meta or tensor.layout != torch.strided:
            raise ValueError(f"{name} is not a dense tensor with values, so it cannot be saved")
        if id(tensor) in entries:
            entries[id(tensor)].names.append(name)
        elif tensor.requires_grad and id(tensor) in groups:
            entries[id(tensor)] = Entry([name], "trained", groups[id(tensor)], tensor)
        elif name in buffers:
            owner = model.get_submodule(name.rpartition(".")[0])
            entries[id(tensor)] = Entry([name], "buffer", 0, tensor, owner)
        else:
            entries[id(tensor)] = Entry([name], "frozen", 0, tensor)

    if groups.keys() - entries.keys():
        raise ValueError(
            "the optimizer has a parameter that is not in the model's state_dict; give Worker a "
            "module that holds them all, such as nn.ModuleDict(dict(model=model, loss=loss))"
        )
    _check_trained([entry for entry in entries.values() if entry.role == "trained"])
    return list(entries.values())


def _check_trained(entries: list[Entry]) -> None:
    if not any(entry.found.numel() for entry in entries):
        raise ValueError("no parameter of the optimizer requires a gradient")
    at_address: dict[int, Entry] = {}
    for entry in entries:
        if entry.stored_type != torch.float32:
            raise ValueError(
                f"{entry.names[0]} is {entry.found.dtype}, and the servers keep float32; "
                "call model.float()"
            )
        first = at_address.setdefault(entry.found.data_ptr(), entry)
        if first is not entry and entry.found.numel():
            raise ValueError(
                f"{first.names[0]} and {entry.names[0]} share memory, but are two parameters; "
                "tie them by assigning the parameter itself, and not its .data"
            )
