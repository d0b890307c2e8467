"""Futures, and how values are pickled and stored."""

from __future__ import annotations

import functools
import io
import marshal
import mmap
import os
import pickle
import struct
import threading
import types
import weakref
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from drover.tasks import frames
from drover.tasks.connection import Connection, connection
from drover.tasks.errors import ActorDiedError, TaskDiedError, unpack_exception
from drover.tasks.frames import Record

T = TypeVar("T")

MOST_SMALL_BYTES = 8192  # A larger value is stored on its host.
_LEAST_MAPPED_BYTES = 1 << 16
_ALIGNMENT = 64
_WITH_BUFFERS = b"B"  # No pickle begins so.
_MAP_NORESERVE = 0x4000
PLAIN = frozenset({int, float, bool, str, bytes, type(None)})

_pickling = threading.local()
_is_own_class: weakref.WeakKeyDictionary[type, bool] = weakref.WeakKeyDictionary()


class Future(Generic[T]):
    """Stands for a value, which lives for as long as any future of it does."""

    __slots__ = ("__weakref__", "_connection", "id", "is_ready", "record", "watched")

    def __init__(self, link: Connection, number: int) -> None:
        self._connection = link
        self.id = number
        self.is_ready = False
        self.record: Record | None = None  # Once it can be read here.
        # 1 once the scheduler will say that it is ready, and 2 if it will send it.
        self.watched = 0

    def __del__(self) -> None:
        self._connection.released.append(self.id)

    def __reduce__(self) -> tuple[Any, ...]:
        found = getattr(_pickling, "futures", None)
        if found is None:
            raise pickle.PicklingError("only Drover can pickle a future; save its value instead")
        found.append(self)
        return another_future, (self.id,)

    def __copy__(self) -> Future[T]:
        return self

    def __deepcopy__(self, memo: object) -> Future[T]:
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Future) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<drover.Future {self.id:x}>"

    def take(self, record: Record) -> None:
        self.is_ready = True
        if record[1] != frames.READY:
            self.record = record
        elif self.watched == 2:  # That was the answer to an earlier question.
            self._connection.watchers.setdefault(self.id, []).append(self.take)


def another_future(number: int) -> Future[Any]:
    """Of a value that something else is keeping alive for now."""
    link = connection()
    link.borrowed += 1
    link.queue(frames.HOLD, frames.ID.pack(number))
    return Future(link, number)


class Pickled(NamedTuple):
    chunks: list[Any]  # Of bytes, to follow one another.
    size: int
    futures: list[Future[Any]]


def _fill_class(fill: Callable[[type, object], object], kind: type, state: object) -> None:
    """A class that comes home keeps its methods, for their copies have stale globals."""
    if not _is_own_class.setdefault(kind, False):
        fill(kind, state)


@functools.cache
def _pickler() -> Any:
    """It is loaded late, for a worker that returns plain values starts sooner without it."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: object) -> Any:
            if isinstance(value, types.CodeType):  # cloudpickle drops the name of its file.
                return marshal.loads, (marshal.dumps(value),)
            parts = super().reducer_override(value)
            if isinstance(value, type) and isinstance(parts, tuple) and len(parts) == 6:
                _is_own_class.setdefault(value, True)
                return *parts[:5], functools.partial(_fill_class, parts[5])
            return parts

    return Pickler


def dump(value: object) -> Pickled:
    """Arrays are not copied, but follow the pickle as its out-of-band buffers."""
    if type(value) in PLAIN:
        data = pickle.dumps(value, 5)
        return Pickled([data], len(data), [])
    outer, _pickling.futures = getattr(_pickling, "futures", None), []
    buffers: list[pickle.PickleBuffer] = []
    file = io.BytesIO()
    try:
        _pickler()(file, 5, buffer_callback=buffers.append).dump(value)
    finally:
        futures, _pickling.futures = _pickling.futures, outer
    if not buffers:
        return Pickled([file.getbuffer()], file.tell(), futures)

    parts = [file.getbuffer(), *(buffer.raw() for buffer in buffers)]
    chunks: list[Any] = [_WITH_BUFFERS + frames.ids([len(part) for part in parts])]
    size = len(chunks[0])
    for part in parts:
        chunks += bytes(-size % _ALIGNMENT), part
        size += -size % _ALIGNMENT + len(part)
    return Pickled(chunks, size, futures)


def encode(link: Connection, pickled: Pickled, stored: bool = False) -> bytes:
    """As a frame's value. It is first written to this host's store, if it is large."""
    within = frames.ids([future.id for future in pickled.futures])
    if pickled.size <= MOST_SMALL_BYTES and not stored:
        return b"".join([bytes([frames.SMALL]), within, *pickled.chunks])
    extent = link.ask(frames.ALLOCATE, frames.ID.pack(pickled.size))
    value = bytes([frames.STORED]) + within + extent
    offset, _, file = frames.EXTENT.unpack(extent)
    try:
        for each in pickled.chunks:
            chunk = memoryview(each)
            while chunk:
                written = os.pwrite(link.files[file], chunk, offset)
                chunk, offset = chunk[written:], offset + written
    except OSError as error:
        abandoned = Future[None](link, link.new_id())
        link.queue(frames.PUT, frames.ID.pack(abandoned.id) + value)
        advice = "make room, or change --max-store-memory or --spill-dir"
        raise OSError(error.errno, f"cannot store a value: {error.strerror}; {advice}") from None
    return value


def load(record: Record) -> Any:
    """The value, or its task's exception raised."""
    number, kind, data = record
    if kind == frames.SMALL:
        return pickle.loads(data) if data[:1] != _WITH_BUFFERS else _unpickle(bytearray(data))
    if kind == frames.STORED:
        return _unpickle(_read_extent(number, *frames.EXTENT.unpack(data)))
    if kind == frames.RAISED:
        raise unpack_exception(data)
    died = TaskDiedError if kind == frames.TASK_DIED else ActorDiedError
    raise died(data.decode(errors="replace"))


def _unpickle(memory: Any) -> Any:
    view = memoryview(memory).cast("B")
    if view[:1] != _WITH_BUFFERS:
        return pickle.loads(view)
    count = frames.COUNT.unpack_from(view, 1)[0]
    at, parts = 1 + frames.COUNT.size + count * frames.ID.size, []
    for size in struct.unpack_from(f"={count}Q", view, 1 + frames.COUNT.size):
        at += -at % _ALIGNMENT
        parts.append(view[at : at + size])
        at += size
    return pickle.loads(parts[0], buffers=parts[1:])


@functools.cache
def _libc() -> Any:
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_ssize_t
    libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
    libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    return libc


def _read_extent(number: int, offset: int, size: int, file: int) -> Any:
    """The mapping is private, so a reader that changes an array copies only those pages.

    Python's own mmap would keep a descriptor open for each value.
    """
    descriptor = connection().files[file]
    if size < _LEAST_MAPPED_BYTES:
        return bytearray(os.pread(descriptor, size, offset))
    import ctypes

    libc, access = _libc(), mmap.PROT_READ | mmap.PROT_WRITE
    address = libc.mmap(None, size, access, mmap.MAP_PRIVATE | _MAP_NORESERVE, descriptor, offset)
    if address == -1:
        raise MemoryError(f"cannot map a value of {size} bytes: {os.strerror(ctypes.get_errno())}")
    memory = (ctypes.c_char * size).from_address(address)
    weakref.finalize(memory, _unmap, address, size, another_future(number)).atexit = False
    return memory


def _unmap(address: int, size: int, keeper: Future[Any]) -> None:
    """`keeper` has kept the value's room from being used again."""
    _libc().munmap(address, size)
