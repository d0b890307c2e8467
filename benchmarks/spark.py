"""Least squares to within 1% of the optimum: olp-sgd against Spark, and against mllib-sgd.

Times are those of the fit alone, with the rows in memory. Spark runs in a network namespace that
has only loopback, which needs root. SPARK_PYTHON names a Python with PySpark and scikit-learn.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from statistics import median

from common import ISOLATED, PEERS, Trained, dataset, heading, last_json_line, note, row, train

OPTIMUM = 0.501071


def drover(flags: str) -> Trained:
    problem = (
        f"--data {dataset('regression')} --model linear --no-bias --standardise no"
        f" --target-loss {1.01 * OPTIMUM}"
    )
    return train(3, f"{problem} {flags}", may_diverge=True)


def to_target(flags: str) -> tuple[float, int]:
    """If it has not got there in a minute, its time so far is a lower bound."""
    run = drover(f"{flags} --max-time 60")
    assert run["status"] != "failed", run.summary
    if run["status"] != "target_reached":
        note(f"{flags} stopped short, at a loss of {run.loss:.4f}")
    return run["train_seconds"], run["steps"]


def spark(solver: str, iterations: list[int]) -> tuple[float, int]:
    """The earlier counts of iterations warm the JVM up."""
    problem = (
        "--data-dir",
        dataset("regression").parent,
        "--task",
        "regression",
        "--optimum",
        OPTIMUM,
    )
    script = (os.environ["SPARK_PYTHON"], PEERS / "spark_mllib.py", *problem, "--tolerance", -1)
    fits = last_json_line([*ISOLATED, *script, "--solver", solver, "--iterations", *iterations])[
        "fits"
    ]
    return min((fit["seconds"], fit["iterations"]) for fit in fits if fit["gap"] <= 0.01)


def tuned_mllib(batch: str, trial_steps: int, eval_every: float) -> Callable[[], tuple[float, int]]:
    flags = f"--algorithm mllib-sgd --batch {batch} --eval-every {eval_every}"
    grid = (0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
    lr = min(grid, key=lambda lr: drover(f"{flags} --lr {lr} --steps {trial_steps}").loss)
    note(f"mllib-sgd with --batch {batch} does best at --lr {lr}")
    return lambda: to_target(f"{flags} --lr {lr} --steps 1e6")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--only", default="", help="the rivals whose names start so")
    args = parser.parse_args()

    rivals = {
        "Spark, L-BFGS": lambda: spark("lbfgs", [20, 40, 50, 60, 60]),
        "Spark, normal equations": lambda: spark("normal", [1, 1, 1, 1]),
        "mllib-sgd": tuned_mllib("all", 200, 50),
        "mllib-sgd, batches of 256": tuned_mllib("256", 10000, 2),
    }
    heading("Rival", "Its iterations", "Its seconds", "olp-sgd's", "Ratio")
    for name, rival in rivals.items():
        if not name.startswith(args.only):
            continue
        count = 1 if name == "mllib-sgd" else args.pairs  # It takes a minute.
        pairs = [(*rival(), to_target("--algorithm olp-sgd")[0]) for _ in range(count)]
        theirs, iterations, ours = map(median, zip(*pairs))
        ratios = [seconds / own for seconds, _, own in pairs]
        spread = f"{median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"
        name += " (stopped short)" if name.startswith("mllib") and theirs > 55 else ""
        row(name, f"{iterations:,.0f}", f"{theirs:.2f}", f"{ours:.3f}", spread)


if __name__ == "__main__":
    main()
