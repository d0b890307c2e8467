"""Starts the real program, and reads what it writes with h5py alone."""

import contextlib
import gzip
import json
import os
import signal
import struct
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
DROVER = os.environ.get("DROVER", str(ROOT / "build" / "drover"))
MPIEXEC = os.environ.get("MPIEXEC", "mpirun")
FASHION_MNIST = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
PATIENCE = 600  # Seconds; it only keeps a hang from stalling the suite.

VERSION = subprocess.run([DROVER, "--version"], capture_output=True, text=True).stdout
OPEN_MPI, OPEN_MPI_4 = "Open MPI" in VERSION, "Open MPI v4" in VERSION
needs_open_mpi_4 = pytest.mark.skipif(not OPEN_MPI_4, reason="needs Open MPI 4")

TOY = ("--data", "synthetic:classification,rows=500,classes=3", "--model", "mlp:16")


def full(*values):
    """A test's parameters, of a case that only tests/run.sh --full runs."""
    return pytest.param(*values, marks=pytest.mark.full)


def emulated_gpus():
    """The variables that give a job four of them."""
    module = os.environ.get("EMULATED_MODULE") or pytest.skip("needs the CUDA toolkit")
    return {"DROVER_CUDA_MODULE": module, "CUDA_VISIBLE_DEVICES": "0,1,2,3"}


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def summary(self):
        return json.loads(self.stdout.splitlines()[-1])

    @property
    def error(self):
        """The one error that was printed."""
        assert self.stderr.count("drover: error:") == 1, self.stderr
        return self.stderr.split("drover: error: ")[1].split("\n-----")[0]


def command(*arguments, ranks=None):
    launcher = [MPIEXEC, "-n", str(ranks)] if ranks else []
    return [*launcher, DROVER, *map(str, arguments)]


_jobs = []  # Those inside a `with started`.


@contextlib.contextmanager
def started(argv, env=None, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen(argv, text=True, env=os.environ | (env or {}), **pipes | options)
    _jobs.append(process)
    try:
        yield process
    finally:
        _jobs.remove(process)
        for pid in [*descendants(process.pid), process.pid] if process.poll() is None else []:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, 9)
        process.wait()


def finish(process, status):
    stdout, stderr = process.communicate(timeout=PATIENCE)
    assert status in (None, process.returncode), f"exit {process.returncode}:\n{stderr}"
    return Result(process.returncode, stdout, stderr)


def emulated_hosts(slots):
    """The launcher for hosts that are network namespaces, with slots as in "1:100mbit 4"."""
    script = str(ROOT / "tests/support/hosts.sh")
    if subprocess.run([script, "1", "--", "true"], capture_output=True).returncode == 77:
        pytest.skip("needs the right to make network namespaces")
    return [script, slots]


def run(argv, status=0, **options):
    with started(argv, **options) as process:
        return finish(process, status)


def train(out, *flags, ranks=None, status=0, **options):
    return run(command("train", "--out", out, *flags, ranks=ranks), status, **options)


def impala(out, *flags, ranks=None, status=0, **options):
    return run(command("impala", "--out", out, *flags, ranks=ranks), status, **options)


def rl(out, *flags, ranks=None, status=0, **options):
    return run(command("rl", "--out", out, *flags, ranks=ranks), status, **options)


def evaluate(out, *flags, ranks=None, status=0, **options):
    return run(command("evaluate", "--checkpoint", out, *flags, ranks=ranks), status, **options)


def alive(pid):
    return os.path.exists(f"/proc/{pid}/cwd")  # A zombie has none.


def children(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return sorted(int(child) for task in tasks for child in task.read_text().split())


def descendants(pid):
    with contextlib.suppress(OSError):  # It has just ended.
        return [each for child in children(pid) for each in (child, *descendants(child))]
    return []


def rank_pids(mpirun):
    """The processes of a running job, by rank. MPICH starts them through a proxy."""

    def rank(pid):
        variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
        names = (b"OMPI_COMM_WORLD_RANK=", b"PMI_RANK=")
        return next(int(v.split(b"=")[1]) for v in variables if v.startswith(names))

    return sorted(children(mpirun.pid if OPEN_MPI else children(mpirun.pid)[0]), key=rank)


def wait_for(condition):
    """Gives up at once if every job that might have brought it about has ended."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if _jobs and all(job.poll() is not None for job in _jobs):
            assert condition(), f"the job ended first:\n{finish(_jobs[-1], None).stderr}"
        assert time.monotonic() < deadline
        time.sleep(0.005)


def freeze(pid):
    """Returns once it has stopped, which is some time after the signal."""
    os.kill(pid, signal.SIGSTOP)

    def stopped():
        with contextlib.suppress(OSError):  # A thread has just ended.
            stats = Path(f"/proc/{pid}/task").glob("*/stat")
            return all(stat.read_text().rsplit(") ", 1)[1][0] == "T" for stat in stats)

    wait_for(stopped)


def stored_summary(out):
    """A launcher may break up the line that a failed job prints."""
    return json.loads((out / "summary.json").read_text())


def saved_step(out):
    """The step of the checkpoint, or -1 if there is none yet."""
    if not (out / "checkpoint.h5").exists():
        return -1
    with h5py.File(out / "checkpoint.h5") as file:
        return file["progress"].attrs["steps"]


def datasets(path, *groups):
    found = {}

    def keep(name, item):
        if isinstance(item, h5py.Dataset) and name.startswith(groups):
            found[name] = item[()]

    with h5py.File(path) as file:
        file.visititems(keep)
    return found


def weights(out):
    stored = datasets(out / "checkpoint.h5", "model/")
    return {name.removeprefix("model/"): values for name, values in stored.items()}


def state_bits(out):
    stored = datasets(out / "checkpoint.h5", "model/", "optimizer/")
    return {name: values.tobytes() for name, values in stored.items()}


def table_rows(out):
    """The bits of a sparse table and its optimizer, in the order of the keys."""
    stored = datasets(out / "checkpoint.h5", "table/", "optimizer/")

    def order(name):
        return np.argsort(stored["table/candidates/keys" if "candidates" in name else "table/keys"])

    return {name: values[order(name)].tobytes() for name, values in stored.items()}


def check_same_model(out, other):
    """Up to rounding."""
    got, want = weights(out), weights(other)
    assert got.keys() == want.keys()
    for name in want:
        np.testing.assert_allclose(got[name], want[name], rtol=1e-4, atol=2e-6)


def table(out, group):
    stored = datasets(out / "metrics.h5", f"{group}/")
    return {name.split("/")[1]: values for name, values in stored.items()}


def has_trained(out):
    """Whether the metrics, which are written every few seconds, show a step."""
    return (out / "metrics.h5").exists() and len(table(out, "train")["step"]) > 0


def stored_config(out):
    with h5py.File(out / "checkpoint.h5") as file:
        return json.loads(file.attrs["config"])


def write_bytes(path, contents):
    path.write_bytes(gzip.compress(contents) if path.suffix == ".gz" else contents)
    return path


def write_libsvm(path, x, y):
    """Column j of x has the index j."""
    lines = [
        " ".join([f"{label:g}", *(f"{j}:{value:.9g}" for j, value in enumerate(row) if value)])
        for row, label in zip(x, y)
    ]
    return write_bytes(path, "\n".join(lines).encode() + b"\n")


def write_idx(path, array):
    header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    return write_bytes(path, header + array.astype(np.uint8).tobytes())
