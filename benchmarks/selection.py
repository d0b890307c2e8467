"""Time to a target accuracy on Fashion-MNIST under each selector.

Workers: real ranks in real time, two of eight slowed down. Clients: a thousand logical ones with
skewed labels and heavy-tailed speeds, whose time is simulated.
"""

from __future__ import annotations

import argparse
import math
from statistics import median

from common import FASHION_MNIST, Trained, heading, row, spread, train

TARGETS = (0.8, 0.83, 0.84)


def time_to(run: Trained, accuracy: float, clock: str) -> float:
    reached = run.evaluations[clock][run.evaluations["test_accuracy"] >= accuracy]
    return float(min(reached, default=math.inf))


def workers(seeds: range) -> None:
    flags = f"--data {FASHION_MNIST} --sync bsp --slowdown 0:8,5:8"
    flags += " --target-accuracy 0.85 --eval-every 0.1"
    variants = [
        f"--select {name} --participants 4 --overcommit {over}"
        for over in (1, 1.3)
        for name in ("oort", "random")
    ]
    seconds: dict[str, list[float]] = {variant: [] for variant in (*variants, "--select all")}
    for seed in seeds:
        for variant, times in seconds.items():
            times.append(
                time_to(train(9, f"{flags} --epochs 10 {variant} --seed {seed}"), 0.85, "seconds")
            )

    heading("8 workers", "Seconds to 85%", "Against the first")
    first = seconds[variants[0]]
    for variant, times in seconds.items():
        row(
            f"`{variant}`",
            spread(times, ".2f"),
            spread([a / b for a, b in zip(times, first)], ".2f"),
        )


def clients(seeds: range, rounds: int) -> None:
    flags = f"--data {FASHION_MNIST} --model mlp:64 --algorithm fedyogi --local-steps 5 --batch 20"
    flags += " --clients 1000 --partition dirichlet:0.1 --participants 50 --overcommit 1.3"
    flags += f" --steps {rounds} --eval-every 0.3"
    fedscale = "--oort-round-threshold 30 --oort-sample-window 5 --oort-pool-factor 10"
    fedscale += " --oort-cut-off-util 0.05 --oort-exploration-decay 0.98 --oort-exploration-min 0.3"
    variants = {
        "random": "random",
        "oort": "oort",
        "speed alone": "oort --oort-criterion speed",
        "utility alone": "oort --oort-criterion utility",
        "oort, with FedScale's settings": f"oort {fedscale}",
    }

    heading(
        "Selector",
        *(f"To {target:.0%}: seconds; sooner than random" for target in TARGETS),
        "Accuracy at the end",
    )
    baseline: dict[float, list[float]] = {}
    for name, variant in variants.items():
        runs = [train(3, f"{flags} --select {variant} --seed {seed}") for seed in seeds]
        cells = []
        for target in TARGETS:
            times = [time_to(run, target, "virtual_seconds") for run in runs]
            sooner = [a / b for a, b in zip(baseline.setdefault(target, times), times)]
            cells.append(f"{median(times):,.0f}; {spread(sooner, '.2f')}")
        # The mean of the last evaluations, for accuracy swings from one skewed round to the next.
        row(
            name,
            *cells,
            spread([100 * run.evaluations["test_accuracy"][-5:].mean() for run in runs], ".1f"),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["workers", "clients"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=300)
    args = parser.parse_args()
    if args.only != "clients":
        workers(range(1, args.seeds + 1))
    if args.only != "workers":
        clients(range(1, args.seeds + 1), args.rounds)


if __name__ == "__main__":
    main()
