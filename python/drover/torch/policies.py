"""The layers that only policies have."""

from __future__ import annotations

import math

import torch
from torch import nn


class Normalise(nn.Module):
    """Scales observations by the statistics of those that the actors saw."""

    mean: torch.Tensor
    inverse_deviation: torch.Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("inverse_deviation", torch.ones(size))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return ((x.flatten(1) - self.mean) * self.inverse_deviation).clamp(-10, 10).view(x.shape)


class Constants(nn.Module):
    """Outputs that are learnt, and depend on nothing."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(size))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.weight.expand(len(x), -1)


class Branch(nn.Sequential):
    """With a `shape` (height, width and channels), it takes only those columns, from `first` on."""

    def __init__(
        self, *layers: nn.Module, first: int = 0, shape: tuple[int, int, int] | None = None
    ) -> None:
        super().__init__(*layers)
        self.first, self.shape = first, shape

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.shape:
            x = x[:, self.first : self.first + math.prod(self.shape)]
            if self.shape[:2] != (1, 1):
                x = x.reshape(-1, *self.shape).permute(0, 3, 1, 2)
        y: torch.Tensor = super().forward(x)
        return y.movedim(1, -1).flatten(1)


class Branches(nn.Sequential):
    """Networks side by side, whose outputs follow one another."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([branch(x) for branch in self], 1)


class Lstm(nn.Module):
    """Each call is one step of a batch of episodes, and it remembers the last."""

    def __init__(self, inputs: int, width: int, bias: bool = True) -> None:
        super().__init__()
        self.weight_ih = nn.Parameter(torch.zeros(4 * width, inputs))
        self.weight_hh = nn.Parameter(torch.zeros(4 * width, width))
        self.bias = nn.Parameter(torch.zeros(4 * width)) if bias else None
        self.state: tuple[torch.Tensor, ...] = ()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        state = self.state or (x.new_zeros(len(x), self.weight_hh.shape[1]),) * 2
        self.state = torch.lstm_cell(x, state, self.weight_ih, self.weight_hh, self.bias)
        return self.state[0]


def forget(policy: nn.Module, episodes: torch.Tensor | None = None) -> None:
    """Clears a policy's memory, or only that of the rows where `episodes` is true."""
    for layer in policy.modules():
        if isinstance(layer, Lstm) and episodes is not None:
            layer.state = tuple(torch.where(episodes[:, None], 0, part) for part in layer.state)
        elif isinstance(layer, Lstm):
            layer.state = ()
