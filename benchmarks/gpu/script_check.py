"""A script for `drover run`, that checks its result on a device against plain PyTorch's.

Run it under bsp, or in one group. It logs `agreement`, the digits to which the weights agree.
"""

from __future__ import annotations

import copy
import sys

import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset

import drover.torch

device = torch.device(sys.argv[1])
torch.manual_seed(0)
x = torch.randn(640, 512)
y = x[:, :10].argmax(1)
model = nn.Sequential(nn.Linear(512, 512), nn.Tanh(), nn.Linear(512, 10)).to(device)
plain = copy.deepcopy(model)


def differentiate(net: nn.Module, inputs: Tensor, labels: Tensor) -> None:
    nn.functional.cross_entropy(net(inputs.to(device)), labels.to(device)).backward()


with drover.torch.Worker(model, torch.optim.SGD(model.parameters(), 0.1, 0.9)) as worker:
    for batch in worker.batches(TensorDataset(x, y), 16, shuffle=False):
        differentiate(model, *batch)
        worker.step()

optimizer = torch.optim.SGD(plain.parameters(), 0.1, 0.9)
for batch in zip(x.split(16 * worker.count), y.split(16 * worker.count)):
    optimizer.zero_grad()
    differentiate(plain, *batch)
    optimizer.step()
gap = max((a - b).abs().max() for a, b in zip(model.parameters(), plain.parameters()))
worker.log(agreement=-gap.clamp(min=1e-9).log10(), gpus_seen=torch.cuda.device_count())
