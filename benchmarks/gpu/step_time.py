"""Times a training step in Drover and in PyTorch, and the MLP's also in bare cuBLAS.

All hold their data on the device. They run in turn, so each ratio pairs consecutive runs.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import torch
from torch import nn

sys.path.append(str(Path(__file__).resolve().parents[1] / "peers"))
from torch_supervised import build_model

WIDTHS = (784, 256, 128, 10)
MODELS = {"mlp": "mlp:256,128", "cnn": "cnn", "resnet": "resnet:20"}
STEPS = {"mlp": 10000, "cnn": 1000, "resnet": 500}


class Block(nn.Module):
    """Drover's basicblock."""

    def __init__(self, channels: int, filters: int) -> None:
        super().__init__()
        stride = filters // channels
        first, second = convolution(channels, filters, 3, stride), convolution(filters, filters, 3)
        self.body = nn.Sequential(first, nn.ReLU(), second)
        self.shortcut = convolution(channels, filters, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


def convolution(channels: int, filters: int, kernel: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(channels, filters, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(filters))


def resnet20() -> nn.Module:
    blocks = [Block(*pair) for pair in pairwise([16] * 4 + [32] * 3 + [64] * 3)]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, WIDTHS[-1])
    return nn.Sequential(convolution(1, 16, 3), nn.ReLU(), *blocks, *head)


def output_of(argv: Sequence[object]) -> str:
    done = subprocess.run([str(word) for word in argv], capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, argv))} failed:\n{done.stderr}")
    return done.stdout.splitlines()[-1]


def drover_step(args: argparse.Namespace, launcher: Sequence[str]) -> float:
    """It includes the first steps, in which cuBLAS loads its kernels; the peers' times do not."""
    with tempfile.TemporaryDirectory() as out:
        line = output_of(
            [
                *(*launcher, args.drover, "train", "--out", out, "--device", "cuda"),
                *("--data", f"synthetic:images,rows={args.rows}", "--model", MODELS[args.model]),
                *("--batch", args.batch, "--math", args.math, "--steps", args.steps),
                *("--lr", 0.001, "--schedule", "constant", "--eval-every", 1e9),
            ]
        )
    summary = json.loads(line)
    return float(summary["train_seconds"] / summary["steps"])


def torch_step(args: argparse.Namespace) -> float:
    device = torch.device(args.torch_device)
    torch.set_float32_matmul_precision("high" if args.math == "tf32" else "highest")
    torch.backends.cudnn.allow_tf32 = args.math == "tf32"
    torch.backends.cudnn.benchmark = True
    x = torch.rand(args.rows, WIDTHS[0], device=device)
    y = torch.randint(WIDTHS[-1], (args.rows,), device=device)
    model = (resnet20() if args.model == "resnet" else build_model(args.model)).to(device)
    if args.model != "mlp":
        x = x.view(-1, 1, 28, 28)
        model = model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.001, fused=True)
    forward = torch.compile(model) if args.model == "resnet" else model
    batches = torch.randperm(args.rows, device=device).split(args.batch)

    def run(steps: int) -> float:
        start = time.perf_counter()
        for step in range(steps):
            rows = batches[step % len(batches)]
            optimizer.zero_grad()
            with torch.autocast(device.type, torch.bfloat16, enabled=args.math == "bf16"):
                loss = nn.functional.cross_entropy(forward(x.index_select(0, rows)), y[rows])
            loss.backward()
            optimizer.step()
        loss.item()  # Waits for the device.
        return (time.perf_counter() - start) / steps

    run(min(args.steps, 200))
    return run(args.steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for program in ("drover", "mpirun", "floor"):
        parser.add_argument(f"--{program}", required=True)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--math", choices=["fp32", "tf32", "bf16"], default="fp32")
    parser.add_argument("--model", choices=MODELS, default="mlp")
    parser.add_argument("--steps", type=int, help=f"default: {STEPS}")
    parser.add_argument("--rows", type=int, default=61440, help="best a multiple of the batch")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--torch-device", default="cuda", help="cpu, to rehearse on the emulator")
    args = parser.parse_args()
    args.steps = args.steps or STEPS[args.model]

    floor = [args.floor, args.steps, args.math, args.batch, *WIDTHS]
    peer = "torch.compile" if args.model == "resnet" else "PyTorch eager"
    contenders: dict[str, Callable[[], float]] = {
        peer: lambda: torch_step(args),
        "Drover, shard on the GPU": lambda: drover_step(args, []),
        "Drover, with a server": lambda: drover_step(args, [args.mpirun, "-n", "2"]),
    }
    if args.model == "mlp" and args.torch_device == "cuda" and args.math != "bf16":
        contenders["cuBLAS floor"] = lambda: float(output_of(floor))
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(args.rounds)]

    card = torch.cuda.get_device_name() if args.torch_device == "cuda" else "no GPU (a rehearsal)"
    print(f"  {card}, PyTorch {torch.__version__}, batch {args.batch}, {args.math}")
    for name in contenders:
        step = statistics.median(times[name] for times in rounds)
        speed = statistics.median(times[peer] / times[name] for times in rounds)
        print(f"  {name:25} {1e6 * step:9.1f} µs  {speed:5.2f}x PyTorch")


if __name__ == "__main__":
    main()
