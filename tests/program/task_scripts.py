"""Runs scripts under `drover tasks`. Each script asserts what it sees."""

import os
import textwrap

import pytest
from harness import (
    OPEN_MPI,
    command,
    emulated_hosts,
    run,
)
from scripts import WITH_PACKAGE

PYTHON = os.environ.get("DROVER_PYTHON", "python3")
PREAMBLE = """
import contextlib, os, pathlib, socket, sys, time
import drover
from drover import get, put, remote, wait

HERE = pathlib.Path(__file__).parent

@contextlib.contextmanager
def raises(kind, words=""):
    try:
        yield
    except kind as error:
        assert words in f"{error} {error.__cause__}", (error, error.__cause__)
    else:
        raise AssertionError(f"no {kind}")

def until(name):
    while not (HERE / name).exists():
        time.sleep(0.005)

def is_first(name):
    try:
        (HERE / name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True

@remote
def echo(x=None):
    return x
"""


def script(folder, text):
    (folder / "script.py").write_text(PREAMBLE + textwrap.dedent(text))
    return [PYTHON, str(folder / "script.py")]


def job(folder, text, *flags, ranks=None):
    words = ("--out", folder / "out", "--cpus", 2, *flags, "--", *script(folder, text))
    return command("tasks", *words, ranks=ranks)


def tasks(folder, text, *flags, ranks=None, status=0, env=None):
    return run(job(folder, text, *flags, ranks=ranks), status, env=WITH_PACKAGE | (env or {}))


def on_hosts(folder, text, *flags):
    if not OPEN_MPI:
        pytest.skip("MPICH over TCP hangs in MPI_Finalize")
    argv = [*emulated_hosts("1 1 1"), *job(folder, text, "--cpus", 1, *flags)]
    return run(argv, env=WITH_PACKAGE)
