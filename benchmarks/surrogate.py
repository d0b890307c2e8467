"""A surrogate of docs/examples/heat.py's simulation, against the same net in PyTorch."""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import torch
from common import ROOT, heading, row, run, spread, train
from torch import nn

EPOCHS, BATCH = 30, 128


def read(folder: Path, pattern: str, name: str) -> torch.Tensor:
    parts = []
    for path in sorted(folder.glob(pattern)):
        with h5py.File(path) as file:
            parts.append(file[name][()])
    return torch.from_numpy(np.concatenate(parts)).float().flatten(1)


def pytorch(folder: Path, seed: int, lr: float) -> tuple[float, float]:
    """Its R2 and its seconds of training, on data that is standardised for it."""
    x, y, test_x, test_y = (read(folder, f, n) for f in ("shard-*", "test.h5") for n in "xy")
    x, test_x = ((each - x.mean(0)) / x.std(0) for each in (x, test_x))
    y, test_y = ((each - y.mean(0)) / y.std() for each in (y, test_y))
    torch.manual_seed(seed)
    layers = nn.Linear(6, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 256)
    model = nn.Sequential(*layers)
    optimizer = torch.optim.Adam(model.parameters(), lr=lr, fused=True)
    batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(x)).split(BATCH)]
    start = time.perf_counter()
    for step, batch in enumerate(batches):
        done = step / len(batches)
        optimizer.param_groups[0]["lr"] = lr * min(1, 20 * done + 1e-3) * (1 - done)
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.mse_loss(model(x[batch]), y[batch]))
        optimizer.step()
    seconds = time.perf_counter() - start
    with torch.no_grad():
        return float(1 - (model(test_x) - test_y).square().mean() / test_y.var(0).mean()), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(1, 1 + parser.parse_args().seeds)
    heading("Trainer", "R² on the test rows", "Seconds of training")

    def report(title: str, runs: list[tuple[float, float]]) -> None:
        row(title, spread((r2 for r2, _ in runs), ".5f"), spread((s for _, s in runs), ".1f"))

    with tempfile.TemporaryDirectory() as folder:
        run([sys.executable, ROOT / "docs/examples/heat.py", folder])
        flags = f"--data {folder}/shard-*.h5:/x --labels {folder}/shard-*.h5:/y --epochs {EPOCHS}"
        flags += f" --test {folder}/test.h5:/x --test-labels {folder}/test.h5:/y"
        for title, ranks in (("one worker", 2), ("two asynchronous workers", 3)):
            runs = [train(ranks, f"{flags} --seed {seed}") for seed in seeds]
            report(f"Drover, {title}", [(each["test_r2"], each["train_seconds"]) for each in runs])
        for lr in (0.002, 0.005):
            report(f"PyTorch, step size {lr}", [pytorch(Path(folder), seed, lr) for seed in seeds])


if __name__ == "__main__":
    main()
