"""Runs code that was written against concurrent.futures on the job's hosts."""

from __future__ import annotations

import concurrent.futures
import contextlib
import itertools
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from drover.tasks.connection import connection
from drover.tasks.futures import get, put_pickled, resources, watch
from drover.tasks.remotes import Options, Remote, name_of, pickle_for
from drover.tasks.values import Future, Pickled, load

T = TypeVar("T")
Promise = concurrent.futures.Future[Any]


def _apply(call: tuple[Callable[..., T], tuple[Any, ...], dict[str, Any]]) -> T:
    function, args, kwargs = call
    return function(*args, **kwargs)


class Executor(concurrent.futures.Executor):
    """Each call is a task, with these options: `cpus`, `gpus` and `retries`.

    At most `max_workers` are handed to the scheduler at a time, and the rest can be cancelled.
    """

    def __init__(self, max_workers: int | None = None, **options: Any) -> None:
        if max_workers is not None and max_workers < 1:
            raise ValueError("max_workers must be greater than 0")
        self._link = connection()
        self._options = Options("call", cpus=1).changed(**options)
        self._remote = Remote(_apply, self._options)
        self._most = max_workers or 4 * resources()["cpus"]
        self._lock = threading.Lock()
        self._backlog: deque[tuple[Promise, Pickled, str]] = deque()
        self._started: dict[int, tuple[Promise, Future[Any]]] = {}
        self._finished: deque[int] = deque()
        self._collector: threading.Thread | None = None
        self._shut_down = False

    def submit(
        self, fn: Callable[..., T], /, *args: Any, **kwargs: Any
    ) -> concurrent.futures.Future[T]:
        name = name_of(fn)
        call = pickle_for(name, "a call of", (fn, args, kwargs))
        self._options._replace(name=name).check_room()
        promise: Promise = concurrent.futures.Future()
        with self._lock:
            if self._shut_down:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._backlog.append((promise, call, name))
            self._start_more()
            if self._collector is None:  # As with any executor, the process waits for it.
                self._collector = threading.Thread(target=self._collect, name="drover.Executor")
                self._collector.start()
        return promise

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
    ) -> Iterator[T]:
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        stored = put_pickled(pickle_for(name_of(fn), "the function", fn))

        def run_chunk(chunk: list[tuple[Any, ...]]) -> list[T]:
            function = get(stored)
            return [function(*row) for row in chunk]

        run_chunk.__name__ = name_of(fn)
        rows = zip(*iterables)
        chunks = iter(lambda: list(itertools.islice(rows, chunksize)), [])
        return itertools.chain.from_iterable(super().map(run_chunk, chunks, timeout=timeout))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._shut_down = True
            cancelled = list(self._backlog) if cancel_futures else []
            collector = self._collector
        for promise, _, _ in cancelled:
            promise.cancel()
        if wait and collector is not None and collector is not threading.current_thread():
            collector.join()

    def _start_more(self) -> None:
        while self._backlog and len(self._started) < self._most:
            promise, call, name = self._backlog[0]
            if promise.set_running_or_notify_cancel():
                future = self._remote.options(name=name).remote(put_pickled(call))
                self._started[future.id] = promise, future
                watch(self._link, [future], True, lambda record: self._finished.append(record[0]))
            self._backlog.popleft()
        self._link.flush()

    def _collect(self) -> None:
        try:
            self._collect_all()
        except BaseException as error:  # Nothing else would wake those who wait.
            broken = concurrent.futures.BrokenExecutor("the job has ended, or cannot be reached")
            broken.__cause__ = error
            with self._lock:
                self._shut_down = True
                left = [each[0] for each in self._started.values()]
                left += (each[0] for each in self._backlog)
            for promise in left:
                with contextlib.suppress(concurrent.futures.InvalidStateError):
                    promise.set_exception(broken)

    def _collect_all(self) -> None:
        while True:
            with self._lock:
                if not self._started:
                    self._collector = None
                    return
            if not self._finished:
                self._link.block_until(lambda: self._finished, math.inf)
            with self._lock:
                promise, future = self._started[self._finished.popleft()]
            assert future.record is not None
            try:
                result = load(future.record)
            except Exception as error:
                promise.set_exception(error)
            else:
                promise.set_result(result)
            with self._lock:
                del self._started[future.id]
                self._start_more()
