"""What it costs to save a dense model of 1 GiB, and a table of 50 million keys."""

from __future__ import annotations

import argparse
import contextlib
import mmap
import os
import re
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import h5py
from common import DATA, DROVER, children, heading, note, row, spread

SERVERS = 4
KEYS = 50_000_000
MIB = 1 << 20
JOBS = {
    "Dense, 1 GiB": "--data synthetic:classification,rows=64,features=64 --model mlp:16384,16384 "
    "--optimizer sgd --lr 1e-4 --batch 8",
    "Table, 50 million keys": "--model logistic --batch 1024 "
    f"--data synthetic:sparse,rows={KEYS // 40},features={2**62},nonzeros=40",
}


def disk_rate(folder: Path, size: int) -> float:
    """Bytes a second for one large file: the better of direct and buffered writes, each synced."""
    block = mmap.mmap(-1, 4 * MIB)
    block.write(os.urandom(len(block)))
    rates = []
    for direct in (0, os.O_DIRECT):
        start = time.perf_counter()
        with contextlib.suppress(OSError):  # Not every file system has direct writes.
            file = os.open(folder / "probe", os.O_WRONLY | os.O_CREAT | direct)
            written = sum(os.write(file, block) for _ in range(size // len(block)))
            os.fsync(file)
            os.close(file)
            rates.append(written / (time.perf_counter() - start))
        (folder / "probe").unlink(missing_ok=True)
    return max(rates)


def resident(pid: int) -> int:
    """Its own memory, without the workers' windows that it maps."""
    with contextlib.suppress(OSError):  # It has ended.
        if found := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return 1024 * int(found[1])
    return 0


@dataclass
class Save:
    size: int  # Of the files that it wrote.
    seconds: float
    memory_gained: int  # By rank 0, at its peak.
    incremental: bool


def watch_save(out: Path, rank: int) -> Save:
    """From the moment that rank 0 begins the next checkpoint until it is published."""
    partial, before = out / "checkpoint.h5.partial", resident(rank)
    while not partial.exists():
        before = resident(rank)
        time.sleep(0.002)
    start, peak = time.perf_counter(), 0
    with h5py.File(out / "checkpoint.h5") as file:
        old = set(file.attrs.get("parts", "").splitlines())
    while partial.exists():
        peak = max(peak, resident(rank))
        time.sleep(0.005)
    seconds = time.perf_counter() - start
    with h5py.File(out / "checkpoint.h5") as file:
        new = set(file.attrs["parts"].splitlines()) - old
        size = sum((out / name).stat().st_size for name in new)
        return Save(size, seconds, peak - before, "table/incremental" in file)


def count_keys(out: Path) -> int:
    with h5py.File(out / "checkpoint.h5") as file:
        if "table/incremental" in file:
            return int(file["table/incremental"].attrs["keys"])
        return len(file.get("table/keys", ()))


def measure(title: str, flags: str, every: float, count: int) -> None:
    with tempfile.TemporaryDirectory(dir=DATA) as folder:
        out = Path(folder, "run")
        argv = [
            "mpirun",
            "-n",
            str(SERVERS + 1),
            DROVER,
            "train",
            *flags.split(),
            "--out",
            str(out),
        ]
        argv += f"--servers {SERVERS} --device cpu --epochs 1e5 --eval-every 1e5".split()
        argv += f"--checkpoint-every {every} --keep-checkpoints 1".split()
        job = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while not (out / "metrics.h5").exists():
            time.sleep(0.1)
        rank = min(children(job.pid))
        while "Table" in title and count_keys(out) < 0.99 * KEYS:
            time.sleep(0.1)
        saves = [watch_save(out, rank) for _ in range(count)]
        job.send_signal(signal.SIGUSR1)
        last = watch_save(out, rank)
        job.wait()
        note(str([*saves, last]))
        with h5py.File(out / "checkpoint.h5") as file:
            pauses = file["control/checkpoint_pauses"][1::2][-count:]
        full = [save for save in saves if not save.incremental]
        size = max(save.size for save in full)
        disk = median(disk_rate(Path(folder), size) for _ in range(3))
    rates = [save.size / save.seconds for save in full]
    row(
        title,
        f"{size / MIB:,.0f}",
        spread(pauses, ".3f"),
        f"{disk / MIB:,.0f}",
        spread((rate / disk for rate in rates), ".0%"),
        f"{last.size / last.seconds / disk:.0%}",
        f"{max(save.memory_gained for save in saves) / MIB:.0f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--saves", type=int, default=5)
    parser.add_argument("--every", type=float, default=4, help="seconds")
    parser.add_argument("--only", default="", help="a word of the model's title")
    args = parser.parse_args()
    DATA.mkdir(parents=True, exist_ok=True)
    heading(
        "Model",
        "MiB written",
        "Pause, s",
        "The disk's MiB/s",
        "Share of that, beside training",
        "At the end",
        "Rank 0 gains, MiB",
    )
    for title, flags in JOBS.items():
        if args.only in title:
            measure(title, flags, args.every, args.saves)


if __name__ == "__main__":
    main()
