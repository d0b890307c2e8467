"""The batch scripts, under the real Slurm of tests/support/slurm.sh."""

import json
import os
import re
import shlex
import signal
import sys
import time
from pathlib import Path

import pytest
from harness import (
    DROVER,
    MPIEXEC,
    OPEN_MPI,
    ROOT,
    TOY,
    needs_open_mpi_4,
    run,
    saved_step,
    state_bits,
    table,
    train,
    wait_for,
    weights,
)
from scripts import TORCH_PYTHON, WITH_PACKAGE, counting, write_script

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
PLUGIN = "pmix" if OPEN_MPI else "pmi2"


class Job:
    def __init__(self, folder, *flags, script="cpu", job=(), options=(), out="a run", **env):
        self.out, self.log = folder / out, folder / "log"
        shape = ("--nodes=1", "--ntasks-per-node=3", "--cpus-per-task=1", *options)
        argv = ["sbatch", "--parsable", f"--output={self.log}", *shape]
        argv += [ROOT / f"jobs/slurm/{script}.sbatch", *job, "--out", self.out, *flags]
        env = {"DROVER": DROVER, "DROVER_MPIRUN": MPIEXEC, **env}
        self.id = run(list(map(str, argv)), env=env).stdout.strip()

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
        name = "PMIX_RANK" if OPEN_MPI else "PMI_RANK"
        marks = {f"{name}={number}".encode(), f"SLURM_JOB_ID={self.id}".encode()}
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
def test_a_job_goes_on_without_a_node_that_goes_down(tmp_path, launcher):
    shape = ("--nodes=2", "--ntasks-per-node=2")
    job = Job(tmp_path, *LONG, "--timeout", 3, options=shape, DROVER_LAUNCHER=launcher)
    job.await_step(0)
    try:
        run(["scontrol", "update", "NodeName=two", "State=down", "Reason=test"])
        log = job.finish()
    finally:
        run(["scontrol", "update", "NodeName=two", "State=resume"], status=None)  # If not yet.
    assert "two did not answer" in log and "on 2 ranks" in log
    assert (job.summary["steps"], job.summary["restarts"]) == (1500, 1)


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
    assert job["Restarts"] == "1" and job.summary["restarts"] >= 1  # The kill needed no requeue.
    assert table(job.out, "train")["samples"].sum() == job.summary["samples"]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_spare_node_is_left_idle(tmp_path, launcher):
    env = {"DROVER_LAUNCHER": launcher, "DROVER_SPARES": "1"}
    job = Job(tmp_path, *TOY, "--steps", 3, options=("--nodes=2",), **env)
    assert roles(job.finish()) == "one:server one:worker one:worker"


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


def test_a_script_is_requeued_and_trains_on_each_row_once(tmp_path):
    stuck = 'seen == 5 and "SLURM_RESTART_COUNT" not in os.environ and time.sleep(999)'
    words = (*write_script(tmp_path, counting(stuck)), "--out", "its own", "--overwrite")
    flags, options = ("--checkpoint-every", 0.1, "--", *words), (f"--chdir={tmp_path}",)
    job = Job(tmp_path, *flags, job=("run",), options=options, **WITH_PACKAGE)
    job.await_step(7)
    run(["scancel", "--batch", "--signal=USR1", job.id])
    assert "resuming at step 8" in job.finish()
    assert (weights(job.out)["weight"] == 3).all() and not (tmp_path / "its own").exists()


def test_tasks_run_under_the_batch_script(tmp_path):
    text = "import drover; drover.report(total=drover.get(drover.remote(sum).remote([1, 2])))"
    job = Job(tmp_path, "--", TORCH_PYTHON, "-c", text, job=("tasks",), **WITH_PACKAGE)
    job.finish()
    assert job.summary["logged"] == {"total": 3} and job.summary["restarts"] == 0


@needs_open_mpi_4
def test_a_tolerant_job_outlives_a_worker(tmp_path):
    job = Job(tmp_path, *LONG, "--tolerate-failures", "--timeout", 3)
    job.await_step(0)
    os.kill(job.rank(1), signal.SIGKILL)
    job.finish()
    assert job["Restarts"] == "0" and job.summary["lost"][0]["rank"] == 1


def roles(log):
    """Each rank's host and first role."""
    return " ".join(
        map(":".join, re.findall(r"^ +\d+ +(one|two) +(?:coordinator, )?(\w+)", log, re.M))
    )


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize(
    ("server_nodes", "layout"),
    [
        ("", "one:server one:worker one:worker two:server two:worker two:worker"),
        ("1", "one:server one:server two:worker two:worker"),
    ],
)
def test_every_gpu_has_a_worker_unless_its_node_serves(tmp_path, launcher, server_nodes, layout):
    module = os.environ.get("EMULATED_MODULE")
    job = Job(
        tmp_path,
        *(*TOY, "--steps", 5, *(() if module else ("--device", "cpu"))),
        script="gpu",
        options=("--nodes=2", "--ntasks-per-node=2", "--gpus-per-node=2"),
        DROVER_LAUNCHER=launcher,
        DROVER_CUDA_MODULE=module or "",
        DROVER_SERVER_NODES=server_nodes,
    )
    assert roles(job.finish()) == layout
    assert job.summary["gpu_workers"] == (layout.count("worker") if module else 0)


def test_a_learner_is_left_cores_that_no_actor_takes(tmp_path):
    flags = ("--env", "cartpole", "--steps", 5, "--device", "cpu")
    options = ("--nodes=2", "--ntasks-per-node=4")
    job = Job(tmp_path, *flags, script="impala", options=options, DROVER_LEARNER_CORES="3")
    assert roles(job.finish()) == "one:learner one:actor" + 4 * " two:actor"


@pytest.mark.parametrize("plugin", ["none", PLUGIN])
def test_commands_typed_into_an_interactive_shell_run_alone(tmp_path, plugin):
    lines = [[DROVER, "doctor"], [DROVER, "train", "--out", tmp_path / "run", *TOY, "--steps", "3"]]
    typed = " && ".join(shlex.join(map(str, line)) for line in lines) + "; exit\n"
    (tmp_path / "typed").write_text(typed)
    terminal = [sys.executable, "-c", "import pty, sys; pty.spawn(sys.argv[1:])"]
    shell = ["srun", f"--mpi={plugin}", "-n", "2", "--pty", "bash", "--norc", "-i"]
    with open(tmp_path / "typed") as keys:
        screen = run(terminal + shell, stdin=keys).stdout
    assert "All checks passed." in screen and saved_step(tmp_path / "run") == 3, screen


@pytest.mark.parametrize("plugin", ["none", "pmi2" if OPEN_MPI else "pmix"])
def test_the_wrong_plugin_is_answered_with_a_line_that_works(tmp_path, plugin):
    words = [DROVER, "train", "--out", tmp_path / "a run", *TOY, "--steps", "3"]
    failed = run(["srun", f"--mpi={plugin}", "-n", "2", *words], status=None)
    assert failed.status != 0 and not (tmp_path / "a run").exists()
    line = re.search(rf"^  (.*srun --mpi={PLUGIN} .*)$", failed.stderr, re.M)[1]
    assert run(["sh", "-c", line]).summary["workers"] == 1


def test_each_task_of_a_job_array_has_its_own_run(tmp_path):
    job = Job(tmp_path, *TOY, "--steps", 3, options=("--array=1-3",), out="task-%2a")
    wait_for(lambda: not run(["squeue", "--noheader", "--jobs", job.id]).stdout)
    assert [saved_step(tmp_path / f"task-0{task}") for task in (1, 2, 3)] == [3, 3, 3]
    assert not (tmp_path / "task-%2a").exists()  # The script watched the same folders.


def in_cgroup(mebibytes, *flags, status=0):
    """Five ranks of one step, which share a memory limit as the tasks of a node do."""
    limit = [ROOT / "tests/support/cgroup.sh", mebibytes << 20, MPIEXEC, "-n", 5, DROVER]
    argv = ["salloc", "--quiet", "--nodelist=one", "--ntasks=5", *limit, "train", *flags]
    # MPICH would have Slurm start them, outside the limit.
    return run(list(map(str, argv)), status, env={"HYDRA_LAUNCHER": "fork"})


def test_workers_that_share_a_memory_limit_stream_what_would_pass_it(tmp_path):
    data = "synthetic:classification,features=500,rows=240000"  # 458 MiB.
    result = in_cgroup(400, "--data", data, "--model", "logistic", "--epochs", 1, "--out", tmp_path)
    assert "streams from disk" in result.stderr
    assert (result.summary["status"], result.summary["workers"]) == ("completed", 4)


def test_a_model_beyond_the_memory_limit_is_refused_with_what_to_ask_for(tmp_path):
    flags = (*TOY, "--model", "mlp:6000,6000", "--steps", 1, "--out", tmp_path)
    error = in_cgroup(400, *flags, status=2).error
    assert "--mem=" in error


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
    wrapper.write_text(
        f'#!/bin/sh\n[ "$1" = train ] || exec {DROVER} "$@"\n{DROVER} "$@"; sleep 999'
    )
    wrapper.chmod(0o755)
    job = Job(tmp_path, *TOY, "--steps", 3, DROVER=str(wrapper), DROVER_LINGER="1")
    assert "ending the launcher" in job.finish()


@needs_open_mpi_4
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
