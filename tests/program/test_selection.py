"""Who trains: selectors, over-commit, partitions and logical clients."""

import os
import signal

import h5py
import numpy as np
import pytest
from harness import (
    TOY,
    check_same_model,
    command,
    finish,
    has_trained,
    rank_pids,
    started,
    state_bits,
    table,
    train,
    wait_for,
    weights,
    write_libsvm,
)

HEAVY = ("--data", "synthetic:classification,rows=4000,features=300", "--model", "mlp:256")
CLIENTS = (*TOY, "--algorithm", "fedavg", "--local-steps", 3, "--batch", 4, "--threads", 1)


def counted(out):
    rows = table(out, "selection")
    return {name: values[rows["counted"] == 1] for name, values in rows.items()}


def one_file_each(folder, sizes):
    """Least squares. Returns each file's x, with a column of ones, and y; and the flags."""
    random, shares = np.random.default_rng(1), []
    for i, size in enumerate(sizes):
        x, y = (
            random.normal(size=(size, 3)).astype(np.float32),
            (i + random.normal(size=size)).round(2),
        )
        write_libsvm(folder / f"part{i}", x, y) if size else (folder / f"part{i}").touch()
        shares.append((np.column_stack([x, np.ones(size)]), y))
    flags = (
        "--data",
        folder / "part*",
        "--partition",
        "files",
        "--model",
        "linear",
        "--standardise",
        "no",
        "--batch",
        "all",
    )
    return shares, (*flags, "--optimizer", "sgd", "--lr", 0.1, "--schedule", "constant")


def linear_weights(out):
    stored = weights(out)
    return np.append(stored["0.weight"], stored["0.bias"])


@pytest.mark.parametrize(
    ("flags", "ranks"),
    [("--overcommit 1", 6), ("--overcommit 2", 6), ("--clients 5 --servers 2", 4)],
)
def test_a_round_is_the_mean_of_exactly_those_who_counted(tmp_path, flags, ranks):
    shares, job = one_file_each(tmp_path, [5, 9, 0, 7, 4])
    job += (
        "--sync",
        "bsp",
        "--select",
        "oort",
        "--participants",
        2,
        "--steps",
        30,
        "--eval-every",
        2,
    )
    summary = train(tmp_path / "run", *job, *flags.split(), ranks=ranks).summary

    rows, w, samples = counted(tmp_path / "run"), np.zeros(4), 0
    assert list(rows["round"]) == list(np.repeat(np.arange(1, 31), 2)) and 2 not in rows["client"]
    for clients, utilities in zip(rows["client"].reshape(-1, 2), rows["utility"].reshape(-1, 2)):
        for client, utility in zip(clients, utilities):
            x, y = shares[client]
            assert utility == pytest.approx(
                len(y) * np.sqrt(np.mean(((x @ w - y) ** 2 / 2) ** 2)), rel=1e-4
            )
        x, y = (np.concatenate(part) for part in zip(*(shares[client] for client in clients)))
        w, samples = w - 0.1 * x.T @ (x @ w - y) / len(y), samples + len(y)
    np.testing.assert_allclose(linear_weights(tmp_path / "run"), w, atol=1e-5)
    assert summary["samples"] == samples == table(tmp_path / "run", "train")["samples"].sum()
    assert (len(table(tmp_path / "run", "selection")["round"]) > 60) == (flags != "--overcommit 1")


def write_speeds(path, ms, bandwidth):
    lines = [f"{i},{a},{b}" for i, (a, b) in enumerate(zip(ms, bandwidth))]
    path.write_text("\n".join(["client,ms_per_sample,bandwidth", *reversed(lines)]))
    return path


def test_the_virtual_clock_waits_for_the_kth_of_the_invited(tmp_path):
    sizes, ms, bandwidth = (
        np.array([5, 9, 6, 7]),
        np.array([100, 2, 30, 900]),
        np.array([32, 8, 64, 64]),
    )
    _, job = one_file_each(tmp_path, sizes)
    job += ("--clients", 4, "--client-profiles", write_speeds(tmp_path / "speeds", ms, bandwidth))
    flags = (
        "--sync",
        "bsp",
        "--select",
        "random",
        "--participants",
        2,
        "--overcommit",
        1.5,
        "--steps",
        20,
    )
    result = train(tmp_path / "run", *job, *flags)

    rows = table(tmp_path / "run", "selection")
    durations = (sizes * ms / 1000 + 2 * 16 / bandwidth)[rows["client"]]
    np.testing.assert_allclose(rows["duration"], durations)
    assert list(rows["counted"]) == [1, 1, 0] * 20 and np.all(np.diff(durations.reshape(20, 3)) > 0)
    assert result.summary["virtual_seconds"] == pytest.approx(durations[1::3].sum())
    utilities = rows["utility"].reshape(20, 3)
    np.testing.assert_allclose(utilities[:, 2], utilities[:, :2].mean(1))
    assert "simulated, on a virtual clock" in result.stderr


def test_asynchronous_clients_push_what_they_computed_when_they_began(tmp_path):
    shares, job = one_file_each(tmp_path, [5, 9, 6, 7, 4])
    flags = (
        "--clients",
        5,
        "--select",
        "random",
        "--participants",
        3,
        "--steps",
        25,
        "--eval-every",
        99,
    )
    summary = train(tmp_path / "run", *job, *flags, "--servers", 2, ranks=4).summary

    rows, history, staleness = table(tmp_path / "run", "selection"), [np.zeros(4)], []
    for client, arrival, duration in zip(rows["client"], rows["virtual_seconds"], rows["duration"]):
        read = np.searchsorted(rows["virtual_seconds"], arrival - duration + 1e-9)
        x, y = shares[client]
        staleness.append(len(history) - 1 - read)
        history.append(history[-1] - 0.1 * x.T @ (x @ history[read] - y) / len(y))
    np.testing.assert_allclose(linear_weights(tmp_path / "run"), history[-1], atol=1e-5)
    assert summary["staleness_mean"] == pytest.approx(np.mean(staleness)) and max(staleness) > 2


def test_logical_clients_resume_to_the_same_bits_and_do_not_depend_on_the_ranks(tmp_path):
    job = (
        *CLIENTS,
        "--clients",
        70,
        "--partition",
        "dirichlet:0.3",
        "--participants",
        6,
        "--epochs",
        99,
    )
    whole = train(tmp_path / "whole", *job, "--steps", 45, ranks=3).summary
    train(tmp_path / "parts", *job, "--steps", 22, ranks=3)
    parts = train(
        tmp_path / "parts", "--resume", "--epochs", 99, "--steps", 45, "--threads", 1, ranks=3
    ).summary
    assert state_bits(tmp_path / "parts") == state_bits(tmp_path / "whole")
    assert parts["virtual_seconds"] == whole["virtual_seconds"]
    assert list(counted(tmp_path / "parts")["client"]) == list(
        counted(tmp_path / "whole")["client"]
    )

    for name, ranks in (("one", None), ("five", 6)):
        train(tmp_path / name, *job, "--select", "random", "--steps", 20, ranks=ranks)
    check_same_model(tmp_path / "one", tmp_path / "five")


def test_oort_is_sooner_than_random_on_the_virtual_clock(tmp_path):
    job = (*CLIENTS, "--clients", 100, "--participants", 5, "--overcommit", 1, "--steps", 60)
    oort, random = (
        train(tmp_path / name, *job, "--select", name).summary for name in ("oort", "random")
    )
    assert oort["virtual_seconds"] < 0.7 * random["virtual_seconds"] and oort["test_accuracy"] > 0.9


@pytest.mark.parametrize("sync", ["bsp --overcommit 1", "async"])
def test_a_straggler_is_named_left_out_and_tried_again(tmp_path, sync):
    flags = ("--participants", 2, "--slowdown", "1:200", "--steps", 400, "--sync", *sync.split())
    result = train(tmp_path, *HEAVY, *flags, ranks=5)
    assert 2 <= np.sum(counted(tmp_path)["worker"] == 1) < 40
    assert result.summary["stragglers"][0].items() >= {"worker": 1, "rank": 2}.items()
    assert "straggler: worker 1 (rank 2 on " in result.stderr


def test_a_straggler_that_recovers_is_used_again(tmp_path):
    flags = ("--sync", "bsp", "--participants", 2, "--overcommit", 1, "--slowdown", "1:200@-0.3")
    flags += ("--steps", 1e9, "--max-metric-rows", 1e6)

    def long_recovered():
        after = counted(tmp_path)["seconds"] > 0.3
        return after.sum() > 2000 and after.mean() > 0.8

    with started(command("train", "--out", tmp_path, *HEAVY, *flags, ranks=4)) as job:
        wait_for(lambda: has_trained(tmp_path) and long_recovered())
        os.kill(rank_pids(job)[0], signal.SIGUSR1)
        finish(job, 75)
    rows = counted(tmp_path)
    late = rows["round"] > rows["round"].max() * 0.6
    assert np.mean(rows["worker"][late] == 1) > 0.03  # Being tried every 50 rounds would be 0.01.


def test_empty_shards_do_not_switch_the_penalty_off(tmp_path):
    _, job = one_file_each(tmp_path, [5, 0, 0, 7, 4])
    train(tmp_path / "run", *job, "--sync", "bsp", "--participants", 2, "--steps", 9, ranks=6)
    assert np.all(counted(tmp_path / "run")["preferred_duration"] > 0)


def test_a_glob_is_dealt_evenly_to_clients(tmp_path):
    _, job = one_file_each(tmp_path, [3, 3, 3, 3])
    flags = (
        "--partition",
        "iid",
        "--clients",
        12,
        "--select",
        "all",
        "--sync",
        "bsp",
        "--steps",
        1,
    )
    train(tmp_path / "run", *job, *flags, ranks=3)
    assert sorted(counted(tmp_path / "run")["client"]) == list(range(12))


def test_a_slowdown_that_has_not_begun_or_has_ended_delays_nobody(tmp_path):
    flags = ("--sync", "bsp", "--steps", 20, "--slowdown", "0:1e6@1e5-,1:1e6@-0.000000001")
    assert train(tmp_path, *TOY, *flags, "--stall-timeout", 30, ranks=3).summary["steps"] == 20


def test_late_work_stops_short(tmp_path):
    flags = ("--algorithm", "fedavg", "--local-steps", 200, "--participants", 1, "--overcommit", 2)
    flags += ("--slowdown", "0:1000", "--steps", 2)
    summary = train(tmp_path, *HEAVY, *flags, ranks=3).summary
    rows = table(tmp_path, "selection")
    assert not rows["counted"][rows["worker"] == 0].any()
    assert rows["duration"].max() > 5 * summary["train_seconds"]  # What all 200 would have taken.
    assert [(s["worker"], s["seconds"]) for s in summary["stragglers"]] == [(0, 0)]


def test_the_selector_resumes_and_starts_afresh_for_another_pool(tmp_path):
    def rounds():
        with h5py.File(tmp_path / "checkpoint.h5") as file:
            return file["control/selector_round"][0]

    train(tmp_path, *TOY, "--sync", "bsp", "--participants", 2, "--steps", 10, ranks=4)
    train(tmp_path, "--resume", "--steps", 15, ranks=4)
    assert rounds() == 15
    assert "is reset" in train(tmp_path, "--resume", "--steps", 18, ranks=5).stderr
    assert rounds() == 3


@pytest.mark.parametrize(
    ("flags", "ranks", "each_round"),
    [
        ("--participants 3", None, 1),
        ("--participants 9", 4, 3),
        ("--participants 2 --group-size 2", 6, 2),
    ],
)
def test_a_round_has_as_many_as_there_are(tmp_path, flags, ranks, each_round):
    train(
        tmp_path,
        *TOY,
        "--sync",
        "bsp",
        "--select",
        "oort",
        "--steps",
        9,
        *flags.split(),
        ranks=ranks,
    )
    rows = counted(tmp_path)
    assert len(set(zip(rows["round"], rows["client"]))) == len(rows["round"]) == 9 * each_round


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--select best", "all, oort or random"),
        ("--select oort --sync allreduce", "none can be chosen"),
        ("--select oort --overcommit 1.5", "only bsp has rounds"),
        ("--overcommit 0.5", "a number from 1"),
        ("--oort-pacer-step 5", "add --select oort"),
        ("--select oort --oort-round-threshold 101", "round_threshold"),
        ("--partition dirichlet", "dirichlet:A"),
        ("--partition files --clients 3", "a file for each of 3 clients"),
        ("--partition dirichlet:1 --data synthetic:regression", "over 1000 different labels"),
        ("--slowdown 1:8", "the job has 1 worker"),
        ("--slowdown 0:0.5", "with a factor from 1"),
        ("--slowdown 0:2@9-3", "@FROM-UNTIL"),
        ("--client-profiles x.csv", "add --clients"),
        ("--clients 5 --compress fp16", "for every logical client"),
        ("--clients 5 --slowdown 0:2", "use --client-profiles"),
    ],
)
def test_bad_flags(tmp_path, flags, message):
    assert message in train(tmp_path / "run", *TOY, *flags.split(), status=2).error
