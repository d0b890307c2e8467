"""A script's optimizer: as settings for the servers, and for steps of its own."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import optim

_RULES = {
    optim.SGD: "sgd",
    optim.Adam: "adam",
    optim.AdamW: "adamw",
    optim.Adagrad: "adagrad",
    optim.RMSprop: "rmsprop",
}
_UNSUPPORTED = ("amsgrad", "centered", "dampening", "initial_accumulator_value")


def find_obstacle(optimizer: optim.Optimizer) -> str:
    """Why the servers cannot step exactly as it would. Empty if they can."""
    if type(optimizer) not in _RULES:
        return "they run PyTorch's own SGD, Adam, AdamW, Adagrad and RMSprop"
    for option in _UNSUPPORTED:
        if any(group.get(option) for group in optimizer.param_groups):
            return f"they do not have its option {option}"
    if any(state.get("step", 1) > 0 for state in optimizer.state.values() if state):
        return "it has taken steps already, and they cannot take over its state"
    return ""


def describe_groups(optimizer: optim.Optimizer) -> list[dict[str, Any]]:
    """As they stand now, for an optimizer that has no obstacle."""

    def describe(group: dict[str, Any]) -> dict[str, Any]:
        rule = _RULES[type(optimizer)]
        momentum, smoothing = group.get("betas", (group.get("momentum", 0), group.get("alpha", 0)))
        if group.get("nesterov"):
            rule = "nesterov"
        if group.get("decoupled_weight_decay"):
            rule = "adamw"
        return {
            "rule": rule,
            "maximize": bool(group.get("maximize")),
            "momentum": float(momentum),
            "smoothing": float(smoothing),
            **{key: float(group.get(key, 0)) for key in ("lr", "lr_decay", "weight_decay", "eps")},
        }

    return [describe(group) for group in optimizer.param_groups]


class Stepper:
    """An optimizer, with the scheduler, the GradScaler and the clipping that go with it."""

    def __init__(
        self, optimizer: optim.Optimizer, scheduler: Any, scaler: Any, clip_norm: float | None
    ) -> None:
        if isinstance(scheduler, optim.lr_scheduler.ReduceLROnPlateau):
            raise ValueError("ReduceLROnPlateau needs your metric; step it yourself instead")
        if clip_norm is not None and not 0 < clip_norm < math.inf:
            raise ValueError(f"clip_norm is {clip_norm}; give a number above 0, or None")
        self.optimizer = optimizer
        self.scaler = scaler if scaler is not None and scaler.is_enabled() else None
        self.clip_norm = clip_norm
        self._scheduler = scheduler
        self._scheduled = 0
        # Or a scheduler would warn that it is stepped first, when the servers do the stepping.
        vars(optimizer)["_opt_called"] = True

    def unscale(self) -> None:
        try:
            if self.scaler is not None:
                self.scaler.unscale_(self.optimizer)
        except RuntimeError as error:
            if "already been called" not in str(error):  # By the script, to clip them.
                raise

    def step(self) -> None:
        """Takes the step here."""
        self.unscale()
        if self.clip_norm is not None:
            parameters = [p for group in self.optimizer.param_groups for p in group["params"]]
            torch.nn.utils.clip_grad_norm_(parameters, self.clip_norm)
        if self.scaler is None:
            self.optimizer.step()
        else:
            self.scaler.step(self.optimizer)
        self.clear()

    def clear(self) -> None:
        """Ends a step, wherever it was taken."""
        if self.scaler is not None:
            self.scaler.update()
        for group in self.optimizer.param_groups:
            for parameter in group["params"]:
                parameter.grad = None

    def schedule(self, steps: float) -> None:
        """Steps the scheduler until it has been stepped so many times."""
        if self._scheduler is None:
            return
        last = getattr(self._scheduler, "total_steps", math.inf)  # OneCycleLR fails past it.
        while self._scheduled + 1 <= min(steps + 1e-6, last):
            self._scheduler.step()
            self._scheduled += 1
