"""Fine-tunes Hugging Face's distilgpt2 on a text. It needs `pip install transformers`.

python fine_tune_gpt2.py [--text FILE]
mpirun -n 5 drover run -- python fine_tune_gpt2.py
"""

from __future__ import annotations

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import torch
from torch import Tensor
from torch.utils.data import TensorDataset
from transformers import AutoModelForCausalLM, AutoTokenizer

import drover.torch

NAME = "distilbert/distilgpt2"


def read_passages(path: Path | None, most: int) -> tuple[Tensor, Tensor]:
    """For training, and held out. The default text is Python's own help."""
    text = path.read_text(encoding="utf-8") if path else "".join(dict.fromkeys(topics.values()))
    tokens = AutoTokenizer.from_pretrained(NAME)(text, verbose=False)["input_ids"]
    passages = torch.tensor(tokens).unfold(0, 64, 64)[:most]
    held_out = torch.arange(len(passages)) % 10 == 0
    return passages[~held_out], passages[held_out]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path)
    parser.add_argument("--passages", type=int, default=2000, help="the most to read")
    parser.add_argument("--lr", type=float, default=1e-4)
    args = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    training, held_out = read_passages(args.text, args.passages)
    model = AutoModelForCausalLM.from_pretrained(NAME).to(device).train()
    matrices = [p for p in model.parameters() if p.dim() > 1]
    others = [p for p in model.parameters() if p.dim() <= 1]
    optimizer = torch.optim.AdamW(
        [{"params": matrices}, {"params": others, "weight_decay": 0}], lr=args.lr
    )
    steps = drover.torch.count_steps(len(training) // 4)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)

    def loss_on(tokens: Tensor) -> Tensor:
        tokens = tokens.to(device)
        loss: Tensor = model(tokens, labels=tokens).loss
        return loss

    with drover.torch.Worker(model, optimizer, scheduler=scheduler, clip_norm=1.0) as worker:
        for (tokens,) in worker.batches(TensorDataset(training), 4, epochs=1):
            loss = loss_on(tokens)
            loss.backward()
            worker.step(loss)

    if worker.rank == 0:
        model.eval()
        with torch.no_grad():
            total = sum(len(part) * loss_on(part).item() for part in held_out.split(8))
        worker.log(held_out_loss=total / len(held_out))
        print(f"held-out loss {total / len(held_out):.4f}")


if __name__ == "__main__":
    main()
