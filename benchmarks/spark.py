"""Least squares to within 1% of the optimum: olp-sgd against Spark, and against mllib-sgd.

Times are those of the fit alone, with the rows in memory. Spark runs in a network namespace that
has only loopback, which needs root. SPARK_PYTHON names a Python with PySpark and scikit-learn.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from common import ISOLATED, PEERS, Trained, dataset, heading, last_json_line, row, spread, train

OPTIMUM = 0.501071


def drover(flags: str) -> Trained:
    problem = (
        f"--data {dataset('regression')} --model linear --no-bias --standardise no"
        f" --target-loss {1.01 * OPTIMUM}"
    )
    return train(3, f"{problem} {flags}", may_diverge=True)


@dataclass
class Fit:
    seconds: float
    iterations: int
    short_at: float | None = None  # Its loss, if it was stopped before the target.


def to_target(flags: str) -> Fit:
    """If it has not got there in a minute, its time so far is a lower bound."""
    run = drover(f"{flags} --max-time 60")
    assert run["status"] != "failed", run.summary
    short_at = None if run["status"] == "target_reached" else run.loss
    return Fit(run["train_seconds"], run["steps"], short_at)


def spark(solver: str, iterations: list[int]) -> Fit:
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
    return Fit(*min((fit["seconds"], fit["iterations"]) for fit in fits if fit["gap"] <= 0.01))


def tuned_mllib(batch: str, trial_steps: int, eval_every: float) -> tuple[float, Callable[[], Fit]]:
    """Its best step size, and a run with that."""
    flags = f"--algorithm mllib-sgd --batch {batch} --eval-every {eval_every}"
    grid = (0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
    lr = min(grid, key=lambda lr: drover(f"{flags} --lr {lr} --steps {trial_steps}").loss)
    return lr, lambda: to_target(f"{flags} --lr {lr} --steps 1e6")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--only", default="", help="the rivals whose names start so")
    args = parser.parse_args()

    whole_lr, whole = tuned_mllib("all", 200, 50)
    batched_lr, batched = tuned_mllib("256", 10000, 2)
    rivals: dict[str, Callable[[], Fit]] = {
        "Spark, L-BFGS": lambda: spark("lbfgs", [20, 40, 50, 60, 60]),
        "Spark, normal equations": lambda: spark("normal", [1, 1, 1, 1]),
        f"`mllib-sgd`, step {whole_lr}": whole,
        f"`mllib-sgd --batch 256`, step {batched_lr}": batched,
    }
    heading("Rival", "Its iterations", "Its seconds", "`olp-sgd`'s", "Ratio")
    for name, rival in rivals.items():
        if not name.lstrip("`").startswith(args.only):
            continue
        count = 1 if rival is whole else args.pairs  # It takes a minute.
        pairs = [(rival(), to_target("--algorithm olp-sgd").seconds) for _ in range(count)]
        iterations = f"{median(fit.iterations for fit, _ in pairs):,.0f}"
        theirs = median(fit.seconds for fit, _ in pairs)
        ours = f"{median(own for _, own in pairs):.2f}"
        ratios = [fit.seconds / own for fit, own in pairs]
        if losses := [fit.short_at for fit, _ in pairs if fit.short_at is not None]:
            stopped = f"Stopped at {iterations}, with a loss of {median(losses):.3f}"
            row(name, stopped, f"Over {int(theirs)}", ours, f"Over {int(median(ratios))}")
        else:
            form = ".0f" if median(ratios) >= 10 else ".1f"
            row(name, iterations, f"{theirs:.3g}", ours, spread(ratios, form))


if __name__ == "__main__":
    main()
