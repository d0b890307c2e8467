"""Runs Drover and PyTorch in turn on Fashion-MNIST, on the same cores, and prints paired ratios.

A machine's speed drifts, so each ratio comes from two runs that follow one another, in an order
that alternates. PyTorch first tries each of its settings, and keeps the fastest.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from common import DROVER, FASHION_MNIST, PEERS, last_json_line

PEER = PEERS / "torch_supervised.py"
MODELS = {"mlp": "mlp:256,128", "cnn": "cnn"}
BATCHES = {"mlp": 128, "cnn": 64}


@dataclass
class Run:
    rate: float  # Samples a second.
    memory: float  # MiB: each process's peak resident set, summed.
    accuracy: float


def run_drover(args: argparse.Namespace) -> Run:
    """One server, and a one-thread worker for each core. The update rule is the peer's."""
    with tempfile.TemporaryDirectory() as folder:
        peaks = Path(folder) / "peaks"
        summary = last_json_line(
            [
                *("mpirun", "-n", args.cores + 1, "/usr/bin/time", "-a", "-o", peaks, "-f", "%M"),
                *(
                    DROVER,
                    "train",
                    "--device",
                    "cpu",
                    "--data",
                    FASHION_MNIST,
                    "--out",
                    Path(folder) / "run",
                ),
                *("--model", MODELS[args.model], "--batch", BATCHES[args.model]),
                *("--optimizer", "adam", "--lr", 0.001, "--schedule", "constant"),
                *("--epochs", args.epochs, "--threads", 1),
            ]
        )
        memory = sum(int(kib) for kib in peaks.read_text().split()) / 1024
    return Run(summary["samples_per_second"], memory, summary["test_accuracy"])


def run_torch(args: argparse.Namespace, setting: Sequence[str]) -> Run:
    python, *flags = setting
    common = ("--data-dir", FASHION_MNIST, "--model", args.model, "--epochs", args.epochs)
    result = last_json_line([python, PEER, *common, *flags])
    return Run(
        result["samples_per_second"],
        result["peak_rss_mib_sum_of_ranks"],
        result["last"]["accuracy"],
    )


def fastest(args: argparse.Namespace, variants: Sequence[str]) -> list[str]:
    """The setting with the best rate in any of its trials."""
    settings = [[python, *flags.split()] for python in args.python for flags in variants]
    trials: list[tuple[float, list[str]]] = []
    for setting in settings * args.trials:
        trials.append((run_torch(args, setting).rate, setting))
        print(f"  {trials[-1][0]:9,.0f} samples/s  {' '.join(setting)}", flush=True)
    return max(trials)[1]


def compare(args: argparse.Namespace, name: str, variants: Sequence[str]) -> None:
    print(f"\n{name}: finding its best setting")
    setting = fastest(args, variants)
    print(f"{name}: pairs, with {' '.join(setting)}")
    pairs: list[tuple[Run, Run]] = []
    for index in range(args.pairs):
        if index % 2 == 0:
            ours, theirs = run_drover(args), run_torch(args, setting)
        else:
            theirs, ours = run_torch(args, setting), run_drover(args)
        pairs.append((ours, theirs))
        print(
            f"  {ours.rate:9,.0f} / {theirs.rate:9,.0f} = {ours.rate / theirs.rate:.2f}", flush=True
        )

    def report(what: str, measure: Callable[[Run], float], style: str) -> None:
        ratios = [measure(ours) / measure(theirs) for ours, theirs in pairs]
        mine, other = (statistics.median(map(measure, side)) for side in zip(*pairs))
        print(
            f"  {what:10} Drover {mine:{style}}, {name} {other:{style}}: median ratio "
            f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )

    report("samples/s", lambda run: run.rate, ",.0f")
    report("MiB", lambda run: run.memory, ",.0f")
    report("accuracy", lambda run: run.accuracy, ".4f")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", action="append", default=[sys.executable], help="another build")
    parser.add_argument("--model", choices=MODELS, default="mlp")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--pairs", type=int, default=7)
    parser.add_argument("--trials", type=int, default=2, help="of each of PyTorch's settings")
    parser.add_argument("--compile", action="store_true", help="also try torch.compile")
    args = parser.parse_args()

    cores = sorted(os.sched_getaffinity(0))
    if not 2 <= args.cores <= len(cores):
        parser.error(f"--cores must be from 2 to the {len(cores)} that this process may use")
    os.sched_setaffinity(0, cores[: args.cores])

    single = [f"--threads {args.cores}", f"--threads {args.cores} --adam foreach", "--threads 1"]
    if args.compile:
        single.append(f"--threads {args.cores} --compile")
    compare(args, "PyTorch", single)
    compare(args, "DDP", [f"--processes {args.cores} --threads 1"])


if __name__ == "__main__":
    main()
