"""Starts `drover tasks` on the local cores, for a script that was run by Python alone."""

from __future__ import annotations

import atexit
import fcntl
import os
import shutil
import socket
import subprocess
import sys
import tempfile

# The job's own script hands its socket to us, and then lives for as long as we do.
_STAND_IN = """
import socket, sys
caller = socket.socket(fileno=int(sys.argv[1]))
socket.send_fds(caller, [b"."], [3])
caller.recv(1)
"""


def start_local_job() -> socket.socket:
    program = os.environ.get("DROVER") or shutil.which("drover")
    if not program:
        raise RuntimeError(
            "tasks need the program drover; put it on PATH or name it in DROVER, "
            "or run this script as: drover tasks -- python SCRIPT"
        )
    ours, theirs = socket.socketpair()
    passed = fcntl.fcntl(theirs, fcntl.F_DUPFD, 16)  # Above those that Drover gives its script.
    out = tempfile.mkdtemp(prefix="drover-tasks-")
    argv = [program, "tasks", "--out", out, "--progress", "none", "--"]
    argv += [sys.executable, "-c", _STAND_IN, str(passed)]
    job = subprocess.Popen(
        argv, stdout=subprocess.DEVNULL, pass_fds=[passed], start_new_session=True
    )
    os.close(passed)
    theirs.close()
    owner = os.getpid()

    @atexit.register
    def end_job() -> None:
        if os.getpid() == owner:
            ours.shutdown(socket.SHUT_RDWR)
            job.wait()
            shutil.rmtree(out, ignore_errors=True)

    os.register_at_fork(after_in_child=ours.close)
    descriptors = socket.recv_fds(ours, 1, 1)[1]
    if not descriptors:
        raise RuntimeError(f"{program} tasks did not start; it has said why above")
    return socket.socket(fileno=descriptors[0])
