"""Held-out error on a file of ratings, against ridge regression on one-hot columns.

Its arguments are the file, whose last column is the rating, and the columns of ids.
"""

from __future__ import annotations

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
from common import heading, row, spread, train
from numpy.typing import NDArray


def ridge_errors(
    rows: list[list[str]], ids: list[int], held: NDArray[np.bool_]
) -> dict[int, float]:
    """By penalty. Drover too reads the other columns as numbers."""
    *inputs, y = np.array(rows).T
    blocks = [np.ones((len(y), 1), np.float32)]
    for place, cells in enumerate(inputs):
        if place in ids:
            blocks.append((cells[:, None] == np.unique(cells)).astype(np.float32))
        else:
            numbers = cells.astype(np.float32)[:, None]
            blocks.append((numbers - numbers.mean()) / numbers.std())
    x, target = np.hstack(blocks), y.astype(np.float32) - y.astype(np.float32)[~held].mean()
    gram, moments = (x[~held].T @ x[~held]).astype(np.float64), x[~held].T @ target[~held]
    errors = {}
    for penalty in (3, 6, 10, 15, 25):
        weights = np.linalg.solve(gram + penalty * np.eye(len(gram)), moments)
        errors[penalty] = float(np.mean((x[held] @ weights - target[held]) ** 2))
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("ids", help="as --id-columns takes their names")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    with args.file.open(newline="") as file:
        header, *rows = csv.reader(file)
    held = np.random.default_rng(0).random(len(rows)) < 0.2
    errors = ridge_errors(rows, [header.index(name) for name in args.ids.split(",")], held)
    penalty = min(errors, key=errors.__getitem__)

    heading("Model", "Mean squared error", "Seconds from launch to exit")
    row(f"Ridge, with the best penalty ({penalty})", f"{errors[penalty]:.4f}", "")
    with tempfile.TemporaryDirectory() as folder:
        for name, side in (("train", False), ("test", True)):
            with Path(folder, name).open("w", newline="") as file:
                csv.writer(file).writerows([header, *(r for r, h in zip(rows, held) if h == side)])
        flags = f"--data {folder}/train --test {folder}/test --id-columns {args.ids}"
        for model in ("linear", "fm", "deepfm", "dlrm"):
            runs = [
                train(3, f"{flags} --model {model} --seed {seed + 1}") for seed in range(args.seeds)
            ]
            row(
                f"`{model}`",
                spread((run["test_mse"] for run in runs), ".4f"),
                spread((run.seconds for run in runs), ".1f"),
            )


if __name__ == "__main__":
    main()
