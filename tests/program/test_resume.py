"""Stopping, and going on."""

import os
import shutil
import signal

import h5py
import numpy as np
import pytest
from harness import (
    OPEN_MPI,
    ROOT,
    TOY,
    command,
    evaluate,
    finish,
    freeze,
    impala,
    rank_pids,
    rl,
    saved_step,
    started,
    state_bits,
    stored_config,
    table,
    train,
    wait_for,
    weights,
)

BSP = (*TOY, "--model", "dense:40,relu,dropout:0.2", "--sync", "bsp", "--threads", 1, "--batch", 32)
ENDLESS = (*TOY, "--epochs", 1e7, "--checkpoint-every", 0.05)


def check_metrics_add_up(out, summary):
    rows = table(out, "train")
    assert rows["samples"].sum() == summary["samples"]
    assert rows["step"][-1] == summary["steps"] and np.all(np.diff(rows["step"]) > 0)
    assert np.all(np.diff(rows["seconds"]) >= 0)
    assert np.all(np.diff(table(out, "eval")["step"]) > 0)


def test_bsp_resumes_to_the_same_bits_from_the_middle_of_a_later_epoch(tmp_path):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    expected = train(whole, *BSP, "--epochs", 5, ranks=3).summary
    assert train(parts, *BSP, "--epochs", 5, "--steps", 19, ranks=3).summary["epochs"] == 2.384
    flags = ("--resume", "--epochs", 5, "--threads", 1, "--servers", 3)
    summary = train(parts, *flags, ranks=5).summary
    assert state_bits(parts) == state_bits(whole)
    assert set(table(parts, "eval")["step"]) == {19, *table(whole, "eval")["step"]}
    for key in ("steps", "samples", "train_loss", "test_accuracy"):
        assert summary[key] == expected[key]
    check_metrics_add_up(parts, summary)


def test_bsp_resumes_to_the_same_bits_after_a_kill(tmp_path):
    out = tmp_path / "killed"
    flags = (*BSP, "--epochs", 1e6, "--warmup", 0, "--checkpoint-every", 0.05)
    with started(command("train", "--out", out, *flags, ranks=3)) as job:
        wait_for(lambda: saved_step(out) > 20)
        os.kill(rank_pids(job)[0], signal.SIGKILL)
        assert finish(job, None).status != 0
    assert not (out / "summary.json").exists()
    flags += ("--steps", saved_step(out) + 30)
    check_metrics_add_up(out, train(out, *flags, "--resume", ranks=3).summary)
    train(tmp_path / "whole", *flags, ranks=3)
    assert state_bits(out) == state_bits(tmp_path / "whole")


@pytest.mark.parametrize(
    ("ranks", "number"), [(None, signal.SIGINT), (None, signal.SIGTERM), (3, signal.SIGUSR1)]
)
def test_a_signal_saves_and_exits_75(tmp_path, ranks, number):
    with started(command("train", "--out", tmp_path, *ENDLESS, ranks=ranks)) as job:
        wait_for(lambda: saved_step(tmp_path) > 0)
        pids = rank_pids(job) if ranks else []
        job.send_signal(number)
        # Once it has passed a signal on, MPICH's launcher exits with 0.
        summary = finish(job, 75 if OPEN_MPI or not ranks else 0).summary
    assert summary["status"] == "interrupted" and summary["steps"] == saved_step(tmp_path)
    assert not any(os.path.exists(f"/proc/{pid}/cwd") for pid in pids)
    check_metrics_add_up(tmp_path, summary)


def test_max_time_stops_and_other_ranks_resume_with_the_derived_defaults(tmp_path):
    first = train(tmp_path, *ENDLESS, "--max-time", "0:00:01", ranks=3, status=75).summary
    assert first["status"] == "interrupted" and first["test_accuracy"] is not None
    warmup = stored_config(tmp_path)["warmup"]
    result = train(tmp_path, "--resume", "--steps", first["steps"] + 50, "--batch", 8, ranks=4)
    assert "place in its data, is reset" in result.stderr
    assert result.summary["steps"] == first["steps"] + 50
    assert result.summary["train_seconds"] > first["train_seconds"]
    assert stored_config(tmp_path)["warmup"] == warmup
    check_metrics_add_up(tmp_path, result.summary)


def test_resume_starts_afresh_and_leaves_a_finished_run_as_it_is(tmp_path):
    first = train(tmp_path / "new", *TOY, "--epochs", 2, "--resume").summary
    bits = state_bits(tmp_path / "new")
    again = train(tmp_path / "new", "--resume").summary
    assert (again["steps"], again["train_loss"]) == (first["steps"], first["train_loss"])
    assert state_bits(tmp_path / "new") == bits
    check_metrics_add_up(tmp_path / "new", again)


def test_resume_does_not_train_past_a_target_that_was_met(tmp_path):
    first = train(tmp_path, *TOY, "--target-accuracy", 0.7).summary
    again = train(tmp_path, "--resume").summary
    assert (again["status"], again["steps"]) == ("target_reached", first["steps"])


def test_a_signal_while_loading_leaves_the_old_run_alone(tmp_path):
    train(tmp_path, *TOY, "--steps", 3)
    flags = ("--data", "synthetic:images,rows=400000", "--overwrite")
    with started(command("train", "--out", tmp_path, *flags)) as job:
        wait_for(lambda: len(os.listdir(f"/proc/{job.pid}/task")) > 1)  # Handlers are set.
        job.terminate()
        assert "nothing was written" in finish(job, 75).error
    assert saved_step(tmp_path) == 3 and (tmp_path / "summary.json").exists()


def test_a_run_is_saved_before_its_last_evaluation_which_a_signal_cuts_short(tmp_path):
    flags = ("--data", "synthetic:sparse,rows=400000,features=10", "--model", "mlp:999,999,999")
    with started(command("train", "--out", tmp_path, *flags, "--steps", 2)) as job:
        wait_for(lambda: saved_step(tmp_path) == 2)
        job.terminate()
        summary = finish(job, 0).summary
    assert (summary["status"], summary["train_loss"]) == ("completed", None)


def test_metrics_that_cannot_be_written_do_not_cost_the_run(tmp_path):
    with started(command("train", "--out", tmp_path, *ENDLESS)) as job:
        wait_for(lambda: saved_step(tmp_path) > 0)
        freeze(job.pid)
        (tmp_path / "metrics.h5").unlink()
        (tmp_path / "metrics.h5" / "in the way").mkdir(parents=True)
        job.send_signal(signal.SIGCONT)
        job.terminate()
        result = finish(job, 75)
    assert result.stderr.count("the run goes on") == 1
    assert result.summary["steps"] == saved_step(tmp_path)


def test_another_run_or_a_bad_checkpoint_is_refused_and_nothing_is_lost(tmp_path):
    train(tmp_path, *TOY, "--steps", 3)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for flags, message in [
        ((*TOY,), "already holds a run; add --resume"),
        (("--resume", "--model", "mlp:17"), "nn.Linear(20, 16)"),
        (("--resume", "--optimizer", "sgd"), "its optimizer is adam"),
        (("--resume", "--data", "synthetic:classification,classes=3"), "its data is 500 rows"),
        (("--overwrite", "--data", tmp_path / "absent"), "No such file"),
    ]:
        assert message in train(tmp_path, *flags, status=2).error
        assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before

    checkpoint = tmp_path / "checkpoint.h5"
    with h5py.File(checkpoint, "r+") as file:
        file.attrs["format_version"] = 99
    assert "newer than this Drover" in train(tmp_path, "--resume", status=2).error
    for path in tmp_path.rglob("*.h5"):
        path.write_bytes(before[checkpoint][:3000])
    assert "not a whole Drover checkpoint" in train(tmp_path, "--resume", ranks=2, status=2).error
    assert train(tmp_path, *TOY, "--steps", 2, "--overwrite").summary["steps"] == 2


@pytest.mark.parametrize(
    "fixture", sorted((ROOT / "tests/fixtures").glob("format-*/dense")), ids=str
)
def test_every_released_format_opens_whole(tmp_path, fixture):
    out = shutil.copytree(fixture, tmp_path / "run")
    scored = train(out, "--resume", ranks=3).summary
    assert scored["test_loss"] == pytest.approx(table(fixture, "eval")["test_loss"][-1], rel=1e-5)
    # A step of size 0 sends the weights to the servers and back.
    summary = train(out, "--resume", "--steps", scored["steps"] + 1, "--lr", 0, ranks=3).summary
    for name, bits in state_bits(fixture).items():
        assert (state_bits(out)[name] == bits) == name.startswith("model/")
    check_metrics_add_up(out, summary)


@pytest.mark.parametrize(
    "fixture", sorted((ROOT / "tests/fixtures").glob("format-*/table")), ids=str
)
def test_every_released_table_opens_whole(tmp_path, fixture):
    out = shutil.copytree(fixture, tmp_path / "run")
    scored = train(out, "--resume", "--servers", 2, ranks=4).summary
    assert scored["test_loss"] == pytest.approx(table(fixture, "eval")["test_loss"][-1], rel=1e-5)
    check_metrics_add_up(out, train(out, "--resume", "--steps", scored["steps"] + 1).summary)


@pytest.mark.parametrize(
    "fixture", sorted((ROOT / "tests/fixtures").glob("format-*/policy")), ids=str
)
def test_every_released_policy_opens_whole(tmp_path, fixture):
    out = shutil.copytree(fixture, tmp_path / "run")
    result = impala(out, "--resume", "--steps", saved_step(fixture) + 1, "--lr", 0)
    assert result.summary["mean_return"] > 100 and "damaged" not in result.stderr
    for name, bits in state_bits(fixture).items():
        assert (state_bits(out)[name] == bits) == name.startswith("model/")


def test_a_released_policy_with_statistics_and_memory_opens_whole(tmp_path):
    fixture = ROOT / "tests/fixtures/format-2/ppo"
    out = shutil.copytree(fixture, tmp_path / "run")
    assert evaluate(out, "--greedy", "--episodes", 10).summary["mean_return"] > 100
    rl(out, "--resume", "--steps", saved_step(fixture) + 1, "--lr", 0)
    for name, values in weights(fixture).items():  # The statistics move a little.
        np.testing.assert_allclose(weights(out)[name], values, rtol=0.1, atol=0.02)
