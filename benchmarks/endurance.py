"""What checkpoints cost, and whether a long run grows in memory or in the cost of its metrics."""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from common import DROVER, FASHION_MNIST, heading, row, spread, train

MLP = f"--data {FASHION_MNIST} --model mlp:256,128 --epochs 1e6 --eval-every 1e6"
JOBS = {
    "train": f"train {MLP} --slowdown 0:10,1:10",
    "impala": "impala --env cartpole --env-steps 1e15 --learner-slowdown 10 --select oort",
}


def checkpoints(pairs: int) -> None:
    def rate(every: float) -> float:
        """Over the wall time, so that pauses count."""
        run = train(3, f"{MLP} --max-time 11 --checkpoint-every {every}", may_diverge=True)
        return float(run["samples"] / run["wall_seconds"])

    rates = [[rate(every) for every in (10, 0, 0.1)] for _ in range(pairs)]
    print(
        f"A checkpoint every 10 s keeps {spread(rare / none for rare, none, _ in rates)} of the",
        "throughput, and one every 0.1 s keeps",
        f"{spread(often / none for _, none, often in rates)}.",
    )


def ranks_of(launcher: int) -> list[Path]:
    tasks = Path(f"/proc/{launcher}/task").glob("*/children")
    return [Path("/proc", pid) for task in tasks for pid in task.read_text().split()]


def resident(launcher: int) -> float:
    """MiB, over all its ranks."""
    return sum(int((rank / "statm").read_text().split()[1]) for rank in ranks_of(launcher)) / 256


def metrics(out: Path) -> str:
    return f"{(out / 'metrics.h5').stat().st_size / 1024:,.0f}"


def long_runs(minutes: int) -> None:
    """Both at once, and slowed, so that they leave the machine to other work."""
    heading("Minutes", *(c for job in JOBS for c in (f"`{job}`, MiB", "Its `metrics.h5`, KiB")))
    with tempfile.TemporaryDirectory() as folder:
        shared = ["--checkpoint-every", "10", "--max-metric-rows", "2000", "--device", "cpu"]
        jobs = {
            Path(folder, name): subprocess.Popen(
                ["mpirun", "-n", "3", DROVER, *flags.split(), *shared, "--out", f"{folder}/{name}"],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            for name, flags in JOBS.items()
        }
        try:
            for minute in range(1, minutes + 1):
                time.sleep(60)
                if minute == 1 or minute % 5 == 0:
                    cells = [
                        (f"{resident(job.pid):.0f}", metrics(out)) for out, job in jobs.items()
                    ]
                    row(minute, *(cell for pair in cells for cell in pair))
        finally:
            for job in jobs.values():
                job.terminate()
                job.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--minutes", type=int, default=20)
    args = parser.parse_args()
    if args.pairs > 0:
        checkpoints(args.pairs)
    if args.minutes > 0:
        long_runs(args.minutes)


if __name__ == "__main__":
    main()
