"""Sparse tables: against LIBLINEAR from launch to exit, and the memory of 50 million keys."""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

from common import Trained, dataset, heading, row, run, train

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
    flags = f"--data {dataset('classification')} --test {dataset('classification-test')} "
    # The objective of -c 0.1 on 200,000 rows.
    flags += " --model logistic --no-bias --l2 5e-5 --optimizer ftrl"
    heading("Epochs", "Test accuracy", "Seconds", "LIBLINEAR's seconds", "Ratio")
    flags += " --servers colocated --batch 512"
    for epochs in (1, 1.5, 2):
        runs = [(train(2, f"{flags} --epochs {epochs}"), *liblinear()) for _ in range(pairs)]
        ratios = [ours.seconds / seconds for ours, seconds, _ in runs]
        row(
            epochs,
            f"{median(ours['test_accuracy'] for ours, _, _ in runs):.2%}",
            f"{median(ours.seconds for ours, _, _ in runs):.2f}",
            f"{median(seconds for _, seconds, _ in runs):.2f}",
            f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        )
    print(f"\nLIBLINEAR scores {runs[0][2]:.2%}.")


def with_peaks(rows: int, epochs: float) -> tuple[Trained, list[int]]:
    """Every feature is a new key. Also returns each rank's peak resident bytes."""
    data = f"synthetic:sparse,rows={rows},features={2**62},nonzeros={NONZEROS}"
    with tempfile.TemporaryDirectory() as folder:
        timed = f'exec /usr/bin/time -f %M -o {folder}/$OMPI_COMM_WORLD_RANK "$@"'
        launcher = ["mpirun", "-n", SERVERS + 2, "sh", "-c", timed, "sh"]
        flags = f"--data {data} --model logistic --servers {SERVERS} --epochs {epochs} --batch 1024"
        trained = train(launcher, flags)
        return trained, [
            1024 * int(Path(folder, str(rank)).read_text()) for rank in range(SERVERS + 2)
        ]


def growth(keys: int, pairs: int) -> None:
    rows = keys // NONZEROS
    runs = [(with_peaks(rows // 10, 1)[0], *with_peaks(rows, 1)) for _ in range(pairs)]
    # A tenth of an epoch has the same rows, and a tenth of the keys.
    _, peaks_with_few = with_peaks(rows, 0.1)
    shares, per_key = [], []
    for _, large, peaks in runs:
        held = large["table_keys"]
        shares += [count / sum(held) for count in held]
        per_key.append(max(peak / count for peak, count in zip(peaks, held)))
    few = max(peaks_with_few[SERVERS:]) / 2**20
    many = max(max(peaks[SERVERS:]) for _, _, peaks in runs) / 2**20
    training = median(large["train_seconds"] / small["train_seconds"] for small, large, _ in runs)
    whole = median(large.seconds / small.seconds for small, large, _ in runs)
    print(
        f"\nWith {keys / 1e6:g} million keys under Adagrad, each of {SERVERS} servers holds",
        f"{min(shares):.2%} to {max(shares):.2%} of them, and its whole process peaks at",
        f"{min(per_key):.0f} to {max(per_key):.0f} bytes a key.",
    )
    print(
        f"A worker peaks at {few:,.0f} MiB with {keys / 1e7:g} million keys, and at",
        f"{many:,.0f} MiB with {keys / 1e6:g} million.",
    )
    print(
        f"Ten times the rows take {training:.1f} times as long to train, and {whole:.1f} times as",
        "long from launch to exit.",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--keys", type=int, default=50_000_000)
    args = parser.parse_args()
    against_liblinear(args.pairs)
    if args.keys > 0:
        growth(args.keys, min(args.pairs, 3))


if __name__ == "__main__":
    main()
