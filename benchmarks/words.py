"""The word count of docs/examples over 1 GiB, against PySpark. It needs root.

SPARK_PYTHON names a Python with PySpark, pyarrow and cloudpickle, which both sides use.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import random
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from common import (
    ISOLATED,
    PEERS,
    ROOT,
    children,
    heading,
    last_json_line,
    on_hosts,
    row,
    run_tasks,
    spread,
)

PYTHON = os.environ["SPARK_PYTHON"]
VOCABULARY = 200_000
WAYS = {"dataframe": "DataFrame", "arrow": "`mapInArrow`", "rdd": "RDD, with the example's mapper"}


def write_text(path: Path) -> Any:
    """Zipf's law, in lines of 12 words. Returns each word's count."""
    draw = np.random.default_rng(0)
    letters = (draw.integers(103, 123, size, np.uint8) for size in draw.integers(1, 5, VOCABULARY))
    words = np.array([b"%s%x" % (bytes(each), i) for i, each in enumerate(letters)], dtype=object)
    counts = np.zeros(VOCABULARY, int)
    with path.open("wb") as file:
        while file.tell() < 1 << 30:
            ranks = (VOCABULARY ** draw.random((50_000, 12))).astype(int)
            counts += np.bincount(ranks.ravel(), minlength=VOCABULARY)
            file.writelines(b" ".join(line) + b"\n" for line in words[ranks].tolist())
    return counts[counts > 0]


def task_processes(pid: int) -> Iterator[int]:
    with contextlib.suppress(OSError):
        if b"drover.tasks.worker" in Path(f"/proc/{pid}/cmdline").read_bytes():
            yield pid
        for child in children(pid):
            yield from task_processes(child)


def kill_three() -> None:
    """Of the task processes that descend from this one."""
    for _ in range(3):
        time.sleep(3)
        os.kill(random.choice(list(task_processes(os.getpid()))), 9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "words.txt"
        counts = write_text(path)

        def ours(launcher: Any, *flags: object) -> dict[str, Any]:
            start, script = time.perf_counter(), ROOT / "docs/examples/word_count.py"
            printed, summary = run_tasks(launcher, PYTHON, script, path, flags=flags)
            total, *top = printed.splitlines()
            assert total == f"{counts.sum()} words, {len(counts)} distinct", total
            assert [int(line.split()[0]) for line in top] == sorted(counts)[:-11:-1]
            return {**summary, "seconds": time.perf_counter() - start}

        def spark(way: str) -> float:
            found = last_json_line([*ISOLATED, PYTHON, PEERS / "spark_words.py", way, path])
            assert (found["words"], found["distinct"]) == (counts.sum(), len(counts))
            return float(found["seconds"])

        rounds = [(ours(3)["seconds"], [*map(spark, WAYS)]) for _ in range(args.pairs)]
        heading("PySpark", "Its seconds", "Drover's", "Ratio")
        for place, name in enumerate(WAYS.values()):
            pairs = [(theirs[place], own) for own, theirs in rounds]
            row(name, *(f"{median(s):.1f}" for s in zip(*pairs)), spread(a / b for a, b in pairs))

        hard = {"`--max-store-memory 8MiB`": ours(3, "--max-store-memory", "8MiB")}
        # Open MPI's daemons would otherwise detach, and their tasks not be found.
        hosts = ["OMPI_MCA_orte_leave_session_attached=1", *on_hosts("1 1 1")]
        threading.Thread(target=kill_three, daemon=True).start()
        hard["3 emulated hosts, and 3 kills"] = ours(["env", *hosts], "--cpus", 1)
        heading("Drover", "Seconds", "MiB spilled", "MiB between hosts", "Retries")
        for name, run in hard.items():
            sizes = (f"{run[key] / 2**20:.0f}" for key in ("bytes_spilled", "bytes_copied"))
            row(name, f"{run['seconds']:.1f}", *sizes, run["retries"])


if __name__ == "__main__":
    main()
