"""The batch scripts, under the real Slurm of tests/support/slurm.sh."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest
from harness import DROVER, ROOT, TOY, run, saved_step, state_bits, table, train, wait_for

pytestmark = pytest.mark.skipif(
    "SLURM_CONF" not in os.environ, reason="needs tests/support/slurm.sh"
)
BSP = (
    *TOY,
    "--sync",
    "bsp",
    "--threads",
    1,
    "--batch",
    8,
    "--checkpoint-every",
    0.05,
    "--eval-every",
    1e3,
)
# Slow enough to be caught on the way. A slowdown changes no result.
LONG = (*BSP, "--steps", 1500, "--slowdown", "0:100")
ENDLESS = (*BSP, "--epochs", 1e7, "--slowdown", "0:20")
LAUNCHERS = ["srun", "mpirun"]


class Job:
    def __init__(self, folder, *flags, script="cpu", options=(), **env):
        self.out, self.log = folder / "a run", folder / "log"
        shape = ("--nodes=1", "--ntasks-per-node=3", "--cpus-per-task=1", *options)
        argv = ["sbatch", "--parsable", f"--output={self.log}", *shape]
        argv += [ROOT / f"jobs/slurm/{script}.sbatch", "--out", self.out, *flags]
        self.id = run(list(map(str, argv)), env={"DROVER": DROVER, **env}).stdout.strip()

    def __getitem__(self, field):
        time.sleep(0.05)
        return re.search(rf"\b{field}=(\S*)", run(["scontrol", "show", "job", self.id]).stdout)[1]

    @property
    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    def await_step(self, step):
        wait_for(lambda: saved_step(self.out) > step or self["JobState"] == "FAILED")
        assert saved_step(self.out) > step, self.log.read_text()

    def rank(self, number):
        marks = {f"PMIX_RANK={number}".encode(), f"SLURM_JOB_ID={self.id}".encode()}
        for process in Path("/proc").glob("[0-9]*"):
            if (process / "exe").exists() and marks <= set(
                (process / "environ").read_bytes().split(b"\0")
            ):
                return int(process.name)

    def release(self):
        """Slurm holds back a job that was requeued, until its old credentials have expired."""
        if self["Reason"] == "BeginTime":
            time.sleep(1.5)  # Those of the same second would count as revoked, and fail the job.
            run(["scontrol", "update", f"JobId={self.id}", "StartTime=now"], status=None)

    def finish(self, state="COMPLETED"):
        def ended():
            self.release()
            return self["JobState"] not in ("PENDING", "RUNNING", "COMPLETING", "REQUEUED")

        wait_for(ended)
        assert self["JobState"] == state, self.log.read_text()
        return self.log.read_text()


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    train(out, *LONG, "--slowdown", "0:1", "--device", "cpu", ranks=3)
    return state_bits(out)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_warned_and_then_a_killed_job_ends_with_the_bits_of_an_unbroken_one(
    tmp_path, unbroken, launcher
):
    job = Job(tmp_path, *LONG, DROVER_LAUNCHER=launcher)
    job.await_step(0)
    run(["scancel", "--batch", "--signal=USR1", job.id])
    wait_for(lambda: job["Restarts"] == "1")
    assert job.summary["status"] == "interrupted" and job.summary["steps"] == saved_step(job.out)

    wait_for(lambda: job["JobState"] == "PENDING")
    job.release()
    job.await_step(saved_step(job.out))
    os.kill(job.rank(0), signal.SIGKILL)

    assert job.finish().count("resuming at step") == 2
    assert job.summary["status"] == "completed" and state_bits(job.out) == unbroken
    assert table(job.out, "train")["samples"].sum() == job.summary["samples"]


def test_it_stops_before_the_allocation_ends_with_no_signal(tmp_path):
    job = Job(tmp_path, *ENDLESS, "--stop-before", 56, options=("--time=1", "--signal=B:CONT@1"))
    wait_for(lambda: job["Restarts"] != "0")
    run(["scancel", job.id])
    assert "and saved; --resume continues" in job.finish("CANCELLED")


def test_scancel_saves_and_is_final(tmp_path):
    job = Job(tmp_path, *ENDLESS)
    job.await_step(0)
    run(["scancel", job.id])
    job.finish("CANCELLED")
    assert job["Restarts"] == "0" and job.summary["steps"] == saved_step(job.out)


def test_impala_is_requeued_until_it_is_done(tmp_path):
    flags = (
        "--env",
        "cartpole",
        "--steps",
        600,
        "--learner-slowdown",
        10,
        "--checkpoint-every",
        0.05,
    )
    job = Job(tmp_path, *flags, "--device", "cpu", script="impala")
    job.await_step(0)
    run(["scancel", "--batch", "--signal=USR1", job.id])
    assert "resuming at step" in job.finish() and job.summary["steps"] == 600


def test_a_tolerant_job_outlives_a_worker(tmp_path):
    job = Job(tmp_path, *LONG, "--tolerate-failures", "--timeout", 3)
    job.await_step(0)
    os.kill(job.rank(1), signal.SIGKILL)
    job.finish()
    assert job["Restarts"] == "0" and job.summary["lost"][0]["rank"] == 1


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_servers_get_nodes_of_their_own_beside_emulated_gpus(tmp_path, launcher):
    module = os.environ.get("EMULATED_MODULE")
    options = ("--nodes=2", "--ntasks-per-node=2", "--gpus-per-node=2")
    flags = (*TOY, "--steps", 5, *(() if module else ("--device", "cpu")))
    job = Job(
        tmp_path,
        *flags,
        script="gpu",
        options=options,
        DROVER_LAUNCHER=launcher,
        DROVER_CUDA_MODULE=module or "",
    )
    log = job.finish()
    assert re.search(
        r"0 +one +coordinator, server 0.*\n +1 +two +worker 0.*\n +2 +two +worker 1", log
    )
    assert job.summary["gpu_workers"] == (2 if module else 0)


def test_bad_flags_are_not_requeued_and_a_run_without_progress_is_given_up(tmp_path):
    for name in ("refused", "stuck"):
        (tmp_path / name).mkdir()
    refused = Job(tmp_path / "refused", "--data", tmp_path / "absent")
    diverging = (*TOY, "--optimizer", "sgd", "--lr", 1e30, "--warmup", 0)
    stuck = Job(tmp_path / "stuck", *diverging, DROVER_RESTARTS="2")
    assert "No such file" in refused.finish("FAILED") and refused["Restarts"] == "0"
    assert "giving up, after 2 launches" in stuck.finish("FAILED") and stuck["Restarts"] == "1"


def test_a_launcher_that_lingers_is_ended_and_its_status_ignored(tmp_path):
    wrapper = tmp_path / "drover"
    wrapper.write_text(f'#!/bin/sh\n{DROVER} "$@"\nexec sleep 1000\n')
    wrapper.chmod(0o755)
    job = Job(tmp_path, *TOY, "--steps", 3, DROVER=str(wrapper), DROVER_LINGER="1")
    assert "ending the launcher" in job.finish()


def test_a_frozen_rank_0_that_the_launcher_waits_for_is_restarted(tmp_path):
    job = Job(tmp_path, *LONG, "--tolerate-failures", DROVER_SILENCE="4")
    job.await_step(0)
    os.kill(job.rank(0), signal.SIGSTOP)
    assert "ending the launcher" in job.finish() and job.summary["status"] == "completed"


def test_a_sweep_is_requeued_and_resumes(tmp_path):
    job = Job(
        tmp_path, "--grid", "seed=1,2,3,4", "--halving", "off", "--", "train", *LONG, script="sweep"
    )
    wait_for(lambda: saved_step(job.out / "trial-000") > 0 or job["JobState"] == "FAILED")
    run(["scancel", "--batch", "--signal=USR1", job.id])
    job.finish()
    assert job.summary["completed"] == 4 and "requeueing" in job.log.read_text()
