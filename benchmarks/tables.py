"""Sparse tables: against LIBLINEAR from launch to exit, and the memory of 200 million keys."""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

from common import Trained, dataset, heading, row, run, spread, train

SERVERS = 4
NONZEROS = 40


def liblinear() -> tuple[float, float]:
    """Its seconds, which leave out the test rows that Drover's include, and its accuracy."""
    with tempfile.TemporaryDirectory() as folder:
        model, data = Path(folder, "model"), dataset("classification")
        start = time.perf_counter()
        run(["liblinear-train", "-q", "-s", 7, "-c", 0.1, data, model])
        seconds = time.perf_counter() - start
        said = run(
            ["liblinear-predict", dataset("classification-test"), model, Path(folder, "out")]
        )
    return seconds, float(said.split()[2].rstrip("%")) / 100


def against_liblinear(pairs: int) -> None:
    flags = f"--data {dataset('classification')} --test {dataset('classification-test')}"
    flags += " --model logistic"
    heading("Launch", "Test accuracy", "Seconds", "LIBLINEAR's seconds", "Ratio")
    for title, launcher, more in (
        ("One process", [], ""),
        ("`mpirun -n 2`", ["mpirun", "-n", 2], ""),
        ("`mpirun -n 2`, `--servers colocated`", ["mpirun", "-n", 2], "--servers colocated"),
    ):
        runs = [(train(launcher, f"{flags} {more}"), *liblinear()) for _ in range(pairs)]
        row(
            title,
            f"{median(ours['test_accuracy'] for ours, _, _ in runs):.2%}",
            f"{median(ours.seconds for ours, _, _ in runs):.2f}",
            f"{median(seconds for _, seconds, _ in runs):.2f}",
            spread(ours.seconds / seconds for ours, seconds, _ in runs),
        )
    print(f"\nLIBLINEAR scores {runs[0][2]:.2%}.")


def with_peaks(rows: int) -> tuple[Trained, list[int]]:
    """Every feature is a new key. Also returns each rank's peak resident bytes."""
    data = f"synthetic:sparse,rows={rows},features={2**62},nonzeros={NONZEROS}"
    with tempfile.TemporaryDirectory() as folder:
        timed = f'exec /usr/bin/time -f %M -o {folder}/$OMPI_COMM_WORLD_RANK "$@"'
        launcher = ["mpirun", "-n", SERVERS + 2, "sh", "-c", timed, "sh"]
        flags = f"--data {data} --model logistic --servers {SERVERS} --epochs 1 --batch 1024"
        trained = train(launcher, flags)
        return trained, [
            1024 * int(Path(folder, str(rank)).read_text()) for rank in range(SERVERS + 2)
        ]


def growth(keys: int) -> None:
    rows = keys // NONZEROS
    (small, _), (large, peaks) = with_peaks(rows // 10), with_peaks(rows)
    held = large["table_keys"]
    print(
        f"\nWith {sum(held) / 1e6:.0f} million keys under Adagrad, each of {SERVERS} servers holds",
        f"{min(held) / sum(held):.2%} to {max(held) / sum(held):.2%} of them. Its whole process",
        f"peaks at {max(peak / count for peak, count in zip(peaks, held)):.0f} bytes a key.",
    )
    print(
        f"That run takes {large.seconds:.0f} s from launch to exit, and trains for",
        f"{large['train_seconds'] / small['train_seconds']:.1f} times as long as one with a",
        "tenth of the rows.",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--keys", type=int, default=200_000_000)
    args = parser.parse_args()
    against_liblinear(args.pairs)
    if args.keys > 0:
        growth(args.keys)


if __name__ == "__main__":
    main()
