"""Empty tasks and actor calls, against Ray and mpi4py.futures; and the memory that tasks take.

It needs root, to isolate Ray. RAY_PYTHON names a Python with Ray, mpi4py and cloudpickle.
"""

from __future__ import annotations

import argparse
import json
import os
import time
from statistics import median

from common import ISOLATED, PEERS, heading, last_json_line, row, run_tasks, spread

PYTHON = os.environ["RAY_PYTHON"]
MEMORY = """
import os, re, sys, drover

def status(pid, file, field):
    return int(re.search(field + r":\\s*(\\d+)", open(f"/proc/{pid}/{file}").read())[1]) / 1024

if sys.argv[1] == "readers":
    import numpy as np

    @drover.remote
    class Reader:
        def read(self, array):
            self.array = array
            return int(array.sum()), os.getpid()

    shared, readers = drover.put(np.ones(1 << 27)), [Reader.remote() for _ in range(8)]
    sums, pids = zip(*drover.get([reader.read.remote(shared) for reader in readers]))
    assert set(sums) == {1 << 27}
    print(sum(status(pid, "smaps_rollup", "Pss") for pid in pids))
else:
    task = drover.remote(abs)
    for i in range(int(sys.argv[1])):
        last = task.remote(i)
    assert drover.get(last) == i
    print(status(os.getppid(), "status", "VmHWM"), status("self", "status", "VmHWM"))
"""


def measure(system: str) -> dict[str, float]:
    script = (PEERS / "empty_tasks.py", system)
    start = time.time()
    if system == "drover":
        found = json.loads(run_tasks(3, PYTHON, *script)[0])
    elif system == "ray":
        found = last_json_line([*ISOLATED, "env", "RAY_USAGE_STATS_ENABLED=0", PYTHON, *script])
    else:
        found = last_json_line(["mpirun", "-n", 3, PYTHON, "-m", "mpi4py.futures", *script])
    return {**found, "first": 1 / (found["first"] - start)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3)
    systems = ("drover", "ray", "mpi4py")
    rounds = [{each: measure(each) for each in systems} for _ in range(parser.parse_args().pairs)]

    heading("", "Drover", "Ray", "Ratio", "mpi4py.futures", "Ratio")
    for key, title, unit in [
        ("tasks", "Tasks a second", 0),
        ("task", "A task's round trip, µs", 1e6),
        ("calls", "Actor calls a second", 0),
        ("call", "A call's round trip, µs", 1e6),
        ("first", "Launch to first result, ms", 1e3),
    ]:
        cells = []
        for system in systems:
            if key not in rounds[0][system]:
                cells += ["", ""]
                continue
            rate = median(each[system][key] for each in rounds)
            cells.append(f"{unit / rate if unit else rate:,.0f}")
            if system != "drover":
                cells.append(spread((r["drover"][key] / r[system][key] for r in rounds), ".1f"))
        row(title, *cells)

    heading("Tasks", "Scheduler's peak, MiB", "Script's peak, MiB")
    for count in (100_000, 1_000_000):
        peaks = run_tasks(3, PYTHON, "-c", MEMORY, count)[0].split()
        row(f"{count:,}", *(f"{float(peak):.0f}" for peak in peaks))
    held = float(run_tasks(3, PYTHON, "-c", MEMORY, "readers")[0])
    print(f"\nEight readers of a 1 GiB array hold {held:,.0f} MiB together (the sum of their PSS).")


if __name__ == "__main__":
    main()
