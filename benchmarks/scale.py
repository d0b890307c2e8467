"""Simulates jobs of 16 to 4,096 workers, after checking the simulator on emulated hosts.

That check needs root, and the largest job 8 GiB of memory.
"""

from __future__ import annotations

import argparse
import json
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import plot
from common import FIGURES, built, heading, row, run
from links import WORKERS, updates_per_second

MLP_BYTES = 940_800
# A fast fabric, and a server's core as kernels.py and calls.py find it.
CLUSTER = {
    "step": 0.1,
    "link": 12.5e9,
    "latency": 5e-6,
    "per_message": 2e-6,
    "per_byte": 4e-10,
    "model_bytes": MLP_BYTES,
    "push_bytes": MLP_BYTES,
}
PUSHES_EACH = 10


def simulate(flags: str, **given: float) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        costs = (f"{name}={value}" for name, value in (CLUSTER | given).items())
        lines = run([built("scale"), *costs, *flags.split(), f"--out={out}"]).splitlines()
    summary, seen = map(json.loads, lines)
    return {**summary, **seen}


def calibrate() -> float:
    """Fits the share of a link that carries payload to the first layout, and tests it on others."""
    wire = 100e6 / 8

    def simulated(servers: int, push_bytes: int, share: float) -> float:
        given = {"workers": WORKERS, "servers": servers, "push_bytes": push_bytes}
        done = simulate(
            f"--steps={120 * servers}", step=0.003, link=share * wire, latency=1e-4, **given
        )
        return float(done["steps"] / done["train_seconds"])

    first = updates_per_second(1)
    share = first / simulated(1, MLP_BYTES, 1)
    heading("Servers", "`--compress`", "Updates a second, on emulated hosts", "Simulated", "Error")
    for servers, how, push_bytes in (
        (1, "none", MLP_BYTES),
        (2, "none", MLP_BYTES),
        (4, "none", MLP_BYTES),
        (1, "bf16", MLP_BYTES // 2),
    ):
        fitted = (servers, how) == (1, "none")
        real = first if fitted else updates_per_second(servers, f"--compress {how}")
        guess = simulated(servers, push_bytes, share)
        error = f"Fitted: a link carries {share:.0%}" if fitted else f"{guess / real - 1:+.0%}"
        row(servers, how, f"{real:.1f}", f"{guess:.1f}", error)
    return share


def servers_for(workers: int) -> int:
    """The rule of docs/training.md."""
    rate = min(0.75 * CLUSTER["link"], 1 / CLUSTER["per_byte"])
    return math.ceil(1.5 * workers * MLP_BYTES / (CLUSTER["step"] * rate))


def grow(sizes: list[int], link: float) -> None:
    def efficiency(done: dict[str, Any], busy: int) -> float:
        """Each worker has one row, so a sample is a push."""
        return float(done["samples_per_second"] * CLUSTER["step"] / busy)

    heading(
        "Workers",
        "Servers, by the rule",
        "`async`",
        "With one server",
        "`bsp`",
        "Oort, with half",
        "The coordinator's core: `async`",
        "Oort",
        "Seconds to start",
    )
    lines: dict[str, list[tuple[float, float]]] = {}
    for workers in sizes:
        servers = servers_for(workers)
        pushes = PUSHES_EACH * workers
        runs = {
            "async": (f"--steps={pushes}", servers, workers),
            "async, one server": (f"--steps={pushes}", 1, workers),
            "bsp": ("--steps=3 --sync=bsp", servers, workers),
            "Oort, with half": (f"--steps={pushes // 2} --select=oort", servers, workers // 2),
        }
        done = {}
        for name, (flags, count, busy) in runs.items():
            done[name] = simulate(flags, workers=workers, servers=count, link=link)
            lines.setdefault(name, []).append((math.log2(workers), efficiency(done[name], busy)))
        row(
            f"{workers:,}",
            servers,
            *(f"{line[-1][1]:.0%}" for line in lines.values()),
            *(
                f"{done[name]['coordinator_seconds'] / done[name]['seconds']:.0%}"
                for name in ("async", "Oort, with half")
            ),
            f"{done['async']['start_seconds']:.2f}",
        )
    across = {math.log2(workers): f"{workers:,}" for workers in sizes}
    up = {quarter / 4: f"{quarter / 4:.0%}" for quarter in range(5)}
    title = "Simulated: pushes a second, against workers that never wait"
    (FIGURES / "scale.svg").write_text(plot.draw(title, lines, across, up, "workers"))


def checkpoints(link: float) -> None:
    def seconds(every: float) -> float:
        flags = f"--steps={256 * 120} --checkpoint-every={every}"
        given = {"model_bytes": 1e8, "push_bytes": 1e8, "step": 5}
        return float(simulate(flags, workers=256, servers=4, link=link, **given)["seconds"])

    print(
        "\nWith 256 workers, 4 servers, a model of 100 MB and steps of 5 s, a checkpoint every 2",
        f"minutes leaves {seconds(0) / seconds(120):.0%} of the throughput.",
    )


def hot_keys(link: float) -> None:
    random = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "zipf.libsvm")
        keys = (np.unique(np.append(random.zipf(1.1, 30) % 10**9 + 1, 1)) for _ in range(2**15))
        path.write_text(
            "".join(f"{i % 2} {' '.join(f'{k}:1' for k in row)}\n" for i, row in enumerate(keys))
        )
        flags = f"--data={path} --model=logistic --weights=table --batch=128 --epochs=10"
        received = simulate(flags, workers=64, servers=8, link=link, model_bytes=0)[
            "bytes_received"
        ]
    print(
        "With Zipf's law, and one key in every row, the busiest of a table's 8 servers gets",
        f"{max(received) / np.mean(received):.2f} times their mean of bytes.",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[16, 64, 256, 1024, 4096])
    sizes = parser.parse_args().workers
    link = calibrate() * CLUSTER["link"]
    grow(sizes, link)
    checkpoints(link)
    hot_keys(link)


if __name__ == "__main__":
    main()
