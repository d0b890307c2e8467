"""`drover run` computes what plain PyTorch does. Each script carries its own reference."""

import numpy as np
import pytest
from harness import full, state_bits, table, weights
from scripts import run_alone, run_script, told

# It has tied, frozen and sometimes unused parameters, and each worker starts from other weights.
NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen, self.one, self.tied = nn.Linear(6, 9), nn.Linear(9, 9), nn.Linear(9, 9)
        self.rare, self.never, self.head = nn.Linear(9, 9), nn.Linear(2, 2), nn.Linear(9, 3)
        self.tied.weight = self.one.weight
        self.frozen.requires_grad_(False)

    def forward(self, x):
        h = self.tied(self.one(self.frozen(x)).tanh()).tanh()
        rare = x[:, 0] > 1.5
        return self.head(h + rare[:, None] * self.rare(h) if rare.any() else h)

def make(seed):
    torch.manual_seed(seed)
    model = Net()
    rest = [p for name, p in model.named_parameters() if not name.startswith("head")]
    groups = [dict(params=rest), dict(params=model.head.parameters(), lr=0.003, weight_decay=0.1)]
    optimizer = {optimizer}
    return model, optimizer, {scheduler}
"""

JOINED = """
model, optimizer, scheduler = make(RANK)
data = TensorDataset(X[:797], Y[:797])
with Worker(model, optimizer, scheduler=scheduler, clip_norm=0.5) as worker:
    for x, y in worker.batches(data, 16 // worker.count, shuffle=False):
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        worker.step(loss)

plain, optimizer, scheduler = make(0)
start = copy.deepcopy(plain.state_dict())
for x, y in torch.utils.data.DataLoader(data, 16):
    optimizer.zero_grad()
    F.cross_entropy(plain(x), y).backward()
    nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
    optimizer.step()
    scheduler.step()
saved = drover.torch.load("out") if "DROVER_OUT" in os.environ else model.state_dict()
tell(gap=gap(model.state_dict(), plain.state_dict()), moved=gap(start, plain.state_dict()),
     saved=gap(saved, model.state_dict()), steps=worker.steps)
"""

COSINE = "optim.lr_scheduler.CosineAnnealingLR(optimizer, 60)"
ONE_CYCLE = "optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=50)"  # Momentum too.
OPTIMIZERS = {
    "sgd": ("optim.SGD(groups, lr=0.1)", COSINE),
    "nesterov": ("optim.SGD(groups, lr=0.1, momentum=0.8, nesterov=True)", ONE_CYCLE),
    "adam": ("optim.Adam(groups, lr=0.01, betas=(0.8, 0.95), eps=1e-6)", COSINE),
    "adamw": ("optim.AdamW(groups)", ONE_CYCLE),
    "adagrad": ("optim.Adagrad(groups, lr=0.05, lr_decay=0.01, maximize=True)", COSINE),
    "rmsprop": ("optim.RMSprop(groups, lr=0.003, alpha=0.9, momentum=0.5)", COSINE),
}


def joined(name):
    optimizer, scheduler = OPTIMIZERS[name]
    return NET.format(optimizer=optimizer, scheduler=scheduler) + JOINED


def check_joined(folder, workers):
    for worker in range(workers):
        facts = told(folder, worker)
        print(facts)
        assert facts["gap"] < 1e-5 and facts["moved"] > 0.05
        assert facts["saved"] == 0 and facts["steps"] == 50


@pytest.mark.parametrize(
    "name", ["nesterov", "adamw", *map(full, ["sgd", "adam", "adagrad", "rmsprop"])]
)
def test_bsp_equals_one_process_on_the_joined_batches(tmp_path, name):
    summary = run_script(tmp_path, joined(name), "--sync", "bsp", "--servers", 2, ranks=4).summary
    check_joined(tmp_path, 2)
    assert (summary["steps"], summary["samples"], summary["epochs"]) == (50, 797, 1)


@pytest.mark.parametrize(
    ("flags", "ranks", "workers"),
    [
        (("--group-size", 2), 3, 2),
        full(("--sync", "bsp", "--servers", "colocated", "--shared-memory", "off"), 2, 2),
        full(("--sync", "ssp"), None, 1),
    ],
    ids=str,
)
def test_so_do_other_layouts(tmp_path, flags, ranks, workers):
    run_script(tmp_path, joined("adamw"), *flags, ranks=ranks)
    check_joined(tmp_path, workers)


def test_so_does_the_script_with_no_drover_around_it(tmp_path):
    run_alone(tmp_path, joined("adamw"))
    check_joined(tmp_path, 1)


BUFFERS = """
class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.BatchNorm1d(6), nn.Linear(6, 3))
        self.register_buffer("mask", torch.tensor([0, -torch.inf]))
        self.register_buffer("flags/odd%", torch.tensor([True, False]))
        self.register_buffer("calls", torch.tensor(2**40))
        self.register_buffer("scratch", torch.zeros(2), persistent=False)
        self.register_buffer("empty", torch.zeros(0, 3))

    def forward(self, x):
        self.calls = self.calls + 1  # Another tensor each time.
        return super().forward(x)

model = Net()
with Worker(model, optim.SGD(model.parameters(), lr=0.1)) as worker:
    for epoch in range(2):
        for x, y in worker.batches(DATA, 20, shuffle=False, num_workers=1):
            F.cross_entropy(model(x), y).backward()
            worker.step()
        worker.log(calls=model.calls - 2**40)

mean, variance = torch.zeros(6), torch.ones(6)
for pair in torch.cat([X, X]).view(40, 2, 20, 6):
    mean, variance = mean.lerp(pair.mean((0, 1)), 0.1), variance.lerp(pair.var(1).mean(0), 0.1)
other = Net()
other.load_state_dict(drover.torch.load("out"), strict=True)
for got in (model, other):
    torch.testing.assert_close(got[0].running_mean, mean)
    torch.testing.assert_close(got[0].running_var, variance)
    assert got[0].num_batches_tracked == 40 and got.calls == 2**40 + 40
    assert got.mask.tolist() == [0, -torch.inf] and getattr(got, "flags/odd%").tolist() == [1, 0]
"""


def test_buffers_are_averaged_or_copied(tmp_path):
    summary = run_script(tmp_path, BUFFERS, "--sync", "bsp").summary
    log = table(tmp_path / "out", "log")
    assert log["step"].tolist() == log["calls"].tolist() == [20, 40]
    assert summary["logged"] == {"calls": 40} and summary["train_loss"] is None


# Those that are not views of the window take the path of a GPU's, with its early copies.
COPIED = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(1)
        self.conv = nn.Conv2d(6, 3000, 2, padding=1).to(memory_format=torch.channels_last)
        self.wide = nn.Linear(3000, 30)
        self.phase = nn.Parameter(torch.randn(30, dtype=torch.complex64))
        self.lookup = nn.Embedding(3, 30, sparse=True)

    def forward(self, x):
        h = self.wide(self.conv(x[:, :, None, None]).mean((2, 3))) + self.lookup(x[:, :3].argmin(1))
        return (h * self.phase).abs()

def differentiate(model, i, x, y):
    (F.cross_entropy(model(x), y) / 3).backward()
    if i % 6 == 5:
        model.conv.weight.grad.data.mul_(-0.5)  # After it has left, and unseen by autograd.
    return i % 3 == 2

model, plain = Net(), Net()
with Worker(model, optim.SGD(model.parameters(), lr=0.05)) as worker:
    for i, (x, y) in enumerate(worker.batches(TensorDataset(X[:96], Y[:96]), 4, shuffle=False)):
        if differentiate(model, i, x, y):
            worker.step()
optimizer = optim.SGD(plain.parameters(), lr=0.05)
for i, (x, y) in enumerate(zip(X[:96].split(8), Y[:96].split(8))):
    if differentiate(plain, i, x, y):
        optimizer.step()
        optimizer.zero_grad()
wanted = plain.state_dict()
tell(gap=gap(model.state_dict(), wanted), saved=gap(drover.torch.load("out"), wanted))
"""


def test_accumulated_edited_complex_and_sparse_gradients(tmp_path):
    assert run_script(tmp_path, COPIED, "--sync", "bsp").summary["steps"] == 4
    assert max(told(tmp_path).values()) < 1e-5


LEARNS = """
model = nn.Sequential(nn.Linear(6, 32), nn.ReLU(), nn.Linear(32, 3)).to({weights})
forward = {forward}
optimizer = optim.Adam(model.parameters(), lr=0.01)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24, enabled={autocast} == torch.half)
with Worker(forward, optimizer, scaler=scaler) as worker:
    for x, y in worker.batches(DATA, 16, epochs=6):
        with torch.autocast("cpu", {autocast}, enabled={autocast} is not None):
            loss = F.cross_entropy(forward(x.to({weights})), y)
        scaler.scale(loss).backward()
        worker.step(loss)
model.load_state_dict(drover.torch.load("out"))
right = model(X.to({weights})).argmax(1) == Y
worker.log(accuracy=right.float().mean(), scale=scaler.get_scale())
"""


def learns(weights="torch.float", autocast=None, forward="model"):
    return LEARNS.format(weights=weights, autocast=autocast, forward=forward)


@pytest.mark.full
def test_a_gradscaler_skips_overflows(tmp_path):
    summary = run_script(tmp_path, learns(autocast="torch.half")).summary
    assert summary["logged"]["accuracy"] > 0.95 and summary["logged"]["scale"] < 2**24
    assert 250 < summary["steps"] < 300 and summary["epochs"] == 6


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"autocast": "torch.bfloat16"}, ("--compress", "bf16", "--select", "oort")),
        full({"weights": "torch.bfloat16"}, ("--compress", "topk:0.2", "--sync", "ssp")),
        full(
            {"forward": "torch.compile(model, backend='aot_eager')"},
            ("--local-steps", 5),
        ),
    ],
    ids=str,
)
def test_it_learns(tmp_path, options, flags):
    summary = run_script(tmp_path, learns(**options), *flags).summary
    assert summary["logged"]["accuracy"] > 0.93 and summary["samples"] == 4800
    whole = summary["steps"] * 4 * 384  # The model, with its padding.
    assert (summary["bytes_pushed"] <= whole / 2) == ("--compress" in flags)


DILOCO = """
def make():
    torch.manual_seed(2)
    model = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3))
    optimizer = optim.NAdam(model.parameters(), lr=0.01)  # The servers have no such rule.
    return model, optimizer, optim.lr_scheduler.ExponentialLR(optimizer, 0.95)

model, optimizer, scheduler = make()
with Worker(model, optimizer, scheduler=scheduler) as worker:
    for x, y in worker.batches(DATA, 20, shuffle=False):
        F.cross_entropy(model(x), y).backward()
        worker.step()

center, replicas = make()[0], [make() for _ in range(worker.count)]
outer = optim.SGD(center.parameters(), lr=0.7, momentum=0.9, nesterov=True)
batches = list(zip(X.split(20), Y.split(20)))
for first in range(0, 40, 6 * worker.count):  # The last round is short.
    for i, (replica, optimizer, scheduler) in enumerate(replicas):
        replica.load_state_dict(center.state_dict())
        for x, y in batches[first + i : first + 6 * worker.count : worker.count]:
            optimizer.zero_grad()
            F.cross_entropy(replica(x), y).backward()
            optimizer.step()
            scheduler.step()
    for p, *moved in zip(center.parameters(), *(r[0].parameters() for r in replicas)):
        p.grad = (p - torch.stack(moved).mean(0)).detach()
    outer.step()
tell(gap=gap(model.state_dict(), center.state_dict()), steps=drover.torch.count_steps(40))
"""


@pytest.mark.parametrize(("algorithm", "workers"), [("diloco", 2), full("async-diloco", 1)])
def test_diloco_is_nesterov_on_the_mean_move(tmp_path, algorithm, workers):
    run_script(tmp_path, DILOCO, "--algorithm", algorithm, "--local-steps", 6, ranks=workers + 1)
    assert told(tmp_path)["gap"] < 1e-5 and told(tmp_path)["steps"] == 40 / workers


def test_a_resumed_bsp_run_has_the_same_bits(tmp_path):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    whole.mkdir(), parts.mkdir()
    run_script(whole, joined("adam"), "--sync", "bsp")
    assert run_script(parts, joined("adam"), "--sync", "bsp", "--steps", 21).summary["steps"] == 21
    assert told(parts)["saved"] == 0
    run_script(parts, joined("adam"), "--resume", "--steps", 99, "--servers", 2, ranks=4)
    assert state_bits(parts / "out") == state_bits(whole / "out")


LARGE = """
model = nn.Linear(2, 2)
model.wide = nn.Parameter(torch.arange(3 * 5 * 99_991.0).view(3, 5, 99_991))
model.frozen = nn.Parameter(torch.full((7, 10_000_019), RANK + 1.0), requires_grad=False)
with Worker(model, optim.SGD(model.parameters(), lr=1, momentum=0.5)) as worker:
    model.wide.sum().backward()
    worker.step()
assert (model.frozen == 1).all()
"""


@pytest.mark.full
def test_a_model_too_large_to_copy_is_saved_and_loaded_in_pieces(tmp_path):
    run_script(tmp_path, LARGE, "--sync", "bsp", "--servers", 3, ranks=5)
    run_script(tmp_path, LARGE, "--resume", ranks=2)
    saved = weights(tmp_path / "out")
    assert np.array_equal(saved["wide"].ravel(), np.arange(3 * 5 * 99_991) - 2.5)
    assert saved["frozen"].min() == saved["frozen"].max() == 1
