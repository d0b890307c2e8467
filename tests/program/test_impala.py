"""IMPALA on the built-in environments."""

import os
import signal
import struct
import zlib

import h5py
import numpy as np
import pytest
from harness import (
    TOY,
    check_same_model,
    command,
    evaluate,
    finish,
    impala,
    rank_pids,
    saved_step,
    started,
    state_bits,
    stored_config,
    table,
    train,
    wait_for,
    weights,
)

POLE = ("--env", "cartpole", "--device", "cpu", "--threads", 1)
SMALL_PONG = ("--env", "pong", "--frame-size", 12, "--unroll", 5, "--device", "cpu")


def check_metrics_add_up(out, summary):
    rows = table(out, "rl")
    assert rows["steps_trained"].sum() == summary["env_steps"] == rows["env_steps"][-1]
    assert rows["step"][-1] == summary["steps"] and np.all(np.diff(rows["step"]) > 0)
    assert np.all(np.diff(rows["seconds"]) > 0)
    assert table(out, "train")["samples"].sum() == summary["samples"]


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    out = tmp_path_factory.mktemp("solved")
    return out, impala(out, *POLE, "--target-return", 475, ranks=3)


def test_cartpole_is_solved_with_the_default_flags(solved):
    out, result = solved
    summary = result.summary
    assert summary["status"] == "target_reached" and summary["mean_return"] >= 475
    assert (summary["learners"], summary["actors"], summary["servers"]) == (1, 2, 1)
    assert f"bottleneck: {summary['bottleneck']}" in result.stderr and "--" in summary["advice"]
    check_metrics_add_up(out, summary)
    rows = table(out, "rl")
    for activity in ("environment", "inference", "transfer", "learning"):
        assert rows[f"{activity}_seconds"].sum() > 0
    assert set(table(out, "workers")["worker"]) == {0, 1}
    assert impala(out, "--resume").summary["steps"] == summary["steps"]


def test_a_new_target_keeps_the_length_of_the_run(tmp_path):
    impala(tmp_path, *POLE, "--env-steps", 64000, "--target-return", 1)
    assert impala(tmp_path, "--resume", "--target-return", 999).summary["env_steps"] == 64000


def test_the_saved_policy_balances_a_pole_that_numpy_simulates(solved):
    w = weights(solved[0])
    x, v, theta, omega = np.random.default_rng(0).uniform(-0.05, 0.05, (4, 50))
    up, steps = np.ones(50, bool), 0
    for _ in range(500):
        h = np.stack([x, v, theta, omega], 1)
        for layer in (0, 2):
            h = np.tanh(h @ w[f"{layer}.weight"].T + w[f"{layer}.bias"])
        force = 20 * (h @ w["4.weight"].T + w["4.bias"])[:, :2].argmax(1) - 10
        f = (force + 0.05 * omega**2 * np.sin(theta)) / 1.1
        acc = (9.8 * np.sin(theta) - f * np.cos(theta)) / (2 / 3 - np.cos(theta) ** 2 / 22)
        x, v = x + 0.02 * v, v + 0.02 * (f - 0.05 * acc * np.cos(theta) / 1.1)
        theta, omega = theta + 0.02 * omega, omega + 0.02 * acc
        steps += up.mean()
        up &= (np.abs(x) <= 2.4) & (np.abs(theta) <= np.radians(12))
    assert steps > 200  # At random, it is 22.


def test_evaluate_plays_each_episode_once_and_records_one(solved, tmp_path):
    movie = tmp_path / "pole.png"
    summary = evaluate(solved[0], "--episodes", 37, "--record", movie, ranks=3).summary
    assert (
        summary["episodes"] == 37 and 200 < summary["mean_return"] <= summary["max_return"] <= 500
    )
    assert summary["env_steps"] == pytest.approx(37 * summary["mean_return"])

    data, chunks = movie.read_bytes()[8:], []
    while data:
        end = 8 + int.from_bytes(data[:4], "big")
        assert zlib.crc32(data[4:end]) == int.from_bytes(data[end : end + 4], "big")
        chunks.append((data[4:8], data[8:end]))
        data = data[end + 4 :]
    width, height = struct.unpack(">II", chunks[0][1][:8])
    frames = [zlib.decompress(body[4:]) for kind, body in chunks if kind == b"fdAT"]
    assert 1 + len(frames) == summary["recorded_return"] == int.from_bytes(chunks[1][1][:4], "big")
    assert {len(frame) for frame in frames} == {height * (1 + width)} and len(set(frames)) > 100

    greedy = [evaluate(solved[0], "--greedy", "--episodes", 1, ranks=n).summary for n in (None, 2)]
    assert greedy[0] == greedy[1]


@pytest.mark.parametrize(
    ("ranks", "flags", "layout"),
    [
        (None, (), (1, 1, 1)),
        (2, ("--learners", 2), (2, 2, 2)),
        (5, ("--learners", 2, "--servers", 2, "--shared-memory", "off"), (2, 1, 2)),
        (3, ("--envs-per-actor", 23, "--batch", 40), (1, 2, 1)),
    ],
)
def test_any_layout_learns(tmp_path, ranks, flags, layout):
    summary = impala(tmp_path, *POLE, "--target-return", 150, *flags, ranks=ranks).summary
    assert summary["status"] == "target_reached"
    assert (summary["learners"], summary["actors"], summary["servers"]) == layout


@pytest.mark.parametrize("model", ["shallow", "deep"])
def test_two_learners_make_the_update_of_one_with_both_batches(tmp_path, model):
    flags = (*SMALL_PONG, "--model", model, "--steps", 1, "--optimizer", "sgd", "--lr", 0.01)
    impala(tmp_path / "two", *flags, "--learners", 2, "--queue", 0, ranks=3)
    impala(tmp_path / "one", *flags, "--batch", 16)
    check_same_model(tmp_path / "two", tmp_path / "one")
    assert np.abs(weights(tmp_path / "one")["0.bias"]).max() > 1e-4


def test_the_networks_are_the_papers(tmp_path):
    for model, side, count in [
        ("shallow", 84, 677_172),
        ("shallow", 42, 674_100),
        ("deep", 84, 1_090_260),
    ]:
        flags = ("--env", "pong", "--model", model, "--frame-size", side, "--dry-run")
        assert f"{count:,} parameters" in impala(tmp_path, *flags).stderr


def test_a_signal_saves_and_other_ranks_resume(tmp_path):
    flags = (*POLE, "--env-steps", 1e12, "--checkpoint-every", 0.05)
    with started(command("impala", "--out", tmp_path, *flags, ranks=2)) as job:
        wait_for(lambda: saved_step(tmp_path) > 100)
        os.kill(rank_pids(job)[0], signal.SIGUSR1)
        first = finish(job, 75).summary
    assert first["status"] == "interrupted" and first["steps"] == saved_step(tmp_path)
    assert stored_config(tmp_path)["lr"] == 0.003

    before = state_bits(tmp_path)
    more = ("--env-steps", first["env_steps"] + 3 * 1280, "--lr", 0, "--learners", 2)
    summary = impala(tmp_path, "--resume", *more, ranks=4).summary
    assert summary["steps"] == first["steps"] + 3 and summary["episodes"] >= first["episodes"]
    for name, bits in state_bits(tmp_path).items():
        assert (bits == before[name]) == name.startswith("model/")
    check_metrics_add_up(tmp_path, summary)


@pytest.mark.parametrize(
    ("slowed", "verdict"),
    [(("--slowdown", "0:200"), "actors"), (("--learner-slowdown", 200), "learner")],
)
def test_the_verdict_names_what_was_slowed(tmp_path, slowed, verdict):
    assert impala(tmp_path, *POLE, "--steps", 20, *slowed, ranks=2).summary["bottleneck"] == verdict


def test_a_slow_actors_rollouts_are_dropped_past_the_lag(tmp_path):
    flags = ("--steps", 1500, "--slowdown", "0:300", "--max-lag", 6)
    summary = impala(tmp_path, *POLE, *flags, ranks=3).summary
    assert summary["policy_lag_max"] <= 6 and summary["env_steps_dropped"] > 0


def test_oort_leaves_a_slow_actor_out_and_remembers(tmp_path):
    flags = ("--select", "oort", "--participants", 2, "--slowdown", "1:100")
    impala(tmp_path, *POLE, *flags, "--steps", 2000, ranks=5)
    turns = np.bincount(table(tmp_path, "selection")["client"])
    assert 0 < turns[1] < turns.sum() / 8
    with h5py.File(tmp_path / "checkpoint.h5") as file:
        assert file["control/selector_duration"][()].argmax() == 1
    impala(tmp_path, "--resume", "--steps", 2100, ranks=5)
    rounds = table(tmp_path, "selection")["round"]
    assert len(set(rounds)) == len(rounds) > turns.sum()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "--env is required"),
        (("--env", "pongg"), "choose cartpole, pong or gym:ID"),
        (("--env", "gym:"), "choose cartpole, pong or gym:ID"),
        ((*POLE, "--frame-size", 42), "cartpole has none"),
        ((*POLE, "--model", "deep"), "needs images"),
        ((*SMALL_PONG, "--model", "shalow"), "choose shallow, deep"),
        ((*POLE, "--model", "dense:8,dropout"), "dropout would make"),
        ((*POLE, "--learners", 2), "--learners 2 is more than the job's 1 rank"),
        ((*POLE, "--slowdown", "1:2"), "names actor 1"),
        ((*POLE, "--env-args", "{}"), "is for Gymnasium"),
        ((*POLE, "--alpha", 0.9), "not a setting of adam"),
        ((*POLE, "--sync", "bsp"), "unknown flag"),
        (("--env", "pong", "--batch", 60000, "--unroll", 9000), "too large for memory"),
    ],
)
def test_bad_flags_are_refused(tmp_path, flags, message):
    assert message in impala(tmp_path / "out", *flags, status=2).error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("model", ["gru", "gru:64", "dense:8,gru:64", "fm:8", "softmax"])
def test_the_models_that_are_offered_suit_a_policy(tmp_path, model):
    offered = impala(tmp_path, *POLE, "--model", model, status=2).error.split("choose")[1]
    layers = "dense, layernorm, relu, tanh, sigmoid, silu, gelu or lstm"
    assert offered == f" mlp:W,W..., linear, or a list of layers ({layers})\n"
    offered = impala(tmp_path, *SMALL_PONG, "--model", model, status=2).error.split("choose")[1]
    assert "shallow, deep" in offered and "residual" in offered
    assert not any(word in offered for word in ("dropout", "fm:", "logistic", "softmax"))


def test_a_checkpoint_is_not_taken_for_another_kind(tmp_path):
    policy, model = tmp_path / "policy", tmp_path / "model"
    impala(policy, *SMALL_PONG, "--steps", 1)
    train(model, *TOY, "--steps", 1)
    for result, message in [
        (impala(policy, "--resume", "--frame-size", 14, status=2), "4x12x12"),
        (impala(policy, "--resume", "--model", "deep", status=2), "its model is"),
        (impala(model, "--resume", status=2), "a run of drover train"),
        (train(policy, "--resume", status=2), "a run of drover impala"),
        (evaluate(policy, *TOY[:2], status=2), "holds a policy"),
        (evaluate(policy, "--frame-size", 14, status=2), "its policy is for"),
        (evaluate(policy, "--record", "a.gif", status=2), "animated PNG"),
        (evaluate(policy, "--record", tmp_path / "absent/a.png", status=2), "No such file"),
        (evaluate(model, "--episodes", 2, status=2), "holds a supervised model"),
    ]:
        assert message in result.error


def test_a_diverging_run_fails_and_keeps_its_checkpoint(tmp_path):
    flags = ("--model", "mlp:16,16", "--optimizer", "sgd", "--lr", 1e6, "--clip-norm", 0)
    assert "not finite" in impala(tmp_path, *POLE, *flags, ranks=2, status=1).error
    assert all(np.isfinite(values).all() for values in weights(tmp_path).values())
