"""Reading LIBSVM against scikit-learn, and CSV against pandas, with one core for each side."""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import pandas
from common import DROVER, dataset, heading, row, run, spread
from sklearn.datasets import load_svmlight_file


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def compare(title: str, path: Path, peer: Callable[[Path], object], pairs: int) -> None:
    """Drover's time is that of a dry run, less that of one on ten rows, which is all start-up."""

    def dry_run(data: object) -> float:
        return seconds_of(
            lambda: run([DROVER, "train", "--data", data, "--dry-run", "--device=cpu"])
        )

    times = [
        (
            dry_run(path) - dry_run("synthetic:classification,rows=10"),
            seconds_of(lambda: peer(path)),
        )
        for _ in range(pairs)
    ]
    row(
        f"{title}, {path.stat().st_size / 1e6:.0f} MB",
        f"{median(ours for ours, _ in times):.2f}",
        f"{median(theirs for _, theirs in times):.2f}",
        spread(theirs / ours for ours, theirs in times),
    )


def tables() -> dict[str, pandas.DataFrame]:
    rng = np.random.default_rng(0)
    rows = 400_000
    mixed = pandas.DataFrame(rng.normal(size=(rows, 12)).round(3))
    for name in "abcd":
        mixed[name] = rng.choice(["north", "south", "east", "west", ""], rows)
    frames = {
        "CSV of decimals": pandas.DataFrame(rng.normal(size=(rows, 28)).round(6)),
        "CSV of pixels": pandas.DataFrame(rng.integers(0, 256, (rows // 20, 784))),
        "CSV with text and gaps": mixed,
    }
    return {
        title: frame.add_prefix("x").assign(label=rng.integers(0, 2, len(frame)))
        for title, frame in frames.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=5)
    pairs = parser.parse_args().pairs
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    heading("File", "Drover's seconds", "The peer's", "Times as fast")
    compare("LIBSVM", dataset("classification"), lambda path: load_svmlight_file(str(path)), pairs)
    with tempfile.TemporaryDirectory() as folder:
        for title, frame in tables().items():
            frame.to_csv(path := Path(folder, "table.csv"), index=False)
            compare(title, path, pandas.read_csv, pairs)


if __name__ == "__main__":
    main()
