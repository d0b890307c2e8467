"""Workers that reduce together: allreduce, and groups in front of servers."""

import json

import numpy as np
import pytest
from harness import TOY, check_same_model, state_bits, table, train, write_libsvm

# 203 rows on 4 workers end each pass with batches of 1, 1, 1 and 0. The model has two buckets.
UNEVEN = ("--data", "synthetic:classification,rows=203,classes=3", "--batch", 25, "--epochs", 4)
UNEVEN += ("--model", "dense:200,relu,dropout:0.1,dense:190,tanh", "--threads", 1)
UNEVEN += ("--optimizer", "nesterov", "--clip-norm", 1)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    out = tmp_path_factory.mktemp("plain")
    train(out, *UNEVEN, "--sync", "bsp", ranks=5)
    return out


@pytest.mark.parametrize(
    ("ranks", "flags"),
    [
        (4, "--sync allreduce"),
        (4, "--sync allreduce --shared-memory off"),
        (6, "--sync bsp --servers 2 --group-size 2"),
        (7, "--sync bsp --servers 3 --group-size 3 --shared-memory off"),
        (4, "--sync bsp --servers colocated --group-size node"),
        (5, "--sync async --group-size node"),  # One group has nobody to be stale to.
    ],
)
def test_any_grouping_takes_the_steps_of_bsp(tmp_path, plain, ranks, flags):
    if "async" in flags:  # Its workers do not wait for one another at the end of a pass.
        plain, flags = tmp_path / "plain", f"{flags} --batch 26"
        train(plain, *UNEVEN, "--sync", "bsp", "--batch", 26, ranks=5)
    summary = train(tmp_path / "run", *UNEVEN, *flags.split(), ranks=ranks).summary
    assert (summary["workers"], summary["samples"], summary["staleness_max"]) == (4, 4 * 203, 0)
    check_same_model(tmp_path / "run", plain)


def test_allreduce_repeats_across_a_resume_and_hands_over_to_servers(tmp_path, plain):
    flags = (*UNEVEN, "--sync", "allreduce")
    assert train(tmp_path / "whole", *flags, ranks=4).summary["servers"] == 0
    for name in ("again", "served"):
        train(tmp_path / name, *flags, "--steps", 7, ranks=4)
    train(tmp_path / "again", "--resume", "--epochs", 4, "--threads", 1, ranks=4)
    assert state_bits(tmp_path / "again") == state_bits(tmp_path / "whole")
    train(tmp_path / "served", "--resume", "--epochs", 4, "--sync", "bsp", ranks=5)
    check_same_model(tmp_path / "served", plain)


@pytest.mark.parametrize("sync", ["async", "ssp"])
def test_groups_are_asynchronous_to_one_another(tmp_path, sync):
    flags = (*TOY, "--batch", 8, "--steps", 400, "--sync", sync, "--group-size", 2)
    summary = train(tmp_path, *flags, "--servers", 2, ranks=6).summary
    assert (summary["groups"], summary["steps"]) == (2, 400)
    assert summary["staleness_max"] > 0 and summary["test_accuracy"] > 0.85
    workers = table(tmp_path, "workers")
    pushes = np.bincount(workers["worker"], workers["pushes"])
    assert pushes[0] == pushes[1] and pushes[2] == pushes[3] and pushes.sum() == 2 * 400
    assert workers["samples"].sum() == summary["samples"]


@pytest.mark.parametrize(("ranks", "flags"), [(5, "--sync allreduce"), (7, "--group-size 3")])
def test_fewer_rows_than_workers(tmp_path, ranks, flags):
    data = write_libsvm(tmp_path / "data", [[1, 0], [0, 1]], [2, -1])
    flags = ("--data", data, "--model", "linear", "--epochs", 200, *flags.split())
    assert train(tmp_path / "run", *flags, ranks=ranks).summary["train_loss"] < 0.02


@pytest.mark.parametrize(("ranks", "flags"), [(3, "--sync allreduce"), (4, "--group-size 3")])
def test_the_member_whose_gradient_is_not_finite_is_named(tmp_path, ranks, flags):
    x, y = np.ones((30, 2)), np.ones(30)
    x[13], y[13] = 1e30, 1e30  # Worker 1's.
    data = write_libsvm(tmp_path / "data", x, y)
    flags = ("--data", data, *f"--model linear --standardise no --batch 1 {flags}".split())
    error = train(tmp_path / "run", *flags, ranks=ranks, status=1).error
    assert "the gradient of worker 1 (" in error and "was not applied" in error
    assert json.loads((tmp_path / "run/summary.json").read_text())["steps"] < 10


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--sync allreduce --servers 1", "has no servers"),
        ("--sync allreduce --group-size 2", "makes all workers one group"),
        ("--group-size 3", "more than the job's 2 workers"),
        ("--device cpu --math tf32", "needs a GPU"),
    ],
)
def test_refusals(tmp_path, flags, message):
    assert message in train(tmp_path / "run", *TOY, *flags.split(), ranks=3, status=2).error
