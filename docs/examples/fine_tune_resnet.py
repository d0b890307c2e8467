"""Fine-tunes timm's resnet18 on Fashion-MNIST, and scores it after each epoch. It needs timm.

python fine_tune_resnet.py
mpirun -n 5 drover run --metric accuracy -- python fine_tune_resnet.py
"""

from __future__ import annotations

import argparse
import gzip
from pathlib import Path

import timm
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

import drover.torch


def read_split(folder: Path, prefix: str, most: int) -> TensorDataset:
    def read(name: str, header_bytes: int) -> Tensor:
        contents = gzip.decompress((folder / f"{prefix}-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(contents), dtype=torch.uint8, offset=header_bytes)

    images = read("images-idx3", 16).view(-1, 1, 28, 28)
    return TensorDataset(images[:most] / 255, read("labels-idx1", 8)[:most].long())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--images", type=int, default=60_000, help="the most to read")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--lr", type=float, default=1e-3)
    args = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    training, test = (read_split(args.data, prefix, args.images) for prefix in ("train", "t10k"))
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=10, in_chans=1)
    model.to(device).conv1.requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr)
    steps = drover.torch.count_steps(args.epochs * len(training) // 64)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)

    with drover.torch.Worker(model, optimizer, scheduler=scheduler) as worker:
        # Each worker makes only its share of the steps in which to forget ImageNet's statistics.
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1 - 0.9**worker.count

        for _ in range(args.epochs):
            model.train()
            for x, y in worker.batches(training, 64, drop_last=True):
                with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
                    loss = nn.functional.cross_entropy(model(x.to(device)), y.to(device))
                loss.backward()
                worker.step(loss)

            if worker.rank == 0 and not worker.replaying:
                model.eval()
                with torch.no_grad():
                    right = sum(
                        (model(x.to(device)).argmax(1).cpu() == y).sum().item()
                        for x, y in DataLoader(test, 500)
                    )
                worker.log(accuracy=right / len(test))
                print(f"step {worker.steps}: test accuracy {right / len(test):.4f}")


if __name__ == "__main__":
    main()
