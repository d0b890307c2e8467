"""DeepFM on make_clicks.py's arrays, with sparse embeddings. It prints one line of JSON."""

from __future__ import annotations

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

FACTORS = 16


class DeepFm(nn.Module):
    """As Drover's: each number has a row too, which its value scales."""

    def __init__(self, keys: int) -> None:
        super().__init__()
        self.table = nn.Embedding(keys, 1 + FACTORS, sparse=True)
        self.number_rows = nn.Parameter(torch.empty(13, 1 + FACTORS))
        for rows in (self.table.weight.data, self.number_rows.data):
            rows.uniform_(-0.02, 0.02)[:, 0] = 0
        self.mlp = nn.Sequential(
            nn.Linear(26 * FACTORS + 13, 256),
            nn.ReLU(),
            nn.Linear(256, 128),
            nn.ReLU(),
            nn.Linear(128, 1),
        )

    def forward(self, numbers: torch.Tensor, keys: torch.Tensor) -> torch.Tensor:
        rows = self.table(keys)
        factors = rows[:, :, 1:].flatten(1)
        sums = rows.sum(1) + numbers @ self.number_rows
        squares = factors.square().sum(1) + numbers.square() @ self.number_rows[:, 1:].square().sum(
            1
        )
        deep: torch.Tensor = self.mlp(torch.cat([factors, numbers], 1))[:, 0]
        return sums[:, 0] + (sums[:, 1:].square().sum(1) - squares) / 2 + deep


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--batch", type=int, default=1024)
    parser.add_argument("--lr", type=float, default=0.02)
    parser.add_argument("--epochs", type=float, default=1)
    args = parser.parse_args()
    train, test = (dict(np.load(args.folder / f"{name}.npz")) for name in ("train", "test"))
    rows, counts = len(train["clicks"]), np.concatenate([train["counts"], test["counts"]])
    numbers = torch.from_numpy((counts - counts[:rows].mean(0)) / counts[:rows].std(0)).float()
    keys, known = torch.zeros(len(counts), 26, dtype=torch.int32), 1  # Row 0 is for unseen ids.
    for column in range(26):
        seen = np.unique(train["ids"][:, column])
        ids = np.concatenate([train["ids"][:, column], test["ids"][:, column]])
        row_of = np.zeros(ids.max() + 1, np.int32)
        row_of[seen] = known + np.arange(len(seen))
        keys[:, column], known = torch.from_numpy(row_of[ids]), known + len(seen)
    clicks = torch.from_numpy(train["clicks"]).float()

    torch.manual_seed(1)
    model = DeepFm(known)
    model.table.weight.data[0] = 0
    optimizer = torch.optim.Adagrad(model.parameters(), lr=args.lr)
    order = torch.cat([torch.randperm(rows) for _ in range(int(np.ceil(args.epochs)))])
    batches = order[: int(args.epochs * rows)].split(args.batch)
    start = time.perf_counter()
    for step, batch in enumerate(batches):
        done = step / len(batches)
        optimizer.param_groups[0]["lr"] = args.lr * min(1, 20 * done + 1e-3) * (1 - done)
        optimizer.zero_grad()
        logits = model(numbers[batch], keys[batch])
        torch.autograd.backward(
            nn.functional.binary_cross_entropy_with_logits(logits, clicks[batch])
        )
        optimizer.step()
    seconds = time.perf_counter() - start

    with torch.no_grad():
        ranks = model(numbers[rows:], keys[rows:]).argsort().argsort().numpy()[test["clicks"]]
    auc = (ranks.mean() - (len(ranks) - 1) / 2) / (len(test["clicks"]) - len(ranks))
    print(json.dumps({"samples_per_second": args.epochs * rows / seconds, "test_auc": auc}))


if __name__ == "__main__":
    main()
