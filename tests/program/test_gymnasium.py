"""IMPALA on Gymnasium's environments, in the Python that DROVER_PYTHON names."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import (
    alive,
    command,
    finish,
    impala,
    rank_pids,
    run,
    saved_step,
    started,
    stored_summary,
    table,
    wait_for,
    weights,
)

SMALL = ("--envs-per-actor", 2, "--batch", 2, "--unroll", 5, "--device", "cpu")


def probe(**arguments):
    return ("--env", "gym:own_environments:Probe-v0", "--env-args", json.dumps(arguments), *SMALL)


@pytest.fixture(autouse=True)
def children_end(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("pids")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    monkeypatch.setenv("PROBE_PIDS", str(folder))
    yield
    wait_for(lambda: not any(alive(pid) for pid in os.listdir(folder)))


def test_gymnasiums_cartpole_is_learnt_and_the_policy_plays_ours(tmp_path):
    flags = ("--env", "gym:CartPole-v1", "--target-return", 120, "--device", "cpu")
    assert impala(tmp_path, *flags, ranks=3).summary["status"] == "target_reached"
    played = run(command("evaluate", "--checkpoint", tmp_path, "--env", "cartpole"))
    assert played.summary["mean_return"] > 100


def test_a_continuous_action_learns_to_aim_within_its_bounds(tmp_path):
    flags = (*probe(does="torque", ends=True), "--batch", 16, "--gamma", 0, "--lr", 0.003)
    result = impala(tmp_path, *flags, "--target-return", 4, "--env-steps", 2e5, ranks=2)
    assert result.summary["status"] == "target_reached"  # At random, it is under 0.
    assert len(result.stdout.splitlines()) == 1
    movie = tmp_path / "aim.png"
    played = run(command("evaluate", "--checkpoint", tmp_path, "--greedy", "--record", movie))
    assert played.summary["mean_return"] > 4 and movie.read_bytes().count(b"fcTL") == 5


@pytest.mark.parametrize(("ends", "value"), [(False, 5), (True, 2.1)])
def test_only_a_termination_ends_the_value(tmp_path, ends, value):
    """A step pays 1 at a discount of 0.8: 5 for ever, and about half of that over five steps."""
    flags = ("--gamma", 0.8, "--reward-scale", 1, "--model", "linear", "--lr", 0.05, "--steps", 500)
    impala(tmp_path, *probe(ends=ends), *flags)
    assert weights(tmp_path)["0.bias"][-1] == pytest.approx(value, abs=0.25)


@pytest.mark.parametrize(
    ("sees", "flags", "shown"),
    [
        ("colour", (), "3x30x40 bytes"),
        ("colour", ("--frame-size", 12), "4x12x12 bytes"),
        ("planes", (), "2x24x20 floats"),
        ("dict", (), "7 floats"),
        ("box", probe(does="fine"), "1 floats, and actions of 2"),
    ],
)
def test_spaces_of_many_kinds_train(tmp_path, sees, flags, shown):
    result = impala(tmp_path, *probe(sees=sees), *flags, "--steps", 10)
    assert f"observations of {shown}" in result.stderr and result.summary["env_steps"] == 100


def test_atari_has_the_standard_frames(tmp_path):
    flags = ("--env", "gym:ALE/Pong", *SMALL, "--unroll", 20, "--steps", 4)
    result = impala(tmp_path, *flags, ranks=2)
    assert "observations of 4x84x84 bytes, and one of 6 actions" in result.stderr
    rows = table(tmp_path, "rl")
    assert rows["bytes_sent"].sum() / rows["steps_sampled"].sum() < 1.21 * 84 * 84
    played = run(command("evaluate", "--checkpoint", tmp_path, "--episodes", 1)).summary
    assert -21 <= played["mean_return"] < -15 and 700 < played["mean_length"] < 1500


@pytest.mark.parametrize(("name", "total"), [("ShortPong", 0), ("PaidPong", 20)])
def test_an_atari_id_keeps_its_own_time_limit_and_wrappers(tmp_path, name, total):
    result = impala(tmp_path, "--env", f"gym:own_environments:{name}-v0", *SMALL, "--steps", 1)
    assert "observations of 4x84x84 bytes" in result.stderr
    played = run(command("evaluate", "--checkpoint", tmp_path, "--episodes", 1)).summary
    assert (played["mean_return"], played["mean_length"]) == (total, 20)


def test_an_atari_id_keeps_its_own_observations(tmp_path):
    flags = ("--env", "gym:own_environments:RamPong-v0", *SMALL, "--dry-run")
    assert "observations of 128 bytes" in impala(tmp_path, *flags).stderr


def test_a_file_is_imported_and_found_again_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    (tmp_path / "my envs").mkdir()
    shutil.copy(Path(__file__).with_name("own_environments.py"), tmp_path / "my envs")
    (tmp_path / "my envs/first-try.py").write_text("import own_environments")
    impala("run", "--env", "gym:my envs/first-try.py:Probe-v0", *SMALL, "--steps", 2, cwd=tmp_path)
    assert impala(tmp_path / "run", "--resume", "--steps", 3).summary["steps"] == 3


def test_a_resume_with_other_arguments_says_so(tmp_path):
    impala(tmp_path, *probe(at=1, ends=True), "--steps", 2)
    assert "warning" not in impala(tmp_path, "--resume", *probe(ends=True, at=1)).stderr
    notice = impala(tmp_path, "--resume", *probe(ends=False), "--steps", 3).stderr
    assert 'trained with --env-args {"at":1,"ends":true}, and goes on with {"ends":false}' in notice


def test_an_exception_is_shown_with_its_whole_traceback_and_its_cause(tmp_path):
    error = impala(tmp_path, *probe(fault="cause", at=3), ranks=2, status=1).error
    assert "RuntimeError: it blew up (at " in error.splitlines()[0]
    for part in ("\nKeyError: 'joint'\n", "direct cause", '\n    {}["joint"]\n', "in step\n"):
        assert part in error
    assert "\nRuntimeError: it blew up\nThe last good checkpoint" in error


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--env", "gym:CartPol-v1"), "Gymnasium knows CartPole-v0, CartPole-v1"),
        (("--env", "gym:absent:Thing-v0"), "No module named 'absent'"),
        (("--env", "gym:/absent/envs.py:Thing-v0"), "there is no Python file /absent/envs.py"),
        (("--env", "gym:CartPole-v1", "--python", "/absent"), "give --python one that has"),
        (("--env", "gym:CartPole-v1", "--frame-size", 42), "is for grey or colour screens"),
        (("--env", "gym:ALE/Pong-v5", "--env-args", '{"frameskip": 2}'), "takes the place of"),
        (probe(does="sequence"), "its action space has Sequence"),
        (probe(sees="sequence"), "its observation space is Sequence"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, flags, message):
    assert message in impala(tmp_path / "out", *flags, ranks=3, status=2).error
    assert not (tmp_path / "out").exists()


def test_a_python_without_gymnasium_is_named(tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} -I -S "$@"\n')
    python.chmod(0o755)
    error = impala(tmp_path / "out", "--env", "gym:CartPole-v1", "--python", python, status=2).error
    assert "install gymnasium there with pip" in error


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise", "KeyError: 'the \\x1b[31mlever' (at "),
        ("quit", "SystemExit: enough"),
        ("crash", "was killed by signal 11"),
        ("exit", "exited with status 3"),
        ("nan", "reward that is not finite"),
    ],
)
def test_a_broken_environment_ends_the_job_with_its_cause_and_a_checkpoint(tmp_path, fault, cause):
    result = impala(tmp_path, *probe(fault=fault, at=300), "--learners", 2, ranks=3, status=1)
    assert "actor 0 (rank 2 on" in result.error and cause in result.error
    summary = stored_summary(tmp_path)
    assert summary["status"] == "failed" and saved_step(tmp_path) == summary["steps"] > 20
    assert all(np.isfinite(values).all() for values in weights(tmp_path).values())


def test_a_slow_environment_is_not_a_dead_one(tmp_path):
    flags = (*probe(fault=1.5, at=20), "--steps", 10, "--timeout", 2, "--learners", 2)
    assert impala(tmp_path, *flags, ranks=3).summary["status"] == "completed"


def test_one_that_hangs_meets_the_stall_timeout(tmp_path):
    flags = (*probe(fault=1e4, at=50), "--stall-timeout", 4)
    assert "raise --stall-timeout" in impala(tmp_path, *flags, ranks=2, status=1).error
    assert saved_step(tmp_path) > 5


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGKILL])
def test_a_hung_child_neither_delays_a_stop_nor_outlives_a_kill(tmp_path, number):
    # The ninth update is the last. It comes just after a checkpoint, and must still reach one.
    flags = (*probe(fault=1e4, at=50, naps=[(36, 0.2), (41, 0.004)]), "--checkpoint-every", 0.001)
    with started(command("impala", "--out", tmp_path, *flags, ranks=2)) as job:
        wait_for(lambda: saved_step(tmp_path) == 9)
        os.kill(rank_pids(job)[1], number)
        assert (finish(job, None).status == 75) == (number == signal.SIGUSR1)


def test_evaluate_refuses_an_episode_that_never_ends(tmp_path):
    flags = ("--env", "gym:CliffWalking-v1", *SMALL, "--model", "linear", "--lr", 0, "--steps", 1)
    impala(tmp_path, *flags)  # With no weights it goes up, and then into the wall.
    argv = command("evaluate", "--checkpoint", tmp_path, "--greedy", "--episodes", 1)
    assert "max_episode_steps" in run(argv, status=2).error
    assert run([*argv, "--env-args", '{"max_episode_steps": 9}']).summary["mean_return"] == -9
