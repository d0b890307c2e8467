"""`drover run` against DDP on Gloo, with the same script, model and cores."""

from __future__ import annotations

import argparse
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from common import DROVER, FASHION_MNIST, PEERS, ROOT, heading, note, on_hosts, row, run, spread

SCRIPT = [sys.executable, PEERS / "torch_script.py", "--data-dir", FASHION_MNIST]
Result = dict[str, Any]


def local(ranks: int) -> list[object]:
    return ["mpirun", "--bind-to", "none", "-n", ranks]


def ddp(launcher: Sequence[object], arguments: str, interface: str = "lo") -> Result:
    with tempfile.TemporaryDirectory() as folder:
        argv = [*launcher, "env", f"GLOO_SOCKET_IFNAME={interface}", *SCRIPT, *arguments.split()]
        result: Result = json.loads(run([*argv, "--rendezvous", Path(folder, "rendezvous")]))
    note(f"DDP {arguments}: {result['seconds']:.1f} s, loss {result['loss']:.4f}")
    return result


def drover_command(launcher: Sequence[object], flags: str, arguments: str, out: str) -> list[str]:
    argv = [*launcher, DROVER, "run", "--out", out, "--device", "cpu", *flags.split()]
    return list(map(str, [*argv, "--", *SCRIPT, *arguments.split()]))


def read_result(output: str) -> Result:
    """The script's line, with the job's summary."""
    result, summary = map(json.loads, output.splitlines()[-2:])
    note(f"Drover: {result['seconds']:.1f} s, loss {result['loss']:.4f}")
    return {**result, "summary": summary}


def drover(launcher: Sequence[object], flags: str, arguments: str) -> Result:
    with tempfile.TemporaryDirectory() as out:
        return read_result(run(drover_command(launcher, flags, arguments, out)))


def time_to(loss: float, result: Result) -> float:
    return min((at for at, reached in result["curve"] if reached <= loss), default=math.inf)


def throughput(pairs: int) -> None:
    heading("Model", "DDP, samples a second", "Drover", "Ratio", "Held-out loss: DDP", "Drover")
    for model, epochs in (("mlp", 8), ("transformer", 1)):
        arguments = f"--model {model} --epochs {epochs}"
        runs = [(ddp(local(2), arguments), drover(local(3), "", arguments)) for _ in range(pairs)]
        rates = [[result["samples_per_second"] for result in pair] for pair in runs]
        row(
            model,
            *(spread(column, ",.0f") for column in zip(*rates)),
            spread(ours / theirs for theirs, ours in rates),
            *(spread((result["loss"] for result in column), ".3f") for column in zip(*runs)),
        )


def straggler(pairs: int) -> None:
    heading("Model", "DDP's final loss", "Seconds: DDP", "Drover", "Sooner by")
    for model, epochs in (("mlp", 8), ("transformer", 1)):
        losses, seconds = [], []
        for seed in range(pairs):
            arguments = f"--model {model} --epochs {epochs} --slow-worker 3 --seed {seed}"
            theirs = ddp(local(4), arguments)
            ours = drover(local(5), "", f"{arguments} --copy-every {theirs['seconds'] / 40}")
            losses.append(theirs["loss"])
            seconds.append((theirs["seconds"], time_to(theirs["loss"], ours)))
        columns = (spread(column, ".1f") for column in zip(*seconds))
        row(model, spread(losses, ".3f"), *columns, spread(a / b for a, b in seconds))


def links(_: int) -> None:
    """It needs root."""
    hosts = on_hosts("1:100mbit 1:100mbit")
    heading("Model", "Method", "Epochs", "Seconds", "Held-out loss", "Reaches DDP's loss sooner by")
    for model, epochs in (("mlp", 4), ("transformer", 1)):
        theirs = ddp(hosts, f"--model {model} --epochs {epochs}", "eth0")
        row(model, "DDP", epochs, f"{theirs['seconds']:.0f}", f"{theirs['loss']:.3f}", "")
        for algorithm, length in (
            ("diloco", epochs),
            ("async-diloco", epochs),
            ("diloco", 2 * epochs),
        ):
            arguments = f"--model {model} --epochs {length} --copy-every 0.25"
            ours = drover(hosts, f"--servers colocated --algorithm {algorithm}", arguments)
            sooner = theirs["seconds"] / time_to(theirs["loss"], ours)
            figures = f"{ours['seconds']:.1f}", f"{ours['loss']:.3f}"
            row(model, f"`{algorithm}`", length, *figures, f"{sooner:.1f}" if sooner else "never")


def children(process: int) -> list[int]:
    tasks = Path(f"/proc/{process}/task").glob("*/children")
    return sorted(int(child) for task in tasks for child in task.read_text().split())


def kills(_: int) -> None:
    arguments = "--model transformer --epochs 4"
    calm = drover(local(3), "", arguments)
    with tempfile.TemporaryDirectory() as out:
        argv = drover_command(local(3), "--max-restarts 99", arguments, out)
        with subprocess.Popen(
            argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as job:
            for turn in range(sys.maxsize):
                try:
                    struck = read_result(job.communicate(timeout=20)[0])
                    break
                except subprocess.TimeoutExpired:
                    for script in children(children(job.pid)[1 + turn % 2]):
                        os.kill(script, signal.SIGKILL)
    heading("Run", "Restarts", "Samples a second", "Share", "Held-out loss")
    for name, result in (("Undisturbed", calm), ("A script killed every 20 s", struck)):
        summary = result["summary"]
        share = summary["samples_per_second"] / calm["summary"]["samples_per_second"]
        rate = f"{summary['samples_per_second']:.0f}"
        row(name, summary["restarts"], rate, f"{share:.0%}", f"{result['loss']:.3f}")


def main() -> None:
    experiments = {each.__name__: each for each in (throughput, straggler, links, kills)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("--pairs", type=int, default=3)
    args = parser.parse_args()
    os.environ["PYTHONPATH"] = str(ROOT / "python")
    experiments[args.experiment](args.pairs)


if __name__ == "__main__":
    main()
