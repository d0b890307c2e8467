"""drover rl: what each algorithm learns, the spaces that it takes, and what it records."""

import json
import os
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import (
    TOY,
    command,
    evaluate,
    finish,
    full,
    impala,
    rl,
    run,
    started,
    state_bits,
    stored_config,
    table,
    train,
    wait_for,
    weights,
)
from test_viewing import READ_EVENTS

ALGORITHMS = ["impala", "appo", "ppo", "a3c", "dqn", "es"]
POLE = ("--env", "cartpole", "--device", "cpu", "--threads", 1)


def task(name, **arguments):
    path = Path(__file__).with_name("rl_environments.py")
    env = ("--env", f"gym:{path}:{name}-v0", "--env-args", json.dumps(arguments))
    return (*env, "--device", "cpu", "--threads", 1)


def scalars(folder):
    python = os.environ.get("DROVER_PYTHON", "python3")
    return json.loads(run([python, "-c", READ_EVENTS, folder]).stdout)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_balances_the_pole_and_is_saved_whole(tmp_path, algorithm):
    # At its default step size, IMPALA can forget the task between reaching the target and halting.
    flags = ("--algorithm", algorithm, *(("--lr", 0.001) if algorithm == "impala" else ()))
    summary = rl(tmp_path, *POLE, *flags, "--target-return", 300, ranks=3).summary
    assert (summary["status"], summary["algorithm"]) == ("target_reached", algorithm)
    assert summary["bottleneck"] in ("actors", "learner", "network")
    assert table(tmp_path, "rl")["steps_trained"].sum() == summary["env_steps"]
    assert evaluate(tmp_path, "--episodes", 20).summary["mean_return"] > 80  # At random, 22.

    before = state_bits(tmp_path)
    more = ("--lr", 0, "--env-steps", summary["env_steps"] + 5000)
    assert rl(tmp_path, "--resume", *more, ranks=2).summary["steps"] > summary["steps"]
    for name, bits in state_bits(tmp_path).items():
        if not name.startswith("model/0."):  # The statistics go on growing.
            assert (bits == before[name]) or name.startswith("optimizer/")
    with h5py.File(tmp_path / "checkpoint.h5") as file:
        assert file["control/statistics"][0] > 0.9 * summary["env_steps"]


@pytest.mark.parametrize(
    ("ranks", "flags"),
    [
        (4, ("--algorithm", "ppo", "--learners", 2)),
        (4, ("--algorithm", "dqn", "--learners", 2)),
        (4, ("--algorithm", "a3c", "--servers", 2, "--shared-memory", "off")),
        (5, ("--algorithm", "ppo", "--participants", 2)),
        (5, ("--algorithm", "es", "--participants", 2)),
        full(16, ("--algorithm", "a3c")),
        full(16, ("--algorithm", "es")),
    ],
)
def test_any_layout_learns(tmp_path, ranks, flags):
    summary = rl(tmp_path, *POLE, "--target-return", 120, *flags, ranks=ranks).summary
    assert summary["status"] == "target_reached"


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ({"pays": 1000}, "4 floats, and one of 4 actions"),
        ({"does": "multi"}, "actions of 2x2 choices"),
        ({"does": "binary"}, "actions of 2x2 choices"),
        ({"does": "nested"}, "actions of 2 choices with 1 floats"),
        ({"sees": "board"}, "2x6x7 floats"),
        ({"sees": "dict"}, "4x21x21 floats with 2 floats"),
        ({"sees": "grey"}, "1x24x24 bytes"),
    ],
)
def test_default_flags_learn_in_every_kind_of_space(tmp_path, arguments, shown):
    target = 8 * arguments.get("pays", 1)  # At random it is 2.5, and with half of the cue 5.
    result = rl(tmp_path, *task("Cue", **arguments), "--target-return", target, ranks=2)
    assert shown in result.stderr and result.summary["status"] == "target_reached"
    assert f"{result.summary['algorithm']} was chosen for these spaces" in result.stderr
    assert result.summary["env_steps"] < 100_000


def test_a_greedy_episode_that_never_ends_does_not_end_the_run(tmp_path):
    flags = ("--env", "gym:CliffWalking-v1", "--model", "linear", "--lr", 0, "--evaluate-every", 1)
    argv = command("rl", "--out", tmp_path / "run", *flags, "--env-steps", 1e9, "--device", "cpu")
    with (tmp_path / "log").open("w") as log, started(argv, stderr=log) as job:
        wait_for(lambda: "greedy episode did not end" in (tmp_path / "log").read_text())
        job.terminate()
        assert finish(job, 75).summary["algorithm"] == "dqn"


def test_only_an_lstm_recalls(tmp_path):
    flags = (*task("Recall"), "--target-return", 0.9, "--env-steps", 20_000)
    assert rl(tmp_path / "a", *flags, "--model", "lstm:16").summary["status"] == "target_reached"
    assert evaluate(tmp_path / "a", "--greedy").summary["mean_return"] == 1
    assert rl(tmp_path / "b", *flags).summary["status"] == "completed"
    refused = train(tmp_path / "c", *TOY[:2], "--model", "lstm:4", status=2)
    assert "lstm is for the policies" in refused.error


@pytest.mark.parametrize(
    ("source", "algorithm"), [("info", "dqn"), ("observation", "ppo"), ("method", "es")]
)
def test_no_forbidden_action_is_taken(tmp_path, source, algorithm):
    flags = (*task("Masked", source=source), "--algorithm", algorithm, "--env-steps", 3000)
    assert "with masks" in rl(tmp_path / "a", *flags).stderr
    assert evaluate(tmp_path / "a", "--episodes", 5).summary["mean_return"] == 5
    assert "forbidden" in rl(tmp_path / "b", *flags, "--action-masks", "off", status=1).error


def test_a_mask_that_allows_nothing_is_named(tmp_path):
    error = rl(tmp_path, *task("Masked", source="info", empty_at=3), status=1).error
    assert "Masked-v0: the action mask of environment 0 allows nothing at step 3" in error


def test_first_weights_are_orthogonal(tmp_path):
    rl(tmp_path, *POLE, "--steps", 1, "--lr", 0)
    for name, gain in {"1.0.0": 2, "1.0.2": 2, "1.0.4": 1e-4, "1.1.2": 2, "1.1.4": 1}.items():
        w = weights(tmp_path)[f"{name}.weight"]
        products = w.T @ w if len(w) > w.shape[1] else w @ w.T
        np.testing.assert_allclose(products / gain, np.eye(len(products)), atol=1e-3)


def test_info_and_greedy_returns_are_logged_by_environment_steps(tmp_path):
    flags = (*task("Cue"), "--env-steps", 12_000, "--evaluate-every", 2000, "--tensorboard")
    summary = rl(tmp_path, *flags, ranks=3).summary
    assert summary["logged"] == {
        "is_success": pytest.approx(summary["mean_return"] / 10, abs=0.2),
        "a_b_c": 2,
        "info_step": 7,
    }
    rows = table(tmp_path, "eval")
    assert summary["greedy_return"] == rows["greedy_return"][-1] == 10
    assert np.all(rows["greedy_length"] == pytest.approx(10)) and rows["env_steps"][0] >= 2000

    rl(tmp_path, "--resume", "--env-steps", 14_000)
    assert rl(tmp_path, "--resume").summary["greedy_return"] == 10
    drawn = scalars(tmp_path / "tensorboard")
    for group, column in [("rl", "mean_return"), ("log", "is_success"), ("eval", "greedy_return")]:
        rows = table(tmp_path, group)
        points = np.stack([rows["env_steps"], rows[column]], 1)
        np.testing.assert_allclose(drawn[f"{group}/{column}"], points, rtol=1e-6)


def test_a_sweeps_seeds_are_drawn_as_a_mean_and_a_spread(tmp_path):
    grid = ("--grid", "seed=1,2,3,4,5", "--grid", "algorithm=ppo,impala", "--halving", "off")
    trial = ("rl", *POLE, "--env-steps", 20_000)
    run(command("sweep", "--out", tmp_path / "s", *grid, "--", *trial))
    page, events = tmp_path / "r.html", tmp_path / "events"
    run(command("report", tmp_path / "s", "--out", page, "--tensorboard", events))
    assert len(re.findall(r"</i>trial-\d+ \(5 seeds\)", page.read_text())) == 2
    assert page.read_text().count('class="band"') == 2

    trials = (tmp_path / "s").glob("trial-*")
    curves = [table(out, "rl") for out in trials if stored_config(out)["algorithm"] == "ppo"]
    drawn = scalars(next(events.glob("1-*")))
    step, mean = drawn["seeds/mean_return"][-1]
    returns = [np.interp(step, rows["env_steps"], rows["mean_return"]) for rows in curves]
    assert mean == pytest.approx(np.mean(returns))
    assert drawn["seeds/mean_return_high"][-1][1] - mean == pytest.approx(
        np.std(returns, ddof=1), rel=1e-3
    )


def test_a_new_run_keeps_the_statistics_of_the_policy_that_it_starts_from(tmp_path):
    rl(tmp_path / "a", *task("Cue"), "--target-return", 9)
    flags = (*task("Cue"), "--algorithm", "a3c", "--init-from", tmp_path / "a", "--lr", 0)
    assert rl(tmp_path / "b", *flags, "--env-steps", 2000).summary["mean_return"] > 8


def test_either_command_resumes_an_impala_run_as_it_was(tmp_path):
    impala(tmp_path / "a", *POLE, "--steps", 2)
    assert rl(tmp_path / "a", "--resume", "--steps", 3).summary["algorithm"] == "impala"
    assert weights(tmp_path / "a")["4.weight"].shape == (3, 64)
    error = rl(tmp_path / "a", "--resume", "--algorithm", "ppo", status=2).error
    assert "its algorithm is impala, but this launch has ppo" in error
    rl(tmp_path / "b", *POLE, "--steps", 1)
    assert "use drover rl" in impala(tmp_path / "b", "--resume", status=2).error


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((*POLE, "--algorithm", "sac"), "impala, appo, ppo, a3c, dqn or es"),
        (
            ("--env", "gym:Pendulum-v1", "--algorithm", "dqn"),
            "has actions of 1 floats; use --algorithm impala, appo, ppo, a3c or es",
        ),
        ((*POLE, "--algorithm", "dqn", "--model", "lstm"), "cannot train an lstm"),
        (
            ("--env", "pong", "--algorithm", "dqn", "--replay-size", 1e11),
            r"a replay buffer of [\d,.]+ TiB .* a smaller --replay-size",
        ),
        ((*POLE, "--replay-size", 9), "not a setting of ppo; leave it out, or use --algorithm dqn"),
        ((*POLE, "--algorithm", "a3c", "--learners", 2), "a3c has no learners"),
        ((*POLE, "--algorithm", "es", "--envs-per-actor", 2), "one environment on each actor"),
        ((*POLE, "--algorithm", "es", "--gamma", 0.5), "--gamma has no effect on es"),
        ((*POLE, "--normalise", "some"), "all, observations, rewards or none"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, flags, message):
    assert re.search(message, rl(tmp_path / "out", *flags, status=2).error)
    assert not (tmp_path / "out").exists()
