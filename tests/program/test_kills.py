"""kill -9 at random moments. For more of them: KILLS=200 tests/run.sh -R kills"""

import contextlib
import json
import os
import random
import signal
import time

import numpy as np
import pytest
from harness import (
    OPEN_MPI,
    TOY,
    alive,
    children,
    command,
    datasets,
    run,
    saved_step,
    started,
    state_bits,
    table,
    table_rows,
    wait_for,
)

BSP = ("--sync", "bsp", "--epochs", 1e6, "--warmup", 0)
JOBS = {
    "bsp": ("train", *TOY, "--model", "mlp:300,100", *BSP, "--eval-every", 3),
    "async": ("train", *TOY, "--model", "mlp:300,100", "--epochs", 1e6, "--compress", "topk:0.1"),
    "table": (
        "train",
        "--data",
        "synthetic:sparse,rows=900,features=5000",
        "--model",
        "fm:8",
        *BSP,
    ),
    "impala": ("impala", "--env", "cartpole", "--env-steps", 1e12),
}
BITS = {"bsp": state_bits, "table": table_rows}


@pytest.mark.parametrize("seed", range(int(os.environ.get("KILLS", 8))))
def test_every_file_opens_and_the_resume_finishes(tmp_path, seed):
    rng, name, out = random.Random(seed), list(JOBS)[seed % len(JOBS)], tmp_path / "run"
    flags = (
        *JOBS[name],
        "--checkpoint-every",
        0.001,
        "--threads",
        1,
        "--device",
        "cpu",
        "--resume",
    )
    with started(command(*flags, "--out", out, ranks=3)) as job:
        # It is writing nearly all the time. Some kills come before it has made the folder.
        if rng.random() < 0.85:
            wait_for(out.exists)
        time.sleep(0.5 * rng.random() ** 2)
        ranks = children(job.pid)
        if not OPEN_MPI:  # That is MPICH's proxy.
            ranks = [rank for proxy in ranks for rank in children(proxy)]
        victims = rng.choice([[job.pid], [job.pid, *ranks], ranks[:1], ranks[:1], ranks[-1:]])
        for pid in victims or [job.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        job.communicate()
    wait_for(lambda: not any(map(alive, ranks)))

    for path in out.rglob("*.h5"):
        assert datasets(path, "")
    for path in out.rglob("*.json"):
        assert json.loads(path.read_text())

    flags += ("--steps", max(0, saved_step(out)) + 20)
    result = run(command(*flags, "--out", out, ranks=3))
    assert result.summary["status"] == "completed" and "falling back" not in result.stderr
    rows = table(out, "train")
    assert rows["samples"].sum() == result.summary["samples"] and np.all(np.diff(rows["step"]) > 0)
    if name in BITS:
        run(command(*flags, "--checkpoint-every", 0, "--out", tmp_path / "whole", ranks=3))
        assert BITS[name](out) == BITS[name](tmp_path / "whole")
