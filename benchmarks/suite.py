"""Drover against PyTorch's best setting, on nets of every built-in kind.

OPENBLAS_PYTHON names a Python whose PyTorch is built on OpenBLAS, to be tried beside this one's.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import torch
from common import (
    DROVER,
    FASHION_MNIST,
    PEERS,
    gemm_rate,
    heading,
    last_json_line,
    note,
    peer_environment,
    row,
    spread,
)
from numpy.typing import NDArray

sys.path.insert(0, str(PEERS))
from torch_supervised import load_split

CORES = len(os.sched_getaffinity(0))
STAGE = "conv:{}:3:pad=1,maxpool:3:2:1,residual,residual,"
SHALLOW = "conv:16:8:4,relu,conv:32:4:2,relu,dense:256,relu"
DEEP = "".join(map(STAGE.format, (16, 32, 32))) + "relu,dense:256,relu"


@dataclass
class Net:
    model: str
    batch: int
    steps: int  # A few seconds' worth.
    shape: tuple[int, ...]
    dense: bool = True  # No input is zero.


NETS = {
    "small MLP, sparse inputs": Net("mlp:256,128", 128, 1500, (784,), dense=False),
    "small MLP, dense inputs": Net("mlp:256,128", 128, 1500, (784,)),
    "wide MLP": Net("mlp:2048,2048", 256, 80, (784,), dense=False),
    "cnn": Net("cnn", 64, 300, (1, 28, 28), dense=False),
    "resnet:20": Net("resnet:20", 128, 24, (3, 32, 32)),
    "shallow": Net(SHALLOW, 128, 160, (4, 84, 84)),
    "deep": Net(DEEP, 128, 20, (4, 84, 84)),
}


def make_rows(net: Net) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Fashion-MNIST, stretched to the net's shape. Noise takes its zeros away."""
    images, labels = load_split(Path(FASHION_MNIST), "train", "cnn")
    count = min(len(labels), 2**25 // int(np.prod(net.shape)) // net.batch * net.batch)
    images = images[:count]
    if len(net.shape) == 3:
        images = torch.nn.functional.interpolate(images, net.shape[1:]).expand(-1, *net.shape)
    if net.dense:
        images = images + 0.1 * torch.randn(images.shape)
    return images.reshape(count, *net.shape).numpy(), labels[:count].numpy()


def run_drover(net: Net, folder: Path, steps: int) -> Any:
    """A server, and a worker of one thread on each core."""
    flags = f"--model {net.model} --batch {net.batch} --steps {steps} --lr 0.001"
    flags += " --schedule constant --standardise no --device cpu --eval-every 1000 --overwrite"
    files = ("--data", folder / "x.npy", "--labels", folder / "y.npy", "--out", folder / "run")
    launcher = ("mpirun", "-n", CORES + 1)
    return last_json_line([*launcher, DROVER, "train", *files, *flags.split()])


@contextlib.contextmanager
def peer(python: str, net: Net, folder: Path) -> Iterator[Callable[[int, bool, int], float]]:
    """Gives PyTorch's rate, for some threads, compiled or not, over some steps."""
    # Otherwise each step's large tensors would be mapped, and faulted in, afresh.
    env = peer_environment() | {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34)}
    argv = [python, str(PEERS / "torch_checkpoint.py"), str(folder)]
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, text=True, env=env) as process:

        def rate(threads: int, compiled: bool, steps: int) -> float:
            assert process.stdin and process.stdout
            print(json.dumps([net.batch, steps, threads, compiled]), file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield rate


def compare(name: str, net: Net, folder: Path, args: argparse.Namespace) -> float:
    """Prints the net's row, and returns its median ratio."""
    for file, values in zip(("x.npy", "y.npy"), make_rows(net)):
        np.save(folder / file, values)
    run_drover(net, folder, 1)
    pythons = {"MKL": sys.executable, "OpenBLAS": os.environ.get("OPENBLAS_PYTHON")}
    settings = {"eager": (CORES, False), "eager on one thread": (1, False)}
    if args.compile:
        settings["`torch.compile`"] = (CORES, True)

    with contextlib.ExitStack() as stack:
        rates = {
            blas: stack.enter_context(peer(python, net, folder))
            for blas, python in pythons.items()
            if python
        }
        peers = {
            f"{blas}, {label}": partial(rate, *setting)
            for blas, rate in rates.items()
            for label, setting in settings.items()
        }
        trials = sorted((peers[label](net.steps // 8), label) for label in peers)
        trials += [(peers[label](net.steps // 4), label) for _, label in trials[-3:]]
        note(f"{name}: {trials}")
        best = max(trials)[1]
        ours: list[float] = []
        theirs: list[float] = []
        for pair in range(args.pairs):
            for turn in (pair, pair + 1):
                if turn % 2 == 0:
                    ours.append(run_drover(net, folder, net.steps)["samples_per_second"])
                else:
                    theirs.append(peers[best](net.steps // 2))
    ratios = [a / b for a, b in zip(ours, theirs)]
    row(name, net.batch, best, spread(theirs, ",.0f"), spread(ours, ",.0f"), spread(ratios))
    return median(ratios)


def share_of_gemm(net: Net, folder: Path) -> float:
    """An MLP's arithmetic, counted as direct products, against the dense product's rate."""
    widths = [*net.shape, *map(int, net.model.removeprefix("mlp:").split(",")), 10]
    weights = [a * b for a, b in pairwise(widths)]
    flop = 6 * sum(weights) - 2 * weights[0]  # The input needs no gradient.
    return float(flop * run_drover(net, folder, net.steps)["samples_per_second"] / gemm_rate())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nets", nargs="*", default=[""], help="those whose names start so")
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    chosen = {name: net for name, net in NETS.items() if name.startswith(tuple(args.nets))}
    if not chosen:
        parser.error(f"the nets are {'; '.join(NETS)}")
    torch.manual_seed(0)
    heading("Net", "Batch", "PyTorch's best setting", "Its samples/s", "Drover's", "Ratio")
    ratios, shares = [], []
    with tempfile.TemporaryDirectory() as folder:
        for name, net in chosen.items():
            ratios.append(compare(name, net, Path(folder), args))
            if name == "wide MLP":
                shares = [share_of_gemm(net, Path(folder)) for _ in range(args.pairs)]
    print(f"\nThe geometric mean of the ratios is {geometric_mean(ratios):.2f}.")
    if shares:
        share = spread(shares, ".0%")
        print(f"As direct products, the wide MLP runs at {share} of the dense product's rate.")


if __name__ == "__main__":
    main()
