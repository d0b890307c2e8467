"""The run folder, and what is printed."""

import csv
import json
import os
import pty
import re

import h5py
import pytest
from harness import OPEN_MPI, TOY, command, run, started, stored_config, table, train, weights


def test_the_run_folder(tmp_path):
    result = train(tmp_path, *TOY, "--epochs", 4, ranks=3)
    assert sorted(os.listdir(tmp_path)) == [
        "best.h5",
        "checkpoint.h5",
        "checkpoints",
        "metrics.h5",
        "summary.json",
    ]
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert result.stdout.count("\n") == 1 and result.summary == summary
    assert (summary["status"], summary["samples"], summary["workers"]) == ("completed", 2000, 2)
    assert 0 < summary["train_seconds"] < summary["wall_seconds"]
    assert summary["samples_per_second"] == pytest.approx(2000 / summary["train_seconds"])

    assert {name: (w.shape, w.dtype.name) for name, w in weights(tmp_path).items()} == {
        "0.weight": ((16, 20), "float32"),
        "0.bias": ((16,), "float32"),
        "2.weight": ((3, 16), "float32"),
        "2.bias": ((3,), "float32"),
    }
    assert stored_config(tmp_path).items() >= {"model": "mlp:16", "lr": 0.002, "batch": 128}.items()
    with h5py.File(tmp_path / "checkpoint.h5") as file:
        assert file.attrs["format_version"] == 2
        assert list(file["data/classes"]) == [0, 1, 2]
        assert file["optimizer/exp_avg_sq/2.weight"].shape == (3, 16)
    with h5py.File(tmp_path / "metrics.h5") as file:
        assert set(file) == {"train", "eval", "workers"}
        for group in file.values():
            assert {"step", "seconds"} <= set(group)
            assert {column.shape for column in group.values()} == {group["step"].shape}
            assert all(column.attrs["units"] for column in group.values())
    assert len(table(tmp_path, "eval")["step"]) == 4
    assert table(tmp_path, "eval")["test_accuracy"][-1] == summary["test_accuracy"]
    assert table(tmp_path, "workers")["pushes"].sum() == summary["steps"]


def test_metrics_stay_within_their_rows_and_keep_their_totals(tmp_path):
    flags = ("--epochs", 150, "--eval-every", 1, "--max-metric-rows", 16)
    summary = train(tmp_path, *TOY, *flags, ranks=3).summary
    for group in ("train", "eval", "workers"):
        assert len(table(tmp_path, group)["step"]) <= 16
    for group in ("train", "workers"):
        assert table(tmp_path, group)["samples"].sum() == summary["samples"] == 75_000


def test_without_out_a_new_folder_is_made(tmp_path):
    for _ in range(2):
        summary = run(command("train", *TOY, "--steps", 1), cwd=tmp_path).summary
        assert (tmp_path / summary["out"] / "checkpoint.h5").exists()
    assert len(list((tmp_path / "runs").iterdir())) == 2


def test_any_label_comes_back_from_a_file_of_predictions(tmp_path):
    labels = ["a\tb", "a\\x09b", "a\nb", 'a "b", c', "a\x1bb", "=1", "'=1", "'tis"]
    with open(tmp_path / "a.csv", "w", newline="") as file:
        csv.writer(file).writerows([("x", "label"), *((f"k{i}", y) for i, y in enumerate(labels))])
    data = ("--data", tmp_path / "a.csv")
    train(tmp_path / "run", *data, "--model", "softmax", "--header", "yes", "--steps", 100)
    argv = command("predict", "--checkpoint", tmp_path / "run", *data)
    run([*argv, "--probabilities", "--out", tmp_path / "out.csv"])
    with open(tmp_path / "out.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["prediction"] for row in rows] == [*labels[:5], "'=1", "''=1", "'tis"]
    assert set(rows[0]) == {"prediction", *(f"p_{label}" for label in labels)}
    assert len(set(run(argv).stdout.splitlines())) == len(labels)


def test_a_log_gets_plain_lines(tmp_path):
    log = train(tmp_path / "a", *TOY, "--epochs", 3, ranks=2).stderr
    assert (
        "\x1b" not in log and len(re.findall(r"^epoch .*test_accuracy.*samples/s$", log, re.M)) == 3
    )
    assert "epoch 1" not in train(tmp_path / "b", *TOY, "--epochs", 3, "--progress", "none").stderr


@pytest.mark.parametrize("ranks", [None, 2] if OPEN_MPI else [None])  # MPICH hides the terminal.
def test_a_terminal_gets_a_bar_with_the_rate_and_the_time_left(tmp_path, ranks):
    screen, terminal = pty.openpty()
    argv = command("train", "--out", tmp_path, *TOY, "--epochs", 1e7, "--max-time", 60, ranks=ranks)
    with started(argv, env={"TERM": "xterm"}, stderr=terminal):
        os.close(terminal)
        shown = b""
        while not re.search(rb"\r\x1b\[K\[-+\] +0%  [\d,]+ samples/s  [\d:]+ left", shown):
            shown += os.read(screen, 4096)  # Raises if the job ends without one.
    os.close(screen)
    assert shown.count(b"\n") < 12
