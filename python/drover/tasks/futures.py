"""Waiting for futures, and the other calls that a script makes of the scheduler."""

from __future__ import annotations

import json
import math
import struct
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, overload

from drover.tasks import frames
from drover.tasks.connection import STOPPED, Connection, connection, in_job
from drover.tasks.frames import Record
from drover.tasks.values import Future, Pickled, dump, encode, load

T = TypeVar("T")


def put(value: T) -> Future[T]:
    """Stores a value once, for any number of tasks. Each host that needs it gets one copy."""
    return put_pickled(dump(value))


def put_pickled(pickled: Pickled, stored: bool = False) -> Future[Any]:
    link = connection()
    value = encode(link, pickled, stored)
    number = link.new_id()
    link.queue(frames.PUT, frames.ID.pack(number) + value)
    return Future(link, number)


def watch(
    link: Connection,
    futures: Iterable[Future[Any]],
    fetch: bool,
    then: Callable[[Record], None] | None = None,
) -> bool:
    """Returns whether it had anything new to ask. `then` is called with the connection's lock."""
    numbers = []
    with link.lock, link.uninterrupted:
        for future in futures:
            if future.watched <= fetch and future.record is None:
                future.watched = 1 + fetch
                watchers = link.watchers.setdefault(future.id, [])
                watchers += (future.take, then) if then else (future.take,)
                numbers.append(future.id)
        if numbers:
            link.queue(frames.WATCH, bytes([fetch]) + frames.ids(numbers))
    return bool(numbers)


def _await(
    futures: list[Future[Any]], fetch: bool, ready: Callable[[], bool], timeout: float | None
) -> bool:
    link = connection()
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    # However short the wait, it learns what is ready by now. A task always does, for if it lent its
    # CPUs needlessly, another process would be started to use them.
    if watch(link, futures, fetch) and (timeout is not None or not link.is_script):
        link.ask(frames.PACE, b"\0")
    return ready() or link.block_until(ready, deadline)


def _listed(futures: Iterable[Future[T]], caller: str) -> list[Future[T]]:
    listed: list[Any] = list(futures) if isinstance(futures, Iterable) else [futures]
    for each in listed:
        if not isinstance(each, Future):
            raise TypeError(f"{caller} takes futures, and was given a {type(each).__name__}")
    return listed


@overload
def get(futures: Future[T], timeout: float | None = None) -> T: ...
@overload
def get(futures: Iterable[Future[T]], timeout: float | None = None) -> list[T]: ...
def get(futures: Future[T] | Iterable[Future[T]], timeout: float | None = None) -> T | list[T]:
    """The value of a future, or a list of the values of several. It raises a task's exception."""
    listed = [futures] if isinstance(futures, Future) else _listed(futures, "get")
    records: list[Record] = []

    def ready() -> bool:
        while len(records) < len(listed):
            if (record := listed[len(records)].record) is None:
                return False
            records.append(record)
            if record[1] >= frames.RAISED:
                del listed[len(records) :]
        return True

    if listed and not _await(listed, True, ready, timeout):
        raise TimeoutError(f"a future was not ready after {timeout} s")
    values: list[T] = [load(record) for record in records]
    return values[0] if isinstance(futures, Future) else values


def wait(
    futures: Iterable[Future[T]], count: int = 1, timeout: float | None = None
) -> tuple[list[Future[T]], list[Future[T]]]:
    """`count` futures that are ready, or fewer after `timeout` seconds; and the rest.

    Both lists keep their order. A future whose task failed is ready too.
    """
    listed = _listed(futures, "wait")
    if listed and not 0 <= count <= len(listed):
        raise ValueError(f"cannot wait for {count} of {len(listed)} futures")
    pending = listed[::-1]

    def ready() -> bool:
        nonlocal pending
        if count == len(listed):  # Then one at a time will do, which is quick for any number.
            while pending and pending[-1].is_ready:
                pending.pop()
        else:
            pending = [future for future in pending if not future.is_ready]
        return len(listed) - len(pending) >= count

    if listed:
        _await(listed, False, ready, timeout)
    done: list[Future[T]] = []
    rest: list[Future[T]] = []
    for future in listed:
        (done if future.is_ready and len(done) < count else rest).append(future)
    return done, rest


def resources() -> dict[str, int]:
    """The job's `hosts`, and its `cpus` and `gpus` in all."""
    hosts = connection().welcome["hosts"]
    cpus, gpus = map(sum, zip(*hosts))
    return {"hosts": len(hosts), "cpus": cpus, "gpus": gpus}


def report(done: float | None = None, **figures: float) -> None:
    """Records figures, such as `loss=0.3`, and the share of the work that is `done`, from 0 to 1.

    If a sweep stops this trial here, it raises SystemExit. Outside a job it does nothing.
    """
    if done is not None and not 0 <= done <= 1:
        raise ValueError(f"done is a share from 0 to 1, and not {done}")
    for name in figures:
        if name in ("step", "seconds", "epoch", "merged") or not name or set(name) & set("/."):
            raise ValueError(f"{name!r} cannot name a figure; choose another name")
    numbers = {name: float(x) if math.isfinite(float(x)) else None for name, x in figures.items()}
    if not in_job():
        return
    share = struct.pack("=d", math.nan if done is None else done)
    if connection().ask(frames.REPORT, share + json.dumps(numbers).encode()) == b"\0":
        raise SystemExit(STOPPED)
