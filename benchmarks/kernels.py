"""What a shard does with its cores, and how long a small run takes."""

from __future__ import annotations

import random
import tempfile
from pathlib import Path

from common import built, heading, last_json_line, row, spread, train

RUNS = 5


def small_file(path: Path) -> Path:
    draw = random.Random(1)
    rows = ([draw.gauss(0, 1) for _ in range(13)] for _ in range(300))
    lines = (
        f"{int(sum(x) > 0)} " + " ".join(f"{i}:{v:.4f}" for i, v in enumerate(x, 1)) for x in rows
    )
    path.write_text("\n".join(lines) + "\n")
    return path


def main() -> None:
    runs = [last_json_line([built("kernels")]) for _ in range(RUNS)]
    heading("On one core", "Median")
    for name, key, unit in (
        ("The dense product, GFLOP/s", "gemm", 1e9),
        ("Memory, GB/s", "memory", 1e9),
        ("Adam, GB/s", "adam", 1e9),
        ("Million keys read a second", "keys read", 1e6),
        ("Million keys updated a second", "keys updated", 1e6),
    ):
        row(name, spread((run[key] / unit for run in runs), ".1f"))
    row("Adam, against memory", spread(run["adam"] / run["memory"] for run in runs))
    heading("On all the cores", "Median")
    row("Memory, GB/s", spread((run["memory on all"] / 1e9 for run in runs), ".1f"))
    row("Adam, GB/s", spread((run["adam on all"] / 1e9 for run in runs), ".1f"))
    row("Adam, against memory", spread(run["adam on all"] / run["memory on all"] for run in runs))
    heading("One process, on 300 rows", "Steps", "Seconds from launch to exit")
    with tempfile.TemporaryDirectory() as folder:
        data = small_file(Path(folder, "small.libsvm"))
        for flags in ("--model mlp:256,128 --epochs 10", "--model logistic", "--model mlp:256,128"):
            done = [train([], f"--data {data} {flags}") for _ in range(RUNS)]
            row(f"`{flags}`", f"{done[0]['steps']:,}", spread(each.seconds for each in done))


if __name__ == "__main__":
    main()
