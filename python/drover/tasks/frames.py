"""The frames between a process and the scheduler, whose end is jobs/tasks/frames.h.

A frame is its length in four bytes, an operation, and the fields below. A list follows its count.
A *value* is its kind, the ids of the futures within it, and its bytes or its extent. A *record* is
an id, a kind, and a list of such bytes.

    HELLO      version, and from the script the workers' command and folder as JSON
    SUBMIT     id, kind, target, cpus, gpus, retries, name, arguments, other futures, payload
    PUT        id, value
    DONE       id, seconds, value
    ALLOCATE   question, bytes -> extent
    WATCH      whether to fetch them, ids -> a VALUE for each
    HOLD       id
    RELEASE    ids
    BLOCKED    0, or 1 for a wait that may end by itself, or 2
    GIVE_BACK  ids
    KILL       id
    PACE       question, whether to wait until fewer tasks are ahead -> nothing
    REPORT     question, share done, figures as JSON -> whether to go on

    WELCOME    JSON
    RUN        id, kind, whether the target's record follows, count of arguments, records, payload
    VALUE      record
    ANSWER     question, bytes
"""

from __future__ import annotations

import struct
from collections.abc import Sequence

VERSION = 1

HELLO, SUBMIT, PUT, DONE, ALLOCATE, WATCH, HOLD, RELEASE = range(8)
BLOCKED, GIVE_BACK, KILL, PACE, REPORT, WELCOME, RUN, VALUE, ANSWER = range(8, 17)
FUNCTION, CONSTRUCTOR, METHOD = range(3)  # Kinds of task.
SMALL, STORED, RAISED, TASK_DIED, ACTOR_DIED, READY = range(6)  # Kinds of value.

HEAD = struct.Struct("=IB")
COUNT = struct.Struct("=I")
ID = struct.Struct("=Q")
RECORD = struct.Struct("=QBI")
EXTENT = struct.Struct("=QQQ")  # Its offset, its bytes, and which of the host's two files.
CALL = struct.Struct("=BQiiII")  # From the kind to the length of the name.
RUN_HEAD = struct.Struct("=QB?I")
DONE_HEAD = struct.Struct("=Qd")
NO_IDS = COUNT.pack(0)

Record = tuple[int, int, bytes]


def frame(operation: int, fields: bytes) -> bytes:
    return HEAD.pack(len(fields) + 1, operation) + fields


def ids(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"=I{len(numbers)}Q", len(numbers), *numbers) if numbers else NO_IDS


def read_record(data: bytes, at: int) -> tuple[Record, int]:
    """With the place after it."""
    number, kind, length = RECORD.unpack_from(data, at)
    at += RECORD.size
    return (number, kind, data[at : at + length]), at + length
