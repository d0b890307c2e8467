"""Loading gzip-chunked HDF5 against one pass of h5py, on one worker and on four; and the memory
that a .npy file costs in Fortran's order. Times are CPU time, less that of starting up."""

from __future__ import annotations

import argparse
import gzip
import resource
import tempfile
import time
from pathlib import Path
from statistics import median

import h5py
import numpy as np
from common import DROVER, FASHION_MNIST, heading, row, run, spread

WORKERS = 4
Chunks = bool | tuple[int, ...]


def dry_run(workers: int, *data: object) -> list[object]:
    launcher = ["mpirun", "--oversubscribe", "-n", workers] if workers > 1 else []
    flags = "--dry-run --device cpu --model softmax --sync allreduce".split()
    return [*launcher, DROVER, "train", *flags, "--data", *data]


def cpu_seconds(argv: list[object]) -> float:
    """Of a command and all the processes that it starts."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(argv)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def drover_seconds(workers: int, path: Path) -> float:
    start_up = cpu_seconds(dry_run(workers, "synthetic:classification,rows=10"))
    return cpu_seconds(dry_run(workers, f"{path}:/x", "--labels", f"{path}:/y")) - start_up


def h5py_seconds(path: Path) -> float:
    start = time.process_time()
    with h5py.File(path) as file:
        file["x"][()], file["y"][()]
    return time.process_time() - start


def compare(title: str, x: np.ndarray, chunks: Chunks, path: Path, pairs: int) -> None:
    with h5py.File(path, "w") as file:
        shape = file.create_dataset("x", data=x, chunks=chunks, compression="gzip").chunks
        file["y"] = np.arange(len(x)) % 10
    times = [
        (h5py_seconds(path), drover_seconds(1, path), drover_seconds(WORKERS, path))
        for _ in range(pairs)
    ]
    row(
        title,
        " x ".join(f"{extent:,}" for extent in shape) + (", h5py's own" if chunks is True else ""),
        f"{median(theirs for theirs, _, _ in times):.2f}",
        spread(one / theirs for theirs, one, _ in times),
        spread(four / one for _, one, four in times),
    )


def peak_mebibytes(workers: int, folder: Path) -> float:
    """Of the largest process."""
    argv = dry_run(workers, folder / "x.npy", "--labels", folder / "y.npy")
    run(["/usr/bin/time", "-f", "%M", "-o", folder / "peak", *argv])
    return int((folder / "peak").read_text()) / 1024


def compare_orders(title: str, x: np.ndarray, folder: Path) -> None:
    np.save(folder / "y.npy", np.arange(len(x)) % 10)
    peaks = []
    for order in "CF":
        np.save(folder / "x.npy", np.asarray(x, order=order))
        peaks.append(f"{peak_mebibytes(WORKERS, folder):.0f}")
    row(title, *peaks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=5)
    pairs = parser.parse_args().pairs
    with gzip.open(Path(FASHION_MNIST, "train-images-idx3-ubyte.gz")) as file:
        images = np.tile(np.frombuffer(file.read()[16:], np.uint8).reshape(-1, 28, 28), (2, 1, 1))
    table = np.random.default_rng(0).normal(size=(250_000, 100)).astype(np.float32)
    cases: dict[str, tuple[np.ndarray, list[Chunks]]] = {
        "Images": (images, [True, (1, 28, 28), (len(images), 1, 4), images.shape]),
        "Table": (table, [True, (1, 100), (len(table), 1), table.shape]),
    }
    with tempfile.TemporaryDirectory() as folder:
        heading("Array", "Chunks", "h5py's seconds", "One worker, to h5py", "Four workers, to one")
        for title, (x, shapes) in cases.items():
            for chunks in shapes:
                compare(title, x, chunks, Path(folder, "a.h5"), pairs)
        heading("Array", "A worker's peak MiB, in C's order", "In Fortran's")
        for title, (x, _) in cases.items():
            compare_orders(title, x, Path(folder))


if __name__ == "__main__":
    main()
