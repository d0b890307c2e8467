"""What drover launch loses when a rank is killed at regular times."""

from __future__ import annotations

import argparse
import json
import os
import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from common import DROVER, FASHION_MNIST, children, heading, row, spread

JOB = f"train --data {FASHION_MNIST} --model mlp:256,128 --epochs 10000 --device cpu"


def measure(period: float, kills: int) -> None:
    draw = random.Random(1)
    with tempfile.TemporaryDirectory() as out:
        log = Path(out) / "restarts.json"
        argv = [DROVER, "launch", "-n", "3", "--", *JOB.split(), "--out", out]
        job = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        start, gaps = time.monotonic(), []
        for count in range(1, kills + 1):
            time.sleep(start + (count - draw.uniform(0.1, 0.5)) * period - time.monotonic())
            os.kill(draw.choice(children(children(job.pid)[0])), signal.SIGKILL)
            killed = time.monotonic()
            while not log.exists() or len(json.loads(log.read_text())) < count:
                time.sleep(0.005)
            gaps.append(time.monotonic() - killed)
        time.sleep(max(0, start + kills * period - time.monotonic()))
        job.send_signal(signal.SIGUSR1)
        summary = json.loads(job.communicate()[0].splitlines()[-1])
        goodput = summary["train_seconds"] / (time.monotonic() - start)
    row(f"{period:g} s", kills, f"{goodput:.1%}", spread(gaps))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=3, help="for each rate of kills")
    minutes = parser.parse_args().minutes
    heading("A kill every", "Kills", "Goodput", "Seconds from a kill until it trains again")
    for period in (60, 15):
        measure(period, round(60 * minutes / period))


if __name__ == "__main__":
    main()
