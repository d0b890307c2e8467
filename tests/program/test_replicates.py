"""In a sweep, trials that differ only in their seed are replicates of one setting."""

import csv
import json
import os

import numpy as np
import pytest
from harness import TOY, command, run, state_bits
from test_sweep import results, sweep

TRIAL = ("train", *TOY, "--epochs", 10, "--batch", 64, "--sync", "bsp", "--threads", 1)
LRS = [0.01, 0.0001, 0.03, 0.001, 0.1, 0.003]
GRID = ("--grid", "seed=1,2,3", "--grid", f"lr={','.join(map(str, LRS))}", "--metric", "loss")


def test_a_setting_is_ranked_by_its_mean_and_not_by_its_luckiest_seed(tmp_path):
    flags = ("--grid", "lr=0.001,0.002", "--grid", "seed=1,2,3", "--halving", "off")
    sweep(tmp_path, *flags)
    board = json.loads((tmp_path / "sweep.json").read_text())
    scores = np.array([[0.9, 0.5, 0.4], [0.7, 0.8, 0.75]])
    for trial, score in zip(board["trials"], scores.ravel()):
        trial["standing"]["figures"]["test_accuracy"] = score
    (tmp_path / "sweep.json").write_text(json.dumps(board))

    result = run(command("sweep", "--out", tmp_path, "--resume"))
    summary, found = result.summary, results(tmp_path)
    assert (summary["best_trial"], summary["best_flags"]["lr"], summary["best_seeds"]) == (
        4,
        0.002,
        3,
    )
    assert (summary["best_score"], summary["best_std"]) == pytest.approx((0.75, 0.05))
    assert "a mean of 0.75 and a standard deviation of 0.05 over 3 seeds" in result.stderr
    np.testing.assert_allclose(found["mean"], scores.mean(1).repeat(3))
    np.testing.assert_allclose(found["std"], scores.std(1, ddof=1).repeat(3))
    rows = list(csv.DictReader(run(command("inspect", tmp_path, "--csv", "trials")).stdout.split()))
    assert [int(row["trial"]) for row in rows] == [4, 5, 3, 0, 1, 2]
    assert float(rows[-1]["std"]) == found["std"][0]
    run(command("report", tmp_path, "--out", tmp_path / "page.html"))
    row = "<td>1<td>trial-004, 005, 003<td>completed<td>0.75<td>0.05<td>3"
    assert row in (tmp_path / "page.html").read_text()


@pytest.fixture(scope="module")
def unhalved(tmp_path_factory):
    out = tmp_path_factory.mktemp("unhalved")
    sweep(out, *GRID, "--halving", "off", trial=TRIAL)
    return out


@pytest.mark.parametrize("ranks", [None, 4])
def test_halving_judges_the_mean_and_a_settings_seeds_share_its_fate(tmp_path, unhalved, ranks):
    summary = sweep(tmp_path, *GRID, trial=TRIAL, ranks=ranks).summary
    found = results(tmp_path)
    states, at_rungs = found["state"].reshape(3, 6), found["rungs/score"].reshape(3, 6, 2)
    assert np.all(states == states[0]) and summary["completed"] + summary["stopped"] == 18
    assert np.all(np.isnan(at_rungs) == np.isnan(at_rungs[0]))
    for number in np.flatnonzero(found["state"] == b"completed"):
        name = f"trial-{number:03}"
        assert state_bits(tmp_path / name) == state_bits(unhalved / name)
    if ranks:  # Several groups reach the rungs in any order.
        return
    seen = [[], []]
    for setting, means in enumerate(at_rungs.mean(0)):
        for rung, mean in enumerate(means):
            seen[rung].append(mean)
            if sum(other < mean for other in seen[rung]) >= len(seen[rung]) / 3:
                assert states[0, setting] == b"stopped"
                break
        else:
            assert states[0, setting] == b"completed"
    assert 0 < summary["stopped"] < 18


def test_a_sweep_that_stops_while_seeds_wait_at_a_rung_resumes_to_the_same_result(tmp_path):
    flags = ("--grid", "lr=0.01,0.0001", "--grid", "seed=1,2")
    env = {"LD_PRELOAD": os.environ["FAULTY_DISK"], "FAIL_UNDER": str(tmp_path / "cut/trial-003")}
    sweep(
        tmp_path / "cut",
        *flags,
        trial=TRIAL,
        status=1,
        env=env | {"FAIL_FROM": "1", "FAIL_TO": "99"},
    )
    assert list(results(tmp_path / "cut")["state"][2:]) == [b"paused", b"interrupted"]
    run(command("sweep", "--out", tmp_path / "cut", "--resume"))
    sweep(tmp_path / "whole", *flags, trial=TRIAL)
    for column in ("state", "score", "rungs/score"):
        np.testing.assert_array_equal(
            *(results(tmp_path / name)[column] for name in ("cut", "whole"))
        )


def test_a_setting_with_a_failed_seed_is_not_left_waiting_and_says_so(tmp_path):
    summary = sweep(tmp_path, "--grid", "seed=1,-1,2", trial=TRIAL).summary
    assert (summary["completed"], summary["failed"], summary["best_seeds"]) == (2, 1, 2)
    assert " failed " in run(command("inspect", tmp_path)).stdout.splitlines()[1]


def test_seeds_share_their_draws_unless_the_sweep_began_without_that(tmp_path):
    flags = ("--grid", "seed=1,2", "--sample", "lr=log:1e-4:1", "--halving", "off", "--resume")
    sweep(tmp_path, *flags, "--trials", 2)
    first, second = results(tmp_path)["lr"][::2]
    assert list(results(tmp_path)["lr"]) == [first, first, second, second] and first != second

    board = json.loads((tmp_path / "sweep.json").read_text())
    del board["seeds_share_draws"], board["trials"][2:]
    board["trials"][1]["flags"]["lr"] = f"{second:.4g}"
    (tmp_path / "sweep.json").write_text(json.dumps(board))
    assert sweep(tmp_path, *flags, "--trials", 1).summary["best_seeds"] == 1
