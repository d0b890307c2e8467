"""Runs PyTorch scripts under `drover run`, with the Python that TORCH_PYTHON names."""

import json
import os
import textwrap

from harness import ROOT, command, run

TORCH_PYTHON = os.environ.get("TORCH_PYTHON", "python3")
WITH_PACKAGE = {"PYTHONPATH": str(ROOT / "python")}

PRELUDE = """
import copy, gc, json, os, signal, sys, time
from pathlib import Path
gc.disable()  # Collecting while PyTorch loads, and as it exits, is a third of a short test.
import torch, torch._dynamo
gc.freeze()
gc.enable()
import torch.nn.functional as F
from torch import nn, optim
from torch.utils.data import TensorDataset
import drover.torch
from drover.torch import Worker

RANK = int(os.environ.get("DROVER_WORKER", 0))
torch.manual_seed(0)
X = torch.randn(800, 6)
Y = X[:, :3].argmax(1)
DATA = TensorDataset(X, Y)

def tell(**facts):
    Path(f"told-{RANK}.json").write_text(json.dumps(facts))

def once(name):
    return not os.path.exists(name) and Path(name).touch() is None

def gap(one, other):
    assert one.keys() == other.keys()
    return max((one[k].cdouble() - other[k].cdouble()).abs().max().item() for k in one)
"""

# With SGD at a step size of 1, a row's weight counts the pushes that it was in.
COUNTER = """
model = nn.Embedding.from_pretrained(torch.zeros(103, 1), freeze=False)
optimizer = optim.SGD(model.parameters(), lr=1)
"""


def counting(before="", epochs="[3]"):
    return f"""{COUNTER}
with Worker(model, optimizer) as worker:
    seen, loaders = 0, RANK % 2 if os.environ["WORLD_SIZE"] == "1" else 1
    for epochs in {epochs}:
        for rows in worker.batches(range(103), 4, epochs=epochs, num_workers=loaders):
            seen += 1
            {before}
            loss = -model(rows).sum()
            loss.backward()
            worker.step(loss)
tell(seen=seen, weights=model.weight.flatten().tolist())
"""


def write_script(folder, text):
    (folder / "train.py").write_text(PRELUDE + textwrap.dedent(text))
    return TORCH_PYTHON, "train.py"


def script_command(folder, text, *flags, ranks=3, arguments=()):
    words = (*write_script(folder, text), *arguments)
    return command("run", "--out", "out", *flags, "--", *words, ranks=ranks)


def run_script(folder, text, *flags, status=0, env=None, **options):
    argv = script_command(folder, text, *flags, **options)
    return run(argv, status, cwd=folder, env=WITH_PACKAGE | (env or {}))


def run_alone(folder, text, status=0):
    return run(write_script(folder, text), status, cwd=folder, env=WITH_PACKAGE)


def told(folder, worker=0):
    return json.loads((folder / f"told-{worker}.json").read_text())
