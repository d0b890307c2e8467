"""Trains a small transformer from scratch, to predict the next byte of a text.

python transformer.py [--text FILE]
mpirun -n 5 drover run --algorithm diloco -- python transformer.py
"""

from __future__ import annotations

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset

import drover.torch

CONTEXT = 64


class Transformer(nn.Module):
    def __init__(self, width: int = 128, layers: int = 4) -> None:
        super().__init__()
        self.bytes = nn.Embedding(256, width)
        self.places = nn.Parameter(0.02 * torch.randn(CONTEXT, width))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, 4, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, 256, bias=False)
        self.head.weight = self.bytes.weight
        nn.init.normal_(self.bytes.weight, std=0.02)

    def forward(self, passages: Tensor) -> Tensor:
        """The mean loss, on passages of CONTEXT + 1 bytes."""
        mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT, passages.device)
        x = self.bytes(passages[:, :-1]) + self.places
        for layer in self.layers:
            x = layer(x, mask, is_causal=True)
        logits = self.head(self.norm(x))
        return nn.functional.cross_entropy(logits.flatten(0, 1), passages[:, 1:].flatten())


def read_passages(path: Path | None) -> tuple[Tensor, Tensor]:
    """For training, and held out. The default text is Python's own help."""
    text = path.read_bytes() if path else "".join(dict.fromkeys(topics.values())).encode()
    passages = torch.tensor(list(text)).unfold(0, CONTEXT + 1, CONTEXT)
    held_out = torch.arange(len(passages)) % 50 == 0
    return passages[~held_out], passages[held_out]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--lr", type=float, default=2e-3)
    args = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    training, held_out = read_passages(args.text)
    model = Transformer().to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr)
    steps = drover.torch.count_steps(args.epochs * len(training) // 8)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, args.lr, steps, cycle_momentum=False)

    with drover.torch.Worker(model, optimizer, scheduler=scheduler, clip_norm=1.0) as worker:
        for (passages,) in worker.batches(TensorDataset(training), 8, epochs=args.epochs):
            loss = model(passages.to(device))
            loss.backward()
            worker.step(loss)

    if worker.rank == 0:
        with torch.no_grad():
            loss = model.eval()(held_out.to(device))
        worker.log(held_out_loss=loss)
        print(f"held-out loss {loss:.4f}")


if __name__ == "__main__":
    main()
