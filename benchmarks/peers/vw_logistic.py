"""Vowpal Wabbit on make_clicks.py's log. Its time leaves out Python's start, and the test rows."""

from __future__ import annotations

import argparse
import json
import math
import time
from pathlib import Path

import vowpalwabbit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="for Vowpal Wabbit")
    args = parser.parse_args()
    start = time.perf_counter()
    flags = [
        "--quiet",
        "--loss_function=logistic",
        "-d",
        str(args.folder / "train.vw"),
        *args.flags,
    ]
    learner = vowpalwabbit.Workspace(arg_list=flags)  # This reads the file, and trains.
    seconds = time.perf_counter() - start
    with (args.folder / "test.vw").open() as file:
        margins = [
            int(label) * learner.predict(rest)
            for label, rest in (line.split(" ", 1) for line in file)
        ]
    loss = sum(math.log1p(math.exp(-margin)) for margin in margins) / len(margins)
    print(json.dumps({"seconds": seconds, "test_loss": loss}))


if __name__ == "__main__":
    main()
