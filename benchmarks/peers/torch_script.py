"""One training script, under DDP on Gloo (started by mpirun) or under `drover run`.

The first worker copies the model now and then, and scores the copies once training is over. It
prints one JSON object of results.
"""

from __future__ import annotations

import argparse
import copy
import json
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch_supervised import build_model, load_split

import drover.torch

sys.path.append(str(Path(__file__).resolve().parents[2] / "docs" / "examples"))


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = build_model("mlp")

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.net(x), y)


class Rows:
    """Tensors in memory, from which a whole batch is taken at once."""

    def __init__(self, *tensors: Tensor) -> None:
        self.tensors = tensors

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, rows: Tensor) -> list[Tensor]:
        return [tensor.index_select(0, rows) for tensor in self.tensors]

    def __getitems__(self, rows: list[int]) -> list[Tensor]:
        return self[torch.tensor(rows)]


class Training:
    def __init__(self, args: argparse.Namespace, rank: int) -> None:
        self.args, self.rank = args, rank
        self.model: nn.Module
        torch.manual_seed(args.seed)
        if args.model == "mlp":
            self.model, self.batch, lr = Classifier(), 128, 1e-3
            self.data, self.held_out = (
                Rows(*load_split(args.data_dir, part, "mlp")) for part in ("train", "t10k")
            )
        else:
            from transformer import Transformer, read_passages

            self.model, self.batch, lr = Transformer(), 8, 2e-3
            self.data, self.held_out = map(Rows, read_passages(None))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=lr, fused=True)
        self.batches = args.epochs * (len(self.data) // self.batch)
        self.copies: list[tuple[float, nn.Module]] = []
        self.start = self.next_copy = 0.0

    def scheduler(self, steps: int) -> Any:
        """It warms up over a twentieth of the run, and then falls to 0."""
        return torch.optim.lr_scheduler.LambdaLR(
            self.optimizer, lambda step: max(0, min(20 * (step + 1) / steps, 1 - step / steps))
        )

    def differentiate(self, net: nn.Module, batch: list[Tensor]) -> Tensor:
        before = time.process_time()
        loss: Tensor = net(*batch)
        loss.backward()
        if self.rank == self.args.slow_worker:
            time.sleep(3 * (time.process_time() - before))
        return loss

    def keep_copy(self, last: bool = False) -> None:
        now = time.perf_counter() - self.start
        if self.rank == 0 and (last or now >= self.next_copy > 0):
            self.copies.append((now, copy.deepcopy(self.model)))
            self.next_copy = now + self.args.copy_every

    def begin(self) -> None:
        self.start, self.next_copy = time.perf_counter(), self.args.copy_every

    def under_ddp(self) -> None:
        workers = dist.get_world_size()
        net = nn.parallel.DistributedDataParallel(self.model, gradient_as_bucket_view=True)
        steps = len(self.data) // (self.batch * workers)
        scheduler = self.scheduler(steps * self.args.epochs)
        shuffle = torch.Generator().manual_seed(self.args.seed)

        def own_batches() -> Iterator[Tensor]:
            for _ in range(self.args.epochs):
                order = torch.randperm(len(self.data), generator=shuffle)
                yield from order[: steps * workers * self.batch].view(steps, workers, -1)[
                    :, self.rank
                ]

        dist.barrier()
        self.begin()
        for rows in own_batches():
            self.optimizer.zero_grad()
            self.differentiate(net, self.data[rows])
            self.optimizer.step()
            scheduler.step()
            self.keep_copy()
        self.batches = steps * workers * self.args.epochs

    def under_drover(self) -> None:
        scheduler = self.scheduler(drover.torch.count_steps(self.batches))
        with drover.torch.Worker(self.model, self.optimizer, scheduler=scheduler) as worker:
            self.begin()
            for batch in worker.batches(
                self.data, self.batch, epochs=self.args.epochs, drop_last=True, collate_fn=list
            ):
                steps = worker.steps
                worker.step(self.differentiate(self.model, batch))
                if worker.steps > steps:  # Between local steps, the model is only this worker's.
                    self.keep_copy()

    @torch.no_grad()
    def results(self) -> dict[str, Any]:
        self.keep_copy(last=True)
        curve = [(at, model.eval()(*self.held_out.tensors).item()) for at, model in self.copies]
        seconds, loss = curve[-1]
        rate = self.batches * self.batch / seconds
        return {"seconds": seconds, "samples_per_second": rate, "loss": loss, "curve": curve}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=["mlp", "transformer"], default="mlp")
    parser.add_argument("--data-dir", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--slow-worker", type=int, help="it sleeps 3 times each step's CPU time")
    parser.add_argument("--copy-every", type=float, default=math.inf, help="seconds")
    parser.add_argument("--rendezvous", type=Path, help="for DDP, a file that does not exist yet")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    torch.set_flush_denormal(True)
    torch.set_num_threads(1)

    rank = int(os.environ["OMPI_COMM_WORLD_RANK" if args.rendezvous else "DROVER_WORKER"])
    training = Training(args, rank)
    if args.rendezvous:
        workers = int(os.environ["OMPI_COMM_WORLD_SIZE"])
        dist.init_process_group("gloo", args.rendezvous.as_uri(), world_size=workers, rank=rank)
        training.under_ddp()
        dist.destroy_process_group()
    else:
        training.under_drover()
    if rank == 0:
        print(json.dumps(training.results()))


if __name__ == "__main__":
    main()
