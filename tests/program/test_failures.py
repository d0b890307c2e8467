"""Real ranks that are killed or frozen."""

import os
import re
import signal

import numpy as np
import pytest
from harness import (
    DROVER,
    MPIEXEC,
    TOY,
    alive,
    command,
    finish,
    full,
    has_trained,
    impala,
    needs_open_mpi_4,
    rank_pids,
    saved_step,
    started,
    state_bits,
    stored_summary,
    table,
    train,
    wait_for,
)

TIMEOUT = ("--timeout", 2)
JOB = (
    "--data",
    "synthetic:classification,rows=20000,classes=4",
    "--model",
    "mlp:300",
    "--epochs",
    8,
)
JOB += (
    "--servers",
    2,
    "--threads",
    1,
    "--device",
    "cpu",
    "--checkpoint-every",
    0.02,
    "--lr",
    0.004,
)
SLOW = ("--slowdown", "0:8,1:8,2:8")  # So that it is caught on the way.
POLE = (
    "--env",
    "cartpole",
    "--device",
    "cpu",
    "--checkpoint-every",
    0.02,
    "--learner-slowdown",
    5,
    "--steps",
    1500,
)
MODES = ["async", "ssp", "bsp"]
FAULTS = {"killed": signal.SIGKILL, "frozen": signal.SIGSTOP}


def strike(out, job, flags, ranks, victim, number, tolerant, then=lambda pid: None):
    """Signals a rank in mid-run. Returns the result, once no rank is left."""
    launcher = [MPIEXEC, "-n", ranks, *(["--enable-recovery"] if tolerant else [])]
    argv = [
        *launcher,
        DROVER,
        job,
        "--out",
        out,
        *flags,
        *TIMEOUT,
        *(["--tolerate-failures"] if tolerant else []),
    ]
    with started(list(map(str, argv))) as launched:
        wait_for(lambda: saved_step(out) > 0)
        pids = rank_pids(launched)
        os.kill(pids[victim], number)
        then(pids[victim])
        result = finish(launched, None)
    wait_for(lambda: not any(map(alive, pids)))
    return result


def check_metrics_add_up(out, summary):
    rows = table(out, "train")
    assert rows["samples"].sum() == summary["samples"] and np.all(np.diff(rows["step"]) > 0)


@pytest.fixture(scope="module")
def normal(tmp_path_factory):
    """The run of each mode when nothing goes wrong."""
    folders = {sync: tmp_path_factory.mktemp(sync) for sync in MODES}
    return {
        sync: (out, train(out, *JOB, "--sync", sync, ranks=5).summary)
        for sync, out in folders.items()
    }


def check_went_on(out, result, normal, victim):
    summary = stored_summary(out)
    assert summary == result.summary and summary["status"] == "completed", result.stderr
    assert [(lost["rank"], lost["worker"]) for lost in summary["lost"]] == [(victim, victim - 2)]
    assert f"rank {victim} on" in result.stderr and "drover: error" not in result.stderr
    # Neither is known unless every row was scored, the lost worker's included.
    assert summary["train_loss"] is not None
    assert summary["test_accuracy"] == pytest.approx(normal["test_accuracy"], abs=0.01)
    assert summary["samples"] == pytest.approx(normal["samples"], abs=400)
    check_metrics_add_up(out, summary)


@pytest.mark.parametrize("windows", ["on", full("off")])
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("sync", MODES)
@needs_open_mpi_4
def test_a_tolerant_run_goes_on_without_a_worker(tmp_path, normal, sync, fault, windows):
    flags = (*JOB, *SLOW, "--sync", sync, "--shared-memory", windows)
    victim = 2 + MODES.index(sync)
    result = strike(tmp_path, "train", flags, 5, victim, FAULTS[fault], tolerant=True)
    check_went_on(tmp_path, result, normal[sync][1], victim)


@pytest.mark.parametrize("windows", ["on", full("off")])
@pytest.mark.parametrize("sync", MODES)
@needs_open_mpi_4
def test_a_worker_that_thaws_after_it_was_given_up_leaves_quietly(tmp_path, normal, sync, windows):
    def thaw(pid):
        def taken_over():
            return saved_step(tmp_path) > normal[sync][1]["steps"] / 2

        wait_for(taken_over)
        os.kill(pid, signal.SIGCONT)

    flags = (*JOB, *SLOW, "--sync", sync, "--shared-memory", windows)
    result = strike(tmp_path, "train", flags, 5, 3, signal.SIGSTOP, tolerant=True, then=thaw)
    check_went_on(tmp_path, result, normal[sync][1], 3)


@pytest.mark.parametrize("windows", ["on", full("off")])
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("sync", MODES)
def test_without_tolerance_the_job_ends_and_resumes(tmp_path, normal, sync, fault, windows):
    flags = (*JOB, *SLOW, "--sync", sync, "--shared-memory", windows)
    result = strike(tmp_path, "train", flags, 5, 3, FAULTS[fault], tolerant=False)
    assert result.status != 0
    if fault == "frozen":
        assert re.match(r"rank 3 on \S+ has been silent for 2 s", result.error)
        assert f"of step {saved_step(tmp_path)}," in result.error

    summary = train(tmp_path, *JOB, "--resume", ranks=5).summary
    assert summary["test_accuracy"] == pytest.approx(normal[sync][1]["test_accuracy"], abs=0.01)
    assert sync != "bsp" or state_bits(tmp_path) == state_bits(normal[sync][0])
    check_metrics_add_up(tmp_path, summary)


def test_allreduce_says_why_it_cannot_save_for_a_frozen_worker_and_resumes(tmp_path):
    flags = (*TOY, "--sync", "allreduce", "--epochs", 1e6, "--warmup", 0, "--threads", 1)
    flags += ("--device", "cpu", "--checkpoint-every", 0.02)
    out = tmp_path / "cut"
    result = strike(out, "train", flags, 3, 2, signal.SIGSTOP, tolerant=False)
    assert re.match(rf"rank 2 on .* checkpoint, of step {saved_step(out)}, is", result.error)
    assert "no new checkpoint can be written: with no servers" in result.stderr
    flags += ("--steps", saved_step(out) + 9, "--resume")
    for folder in (out, tmp_path / "whole"):
        train(folder, *flags, ranks=3)
    assert state_bits(out) == state_bits(tmp_path / "whole")


@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("fault", FAULTS)
@needs_open_mpi_4
def test_a_lost_server_ends_even_a_tolerant_job(tmp_path, fault, victim):
    result = strike(tmp_path, "train", (*JOB, *SLOW), 5, victim, FAULTS[fault], tolerant=True)
    assert re.match(rf"rank {victim} on \S+ has been silent", result.error)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("select", ["all", "oort"])
@needs_open_mpi_4
def test_impala_goes_on_without_an_actor(tmp_path, fault, select):
    summary = strike(
        tmp_path, "impala", (*POLE, "--select", select), 4, 2, FAULTS[fault], tolerant=True
    ).summary
    assert summary["status"] == "completed" and summary["steps"] == 1500
    assert [lost["worker"] for lost in summary["lost"]] == [1]


def test_without_tolerance_a_frozen_actor_ends_impala_with_a_checkpoint(tmp_path):
    flags = (*POLE, "--steps", 1e9)
    result = strike(tmp_path, "impala", flags, 4, 2, signal.SIGSTOP, tolerant=False)
    assert "rank 2 on" in result.error and stored_summary(tmp_path)["steps"] == saved_step(tmp_path)
    impala(tmp_path, "--resume", "--steps", saved_step(tmp_path) + 1)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (("--sync", "allreduce"), "sums need every worker"),
        (("--group-size", 2), "sums need every member"),
        (("--clients", 5), "cannot go with --clients"),
        (("--servers", "colocated"), "needs servers on ranks of their own"),
    ],
)
@needs_open_mpi_4
def test_tolerance_is_refused_where_it_cannot_work(tmp_path, flags, reason):
    assert reason in train(tmp_path, *TOY, "--tolerate-failures", *flags, ranks=3, status=2).error


def test_a_signal_does_not_wait_for_a_worker_that_is_stuck_in_a_step(tmp_path):
    flags = (*JOB, "--epochs", 1e6, "--slowdown", "1:1e6", *TIMEOUT)
    flags += ("--checkpoint-every", 0, "--eval-every", 1e6)  # Either would wait for it.
    with started(command("train", "--out", tmp_path, *flags, ranks=5)) as job:
        wait_for(lambda: has_trained(tmp_path))
        job.send_signal(signal.SIGUSR1)
        assert "for a step from worker 1" in finish(job, 1).error
    assert stored_summary(tmp_path)["steps"] == saved_step(tmp_path) > 0
