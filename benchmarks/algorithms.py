"""The presets against their rivals, each at the best step size of a grid."""

from __future__ import annotations

import gzip
import math
import tempfile
from collections.abc import Iterable
from pathlib import Path

from common import FASHION_MNIST, Trained, dataset, heading, note, row, train

STEP_SIZES = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)
OPTIMUM = 0.501071  # Of the regression set.
ROUND_COST = 16  # A synchronisation, in local steps.


def sweep(ranks: int, flags: str, variants: Iterable[str]) -> dict[str, Trained]:
    return {more: train(ranks, f"{flags} {more}", may_diverge=True) for more in variants}


def shirts_against_the_rest(folder: Path) -> str:
    """The flags that make Fashion-MNIST a problem of two classes."""
    for split in ("train", "t10k"):
        labels = gzip.decompress(Path(FASHION_MNIST, f"{split}-labels-idx1-ubyte.gz").read_bytes())
        (folder / split).write_bytes(labels[:8] + bytes(label == 6 for label in labels[8:]))
    return f"--test {FASHION_MNIST} --labels {folder / 'train'} --test-labels {folder / 't10k'}"


def best_loss(run: Trained) -> float:
    return float(min(run.evaluations["train_loss"], default=math.inf))


def steps_to(run: Trained, loss: float) -> float:
    return float(
        min(run.evaluations["step"][run.evaluations["train_loss"] <= loss], default=math.inf)
    )


def oaa_against_momentum(name: str, problem: str) -> None:
    flags = f"--data {FASHION_MNIST} {problem} --l2 1e-4 --epochs 5 --sync bsp --batch 64"
    curve = f"{flags} --schedule constant --target-loss 0 --eval-every 0.1"
    momenta = {
        f"--optimizer momentum --momentum {b} --lr {lr}": f"Momentum {b}, step {lr}"
        for b in (0.9, 0.98)
        for lr in STEP_SIZES
    }
    oaas = {f"--algorithm oaa-sgd --lr {lr}": f"OAA, step {lr}" for lr in STEP_SIZES}

    rival_flags, rival = min(sweep(3, curve, momenta).items(), key=lambda run: best_loss(run[1]))
    goal = best_loss(rival)
    our_flags, ours = min(sweep(3, curve, oaas).items(), key=lambda run: steps_to(run[1], goal))
    for chosen, variants, run in ((rival_flags, momenta, rival), (our_flags, oaas, ours)):
        decayed = min(
            each.loss for each in sweep(3, f"{flags} --schedule linear", variants).values()
        )
        reached = f"{steps_to(run, goal):,.0f}"
        row(
            f"`{name}`",
            variants[chosen],
            f"{best_loss(run):.4f}",
            reached,
            f"{run['test_accuracy']:.1%}",
            f"{decayed:.4f}",
        )


def local_steps_on_regression() -> None:
    flags = f"--data {dataset('regression')} --model linear --no-bias --standardise no"
    gaps = []
    for name, grid in (
        ("mllib-sgd", (0.05, 0.1, 0.15, 0.2, 0.3)),
        ("ls-sgd", (0.003, 0.01, 0.02, 0.04, 0.06)),
    ):
        runs = sweep(5, f"{flags} --algorithm {name} --steps 100", (f"--lr {lr}" for lr in grid))
        lr, best = min(runs.items(), key=lambda run: run[1].loss)
        note(f"{name} does best at {lr}")
        gaps.append(best.loss - OPTIMUM)
    print(
        f"\nOn the regression set, 100 rounds on 4 workers leave `mllib-sgd` {gaps[0]:.3g} above",
        f"the optimal loss, and `ls-sgd` {gaps[1]:.3g}.",
    )

    def cost(run: Trained) -> float:
        batches = run["samples"] / (4 * 32)
        return (
            float(batches + ROUND_COST * run["steps"])
            if run["status"] == "target_reached"
            else math.inf
        )

    flags += (
        f" --algorithm adaptive-ls-sgd --target-loss {1.01 * OPTIMUM} --eval-every 0.1 --epochs 8"
    )

    def least_cost(count: str) -> str:
        runs = sweep(
            5, f"{flags} --local-steps {count}", (f"--lr {lr}" for lr in (0.001, 0.003, 0.01, 0.03))
        )
        lr, best = min(runs.items(), key=lambda run: cost(run[1]))
        note(f"--local-steps {count} does best at {lr}, and ends at {best['local_steps']}")
        return f"{cost(best):,.0f}"

    heading("Local steps at first", "Cost if that stays fixed", "Cost with `auto`")
    for count in ("2", "16", "64"):
        row(count, least_cost(count), least_cost(f"auto:{count}"))


def presets_on_fashion_mnist() -> None:
    flags = f"--data {FASHION_MNIST} --model mlp:256,128 --epochs 10 --algorithm"
    heading("The MLP for 10 epochs, with a preset's defaults", "Workers", "Test accuracy")
    layouts = [("olp-sgd", workers, 2) for workers in (1, 4, 8)]
    layouts += [(name, 4, 1) for name in ("fedavg", "fedprox", "fedadam", "fedyogi", "fedbuff")]
    for name, workers, servers in layouts:
        run = train(workers + servers, f"{flags} {name} --servers {servers}")
        row(f"`{name}`", workers, f"{run['test_accuracy']:.1%}")


def main() -> None:
    heading(
        "Problem",
        "Rule",
        "Best loss",
        "Steps to momentum's best",
        "Test accuracy",
        "Loss with a tuned decay",
    )
    with tempfile.TemporaryDirectory() as folder:
        oaa_against_momentum(
            "logistic", f"--model logistic {shirts_against_the_rest(Path(folder))}"
        )
    oaa_against_momentum("softmax", "--model softmax")
    local_steps_on_regression()
    presets_on_fashion_mnist()


if __name__ == "__main__":
    main()
