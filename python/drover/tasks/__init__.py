"""Remote functions, actors and map-reduce, on the hosts of `drover tasks`."""

from drover.tasks.errors import ActorDiedError, TaskDiedError, TaskError
from drover.tasks.futures import get, put, report, resources, wait
from drover.tasks.remotes import ActorHandle, kill, remote
from drover.tasks.shuffle import map_reduce
from drover.tasks.values import Future

__all__ = [
    "ActorDiedError",
    "ActorHandle",
    "Future",
    "TaskDiedError",
    "TaskError",
    "get",
    "kill",
    "map_reduce",
    "put",
    "remote",
    "report",
    "resources",
    "wait",
]
