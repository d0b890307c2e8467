"""A process's one connection to the scheduler. Any thread may use it."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import os
import select
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from drover.tasks import frames
from drover.tasks.frames import Record

_SOCKET = 3
STOPPED = 75  # Drover's own exit status for a job that was stopped.
_ID_BITS = 40
_CHORE_SECONDS = 0.02
_WORKER = "import sys; sys.path[:] = sys.argv[1:]; from drover.tasks.worker import serve; serve()"

# Taken at once, so that a process which this one starts does not think that it has the socket.
_offered = os.environ.pop("DROVER_TASKS", None) is not None


class Uninterrupted:
    """Marks work that cannot be taken up again, should Ctrl-C break it off. Waiting is not such."""

    def __init__(self) -> None:
        self._broken = False

    def __enter__(self) -> None:
        if self._broken:
            raise ConnectionError("an interruption has broken the link to the tasks; start again")

    def __exit__(self, kind: type | None, *rest: object) -> None:
        if kind not in (None, SystemExit):
            self._broken = True


def _describe_script() -> str:
    """Its folder, its arguments, and the variables that it has set."""
    with open("/proc/self/environ", "rb") as file:
        given = set(os.fsdecode(file.read()).split("\0"))
    changed = {name: text for name, text in os.environ.items() if f"{name}={text}" not in given}
    for name in ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS"):  # Each task has its own.
        changed.pop(name, None)
    return json.dumps([os.getcwd(), sys.argv, changed])


class Connection:
    """Whichever thread is waiting reads the socket, so a lone thread never has to wake another."""

    def __init__(self, link: socket.socket, is_script: bool) -> None:
        self.is_script = is_script
        self.on_run: Callable[[bytes, int, int], None] = lambda data, start, end: None
        self.on_block: Callable[[], None] = lambda: None
        self.chore: Callable[[], None] = lambda: None
        self.released: deque[int] = deque()  # Finalisers add to it, and so it takes no lock.
        self.borrowed = 0  # The futures that have been made of others' values.
        self.uninterrupted = Uninterrupted()
        self.watchers: dict[int, list[Callable[[Record], None]]] = {}
        self.lock = threading.Lock()  # It guards those, and all that frames from the socket change.

        self._socket = link
        self._socket.set_inheritable(False)
        self._readable = select.poll()
        self._readable.register(link, select.POLLIN)
        self._changed = threading.Condition(self.lock)
        self._sleepers = 0
        self._reading = False
        self._unread = b""
        self._answers: dict[int, bytes] = {}
        self._unsent: deque[bytes] = deque()
        self._sending = threading.Lock()
        self._waits: list[int] = []

        if is_script:  # A worker greets once it is known to work.
            self.greet()
        self.files = [socket.recv_fds(link, 1, 1)[1][0] for _ in range(2)]
        for file in self.files:
            os.set_inheritable(file, False)
        length = frames.HEAD.unpack(link.recv(frames.HEAD.size, socket.MSG_WAITALL))[0]
        self.welcome: dict[str, Any] = json.loads(link.recv(length - 1, socket.MSG_WAITALL))
        self.new_id = itertools.count((self.welcome["process"] << _ID_BITS) + 1).__next__
        threading.Thread(target=self._do_chores, name="drover", daemon=True).start()

    def greet(self) -> None:
        command = [sys.executable, "-c", _WORKER, *map(os.path.abspath, sys.path)]
        told = (
            json.dumps({"command": command, "script": _describe_script()}) if self.is_script else ""
        )
        self.send(frames.HELLO, frames.COUNT.pack(frames.VERSION) + told.encode())

    def queue(self, operation: int, fields: bytes) -> None:
        """It goes with the next frame that is sent, or else in a moment."""
        self._unsent.append(frames.frame(operation, fields))

    def send(self, operation: int, fields: bytes) -> None:
        self._unsent.append(frames.frame(operation, fields))
        self.flush()

    def flush(self) -> None:
        with self._sending, self.uninterrupted:
            # These come last, but are counted first: a future's HOLD is queued before it can go.
            going = len(self.released)
            parts = [self._unsent.popleft() for _ in range(len(self._unsent))]
            if going:
                numbers = [self.released.popleft() for _ in range(going)]
                parts.append(frames.frame(frames.RELEASE, frames.ids(numbers)))
            try:
                if parts:
                    self._socket.sendall(b"".join(parts))
            except ConnectionError:
                raise SystemExit(STOPPED) from None

    def ask(self, operation: int, fields: bytes) -> bytes:
        question = self.new_id()
        self.send(operation, frames.ID.pack(question) + fields)
        self.wait_until(lambda: question in self._answers)
        return self._answers.pop(question)

    def wait_until(self, ready: Callable[[], object], deadline: float = math.inf) -> bool:
        """`ready` is called with the lock. It reads the socket at least once, unless it is true."""
        with self.lock:
            while not ready():
                left = None if deadline == math.inf else max(0, deadline - time.monotonic())
                if self._reading:
                    self._sleepers += 1
                    self._changed.wait(left)
                    self._sleepers -= 1
                else:
                    self._read(left)
                if left == 0:
                    return bool(ready())
        return True

    def block_until(self, ready: Callable[[], object], deadline: float) -> bool:
        """Likewise, and lends this process's CPUs to other tasks meanwhile."""
        in_main = threading.current_thread() is threading.main_thread()
        wait = 2 if in_main and deadline == math.inf else 1
        self.on_block()
        self._note_wait(self._waits.append, wait)
        try:
            self.flush()
            return self.wait_until(ready, deadline)
        finally:
            self._note_wait(self._waits.remove, wait)

    def _note_wait(self, change: Callable[[int], None], wait: int) -> None:
        with self.lock:
            change(wait)
            self.queue(frames.BLOCKED, bytes([max(self._waits, default=0)]))

    def _read(self, patience: float | None) -> None:
        try:
            self._reading = True
            self.lock.release()
            readable = self._readable.poll(None if patience is None else min(1000 * patience, 1e9))
        finally:
            self.lock.acquire()
            self._reading = False
            if self._sleepers:
                self._changed.notify_all()
        with self.uninterrupted:
            if readable:
                self._take_frames(self._unread + self._receive())

    def _receive(self) -> bytes:
        with contextlib.suppress(ConnectionError):
            if data := self._socket.recv(1 << 16):
                return data
        raise SystemExit(STOPPED)

    def _take_frames(self, data: bytes) -> None:
        at, size = 0, len(data)
        while at + frames.HEAD.size <= size:
            length, operation = frames.HEAD.unpack_from(data, at)
            start, end = at + frames.HEAD.size, at + frames.COUNT.size + length
            if end > size:
                break
            if operation == frames.VALUE:
                record = frames.read_record(data, start)[0]
                for watcher in self.watchers.pop(record[0], ()):
                    watcher(record)
            elif operation == frames.RUN:
                self.on_run(data, start, end)
            else:
                question = frames.ID.unpack_from(data, start)[0]
                self._answers[question] = data[start + frames.ID.size : end]
            at = end
        self._unread = data[at:]

    def _do_chores(self) -> None:
        with contextlib.suppress(SystemExit, OSError):  # The job has ended.
            while True:
                time.sleep(_CHORE_SECONDS)
                self.chore()
                self.flush()

    def close_in_fork(self) -> None:
        self._socket.close()


_connection: Connection | None = None
_connecting = threading.Lock()
_forked = False


def in_job() -> bool:
    return _offered or _connection is not None


def _find_socket() -> socket.socket:
    if not _offered:
        from drover.tasks.local import start_local_job

        return start_local_job()
    try:
        return socket.socket(fileno=_SOCKET)
    except OSError:
        raise RuntimeError(
            "the command closed descriptor 3, which is the link to drover tasks; "
            "have it start Python directly"
        ) from None


def connection(is_script: bool = True) -> Connection:
    """Outside a job, this starts one on the local cores."""
    global _connection
    if _connection is not None:
        return _connection
    if _forked:
        raise RuntimeError("a forked process cannot use tasks; start it as a task instead")
    with _connecting:
        if _connection is None:
            _connection = Connection(_find_socket(), is_script)
        return _connection


def _after_fork() -> None:
    global _connection, _forked
    _forked = in_job()
    if _connection is not None:
        _connection.close_in_fork()
    _connection = None


os.register_at_fork(after_in_child=_after_fork)
