"""How a task's failure reaches those who wait for it."""

from __future__ import annotations

import pickle


class TaskError(RuntimeError):
    """A task failed, in a way that its own exception could not tell."""


class TaskDiedError(TaskError):
    """Its process died on every try."""


class ActorDiedError(TaskError):
    """The actor's process has died, and its state with it."""


class RemoteTraceback(Exception):
    """The cause of an exception that a task raised. Its text says where."""


def pack_exception(error: BaseException, where: str) -> bytes:
    import traceback

    import cloudpickle

    trace = error.__traceback__
    while trace and trace.tb_next and trace.tb_frame.f_globals.get("__package__") == __package__:
        trace = trace.tb_next
    text = f"in {where}\n" + "".join(traceback.format_exception(type(error), error, trace)).rstrip()
    try:  # A SystemExit must not end the caller, as if all were well.
        pickled = cloudpickle.dumps(error) if isinstance(error, Exception) else b""
    except Exception:
        pickled = b""
    return pickle.dumps((pickled, f"{type(error).__name__} in {where}: {_say(error)}", text))


def _say(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "its text could not be made"


def unpack_exception(packed: bytes) -> BaseException:
    pickled, summary, text = pickle.loads(packed)
    try:
        error: BaseException = pickle.loads(pickled)
    except Exception:  # As for any class whose constructor takes other arguments than it keeps.
        error = TaskError(summary)
    error.__cause__ = RemoteTraceback(text)
    return error
