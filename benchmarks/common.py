"""What the benchmarks share. run.sh sets the environment that this reads."""

from __future__ import annotations

import functools
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import h5py

ROOT = Path(__file__).resolve().parents[1]
PEERS = ROOT / "benchmarks" / "peers"
FIGURES = ROOT / "docs" / "figures"
DATA = Path(os.environ.get("BENCHMARK_DATA", ROOT / "build" / "data"))
DROVER = os.environ.get("DROVER", str(ROOT / "build" / "drover"))
FASHION_MNIST = os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist")
# Runs a command where there is only loopback. It needs root.
ISOLATED = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def peer_environment() -> dict[str, str]:
    """Without two settings that pin an old OpenBLAS kernel on some machines."""
    return {
        k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }


def run(argv: Iterable[object], may_fail: bool = False) -> str:
    """Its standard output."""
    words = [str(word) for word in argv]
    done = subprocess.run(words, capture_output=True, text=True, env=peer_environment())
    if done.returncode != 0 and not (may_fail and done.returncode in (1, 75) and done.stdout):
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
    return done.stdout


def last_json_line(argv: Iterable[object], may_fail: bool = False) -> Any:
    return json.loads(run(argv, may_fail).splitlines()[-1])


@dataclass
class Trained:
    summary: dict[str, Any]
    evaluations: dict[str, Any]
    seconds: float  # From launch to exit.

    def __getitem__(self, key: str) -> Any:
        return self.summary[key]

    @property
    def loss(self) -> float:
        """Infinite if it diverged."""
        return math.inf if self["train_loss"] is None else float(self["train_loss"])


def train(
    launcher: int | Sequence[object], flags: str, may_diverge: bool = False, job: str = "train"
) -> Trained:
    """On CPUs, under a launcher, or under mpirun with that many ranks."""
    prefix = ["mpirun", "-n", launcher] if isinstance(launcher, int) else launcher
    with tempfile.TemporaryDirectory() as out:
        argv = [*prefix, DROVER, job, "--out", out, "--device", "cpu", *flags.split()]
        start = time.perf_counter()
        summary = last_json_line(argv, may_diverge)
        seconds = time.perf_counter() - start
        with h5py.File(Path(out) / "metrics.h5") as file:
            rows = file["eval" if job == "train" else "rl"]
            return Trained(summary, {name: data[()] for name, data in rows.items()}, seconds)


def impala(launcher: int | Sequence[object], flags: str) -> Trained:
    """It may end by --max-time."""
    return train(launcher, flags, may_diverge=True, job="impala")


def run_tasks(
    launcher: int | Sequence[object], *command: object, flags: Sequence[object] = ()
) -> tuple[str, dict[str, Any]]:
    """What the script printed, and the summary."""
    prefix = ["mpirun", "-n", launcher] if isinstance(launcher, int) else launcher
    with tempfile.TemporaryDirectory() as out:
        job = [*prefix, DROVER, "tasks", "--out", out, *flags, "--", *command]
        printed, summary = run(["env", f"PYTHONPATH={ROOT / 'python'}", *job]).rsplit("\n", 2)[:2]
    return printed, json.loads(summary)


@functools.cache
def built(name: str) -> Path:
    """One of the programs in CMakeLists.txt here."""
    run(["cmake", "--build", ROOT / "build", "--target", f"{name}_benchmark"])
    return ROOT / "build" / f"{name}_benchmark"


def gemm_rate() -> float:
    """FLOP a second of Drover's dense product, on all the cores at once."""
    argv = [built("kernels"), "gemm"]
    cores = os.sched_getaffinity(0)
    with ThreadPoolExecutor(len(cores)) as pool:
        return sum(pool.map(lambda _: float(run(argv)), cores))


def on_hosts(hosts: str) -> list[object]:
    """A launcher for emulated hosts, as in "1:100mbit 4". It needs root."""
    return [ROOT / "tests" / "support" / "hosts.sh", hosts]


def children(pid: int) -> list[int]:
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for task in tasks for child in task.read_text().split()]


def spread(values: Iterable[float], form: str = ".2f") -> str:
    """The median, and the range."""
    ordered = sorted(values)
    return f"{median(ordered):{form}} ({ordered[0]:{form}} to {ordered[-1]:{form}})"


def dataset(name: str) -> Path:
    """regression, classification or classification-test, which are made on first use."""
    if not (DATA / "classification-test.libsvm").exists():
        run([sys.executable, PEERS / "make_datasets.py", "--out-dir", DATA])
    return DATA / f"{name}.libsvm"


def note(text: str) -> None:
    """Progress, which is no part of the results."""
    print(text, file=sys.stderr, flush=True)


def row(*cells: object) -> None:
    """Of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))
