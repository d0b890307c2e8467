"""Drover against PyTorch's best setting, on nets of every built-in kind.

PyTorch trains the very module that Drover's checkpoint describes, on the same rows.
"""

from __future__ import annotations

import argparse
import copy
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import torch
from common import DROVER, FASHION_MNIST, PEERS, ROOT, heading, last_json_line, note, row, spread
from numpy.typing import NDArray

sys.path.insert(0, str(ROOT / "python"))
sys.path.insert(0, str(PEERS))
from torch_supervised import load_split

from drover.torch import load_model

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
    launcher = ("mpirun", "-n", len(os.sched_getaffinity(0)) + 1)
    return last_json_line([*launcher, DROVER, "train", *files, *flags.split()])


def make_peer(net: Net, folder: Path, threads: int, compiled: bool) -> Callable[[int], float]:
    """Gives a function that trains for some steps from the first weights, and returns its rate."""
    x, y = (torch.from_numpy(np.load(folder / name)) for name in ("x.npy", "y.npy"))
    model: Any = load_model(folder / "run").train()
    if x.ndim == 4:
        x, model = (each.to(memory_format=torch.channels_last) for each in (x, model))
    first = copy.deepcopy(model.state_dict())

    def loss_of(rows: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(model(x[rows]), y[rows])

    forward = torch.compile(loss_of) if compiled else loss_of

    def train(steps: int) -> float:
        torch.set_num_threads(threads)
        model.load_state_dict(first)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.001, fused=True)
        batches = torch.randint(len(y), (steps, net.batch))
        start = time.perf_counter()
        for rows in batches:
            optimizer.zero_grad()
            forward(rows).backward()
            optimizer.step()
        return steps * net.batch / (time.perf_counter() - start)

    train(3)
    return train


def compare(name: str, net: Net, folder: Path, args: argparse.Namespace) -> float:
    """Prints the net's row, and returns its median ratio."""
    for file, values in zip(("x.npy", "y.npy"), make_rows(net)):
        np.save(folder / file, values)
    run_drover(net, folder, 1)
    torch.compiler.reset()
    cores = len(os.sched_getaffinity(0))
    settings = {"eager": (cores, False), "eager, one thread": (1, False)}
    if args.compile:
        settings["`torch.compile`"] = (cores, True)
    peers = {label: make_peer(net, folder, *setting) for label, setting in settings.items()}
    trials = [(peers[label](net.steps // 8), label) for label in [*peers] * 2]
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nets", nargs="*", default=[""], help="those whose names start so")
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    chosen = {name: net for name, net in NETS.items() if name.startswith(tuple(args.nets))}
    if not chosen:
        parser.error(f"the nets are {'; '.join(NETS)}")
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    heading("Net", "Batch", "PyTorch's best setting", "Its samples/s", "Drover's", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        ratios = [compare(name, net, Path(folder), args) for name, net in chosen.items()]
    print(f"\nThe geometric mean of the ratios is {geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
