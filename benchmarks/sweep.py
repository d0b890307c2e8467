"""Successive halving against the full search, and what it costs to start a trial."""

from __future__ import annotations

import argparse
import tempfile
from typing import Any

from common import DROVER, FASHION_MNIST, heading, last_json_line, row, spread

SEARCH = "--sample lr=log:1e-5:1e-1 --sample l2=log:1e-6:1e-2 --sample batch=64,128,256 --trials 32"
DATA = f"--data {FASHION_MNIST} --device cpu"


def sweep(ranks: int, flags: str, trial: str) -> Any:
    with tempfile.TemporaryDirectory() as out:
        own = ["sweep", "--out", out, *flags.split(), "--", "train", *trial.split()]
        return last_json_line(["mpirun", "-n", ranks, DROVER, *own])


def halving(seeds: int) -> None:
    heading("Seed", "The full search's best", "Halving's", "Share of the samples", "Of the time")
    trial = f"{DATA} --model mlp:64 --epochs 3"
    for seed in range(1, seeds + 1):
        full = sweep(2, f"{SEARCH} --seed {seed} --halving off", trial)
        halved = sweep(2, f"{SEARCH} --seed {seed}", trial)
        shares = (f"{halved[key] / full[key]:.0%}" for key in ("samples", "wall_seconds"))
        row(seed, f"{full['best_score']:.2%}", f"{halved['best_score']:.2%}", *shares)


def starting() -> None:
    """What each of 40 more trials of one step adds. That includes saving and ending it."""
    heading("Ranks in a trial", "Milliseconds for each trial")
    trial = "--data synthetic:classification,rows=100 --model logistic --steps 1 --device cpu"
    for ranks in (1, 3):

        def seconds(trials: int, ranks: int = ranks) -> float:
            flags = f"--sample lr=log:0.01:0.1 --trials {trials} --ranks-per-trial {ranks}"
            return float(sweep(ranks, flags, trial)["wall_seconds"])

        row(ranks, spread(((seconds(41) - seconds(1)) * 1000 / 40 for _ in range(3)), ".0f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    starting()
    halving(parser.parse_args().seeds)
