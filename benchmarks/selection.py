"""Time to a target accuracy on Fashion-MNIST under each selector.

Workers: real ranks in real time, two of eight slowed down. Clients: a thousand logical ones with
skewed labels and heavy-tailed speeds, whose time is simulated.
"""

from __future__ import annotations

import argparse
import math
from statistics import median

from common import FASHION_MNIST, Trained, heading, row, train


def time_to(run: Trained, accuracy: float, clock: str) -> float:
    reached = run.evaluations[clock][run.evaluations["test_accuracy"] >= accuracy]
    return float(min(reached, default=math.inf))


def spread(values: list[float], style: str) -> str:
    return f"{median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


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


def clients(seeds: range, target: float, rounds: int) -> None:
    flags = f"--data {FASHION_MNIST} --model mlp:64 --algorithm fedyogi --local-steps 5 --batch 20"
    flags += " --clients 1000 --partition dirichlet:0.1 --participants 50 --overcommit 1.3"
    flags += f" --steps {rounds} --eval-every 0.3"
    variants = ["random", "oort", "oort --oort-criterion speed", "oort --oort-criterion utility"]
    runs = {
        name: [train(3, f"{flags} --select {name} --seed {seed}") for seed in seeds]
        for name in variants
    }

    heading(
        "`--select`",
        f"Simulated seconds to {target:.0%}",
        "Sooner than random",
        f"Accuracy after {rounds} rounds",
        "Their simulated seconds",
    )
    baseline = [time_to(run, target, "virtual_seconds") for run in runs["random"]]
    for name, each in runs.items():
        times = [time_to(run, target, "virtual_seconds") for run in each]
        # The mean of the last evaluations, for the accuracy of a skewed round swings by a point.
        ends = [100 * run.evaluations["test_accuracy"][-5:].mean() for run in each]
        sooner = spread([a / b for a, b in zip(baseline, times)], ".2f")
        row(
            f"`{name}`",
            spread(times, ",.0f"),
            sooner,
            spread(ends, ".1f"),
            f"{median(run['virtual_seconds'] for run in each):,.0f}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["workers", "clients"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--target", type=float, default=0.8, help="of the clients")
    parser.add_argument("--rounds", type=int, default=300)
    args = parser.parse_args()
    if args.only != "clients":
        workers(range(1, args.seeds + 1))
    if args.only != "workers":
        clients(range(1, args.seeds + 1), args.target, args.rounds)


if __name__ == "__main__":
    main()
