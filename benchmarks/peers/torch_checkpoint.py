"""Times PyTorch on the very module that a Drover checkpoint describes.

Its argument is a folder with x.npy, y.npy and run/. Each line of its input is a JSON list of the
batch, steps, threads and whether to compile. It trains from the first weights, and prints its rate.
"""

from __future__ import annotations

import copy
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python"))
from drover.torch import load_model


def main(folder: Path) -> None:
    torch.set_flush_denormal(True)
    x, y = (torch.from_numpy(np.load(folder / name)) for name in ("x.npy", "y.npy"))
    model: Any = load_model(folder / "run").train()
    if x.ndim == 4:
        x, model = (each.to(memory_format=torch.channels_last) for each in (x, model))
    first = copy.deepcopy(model.state_dict())

    def eager(rows: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(model(x[rows]), y[rows])

    compiled = torch.compile(eager)
    for line in sys.stdin:
        batch, steps, threads, compiles = json.loads(line)
        torch.set_num_threads(threads)
        model.load_state_dict(first)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.001, fused=True)
        for count in (2, steps):  # The first is to warm up.
            start = time.perf_counter()
            for rows in torch.randint(len(y), (count, batch)):
                optimizer.zero_grad()
                (compiled if compiles else eager)(rows).backward()
                optimizer.step()
        print(steps * batch / (time.perf_counter() - start), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
