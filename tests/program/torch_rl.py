"""Each algorithm's first batch, in PyTorch, from the steps that rl_environments.Recorded wrote.

It takes a folder for each case, which holds those steps and the `run`, and prints for each
the worst error in a tensor's change, as a share of that change.
"""

import json
import sys
from pathlib import Path

import h5py
import torch
from torch.distributions import Categorical, Normal

import drover.torch


class Case:
    def __init__(self, folder):
        with h5py.File(folder / "run/checkpoint.h5") as file:
            self.flags = json.loads(file.attrs["config"])
        self.joint = json.loads(self.flags["env-args"]).get("joint")
        untrained = min(folder.glob("run/checkpoints/*.h5"))
        self.model, self.start = (drover.torch.load_model(untrained) for _ in range(2))
        self.after = drover.torch.load(folder / "run")
        logs = [path.read_text().splitlines() for path in sorted(folder.glob("*.jsonl"))]
        length = self.flags["unroll"] if self.flags["algorithm"] != "es" else None
        self.trajectories = [[json.loads(line) for line in log[:length]] for log in logs]
        self.gamma = self.flags["gamma"]

    def assess(self, outputs, step):
        """The action's log probability, and the policy's entropy."""
        logits = outputs[:5].masked_fill(~torch.tensor(step["mask"]), -torch.inf)
        action = torch.tensor(step["action"])
        parts = [(Categorical(logits=logits), action[0])]
        if self.joint:
            deviation = (4 * (outputs[7:9] / 4).tanh()).exp()
            parts = [
                (Categorical(logits=logits[:2]), action[0]),
                (Categorical(logits=logits[2:]), action[1]),
                (Normal(outputs[5:7], deviation), action[2:]),
            ]
        return sum(p.log_prob(a).sum() for p, a in parts), sum(p.entropy().sum() for p, _ in parts)

    def unroll(self):
        """By step: the log probability, the entropy, the value, and the value that follows."""
        rows = []
        for trajectory in self.trajectories:
            drover.torch.forget(self.model)
            for step in trajectory:
                outputs = self.model(torch.tensor([step["inputs"]]))[0]
                kept = [(m, m.state) for m in self.model.modules() if hasattr(m, "state")]
                following = self.model(torch.tensor([step["next"]]))[0, -1].detach()
                for module, state in kept:
                    module.state = state
                drover.torch.forget(
                    self.model, torch.tensor([step["terminated"] or step["truncated"]])
                )
                following = following * (not step["terminated"])
                rows.append(torch.stack([*self.assess(outputs, step), outputs[-1], following]))
        return torch.stack(rows).T

    def advantages(self, values, following, decay):
        """Each step's discounted sum of errors, and the same for the step after it."""
        steps = [(step, step is t[-1]) for t in self.trajectories for step in t]
        sums, later = torch.zeros(2, len(steps))
        for i, (step, last) in reversed(list(enumerate(steps))):
            later[i] = 0 if last or step["terminated"] or step["truncated"] else sums[i + 1]
            error = step["reward"] + self.gamma * following[i] - values[i]
            sums[i] = error + self.gamma * decay * later[i]
        return sums, later

    def descend(self, loss):
        self.model.zero_grad()
        loss.backward()
        torch.optim.SGD(self.model.parameters(), self.flags["lr"]).step()

    def regularised(self, policy_loss, values, targets, entropies):
        value_loss = self.flags["baseline-cost"] * (values - targets).square() / 2
        return policy_loss + value_loss - self.flags["entropy-cost"] * entropies

    def a3c(self):
        log_pi, entropies, values, following = self.unroll()
        sums = self.advantages(values.detach(), following.detach(), 1)[0]
        targets = values.detach() + sums
        self.descend(self.regularised(-sums * log_pi, values, targets, entropies).sum())

    impala = a3c  # The first batch is on policy, so V-trace has nothing to correct.

    def ppo(self):
        log_mu, _, values, following = self.unroll().detach()
        sums, later = self.advantages(values, following, self.flags["lambda"])
        targets = values + sums
        if self.flags["algorithm"] == "appo":  # V-trace's advantage takes one step undecayed.
            sums = sums + self.gamma * (1 - self.flags["lambda"]) * later
        advantages = (sums - sums.mean()) / sums.std()
        for _ in range(self.flags["epochs"]):
            log_pi, entropies, values, _ = self.unroll()
            ratio, width = (log_pi - log_mu).exp(), self.flags["clip-range"]
            clipped = ratio.clamp(1 - width, 1 + width)
            surrogate = torch.min(ratio * advantages, clipped * advantages)
            self.descend(self.regularised(-surrogate, values, targets, entropies).mean())
        assert (clipped != ratio).any(), self.flags

    appo = ppo

    def dqn(self):
        def q(model, inputs, mask):
            outputs, allowed = model(torch.tensor([inputs]))[0], torch.tensor(mask)
            values = outputs[-1] + outputs[:-1] - outputs[:-1][allowed].mean()
            return values.masked_fill(~allowed, -torch.inf)

        for _ in range(self.flags["replay-ratio"]):
            losses = []
            for trajectory in self.trajectories:
                for t, first in enumerate(trajectory):
                    target = 0
                    for n, step in enumerate(trajectory[t : t + 3]):
                        target += self.gamma**n * step["reward"]
                        if step["terminated"] or step["truncated"]:
                            break
                    then = step["next"], step["next_mask"]
                    value = q(self.start, *then)[q(self.model, *then).argmax()].detach()
                    target += self.gamma ** (n + 1) * value * (not step["terminated"])
                    taken = q(self.model, first["inputs"], first["mask"])[int(first["action"][0])]
                    losses.append(torch.nn.functional.huber_loss(taken, target))
            self.descend(torch.stack(losses).mean())

    def es(self):
        steps = self.trajectories[0][: 6 * self.flags["batch"]]
        played = torch.tensor([step["action"] for step in steps]).view(-1, 3, 2).mT
        returns = torch.tensor([step["reward"] for step in steps]).view(-1, 3).sum(1)
        ranks = returns.argsort().argsort() / (len(returns) - 1) - 0.5
        weight = next(self.model.parameters())
        noise = (played - weight.detach()) / self.flags["noise"]
        assert torch.allclose(noise[::2], -noise[1::2], atol=1e-4) and 0.8 < noise.std() < 1.2
        estimate = (ranks[:, None, None] * noise).mean(0)
        self.descend(self.flags["l2"] * weight.square().sum() / 2 - (estimate * weight).sum())
        self.after = {name: self.after[name] for name in list(self.model.state_dict())[:1]}

    def error(self):
        getattr(self, self.flags["algorithm"])()
        start, wanted = self.start.state_dict(), self.model.state_dict()
        return max(
            float((got - wanted[name]).norm() / (wanted[name] - start[name]).norm())
            for name, got in self.after.items()
        )


if __name__ == "__main__":
    print(json.dumps({Path(folder).name: Case(Path(folder)).error() for folder in sys.argv[1:]}))
