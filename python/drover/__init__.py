"""Drover's Python package. `drover.torch` needs PyTorch, and nothing else here does."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from drover.tasks import (
    ActorDiedError,
    ActorHandle,
    Future,
    TaskDiedError,
    TaskError,
    get,
    kill,
    map_reduce,
    put,
    remote,
    report,
    resources,
    wait,
)

if TYPE_CHECKING:
    from drover.checkpoints import CheckpointError, load
    from drover.tables import embeddings
    from drover.tasks.executor import Executor

# These load NumPy or logging, which would double the time that a worker takes to start.
_LATER = {
    "CheckpointError": "checkpoints",
    "load": "checkpoints",
    "embeddings": "tables",
    "Executor": "tasks.executor",
}

__all__ = [
    "ActorDiedError",
    "ActorHandle",
    "CheckpointError",
    "Executor",
    "Future",
    "TaskDiedError",
    "TaskError",
    "embeddings",
    "get",
    "kill",
    "load",
    "map_reduce",
    "put",
    "remote",
    "report",
    "resources",
    "wait",
]


def __getattr__(name: str) -> Any:
    if name in _LATER.values():
        return importlib.import_module(f"drover.{name}")
    if name not in _LATER:
        raise AttributeError(f"module 'drover' has no attribute {name!r}")
    return getattr(importlib.import_module(f"drover.{_LATER[name]}"), name)
