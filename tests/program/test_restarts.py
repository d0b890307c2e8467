"""drover launch, which starts a job again after any failure."""

import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (
    DROVER,
    MPIEXEC,
    TOY,
    alive,
    command,
    descendants,
    emulated_hosts,
    finish,
    freeze,
    full,
    has_trained,
    run,
    saved_step,
    started,
    state_bits,
    stored_summary,
    table,
    train,
    wait_for,
)

OFTEN = ("--threads", 1, "--device", "cpu", "--checkpoint-every", 0.05, "--timeout", 3)
BSP = (*TOY, "--sync", "bsp", "--batch", 8, "--eval-every", 1e3, "--servers", 2, *OFTEN)
SLOW = ("--slowdown", "0:100")  # So that it is caught on the way. It changes no result.
STEPS = ("--steps", 1500)


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    (tmp_path / "cache").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "cache"))
    monkeypatch.setenv("DROVER_MPIRUN", MPIEXEC)
    monkeypatch.setenv("DROVER_LINGER", "5")  # MPICH over TCP hangs in MPI_Finalize.
    monkeypatch.setenv("OMPI_MCA_orte_tmpdir_base", "/tmp")  # Its sockets need a short path.


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    train(out, *BSP, *STEPS, ranks=4)
    return state_bits(out)


def launch(own, job, out, *flags):
    return command("launch", *own, "--", job, "--out", out, *flags)


def rank(launcher, number):
    marks = {f"{name}={number}".encode() for name in ("OMPI_COMM_WORLD_RANK", "PMI_RANK")}
    for pid in descendants(launcher.pid):
        with contextlib.suppress(OSError):  # It has just ended.
            if "guard" in Path(f"/proc/{pid}/comm").read_text():
                continue
            if marks & set(Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")):
                return pid


def restarts(out):
    path = out / "restarts.json"
    return json.loads(path.read_text()) if path.exists() else []


def await_progress(out, restarts_so_far=0):
    wait_for(lambda: len(restarts(out)) >= restarts_so_far)
    step = max(0, saved_step(out))
    wait_for(lambda: saved_step(out) > step)


def test_killed_and_frozen_ranks_change_no_bit(tmp_path, unbroken):
    out = tmp_path / "a run"
    faults = [(0, signal.SIGKILL), (1, signal.SIGKILL), (3, signal.SIGKILL), (0, signal.SIGSTOP)]
    with started(launch(("-n", 4), "train", out, *BSP, *STEPS, *SLOW)) as job:
        victims = []
        for count, (number, fault) in enumerate(faults):
            await_progress(out, count)
            victims.append(rank(job, number))
            os.kill(victims[-1], fault)
        result = finish(job, 0)

    summary = result.summary
    assert summary == stored_summary(out) and state_bits(out) == unbroken
    assert (summary["status"], summary["restarts"]) == ("completed", 4)
    assert summary["lost_seconds"] == pytest.approx(sum(r["lost_seconds"] for r in restarts(out)))
    assert table(out, "train")["samples"].sum() == summary["samples"]
    assert not any(map(alive, victims))

    run(command("report", out, "--out", tmp_path / "page.html"))
    page = (tmp_path / "page.html").read_text()
    assert "lost to 4 restarts" in page and "Timeline" in page and "worker 1" in page


def write_rows(path, rows):
    draw = random.Random(1)
    cells = ((draw.random(), draw.choice("abc")) for _ in range(rows))
    path.write_text("x,word,label\n" + "".join(f"{x},{w},{int(x > 0.5)}\n" for x, w in cells))


def test_parsed_rows_are_used_again_unless_their_file_or_the_cache_changed(tmp_path):
    out, data, cache = tmp_path / "run", tmp_path / "rows.csv", tmp_path / "cache"
    if "tmpfs" in run(["stat", "-f", cache]).stdout:
        pytest.skip("the temporary folder is in memory")
    write_rows(data, 400)
    flags = (*BSP, *STEPS, "--data", data, "--validation-split", 0.2)

    def damage():
        file = min(cache.glob("*/*.rows"))
        contents = bytearray(file.read_bytes())
        contents[-99] ^= 1
        file.write_bytes(contents)

    with started(launch(("-n", 4), "train", out, *flags, *SLOW)) as job:
        for count, change in enumerate([lambda: None, data.touch, damage, lambda: None]):
            await_progress(out, count)
            change()
            os.kill(rank(job, 2), signal.SIGKILL)
        starts = finish(job, 0).stderr.split("starting again")
    assert ["from the cache" in log for log in starts] == [False, True, False, False, True]
    assert not list(cache.glob("drover-*"))
    train(tmp_path / "unbroken", *flags, ranks=4)
    assert state_bits(out) == state_bits(tmp_path / "unbroken")


def test_a_learner_is_started_again(tmp_path):
    flags = ("--env", "cartpole", "--algorithm", "impala", "--steps", 600, "--learner-slowdown", 20)
    with started(launch(("-n", 3), "rl", tmp_path / "run", *flags, *OFTEN)) as job:
        await_progress(tmp_path / "run")
        os.kill(rank(job, 0), signal.SIGKILL)
        summary = finish(job, 0).summary
    assert (summary["steps"], summary["restarts"]) == (600, 1)


def test_a_sweep_goes_on_from_its_trials_checkpoints(tmp_path, unbroken):
    out = tmp_path / "sweep"
    search = ("--grid", "seed=1,2", "--halving", "off", "--ranks-per-trial", 4, "--", "train")
    with started(launch(("-n", 4), "sweep", out, *search, *BSP[:-2], *STEPS, *SLOW)) as job:
        await_progress(out / "trial-000")
        os.kill(rank(job, 2), signal.SIGKILL)
        summary = finish(job, 0).summary
    assert (summary["completed"], summary["restarts"]) == (2, 1)
    assert state_bits(out / "trial-000") == unbroken


@pytest.mark.parametrize(
    ("victim", "fault"), [(0, signal.SIGKILL), (3, signal.SIGKILL), (2, signal.SIGSTOP)]
)
def test_in_a_sweep_only_the_trial_that_lost_a_rank_loses_work(tmp_path, victim, fault):
    out = tmp_path / "sweep"
    search = ("--grid", "seed=1,2,3", "--halving", "off", "--ranks-per-trial", 2, "--timeout", 3)
    trial = ("train", *TOY, "--epochs", 1e7, "--checkpoint-every", 1e4, "--slowdown", "0:20")
    trials = sorted(out / f"trial-00{number}" for number in range(3))
    with started(launch(("-n", 6), "sweep", out, *search, "--", *trial)) as job:
        wait_for(lambda: all(map(has_trained, trials)))
        os.kill(rank(job, victim), fault)
        wait_for(lambda: restarts(out))
        kept = [saved_step(each) > 0 for each in trials]
        job.send_signal(signal.SIGUSR1)
        finish(job, 75)
    del kept[victim // 2]
    assert kept == [True, True]


def test_a_command_that_keeps_no_folder_prints_what_it_would_alone(tmp_path):
    train(tmp_path / "run", *TOY, "--steps", 3)
    words = ("evaluate", "--checkpoint", tmp_path / "run", *TOY[:2])
    summary = run(command("launch", "-n", 2, "--", *words)).summary
    alone = run(command(*words, ranks=2)).summary
    assert (summary["restarts"], summary["test_loss"]) == (0, alone["test_loss"])


def test_output_that_cannot_be_written_is_a_failure(tmp_path):
    train(tmp_path / "run", *TOY, "--steps", 3)
    words = ("predict", "--checkpoint", tmp_path / "run", *TOY[:2])
    with open("/dev/full", "w") as disk:
        assert "cannot write" in run(command("launch", "-n", 1, "--", *words), 1, stdout=disk).error


def test_a_restart_spares_a_scripts_own_processes_and_outlives_a_rebuild(tmp_path):
    out, program = tmp_path / "run", shutil.copy(DROVER, tmp_path)
    words = launch(("-n", 4), "train", out, *BSP, *STEPS, *SLOW)[1:]
    with started(["bash", "-c", 'exec "$@" > >(cat)', "-", program, *words], {"DROVER": ""}) as job:
        await_progress(out)
        os.replace(shutil.copy(DROVER, tmp_path / "rebuilt"), program)
        os.kill(rank(job, 0), signal.SIGKILL)
        assert finish(job, 0).summary["restarts"] == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_run_and_is_final(tmp_path, stop):
    out = tmp_path / "run"
    with started(launch(("-n", 4), "train", out, *BSP, "--epochs", 1e7)) as job:
        await_progress(out)
        job.send_signal(stop)
        summary = finish(job, 75).summary
    assert (summary["status"], summary["steps"]) == ("interrupted", saved_step(out))


def test_a_signal_that_the_launcher_drops_as_it_starts_is_sent_again(tmp_path):
    waiting, launcher = tmp_path / "waiting", tmp_path / "mpirun"
    launcher.write_text(f"""#!/bin/bash
if [[ $* == *--resume* ]]; then
  trap 'rm {waiting}' USR1
  touch {waiting}
  while [[ -e {waiting} ]]; do sleep 0.05; done
fi
exec {MPIEXEC} "$@"
""")
    launcher.chmod(0o755)
    words = launch(("-n", 4), "train", tmp_path / "run", *BSP, "--epochs", 1e7)
    with started(words, {"DROVER_MPIRUN": str(launcher)}) as job:
        wait_for(waiting.exists)
        job.send_signal(signal.SIGTERM)
        result = finish(job, 75)
    assert result.summary["status"] == "interrupted" and "lingers" not in result.stderr


def test_a_job_that_fails_at_the_same_step_each_time_stops(tmp_path):
    diverging = (*TOY, "--optimizer", "sgd", "--lr", 1e30, "--warmup", 0)
    result = run(launch(("-n", 2), "train", tmp_path / "run", *diverging), 1)
    assert "giving up, after 3 launches" in result.stderr and "step 0" in result.stderr
    assert (result.summary["status"], result.summary["restarts"]) == ("failed", 2)


@pytest.mark.parametrize(
    ("own", "flags", "message"),
    [
        ((), (), "-n is required"),
        (("-n", 2), ("--overwrite",), "each restart would discard the last"),
        (("-n", 2), ("--data", "absent.csv"), "absent.csv"),
        (("-n", 2), ("--epoch", 2), "--epochs"),
        (("-n", 2, "--hosts", "a,a"), (), "different names"),
        (("-n", 2, "--hosts", "a:1,b:2"), (), "3 slots"),
        (("-n", 2, "--spares", 1), (), "would leave none"),
        (("-n", 2, "--requeue"), (), "sbatch"),
    ],
)
def test_what_cannot_work_is_refused_once_and_leaves_no_folder(tmp_path, own, flags, message):
    result = run(launch(own, "train", tmp_path / "runs/new", *TOY, *flags), 2)
    assert message in result.error and not (tmp_path / "runs").exists()


def on_hosts(count, own, job, out, *flags):
    """Each has two ranks, unless it is a spare."""
    names = ",".join(f"10.77.0.{number + 1}:2" for number in range(count))
    own = ("--hosts", names, "--probe-timeout", 3, *own)
    return [*emulated_hosts(" ".join("2" * count)), "--", *launch(own, job, out, *flags)]


def set_link(job, host, state):
    run(["nsenter", "-t", str(job.pid), "-n", "ip", "link", "set", host, state])


def test_a_spare_takes_the_place_of_a_host_that_is_cut_off(tmp_path, unbroken):
    out = tmp_path / "run"
    with started(on_hosts(3, ("--spares", 1), "train", out, *BSP, *STEPS, *SLOW)) as job:
        await_progress(out)
        set_link(job, "host1", "down")
        log = finish(job, 0).stderr
    before, after = log.split("10.77.0.1 did not answer")
    assert "host3" not in before and "host3" in after and "host1" not in after
    assert state_bits(out) == unbroken


def test_hosts_that_miss_one_probe_are_not_given_up(tmp_path, unbroken):
    out, launcher = tmp_path / "run", tmp_path / "mpirun"
    launcher.write_text(f"""#!/bin/bash
[[ $* =~ (10[.0-9]+):1.*true$ ]] && mkdir "{tmp_path}/missed-${{BASH_REMATCH[1]}}" && exit 1
exec {MPIEXEC} "$@"
""")
    launcher.chmod(0o755)
    words = on_hosts(3, ("--spares", 1), "train", out, *BSP, *STEPS, *SLOW)
    with started(words, {"DROVER_MPIRUN": str(launcher)}) as job:
        await_progress(out)
        set_link(job, "host1", "down")
        log = finish(job, 0).stderr
    assert len(list(tmp_path.glob("missed-*"))) == 3
    assert "launch: 10.77.0.1 did not answer" in log and state_bits(out) == unbroken


@pytest.mark.parametrize(
    ("least", "servers", "status", "message"),
    [(2, 1, 0, "on 2 ranks"), (3, 1, 1, "too few ranks are left"), (2, 2, 1, "--servers")],
)
def test_with_no_spare_it_goes_on_if_it_can(tmp_path, least, servers, status, message):
    out = tmp_path / "run"
    flags = (*TOY, *OFTEN, *STEPS, *SLOW, "--sync", "bsp", "--servers", servers)
    with started(on_hosts(2, ("--min-ranks", least), "train", out, *flags)) as job:
        await_progress(out)
        set_link(job, "host2", "down")
        result = finish(job, status)
    assert message in result.stderr
    assert (saved_step(out) == 1500) == (status == 0)


@pytest.mark.parametrize("victim", [full("rank 0"), full("server"), full("learner"), full("host")])
def test_25_faults_at_random_moments(tmp_path, victim):
    out, draw = tmp_path / "run", random.Random(victim)
    policy = ("--env", "cartpole", "--algorithm", "impala", "--learners", 2, "--steps", 1e7)
    name, flags = ("rl", (*policy, *OFTEN)) if victim == "learner" else ("train", (*BSP, *SLOW))
    flags += () if name == "rl" else ("--steps", 10**7, "--schedule", "constant", "--warmup", 0)
    words = on_hosts(3, ("--spares", 1), name, out, *flags)
    with started(words, stderr=None) as job:  # It would fill a pipe. pytest shows it on a failure.
        for count in range(25):
            await_progress(out, count)
            for host in ("host1", "host2", "host3"):
                set_link(job, host, "up")
            with contextlib.suppress(subprocess.TimeoutExpired):
                job.wait(draw.uniform(0, 0.3))
            if victim == "host":
                pid = rank(job, draw.choice([0, 2]))
                host = run(["nsenter", "-t", str(pid), "-u", "hostname"]).stdout.strip()
                set_link(job, host, "down")
            elif pid := rank(job, int(victim != "rank 0")):
                freeze(pid) if count % 5 == 4 else os.kill(pid, signal.SIGKILL)
        await_progress(out, 25)
        job.send_signal(signal.SIGUSR1)
        summary = finish(job, 75).summary
    assert summary["restarts"] == 25 and summary["steps"] == saved_step(out)
    if name == "train":
        train(tmp_path / "one", *flags, "--slowdown", "0:1", "--steps", summary["steps"], ranks=4)
        assert state_bits(out) == state_bits(tmp_path / "one")
