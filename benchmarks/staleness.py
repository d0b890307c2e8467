"""Accuracy as asynchronous workers are added, with the defaults and with plain asynchrony."""

from __future__ import annotations

import argparse
from statistics import mean, median

from common import FASHION_MNIST, Trained, heading, row, train


def accuracy(runs: list[Trained], with_range: bool = True) -> str:
    points = [100 * run["test_accuracy"] for run in runs]
    return f"{mean(points):.1f}%" + (
        f" ({min(points):.1f} to {max(points):.1f})" if with_range else ""
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 4, 8, 16, 64])
    args = parser.parse_args()

    heading(
        "Workers",
        "Mean staleness",
        "Defaults",
        "`--lookahead 0`",
        "Throughput, against `--lookahead 0`",
    )
    for workers in args.workers:
        ours, plain = [], []
        for seed in range(1, args.seeds + 1):
            flags = f"--data {FASHION_MNIST} --model mlp:256,128 --epochs 10 --seed {seed}"
            ours.append(train(workers + 1, flags))
            plain.append(train(workers + 1, f"{flags} --lookahead 0") if workers > 1 else ours[-1])
        speed = median(
            a["samples_per_second"] / b["samples_per_second"] for a, b in zip(ours, plain)
        )
        staleness = mean(run["staleness_mean"] for run in ours)
        if workers == 1:
            row(workers, f"{staleness:g}", accuracy(ours), "The same", "")
        else:
            without = accuracy(plain, with_range=False)
            row(workers, f"{staleness:.1f}", accuracy(ours), without, f"{speed:.2f}")


if __name__ == "__main__":
    main()
