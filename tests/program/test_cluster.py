"""What a cluster's MPI and hardware do to a launch. Sanitizers would be too slow for it."""

import contextlib
import os
import re
import resource
import signal
from pathlib import Path

import pytest
from harness import (
    MPIEXEC,
    OPEN_MPI,
    OPEN_MPI_4,
    TOY,
    command,
    finish,
    needs_open_mpi_4,
    rank_pids,
    run,
    saved_step,
    started,
    train,
    wait_for,
)

UNUSABLE = (
    [{"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}, {"OMPI_MCA_pml": "absent"}]
    if OPEN_MPI
    else [{"UCX_TLS": "absent", "FI_PROVIDER": "absent"}]
)


@pytest.mark.parametrize("env", UNUSABLE, ids=str)
def test_an_unusable_transport_is_answered_with_a_line_that_works(tmp_path, env):
    env = env | {"OMPI_MCA_odls_base_sigkill_timeout": "1"}  # Open MPI's own default.
    failed = train(tmp_path / "a run", *TOY, "--steps", 3, ranks=2, env=env, status=None)
    assert failed.status != 0 and not (tmp_path / "a run").exists()
    line = re.search(r"^  (env .* train .*)$", failed.stderr, re.M)[1]
    assert run(["sh", "-c", line], env=env).summary["steps"] == 3


def test_tolerance_is_refused_where_mpi_cannot_give_it(tmp_path):
    env = {"OMPI_MCA_orte_enable_recovery": "1", "OMPI_MCA_pml": "^cm,ucx"} if OPEN_MPI_4 else {}
    error = train(
        tmp_path / "run", *TOY, "--tolerate-failures", ranks=3, env=env, status=None
    ).error
    assert ("--mca pml ob1" if OPEN_MPI_4 else "needs Open MPI 4") in error
    assert not (tmp_path / "run").exists()


@needs_open_mpi_4
def test_a_job_that_recovers_keeps_off_ucx(tmp_path):
    """These settings of a site make UCX the default, as InfiniBand does."""
    (tmp_path / "site.conf").write_text("pml = ucx\npml_ucx_tls = any\npml_ucx_devices = any\n")
    env = {"OMPI_MCA_mca_base_param_files": str(tmp_path / "site.conf"), "UCX_TLS": "self,sm"}
    doctor = command("doctor", "--device", "cpu", ranks=2)
    assert "UCX" in run(doctor, env=env).stdout
    assert "UCX" not in run([MPIEXEC, "--enable-recovery", *doctor[1:]], env=env).stdout


def connections_among(pids):
    sockets = set()
    for descriptor in (each for pid in pids for each in Path(f"/proc/{pid}/fd").iterdir()):
        with contextlib.suppress(FileNotFoundError):  # A checkpoint that has just been closed.
            sockets.add(os.readlink(descriptor))
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    ends = {(row[1], row[2]) for row in rows if f"socket:[{row[9]}]" in sockets}
    return sum((remote, local) in ends for local, remote in ends) // 2


@pytest.mark.skipif(not OPEN_MPI, reason="it chooses Open MPI's transport")
def test_connections_grow_with_the_ranks_and_not_with_their_pairs(tmp_path):
    """Two stars, around ranks 0 and 1, and the three trees of MPI's collectives."""
    ranks = int(os.environ.get("RANKS", 24))
    flags = (*TOY, "--epochs", 1e7, "--sync", "bsp", "--checkpoint-every", 0.05, "--threads", 1)
    argv = command("train", "--out", tmp_path, *flags, "--shared-memory", "off", ranks=ranks)
    with started(argv, env={"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,tcp"}) as job:
        wait_for(lambda: saved_step(tmp_path) > 0)
        pids = rank_pids(job)
        count = connections_among(pids)
        os.kill(pids[0], signal.SIGUSR1)
        finish(job, 75)
    print(f"{count} connections among {ranks} ranks")
    assert ranks - 1 <= count <= 5 * ranks


@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")
@pytest.mark.parametrize(("layout", "threads"), [("core:2 pu:1", 2), ("core:1 pu:2", 1)])
def test_a_worker_has_a_thread_for_each_core_and_not_for_each_hyperthread(
    tmp_path, layout, threads
):
    env = {"HWLOC_SYNTHETIC": f"package:1 {layout}", "HWLOC_THISSYSTEM": "1"}
    log = train(tmp_path, *TOY, "--dry-run", env=env).stderr
    header, row = (re.split(r"  +", line) for line in log.splitlines() if line.startswith("  "))
    assert row[header.index("threads")] == str(threads)


def test_more_threads_than_can_run_are_refused(tmp_path):
    assert "--threads 4096 is far more" in train(tmp_path, *TOY, "--threads", 4096, status=2).error

    def little_room():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_STACK, (2**23, 2**23))

    error = train(tmp_path, *TOY, "--threads", 250, preexec_fn=little_room, status=2).error
    assert "--threads" in error and not list(tmp_path.iterdir())
