"""Checkpoints that the servers write in parts, against the single files of the same runs."""

import os
import shutil
import signal
import sys

import h5py
import numpy as np
import pytest
from harness import (
    MPIEXEC,
    ROOT,
    TOY,
    command,
    datasets,
    evaluate,
    finish,
    freeze,
    rank_pids,
    run,
    saved_step,
    started,
    state_bits,
    table_rows,
    train,
    wait_for,
)
from scripts import WITH_PACKAGE, run_alone, run_script, told

PARTS = ("--checkpoint-parts", "on")
BSP = ("--sync", "bsp", "--threads", 1, "--device", "cpu", "--schedule", "constant", "--warmup", 0)
# Its shards end within rows, kernels and channels.
CNN = ("--data", "synthetic:images,rows=64", "--batch", 8, *BSP)
CNN += ("--model", "conv:5:3,batchnorm,relu,maxpool:2,conv:7:3,layernorm,maxpool:2,dense:9,relu")
# A step changes 40 rows, of some 30,000.
TABLE = ("--data", "synthetic:sparse,rows=4000,features=60000,nonzeros=10", "--batch", 4, *BSP)
TABLE += ("--model", "logistic", "--weights", "table", "--eval-every", 1e3)


def parts_of(checkpoint):
    with h5py.File(checkpoint) as file:
        return [checkpoint.parent / name for name in file.attrs.get("parts", "").splitlines()]


def pack(checkpoint, folder):
    folder.mkdir()
    run(command("pack", checkpoint, "--out", folder / "checkpoint.h5"))
    assert not parts_of(folder / "checkpoint.h5")
    return folder


def flip_a_bit(path):
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    out = tmp_path_factory.mktemp("single")
    train(out, *CNN, "--steps", 9, ranks=2)
    assert not (out / "checkpoint-parts").exists()
    return out


def test_h5py_sees_whole_tensors_and_any_ranks_go_on_from_them(tmp_path, single):
    out = tmp_path / "a 100% run"
    train(out, *CNN, *PARTS, "--steps", 3, "--servers", 5, ranks=6)
    assert len(parts_of(out / "checkpoint.h5")) == 5
    out = out.rename(tmp_path / "moved")
    train(out, "--resume", "--steps", 6, "--servers", 3, ranks=4)
    train(out, "--resume", "--steps", 9, "--servers", 2, ranks=3)
    want = state_bits(single)
    assert state_bits(out) == want
    earlier = datasets(out / "checkpoints/step-000000000009.h5", "model/", "optimizer/")
    assert {name: values.tobytes() for name, values in earlier.items()} == want
    scores = [evaluate(each, *CNN[:2]).summary["test_loss"] for each in (out, single)]
    assert scores[0] == scores[1]

    packed = pack(out, tmp_path / "packed")
    train(out, "--resume", "--steps", 10, "--sync", "allreduce")  # It has no servers.
    assert not parts_of(out / "checkpoint.h5")
    shutil.rmtree(out)
    assert state_bits(packed) == want


def test_only_the_parts_of_kept_checkpoints_stay(tmp_path):
    flags = (*TOY, *PARTS, "--checkpoint-every", 1e-3, "--keep-checkpoints", 2, "--epochs", 30)
    for again in ((), ("--overwrite",)):
        train(tmp_path, *flags, *again, "--slowdown", "0:20", ranks=2)
        kept = [*tmp_path.glob("checkpoints/*.h5"), tmp_path / "best.h5"]
        needed = {part.name for checkpoint in kept for part in parts_of(checkpoint)}
        assert len(kept) == 3 and parts_of(tmp_path / "best.h5")
        assert {part.name for part in (tmp_path / "checkpoint-parts").iterdir()} == needed


@pytest.mark.parametrize("harm", [os.remove, flip_a_bit, lambda part: os.truncate(part, 3000)])
def test_a_harmed_part_is_named_and_the_set_before_is_used(tmp_path, single, harm):
    out = tmp_path / "run"
    for steps in (3, 6):
        train(out, *CNN, *PARTS, "--resume", "--steps", steps, "--servers", 2, ranks=3)
    part = parts_of(out / "checkpoint.h5")[1]
    harm(part)
    assert part.name in evaluate(out, *CNN[:2], status=2).error
    assert part.name in run(command("pack", out, "--out", tmp_path / "one.h5"), 2).error
    loading = [sys.executable, "-c", f"import drover; drover.load({str(out)!r})"]
    assert part.name in run(loading, 1, env=WITH_PACKAGE).stderr

    log = train(out, "--resume", "--steps", 9, "--servers", 2, ranks=3).stderr
    assert part.name in log and "falling back to the checkpoint of step 3" in log
    assert state_bits(out) == state_bits(single)


def test_a_checkpoint_that_was_copied_alone_is_not_taken_for_whole(tmp_path):
    train(tmp_path / "run", *TOY, *PARTS, "--steps", 2)
    copy = shutil.copy(tmp_path / "run/checkpoint.h5", tmp_path)
    assert "is missing" in evaluate(copy, *TOY[:2], status=2).error
    assert np.isnan(datasets(copy, "model/")["model/0.weight"]).all()
    assert "it exists" in run(command("pack", tmp_path / "run", "--out", copy), 2).error


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a mount namespace")
def test_a_server_that_cannot_see_the_folder_leaves_the_work_to_rank_0(tmp_path, single):
    out = tmp_path / "run"
    train(out, *CNN, *PARTS, "--steps", 3, ranks=2)
    job = command("train", "--out", out, "--resume", "--steps", 9, "--servers", 2)
    hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(out)]
    blind = [":", "-n", "1", *hide, *job]
    log = run([MPIEXEC, "-n", "1", *job, *blind, ":", "-n", "1", *job]).stderr
    assert "does not see" in log and "falling back" not in log
    assert state_bits(out) == state_bits(single) and not parts_of(out / "checkpoint.h5")


def incremental(checkpoint):
    with h5py.File(checkpoint) as file:
        return "table/incremental" in file


def await_checkpoint(out):
    step = saved_step(out)
    wait_for(lambda: saved_step(out) > step)


def kill_after_increments(out, *flags):
    """Returns the step of the latest checkpoint, the third in a row to hold only changes."""
    often = ("--checkpoint-every", 1e-3, "--slowdown", "0:10", "--steps", 10**6, "--servers", 2)

    def last_three():
        kept = sorted(out.glob("checkpoints/step-*.h5"))[-3:]
        return saved_step(out) > 500 and all(map(incremental, [out / "checkpoint.h5", *kept]))

    with started(command("train", "--out", out, *flags, *PARTS, *often, ranks=3)) as job:
        await_checkpoint(out)
        ranks = rank_pids(job)
        while True:
            await_checkpoint(out)
            freeze(ranks[0])
            if last_three():
                break
            os.kill(ranks[0], signal.SIGCONT)
        os.kill(ranks[0], signal.SIGKILL)
        finish(job, None)
    return saved_step(out)


@pytest.mark.parametrize(
    "rule", ["--l2 0", "--optimizer adam --l2 0.01 --min-count 2", "--optimizer ftrl --l1 1e-5"]
)
def test_a_table_saves_its_changes_and_they_stand_for_all_of_it(tmp_path, rule):
    out, whole, flags = tmp_path / "run", tmp_path / "whole", (*TABLE, *rule.split())
    step = kill_after_increments(out, *flags)
    train(whole, *flags, "--steps", step, ranks=2)
    with h5py.File(out / "checkpoint.h5") as file, h5py.File(whole / "checkpoint.h5") as want:
        base, changed, _ = file["table_shards"][()].sum(0)
        assert 0 < changed < base and len(file["table/keys"]) == base + changed
        assert set(file["table/keys"][()]) == set(want["table/keys"][()])
        assert (file["model/0.weight"][()] == want["model/0.weight"][()]).all()
    assert table_rows(pack(out, tmp_path / "packed")) == table_rows(whole)
    assert len({evaluate(each, *TABLE[:2]).summary["test_loss"] for each in (out, whole)}) == 1
    for source in (out, whole):
        train(tmp_path / f"tuned-{source.name}", *TABLE, "--init-from", source, "--steps", 2)
    assert table_rows(tmp_path / "tuned-run") == table_rows(tmp_path / "tuned-whole")

    train(out, "--resume", "--steps", step + 50, "--servers", 3, "--slowdown", "0:1", ranks=4)
    train(whole, "--resume", "--steps", step + 50, ranks=2)
    assert parts_of(out / "checkpoint.h5") and table_rows(out) == table_rows(whole)


def test_a_damaged_full_copy_leaves_a_checkpoint_that_does_not_need_it(tmp_path):
    out = tmp_path / "run"
    step = kill_after_increments(out, *TABLE)
    flip_a_bit(parts_of(out / "checkpoint.h5")[0])
    log = train(out, "--resume", "--steps", step, "--slowdown", "0:1", ranks=2).stderr
    train(tmp_path / "whole", *TABLE, "--steps", step, ranks=2)
    assert "falling back" in log and table_rows(out) == table_rows(tmp_path / "whole")


SCRIPT = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = drover.torch.Embedding(4)
        self.one, self.norm, self.two = nn.Linear(10, 50), nn.BatchNorm1d(50), nn.Linear(50, 3)
        self.scale, self.again = nn.Parameter(torch.tensor(1.0)), self.two
        self.one.bias.requires_grad = False

    def forward(self, x):
        rows = self.table((x[:, 0] * 1000).long())
        return self.scale * self.two(self.norm(self.one(torch.cat([x, rows], 1))))

model = Net()
with Worker(model, optim.Adam([p for p in model.parameters() if p.requires_grad])) as worker:
    for x, y in worker.batches(DATA, 16, epochs=1):
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        worker.step(loss)
"""


def test_a_scripts_model_and_embeddings_are_saved_in_parts(tmp_path):
    run_script(tmp_path, SCRIPT, "--sync", "bsp", ranks=2)
    (tmp_path / "out").rename(tmp_path / "single")
    run_script(
        tmp_path, SCRIPT, "--sync", "bsp", *PARTS, "--steps", 20, "--servers", 2, status=None
    )
    assert saved_step(tmp_path / "out") == 20 and len(parts_of(tmp_path / "out/checkpoint.h5")) == 4
    run_script(tmp_path, SCRIPT, "--resume", "--steps", 50, "--servers", 3, ranks=4)
    assert state_bits(tmp_path / "out") == state_bits(tmp_path / "single")
    packed = pack(tmp_path / "out", tmp_path / "packed")  # It has a tied tensor under each name.
    assert state_bits(packed).items() >= state_bits(tmp_path / "out").items()
    compare = """
    def load(folder):
        state = drover.torch.load(folder)
        order = state["table.ids"].argsort()
        return state | {name: state[name][order] for name in ("table.ids", "table.weight")}
    tell(gaps=[gap(load("single"), load(other)) for other in ("out", "packed")])
    """
    run_alone(tmp_path, compare)
    assert told(tmp_path)["gaps"] == [0, 0]


def test_the_stored_sets_of_format_2_open(tmp_path):
    for name in ("dense-parts", "table-parts"):
        out = shutil.copytree(ROOT / "tests/fixtures/format-2" / name, tmp_path / name)
        packed = pack(out, tmp_path / f"{name}-packed")
        step = saved_step(out)
        for folder in (out, packed):
            train(folder, "--resume", "--steps", step + 5, "--slowdown", "0:1", ranks=2)
        same = table_rows if "table" in name else state_bits
        assert saved_step(out) == step + 5 and same(out) == same(packed)
