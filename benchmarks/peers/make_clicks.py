"""Writes a click log in the shape of Criteo's: as CSV, for Vowpal Wabbit, and as arrays.

It has 13 counts and 26 columns of ids with heavy tails. A click follows from the counts, from each
id by itself, and from six pairs of columns, through factors of rank 4.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# The distinct ids in each column of Criteo's Kaggle set.
IDS = [1460, 583, 10131227, 2202608, 305, 24, 12517, 633, 3, 93145, 5683, 8351593, 3194]
IDS += [27, 14992, 5461306, 10, 5652, 2173, 4, 7046547, 18, 15, 286181, 105, 142572]
PAIRS = [(0, 1), (4, 7), (6, 10), (12, 18), (5, 24), (13, 14)]


def generate(
    rows: int, seed: int
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.bool_]]:
    random = np.random.default_rng(seed)
    counts = random.lognormal(np.linspace(0, 3, 13), 0.8, (rows, 13)).astype(np.int32)
    ids = np.stack([((size + 1.0) ** random.random(rows)).astype(np.int32) - 1 for size in IDS], 1)
    logit = -1.6 + (counts - counts.mean(0)) / counts.std(0) @ random.normal(0, 0.15, 13)
    for column, size in enumerate(IDS):
        effect = random.normal(0, 0.2, size)[ids[:, column]]
        logit += effect - effect.mean()
    for pair in PAIRS:
        one, other = (random.normal(0, 0.45, (IDS[c], 4))[ids[:, c]] for c in pair)
        logit += (one * other).sum(1)
    return counts, ids, random.random(rows) < 1 / (1 + np.exp(-logit))


def write(
    stem: Path, counts: NDArray[np.int32], ids: NDArray[np.int32], clicks: NDArray[np.bool_]
) -> None:
    np.savez(stem.with_suffix(".npz"), counts=counts, ids=ids, clicks=clicks)
    names = [f"I{i}" for i in range(1, 14)] + [f"C{i}" for i in range(1, 27)]
    csv_line = ",".join(["%d"] * 14 + ["%08x"] * 26) + "\n"
    vw_line = "%d |i " + " ".join(f"I{i}:%d" for i in range(13)) + " |c" + " %08x" * 26 + "\n"
    with stem.with_suffix(".csv").open("w") as csv, stem.with_suffix(".vw").open("w") as vw:
        print("label", *names, sep=",", file=csv)
        for first in range(0, len(clicks), 100_000):
            part = slice(first, first + 100_000)
            # An odd factor gives each id of each column a text of its own.
            texts = (ids[part].astype(np.int64) * 32 + np.arange(26)) * 2654435761 % 2**32
            for click, *cells in np.c_[clicks[part], counts[part], texts].tolist():
                csv.write(csv_line % (click, *cells))
                vw.write(vw_line % (2 * click - 1, *cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    log = generate(args.rows + args.rows // 25, args.seed)
    write(args.folder / "train", *(each[: args.rows] for each in log))
    write(args.folder / "test", *(each[args.rows :] for each in log))


if __name__ == "__main__":
    main()
