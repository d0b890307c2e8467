"""A click log in Criteo's shape: deepfm against PyTorch, and logistic against Vowpal Wabbit."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path
from statistics import median

from common import DATA, PEERS, Trained, heading, last_json_line, row, run, spread, train


def drover(folder: Path, flags: str) -> Trained:
    data = f"--data {folder}/train.csv --test {folder}/test.csv --id-columns C1..C26"
    return train(2, f"{data} --servers colocated {flags}")


def against_pytorch(folder: Path, pairs: int) -> None:
    peer = [sys.executable, PEERS / "torch_deepfm.py", folder]
    runs = [(drover(folder, "--model deepfm"), last_json_line(peer)) for _ in range(pairs)]
    heading("`deepfm`", "Drover", "PyTorch")
    for title, key, form in (
        ("Test AUC", "test_auc", ".4f"),
        ("Samples a second", "samples_per_second", ",.0f"),
    ):
        row(title, *(f"{median(pair[side][key] for pair in runs):{form}}" for side in (0, 1)))
    ratios = (ours["samples_per_second"] / peer["samples_per_second"] for ours, peer in runs)
    print(f"\nDrover trains {spread(ratios)} times as fast.")


def against_vowpal_wabbit(folder: Path, pairs: int) -> None:
    peer = [os.environ["VW_PYTHON"], PEERS / "vw_logistic.py", folder, "-b", 24]
    runs = [(drover(folder, "--model logistic"), last_json_line(peer)) for _ in range(pairs)]
    heading("`logistic`", "Drover", "Vowpal Wabbit")
    row(
        "Test loss", *(f"{median(pair[side]['test_loss'] for pair in runs):.4f}" for side in (0, 1))
    )
    ours, theirs = [a.seconds for a, _ in runs], [b["seconds"] for _, b in runs]
    row("Seconds", f"{median(ours):.1f}", f"{median(theirs):.1f}")
    print(f"\nDrover takes {spread(a / b for a, b in zip(ours, theirs))} of the time.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["deepfm", "logistic"])
    parser.add_argument("--pairs", type=int, default=3)
    args = parser.parse_args()
    folder = DATA / "clicks"
    if not (folder / "test.vw").exists():
        run([sys.executable, PEERS / "make_clicks.py", folder])
    (against_pytorch if args.model == "deepfm" else against_vowpal_wabbit)(folder, args.pairs)


if __name__ == "__main__":
    main()
