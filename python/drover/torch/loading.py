"""Checkpoints as PyTorch's tensors and modules."""

from __future__ import annotations

import ast
import json
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote

import numpy as np
import torch
from torch import nn

from drover.checkpoints import CheckpointError, StrPath, open_checkpoint, read_tensors
from drover.torch.policies import Branch, Branches, Constants, Lstm, Normalise
from drover.torch.tensors import from_stored


class Residual(nn.Sequential):
    """Drover's `residual` layer."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = super().forward(x)
        return x + y


class BasicBlock(nn.Module):
    """Drover's `basicblock` layer."""

    def __init__(self, channels: int, filters: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, filters, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(filters)
        self.conv2 = nn.Conv2d(filters, filters, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(filters)
        self.downsample = nn.Sequential()
        if stride > 1 or channels != filters:
            self.downsample.append(nn.Conv2d(channels, filters, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(filters))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return torch.relu_(y + self.downsample(x))


_NAMES = """Sequential Linear Conv2d MaxPool2d AvgPool2d AdaptiveAvgPool2d ZeroPad2d Dropout Flatten
    BatchNorm1d BatchNorm2d LayerNorm ReLU Tanh Sigmoid SiLU GELU"""
_MODULES = {f"nn.{name}": getattr(nn, name) for name in _NAMES.split()}
_OWN = (Residual, BasicBlock, Branch, Branches, Constants, Lstm, Normalise)
_MODULES |= {module.__name__: module for module in _OWN}


def _state_dict(file: Any) -> dict[str, torch.Tensor]:
    stored = {name: torch.from_numpy(values) for name, values in read_tensors(file).items()}
    if "module" not in file["model"].attrs:
        return stored
    state: dict[str, torch.Tensor] = {}
    for entry in json.loads(file["model"].attrs["module"])["tensors"]:
        tensor = from_stored(stored[unquote(entry["name"])], getattr(torch, entry["dtype"]))
        state |= {unquote(name): tensor for name in (entry["name"], *entry["aliases"])}
    for name, group in file.get("embeddings", {}).items():
        keys, weights = group["table/keys"][()], group["table/weights"][()]
        if "incremental" in group["table"]:  # A key's last row counts.
            keys, last = np.unique(keys[::-1], return_index=True)
            weights = weights[::-1][last]
        state[f"{unquote(name)}.ids"] = torch.from_numpy(keys.view("int64"))
        state[f"{unquote(name)}.weight"] = torch.from_numpy(weights)
    return state


def load(where: StrPath) -> dict[str, torch.Tensor]:
    """The state_dict in a checkpoint, or in a run folder's latest."""
    with open_checkpoint(where) as file:
        return _state_dict(file)


def load_model(
    where: StrPath, modules: Mapping[str, Callable[..., nn.Module]] | None = None
) -> nn.Module:
    """A built-in model or policy, with its weights, in evaluation mode.

    It takes its inputs scaled as docs/files.md says. No code from the file is run. If your program
    registered layers of its own, `modules` gives their classes, by the names that it gave them.
    """
    known = {**_MODULES, **(modules or {})}

    def build(node: ast.expr) -> Any:
        if not isinstance(node, ast.Call):
            return ast.literal_eval(node)
        if (name := ast.unparse(node.func)) not in known:
            raise CheckpointError(f"{where} has the layer {name!r}; give its class in `modules`")
        options = {str(option.arg): build(option.value) for option in node.keywords}
        return known[name](*map(build, node.args), **options)

    with open_checkpoint(where) as file:
        if "module" in file["model"].attrs:
            raise CheckpointError(
                f"{where} holds the model of a script; make that model, and give its "
                "load_state_dict the result of drover.torch.load"
            )
        state = _state_dict(file)
        model: nn.Module = build(ast.parse(file["model"].attrs["torch"], mode="eval").body)
    model.load_state_dict(state)
    return model.eval()
