"""The link from a script to the rank of `drover run` that started it.

Each message is a JSON object, after its length in four bytes, on the socket at descriptor 3. The
script sends these. Only those with an arrow are answered.

    {protocol}                      on import
    {module} -> where its tensors lie in the window, with the window's descriptor
    {ready}                         once it has attached to the window
    {request, wanted, used, ...} -> its next batches, with the window brought up to date
    {look_up, count, training} -> once an embedding's rows for so many ids are in the window
    {gradient, count} -> once they have been taken from it, for the next push
    {log}, {left}, {failure}
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import struct
import sys
import traceback
from types import TracebackType
from typing import Any

PROTOCOL = 1
Message = dict[str, Any]

_SOCKET, _HELD_ERRORS, _REAL_ERRORS = 3, 4, 6
_LENGTH = struct.Struct("=I")
_STOPPED = 75  # Drover's own exit status for a run that can be resumed.


class Link:
    def __init__(self) -> None:
        self._socket = socket.socket(fileno=_SOCKET)
        self._socket.set_inheritable(False)
        self._process = os.getpid()
        self._reported: BaseException | None = None
        # Until now the rank may have held back our errors, so that many workers show one once.
        os.dup2(_REAL_ERRORS, 2)
        os.write(2, os.pread(_HELD_ERRORS, os.fstat(_HELD_ERRORS).st_size, 0))
        self._usual_hook, sys.excepthook = sys.excepthook, self._hook
        self.send({"protocol": PROTOCOL})

    def send(self, message: Message) -> None:
        if os.getpid() != self._process:
            raise RuntimeError("only the script's own process can use its Worker")
        text = json.dumps(message, allow_nan=False).encode()
        try:
            self._socket.sendall(_LENGTH.pack(len(text)) + text)
        except ConnectionError:
            raise SystemExit(_STOPPED) from None

    def receive(self) -> tuple[Message, list[int]]:
        """With any descriptors. It ends the script quietly if the job has ended."""
        with contextlib.suppress(ConnectionError):
            data, descriptors, _, _ = socket.recv_fds(self._socket, 4096, 1)
            while (
                len(data) < _LENGTH.size or len(data) < _LENGTH.size + _LENGTH.unpack_from(data)[0]
            ):
                if not (more := self._socket.recv(1 << 16)):
                    break
                data += more
            else:
                return json.loads(data[_LENGTH.size :]), descriptors
        raise SystemExit(_STOPPED)

    def ask(self, message: Message) -> Message:
        self.send(message)
        return self.receive()[0]

    def report(self, error: BaseException) -> None:
        """Ends the job, which prints the first such error of any worker."""
        if error is self._reported:
            return
        self._reported = error
        lines = traceback.format_exception(type(error), error, error.__traceback__)
        text = "raised an exception:\n" + "".join(lines).rstrip()
        with contextlib.suppress(SystemExit):
            self.send({"failure": text.encode(errors="backslashreplace").decode()})

    def _hook(
        self, kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        if os.getpid() == self._process:
            self.report(error)
        else:
            self._usual_hook(kind, error, trace)


def connect() -> Link | None:
    """None outside a job, and in any process that the script starts."""
    return Link() if os.environ.pop("DROVER_LINK", None) else None
