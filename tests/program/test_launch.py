"""Launchers, cores, and ranks that stop answering."""

import os
import re
import select
import signal
import socket
import time
from pathlib import Path

import pytest
from harness import (
    DROVER,
    MPIEXEC,
    OPEN_MPI,
    TOY,
    children,
    command,
    finish,
    freeze,
    rank_pids,
    run,
    saved_step,
    started,
    train,
    wait_for,
)


def core_of(cpu):
    return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()


CORES = sorted({core_of(cpu): cpu for cpu in os.sched_getaffinity(0)}.values())  # A CPU of each.
needs_two_cores = pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")


def on_two_cores():
    os.sched_setaffinity(0, CORES[:2])


def layout(stderr):
    lines = [
        re.split(r"  +", line.strip()) for line in stderr.splitlines() if line.startswith("  ")
    ]
    return [dict(zip(lines[0], line)) for line in lines[1:]]


def test_dry_run_shows_who_is_where_and_what_to_expect(tmp_path):
    flags = ("--model", "mlp:1000,1000", "--servers", 2, "--dry-run", "--shared-memory", "off")
    result = train(tmp_path / "run", *TOY, *flags, ranks=4)
    ranks = layout(result.stderr)
    assert [r["role"] for r in ranks] == [
        "coordinator, server 0",
        "server 1",
        "worker 0",
        "worker 1",
    ]
    assert all(r["device"] == "cpu" and r["memory"].endswith("MiB") for r in ranks)
    assert all(socket.gethostname().startswith(r["host"]) for r in ranks)
    assert "1,025,003 parameters" in result.stderr
    assert "3.9 MiB for a push" in result.stderr and "31.3 MiB in messages" in result.stderr
    assert not (tmp_path / "run").exists()


@needs_two_cores
@pytest.mark.parametrize(
    ("ranks", "env", "threads", "warned"),
    [
        (None, {}, ["2"], False),
        (None, {"OMP_NUM_THREADS": "1"}, ["1"], False),
        (None, {"OMP_PROC_BIND": "true"}, ["2"], False),
        (3, {}, ["1", "1"], False),
        (3, {"OMP_NUM_THREADS": "2"}, ["2", "2"], True),
    ],
)
def test_threads(tmp_path, ranks, env, threads, warned):
    log = train(tmp_path, *TOY, "--steps", 3, ranks=ranks, env=env, preexec_fn=on_two_cores).stderr
    assert [r["threads"] for r in layout(log) if "worker" in r["role"]] == threads
    assert ("will starve" in log) == warned


@needs_two_cores
def test_a_binding_that_starves_a_worker_is_named_with_its_cure(tmp_path):
    bound = [MPIEXEC, "-n", "2", "taskset", "-c", str(CORES[0]), DROVER, "train", *TOY, "--dry-run"]
    log = run(bound, cwd=tmp_path).stderr
    assert log.count("warning") == 1 and "mpirun --bind-to none" in log


@pytest.mark.parametrize(
    ("env", "cure"),
    [
        (
            {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"},
            f"srun --mpi={'pmix' if OPEN_MPI else 'pmi2'} -n 4",
        ),
        ({"PMI_SIZE": "4", "PMI_RANK": "0"}, "-n 4"),
    ],
)
def test_one_rank_copies_are_refused_with_the_right_line(tmp_path, env, cure):
    error = train(tmp_path / "my run", *TOY, env=env, status=2).error
    assert "\n  mpirun" in error
    assert f"{cure} {DROVER} train --out '{tmp_path}/my run' --data" in error


def test_one_process_in_a_batch_script_is_no_copy(tmp_path):
    env = {"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}
    assert train(tmp_path, *TOY, "--steps", 1, env=env).summary["steps"] == 1


def test_it_stops_before_the_end_that_slurm_names(tmp_path):
    env = {"SLURM_JOB_ID": "1", "SLURM_JOB_END_TIME": str(int(time.time()) + 1004)}
    flags = (*TOY, "--epochs", 1e9, "--stop-before", 1000)
    assert train(tmp_path, *flags, env=env, status=75).summary["steps"] == saved_step(tmp_path) > 0


def endless(out, *flags):
    flags = (*TOY, "--epochs", 1e7, "--checkpoint-every", 0.05, "--sync", "bsp", *flags)
    return started(command("train", "--out", out, *flags, ranks=3))


@pytest.mark.parametrize("frozen", [0, 2])
def test_a_frozen_rank_is_named_and_the_job_ends(tmp_path, frozen):
    with endless(tmp_path, "--timeout", 3) as job:
        wait_for(lambda: saved_step(tmp_path) > 0)
        pids = rank_pids(job)
        os.kill(pids[frozen], signal.SIGSTOP)
        assert re.match(rf"rank {frozen} on \S+ has been silent for 3 s", finish(job, 1).error)
    wait_for(lambda: not any(os.path.exists(f"/proc/{pid}/cwd") for pid in pids))


def test_the_error_outlives_a_launcher_that_is_slow_to_read_it(tmp_path):
    with endless(tmp_path, "--timeout", 3) as job:
        wait_for(lambda: saved_step(tmp_path) > 0)
        pids = rank_pids(job)
        reader = job.pid if OPEN_MPI else children(job.pid)[0]
        freeze(reader)
        freeze(pids[2])
        with open(f"/proc/{pids[0]}/fd/2") as pipe:
            wait_for(lambda: select.select([pipe], [], [], 0)[0])
        time.sleep(0.3)  # Time to abort, which MPICH may act on before it reads the error.
        os.kill(reader, signal.SIGCONT)
        assert "has been silent for 3 s" in finish(job, 1).error


@pytest.mark.parametrize("shared_memory", ["on", "off"])
def test_ranks_with_nothing_to_do_are_asleep(tmp_path, shared_memory):
    def runnable(pid):
        stats = Path(f"/proc/{pid}/task").glob("*/stat")
        return any(stat.read_text().rsplit(") ", 1)[1][0] == "R" for stat in stats)

    with endless(tmp_path, "--shared-memory", shared_memory) as job:
        wait_for(lambda: saved_step(tmp_path) > 0)
        *waiting, late = rank_pids(job)
        os.kill(late, signal.SIGSTOP)
        looks = []
        for _ in range(100):  # A rank that spins is runnable at every look.
            time.sleep(0.01)
            looks.append([runnable(pid) for pid in waiting])
        os.kill(late, signal.SIGCONT)
        os.kill(late, signal.SIGUSR1)
        finish(job, 75)
    assert all(sum(rank) < 80 for rank in zip(*looks))
