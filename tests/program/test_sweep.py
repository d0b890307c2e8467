"""drover sweep, against the same trials run by themselves."""

import csv
import html
import json
import os
import shlex
import shutil
import signal

import h5py
import numpy as np
import pytest
from harness import (
    DROVER,
    ROOT,
    TOY,
    command,
    datasets,
    finish,
    rank_pids,
    run,
    saved_step,
    started,
    state_bits,
    stored_config,
    train,
    wait_for,
    write_libsvm,
)

SHORT = ("train", *TOY, "--steps", 30)
ENDLESS = ("train", *TOY, "--steps", 10**9, "--checkpoint-every", 0.05)


def sweep(out, *flags, trial=SHORT, ranks=None, status=0, **options):
    return run(command("sweep", "--out", out, *flags, "--", *trial, ranks=ranks), status, **options)


def results(out):
    """Columns, in the order of the trials."""
    stored = datasets(out / "sweep.h5", "")
    order = np.argsort(stored["trials/trial"])
    return {
        k.split("/")[1] if k[0] != "r" else k: v[order] if k != "rungs/share" else v
        for k, v in stored.items()
    }


@pytest.mark.parametrize(("ranks", "each"), [(None, 1), (3, 1), (4, 2)])
def test_a_grid_is_its_runs(tmp_path, ranks, each):
    trial = (*SHORT, "--sync", "bsp", "--threads", 1)
    flags = ("--grid", "lr=0.1,0.001", "--grid", "model=mlp:8,4,softmax", "--halving", "off")
    result = sweep(tmp_path / "s", *flags, "--ranks-per-trial", each, trial=trial, ranks=ranks)
    found, summary = results(tmp_path / "s"), result.summary
    assert list(found["lr"]) == [0.1, 0.1, 0.001, 0.001]
    assert list(found["model"]) == [b"mlp:8,4", b"softmax"] * 2
    for number, (lr, model) in enumerate(zip(found["lr"], found["model"])):
        alone = tmp_path / str(number)
        own = train(alone, *trial[1:], "--lr", lr, "--model", model.decode(), ranks=each).summary
        assert state_bits(tmp_path / f"s/trial-{number:03}") == state_bits(alone)
        assert found["score"][number] == own["test_accuracy"]
    assert summary == json.loads((tmp_path / "s/summary.json").read_text())
    assert (summary["completed"], summary["metric"]) == (4, "test_accuracy")
    assert summary["best_trial"] == np.argmax(found["score"])
    assert summary["samples"] == sum(found["samples"])
    assert summary["best_command"] in result.stderr
    run([DROVER, *shlex.split(summary["best_command"])[1:], "--out", tmp_path / "best"])
    assert state_bits(tmp_path / "best") == state_bits(tmp_path / summary["best_out"])


def test_halving_follows_its_rule_and_leaves_survivors_unchanged(tmp_path):
    flags = ("--sample", "lr=log:1e-5:1e-1", "--trials", 20, "--metric", "test_loss")
    trial = ("train", *TOY, "--epochs", 10, "--batch", 32)
    halved = sweep(tmp_path / "halved", *flags, trial=trial).summary
    full = sweep(tmp_path / "full", *flags, "--halving", "off", trial=trial).summary
    found = results(tmp_path / "halved")
    assert found["rungs/share"] == pytest.approx([0.1, 0.3])
    assert all(1e-5 <= lr <= 0.1 for lr in found["lr"]) and len(set(found["lr"])) == 20
    seen = [[], []]
    for number, scores in enumerate(found["rungs/score"]):
        for rung, share in enumerate((0.1, 0.3)):
            seen[rung].append(scores[rung])
            if sum(other < scores[rung] for other in seen[rung]) >= len(seen[rung]) / 3:
                assert found["state"][number] == b"stopped"
                assert 0 <= found["samples"][number] - 5000 * share <= 32
                break
        else:
            assert found["state"][number] == b"completed"
            name = f"trial-{number:03}"
            assert state_bits(tmp_path / "halved" / name) == state_bits(tmp_path / "full" / name)
    assert halved["stopped"] >= 10 and halved["samples"] < full["samples"] / 2


def test_samples_keep_to_their_ranges_and_more_only_add(tmp_path):
    flags = ("--sample", "batch=int:3:5", "--sample", "l2=uniform:0.5:0.5001")
    flags += ("--sample", "optimizer=sgd,adam", "--sample", "warmup=logint:1:4")
    trial = ("train", *TOY, "--steps", 1)
    sweep(tmp_path, *flags, "--trials", 5, trial=trial)
    first, stamp = results(tmp_path), (tmp_path / "trial-000/checkpoint.h5").stat().st_mtime_ns
    sweep(tmp_path, *flags, "--trials", 40, "--resume", trial=trial)
    found = results(tmp_path)
    assert set(found["batch"]) == {3, 4, 5} and set(found["warmup"]) == {1, 2, 3, 4}
    assert set(found["optimizer"]) == {b"sgd", b"adam"}
    assert all(0.5 <= x <= 0.5001 for x in found["l2"]) and len(set(found["l2"])) > 30
    assert list(found["l2"][:5]) == list(first["l2"])
    assert (tmp_path / "trial-000/checkpoint.h5").stat().st_mtime_ns == stamp


def test_a_trial_fails_alone(tmp_path):
    trial = ("train", "--data", "synthetic:regression", "--model", "linear", "--optimizer", "sgd")
    flags = ("--grid", "lr=1e9,-1,0.01,0.1", "--ranks-per-trial", 2)
    result = sweep(tmp_path, *flags, trial=trial, ranks=4)
    found = results(tmp_path)
    assert list(found["state"][:2]) == [b"failed"] * 2 and b"failed" not in found["state"][2:]
    assert b"lower --lr" in found["error"][0] and b"--lr takes" in found["error"][1]
    assert "--lr takes" in (tmp_path / "trial-001/log.txt").read_text()
    assert result.summary["metric"] == "test_mse" and result.summary["best_trial"] >= 2
    assert "every trial failed" in sweep(tmp_path / "all", "--grid", "lr=-1,-2", status=2).error


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--grid", "lrr=1,2"), "did you mean --lr"),
        (("--grid", "lr="), "a value is missing"),
        (("--grid", "lr"), "FLAG=VALUES"),
        (("--grid", "lr=1", "--grid", "lr=2"), "twice"),
        (("--grid", "out=a,b"), "whole sweep"),
        (("--sample", "lr=log:1:0.1", "--trials", 2), "empty"),
        (("--sample", "batch=int:2.2:2.8", "--trials", 2), "empty"),
        (("--sample", "lr=log:0:1", "--trials", 2), "above 0"),
        (("--sample", "lr=normal:0:1", "--trials", 2), "uniform, log"),
        (("--sample", "lr=log:1:2"), "--trials"),
        (("--sample", "lr=1,2", "--trials", 10**5, "--grid", "batch=1,2"), "at most 100,000"),
        (("--grid", "lr=1", "--ranks-per-trial", 3), "multiple"),
        (("--grid", "lr=1", "--metric", "mean_return"), "has no mean_return"),
        ((), "say what to try"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(tmp_path, flags, words):
    assert words in sweep(tmp_path / "s", *flags, ranks=2, status=2).error
    assert not (tmp_path / "s").exists()


def test_a_folder_is_replaced_only_when_asked(tmp_path):
    assert "trial-001" in sweep(tmp_path, "--grid", "lr=1,2", "--dry-run").stderr
    assert not list(tmp_path.iterdir())
    sweep(tmp_path, "--grid", "lr=0.1,0.2")
    assert "--resume" in sweep(tmp_path, "--grid", "lr=0.3", status=2).error
    assert "other flags" in sweep(tmp_path, "--grid", "lr=0.3", "--resume", status=2).error
    assert "holds a sweep" in train(tmp_path, *TOY, "--resume", status=2).error
    (tmp_path / "trial-notes").write_text("mine")
    sweep(tmp_path, "--grid", "lr=0.3", "--overwrite")
    assert sorted(path.name for path in tmp_path.glob("trial-*")) == ["trial-000", "trial-notes"]
    assert stored_config(tmp_path / "trial-000")["lr"] == 0.3


@pytest.mark.parametrize("how", [signal.SIGUSR1, signal.SIGKILL])
def test_it_resumes_to_the_same_result(tmp_path, how):
    flags = ("--grid", "seed=1,2,3", "--halving", "off")
    trial = (
        "train",
        *TOY,
        "--steps",
        8000,
        "--sync",
        "bsp",
        "--threads",
        1,
        "--checkpoint-every",
        0.02,
    )
    out = tmp_path / "cut"
    with started(command("sweep", "--out", out, *flags, "--", *trial, ranks=2)) as job:
        wait_for(lambda: saved_step(out / "trial-001") > 0)
        for pid in rank_pids(job):
            os.kill(pid, how)
        result = finish(job, 75 if how == signal.SIGUSR1 else None)
    assert how == signal.SIGKILL or result.summary["status"] == "interrupted"
    assert run(command("sweep", "--out", out, "--resume", ranks=3)).summary["completed"] == 3
    sweep(tmp_path / "whole", *flags, trial=trial, ranks=2)
    for name in ("trial-000", "trial-001", "trial-002"):
        assert state_bits(out / name) == state_bits(tmp_path / "whole" / name)


def test_its_time_limit_saves_every_trial(tmp_path):
    flags = ("--grid", "seed=1,2,3", "--max-time", 2)
    summary = sweep(tmp_path, *flags, trial=ENDLESS, ranks=2, status=75).summary
    assert summary["status"] == "interrupted"
    assert list(results(tmp_path)["state"]) == [b"interrupted", b"interrupted", b"waiting"]


@pytest.mark.parametrize(("each", "frozen"), [(1, 1), (2, 3)])
def test_a_frozen_rank_ends_it(tmp_path, each, frozen):
    flags = ("--grid", "seed=1,2", "--timeout", 2, "--ranks-per-trial", each)
    argv = command("sweep", "--out", tmp_path, *flags, "--", *ENDLESS, ranks=2 * each)
    with started(argv) as job:
        wait_for(lambda: saved_step(tmp_path / "trial-001") > 0)
        os.kill(rank_pids(job)[frozen], signal.SIGSTOP)
        result = finish(job, None)
    assert result.status != 0 and "has been silent" in result.stderr


def test_a_group_loads_the_same_data_once(tmp_path):
    rng = np.random.default_rng(0)
    path = write_libsvm(tmp_path / "a.svm", rng.normal(size=(50, 3)), rng.integers(0, 2, 50))
    trial = ("train", "--data", path, "--model", "logistic", "--steps", 5000)
    flags = ("--grid", "seed=1,2,3,4,5,6", "--halving", "off")
    with started(command("sweep", "--out", tmp_path / "s", *flags, "--", *trial)) as job:
        wait_for(lambda: saved_step(tmp_path / "s/trial-000") >= 0)
        path.unlink()
        assert finish(job, 0).summary["completed"] == 6


def test_trials_on_other_data_load_it(tmp_path):
    flags = (
        "--grid",
        "data=synthetic:images,rows=200;synthetic:sparse,rows=30",
        "--halving",
        "off",
    )
    sweep(tmp_path, *flags, trial=("train", "--model", "softmax", "--epochs", 1))
    assert list(results(tmp_path)["samples"]) == [200, 30]


def test_groups_divide_the_cores(tmp_path):
    cores = sorted(os.sched_getaffinity(0))[:2]
    pin = lambda: os.sched_setaffinity(0, cores)  # noqa: E731
    sweep(tmp_path, "--grid", "seed=1,2", ranks=2, preexec_fn=pin)
    logs = [(tmp_path / f"trial-00{n}/log.txt").read_text().splitlines()[2].split() for n in (0, 1)]
    assert [row[-3:-1] for row in logs] == [[str(cores[0]), "1"], [str(cores[-1]), "1"]]


def test_impala(tmp_path):
    trial = ("impala", "--env", "cartpole", "--env-steps", 400_000)
    summary = sweep(tmp_path, "--grid", "lr=0.003,0,0,0", trial=trial).summary
    assert (summary["metric"], summary["best_trial"], summary["stopped"]) == ("mean_return", 0, 3)


def test_report_and_inspect(tmp_path):
    sweep(tmp_path / "s", "--grid", "model=mlp:4,<b>x,softmax", "--halving", "off")
    run(command("report", tmp_path / "s", "--out", tmp_path / "r.html"))
    page = (tmp_path / "r.html").read_text()
    assert "<b>x" in html.unescape(page) and "<b>" not in page
    assert all(word in page for word in ("trial-000", "trial-002", "Test accuracy", "--model"))
    assert "trial-001 failed" in run(command("inspect", tmp_path / "s")).stdout
    rows = csv.DictReader(run(command("inspect", tmp_path / "s", "--csv", "trials")).stdout.split())
    with h5py.File(tmp_path / "s/sweep.h5") as file:
        assert [int(row["trial"]) for row in rows] == list(file["trials/trial"])


def test_a_sweep_of_format_1_resumes(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/format-1/sweep", tmp_path / "s")
    before = results(tmp_path / "s")
    summary = run(command("sweep", "--out", tmp_path / "s", "--resume")).summary
    assert summary["completed"] + summary["stopped"] == 3
    np.testing.assert_array_equal(results(tmp_path / "s")["rungs/score"], before["rungs/score"])
