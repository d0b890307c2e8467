"""Which keys have rows, lazy Adam, and a table under a PyTorch script."""

import numpy as np
import pytest
from harness import datasets, full, table_rows, train
from scripts import run_alone, run_script, told

BIAS = 0xB1A5B1A5B1A5B1A5


def keys_of(out):
    return set(datasets(out / "checkpoint.h5", "table/")["table/keys"].tolist()) - {BIAS}


def log(path, keys_by_row):
    lines = (
        f"{row % 2} " + " ".join(f"{key}:1" for key in keys) for row, keys in enumerate(keys_by_row)
    )
    path.write_text("\n".join(lines) + "\n")
    return "--data", path, "--model", "logistic", "--weights", "table", "--sync", "bsp"


def test_a_key_earns_its_row_within_one_epoch(tmp_path):
    flags = log(tmp_path / "a", [[k for k in range(1, 7) if row < k] for row in range(10)])
    train(
        tmp_path / "run",
        *flags,
        "--batch",
        1,
        "--epochs",
        5,
        "--min-count",
        4,
        "--servers",
        2,
        ranks=3,
    )
    assert keys_of(tmp_path / "run") == {4, 5, 6}  # Key k is in k rows.
    assert "could reach" in train(tmp_path / "b", *flags, "--min-count", 2, status=2).error


def test_idle_rows_are_evicted(tmp_path):
    flags = log(tmp_path / "a", [[1, 2 + row] for row in range(200)])
    train(tmp_path / "run", *flags, "--batch", 1, "--steps", 175, "--evict-after", 50)
    assert len(keys_of(tmp_path / "run")) == 1 + 75  # The last sweep kept those since step 100.


@pytest.mark.parametrize(
    "upkeep", ["--min-count 3", "--evict-after 7", "--optimizer adam --l2 0.01"]
)
def test_a_resume_on_other_servers_has_the_same_bits(tmp_path, upkeep):
    keys = np.random.default_rng(0).zipf(1.3, (600, 4)) % 500
    flags = (*log(tmp_path / "a", keys), "--batch", 5, "--epochs", 2, *upkeep.split())
    train(tmp_path / "whole", *flags, ranks=3)
    train(tmp_path / "parts", *flags, "--steps", 40, ranks=3)
    train(tmp_path / "parts", *flags, "--resume", "--servers", 2, ranks=4)
    assert table_rows(tmp_path / "parts") == table_rows(tmp_path / "whole")


# The reference has the same rows as an nn.Embedding, under PyTorch's own sparse optimizer.
SCRIPT = """
IDS = torch.randint(40, (800, 3))
SPREAD = 2**57 * torch.arange(-20, 20)

class Net(nn.Module):
    def __init__(self, table):
        super().__init__()
        torch.manual_seed(1)
        self.head, self.table = nn.Linear(18, 3), table

    def forward(self, x, ids):
        first, rest = self.table(ids[:, 0]), self.table(ids[:, 1:])
        return self.head(torch.cat([x, first, rest.flatten(1)], 1))

def make():
    return Net(drover.torch.Embedding(4, optimizer="{name}", lr={lr}))

model = make()
with Worker(model, optim.SGD(model.parameters(), lr=0.1)) as worker:
    first = model.table(SPREAD).detach()
    for x, ids, y in worker.batches(TensorDataset(X, IDS, Y), 16 // worker.count, shuffle=False):
        loss = F.cross_entropy(model(x, SPREAD[ids]), y)
        loss.backward()
        worker.step(loss)

plain = Net(nn.Embedding.from_pretrained(first.clone(), freeze=False, sparse=True))
steppers = [optim.SGD(plain.head.parameters(), lr=0.1)]
steppers.append(optim.{reference}(plain.table.parameters(), lr={lr}))
for x, ids, y in torch.utils.data.DataLoader(TensorDataset(X, IDS, Y), 16):
    plain.zero_grad()
    F.cross_entropy(plain(x, ids), y).backward()
    for stepper in steppers:
        stepper.step()
again = make()
in_job = "DROVER_OUT" in os.environ
again.load_state_dict(drover.torch.load("out") if in_job else model.state_dict())
want = plain(X, IDS)
tell(gaps=[(each.eval()(X, SPREAD[IDS]) - want).abs().max().item() for each in (model, again)],
     moved=(plain.table.weight - first).abs().max().item(), first=first.abs().max().item(),
     unseen=model.table(torch.tensor([5])).abs().max().item())
"""
REFERENCES = {"adam": "SparseAdam", "adagrad": "Adagrad", "sgd": "SGD"}


def script_for(name):
    return SCRIPT.format(name=name, reference=REFERENCES[name], lr=0.5 if name == "sgd" else 0.05)


def check_embedding(folder):
    facts = told(folder)
    assert max(facts["gaps"]) < 1e-4 and facts["moved"] > 0.005
    assert facts["unseen"] == 0 and 0.01 < facts["first"] <= 0.02


@pytest.mark.parametrize(
    ("name", "flags", "ranks"),
    [
        ("adam", "--sync bsp --servers 2", 4),
        ("adagrad", "--sync async", 2),
        full("sgd", "--sync bsp", 3),
    ],
)
def test_an_embedding_on_the_servers_steps_as_pytorchs_does(tmp_path, name, flags, ranks):
    run_script(tmp_path, script_for(name), *flags.split(), ranks=ranks)
    check_embedding(tmp_path)


@pytest.mark.parametrize("name", ["adam", full("adagrad"), full("sgd")])
def test_and_so_does_one_without_a_job(tmp_path, name):
    run_alone(tmp_path, script_for(name))
    check_embedding(tmp_path)


# Each row counts the pushes that it was in. A batch is more than the window holds at once.
COUNTING = """
rows = drover.torch.Embedding(2**16, optimizer="sgd", lr=1, init_range=0)
model = nn.ModuleDict(dict(one=nn.Linear(1, 1), rows=rows))
with Worker(model, optim.SGD(model.parameters(), lr=0)) as worker:
    for ids in worker.batches(range(100), 20, epochs=3):
        (model.one.bias.sum() - model.rows(ids).sum()).backward()
        if worker.steps > 8 and once("crashed"):
            os.kill(os.getpid(), signal.SIGKILL)
        worker.step()
tell(counts=model.rows(torch.arange(100)).unique().tolist())
"""


def test_rows_go_through_a_resume_and_a_crash_with_their_batches(tmp_path):
    run_script(tmp_path, COUNTING, "--steps", 4)
    summary = run_script(
        tmp_path, COUNTING, "--resume", "--steps", 99, "--servers", 2, ranks=4
    ).summary
    assert told(tmp_path)["counts"] == [3] and summary["restarts"] == 1
    error = run_script(tmp_path, COUNTING, "--overwrite", "--local-steps", 2, status=2).error
    assert "rows stay on the servers" in error
