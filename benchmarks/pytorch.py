"""Runs Drover and PyTorch in turn on Fashion-MNIST, on the same cores, and prints paired ratios.

A machine's speed drifts, so each ratio comes from two runs that follow one another, in an order
that alternates. PyTorch first tries its settings. Whether one thread or several is faster changes
from minute to minute on a virtual machine, so each pair runs both and keeps the faster.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from common import (
    FASHION_MNIST,
    PEERS,
    gemm_rate,
    heading,
    last_json_line,
    note,
    row,
    spread,
    train,
)

PEER = PEERS / "torch_supervised.py"
MODELS = {"mlp": "mlp:256,128 --batch 128", "cnn": "cnn --batch 64"}
EPOCHS = {"mlp": 3, "cnn": 1}
FLOP = {"mlp": 1.007e6, "cnn": 25e6}  # For a sample, by direct products.
TARGET = 0.88


@dataclass
class Run:
    rate: float  # Samples a second.
    memory: float  # MiB: each process's peak resident set, summed.
    accuracy: float
    seconds: float


def run_drover(args: argparse.Namespace, goal: str = "") -> Run:
    """One server, and a one-thread worker for each core. The update rule is the peer's."""
    flags = f"--data {FASHION_MNIST} --model {MODELS[args.model]} --threads 1 --optimizer adam"
    flags += f" --lr 0.001 --schedule constant {goal or f'--epochs {args.epochs}'}"
    with tempfile.TemporaryDirectory() as folder:
        peaks = Path(folder) / "peaks"
        timed = ["mpirun", "-n", args.cores + 1, "/usr/bin/time", "-a", "-o", peaks, "-f", "%M"]
        run = train(timed, flags)
        memory = sum(int(kib) for kib in peaks.read_text().split()) / 1024
    return Run(run["samples_per_second"], memory, run["test_accuracy"], run["train_seconds"])


def run_torch(args: argparse.Namespace, setting: Sequence[str], goal: str = "") -> Run:
    python, *flags = setting
    common = ("--data-dir", FASHION_MNIST, "--model", args.model, "--epochs", args.epochs)
    result = last_json_line([python, PEER, *common, *flags, *goal.split()])
    last = result["last"]
    memory = result["peak_rss_mib_sum_of_ranks"]
    return Run(result["samples_per_second"], memory, last["accuracy"], last["train_seconds"])


def fastest(args: argparse.Namespace, variants: Sequence[str]) -> list[str]:
    """The setting with the best rate in any of its trials."""
    settings = [[python, *flags.split()] for python in args.python for flags in variants]
    if len(settings) == 1:
        return settings[0]
    trials: list[tuple[float, list[str]]] = []
    for setting in settings * args.trials:
        trials.append((run_torch(args, setting, "--max-seconds 5").rate, setting))
        note(f"{trials[-1][0]:9,.0f} samples/s  {' '.join(setting)}")
    return max(trials)[1]


def compare(args: argparse.Namespace, name: str, settings: Sequence[list[str]]) -> list[float]:
    """Returns Drover's shares of the dense product's rate."""

    def run_peer() -> Run:
        return max((run_torch(args, setting) for setting in settings), key=lambda run: run.rate)

    pairs: list[tuple[Run, Run]] = []
    shares = []
    for index in range(args.pairs):
        if index % 2 == 0:
            gemm, ours, theirs = gemm_rate(), run_drover(args), run_peer()
        else:
            theirs, ours, gemm = run_peer(), run_drover(args), gemm_rate()
        pairs.append((theirs, ours))
        shares.append(ours.rate * FLOP[args.model] / gemm)
    sides = list(zip(*pairs))
    row(
        name,
        *(spread((run.rate for run in side), ",.0f") for side in sides),
        spread(ours.rate / theirs.rate for theirs, ours in pairs),
        *(f"{median(run.memory for run in side):,.0f} MiB" for side in sides),
        *(f"{median(run.accuracy for run in side):.1%}" for side in sides),
    )
    return shares


def time_to_target(args: argparse.Namespace, settings: Sequence[list[str]]) -> str:
    ratios = []
    for seed in range(1, args.pairs + 1):
        goal = f"--epochs 30 --seed {seed}"
        ours = run_drover(args, f"{goal} --target-accuracy {TARGET} --eval-every 0.25")
        goal += f" --target {TARGET} --stop-at-target"
        theirs = min(run_torch(args, setting, goal).seconds for setting in settings)
        ratios.append(theirs / ours.seconds)
    return spread(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", action="append", default=[sys.executable], help="another build")
    parser.add_argument("--model", choices=MODELS, default="mlp")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--epochs", type=int, help="3 of the MLP, or 1 of the CNN")
    parser.add_argument("--pairs", type=int, default=7)
    parser.add_argument("--trials", type=int, default=2, help="of each of PyTorch's settings")
    parser.add_argument("--compile", action="store_true", help="also try torch.compile")
    args = parser.parse_args()
    args.epochs = args.epochs or EPOCHS[args.model]

    cores = sorted(os.sched_getaffinity(0))
    if not 2 <= args.cores <= len(cores):
        parser.error(f"--cores must be from 2 to the {len(cores)} that this process may use")
    os.sched_setaffinity(0, cores[: args.cores])

    threaded = [f"--threads {args.cores}", f"--threads {args.cores} --adam foreach"]
    if args.compile:
        threaded.append(f"--threads {args.cores} --compile")
    best = [fastest(args, threaded), fastest(args, ["--threads 1"])]
    heading(
        "Peer",
        "Its samples/s",
        "Drover's",
        "Ratio",
        "Its memory",
        "Drover's",
        "Its accuracy",
        "Drover's",
    )
    shares = compare(args, "PyTorch", best)
    shares += compare(args, "DDP", [fastest(args, [f"--processes {args.cores} --threads 1"])])
    print(f"\nAs direct products, that is {spread(shares, '.0%')} of the dense product's rate.")
    if args.model == "mlp":
        print(f"Drover reaches {TARGET:.0%} {time_to_target(args, best)} times as soon as PyTorch.")


if __name__ == "__main__":
    main()
