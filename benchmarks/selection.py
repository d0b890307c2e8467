"""Time to a target accuracy on Fashion-MNIST under each selector.

Workers: real ranks in real time, some of them slowed down. Clients: a thousand logical ones with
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


def workers(seeds: range, count: int, slow: range) -> None:
    flags = f"--data {FASHION_MNIST} --sync bsp --slowdown {','.join(f'{w}:8' for w in slow)}"
    flags += " --target-accuracy 0.85 --eval-every 0.1 --epochs 10"
    variants = ["oort", "all", "random --overcommit 1.1", "random"]
    seconds: dict[str, list[float]] = {variant: [] for variant in variants}
    for seed in seeds:
        for variant, times in seconds.items():
            run = train(count + 1, f"{flags} --select {variant} --seed {seed}")
            times.append(time_to(run, 0.85, "seconds"))

    title = f"`--select`, with {len(slow)} of {count} workers slow"
    heading(title, "Seconds of training to 85%", "Against the first row")
    first = seconds[variants[0]]
    for variant, times in seconds.items():
        ratio = "1" if times is first else spread(a / b for a, b in zip(times, first))
        row(f"`{variant}`", spread(times), ratio)


def clients(seeds: range, rounds: int) -> None:
    flags = f"--data {FASHION_MNIST} --model mlp:64 --algorithm fedyogi --local-steps 5 --batch 20"
    flags += " --clients 1000 --partition dirichlet:0.1 --participants 50 --overcommit 1.3"
    flags += f" --steps {rounds} --eval-every 0.3"
    fedscale = "--oort-round-threshold 30 --oort-sample-window 5 --oort-pool-factor 10"
    fedscale += " --oort-cut-off-util 0.05 --oort-exploration-decay 0.98 --oort-exploration-min 0.3"
    variants = {
        "`random`": "random",
        "`oort`": "oort",
        "Speed alone": "oort --oort-criterion speed",
        "Utility alone": "oort --oort-criterion utility",
        "`oort` with FedScale's settings": f"oort {fedscale}",
    }

    heading(
        "Selector",
        f"Times sooner to {TARGETS[0]:.0%}",
        *(f"To {target:.0%}" for target in TARGETS[1:]),
        f"Accuracy after {rounds} rounds",
    )
    baseline: dict[float, list[float]] = {}
    for name, variant in variants.items():
        runs = [train(3, f"{flags} --select {variant} --seed {seed}") for seed in seeds]
        cells = []
        for target in TARGETS:
            times = [time_to(run, target, "virtual_seconds") for run in runs]
            sooner = [a / b for a, b in zip(baseline.setdefault(target, times), times)]
            ratio = spread(sooner) if variant == "oort" else f"{median(sooner):.2f}"
            cells.append("1" if variant == "random" else ratio)
        # The mean of the last evaluations, for accuracy swings from one skewed round to the next.
        points = [100 * run.evaluations["test_accuracy"][-5:].mean() for run in runs]
        row(name, *cells, f"{median(points):.1f}% ({min(points):.1f} to {max(points):.1f})")
    first, second, third = (f"{median(times):,.0f}" for times in baseline.values())
    print(
        f"\nRandom selection takes {first}, {second} and {third} simulated seconds to the three",
        "targets.",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["workers", "clients"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=300)
    args = parser.parse_args()
    if args.only != "clients":
        workers(range(1, args.seeds + 1), 8, slow=range(0, 8, 5))
        workers(range(1, args.seeds + 1), 16, slow=range(0, 16, 2))
    if args.only != "workers":
        clients(range(1, args.seeds + 1), args.rounds)


if __name__ == "__main__":
    main()
