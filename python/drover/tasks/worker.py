"""The loop of a process that runs tasks, or is an actor."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import sys
import time
from collections import deque
from typing import Any, NamedTuple

from drover.tasks import frames
from drover.tasks.connection import Connection, connection
from drover.tasks.errors import pack_exception
from drover.tasks.frames import Record
from drover.tasks.remotes import name_of, pickle_for
from drover.tasks.values import encode, load

_MOST_FUNCTIONS_KEPT = 16
_IDLE_SECONDS = 0.5


class Call(NamedTuple):
    id: int
    kind: int
    target: Record
    arguments: list[Record]
    payload: bytes


class Worker:
    def __init__(self, link: Connection) -> None:
        self._link = link
        self._calls: deque[Call] = deque()
        self._target: Record = (0, frames.SMALL, b"")  # The scheduler does not repeat it.
        self._functions: dict[int, Any] = {}
        self._borrowers: list[int] = []  # Those of them that hold futures or actors.
        self._last_busy = time.monotonic()
        self._actor: Any = None
        self._is_actor = False
        self._running: Call | None = None
        self._running_at_chore: Call | None = None
        link.on_run = self._take_call
        link.on_block, link.chore = self._give_back, self._check
        folder, sys.argv, variables = json.loads(link.welcome["script"])
        os.chdir(folder)
        os.environ.update(variables)
        link.greet()

    def _take_call(self, data: bytes, at: int, end: int) -> None:
        number, kind, has_target, count = frames.RUN_HEAD.unpack_from(data, at)
        at += frames.RUN_HEAD.size
        if has_target:
            self._target, at = frames.read_record(data, at)
        arguments = []
        for _ in range(count):
            record, at = frames.read_record(data, at)
            arguments.append(record)
        self._calls.append(Call(number, kind, self._target, arguments, data[at:end]))

    def _check(self) -> None:
        """Brief tasks may have been queued behind one that has turned out to be long."""
        running, before = self._running, self._running_at_chore
        self._running_at_chore = running
        if running is not None and running is before and not self._is_actor:
            self._link.wait_until(lambda: False, deadline=0)
            self._give_back()
        if not running and self._borrowers and time.monotonic() > self._last_busy + _IDLE_SECONDS:
            self._forget_borrowers()

    def _forget_borrowers(self) -> None:
        with self._link.lock:  # No call can begin meanwhile.
            while self._borrowers and self._running is None:
                self._functions.pop(self._borrowers.pop(), None)
        gc.collect()

    def _give_back(self) -> None:
        numbers = []
        with self._link.lock, contextlib.suppress(IndexError):
            while self._running and not self._is_actor:
                numbers.append(self._calls.pop().id)
        if numbers:
            self._link.queue(frames.GIVE_BACK, frames.ids(numbers[::-1]))

    def _begin_next(self) -> bool:
        if self._calls:
            self._running = self._calls.popleft()
            self._is_actor = self._running.kind != frames.FUNCTION
        return self._running is not None

    def _find_function(self, target: Record) -> Any:
        if target[0] not in self._functions:
            if len(self._functions) == _MOST_FUNCTIONS_KEPT:
                del self._functions[next(iter(self._functions))]
            before = self._link.borrowed
            self._functions[target[0]] = load(target)
            if self._link.borrowed != before:
                self._borrowers.append(target[0])
        return self._functions[target[0]]

    def _run(self, call: Call) -> tuple[bytes, object]:
        """The result as a frame's value, and what keeps any futures in it alive."""
        name = "a task"
        try:
            inputs = [load(record) for record in call.arguments]
            parts = load((0, frames.SMALL, call.payload)) if call.payload else inputs.pop()
            method, args, kwargs, places = parts
            for place, value in zip(places, inputs):
                (args if isinstance(place, int) else kwargs)[place] = value
            if call.kind == frames.METHOD:
                name = f"{type(self._actor).__name__}.{method}"
                function = getattr(self._actor, method)
            else:
                function = self._find_function(call.target)
                name = name_of(function)
            result = function(*args, **kwargs)
            if call.kind == frames.CONSTRUCTOR:
                self._actor, result = result, None
            pickled = pickle_for(name, "the result of", result)
            return encode(self._link, pickled), pickled.futures
        except BaseException as error:
            where = f"{name}, on {self._link.welcome['host']}"
            return bytes([frames.RAISED]) + frames.NO_IDS + pack_exception(error, where), None

    def serve(self) -> None:
        while self._link.wait_until(self._begin_next) and self._running:
            start = time.perf_counter()
            value, keeper = self._run(self._running)
            head = frames.DONE_HEAD.pack(self._running.id, time.perf_counter() - start)
            self._running, self._last_busy = None, time.monotonic()
            self._link.queue(frames.DONE, head + value)
            del keeper
            self._link.flush()


def serve() -> None:
    Worker(connection(is_script=False)).serve()
