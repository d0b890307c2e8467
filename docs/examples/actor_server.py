"""A parameter server written as an actor, with asynchronous workers as tasks.

    mpirun -n 5 drover tasks --out runs/actor -- python actor_server.py

`drover run` trains such a model faster. This form is for trying out a rule of your own.
"""

from typing import Any

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import drover


def make_model() -> nn.Module:
    return nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 2))


def make_batch(size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Is a point inside a circle?"""
    x = torch.randn(size, 2)
    return x, (x.norm(dim=1) < 1.2).long()


class Server:
    def __init__(self) -> None:
        torch.manual_seed(0)
        self.weights = parameters_to_vector(make_model().parameters()).detach()
        self.optimizer = torch.optim.Adam([self.weights], lr=0.005)

    def pull(self) -> Any:
        return self.weights.numpy()

    def push(self, gradient: Any) -> Any:
        self.weights.grad = torch.from_numpy(gradient)
        self.optimizer.step()
        return self.pull()


@drover.remote
def work(server: drover.ActorHandle, seed: int) -> None:
    torch.manual_seed(seed)
    model, weights = make_model(), server.pull.remote()
    for _ in range(300):
        vector_to_parameters(torch.from_numpy(drover.get(weights)), model.parameters())
        x, y = make_batch(256)
        loss = nn.functional.cross_entropy(model(x), y)
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        weights = server.push.remote(parameters_to_vector(gradients).numpy())
    drover.get(weights)


server = drover.remote(Server).remote()
drover.get([work.remote(server, seed) for seed in range(2)])
model = make_model()
vector_to_parameters(torch.from_numpy(drover.get(server.pull.remote())), model.parameters())
x, y = make_batch(10_000)
drover.report(accuracy=(model(x).argmax(dim=1) == y).float().mean().item())
