"""Remote functions and actors."""

from __future__ import annotations

import functools
import itertools
import math
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple, overload

from drover.tasks import frames
from drover.tasks.connection import connection
from drover.tasks.futures import put_pickled
from drover.tasks.values import MOST_SMALL_BYTES, PLAIN, Future, Pickled, dump

_WHOLE = 1000  # The scheduler counts in thousandths.
_CALLS_BETWEEN_PAUSES = 2048
_calls = itertools.count(1)


class Options(NamedTuple):
    name: str
    cpus: float
    gpus: float = 0
    retries: int = 3

    def changed(self, **changes: Any) -> Options:
        if unknown := changes.keys() - self._fields:
            raise TypeError(f"unknown option {min(unknown)}; choose cpus, gpus, retries or name")
        new = self._replace(**changes)
        if not 0 <= new.cpus < math.inf or not 0 <= new.gpus < math.inf:
            raise ValueError(f"cpus and gpus must be 0 or more, and not {new.cpus} and {new.gpus}")
        if new.gpus > 1 and new.gpus % 1:
            raise ValueError(f"gpus is part of one, or a whole number, and not {new.gpus}")
        if not isinstance(new.retries, int) or not 0 <= new.retries < 2**31:
            raise ValueError(f"retries must be a whole number from 0, and not {new.retries!r}")
        return new

    def check_room(self) -> None:
        hosts = connection().welcome["hosts"]
        if not any(self.cpus <= cpus and self.gpus <= gpus for cpus, gpus in hosts):
            offers = " or ".join(sorted({f"cpus={cpus} and gpus={gpus}" for cpus, gpus in hosts}))
            raise ValueError(
                f"{self.name} asks for cpus={self.cpus} and gpus={self.gpus}, "
                f"but the job's hosts have {offers}"
            )

    def describe_call(self, kind: int, target: Future[Any]) -> bytes:
        """The fields of a SUBMIT that all its calls share."""
        self.check_room()
        name = self.name.encode(errors="backslashreplace")
        need = math.ceil(self.cpus * _WHOLE - 1e-6), math.floor(self.gpus * _WHOLE) or self.gpus > 0
        return frames.CALL.pack(kind, target.id, *need, self.retries, len(name)) + name


def pickle_for(name: str, what: str, value: object) -> Pickled:
    try:
        return dump(value)
    except Exception as error:
        raise pickle.PicklingError(
            f"cannot pickle {what} {name}: {error}; make such things inside the task"
        ) from error


def _submit(
    name: str, call: bytes, method: str | None, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Future[Any]:
    """Futures among the arguments give way to their values, which the scheduler waits for."""
    if not kwargs and PLAIN.issuperset(map(type, args)):
        data = pickle.dumps((method, args, kwargs, ()), 5)
        if len(data) <= MOST_SMALL_BYTES:
            return _send(call + frames.NO_IDS * 2 + data)

    given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    inputs = {place: each for place, each in given.items() if isinstance(each, Future)}
    plain = [None if place in inputs else each for place, each in enumerate(args)]
    named = {place: each for place, each in kwargs.items() if place not in inputs}
    pickled = pickle_for(name, "the arguments of", (method, plain, named, tuple(inputs)))
    awaited = list(inputs.values())
    if pickled.size > MOST_SMALL_BYTES:  # They follow the others, as a value of their own.
        awaited.append(put_pickled(pickled))
        pickled = Pickled([], 0, [])
    lists = (frames.ids([each.id for each in futures]) for futures in (awaited, pickled.futures))
    return _send(b"".join([call, *lists, *pickled.chunks]))


def _send(fields: bytes) -> Future[Any]:
    link = connection()
    number = link.new_id()
    link.send(frames.SUBMIT, frames.ID.pack(number) + fields)
    future: Future[Any] = Future(link, number)
    if next(_calls) % _CALLS_BETWEEN_PAUSES == 0:  # So that a long loop cannot fill the memory.
        link.ask(frames.PACE, b"\1")
    return future


class Remote:
    """A function or a class that runs elsewhere. It is pickled at its first call."""

    def __init__(self, target: Any, options: Options, original: Remote | None = None) -> None:
        functools.update_wrapper(self, target, updated=())
        self._target, self._options, self._original = target, options, original
        self._stored: Future[Any] | None = None
        self._call: bytes | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # As state, for a function may name itself, and is then not whole when this is made.
        return Remote, (None, self._options), {"_target": self._target}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = self._options.name
        raise TypeError(f"{name} is remote; call it as {name}.remote(...)")

    def __getattr__(self, name: str) -> Any:
        """An actor's methods may name their class, as for its constants."""
        if name.startswith("__") or "_target" not in self.__dict__:
            raise AttributeError(name)
        return getattr(self._target, name)

    def options(self, **changes: Any) -> Remote:
        """The same, with other `cpus`, `gpus` or `retries`, or another `name` in reports."""
        return Remote(self._target, self._options.changed(**changes), self._original or self)

    def _store(self) -> Future[Any]:
        if self._stored is None:
            what = "the class" if isinstance(self._target, type) else "the function"
            self._stored = put_pickled(pickle_for(self._options.name, what, self._target))
        return self._stored

    def remote(self, /, *args: Any, **kwargs: Any) -> Any:
        """Returns a Future at once, or for a class an ActorHandle."""
        is_class = isinstance(self._target, type)
        if self._call is None:
            kind = frames.CONSTRUCTOR if is_class else frames.FUNCTION
            self._call = self._options.describe_call(kind, (self._original or self)._store())
        future = _submit(self._options.name, self._call, None, args, kwargs)
        if not is_class:
            return future
        methods = [
            name for name in dir(self._target) if callable(getattr(self._target, name, None))
        ]
        return ActorHandle(future, self._options.name, frozenset(methods))


class ActorMethod:
    def __init__(self, actor: Future[Any], actor_name: str, method: str) -> None:
        self._actor, self._method, self._name = actor, method, f"{actor_name}.{method}"
        self._call = Options(self._name, cpus=0).describe_call(frames.METHOD, actor)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(f"{self._name} is remote; call it as {self._method}.remote(...)")

    def remote(self, /, *args: Any, **kwargs: Any) -> Future[Any]:
        return _submit(self._name, self._call, self._method, args, kwargs)


class ActorHandle:
    """The actor ends once its last handle has gone, and its calls are done."""

    def __init__(self, actor: Future[Any], name: str, methods: frozenset[str]) -> None:
        self._drover_parts = actor, name, methods

    def __reduce__(self) -> tuple[Any, ...]:
        return ActorHandle, self._drover_parts

    def __getattr__(self, method: str) -> ActorMethod:
        actor, name, methods = self._drover_parts
        if method not in methods:
            raise AttributeError(f"the actor {name} has no method {method!r}")
        found = self.__dict__[method] = ActorMethod(actor, name, method)
        return found

    def __repr__(self) -> str:
        return f"<drover.ActorHandle of {self._drover_parts[1]}>"


def kill(actor: ActorHandle) -> None:
    """Ends an actor at once. Its calls that are not done raise ActorDiedError."""
    if not isinstance(actor, ActorHandle):
        raise TypeError(f"kill takes an actor, and was given a {type(actor).__name__}")
    connection().send(frames.KILL, frames.ID.pack(actor._drover_parts[0].id))


def name_of(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


@overload
def remote(target: Callable[..., Any], /, **options: Any) -> Remote: ...
@overload
def remote(**options: Any) -> Callable[[Callable[..., Any]], Remote]: ...
def remote(target: Any = None, /, **options: Any) -> Any:
    """Makes a function a task, or a class an actor. Its options are `cpus`, `gpus` and `retries`.

    A task has one CPU unless it says otherwise. An actor has none, so any number can start.
    """
    if target is None:
        return functools.partial(remote, **options)
    if not callable(target):
        raise TypeError("remote takes a function or a class; give options by name, as in cpus=2")
    usual = Options(name_of(target), cpus=0 if isinstance(target, type) else 1)
    return Remote(target, usual.changed(**options))
